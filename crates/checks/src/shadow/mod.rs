//! What the checks keep about the bytes of one allocation, for all workers.
//!
//! It is one mapping of zeros, so only the pages that a kernel's accesses reach take memory.

mod zeroed;

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use wavetrap_machine::Allocation;
use zeroed::Zeroed;

use crate::by_type::ByType;

/// An access that covers a whole line is noted once for all its words.
pub const LINE: u64 = 64;
pub const WORDS_IN_LINE: usize = LINE as usize / 4;
pub const WORD_STAMPS: usize = 4;
const LINE_STAMPS: usize = 3;
/// The mapping has the stamps of all lines, then those of all words, a mark for each byte, flags, and marks for pages. These are the
/// parts' offsets and the total, for a mapping of one line.
const WORD_STAMPS_AT: usize = 8 * LINE_STAMPS;
const MARKS_AT: usize = WORD_STAMPS_AT + 8 * WORD_STAMPS * WORDS_IN_LINE;
const FLAGS_AT: usize = MARKS_AT + LINE as usize;
const PAGE_MARKS_AT: usize = FLAGS_AT + 1;
const BYTES_FOR_LINE: usize = PAGE_MARKS_AT + 1;
/// Allocations of these sizes get huge pages for the parts that a pass over them fills. The upper limit bounds what
/// sparse accesses can waste.
const WITH_HUGE_PAGES: RangeInclusive<u64> = 2 << 20..=512 << 20;
/// The same for the stamps of words, which take most of the room.
const WITH_HUGE_PAGES_FOR_WORDS: RangeInclusive<u64> = 2 << 20..=32 << 20;
/// The stamps and flags of so many lines get their pages at once.
const LINES_IN_BATCH: usize = 1024;

pub struct Shadow {
    /// The address of the first line.
    pub origin: u64,
    /// The addresses of the allocation.
    pub bytes: Range<u64>,
    /// Bytes with no mark are unwritten.
    pub is_blank: AtomicBool,
    pub has_marks: AtomicBool,
    /// Tables that few allocations need.
    pub extras: ByType,
    lines: usize,
    mapping: Zeroed,
    /// For each [`LINES_IN_BATCH`] lines.
    is_populated: Box<[AtomicBool]>,
}

impl Shadow {
    #[inline(always)]
    pub fn of(allocation: &Allocation) -> Option<&Shadow> {
        allocation.shadow.get()
    }

    /// Gives `None` where the address space is used up.
    pub fn new(allocation: &Allocation) -> Option<Shadow> {
        let origin = allocation.address / LINE * LINE;
        // Without the bounds check, a kernel may use the rest of the last page.
        let lines = ((allocation.page_end() - origin) / LINE) as usize + 1;
        // So the stamps of a line's words lie in one page, which is written before it is read.
        let lines = lines.next_multiple_of(WORDS_IN_LINE);
        let mapping = Zeroed::new(lines * BYTES_FOR_LINE)?;
        if WITH_HUGE_PAGES_FOR_WORDS.contains(&allocation.size) {
            mapping.prefer_huge_pages(0..BYTES_FOR_LINE * lines);
        } else if WITH_HUGE_PAGES.contains(&allocation.size) {
            mapping.prefer_huge_pages(0..WORD_STAMPS_AT * lines);
            mapping.prefer_huge_pages(MARKS_AT * lines..BYTES_FOR_LINE * lines);
        }
        let is_blank = AtomicBool::new(!allocation.purpose.is_written);
        let bytes = allocation.address..allocation.end();
        Some(Shadow {
            origin,
            bytes,
            is_blank,
            has_marks: AtomicBool::new(false),
            extras: ByType::default(),
            lines,
            mapping,
            is_populated: (0..lines.div_ceil(LINES_IN_BATCH)).map(|_| AtomicBool::new(false)).collect(),
        })
    }

    /// To be called before a line is stamped. It only saves time.
    #[inline(always)]
    pub fn expect_stamps(&self, line: usize) {
        if !self.is_populated[line / LINES_IN_BATCH].load(Relaxed) {
            self.populate(line / LINES_IN_BATCH);
        }
    }

    /// Starts to fetch what a write to this address will look at. The misses of scattered lanes then overlap.
    #[inline(always)]
    pub fn prefetch(&self, address: u64) {
        let word = (address - self.origin) as usize / 4;
        prefetch(self.line_flags().as_ptr().wrapping_add(word / WORDS_IN_LINE));
        prefetch(self.line_stamps().as_ptr().wrapping_add(word / WORDS_IN_LINE));
        prefetch(self.word_stamps(0).as_ptr().wrapping_add(word));
        prefetch(address as *const u8);
    }

