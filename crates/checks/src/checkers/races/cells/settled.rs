//! The usual case, with nothing to meet: a load or store of whole words on which no stamp is open.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use wavetrap_machine::lanes_of;

use super::{FurtherReads, Guard, READ, Stamp, WRITE, load};
use crate::runs::Run;
use crate::shadow::{LINE, Shadow, WORDS_IN_LINE};

/// Gives the runs that are left for [`touch`](super::touch). The first may be stamped in part, which does no harm.
#[inline(never)]
pub fn touch_settled<'a>(shadow: &Shadow, runs: &'a [Run], stamp: Stamp, floor: u32) -> &'a [Run] {
    let mut settled = Settled { shadow, stamp, floor, guard: Guard::default() };
    let done =
        runs.iter().take_while(|&&run| (run.start | run.end).is_multiple_of(4) && settled.stamp_run(run)).count();
    let has_further_reads = !stamp.kind().is_read() && FurtherReads::of(shadow).is_some();
    if has_further_reads { runs } else { &runs[done..] }
}

struct Settled<'a> {
    shadow: &'a Shadow,
    stamp: Stamp,
    floor: u32,
    guard: Guard,
}

impl Settled<'_> {
    #[inline(always)]
    fn stamp_run(&mut self, run: Run) -> bool {
        let words = (run.start - self.shadow.origin) as usize / 4..(run.end - self.shadow.origin) as usize / 4;
        let mut start = words.start;
        while start < words.end {
            let line = start / WORDS_IN_LINE;
            let end = words.end.min((line + 1) * WORDS_IN_LINE);
            self.shadow.expect_stamps(line);
            // Data that all groups read is not worth a lock.
            if self.stamp.kind().is_read() && !self.is_settled(line, start..end) {
                return false;
            }
            self.guard.lock(self.shadow.origin + line as u64 * LINE);
            if !self.is_settled(line, start..end) {
                return false;
            }
            self.leave_stamp(line, start..end);
            start = end;
        }
        true
    }

    #[inline(always)]
    fn has_open(&self, cells: &[AtomicU64]) -> bool {
        let is_open = |old: Stamp| (old.segment() >= self.floor) & (old.segment() != self.stamp.segment());
        cells.iter().fold(false, |any, cell| any | is_open(load(cell)))
    }

    #[inline(always)]
    fn is_settled(&self, line: usize, words: Range<usize>) -> bool {
        let mut in_use = lanes_of(self.shadow.line_flags()[line].load(Acquire).into());
        !self.has_open(&self.shadow.line_stamps()[line])
            && in_use.all(|which| !self.has_open(&self.shadow.word_stamps(which)[words.clone()]))
    }

    #[inline(always)]
    fn leave_stamp(&self, line: usize, words: Range<usize>) {
        let which = if self.stamp.kind().is_read() { READ } else { WRITE };
        let flags = &self.shadow.line_flags()[line];
        let in_use = flags.load(Relaxed);
        if words.len() == WORDS_IN_LINE && (which == READ || in_use & 1 << WRITE == 0) {
            self.shadow.line_stamps()[line][which].store(self.stamp.0, Release);
        } else {
            self.shadow.word_stamps(which)[words].iter().for_each(|cell| cell.store(self.stamp.0, Release));
            flags.store(in_use | 1 << which, Release);
        }
    }
}
