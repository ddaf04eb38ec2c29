//! `run` and the HSA runtime, with the real clients: GCC's OpenMP, OpenACC and `gcn-run`, and Debian's HIP.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::Value;
use wavetrap_testkit::{Build, output_of};

use crate::wavetrap;

const CORRECT: &str = "on the device, 0 wrong\n";

static HIP: LazyLock<PathBuf> =
    LazyLock::new(|| source("features.hip").program("hipcc -O2 -g --offload-arch=gfx900 --offload-arch=gfx1030"));

pub fn source(name: &str) -> Build {
    Build::file(format!("tests/programs/{name}"))
}

pub fn gcc(compiler: &str, name: &str, target: &str) -> PathBuf {
    let offload = format!("-foffload=amdgcn-amdhsa -foffload-options=-march={target} -foffload-options=-lm");
    source(name).program(&format!("{compiler} -O2 -g -no-pie {offload} -Wl,--no-as-needed -lm"))
}

pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn expect(self, status: i32, messages: &[&str]) -> Ran {
        assert_eq!(self.status, Some(status), "{}{}", self.stdout, self.stderr);
        messages
            .iter()
            .for_each(|message| assert!(self.stderr.contains(message), "no {message:?} in\n{}", self.stderr));
        self
    }
}

fn command(options: &str, program: impl AsRef<OsStr>, words: &[&str]) -> Command {
    let mut command = wavetrap();
    command.arg("run").args(options.split_whitespace()).arg("--").arg(program).args(words);
    command
}

pub fn finish(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran { status: output.status.code(), stdout, stderr }
}

pub fn run(options: &str, program: impl AsRef<OsStr>, words: &[&str]) -> Ran {
    finish(&mut command(options, program, words))
}

/// Starts the command, and waits for its first line.
fn started(command: &mut Command) -> Child {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    assert!(BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap() > 0);
    child
}

pub fn json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

#[test]
fn order_that_comes_from_luck_hides_no_race() {
    let program = source("luck.hip").program("hipcc -O2 -g -w --offload-arch=gfx90a -lpthread");
    for name in [
        "sleep",
        "compute",
        "join",
        "other-stream-awaited",
        "many-events",
        "copy-up",
        "copy-down-large",
        "copy-up-large-both",
        "copy-down-large-both",
        "many-copies",
        "many-launches",
        "many-memsets",
        "polled-callback",
        "notifying-callback",
        "destroyed-stream",
        "stream-made-again",
        "null-stream-memset",
        "null-stream-copy",
    ] {
        let ran = run("", &program, &[name]);
        assert!(ran.status == Some(3) && ran.stderr.contains("error[race]"), "{name}: {}", ran.stderr);
        run("", &program, &[name, "mended"]).expect(0, &[" 0 findings"]);
    }
    // These would be held up for 30 seconds if they depended on the last resort for a call that is put off.
    for (name, status, phrase) in [("every-wait", 0, " 0 findings"), ("deadlock", 3, "error[deadlock]")] {
        let start = std::time::Instant::now();
        run("", &program, &[name]).expect(status, &[phrase]);
        assert!(start.elapsed() < Duration::from_secs(29), "{name}");
    }
}

#[test]
fn streams_are_not_ordered_by_sharing_a_copy_engine() {
    let program = source("pipeline.hip").program("hipcc -O2 -g -w --offload-arch=gfx90a");
    for name in ["shared-scratch", "shared-scratch-small", "shared-scratch-after-both", "shared-input", "shared-result"]
    {
        run("", &program, &[name]).expect(3, &["error[race]"]);
        run("", &program, &[name, "mended"]).expect(0, &[" 0 findings"]);
    }
    run("", &program, &["shared-ends"]).expect(3, &[" 2 findings", "--> ", "in Stage::Stage"]);
    run("", &program, &["shared-ends", "mended"]).expect(0, &[" 0 findings"]);
    run("", &program, &["correct"]).expect(0, &[" 0 findings"]);
}

