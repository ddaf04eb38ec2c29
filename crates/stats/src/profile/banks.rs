//! How many cycles LDS needs for one instruction, and how many cache lines a global access touches.
//!
//! LDS serves a wave in phases, each a fixed set of lanes. A phase takes as many cycles as its busiest bank has
//! different dwords to serve. Lanes that name the same dword share it, except in an atomic, where each takes a turn.

use wavetrap_isa::Target;
use wavetrap_isa::op::Action;
use wavetrap_machine::{Access, lanes_of};

use crate::counts::{Counts, SECTOR_BYTES};

/// For each phase, its lanes among the first 32. The upper half of a wave64 repeats them.
const BY_32: &[u32] = &[!0];
const BY_16: &[u32] = &[0xffff, 0xffff_0000];
const BY_8: &[u32] = &[0xff, 0xff00, 0xff_0000, 0xff00_0000];
/// Lanes 0-3 with 20-23, 4-7 with 16-19, and so on.
const WIDE_LOADS: &[u32] = &[0x00f0_000f, 0x000f_00f0, 0xf000_0f00, 0x0f00_f000];
/// Lanes 0-3, 12-15 and 20-27, then the rest.
const WIDE_LOADS_ON_64_BANKS: &[u32] = &[0x0ff0_f00f, 0xf00f_0ff0];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Cost {
    /// Cycles, or cache lines.
    pub actual: u16,
    /// The same without conflicts, or if the bytes lay together.
    pub least: u16,
    /// Of global memory.
    pub sectors: u16,
}

impl Cost {
    #[inline]
    pub fn add_lds_accesses(self, times: u64, counts: &mut Counts) {
        counts.lds_accesses += times;
        counts.lds_cycles += times * u64::from(self.actual);
        counts.lds_conflict_cycles += times * u64::from(self.actual - self.least);
    }
}

/// The number of banks, and the phases.
fn rule(target: Target, action: Action, bytes: u8) -> (u32, &'static [u32]) {
    let is_load = action == Action::Load;
    let has_64_banks = target.lds_banks() == 64;
    match bytes {
        // No source gives gfx1250's phases, so each has as many lanes as fill the banks.
        _ if has_64_banks && target.has_wave32() => (64, if bytes > 8 { BY_16 } else { BY_32 }),
        8 if is_load && has_64_banks => (64, BY_32),
        16 if is_load && has_64_banks => (64, WIDE_LOADS_ON_64_BANKS),
        12.. if is_load && target.interleaves_wide_lds_loads() => (32, WIDE_LOADS),
        12.. => (32, BY_8),
        5.. => (32, BY_16),
        _ => (32, BY_32),
    }
}

/// A set of up to 512 numbers that is emptied in one step.
pub(super) struct Seen {
    /// A number, with the round in which it was added above it.
    slots: Box<[u64; Seen::SLOTS]>,
    round: u64,
}

impl Default for Seen {
    fn default() -> Seen {
        Seen { slots: Box::new([0; Seen::SLOTS]), round: 0 }
    }
}

impl Seen {
    const SLOTS: usize = 1024;

    fn clear(&mut self) {
        self.round = (self.round + 1) & u64::from(u32::MAX);
        if self.round == 0 {
            self.slots.fill(0);
            self.round = 1;
        }
    }

    /// Whether it is new.
    #[inline]
    fn insert(&mut self, number: u32) -> bool {
        let entry = self.round << 32 | u64::from(number);
        let mut slot = number.wrapping_mul(0x9e37_79b9) as usize >> 22;
        while self.slots[slot] >> 32 == self.round {
            if self.slots[slot] == entry {
                return false;
            }
            slot = (slot + 1) % Seen::SLOTS;
        }
        self.slots[slot] = entry;
        true
    }
}

/// The lanes of one access. A lane's address is `shift` plus its offset, modulo 2^32.
#[derive(Clone, Copy)]
pub(super) struct Footprint<'a> {
    pub lanes: u64,
    pub shift: u32,
    pub offsets: &'a [u32; 64],
    pub bytes: u8,
}

