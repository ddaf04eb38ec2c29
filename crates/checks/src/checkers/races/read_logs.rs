//! Reads of global memory that have left no stamps yet.
//!
//! Most buffers that a task reads are written by no task that could race with it. A plain read of such a buffer meets
//! nothing, so it is only *logged*: one entry for all its lanes, in a list of its worker's own. A task that writes to
//! the buffer first *closes* the logs that it may race with, which enters their reads into the cells. Every other log is
//! dropped unread once its task is ordered before all that is to come.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use wavetrap_machine::{Access, PlannedLoad, Shape, lanes_of};

use super::cells::{Relation, Visitor, touch};
use super::group::WaveState;
use super::stamp::{Kind, Stamp, Verdict};
use super::tasks::{RunningTask, Tasks};
use super::time::Event;
use crate::ledger::Ledger;
use crate::runs::Runs;
use crate::shadow::Shadow;

/// All logs together may take as much room as the buffers that have shadows, and this. Further reads are stamped.
const EXTRA_ROOM: usize = 32 << 20;
/// The room that a log takes at a time.
const PORTION: usize = 4 << 10;
/// How many places a log remembers the readers of.
const RECENT: usize = 512;

/// Reads whose addresses count from one base, each with the number of its instruction.
pub struct Batch {
    pub loads: Arc<[PlannedLoad]>,
    pub sites: Vec<usize>,
}

/// Where the lanes of an entry lie.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    /// The pattern is that of a general shape.
    Single {
        shape: Shape,
        bytes: u8,
        pattern: u32,
    },
    Batch(u32),
}

struct LoggedRead {
    stamp: Stamp,
    /// Of the first lane, or the base of a batch.
    address: u64,
    lanes: u64,
    form: Form,
    /// The same for the waves of one work-group.
    group: u32,
    has_seen_flags: bool,
}

impl LoggedRead {
    #[inline(always)]
    fn has_place_of(&self, other: &LoggedRead) -> bool {
        self.address == other.address
            && (self.stamp.site(), self.lanes, self.form) == (other.stamp.site(), other.lanes, other.form)
    }

    /// The cells would keep only a wave's last read of a place, and only two work-groups' reads unless flags are in play.
    #[inline(always)]
    fn add_unless_repeated(self, reads: &mut Vec<LoggedRead>, recent: &mut [[u32; 2]]) {
        let slot = &mut recent[FxBuildHasher.hash_one((self.stamp.site(), self.address)) as usize % RECENT];
        let same = |index: u32| Some(index as usize).filter(|&index| reads[index].has_place_of(&self));
        let newer = same(slot[0]);
        let older = same(slot[1]);
        let is_own = |&index: &usize| reads[index].stamp.segment() == self.stamp.segment();
        let group_of = |index: usize| reads[index].group;
        match (newer.filter(is_own).or(older.filter(is_own)), newer.map(group_of), older.map(group_of)) {
            (Some(own), ..) => reads[own] = self,
            (_, Some(one), Some(other)) if one != other && !self.has_seen_flags => {}
            (_, newer, _) => {
                *slot = [reads.len() as u32, slot[usize::from(newer == Some(self.group))]];
                reads.push(self);
            }
        }
    }
}

/// Each lane's distance from the first.
struct Pattern([u32; 64]);

impl Pattern {
    /// The waves of a work-group may take turns with a few.
    #[inline(never)]
    fn find_or_add(patterns: &mut Vec<Pattern>, access: &Access, first: u32) -> u32 {
        const TRIED: usize = 8;
        let known = (0..patterns.len()).rev().take(TRIED).find(|&index| patterns[index].fits(access, first));
        known.unwrap_or_else(|| {
            patterns.push(Pattern(access.offsets.map(|offset| offset.wrapping_sub(first))));
            patterns.len() - 1
        }) as u32
    }

    #[inline(always)]
    fn fits(&self, access: &Access, first: u32) -> bool {
        let add = |misfits: u32, lane: usize| misfits | access.offsets[lane].wrapping_sub(first) ^ self.0[lane];
        // With all lanes active, the loop becomes vector code.
        0 == match access.lanes {
            u64::MAX => (0..64).fold(0, add),
            0xffff_ffff => (0..32).fold(0, add),
            lanes => lanes_of(lanes).fold(0, add),
        }
    }
}

#[derive(Default)]
struct Entries {
    is_closed: bool,
    reads: Vec<LoggedRead>,
    patterns: Vec<Pattern>,
    batches: Vec<Arc<Batch>>,
    /// By a hash of the instruction and its address: the indices of two such reads.
    recent: Vec<[u32; 2]>,
    /// In bytes.
    room_taken: usize,
}