#[test]
fn each_library_reaches_the_hip_that_the_loader_gives_it() {
    let folder = tempfile::tempdir().unwrap();
    let script = "for version in 6 7; do
            hip=libamdhip64.so.$version
            gcc -shared -fPIC -DVERSION=$version -Wl,-soname,$hip $0 -o $hip
            gcc -shared -fPIC -DPLUG_IN $0 ./$hip -Wl,-rpath,$PWD -o plug-in-$version.so
        done
        gcc $0 -o two_hips";
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/programs/two_hips.c");
    output_of(Command::new("sh").args(["-ec", script, file]).current_dir(&folder));
    for (scopes, versions) in
        [(["local", "local"], "66 77\n"), (["local", "global"], "66 77\n"), (["global", "local"], "66 66\n")]
    {
        assert_eq!(output_of(Command::new("./two_hips").args(scopes).current_dir(&folder)), versions);
        let ran = finish(command("--allow-no-dispatch", "./two_hips", &scopes).current_dir(&folder));
        assert_eq!(ran.expect(0, &[]).stdout, versions, "{scopes:?}");
    }
}

#[test]
fn an_output_replaces_no_file_that_the_program_opens() {
    let folder = tempfile::tempdir().unwrap();
    // The script does not show which file it reads.
    let run_there = |options: &str, script: &str| {
        fs::write(folder.path().join("name"), options.rsplit(' ').next().unwrap()).unwrap();
        finish(command(options, "sh", &["-c", script]).env("PROGRAM", &*HIP).current_dir(folder.path()))
    };
    let options = "--report r.json,--report r.sarif,--report r.html,--log-file log,--snapshot waves,--capture cap,\
        --gen-suppressions known,--stats s.json,--stats s.csv,--stats s.html,--stats s.txt,--stats trace.csv,\
        --stats s.pftrace,--stats s.occupancy";
    for option in options.split(',') {
        let path = folder.path().join(option.split_once(' ').unwrap().1);
        fs::write(&path, "data").unwrap();
        let ran = run_there(option, "$PROGRAM overrun >/dev/null; cat $(cat name)").expect(3, &["so it is kept"]);
        assert_eq!((&*ran.stdout, &*fs::read(&path).unwrap()), ("data", &b"data"[..]));
        let moved = ran.stderr.rsplit_once("the output is in ").unwrap().1.trim();
        assert_ne!(fs::read(folder.path().join(moved)).unwrap(), b"", "{option}");

        let ran = run_there(option, "$PROGRAM overrun").expect(3, &[]);
        assert!(!ran.stderr.contains("is kept") && fs::read(&path).unwrap() != b"data", "{option}");
        assert!(!ran.stderr.contains(".wavetrap-") || option.contains("snapshot"), "{}", ran.stderr);
        // An earlier output is replaced whoever reads it.
        assert!(!run_there(option, "cat $(cat name) >/dev/null; exit 7").expect(7, &[]).stderr.contains("is kept"));
    }
    fs::write(folder.path().join("log"), "data").unwrap();
    run_there("--allow-no-dispatch --log-file log", "cat $(cat name)").expect(1, &["so it is kept"]);
    run_there("--allow-no-dispatch --report own.json", "echo results >$(cat name)").expect(1, &["so it is kept"]);
    assert_eq!(fs::read(folder.path().join("own.json")).unwrap(), b"results\n");
    let mut names = fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().file_name());
    assert!(!names.any(|name| name.to_string_lossy().starts_with('.')));
}

#[test]
fn the_preloaded_library_has_no_prompt_and_no_command_line() {
    let library = Path::new(env!("CARGO_BIN_EXE_wavetrap")).with_file_name("deps/libhsa_runtime64.so");
    let symbols = output_of(Command::new("nm").arg(library));
    assert!(symbols.contains("wavetrap_debugger"));
    for name in ["wavetrap_debugger_ui", "rustyline", "clap_builder"] {
        assert!(!symbols.contains(name), "{name}");
    }
}

#[test]
fn gcc_programs_run_on_the_device() {
    for (compiler, name, target) in [
        ("gcc-12 -fopenmp", "openmp.c", "gfx900"),
        ("g++-12 -fopenmp", "openmp.cpp", "gfx906"),
        ("gfortran-12 -fopenmp -foffload-options=-lgfortran", "openmp.f90", "gfx900"),
        ("gcc-12 -fopenacc", "openacc.c", "fiji"),
    ] {
        let ran = run("", gcc(compiler, name, target), &[]).expect(0, &[" run, 0 not checked, 0 findings\n"]);
        assert_eq!(ran.stdout, CORRECT, "{name}");
    }
}

