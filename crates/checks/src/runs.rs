//! An access as runs of adjacent bytes, so that a check's cost follows the runs and not the lanes.

use std::sync::Arc;

use wavetrap_isa::op::{Action, Counter, Half, Op, Transfer};
use wavetrap_isa::{CachePolicy, Operand};
use wavetrap_machine::{Access, Allocation, AllocationKind, At, Shape, lanes_of};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Run {
    pub start: u64,
    pub end: u64,
}

impl Run {
    /// If the access's shape shows it to be one.
    #[inline(always)]
    pub fn of(access: &Access) -> Option<Run> {
        Run::of_lanes(access.shape, access.base, access.offsets, access.lanes, access.bytes)
    }

    #[inline(always)]
    pub fn of_lanes(shape: Shape, base: u64, offsets: &[u32; 64], lanes: u64, bytes: u8) -> Option<Run> {
        let places = match shape {
            Shape::Contiguous => 64 - lanes.leading_zeros() - lanes.trailing_zeros(),
            Shape::Uniform => 1,
            Shape::General => return None,
        };
        let start = base.wrapping_add(offsets[lanes.trailing_zeros() as usize % 64].into());
        Some(Run { start, end: start + u64::from(places) * u64::from(bytes) })
    }

    /// From the lowest byte of an access to the highest.
    #[inline(always)]
    pub fn around(access: &Access) -> Run {
        Run::of(access).unwrap_or_else(|| {
            // Offsets from 2^31 on are rare, and every host can compare signed vectors.
            let offset = |lane: usize| access.offsets[lane] as i32;
            let widen = |(low, high): (i32, i32), lane: usize| (low.min(offset(lane)), high.max(offset(lane)));
            let (low, high) = match access.lanes {
                u64::MAX => (0..64).fold((i32::MAX, 0), widen),
                0xffff_ffff => (0..32).fold((i32::MAX, 0), widen),
                lanes => lanes_of(lanes).fold((i32::MAX, 0), widen),
            };
            let end = access.base.wrapping_add(high as u64 + u64::from(access.bytes));
            if low < 0 {
                Run { start: 0, end: u64::MAX }
            } else {
                Run { start: access.base.wrapping_add(low as u64), end }
            }
        })
    }

    #[inline(always)]
    pub fn overlaps(self, other: Run) -> bool {
        self.start < other.end && other.start < self.end
    }
}

/// One side of the host's copy, if it lies in memory that kernels can see.
pub type CopySide<'a> = Option<&'a (Arc<Allocation>, Run)>;

#[derive(Default)]
pub struct Runs {
    /// Lanes and runs that repeat the one before them are left out.
    pub runs: Vec<Run>,
    /// No two lanes touch the same byte.
    pub is_disjoint: bool,
}

/// The runs of the current access, which are worked out when a check first asks for them.
#[derive(Default)]
pub struct LazyRuns {
    runs: Runs,
    is_known: bool,
}

impl LazyRuns {
    /// Before the next access.
    #[inline(always)]
    pub fn forget(&mut self) -> &mut LazyRuns {
        self.is_known = false;
        self
    }

    #[inline(always)]
    pub fn of(&mut self, access: &Access) -> &Runs {
        if !std::mem::replace(&mut self.is_known, true) {
            self.runs.split(access);
        }
        &self.runs
    }
}

impl Runs {
    /// Of up to 64 bits, as a flag is.
    #[inline]
    pub fn is_one_word(&self) -> bool {
        self.runs.len() <= 1 && self.runs.iter().all(|run| run.end - run.start <= 8)
    }

    /// Not for interleaved scratch.
    #[inline]
    pub fn split(&mut self, access: &Access) {
        self.split_lanes(access.shape, access.base, access.offsets, access.lanes, access.bytes);
    }

    #[inline(always)]
    pub fn split_lanes(&mut self, shape: Shape, base: u64, offsets: &[u32; 64], lanes: u64, bytes: u8) {
        let Some(run) = Run::of_lanes(shape, base, offsets, lanes, bytes) else {
            return self.join_lanes(base, offsets, lanes, bytes);
        };
        self.runs.clear();
        self.runs.push(run);
        self.is_disjoint = shape == Shape::Contiguous;
    }

