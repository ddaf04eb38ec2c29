//! Printing from the device under `launch`: the four protocols, `wavetrap.h` and `--print`.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use wavetrap_testkit::{Build, output_of, repository};

use crate::wavetrap;

const ONE_LANE: &str = "--grid 1 --block 1";

struct Ran {
    status: i32,
    out: String,
    error: String,
}

impl Ran {
    /// The lines that hold a work-item and a round.
    fn counted(&self) -> Vec<(u32, u32)> {
        let pair = |line: &str| line.split_once(' ').and_then(|(id, round)| id.parse().ok().zip(round.parse().ok()));
        self.out.lines().filter_map(pair).collect()
    }

    #[track_caller]
    fn starts_with(&self, status: i32, text: &str) -> &Ran {
        assert!(self.status == status && self.out.starts_with(text), "{}:\n{}{}", self.status, self.out, self.error);
        self
    }

    #[track_caller]
    fn says(&self, text: &str) -> &Ran {
        assert!(self.out.contains(text) || self.error.contains(text), "no {text:?} in:\n{}{}", self.out, self.error);
        self
    }
}

fn launch(file: &Path, words: &str) -> Ran {
    let mut command = wavetrap();
    let output = command.current_dir(repository().join("tests/print")).arg("launch").arg(file);
    let output = output.args(words.split_whitespace()).output().unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran { status: output.status.code().unwrap(), out, error }
}

/// A source in `tests/print`, built again when a header changes.
fn source(name: &str) -> Build {
    let mut hasher = DefaultHasher::new();
    (include_str!("../../../../include/wavetrap.h"), include_str!("../../../../tests/print/reserve.h"))
        .hash(&mut hasher);
    let flags = [format!("-I{}/include", repository().display()), format!("-DHEADERS={}", hasher.finish())];
    Build::file(format!("tests/print/{name}")).flags(flags)
}

fn with_buffer(name: &str) -> Build {
    // clang 22 crashes on the debug information of a function that only its printf lowering calls.
    source(name).flags([format!("-include{}/tests/print/reserve.h", repository().display()), "-g0".into()])
}

fn hostcall() -> PathBuf {
    source("hostcall.hip").with_hipcc("gfx900")
}

/// Each work-item's rounds are all there, once and in order.
#[track_caller]
fn assert_complete(ran: &Ran, items: u32, rounds: u32) {
    let mut lines = ran.counted();
    lines.sort_by_key(|&(id, _)| id);
    let expected: Vec<_> = (0..items).flat_map(|id| (0..rounds).map(move |round| (id, round))).collect();
    assert!(lines == expected && ran.status == 0, "{} lines:\n{}{}", lines.len(), ran.out, ran.error);
    assert!(!ran.out.contains("missing"), "{}", ran.out);
}

#[test]
fn opencl_printf_formats_scalars_strings_and_vectors() {
    let expected = "int: -3     3 0x3 25769803776 d 100%\nfloat: 1.500000 1.50e+00 1.5\ta longer string|ab  ||\n\
                    vectors: 1,3,-3 1.5,1.5,1.5,1.5 0xfa,0x3 -1,3\nunused\n";
    for target in ["gfx942", "gfx1201"] {
        launch(&with_buffer("printf.cl").compile(target), &format!("formats {ONE_LANE} 3 1.5"))
            .starts_with(0, expected);
    }
}

#[test]
fn the_printf_buffer_is_used_again_while_the_kernel_runs() {
    let file = with_buffer("printf.cl").compile("gfx942");
    assert_complete(&launch(&file, "count --grid 2 --block 16 --threads 1 --print-buffer 1024 50"), 32, 50);
    assert_complete(&launch(&file, "count --grid 8 --block 16 --threads 2 10"), 128, 10);
    assert_complete(&launch(&file, "count --grid 2 --block 256 --seed 0 --print-buffer 65536 30"), 512, 30);
}

#[test]
fn a_full_printf_buffer_is_reported() {
    let ran = launch(&with_buffer("printf.cl").compile("gfx942"), "count --grid 1 --block 64 --print-buffer 128 1");
    assert_eq!(ran.says("the printf buffer of 128 bytes overflowed").counted().len(), (128 - 8) / 12);
    let ran =
        launch(&with_buffer("printf.cl").compile("gfx942"), "count --grid 8 --block 64 --seed 0 --print-buffer 512 1");
    assert!(ran.says("overflowed").counted().len() > 512 / 12, "later work-groups print again");
}