    #[cold]
    fn populate(&self, batch: usize) {
        let first = batch * LINES_IN_BATCH;
        let end = self.lines.min(first + LINES_IN_BATCH);
        self.mapping.populate(WORD_STAMPS_AT * first..WORD_STAMPS_AT * end);
        self.mapping.populate(FLAGS_AT * self.lines + first..FLAGS_AT * self.lines + end);
        self.is_populated[batch].store(true, Relaxed);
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
        self.part(WORD_STAMPS_AT + 8 * (which % WORD_STAMPS) * WORDS_IN_LINE, WORDS_IN_LINE)
    }

    /// For each byte, whether it has been written.
    #[inline(always)]
    pub fn marks(&self) -> &[AtomicU8] {
        self.part(MARKS_AT, LINE as usize)
    }

    /// The same for larger pieces. There is room for one for each line.
    #[inline(always)]
    pub fn page_marks(&self) -> &[AtomicU8] {
        self.part(PAGE_MARKS_AT, 1)
    }

    /// For each line, which of its words' stamps are in use.
    #[inline(always)]
    pub fn line_flags(&self) -> &[AtomicU8] {
        self.part(FLAGS_AT, 1)
    }
}

#[inline(always)]
fn prefetch<T>(_place: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has it, and it never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch(_place.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
}

#[derive(Default)]
struct Shadowed {
    allocations: Vec<Arc<Allocation>>,
    /// Of those together.
    bytes: u64,
    skipped_sweeps: usize,
}

/// All shadows that have been made.
#[derive(Default)]
pub struct Shadows {
    shadowed: Mutex<Shadowed>,
    was_refused: AtomicBool,
}

impl Shadows {
    /// Makes one if there is none. Gives `None` where the address space is used up, which fails the run.
    #[inline(always)]
    pub fn of<'a>(&self, allocation: &'a Arc<Allocation>) -> Option<&'a Shadow> {
        Shadow::of(allocation).or_else(|| self.make(allocation))
    }

    #[cold]
    fn make<'a>(&self, allocation: &'a Arc<Allocation>) -> Option<&'a Shadow> {
        allocation.shadow.set_with(|| {
            let Some(shadow) = Shadow::new(allocation) else {
                self.was_refused.store(true, Relaxed);
                return Box::new(());
            };
            let mut shadowed = self.shadowed.lock();
            shadowed.allocations.push(allocation.clone());
            shadowed.bytes += allocation.size;
            Box::new(shadow)
        });
        Shadow::of(allocation)
    }

    pub fn bytes_shadowed(&self) -> usize {
        self.shadowed.lock().bytes as usize
    }

    pub fn take_refusal(&self) -> bool {
        self.was_refused.swap(false, Relaxed)
    }

    pub fn for_each(&self, visit: impl Fn(&Shadow)) {
        self.shadowed.lock().allocations.iter().filter_map(|allocation| Shadow::of(allocation)).for_each(visit);
    }

    /// Gives the memory of freed allocations' shadows back, each after a call of `discard`.
    pub fn sweep(&self, discard: impl Fn(&Shadow)) {
        /// On average, a call looks at no more allocations than this.
        const SHARE_OF_A_CALL: usize = 64;
        let Shadowed { allocations, bytes, skipped_sweeps } = &mut *self.shadowed.lock();
        *skipped_sweeps += 1;
        if *skipped_sweeps * SHARE_OF_A_CALL < allocations.len() {
            return;
        }
        *skipped_sweeps = 0;
        for freed in allocations.extract_if(.., |allocation| allocation.is_freed()) {
            *bytes -= freed.size;
            if let Some(shadow) = Shadow::of(&freed) {
                discard(shadow);
                shadow.mapping.clear();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use wavetrap_machine::{Memory, Purpose};

    use super::*;

    #[test]
    fn a_shadow_is_given_up_with_its_allocation() {
        let memory = Memory::new();
        let shadows = Shadows::default();
        let [kept, freed] = [100, 5000].map(|size| memory.allocate(size, Purpose::default()).unwrap());
        for allocation in [&kept, &freed] {
            shadows.of(allocation).unwrap().marks()[3].store(7, Relaxed);
        }
        memory.free(freed.address).unwrap();
        shadows.sweep(|_| {});
        let mark = |allocation| Shadow::of(allocation).unwrap().marks()[3].load(Relaxed);
        assert_eq!([mark(&kept), mark(&freed)], [7, 0]);
        assert_eq!(shadows.shadowed.lock().allocations.len(), 1);
    }
}
