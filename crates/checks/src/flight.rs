//! Which of a wave's memory operations would still be in flight on a card.
//!
//! The operations of one counter complete in order, so each gets a ticket, and a wait settles all up to some ticket.
//! The scalar unit's complete in any order, and only a wait for zero settles them. They have a queue of their own here,
//! even where they share `lgkmcnt` with LDS: they can delay such a wait, but never satisfy it early for an LDS operation.

use std::sync::Arc;

use wavetrap_isa::op::{Control, Counter, Effects, Op, Routing, Waits};
use wavetrap_isa::{Encoding, Instruction, Target};
use wavetrap_machine::Site;

/// It is signed, since every host can compare vectors of those.
type Count = i32;
/// Far from overflowing.
const UNLIMITED: Count = 1 << 30;

#[derive(Clone, Copy, Default)]
pub struct Flight {
    issued: [u32; 4],
    /// How many of those are not known to have completed.
    left: [Count; 4],
}

/// What some instructions do to a [`Flight`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Progress {
    issued: [Count; 4],
    most_left: [Count; 4],
}

/// The queues that an instruction joins, a bit for each [`Counter`].
pub fn queues(site: &Site) -> u8 {
    queues_of(&site.instruction, &site.op, &site.effects)
}

pub fn queues_of(instruction: &Instruction, op: &Op, effects: &Effects) -> u8 {
    let is_cache_control = matches!(op, Op::Control(Control::Invalidate { .. } | Control::WriteBack));
    if is_cache_control && instruction.encoding == Encoding::Buffer {
        // Compilers disagree on whether these count. Counting them can only hide a missing wait.
        return u8::from(!instruction.target.has_store_counter()) << Counter::VectorLoad as u8;
    }
    let is_scalar = effects.routing == Routing::Scalar && !is_cache_control;
    effects.counters.iter().fold(0, |set, &counter| set | 1 << if is_scalar { Counter::Scalar } else { counter } as u8)
}

impl Progress {
    pub const NONE: Progress = Progress { issued: [0; 4], most_left: [UNLIMITED; 4] };

    pub fn of(site: &Site) -> Progress {
        Progress::of_op(&site.op, queues(site), site.instruction.target)
    }

    pub fn of_op(op: &Op, queues: u8, target: Target) -> Progress {
        match op {
            Op::Control(Control::Wait(waits)) => Progress::of_wait(*waits, target),
            _ => Progress::of_issue(queues, target),
        }
    }

    /// A wave stalls before it issues more than a queue can hold.
    fn of_issue(queues: u8, target: Target) -> Progress {
        let issued = Counter::ALL.map(|counter| Count::from(queues >> counter as u8 & 1));
        // A full counter of scalar loads shows that one has landed, but not which.
        let is_limited = |counter: Counter| issued[counter as usize] != 0 && counter != Counter::Scalar;
        let most_left = Counter::ALL.map(|it| if is_limited(it) { it.limit(target).into() } else { UNLIMITED });
        Progress { issued, most_left }
    }

    fn of_wait(waits: Waits, target: Target) -> Progress {
        let left = |counter: Counter| match counter {
            Counter::Scalar => waits.get(Counter::of_scalar_unit(target)).filter(|&left| left == 0),
            _ => waits.get(counter),
        };
        Progress { issued: [0; 4], most_left: Counter::ALL.map(|counter| left(counter).map_or(UNLIMITED, Count::from)) }
    }

    pub fn issued(&self, counter: Counter) -> u8 {
        self.issued[counter as usize] as u8
    }

    /// Whether an operation has surely completed afterwards, if so many have joined its queue after it.
    pub fn settles(&self, counter: Counter, later_operations: u8) -> bool {
        Count::from(later_operations) >= self.most_left[counter as usize]
    }

    pub fn then(self, next: Progress) -> Progress {
        let issued = std::array::from_fn(|queue| self.issued[queue] + next.issued[queue]);
        Progress { issued, most_left: next.leaves(self.most_left) }
    }

    #[inline(always)]
    fn leaves(&self, before: [Count; 4]) -> [Count; 4] {
        std::array::from_fn(|queue| (before[queue] + self.issued[queue]).min(self.most_left[queue]))
    }

