//! LDS that is used while an asynchronous or a tensor copy is in flight.
//!
//! A copy completes at issue here, so this check keeps what a card would not have promised yet. Each wave has a *clock*:
//! for every wave of its work-group, which copies and plain accesses it knows to be over. It learns of its own copies by
//! waiting for their counter, and of everything else at barriers: the work-group's, named ones, and those in LDS, at which
//! a copy itself can arrive. Each word of LDS has *marks* of its last accesses. An access clashes with a mark that its
//! wave's clock does not cover, if one of the two writes and one is a copy.
//!
//! It serves both `waits` and `races`. The race check sees nothing of a copy's side in LDS.

mod clock;
mod marks;

use std::sync::Arc;

use clock::{Clock, Progress, Queue};
use marks::{Mark, Marks};
use rustc_hash::FxHashMap;
use wavetrap_isa::op::{Action, Atomic, Control, NamedBarrier, Op};
use wavetrap_machine::{Access, AddressSpace, Allocation, At, Flow, Group, Interest, Wave, lanes_of};
use wavetrap_model::FindingKind;

use crate::checker::{Checker, State, everything_if};
use crate::code::Place;
use crate::context::Context;
use crate::findings::Cause;
use crate::flight::loosest_wait;
use crate::runs::{LazyRuns, copy_counter, stored_byte};
use crate::timeline::Stream;

pub struct Copies {
    context: Arc<Context>,
    is_on: bool,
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
        let may_copy = |kernel: &Place| {
            let copies = |op| matches!(op, Op::Memory(op) if op.copy_counter().is_some());
            kernel.function.steps.iter().any(|step| copies(step.op) || step.control() == Some(Control::Call))
        };
        let is_wanted = kernel.target().has_copy_counters() && (context.is_on("waits") || context.is_on("races"));
        Copies { context: context.clone(), is_on: is_wanted && context.ask(kernel.entry(), true, may_copy) }
    }

    fn interest(&self, is_sampled: bool) -> Interest {
        everything_if(is_sampled && self.is_on)
    }

    fn start_group(&self, _: &mut (), shared: &mut Shared, group: &Group, _: &[Wave]) {
        shared.start(group);
    }

    fn start_wave(&self, own: &mut Knowledge, _: &Wave) {
        own.is_new = true;
    }

    fn instruction(&self, state: State<Self>, at: At, _: &()) -> Flow {
        match at.site.op {
            Op::Memory(op) => {
                if let Some(counter) = op.copy_counter() {
                    state.wave.catch_up(state.group, at.wave).issue(Queue::of(counter, op.action), at);
                }
            }
            Op::Control(Control::NamedBarrier(operation)) => {
                state.wave.catch_up(state.group, at.wave).named_barrier(state.group, at, operation);
            }
            _ => {}
        }
        Flow::Continue
    }

    fn order(&self, state: State<Self>, at: At, control: Control) -> Flow {
        let own = state.wave.catch_up(state.group, at.wave);
        match control {
            Control::Wait(waits) => {
                for queue in Queue::ALL {
                    waits.get(queue.counter()).inspect(|&left| own.leave(queue, left));
                }
            }
            Control::BarrierSignal { .. } => own.tell(state.group.meeting(0, at.group.barriers_passed())),
            Control::BarrierWait => own.awaited = at.wave.awaited_barrier.checked_sub(1),
            _ => {}
        }
        Flow::Continue
    }

    fn ignores_loads_from(&self, _: &Arc<Allocation>) -> bool {
        true
    }

    /// A copy's marks would hide its clashes from a second look, so it has no guard.
    #[inline(always)]
    fn passes_access(&self, state: State<Self>, at: At, access: &Access, _: &mut LazyRuns) -> bool {
        access.space != AddressSpace::Lds || copy_counter(at).is_none() && touch(state, at, access).is_none()
    }

    fn access(&self, mut state: State<Self>, at: At, access: &Access, _: &mut LazyRuns) -> Flow {
        let clash = (access.space == AddressSpace::Lds).then(|| touch(state.reborrow(), at, access)).flatten();
        clash.map_or(Flow::Continue, |clash| report(&self.context, state, at, access, clash))
    }

    /// A wave ends only when its copies have.
    fn end_wave(&self, state: State<Self>, wave: &Wave, group: &Group) {
        let own = state.wave.catch_up(state.group, wave);
        Queue::ALL.into_iter().for_each(|queue| own.leave(queue, 0));
        own.tell(state.group.meeting(0, group.barriers_passed()));
        state.group.at_end.join(&own.clock);
    }
}

/// A word of LDS that waves have arrived at, or changed by another atomic.
#[derive(Default)]
struct Flag {
    arrived: Clock,
    /// What a wave learns by reading it.
    released: Clock,
    /// When `released` was last brought up to date.
    phase: u8,
}

