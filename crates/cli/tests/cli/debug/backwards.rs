//! Going backwards changes nothing: not the state that is reached, and not what is printed.

use std::path::Path;
use std::{fs, iter};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use wavetrap_model::Snapshot;
use wavetrap_testkit::{Build, repository};

use super::{TARGETS, check, launch, session};

/// The kernels of `mixes.cl`, each with two of its lines.
const KERNELS: [(&str, [u32; 2]); 4] =
    [("barriers", [7, 9]), ("locks", [17, 19]), ("calls", [25, 35]), ("prints", [43, 44])];
/// Each runs for longer, and this is past a checkpoint.
const LATEST_JUMP: u64 = 400_000;

fn subject(kernel: &str, target: &str, level: &str, seed: u8) -> Vec<String> {
    let build = Build::file("tests/debugger/mixes.cl");
    let (code, rounds) = (build.flag(level).compile(target), 1_000_000);
    let options = format!("--check none --print-buffer 65536 --seed {seed} --grid 3 --block 128");
    launch(&code, &format!("{kernel} {options} u32[1024] {rounds}"))
}

/// Commands that move, look ahead or behind, or change what stops the waves. A breakpoint always stays near.
fn command([first, second]: [u32; 2]) -> impl Strategy<Value = String> {
    let counted = ["stepi", "nexti", "step", "next", "continue"];
    let counted = (select(vec!["", "reverse-"]), select(counted.to_vec()), 1..6);
    let plain = "finish;reverse-finish;until;up;rc;info lanes;info waits;origin $v0;watch out[0];rwatch out[0];\
                 watch *(int *) local#8;watch $v2[1];catch nan;delete 2-999;checkpoint;restart 1;record goto end";
    prop_oneof![
        8 => counted.prop_map(|(direction, name, count)| format!("{direction}{name} {count}")),
        6 => select(plain.split(';').map(String::from).collect::<Vec<_>>()),
        1 => select(vec![format!("advance {first}"), format!("tbreak {second} if $_lane == 1")]),
        2 => (select(vec!["thread", "lane"]), 1..7).prop_map(|(name, number)| format!("{name} {number}")),
        2 => (0..LATEST_JUMP).prop_map(|time| format!("record goto {time}")),
    ]
}

/// Commands that make the history differ from a straight run.
fn interference() -> impl Strategy<Value = String> {
    let all = "set scheduler-locking step;set scheduler-locking off;set var out[5] = 77;set var *(int *) local#4 = 9";
    select(all.split(';').map(String::from).collect::<Vec<_>>())
}

/// Saves the state under `name` and a number, and prints the time.
fn save(folder: &Path, name: &str, index: usize) -> [String; 2] {
    [format!("gcore {}/{name}{index}", folder.display()), "when".into()]
}

fn times(output: &str) -> Vec<u64> {
    let lines = output.lines().filter_map(|line| line.strip_prefix("Current instruction number is "));
    lines.map(|rest| rest.trim_end_matches('.').parse().unwrap()).collect()
}

/// Registers, LDS, private memory and global memory.
fn state(folder: &Path, name: &str, index: usize) -> impl PartialEq + use<> {
    let snapshot = Snapshot::read(&fs::read(folder.join(format!("{name}{index}"))).unwrap()).unwrap();
    assert!(snapshot.waves.iter().any(|wave| wave.gprs.is_some()) && !snapshot.memory.is_empty());
    (snapshot.waves.into_iter().map(|it| (it.pc, it.exec, it.vcc, it.gprs)).collect::<Vec<_>>(), snapshot.memory)
}

fn prints(output: &str) -> Vec<&str> {
    output.lines().filter(|line| line.starts_with("printed ")).collect()
}

fn debug(commands: impl Iterator<Item = String>, subject: &[String]) -> String {
    let commands: Vec<_> = iter::once("starti".into()).chain(commands).collect();
    session(commands.iter().map(String::as_str), subject)
}

/// `PROPTEST_CASES` asks for more.
fn runner(seed: u64) -> TestRunner {
    let cases = std::env::var("PROPTEST_CASES").map_or(2, |cases| cases.parse().unwrap());
    let rng_seed = RngSeed::Fixed(seed);
    TestRunner::new(Config { cases, rng_seed, max_shrink_iters: 8, failure_persistence: None, ..Config::default() })
}

fn builds() -> impl Strategy<Value = (&'static str, &'static str, u8)> {
    (select(TARGETS.to_vec()), select(vec!["-O0", "-O2"]), 0..3u8)
}

