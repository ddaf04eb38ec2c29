//! `wavetrap lint`

use std::path::PathBuf;

use anyhow::{Context, bail};
use wavetrap_lint::{Linter, Options};
use wavetrap_stats::Filter;

use super::emulation;
use crate::console::Status;
use crate::overwriting::check_outputs;
use crate::values;

const EXAMPLES: &str = "\
Examples:
  wavetrap lint ./program
  wavetrap lint ~/.triton/cache
  wavetrap lint librocblas.so --target gfx90a --report lint.sarif";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Code objects, executables, libraries, and folders such as a Triton cache
    #[arg(required = true, value_name = "FILE", value_parser = values::input())]
    files: Vec<PathBuf>,
    /// Only kernels whose name contains this; * and ? are wildcards
    #[arg(short, long, value_name = "NAME")]
    kernel: Vec<String>,
    /// Only these processors
    #[arg(long, alias = "arch", value_name = "NAME", value_delimiter = ',')]
    target: Vec<String>,
    /// Add the hazards that LLVM guards against although AMD's manuals do not ask for it
    #[arg(long)]
    strict: bool,
    /// Save the findings as JSON, or as SARIF or HTML by the file's ending
    #[arg(long, value_name = "FILE", value_parser = values::output())]
    report: Option<PathBuf>,
    #[command(flatten)]
    gate: emulation::Gate,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let inputs = args.files.iter().map(PathBuf::as_path).chain(args.gate.inputs());
    check_outputs(inputs, args.report.as_deref().into_iter().chain(args.gate.output()))?;
    let is_filtered = !args.kernel.is_empty() || !args.target.is_empty();
    let filter = Filter { names: args.kernel, targets: args.target };
    let mut linter = Linter::new(Options { filter, suppressions: args.gate.suppressions(), is_strict: args.strict });
    for path in &args.files {
        match linter.check(path) {
            Err(cause) if args.files.len() > 1 => linter.leave_out(path, &cause),
            checked => checked.with_context(|| path.display().to_string())?,
        }
    }
    let report = linter.into_report();
    match report.has_kernels() || !report.gaps.is_empty() {
        true => args.gate.publish(&report, args.report.as_deref()),
        false if is_filtered => bail!("no kernel fits --kernel and --target; `wavetrap stats` lists all"),
        false => bail!("there is GPU code, but it has no kernels; link it into a program or a library first"),
    }
}
