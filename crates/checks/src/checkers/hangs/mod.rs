//! Proves that a dispatch will never end, and says who waits for what. It needs no time-out.
//!
//! # Terms
//!
//! - An *orbit* is what a wave has done since it was at some instruction. It is *closed* once the wave is back there and
//!   bound to repeat itself: nothing that differs reaches a branch or an address.
//! - The *polls* of a closed orbit are the reads of shared memory that it trusts to give the same each time.
//! - A work-group is *stuck* if each of its waves is in a closed orbit, or waits at a barrier that such a wave never reaches.
//! - A recording is *spoiled* once some wave has changed much memory, or has run long without closing an orbit.
//!
//! # The algorithm
//!
//! Nothing is recorded while work-groups keep finishing. When they stop, the crate's `hang_search` has each worker's
//! `recorder` follow the orbits, and looks at them whenever the execution pauses:
//!
//! 1. If the recording is spoiled, or a wave changes what some orbit polls, the kernel is only busy. The search rests,
//!    for longer each time.
//! 2. A stuck work-group that polls no global memory will never end, whatever the others do.
//! 3. Otherwise all resident work-groups must be stuck, no further one may fit, and the host must be unable to help.
//!    Meanwhile what they poll must stay as it is, which `polled` watches.
//!
//! `orbit` closes orbits, `proof` takes these steps, and `report` words the finding. To find a loop of unknown length, an
//! orbit that does not close starts again with a *window* of twice as many instructions, as in Brent's cycle detection.

mod orbit;
pub mod polled;
pub mod proof;
mod recorder;
pub mod report;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use wavetrap_machine::{Access, At, Flow, Instructions, Interest};
use wavetrap_model::Related;

pub use recorder::Recorder;

use crate::checker::{Checker, State};
use crate::context::Context;
use crate::rccl::is_rccl;
use crate::runs::LazyRuns;
use crate::timeline::Stream;

/// Whether anything outside the dispatch can still change memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Host {
    #[default]
    Absent,
    /// It waits for the device, where every other dispatch waits too.
    Blocked,
    /// The same, but the finding is for another GPU or process to make, or must wait for what another has to tell.
    BlockedBehind,
    /// The same, and the finding of another GPU or process has told of this dispatch's wait.
    Deadlocked,
    Busy,
}

impl Host {
    pub fn is_blocked(self) -> bool {
        matches!(self, Host::Blocked | Host::BlockedBehind)
    }
}

/// What the other GPUs and processes do while the host is [`Host::Blocked`].
#[derive(Default)]
pub struct Others {
    /// For each of their dispatches, where it waits and for what.
    pub waits: Vec<Related>,
    /// About those that run nothing.
    pub notes: Vec<String>,
}

pub struct Hangs {
    is_recording: AtomicBool,
    is_spoiled: AtomicBool,
    /// It is RCCL's kernel, whose waits count their rounds only to look at a flag for aborting now and then.
    counts_rounds: bool,
}

impl Hangs {
    pub fn is_recording(&self) -> bool {
        self.is_recording.load(Relaxed)
    }

    pub fn is_spoiled(&self) -> bool {
        self.is_spoiled.load(Relaxed)
    }

    /// This changes its interest. The recorders must be cleared too.
    pub fn set_recording(&self, is_recording: bool) {
        self.is_recording.store(is_recording, Relaxed);
        self.is_spoiled.store(false, Relaxed);
    }

    fn spoil_if(&self, is_spoiled: bool) {
        self.is_spoiled.fetch_or(is_spoiled, Relaxed);
    }
}

impl Checker for Hangs {
    const NAME: &str = "hangs";
    type Worker = Recorder;
    type Group = ();
    type Wave = ();
    type Summary = ();
    type StretchSummary = ();

    fn new(context: &Arc<Context>, _: Option<&mut Stream>) -> Hangs {
        let counts_rounds = is_rccl(&context.dispatch);
        Hangs { is_recording: AtomicBool::new(false), is_spoiled: AtomicBool::new(false), counts_rounds }
    }

    fn interest(&self, _: bool) -> Interest {
        if self.is_recording() {
            Interest { instructions: Instructions::All, accesses: true, ..Interest::default() }
        } else {
            Interest::default()
        }
    }

    fn passes_instruction(&self, _: &Recorder, _: &(), _: &(), _: u64) -> bool {
        self.is_spoiled()
    }

    #[inline(always)]
    fn instruction(&self, state: State<Self>, at: At, _: &()) -> Flow {
        if !self.is_spoiled() {
            state.worker.instruction(self, at);
        }
        Flow::Continue
    }

    fn passes_access(&self, _: State<Self>, _: At, _: &Access, _: &mut LazyRuns) -> bool {
        self.is_spoiled()
    }

    #[inline(always)]
    fn access(&self, state: State<Self>, at: At, access: &Access, _: &mut LazyRuns) -> Flow {
        state.worker.access(at, access);
        Flow::Continue
    }
}
