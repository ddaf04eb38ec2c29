//! Breaks and failed assertions: those of `wavetrap.h`, HIP's `assert`, and `abort` in a GCC program.

use std::fmt::Write;

use wavetrap_checks::{Cause, Occurrence};
use wavetrap_machine::{At, Fault, Flow, Group, Wave, WaveId, WaveState, lanes_of};
use wavetrap_model::{Finding, FindingKind, Snapshot, StopReason};
use wavetrap_print::Action;
use wavetrap_report::clean;

use super::Watcher;
use super::probe::Value;
use super::watcher::{active_lanes, describe};
use crate::{Console, Job, Outcome};

/// Why a marker holds a wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarkerStop {
    /// Holds every wave that gets there, until [`Job::run`] has shown it once.
    Break,
    /// It is among the findings.
    FailedAssertion { lanes: u64, line: u64 },
}

impl Watcher {
    fn marker_stop(&self, pc: u64, wave: &Wave) -> Option<MarkerStop> {
        let marker = self.markers.get(&pc)?;
        let active = Some(active_lanes(marker, wave)).filter(|&lanes| lanes != 0)?;
        match marker.action {
            Action::Print { .. } => None,
            Action::Break => {
                let is_due = self.has_breaks && !self.device.printer.state().shown_breaks.contains(&pc);
                is_due.then_some(MarkerStop::Break)
            }
            Action::Assert { has_failed, line } => {
                let has_failed = wave.vector(has_failed)?;
                let lanes = lanes_of(active).filter(|&lane| has_failed[lane] != 0).fold(0, |all, lane| all | 1 << lane);
                let first = lanes_of(lanes).next()?;
                Some(MarkerStop::FailedAssertion { lanes, line: Value::of_vectors(wave, line, None)[first]? })
            }
        }
    }

    pub(super) fn stop_if_due(&self, At { wave, group, site }: At) -> Flow {
        let stop = self.marker_stop(site.pc, wave);
        if let Some(MarkerStop::FailedAssertion { lanes, line }) = stop {
            let occurrence = Occurrence { dispatch: &self.dispatch, group, wave, lanes: Some(lanes) };
            let cause = Cause { kind: FindingKind::Trap, pc: site.pc, detail: line };
            self.device.findings.record(cause, occurrence, |finding, _, _| {
                let condition = finding.location.source.as_deref().and_then(condition_in);
                finding.message = match condition {
                    Some(condition) => format!("assertion `{condition}` failed"),
                    None => format!("the assertion on line {line} failed"),
                };
            });
        }
        stop.map_or(Flow::Continue, |_| Flow::Stop)
    }

    /// Unrolling and inlining make several of one break in the source.
    fn copies_of_break(&self, pc: u64) -> impl Iterator<Item = u64> {
        let program = &self.dispatch.kernel.program;
        let source = |pc: u64| program.code.debug_info().line_at(pc - program.base).filter(|source| source.line != 0);
        let breaks = self.markers.iter().filter(|(_, marker)| marker.action == Action::Break).map(|(&other, _)| other);
        breaks.filter(move |&other| other == pc || source(pc).is_some() && source(other) == source(pc))
    }

    /// The wave may go on, since `abort` ends the program by itself.
    pub(super) fn report_abort(&self, At { wave, group, site }: At) -> Flow {
        let program = &self.dispatch.kernel.program;
        let is_in = |pc: u64, start: &str| {
            let symbol = program.code.symbol_at(pc.wrapping_sub(program.base + 4));
            symbol.is_some_and(|symbol| symbol.name.starts_with(start))
        };
        // libgomp's idle threads abort when their team's first thread has ended, which is the cause.
        if wave.calls.last().is_some_and(|&pc| is_in(pc, "gomp_gcn_enter_kernel") || is_in(pc, "gomp_thread_start")) {
            return Flow::Continue;
        }
        let own_call = wave.calls.iter().rposition(|&pc| !is_in(pc, "__assert"));
        let (pc, callers) = own_call.map_or((site.pc, &[][..]), |at| (wave.calls[at] - 4, &wave.calls[..at]));
        let occurrence = Occurrence { dispatch: &self.dispatch, group, wave, lanes: None };
        self.device.findings.record(Cause { kind: FindingKind::Trap, pc, detail: 0 }, occurrence, |finding, _, _| {
            (finding.message, finding.location) = ("the program called `abort`".into(), self.locate(pc, callers));
        })
    }
}

/// What stands in the parentheses, if the line has exactly one whole `wavetrap_assert`.
fn condition_in(line: &str) -> Option<&str> {
    let [_, call] = line.split("wavetrap_assert").collect::<Vec<_>>()[..] else { return None };
    let (rest, mut depth) = (call.trim_start().strip_prefix('(')?, 1);
    let end = rest.find(|character| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        depth == 0
    })?;
    Some(rest[..end].trim())
}

impl Job {
    /// Why this wave is held, if a marker of `wavetrap.h` did it.
    pub fn marker_stop(&self, wave: &Wave) -> Option<MarkerStop> {
        self.watcher.as_ref().filter(|_| wave.state == WaveState::Held)?.marker_stop(wave.pc, wave)
    }

