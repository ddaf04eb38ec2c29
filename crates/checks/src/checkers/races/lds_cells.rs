//! The stamps of a work-group's LDS, which one worker has to itself.
//!
//! A wave has two *channels* into LDS: its own LDS operations, and its loads from global memory to LDS. Each completes
//! in order, so a channel and a ticket say all about when an access happened.
//!
//! Most reads come while no write is unordered with them, and a barrier follows before the next write. Such a read
//! cannot race with anything earlier, so it is *deferred*: it goes into a list, and gets into the cells only if a write
//! comes that may be unordered with it. Otherwise it is dropped unseen.

use wavetrap_isa::op::Counter;
use wavetrap_machine::{Access, Group, Shape};

use super::MOST_WAVES;
use super::stamp::{NUMBER_LIMIT, Stamp};
use crate::runs::Runs;

/// The counters of a wave's two channels.
pub const COUNTERS: [Counter; 2] = [Counter::Lds, Counter::VectorLoad];
const MOST_DEFERRED: usize = 256;

/// A ticket for each channel.
pub type Tickets = [u32; 2 * MOST_WAVES];

/// The first of a wave's two.
#[inline(always)]
pub fn channel_of(wave: usize) -> usize {
    2 * wave
}

/// Of one word.
#[derive(Clone, Copy, Default)]
pub struct Cell {
    /// The last store or atomic.
    pub write: Stamp,
    pub read: Stamp,
    /// The last one of those that was pushed aside and still says more: another wave's read, a store under an atomic,
    /// or a store to other bytes.
    pub spare: Stamp,
}

impl Cell {
    #[inline(always)]
    pub fn note_read(&mut self, stamp: Stamp) {
        if self.read.channel() != stamp.channel() && self.read != Stamp(0) {
            self.spare = self.read;
        }
        self.read = stamp.merged(self.read);
    }

    #[inline(always)]
    pub fn note_write(&mut self, stamp: Stamp) {
        let old = self.write;
        let new = stamp.merged(old);
        if old.bytes() & !new.bytes() != 0 || old.kind().is_atomic() != new.kind().is_atomic() {
            self.spare = old;
        }
        self.write = new;
    }
}

struct DeferredRead {
    stamp: Stamp,
    shape: Shape,
    lanes: u64,
    base: u64,
    bytes: u8,
    offsets: [u32; 64],
}

#[derive(Default)]
pub struct LdsCells {
    pub words: Vec<Cell>,
    /// Tickets go on from group to group, so that the cells need no clearing. This group's are above `base`.
    pub base: u32,
    pub highest: u32,
    /// By channel: its newest write or update.
    pub writes: Vec<u32>,
    /// By wave: its newest atomic.
    pub offered: [u32; MOST_WAVES],
    /// Oldest first.
    deferred: Vec<DeferredRead>,
    /// By channel: its newest read that may be among them.
    newest_deferred: Vec<u32>,
    scratch: Runs,
}

impl LdsCells {
    /// Gives the ticket that is ordered before all of the new work-group.
    pub fn start(&mut self, group: &Group) -> u32 {
        if self.highest > NUMBER_LIMIT / 2 {
            *self = LdsCells::default();
        }
        self.base = self.highest;
        self.deferred.clear();
        self.words.resize(group.lds.len().div_ceil(4), Cell::default());
        // Older tickets that stay in these are below the base.
        let channels = channel_of(group.wave_count as usize);
        self.writes.resize(channels, 0);
        self.newest_deferred.resize(channels, 0);
        self.base
    }

    /// From a wave's own count. Once the tickets are used up, all accesses get the one that is ordered before everything.
    #[inline(always)]
    pub fn ticket(&self, count: u32) -> u32 {
        if count < NUMBER_LIMIT - self.base { self.base + count } else { self.base }
    }

    /// Whether a channel other than `own` has a write that is newer than what is `known`.
    #[inline(always)]
    pub fn has_open_writes(&self, known: &Tickets, own: usize) -> bool {
        let open = self.writes.iter().zip(known).filter(|(write, known)| write > known).count();
        open > usize::from(self.writes[own] > known[own])
    }

    #[inline(always)]
    pub fn has_open_deferred_reads(&self, known: &Tickets) -> bool {
        self.newest_deferred.iter().zip(known).fold(false, |any, (read, known)| any | (read > known))
    }

    #[inline(always)]
    pub fn defer_read(&mut self, stamp: Stamp, access: &Access) {
        if self.deferred.len() == MOST_DEFERRED {
            self.enter_deferred_reads();
        }
        let Access { shape, lanes, base, bytes, offsets, .. } = *access;
        self.deferred.push(DeferredRead { stamp, shape, lanes, base, bytes, offsets: *offsets });
        self.newest_deferred[stamp.channel()] = stamp.ticket();
        self.highest = self.highest.max(stamp.ticket());
    }

    /// Those that are `known` to every wave.
    pub fn drop_deferred_reads(&mut self, known: &Tickets) {
        self.deferred.retain(|read| read.stamp.ticket() > known[read.stamp.channel()]);
    }

    #[inline(always)]
    pub fn enter_deferred_reads(&mut self) {
        if !self.deferred.is_empty() {
            self.enter_all();
        }
    }

    #[inline(never)]
    fn enter_all(&mut self) {
        for read in &self.deferred {
            self.scratch.split_lanes(read.shape, read.base, &read.offsets, read.lanes, read.bytes);
            for run in &self.scratch.runs {
                let first = run.start / 4;
                let cells = &mut self.words[first as usize..run.end.div_ceil(4) as usize];
                if (run.start | run.end).is_multiple_of(4) {
                    cells.iter_mut().for_each(|cell| cell.note_read(read.stamp));
                } else {
                    for (word, cell) in (first..).zip(cells) {
                        cell.note_read(read.stamp.clipped(4 * word, run.start, run.end));
                    }
                }
            }
        }
        self.deferred.clear();
        self.newest_deferred.fill(0);
    }
}
