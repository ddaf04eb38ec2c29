//! Chooses addresses within one part of the arena. It maps nothing.
//!
//! A *slot* is a range that holds one allocation at a time, in its middle half, so that neighbours lie at least half a
//! slot apart. A freed slot rests for a while. Its next allocation then starts after the end of the last one, so that
//! a stale pointer still leads to no buffer. A slot with no room left for that is *spent*.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::CARRY;
use super::pages::PAGE;

/// How many freed slots of one size rest before the oldest is used again.
pub(super) const RESTING_SLOTS: usize = 1024;
/// How many spent slots of one size wait before the oldest gives its addresses out a second time.
const WAITING_SLOTS: usize = 4096;
/// Between one allocation of a slot and its next. It is small, so that many in a row can use one page table.
const LARGEST_GAP: u64 = 32 << 10;

#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    pub start: u64,
    pub size: u64,
    /// No address from here on has been given out.
    pub unused: u64,
}

impl Slot {
    fn new(start: u64, size: u64) -> Slot {
        Slot { start, size, unused: start + size / 4 }
    }

    pub fn range(self) -> Range<u64> {
        self.start..self.start + self.size
    }

    pub fn is_untouched(self) -> bool {
        self.unused == self.start + self.size / 4
    }

    fn has_room_for(self, bytes: u64) -> bool {
        self.unused + bytes <= self.start + self.size / 4 * 3
    }

    /// The same slot, once an allocation of `bytes` has had its turn in it.
    pub fn after(self, bytes: u64) -> Slot {
        let gap = (self.size / 8192).clamp(PAGE, LARGEST_GAP);
        Slot { unused: (self.unused + bytes + gap).next_multiple_of(PAGE), ..self }
    }
}

/// How hard a zone tries. Each step is taken only when no zone can serve the one before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    Ordinary,
    /// Any spent slot will do, however recently it was freed.
    Desperate,
}

#[derive(Clone, Copy)]
pub(super) struct Taken {
    pub slot: Slot,
    /// Its addresses have been given out before.
    pub is_reused: bool,
}

#[derive(Default)]
struct Returned {
    resting: VecDeque<Slot>,
    spent: VecDeque<Slot>,
}

pub(super) struct Zone {
    range: Range<u64>,
    /// The size of a slot, unless its allocation needs a larger one.
    pub spacing: u64,
    /// Left out after each slot, so that an error by a round stride does not lead into a neighbour.
    stagger: u64,
    /// Where the next new slot starts.
    next: u64,
    /// No slot lies below this: the addresses are kept for allocations that must have their old place.
    kept: u64,
    /// By the size of the slots.
    returned: BTreeMap<u64, Returned>,
}

impl Zone {
    pub fn new(range: Range<u64>, spacing: u64, stagger: u64) -> Zone {
        Zone { next: range.start, kept: range.start, range, spacing, stagger, returned: BTreeMap::new() }
    }

    pub fn holds(&self, address: u64) -> bool {
        self.range.contains(&address)
    }

    /// A slot with room for `bytes` at its first unused address.
    pub fn take(&mut self, bytes: u64, need: Need) -> Option<Taken> {
        let size = bytes.checked_mul(2)?.checked_next_power_of_two()?.max(self.spacing);
        let fresh = |slot| Taken { slot, is_reused: false };
        let waiting = if need == Need::Desperate { 0 } else { WAITING_SLOTS };
        self.take_resting(size, bytes, RESTING_SLOTS)
            .map(fresh)
            .or_else(|| self.take_spent(size, waiting))
            .or_else(|| self.take_new(size).map(fresh))
            .or_else(|| self.take_resting(size, bytes, 0).map(fresh))
    }

    /// A slot whose first unused address is `lead` bytes below its middle. The middle can serve only one allocation at a
    /// time, so a slot that has had its turn gives its addresses out again.
    pub fn take_across_middle(&mut self, bytes: u64, lead: u64) -> Option<Taken> {
        let size = bytes.checked_mul(4)?.checked_next_power_of_two()?.max(self.spacing);
        let rested = |zone: &mut Zone| {
            let returned = zone.returned.get_mut(&size).filter(|returned| returned.resting.len() > RESTING_SLOTS)?;
            returned.resting.pop_front()
        };
        let slot = self.take_new(size).or_else(|| rested(self))?;
        let unused = (slot.start + size / 2) / CARRY * CARRY - lead;
        Some(Taken { slot: Slot { unused, ..slot }, is_reused: !slot.is_untouched() })
    }

    /// Leaves at least `left` slots resting.
    fn take_resting(&mut self, size: u64, bytes: u64, left: usize) -> Option<Slot> {
        let returned = self.returned.get_mut(&size)?;
        while returned.resting.len() > left {
            let slot = returned.resting.pop_front()?;
            if slot.has_room_for(bytes) {
                return Some(slot);
            }
            returned.spent.push_back(slot);
        }
        None
    }

    /// Leaves at least `left` slots waiting.
    fn take_spent(&mut self, size: u64, left: usize) -> Option<Taken> {
        let spent = &mut self.returned.get_mut(&size).filter(|returned| returned.spent.len() > left)?.spent;
        let start = spent.pop_front()?.start;
        Some(Taken { slot: Slot::new(start, size), is_reused: true })
    }

    fn take_new(&mut self, size: u64) -> Option<Slot> {
        let slot = Slot::new(self.next, size);
        let end = self.next.checked_add(size).filter(|&end| end <= self.range.end)?;
        self.next = end + self.stagger;
        Some(slot)
    }

    pub fn give_back(&mut self, slot: Slot) {
        self.returned.entry(slot.size).or_default().resting.push_back(slot);
    }

    /// Keeps slots away from `pages`. Fails if they may lie in one that was given out.
    pub fn keep(&mut self, pages: &Range<u64>) -> Option<()> {
        if pages.end <= self.range.start || pages.start >= self.range.end {
            return Some(());
        }
        if self.next == self.kept {
            // As after any allocation, a stray access should land in no other.
            self.kept = self.kept.max(pages.end + self.spacing);
            self.next = self.kept;
        }
        (pages.end <= self.kept).then_some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    #[test]
    fn no_address_is_given_out_twice_until_the_zone_says_so() {
        let mut zone = Zone::new(0..64 * MIB, 8 * MIB, 0);
        let mut given: Vec<Range<u64>> = Vec::new();
        while let Some(Taken { slot, is_reused }) = zone.take(MIB, Need::Ordinary) {
            let range = slot.unused..slot.unused + MIB;
            assert!(!is_reused && given.iter().all(|old| old.end < range.start || range.end < old.start));
            given.push(range);
            zone.give_back(slot.after(MIB));
        }
        assert_eq!(given.len(), 8 * 3);
        let oldest = zone.take(MIB, Need::Desperate).unwrap();
        assert!(oldest.is_reused && oldest.slot.unused == given[0].start);
    }

    #[test]
    fn kept_addresses_are_in_no_slot() {
        let mut zone = Zone::new(0..64 * MIB, 8 * MIB, 0);
        zone.keep(&(10 * MIB..11 * MIB)).unwrap();
        assert_eq!(zone.take(1, Need::Ordinary).unwrap().slot.start, 19 * MIB);
        assert_eq!(zone.keep(&(10 * MIB..11 * MIB)), Some(()));
        assert_eq!(zone.keep(&(20 * MIB..21 * MIB)), None);
    }
}