    /// The same for a wave that a debugger has brought to its instruction, held or not.
    pub fn marker_at(&self, wave: &Wave) -> Option<MarkerStop> {
        self.watcher.as_ref()?.marker_stop(wave.pc, wave)
    }

    /// The name of the break in the code that holds this wave.
    pub(crate) fn marker_break(&self, id: WaveId) -> Option<String> {
        let (_, wave) =
            self.execution.wave(id).filter(|(_, wave)| self.marker_stop(wave) == Some(MarkerStop::Break))?;
        let location = self.watcher.as_ref()?.locate(wave.pc, &[]);
        let place = location.file.zip(location.line).map(|(file, line)| crate::Place::Line { file, line });
        let symbol = crate::Place::Symbol { name: location.symbol.unwrap_or_default(), offset: location.offset };
        Some(wavetrap_report::short_path(&place.unwrap_or(symbol).to_string()).into())
    }

    /// Gives each wave at a break in the code its line, and disarms those breaks.
    pub(crate) fn announce_marker_breaks(&self, snapshot: &Snapshot) {
        let Some(watcher) = &self.watcher else { return };
        let at_break = |(_, wave): &(&Group, &Wave)| self.marker_stop(wave) == Some(MarkerStop::Break);
        let mut waves: Vec<_> = self.execution.waves().filter(at_break).collect();
        waves.sort_by_key(|(_, wave)| wave.id);
        let kernel = wavetrap_code::short_name(watcher.dispatch.kernel.info().demangled_name());
        let kernel = clean(&kernel);
        for (group, wave) in waves {
            let who = describe(&watcher.locate(wave.pc, &[]), group, wave);
            let mut line = format!("break at {who}: kernel {kernel}");
            let mut shown = snapshot.waves.iter().filter(|shown| shown.workgroup == Some(group.id));
            if let Some(slot) = shown.find(|shown| shown.index == Some(wave.id.index)).and_then(|shown| shown.slot) {
                let _ = write!(line, ", SE {}, CU {}, SIMD {} (modelled)", slot.se, slot.cu, slot.simd);
            }
            let bytes = &wave.exec().to_be_bytes()[8 - wave.lanes() / 8..];
            let bits: Vec<_> = bytes.iter().map(|byte| format!("{byte:08b}")).collect();
            let _ = writeln!(line, "\n  EXEC {} (0x{:02$x})", bits.join(" "), wave.exec(), wave.lanes() / 4);
            let mut state = self.device.printer.state();
            state.remark(line.as_bytes());
            if !state.shown_breaks.contains(&wave.pc) {
                state.shown_breaks.extend(watcher.copies_of_break(wave.pc));
            }
        }
    }

    pub(crate) fn has_failed_assertion(&self, id: WaveId) -> bool {
        self.execution.wave(id).is_some_and(|(_, wave)| self.is_at_failed_assertion(wave))
    }

    fn is_at_failed_assertion(&self, wave: &Wave) -> bool {
        matches!(self.marker_stop(wave), Some(MarkerStop::FailedAssertion { .. }))
    }

    /// Ends the dispatch if a `wavetrap_assert` holds some wave.
    pub(crate) fn abort_at_assertion(&mut self, console: &mut dyn Console) -> Option<Outcome> {
        let first = self.execution.waves().find(|(_, wave)| self.is_at_failed_assertion(wave))?.1.id;
        self.device.note(format!("the assertion stopped the kernel, with {}", self.groups_done()));
        let snapshot = self.snapshot(StopReason::Trap, None, Some(first));
        self.let_prints_finish();
        console.stopped(&snapshot);
        Some(Outcome::Aborted)
    }

    /// Reports a trap with the words of HIP's `assert`, if that is where the wave is. Gives whether it did.
    pub(crate) fn report_assertion(&self, group: &Group, wave: &Wave) -> bool {
        let (Some(watcher), WaveState::Faulted(Fault::Trap(_))) = (&self.watcher, &wave.state) else { return false };
        let assertions = self.device.printer.state().assertions().to_vec();
        let location = watcher.locate(wave.pc, &wave.calls);
        let lines = location.line.into_iter().chain(location.frames.iter().filter_map(|frame| frame.line));
        let on_line = lines.into_iter().find_map(|line| assertions.iter().rfind(|failed| failed.is_on_line(line)));
        let may_be_latest = location.line.is_none() || location.symbol.is_some_and(|name| name == "__assert_fail");
        let Some(assertion) = on_line.or(assertions.last().filter(|_| may_be_latest)) else { return false };
        let lanes = Some(wave.exec()).filter(|&lanes| lanes != 0);
        let cause = Cause { kind: FindingKind::Trap, pc: wave.pc, detail: wave.calls.last().copied().unwrap_or(0) };
        let describe = |finding: &mut Finding, _, _| {
            finding.message = format!("assertion `{}` failed", assertion.condition);
            finding.notes = vec![format!("asserted at {}", assertion.place)];
        };
        self.device.findings.record(cause, Occurrence { dispatch: &watcher.dispatch, group, wave, lanes }, describe);
        true
    }
}
