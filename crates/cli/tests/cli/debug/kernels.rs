//! Transcripts of single kernels, and the prompt.

use std::fs;
use std::process::Command;

use wavetrap_testkit::{Build, output_of, repository};

use super::{TARGETS, check, launch, mixes, session, steps};
use crate::wavetrap;

#[test]
fn an_opencl_kernel_is_stepped_both_ways() {
    let transcript = "(wavetrap) brake
        Undefined command: \"brake\".
        (wavetrap) break 13 if $_lane == 5 && blockIdx.x == 1
        (wavetrap) run
        hit Breakpoint 1, steps (out=0x..., n=5) at ...steps.cl:13
        (wavetrap) p s
        $1 = {a = 5, b = {1.5, 2, 3}}
        (wavetrap) info lanes 4-5
        resumes in steps () at ...steps.cl:17
        (wavetrap) step
        twice (x=5) at ...steps.cl:3
        (wavetrap) up
        (wavetrap) p i + n
        $2 = 10
        (wavetrap) down
        (wavetrap) finish
        Value returned is $3 = 10
        (wavetrap) delete
        (wavetrap) watch out[133]
        (wavetrap) continue
        Old value = 0
        New value = 137
        (wavetrap) origin out[133]
        steps.cl:17...steps.cl:10...lane
        (wavetrap) x/2dw local#0
        local#0x0:\t5\t6
        (wavetrap) x/x 0
        Cannot access memory at address 0x0
        (wavetrap) reverse-continue
        Old value = 137
        New value = 0
        (wavetrap) delete
        (wavetrap) catch nan
        (wavetrap) continue
        (NaN), made in lane 3...steps.cl:19
        (wavetrap) delete
        (wavetrap) continue
        exited normally";
    for target in TARGETS {
        check(transcript, &launch(&steps(target), "steps --grid 2 --block 128 i32[256] 5"));
    }
}

#[test]
fn a_finding_stops_the_waves_and_their_snapshot_is_read_only() {
    let folder = tempfile::tempdir().unwrap();
    let core = folder.path().join("core").display().to_string();
    let live = format!("(wavetrap) run\nerror[out-of-bounds]...steps.cl:17\n(wavetrap) gcore {core}\nSaved corefile");
    check(&live, &launch(&steps("gfx942"), "steps --grid 1 --block 128 i32[9] 5"));
    let saved = "(wavetrap) lane 9\n(wavetrap) p s.a\n$1 = 18\n(wavetrap) next\nA snapshot is read-only";
    check(saved, &[core]);
}

#[test]
fn a_snapshot_opens_on_the_lane_that_it_is_about() {
    let source = "kernel void k(global int *out, int n) { int i = get_global_id(0);\nif (i == 205) out[n] = 1;\n\
                  if (i == 200) out[n + 1] = 2;\nout[i] = 3; }";
    let (folder, code) = (tempfile::tempdir().unwrap(), Build::opencl(source).compile("gfx942"));
    let (file, subject) = (folder.path().join("saved"), launch(&code, "k --grid 2 --block 128 i32[256] 999"));
    let saved = [file.display().to_string()];
    wavetrap().args(&subject).args(["--snapshot-memory", "--snapshot"]).arg(&file).output().unwrap();
    check("[Current thread 4, lane 13\n(wavetrap) print n@entry\n$1 = 999", &saved);
    session(["run", "lane 20", &format!("gcore {}", saved[0])], &subject);
    check("[Current thread 4, lane 20", &saved);
}

/// As in Triton's code, the lines are those of a Python file, and the DWARF lacks its functions' names.
#[test]
fn inlined_python_functions_are_named_from_their_source() {
    let folder = tempfile::tempdir().unwrap();
    let python = "@triton.jit\ndef squared(x):\n    return x * x\n\ndef k(out):\n    store(out, squared(load(out)))\n";
    fs::write(folder.path().join("k.py"), python).unwrap();
    let source = "#line 3 \"k.py\"\n__device__ int k(int x) { return x * x; }\n\n\
                  __global__ void k(int *out) {\nout[threadIdx.x] = k(out[threadIdx.x]); }";
    let code = Build::hip(source).flag("-fdebug-compilation-dir=.").compile("gfx942");
    let mut command = wavetrap();
    command.current_dir(&folder).args(["debug", "--batch", "-ex", "break squared", "-ex", "run", "-ex", "bt"]);
    let output = output_of(command.args(launch(&code, "k --grid 1 --block 1 i32[1]")));
    assert!(output.contains("#0  squared (") && output.contains("#1  k (") && output.contains("k.py:6\n"), "{output}");
}

