//! The options that every command has which runs kernels.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use wavetrap_device::printing::{PrintOptions, Probe};
use wavetrap_device::{Checks, Options, Place, SimdLevel, StatisticsOptions, Suppressions};
use wavetrap_isa::Target;
use wavetrap_model::Report;

use crate::console::Status;

#[derive(clap::Args)]
#[command(next_help_heading = "Checking and stopping")]
#[group(id = "emulation")]
pub struct Args {
    /// all, none, or a list of checks. A fault stops the kernel even with none
    #[arg(long, value_name = "LIST", default_value = "all")]
    pub check: Checks,
    /// Check more than bounds in only N work-groups of each dispatch. All of them still run
    #[arg(long, value_name = "N")]
    sample_groups: Option<NonZeroU64>,
    #[command(flatten)]
    pub gate: Gate,
    /// Save the findings as JSON, or as SARIF or HTML by the file's ending. %p becomes the process id
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Show the waves when they first reach `kernel`, `file:line` or `kernel+0x10`, then go on. Can be repeated
    #[arg(long = "break", value_name = "LOCATION")]
    pub breakpoints: Vec<Place>,
    /// Show a register whenever a wave passes, such as `kernel+0x10:v2/float` or `file:line:s[4:5]`. The formats are
    /// hex, int, uint, float, f16, bf16, hex64, i64, u64 and f64. Can be repeated
    #[arg(long = "print", value_name = "LOCATION:REGISTER[/FORMAT]")]
    pub probes: Vec<Probe>,
    /// Save the waves at the first break, finding, fault or hang, for `wavetrap waves`
    #[arg(long, value_name = "FILE")]
    pub snapshot: Option<PathBuf>,
    /// Which of the code's targets to run, such as gfx942 [default: its first]
    #[arg(long, value_name = "NAME", value_parser = target)]
    pub target: Option<Target>,
    /// How many threads run work-groups [default: one for each core]
    #[arg(long, value_name = "N", value_parser = threads)]
    pub threads: Option<NonZeroUsize>,
    /// Run repeatably, on one thread. 0 keeps the usual order of waves; any other seed shuffles them
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Stop a dispatch that runs longer, and show where its waves are
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// Save a record of each dispatch. Can be repeated. The ending chooses the format: .json, .html, .txt, trace.json
    /// (Perfetto), trace.csv (rocprofv3), .csv or .occupancy (CodeXL)
    #[arg(long, value_name = "FILE", value_parser = statistics_file, help_heading = "Measuring")]
    pub stats: Vec<PathBuf>,
    /// Count executions, lanes, divergence, spills, cache lines and bank conflicts by source line
    #[arg(long, help_heading = "Measuring")]
    pub profile: bool,
    /// Use no vector instructions of the host beyond these
    #[arg(long, value_enum, hide_short_help = true)]
    simd: Option<Simd>,
}

/// Which findings count, and what they do to the exit status.
#[derive(Default, clap::Args)]
pub struct Gate {
    /// The exit status if there are findings [default: 3]
    #[arg(long, value_name = "N")]
    error_exitcode: Option<u8>,
    /// Leave out the findings that this file names, with a KIND:PATTERN on each line. Can be repeated
    #[arg(long, value_name = "FILE", value_parser = suppressions)]
    suppressions: Vec<(PathBuf, Suppressions)>,
    /// Write a file that suppresses the findings of this run
    #[arg(long, value_name = "FILE")]
    gen_suppressions: Option<PathBuf>,
}

impl Gate {
    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        self.suppressions.iter().map(|(path, _)| path.as_path())
    }

    pub fn output(&self) -> Option<&Path> {
        self.gen_suppressions.as_deref()
    }

    pub fn suppressions(&self) -> Suppressions {
        let mut all = Suppressions::default();
        self.suppressions.iter().for_each(|(_, rules)| all.extend(rules.clone()));
        all
    }

    /// Writes the suppressions that were asked for. Gives the exit status if findings decide it.
    pub fn conclude(&self, report: &Report) -> anyhow::Result<Option<Status>> {
        if let Some(path) = self.output() {
            let text = Suppressions::text_for(&report.findings);
            let written = wavetrap_report::write_atomically(path, |out| out.write_all(text.as_bytes()));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        // With 0 the findings are shown, and the status is what it would be without them.
        let status = self.error_exitcode.map_or(Status::FINDINGS, Status);
        Ok(Some(status).filter(|&status| !report.findings.is_empty() && status != Status::CLEAN))
    }
}

fn suppressions(path: &str) -> Result<(PathBuf, Suppressions), String> {
    let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
    Ok((path.into(), Suppressions::from_bytes(&bytes)?))
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Simd {
    Baseline,
    Avx2,
    Avx512,
}

impl Args {
    /// The files that these options name to be written.
    pub fn outputs(&self) -> impl Iterator<Item = &Path> {
        self.report.iter().chain(&self.snapshot).chain(&self.stats).map(PathBuf::as_path).chain(self.gate.output())
    }

    pub fn device_options(&self) -> Options {
        Options {
            checks: self.check,
            suppressions: self.gate.suppressions(),
            sample_groups: self.sample_groups.map(u64::from),
            breakpoints: self.breakpoints.clone(),
            stops_at_finding: self.snapshot.is_some(),
            threads: self.threads.map(usize::from),
            seed: self.seed,
            timeout: self.timeout,
            simd: self.simd.map(|simd| [SimdLevel::Baseline, SimdLevel::Avx2, SimdLevel::Avx512][simd as usize]),
            statistics: StatisticsOptions { files: self.stats.clone(), profile: self.profile },
            print: PrintOptions { probes: self.probes.clone(), buffer_bytes: None },
            ..Options::default()
        }
    }
}

fn target(name: &str) -> Result<Target, String> {
    let known = || Target::all().map(Target::name).collect::<Vec<_>>().join(", ");
    Target::from_name(name).ok_or_else(|| format!("wavetrap runs {} and their siblings", known()))
}

fn threads(text: &str) -> Result<NonZeroUsize, String> {
    /// With many more, starting them takes all the time between two looks at the clock.
    const MOST: usize = 1024;
    let count = text.parse().ok().filter(|count: &NonZeroUsize| count.get() <= MOST);
    count.ok_or_else(|| format!("write a count from 1 to {MOST}"))
}

fn statistics_file(name: &str) -> Result<PathBuf, String> {
    wavetrap_stats::RunFormat::of(name.as_ref()).map(|_| name.into())
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("write a number of seconds above 0, such as 2.5")
}