    #[inline(never)]
    fn join_lanes(&mut self, base: u64, all_offsets: &[u32; 64], active: u64, bytes: u8) {
        let bytes = u32::from(bytes);
        let first = all_offsets[active.trailing_zeros() as usize % 64];
        self.runs.clear();
        let mut joiner = Joiner {
            runs: &mut self.runs,
            base,
            open: Offsets { start: first, end: first },
            closed: Offsets::default(),
        };
        let mut is_disjoint = true;
        let mut rest = active;
        // Eight lanes at a time, which usually are one run or one place.
        while rest != 0 {
            let part = rest.trailing_zeros() as usize / 8 % 8;
            let lanes = rest & 0xff << (8 * part);
            let offsets = &all_offsets.as_chunks::<8>().0[part];
            let is_whole = lanes >> (8 * part) == 0xff;
            if is_whole && offsets[1] == offsets[0] && rises_by(offsets, 0) {
                joiner.add(offsets[0], bytes);
                is_disjoint = false;
            } else if is_whole && rises_by(offsets, bytes) {
                is_disjoint &= joiner.add(offsets[0], 8 * bytes);
            } else {
                lanes_of(lanes).for_each(|lane| is_disjoint &= joiner.add(all_offsets[lane], bytes));
            }
            rest &= !lanes;
        }
        joiner.close();
        self.is_disjoint = is_disjoint;
    }
}

#[inline(always)]
fn rises_by(offsets: &[u32; 8], step: u32) -> bool {
    (0..8).fold(0, |odd, lane| odd | offsets[lane].wrapping_sub(lane as u32 * step) ^ offsets[0]) == 0
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Offsets {
    start: u32,
    end: u32,
}

/// Joins ranges of offsets into runs.
struct Joiner<'a> {
    runs: &'a mut Vec<Run>,
    base: u64,
    /// The run that may still grow, and the one before it.
    open: Offsets,
    closed: Offsets,
}

impl Joiner<'_> {
    /// Gives whether the range lies above the one before.
    #[inline(always)]
    fn add(&mut self, start: u32, bytes: u32) -> bool {
        let end = start.wrapping_add(bytes);
        let is_above = start >= self.open.end;
        if start == self.open.end {
            self.open.end = end;
        } else if end != self.open.end || start < self.open.start {
            self.close();
            self.closed = self.open;
            self.open = Offsets { start, end };
        }
        is_above
    }

    #[inline(always)]
    fn close(&mut self) {
        if self.open != self.closed {
            let start = self.base.wrapping_add(self.open.start.into());
            self.runs.push(Run { start, end: start + u64::from(self.open.end.wrapping_sub(self.open.start)) });
        }
    }
}

/// Whether an access is more than one word, as far as its first and last lane show.
#[inline(always)]
pub fn is_surely_spread(access: &Access) -> bool {
    are_surely_spread(access.offsets, access.lanes, access.bytes)
}

#[inline(always)]
pub fn are_surely_spread(offsets: &[u32; 64], lanes: u64, bytes: u8) -> bool {
    let first = offsets[lanes.trailing_zeros() as usize % 64];
    let last = offsets[63 - lanes.leading_zeros() as usize % 64];
    u64::from(first.abs_diff(last)) + u64::from(bytes) > 8
}

/// The addresses of the aligned words that hold these bytes.
pub fn words_of(runs: &[Run]) -> impl Iterator<Item = u64> {
    runs.iter().flat_map(|run| (run.start & !3..run.end).step_by(4))
}

/// The lanes that touch any of these bytes.
pub fn lanes_touching(access: &Access, start: u64, end: u64) -> u64 {
    let touches = |&lane: &usize| access.address(lane) < end && start < access.address(lane) + u64::from(access.bytes);
    lanes_of(access.lanes).filter(touches).fold(0, |lanes, lane| lanes | 1 << lane)
}