#[test]
fn a_print_outlives_a_trap_a_fault_and_a_hang() {
    let file = with_buffer("printf.cl").compile("gfx942");
    for (how, kind) in [(0, "error[trap]"), (1, "error[out-of-bounds]"), (2, "error[")] {
        let ran = launch(&file, &format!("dies {ONE_LANE} --check none --timeout 0.3 i32[1] {how}"));
        ran.starts_with(3, &format!("before {how}\n")).says(kind);
    }
}

#[test]
fn hips_buffered_printf_takes_constant_and_chosen_formats() {
    let file = with_buffer("buffered.hip").flag("-mprintf-kind=buffered").compile("gfx1100");
    launch(&file, &format!("formats {ONE_LANE} 3 1.5"))
        .starts_with(0, "a=-3 f=1.500000 s=more than eight  25769803776:\nchosen 3\n");
}

#[test]
fn hostcall_joins_packets_and_returns_the_length() {
    let line = "a string that takes more than one packet of fifty-six bytes, and -3 1.50 10000000000\n";
    launch(&hostcall(), &format!("formats {ONE_LANE} 3 1.5"))
        .starts_with(0, &format!("{line}that was {}\n", line.len()));
    assert_complete(&launch(&hostcall(), "count --grid 6 --block 100 --threads 2 2"), 600, 2);
}

#[test]
fn hostcall_gives_the_devices_malloc_its_memory() {
    launch(&hostcall(), &format!("allocates {ONE_LANE} 3")).starts_with(0, "11\n");
}

#[test]
fn hips_assert_gives_the_trap_its_words() {
    let ran = launch(&hostcall(), "checks --grid 1 --block 4 3");
    ran.starts_with(3, "before\n").says("error[trap]: assertion `threadIdx.x < n` failed").says("--> hostcall.hip:16");
    assert_eq!(ran.error.matches("Device-side assertion `threadIdx.x < n' failed.").count(), 1);
}

#[test]
fn a_seed_repeats_the_order_of_prints_and_the_instruction_count() {
    for file in [hostcall(), with_buffer("printf.cl").compile("gfx942")] {
        let [first, again, other] =
            [5, 5, 6].map(|seed| launch(&file, &format!("count --grid 6 --block 8 --seed {seed} 4")));
        assert_complete(&first, 48, 4);
        assert_eq!(first.out, again.out);
        assert_ne!(first.counted(), other.counted());
    }
}

#[test]
fn a_gcc_program_prints_more_than_its_ring_holds() {
    let ran = launch(&source("program.c").gcc_program("gfx900"), "main --check none -- many --last");
    let lines: String = (0..2500).map(|line| format!("line {line}\n")).collect();
    assert_eq!((ran.status, &ran.out), (7, &format!("2 arguments, the first many\n--last\n{lines}")));
    ran.says("in 3 dispatches");
}

#[test]
fn a_gcc_program_has_its_status_its_markers_and_its_findings() {
    let file = source("program.c").gcc_program("gfx900");
    assert_eq!(launch(&file, "").starts_with(0, "").out, "");
    launch(&file, "main mark").starts_with(7, "1 arguments").says("lane 0: -2\n");
    launch(&file, "main fault").starts_with(3, "1 arguments, the first fault\nfault\n").says("error[out-of-bounds]");
    launch(&file, "main abort").starts_with(3, "1 arguments").says("the program called `abort`").says("abort();");
}

#[test]
fn markers_print_grids_and_lanes() {
    let first_rows = "krl_prt (if (id % 8 < 6) wavetrap_print(int, id - 2);) at markers.cl:5 in prints, \
        work-group (0,0,0), wave 0\n\
        DB000: -0000002 -0000001 00000000 00000001 00000002 00000003 xxxxxxxx xxxxxxxx\n\
        DB000: 00000006 00000007 00000008 00000009 00000010 00000011 xxxxxxxx xxxxxxxx\n";
    for (target, level) in [("gfx803", "-O2"), ("gfx942", "-O0"), ("gfx1201", "-O2")] {
        let ran =
            launch(&source("markers.cl").flag(level).compile(target), "prints --grid 3 --block 16 --seed 0 i32[48]");
        ran.starts_with(0, first_rows)
            .says("DB001: 00000010000000ab 00000011000000ab 00000012000000ab 00000013000000ab\n");
        assert_eq!(["markers.cl:5 ", "markers.cl:6 "].map(|place| ran.out.matches(place).count()), [3, 1]);
        let values: Vec<_> = ran.out.lines().filter_map(|line| Some(line.split_once("wave 0, lane ")?.1)).collect();
        let expected = "3: 1.5,4: 2.0,3: -0.75,4: -1.0,3: 4294967293,4: 4294967292,3: 0x00000030,4: 0x00000040";
        assert_eq!(values.join(","), expected);
    }
}

