//! The options that every command has which runs kernels.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use clap::parser::ValueSource;
use clap::{Args as _, Command, FromArgMatches};
use wavetrap_files::{Content, unless_reader_left, write_atomically};
use wavetrap_isa::TargetId;
use wavetrap_model::Report;
use wavetrap_report::write_report;
use wavetrap_session::save_report;
use wavetrap_system::printing::{PrintOptions, RegisterPrint};
use wavetrap_system::{CaptureOptions, Checks, Options, Origin, Place, SimdLevel, StatisticsOptions, Suppressions};

use crate::console::{Status, WrongUsage};
use crate::output::Log;
use crate::values;

const SAVING: &str = "Saving";
const LOOKING: &str = "Looking inside";
const RUNNING: &str = "Running";

/// compute-sanitizer's tools, and the checks that do their jobs.
const TOOLS: [(&str, &str); 4] =
    [("memcheck", "bounds"), ("racecheck", "races,waits"), ("initcheck", "uninit"), ("synccheck", "barriers,hangs")];

#[derive(clap::Args)]
#[command(next_help_heading = "Checking")]
#[group(id = "emulation")]
pub struct Args {
    #[arg(help = check_help())]
    #[arg(long, visible_alias = "tool", value_name = "LIST", default_value = "all", value_parser = checks)]
    check: Checks,
    #[arg(long, help = strict_help())]
    strict: bool,
    /// Check more than bounds in only N work-groups of each dispatch. All of them still run
    #[arg(long, value_name = "N")]
    sample_groups: Option<NonZeroU64>,
    #[command(flatten)]
    pub gate: Gate,
    /// Save the findings as JSON, or as SARIF or HTML by the file's ending. %p becomes the process id
    #[arg(long, value_name = "FILE", value_parser = values::output(), help_heading = SAVING)]
    pub report: Option<PathBuf>,
    /// Write findings, waves and notes to this file, and not to the terminal
    #[arg(long, value_name = "FILE", help_heading = SAVING)]
    pub log_file: Option<PathBuf>,
    /// Save the first dispatch that has a finding, with its code and memory, for `launch` and `debug`
    #[arg(long, value_name = "FILE", help_heading = SAVING)]
    capture: Option<PathBuf>,
    /// The same for the first dispatch that is selected, with or without a finding
    #[arg(long, value_name = "FILE", conflicts_with = "capture", help_heading = SAVING)]
    capture_first: Option<PathBuf>,
    /// Show the waves when they first reach `kernel`, `file:line` or `kernel+0x10`, then go on. Can be repeated
    #[arg(long = "break", value_name = "LOCATION", help_heading = LOOKING)]
    pub breakpoints: Vec<Place>,
    /// Show a register whenever a wave passes, such as `kernel+0x10:v2/float` or `file:line:s[4:5]`. The formats are
    /// hex, int, uint, float, f16, bf16, hex64, i64, u64 and f64. Can be repeated
    #[arg(long = "print", value_name = "LOCATION:REGISTER[/FORMAT]", help_heading = LOOKING)]
    prints: Vec<RegisterPrint>,
    /// Save the waves at the first break, finding, fault or hang, for `wavetrap waves`
    #[arg(long, value_name = "FILE", help_heading = SAVING)]
    pub snapshot: Option<PathBuf>,
    /// Also put up to 2 MiB of global memory into the snapshot, for `wavetrap debug`
    #[arg(long, requires = "snapshot", help_heading = SAVING)]
    snapshot_memory: bool,
    /// The chip, such as gfx942 or gfx906:sramecc-. `run` takes a list, and runs the program for each [default: the code's first]
    #[arg(long = "target", visible_alias = "arch", alias = "offload-arch", value_name = "NAME")]
    #[arg(value_delimiter = ',', value_parser = target, help_heading = RUNNING)]
    pub targets: Vec<TargetId>,
    /// How many threads run work-groups [default: one for each core]
    #[arg(long, value_name = "N", value_parser = threads, help_heading = RUNNING)]
    pub threads: Option<NonZeroUsize>,
    /// Run repeatably, on one thread. 0 keeps the usual order of waves; any other seed shuffles them
    #[arg(long, value_name = "N", value_parser = values::whole, help_heading = RUNNING)]
    pub seed: Option<u64>,
    /// Try N seeds, and stop at the first that has findings, fails, or under `launch` changes the result
    #[arg(long, value_name = "N", help_heading = RUNNING)]
    pub schedules: Option<NonZeroU64>,
    /// Stop a dispatch that runs longer, and show where its waves are
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = RUNNING)]
    pub timeout: Option<Duration>,
    /// Save a record of each dispatch. Can be repeated. The ending chooses the format: .json, .html, .txt, trace.json
    /// (Perfetto), trace.csv (rocprofv3), .csv or .occupancy (CodeXL)
    #[arg(long, value_name = "FILE", value_parser = statistics_file, help_heading = SAVING)]
    pub stats: Vec<PathBuf>,
    /// Count executions, lanes, divergence, spills, cache lines and bank conflicts by source line
    #[arg(long, help_heading = LOOKING)]
    pub profile: bool,
    /// How matrix instructions add their products of f16, bf16, FP8 and xf32 [default: fast]
    #[arg(long, value_enum, value_name = "HOW", help_heading = RUNNING)]
    matrix: Option<Matrix>,
    /// What executes the instructions. Results, findings and counts are the same [default: auto]
    #[arg(long, value_enum, help_heading = RUNNING)]
    engine: Option<Engine>,
    /// Use no vector instructions of the host beyond these
    #[arg(long, value_enum, hide_short_help = true, help_heading = RUNNING)]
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
    /// Print only the first N findings; 0 is no limit. All are counted and saved
    #[arg(long, alias = "max-errors", value_name = "N")]
    print_limit: Option<usize>,
}

