//! `debug` and `dap`: transcripts, the host as an oracle for variables, and going backwards.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use wavetrap_testkit::{Build, output_of, repository};

use crate::wavetrap;

const TARGETS: [&str; 3] = ["gfx900", "gfx942", "gfx1100"];

fn steps(target: &str) -> PathBuf {
    Build::file("tests/debugger/steps.cl").flag("-O0").compile(target)
}

fn launch(code: &Path, rest: &str) -> Vec<String> {
    ["launch", code.to_str().unwrap()].into_iter().chain(rest.split(' ')).map(String::from).collect()
}

/// Both outputs, in their order.
fn session<'a>(commands: impl IntoIterator<Item = &'a str>, subject: &[String]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut command = wavetrap();
    command.args(["debug", "--batch"]).args(commands.into_iter().flat_map(|line| ["-ex", line])).args(subject);
    command.stdout(file.as_file().try_clone().unwrap()).stderr(file.as_file().try_clone().unwrap()).status().unwrap();
    fs::read_to_string(file.path()).unwrap()
}

/// A line is a command after the prompt, or else text that must come next, with `...` for anything.
#[track_caller]
fn check(transcript: &str, subject: &[String]) {
    let lines = || transcript.lines().map(str::trim);
    let output = session(lines().filter_map(|line| line.strip_prefix("(wavetrap) ")), subject);
    let mut rest = &output[..];
    for part in lines().filter(|line| !line.starts_with("(wavetrap) ")).flat_map(|line| line.split("...")) {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} at its place in\n{output}")).1;
    }
}

