//! Accesses outside their allocation, LDS, stack or variable.
//!
//! The machine finds most of them, and `strays` explains those. This check decides which accesses past LDS count
//! (`past_lds`). It also looks for what the machine cannot see: overruns within the one allocation that holds all device
//! variables (`variables`), accesses that leave a tensor for its gaps or for another tensor (`views`), and those that leave
//! an array in LDS or on the stack (`arrays`).

mod arrays;
mod past_lds;
mod variables;
mod views;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use wavetrap_machine::{
    Access, AddressSpace, Allocation, AllocationKind, At, Flow, Interest, Offer, Stray, Stretch, Wave,
};

pub use arrays::RegisterArrays;
use arrays::{Aims, Arrays, Homes};
pub use past_lds::{HeldReads, Miss, is_meant_to_miss};
use variables::{Bases, Variables};
use views::{Approvals, Views};

use crate::checker::{Checker, State};
use crate::context::Context;
use crate::overruns::Overrun;
use crate::policy::Rule;
use crate::runs::LazyRuns;
use crate::seen_loads::scattered_regions;
use crate::strays;
use crate::timeline::Stream;

/// The strict form: every access past LDS or past an array in it, also a read whose value is thrown away.
pub const LDS_OVERREADS: &str = "lds-overreads";
/// Another: buffers lie across a multiple of 4 GiB, so that an address whose carry was dropped misses them.
pub const LOST_CARRIES: &str = "lost-carries";

/// A kernel that reads zeros where it expects data may never end.
const MOST_STRAYS: u64 = 250_000;

pub struct Bounds {
    context: Arc<Context>,
    is_on: bool,
    is_strict: bool,
    strays: AtomicU64,
    variables: Option<Variables>,
    views: Option<Views>,
    arrays: Option<Arrays>,
}

#[derive(Default)]
pub struct Worker {
    bases: Bases,
    approvals: Approvals,
    aims: Aims,
}

impl Bounds {
    /// Whether a read past an array matters is known only in a work-group whose values are followed.
    #[inline(always)]
    fn arrays_if(&self, is_sampled: bool) -> Option<&Arrays> {
        self.arrays.as_ref().filter(|_| is_sampled)
    }

    pub fn reason_to_give_up(&self) -> Option<String> {
        let reason = || format!("the kernel was stopped after {MOST_STRAYS} instructions that went out of bounds");
        (self.strays.load(Relaxed) > MOST_STRAYS).then(reason)
    }
}

#[inline(always)]
fn has_no_variables(memory: Option<&Arc<Allocation>>) -> bool {
    memory.is_none_or(|memory| memory.purpose.kind != AllocationKind::Code)
}

impl Checker for Bounds {
    const NAME: &str = "bounds";
    type Worker = Worker;
    type Group = Homes;
    type Wave = ();
    type Summary = ();
    /// Its [`scattered_regions`].
    type StretchSummary = u32;

    fn new(context: &Arc<Context>, _: Option<&mut Stream>) -> Bounds {
        let is_on = context.is_on(Bounds::NAME);
        Bounds {
            context: context.clone(),
            is_on,
            is_strict: context.is_on(LDS_OVERREADS),
            strays: AtomicU64::new(0),
            variables: is_on.then(|| Variables::of(&context.dispatch.kernel.program)).flatten(),
            views: is_on.then(|| Views::of(context)).flatten(),
            arrays: is_on.then(|| Arrays::of(context)).flatten(),
        }
    }

    fn interest(&self, is_sampled: bool) -> Interest {
        let accesses = self.variables.is_some() || self.views.is_some() || self.arrays_if(is_sampled).is_some();
        Interest { accesses, ..Interest::default() }
    }

    fn summarize_stretch(stretch: &Stretch, _: &Wave) -> u32 {
        scattered_regions(stretch)
    }

    fn ignores_loads_from(&self, memory: &Arc<Allocation>) -> bool {
        has_no_variables(Some(memory)) && self.views.as_ref().is_none_or(|views| !views.lie_in(memory))
    }

    #[inline(always)]
    fn passes_loads(&self, state: State<Self>, offer: &Offer, &scattered: &u32, runs: &mut LazyRuns) -> bool {
        let Worker { bases, approvals, aims, .. } = state.worker;
        let arrays = self.arrays_if(state.common.is_sampled);
        if arrays.is_some_and(|arrays| !arrays.pass_loads(&self.context, offer, scattered, aims, state.group)) {
            return false;
        }
        if self.views.as_ref().is_some_and(|views| !views.pass_loads(offer, approvals, runs)) {
            return false;
        }
        let Some(variables) = &self.variables else { return true };
        let regions = offer.regions_unless(|_, memory| has_no_variables(memory));
        offer.all_loads(regions, |_, at, access| variables.overrun(&self.context, at, access, bases).is_none())
    }

    #[inline(always)]
    fn passes_access(&self, state: State<Self>, at: At, access: &Access, runs: &mut LazyRuns) -> bool {
        let arrays = self.arrays_if(state.common.is_sampled);
        if arrays.is_some_and(|arrays| !arrays.passes(&self.context, at, access, &mut state.worker.aims, state.group)) {
            return false;
        }
        let is_in_view = |views: &Views| views.pass(at, access, &mut state.worker.approvals, runs);
        has_no_variables(access.allocation) && self.views.as_ref().is_none_or(is_in_view)
    }

    fn access(&self, state: State<Self>, at: At, access: &Access, _: &mut LazyRuns) -> Flow {
        if let Some(stray) = self.views.as_ref().and_then(|views| views.stray_of(&self.context, at, access)) {
            return self.stray(at, &stray);
        }
        let bases = &mut state.worker.bases;
        self.variables.as_ref().map_or(Flow::Continue, |variables| variables.check(&self.context, at, access, bases))
    }

    fn lost_lanes(&self, at: At, access: &Access) -> u64 {
        self.views.as_ref().map_or(0, |views| views.lanes_in_other_storage(&self.context, at, access))
    }

    fn overrun(&self, state: State<Self>, at: At, access: &Access) -> Option<Overrun> {
        self.arrays_if(state.common.is_sampled)?.overrun(&self.context, at, access, &mut state.worker.aims, state.group)
    }

    fn stray(&self, at: At, stray: &Stray) -> Flow {
        if !self.is_on {
            return Flow::Continue;
        }
        if stray.space == AddressSpace::Lds && !self.is_strict && is_meant_to_miss(&self.context, at, stray) {
            self.context.excuse(Rule::LdsSwitchedOff);
            return Flow::Continue;
        }
        let flow = strays::report(&self.context, at.group, at.wave, at.site.pc, stray);
        if self.strays.fetch_add(1, Relaxed) >= MOST_STRAYS { Flow::Stop } else { flow }
    }
}
