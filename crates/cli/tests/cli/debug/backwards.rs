//! Going backwards changes nothing: not the state that is reached, and not what is printed.

use std::iter;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use wavetrap_testkit::{Build, repository};

use super::{TARGETS, check, launch, mixes, session};

/// The kernels of `mixes.cl`, each with two of its lines.
const KERNELS: [(&str, [u32; 2]); 4] =
    [("barriers", [7, 9]), ("locks", [17, 19]), ("calls", [25, 35]), ("prints", [43, 44])];
/// With checkpoints this close, a short run passes many, and enough for some to be thinned.
const INTERVALS: [u64; 3] = [37, 500, 5000];
/// Each kernel runs for longer.
const LATEST_JUMP: u64 = 12_000;
const LOOK: &str = "info checksums";
const CASES: u32 = 8;

fn subject(kernel: &str, target: &str, level: &str, seed: u8) -> Vec<String> {
    let (code, rounds) = (mixes(target, level), 1_000_000);
    // A step can be endless, if its wave waits for one that may not run.
    let options = format!("--timeout 1 --check none --print-buffer 8192 --seed {seed} --grid 3 --block 128");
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

fn preparation(interval: u64, [first, _]: [u32; 2]) -> impl Iterator<Item = String> {
    [format!("set record checkpoint-interval {interval}"), format!("break {first}")].into_iter()
}

/// The time and the checksums at each `info checksums`.
fn states(output: &str) -> Vec<(u64, &str)> {
    let lines = output.lines().filter_map(|line| line.strip_prefix("At instruction ")?.split_once(": "));
    lines.map(|(time, sums)| (time.parse().unwrap(), sums)).collect()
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
    let cases = std::env::var("PROPTEST_CASES").map_or(CASES, |cases| cases.parse().unwrap());
    let rng_seed = RngSeed::Fixed(seed);
    TestRunner::new(Config { cases, rng_seed, max_shrink_iters: 8, failure_persistence: None, ..Config::default() })
}

fn builds() -> impl Strategy<Value = (&'static str, &'static str, u8, u64)> {
    (select(TARGETS.to_vec()), select(vec!["-O0", "-O2"]), 0..3u8, select(INTERVALS.to_vec()))
}

#[test]
fn any_mix_of_commands_reaches_the_state_of_running_straight_there() {
    for (seed, (kernel, lines)) in (0..).zip(KERNELS) {
        let mixes = prop::collection::vec(prop::collection::vec(command(lines), 1..7), 4);
        let result = runner(seed).run(&(builds(), mixes), |((target, level, seed, interval), mixes)| {
            let (subject, count) = (subject(kernel, target, level, seed), mixes.len());
            let mixes = mixes.into_iter().chain([vec!["record goto end".into()]]);
            let stops = mixes.flat_map(|mix| mix.into_iter().chain([LOOK.into()]));
            let mixed = debug(preparation(interval, lines).chain(stops), &subject);
            let mut reached = states(&mixed);
            prop_assert_eq!(reached.len(), count + 1, "{}", mixed);
            reached.sort_unstable();
            let stops = reached.iter().flat_map(|(time, _)| [format!("record goto {time}"), LOOK.into()]);
            let straight = debug(stops, &subject);
            prop_assert_eq!(reached, states(&straight), "{}", mixed);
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
        let result = runner(seed).run(&(builds(), mix), |((target, level, seed, interval), mix)| {
            let replay = [LOOK, "set $now = $_instructions", "record goto begin", "record goto $now", LOOK];
            let commands = preparation(interval, lines).chain(mix).chain(replay.map(String::from));
            let output = debug(commands, &subject(kernel, target, level, seed));
            prop_assert!(matches!(states(&output)[..], [first, again] if first == again), "{output}");
            Ok(())
        });
        result.unwrap_or_else(|error| panic!("{kernel}: {error}"));
    }
}

#[test]
fn each_checksum_notices_a_change_of_one_bit() {
    let changes = ["$v1[63] ^= 1", "tile[127] ^= 1", "x ^= 1", "out[1023] ^= 1"].map(|it| format!("set var {it}"));
    let start = ["break 7", "continue", LOOK].map(String::from).into_iter();
    let commands = start.chain(changes.into_iter().flat_map(|change| [change, LOOK.into()]));
    let output = debug(commands, &subject("barriers", "gfx942", "-O0", 0));
    let sums: Vec<Vec<_>> = states(&output).iter().map(|(_, sums)| sums.split(", ").collect()).collect();
    let changed = |pair: &[Vec<&str>]| (0..4).filter(|&at| pair[0][at] != pair[1][at]).collect::<Vec<_>>();
    assert_eq!(sums.windows(2).map(changed).collect::<Vec<_>>(), [[0], [1], [2], [3]], "{output}");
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