fn random(state: &mut u64, below: u64) -> u64 {
    *state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
    (*state >> 33) % below
}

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
fn a_wave_that_has_not_run_yet_steps_into_the_kernels_body() {
    let transcript = "(wavetrap) starti\n(wavetrap) thread 2\n(wavetrap) next\nint i =\n(wavetrap) p $_thread\n$1 = 2";
    check(transcript, &launch(&steps("gfx900"), "steps --grid 1 --block 128 i32[256] 5"));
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

#[test]
fn whole_programs_are_debugged_in_their_own_processes() {
    let run = |program: PathBuf| ["run".into(), "--".into(), program.display().to_string()];
    let openmp = Build::file("tests/debugger/squares.c")
        .program("gcc-12 -O0 -g -fopenmp -no-pie -foffload=amdgcn-amdhsa -foffload-options=-march=gfx906");
    let transcript = "(wavetrap) break squares.c:7 if i == 5
        (wavetrap) run
        hit Breakpoint 1
        (wavetrap) p square + n
        $1 = 28
        (wavetrap) watch a[2]
        (wavetrap) reverse-continue
        Old value = 7
        (wavetrap) delete
        (wavetrap) continue
        last 52...exited normally";
    check(transcript, &run(openmp));
    let hip = Build::file("tests/debugger/scale.hip").program("hipcc -O0 -g --offload-arch=gfx900");
    let transcript = "(wavetrap) break scale.hip:6 if factor == 5 && i == 63
        (wavetrap) run
        hit Breakpoint 1
        (wavetrap) p product
        $1 = 315
        (wavetrap) reverse-next
        int product = i * factor;
        (wavetrap) next
        (wavetrap) set var product = 1
        (wavetrap) continue
        last 1\n...exited normally";
    check(transcript, &run(hip));
}

#[test]
fn variables_equal_what_the_host_computes() {
    const CASES: usize = 240;
    let types = [("char", "d"), ("short", "d"), ("int", "d"), ("long", "ld"), ("unsigned", "u"), ("float", ".9g")];
    let (mut body, mut printing, mut commands, mut state) = (String::new(), String::new(), Vec::new(), 7);
    for case in 0..CASES {
        let ((ty, format), constant) = (types[random(&mut state, 6) as usize], random(&mut state, 100_000));
        let operator = ["+", "-", "*", "^"][random(&mut state, 4) as usize];
        let (declaration, name) = match random(&mut state, 3) {
            0 => (format!("{ty} v{case}"), format!("v{case}")),
            1 => (format!("{ty} v{case}[2][2]"), format!("v{case}[1][0]")),
            _ => (format!("struct {{ char pad; {ty} m; }} v{case}"), format!("v{case}.m")),
        };
        writeln!(body, "{declaration}; {name} = (i * 977 - 9000) {operator} {constant};").unwrap();
        writeln!(printing, "printf(\"%{format}\\n\", {name});").unwrap();
        commands.push(format!("print +{name}"));
    }
    let host = format!("#include <stdio.h>\nint main(void) {{ int i = 21;\n{body}{printing}}}");
    let expected = output_of(&mut Command::new(Build::named("host.c", &host).program("gcc-12 -fsigned-char")));
    let kernel = format!("kernel void k(global int *out) {{ int i = get_local_id(0);\n{body}out[i] = i;\n}}");
    for target in TARGETS {
        let (code, stop) =
            (Build::opencl(&kernel).flag("-O0").compile(target), format!("break -lane 21 {}", CASES + 2));
        let all = [&*stop, "run"].into_iter().chain(commands.iter().map(String::as_str));
        let output = session(all, &launch(&code, "k --grid 1 --block 32 i32[32]"));
        let printed: Vec<_> =
            output.lines().filter_map(|line| Some(line.strip_prefix('$')?.split_once(" = ")?.1)).collect();
        assert_eq!(printed, expected.lines().collect::<Vec<_>>(), "{target}");
    }
}

#[test]
fn any_mix_of_steps_reaches_the_state_of_running_straight_there() {
    let moves =
        ["stepi 7", "rsi 5", "next 3", "reverse-next 2", "step", "reverse-step", "continue", "rc", "continue 9"];
    let folder = tempfile::tempdir().unwrap();
    for (mut state, target) in (1..).zip(TARGETS) {
        let subject = launch(
            &steps(target),
            &format!("churn --check none --seed {} --grid 3 --block 128 u32[4096] 900", state % 2),
        );
        let gcore = |name: &str, index: usize| format!("gcore {}/{name}{index}", folder.path().display());
        let mut mixed = vec!["starti".into(), "break 28".into()];
        for index in 0..6 {
            mixed.push(format!("record goto {}", 20_000 + random(&mut state, 600_000)));
            mixed.extend((0..4).map(|_| moves[random(&mut state, 9) as usize].to_owned()));
            mixed.extend(["print $_instructions".into(), gcore("mixed", index)]);
        }
        let output = session(mixed.iter().map(String::as_str), &subject);
        let times = output.lines().filter_map(|line| line.strip_prefix('$')?.split_once(" = ")?.1.parse::<u64>().ok());
        let mut times: Vec<_> = times.zip(0..).collect();
        assert_eq!(times.len(), 6, "{output}");
        times.sort_unstable();
        let stops = times.iter().flat_map(|&(time, index)| [format!("record goto {time}"), gcore("straight", index)]);
        let straight: Vec<_> = ["starti".into()].into_iter().chain(stops).collect();
        session(straight.iter().map(String::as_str), &subject);
        for index in 0..6 {
            let [mixed, straight] = ["mixed", "straight"].map(|name| {
                let file = fs::read(folder.path().join(format!("{name}{index}"))).unwrap();
                let snapshot = wavetrap_model::Snapshot::read(&file).unwrap();
                let waves: Vec<_> = snapshot.waves.into_iter().map(|it| (it.pc, it.exec, it.vcc, it.gprs)).collect();
                assert!(!waves.is_empty() && !snapshot.memory.is_empty());
                (waves, snapshot.memory)
            });
            assert!(mixed == straight, "{target}: stop {index} differs after\n{output}");
        }
    }
}

#[test]
fn the_tutorial_is_true() {
    let page = fs::read_to_string(repository().join("docs/debugger-tutorial.md")).unwrap();
    let transcript: String = page.split("```text\n").skip(1).map(|block| block.split("```").next().unwrap()).collect();
    assert!(transcript.contains("(wavetrap) reverse-continue"));
    let code = Build::file("examples/smooth.cl").flag("-O0").compile("gfx942");
    check(&transcript, &launch(&code, "smooth --grid 1 --block 64 i32[64]"));
}

#[test]
fn the_prompt_works_in_a_terminal() {
    let folder = tempfile::tempdir().unwrap();
    let mut python = Command::new("python3");
    python.arg(repository().join("tests/debugger/terminal.py")).env("XDG_STATE_HOME", folder.path());
    let subject = launch(&steps("gfx942"), "churn --check none --grid 1 --block 128 u32[4096] 2000000000");
    output_of(python.arg(wavetrap().get_program()).arg("debug").args(subject));
}

#[test]
fn microsofts_client_sets_a_breakpoint_reads_variables_and_steps_back() {
    let folder = repository().join("target/dap-client");
    if !folder.join("node_modules/@vscode/debugadapter-testsupport").exists() {
        let package = "@vscode/debugadapter-testsupport@1.68.0";
        output_of(Command::new("npm").args(["install", "--ignore-scripts", "--prefix"]).arg(&folder).arg(package));
    }
    let mut node = Command::new("node");
    node.env("NODE_PATH", folder.join("node_modules")).arg(repository().join("tests/debugger/client.js"));
    node.arg(wavetrap().get_program()).arg(steps("gfx1100")).arg(repository().join("tests/debugger/steps.cl"));
    assert_eq!(output_of(&mut node), "stepped back\n");
}
