//! What a host program tells the device besides its dispatches, so that the checkers know order and content.

use std::sync::Arc;

use wavetrap_checks::{HostTrace, Stream};
use wavetrap_emulator::{Allocation, Dispatch};

use crate::{Console, Device, Error, Job, Outcome};

impl Device {
    /// As [`Device::run`], for a dispatch that is ordered only after what `stream` has done and waited for.
    pub fn run_on(
        self: &Arc<Self>,
        stream: &mut Stream,
        dispatch: Dispatch,
        console: &mut dyn Console,
    ) -> Result<Outcome, Error> {
        let mut job = Job::on(self, Some(stream), dispatch, |_| Vec::new())?;
        let outcome = job.run(console);
        job.finish();
        outcome
    }

    /// To be called before the copy's completion is signalled. Either address may be in the host's own memory.
    pub fn copied(&self, stream: &mut Stream, target: u64, source: u64, bytes: u64) {
        self.ledger.copy(&self.findings, self.options.checks, stream, target, Some(source), bytes);
    }

    pub fn filled(&self, stream: &mut Stream, target: u64, bytes: u64) {
        self.ledger.copy(&self.findings, self.options.checks, stream, target, None, bytes);
    }

    /// `event` is `allocated` or `freed`. The trace is called only for a finding about this allocation.
    pub fn note_host_stack(&self, allocation: &Arc<Allocation>, event: &'static str, trace: HostTrace) {
        self.findings.note_host_stack(allocation, event, trace);
    }
}