impl<'a> Footprint<'a> {
    #[inline]
    pub fn of(access: &Access<'a>) -> Footprint<'a> {
        Footprint { lanes: access.lanes, shift: access.base as u32, offsets: access.offsets, bytes: access.bytes }
    }

    /// The first piece of `1 << bits` bytes that the lane touches, and how many more.
    #[inline]
    fn pieces(&self, lane: usize, bits: u32) -> (u32, u32) {
        let address = self.shift.wrapping_add(self.offsets[lane]);
        (address >> bits, ((address & ((1 << bits) - 1)) + u32::from(self.bytes.max(1)) - 1) >> bits)
    }

    pub fn lds_cycles(&self, target: Target, action: Action, seen: &mut Seen) -> Cost {
        let (banks, phases) = rule(target, action, self.bytes);
        let is_atomic = matches!(action, Action::Atomic(..));
        let mut cost = Cost::default();
        for phase in phases.iter().flat_map(|&phase| [u64::from(phase), u64::from(phase) << 32]) {
            if self.lanes & phase == 0 {
                continue;
            }
            let mut waiting = [0u8; 64];
            let mut longest = 0;
            seen.clear();
            for lane in lanes_of(self.lanes & phase) {
                let (first, more) = self.pieces(lane, 2);
                for dword in first..first + more + 1 {
                    if is_atomic || seen.insert(dword) {
                        let queue = &mut waiting[(dword & (banks - 1)) as usize % 64];
                        *queue += 1;
                        longest = longest.max(*queue);
                    }
                }
            }
            cost = Cost { actual: cost.actual + u16::from(longest), least: cost.least + 1, sectors: 0 };
        }
        cost
    }

    pub fn cache_lines(&self, line_bytes: u32, seen: &mut Seen) -> Cost {
        /// Tells a line's number from a sector's.
        const LINE_MARK: u32 = 1 << 31;
        let line_shift = (line_bytes / SECTOR_BYTES).trailing_zeros();
        let mut cost = Cost::default();
        let mut previous = None;
        seen.clear();
        for lane in lanes_of(self.lanes) {
            let (first, more) = self.pieces(lane, SECTOR_BYTES.trailing_zeros());
            for sector in first..first + more + 1 {
                if previous.replace(sector) != Some(sector) && seen.insert(sector) {
                    cost.sectors += 1;
                    cost.actual += u16::from(seen.insert(sector >> line_shift | LINE_MARK));
                }
            }
        }
        Cost { least: cost.actual.min(self.total_bytes().div_ceil(line_bytes) as u16), ..cost }
    }

    #[inline]
    pub fn total_bytes(&self) -> u32 {
        self.lanes.count_ones() * u32::from(self.bytes)
    }
}

/// Most instructions repeat one pattern of addresses from different starts, so its cost is kept for each alignment.
pub(super) struct Memo {
    lanes: u64,
    /// For each lane, all ones if it is active, and its distance from the first active lane.
    active: [u32; 64],
    distances: [u32; 64],
    costs: [Cost; Memo::ALIGNMENTS],
    /// Accesses since the pattern last repeated.
    misses: u32,
}

impl Default for Memo {
    fn default() -> Memo {
        Memo { lanes: 0, active: [0; 64], distances: [0; 64], costs: [Cost::default(); Memo::ALIGNMENTS], misses: 0 }
    }
}

impl Memo {
    const ALIGNMENTS: usize = 128;

    /// `work_out` must give the same for addresses that are all moved by a multiple of `period`, a power of two.
    #[inline]
    pub fn cost(&mut self, footprint: &Footprint, period: u32, work_out: impl FnOnce() -> Cost) -> Cost {
        let first = footprint.offsets[footprint.lanes.trailing_zeros() as usize % 64];
        let differs = |lanes: std::ops::Range<usize>| {
            let difference = |lane: usize| footprint.offsets[lane].wrapping_sub(first) ^ self.distances[lane];
            lanes.fold(0, |any, lane| any | difference(lane) & self.active[lane]) != 0
        };
        if footprint.lanes != self.lanes || differs(0..32) || self.lanes >> 32 != 0 && differs(32..64) {
            // Addresses that depend on data never repeat, so they are remembered only now and then.
            self.misses = self.misses.wrapping_add(1);
            if self.misses > 4 && !self.misses.is_multiple_of(32) {
                return work_out();
            }
            self.lanes = footprint.lanes;
            self.active = std::array::from_fn(|lane| 0u32.wrapping_sub((footprint.lanes >> lane) as u32 & 1));
            self.distances = footprint.offsets.map(|offset| offset.wrapping_sub(first));
            self.costs.fill(Cost::default());
        } else {
            self.misses = 0;
        }
        let cost = &mut self.costs[(footprint.shift.wrapping_add(first) & (period - 1)) as usize % Memo::ALIGNMENTS];
        if cost.actual == 0 {
            *cost = work_out();
        }
        *cost
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::TestRunner;

    use super::*;

    #[test]
    fn remembered_costs_equal_a_plain_count() {
        let access =
            (prop_oneof![Just(!0), Just(0xffff_ffff), 1..u64::MAX], prop_oneof![Just(8), 0..200u32], any::<u32>());
        let runs = (prop::sample::select(vec![1u8, 4, 12, 16]), prop::collection::vec(access, 1..20));
        let outcome = TestRunner::deterministic().run(&runs, |(bytes, accesses)| {
            let mut memo = Memo::default();
            let mut seen = Seen::default();
            for (lanes, stride, shift) in accesses {
                let offsets = std::array::from_fn(|lane| lane as u32 * stride);
                let footprint = Footprint { lanes, shift, offsets: &offsets, bytes };
                let touched = lanes_of(lanes).flat_map(|lane| (0..bytes).map(move |byte| (lane, u64::from(byte))));
                let lines: BTreeSet<_> =
                    touched.map(|(lane, byte)| (u64::from(shift) + u64::from(offsets[lane]) + byte) / 64).collect();
                let pairs: BTreeSet<_> = lines.iter().map(|line| line / 2).collect();
                let cost = memo.cost(&footprint, 128, || footprint.cache_lines(128, &mut seen));
                prop_assert_eq!([cost.sectors, cost.actual].map(usize::from), [lines.len(), pairs.len()]);
            }
            Ok(())
        });
        outcome.unwrap();
    }
}
