//! What the checkers keep about the bytes of one allocation, for all workers.
//!
//! It is one mapping of zeros, so only the pages that a kernel's accesses reach take memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};

use wavetrap_machine::Allocation;

use crate::races::FurtherReads;
use crate::uninit::HeldResults;
use crate::zeroed::Zeroed;

/// An access that covers a whole line is noted once for all its words.
pub const LINE: u64 = 64;
pub const WORDS_IN_LINE: usize = LINE as usize / 4;
pub const WORD_STAMPS: usize = 4;
const LINE_STAMPS: usize = 3;
/// The stamps of the line and of its words, a mark for each byte, and flags.
const BYTES_FOR_LINE: usize = 8 * (LINE_STAMPS + WORD_STAMPS * WORDS_IN_LINE) + LINE as usize + 1;

pub struct Shadow {
    /// The address of the first line.
    pub origin: u64,
    /// Bytes with no mark are unwritten.
    pub is_blank: AtomicBool,
    pub has_marks: AtomicBool,
    pub held: HeldResults,
    pub further_reads: FurtherReads,
    lines: usize,
    mapping: Zeroed,
}

impl Shadow {
    #[inline(always)]
    pub fn of(allocation: &Allocation) -> Option<&Shadow> {
        allocation.shadow.get()?.downcast_ref()
    }

    /// Gives `None` where the address space is used up.
    pub fn create(allocation: &Arc<Allocation>) -> Option<&Shadow> {
        allocation.shadow.get_or_init(|| {
            let origin = allocation.address / LINE * LINE;
            // Without the bounds check, a kernel may use the rest of the last page.
            let lines = ((allocation.page_end() - origin) / LINE) as usize + 1;
            let Some(mapping) = Zeroed::new(lines * BYTES_FOR_LINE) else { return Box::new(()) };
            let is_blank = AtomicBool::new(!allocation.purpose.is_written);
            let (has_marks, held, further_reads) = Default::default();
            Box::new(Shadow { origin, is_blank, has_marks, held, further_reads, lines, mapping })
        });
        Shadow::of(allocation)
    }

    /// `start` and `count` are for one line.
    #[inline(always)]
    fn part<T>(&self, start: usize, count: usize) -> &[T] {
        debug_assert!(start + count * size_of::<T>() <= BYTES_FOR_LINE);
        // SAFETY: the callers name parts of the mapping that lie apart, the wide ones first, and zeros are valid atomics.
        unsafe { std::slice::from_raw_parts(self.mapping.start().add(start * self.lines).cast(), count * self.lines) }
    }

    /// For each line, its last whole write and two whole reads.
    #[inline(always)]
    pub fn line_stamps(&self) -> &[[AtomicU64; LINE_STAMPS]] {
        self.part(0, 1)
    }

    /// One of the stamps of each word.
    #[inline(always)]
    pub fn word_stamps(&self, which: usize) -> &[AtomicU64] {
        self.part(8 * (LINE_STAMPS + which % WORD_STAMPS * WORDS_IN_LINE), WORDS_IN_LINE)
    }

    /// For each byte, whether it has been written.
    #[inline(always)]
    pub fn marks(&self) -> &[AtomicU8] {
        self.part(8 * (LINE_STAMPS + WORD_STAMPS * WORDS_IN_LINE), LINE as usize)
    }

    /// For each line, which of its words' stamps are in use.
    #[inline(always)]
    pub fn line_flags(&self) -> &[AtomicU8] {
        self.part(BYTES_FOR_LINE - 1, 1)
    }

    /// Gives the memory of a freed allocation's shadow back.
    pub fn discard(&self) {
        self.mapping.clear();
        self.further_reads.clear();
    }
}
