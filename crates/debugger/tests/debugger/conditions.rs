//! A condition is tested in all lanes at once, and must stop the waves just as if each lane had been asked.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::select;
use wavetrap_debugger::{Backend, Request};
use wavetrap_testkit::Build;

use crate::Steps;

/// It always holds, and cannot be planned. So what follows it is tested lane by lane.
const LANE_BY_LANE: &str = "$_instructions >= 0";

static UNOPTIMISED_CODE: LazyLock<Vec<u8>> = LazyLock::new(|| build("-O0", "gfx1100"));

fn build(optimisation: &str, target: &str) -> Vec<u8> {
    Build::file("tests/debugger/conditions.cl").flag(optimisation).bytes(target)
}

/// What the user is told on the way to the end and back, and how often a wave was held on the way there.
fn session(code: &[u8], point: &str, ignored: u32) -> (String, u64) {
    let mut steps = Steps::of(code.into(), [2, 2, 1], [24, 2, 1]);
    steps.run("set $limit = 70");
    steps.run(point);
    steps.run(&format!("ignore 1 {ignored}"));
    let mut told = String::new();
    let mut go = |steps: &mut Steps, command: &str| {
        let reply = steps.run(command);
        // Each session has its own addresses.
        told.extend(reply.text.split_inclusive([' ', '\n']).filter(|word| !word.contains("0x")));
        told += &steps.0.request(Request::Command("when".into())).text;
        told.extend(steps.run("info breakpoints").text.lines().filter(|line| line.contains("already hit")));
        reply.text.contains(" hit Breakpoint")
    };
    let mut command = "run";
    while go(&mut steps, command) {
        command = "continue";
    }
    let holds = steps.0.holds();
    (0..3).for_each(|_| _ = go(&mut steps, "reverse-continue"));
    (told, holds)
}

/// Gives the session with the planned condition.
#[track_caller]
fn compare(code: &[u8], place: &str, condition: &str, ignored: u32) -> (String, u64) {
    let quick = session(code, &format!("break {place} if {condition}"), ignored);
    let slow = session(code, &format!("break {place} if {LANE_BY_LANE} && ({condition})"), ignored);
    assert_eq!(quick.0, slow.0, "{condition}");
    quick
}

/// Each holds in some waves, and never if `&& $_lane == 64` follows.
const IN_ANY_BUILD: [&str; 9] = [
    "get_global_id(0) == 30 && get_local_id(1) == 1 && get_group_id(1) == 0",
    "blockIdx.y * blockDim.x + threadIdx.x == 29 && $_workgroup == 3",
    "$_workitem == 41 && $_thread > 2 || $_wave == 9",
    "x == $limit - 0.5",
    "u % 50 == 11 && n == 5",
    "x < -300 && !isnan(x) && c != n",
    "tile[$_lane] == 150 && out[$_lane] != 0",
    "out[get_local_id(0)] != 0 && $_lane == n@entry",
    "*(int *) local#8 == 126 && ($v0 | 1) != 0 && ($exec >> $_lane & 1)",
];

const UNOPTIMISED: [&str; 7] = [
    "s.a == 2 && s.b[i % 3] < 0",
    "tile[47 - l] == 150 && *own > 0 && own - tile == l && own == &tile[l]",
    "wide / 7 < -1700000000 && d > 0",
    "c == -128 && r > 0",
    "(i & 1 ? pair.y : -pair.x) == 101",
    "abs(min(i - 60, r)) == 59 && max(x, 0.0f) == 0",
    "(half) x == 9.5 && (uchar) u >> r > 1",
];

#[track_caller]
fn agree_and_are_planned(code: &[u8], conditions: &[&str]) {
    for condition in conditions {
        let (told, _) = compare(code, "19", condition, 1);
        assert!(told.contains("already hit") && !told.contains("Error"), "{condition}: {told}");
        // Only the first wave is held, and another for an argument that stands in.
        let (_, holds) = session(code, &format!("break 19 if ({condition}) && $_lane == 64"), 0);
        assert!(holds <= 2, "{condition}: {holds} holds");
    }
}

