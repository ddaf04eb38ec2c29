//! Which bytes of memory have been written, and what the others hold.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use wavetrap_machine::{Access, Allocation, AllocationKind, lanes_of};

use super::filler;
use super::table::Origin;
use crate::runs::Run;
use crate::shadow::{Shadow, Shadows};

/// Of one byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByteState {
    Written,
    Unwritten,
    /// In LDS or on a stack: an undefined value was stored here. Global memory takes it as `Unwritten`.
    Carried(Origin),
    /// In global memory: it holds the allocation's held result with this number.
    Held(u8),
}

/// In a [`Shadow`], where 0 means as the allocation began.
const MARKED_WRITTEN: u8 = 1;
const MARKED_UNWRITTEN: u8 = 2;
const FIRST_HELD_MARK: u8 = 3;
/// So many bytes share a mark in [`Shadow::page_marks`], which saves a look at each of theirs.
const PAGE: u64 = 4096;
/// How many held results the marks of one allocation can tell apart.
pub const MOST_HELD: usize = (u8::MAX - FIRST_HELD_MARK) as usize + 1;

/// Of LDS or a stack. They grow as it is written.
#[derive(Default)]
pub struct PrivateMarks {
    /// `UNWRITTEN`, `WRITTEN`, or `CARRIED` with the flags of an origin.
    bytes: Vec<u8>,
    /// For each word, the rest of the last origin that was stored to it.
    origins: Vec<u16>,
    /// How many of the bytes are `WRITTEN`.
    written: usize,
    /// Grows whenever a byte may have ceased to be that.
    pub losses: u64,
}

impl PrivateMarks {
    const UNWRITTEN: u8 = 0;
    const WRITTEN: u8 = 1;
    const CARRIED: u8 = 4;
    const FLAGS: u16 = Origin::COMPUTED | Origin::DECISIVE;

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.written = 0;
        self.losses += 1;
    }

    /// Of a memory of this size.
    #[inline(always)]
    pub fn are_all_written(&self, size: usize) -> bool {
        self.written == size
    }

    /// Of an access to LDS.
    #[inline(never)]
    pub fn are_lanes_written(&self, access: &Access) -> bool {
        match (Run::of(access), access.bytes) {
            (Some(run), _) => self.are_written(run.start as usize..run.end as usize),
            (_, 1) => self.are_elements_written::<1>(access),
            (_, 2) => self.are_elements_written::<2>(access),
            (_, 4) => self.are_elements_written::<4>(access),
            (_, 8) => self.are_elements_written::<8>(access),
            (_, 12) => self.are_elements_written::<12>(access),
            (_, 16) => self.are_elements_written::<16>(access),
            _ => false,
        }
    }

    #[inline(always)]
    fn are_elements_written<const BYTES: usize>(&self, access: &Access) -> bool {
        let marks_of = |lane| self.bytes.get(access.address(lane) as usize..)?.first_chunk();
        lanes_of(access.lanes).all(|lane| marks_of(lane) == Some(&[Self::WRITTEN; BYTES]))
    }

    #[inline(always)]
    fn are_written(&self, range: Range<usize>) -> bool {
        self.bytes.get(range).is_some_and(|marks| marks.iter().fold(0, |odd, mark| odd | mark ^ Self::WRITTEN) == 0)
    }

    #[inline(always)]
    fn count_written(marks: &[u8]) -> usize {
        // A sum that fits a byte becomes vector code.
        let count = |part: &[u8]| part.iter().map(|&mark| u8::from(mark == Self::WRITTEN)).sum::<u8>();
        marks.chunks(128).map(|part| usize::from(count(part))).sum()
    }

    /// Makes all bytes from `offset` on unwritten.
    pub(super) fn forget_from(&mut self, offset: usize) {
        self.written -= self.bytes.get(offset..).map_or(0, Self::count_written);
        self.bytes.truncate(offset);
        self.losses += 1;
    }

    fn get(&self, offset: usize) -> ByteState {
        match self.bytes.get(offset).copied().unwrap_or(Self::UNWRITTEN) {
            Self::UNWRITTEN => ByteState::Unwritten,
            Self::WRITTEN => ByteState::Written,
            mark => ByteState::Carried(Origin(self.origins[offset / 4] | u16::from(mark) & Self::FLAGS)),
        }
    }

    #[inline]
    fn fill(&mut self, range: Range<usize>, state: ByteState) {
        self.bytes.resize(self.bytes.len().max(range.end), Self::UNWRITTEN);
        let mark = match state {
            ByteState::Written => Self::WRITTEN,
            ByteState::Unwritten | ByteState::Held(_) => Self::UNWRITTEN,
            ByteState::Carried(Origin(origin)) => {
                let words = range.start / 4..range.end.div_ceil(4);
                self.origins.resize(self.origins.len().max(words.end), 0);
                self.origins[words].fill(origin & !Self::FLAGS);
                Self::CARRIED | (origin & Self::FLAGS) as u8
            }
        };
        let marks = &mut self.bytes[range];
        let were_written = Self::count_written(marks);
        self.losses += u64::from(mark != Self::WRITTEN && were_written > 0);
        self.written -= were_written;
        self.written += if mark == Self::WRITTEN { marks.len() } else { 0 };
        marks.fill(mark);
    }
}

