//! The bytes of LDS that an access touches, in a form that is cheap to keep and to compare.
//!
//! The swizzled addresses of a matrix kernel form no runs, but their distances from lane to lane repeat. Each such
//! *pattern* is kept once, with a bitmap of its words. A *footprint* is a range of bytes, and the pattern within it.

use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::FxBuildHasher;
use wavetrap_machine::{Access, Shape, lanes_of};

use crate::runs::{Run, Runs};

const MOST_PATTERNS: usize = 1024;
const SLOTS: usize = 2 * MOST_PATTERNS;
const MOST_PROBES: usize = 4;
const HINTS: usize = 4096;
/// Addresses that come from data seldom repeat, and would not repay a bitmap.
const USES_FOR_A_BITMAP: u32 = 4;
/// Stands for a footprint that has all bytes of its range, and for an empty slot.
const NO_PATTERN: u16 = u16::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Footprint {
    start: u32,
    end: u32,
    pattern: u32,
}

impl Footprint {
    #[inline(always)]
    pub fn of_run(Run { start, end }: Run) -> Footprint {
        Footprint { start: start as u32, end: end as u32, pattern: NO_PATTERN.into() }
    }

    #[inline(always)]
    pub fn range(self) -> Run {
        Run { start: self.start.into(), end: self.end.into() }
    }

    /// A bit for each zone of `1 << shift` bytes that its range reaches into. There must be no more than 64.
    #[inline(always)]
    pub fn zones(self, shift: u32) -> u64 {
        let first = self.start >> shift;
        let last = (self.end - 1) >> shift;
        2u64.wrapping_shl(last).wrapping_sub(1u64.wrapping_shl(first))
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
    /// It is known that no two lanes touch the same byte.
    is_disjoint: bool,
}

impl Pattern {
    const EMPTY: Pattern = Pattern {
        lanes: 0,
        bytes: 0,
        distances: [0; 64],
        start: 0,
        end: 0,
        has_whole_words: false,
        uses: 0,
        blocks: Vec::new(),
        is_disjoint: false,
    };

    /// `origin` is the offset from which the distances count.
    fn renew(&mut self, access: &Access, origin: u32) {
        let bytes = i32::from(access.bytes);
        let mut lowest = i32::MAX;
        let mut end = i32::MIN;
        let mut low_bits = bytes;
        let mut rises = true;
        for lane in lanes_of(access.lanes) {
            self.distances[lane] = access.offsets[lane].wrapping_sub(origin);
            let distance = self.distances[lane] as i32;
            rises &= distance >= end;
            lowest = lowest.min(distance);
            end = end.max(distance + bytes);
            low_bits |= distance;
        }
        self.lanes = access.lanes;
        self.bytes = access.bytes;
        self.start = lowest;
        self.end = end;
        self.has_whole_words = low_bits % 4 == 0;
        self.uses = 0;
        self.blocks.clear();
        self.is_disjoint = rises;
    }

    #[inline(always)]
    fn fits(&self, access: &Access, origin: u32) -> bool {
        if self.lanes != access.lanes || self.bytes != access.bytes {
            return false;
        }
        let misfit = |lane: usize| access.offsets[lane].wrapping_sub(origin) ^ self.distances[lane];
        let add = |all: u32, lane: usize| all | misfit(lane);
        // With all lanes active, the loop becomes vector code.
        let misfits = match access.lanes {
            u64::MAX => (0..64).fold(0, add),
            0xffff_ffff => (0..32).fold(0, add),
            lanes => lanes_of(lanes).fold(0, add),
        };
        misfits == 0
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
    /// Those from `count` on are kept only for their room.
    all: Vec<Pattern>,
    count: usize,
    /// A hash table of indices into `all`. It may forget a pattern, which is then kept twice.
    slots: Vec<u16>,
    /// By a caller's key: the index that it led to last.
    hints: Vec<u16>,
}

impl Patterns {
    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.count >= MOST_PATTERNS
    }

    pub fn is_half_full(&self) -> bool {
        self.count >= MOST_PATTERNS / 2
    }

