//! One named test for each known defect: the defect must be found, and its mended twin must be clean.
//!
//! `cargo test --test defects races::` runs the cases of one file, and `-- --list` names them all.

mod allocators;
mod host;
mod kernels;
mod programs;
mod sanitizers;

use std::process::{Command, ExitCode};

use wavetrap_testkit::harness::{self, Arguments};

fn wavetrap() -> Command {
    Command::new(env!("CARGO_BIN_EXE_wavetrap"))
}

fn main() -> ExitCode {
    let tests = [kernels::tests(), programs::tests(), allocators::tests(), sanitizers::tests(), host::tests()]
        .into_iter()
        .flatten()
        .collect();
    harness::run(&Arguments::from_args(), tests).exit_code()
}
