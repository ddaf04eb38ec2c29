//! `wavetrap run`

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::num::NonZeroU64;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use anyhow::bail;
use wavetrap_files::with_process_id;
use wavetrap_report::Style;
use wavetrap_run::{Library, MOST_GPUS, PythonSettings, Rounds, Settings, die_of, with_prefix, with_process};

use super::drafts::Drafts;
use super::emulation;
use super::screen::Screen;
use crate::console::{Status, WrongUsage, tell};
use crate::input::is_capture;
use crate::installation::Installation;
use crate::output::Log;
use crate::overwriting::{check_outputs, named_in};

const EXAMPLES: &str = "\
Examples:
  wavetrap run -- ./program input.dat
  wavetrap run --kernel 'gemm*' --break gemm.hip:42 -- ./program
  wavetrap run --report 'report-%p.json' -- ctest -j 4
  wavetrap run --target gfx90a,gfx1100 --error-exitcode 86 -- ./test
  wavetrap run --gpus 4 -- mpirun -n 4 ./program
  wavetrap run --capture bug.cap -- ./program; wavetrap debug bug.cap";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A HIP, OpenMP or OpenACC program and its arguments, or anything that starts such programs
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
    /// Check and break only in kernels with this name or part of a name; * and ? are wildcards. Can be repeated
    #[arg(long = "kernel", visible_alias = "kernel-name", value_name = "PATTERN", value_parser = kernel_pattern)]
    kernels: Vec<String>,
    /// Give the machine N GPUs, from 1 to 8
    #[arg(long, value_name = "N", default_value = "1", value_parser = gpu_count, allow_negative_numbers = true)]
    pub gpus: u8,
    /// Run the first N dispatches of those kernels unchecked, in each process
    #[arg(long, value_name = "N")]
    launch_skip: Option<u64>,
    /// Check only N dispatches of those kernels, in each process; 0 is no limit
    #[arg(long, value_name = "N")]
    launch_count: Option<u64>,
    /// Also report the device memory that the program never frees
    #[arg(long, value_name = "full|no", num_args = 0..=1, require_equals = true, default_missing_value = "full")]
    #[arg(value_parser = ["full", "no"], hide_possible_values = true)]
    leak_check: Option<String>,
    /// Do not fail if none of the program's kernels ran, or if none was selected
    #[arg(long)]
    allow_no_dispatch: bool,
    #[command(flatten)]
    pub emulation: emulation::Args,
    #[command(flatten)]
    _always_on: AlwaysOn,
    #[arg(skip)]
    pub python: Option<PythonSettings>,
}

/// compute-sanitizer's options for what wavetrap does in any case, so that a script needs only the name changed.
#[derive(clap::Args)]
struct AlwaysOn {
    #[arg(long, hide = true)]
    padding: Option<u64>,
    #[arg(long, hide = true, value_parser = ["all"])]
    target_processes: Option<String>,
    #[arg(long, hide = true, value_parser = ["analysis", "hazard", "all"])]
    racecheck_report: Option<String>,
    #[arg(long, hide = true, value_parser = ["global", "shared", "all"])]
    initcheck_address_space: Option<String>,
}

fn gpu_count(text: &str) -> Result<u8, String> {
    let count = text.parse().ok().filter(|count| (1..=MOST_GPUS).contains(count));
    count.ok_or_else(|| format!("give a number of GPUs from 1 to {MOST_GPUS}"))
}

/// Also takes compute-sanitizer's `kns=PART` and `kne=NAME`.
fn kernel_pattern(text: &str) -> Result<String, &'static str> {
    match text.split_once('=') {
        Some(("kns" | "kernel_substring", part)) => Ok(format!("*{part}*")),
        Some(("kne" | "kernel_name", name)) => Ok(name.into()),
        Some(("regex", _)) => Err("write a pattern with * and ?, and repeat the option for alternatives"),
        _ => Ok(text.into()),
    }
}

/// Whether `wavetrap debug` has started this run.
fn is_debugged() -> bool {
    std::env::var_os(wavetrap_debugger::program::SOCKET_VARIABLE).is_some()
}

pub fn library() -> Result<Library, wavetrap_run::Error> {
    let Installation { file, library, .. } = Installation::current();
    Library::find(file, library)
}

impl Args {
    fn check_files(&self) -> anyhow::Result<()> {
        let named = std::iter::once_with(|| named_in(&self.command)).flatten();
        let inputs = named.chain(self.emulation.gate.inputs().map(PathBuf::from));
        let mut outputs: Vec<_> = self.emulation.outputs().map(PathBuf::from).collect();
        if self.emulation.targets.len() > 1 {
            let mut options = self.emulation.device_options();
            let targets: BTreeSet<_> = self.emulation.targets.iter().map(ToString::to_string).collect();
            for path in options.own_files() {
                outputs.extend(targets.iter().map(|target| with_prefix(path, target)));
            }
        }
        check_outputs(inputs, outputs.into_iter())
    }

