//! Registers that are read or overwritten while their load is in flight.
//!
//! A wave keeps its pending loads in a list, and their registers in a small bit set. Most instructions miss that set,
//! and cost one test. Loads to LDS have no register, so the LDS shadow of `races` follows them. A large
//! dispatch is not followed at all if its code shows that no path lacks a wait (`paths`).

mod loads;
mod paths;
mod stretch;

use std::collections::VecDeque;
use std::sync::Arc;

use wavetrap_isa::op::{Control, Counter, Op, Routing, Space, Use};
use wavetrap_machine::{Access, AddressSpace, Allocation, At, Flow, Interest, Offer, Site, Stretch, Wave};
use wavetrap_model::FindingKind;

pub use loads::EarlyUse;
use loads::{Filter, first_clash, shared_register};
pub use paths::{End, FlatAccesses, InFlight, Meeting, WaitPaths};
use stretch::StretchUses;

use crate::checker::{Checker, State, everything_if};
use crate::code::{Place, repays_analysis};
use crate::context::Context;
use crate::findings::Cause;
use crate::flight::{self, Flight};
use crate::runs::LazyRuns;
use crate::timeline::Stream;

/// A wave that never waits would otherwise make the list, and each search of it, grow without end.
const MOST_PENDING: usize = 128;

pub struct Waits {
    context: Arc<Context>,
    follows_waves: bool,
}

impl Checker for Waits {
    const NAME: &str = "waits";
    type Worker = ();
    type Group = ();
    type Wave = Pending;
    type Summary = UsedRegisters;
    type StretchSummary = StretchUses;

    fn new(context: &Arc<Context>, _: Option<&mut Stream>) -> Waits {
        let prove = |kernel: &Place| paths::waits_for_all_loads(&kernel.function);
        let is_proved =
            || repays_analysis(&context.dispatch) && context.ask(context.dispatch.kernel.entry(), false, prove);
        Waits { context: context.clone(), follows_waves: context.is_on(Waits::NAME) && !is_proved() }
    }

    fn interest(&self, is_sampled: bool) -> Interest {
        everything_if(is_sampled && self.follows_waves)
    }

    fn summarize(site: &Site, _: &Wave) -> UsedRegisters {
        UsedRegisters { touched: Filter::of(uses_of(site)), written: Filter::of(&site.effects.writes) }
    }

    fn summarize_stretch(stretch: &Stretch, _: &Wave) -> StretchUses {
        StretchUses::of(stretch)
    }

    fn start_wave(&self, pending: &mut Pending, _: &Wave) {
        pending.clear();
    }

    #[inline(always)]
    fn passes_stretch(&self, state: State<Self>, offer: &Offer, uses: &StretchUses) -> bool {
        uses.spare(state.wave, offer, state.common.flight)
    }

    fn ignores_loads_from(&self, _: &Arc<Allocation>) -> bool {
        true
    }

    #[inline(always)]
    fn passes_loads(&self, _: State<Self>, _: &Offer, _: &StretchUses, _: &mut LazyRuns) -> bool {
        true
    }

    #[inline(always)]
    fn skip_stretch(&self, state: State<Self>, offer: &Offer, uses: &StretchUses) {
        uses.apply(state.wave, offer.exec, state.common.flight);
    }

    #[inline(always)]
    fn passes_instruction(&self, _: &(), pending: &Pending, used: &UsedRegisters, _: u64) -> bool {
        !pending.filter.meets(&used.touched)
    }

    #[inline(always)]
    fn instruction(&self, state: State<Self>, at: At, used: &UsedRegisters) -> Flow {
        let may_clash = state.wave.filter.meets(&used.touched);
        if may_clash { state.wave.check(&self.context, at, state.common.flight) } else { Flow::Continue }
    }

