//! Shows the waves that a break or a failed assertion has stopped: those of `wavetrap.h`, and HIP's `assert`.

use std::fmt::Write;

use wavetrap_checks::{Cause, Occurrence};
use wavetrap_machine::{Fault, Group, Wave, WaveId, WaveState};
use wavetrap_model::{Finding, FindingKind, Snapshot, StopReason};
use wavetrap_report::clean;

use super::Job;
use super::print_observer::describe;
use crate::console::{Console, Outcome};
use crate::place::Place;
use crate::printing::MarkerStop;

impl Job {
    /// Why this wave is held, if a marker of `wavetrap.h` did it.
    fn marker_stop(&self, wave: &Wave) -> Option<MarkerStop> {
        self.prints.as_ref().filter(|_| wave.state == WaveState::Held)?.marker_stop(wave.pc, wave)
    }

    /// The same for a wave that a debugger has brought to its instruction, held or not.
    pub fn marker_at(&self, wave: &Wave) -> Option<MarkerStop> {
        self.prints.as_ref()?.marker_stop(wave.pc, wave)
    }

    /// The name of the break in the code that holds this wave.
    pub(super) fn marker_break(&self, id: WaveId) -> Option<String> {
        let (_, wave) =
            self.execution.wave(id).filter(|(_, wave)| self.marker_stop(wave) == Some(MarkerStop::Break))?;
        let location = self.prints.as_ref()?.locate(wave.pc, &[]);
        let place = location.file.zip(location.line).map(|(file, line)| Place::Line { file, line });
        let symbol = Place::Symbol { name: location.symbol.unwrap_or_default(), offset: location.offset };
        Some(wavetrap_report::short_path(&place.unwrap_or(symbol).to_string()).into())
    }

    /// Gives each wave at a break in the code its line, and disarms those breaks.
    pub(super) fn announce_marker_breaks(&self, snapshot: &Snapshot) {
        let Some(prints) = &self.prints else { return };
        let at_break = |(_, wave): &(&Group, &Wave)| self.marker_stop(wave) == Some(MarkerStop::Break);
        let mut waves: Vec<_> = self.execution.waves().filter(at_break).collect();
        waves.sort_by_key(|(_, wave)| wave.id);
        let kernel = wavetrap_code::short_name(prints.dispatch.kernel.info().demangled_name());
        let kernel = clean(&kernel);
        for (group, wave) in waves {
            let who = describe(&prints.locate(wave.pc, &[]), group, wave);
            let mut line = format!("break at {who}: kernel {kernel}");
            let mut shown = snapshot.waves.iter().filter(|shown| shown.workgroup == Some(group.id));
            if let Some(slot) = shown.find(|shown| shown.index == Some(wave.id.index)).and_then(|shown| shown.slot) {
                let _ = write!(line, ", SE {}, CU {}, SIMD {} (modelled)", slot.se, slot.cu, slot.simd);
            }
            let bytes = &wave.exec().to_be_bytes()[8 - wave.lanes() / 8..];
            let bits: Vec<_> = bytes.iter().map(|byte| format!("{byte:08b}")).collect();
            let _ = writeln!(line, "\n  EXEC {} (0x{:02$x})", bits.join(" "), wave.exec(), wave.lanes() / 4);
            self.device.printer.state.lock().remark(line.as_bytes());
            let shown_breaks = &mut self.device.system.print_record.lock().shown_breaks;
            if !shown_breaks.contains(&wave.pc) {
                shown_breaks.extend(prints.copies_of_break(wave.pc));
            }
        }
    }

    pub(super) fn has_failed_assertion(&self, id: WaveId) -> bool {
        self.execution.wave(id).is_some_and(|(_, wave)| self.is_at_failed_assertion(wave))
    }

    fn is_at_failed_assertion(&self, wave: &Wave) -> bool {
        matches!(self.marker_stop(wave), Some(MarkerStop::FailedAssertion { .. }))
    }

    /// Ends the dispatch if a `wavetrap_assert` holds some wave.
    pub(super) fn abort_at_assertion(&mut self, console: &mut dyn Console) -> Option<Outcome> {
        let first = self.execution.waves().find(|(_, wave)| self.is_at_failed_assertion(wave))?.1.id;
        self.device.system.note(format!("the assertion stopped the kernel, with {}", self.groups_done()));
        let snapshot = self.snapshot(StopReason::Trap, None, Some(first));
        self.let_prints_finish();
        console.stopped(&snapshot);
        Some(Outcome::Aborted)
    }

    /// Reports a trap with the words of HIP's `assert`, if that is where the wave is. Gives whether it did.
    pub(super) fn report_assertion(&self, group: &Group, wave: &Wave) -> bool {
        let (Some(prints), WaveState::Faulted(Fault::Trap(_))) = (&self.prints, &wave.state) else { return false };
        let assertions = self.device.printer.state.lock().assertions().to_vec();
        let location = prints.locate(wave.pc, &wave.calls);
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
        self.device.system.findings.record(
            cause,
            Occurrence { dispatch: &prints.dispatch, group, wave, lanes },
            describe,
        );
        true
    }
}
