//! Follows each load along every path of the code, until it has surely landed. Nothing runs, and every lane counts as active.
//!
//! `wavetrap lint` reports what this finds. If it finds nothing in a kernel, the check need not follow the kernel's waves.

use std::sync::OnceLock;

use wavetrap_analysis::{Function, Guide, LoopCounter, Step, Unguided};
use wavetrap_isa::Target;
use wavetrap_isa::op::{Control, Counter, Op, Space, Use};

use super::loads::{EarlyUse, Filter, first_clash};
use crate::flight::{self, Progress};

/// Only a run shows which memory a flat access touches, and so which of its two counters counts it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FlatAccesses {
    NeedBothWaits,
    NeedOneWait,
}

/// An operation that may not have completed.
#[derive(Clone, Copy)]
pub struct InFlight {
    /// None for a store.
    destination: Option<Use>,
    filter: Filter,
    /// By counter: the fewest operations that can have joined its queue since. `None` where it has left the queue.
    later_operations: [Option<u8>; 4],
    needs_one_wait: bool,
}

impl InFlight {
    /// Gives whether it may still be in flight.
    #[inline]
    fn outlasts(&mut self, progress: &Progress) -> bool {
        let mut has_left_one = false;
        for counter in Counter::ALL {
            let later = &mut self.later_operations[counter as usize];
            has_left_one |= later
                .take_if(|later| {
                    *later = later.saturating_add(progress.issued(counter));
                    progress.settles(counter, *later)
                })
                .is_some();
        }
        !(has_left_one && (self.needs_one_wait || self.later_operations == [None; 4]))
    }

    /// Takes in the same operation on another path. Gives whether that can be in flight for longer.
    fn join(&mut self, other: &InFlight) -> bool {
        let before = self.later_operations;
        for (own, other) in self.later_operations.iter_mut().zip(other.later_operations) {
            *own = own.iter().copied().chain(other).min();
        }
        self.later_operations != before
    }

    fn missing(&self) -> impl Iterator<Item = Counter> + Clone {
        Counter::ALL.into_iter().filter(|&counter| self.later_operations[counter as usize].is_some())
    }

    /// The loosest waits that complete it.
    pub fn waits(&self, target: Target) -> Vec<String> {
        let later = |counter: Counter| self.later_operations[counter as usize].unwrap_or(0).into();
        self.missing().map(|counter| flight::loosest_wait(counter, later(counter), target)).collect()
    }
}

/// Where a path ends with an operation still in flight.
#[derive(Clone, Copy)]
pub struct End {
    pub step: usize,
    pub meeting: Meeting,
    pub operation: InFlight,
}

#[derive(Clone, Copy)]
pub enum Meeting {
    Use(EarlyUse),
    /// Only a store is followed to one.
    Barrier,
    /// A call, a return or a jump that the graph does not show.
    Exit,
}

struct Digest {
    touched: Filter,
    /// If it has any.
    progress: Option<Progress>,
    queues: u8,
    is_exit: bool,
    is_barrier: bool,
}

pub struct WaitPaths<'a> {
    pub function: &'a Function,
    flat: FlatAccesses,
    /// By step.
    digests: Vec<Digest>,
    counters: OnceLock<Vec<LoopCounter<'a>>>,
}

