//! Registers that are read or overwritten while their load is in flight.
//!
//! A wave keeps its pending loads in a list, and their registers in a small bit set. Most instructions miss that set,
//! and cost one test. Loads to LDS have no register, so the LDS shadow of `races` follows them.

use std::sync::Arc;

use wavetrap_isa::op::{Control, Counter, Op, Routing, Space, Use};
use wavetrap_machine::{Access, AddressSpace, At, Flow, Interest, Site, Stretch, Wave};
use wavetrap_model::FindingKind;

use crate::checker::{Checker, State, everything_if};
use crate::context::Context;
use crate::findings::Cause;
use crate::flight::{self, Flight};
use crate::registers;
use crate::runs::LazyRuns;
use crate::timeline::Stream;

/// A wave that never waits would otherwise make the list, and each search of it, grow without end.
const MOST_PENDING: usize = 128;
/// The scalar registers from here on are M0, NULL, EXEC and SCC.
const NEVER_LOADED: usize = 124;

pub struct Waits {
    context: Arc<Context>,
}

impl Checker for Waits {
    const NAME: &str = "waits";
    type Worker = ();
    type Group = ();
    type Wave = Pending;
    type Summary = UsedRegisters;
    type StretchSummary = Filter;

    fn new(context: &Arc<Context>, _: Option<&mut Stream>) -> Waits {
        Waits { context: context.clone() }
    }

    fn interest(&self, is_sampled: bool) -> Interest {
        everything_if(is_sampled && self.context.is_on(Waits::NAME))
    }

    fn summarize(site: &Site, _: &Wave) -> UsedRegisters {
        UsedRegisters { touched: Filter::of(uses_of(site)), written: Filter::of(&site.effects.writes) }
    }

    fn summarize_stretch(stretch: &Stretch, _: &Wave) -> Filter {
        Filter::of(stretch.sites().flat_map(uses_of))
    }

    fn start_wave(&self, pending: &mut Pending, _: &Wave) {
        pending.filter = Filter::default();
        pending.loads.clear();
    }

    #[inline(always)]
    fn passes_stretch(&self, pending: &Pending, touched: &Filter, _: u64) -> bool {
        !pending.filter.meets(touched)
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
        state.wave.add(at, used.written, queues, state.common.flight);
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

/// A set of registers that may have false members: one word for the scalar ones, and three for the vector ones.
#[derive(Clone, Copy, Default)]
pub struct Filter([u64; 4]);

impl Filter {
    fn of<'a>(uses: impl IntoIterator<Item = &'a Use>) -> Filter {
        let mut filter = Filter::default();
        for number in uses.into_iter().flat_map(registers::numbers) {
            let (word, bit) = match number {
                _ if registers::is_vector(number) => (1 + number / 64 % 3, number % 64),
                // EXEC, which nearly every instruction reads, must not share a bit with a register that gets loaded.
                NEVER_LOADED.. => (0, 63),
                _ => (0, number % 63),
            };
            filter.0[word] |= 1 << bit;
        }
        filter
    }

    #[inline(always)]
    fn meets(&self, other: &Filter) -> bool {
        let own = &self.0;
        let other = &other.0;
        own[0] & other[0] | own[1] & other[1] | own[2] & other[2] | own[3] & other[3] != 0
    }

    #[inline(always)]
    fn add(&mut self, other: &Filter) {
        for word in 0..4 {
            self.0[word] |= other.0[word];
        }
    }
}

/// Of one instruction.
#[derive(Default)]
pub struct UsedRegisters {
    touched: Filter,
    written: Filter,
}

struct Load {
    pc: u64,
    destination: Use,
    filter: Filter,
    lanes: u64,
    /// By counter; 0 where it needs no wait. A flat load needs only those of the memories that it touches.
    tickets: [u32; 4],
}

impl Load {
    /// The first register that it writes and `usage` names too.
    fn shared_register(&self, usage: &Use) -> Option<usize> {
        let used = registers::numbers(usage);
        let loaded = registers::numbers(&self.destination);
        let first = used.start.max(loaded.start);
        (first < used.end.min(loaded.end) && usage.bits & self.destination.bits != 0).then_some(first)
    }