/// This is 0 if all are marked as written, and 1 if the others have no mark.
#[inline(always)]
fn odd_bits(marks: &[AtomicU8]) -> u8 {
    // SAFETY: they are bytes. Only plain accesses become vector code, and as with the memory that the marks stand for,
    // one that meets another worker's store gets the old byte or the new.
    let marks = unsafe { std::slice::from_raw_parts(marks.as_ptr().cast::<u8>(), marks.len()) };
    marks.iter().fold(0, |odd, mark| odd | mark ^ MARKED_WRITTEN)
}

#[inline(always)]
fn pages_of(shadow: &Shadow, run: Run) -> Range<usize> {
    ((run.start - shadow.origin) / PAGE) as usize..(run.end - shadow.origin).div_ceil(PAGE) as usize
}

/// Marks a page as written if all its bytes are, unless it has ever lost one.
#[inline(never)]
fn settle_page(shadow: &Shadow, page: usize) -> bool {
    let mark = &shadow.page_marks()[page];
    let start = shadow.origin + page as u64 * PAGE;
    let run = Run { start: start.max(shadow.bytes.start), end: shadow.bytes.end.min(start + PAGE) };
    // A page that is being filled in is most likely to lack its end.
    let is_written =
        || [Run { start: run.end - 1, ..run }, run].iter().all(|run| Marks::Global(shadow).is_written(run));
    if mark.load(Relaxed) == 0 && is_written() {
        _ = mark.compare_exchange(0, MARKED_WRITTEN, SeqCst, Relaxed);
    }
    mark.load(Relaxed) == MARKED_WRITTEN
}

