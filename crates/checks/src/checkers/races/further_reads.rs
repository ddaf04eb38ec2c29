//! Reads that find both of a word's cells for readers taken by other tasks.
//!
//! Where several streams read one buffer, a writer may wait for some of them and not for the rest. So each stream's last
//! read of each byte must be known. It is rare that the cells do not show it, and then it is kept here.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;
use rangemap::RangeMap;
use rustc_hash::FxHashMap;

use super::stamp::{Stamp, Standpoint};
use crate::runs::Run;
use crate::shadow::Shadow;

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
    #[inline(always)]
    pub fn of(shadow: &Shadow) -> Option<&FurtherReads> {
        shadow.extras.get()
    }

    /// Gives whether some of the bytes were not yet known to be read by this task.
    pub fn add(&self, task: &Standpoint, runs: &[Run], stamp: Stamp) -> bool {
        let Some(stream) = task.stream else { return false };
        let mut by_stream = self.by_stream.lock();
        if !by_stream.contains_key(&stream) && by_stream.len() == by_stream.capacity() {
            by_stream.retain(|_, reads| reads.newest >= task.oldest);
        }
        self.is_used.store(true, SeqCst);
        let reads = by_stream.entry(stream).or_default();
        reads.newest = reads.newest.max(stamp.segment());
        let mut is_new = false;
        for run in runs {
            let known = reads.by_address.get_key_value(&run.start);
            if known.is_none_or(|(range, old)| range.end < run.end || old.segment() < task.waves.start) {
                reads.by_address.insert(run.start..run.end, stamp);
                is_new = true;
            }
        }
        is_new
    }

    /// Those that a write to `runs` may race with.
    #[inline(always)]
    pub fn under(&self, task: &Standpoint, runs: &[Run]) -> Vec<(Stamp, Run)> {
        if self.is_used.load(SeqCst) { self.search(task, runs) } else { Vec::new() }
    }

    #[inline(never)]
    fn search(&self, task: &Standpoint, runs: &[Run]) -> Vec<(Stamp, Run)> {
        let mut by_stream = self.by_stream.lock();
        by_stream.retain(|_, reads| reads.newest >= task.oldest);
        self.is_used.store(!by_stream.is_empty(), SeqCst);
        let mut found = Vec::new();
        for reads in by_stream.values().filter(|reads| reads.newest >= task.floor) {
            for run in runs {
                found.extend(reads.by_address.overlapping(run.start..run.end).map(|(range, &stamp)| {
                    (stamp, Run { start: range.start.max(run.start), end: range.end.min(run.end) })
                }));
            }
        }
        found
    }

    pub fn clear(&self) {
        self.by_stream.lock().clear();
    }
}
