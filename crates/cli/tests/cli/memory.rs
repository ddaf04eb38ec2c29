//! The bugs that depend on how memory is handed out: many buffers, little address space, mapped and managed variables.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::run::{Ran, finish, gcc, run, source};

const CLEAN: &str = " 0 findings\n";
const STRIDE: &str = "error[out-of-bounds]: write of 4 bytes, 1048320 to 1048572 bytes past `p`";
const STALE: &str = "error[use-after-free]: write of 4 bytes, 0 to 252 bytes into `p`";
const UNWRITTEN: &str = "error[uninitialized]: a branch depends on an unwritten value from `p`";

static PROGRAM: LazyLock<PathBuf> =
    LazyLock::new(|| source("memory.hip").program("hipcc -O2 -g -w --offload-arch=gfx90a"));
static POOL: LazyLock<PathBuf> = LazyLock::new(|| source("pool.hip").program("hipcc -O2 -g --offload-arch=gfx90a"));

fn case(words: &[&str]) -> Ran {
    run("", &*PROGRAM, words)
}

/// With 8 GiB of address space.
fn limited(options: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", "ulimit -v 8388608; exec \"$@\"", "sh", env!("CARGO_BIN_EXE_wavetrap"), "run", "--threads", "2"]);
    shell.args(options.split_whitespace()).arg("--");
    shell
}

fn limited_case(options: &str, words: &[&str]) -> Ran {
    finish(limited(options).arg(&*PROGRAM).args(words))
}

#[test]
fn an_overrun_is_found_among_many_buffers() {
    case(&["stride", "3100"]).expect(3, &[STRIDE, "only 256 MiB apart"]);
    case(&["stride", "100000"]).expect(3, &[STRIDE, "only 16 MiB apart"]);
}

#[test]
fn a_stale_pointer_is_known_after_many_frees() {
    case(&["stale", "4000"]).expect(3, &[STALE, "freed on the host"]);
    case(&["stale", "20000"]).expect(3, &[STALE]);
}

#[test]
fn limited_address_space_hides_nothing() {
    limited_case("", &["stride", "0"]).expect(3, &[STRIDE]);
    limited_case("", &["stale", "2000"]).expect(3, &[STALE]);
    limited_case("", &["large-managed", "0"]).expect(3, &[UNWRITTEN]);
}

#[test]
fn freed_buffers_give_their_address_space_back() {
    limited_case("", &["large", "64"]).expect(0, &[CLEAN]);
    limited_case("--check bounds", &["large", "2048"]).expect(0, &[CLEAN]);
}

#[test]
fn a_buffer_with_no_room_for_its_shadow_fails_the_run() {
    limited_case("", &["large", "2048"]).expect(1, &["no address space for its shadow"]);
}

#[test]
fn buffers_that_must_share_a_mapping_are_declared() {
    let setting = std::fs::read_to_string("/proc/sys/vm/max_map_count").unwrap();
    let most_mappings: u32 = setting.trim().parse().unwrap();
    let ran = limited_case("", &["stride", "70000"]).expect(3, &["error[out-of-bounds]"]);
    assert_eq!(ran.stderr.contains("only a few pages apart"), most_mappings / 2 < 70000, "{}", ran.stderr);
}

#[test]
fn unwritten_bytes_stay_so_through_a_copy() {
    case(&["copied", "device"]).expect(3, &[UNWRITTEN]);
    case(&["copied", "managed"]).expect(3, &[UNWRITTEN]);
    case(&["copied", "pinned"]).expect(3, &[UNWRITTEN]);
    case(&["managed", "copy-of-unwritten"]).expect(3, &[UNWRITTEN]);
    case(&["pinned", "copy-of-unwritten"]).expect(3, &[UNWRITTEN]);
}

