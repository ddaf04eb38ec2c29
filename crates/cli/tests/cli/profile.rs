//! `--stats` and `--profile`. The expected counts are worked out from each kernel's source.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use wavetrap_testkit::{Build, output_of};

use crate::wavetrap;

/// The tests name lines by their labels.
const KERNELS: &str = "
kernel void strided(global int *out, global const int *in, uint stride, uint shift) {
    uint i = get_global_id(0);
    int value = in[i * stride + shift]; // gather
    out[i] = value + i; // store
}
#define BANKS(name, T) kernel void name(global T *out, local volatile T *tile, uint stride) { \
    *out = tile[get_local_id(0) * stride]; }
BANKS(words, int)
BANKS(pairs, long)
BANKS(quads, int4)
kernel void grouped(global int4 *out, local int4 *tile, uint other) {
    uint own = get_local_id(0);
    if (own == 0 || own == other) *out = tile[16 * own];
}
kernel void counters(local int *tile, uint kinds) { atomic_inc(&tile[get_local_id(0) % kinds]); }
kernel void diverging(global volatile int *out, uint period) {
    uint i = get_global_id(0);
    if (i % period == 0) {
        out[i] = 1; // then
    } else {
        out[i + 256] = out[i]; // else
    }
    uint turn = 0;
    _Pragma(\"nounroll\") do {
        out[i] = turn; // loop
    } while (turn++ < i % period);
}
kernel void stopped(global int *out) {
    out[get_local_id(0)] = 7;
    *(global volatile int *)16 = 1;
}";

/// Gives the document of `--stats`.
pub fn profile(code: &Path, launch: &str) -> Value {
    profile_with("--check none --threads 2", code, launch)
}

fn profile_with(options: &str, code: &Path, launch: &str) -> Value {
    let file = tempfile::Builder::new().suffix(".json").tempfile().unwrap();
    let mut command = wavetrap();
    command.arg("launch").args(options.split(' ')).args(["--profile", "--stats"]).arg(file.path());
    let output = command.arg(code).args(launch.split(' ')).output().unwrap();
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap_or_else(|_| panic!("{output:?}"))
}

fn own_profile(target: &str, launch: &str) -> Value {
    profile(&Build::opencl(KERNELS).compile(target), launch)["kernels"][0].take()
}

fn vector_access<'a>(kernel: &'a Value, label: &str) -> &'a Value {
    let line = KERNELS.lines().position(|line| line.ends_with(&format!("// {label}"))).unwrap() + 1;
    let mut instructions = kernel["functions"][0]["instructions"].as_array().unwrap().iter();
    &instructions.find(|listed| listed["source"]["line"] == line && listed["class"] == "vector_memory").unwrap()["counts"]
}

#[test]
fn cache_lines_and_buffer_traffic_follow_the_stride() {
    for (target, lanes, line_bytes) in [("gfx803", 64, 64), ("gfx942", 64, 128), ("gfx1201", 32, 128)] {
        for (stride, shift) in [(0, 0), (1, 0), (1, 3), (5, 1), (40, 0)] {
            let launch = format!("strided --grid 8 --block 128 i32[1024] i32[41000] {stride} {shift}");
            let kernel = own_profile(target, &launch);
            let mut touched: Vec<_> = (0..1024).map(|i| (i / lanes, 4 * (i * stride + shift) / line_bytes)).collect();
            touched.dedup();
            let gather = vector_access(&kernel, "gather");
            assert_eq!([&gather["global_accesses"], &gather["cache_lines"]], [1024 / lanes, touched.len()], "{launch}");
            let [out, input] = [0, 1].map(|index| &kernel["profile"]["buffers"][index]);
            assert_eq!([&input["read"]["bytes"], &input["read"]["transactions"]], [4096, touched.len()]);
            assert_eq!([&out["written"]["bytes"], &out["written"]["transactions"]], [4096, 4096 / line_bytes]);
            assert_eq!(
                [&out["read"]["bytes"], &out["outstanding"], &out["most_outstanding"]],
                [0, 0, 4 * lanes / line_bytes]
            );
            let start = usize::from_str_radix(&out["address"].as_str().unwrap()[2..], 16).unwrap();
            assert_eq!(
                [&out["written"]["last_address"], &out["written"]["last_data"]],
                [&format!("{:#x}", start + 4092), "0x3ff"]
            );
        }
    }
}

