//! Notices the breaks and failed assertions of `wavetrap.h`, and `abort` in a GCC program.

use wavetrap_checks::{Cause, Occurrence};
use wavetrap_machine::{At, Flow, Wave, lanes_of};
use wavetrap_model::FindingKind;
use wavetrap_print::Action;

use super::{PrintObserver, active_lanes};
use crate::printing::{MarkerStop, Value};

impl PrintObserver {
    pub fn marker_stop(&self, pc: u64, wave: &Wave) -> Option<MarkerStop> {
        let marker = self.markers.get(&pc)?;
        let active = Some(active_lanes(marker, wave)).filter(|&lanes| lanes != 0)?;
        match marker.action {
            Action::Print { .. } => None,
            Action::Break => {
                let is_due = self.has_breaks && !self.device.system.print_record.lock().shown_breaks.contains(&pc);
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
            self.device.system.findings.record(cause, occurrence, |finding, _, _| {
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
    pub fn copies_of_break(&self, pc: u64) -> impl Iterator<Item = u64> {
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
        self.device.system.findings.record(
            Cause { kind: FindingKind::Trap, pc, detail: 0 },
            occurrence,
            |finding, _, _| {
                finding.message = "the program called `abort`".into();
                finding.location = self.locate(pc, callers);
            },
        )
    }
}

/// What stands in the parentheses, if the line has exactly one whole `wavetrap_assert`.
fn condition_in(line: &str) -> Option<&str> {
    let [_, call] = line.split("wavetrap_assert").collect::<Vec<_>>()[..] else { return None };
    let rest = call.trim_start().strip_prefix('(')?;
    let mut depth = 1;
    let end = rest.find(|character| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        depth == 0
    })?;
    Some(rest[..end].trim())
}