/// Of one work-group.
#[derive(Default)]
pub struct Shared {
    marks: Marks,
    /// What the waves of the earlier work-groups in this slot knew at their ends, and the same up to this one's start.
    at_end: Clock,
    at_start: Clock,
    /// For the work-group's barrier and each named one: what waves have brought to its even and its odd rounds.
    meetings: Vec<[Clock; 2]>,
    flags: FxHashMap<usize, Flag>,
    /// Each wave is blamed once, since one wait or barrier may mend all its clashes.
    blamed_waves: u32,
}

impl Shared {
    fn start(&mut self, group: &Group) {
        let waves = group.wave_count as usize;
        self.marks.fit(group.lds.len().div_ceil(4), waves);
        self.at_start.join(&self.at_end);
        self.at_start.0.resize(self.at_start.0.len().max(waves), Progress::default());
        self.meetings.resize(1 + group.named_barriers.len(), Default::default());
        self.flags.clear();
        self.blamed_waves = 0;
    }

    fn meeting(&mut self, barrier: usize, round: u64) -> &mut Clock {
        &mut self.meetings[barrier][round as usize % 2]
    }
}

/// Of one wave.
#[derive(Default)]
pub struct Knowledge {
    index: usize,
    /// Its entry for itself has the last epoch that it has told others of.
    clock: Clock,
    is_new: bool,
    /// The round of the work-group's barrier that it has waited for, and has yet to learn from.
    awaited: Option<u64>,
}

impl Knowledge {
    /// A wait is announced before it is over, so the wave learns at its next event.
    #[inline(always)]
    fn catch_up(&mut self, shared: &mut Shared, wave: &Wave) -> &mut Knowledge {
        if std::mem::take(&mut self.is_new) {
            self.index = wave.id.index as usize;
            self.clock.clone_from(&shared.at_start);
            self.awaited = None;
        }
        if let Some(round) = self.awaited.take() {
            self.clock.join(shared.meeting(0, round));
        }
        self
    }

    fn progress(&mut self) -> &mut Progress {
        &mut self.clock.0[self.index]
    }

    /// A wave stalls before it issues more than the counter can hold.
    fn issue(&mut self, queue: Queue, at: At) {
        self.progress().issued[queue as usize] += 1;
        self.leave(queue, queue.counter().limit(at.site.instruction.target));
    }

    /// At most so many copies of the queue are in flight.
    fn leave(&mut self, queue: Queue, left: u8) {
        let Progress { issued, complete, .. } = self.progress();
        complete[queue as usize] = complete[queue as usize].max(issued[queue as usize].saturating_sub(left.into()));
    }

    fn tell(&mut self, others: &mut Clock) {
        self.progress().epoch += 1;
        others.join(&self.clock);
    }

    fn named_barrier(&mut self, shared: &mut Shared, at: At, operation: NamedBarrier) {
        let barriers = &at.group.named_barriers;
        let number = match operation {
            NamedBarrier::Signal { .. } => at.wave.named_barrier_in(at.site.instruction.src[0]),
            NamedBarrier::Wait if at.wave.membership.awaited(barriers).is_none() => at.wave.membership.joined,
            _ => return,
        };
        let Some(barrier) = usize::from(number).checked_sub(1).and_then(|index| barriers.get(index)) else { return };
        if operation == NamedBarrier::Wait {
            self.clock.join(shared.meeting(number.into(), u64::from(barrier.rounds) - 1));
        } else {
            self.tell(shared.meeting(number.into(), barrier.rounds.into()));
        }
    }

    /// An atomic hands over what its wave knows, and a copy's arrival also that the copies before it are complete. A read
    /// takes that over: from a barrier, only what had arrived when its phase last changed.
    fn synchronise(&mut self, shared: &mut Shared, at: At, access: &Access, queue: Option<Queue>) {
        let address = access.address(access.lanes.trailing_zeros() as usize) as usize;
        let flag = match access.action {
            Action::Atomic(..) => shared.flags.entry(address).or_default(),
            _ => match shared.flags.get_mut(&address) {
                Some(flag) => flag,
                None => return,
            },
        };
        let phase = at.group.lds.get(address + 3).map_or(0, |byte| byte >> 5);
        if std::mem::replace(&mut flag.phase, phase) != phase {
            flag.released.join(&flag.arrived);
        }
        if queue.is_none() && access.action != Action::Store {
            self.clock.join(&flag.released);
        }
        match access.action {
            Action::Atomic(Atomic::Arrive, _) => self.tell(&mut flag.arrived),
            Action::Atomic(..) => self.tell(&mut flag.released),
            _ => {}
        }
        if let Some(queue) = queue {
            flag.arrived.0[self.index].complete[queue as usize] = self.progress().issued[queue as usize];
        }
    }
}