pub enum Marks<'a> {
    /// From this address on.
    Private(&'a mut PrivateMarks, u64),
    Global(&'a Shadow),
    /// Memory whose content shows what is unwritten.
    Filled(&'a Allocation),
    /// Memory that is always defined, since the host may write it unseen.
    Untracked,
}

impl<'a> Marks<'a> {
    /// Makes no shadow for an allocation that is all written, unless it `may_lose_bytes`.
    #[inline(always)]
    pub fn of(shadows: &Shadows, allocation: &'a Arc<Allocation>, may_lose_bytes: bool) -> Marks<'a> {
        let shadow = match allocation.purpose.kind {
            _ if allocation.has_filler() => return Marks::Filled(allocation),
            AllocationKind::Device if may_lose_bytes || !allocation.purpose.is_written => shadows.of(allocation),
            AllocationKind::Device => Shadow::of(allocation),
            _ => None,
        };
        let is_needed =
            |shadow: &&Shadow| may_lose_bytes || shadow.is_blank.load(Relaxed) || shadow.has_marks.load(Acquire);
        shadow.filter(is_needed).map_or(Marks::Untracked, Marks::Global)
    }

    #[inline]
    pub fn get(&self, address: u64) -> ByteState {
        match self {
            Marks::Private(marks, start) => marks.get((address - start) as usize),
            Marks::Global(shadow) => match shadow.marks()[(address - shadow.origin) as usize].load(Relaxed) {
                0 if shadow.is_blank.load(Relaxed) => ByteState::Unwritten,
                0 | MARKED_WRITTEN => ByteState::Written,
                MARKED_UNWRITTEN => ByteState::Unwritten,
                mark => ByteState::Held(mark - FIRST_HELD_MARK),
            },
            Marks::Filled(allocation) if filler::is_unwritten(allocation, address) => ByteState::Unwritten,
            Marks::Filled(_) | Marks::Untracked => ByteState::Written,
        }
    }

    /// A quick look at the pages, for a range of which an access may touch only some bytes. False proves nothing.
    #[inline(always)]
    pub fn are_pages_written(&self, run: impl FnOnce() -> Run) -> bool {
        const MOST_PAGES: usize = 512;
        let Marks::Global(shadow) = self else { return matches!(self, Marks::Untracked) };
        let run = run();
        if run.start < shadow.bytes.start || run.end > shadow.bytes.end {
            return false;
        }
        let mut pages = pages_of(shadow, run);
        pages.len() <= MOST_PAGES
            && (odd_bits(&shadow.page_marks()[pages.clone()]) == 0 || pages.all(|page| settle_page(shadow, page)))
    }

    #[inline]
    pub fn is_written(&self, run: &Run) -> bool {
        match self {
            Marks::Private(marks, start) => marks.are_written((run.start - start) as usize..(run.end - start) as usize),
            Marks::Global(shadow) => {
                let odd =
                    odd_bits(&shadow.marks()[(run.start - shadow.origin) as usize..(run.end - shadow.origin) as usize]);
                odd == 0 || odd == 1 && !shadow.is_blank.load(Relaxed)
            }
            Marks::Filled(allocation) => filler::is_written(allocation, run.start, run.end),
            Marks::Untracked => true,
        }
    }

    /// The parts of `run` whose bytes have one state.
    pub fn parts_by_state(&self, run: Run) -> impl Iterator<Item = (Run, ByteState)> {
        let mut start = run.start;
        std::iter::from_fn(move || {
            let state = (start < run.end).then(|| self.get(start))?;
            let mut end = start + 1;
            while state == ByteState::Written
                && end + PAGE <= run.end
                && self.is_written(&Run { start: end, end: end + PAGE })
            {
                end += PAGE;
            }
            while end < run.end && self.get(end) == state {
                end += 1;
            }
            Some((Run { start: std::mem::replace(&mut start, end), end }, state))
        })
    }

    #[inline]
    pub fn fill(&mut self, Run { start, end }: Run, state: ByteState) {
        match self {
            Marks::Private(marks, first) => marks.fill((start - *first) as usize..(end - *first) as usize, state),
            Marks::Global(shadow) => {
                let mark = match state {
                    ByteState::Written => MARKED_WRITTEN,
                    ByteState::Unwritten | ByteState::Carried(_) => MARKED_UNWRITTEN,
                    ByteState::Held(number) => FIRST_HELD_MARK + number,
                };
                let marks = &shadow.marks()[(start - shadow.origin) as usize..(end - shadow.origin) as usize];
                if mark != MARKED_WRITTEN {
                    shadow.page_marks()[pages_of(shadow, Run { start, end })]
                        .iter()
                        .for_each(|page| page.store(MARKED_UNWRITTEN, SeqCst));
                }
                // SAFETY: atomics may be written through a shared reference. See `odd_bits` for why these are plain stores.
                unsafe { marks.as_ptr().cast_mut().write_bytes(mark, marks.len()) };
                if !shadow.has_marks.load(Relaxed) {
                    shadow.has_marks.store(true, Release);
                }
            }
            Marks::Filled(_) | Marks::Untracked => {}
        }
    }
}

/// The ranges in this part of an allocation that are unwritten, or hold a result computed from such. All are offsets.
pub fn undefined(shadows: &Shadows, allocation: &Arc<Allocation>, part: Range<u64>) -> Vec<[u64; 2]> {
    ranges_where(shadows, allocation, part, |state| state != ByteState::Written)
}

/// The same without the results, which have findings of their own.
pub fn never_written(shadows: &Shadows, allocation: &Arc<Allocation>, part: Range<u64>) -> Vec<[u64; 2]> {
    ranges_where(shadows, allocation, part, |state| !matches!(state, ByteState::Written | ByteState::Held(_)))
}

/// `is_wanted` holds for unwritten bytes.
fn ranges_where(
    shadows: &Shadows,
    allocation: &Arc<Allocation>,
    part: Range<u64>,
    is_wanted: fn(ByteState) -> bool,
) -> Vec<[u64; 2]> {
    let marks = Marks::of(shadows, allocation, false);
    match marks {
        Marks::Global(shadow) if shadow.has_marks.load(Acquire) => {}
        Marks::Global(_) => return vec![[part.start, part.end]],
        Marks::Filled(_) => {}
        _ => return Vec::new(),
    }
    let addresses = Run { start: allocation.address + part.start, end: allocation.address + part.end };
    let wanted = marks.parts_by_state(addresses).filter(|&(_, state)| is_wanted(state));
    wanted.map(|(run, _)| [run.start, run.end].map(|address| address - allocation.address)).collect()
}

/// Takes such a range back into an allocation that otherwise counts as written.
pub fn mark_unwritten(shadows: &Shadows, allocation: &Arc<Allocation>, [start, end]: [u64; 2]) {
    if allocation.is_host_visible() {
        return allocation.note_filler();
    }
    Marks::of(shadows, allocation, true)
        .fill(Run { start: allocation.address + start, end: allocation.address + end }, ByteState::Unwritten);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_memory_is_all_written_only_while_each_byte_is() {
        let mut marks = PrivateMarks::default();
        let carried = ByteState::Carried(Origin(8 | Origin::COMPUTED));
        marks.fill(0..200, ByteState::Written);
        marks.fill(100..299, ByteState::Written);
        assert!(!marks.are_all_written(300));
        marks.fill(299..300, ByteState::Written);
        assert!(marks.are_all_written(300));
        marks.fill(4..6, carried);
        assert!(!marks.are_all_written(300));
        marks.forget_from(8);
        assert_eq!([3, 5, 8].map(|offset| marks.get(offset)), [ByteState::Written, carried, ByteState::Unwritten]);
        assert_eq!(marks.written, 6);
    }
}