#[test]
fn a_wave_that_has_not_run_yet_steps_into_the_kernels_body() {
    let transcript = "(wavetrap) starti\n(wavetrap) thread 2\n(wavetrap) next\nint i =\n(wavetrap) p $_thread\n$1 = 2";
    check(transcript, &launch(&steps("gfx900"), "steps --grid 1 --block 128 i32[256] 5"));
}

#[test]
fn a_nan_is_caught_at_one_moment_however_the_wave_came_there() {
    let commands = "catch nan;run;when;set $made = $_instructions
        reverse-stepi;continue;when
        delete;run;record goto $made - 1;catch nan;continue;when
        delete;starti;stepi $made - 1;catch nan;continue;when";
    let commands = commands.split([';', '\n']).map(str::trim);
    let output = session(commands, &launch(&steps("gfx942"), "steps --check none --grid 1 --block 64 i32[64] 5"));
    let times: Vec<_> = output.lines().filter(|line| line.starts_with("Current instruction number")).collect();
    assert!(times == [times[0]; 4] && output.matches("(NaN)").count() == 4, "{output}");
}

#[test]
fn a_division_is_caught_only_if_its_result_is_nan() {
    let source = "__global__ void k(float *out) { float i = threadIdx.x;\nout[threadIdx.x] = (i - 1) / (i - 2);\n\
                  out[threadIdx.x + 8] = (i - 3) / (2 * i - 6); }";
    let subject = launch(&Build::hip(source).compile("gfx942"), "k --grid 1 --block 8 f32[16]");
    let output = check("(wavetrap) catch nan\n(wavetrap) run\nmade in lane 3 by...v_div_fixup\n(wavetrap) c", &subject);
    assert_eq!(output.matches("(NaN)").count(), 1, "{output}");
}

#[test]
fn a_stop_in_a_librarys_inlined_code_is_shown_at_the_users_line() {
    let source = "__device__ int get(int *from);\n__global__ void k(int *out) {\n*out = get(out + 9);\n}\n\
                  #line 1 \"/usr/include/get.h\"\n__device__ int get(int *from) { return from[threadIdx.x]; }";
    let transcript = "(wavetrap) run\nstopped at a finding, k (...kernel.hip:3\n(wavetrap) down\n#0  get (";
    check(transcript, &launch(&Build::hip(source).compile("gfx942"), "k --grid 1 --block 1 i32[1]"));
}

#[test]
fn a_watchpoint_on_a_buffer_outlasts_run() {
    let transcript = "(wavetrap) break 17
        (wavetrap) run
        (wavetrap) watch out[5]
        (wavetrap) watch s.a
        (wavetrap) delete 1
        (wavetrap) run
        Watchpoint 3 deleted
        hit Hardware watchpoint 2: out[5]...New value = 137";
    check(transcript, &launch(&steps("gfx942"), "steps --grid 1 --block 128 i32[128] 5"));
}

#[test]
fn origin_ends_at_what_the_user_has_set() {
    let transcript = "(wavetrap) tbreak 17
        (wavetrap) run
        (wavetrap) set var s.a = 1000
        (wavetrap) set var tile[127] = 20
        (wavetrap) set var $v0[0] = 9
        (wavetrap) origin $v0
        v0 = 9, set in the debugger
        (wavetrap) continue
        (wavetrap) origin out[0]
        out[0] = 1020...local#0x1fc = 20, set in the debugger...private memory = 1000, set in the debugger
        (wavetrap) origin out[1]
        out[1] = 133";
    let output = check(transcript, &launch(&steps("gfx942"), "steps --grid 1 --block 128 i32[128] 5"));
    assert_eq!(output.matches("set in the debugger").count(), 3, "{output}");
}

#[test]
fn the_tutorial_is_true() {
    let page = fs::read_to_string(repository().join("docs/debugger-tutorial.md")).unwrap();
    let transcript: String = page.split("```text\n").skip(1).map(|block| block.split("```").next().unwrap()).collect();
    assert!(transcript.contains("(wavetrap) reverse-continue"));
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(repository().join("examples"), folder.path().join("examples")).unwrap();
    let build = page.lines().find(|line| line.starts_with("    clang")).unwrap();
    output_of(Command::new("sh").args(["-c", build]).current_dir(&folder));
    let code = folder.path().join("smooth.hsaco");
    check(&transcript, &launch(&code, "smooth --grid 1 --block 64 i32[64]"));
}

