//! Registers that are read or overwritten while their load is in flight.
//!
//! A wave keeps its pending loads in a list, and their registers in a small bit set. Most instructions miss that set,
//! and cost one test. Loads to LDS have no register, so the LDS shadow of `races` follows them.

use wavetrap_isa::op::{Counter, Op, Routing, Space, Use};
use wavetrap_machine::{Access, AddressSpace, At, Flow, Site};
use wavetrap_model::FindingKind;

use crate::flight::Flight;
use crate::{Cause, Context, registers};

/// A wave that never waits would otherwise make the list, and each search of it, grow without end.
const MOST_PENDING: usize = 128;

/// A set of registers that may have false members.
#[derive(Clone, Copy, Default)]
pub struct Filter([u64; 4]);

impl Filter {
    fn of<'a>(uses: impl IntoIterator<Item = &'a Use>) -> Filter {
        let mut filter = Filter::default();
        for number in uses.into_iter().flat_map(registers::numbers) {
            let word = if registers::is_vector(number) { 1 + number / 64 % 3 } else { 0 };
            // EXEC, which nearly every instruction reads, must not share a bit with a register that gets loaded.
            filter.0[word] |= 1 << if word == 0 { if number > 123 { 63 } else { number % 63 } } else { number % 64 };
        }
        filter
    }

    #[inline(always)]
    fn meets(&self, other: &Filter) -> bool {
        let (own, other) = (&self.0, &other.0);
        own[0] & other[0] | own[1] & other[1] | own[2] & other[2] | own[3] & other[3] != 0
    }

    #[inline(always)]
    fn add(&mut self, other: &Filter) {
        for word in 0..4 {
            self.0[word] |= other.0[word];
        }
    }
}

/// What is worked out once for an instruction.
#[derive(Clone, Copy)]
pub struct Plan {
    touched: Filter,
    written: Filter,
}

impl Plan {
    pub fn of(site: &Site) -> Plan {
        let effects = &site.effects;
        Plan { touched: Filter::of(effects.reads.iter().chain(&effects.writes)), written: Filter::of(&effects.writes) }
    }

    /// For instructions that load nothing.
    pub fn of_all<'a>(sites: impl Iterator<Item = &'a Site>) -> Plan {
        let uses = sites.flat_map(|site| site.effects.reads.iter().chain(&site.effects.writes));
        Plan { touched: Filter::of(uses), written: Filter::default() }
    }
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
    pub fn reset(&mut self) {
        self.filter = Filter::default();
        self.loads.clear();
    }

    #[inline(always)]
    pub fn may_clash(&self, plan: &Plan) -> bool {
        self.filter.meets(&plan.touched)
    }

    /// After the instruction has joined `queues`.
    pub fn issued(&mut self, at: At, plan: &Plan, queues: u8, flight: &Flight) {
        let Some(&destination) = at.site.effects.writes.first() else { return };
        let is_flat = matches!(at.site.op, Op::Memory(op) if op.space == Space::Flat);
        let needs = |counter: Counter| queues >> counter as u8 & 1 != 0 && !is_flat;
        let tickets = Counter::ALL.map(|counter| if needs(counter) { flight.newest(counter) } else { 0 });
        let lanes = if at.site.effects.routing == Routing::Scalar { !0 } else { at.wave.exec() };
        let lanes = if lanes != 0 && at.site.instruction.target.loads_disturb_inactive_lanes() { !0 } else { lanes };
        if self.loads.len() == MOST_PENDING {
            self.loads.remove(0);
        }
        self.loads.push(Load { pc: at.site.pc, destination, filter: plan.written, lanes, tickets });
        self.filter.add(&plan.written);
    }

    /// Only now is it known which memory these lanes of a flat load touch, and so which queue they are in.
    pub fn flat_access(&mut self, context: &Context, at: At, access: &Access, flight: &Flight) -> Flow {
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

    /// Forgets the loads that have landed.
    #[inline(always)]
    pub fn waited(&mut self, flight: &Flight) {
        self.loads.retain(|load| load.missing(flight).next().is_some());
        self.filter = Filter::default();
        self.loads.iter().for_each(|load| self.filter.add(&load.filter));
    }

    /// Before the instruction joins `queues`.
    #[inline(never)]
    pub fn check(&mut self, context: &Context, at: At, queues: u8, flight: &Flight) -> Flow {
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
        let (name, target) = (registers::name(register), at.site.instruction.target);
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
