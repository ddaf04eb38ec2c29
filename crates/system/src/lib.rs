//! An emulated GPU: the emulator, the checkers and the breakpoints, put together from the options.
//!
//! A [`Device`] runs dispatches and keeps their report. What there is to show goes to a [`Console`], and what
//! kernels print to [`printing`]. [`launch`] plays the host for one kernel; the HSA runtime lets a whole program do that.
//!
//! This crate is internal to wavetrap and has no stable interface.

mod breakpoints;
pub mod capture;
pub mod comparison;
mod error;
mod host;
mod job;
pub mod launch;
mod pools;
mod portable;
pub mod printing;
pub mod schedules;
mod selection;
mod shortages;
mod snapshot;
mod statistics;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

pub use breakpoints::Place;
pub use error::Error;
pub use job::Job;
use serde::{Deserialize, Serialize};
pub use statistics::StatisticsOptions;
pub use wavetrap_checks::{Check, Checks, FILLER, Host, HostTrace, Rule, Stream, Suppressions, Timeline};
use wavetrap_checks::{Findings, Ledger, Locator};
pub use wavetrap_code::is_housekeeping;
pub use wavetrap_machine::SimdLevel;
use wavetrap_machine::{Dispatch, Memory};
use wavetrap_model::{Finding, Report, Snapshot};

/// `run` sends these to each process of the program.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    #[serde(with = "portable::checks")]
    pub checks: Checks,
    pub suppressions: Suppressions,
    /// Only this many work-groups of a dispatch get more than their bounds checked.
    pub sample_groups: Option<u64>,
    /// Patterns for the kernels to check and break in. With none, all kernels.
    pub kernels: Vec<String>,
    /// Of the dispatches of those kernels, how many to pass over, and how many to select after them.
    pub launch_skip: u64,
    pub launch_count: Option<u64>,
    pub capture: Option<capture::CaptureOptions>,
    /// For the runtime: report what the program has not freed when it ends.
    pub checks_leaks: bool,
    pub breakpoints: Vec<Place>,
    /// Also stop at the first finding after which the kernel goes on.
    pub stops_at_finding: bool,
    /// `None` for one on each core.
    pub threads: Option<usize>,
    pub seed: Option<u64>,
    /// For each dispatch.
    pub timeout: Option<Duration>,
    /// `None` for the best that the CPU has.
    #[serde(with = "portable::simd")]
    pub simd: Option<SimdLevel>,
    /// Matrix products give a card's bits where those are known, slowly.
    #[serde(default)]
    pub exact_matrices: bool,
    /// Source files that are not on disk, as name and text.
    pub sources: Vec<(String, String)>,
    pub statistics: StatisticsOptions,
    pub print: printing::PrintOptions,
    pub origin: Origin,
    /// Whether a snapshot gets the content of global memory.
    pub snapshots_memory: bool,
}

/// What a report says about where it comes from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Origin {
    /// Where wavetrap was started.
    pub directory: Option<String>,
    /// The executable that runs, or the file that is launched.
    pub program: Option<String>,
}

/// Brings a copy of a device's report up to date, at a cost that does not grow with the findings so far.
#[derive(Debug, Serialize, Deserialize)]
pub struct Update {
    /// Those that are new or have changed, each after its position in the report.
    pub findings: Vec<(usize, Finding)>,
    /// All else, with only the new dispatches.
    pub rest: Report,
}

impl Options {
    /// The files that are written in the process that runs the kernels.
    pub fn own_files(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.statistics.files.iter_mut().chain(self.capture.as_mut().map(|capture| &mut capture.path))
    }

