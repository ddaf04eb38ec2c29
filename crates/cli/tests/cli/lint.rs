//! `wavetrap lint`

use std::fs;
use std::path::{Path, PathBuf};

use wavetrap_testkit::{Build, output_of, suite};

use crate::endings::{shell, workplace};
use crate::run::{Ran, finish, json};
use crate::wavetrap;

const LOAD: &str = "global_load_dword v1, v0, s[0:1]";
const STORE: &str = "global_store_dword v0, v1, s[0:1]";

/// A kernel `k` with 8 VGPRs, whose arguments' address is in s[0:1]. `rest` follows its `s_endpgm`.
fn assembled(target: &str, body: &str, rest: &str) -> PathBuf {
    let accumulation =
        if ["gfx90a", "gfx942"].iter().any(|it| target.starts_with(it)) { ".amdhsa_accum_offset 8" } else { "" };
    let wave_size = if target.starts_with("gfx1") { ".amdhsa_wavefront_size32 1" } else { "" };
    let text = format!(
        ".text; .globl k; .p2align 8; .type k,@function; k:; {body}; s_endpgm; .size k, .-k; {rest}
         .rodata; .p2align 6; .amdhsa_kernel k; .amdhsa_user_sgpr_kernarg_segment_ptr 1
         .amdhsa_next_free_vgpr 8; .amdhsa_next_free_sgpr 32; {accumulation}; {wave_size}; .end_amdhsa_kernel"
    );
    Build::assembly(&text.replace(';', "\n")).compile(target)
}

fn lint(options: &[&str], file: &Path) -> Ran {
    let mut ran = finish(wavetrap().arg("lint").args(options).arg(file));
    ran.stderr += &ran.stdout;
    ran
}

/// The body has the one finding with these words, and none if `mend` stands in the place of its `@`.
#[track_caller]
fn expect_pair(target: &str, body: &str, mend: &str, words: &str) {
    lint(&[], &assembled(target, &body.replace('@', ""), "")).expect(3, &[words, "1 finding in the code of 1 kernel"]);
    lint(&[], &assembled(target, &body.replace('@', mend), "")).expect(0, &["no findings"]);
}

#[test]
fn a_wait_is_missed_on_any_path() {
    let wait = "s_waitcnt vmcnt(0)";
    let read = "v1 is read while its load is in flight: `s_waitcnt vmcnt(0)` is missing";
    for target in ["gfx900", "gfx942", "gfx1030"] {
        expect_pair(target, &format!("{LOAD}; @; {STORE}"), wait, read);
        expect_pair(
            target,
            &format!("{LOAD}; @; s_cmp_eq_u32 s2, 7; s_cbranch_scc1 1f; {wait}; 1:; {STORE}"),
            wait,
            read,
        );
        let rounds = format!("v_mov_b32 v1, 0; 1:; v_not_b32 v2, v1; {LOAD}; @; s_cmp_eq_u32 s2, 7; s_cbranch_scc1 1b");
        expect_pair(target, &rounds, wait, read);
    }
    let two_loads = format!("{LOAD}; global_load_dword v2, v0, s[0:1]; @; v_mov_b32 v1, 0");
    expect_pair(
        "gfx1100",
        &two_loads,
        "s_waitcnt vmcnt(1)",
        "v1 is overwritten while its load is in flight: `s_waitcnt vmcnt(1)`",
    );
    expect_pair(
        "gfx1201",
        "s_load_b32 s4, s[0:1], 0; s_wait_dscnt 0; @; v_mov_b32 v1, s4",
        "s_wait_kmcnt 0",
        "`s_wait_kmcnt 0x0`",
    );
    expect_pair(
        "gfx90a",
        "s_memrealtime s[4:5]; s_waitcnt vmcnt(0); @; v_mov_b32 v1, s4",
        "s_waitcnt lgkmcnt(0)",
        "s4 is read",
    );
    let handover = "ds_write_b32 v0, v0; @; s_barrier; ds_read_b32 v1, v0 offset:4";
    expect_pair("gfx942", handover, "s_waitcnt lgkmcnt(0)", "a store to LDS is in flight at this barrier");
}