    pub fn clear(&mut self) {
        self.count = 0;
        self.slots.clear();
    }

    /// It is fastest if accesses with one `key` mostly have one pattern.
    #[inline(always)]
    pub fn footprint(&mut self, access: &Access, key: usize) -> Footprint {
        match Run::of(access) {
            Some(run) => Footprint::of_run(run),
            None => self.scattered(access, key % HINTS),
        }
    }

    #[inline(always)]
    fn scattered(&mut self, access: &Access, hint: usize) -> Footprint {
        let first_lane = access.lanes.trailing_zeros() as usize % 64;
        let first = access.address(first_lane) as u32;
        let origin = access.offsets[first_lane].wrapping_sub(first % 4);
        let index = match self.hints.get(hint) {
            Some(&index) if self.fits(index, access, origin) => index,
            _ => self.look_up(access, origin, hint),
        };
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
            pattern: index.into(),
        }
    }

    #[inline(always)]
    fn fits(&self, index: u16, access: &Access, origin: u32) -> bool {
        match self.all[..self.count].get(usize::from(index)) {
            Some(known) => known.fits(access, origin),
            None => false,
        }
    }

    #[inline(never)]
    fn look_up(&mut self, access: &Access, origin: u32, hint: usize) -> u16 {
        self.slots.resize(SLOTS + MOST_PROBES, NO_PATTERN);
        self.hints.resize(HINTS, NO_PATTERN);
        self.hints[hint] = self.find_or_add(access, origin);
        self.hints[hint]
    }

    #[inline(always)]
    fn find_or_add(&mut self, access: &Access, origin: u32) -> u16 {
        let home = home_slot(access, origin);
        let mut slot = home;
        while self.slots[slot] != NO_PATTERN && slot < home + MOST_PROBES {
            if self.fits(self.slots[slot], access, origin) {
                return self.slots[slot];
            }
            slot += 1;
        }
        if self.count == self.all.len() {
            self.all.push(Pattern::EMPTY);
        }
        self.all[self.count].renew(access, origin);
        self.slots[slot] = self.count as u16;
        self.count += 1;
        self.slots[slot]
    }

    #[inline(always)]
    fn pattern_of(&self, footprint: Footprint) -> Option<&Pattern> {
        self.all.get(footprint.pattern as usize)
    }

    /// Whether it has no word in part.
    pub fn has_whole_words(&self, footprint: Footprint) -> bool {
        let has_whole_ends = (footprint.start | footprint.end).is_multiple_of(4);
        self.pattern_of(footprint).map_or(has_whole_ends, |pattern| pattern.has_whole_words)
    }

    /// Whether it is known that no two lanes of the access with this footprint touch the same byte.
    #[inline(always)]
    pub fn is_disjoint(&self, footprint: Footprint, access: &Access) -> bool {
        self.pattern_of(footprint).map_or(access.shape == Shape::Contiguous, |pattern| pattern.is_disjoint)
    }

    pub fn contains(&self, footprint: Footprint, byte: u64) -> bool {
        self.runs(footprint, &mut Runs::default()).iter().any(|run| (run.start..run.end).contains(&byte))
    }

    #[inline(always)]
    pub fn runs<'a>(&self, footprint: Footprint, room: &'a mut Runs) -> &'a [Run] {
        if let Some(pattern) = self.pattern_of(footprint) {
            let offsets = pattern.distances.map(|distance| distance.wrapping_sub(pattern.start as u32));
            room.split_lanes(Shape::General, footprint.start.into(), &offsets, pattern.lanes, pattern.bytes);
        } else {
            room.runs.clear();
            room.runs.push(footprint.range());
        }
        &room.runs
    }

    /// Calls `visit` with the index and the bits of blocks that have a footprint's words, or those of its range if it
    /// has no bitmap. An index is at most one past that of its last word.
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
    let mut mixed = 0u64;
    for lane in [0, 1, 2, 4, 8, 16, 32] {
        mixed = mixed.rotate_left(9) ^ u64::from(distance(lane));
    }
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