impl Gate {
    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        self.suppressions.iter().map(|(path, _)| path.as_path())
    }

    pub fn output(&self) -> Option<&Path> {
        self.gen_suppressions.as_deref()
    }

    pub fn print_limit(&self) -> usize {
        self.print_limit.filter(|&limit| limit > 0).unwrap_or(usize::MAX)
    }

    pub fn suppressions(&self) -> Suppressions {
        let mut all = Suppressions::default();
        all.directory = working_directory();
        self.suppressions.iter().for_each(|(_, rules)| all.extend(rules.clone()));
        all
    }

    /// Writes the suppressions that were asked for. Gives the exit status if findings decide it.
    pub fn conclude(&self, report: &Report) -> anyhow::Result<Option<Status>> {
        if let Some(path) = self.output() {
            let text = Suppressions::text_for(report);
            let written = write_atomically(path, |out| out.write_all(text.as_bytes()));
            unless_reader_left(written).with_context(|| format!("cannot write {}", path.display()))?;
        }
        // With 0 the findings are shown, and the status is what it would be without them.
        let status = self.error_exitcode.map_or(Status::FINDINGS, Status);
        Ok(Some(status).filter(|&status| !report.findings.is_empty() && status != Status::CLEAN))
    }

    /// For a command that has a whole report at once. Saves it as `file`, prints it, and gives the exit status.
    pub fn publish(&self, report: &Report, file: Option<&Path>) -> anyhow::Result<Status> {
        if let Some(path) = file {
            let saved = save_report(path, report).map(drop);
            unless_reader_left(saved).with_context(|| format!("cannot write {}", path.display()))?;
        }
        let status = self.conclude(report)?;
        Log::beside(file.into_iter()).print(|out, style| write_report(out, report, style, self.print_limit()))?;
        let is_checked = report.gaps.is_empty() && report.has_kernels();
        Ok(status.unwrap_or(if is_checked { Status::CLEAN } else { Status::FAILED }))
    }
}

pub fn working_directory() -> Option<String> {
    std::env::current_dir().ok().map(|path| path.display().to_string())
}