    #[inline(always)]
    fn issued(&self, state: State<Self>, at: At, used: &UsedRegisters, queues: u8) {
        let queues = if is_flat(at.site) { 0 } else { queues };
        if let Some(load) = Load::of(at.site, used.written, queues, state.common.flight) {
            state.wave.add(Load { lanes: Lanes::of(at.site).under(at.wave.exec()), ..load });
        }
    }

    #[inline(always)]
    fn order(&self, state: State<Self>, _: At, control: Control) -> Flow {
        if let Control::Wait(_) = control {
            state.wave.forget_landed(state.common.flight);
        }
        Flow::Continue
    }

    #[inline(always)]
    fn passes_access(&self, _: State<Self>, at: At, _: &Access, _: &mut LazyRuns) -> bool {
        !is_flat(at.site)
    }

    fn access(&self, state: State<Self>, at: At, access: &Access, _: &mut LazyRuns) -> Flow {
        state.wave.flat_access(&self.context, at, access, state.common.flight)
    }
}

fn uses_of(site: &Site) -> impl Iterator<Item = &Use> {
    site.effects.reads.iter().chain(&site.effects.writes)
}

#[inline(always)]
fn is_flat(site: &Site) -> bool {
    matches!(site.op, Op::Memory(op) if op.space == Space::Flat)
}

/// A flat access may be in either of its queues, so it is never taken to land after another load.
fn sure_queues(site: &Site) -> u8 {
    if is_flat(site) { 0 } else { flight::queues(site) }
}

/// Of one instruction.
#[derive(Default)]
pub struct UsedRegisters {
    touched: Filter,
    written: Filter,
}

/// Which lanes a load writes.
#[derive(Clone, Copy)]
enum Lanes {
    All,
    Active,
    AllIfAnyIsActive,
}

impl Lanes {
    fn of(site: &Site) -> Lanes {
        match site.effects.routing {
            Routing::Scalar => Lanes::All,
            _ if site.instruction.target.loads_disturb_inactive_lanes() => Lanes::AllIfAnyIsActive,
            _ => Lanes::Active,
        }
    }

    #[inline(always)]
    fn under(self, exec: u64) -> u64 {
        match self {
            Lanes::Active => exec,
            Lanes::AllIfAnyIsActive if exec == 0 => 0,
            _ => !0,
        }
    }
}

#[derive(Clone, Copy)]
struct Load {
    pc: u64,
    destination: Use,
    filter: Filter,
    lanes: u64,
    /// By counter; 0 where it needs no wait. A flat load needs only those of the memories that it touches.
    tickets: [u32; 4],
    /// Those that it had tickets for when it was issued.
    queues: u8,
}

impl Load {
    /// In all lanes, of an instruction that has just joined `queues`.
    #[inline(always)]
    fn of(site: &Site, written: Filter, queues: u8, flight: &Flight) -> Option<Load> {
        let &destination = site.effects.writes.first()?;
        let tickets = Counter::ALL.map(|it| if queues >> it as u8 & 1 != 0 { flight.newest(it) } else { 0 });
        Some(Load { pc: site.pc, destination, filter: written, lanes: !0, tickets, queues })
    }

    /// The instruction is about to join `queues`.
    fn clash(&self, site: &Site, exec: u64, queues: u8, flight: &Flight) -> Option<EarlyUse> {
        let lanes = if site.effects.routing == Routing::PerLane { exec } else { !0 };
        let clash =
            first_clash(&self.destination, self.missing(flight), &site.effects, queues, site.instruction.target);
        clash.filter(|_| lanes & self.lanes != 0)
    }

    #[inline(always)]
    fn has_landed(&self, flight: &Flight) -> bool {
        Counter::ALL
            .iter()
            .fold(true, |all, &counter| all & (self.tickets[counter as usize] <= flight.settled(counter)))
    }

    #[inline(always)]
    fn missing(&self, flight: &Flight) -> impl Iterator<Item = Counter> + Clone {
        Counter::ALL.into_iter().filter(move |&counter| self.tickets[counter as usize] > flight.settled(counter))
    }
}

