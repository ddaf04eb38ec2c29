//! Which bytes of memory have been written, and what the others hold.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use wavetrap_machine::{Allocation, AllocationKind};

use super::filler;
use super::table::Origin;
use crate::Ledger;
use crate::runs::Run;
use crate::shadow::Shadow;

/// Of one byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Written,
    Unwritten,
    /// In LDS or on a stack: an undefined value was stored here. Global memory takes it as `Unwritten`.
    Carried(Origin),
    /// In global memory: it holds the allocation's [`HeldResult`](super::results::HeldResult) with this number.
    Held(u8),
}

/// In a [`Shadow`], where 0 means as the allocation began.
const MARKED_WRITTEN: u8 = 1;
const MARKED_UNWRITTEN: u8 = 2;
const FIRST_HELD_MARK: u8 = 3;
/// How many held results the marks of one allocation can tell apart.
pub const MOST_HELD: usize = (u8::MAX - FIRST_HELD_MARK) as usize + 1;

/// Of LDS or a stack. They grow as it is written.
#[derive(Default)]
pub struct PrivateMarks {
    /// `UNWRITTEN`, `WRITTEN`, or `CARRIED` with the flags of an origin.
    bytes: Vec<u8>,
    /// For each word, the rest of the last origin that was stored to it.
    origins: Vec<u16>,
}

impl PrivateMarks {
    const UNWRITTEN: u8 = 0;
    const WRITTEN: u8 = 1;
    const CARRIED: u8 = 4;
    const FLAGS: u16 = Origin::COMPUTED | Origin::DECISIVE;

    pub fn clear(&mut self) {
        self.bytes.clear();
    }

    /// Makes all bytes from `offset` on unwritten.
    pub(super) fn forget_from(&mut self, offset: usize) {
        self.bytes.truncate(offset);
    }

    fn get(&self, offset: usize) -> State {
        match self.bytes.get(offset).copied().unwrap_or(Self::UNWRITTEN) {
            Self::UNWRITTEN => State::Unwritten,
            Self::WRITTEN => State::Written,
            mark => State::Carried(Origin(self.origins[offset / 4] | u16::from(mark) & Self::FLAGS)),
        }
    }

    #[inline]
    fn fill(&mut self, range: Range<usize>, state: State) {
        self.bytes.resize(self.bytes.len().max(range.end), Self::UNWRITTEN);
        let mark = match state {
            State::Written => Self::WRITTEN,
            State::Unwritten | State::Held(_) => Self::UNWRITTEN,
            State::Carried(Origin(origin)) => {
                let words = range.start / 4..range.end.div_ceil(4);
                self.origins.resize(self.origins.len().max(words.end), 0);
                self.origins[words].fill(origin & !Self::FLAGS);
                Self::CARRIED | (origin & Self::FLAGS) as u8
            }
        };
        self.bytes[range].fill(mark);
    }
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
    pub fn of(ledger: &Ledger, allocation: &'a Arc<Allocation>, may_lose_bytes: bool) -> Marks<'a> {
        let shadow = match allocation.purpose.kind {
            AllocationKind::Device if may_lose_bytes || !allocation.purpose.is_written => ledger.shadow(allocation),
            AllocationKind::Device => Shadow::of(allocation),
            _ if allocation.has_filler() => return Marks::Filled(allocation),
            _ => None,
        };
        let is_needed =
            |shadow: &&Shadow| may_lose_bytes || shadow.is_blank.load(Relaxed) || shadow.has_marks.load(Acquire);
        shadow.filter(is_needed).map_or(Marks::Untracked, Marks::Global)
    }

    #[inline]
    pub fn get(&self, address: u64) -> State {
        match self {
            Marks::Private(marks, start) => marks.get((address - start) as usize),
            Marks::Global(shadow) => match shadow.marks()[(address - shadow.origin) as usize].load(Relaxed) {
                0 if shadow.is_blank.load(Relaxed) => State::Unwritten,
                0 | MARKED_WRITTEN => State::Written,
                MARKED_UNWRITTEN => State::Unwritten,
                mark => State::Held(mark - FIRST_HELD_MARK),
            },
            Marks::Filled(allocation) if filler::is_unwritten(allocation, address) => State::Unwritten,
            Marks::Filled(_) | Marks::Untracked => State::Written,
        }
    }

    #[inline]
    pub fn is_written(&self, run: &Run) -> bool {
        match self {
            Marks::Private(marks, start) => {
                let marks = marks.bytes.get((run.start - start) as usize..(run.end - start) as usize);
                marks.is_some_and(|marks| marks.iter().fold(0, |odd, mark| odd | mark ^ PrivateMarks::WRITTEN) == 0)
            }
            Marks::Global(shadow) => {
                let marks = &shadow.marks()[(run.start - shadow.origin) as usize..(run.end - shadow.origin) as usize];
                // This is 1 if the only other mark is 0.
                let odd = marks.iter().fold(0, |odd, mark| odd | mark.load(Relaxed) ^ MARKED_WRITTEN);
                odd == 0 || odd == 1 && !shadow.is_blank.load(Relaxed)
            }
            Marks::Filled(allocation) => filler::is_written(allocation, run.start, run.end),
            Marks::Untracked => true,
        }
    }

    /// The parts of `run` whose bytes have one state.
    pub fn stretches(&self, run: Run) -> impl Iterator<Item = (Run, State)> {
        const PAGE: u64 = 4096;
        let mut start = run.start;
        std::iter::from_fn(move || {
            let state = (start < run.end).then(|| self.get(start))?;
            let mut end = start + 1;
            while state == State::Written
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
    pub fn fill(&mut self, start: u64, end: u64, state: State) {
        match self {
            Marks::Private(marks, first) => marks.fill((start - *first) as usize..(end - *first) as usize, state),
            Marks::Global(shadow) => {
                let mark = match state {
                    State::Written => MARKED_WRITTEN,
                    State::Unwritten | State::Carried(_) => MARKED_UNWRITTEN,
                    State::Held(number) => FIRST_HELD_MARK + number,
                };
                let marks = &shadow.marks()[(start - shadow.origin) as usize..(end - shadow.origin) as usize];
                marks.iter().for_each(|own| own.store(mark, Relaxed));
                if !shadow.has_marks.load(Relaxed) {
                    shadow.has_marks.store(true, Release);
                }
            }
            Marks::Filled(_) | Marks::Untracked => {}
        }
    }
}

impl Ledger {
    /// The ranges in this part of an allocation that nothing has written. All are offsets.
    pub fn unwritten(&self, allocation: &Arc<Allocation>, part: std::ops::Range<u64>) -> Vec<[u64; 2]> {
        let marks = Marks::of(self, allocation, false);
        match marks {
            Marks::Global(shadow) if shadow.has_marks.load(Acquire) => {}
            Marks::Global(_) => return vec![[part.start, part.end]],
            Marks::Filled(_) => {}
            _ => return Vec::new(),
        }
        let addresses = Run { start: allocation.address + part.start, end: allocation.address + part.end };
        let unwritten = marks.stretches(addresses).filter(|&(_, state)| state != State::Written);
        unwritten.map(|(run, _)| [run.start, run.end].map(|address| address - allocation.address)).collect()
    }

    /// Takes such a range back into an allocation that otherwise counts as written.
    pub fn mark_unwritten(&self, allocation: &Arc<Allocation>, [start, end]: [u64; 2]) {
        if allocation.is_host_visible() {
            return allocation.note_filler();
        }
        Marks::of(self, allocation, true).fill(allocation.address + start, allocation.address + end, State::Unwritten);
    }
}
