//! The checkers. Each is an observer of the emulator, in a module of its own, and reports to [`Findings`].
//!
//! This crate is internal to wavetrap and has no stable interface.

mod bounds;
mod faults;
mod findings;
mod locator;
mod selection;

use std::sync::Arc;

use wavetrap_emulator::{Dispatch, Observer};

pub use faults::{Unsupported, report_fault};
pub use findings::{Cause, Findings, Occurrence};
pub use locator::Locator;
pub use selection::{Check, Checks};

/// What the checkers of one dispatch share.
pub struct Checkers {
    bounds: Option<Arc<bounds::Shared>>,
}

impl Checkers {
    pub fn new(checks: Checks, findings: &Arc<Findings>, dispatch: &Dispatch) -> Checkers {
        Checkers { bounds: checks.has(Check::Bounds).then(|| bounds::Shared::new(findings, dispatch)) }
    }

    /// The observers for one worker.
    pub fn observers(&self) -> Vec<Box<dyn Observer>> {
        self.bounds.iter().map(|shared| Box::new(bounds::Bounds(shared.clone())) as _).collect()
    }

    /// Why the dispatch should not go on, after a checker has stopped a wave.
    pub fn reason_to_give_up(&self) -> Option<String> {
        self.bounds.as_ref()?.reason_to_give_up()
    }
}
