//! Whole programs. Their transcripts are beside their sources, and `python3 -m suites debugger-clients` runs more compilers.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use wavetrap_testkit::{Build, output_of, repository};

use super::{check, hip_program, run, session};
use crate::wavetrap;

const OFFLOAD: &str = "-g -fopenmp -no-pie -foffload=amdgcn-amdhsa -foffload-options=-march=";

fn transcript(name: &str) -> String {
    fs::read_to_string(repository().join("tests/debugger").join(name)).unwrap()
}

fn offloaded(name: &str, compiler: &str, target: &str) -> PathBuf {
    Build::file(format!("tests/debugger/{name}")).program(&format!("{compiler} {OFFLOAD}{target}"))
}

#[test]
fn hip_is_debugged_on_gcn_cdna_and_rdna() {
    for target in ["gfx900", "gfx90a", "gfx1030"] {
        let mut subject = run(&hip_program("classes.hip"), "");
        subject.insert(1, format!("--target={target}"));
        check(&transcript("classes.txt"), &subject);
    }
}

#[test]
fn openmp_in_c_is_debugged_on_gcn_and_cdna() {
    check(&transcript("squares.txt"), &run(&offloaded("squares.c", "gcc-12 -O0", "gfx906"), ""));
    check(&transcript("squares.txt"), &run(&offloaded("squares.c", "gcc-12 -O0 -DNO_LIBGOMP", "gfx908"), ""));
}

#[test]
fn openmp_in_fortran_has_fortrans_arrays() {
    let program = offloaded("arrays.f90", "gfortran-12 -O0 -foffload-options=-lgfortran", "gfx900");
    check(&transcript("arrays.txt"), &run(&program, ""));
}

#[test]
fn gccs_optimised_variables_are_right_or_optimized_out() {
    let program = offloaded("leftovers.c", "gcc-12 -O2", "gfx906");
    let steps = ["stepi", "printf \"seen %V, %V\\n\", i, twice"].into_iter().cycle().take(240);
    let output = session(["tbreak leftovers.c:9", "run"].into_iter().chain(steps), &run(&program, ""));
    let seen: Vec<_> = output.lines().filter_map(|line| line.strip_prefix("seen ")?.split_once(", ")).collect();
    let counted: Vec<u8> = seen.iter().filter_map(|(i, _)| i.parse().ok()).collect();
    assert!(counted.is_sorted() && counted.contains(&2), "{output}");
    assert!(seen.iter().all(|(_, twice)| ["2468", "<optimized out>"].contains(twice)), "{output}");
}

#[test]
fn what_the_host_wrote_is_replayed_and_it_never_sees_the_past() {
    let transcript = "(wavetrap) break host.hip:15
        (wavetrap) run
        round 1 gave 7
        round 2 gave 21
        round 3 gave 42
        (wavetrap) break host.hip:11
        (wavetrap) rc
        (wavetrap) rc
        (wavetrap) printf \"%d %d %d %d\\n\", round, total, box[32], *sum
        2 7 14 0
        (wavetrap) set var total = 5
        The host has already answered
        (wavetrap) delete 2
        (wavetrap) rc
        No more reverse-execution history.
        (wavetrap) continue
        (wavetrap) reverse-next
        (wavetrap) set var total += 1
        (wavetrap) delete
        (wavetrap) continue
        sum 1043...exited normally";
    let output = check(transcript, &run(&hip_program("host.hip"), ""));
    assert_eq!(output.matches(" gave ").count(), 3, "{output}");
}

#[test]
fn watchpoints_on_global_memory_outlast_run_and_see_earlier_kernels() {
    let transcript = "(wavetrap) watch launches
        (wavetrap) tbreak stages.hip:10 if i == 5
        (wavetrap) run
        hit Hardware watchpoint 1: launches...New value = 1
        (wavetrap) continue
        Temporary breakpoint 2, sum
        (wavetrap) watch in[i]
        (wavetrap) watch i
        (wavetrap) run
        Watchpoint 4 deleted
        hit Hardware watchpoint 1: launches
        (wavetrap) delete 1
        (wavetrap) continue
        lane 5...watchpoint 3: in[i]...Old value = 0...New value = 7.5...scale (
        (wavetrap) continue
        exited normally
        (wavetrap) info watchpoints
        <PENDING>...in[i]
        (wavetrap) run
        New value = 7.5";
    check(
        transcript,
        &run(&Build::file("tests/debugger/stages.hip").program("hipcc -O0 -g --offload-arch=gfx90a"), ""),
    );
}

#[test]
fn a_program_that_dies_leaves_the_prompt_alive() {
    let transcript = "(wavetrap) run
        Program terminated with signal SIGABRT, Aborted.
        (wavetrap) next
        The program is not being run.
        (wavetrap) break talk
        (wavetrap) run
        hit Breakpoint 1, talk";
    check(transcript, &run(&hip_program("host.hip"), "abort"));
}

/// A debugger whose program has a kernel that never ends, and the id of that program's process.
fn spinning() -> (Child, impl FnMut(&str) -> String, String) {
    let mut command = wavetrap();
    command.args(["debug", "-ex", "run"]).args(run(&hip_program("host.hip"), "spin"));
    let mut debugger = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(debugger.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut line_with = move |text: &str| lines.find(|line| line.contains(text)).expect(text);
    let process = line_with("process ").replace("process ", "");
    line_with("spinning");
    (debugger, line_with, process)
}

fn has_ended(process: &str) -> bool {
    fs::read_to_string(format!("/proc/{process}/stat")).map_or(true, |state| state.contains(") Z "))
}

#[test]
fn an_interrupt_stops_the_waves_and_quitting_leaves_no_process() {
    let (mut debugger, mut line_with, process) = spinning();
    output_of(Command::new("sh").arg("-c").arg(format!("kill -INT {}", debugger.id())));
    line_with("SIGINT");
    writeln!(debugger.stdin.as_ref().unwrap(), "reverse-stepi\ninfo threads").unwrap();
    line_with("AMDGPU Wave");
    assert!(!has_ended(&process));
    writeln!(debugger.stdin.as_ref().unwrap(), "quit").unwrap();
    assert!(debugger.wait().unwrap().success() && has_ended(&process));
}

#[test]
fn killing_the_debugger_ends_the_program() {
    let ((mut debugger, _output, process), start) = (spinning(), Instant::now());
    debugger.kill().and_then(|()| debugger.wait()).unwrap();
    while !has_ended(&process) {
        assert!(start.elapsed() < Duration::from_secs(60), "process {process} lives on");
        std::thread::sleep(Duration::from_millis(10));
    }
}
