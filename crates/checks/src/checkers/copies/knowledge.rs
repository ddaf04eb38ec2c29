//! How a wave learns what is over, and tells others.

use rustc_hash::FxHashMap;
use wavetrap_isa::Operand;
use wavetrap_isa::op::{Action, Counter, Op};
use wavetrap_machine::{Access, AddressSpace, At, Group, Wave};

use super::clock::{Clock, Progress, Queue};
use crate::context::Context;
use crate::flight::Flight;
use crate::meetings::{Meeting, Meetings};
use crate::runs::is_surely_spread;

/// Flags in global memory that are so many words apart share their entry.
const MOST_FLAGS: u64 = 1 << 12;

/// Where the waves of one work-group leave what they know.
#[derive(Default)]
pub struct Exchange {
    /// What the waves of the earlier work-groups in this slot knew at their ends, and the same up to this one's start.
    at_end: Clock,
    at_start: Clock,
    /// What they have brought to the even and the odd rounds of the work-group's barrier.
    pub rounds: [Clock; 2],
    meetings: Meetings<Clock>,
    /// By word.
    flags: FxHashMap<(AddressSpace, u64), Clock>,
}

impl Exchange {
    pub fn start(&mut self, group: &Group) {
        self.at_start.join(&self.at_end);
        self.at_start.0.resize(self.at_start.0.len().max(group.wave_count as usize), Progress::default());
        self.meetings.clear();
        self.flags.clear();
    }

    pub fn round(&mut self, round: u64) -> &mut Clock {
        &mut self.rounds[round as usize % 2]
    }
}

/// Of one wave.
#[derive(Default)]
pub struct Knowledge {
    pub index: usize,
    /// Its entry for itself has the last epoch that it has told others of.
    pub clock: Clock,
    pub is_new: bool,
    /// The round of the work-group's barrier that it has waited for, and has yet to learn from.
    pub awaited: Option<u64>,
    /// The tickets of its plain operations are those of its [`Flight`], and this.
    plain_base: u32,
}

impl Knowledge {
    /// A wait is announced before it is over, so the wave learns at its next event.
    #[inline(always)]
    pub fn catch_up(&mut self, exchange: &mut Exchange, wave: &Wave, flight: &Flight) -> &mut Knowledge {
        if std::mem::take(&mut self.is_new) {
            self.index = wave.id.index as usize;
            self.clock.clone_from(&exchange.at_start);
            self.awaited = None;
            self.plain_base = self.progress().issued[Queue::Plain as usize];
        }
        if let Some(round) = self.awaited.take() {
            self.clock.join(exchange.round(round));
        }
        let [issued, complete] = [flight.newest(Counter::Lds), flight.settled(Counter::Lds)];
        self.progress().issued[Queue::Plain as usize] = self.plain_base.saturating_add(issued);
        self.progress().complete[Queue::Plain as usize] = self.plain_base.saturating_add(complete);
        self
    }

    pub fn progress(&mut self) -> &mut Progress {
        &mut self.clock.0[self.index]
    }

    /// A wave stalls before it issues more than the counter can hold.
    pub fn issue(&mut self, queue: Queue, at: At) {
        self.progress().issued[queue as usize] += 1;
        self.leave(queue, queue.counter().limit(at.site.instruction.target));
    }

    /// At most so many operations of the queue are in flight.
    pub fn leave(&mut self, queue: Queue, left: u8) {
        let Progress { issued, complete, .. } = self.progress();
        complete[queue as usize] = complete[queue as usize].max(issued[queue as usize].saturating_sub(left.into()));
    }

    pub fn tell(&mut self, others: &mut Clock) {
        self.progress().epoch += 1;
        others.join(&self.clock);
    }

    /// By an operation on LDS, which takes effect only after the earlier ones of its queue.
    fn tell_behind(&mut self, queue: Option<Queue>, others: &mut Clock) {
        self.tell(others);
        if let Some(queue) = queue {
            others.0[self.index].complete[queue as usize] = self.progress().issued[queue as usize];
        }
    }

    /// A wave ends only when all that it has issued is complete.
    pub fn end(&mut self, exchange: &mut Exchange, group: &Group) {
        self.progress().complete = self.progress().issued;
        self.tell(exchange.round(group.barriers_passed()));
        exchange.at_end.join(&self.clock);
    }

    /// For an access that may go to a barrier or a flag. `queue` is its own.
    pub fn synchronise(&mut self, context: &Context, exchange: &mut Exchange, at: At, access: &Access, queue: Queue) {
        let behind = (access.space == AddressSpace::Lds).then_some(queue);
        let is_at_barrier = exchange.meetings.meet(context, at, access, |meeting| match meeting {
            Meeting::Arrives(arrived) => self.tell_behind(behind, arrived),
            Meeting::Learns(released) => self.clock.join(released),
        });
        if is_at_barrier || queue != Queue::Plain || !may_be_flag(at, access) {
            return;
        }
        let word = access.address(access.lanes.trailing_zeros() as usize % 64) / 4;
        let word = (access.space, if access.space == AddressSpace::Lds { word } else { word % MOST_FLAGS });
        if let Some(flag) = exchange.flags.get(&word).filter(|_| access.destination != Operand::None) {
            self.clock.join(flag);
        }
        if access.writes() {
            self.tell_behind(behind, exchange.flags.entry(word).or_default());
        }
    }
}

/// Any one word may be, since a hand-over within a work-group leaves no trace in the cache bits. If the word is plain
/// data, the race check objects to the way that it is read.
#[inline(always)]
pub fn may_be_flag(at: At, access: &Access) -> bool {
    match (access.action, at.site.op) {
        (Action::Atomic(..), _) | (_, Op::Control(_)) => true,
        _ => access.space != AddressSpace::Scratch && !is_surely_spread(access),
    }
}
