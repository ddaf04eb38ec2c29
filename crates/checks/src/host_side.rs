//! What the host does between dispatches, as far as the checks must know: it copies, fills and waits.

use std::ops::Range;
use std::sync::Arc;

use wavetrap_machine::Allocation;

use crate::checkers::races::{self, Tasks};
use crate::checkers::{Check, uninit};
use crate::findings::Findings;
use crate::ledger::Ledger;
use crate::runs::Run;
use crate::selection::Checks;
use crate::timeline::{Stream, Timeline};

impl Ledger {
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
            let allocation = findings.locator.memory.find(start)?;
            (bytes > 0 && allocation.contains(start, bytes)).then(|| (allocation, Run { start, end: start + bytes }))
        };
        let target = find(target);
        let source = source.and_then(find);
        // Other tasks are ordered through this one, whether or not it is checked.
        let turn = Tasks::of(self).begin(&self.shadows, Some(stream), None);
        if checks.has(Check::Races) {
            races::copy(findings, self, &turn, target.as_ref(), source.as_ref());
        }
        if checks.has(Check::Uninit) {
            uninit::copy(findings, &self.shadows, target.as_ref(), source.as_ref());
        }
    }

    /// Every task that is yet to begin will be ordered after `settled`, and every running one is.
    pub fn retire(&self, settled: &Timeline, host: &mut Stream) {
        Tasks::of(self).retire(settled, host);
    }

    /// Takes the streams out of a timeline for which it names only retired tasks.
    pub fn trim(&self, timeline: &mut Timeline) {
        Tasks::of(self).trim(timeline);
    }

    /// The ranges in this part of an allocation that are unwritten, or hold a result computed from such. All are offsets.
    pub fn undefined(&self, allocation: &Arc<Allocation>, part: Range<u64>) -> Vec<[u64; 2]> {
        uninit::undefined(&self.shadows, allocation, part)
    }

    /// The same without the results, which have findings of their own.
    pub fn unwritten(&self, allocation: &Arc<Allocation>, part: Range<u64>) -> Vec<[u64; 2]> {
        uninit::never_written(&self.shadows, allocation, part)
    }

    /// Takes such a range back into an allocation that otherwise counts as written.
    pub fn mark_unwritten(&self, allocation: &Arc<Allocation>, range: [u64; 2]) {
        uninit::mark_unwritten(&self.shadows, allocation, range);
    }
}
