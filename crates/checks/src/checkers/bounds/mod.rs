//! Accesses outside their allocation, LDS, stack or variable.
//!
//! The machine finds most of them, and `strays` explains those. This check decides which accesses past LDS count
//! (`past_lds`), and looks for overruns within the one allocation that holds all device variables (`variables`).

mod past_lds;
mod variables;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use wavetrap_machine::{Access, AddressSpace, Allocation, AllocationKind, At, Flow, Interest, Offer, Stray};

pub use past_lds::{HeldReads, is_meant_to_miss};
use variables::{Bases, Variables};

use crate::checker::{Checker, State};
use crate::context::Context;
use crate::policy::Rule;
use crate::runs::LazyRuns;
use crate::strays;
use crate::timeline::Stream;

/// The strict form: every access past LDS, also a read whose value is thrown away.
pub const LDS_OVERREADS: &str = "lds-overreads";

/// A kernel that reads zeros where it expects data may never end.
const MOST_STRAYS: u64 = 250_000;

pub struct Bounds {
    context: Arc<Context>,
    is_strict: bool,
    strays: AtomicU64,
    variables: Option<Variables>,
}

impl Bounds {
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
    type Worker = Bases;
    type Group = ();
    type Wave = ();
    type Summary = ();
    type StretchSummary = ();

    fn new(context: &Arc<Context>, _: Option<&mut Stream>) -> Bounds {
        let variables = context.is_on(Bounds::NAME).then(|| Variables::of(&context.dispatch.kernel.program)).flatten();
        Bounds {
            context: context.clone(),
            is_strict: context.is_on(LDS_OVERREADS),
            strays: AtomicU64::new(0),
            variables,
        }
    }

    fn interest(&self, _: bool) -> Interest {
        Interest { accesses: self.variables.is_some(), ..Interest::default() }
    }

    fn ignores_loads_from(&self, memory: &Arc<Allocation>) -> bool {
        has_no_variables(Some(memory))
    }

    #[inline(always)]
    fn passes_loads(&self, state: State<Self>, offer: &Offer, _: &(), _: &mut LazyRuns) -> bool {
        let Some(variables) = &self.variables else { return true };
        let regions = offer.regions_unless(|_, memory| has_no_variables(memory));
        offer.all_loads(regions, |_, at, access| variables.overrun(&self.context, at, access, state.worker).is_none())
    }

    #[inline(always)]
    fn passes_access(&self, _: State<Self>, _: At, access: &Access, _: &mut LazyRuns) -> bool {
        has_no_variables(access.allocation)
    }

    fn access(&self, state: State<Self>, at: At, access: &Access, _: &mut LazyRuns) -> Flow {
        self.variables
            .as_ref()
            .map_or(Flow::Continue, |variables| variables.check(&self.context, at, access, state.worker))
    }

    fn stray(&self, at: At, stray: &Stray) -> Flow {
        if stray.space == AddressSpace::Lds && !self.is_strict && is_meant_to_miss(&self.context, at, stray) {
            self.context.excuse(Rule::LdsSwitchedOff);
            return Flow::Continue;
        }
        let flow = strays::report(&self.context, at.group, at.wave, at.site.pc, stray);
        if self.strays.fetch_add(1, Relaxed) >= MOST_STRAYS { Flow::Stop } else { flow }
    }
}