fn suppressions(path: &str) -> Result<(PathBuf, Suppressions), String> {
    const MAX_BYTES: u64 = 64 << 20;
    let bytes = Content::up_to(MAX_BYTES, path.as_ref()).map_err(|error| error.to_string())?;
    Ok((path.into(), Suppressions::from_bytes(&bytes)?))
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Matrix {
    /// In f32, which may differ from a card in the last bits
    Fast,
    /// As gfx942, gfx11 and gfx12 cards do, many times slower
    Exact,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Engine {
    /// Compile hot code, where the host allows it
    Auto,
    /// Compile nothing
    Interpreter,
    /// For tests: compile all code that runs a third time
    #[value(hide = true)]
    Eager,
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
        let single = [&self.report, &self.log_file, &self.snapshot, &self.capture, &self.capture_first];
        single.into_iter().flatten().chain(&self.stats).map(PathBuf::as_path).chain(self.gate.output())
    }

    pub fn outputs_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let single = [
            &mut self.report,
            &mut self.log_file,
            &mut self.snapshot,
            &mut self.capture,
            &mut self.capture_first,
            &mut self.gate.gen_suppressions,
        ];
        single.into_iter().flatten().chain(&mut self.stats)
    }

    /// For the commands that run on one chip.
    pub fn target(&self) -> Result<Option<TargetId>, WrongUsage> {
        match self.targets[..] {
            [] | [_] => Ok(self.targets.first().copied()),
            _ => Err(WrongUsage("only `wavetrap run` takes several targets; name one".into())),
        }
    }

    pub fn device_options(&self) -> Options {
        use wavetrap_system::Engine::{Auto, Eager, Interpreter};
        let capture = self.capture.as_ref().or(self.capture_first.as_ref()).cloned();
        Options {
            capture: capture.map(|path| CaptureOptions { path, waits_for_finding: self.capture.is_some() }),
            checks: if self.strict { self.check.strict() } else { self.check },
            suppressions: self.gate.suppressions(),
            sample_groups: self.sample_groups.map(u64::from),
            breakpoints: self.breakpoints.clone(),
            stops_at_finding: self.snapshot.is_some(),
            threads: self.threads.map(usize::from),
            seed: self.seed,
            timeout: self.timeout,
            simd: self.simd.map(|simd| [SimdLevel::Baseline, SimdLevel::Avx2, SimdLevel::Avx512][simd as usize]),
            engine: self.engine.map_or(Auto, |engine| [Auto, Interpreter, Eager][engine as usize]),
            exact_matrices: self.matrix == Some(Matrix::Exact),
            statistics: StatisticsOptions { files: self.stats.clone(), profile: self.profile },
            print: PrintOptions { registers: self.prints.clone(), buffer_bytes: None },
            origin: Origin { directory: working_directory(), program: None },
            snapshots_memory: self.snapshot_memory,
            ..Options::default()
        }
    }
}

/// For a caller that launches kernels with no command round it, and so shows and saves no results.
pub fn options_for_library(words: &[String]) -> Result<Options, String> {
    const OF_COMMANDS: [&str; 11] = [
        "report",
        "log_file",
        "snapshot",
        "breakpoints",
        "schedules",
        "stats",
        "profile",
        "targets",
        "error_exitcode",
        "gen_suppressions",
        "print_limit",
    ];
    let parser = Args::augment_args(Command::new("wavetrap").no_binary_name(true).disable_help_flag(true));
    let matches = parser.clone().try_get_matches_from(words).map_err(|error| {
        let text = error.to_string();
        text.trim_start_matches("error: ").split("\n\nUsage:").next().unwrap_or_default().trim_end().to_owned()
    })?;
    let is_given = |id: &str| matches.value_source(id) == Some(ValueSource::CommandLine);
    let refused =
        parser.get_arguments().find(|it| OF_COMMANDS.contains(&it.get_id().as_str()) && is_given(it.get_id().as_str()));
    if let Some(name) = refused.and_then(|option| option.get_long()) {
        return Err(format!("--{name} is an option of `python -m wavetrap`; run the program under that"));
    }
    Args::from_arg_matches(&matches).map(|args| args.device_options()).map_err(|error| error.to_string())
}

fn check_help() -> String {
    format!("all, none, or some of {}. A fault stops the kernel even with none", Checks::ALL.names().join(", "))
}

fn strict_help() -> String {
    format!("Add the checks that legal code can trip: {}. --check takes each too", Checks::strict_names().join(", "))
}

fn checks(list: &str) -> Result<Checks, String> {
    let names = list.split(',').map(|name| TOOLS.iter().find(|tool| tool.0 == name.trim()).map_or(name, |tool| tool.1));
    names.collect::<Vec<_>>().join(",").parse()
}

fn target(name: &str) -> Result<TargetId, String> {
    name.trim().to_ascii_lowercase().parse()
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
