//! Memory that is used while an asynchronous or a tensor copy is in flight.
//!
//! A copy completes at issue here, so this check keeps what a card would not have promised yet. Each wave has a *clock*:
//! for every wave of its work-group, which copies and plain accesses it knows to be over. It learns of its own copies by
//! waiting for their counter, and of everything else from flags and barriers: the work-group's, named ones, and those in
//! LDS, at which a copy itself can arrive. Each word of LDS has *marks* of its last accesses. An access clashes with a
//! mark that its wave's clock does not cover, if one of the two writes and one is a copy.
//!
//! It serves both `waits` and `races`. The race check sees nothing of a copy's side in LDS. It does see the side in global
//! memory, and `outbound` adds what it cannot know of that.

mod clock;
mod knowledge;
mod marks;
mod outbound;
mod report;

use std::sync::Arc;

use clock::Queue;
use knowledge::{Exchange, Knowledge, may_be_flag};
use marks::{Mark, Marks};
use outbound::{Exposed, Outbound};
use report::Clash;
use wavetrap_isa::op::{Action, Control, Op};
use wavetrap_machine::{Access, AddressSpace, Allocation, At, Flow, Group, Interest, Wave, lanes_of};

use super::races::HARMLESS_RACES;
use crate::checker::{Checker, State, everything_if};
use crate::code::Place;
use crate::context::Context;
use crate::meetings::is_arrival;
use crate::runs::{LazyRuns, stored_byte};
use crate::timeline::Stream;

pub struct Copies {
    context: Arc<Context>,
    is_on: bool,
    is_strict: bool,
    /// The kernel may copy to global memory.
    copies_out: bool,
    exposed: Exposed,
}

/// Of one work-group.
#[derive(Default)]
pub struct Shared {
    marks: Marks,
    exchange: Exchange,
    outbound: Outbound,
    /// Each wave is blamed once, since one wait or barrier may mend all its clashes.
    blamed_waves: u32,
}

/// Whether a kernel may make copies at all, and whether to global memory.
fn copies_of(kernel: &Place) -> (bool, bool) {
    let steps = &kernel.function.steps;
    let calls = steps.iter().any(|step| step.control() == Some(Control::Call));
    let mut copies = steps.iter().filter_map(|step| step.memory()).filter(|op| op.copy_counter().is_some());
    (calls || copies.clone().next().is_some(), calls || copies.any(|op| op.action == Action::Store))
}

#[inline(always)]
fn queue_of(at: At) -> Queue {
    let Op::Memory(op) = at.site.op else { return Queue::Plain };
    op.copy_counter().map_or(Queue::Plain, |counter| Queue::of(counter, op.action))
}

impl Checker for Copies {
    const NAME: &str = "copies";
    type Worker = ();
    type Group = Shared;
    type Wave = Knowledge;
    type Summary = ();
    type StretchSummary = ();

    fn new(context: &Arc<Context>, _: Option<&mut Stream>) -> Copies {
        let kernel = &context.dispatch.kernel;
        let is_wanted = kernel.target().has_copy_counters() && (context.is_on("waits") || context.is_on("races"));
        let (is_on, copies_out) =
            if is_wanted { context.ask(kernel.entry(), (true, true), copies_of) } else { (false, false) };
        let is_strict = context.is_on(HARMLESS_RACES);
        Copies { context: context.clone(), is_on, is_strict, copies_out, exposed: Exposed::default() }
    }

    fn interest(&self, is_sampled: bool) -> Interest {
        everything_if(is_sampled && self.is_on)
    }

    fn start_group(&self, _: &mut (), shared: &mut Shared, group: &Group, _: &[Wave]) {
        shared.marks.fit(group.lds.len().div_ceil(4), group.wave_count as usize);
        shared.exchange.start(group);
        shared.outbound.start(group.wave_count as usize);
        shared.blamed_waves = 0;
    }

    fn start_wave(&self, own: &mut Knowledge, _: &Wave) {
        own.is_new = true;
    }

    fn instruction(&self, state: State<Self>, at: At, _: &()) -> Flow {
        let queue = queue_of(at);
        if queue != Queue::Plain {
            state.wave.catch_up(&mut state.group.exchange, at.wave, state.common.flight).issue(queue, at);
        }
        Flow::Continue
    }

    fn order(&self, state: State<Self>, at: At, control: Control) -> Flow {
        let exchange = &mut state.group.exchange;
        let own = state.wave.catch_up(exchange, at.wave, state.common.flight);
        match control {
            Control::Wait(waits) => {
                for queue in Queue::OF_COPIES {
                    waits.get(queue.counter()).inspect(|&left| own.leave(queue, left));
                }
            }
            Control::BarrierSignal { .. } => own.tell(exchange.round(at.group.barriers_passed())),
            Control::BarrierWait => own.awaited = at.wave.awaited_barrier.checked_sub(1),
            _ => {}
        }
        Flow::Continue
    }