#[test]
fn loads_are_followed_into_a_call_and_out_of_it() {
    let call = "s_getpc_b64 s[4:5]; s_add_u32 s4, s4, f@rel32@lo+4; s_addc_u32 s5, s5, f@rel32@hi+12; s_swappc_b64 s[30:31], s[4:5]";
    let program = |kernel: &str, callee: &str| {
        assembled("gfx900", kernel, &format!(".type f,@function; f:; {callee}; s_setpc_b64 s[30:31]; .size f, .-f"))
    };
    let wait = "s_waitcnt vmcnt(0)";
    lint(&[], &program(&format!("{LOAD}; {call}"), STORE)).expect(3, &["v1 is read while"]);
    lint(&[], &program(&format!("{LOAD}; {call}"), &format!("{wait}; {STORE}"))).expect(0, &[]);
    lint(&[], &program(&format!("{call}; {STORE}"), LOAD)).expect(3, &["v1 is read while"]);
    lint(&[], &program(&format!("{call}; {STORE}"), &format!("{LOAD}; {wait}"))).expect(0, &[]);
    lint(&[], &program(call, "v_mov_b32 v9, 0")).expect(3, &["v9 is beyond the 8 VGPRs"]);
}

#[test]
fn a_path_that_needs_two_values_of_a_counter_is_ruled_out() {
    let body = |step: &str| {
        format!(
            "v_mov_b32 v1, 0; s_cmp_eq_u32 s2, 1; s_cbranch_scc1 1f; {LOAD}; 1:; {step}
             s_cmp_eq_u32 s2, 0; s_cbranch_scc1 2f; s_waitcnt vmcnt(0); 2:; {STORE}"
        )
    };
    lint(&[], &assembled("gfx900", &body("s_sub_u32 s2, s2, 1"), "")).expect(0, &[]);
    for step in ["", "s_sub_u32 s2, s2, 2", "s_sub_u32 s2, s2, 1; s_sub_u32 s2, s2, 1"] {
        lint(&[], &assembled("gfx900", &body(step), "")).expect(3, &["v1 is read while"]);
    }
}

#[test]
fn hazards_are_found_on_any_path() {
    let skipped =
        "s_cmp_eq_u32 s2, 7; v_mov_b32 v1, 0; @; s_cbranch_scc1 1f; s_nop 7; 1:; v_mov_b32_dpp v2, v1 row_shr:1";
    expect_pair("gfx900", skipped, "s_nop 0", "gfx900 needs 2 wait states between the two, and has 1");
    let product = "v_accvgpr_write_b32 a0, 0; s_nop 2; v_mfma_f32_4x4x1f32 a[0:3], v0, v0, a[0:3]; s_nop 2; @; v_accvgpr_read_b32 v1, a3";
    expect_pair("gfx908", product, "s_nop 0", "a3 is read too soon after a matrix instruction");
    let clause = "s_load_dword s4, s[0:1], 0; @; s_load_dwordx2 s[0:1], s[0:1], 0";
    expect_pair("gfx90a", clause, "s_nop 0", "XNACK");
    lint(&[], &assembled("gfx90a:xnack-", &clause.replace('@', ""), "")).expect(0, &[]);
    expect_pair("gfx1010", &format!("{LOAD}; @; s_mov_b32 s0, 0"), "s_waitcnt_depctr 0xffe3", "depctr_vm_vsrc(0)");
    let select = "v_cndmask_b32 v1, 0, v0, vcc_lo";
    let rewritten = format!("s_mov_b32 vcc_lo, 0; {select}; v_cmp_eq_u32 vcc_lo, 0, v0; @; {select}");
    expect_pair("gfx1201", &rewritten, "s_wait_alu 0xfffd", "depctr_va_vcc(0)");
    expect_pair("gfx1201", &rewritten, "s_mov_b32 vcc_hi, 0; s_wait_alu 0xfffe", "depctr_va_vcc(0)");
    let export = "ds_write_b32 v0, v0 gds; @; v_mov_b32 v0, 0";
    expect_pair("gfx1030", export, "s_waitcnt expcnt(0)", "a wait for `expcnt` is missing");
}