    /// For each of `sites`, with that of all before it.
    pub fn up_to_each(sites: &[Arc<Site>]) -> impl Iterator<Item = Progress> {
        sites.iter().scan(Progress::NONE, |total, site| {
            *total = total.then(Progress::of(site));
            Some(*total)
        })
    }
}

impl Flight {
    #[inline(always)]
    pub fn after(&self, progress: &Progress) -> Flight {
        let issued = std::array::from_fn(|queue| self.issued[queue].saturating_add(progress.issued[queue] as u32));
        Flight { issued, left: progress.leaves(self.left) }
    }

    /// The ticket of the newest operation. The first is 1.
    #[inline(always)]
    pub fn newest(&self, counter: Counter) -> u32 {
        self.issued[counter as usize]
    }

    /// The newest ticket that is known to have completed.
    #[inline(always)]
    pub fn settled(&self, counter: Counter) -> u32 {
        self.issued[counter as usize] - self.left[counter as usize] as u32
    }

    /// The loosest wait that settles `ticket`.
    pub fn wait_for(&self, counter: Counter, ticket: u32, target: Target) -> String {
        loosest_wait(counter, self.newest(counter).saturating_sub(ticket), target)
    }
}

/// For an operation after which so many have joined its queue.
pub fn loosest_wait(counter: Counter, later_operations: u32, target: Target) -> String {
    let later = if counter == Counter::Scalar { 0 } else { later_operations };
    wait_text(counter, later.min(u32::from(counter.limit(target)) - 1), target)
}

pub fn wait_text(counter: Counter, count: u32, target: Target) -> String {
    format!("`{}`", counter.wait_instruction(count, target))
}

#[cfg(test)]
mod tests {
    use wavetrap_isa::WaveSize;

    use super::*;

    const WAIT_FOR_ONE_LOAD_LEFT: u32 = 0xbf8c_0f71;
    const WAIT_FOR_ONE_LDS_LEFT: u32 = 0xbf8c_c17f;
    const WAIT_FOR_NO_LDS_LEFT: u32 = 0xbf8c_c07f;

    fn target() -> Target {
        Target::from_name("gfx942").unwrap()
    }

    fn after(issued: &[Counter], wait: u32) -> Flight {
        let issues = issued.iter().map(|&counter| Progress::of_issue(1 << counter as u8, target()));
        let progress = issues.fold(Progress::NONE, Progress::then);
        let instruction = wavetrap_isa::decode(target(), WaveSize::Wave64, &wait.to_le_bytes()).unwrap();
        let Op::Control(Control::Wait(waits)) = instruction.op() else { panic!("{instruction} is no wait") };
        Flight::default().after(&progress).after(&Progress::of_wait(waits, target()))
    }

    #[test]
    fn a_wait_settles_the_oldest_of_its_own_counter() {
        let flight = after(
            &[Counter::VectorLoad, Counter::Lds, Counter::VectorLoad, Counter::VectorLoad],
            WAIT_FOR_ONE_LOAD_LEFT,
        );
        assert_eq!(flight.settled(Counter::VectorLoad), 2);
        assert_eq!(flight.settled(Counter::Lds), 0);
    }

    #[test]
    fn only_a_count_of_zero_settles_scalar_loads() {
        let issued = [Counter::Scalar, Counter::Lds, Counter::Scalar, Counter::Lds];
        assert_eq!(after(&issued, WAIT_FOR_ONE_LDS_LEFT).settled(Counter::Scalar), 0);
        assert_eq!(after(&issued, WAIT_FOR_ONE_LDS_LEFT).settled(Counter::Lds), 1);
        assert_eq!(after(&issued, WAIT_FOR_NO_LDS_LEFT).settled(Counter::Scalar), 2);
    }

    #[test]
    fn a_full_counter_settles_its_oldest_with_no_wait() {
        assert_eq!(after(&[Counter::Lds; 20], WAIT_FOR_ONE_LOAD_LEFT).settled(Counter::Lds), 5);
    }
}