#[test]
fn bank_conflicts_follow_each_targets_phases() {
    let cycles = |target, launch: &str| {
        let total = &own_profile(target, &format!("{launch} --grid 1 --block 64"))["profile"]["total"];
        ["lds_cycles", "lds_conflict_cycles"].map(|key| total[key].as_u64().unwrap())
    };
    // 32 lanes at a stride of s words share gcd(s, 32) ways. One address for all is a broadcast.
    for (stride, ways) in [(0, 1), (1, 1), (2, 2), (12, 4), (32, 32), (33, 1)] {
        for target in ["gfx900", "gfx1100"] {
            assert_eq!(cycles(target, &format!("words i32[1] lds[16384] {stride}")), [2 * ways, 2 * (ways - 1)]);
        }
    }
    assert_eq!([1, 2].map(|stride| cycles("gfx942", &format!("pairs i64[1] lds[4096] {stride}"))), [[4, 0], [8, 4]]);
    assert_eq!([1, 2].map(|stride| cycles("gfx950", &format!("pairs i64[1] lds[4096] {stride}"))), [[2, 0], [4, 2]]);
    assert_eq!([1, 8].map(|stride| cycles("gfx942", &format!("quads i32[4] lds[8192] {stride}"))), [[8, 0], [64, 56]]);
    assert_eq!([1, 8].map(|stride| cycles("gfx950", &format!("quads i32[4] lds[8192] {stride}"))), [[4, 0], [32, 28]]);
    // Two lanes in one bank conflict only if a 16-byte load serves them in the same phase.
    let conflicts = |target| [4, 12, 20].map(|other| cycles(target, &format!("grouped i32[4] lds[8192] {other}"))[1]);
    assert_eq!(["gfx942", "gfx950", "gfx1201"].map(conflicts), [[0, 0, 1], [0, 1, 1], [1, 0, 0]]);
    assert_eq!(cycles("gfx942", "counters lds[64] 4"), [16, 14]);
}

#[test]
fn divergence_and_lanes_follow_the_condition() {
    for (target, waves) in [("gfx900", 4), ("gfx1030", 8), ("gfx1201", 8)] {
        let kernel = own_profile(target, "diverging --grid 2 --block 128 i32[512] 4");
        let counts = |label| ["executions", "active_lanes"].map(|key| vector_access(&kernel, label)[key].clone());
        assert_eq!(
            ["then", "else", "loop"].map(counts),
            [[waves, 64], [waves, 192], [4 * waves, 64 * (1 + 2 + 3 + 4)]]
        );
        // Each wave splits at the `if`, and loses lanes after three of the loop's four turns.
        assert_eq!(kernel["profile"]["total"]["divergent_branches"], 4 * waves, "{target}");
        let uniform = own_profile(target, "diverging --grid 2 --block 128 i32[512] 1");
        assert_eq!(uniform["profile"]["total"]["divergent_branches"], 0);
    }
}

