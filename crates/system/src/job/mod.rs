//! One dispatch on a device: its observers, and what happens each time that it stops.

mod last_prints;
mod marker_stops;
mod print_observer;
mod snapshot;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use wavetrap_checks::{Cause, Check, Checkers, Hang, Host, Occurrence, Scope, Stream};
use wavetrap_code::is_housekeeping;
use wavetrap_isa::Instruction;
use wavetrap_isa::op::Op;
use wavetrap_machine::{
    self as emulator, Dispatch, Execution, Fault, Limit, Observer, SimdLevel, Stop, WaveId, WaveState,
};
use wavetrap_model::{self as model, FindingKind, Snapshot, StopReason};
use wavetrap_print::{Ending, Guest, Transcript};

use self::print_observer::PrintObserver;
use crate::breakpoints::Breakpoints;
use crate::console::{Console, Outcome, Progress};
use crate::device::Device;
use crate::error::Error;
use crate::options::Engine;
use crate::system::{CaptureStart, Journal};

/// How often the console hears from a running dispatch.
const PULSE: Duration = Duration::from_millis(100);
/// A dispatch that only waits for others sleeps for the rest of each pulse, and leaves the CPU to them.
const IDLE_RUN: Duration = Duration::from_millis(5);
/// At a stop, further work-groups are run up to it while there are fewer waves than this.
const GATHERED_WAVES: usize = 64;
/// Enough to show variables and small buffers, in a file that is still easy to attach.
const SNAPSHOT_MEMORY_BYTES: u64 = 2 << 20;

pub struct Job {
    pub device: Arc<Device>,
    pub execution: Execution,
    checkers: Checkers,
    hang: Hang,
    breakpoints: Breakpoints,
    prints: Option<PrintObserver>,
    /// Only where a program's own runtime serves the prints.
    guest: Option<Guest>,
    recording: Option<wavetrap_stats::Recording>,
    /// To be saved if the dispatch has a finding.
    capture_start: Option<CaptureStart>,
    /// How many findings earlier dispatches had.
    earlier_findings: usize,
    /// Whether a finding has ended the dispatch.
    is_aborted: bool,
    _counted: Arc<()>,
}

impl Device {
    /// Runs a dispatch to its end, after all earlier ones of the system.
    pub fn run(self: &Arc<Self>, dispatch: Dispatch, console: &mut dyn Console) -> Result<Outcome, Error> {
        let mut job = Job::new(self, dispatch, |_| Vec::new())?;
        let outcome = job.run(console);
        job.finish();
        outcome
    }
}

impl Job {
    /// `more` makes the caller's own observers, for each worker.
    pub fn new(
        device: &Arc<Device>,
        dispatch: Dispatch,
        more: impl FnMut(usize) -> Vec<Box<dyn Observer>> + Send + 'static,
    ) -> Result<Job, Error> {
        Job::on(device, None, dispatch, more)
    }

