//! The three stamps that one word of LDS keeps, and which of them gives way to a new one.

use super::super::stamp::{Stamp, WHOLE_WORD};
use crate::runs::Run;

/// Of one word.
#[derive(Clone, Copy, Default)]
pub struct Cell {
    /// The last store or atomic.
    pub write: Stamp,
    pub read: Stamp,
    /// The last one of those that was pushed aside and still says more: another wave's read or atomic, a store under an
    /// atomic, or an access to other bytes.
    pub spare: Stamp,
}

impl Cell {
    /// `horizon` has the tickets that the last barrier has ordered.
    #[inline(always)]
    pub fn note_read(&mut self, stamp: Stamp, horizon: &[u32]) {
        let old = self.read;
        self.read = stamp.merged(old);
        if old.channel() != stamp.channel() && old != Stamp(0) {
            self.spare = if old.bytes() == WHOLE_WORD { old } else { self.with_spare_bytes(old, horizon) };
        } else if old.bytes() & !self.read.bytes() != 0 {
            self.keep_other_bytes(old, horizon);
        }
    }

    /// A wave has read other bytes of the word than before.
    #[cold]
    fn keep_other_bytes(&mut self, old: Stamp, horizon: &[u32]) {
        if !is_recent(old, horizon) {
            return;
        }
        if is_recent(self.spare, horizon) && self.spare.channel() != old.channel() {
            // The earlier read stands for both. Whatever races with that races with the later one too.
            self.read = old.with_bytes_of(self.read);
        } else {
            self.spare = self.with_spare_bytes(old, horizon);
        }
    }

    /// What the spare place is to hold, if a read of a part of the word moves there.
    #[cold]
    fn with_spare_bytes(&self, read: Stamp, horizon: &[u32]) -> Stamp {
        let spare = self.spare;
        let is_alike = spare.kind().is_read() && spare.channel() == read.channel() && is_recent(spare, horizon);
        if is_alike && spare.bytes() & !read.bytes() != 0 { spare.with_bytes_of(read) } else { read }
    }

    /// For a read that may be older than the last of its channel.
    #[inline(always)]
    pub(super) fn note_read_out_of_order(&mut self, stamp: Stamp, horizon: &[u32]) {
        if self.read.channel() != stamp.channel() || self.read.ticket() <= stamp.ticket() {
            self.note_read(stamp, horizon);
        } else if stamp.bytes() & !self.read.bytes() != 0 {
            self.keep_other_bytes(stamp, horizon);
        }
    }

    #[inline(always)]
    pub fn note_write(&mut self, stamp: Stamp) {
        let old = self.write;
        let new = stamp.merged(old);
        // The maker of the last atomic may go on to a plain access.
        let is_others_atomic = old.kind().is_atomic() && old.channel() != new.channel();
        if old.bytes() & !new.bytes() != 0 || old.kind().is_atomic() != new.kind().is_atomic() || is_others_atomic {
            self.spare = old;
        }
        self.write = new;
    }
}

fn is_recent(stamp: Stamp, horizon: &[u32]) -> bool {
    horizon.get(stamp.channel()).is_some_and(|&ordered| stamp.ticket() > ordered)
}

#[inline(always)]
pub(super) fn stamp_runs(words: &mut [Cell], runs: &[Run], stamp: Stamp, note: impl Fn(&mut Cell, Stamp)) {
    for run in runs {
        let first = run.start / 4;
        let cells = &mut words[first as usize..run.end.div_ceil(4) as usize];
        if (run.start | run.end).is_multiple_of(4) {
            cells.iter_mut().for_each(|cell| note(cell, stamp));
        } else {
            for (word, cell) in (first..).zip(cells) {
                note(cell, stamp.clipped(4 * word, run.start, run.end));
            }
        }
    }
}