/// The emulator counts its instructions by other means.
#[test]
fn every_instruction_is_counted_through_calls_and_spills() {
    let calls = Build::file("tests/kernels/calls.cl").flag("-O0").compile("gfx1100");
    let run = profile(&calls, "deep_calls --grid 3 --block 80 u32[240] u32[240]");
    assert_eq!(run["kernels"][0]["profile"]["total"]["executions"], run["dispatches"][0]["instructions"]);
    assert_eq!(run["kernels"][0]["profile"]["total"]["divergent_branches"], 0, "all lanes hold zero");

    // Without a loop, each of the three waves executes every spill once.
    let source = "__attribute__((amdgpu_num_vgpr(24))) kernel void k(global volatile int *data) {
        int kept[40];
        _Pragma(\"unroll\") for (int k = 0; k < 40; k++) kept[k] = data[get_local_id(0)];
        _Pragma(\"unroll\") for (int k = 0; k < 40; k++) data[get_local_id(0)] = kept[k]; }";
    let assembly = String::from_utf8(Build::opencl(source).flag("-S").bytes("gfx900")).unwrap();
    let marked = assembly.split_once("\nk:").unwrap().1.split_once("s_endpgm").unwrap().0.matches("Folded").count();
    let run = profile(&Build::opencl(source).compile("gfx900"), "k --grid 1 --block 192 i32[192]");
    assert!(marked > 0 && run["kernels"][0]["profile"]["total"]["spills"] == 3 * marked);
}

#[test]
fn a_stopped_kernel_leaves_transactions_outstanding() {
    let kernel = own_profile("gfx900", "stopped --grid 1 --block 64 i32[64]");
    assert_eq!(kernel["profile"]["buffers"][0]["outstanding"], 256 / 64);
}

#[test]
fn a_dispatch_is_written_in_every_format() {
    let folder = tempfile::tempdir().unwrap();
    let code = Build::opencl(KERNELS).compile("gfx942");
    let names = ["a.json", "a.csv", "a.occupancy", "a_kernel_trace.csv", "a.trace.json", "a.html", "a.txt"];
    let mut launch = wavetrap();
    launch.current_dir(&folder).args(["launch", "--check", "none", "--profile"]).arg(&code);
    launch.args("words --grid 3,2 --block 64,2 i32[1] lds[20000] 2".split(' '));
    let text = output_of(launch.args(names.map(|name| format!("--stats={name}"))));
    assert!(text.contains("12 accesses took 48 cycles, 24 of them in bank conflicts"), "{text}");
    let [own, codexl, occupancy, _, timeline, page, listing] =
        names.map(|name| fs::read_to_string(folder.path().join(name)).unwrap());

    let dispatch = &serde_json::from_str::<Value>(&own).unwrap()["dispatches"][0];
    assert_eq!([&dispatch["sequence"], &dispatch["dimensions"]], [1, 2]);
    assert_eq!([&dispatch["global_size"], &dispatch["group_size"]], [&json!([192, 4, 1]), &json!([64, 2, 1])]);
    let last_row =
        |text: &str| text.lines().last().unwrap().split(',').map(|cell| cell.trim().to_owned()).collect::<Vec<_>>();
    let row = last_row(&codexl);
    assert_eq!([&row[4], &row[5], &row[7]], ["{    192       4       1}", "{   64     2     1}", "20000"]);
    let row = last_row(&occupancy);
    // Three groups of two waves fit into 64 KiB, of 32 waves.
    assert_eq!((row.len(), [&*row[1], &row[17], &row[21], &row[23]]), (26, ["words", "768", "6", "18.75"]));
    let slice = &serde_json::from_str::<Value>(&timeline).unwrap()["traceEvents"][2];
    assert_eq!((slice["dur"].as_f64().unwrap() * 1e3).round(), dispatch["emulator_time_ns"].as_f64().unwrap());
    assert!([codexl, occupancy, timeline, page, listing].iter().all(|text| text.contains("emulator")));

    let joined = wavetrap()
        .args(["stats", "--format=json", "--top=1"])
        .arg(&code)
        .arg(folder.path().join(names[3]))
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&joined.stderr).contains("the emulator's"));
    assert_eq!(
        serde_json::from_slice::<Value>(&joined.stdout).unwrap()["kernels"][0]["times"]["total_ns"],
        dispatch["emulator_time_ns"]
    );
    assert_eq!(launch.arg("--stats=a.xyz").output().unwrap().status.code(), Some(2));
}

#[test]
fn both_engines_count_the_same_with_checks_and_without() {
    // Repeated loads from LDS, loops of arithmetic that diverge, and a condition round stores and barriers.
    let launches = [
        "sgemm --grid 4 --block 256 f32[1024] f32[1024] f32[1024] 32",
        "collatz --grid 2 --block 256 u32[512]",
        "reduce --grid 8 --block 256 u32[8] u32[2048]",
    ];
    for target in ["gfx942", "gfx1100"] {
        let code = Build::file("suites/bench/workload.cl").compile(target);
        for launch in launches {
            let counts = |options: &str| profile_with(options, &code, launch)["kernels"][0].take();
            let interpreted = counts("--check none --threads 1 --engine interpreter");
            assert!(interpreted["profile"]["total"]["executions"].as_u64() > Some(1000));
            for check in ["none", "all"] {
                let compiled = counts(&format!("--check {check} --threads 1 --engine eager"));
                assert!(compiled == interpreted, "{launch} on {target} with --check {check}");
            }
        }
    }
}