#[test]
fn gcn_run_gets_the_target_of_its_argument_and_loses_no_line() {
    let text = r#"#include <stdio.h>
        int main(int argc, char **argv) { for (int i = 0; i < 1100; i++) puts(argv[1 + i % 3]); return 5; }"#;
    let program = Build::named("lines.c", text).gcc_program("gfx906");
    let gcn_run = "/usr/lib/gcc/x86_64-linux-gnu/12/accel/amdgcn-amdhsa/gcn-run";
    let ran = run("", gcn_run, &[program.to_str().unwrap(), "a", "b", "c"]).expect(5, &["3 dispatches run"]);
    assert_eq!(ran.stdout, "a\nb\nc\n".repeat(367)[..2200]);
    run("", program, &[]).expect(1, &["it is GPU code with no host program"]);
}

#[test]
fn a_fault_ends_a_gcc_program_and_keeps_what_it_printed() {
    let program = gcc("gcc-12 -fopenmp", "fault.c", "gfx900");
    let ran = run("--check none", &program, &[]).expect(3, &["error[out-of-bounds]", "null pointer", "fault.c:12"]);
    assert_eq!(ran.stdout, "from the host\nfrom the device\n");
    let ran = run("", &program, &["abort"]).expect(3, &["error[trap]: the program called `abort`", ", 1 finding"]);
    assert!(ran.stderr.contains("abort();"), "{}", ran.stderr);
    // GCC would fall back to the host, where this program crashes.
    run("--target gfx906", &program, &[]).expect(1, &["no code for gfx906, only for gfx900", "no dispatch ran"]);
}

#[test]
fn libgomps_padding_hides_no_overrun() {
    let program = gcc("gcc-12 -fopenmp", "edges.c", "gfx900");
    for way in ["region", "data", "task", "allocation"] {
        run("", &program, &[way]).expect(0, &["0 findings"]);
        run("", &program, &[way, "beyond"]).expect(3, &["error[out-of-bounds]: write of 4 bytes, 0 bytes past"]);
    }
    run("", &program, &["atomic"]).expect(0, &["0 findings"]);
}

#[test]
fn a_hip_program_runs_on_each_of_its_targets() {
    let folder = tempfile::tempdir().unwrap();
    for target in ["gfx900", "gfx1030"] {
        let options = format!("--target {target} --report report.json --stats stats.json --profile");
        let ran = finish(command(&options, &*HIP, &[]).current_dir(&folder)).expect(0, &["add_up"]);
        assert_eq!(ran.stdout, CORRECT);
        assert!(!ran.stderr.contains("warning") && !ran.stderr.contains("version"), "{}", ran.stderr);
        let report = json(&folder.path().join("report.json"));
        let mut dispatches = report["dispatches"].as_array().unwrap().iter();
        let add_up = dispatches.find(|dispatch| dispatch["kernel"] == "add_up(int const*)").unwrap();
        assert_eq!((&add_up["target"], &add_up["grid"][0]), (&target.into(), &32.into()));
        assert!(fs::read_to_string(folder.path().join("stats.json")).unwrap().contains("converse"));
    }
}

#[test]
fn only_the_runtimes_own_kernels_may_store_to_constants() {
    for options in ["", "--check none"] {
        assert_eq!(run(options, &*HIP, &["memories"]).expect(0, &["0 findings"]).stdout, CORRECT);
    }
    run("", &*HIP, &["constant"]).expect(3, &["error[out-of-bounds]", "to read-only memory", "in overwrite"]);
}

#[test]
fn the_chip_acts_as_it_is_announced() {
    let program = source("halves.hip").program("hipcc -O2 --offload-arch=gfx906 --offload-arch=gfx90a");
    let ran = run("", &program, &[]).expect(0, &["target: gfx906:sramecc+:xnack-, for the code in program;"]);
    assert_eq!(ran.stdout, "gfx906:sramecc+:xnack- 0x1234\n");
    for (target, output) in [
        ("gfx906:sramecc-", "gfx906:sramecc-:xnack- 0xdead1234\n"),
        ("gfx90a:xnack+", "gfx90a:sramecc+:xnack+ 0x1234\n"),
        ("gfx90a:sramecc-", "gfx90a:sramecc-:xnack- 0xdead1234\n"),
    ] {
        let ran = run(&format!("--target {target}"), &program, &[]).expect(0, &[]);
        assert_eq!(ran.stdout, output);
        assert!(!ran.stderr.contains("target:"), "{}", ran.stderr);
    }
    run("--target gfx1100:xnack+", &program, &[]).expect(2, &["gfx1100 cannot have xnack+"]);
}

