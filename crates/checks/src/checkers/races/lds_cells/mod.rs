//! The stamps of a work-group's LDS, which one worker has to itself.
//!
//! Most accesses cannot race with anything earlier, and a barrier follows before anything could race with them. Such an
//! access is *deferred*: it goes into a list (`lds_deferred`), and is *entered* into the cells only when a later one
//! needs a closer look. A read or a plain store can be deferred if it overlaps nothing that is unordered with it and
//! could race with it. An atomic that returns nothing can be if all that is unordered with it are atomics.

#[cfg(test)]
mod tests;
mod word;

use std::num::NonZeroU64;

use wavetrap_isa::Operand;
use wavetrap_isa::op::Counter;
use wavetrap_machine::{Access, Group, lanes_of};
pub use word::Cell;
use word::stamp_runs;

use super::MOST_WAVES;
use super::lds_deferred::{Deferred, DeferredList, Known};
use super::lds_footprints::{Footprint, Patterns};
use super::lds_plans::Plans;
use super::stamp::{Kind, NUMBER_LIMIT, Stamp};
use crate::runs::{Run, Runs};

/// The counters of a wave's two channels.
pub const COUNTERS: [Counter; 2] = [Counter::Lds, Counter::VectorLoad];
const MOST_READS: usize = 8192;
const MOST_STORES: usize = 2048;

/// The first of a wave's two.
#[inline(always)]
pub fn channel_of(wave: usize) -> usize {
    2 * wave
}

/// An instruction mostly keeps its pattern in each wave.
#[inline(always)]
fn pattern_key(stamp: Stamp) -> usize {
    8 * stamp.site() + stamp.channel() / 2
}

/// Whether the lanes of a store may have to be compared with each other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lanes {
    Compared,
    NotCompared,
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
    /// How many barriers have been released, and the tickets that the last has ordered.
    pub barriers: u32,
    pub horizon: Vec<u32>,
    /// By channel: its newest access that is in the cells or is an atomic, its newest that is no atomic, and its newest
    /// read that may be deferred.
    newest_entered: Vec<u32>,
    newest_plain: Vec<u32>,
    newest_deferred_read: Vec<u32>,
    /// The channels whose `newest_entered` may lie beyond the horizon.
    recently_entered: u64,
    reads: DeferredList,
    /// Atomics are among them. They stay when every wave knows of them, since a hang is explained by the last write of its word.
    stores: DeferredList,
    last_order: u32,
    patterns: Patterns,
    pub plans: Plans,
    scratch: Runs,
}

impl LdsCells {
    /// Gives the ticket that is ordered before all of the new work-group.
    pub fn start(&mut self, group: &Group) -> u32 {
        if self.highest > NUMBER_LIMIT / 2 {
            *self = LdsCells::default();
        }
        self.base = self.highest;
        self.reads.start(group.lds.len());
        self.stores.start(group.lds.len());
        if self.patterns.is_half_full() {
            self.patterns.clear();
        }
        self.barriers = 0;
        self.recently_entered = 0;
        self.last_order = 0;
        self.words.resize(group.lds.len().div_ceil(4), Cell::default());
        // Older tickets that stay in these are below the base.
        let channels = channel_of(group.wave_count as usize);
        self.writes.resize(channels, 0);
        self.newest_entered.resize(channels, 0);
        self.newest_plain.resize(channels, 0);
        self.newest_deferred_read.resize(channels, 0);
        self.horizon.clear();
        self.horizon.resize(channels, self.base);
        self.base
    }

    /// From a wave's own count. Once the tickets are used up, all accesses get the one that is ordered before everything.
    #[inline(always)]
    pub fn ticket(&self, count: u32) -> u32 {
        if count < NUMBER_LIMIT - self.base { self.base + count } else { self.base }
    }

    /// Gives false, and does not note the access, if it needs a closer look.
    #[inline(always)]
    pub fn defer(&mut self, stamp: Stamp, access: &Access, known: Known, lanes: Lanes) -> bool {
        self.make_room();
        if stamp.kind().is_atomic() {
            return self.defer_atomic(stamp, access, known);
        } else if !self.may_defer(stamp, known) {
            return false;
        }
        let footprint = self.patterns.footprint(access, pattern_key(stamp));
        if stamp.kind().is_read() {
            return self.defer_read(stamp, footprint, None, known);
        }
        let needs_comparing = lanes == Lanes::NotCompared && !self.patterns.is_disjoint(footprint, access);
        if needs_comparing
            || self.stores.may_meet(footprint, known, &self.horizon, &self.patterns)
            || self.reads.may_meet(footprint, known, &self.horizon, &self.patterns)
        {
            return false;
        }
        let order = self.count_plain(stamp);
        self.stores.push(Deferred { stamp, footprint, order, batch: None });
        self.writes[stamp.channel()] = stamp.ticket();
        true
    }