    /// For a run that nobody sees, and that saves nothing.
    pub(crate) fn for_rehearsal(&self) -> Options {
        Options {
            breakpoints: Vec::new(),
            stops_at_finding: false,
            capture: None,
            statistics: StatisticsOptions::default(),
            ..self.clone()
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Progress<'a> {
    pub kernel: &'a str,
    pub groups_finished: u64,
    pub groups: u64,
    pub instructions: u64,
    pub elapsed: Duration,
}

/// The person who is watching.
pub trait Console {
    /// The waves at a breakpoint, a finding, a fault, a hang or an interruption.
    fn stopped(&mut self, snapshot: &Snapshot);

    /// Called a few times a second. Gives false to interrupt the dispatch.
    fn progress(&mut self, progress: Progress) -> bool;

    /// Decides whether waves that all poll global memory can still be helped. `is_waiting`: only help can end this dispatch.
    fn host(&self, _is_waiting: bool) -> Host {
        Host::Absent
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Every wave ended. There may be findings.
    Completed,
    /// A finding ended it.
    Aborted,
    Interrupted,
}

#[derive(Default)]
struct History {
    dispatches: Vec<wavetrap_model::Dispatch>,
    approximate_instructions: BTreeSet<&'static str>,
    notes: Vec<String>,
    has_seen_pool: bool,
    /// Host threads, by the address of a queue.
    submitters: BTreeMap<u64, u64>,
}

pub struct Device {
    pub options: Options,
    pub memory: Arc<Memory>,
    pub findings: Arc<Findings>,
    pub printer: printing::Printer,
    breakpoints: Arc<breakpoints::Hits>,
    ledger: Arc<Ledger>,
    history: Mutex<History>,
    launches: selection::Launches,
    captures: capture::Captures,
    recorder: Option<wavetrap_stats::Recorder>,
}

impl Device {
    pub fn new(mut options: Options) -> Arc<Device> {
        options.threads.get_or_insert_with(|| std::thread::available_parallelism().map_or(1, usize::from));
        let memory = Memory::new();
        let findings =
            Arc::new(Findings::new(Locator::new(memory.clone(), &options.sources), options.suppressions.clone()));
        findings.holds_waves.store(options.stops_at_finding, Relaxed);
        let breakpoints = breakpoints::Hits::new(options.breakpoints.len());
        let recorder = options.statistics.recorder();
        Arc::new(Device {
            recorder,
            options,
            memory,
            findings,
            breakpoints,
            printer: Default::default(),
            ledger: Arc::default(),
            history: Mutex::default(),
            launches: Default::default(),
            captures: Default::default(),
        })
    }

    /// Runs a dispatch to its end.
    pub fn run(self: &Arc<Self>, dispatch: Dispatch, console: &mut dyn Console) -> Result<Outcome, Error> {
        let mut job = Job::new(self, dispatch, |_| Vec::new())?;
        let outcome = job.run(console);
        job.finish();
        outcome
    }

    /// Of all dispatches so far.
    pub fn report(&self) -> Report {
        let dispatches = self.history().dispatches.clone();
        let findings = self.findings.since(0).into_iter().map(|finding| self.with_program(finding));
        Report { findings: findings.collect(), ..self.report_with(dispatches) }
    }

    /// What has changed in the report since the last call. A dispatch's record is handed over once and not kept, since
    /// a program may run for days.
    pub fn take_update(&self) -> Update {
        let dispatches = std::mem::take(&mut self.history().dispatches);
        let changes = self.findings.take_changes().into_iter();
        let findings = changes.map(|(position, finding)| (position, self.with_program(finding))).collect();
        Update { findings, rest: self.report_with(dispatches) }
    }

    fn with_program(&self, finding: Finding) -> Finding {
        Finding { program: self.options.origin.program.clone(), ..finding }
    }

    /// With no findings.
    fn report_with(&self, dispatches: Vec<wavetrap_model::Dispatch>) -> Report {
        self.declare_shortages();
        let history = self.history();
        let unreached =
            self.options.breakpoints.iter().enumerate().filter(|(index, _)| !self.breakpoints.was_shown(*index));
        let unreached = unreached.map(|(_, place)| format!("no wave reached the breakpoint at {place}"));
        Report {
            gaps: self.findings.gaps(),
            findings: Vec::new(),
            directory: self.options.origin.directory.clone(),
            dispatches,
            checks: self.options.checks.names(),
            approximate_instructions: history.approximate_instructions.iter().map(|&name| name.into()).collect(),
            seed: self.options.seed,
            captures: self.captures.saved(),
            excused: self.findings.excuses.list(),
            notes: history
                .notes
                .iter()
                .cloned()
                .chain(self.findings.notes())
                .chain(unreached)
                .chain(self.printing_notes())
                .collect(),
        }
    }

    /// Adds a line to the report, once.
    pub fn note(&self, note: String) {
        let notes = &mut self.history().notes;
        if !notes.contains(&note) {
            notes.push(note);
        }
    }

    fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }
}
