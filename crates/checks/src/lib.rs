//! The checkers. One observer feeds them all; each has a module of its own, and reports to [`Findings`].
//!
//! They judge by what the code does, as the run and the `analysis` crate show it. Every exception is a row in `policy`.
//!
//! This crate is internal to wavetrap and has no stable interface.

mod barriers;
mod bounds;
mod causes;
mod code;
mod faults;
mod findings;
mod flight;
mod hangs;
mod inputs;
mod locator;
mod names;
mod past_lds;
mod policy;
mod races;
mod registers;
mod runs;
mod selection;
mod shadow;
mod sources;
mod suppressions;
mod uninit;
mod variables;
mod waits;
mod watcher;
mod write_backs;
mod zeroed;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use wavetrap_code::{Compiler, is_copy_kernel, is_fill_kernel, is_housekeeping};
use wavetrap_machine::{Allocation, At, Dispatch, Observer};
use wavetrap_model::{Location, Related};

pub use causes::Cause;
pub use faults::Unsupported;
pub use findings::{Findings, HostTrace, Occurrence};
pub use hangs::{Hang, Host};
pub use locator::Locator;
pub use policy::Rule;
pub use races::{Ledger, Stream, Timeline};
pub use selection::{Check, Checks};
pub use suppressions::Suppressions;
pub use uninit::{FILLER, LateFinding};
pub use zeroed::take_refusal;

/// Which checks one dispatch gets.
#[derive(Clone, Copy)]
pub struct Scope {
    pub checks: Checks,
    /// Those of other dispatches, which may read what this one writes.
    pub device_checks: Checks,
    /// Only this many work-groups get more than their bounds checked.
    pub sample_groups: Option<u64>,
}

impl Scope {
    /// A runtime's own kernel has its bounds checked. If it copies or fills, it takes part in races, and unwritten
    /// bytes are followed through it.
    fn for_runtime(self, findings: &Findings, kernel: &str) -> Scope {
        let mut checks = self.checks.only(Check::Bounds);
        if checks != self.checks {
            findings.excuses.count(Rule::RuntimeKernel);
        }
        if is_copy_kernel(kernel) && self.device_checks.has(Check::Uninit) {
            checks = checks.with(Check::Uninit);
        }
        if (is_copy_kernel(kernel) || is_fill_kernel(kernel)) && self.device_checks.has(Check::Races) {
            checks = checks.with(Check::Races);
        }
        Scope { checks, sample_groups: None, ..self }
    }
}

/// What the checkers of one dispatch share.
struct Context {
    findings: Arc<Findings>,
    ledger: Arc<Ledger>,
    dispatch: Dispatch,
    checks: Checks,
    sample_groups: u64,
    follows_writes: bool,
    /// A host program has started it, under `run`.
    is_hosted: bool,
    /// More dispatches may follow, so a result computed from unwritten values is reported only once it matters.
    holds_results: bool,
    late_finding: LateFinding,
    /// The allocations that it only reads, if no other task runs beside it.
    inputs: Vec<u64>,
    /// With their names, which are read for the first finding.
    parameters: OnceLock<Vec<wavetrap_code::Argument>>,
    compiler: Compiler,
    /// It is one of the runtime's kernels that copy and fill.
    is_transfer: bool,
    is_muted: AtomicBool,
    turn: races::Turn,
    model: races::Model,
    storing: Mutex<Vec<Arc<races::Storing>>>,
    bounds: bounds::Bounds,
    variables: Option<variables::Variables>,
    probing: hangs::Probing,
}

impl Context {
    fn follows_waves(&self) -> bool {
        [Check::Races, Check::Waits, Check::Uninit, Check::Barriers].into_iter().any(|check| self.checks.has(check))
    }

    fn excuse(&self, rule: Rule) {
        self.findings.excuses.count(rule);
    }

    /// The first two groups, which can race with each other, and then evenly up to the last.
    fn is_sampled(&self, group: u64) -> bool {
        let (count, sample) = (u128::from(self.dispatch.group_count()), u128::from(self.sample_groups));
        let (first, group) = (if sample > 2 { 2 } else { 1 }, u128::from(group));
        let step = |group: u128| (group - first) * (sample - first) / (count - first);
        sample >= count || group < first || step(group + 1) > step(group)
    }

    #[inline(always)]
    fn is_input(&self, memory: &Allocation) -> bool {
        self.inputs.contains(&memory.id)
    }

    fn occurrence<'a>(&'a self, at: At<'a>, lanes: Option<u64>) -> Occurrence<'a> {
        Occurrence { dispatch: &self.dispatch, group: at.group, wave: at.wave, lanes }
    }

    fn location(&self, pc: u64) -> Location {
        self.findings.locator.location(pc, &[], self.dispatch.kernel.descriptor().wave_size)
    }