    /// As [`Self::defer`], for a batch whose region starts at `base`. Its wave had `issued` so many operations before.
    #[inline(always)]
    pub fn defer_batch(&mut self, number: usize, base: u64, lanes: u64, issued: u32, known: Known) -> bool {
        self.make_room();
        let batch = &self.plans.batches[number];
        let range =
            Run { start: base.wrapping_add_signed(batch.reach.start), end: base.wrapping_add_signed(batch.reach.end) };
        let stamp = Stamp::new(self.ticket(issued.saturating_add(batch.issued)), known.channel as u32, 0, Kind::Read);
        let batch = NonZeroU64::new(lanes).map(|lanes| (number as u32, lanes));
        stamp.ticket() != self.base
            && self.may_defer(stamp, known)
            && self.defer_read(stamp, Footprint::of_run(range), batch, known)
    }

    /// Whether nothing in the cells can race with a read or a store.
    #[inline(always)]
    fn may_defer(&self, stamp: Stamp, known: Known) -> bool {
        known.has_horizon && !known.has_others_in(self.recently_entered)
            || !known.has_open(&self.newest_entered)
            || stamp.kind().is_read() && !known.has_open(&self.writes)
    }

    #[inline(always)]
    fn defer_read(
        &mut self,
        stamp: Stamp,
        footprint: Footprint,
        batch: Option<(u32, NonZeroU64)>,
        known: Known,
    ) -> bool {
        if self.stores.may_meet(footprint, known, &self.horizon, &self.patterns) {
            return false;
        }
        let order = self.count_plain(stamp);
        self.reads.push(Deferred { stamp, footprint, order, batch });
        let newest = &mut self.newest_deferred_read[stamp.channel()];
        *newest = stamp.ticket().max(*newest);
        true
    }

    /// Gives the order of a read or a store.
    #[inline(always)]
    fn count_plain(&mut self, stamp: Stamp) -> u32 {
        let newest = &mut self.newest_plain[stamp.channel()];
        *newest = stamp.ticket().max(*newest);
        self.highest = self.highest.max(stamp.ticket());
        self.last_order = self.last_order.wrapping_add(1);
        self.last_order
    }

    /// Any atomic may hand something over. So while it is open, other accesses get a closer look wherever they are.
    #[inline(never)]
    fn defer_atomic(&mut self, stamp: Stamp, access: &Access, known: Known) -> bool {
        if access.destination != Operand::None || known.has_open(&self.newest_plain) {
            return false;
        }
        let footprint = self.patterns.footprint(access, pattern_key(stamp));
        self.last_order = self.last_order.wrapping_add(1);
        self.stores.push(Deferred { stamp, footprint, order: self.last_order, batch: None });
        self.note_entered(stamp);
        true
    }

    #[inline(always)]
    fn make_room(&mut self) {
        if self.patterns.is_full() || self.reads.all().len() >= MOST_READS || self.stores.all().len() >= MOST_STORES {
            self.shorten_lists();
        }
    }

    #[cold]
    fn shorten_lists(&mut self) {
        self.stores.drop_overwritten(&self.horizon);
        let needs_reads_entered = self.patterns.is_full() || self.reads.all().len() >= MOST_READS;
        if needs_reads_entered || self.stores.all().len() > MOST_STORES / 2 {
            self.enter_stores();
        }
        if needs_reads_entered {
            self.enter_reads();
        }
        if self.patterns.is_full() {
            self.patterns.clear();
        }
    }

    /// A barrier that orders these tickets is released.
    pub fn release_barrier(&mut self, tickets: &[u32]) {
        // Every wave has passed the barrier before this one, so what that ordered races with nothing to come.
        self.reads.retain(tickets, |read| !read.is_within(&self.horizon));
        self.stores.set_horizon(tickets);
        self.horizon.copy_from_slice(tickets);
        self.barriers = self.barriers.wrapping_add(1);
        let is_recent = |&channel: &usize| self.newest_entered[channel] > tickets[channel];
        self.recently_entered =
            lanes_of(self.recently_entered).filter(is_recent).fold(0, |all, channel| all | 1 << channel);
    }

