//! The trait that each check implements.
//!
//! To add a check, write a module in `checkers` with a type that implements [`Checker`], list it in `checkers/mod.rs`,
//! and describe it in `docs/checks`. `checkers/barriers.rs` is the shortest example.
//!
//! Nearly all that a wave does is harmless, so each frequent event has two methods:
//!
//! | Event | Guard | Slow path |
//! |---|---|---|
//! | A stretch of instructions | [`Checker::passes_stretch`] | Its instructions, one by one |
//! | The loads in a stretch of compiled code | [`Checker::passes_loads`] | The same |
//! | An instruction | [`Checker::passes_instruction`] | [`Checker::instruction`] |
//! | An access | [`Checker::passes_access`] | [`Checker::access`] |
//!
//! A *guard* is cheap, and never reports. It works on a *summary*, which is plain data that is worked out once for an
//! instruction or a stretch, or on the shape of an access. If it gives true, the event is dealt with. Otherwise it has
//! changed nothing, and the *slow path* takes the event apart and explains what is wrong, if anything is. Compiled code
//! calls only guards, and leaves to the interpreter when one fails.

use std::cell::Cell;
use std::sync::Arc;

use wavetrap_isa::op::Control;
use wavetrap_machine::{
    Access, Allocation, At, Flow, Group, Instructions, Interest, Offer, Site, Stray, Stretch, Wave,
};

use crate::context::Context;
use crate::flight::Flight;
use crate::overruns::Overrun;
use crate::runs::LazyRuns;
use crate::timeline::Stream;

/// One check of one dispatch. All workers share the value itself, and keep what changes in the associated types.
#[allow(unused_variables)]
pub trait Checker: Send + Sync + Sized {
    /// As `--check` takes it.
    const NAME: &'static str;

    /// What it keeps for each worker thread, each resident work-group and each of their waves. The last two are used
    /// again for later work-groups, so [`Checker::start_group`] and [`Checker::start_wave`] must reset them.
    type Worker: Default + Send;
    type Group: Default + Send;
    type Wave: Default + Send;
    /// These two are kept for later dispatches of the kernel.
    type Summary: Default + Send + Sync;
    type StretchSummary: Default + Send + Sync;

    /// Every check is made for every dispatch. One that is off has no [`Checker::interest`].
    fn new(context: &Arc<Context>, stream: Option<&mut Stream>) -> Self;

    /// What it wants to hear of a work-group that `--sample-groups` has chosen, or has not. With instructions come
    /// the starts, barriers and ends of waves.
    fn interest(&self, is_sampled: bool) -> Interest;

    fn summarize(site: &Site, wave: &Wave) -> Self::Summary {
        Default::default()
    }

    fn summarize_stretch(stretch: &Stretch, wave: &Wave) -> Self::StretchSummary {
        Default::default()
    }

    fn start_group(&self, worker: &mut Self::Worker, own: &mut Self::Group, group: &Group, waves: &[Wave]) {}

    fn start_wave(&self, own: &mut Self::Wave, wave: &Wave) {}

    /// This guard changes nothing, since another check may yet want the instructions one by one.
    fn passes_stretch(&self, state: State<Self>, offer: &Offer, summary: &Self::StretchSummary) -> bool {
        true
    }

    /// Whether plain loads from this memory mean nothing to it, for the rest of the dispatch. If all checks agree,
    /// [`Checker::passes_loads`] is not asked about them.
    fn ignores_loads_from(&self, memory: &Arc<Allocation>) -> bool {
        false
    }

    /// For the same reason as above, this one changes only what does no harm when the loads are announced once more.
    fn passes_loads(
        &self,
        mut state: State<Self>,
        offer: &Offer,
        _: &Self::StretchSummary,
        runs: &mut LazyRuns,
    ) -> bool {
        offer.all_loads(!offer.ignored.get(), |_, at, access| {
            self.passes_access(state.reborrow(), at, access, runs.forget())
        })
    }