/// Gives the first mark that an access to LDS clashes with, its address, and the lane.
#[inline(never)]
fn touch(state: State<Copies>, at: At, access: &Access) -> Option<(Mark, usize, usize)> {
    let Op::Memory(op) = at.site.op else { return None };
    let shared = state.group;
    let own = state.wave.catch_up(shared, at.wave);
    let queue = op.copy_counter().map(|counter| Queue::of(counter, op.action));
    let is_atomic = matches!(access.action, Action::Atomic(..));
    if is_atomic || queue.is_none() && !shared.flags.is_empty() {
        own.synchronise(shared, at, access, queue);
    }
    if matches!(access.action, Action::Atomic(Atomic::Arrive, _)) {
        return None;
    }
    let new = Mark {
        pc: at.site.pc as u32,
        epoch: own.progress().epoch + 1,
        ticket: queue.map_or(0, |queue| own.progress().issued[queue as usize]),
        queue: queue.unwrap_or_default(),
        wave: own.index as u8,
        bytes: 0,
        writes: access.writes(),
    };
    let mut clash = None;
    for lane in lanes_of(access.lanes) {
        let start = access.address(lane) as usize;
        let end = start + usize::from(access.bytes);
        // Waves copy the same data to one place where a tile is smaller than the work-group.
        let matters = |old: &Mark, word: usize| {
            let changes = |byte: usize| stored_byte(at, access, lane, byte - start) != Some(at.group.lds[byte]);
            !(old.writes && new.writes) || (start.max(4 * word)..end.min(4 * word + 4)).any(changes)
        };
        clash = clash
            .or(shared.marks.touch((start, end), new, &own.clock, matters).map(|(old, address)| (old, address, lane)));
    }
    clash
}

#[cold]
fn report(
    context: &Context,
    state: State<Copies>,
    at: At,
    access: &Access,
    (old, address, lane): (Mark, usize, usize),
) -> Flow {
    let own = &*state.wave;
    let known = own.clock.0[usize::from(old.wave)];
    let is_own = usize::from(old.wave) == own.index;
    // Whether a wait would have been enough.
    let follows_issue = old.ticket != 0 && old.ticket <= known.issued[old.queue as usize];
    let (kind, check) = if follows_issue { (FindingKind::MissingWait, "waits") } else { (FindingKind::Race, "races") };
    let blamed = &mut state.group.blamed_waves;
    if !context.is_on(check) || std::mem::replace(blamed, *blamed | 1 << own.index) >> own.index & 1 != 0 {
        return Flow::Continue;
    }
    let old_pc = at.site.pc.wrapping_add_signed((old.pc.wrapping_sub(at.site.pc as u32) as i32).into());
    // Which of two waves comes first depends on the schedule, so a race is named after its copy.
    let is_named_after_old = !follows_issue && old.ticket != 0 && (copy_counter(at).is_none() || old_pc < at.site.pc);
    let cause = Cause { kind, pc: if is_named_after_old { old_pc } else { at.site.pc }, detail: 0 };
    context.findings.record(cause, context.occurrence(at, Some(1 << lane)), |finding, _, is_example| {
        if !is_example {
            return;
        }
        let verb = |writes: bool| if writes { "written" } else { "read" };
        let copy = |queue: Queue| if queue == Queue::Tensors { "a tensor copy" } else { "an asynchronous copy" };
        if follows_issue {
            let later = known.issued[old.queue as usize] - old.ticket;
            let wait = loosest_wait(old.queue.counter(), later, at.site.instruction.target);
            let place = if is_own { String::new() } else { format!(" in wave {}, before the barrier", old.wave) };
            finding.message = format!(
                "byte {address} of LDS is {} while {} {} it is in flight: {wait} is missing{place}",
                verb(access.writes()),
                copy(old.queue),
                if old.writes { "to" } else { "from" },
            );
            finding.related = vec![context.related("the copy starts here".into(), old_pc)];
            return;
        }
        let new_queue = copy_counter(at).map(|counter| Queue::of(counter, Action::Load));
        let mut sides = [
            (at.site.pc, own.index, access.writes(), new_queue),
            (old_pc, old.wave.into(), old.writes, (old.ticket != 0).then_some(old.queue)),
        ];
        sides.rotate_left(is_named_after_old.into());
        let [first, second] = sides.map(|(_, wave, writes, queue)| match queue {
            Some(queue) => format!("{} by {} of wave {wave}", verb(writes), copy(queue)),
            None => format!("{} by wave {wave}", verb(writes)),
        });
        finding.message = format!("byte {address} of LDS is {first} and {second}, with no barrier between them");
        finding.location = context.location(sides[0].0);
        finding.related = vec![context.related(format!("it is {second} here"), sides[1].0)];
    })
}
