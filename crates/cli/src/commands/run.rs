//! `wavetrap run`

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use wavetrap_device::{Console, Progress};
use wavetrap_model::{Finding, Report, Snapshot};
use wavetrap_report::{Style, Tone, clean, save_report, write_finding, write_notes};
use wavetrap_run::{Ending, Library, Process, Session, Settings, Totals, Watcher, with_process};

use super::{emulation, launch};
use crate::console::Status;
use crate::terminal::Terminal;

const EXAMPLES: &str = "\
Examples:
  wavetrap run -- ./program input.dat
  wavetrap run --kernel 'gemm*' --break gemm.hip:42 -- ./program
  wavetrap run --report 'report-%p.json' -- ctest -j 4";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A HIP, OpenMP or OpenACC program and its arguments, or anything that starts such programs
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
    /// Check and break only in kernels with this name or part of a name; * and ? are wildcards. Can be repeated
    #[arg(long = "kernel", value_name = "PATTERN")]
    kernels: Vec<String>,
    /// Do not fail if none of the program's kernels ran, or if --kernel selected none
    #[arg(long)]
    allow_no_dispatch: bool,
    #[command(flatten)]
    pub emulation: emulation::Args,
}

/// Whether `wavetrap debug` has started this run.
fn is_debugged() -> bool {
    std::env::var_os(wavetrap_debugger::program::SOCKET_VARIABLE).is_some()
}

pub fn library() -> Result<Library, wavetrap_run::Error> {
    Library::find(include_bytes!(concat!(env!("OUT_DIR"), "/libhsa_runtime64.so")))
}

impl Args {
    pub fn settings(&self) -> anyhow::Result<Settings> {
        let mut options = self.emulation.device_options();
        options.kernels.clone_from(&self.kernels);
        options.seed = options.seed.or(is_debugged().then_some(0));
        // The program may change its working directory.
        for path in &mut options.statistics.files {
            *path = std::path::absolute(&path)?;
        }
        let target = self.emulation.target.map(|target| target.name().into());
        let lists_dispatches = self.emulation.report.is_some() || options.sample_groups.is_some();
        Ok(Settings { options, target, colour: Style::of(&io::stderr()) == Style::COLOUR, lists_dispatches })
    }