/// Of one wave.
#[derive(Default)]
pub struct Pending {
    filter: Filter,
    /// Oldest first.
    loads: VecDeque<Load>,
    /// Some share a bit of the filter, and some may land before older ones.
    has_overlap: bool,
    is_out_of_order: bool,
    last_queues: u8,
}

impl Pending {
    #[inline(always)]
    fn clear(&mut self) {
        self.filter = Filter::default();
        self.loads.clear();
        self.has_overlap = false;
        self.is_out_of_order = false;
    }

    #[inline(always)]
    fn add(&mut self, load: Load) {
        if self.loads.len() == MOST_PENDING {
            self.loads.pop_front();
            self.has_overlap = true;
        }
        self.is_out_of_order |= load.queues == 0 || !self.loads.is_empty() && self.last_queues != load.queues;
        self.last_queues = load.queues;
        self.has_overlap |= self.filter.meets(&load.filter);
        self.filter.add(&load.filter);
        self.loads.push_back(load);
    }

    /// Only now is it known which memory these lanes of a flat load touch, and so which queue they are in.
    fn flat_access(&mut self, context: &Context, at: At, access: &Access, flight: &Flight) -> Flow {
        let counter = if access.space == AddressSpace::Lds { Counter::Lds } else { Counter::VectorLoad };
        let Some((own, earlier)) =
            self.loads.make_contiguous().split_last_mut().filter(|(load, _)| load.pc == at.site.pc)
        else {
            return Flow::Continue;
        };
        own.tickets[counter as usize] = flight.newest(counter);
        let mut flow = Flow::Continue;
        for load in earlier {
            let Some(register) = shared_register(&load.destination, &own.destination) else { continue };
            if access.lanes & load.lanes != 0 && load.missing(flight).any(|other| other != counter) {
                flow = flow.max(report(
                    context,
                    at,
                    load,
                    EarlyUse { register, is_read: false, is_scalar: false },
                    flight,
                ));
                load.lanes = 0;
            }
        }
        flow
    }

    #[inline(always)]
    fn forget_landed(&mut self, flight: &Flight) {
        while let Some(landed) = self.loads.pop_front_if(|load| load.has_landed(flight)) {
            self.filter.remove(&landed.filter);
        }
        if self.loads.is_empty() {
            self.clear();
        } else if self.has_overlap || self.is_out_of_order {
            self.forget_any_landed(flight);
        }
    }

    #[inline(never)]
    fn forget_any_landed(&mut self, flight: &Flight) {
        self.loads.retain(|load| !load.has_landed(flight));
        self.filter = Filter::default();
        self.has_overlap = false;
        for load in &self.loads {
            self.has_overlap |= self.filter.meets(&load.filter);
            self.filter.add(&load.filter);
        }
    }

    /// Before the instruction is in flight itself.
    #[inline(never)]
    fn check(&mut self, context: &Context, at: At, flight: &Flight) -> Flow {
        let queues = flight::queues(at.site);
        let mut flow = Flow::Continue;
        for load in &mut self.loads {
            if let Some(early) = load.clash(at.site, at.wave.exec(), queues, flight) {
                flow = flow.max(report(context, at, load, early, flight));
                // One wait mends all later uses, so they are not reported.
                load.lanes = 0;
            }
        }
        flow
    }
}

#[cold]
fn report(context: &Context, at: At, load: &Load, early: EarlyUse, flight: &Flight) -> Flow {
    let cause = Cause { kind: FindingKind::MissingWait, pc: at.site.pc, detail: 0 };
    context.findings.record(cause, context.occurrence(at, None), |finding, _, is_example| {
        if is_example {
            let wait = |counter| flight.wait_for(counter, load.tickets[counter as usize], at.site.instruction.target);
            let waits: Vec<_> = load.missing(flight).map(wait).collect();
            early.describe(finding, &waits, context.location(load.pc));
        }
    })
}
