//! The bytes of LDS that an access touches, in a form that is cheap to keep and to compare.
//!
//! The swizzled addresses of a matrix kernel form no runs, but their distances from lane to lane repeat. Each such
//! *pattern* is kept once, with a bitmap of its words. A *footprint* is a range of bytes, and the pattern within it.

use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::FxBuildHasher;
use wavetrap_machine::{Access, Shape, lanes_of};

use crate::runs::{Run, Runs};

const MOST_PATTERNS: usize = 512;
const SLOTS: usize = 4 * MOST_PATTERNS;
const MOST_PROBES: usize = 4;
/// Addresses that come from data seldom repeat, and would not repay a bitmap.
const USES_FOR_A_BITMAP: u32 = 4;
/// Stands for a footprint that has all bytes of its range, and for an empty slot.
const NO_PATTERN: u16 = u16::MAX;
const ZONE_BYTES: u32 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Footprint {
    start: u32,
    end: u32,
    pattern: u16,
    /// It has no word in part.
    pub has_whole_words: bool,
}

impl Footprint {
    #[inline(always)]
    pub fn range(self) -> Run {
        Run { start: self.start.into(), end: self.end.into() }
    }

    /// A bit for each KiB that its range reaches into. After 64 KiB the bits repeat.
    #[inline(always)]
    pub fn zones(self) -> u64 {
        let first = self.start / ZONE_BYTES;
        let further = (self.end - 1) / ZONE_BYTES - first;
        (u64::MAX >> (63 - further.min(63))).rotate_left(first)
    }

    #[inline(always)]
    fn words(self) -> Range<u32> {
        self.start / 4..self.end.div_ceil(4)
    }
}

/// 64 words of a bitmap.
#[derive(Clone, Copy)]
struct Block {
    index: u32,
    bits: u64,
}

/// The blocks that have a range of words.
#[inline(always)]
fn blocks_of(words: Range<u32>) -> impl Iterator<Item = Block> {
    (words.start / 64..words.end.div_ceil(64)).map(move |index| {
        let below = words.start.saturating_sub(64 * index);
        let above = (64 * index + 64).saturating_sub(words.end);
        Block { index, bits: u64::MAX << below & u64::MAX >> above }
    })
}

struct Pattern {
    lanes: u64,
    bytes: u8,
    /// For each of `lanes`: its distance from the word in which the first lane starts.
    distances: [u32; 64],
    /// The same for the lowest byte, and for the byte after the highest.
    start: i32,
    end: i32,
    has_whole_words: bool,
    uses: u32,
    /// Counted from the word of the lowest byte. Empty until the pattern has come back often enough.
    blocks: Vec<Block>,
    /// It has a bitmap, and no two lanes touch the same byte.
    is_disjoint: bool,
}

impl Pattern {
    /// `origin` is the offset from which the distances count.
    fn of(access: &Access, origin: u32) -> Pattern {
        let mut distances = access.offsets.map(|offset| offset.wrapping_sub(origin));
        let first = distances[access.lanes.trailing_zeros() as usize % 64];
        lanes_of(!access.lanes).for_each(|lane| distances[lane] = first);
        let signed = || distances.iter().map(|&distance| distance as i32);
        Pattern {
            lanes: access.lanes,
            bytes: access.bytes,
            start: signed().fold(i32::MAX, i32::min),
            end: signed().fold(i32::MIN, i32::max) + i32::from(access.bytes),
            has_whole_words: signed().fold(access.bytes.into(), |all: i32, distance| all | distance) % 4 == 0,
            distances,
            uses: 0,
            blocks: Vec::new(),
            is_disjoint: false,
        }
    }