impl<'a> WaitPaths<'a> {
    pub fn new(function: &'a Function, flat: FlatAccesses) -> WaitPaths<'a> {
        let digest = |step: &Step| {
            let queues = step.instruction.as_ref().map_or(0, |it| flight::queues_of(it, &step.op, &step.effects));
            let has_progress = queues != 0 || matches!(step.op, Op::Control(Control::Wait(_)));
            let target = step.instruction.as_ref().map(|instruction| instruction.target);
            Digest {
                touched: Filter::of(step.effects.reads.iter().chain(&step.effects.writes)),
                progress: target.filter(|_| has_progress).map(|target| Progress::of_op(&step.op, queues, target)),
                queues,
                is_exit: step.is_untraceable(),
                is_barrier: matches!(step.op, Op::Control(Control::Barrier | Control::BarrierSignal { .. })),
            }
        };
        WaitPaths { function, flat, digests: function.steps.iter().map(digest).collect(), counters: OnceLock::new() }
    }

    /// What a step has put in flight, just after it.
    pub fn issued_by(&self, index: usize) -> Option<InFlight> {
        let queues = self.digests[index].queues;
        let step = &self.function.steps[index];
        (queues != 0).then(|| InFlight {
            destination: step.effects.writes.first().copied(),
            filter: Filter::of(&step.effects.writes),
            later_operations: Counter::ALL.map(|counter| (queues >> counter as u8 & 1 != 0).then_some(0)),
            needs_one_wait: self.flat == FlatAccesses::NeedOneWait,
        })
    }

    /// The steps that load a register.
    pub fn loads(&self) -> impl Iterator<Item = (usize, InFlight)> {
        let loads = (0..self.digests.len()).filter_map(|index| Some((index, self.issued_by(index)?)));
        loads.filter(|(_, load)| load.destination.is_some())
    }

    /// From just after a step. Gives the steps at which a path ends with the operation still in flight.
    pub fn follow_after(&self, index: usize, operation: InFlight) -> Vec<End> {
        self.follow(&Unguided, (index + 1, ()), operation)
    }

    /// The same for an operation that a caller has left in flight.
    pub fn follow_from_entry(&self, operation: InFlight) -> Vec<End> {
        self.follow(&Unguided, (0, ()), operation)
    }

    /// Takes out of such `ends` those that the values of a loop's counter rule out. This takes far longer.
    pub fn keep_possible(&self, index: usize, operation: InFlight, ends: &mut Vec<End>) {
        for counter in self.counters.get_or_init(|| self.function.counters()) {
            if !ends.is_empty() {
                let possible = self.follow(counter, (index + 1, counter.after_step(index)), operation);
                ends.retain(|end| possible.iter().any(|other| other.step == end.step));
            }
        }
    }

    fn follow<G: Guide>(&self, guide: &G, start: (usize, G::Knowledge), operation: InFlight) -> Vec<End> {
        let mut ends = Vec::new();
        self.function.along_guided_paths(guide, [start], operation, InFlight::join, |index, _, operation| {
            let digest = &self.digests[index];
            let meeting = if let Some(early) = self.early_use(index, operation) {
                Meeting::Use(early)
            } else if digest.is_exit {
                Meeting::Exit
            } else if digest.is_barrier && operation.destination.is_none() {
                Meeting::Barrier
            } else {
                return digest.progress.as_ref().is_none_or(|progress| operation.outlasts(progress));
            };
            ends.push(End { step: index, meeting, operation: *operation });
            false
        });
        ends
    }

    #[inline]
    fn early_use(&self, index: usize, operation: &InFlight) -> Option<EarlyUse> {
        let digest = &self.digests[index];
        if !digest.touched.meets(&operation.filter) {
            return None;
        }
        let step = &self.function.steps[index];
        let is_flat = step.memory().is_some_and(|memory| memory.space == Space::Flat);
        let queues = if is_flat && self.flat == FlatAccesses::NeedBothWaits { 0 } else { digest.queues };
        // The two may both be loads from global memory, which land in order.
        let are_both_flat = operation.needs_one_wait && operation.missing().count() > 1;
        let missing = operation.missing().filter(|&counter| !are_both_flat || counter == Counter::VectorLoad);
        first_clash(&operation.destination?, missing, &step.effects, queues, step.instruction?.target)
    }
}

/// False proves nothing.
pub fn waits_for_all_loads(function: &Function) -> bool {
    let paths = WaitPaths::new(function, FlatAccesses::NeedBothWaits);
    let has_ending = function.steps.iter().any(|step| step.control() == Some(Control::End));
    let is_closed = has_ending && !paths.digests.iter().any(|digest| digest.is_exit);
    is_closed && paths.loads().all(|(index, load)| paths.follow_after(index, load).is_empty())
}
