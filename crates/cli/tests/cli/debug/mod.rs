//! `debug` and `dap`

mod backwards;
mod editors;
mod kernels;
mod lds;
mod programs;
mod values;

use std::fs;
use std::path::{Path, PathBuf};

use wavetrap_testkit::Build;

use crate::wavetrap;

/// GCN, CDNA and RDNA.
const TARGETS: [&str; 3] = ["gfx900", "gfx942", "gfx1100"];

fn steps(target: &str) -> PathBuf {
    Build::file("tests/debugger/steps.cl").flag("-O0").compile(target)
}

fn mixes(target: &str, level: &str) -> PathBuf {
    Build::file("tests/debugger/mixes.cl").flag(level).compile(target)
}

fn launch(code: &Path, rest: &str) -> Vec<String> {
    ["launch", code.to_str().unwrap()].into_iter().chain(rest.split(' ')).map(String::from).collect()
}

fn run(program: &Path, arguments: &str) -> Vec<String> {
    ["run", "--", program.to_str().unwrap()].into_iter().chain(arguments.split_whitespace()).map(String::from).collect()
}

/// For all three kinds of target that Debian's HIP knows.
fn hip_program(name: &str) -> PathBuf {
    let targets = "--offload-arch=gfx900 --offload-arch=gfx90a --offload-arch=gfx1030";
    Build::file(format!("tests/debugger/{name}")).program(&format!("hipcc -O0 -g {targets}"))
}

/// Both outputs, in their order.
fn session<'a>(commands: impl IntoIterator<Item = &'a str>, subject: &[String]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut command = wavetrap();
    command.args(["debug", "--batch"]).args(commands.into_iter().flat_map(|line| ["-ex", line])).args(subject);
    command.stdout(file.as_file().try_clone().unwrap()).stderr(file.as_file().try_clone().unwrap()).status().unwrap();
    fs::read_to_string(file.path()).unwrap()
}

/// A line is a command after the prompt, or else text that must come next, with `...` for anything. Gives the output.
#[track_caller]
fn check(transcript: &str, subject: &[String]) -> String {
    let lines = || transcript.lines().map(str::trim);
    let output = session(lines().filter_map(|line| line.strip_prefix("(wavetrap) ")), subject);
    let mut rest = &output[..];
    for part in lines().filter(|line| !line.starts_with("(wavetrap) ")).flat_map(|line| line.split("...")) {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} at its place in\n{output}")).1;
    }
    output
}