#[test]
fn the_prompt_works_in_a_terminal() {
    let folder = tempfile::tempdir().unwrap();
    let mut python = Command::new("python3");
    python.arg(repository().join("tests/debugger/terminal.py")).env("XDG_STATE_HOME", folder.path());
    let subject = launch(&mixes("gfx942", "-O0"), "barriers --check none --grid 1 --block 128 u32[1024] 2000000000");
    output_of(python.arg(wavetrap().get_program()).arg("debug").args(subject));
}

#[test]
fn gdbs_other_habits_work() {
    let transcript = r#"(wavetrap) dprintf 17 if get_global_id(0) == 3, "%s %5.1e %#x %V\n", "s:", s.b[0], n + 250, s
        (wavetrap) tbreak twice
        (wavetrap) r
        Temporary breakpoint 2, twice (x=1)
        (wavetrap) checkpoint
        (wavetrap) i f
        Stack level 0:...in twice (...steps.cl:3); saved pc = 0x...called by frame 1
        (wavetrap) lane apply 3 5 -q p x
        $1 = 3
        $2 = 5
        (wavetrap) frame apply all -s p n
        #1...$3 = 5
        (wavetrap) f function steps
        (wavetrap) p -elements 3 -- tile
        $4 = {5, 6, 7...}
        (wavetrap) set print pretty
        (wavetrap) p s
        $5 = {
        a = 1,
        (wavetrap) cuda thread 100
        [Switching to thread 2, lane 36
        (wavetrap) watch tile[2]
        (wavetrap) set exec-direction reverse
        (wavetrap) c
        lane 2...Old value = 7
        (wavetrap) set exec-direction forward
        (wavetrap) d 3
        (wavetrap) b 19
        (wavetrap) enable once $bpnum
        (wavetrap) c
        s: 1.5e+00 0xff {a = 6, b = {1.5, 2, 3}}
        hit Breakpoint 4
        (wavetrap) c
        exited normally
        (wavetrap) restart 1
        twice (x=1)
        (wavetrap) i b
        4       breakpoint     dis  n"#;
    check(transcript, &launch(&steps("gfx942"), "steps --grid 1 --block 128 i32[128] 5"));
}

#[test]
fn command_files_have_gdbs_blocks() {
    let script = "define sum\n set $sum = 0\n set $k = 0\n while 1\n  if $k == $arg1\n   loop_break\n  else\n\
                  set $sum += $arg0[$k]\n set $k++\n  end\n end\nend\n\
                  break 12\ncommands\n silent\n if $_thread == 1\n  continue\n end\n sum tile 4\nend\nrun\n\
           printf \"thread %d, sum %d\\n\", $_thread, $sum\nnonsense\necho unreached";
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("\u{feff}{}", script.replace('\n', "\r\n"))).unwrap();
    let subject = launch(&steps("gfx900"), "steps --grid 1 --block 128 i32[128] 5");
    let output = session([&*format!("source {}", file.path().display())], &subject);
    assert!(output.contains("thread 2, sum 26\n") && output.contains(":23: Error in sourced"), "{output}");
    assert!(!output.contains("unreached") && !output.contains("hit Breakpoint"), "{output}");
}

#[test]
fn thousands_of_waves_are_listed_in_groups() {
    let source = "kernel void meet(global volatile int *count) {\nif (get_local_id(0) == 0) {\natomic_inc(count);\n\
                  while (*count < get_num_groups(0)) {}\ncount[1] = 1;\n}\nbarrier(CLK_LOCAL_MEM_FENCE);\ncount[2] = 1;\n}";
    let subject = launch(&Build::opencl(source).compile("gfx942"), "meet --check none --grid 512 --block 256 i32[3]");
    let output = session(["watch count[1]", "run", "info threads", "info barriers", "thread 2000"], &subject);
    let (waiting, last) = (output.lines().find(|line| line.contains("(at a barrier)")), "[Switching to thread 2000");
    assert!(waiting.is_some_and(|line| line.contains(" 2-4,6-8,")), "{output}");
    assert!(output.contains("2048 waves at") && output.contains(last) && output.lines().count() < 100, "{output}");
}