    /// The stretch has passed all guards, and runs unseen. The wave's [`Flight`] shows its effect already. A loop of
    /// arithmetic is not offered again in each round, as [`Stretch::last_acceptance`] explains.
    fn skip_stretch(&self, state: State<Self>, offer: &Offer, summary: &Self::StretchSummary) {}

    /// Asked only of an instruction that works on registers alone. It changes nothing either.
    fn passes_instruction(&self, worker: &Self::Worker, wave: &Self::Wave, summary: &Self::Summary, exec: u64) -> bool {
        true
    }

    /// Before the instruction is in flight. Those that [`Checker::order`] gets come here only under
    /// [`Instructions::All`].
    fn instruction(&self, state: State<Self>, at: At, summary: &Self::Summary) -> Flow {
        Flow::Continue
    }

    /// The instruction has joined these queues of the wave's [`Flight`].
    fn issued(&self, state: State<Self>, at: At, summary: &Self::Summary, queues: u8) {}

    /// A barrier, a cache control or a wait. Of those in a skipped stretch, only invalidations for the device come here.
    /// The wave's [`Flight`] shows its effect already.
    fn order(&self, state: State<Self>, at: At, control: Control) -> Flow {
        Flow::Continue
    }

    fn passes_access(&self, state: State<Self>, at: At, access: &Access, runs: &mut LazyRuns) -> bool {
        false
    }

    fn access(&self, state: State<Self>, at: At, access: &Access, runs: &mut LazyRuns) -> Flow {
        Flow::Continue
    }

    /// Asked after [`Checker::access`]: the lanes that have missed their buffer, and hit another only by chance. The checks
    /// that follow do not get them, so that one cause gives one finding.
    #[inline(always)]
    fn lost_lanes(&self, at: At, access: &Access) -> u64 {
        0
    }

    /// Asked after [`Checker::access`] too: the lanes that have left their array. They are lost in the same way.
    #[inline(always)]
    fn overrun(&self, state: State<Self>, at: At, access: &Access) -> Option<Overrun> {
        None
    }

    /// Gives true to take over such an access. Otherwise it is reported at once.
    fn adopts_overrun(&self, state: State<Self>, at: At, access: &Access, overrun: &Overrun) -> bool {
        false
    }

    /// As [`Observer::unequal_copies`](wavetrap_machine::Observer::unequal_copies).
    fn unequal_copies(&self, state: State<Self>, at: At) {}

    /// Gives true to take over an access that is out of bounds. No check then gets [`Checker::stray`] for it.
    fn adopts_stray(&self, state: State<Self>, at: At, stray: &Stray) -> bool {
        false
    }

    /// Comes whatever the check's interest is.
    fn stray(&self, at: At, stray: &Stray) -> Flow {
        Flow::Continue
    }

    /// Every live wave of the work-group has arrived.
    fn release_barrier(&self, worker: &mut Self::Worker, own: &mut Self::Group, group: &Group) {}

    fn end_wave(&self, state: State<Self>, wave: &Wave, group: &Group) {}
}

/// What is kept about the wave that an event comes from.
pub struct State<'a, C: Checker> {
    pub worker: &'a mut C::Worker,
    pub group: &'a mut C::Group,
    pub wave: &'a mut C::Wave,
    pub common: Common<'a>,
}

impl<C: Checker> State<'_, C> {
    #[inline(always)]
    pub fn reborrow(&mut self) -> State<'_, C> {
        State { worker: self.worker, group: self.group, wave: self.wave, common: self.common }
    }
}

/// The part of that which all checks see.
#[derive(Clone, Copy)]
pub struct Common<'a> {
    pub flight: &'a Flight,
    pub is_sampled: bool,
    /// Whether the wave's work-group has had a race.
    pub has_raced: &'a Cell<bool>,
}

/// The usual interest: all that a wave does, or nothing.
pub fn everything_if(is_wanted: bool) -> Interest {
    let instructions = if is_wanted { Instructions::Effective } else { Instructions::None };
    Interest { instructions, accesses: is_wanted, ..Interest::default() }
}