#[test]
fn conditions_on_unoptimised_code_hold_no_wave_in_vain() {
    for target in ["gfx1100", "gfx900"] {
        let code = build("-O0", target);
        agree_and_are_planned(&code, &IN_ANY_BUILD);
        agree_and_are_planned(&code, &UNOPTIMISED);
    }
}

#[test]
fn conditions_on_optimised_code_hold_no_wave_in_vain() {
    for target in ["gfx1100", "gfx942"] {
        agree_and_are_planned(&build("-O2", target), &IN_ANY_BUILD);
    }
}

#[test]
fn errors_and_what_cannot_be_planned_stop_the_same_waves() {
    let code = build("-O0", "gfx1100");
    for (condition, is_error) in [
        ("10 / (r - 3) == 99", true),
        ("r == 4 && nothing", true),
        ("r == 2 && sizeof (1 / (r - 2)) == 0", true),
        ("r == 1 && x % 2", true),
        ("out[r / 4 * 100000000] == 1234", true),
        ("100 / (i % 2) == 100 && i == 41", false),
        ("r == 2 && pair[i % 2] == 101", false),
        ("(i == 77 ? 0.5 : 0) > 0", false),
    ] {
        let (told, _) = compare(&code, "19", condition, 0);
        assert!(told.contains("already hit"), "{condition}: {told}");
        assert_eq!(told.contains("Error in testing condition"), is_error, "{condition}: {told}");
    }
}

#[test]
fn a_changed_condition_or_variable_counts_from_the_next_command() {
    let mut steps = Steps::of(build("-O0", "gfx1100"), [2, 2, 1], [24, 2, 1]);
    steps.run("set $round = 1");
    steps.run("break 19 if i == 1 && r == $round");
    steps.go("run");
    steps.run("set $round = 3");
    steps.go("continue");
    assert_eq!(steps.value("r"), "3");
    steps.run("condition 1 i == 1 && r == 0");
    steps.go("reverse-continue");
    assert_eq!(steps.value("i * 10 + r"), "10");
}

fn expressions() -> impl Strategy<Value = String> {
    let leaves = "i u wide x d c r n s.a $_lane threadIdx.y tile[l] 3 -2 0.25f 7u 4000000000";
    let binary = "+ - * / % & | ^ << >> == != < > <= >= && ||";
    let unary = "- ~ ! abs isnan isfinite (char) (ushort) (int) (uint) (long) (ulong) (half) (float) (double) (bool)";
    let one_of = |words: &'static str| select(Vec::from_iter(words.split(' ')));
    one_of(leaves).prop_map(String::from).prop_recursive(3, 12, 2, move |inner| {
        prop_oneof![
            3 => (inner.clone(), one_of(binary), inner.clone()).prop_map(|(a, sign, b)| format!("({a} {sign} {b})")),
            2 => (one_of(unary), inner.clone()).prop_map(|(sign, a)| format!("({sign}({a}))")),
            1 => (inner.clone(), inner.clone(), inner).prop_map(|(a, b, c)| format!("({a} ? {b} : {c})")),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(32))]

    /// Waves come back with other lanes, and some rows stay the same meanwhile.
    #[test]
    fn what_is_kept_between_tests_stops_the_same_waves(value in expressions(), item in 0..48, round in 0..5) {
        let rare = format!("out[threadIdx.x + r / 2] * 0 + $_workitem + r / 2 == {item} + {round} / 2");
        compare(&UNOPTIMISED_CODE, "19", &format!("{rare} && (r == {round} || {value})"), 1000);
        compare(&UNOPTIMISED_CODE, "19", &format!("$_workitem + $_workgroup == {item}"), 1000);
    }

    /// With one lane to decide, a wrong bit changes the count of hits.
    #[test]
    fn any_arithmetic_stops_the_same_waves(value in expressions(), lane in 0..16, bit in 0..6) {
        compare(&UNOPTIMISED_CODE, &format!("19 -lane {lane}"), &format!("(long) ({value} * 1.0) >> {bit} & 1"), 1000);
    }
}