    fn divert_outputs(&mut self) -> anyhow::Result<Vec<Drafts>> {
        let targets: Vec<_> = self.emulation.targets.iter().map(ToString::to_string).collect();
        let divert = |output: &mut PathBuf| {
            let file = with_process_id(output);
            let for_targets = targets.iter().map(|target| with_prefix(&file, target));
            Drafts::divert(output, for_targets.chain([file.clone()]).collect()).transpose()
        };
        self.emulation.outputs_mut().filter_map(divert).collect()
    }

    fn rounds(&self, style: Style) -> anyhow::Result<Rounds> {
        let mut options = self.emulation.device_options();
        options.kernels.clone_from(&self.kernels);
        options.launch_skip = self.launch_skip.unwrap_or(0);
        options.launch_count = self.launch_count.filter(|&count| count > 0);
        options.checks_leaks = self.leak_check.as_deref() == Some("full");
        options.seed = options.seed.or(is_debugged().then_some(0));
        // The program may change its working directory.
        for path in options.own_files() {
            *path = std::path::absolute(&path)?;
        }
        let lists_dispatches = self.emulation.report.is_some() || options.sample_groups.is_some();
        Ok(Rounds {
            settings: Settings {
                options,
                colour: style.colour,
                lists_dispatches,
                python: self.python,
                ..Settings::default()
            },
            targets: self.emulation.targets.iter().map(ToString::to_string).collect(),
            schedules: self.emulation.schedules.map(NonZeroU64::get),
            allows_no_dispatch: self.allow_no_dispatch,
            gpus: self.gpus,
        })
    }
}

/// How wavetrap is to end.
enum Exit {
    With(Status),
    BySignal(i32),
}

pub fn run(mut args: Args) -> anyhow::Result<Status> {
    if is_capture(Path::new(&args.command[0])) {
        let name = args.command[0].display();
        bail!(WrongUsage(format!("{name} is a capture and no program; `wavetrap launch {name}` runs it")));
    }
    args.check_files()?;
    let snapshot = args.emulation.snapshot.clone();
    let drafts = args.divert_outputs()?;
    let exit = run_and_report(&args, &drafts)?;
    // Its name was shown when it was saved.
    let has_snapshot_draft =
        args.emulation.snapshot.iter().any(|draft| Some(draft) != snapshot.as_ref() && draft.exists());
    let problems: Vec<String> = drafts.into_iter().flat_map(Drafts::put_in_place).collect();
    if let Some(path) = snapshot.filter(|_| has_snapshot_draft && problems.is_empty()) {
        tell("note", &format!("the snapshot is now {}", path.display()));
    }
    problems.iter().for_each(|problem| tell("error", problem));
    match exit {
        Exit::With(Status::CLEAN) if !problems.is_empty() => Ok(Status::FAILED),
        Exit::With(status) => Ok(status),
        Exit::BySignal(signal) => die_of(signal),
    }
}

fn run_and_report(args: &Args, drafts: &[Drafts]) -> anyhow::Result<Exit> {
    let Args { command, emulation, .. } = args;
    let log = emulation.log_file.as_deref().map_or(Ok(Log::Stderr), Log::create)?;
    let rounds = args.rounds(log.style())?;
    let mut screen = Screen::new(emulation, log);
    let mut summary = rounds.run(&library()?, command, &mut screen)?;
    let status = summary.status;
    let report = &mut summary.totals.report;
    if is_debugged() && status.signal() == Some(libc::SIGKILL) {
        return Ok(Exit::BySignal(libc::SIGKILL));
    }
    if let Some(path) = emulation.snapshot.as_ref().filter(|_| !screen.has_saved_snapshot()) {
        report.notes.push(format!("nothing stopped the waves, so {} was not written", path.display()));
    }
    summary.shortfalls.extend(rounds.settings.options.capture.and_then(|capture| capture.account_for(report)));
    for drafts in drafts {
        let captures = report.captures.iter_mut().map(|capture| &mut capture.file);
        captures.chain(&mut report.notes).chain(&mut summary.shortfalls).for_each(|text| drafts.rename_in(text));
    }
    if let Some(path) = emulation.report.as_ref().filter(|path| with_process(path, 0).is_none()) {
        screen.save(path, report);
    }
    let falls_short = !report.gaps.is_empty() || !summary.shortfalls.is_empty();
    screen.save_gaps_of_run(&summary.totals.gaps);
    let has_failed = screen.conclude(&summary)?;
    let findings = emulation.gate.conclude(&summary.totals.report)?;
    Ok(match (status.signal(), status.code()) {
        // The debugger has shown the findings, and tells of the program's own ending.
        _ if let Some(status) = findings.filter(|_| !is_debugged()) => Exit::With(status),
        _ if has_failed || falls_short && status.success() && !is_debugged() => Exit::With(Status::FAILED),
        (Some(signal), _) => Exit::BySignal(signal),
        (_, code) => Exit::With(code.map_or(Status::FAILED, |code| Status(code as u8))),
    })
}