    /// With no `stream`, the dispatch is ordered after all others.
    pub fn on(
        device: &Arc<Device>,
        stream: Option<&mut Stream>,
        dispatch: Dispatch,
        mut more: impl FnMut(usize) -> Vec<Box<dyn Observer>> + Send + 'static,
    ) -> Result<Job, Error> {
        let system = &device.system;
        let options = &system.options;
        let (checks, places) = system.applied_to(&dispatch);
        dispatch.validate()?;
        let capture_start = system.selects(&dispatch).then(|| system.begin_capture(&dispatch)).flatten();
        if checks.has(Check::Bounds) && dispatch.tensors.is_none() {
            system.look_for_pool(&dispatch);
        }
        let scope = Scope { checks, device_checks: options.checks, sample_groups: options.sample_groups };
        let checkers = Checkers::new(scope, &system.findings, &system.ledger, &dispatch, stream);
        let breakpoints = Breakpoints::new(&system.breakpoint_hits, places, &dispatch.kernel);
        let recording = system.begin_recording(&dispatch);
        let prints = PrintObserver::new(device, &dispatch);
        let has_print_host = device.printer.state.lock().host.is_some();
        let guest = (!has_print_host).then(|| Guest::new(&system.memory, &dispatch));
        let observers = {
            let breakpoints = (!options.breakpoints.is_empty()).then(|| breakpoints.clone());
            let journal = capture_start.as_ref().map(|start| start.journal.clone());
            let checkers = checkers.clone();
            let recording = recording.clone();
            let prints = prints.clone();
            move |worker| {
                let mut all: Vec<Box<dyn Observer>> = Vec::new();
                all.extend(breakpoints.clone().map(|observer| Box::new(observer) as _));
                all.extend(journal.as_ref().map(Journal::observer));
                all.extend(checkers.observers());
                all.extend(recording.as_ref().and_then(wavetrap_stats::Recording::observer));
                all.extend(prints.clone().map(|observer| Box::new(observer) as _));
                all.extend(more(worker));
                all
            }
        };
        let options = emulator::Options {
            threads: options.threads.unwrap_or(1),
            seed: options.seed,
            // What follows a tensor in its page is the host's, and no kernel may write that.
            exact_bounds: checks.has(Check::Bounds) || dispatch.tensors.is_some(),
            writes_constants: is_housekeeping(&dispatch.kernel.info().name),
            exact_matrices: options.exact_matrices,
            simd: options.simd.unwrap_or_else(SimdLevel::detect),
            compile_after: match options.engine {
                Engine::Auto => Some(emulator::Options::HOT),
                Engine::Interpreter => None,
                Engine::Eager => Some(0),
            },
            // A snapshot shows all registers, and so does the debugger, whose runs have a seed.
            drops_dead_registers: !options.stops_at_finding && options.seed.is_none(),
        };
        let execution =
            Execution::new(system.memory.clone(), dispatch, options, wavetrap_interpreter::engine, observers)?;
        Ok(Job {
            device: device.clone(),
            recording,
            capture_start,
            prints,
            guest,
            execution,
            checkers,
            hang: Hang::default(),
            breakpoints,
            earlier_findings: system.findings.count(),
            is_aborted: false,
            _counted: system.jobs.clone(),
        })
    }

    pub fn run(&mut self, console: &mut dyn Console) -> Result<Outcome, Error> {
        let outcome = self.run_to_outcome(console)?;
        self.is_aborted = outcome == Outcome::Aborted;
        Ok(outcome)
    }

    fn run_to_outcome(&mut self, console: &mut dyn Console) -> Result<Outcome, Error> {
        let start = Instant::now();
        let timeout = self.device.system.options.timeout;
        let mut pulse = start + PULSE.min(timeout.unwrap_or(PULSE));
        loop {
            let stop = self.execution.run(Limit::Time(pulse));
            self.device.printer.show();
            match stop {
                Stop::Finished => return Ok(Outcome::Completed),
                Stop::Failed(error) => return Err(error.into()),
                Stop::Faulted(wave) => return self.abort_at_fault(wave, console),
                Stop::Held(wave) => {
                    if let Some(reason) = self.checkers.reason_to_give_up() {
                        self.device.system.note(reason);
                        return Ok(Outcome::Aborted);
                    }
                    if !self.has_failed_assertion(wave) {
                        self.show_held_waves(wave, console);
                    }
                    if let Some(outcome) = self.abort_at_assertion(console) {
                        return Ok(outcome);
                    }
                }
                Stop::Paused => {
                    self.show_guests_prints();
                    let (host, others) = console.host(self.hang.is_waiting(), self.hang.wait());
                    self.hang.others = others;
                    if let Some(wave) = self.look_for_hang(host) {
                        self.device
                            .system
                            .note(format!("the deadlock stopped the kernel, with {}", self.groups_done()));
                        console.stopped(&self.snapshot(StopReason::Deadlock, None, Some(wave)));
                        return Ok(Outcome::Aborted);
                    }
                    if let Some(timeout) = timeout.filter(|&timeout| start.elapsed() >= timeout) {
                        return Ok(self.abort_at_timeout(timeout, console));
                    }
                    if !console.progress(self.progress(start.elapsed())) {
                        console.stopped(&self.snapshot(StopReason::Interrupted, None, None));
                        self.device.system.note(format!("the run was interrupted, with {}", self.groups_done()));
                        return Ok(Outcome::Interrupted);
                    }
                    let is_idle = self.hang.nap(PULSE - IDLE_RUN);
                    pulse = Instant::now() + if is_idle { IDLE_RUN } else { PULSE };
                }
            }
        }
    }

    /// For each pause. Gives a wave once it is proven never to end, and then there is a finding.
    pub fn look_for_hang(&mut self, host: Host) -> Option<WaveId> {
        self.hang.look(&self.checkers, &mut self.execution, host)
    }