/// Of one task, one worker and one buffer.
pub struct Log {
    reader: Arc<RunningTask>,
    /// Only a task that closes it contends for this.
    entries: Mutex<Entries>,
    /// What all logs have taken, and may take.
    room_taken: Arc<AtomicUsize>,
    room: usize,
}

impl Log {
    /// Gives false if the log is closed or full. `pattern` is the one that the instruction had last.
    #[inline(always)]
    pub fn add(&self, stamp: Stamp, access: &Access, wave: &WaveState, pattern: &mut u32) -> bool {
        let Access { lanes, shape, bytes, .. } = *access;
        let lane = lanes.trailing_zeros() as usize % 64;
        let first = access.offsets[lane];
        self.add_entry(stamp, access.address(lane), lanes, wave, |Entries { patterns, .. }| {
            if shape != Shape::General {
                return Form::Single { shape, bytes, pattern: 0 };
            } else if !patterns.get(*pattern as usize).is_some_and(|last| last.fits(access, first)) {
                *pattern = Pattern::find_or_add(patterns, access, first);
            }
            Form::Single { shape, bytes, pattern: *pattern }
        })
    }

    /// The same for a batch. `number` is for the log to remember it by.
    #[inline(always)]
    pub fn add_batch(
        &self,
        stamp: Stamp,
        batch: &Arc<Batch>,
        base: u64,
        lanes: u64,
        wave: &WaveState,
        number: &mut Option<u32>,
    ) -> bool {
        self.add_entry(stamp, base, lanes, wave, |Entries { batches, .. }| {
            Form::Batch(*number.get_or_insert_with(|| {
                batches.push(batch.clone());
                batches.len() as u32 - 1
            }))
        })
    }

    #[inline(always)]
    fn add_entry(
        &self,
        stamp: Stamp,
        address: u64,
        lanes: u64,
        wave: &WaveState,
        form: impl FnOnce(&mut Entries) -> Form,
    ) -> bool {
        let entries = &mut *self.entries.lock();
        let is_full = size_of_val(&entries.reads[..]) + size_of_val(&entries.patterns[..]) >= entries.room_taken;
        if entries.is_closed || is_full && !self.take_room(&mut entries.room_taken) {
            return false;
        }
        let group = wave.id() >> self.reader.task.group_shift;
        let read =
            LoggedRead { stamp, address, lanes, form: form(entries), group, has_seen_flags: !wave.seen.is_empty() };
        if entries.reads.len() < RECENT / 8 {
            entries.reads.push(read);
        } else {
            entries.recent.resize(RECENT, [0; 2]);
            read.add_unless_repeated(&mut entries.reads, &mut entries.recent);
        }
        true
    }

    #[cold]
    fn take_room(&self, taken: &mut usize) -> bool {
        let has_room =
            self.room_taken.try_update(Relaxed, Relaxed, |all| (all < self.room).then_some(all + PORTION)).is_ok();
        *taken += if has_room { PORTION } else { 0 };
        has_room
    }

    /// Gives its entries, and its room back.
    fn close(&self) -> Entries {
        let entries = std::mem::replace(&mut *self.entries.lock(), Entries { is_closed: true, ..Entries::default() });
        self.room_taken.fetch_sub(entries.room_taken, Relaxed);
        entries
    }

    /// Whether its task is ordered before `task` and all that is yet to begin.
    fn is_settled_for(&self, task: &RunningTask) -> bool {
        self.reader.task.waves.start < task.standpoint.oldest
    }

    fn enter(&self, tasks: &Tasks, shadow: &Shadow) {
        let Entries { reads, patterns, batches, .. } = self.close();
        let mut runs = Runs::default();
        for LoggedRead { stamp, address, lanes, form, has_seen_flags, .. } in reads {
            let Some(own) = tasks.event(&self.reader, stamp) else { continue };
            let enter = |runs: &Runs, stamp: Stamp| {
                let mut entering = Entering { tasks, reader: &self.reader, own, site: stamp.site(), has_seen_flags };
                touch(shadow, &runs.runs, stamp, &self.reader.standpoint, &mut entering);
            };
            match form {
                Form::Single { shape, bytes, pattern } => {
                    // Offsets have no sign, and a lane may lie before the first.
                    const MIDDLE: u32 = 1 << 31;
                    let distances = if shape == Shape::General { &patterns[pattern as usize].0 } else { &[0; 64] };
                    let offsets = distances.map(|distance| distance.wrapping_add(MIDDLE));
                    runs.split_lanes(shape, address.wrapping_sub(MIDDLE.into()), &offsets, lanes, bytes);
                    enter(&runs, stamp);
                }
                Form::Batch(number) => {
                    let Batch { loads, sites } = &*batches[number as usize];
                    for (load, &site) in loads.iter().zip(sites) {
                        let lanes = if load.is_scalar { 1 } else { lanes };
                        let Some(offsets) = load.offsets.known() else { continue };
                        let base = address.wrapping_add_signed(load.offset.into());
                        runs.split_lanes(Shape::General, base, offsets, lanes, load.bytes);
                        enter(&runs, Stamp::new(stamp.segment(), stamp.time_offset(), site, Kind::Read));
                    }
                }
            }
        }
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.close();
    }
}

