//! The checks, and the options and the command that put them into CI.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use wavetrap_testkit::Build;

use crate::wavetrap;

const KERNELS: &str = "kernel void total(global int *sum) { if (get_local_id(0) == 0) *sum += 1; }
kernel void slots(global int *next, global int *out) { if (get_local_id(0) == 0) out[atomic_inc(next)] = get_group_id(0); }
kernel void late(global int *sums, int group) { if (get_group_id(0) == group) *sums = get_local_id(0); }
kernel void polls(global int *out, int in_lds, int group) {
    volatile local int flag;
    if (get_group_id(0) == group && get_local_id(0) == 64) { if (in_lds) flag = 1; else atomic_inc(out); }
    if (get_group_id(0) != group && get_local_id(0) == 0) flag = 2;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_group_id(0) == group) while ((in_lds ? flag : *(volatile global int *)out) != 2) {}
}
kernel void spins() {
    volatile local int flag;
    for (flag = 0; flag == 0;) {}
}
kernel void no_wait(global int *out, local int *tile) {
    __asm__ volatile(\"ds_write_b32 %0, %0\\n s_barrier\" : : \"v\"(tile + get_local_id(0)) : \"memory\");
    out[get_local_id(0)] = tile[127 - get_local_id(0)];
}";

#[track_caller]
fn expect(folder: &Path, words: &str, status: i32, phrases: &[&str]) {
    let code = Build::opencl(KERNELS).compile("gfx942");
    let words = words.split(' ').map(|word| if word == "CODE" { code.as_os_str() } else { word.as_ref() });
    expect_of(wavetrap().current_dir(folder).args(words), status, phrases);
}

#[track_caller]
fn expect_of(command: &mut Command, status: i32, phrases: &[&str]) {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "{command:?}\n{text}");
    phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "no {phrase:?} in\n{text}"));
}

#[test]
fn a_deadlock_names_the_last_writer_of_what_is_polled() {
    let (folder, launch) = (TempDir::new().unwrap(), "launch CODE polls --grid 40 --block 128 i32[1]");
    for (in_lds, note) in [(1, "note: the last write of that address"), (0, "note: the last atomic update of that")] {
        expect(folder.path(), &format!("{launch} {in_lds} 37"), 3, &[note, "in polls, work-group (37,0,0), wave 1\n"]);
    }
    expect(
        folder.path(),
        "launch CODE spins --grid 1 --block 64",
        3,
        &["which wave of the same work-group should write it"],
    );
}

#[test]
fn a_wait_that_is_missing_before_a_barrier_may_be_the_compilers_fault() {
    let (folder, launch) = (TempDir::new().unwrap(), "launch CODE no_wait --grid 1 --block 128 i32[128] lds[512]");
    expect(folder.path(), launch, 3, &["`s_waitcnt lgkmcnt(0)` is missing", "the compiler dropped its wait"]);
}

#[test]
fn findings_can_be_suppressed_and_given_another_status() {
    let (folder, racy) = (TempDir::new().unwrap(), "launch CODE total --grid 4 --block 64 i32[1]");
    let run =
        |options: &str, status, phrases: &[&str]| expect(folder.path(), &format!("{racy} {options}"), status, phrases);
    run("--error-exitcode 86 --gen-suppressions known", 86, &["error[race]", "by another work-group"]);
    run("--error-exitcode 0", 0, &["error[race]"]);
    run("--suppressions known", 0, &["1 finding was suppressed", "no findings"]);
    run("--suppressions known --gen-suppressions known", 2, &["is an input"]);
    fs::write(folder.path().join("other"), "race:slots\n").unwrap();
    run("--suppressions other", 3, &["error[race]"]);
    expect(folder.path(), "launch CODE slots --grid 200 --block 64 --check races,uninit i32[1] i32[1]", 0, &[]);
    run("--check bounds,waits,uninit,barriers,hangs", 0, &["no findings"]);
}

#[test]
fn a_sample_has_the_last_group_and_is_named_in_the_closing_line() {
    let (folder, launch) = (TempDir::new().unwrap(), "launch CODE late --grid 100 --block 64 --sample-groups 5 i32[1]");
    expect(folder.path(), &format!("{launch} 99"), 3, &["lanes 0 and 1", "only 5 of 100 work-groups sampled"]);
    expect(folder.path(), &format!("{launch} 98"), 0, &["only 5 of 100 work-groups sampled"]);
}

#[test]
fn schedules_name_the_seed_that_changes_the_result() {
    let folder = TempDir::new().unwrap();
    let slots = "launch CODE slots --grid 8 --block 64 --schedules 20 i32[1] i32[8]";
    expect(folder.path(), slots, 3, &["depends on the order of the waves", "changes the result; `--seed "]);
    expect(
        folder.path(),
        "launch CODE total --grid 1 --block 64 --schedules 5 i32[1]",
        0,
        &["5 schedules, from seed 0"],
    );
    expect(
        folder.path(),
        "launch CODE total --grid 2 --block 64 --schedules 5 --seed 7 i32[1]",
        3,
        &["fails; `--seed 7`"],
    );
}

#[test]
fn merging_adds_up_one_cause_and_keeps_others_apart() {
    let folder = TempDir::new().unwrap();
    let run = |words: &str, status, phrases: &[&str]| expect(folder.path(), words, status, phrases);
    let count = |name: &str| {
        let report: Value = serde_json::from_slice(&fs::read(folder.path().join(name)).unwrap()).unwrap();
        report["findings"][0]["count"].as_u64().unwrap()
    };
    run("launch CODE total --grid 4 --block 64 i32[1] --report a.json", 3, &[]);
    run("launch CODE total --grid 9 --block 64 i32[1] --report b.json", 3, &[]);
    run("launch CODE late --grid 1 --block 64 i32[1] 0 --report c.json", 3, &[]);
    run("merge a.json b.json c.json --report all.json --gen-suppressions known", 3, &["2 findings in 3 dispatches"]);
    assert_eq!(count("all.json"), count("a.json") + count("b.json"));
    run("merge all.json --suppressions known", 0, &["2 findings were suppressed"]);
    run("merge a.json known", 1, &["known: this is not a wavetrap report"]);
    run("merge a.json --report a.json", 2, &["is an input"]);
}