    /// Muted checkers keep their state, for a replay that comes back to where they were.
    pub fn mute_checks(&self, is_muted: bool) {
        self.checkers.mute(is_muted);
    }

    fn progress(&self, elapsed: Duration) -> Progress<'_> {
        let execution = &self.execution;
        let dispatch = self.execution.dispatch();
        let kernel = dispatch.kernel.info().demangled_name();
        let groups = dispatch.group_count();
        Progress {
            kernel,
            groups_finished: execution.groups_finished(),
            groups,
            instructions: execution.instructions(),
            elapsed,
        }
    }

    fn groups_done(&self) -> String {
        format!("{} of {} work-groups done", self.execution.groups_finished(), self.execution.dispatch().group_count())
    }

    fn show_held_waves(&mut self, first: WaveId, console: &mut dyn Console) {
        let breakpoint = self.execution.wave(first).and_then(|(_, wave)| self.breakpoints.at(wave.pc));
        let place = breakpoint.map(|index| self.device.system.options.breakpoints[index].to_string());
        let place = place.or_else(|| self.marker_break(first));
        // A finding on the way to a breakpoint gets no stop of its own.
        let holds_findings = self.device.system.findings.holds_waves.fetch_and(place.is_none(), Relaxed);
        self.execution.gather(GATHERED_WAVES);
        self.device.system.findings.holds_waves.store(holds_findings && place.is_some(), Relaxed);
        let reason = if place.is_some() { StopReason::Breakpoint } else { StopReason::Finding };
        let snapshot = self.snapshot(reason, place, Some(first));
        self.announce_marker_breaks(&snapshot);
        console.stopped(&snapshot);
        let held = self.execution.waves().filter(|(_, wave)| wave.state == WaveState::Held);
        held.for_each(|(_, wave)| self.breakpoints.mark_shown(wave.pc));
        self.execution.observers_changed();
    }

    /// Turns the fault of every wave that has one into a finding, and says what kind of stop `first`'s is.
    pub fn report_faults(&self, first: WaveId) -> Result<StopReason, Error> {
        let dispatch = self.execution.dispatch();
        let mut reason = StopReason::Fault;
        for (group, wave) in self.execution.waves() {
            let WaveState::Faulted(fault) = &wave.state else { continue };
            if !self.report_assertion(group, wave) {
                let reported = self.checkers.report_fault(group, wave, fault);
                reported.map_err(|unsupported| Error::unsupported(unsupported, dispatch.kernel.target()))?;
            }
            reason = match fault {
                _ if wave.id != first => reason,
                Fault::Memory(_) | Fault::MisalignedAtomic { .. } => StopReason::Fault,
                Fault::Trap(_) | Fault::Halt => StopReason::Trap,
                Fault::EndlessWait { .. } => StopReason::Deadlock,
                _ => StopReason::IllegalInstruction,
            };
        }
        Ok(reason)
    }

    fn abort_at_fault(&mut self, first: WaveId, console: &mut dyn Console) -> Result<Outcome, Error> {
        let reason = self.report_faults(first)?;
        self.device.system.note(format!("the fault stopped the kernel, with {}", self.groups_done()));
        let snapshot = self.snapshot(reason, None, Some(first));
        self.let_prints_finish();
        console.stopped(&snapshot);
        Ok(Outcome::Aborted)
    }

    /// Blames the place where most of the waves are that could run.
    fn abort_at_timeout(&mut self, timeout: Duration, console: &mut dyn Console) -> Outcome {
        let mut by_pc: BTreeMap<u64, Vec<_>> = BTreeMap::new();
        for (group, wave) in self.execution.waves().filter(|(_, wave)| wave.state == WaveState::Ready) {
            by_pc.entry(wave.pc).or_default().push((group, wave));
        }
        let (pc, waves) = by_pc.into_iter().max_by_key(|(_, waves)| waves.len()).unwrap_or_default();
        let message = format!("the kernel still ran after {} s, with {}", timeout.as_secs_f64(), self.groups_done());
        for &(group, wave) in &waves {
            let occurrence = Occurrence { dispatch: self.execution.dispatch(), group, wave, lanes: None };
            self.device.system.findings.record(
                Cause { kind: FindingKind::Timeout, pc, detail: 0 },
                occurrence,
                |finding, _, _| {
                    finding.message.clone_from(&message);
                },
            );
        }
        console.stopped(&self.snapshot(StopReason::Timeout, None, waves.first().map(|(_, wave)| wave.id)));
        Outcome::Aborted
    }

    pub fn snapshot(&self, reason: StopReason, detail: Option<String>, wave: Option<WaveId>) -> Snapshot {
        let mut snapshot = snapshot::take(&self.execution, &self.device.system.findings.locator, reason, detail, wave);
        snapshot.findings = self.device.system.findings.since(self.earlier_findings);
        snapshot.dispatches = vec![self.record()];
        snapshot::keep_private_memory(&self.execution, &mut snapshot, SNAPSHOT_MEMORY_BYTES);
        if self.device.system.options.snapshots_memory {
            snapshot::keep_global_memory(&self.execution, &mut snapshot, SNAPSHOT_MEMORY_BYTES);
        }
        snapshot
    }

    /// Adds global and private memory to a snapshot, small allocations first, as far as `most_bytes` allow.
    pub fn keep_memory(&self, snapshot: &mut Snapshot, most_bytes: u64) {
        snapshot::keep_private_memory(&self.execution, snapshot, most_bytes);
        snapshot::keep_global_memory(&self.execution, snapshot, most_bytes);
    }

    pub fn record(&self) -> model::Dispatch {
        let dispatch = self.execution.dispatch();
        model::Dispatch {
            kernel: dispatch.kernel.info().demangled_name().into(),
            target: Some(dispatch.kernel.target().name().into()),
            device: dispatch.gpu(),
            grid: dispatch.group_counts(),
            block: dispatch.group_size,
            wave_size: Some(dispatch.lanes() as u8),
            lds_bytes: Some(dispatch.lds_bytes),
            waves: Some(self.execution.waves_started()),
            sampled_groups: self.checkers.sampled_groups(),
            instructions: self.execution.instructions(),
        }
    }

    /// Adds the dispatch to the system's report, whether or not it ran to its end.
    pub fn finish(mut self) {
        self.conclude();
    }

    /// The same, for a debugger that may still go back into it. Call it once.
    pub fn conclude(&mut self) {
        let dispatch = self.execution.dispatch();
        if self.execution.groups_finished() < dispatch.group_count() {
            let reason = format!("a dispatch of `{}` did not run to its end", dispatch.kernel.info().demangled_name());
            self.device.system.findings.gap_of_dispatch(reason, self.is_aborted);
        }
        self.execution.finish();
        self.finish_printing();
        self.device.system.end_recording(self.recording.as_ref(), self.execution.instructions());
        self.device.system.findings.end_dispatch();
        self.device.system.save_late_capture();
        if let Some(start) = self.capture_start.take() {
            let has_finding = self.device.system.findings.count() > self.earlier_findings;
            self.device.system.end_capture(self.execution.dispatch(), start, has_finding, self.checkers.late_finding());
        }
        self.list_approximate_instructions();
        self.device.system.history.lock().dispatches.push(self.record());
    }

    /// For each pulse of a dispatch that goes on.
    fn show_guests_prints(&mut self) {
        let mut transcript = Transcript::default();
        self.guest.iter_mut().for_each(|guest| guest.show(&mut transcript));
        self.device.printer.state.lock().publish(transcript);
    }

    /// Writes all that is left, once the dispatch will run no further.
    fn finish_printing(&mut self) {
        let dispatch = self.execution.dispatch();
        let is_complete = self.execution.groups_finished() == dispatch.group_count();
        let ending = if is_complete { Ending::Completed } else { Ending::CutShort };
        let mut printer = self.device.printer.state.lock();
        if let Some(guest) = &mut self.guest {
            let mut transcript = Transcript::default();
            guest.finish(&self.device.system.memory, dispatch, ending, &mut transcript);
            printer.publish(transcript);
        }
        printer.with_host(|host, transcript| host.finish(ending, transcript));
    }

    fn list_approximate_instructions(&self) {
        let exact_matrices = self.device.system.options.exact_matrices;
        for site in self.execution.sample_sites() {
            let Instruction { mnemonic, target, .. } = site.instruction;
            if !site.op.is_approximate(target, exact_matrices) {
                continue;
            }
            self.device.system.history.lock().approximate_instructions.insert(mnemonic);
            if exact_matrices && matches!(site.op, Op::Matrix(matrix) if !matrix.has_exact_form(target)) {
                self.device
                    .system
                    .note(format!("--matrix exact changes nothing for {mnemonic}: how {target} adds is not known"));
            }
        }
    }
}