#[test]
fn a_capture_keeps_the_chips_settings() {
    let program = source("halves.hip").program("hipcc -O2 --offload-arch=gfx906 --offload-arch=gfx90a");
    let folder = tempfile::tempdir().unwrap();
    let options = "--target gfx906:sramecc- --kernel load_half --capture-first k.cap";
    finish(command(options, &program, &[]).current_dir(&folder)).expect(0, &[]);
    let capture = wavetrap_model::Capture::read(&fs::read(folder.path().join("k.cap")).unwrap()).unwrap();
    assert_eq!(capture.target_id, "gfx906:sramecc-:xnack-");
    let device = wavetrap_system::Device::new(Default::default());
    let replayed = wavetrap_session::replay(&device, &capture, None, None).unwrap();
    assert_eq!(replayed.dispatch.kernel.program.code.settings().sramecc, Some(false));
}

#[test]
fn hips_whole_interface_works_and_gives_no_false_finding() {
    let program = source("application.hip").program("hipcc -std=c++17 -O1 -w --offload-arch=gfx906 -lpthread");
    let folder = tempfile::tempdir().unwrap();
    let ran = finish(command("--stats stats.json", program, &[]).current_dir(&folder)).expect(0, &["0 findings"]);
    assert_eq!(ran.stdout, CORRECT);
    // The first thread and six others launch kernels, on fewer queues than that.
    let statistics = fs::read_to_string(folder.path().join("stats.json")).unwrap();
    let threads = statistics.lines().filter(|line| line.contains("\"host_thread\""));
    assert_eq!(threads.collect::<HashSet<_>>().len(), 7);
}

#[test]
fn hip_prints_and_asserts_by_hostcall() {
    let lines = "hello from lane 0\nhello from lane 1\n";
    assert_eq!(run("", &*HIP, &["print", "7"]).expect(7, &["0 findings"]).stdout, lines);
    let ran = run("", &*HIP, &["assert"])
        .expect(3, &["assertion `threadIdx.x < limit' failed", "error[trap]: assertion `threadIdx.x < limit` failed"]);
    assert_eq!(ran.stdout, lines);
    let verdict = ran.stderr.lines().find(|line| line.starts_with("verdict[trap]")).unwrap();
    assert!(verdict.contains("at features.hip:") && verdict.ends_with(" in greet"), "{verdict}");
}

#[test]
fn what_was_printed_before_a_hang_is_out_before_a_signal_ends_it() {
    let folder = tempfile::tempdir().unwrap();
    let options = "--check none --timeout 30 --kernel converse --capture-first k.cap --log-file log";
    let mut child = started(command(options, &*HIP, &["hang"]).current_dir(&folder));
    output_of(Command::new("sh").args(["-c", &format!("kill {}", child.id())]));
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
    // So is the news of a capture.
    let log = fs::read_to_string(folder.path().join("log")).unwrap();
    assert!(log.contains("saved a dispatch of `converse`"), "{log}");
    assert!(!log.contains("error") && log.ends_with("0 findings; 1 further dispatch did not finish\n"), "{log}");
    run("", folder.path().join("k.cap"), &[]).expect(2, &["is a capture and no program; `wavetrap launch"]);
}

#[test]
fn the_checks_know_what_the_host_did() {
    let stacks = ["allocated on the host", "#0 hipMalloc", "freed on the host", "#0 hipFree", " in main"];
    run("", &*HIP, &["stale"]).expect(3, &stacks);
    run("", &*HIP, &["host"]).expect(3, &["error[out-of-bounds]", "which is the host's own memory"]);
    run("", &*HIP, &["unwritten"]).expect(3, &["error[uninitialized]", "in follow"]);
    run("", &*HIP, &["unordered"]).expect(3, &["error[race]", "in scale"]);
    run("--timeout 30", &*HIP, &["hang"]).expect(3, &["error[deadlock]", "in converse"]);
    run("--check none --timeout 0.2", &*HIP, &["hang"]).expect(3, &["error[timeout]", "in converse"]);
}

#[test]
fn kernel_limits_checks_and_breaks() {
    let finding = "0 to 108 bytes past `values` (argument 0, 400 bytes)";
    let ran = run("--kernel sc*e --break scale --break empty", &*HIP, &["overrun"]);
    ran.expect(
        3,
        &[finding, "breakpoint", "no wave reached the breakpoint at empty", "3 dispatches run, 2 not checked"],
    );
    run("--kernel mpt", &*HIP, &["overrun"]).expect(0, &["3 dispatches run, 2 not checked, 0 findings"]);
    run("--kernel absent", &*HIP, &["overrun"]).expect(1, &["--kernel selected none", "scale(int*, int)"]);
}

