//! Reads that find both of a word's seats taken by other tasks.
//!
//! Where several streams read one buffer, a writer may wait for some of them and not for the rest. So each stream's last
//! read of each byte must be known. It is rare that the seats do not show it, and then it is kept here.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use rangemap::RangeMap;
use rustc_hash::FxHashMap;

use super::ledger::Turn;
use super::stamp::Stamp;
use crate::locked;
use crate::runs::Run;

#[derive(Default)]
struct StreamReads {
    /// The highest number among its stamps.
    newest: u32,
    by_address: RangeMap<u64, Stamp>,
}

/// Of one allocation.
#[derive(Default)]
pub struct FurtherReads {
    is_used: AtomicBool,
    by_stream: Mutex<FxHashMap<u64, StreamReads>>,
}

impl FurtherReads {
    /// Gives whether some of the bytes were not yet known to be read by this task.
    pub(super) fn add(&self, turn: &Turn, runs: &[Run], stamp: Stamp) -> bool {
        let Some(stream) = turn.task.stream() else { return false };
        let mut by_stream = locked(&self.by_stream);
        if !by_stream.contains_key(&stream) && by_stream.len() == by_stream.capacity() {
            by_stream.retain(|_, reads| reads.newest >= turn.oldest);
        }
        self.is_used.store(true, SeqCst);
        let reads = by_stream.entry(stream).or_default();
        reads.newest = reads.newest.max(stamp.wide());
        let mut is_new = false;
        for run in runs {
            let known = reads.by_address.get_key_value(&run.start);
            if known.is_none_or(|(range, old)| range.end < run.end || old.wide() < turn.task.waves.start) {
                reads.by_address.insert(run.start..run.end, stamp);
                is_new = true;
            }
        }
        is_new
    }

    /// Those that a write to `runs` may race with.
    #[inline(always)]
    pub(super) fn under(&self, turn: &Turn, runs: &[Run]) -> Vec<(Stamp, Run)> {
        if self.is_used.load(SeqCst) { self.search(turn, runs) } else { Vec::new() }
    }

    #[inline(never)]
    fn search(&self, turn: &Turn, runs: &[Run]) -> Vec<(Stamp, Run)> {
        let mut by_stream = locked(&self.by_stream);
        by_stream.retain(|_, reads| reads.newest >= turn.oldest);
        self.is_used.store(!by_stream.is_empty(), SeqCst);
        let mut found = Vec::new();
        for reads in by_stream.values().filter(|reads| reads.newest >= turn.floor) {
            for run in runs {
                found.extend(reads.by_address.overlapping(run.start..run.end).map(|(range, &stamp)| {
                    (stamp, Run { start: range.start.max(run.start), end: range.end.min(run.end) })
                }));
            }
        }
        found
    }

    pub fn clear(&self) {
        locked(&self.by_stream).clear();
    }
}