    /// Before an access is entered itself. A store of whole words pushes no read aside, so reads that it follows can wait.
    #[inline(always)]
    pub fn prepare(&mut self, stamp: Stamp, replaces_words: bool, known: Known) {
        if !self.stores.all().is_empty() {
            self.enter_stores();
        }
        if !self.reads.all().is_empty() && (!replaces_words || known.has_open(&self.newest_deferred_read)) {
            self.enter_reads();
        }
        if !stamp.kind().is_atomic() {
            self.count_plain(stamp);
        }
        self.note_entered(stamp);
    }

    #[inline(always)]
    fn note_entered(&mut self, stamp: Stamp) {
        self.highest = self.highest.max(stamp.ticket());
        self.raise_newest_entered(stamp);
        if !stamp.kind().is_read() {
            self.writes[stamp.channel()] = stamp.ticket();
        }
    }

    /// The work-group's last store or atomic to a byte.
    pub fn last_write(&self, byte: u64) -> Option<Stamp> {
        let deferred = self.stores.all().iter().rev().find(|store| self.patterns.contains(store.footprint, byte));
        let Cell { write, spare, .. } = *self.words.get((byte / 4) as usize)?;
        let wrote_it = |stamp: &Stamp| {
            stamp.ticket() > self.base && !stamp.kind().is_read() && stamp.bytes() >> (byte % 4) & 1 != 0
        };
        deferred.map(|store| store.stamp).or([write, spare].into_iter().find(wrote_it))
    }

    /// An atomic, or a store to part of a word, competes with reads for the spare place. So earlier reads go first.
    #[inline(never)]
    fn enter_stores(&mut self) {
        let mut reads_entered = 0;
        for index in 0..self.stores.all().len() {
            let store = self.stores.all()[index];
            let needs_spare = store.stamp.kind().is_atomic() || !self.patterns.has_whole_words(store.footprint);
            while needs_spare
                && let Some(&read) = self.reads.all().get(reads_entered).filter(|read| read.order < store.order)
            {
                self.enter_read(read);
                reads_entered += 1;
            }
            self.raise_newest_entered(store.stamp);
            let runs = self.patterns.runs(store.footprint, &mut self.scratch);
            stamp_runs(&mut self.words, runs, store.stamp, Cell::note_write);
        }
        self.stores.clear();
        if let Some(last) = self.reads.all()[..reads_entered].last().map(|read| read.order) {
            self.reads.retain(&self.horizon, |read| read.order > last);
        }
    }

    #[inline(never)]
    fn enter_reads(&mut self) {
        for index in 0..self.reads.all().len() {
            self.enter_read(self.reads.all()[index]);
        }
        self.reads.clear();
        self.newest_deferred_read.fill(0);
    }

    #[inline(always)]
    fn enter_read(&mut self, Deferred { stamp, footprint, batch, .. }: Deferred) {
        self.raise_newest_entered(stamp);
        let Some((number, lanes)) = batch else {
            let runs = self.patterns.runs(footprint, &mut self.scratch);
            return stamp_runs(&mut self.words, runs, stamp, |cell, stamp| cell.note_read(stamp, &self.horizon));
        };
        let batch = &self.plans.batches[number as usize];
        let region = footprint.range().start.wrapping_sub_signed(batch.reach.start);
        for read in &batch.reads {
            let ticket = stamp.ticket() - (batch.issued - read.issued);
            let own = Stamp::new(ticket, stamp.channel() as u32, read.site, Kind::Read);
            let base = region.wrapping_add_signed(read.offset.into());
            self.scratch.split_lanes(read.shape_for(lanes.get()), base, &read.offsets, lanes.get(), read.bytes);
            stamp_runs(&mut self.words, &self.scratch.runs, own, |cell, stamp| {
                cell.note_read_out_of_order(stamp, &self.horizon)
            });
        }
    }

    #[inline(always)]
    fn raise_newest_entered(&mut self, stamp: Stamp) {
        let newest = &mut self.newest_entered[stamp.channel()];
        *newest = stamp.ticket().max(*newest);
        self.recently_entered |= 1 << stamp.channel();
    }
}
