//! Tests that drive the built command as a user does.

mod advice;
mod arguments;
mod bus;
mod capture;
mod causes;
mod checks;
mod cores;
mod debug;
mod disasm;
mod dumps;
mod endings;
mod gate;
mod gfx1250;
mod gpus;
mod images;
mod kernels;
mod launch;
mod libraries;
mod limits;
mod lint;
mod live;
mod manual;
mod memory;
mod overwriting;
mod print;
mod profile;
mod python;
mod run;
mod stats;
mod suppressions;
mod usage;
mod verdicts;
mod waves;

use std::process::Command;

fn wavetrap() -> Command {
    Command::new(env!("CARGO_BIN_EXE_wavetrap"))
}