    #[inline(always)]
    fn missing(&self, flight: &Flight) -> impl Iterator<Item = Counter> {
        Counter::ALL.into_iter().filter(move |&counter| self.tickets[counter as usize] > flight.settled(counter))
    }
}

/// Of one wave.
#[derive(Default)]
pub struct Pending {
    filter: Filter,
    loads: Vec<Load>,
}

impl Pending {
    /// After the instruction has joined `queues`.
    fn add(&mut self, at: At, written: Filter, queues: u8, flight: &Flight) {
        let Some(&destination) = at.site.effects.writes.first() else { return };

        let needs = |counter: Counter| queues >> counter as u8 & 1 != 0 && !is_flat(at.site);
        let tickets = Counter::ALL.map(|counter| if needs(counter) { flight.newest(counter) } else { 0 });
        let lanes = if at.site.effects.routing == Routing::Scalar { !0 } else { at.wave.exec() };
        let lanes = if lanes != 0 && at.site.instruction.target.loads_disturb_inactive_lanes() { !0 } else { lanes };
        if self.loads.len() == MOST_PENDING {
            self.loads.remove(0);
        }
        self.loads.push(Load { pc: at.site.pc, destination, filter: written, lanes, tickets });
        self.filter.add(&written);
    }

    /// Only now is it known which memory these lanes of a flat load touch, and so which queue they are in.
    fn flat_access(&mut self, context: &Context, at: At, access: &Access, flight: &Flight) -> Flow {
        let counter = if access.space == AddressSpace::Lds { Counter::Lds } else { Counter::VectorLoad };
        let Some((own, earlier)) = self.loads.split_last_mut().filter(|(load, _)| load.pc == at.site.pc) else {
            return Flow::Continue;
        };
        own.tickets[counter as usize] = flight.newest(counter);
        let mut flow = Flow::Continue;
        for load in earlier {
            let Some(register) = load.shared_register(&own.destination) else { continue };
            if access.lanes & load.lanes != 0 && load.missing(flight).any(|other| other != counter) {
                flow = flow.max(report(context, at, load, register, false, flight));
                load.lanes = 0;
            }
        }
        flow
    }

    #[inline(always)]
    fn forget_landed(&mut self, flight: &Flight) {
        self.loads.retain(|load| load.missing(flight).next().is_some());
        self.filter = Filter::default();
        self.loads.iter().for_each(|load| self.filter.add(&load.filter));
    }

    /// Before the instruction is in flight itself.
    #[inline(never)]
    fn check(&mut self, context: &Context, at: At, flight: &Flight) -> Flow {
        let queues = flight::queues(at.site);
        let effects = &at.site.effects;
        let lanes = if effects.routing == Routing::PerLane { at.wave.exec() } else { !0 };
        let uses =
            effects.reads.iter().map(|usage| (usage, true)).chain(effects.writes.iter().map(|usage| (usage, false)));
        let mut flow = Flow::Continue;
        for (usage, is_read) in uses {
            for load in &mut self.loads {
                let Some(register) = load.shared_register(usage) else { continue };
                let is_overwritten_later = |counter| !is_read && lands_in_order(at, queues, counter);
                if lanes & load.lanes != 0 && !load.missing(flight).all(is_overwritten_later) {
                    flow = flow.max(report(context, at, load, register, is_read, flight));
                    // One wait mends all later uses, so they are not reported.
                    load.lanes = 0;
                }
            }
        }
        flow
    }
}

/// Whether a load that joins `queues` writes its register after the earlier loads that `counter` counts.
fn lands_in_order(at: At, queues: u8, counter: Counter) -> bool {
    let is_ordered = match counter {
        Counter::Scalar => false,
        // gfx12 counts its loads in order, but may write their registers in any.
        Counter::VectorLoad => at.site.instruction.target.writes_loads_in_order(),
        _ => true,
    };
    is_ordered && queues >> counter as u8 & 1 != 0
}

#[cold]
fn report(context: &Context, at: At, load: &Load, register: usize, is_read: bool, flight: &Flight) -> Flow {
    let cause = Cause { kind: FindingKind::MissingWait, pc: at.site.pc, detail: 0 };
    context.findings.record(cause, context.occurrence(at, None), |finding, _, is_example| {
        if !is_example {
            return;
        }
        let name = registers::name(register);
        let target = at.site.instruction.target;
        let wait = |counter| flight.wait_for(counter, load.tickets[counter as usize], target);
        let waits: Vec<_> = load.missing(flight).map(wait).collect();
        let verb = if is_read { "read" } else { "overwritten" };
        finding.message = format!("{name} is {verb} while its load is in flight: {} is missing", waits.join(" with "));
        finding.related = vec![context.related(format!("{name} is loaded here"), load.pc)];
        let is_scalar = load.tickets[Counter::Scalar as usize] != 0;
        let note = "scalar loads return in any order, so only a count of 0 shows that one has landed";
        finding.notes = is_scalar.then(|| note.into()).into_iter().collect();
    })
}