    #[inline(always)]
    fn fits(&self, access: &Access, origin: u32) -> bool {
        let misfit = |lane: usize| access.offsets[lane].wrapping_sub(origin) ^ self.distances[lane];
        let add = |all: u32, lane: usize| all | misfit(lane);
        // With all lanes active, the loop becomes vector code.
        let misfits = match access.lanes {
            u64::MAX => (0..64).fold(0, add),
            0xffff_ffff => (0..32).fold(0, add),
            lanes => lanes_of(lanes).fold(0, add),
        };
        misfits == 0 && self.lanes == access.lanes && self.bytes == access.bytes
    }

    #[cold]
    fn make_bitmap(&mut self) {
        let bytes = u32::from(self.bytes);
        let lowest_word = self.start & !3;
        let start_of = |lane: usize| self.distances[lane].wrapping_sub(lowest_word as u32);
        let mut starts: Vec<u32> = lanes_of(self.lanes).map(start_of).collect();
        starts.sort_unstable();
        self.is_disjoint = starts.array_windows().all(|[low, high]| high - low >= bytes);
        for block in starts.into_iter().flat_map(|start| blocks_of(start / 4..(start + bytes).div_ceil(4))) {
            match self.blocks.last_mut() {
                Some(last) if last.index == block.index => last.bits |= block.bits,
                _ => self.blocks.push(block),
            }
        }
    }
}

/// A footprint means something only to the `Patterns` that gave it, and only until those are cleared.
#[derive(Default)]
pub struct Patterns {
    all: Vec<Pattern>,
    /// A hash table of indices into `all`. It may forget a pattern, which is then kept twice.
    slots: Vec<u16>,
    scratch: Runs,
}

impl Patterns {
    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.all.len() >= MOST_PATTERNS
    }

    pub fn clear(&mut self) {
        self.all.clear();
        self.slots.clear();
    }

    #[inline(always)]
    pub fn footprint(&mut self, access: &Access) -> Footprint {
        let Some(Run { start, end }) = Run::of(access) else { return self.scattered(access) };
        let has_whole_words = (start | end).is_multiple_of(4);
        Footprint { start: start as u32, end: end as u32, pattern: NO_PATTERN, has_whole_words }
    }

    #[inline(always)]
    fn scattered(&mut self, access: &Access) -> Footprint {
        let first_lane = access.lanes.trailing_zeros() as usize % 64;
        let first = access.address(first_lane) as u32;
        let origin = access.offsets[first_lane].wrapping_sub(first % 4);
        let home = home_slot(access, origin);
        let is_match = |&index: &u16| self.all.get(usize::from(index)).is_some_and(|known| known.fits(access, origin));
        let at_home = self.slots.get(home).copied().filter(is_match);
        let index = at_home.unwrap_or_else(|| self.find_or_add(access, origin, home));
        let pattern = &mut self.all[usize::from(index)];
        if pattern.blocks.is_empty() {
            pattern.uses += 1;
            if pattern.uses == USES_FOR_A_BITMAP {
                pattern.make_bitmap();
            }
        }
        let first_word = first & !3;
        Footprint {
            start: first_word.wrapping_add_signed(pattern.start),
            end: first_word.wrapping_add_signed(pattern.end),
            pattern: index,
            has_whole_words: pattern.has_whole_words,
        }
    }

    /// For a pattern that is not in its home slot.
    #[inline(never)]
    fn find_or_add(&mut self, access: &Access, origin: u32, home: usize) -> u16 {
        self.slots.resize(SLOTS + MOST_PROBES, NO_PATTERN);
        let mut slot = home;
        while self.slots[slot] != NO_PATTERN && slot < home + MOST_PROBES {
            slot += 1;
            let index = self.slots[slot];
            if self.all.get(usize::from(index)).is_some_and(|known| known.fits(access, origin)) {
                return index;
            }
        }
        self.slots[slot] = self.all.len() as u16;
        self.all.push(Pattern::of(access, origin));
        self.slots[slot]
    }

    #[inline(always)]
    fn pattern_of(&self, footprint: Footprint) -> Option<&Pattern> {
        self.all.get(usize::from(footprint.pattern))
    }

    /// Whether its very words are known, and not only its range.
    #[inline(always)]
    pub fn is_exact(&self, footprint: Footprint) -> bool {
        self.pattern_of(footprint).is_none_or(|pattern| !pattern.blocks.is_empty())
    }

    /// Whether it is known that no two lanes of the access with this footprint touch the same byte.
    #[inline(always)]
    pub fn is_disjoint(&self, footprint: Footprint, access: &Access) -> bool {
        self.pattern_of(footprint).map_or(access.shape == Shape::Contiguous, |pattern| pattern.is_disjoint)
    }

    pub fn contains(&self, footprint: Footprint, byte: u64) -> bool {
        self.runs_in(footprint, &mut Runs::default()).iter().any(|run| (run.start..run.end).contains(&byte))
    }

    #[inline(always)]
    pub fn runs(&mut self, footprint: Footprint) -> &[Run] {
        let mut scratch = std::mem::take(&mut self.scratch);
        self.runs_in(footprint, &mut scratch);
        self.scratch = scratch;
        &self.scratch.runs
    }

    #[inline(always)]
    fn runs_in<'a>(&self, footprint: Footprint, room: &'a mut Runs) -> &'a [Run] {
        if let Some(pattern) = self.pattern_of(footprint) {
            let offsets = pattern.distances.map(|distance| distance.wrapping_sub(pattern.start as u32));
            room.split_lanes(Shape::General, footprint.start.into(), &offsets, pattern.lanes, pattern.bytes);
        } else {
            room.runs.clear();
            room.runs.push(footprint.range());
        }
        &room.runs
    }

    /// Calls `visit` with the index and the bits of blocks that have all of a footprint's words, and more unless it is
    /// exact. An index is at most one past that of its last word.
    #[inline(always)]
    fn for_each_block(&self, footprint: Footprint, mut visit: impl FnMut(usize, u64)) {
        let words = footprint.words();
        let Some(pattern) = self.pattern_of(footprint).filter(|pattern| !pattern.blocks.is_empty()) else {
            return blocks_of(words).for_each(|block| visit(block.index as usize, block.bits));
        };
        for block in &pattern.blocks {
            let index = (words.start / 64 + block.index) as usize;
            let bits = u128::from(block.bits) << (words.start % 64);
            visit(index, bits as u64);
            visit(index + 1, (bits >> 64) as u64);
        }
    }
}