#[test]
fn each_child_process_is_heard_and_can_have_its_own_report() {
    let folder = tempfile::tempdir().unwrap();
    let script = r#"cd /; "$0" stale >/dev/null 2>&1 & echo $!; "$0" 4; wait"#;
    let in_shell = |options| {
        let ran = finish(command(options, "sh", &["-c", script, HIP.to_str().unwrap()]).current_dir(&folder));
        ran.expect(3, &["error[use-after-free]", "8 dispatches run"]).stdout
    };
    let id = in_shell("--report %p.json");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
    let own = json(&folder.path().join(format!("{}.json", id.trim())));
    assert_eq!(
        (&own["findings"][0]["kind"], own["dispatches"].as_array().unwrap().len()),
        (&"use-after-free".into(), 3)
    );
    in_shell("--report all.json");
    assert_eq!(json(&folder.path().join("all.json"))["dispatches"].as_array().unwrap().len(), 8);
}

#[test]
fn a_cause_that_several_processes_share_is_shown_once() {
    let ran = run("", "sh", &["-c", r#""$0" unwritten & "$0" unwritten; wait"#, HIP.to_str().unwrap()]);
    assert_eq!(ran.expect(3, &[", 1 finding"]).stderr.matches("error[uninitialized]").count(), 1);
}

#[test]
fn a_process_is_heard_after_it_has_closed_its_descriptors() {
    let folder = tempfile::tempdir().unwrap();
    let ran = finish(command("--report %p.json", &*HIP, &["close"]).current_dir(&folder));
    let ran = ran.expect(3, &["error[out-of-bounds]", "3 dispatches run, 0 not checked, 2 findings"]);
    assert!(ran.stdout.is_empty() && !ran.stderr.contains("in process"), "{}{}", ran.stdout, ran.stderr);
    let report = json(&fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path());
    assert_eq!(report["dispatches"].as_array().unwrap().len(), 3);
    run("", &*HIP, &["close-for-good"]).expect(1, &["error[out-of-bounds]", "could not open another"]);
    run("", &*HIP, &["exec"]).expect(3, &["5 dispatches run, 0 not checked, 2 findings"]);
}

#[test]
fn each_of_several_runs_gets_the_whole_input() {
    let folder = tempfile::tempdir().unwrap();
    let output = |before: &str, program: &str| {
        let script = format!(r#"{before} "$0" run --allow-no-dispatch --schedules 2 --target gfx900,gfx90a {program}"#);
        let mut shell = Command::new("sh");
        finish(shell.args(["-c", &script]).arg(wavetrap().get_program()).current_dir(&folder)).expect(0, &[]).stdout
    };
    assert_eq!(output("seq 100000 |", "wc -l"), "100000\n".repeat(4));
    assert_eq!(output("yes |", "head -n 1"), "y\n".repeat(4));
    assert_eq!(output("seq 3 >input; exec <input; read first;", "cat"), "2\n3\n".repeat(4));
    // Input that nobody ends holds up no program that does not read it.
    let mut child = started(&mut command("--allow-no-dispatch --schedules 2", "echo", &[]));
    let _input = child.stdin.take();
    assert!(child.wait().unwrap().success());
}

#[test]
fn an_idle_runtime_never_wakes() {
    let script = r#"echo $$ >"$1"; exec "$0" idle"#;
    let id = tempfile::NamedTempFile::new().unwrap();
    let mut child =
        started(&mut command("", "sh", &["-c", script, HIP.to_str().unwrap(), id.path().to_str().unwrap()]));
    let switches = || {
        let threads = fs::read_dir(format!("/proc/{}/task", fs::read_to_string(&id).unwrap().trim())).unwrap();
        let status: String = threads.map(|it| fs::read_to_string(it.unwrap().path().join("status")).unwrap()).collect();
        assert!(status.contains("wavetrap-queue"));
        std::thread::sleep(Duration::from_millis(300));
        status.lines().filter(|line| line.contains("ctxt_switches")).collect::<String>()
    };
    // The threads may still be on their way to sleep at first.
    assert!((0..10).any(|_| switches() == switches()));
    child.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert!(child.wait().unwrap().success());
}

#[test]
fn rocrand_philox_gives_the_published_sequence() {
    let program = source("rocrand.hip").program("hipcc -O1 --offload-arch=gfx900 -lrocrand");
    assert_eq!(run("--check bounds", program, &["philox"]).expect(0, &[]).stdout, CORRECT);
}

#[test]
fn the_interface_follows_amds_headers_and_refuses_bad_input() {
    let program = source("api.c").program("gcc -Wl,--no-as-needed -lhsa-runtime64");
    let code = source("api.cl").flag("-cl-std=CL2.0").compile("gfx1100");
    let ran = run("", program, &[code.to_str().unwrap()]).expect(
        3,
        &[
            "error[out-of-bounds]: a copy or fill of 64 bytes at byte 4 does not fit a buffer of 64 bytes",
            "error[use-after-free]: a copy or fill of 4 bytes at byte 0 of a freed buffer of 64 bytes",
            "incomplete: a dispatch of `spin` did not run to its end",
            "incomplete: a dispatch was queued and never began",
            "(64 bytes) is freed a second time",
            "is malformed: it has type 77",
            "some of it is reserved and not mapped",
            "exported; was it freed",
            "forked after hsa_init",
            "has only compute queues",
            "205 dispatches",
        ],
    );
    assert_eq!(ran.stdout, "gfx1100\nall as specified\n");
    assert_eq!(ran.stderr.matches("does not have hsa_amd_interop_unmap_buffer").count(), 1);
}

#[test]
fn every_function_of_amds_library_is_exported() {
    let functions = |library: &str| -> Vec<String> {
        let symbols =
            output_of(Command::new("nm").args(["-Dj", "--defined-only", "--without-symbol-versions", library]));
        symbols.lines().filter(|name| name.starts_with("hsa_")).map(String::from).collect()
    };
    let doctor = output_of(wavetrap().arg("doctor"));
    let ours = functions(doctor.lines().find_map(|line| line.split_once("runtime library: ")).unwrap().1);
    let theirs = functions(output_of(Command::new("gcc").arg("-print-file-name=libhsa-runtime64.so")).trim());
    let absent: Vec<_> = theirs.iter().filter(|name| !ours.contains(name)).collect();
    for bound_by_rocm_10 in ["hsa_amd_image_create_v2", "hsa_amd_interop_map_buffer_with_size"] {
        assert!(ours.iter().any(|name| name == bound_by_rocm_10), "{bound_by_rocm_10}");
    }
    assert!(theirs.len() > 200 && absent.is_empty(), "{absent:?}");
}

#[test]
fn a_run_without_a_dispatch_fails_and_says_why() {
    run("", "true", &[]).expect(1, &["no process started the HSA runtime", "wavetrap: 0 dispatches run"]);
    run("", &*HIP, &["0"])
        .expect(1, &["none of the program's own kernels ran: only the kernels with which the runtime sets itself up"]);
    run("--allow-no-dispatch", "sh", &["-c", "exit 7"]).expect(7, &[]);
    // A program that fails by itself keeps its status.
    let ran = run("", "sh", &["-c", "exit 7"])
        .expect(7, &["note: the program ended with exit status: 7, and no dispatch ran"]);
    assert!(!ran.stderr.contains("error") && !ran.stderr.contains("--allow-no-dispatch"), "{}", ran.stderr);
    assert_eq!(command("", "sh", &["-c", "kill -USR1 $$"]).output().unwrap().status.signal(), Some(libc::SIGUSR1));
    run("", "./absent", &[]).expect(1, &["cannot run `./absent`: there is no such file"]);
    run("--report /absent/report.json", "true", &[]).expect(1, &["cannot write /absent/report.json"]);
}

#[test]
fn input_and_signals_reach_the_program() {
    let terminated = |script| {
        let mut child = started(&mut command("--allow-no-dispatch", "sh", &["-c", script]));
        child.stdin.take().unwrap().write_all(b"42\n").unwrap();
        output_of(Command::new("sh").args(["-c", &format!("kill {}", child.id())]));
        child.wait().unwrap()
    };
    let handled =
        terminated("trap 'stop=1' TERM; echo; until read n; do :; done; until [ $stop ]; do :; done; exit $n");
    assert_eq!(handled.code(), Some(42));
    assert_eq!(terminated("echo; exec sleep 60").signal(), Some(libc::SIGTERM));
}