#[test]
fn llvms_caution_is_asked_of_assembly_only_under_strict() {
    let carries = "v_add_co_u32 v1, vcc, v0, v0; v_addc_co_u32 v2, vcc, v0, v0, vcc";
    lint(&[], &assembled("gfx942", carries, "")).expect(0, &[]);
    lint(&["--strict"], &assembled("gfx942", carries, "")).expect(3, &["AMD's manual does not ask for it"]);
    lint(&[], &assembled("gfx942", carries, ".ident \"clang\"")).expect(3, &["`s_nop 1` is missing"]);
}

#[test]
fn registers_must_be_written_and_within_the_counts() {
    let unwritten = "is read, and no path to here has given it a value";
    for target in ["gfx900", "gfx942", "gfx1100"] {
        expect_pair(
            target,
            &format!("@; v_add_f32 v1, v0, v5; {STORE}"),
            "v_mov_b32 v5, 0",
            &format!("v5 {unwritten}"),
        );
        expect_pair(
            target,
            "@; s_mov_b64 s[8:9], s[6:7]; s_load_dword s4, s[8:9], 0",
            "s_mov_b64 s[6:7], s[0:1]",
            unwritten,
        );
        // It has a value on one path, and a copy that nothing uses does no harm.
        let sometimes =
            format!("v_mov_b32 v6, v7; s_cmp_eq_u32 s2, 7; s_cbranch_scc1 1f; v_mov_b32 v1, 0; 1:; {STORE}");
        lint(&[], &assembled(target, &sometimes, "")).expect(0, &[]);
        lint(&[], &assembled(target, &format!("v_xor_b32 v1, v1, v1; {STORE}"), "")).expect(0, &[]);
        lint(&[], &assembled(target, "v_mov_b32 v8, 0", "")).expect(3, &["v8 is beyond the 8 VGPRs"]);
    }
    lint(&[], &assembled("gfx900", "s_mov_b32 s60, 0", "")).expect(3, &["s60 is beyond the 40 SGPRs"]);
    lint(&[], &assembled("gfx942", "v_accvgpr_write_b32 a0, 0", "")).expect(3, &["a0 is beyond the 0 AGPRs"]);
}

#[test]
fn a_launch_reports_tritons_hazard_across_a_branch_only_under_strict() {
    // One unit of DWARF 4, with only a producer.
    const BY_TRITON: &str = ".section .debug_abbrev; .byte 1, 0x11, 0, 0x25, 8, 0, 0, 0
        .section .debug_info; .long 15; .short 4; .long 0; .byte 8, 1; .asciz \"triton\"";
    let launch = |between: &str, producer: &str, options: &[&str]| {
        let body = format!("v_mov_b32 v1, 1; {between}; v_mov_b32_dpp v2, v1 row_shr:1 bound_ctrl:0");
        let file = assembled("gfx942", &body, producer);
        finish(wavetrap().arg("launch").arg(file).args(["k", "--grid=1", "--block=64"]).args(options))
    };
    let branch = "s_branch 1f; s_nop 7; 1:";
    launch(branch, BY_TRITON, &[]).expect(0, &[]);
    launch(branch, BY_TRITON, &["--strict"]).expect(3, &[]);
    launch(branch, "", &[]).expect(3, &[]);
    launch("", BY_TRITON, &[]).expect(3, &[]);
}

