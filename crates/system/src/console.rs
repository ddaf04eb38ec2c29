//! How a dispatch tells its caller what is happening.

use std::time::Duration;

use wavetrap_checks::{Host, Others};
use wavetrap_model::{Related, Snapshot};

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
    fn stopped(&mut self, _snapshot: &Snapshot) {}

    /// Called a few times a second. Gives false to interrupt the dispatch.
    fn progress(&mut self, _progress: Progress) -> bool {
        true
    }

    /// Decides whether waves that all poll global memory can still be helped. `is_waiting`: only help can end this dispatch.
    /// `wait` then says where it waits, and for what.
    fn host(&self, _is_waiting: bool, _wait: Option<&Related>) -> (Host, Others) {
        (Host::Absent, Others::default())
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