    /// Why the run is no success even with no findings.
    fn shortfall(&self, totals: &Totals) -> Option<String> {
        const MOST_NAMED: usize = 8;
        let unselected = totals.kernels_if_none_checked().filter(|_| !totals.report.checks.is_empty());
        match (totals.why_nothing_ran(), unselected) {
            _ if self.allow_no_dispatch => None,
            (Some(why), _) => Some(format!("no dispatch ran: {why}. --allow-no-dispatch accepts that")),
            (None, kernels) => kernels.map(|kernels| {
                let named = kernels[..kernels.len().min(MOST_NAMED)].join(", ");
                format!("--kernel selected none of the kernels that ran, such as {named}")
            }),
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let settings = args.settings()?;
    execute(&args, settings)
}

pub fn execute(args: &Args, settings: Settings) -> anyhow::Result<Status> {
    launch::check_outputs(
        args.command.iter().take(1).map(Path::new).chain(args.emulation.gate.inputs()),
        args.emulation.outputs(),
    )?;
    let mut screen = Screen::new(&args.emulation);
    let session = Session::start(&library()?, settings, &args.command[0], &args.command[1..])?;
    let Ending { status, mut totals } = session.watch(&mut screen)?;
    if is_debugged() && status.signal() == Some(libc::SIGKILL) {
        wavetrap_run::die_of(libc::SIGKILL);
    }
    let shortfall = args.shortfall(&totals);
    // Our own status may hide the program's.
    if !status.success() && totals.report.findings.is_empty() && (shortfall.is_some() || status.signal().is_some()) {
        totals.report.notes.push(format!("the program ended with {status}"));
    }
    if let Some(path) = args.emulation.snapshot.as_ref().filter(|_| screen.snapshots.is_empty()) {
        totals.report.notes.push(format!("nothing stopped the waves, so {} was not written", path.display()));
    }
    if let Some(path) = args.emulation.report.as_ref().filter(|path| with_process(path, 0).is_none()) {
        screen.save(path, &totals.report);
    }
    let has_failed = screen.conclude(&mut totals, shortfall.as_deref());
    let findings = args.emulation.gate.conclude(&totals.report)?;
    Ok(match (status.signal(), status.code()) {
        // The debugger has shown the findings, and tells of the program's own ending.
        _ if let Some(status) = findings.filter(|_| !is_debugged()) => status,
        _ if has_failed => Status::FAILED,
        (Some(signal), _) => wavetrap_run::die_of(signal),
        (_, Some(code)) if shortfall.is_none() => Status(code as u8),
        _ => Status::FAILED,
    })
}

/// Everything goes to standard error, and a failure to write there does not disturb the program.
struct Screen<'a> {
    args: &'a emulation::Args,
    terminal: Terminal,
    style: Style,
    snapshots: HashSet<PathBuf>,
    problems: HashSet<String>,
    failures: Vec<anyhow::Error>,
}

impl Screen<'_> {
    fn new(args: &emulation::Args) -> Screen<'_> {
        let (mut terminal, style) = (Terminal::default(), Style::of(&io::stderr()));
        terminal.uses_stderr = true;
        Screen { args, terminal, style, snapshots: HashSet::new(), problems: HashSet::new(), failures: Vec::new() }
    }

    fn say(&mut self, tone: Tone, label: &str, text: &str) {
        self.terminal.erase_progress();
        let _ = writeln!(io::stderr(), "{}: {}", self.style.paint(tone, label), clean(text));
    }

    /// With only one process there is no need to say which.
    fn introduce(&mut self, process: &Process) {
        self.terminal.erase_progress();
        if process.has_company {
            let _ = writeln!(io::stderr(), "in process {} ({}):", process.id, clean(&process.program));
        }
    }

    fn save(&mut self, path: &Path, report: &Report) {
        self.failures
            .extend(save_report(path, report).with_context(|| format!("cannot write {}", path.display())).err());
    }

    /// Prints the notes and the last line. Says whether anything failed.
    fn conclude(mut self, totals: &mut Totals, shortfall: Option<&str>) -> bool {
        let mut failures = std::mem::take(&mut self.failures);
        failures.extend(std::mem::take(&mut self.terminal).finish().err());
        let has_failed = totals.has_failed || !failures.is_empty();
        totals.report.notes.retain(|note| !self.problems.contains(note));
        let _ = write_notes(&mut io::stderr(), &totals.report, self.style);
        for failure in failures.into_iter().chain(shortfall.map(|text| anyhow!("{text}"))) {
            self.say(Tone::Error, "error", &format!("{failure:#}"));
        }
        let (dispatches, findings) = (totals.dispatches, totals.report.findings.len());
        let tone = match findings {
            0 if has_failed || shortfall.is_some() || totals.unchecked == dispatches => Tone::Warning,
            0 => Tone::Good,
            _ => Tone::Error,
        };
        let sample = wavetrap_report::sampling(&totals.report);
        let plural = |count: usize, ending| if count == 1 { "" } else { ending };
        let (es, s, unchecked) = (plural(dispatches, "es"), plural(findings, "s"), totals.unchecked);
        self.say(
            tone,
            "wavetrap",
            &format!("{dispatches} dispatch{es} run, {unchecked} not checked, {findings} finding{s}{sample}"),
        );
        has_failed
    }
}

impl Watcher for Screen<'_> {
    fn progress(&mut self, progress: Progress) {
        self.terminal.progress(progress);
    }

    fn stopped(&mut self, process: &Process, snapshot: &Snapshot) {
        self.introduce(process);
        let path = self.args.snapshot.as_ref().map(|path| with_process(path, process.id).unwrap_or(path.clone()));
        self.terminal.snapshot_path = path.filter(|path| self.snapshots.insert(path.clone()));
        self.terminal.stopped(snapshot);
    }

    fn found(&mut self, process: &Process, findings: &[Finding]) {
        self.terminal.erase_progress();
        for finding in findings {
            self.introduce(process);
            let _ = write_finding(&mut io::stderr(), finding, self.style).and_then(|()| writeln!(io::stderr()));
        }
    }

    fn problem(&mut self, process: &Process, message: &str, is_failure: bool) {
        if self.problems.insert(message.into()) {
            self.introduce(process);
            let (tone, label) = if is_failure { (Tone::Error, "error") } else { (Tone::Warning, "warning") };
            self.say(tone, label, message);
        }
    }

    fn waiting_for(&mut self, process: &Process) {
        let Process { id, program, .. } = process;
        self.say(Tone::Strong, "note", &format!("waiting for process {id} ({program}); Ctrl-C stops waiting"));
    }

    fn ended(&mut self, process: &Process) {
        if !process.profile.is_empty() {
            self.introduce(process);
            let _ = write!(io::stderr(), "{}", process.profile);
        }
        if let Some(path) = self.args.report.as_ref().and_then(|path| with_process(path, process.id)) {
            self.save(&path, &process.report);
        }
    }
}
