//! Which of a wave's memory operations would still be in flight on a card.
//!
//! The operations of one counter complete in order, so each gets a ticket, and a wait settles all up to some ticket.
//! The scalar unit's complete in any order, and only a wait for zero settles them. They have a queue of their own here,
//! even where they share `lgkmcnt` with LDS: they can delay such a wait, but never satisfy it early for an LDS operation.

use wavetrap_isa::op::{Control, Counter, Op, Routing, Waits};
use wavetrap_isa::{Encoding, Target};
use wavetrap_machine::Site;

#[derive(Clone, Copy, Default)]
pub struct Flight {
    issued: [u32; 4],
    settled: [u32; 4],
    /// How many operations each queue can hold. A wave stalls before it issues one more.
    capacities: [u32; 4],
}

/// The queues that an instruction joins, a bit for each [`Counter`].
pub fn queues(site: &Site) -> u8 {
    let instruction = &site.instruction;
    let is_cache_control = matches!(site.op, Op::Control(Control::Invalidate | Control::WriteBack));
    if is_cache_control && instruction.encoding == Encoding::Buffer {
        // Compilers disagree on whether these count. Counting them can only hide a missing wait.
        return u8::from(!instruction.target.has_store_counter()) << Counter::VectorLoad as u8;
    }
    let is_scalar = site.effects.routing == Routing::Scalar && !is_cache_control;
    site.effects
        .counters
        .iter()
        .fold(0, |set, &counter| set | 1 << if is_scalar { Counter::Scalar } else { counter } as u8)
}

impl Flight {
    pub fn new(target: Target) -> Flight {
        // A full counter of scalar loads shows that one has landed, but not which.
        let capacity =
            |counter: Counter| if counter == Counter::Scalar { u32::MAX } else { counter.limit(target).into() };
        Flight { capacities: Counter::ALL.map(capacity), ..Flight::default() }
    }

    #[inline(always)]
    pub fn issue(&mut self, queues: u8) {
        for queue in 0..self.issued.len() {
            self.issued[queue] = self.issued[queue].saturating_add(u32::from(queues >> queue & 1));
            self.settled[queue] = self.settled[queue].max(self.issued[queue].saturating_sub(self.capacities[queue]));
        }
    }

    pub fn wait(&mut self, waits: Waits, target: Target) {
        for counter in [Counter::VectorLoad, Counter::VectorStore, Counter::Lds] {
            if let Some(left) = waits.get(counter) {
                let settled = &mut self.settled[counter as usize];
                *settled = self.issued[counter as usize].saturating_sub(left.into()).max(*settled);
            }
        }
        if waits.get(Counter::of_scalar_unit(target)) == Some(0) {
            self.settled[Counter::Scalar as usize] = self.issued[Counter::Scalar as usize];
        }
    }

    /// The ticket of the newest operation. The first is 1.
    #[inline(always)]
    pub fn newest(&self, counter: Counter) -> u32 {
        self.issued[counter as usize]
    }

    /// The newest ticket that is known to have completed.
    #[inline(always)]
    pub fn settled(&self, counter: Counter) -> u32 {
        self.settled[counter as usize]
    }

    /// The loosest wait that settles `ticket`.
    pub fn wait_for(&self, counter: Counter, ticket: u32, target: Target) -> String {
        let later = if counter == Counter::Scalar { 0 } else { self.newest(counter).saturating_sub(ticket) };
        wait_text(counter, later.min(u32::from(counter.limit(target)) - 1), target)
    }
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
        let mut flight = Flight::new(target());
        issued.iter().for_each(|&counter| flight.issue(1 << counter as u8));
        let instruction = wavetrap_isa::decode(target(), WaveSize::Wave64, &wait.to_le_bytes()).unwrap();
        let Op::Control(Control::Wait(waits)) = instruction.op() else { panic!("{instruction} is no wait") };
        flight.wait(waits, target());
        flight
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