/// From the lanes whose numbers have one bit, which tell most swizzles apart.
#[inline(always)]
fn home_slot(access: &Access, origin: u32) -> usize {
    let distance = |lane: usize| access.offsets[lane].wrapping_sub(origin) * (access.lanes >> lane & 1) as u32;
    let mixed =
        [0, 1, 2, 4, 8, 16, 32].iter().fold(0, |all: u64, &lane| all.rotate_left(9) ^ u64::from(distance(lane)));
    FxBuildHasher.hash_one((mixed, access.lanes ^ u64::from(access.bytes))) as usize % SLOTS
}

/// A set of words of LDS.
#[derive(Default)]
pub struct WordSet {
    blocks: Vec<u64>,
}

impl WordSet {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.blocks.clear();
    }

    #[inline(always)]
    pub fn add(&mut self, footprint: Footprint, patterns: &Patterns) {
        let blocks = self.up_to(footprint);
        patterns.for_each_block(footprint, |index, bits| blocks[index] |= bits);
    }

    #[inline(always)]
    pub fn meets(&mut self, footprint: Footprint, patterns: &Patterns) -> bool {
        let blocks = self.up_to(footprint);
        let mut shared = 0;
        patterns.for_each_block(footprint, |index, bits| shared |= blocks[index] & bits);
        shared != 0
    }

    #[inline(always)]
    fn up_to(&mut self, footprint: Footprint) -> &mut [u64] {
        let length = footprint.words().end as usize / 64 + 2;
        if self.blocks.len() < length {
            self.blocks.resize(length.next_multiple_of(32), 0);
        }
        &mut self.blocks
    }
}