#[test]
fn a_launch_searches_the_nearest_callees_and_says_that_it_left_others() {
    let address_of = |name: &str| {
        format!("s_getpc_b64 s[4:5]; s_add_u32 s4, s4, {name}@rel32@lo+4; s_addc_u32 s5, s5, {name}@rel32@hi+12")
    };
    let function = |name: &str, body: &str| {
        format!(".p2align 2; .type {name},@function; {name}:; {body}; s_setpc_b64 s[30:31]; .size {name}, .-{name};")
    };
    let hazard = "v_mov_b32 v1, 1; v_mov_b32_dpp v2, v1 row_shr:1 bound_ctrl:0";
    let launch = |nops: u32| {
        let functions = function("near", &format!("{}; {hazard}", address_of("long")))
            + &function("long", &format!("{}; .fill {nops}, 4, 0xbf800000", address_of("far")))
            + &function("far", "s_nop 0");
        let file = assembled("gfx942", &format!("{}; s_swappc_b64 s[30:31], s[4:5]", address_of("near")), &functions);
        let ran = finish(wavetrap().arg("launch").arg(file).args(["k", "--grid=1", "--block=64"]));
        let Ran { stdout, stderr, .. } = ran.expect(3, &[]);
        assert!(stdout.contains("error[hazard]"), "{stdout}");
        (stdout + &stderr).contains("only the nearest 250,000 instructions")
    };
    assert_eq!([launch(1000), launch(250_000)], [false, true]);
}

#[test]
fn the_descriptor_of_an_unused_stack_may_get_an_offset_that_is_not_set_up() {
    for (offset, status) in [("s5", 0), ("s6", 3)] {
        let text = format!(
            ".text; .globl k; .p2align 8; .type k,@function; k:; s_add_u32 s0, s0, {offset}; s_endpgm; .size k, .-k
             .rodata; .p2align 6; .amdhsa_kernel k; .amdhsa_user_sgpr_private_segment_buffer 1
             .amdhsa_next_free_vgpr 8; .amdhsa_next_free_sgpr 32; .end_amdhsa_kernel"
        );
        lint(&[], &Build::assembly(&text.replace(';', "\n")).compile("gfx900")).expect(status, &[]);
    }
}

#[test]
fn a_folder_gives_one_report_that_can_be_suppressed_and_merged() {
    let folder = workplace();
    let cache = folder.path().join("cache/one");
    fs::create_dir_all(&cache).unwrap();
    let early = assembled("gfx900", &format!("{LOAD}; {STORE}"), "");
    fs::copy(&early, cache.join("k.hsaco")).unwrap();
    fs::write(cache.join("k.json"), "{}").unwrap();
    let script = |text: &str| finish(&mut shell(&folder, &format!("{text} >&2")));
    script("$W lint cache --report r.json --gen-suppressions known").expect(3, &["cache/one/k.hsaco"]);
    let report = json(&folder.path().join("r.json"));
    assert_eq!((&report["complete"], &report["linted"]["instructions"]), (&true.into(), &3.into()));
    script("$W lint cache --suppressions known").expect(0, &["1 finding was suppressed"]);
    script("$W merge r.json --suppressions known").expect(0, &["no findings in the code of 1 kernel"]);
    script("$W lint cache --report r.sarif --error-exitcode 9").expect(9, &[]);
    assert_eq!(json(&folder.path().join("r.sarif"))["runs"][0]["results"][0]["ruleId"], "missing-wait");

    fs::write(cache.join("cut.hsaco"), &fs::read(&early).unwrap()[..900]).unwrap();
    script("$W lint cache --suppressions known").expect(1, &["cut.hsaco was not checked"]);
    script("$W lint cache/one/k.json").expect(1, &["no AMD GPU code found"]);
    script("$W lint cache/one/k.hsaco cache/one/k.json").expect(3, &["1 finding", "k.json was not checked"]);
    script("$W lint cache/one/k.hsaco --kernel other").expect(1, &["no kernel fits"]);
    script("$W lint cache/one/k.hsaco --report cache/one/k.hsaco").expect(2, &[]);
    lint(&[], &assembled("gfx900", "s_branch 20000", "")).expect(1, &["no instruction"]);
    lint(&[], &assembled("gfx900", ".long 0xffffffff", "")).expect(1, &["a word that is no instruction of gfx900"]);
}

#[test]
fn compiled_kernels_are_clean_until_a_wait_is_removed() {
    let sources = ["tests/kernels/local.cl", "tests/kernels/floats.cl"];
    let options = ["--targets", "gfx900,gfx942,gfx1201", "--kernels", "24", "--binary", env!("CARGO_BIN_EXE_wavetrap")];
    assert!(output_of(suite("lint").args(sources).args(options)).contains("in 24 kernels; 0 false alarms"));
}