    fn ignores_loads_from(&self, memory: &Arc<Allocation>) -> bool {
        !self.is_on || self.context.only_reads(memory)
    }

    /// A copy's marks would hide its clashes from a second look, so it has no guard.
    #[inline(always)]
    fn passes_access(&self, state: State<Self>, at: At, access: &Access, runs: &mut LazyRuns) -> bool {
        queue_of(at) == Queue::Plain && self.clash(state, at, access, runs).is_none()
    }

    fn access(&self, mut state: State<Self>, at: At, access: &Access, runs: &mut LazyRuns) -> Flow {
        let Some(clash) = self.clash(state.reborrow(), at, access, runs) else { return Flow::Continue };
        clash.report(&self.context, at, access, state.wave, &mut state.group.blamed_waves)
    }

    fn release_barrier(&self, _: &mut (), shared: &mut Shared, _: &Group) {
        shared.outbound.forget(&shared.exchange.rounds);
    }

    fn end_wave(&self, state: State<Self>, wave: &Wave, group: &Group) {
        let exchange = &mut state.group.exchange;
        state.wave.catch_up(exchange, wave, state.common.flight).end(exchange, group);
    }
}

impl Copies {
    /// Takes note of an access, and gives the first thing that it clashes with.
    #[inline(never)]
    fn clash(&self, state: State<Self>, at: At, access: &Access, runs: &mut LazyRuns) -> Option<Clash> {
        let shared = state.group;
        let own = state.wave.catch_up(&mut shared.exchange, at.wave, state.common.flight);
        let queue = queue_of(at);
        let new = Mark {
            pc: at.site.pc as u32,
            epoch: own.progress().epoch + 1,
            ticket: if queue == Queue::Plain && !access.writes() { 0 } else { own.progress().issued[queue as usize] },
            queue,
            wave: own.index as u8,
            bytes: 0,
            writes: access.writes() && !is_arrival(access),
            arrives: is_arrival(access),
        };
        let is_flag = may_be_flag(at, access) && (queue == Queue::Plain || new.arrives);
        if is_flag {
            own.synchronise(&self.context, &mut shared.exchange, at, access, queue);
        }
        match access.space {
            AddressSpace::Lds if new.arrives && !new.is_copy() => None,
            AddressSpace::Lds => self.clash_in_lds(&mut shared.marks, own, at, access, new),
            AddressSpace::Global if !self.copies_out => None,
            AddressSpace::Global if !access.writes() && !state.common.has_raced.get() => {
                let runs = &runs.of(access).runs;
                // One counter's copies keep their order in global memory.
                let stays_before = |old: &Mark| old.wave == new.wave && old.queue.counter() == queue.counter();
                let near = shared.outbound.meet(runs, &own.clock, stays_before).map(|found| (found, false));
                let far = || self.exposed.meet(at.group.index, runs).map(|found| (found, true));
                near.or_else(far).map(|((old, address), is_far)| Clash { old, new, address, is_far })
            }
            AddressSpace::Global if new.is_copy() && new.writes => {
                shared.outbound.add(new, &runs.of(access).runs, &self.exposed);
                None
            }
            AddressSpace::Global if is_flag && new.writes && may_reach_other_groups(at, access) => {
                shared.outbound.raise_flag(at.group.index, &own.clock, &self.exposed);
                None
            }
            _ => None,
        }
    }

    #[inline(always)]
    fn clash_in_lds(&self, marks: &mut Marks, own: &Knowledge, at: At, access: &Access, new: Mark) -> Option<Clash> {
        let mut clash = None;
        for lane in lanes_of(access.lanes) {
            let start = access.address(lane) as usize;
            let end = start + usize::from(access.bytes);
            // Waves copy the same data to one place where a tile is smaller than the work-group.
            let matters = |old: &Mark, word: usize| {
                let changes = |byte: usize| stored_byte(at, access, lane, byte - start) != Some(at.group.lds[byte]);
                !(old.writes && new.writes)
                    || self.is_strict && old.pc != new.pc
                    || (start.max(4 * word)..end.min(4 * word + 4)).any(changes)
            };
            clash = clash.or(marks.touch((start, end), new, &own.clock, matters));
        }
        clash.map(|(old, address)| Clash { old, new, address: address as u64, is_far: false })
    }
}

/// For a write to global memory: whether it is an atomic one, or a signal to the cluster.
fn may_reach_other_groups(at: At, access: &Access) -> bool {
    match at.site.op {
        Op::Control(control) => matches!(control, Control::ClusterSignal { .. }),
        _ => access.action != Action::Store || at.site.instruction.addressing.cache.scope != 0,
    }
}
