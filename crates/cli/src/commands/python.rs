//! `python -m wavetrap`, which is `run` with the package's own Python as the program.

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::Path;

use anyhow::{Context, bail};
use wavetrap_run::PythonSettings;

use super::run;
use crate::console::{Status, WrongUsage};
use crate::installation::Installation;

const DEFAULT_TARGET: &str = "gfx942";
const EXAMPLES: &str = "\
Examples:
  python -m wavetrap train.py --steps 2
  python -m wavetrap --target gfx950,gfx1201 --report report.json -m pytest tests
  python -m wavetrap --capture bug.cap train.py; wavetrap debug bug.cap

The default target is gfx942.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = "python -m wavetrap [OPTIONS] SCRIPT | -m MODULE [ARGUMENTS]...")]
#[group(id = "python")]
#[command(mut_arg("command", |script| script.value_name("SCRIPT").help("A script or a module, and its arguments")))]
#[command(mut_arg("gpus", |gpus| gpus.hide(true)))]
pub struct Args {
    /// Run a module, as `python -m` does
    #[arg(short = 'm')]
    is_module: bool,
    /// Try at most N of an autotuner's configurations for each key [default: all]
    #[arg(long, value_name = "N")]
    autotune: Option<NonZeroU32>,
    #[command(flatten)]
    run: run::Args,
}

pub fn run(Args { is_module, autotune, mut run }: Args) -> anyhow::Result<Status> {
    let advice = "this needs the Python package; install it with `pip install .` in wavetrap's source folder";
    let python = Installation::current().python.clone().context(advice)?;
    if !is_module && !Path::new(&run.command[0]).exists() {
        bail!(WrongUsage(format!("there is no script {}; put -m before a module's name", run.command[0].display())));
    }
    if run.gpus > 1 {
        bail!(WrongUsage("Triton and torch get one GPU here; for a ROCm build, use `wavetrap run --gpus N`".into()));
    }
    if run.emulation.targets.is_empty() {
        run.emulation.targets.extend(DEFAULT_TARGET.parse::<wavetrap_isa::TargetId>());
    }
    let before = [OsString::from(python), if is_module { "-m" } else { "--" }.into()];
    run.command.splice(..0, before);
    run.python = Some(PythonSettings { most_configurations: autotune.map(u32::from) });
    run::run(run)
}