#[test]
fn any_mix_of_commands_reaches_the_state_of_running_straight_there() {
    for (seed, (kernel, lines)) in (0..).zip(KERNELS) {
        let mixes = prop::collection::vec(prop::collection::vec(command(lines), 1..7), 4);
        let result = runner(seed).run(&(builds(), mixes), |((target, level, seed), mixes)| {
            let (folder, subject) = (tempfile::tempdir().unwrap(), subject(kernel, target, level, seed));
            let (folder, count) = (folder.path(), mixes.len());
            let stops =
                mixes.into_iter().enumerate().flat_map(|(at, mix)| mix.into_iter().chain(save(folder, "mixed", at)));
            let end = ["record goto end".into(), "when".into()];
            let mixed = debug(iter::once(format!("break {}", lines[0])).chain(stops).chain(end), &subject);
            let mut times: Vec<_> = times(&mixed).into_iter().zip(0..).collect();
            prop_assert_eq!(times.len(), count + 1, "{}", mixed);
            times.sort_unstable();
            let stops = times
                .iter()
                .flat_map(|&(time, at)| iter::once(format!("record goto {time}")).chain(save(folder, "straight", at)));
            let straight = debug(stops, &subject);
            for at in 0..count {
                prop_assert!(state(folder, "mixed", at) == state(folder, "straight", at), "stop {at} of\n{mixed}");
            }
            prop_assert_eq!(prints(&mixed), prints(&straight));
            Ok(())
        });
        result.unwrap_or_else(|error| panic!("{kernel}: {error}"));
    }
}

#[test]
fn waves_that_ran_alone_and_changed_values_are_replayed_too() {
    for (seed, (kernel, lines)) in (10..).zip(KERNELS) {
        let mix = prop::collection::vec(prop_oneof![3 => command(lines), 1 => interference()], 8..16);
        let result = runner(seed).run(&(builds(), mix), |((target, level, seed), mix)| {
            let folder = tempfile::tempdir().unwrap();
            let replay = ["set $now = $_instructions", "record goto begin", "record goto $now"].map(String::from);
            let commands = iter::once(format!("break {}", lines[0])).chain(mix).chain(save(folder.path(), "state", 0));
            let commands = commands.chain(replay).chain(save(folder.path(), "state", 1));
            let output = debug(commands, &subject(kernel, target, level, seed));
            prop_assert!(state(folder.path(), "state", 0) == state(folder.path(), "state", 1), "{output}");
            Ok(())
        });
        result.unwrap_or_else(|error| panic!("{kernel}: {error}"));
    }
}

#[test]
fn at_its_budget_the_history_loses_its_oldest_part() {
    let source = "kernel void k(global uint *out, int rounds) { for (int round = 1; round <= rounds; round++)\n\
                  for (uint at = get_local_id(0); at < 1 << 18; at += 64) out[at] += round; }";
    let transcript = "(wavetrap) set record memory-limit 3
        (wavetrap) run
        (wavetrap) info record
        of a budget of 3 MiB
        (wavetrap) record goto 0
        The history begins at instruction
        (wavetrap) watch out[5]
        (wavetrap) rc
        Old value = 5050
        New value = 4950
        (wavetrap) delete
        (wavetrap) rc
        No more reverse-execution history.
        (wavetrap) continue
        (wavetrap) print out[5]@99
        {5050 <repeats 99 times>}";
    let code = Build::opencl(source).compile("gfx942");
    let output = check(transcript, &launch(&code, "k --check none --grid 1 --block 64 u32[262144] 100"));
    let taken: u32 = output.split_once("checkpoints take ").unwrap().1.split(' ').next().unwrap().parse().unwrap();
    assert!((1 << 10..=3 << 10).contains(&taken), "{output}");
}

#[test]
fn prints_are_not_repeated_and_markers_and_traps_stop_both_ways() {
    let source = "#include <wavetrap.h>\nkernel void k(global int *out) {\nwavetrap_print(int, 4242);\n\
                  wavetrap_break();\nout[0] = 1;\n__builtin_trap();\n}";
    let code = Build::opencl(source).flag(format!("-I{}/include", repository().display())).compile("gfx942");
    let commands = ["run", "rc", "continue", "continue", "rc", "continue", "continue"];
    let output = session(commands, &launch(&code, "k --grid 1 --block 64 i32[1]"));
    let count = |text| output.lines().filter(|line| line.contains(text) && !line.contains("wavetrap_")).count();
    // One print is a grid of eight rows.
    assert_eq!(["4242", "SIGTRAP", "received signal SIGABRT", "terminated"].map(count), [8, 3, 2, 1], "{output}");
}