/// A logged read, as it takes its place among other reads.
struct Entering<'a> {
    tasks: &'a Tasks,
    reader: &'a RunningTask,
    own: Event,
    site: usize,
    has_seen_flags: bool,
}

impl Visitor for Entering<'_> {
    const IS_BELATED: bool = true;

    /// A write that may race with it would have closed its log.
    fn meet(&mut self, _: Stamp, _: u64, _: u64) -> Verdict {
        Verdict::Ordered
    }

    fn relation(&mut self, old: Stamp) -> Relation {
        let relation = |old| Relation::of(old, self.own.wave, self.own.time.phase, self.reader.task.group_shift);
        self.tasks.event(self.reader, old).map_or(Relation::Before, relation)
    }

    fn has_seen_flags(&self) -> bool {
        self.has_seen_flags
    }

    fn is_followed_by(&self, other: Stamp) -> bool {
        let event = (other.segment() >= self.own.wave).then(|| self.tasks.event(self.reader, other)).flatten();
        // Within one time the log has lost the order, so the instructions' numbers stand for it.
        event.is_some_and(|it| it.wave == self.own.wave && (it.time, other.site()) > (self.own.time, self.site))
    }
}

/// Of all buffers.
#[derive(Default)]
struct AllLogs {
    /// Oldest first.
    logs: Mutex<VecDeque<Weak<Log>>>,
    room_taken: Arc<AtomicUsize>,
}

#[derive(Default)]
struct OpenLogs {
    /// The first numbers of the newest tasks that write to the buffer, and that have a log.
    newest_writer: u32,
    newest_reader: u32,
    /// Oldest first.
    logs: VecDeque<Arc<Log>>,
}

/// Of one buffer.
#[derive(Default)]
pub struct ReadLogs(Mutex<OpenLogs>);

impl ReadLogs {
    pub fn of(shadow: &Shadow) -> &ReadLogs {
        shadow.extras.get_or_default()
    }

    /// `None` if a write to the buffer may be unordered with the reader.
    pub fn open(&self, reader: &Arc<RunningTask>, ledger: &Ledger) -> Option<Arc<Log>> {
        let room = EXTRA_ROOM + ledger.shadows.bytes_shadowed();
        let mut open = self.0.lock();
        let all = ledger.extras.get_or_default::<AllLogs>();
        let mut logs = all.logs.lock();
        while open.logs.pop_front_if(|log| log.is_settled_for(reader)).is_some() {}
        while let Some(old) = logs.pop_front_if(|log| log.upgrade().is_none_or(|log| log.is_settled_for(reader))) {
            old.upgrade().inspect(|log| _ = log.close());
        }
        if open.newest_writer >= reader.standpoint.floor || all.room_taken.load(Relaxed) >= room {
            return None;
        }
        let log = Arc::new(Log {
            reader: reader.clone(),
            entries: Mutex::default(),
            room_taken: all.room_taken.clone(),
            room,
        });
        open.newest_reader = open.newest_reader.max(reader.task.waves.start);
        open.logs.push_back(log.clone());
        logs.push_back(Arc::downgrade(&log));
        Some(log)
    }

    /// Each worker of a task calls this before it first writes to the buffer.
    pub fn close_for(&self, writer: &RunningTask, tasks: &Tasks, shadow: &Shadow) {
        let mut open = self.0.lock();
        open.newest_writer = open.newest_writer.max(writer.task.waves.start);
        if open.newest_reader < writer.standpoint.floor {
            return;
        }
        for log in open.logs.drain(..) {
            if log.is_settled_for(writer) { _ = log.close() } else { log.enter(tasks, shadow) }
        }
    }

    /// For when the numbers start again, or the buffer is gone.
    pub fn clear(&self) {
        // A task that is closing them may be waiting for the register of tasks, which the caller holds.
        if let Some(mut open) = self.0.try_lock() {
            *open = OpenLogs::default();
        }
    }
}