#[test]
fn a_break_in_the_code_shows_its_waves_once() {
    for (target, mask) in [("gfx942", "00011111 (0x000000000000001f)"), ("gfx1201", "00011111 (0x0000001f)")] {
        let ran = launch(&source("markers.cl").flag("-O2").compile(target), "breaks --grid 2 --block 32");
        ran.starts_with(
            0,
            "break at markers.cl:18 in breaks, work-group (0,0,0), wave 0: kernel breaks, SE 0, CU 0, SIMD 0",
        );
        ran.says(mask).says("break at markers.cl:19");
        assert_eq!(ran.out.matches("break at markers.cl:18").count(), 2, "{}", ran.out);
    }
}

#[test]
fn a_failed_assertion_stops_the_kernel_and_names_its_lanes() {
    let file = source("markers.cl").flag("-O2").compile("gfx942");
    launch(&file, "asserts --grid 1 --block 8 8").starts_with(0, "markers.cl:24");
    let ran = launch(&file, "asserts --grid 1 --block 8 5");
    ran.starts_with(3, "").says("error[trap]: assertion `get_global_id(0) < (size_t)limit` failed").says("lanes 5-7");
    assert!(!ran.out.contains(": 99"));
    let bare = source("markers.cl").flag("-g0").compile("gfx942");
    launch(&bare, "asserts --grid 1 --block 8 5").starts_with(3, "").says("the assertion on line 23 failed");
}

#[test]
fn registers_are_printed_with_no_rebuild() {
    let file = source("markers.cl").flag("-DWAVETRAP_DISABLE").compile("gfx942");
    let ran = launch(&file, "prints --grid 2 --block 3 --seed 0 --print prints:v0/int --print prints:exec i32[6]");
    ran.starts_with(0, "krl_prt (v0 before +0x0 `").says("xxxxxxxx\n\n\n").says("wave 0: exec = 0000000000000007\n");
    assert_eq!(ran.out.matches(": 00000000 00000001 00000002 xxxxxxxx").count(), 2, "{}", ran.out);
    for (probe, status, words) in
        [("prints:v200", 1, "VGPRs"), ("nowhere.cl:3:v0", 1, "no code"), ("prints", 2, "REGISTER")]
    {
        launch(&file, &format!("prints {ONE_LANE} --print {probe} i32[1]")).starts_with(status, "").says(words);
    }
    launch(&file, &format!("prints {ONE_LANE} --print breaks:s0 i32[1]")).says("no wave reached `--print breaks:s0`");
}

#[test]
fn a_kernel_that_is_no_program_needs_its_name_and_shape() {
    let file = source("markers.cl").flag("-O2").compile("gfx942");
    launch(&file, "").starts_with(2, "").says("name a kernel");
    launch(&file, "breaks --grid 1").starts_with(2, "").says("--block");
}

#[test]
fn the_header_is_unpacked_mended_and_builds_for_the_host() {
    let cache = tempfile::tempdir().unwrap();
    let unpack =
        || PathBuf::from(output_of(wavetrap().arg("include-dir").env("XDG_CACHE_HOME", cache.path())).trim_end());
    fs::write(unpack().join("wavetrap.h"), "damaged").unwrap();
    let folder = unpack();
    let program = cache.path().join("host.c");
    let uses = "wavetrap_print(f64, n); wavetrap_print_wave(0, hex, ++n); wavetrap_break(); wavetrap_assert(n > 9);";
    fs::write(&program, format!("#include <wavetrap.h>\nint main(void) {{ int n = 0; {uses} return n - 1; }}\n"))
        .unwrap();
    for flag in ["-std=c99", "-fopenmp"] {
        let mut gcc = std::process::Command::new("gcc");
        gcc.current_dir(&cache)
            .args([flag, "-Wall", "-Wextra", "-pedantic", "-Werror", "-I"])
            .args([&folder, &program]);
        output_of(&mut gcc);
        output_of(&mut std::process::Command::new(cache.path().join("a.out")));
    }
}