#[test]
fn managed_memory_starts_unwritten() {
    case(&["managed", "nothing"]).expect(3, &[UNWRITTEN, "lanes 0-63", "hipMallocManaged"]);
    case(&["managed", "host-but-one"]).expect(3, &[UNWRITTEN, "lane 20"]);
    case(&["managed", "kernel-but-one"]).expect(3, &[UNWRITTEN, "lane 63"]);
    case(&["managed-counter"]).expect(3, &["error[uninitialized]"]);
    for start in ["0", "5000002", "10485760"] {
        case(&["large-managed", start]).expect(3, &[UNWRITTEN]);
    }
}

#[test]
fn pinned_memory_starts_unwritten() {
    for kind in ["pinned", "pinned-old-name", "fine-grained"] {
        case(&[kind, "nothing"]).expect(3, &[UNWRITTEN, "lanes 0-63"]);
        case(&[kind, "kernel-but-one"]).expect(3, &[UNWRITTEN, "lane 63"]);
    }
}

#[test]
fn every_way_of_writing_managed_or_pinned_memory_counts() {
    for way in ["host", "system-call", "memset", "copy", "kernel"] {
        case(&["managed", way]).expect(0, &[CLEAN]);
        case(&["pinned", way]).expect(0, &[CLEAN]);
    }
    case(&["large-managed", "5000000"]).expect(0, &[CLEAN]);
    case(&["managed-bytes"]).expect(0, &[CLEAN]);
}

#[test]
fn a_capture_knows_what_is_unwritten_in_managed_memory() {
    let folder = tempfile::tempdir().unwrap();
    let capture = folder.path().join("dispatch.capture");
    run(&format!("--capture {}", capture.display()), &*PROGRAM, &["managed", "host-but-one"]).expect(3, &[]);
    let replay = finish(crate::wavetrap().arg("launch").arg(capture)).expect(3, &[]);
    assert!((replay.stdout + &replay.stderr).contains(UNWRITTEN));
}

#[test]
fn a_pool_hides_no_bug() {
    for (name, phrases) in [
        ("stale", &[STALE, "hipMallocAsync", "hipFreeAsync"][..]),
        ("stale-on-null-stream", &[STALE]),
        ("stale-after-hipFree", &[STALE]),
        ("stale-in-own-pool", &[STALE, "hipMallocFromPoolAsync"]),
        ("overrun", &["error[out-of-bounds]: write of 4 bytes, 0 bytes past `p`"]),
        ("unwritten", &[UNWRITTEN]),
        ("use-then-unordered-free", &["error[use-after-free]", "stream-ordered free", "hipFreeAsync"]),
        ("free-then-unordered-use", &["error[use-after-free]", "hipFreeAsync"]),
        ("copy-after-free", &["error[use-after-free]: a copy or fill of 1048576 bytes", "hipFreeAsync"]),
    ] {
        run("", &*POOL, &[name]).expect(3, phrases);
        run("", &*POOL, &[name, "mended"]).expect(0, &[CLEAN]);
    }
}

#[test]
fn correct_uses_of_a_pool_work() {
    for name in ["across-streams", "statistics", "free-memory", "graph", "beside-a-capture", "reset"] {
        run("", &*POOL, &[name]).expect(0, &[CLEAN]);
    }
}

#[test]
fn a_pool_gives_its_address_space_back() {
    finish(limited("").arg(&*POOL).arg("many")).expect(0, &[CLEAN]);
}

#[test]
fn each_variable_that_gcc_maps_has_its_own_end() {
    for compiler in ["gcc-12 -fopenmp", "gcc-12 -fopenacc"] {
        let program = gcc(compiler, "neighbours.c", "gfx900");
        for construct in ["region", "async", "data", "mixed", "enter"] {
            run("", &program, &[construct, "1", "63"]).expect(0, &[CLEAN]);
            for variable in ["0", "1", "2"] {
                let overrun = "error[out-of-bounds]: write of 4 bytes, 0 bytes past";
                run("", &program, &[construct, variable, "64"]).expect(3, &[overrun]);
            }
        }
    }
}