    fn related(&self, message: String, pc: u64) -> Related {
        Related { message, location: self.location(pc), ..Related::default() }
    }
}

/// The checkers of one dispatch.
#[derive(Clone)]
pub struct Checkers(Arc<Context>);

impl Checkers {
    /// With no `stream`, the dispatch is ordered after everything.
    pub fn new(
        scope: Scope,
        findings: &Arc<Findings>,
        ledger: &Arc<Ledger>,
        dispatch: &Dispatch,
        stream: Option<&mut Stream>,
    ) -> Checkers {
        let kernel = dispatch.kernel.info();
        let scope = if is_housekeeping(&kernel.name) { scope.for_runtime(findings, &kernel.name) } else { scope };
        let checks = scope.checks;
        Checkers(Arc::new(Context {
            late_finding: LateFinding::default(),
            is_hosted: stream.is_some(),
            holds_results: stream.is_some() && !scope.device_checks.has(Check::UninitStores),
            inputs: if stream.is_none() && checks.has(Check::Races) {
                inputs::of(findings, dispatch)
            } else {
                Vec::new()
            },
            parameters: OnceLock::new(),
            findings: findings.clone(),
            ledger: ledger.clone(),
            dispatch: dispatch.clone(),
            checks,
            sample_groups: scope.sample_groups.unwrap_or(u64::MAX).max(1),
            follows_writes: scope.device_checks.has(Check::Uninit),
            is_transfer: is_housekeeping(&kernel.name),
            compiler: dispatch.kernel.program.code.compiler(),
            is_muted: AtomicBool::new(false),
            turn: ledger.begin_checked(findings, checks, stream, Some(dispatch)),
            model: races::Model::of(dispatch),
            storing: Mutex::default(),
            bounds: bounds::Bounds::default(),
            variables: checks.has(Check::Bounds).then(|| variables::Variables::of(&dispatch.kernel.program)).flatten(),
            probing: hangs::Probing::default(),
        }))
    }

    /// The observers for one worker.
    pub fn observers(&self) -> Vec<Box<dyn Observer>> {
        let context = &self.0;
        let watcher = (context.checks != Checks::NONE || context.follows_writes)
            .then(|| Box::new(watcher::Watcher::new(context.clone())) as _);
        let probe = context.checks.has(Check::Hangs).then(|| Box::new(hangs::Probe::new(context.clone())) as _);
        watcher.into_iter().chain(probe).collect()
    }

    pub fn late_finding(&self) -> LateFinding {
        self.0.late_finding.clone()
    }

    /// Muted checkers ignore every event and keep their state, so a replay can come back to where they were.
    pub fn mute(&self, is_muted: bool) {
        self.0.is_muted.store(is_muted, Relaxed);
    }

    /// How many work-groups get all checks, if that is not all of them.
    pub fn sampled_groups(&self) -> Option<u64> {
        Some(self.0.sample_groups).filter(|&sample| sample < self.0.dispatch.group_count() && self.0.follows_waves())
    }

    /// Why the dispatch should not go on, after a checker has stopped a wave.
    pub fn reason_to_give_up(&self) -> Option<String> {
        self.0.bounds.reason_to_give_up()
    }
}

impl Ledger {
    fn begin_checked(
        &self,
        findings: &Findings,
        checks: Checks,
        stream: Option<&mut Stream>,
        dispatch: Option<&Dispatch>,
    ) -> races::Turn {
        let turn = self.begin(stream, dispatch);
        if turn.is_partly_blind && checks.has(Check::Races) {
            findings.gap(races::OUT_OF_NUMBERS);
        }
        turn
    }

    /// The host copies `bytes` from `source` to `target`, or fills them. Either may be memory that kernels cannot see.
    pub fn copy(
        &self,
        findings: &Findings,
        checks: Checks,
        stream: &mut Stream,
        target: u64,
        source: Option<u64>,
        bytes: u64,
    ) {
        let find = |start: u64| {
            let allocation =
                findings.locator.memory.find(start).filter(|found| found.contains(start, bytes) && bytes > 0)?;
            Some((allocation, runs::Run { start, end: start + bytes }))
        };
        let (target, source, turn) =
            (find(target), source.and_then(find), self.begin_checked(findings, checks, Some(stream), None));
        for (side, writes) in [(&source, false), (&target, true)].into_iter().filter(|_| checks.has(Check::Races)) {
            side.iter().for_each(|(allocation, run)| races::copy(findings, self, &turn, allocation, *run, writes));
        }
        if checks.has(Check::Uninit) {
            uninit::copy(findings, self, target.as_ref(), source.as_ref());
        }
    }
}

/// A worker that panics ends the run anyway.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}