/// Whether it is a plain read of one place in the runtime's memory, such as a kernel argument. Every wave makes some.
#[inline(always)]
pub fn reads_arguments(at: At, access: &Access) -> bool {
    let is_runtimes = access.allocation.is_some_and(|memory| memory.purpose.kind == AllocationKind::Runtime);
    is_runtimes
        && access.lanes == 1
        && !access.writes()
        && at.site.instruction.addressing.cache == CachePolicy::default()
}

#[inline(always)]
pub fn loads_to_lds(at: At) -> bool {
    matches!(at.site.op, Op::Memory(op) if op.to_lds)
}

/// That of an asynchronous or a tensor copy.
#[inline(always)]
pub fn copy_counter(at: At) -> Option<Counter> {
    if let Op::Memory(op) = &at.site.op { op.copy_counter() } else { None }
}

/// Whether each lane's bytes go between memory and its own registers as they are.
#[inline(always)]
pub fn moves_bytes(at: At) -> bool {
    matches!(at.site.op, Op::Memory(op) if op.transfer == Transfer::Plain)
}

pub fn is_formatted(at: At) -> bool {
    matches!(at.site.op, Op::Memory(op) if matches!(op.transfer, Transfer::Formatted { .. }))
}

/// Where a byte of an access lies in its data registers: which register, and how many bits up.
#[inline]
pub fn place_in_data(at: At, access: &Access, byte: usize) -> (usize, u32) {
    let is_high = matches!(at.site.op, Op::Memory(op) if op.half == Some(Half::High));
    let byte = usize::from(access.first_byte) + byte + 2 * usize::from(is_high);
    (byte / 4, 8 * (byte % 4) as u32)
}

/// A byte that a lane is about to store.
pub fn stored_byte(at: At, access: &Access, lane: usize, byte: usize) -> Option<u8> {
    if access.action == Action::Store && (is_formatted(at) || loads_to_lds(at)) {
        return Some(access.staged.byte(at.wave, lane, usize::from(access.first_byte) + byte));
    }
    let (register, shift) = place_in_data(at, access, byte);
    let word = match access.source.part(register as u8) {
        _ if !moves_bytes(at) => return None,
        Operand::Vector { first, .. } => *at.wave.vector(first)?.get(lane)?,
        Operand::Scalar { first, .. } => at.wave.scalar(first),
        _ => return None,
    };
    Some((word >> shift) as u8)
}

/// What memory holds before the access takes effect.
pub fn current_byte(at: At, access: &Access, address: u64) -> Option<u8> {
    let Some(allocation) = access.allocation else { return at.group.lds.get(address as usize).copied() };
    let mut byte = [0];
    allocation.read(address, &mut byte).map(|()| byte[0])
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn runs_cover_just_the_bytes_of_the_lanes(
            eights in prop::array::uniform8((0..6u32, 0..3u32, prop_oneof![Just(0xff), any::<u8>()])),
            kept in prop::sample::select(vec![0xff00, 0x0e00, u64::MAX]),
            bytes in prop::sample::select(vec![1, 4, 12u8]),
        ) {
            let offset = |lane: usize| (4 * eights[lane / 8].0 + lane as u32 % 8 * eights[lane / 8].1) * u32::from(bytes);
            let offsets = std::array::from_fn(offset);
            let lanes = u64::from_le_bytes(eights.map(|eight| eight.2)) & kept | 1 << 9;
            let of_lane = |lane: usize| (0..bytes).map(move |byte| 100 + u64::from(offsets[lane]) + u64::from(byte));
            let touched: BTreeSet<_> = lanes_of(lanes).flat_map(of_lane).collect();
            for shape in [Shape::General, Shape::of::<64>(&offsets, lanes, bytes)] {
                let mut runs = Runs::default();
                runs.split_lanes(shape, 100, &offsets, lanes, bytes);
                prop_assert_eq!(&runs.runs.iter().flat_map(|run| run.start..run.end).collect::<BTreeSet<_>>(), &touched);
                prop_assert!(!runs.is_disjoint || touched.len() == lanes.count_ones() as usize * usize::from(bytes));
            }
        }
    }
}
