//! The stamps of a work-group's LDS, which one worker has to itself.
//!
//! Most accesses cannot race with anything earlier, and a barrier follows before anything could race with them. Such an
//! access is *deferred*: it goes into a list (`lds_deferred`), and is *entered* into the cells only when a later one
//! needs a closer look. A read or a plain store can be deferred if it overlaps nothing that is unordered with it and
//! could race with it. An atomic that returns nothing can be if all that is unordered with it are atomics.

use std::num::NonZeroU64;

use wavetrap_isa::Operand;
use wavetrap_isa::op::Counter;
use wavetrap_machine::{Access, Group, lanes_of};

use super::MOST_WAVES;
use super::lds_deferred::{Deferred, DeferredList, Known};
use super::lds_footprints::{Footprint, Patterns};
use super::lds_plans::Plans;
use super::stamp::{Kind, NUMBER_LIMIT, Stamp, WHOLE_WORD};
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
    fn note_read_out_of_order(&mut self, stamp: Stamp, horizon: &[u32]) {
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

#[inline(always)]
fn stamp_runs(words: &mut [Cell], runs: &[Run], stamp: Stamp, note: impl Fn(&mut Cell, Stamp)) {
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use wavetrap_isa::Vreg;
    use wavetrap_isa::op::{Action, Atomic, Type};
    use wavetrap_machine::{AddressSpace, Shape};

    use super::super::lds_plans::PlannedRead;
    use super::*;

    const LDS_BYTES: usize = 4096;

    fn cells() -> LdsCells {
        let group = Group { wave_count: 2, lds: vec![0; LDS_BYTES], ..Group::default() };
        let mut cells = LdsCells::default();
        cells.start(&group);
        cells
    }

    fn access(kind: Kind, base: u64, offsets: &[u32; 64], lanes: u64, bytes: u8) -> Access<'_> {
        Access {
            space: AddressSpace::Lds,
            action: if kind.is_read() { Action::Load } else { Action::Store },
            lanes,
            base,
            offsets,
            shape: Shape::of::<64>(offsets, lanes, bytes),
            bytes,
            dword_stride: 4,
            first_byte: 0,
            source: Operand::None,
            destination: Operand::None,
            staged: Default::default(),
            allocation: None,
        }
    }

    fn defer_access(cells: &mut LdsCells, wave: usize, ticket: u32, access: &Access, tickets: [u32; 4]) -> bool {
        let channel = channel_of(wave);
        let kind = match access.action {
            Action::Load => Kind::Read,
            Action::Store => Kind::Write,
            Action::Atomic(..) => Kind::Update,
        };
        let known = Known { tickets: &tickets, channel, has_horizon: true };
        cells.defer(Stamp::new(ticket, channel as u32, 0, kind), access, known, Lanes::NotCompared)
    }

    /// Four lanes of a wave's first operation touch the words from `byte` on.
    fn defer(cells: &mut LdsCells, wave: usize, kind: Kind, byte: u64, tickets: [u32; 4]) -> bool {
        let offsets = std::array::from_fn(|lane| 4 * lane as u32);
        defer_access(cells, wave, 1, &access(kind, byte, &offsets, 0b1111, 4), tickets)
    }

    /// Each lane has every other word, and not in order.
    fn swizzled() -> [u32; 64] {
        std::array::from_fn(|lane| 8 * (lane as u32 ^ 5))
    }

    /// Until it has a bitmap.
    fn repeat(cells: &mut LdsCells, access: &Access) {
        (0..8).for_each(|_| _ = cells.patterns.footprint(access, 0));
    }

    #[test]
    fn patterns_that_interleave_are_deferred_unless_they_share_a_word() {
        let offsets = swizzled();
        for (base, is_deferred) in [(4, true), (260, true), (8, false), (504, false), (512, true)] {
            let mut cells = cells();
            let first = access(Kind::Write, 0, &offsets, !0, 4);
            repeat(&mut cells, &first);
            assert!(defer_access(&mut cells, 0, 1, &first, [0; 4]));
            assert_eq!(defer_access(&mut cells, 1, 1, &Access { base, ..first }, [0; 4]), is_deferred);
        }
    }

    #[test]
    fn a_store_whose_lanes_meet_is_left_for_them_to_be_compared() {
        let mut offsets = swizzled();
        offsets[40] = offsets[3] + 2;
        let store = access(Kind::Write, 0, &offsets, !0, 4);
        let mut cells = cells();
        repeat(&mut cells, &store);
        assert!(!defer_access(&mut cells, 0, 1, &store, [0; 4]));
    }

    #[test]
    fn a_long_loop_enters_nothing_and_keeps_the_last_write() {
        let offsets = swizzled();
        let store = access(Kind::Write, 0, &offsets, !0, 4);
        let mut cells = cells();
        repeat(&mut cells, &store);
        let last = 3 * MOST_STORES as u32;
        for ticket in 1..=last {
            assert!(defer_access(&mut cells, 0, ticket, &store, [0; 4]));
        }
        assert_eq!(cells.words[0].write, Stamp(0));
        assert_eq!(cells.last_write(9).map(Stamp::ticket), Some(last));
        assert_eq!(cells.last_write(12), None);
    }

    #[test]
    fn an_atomic_is_deferred_only_among_atomics() {
        let offsets = swizzled();
        let update =
            Access { action: Action::Atomic(Atomic::Add, Type::U32), ..access(Kind::Write, 0, &offsets, !0, 4) };
        let mut cells = cells();
        assert!(defer(&mut cells, 0, Kind::Write, 0, [0; 4]));
        assert!(!defer_access(&mut cells, 1, 1, &update, [0; 4]));
        let tickets = [1, 0, 0, 0];
        assert!(defer_access(&mut cells, 1, 1, &update, tickets) && defer_access(&mut cells, 0, 2, &update, tickets));
        let returning = Access { destination: Operand::Vector { first: Vreg(0), count: 1 }, ..update };
        assert!(!defer_access(&mut cells, 0, 3, &returning, tickets));
        assert!(!defer(&mut cells, 0, Kind::Read, 1024, tickets));
    }

    #[test]
    fn a_batch_leaves_the_stamps_of_its_reads_one_by_one() {
        let offsets = swizzled();
        let lanes = 0xf0ff;
        let starts = [64, 0, 1024, 4];
        let mut single = cells();
        let mut planned = Vec::new();
        for (issued, offset) in (1..).zip(starts) {
            let read = access(Kind::Read, 512 + offset as u64, &offsets, lanes, 4);
            assert!(defer_access(&mut single, 1, 6 + issued, &read, [0; 4]));
            let Access { shape, bytes, .. } = read;
            planned.push(PlannedRead {
                region: 0,
                offset,
                offsets,
                shape,
                bytes,
                site: 0,
                issued,
                may_be_gated: false,
            });
        }
        let mut batched = cells();
        let batches = batched.plans.add(0, planned);
        assert_eq!(batches.len(), 2);
        let known = Known { tickets: &[0; 4], channel: channel_of(1), has_horizon: true };
        batches.for_each(|number| assert!(batched.defer_batch(number, 512, lanes, 6, known)));
        assert!(!defer(&mut batched, 0, Kind::Write, 512, [0; 4]) && defer(&mut batched, 0, Kind::Write, 1200, [0; 4]));
        let [single, batched] = [single, batched].map(|mut cells| {
            cells.enter_reads();
            cells.words.iter().map(|cell| cell.read).collect::<Vec<_>>()
        });
        assert_eq!(batched, single);
    }

    #[test]
    fn earlier_reads_do_not_push_a_narrow_store_aside() {
        let mut cells = cells();
        assert!(defer(&mut cells, 0, Kind::Read, 0, [0; 4]) && defer(&mut cells, 1, Kind::Read, 0, [0; 4]));
        for wave in 0..2 {
            let store = access(Kind::Write, 2 * wave as u64, &[0; 64], 1, 2);
            assert!(defer_access(&mut cells, wave, 2, &store, [1, 0, 1, 0]));
        }
        cells.enter_stores();
        cells.enter_reads();
        assert_eq!([0, 2].map(|byte| cells.last_write(byte).map(Stamp::channel)), [Some(0), Some(2)]);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        /// The oracle is the set of bytes of each access since the last barrier.
        #[test]
        fn no_access_that_races_is_deferred(
            forms in prop::array::uniform3((
                prop::sample::select(vec![1, 2, 4, 12, 16u8]),
                0..40u32,
                0..64u32,
                prop::sample::select(vec![1, 0xf0, 0x0100_0000_0101, 0xffff_ffff, u64::MAX]),
            )),
            steps in prop::collection::vec((0..2usize, any::<bool>(), 0..3usize, 0..1500u64, 0..12), 1..80),
        ) {
            let mut cells = cells();
            let mut tickets = [0; 4];
            let mut unordered: Vec<(usize, bool, BTreeSet<u64>)> = Vec::new();
            let mut writers = vec![None; LDS_BYTES];
            for (ticket, (wave, writes, form, base, pause)) in (1..).zip(steps) {
                if pause == 0 {
                    tickets = [ticket - 1; 4];
                    cells.release_barrier(&tickets);
                    unordered.clear();
                }
                let (bytes, stride, swizzle, lanes) = forms[form];
                let offsets = std::array::from_fn(|lane| stride * (lane as u32 ^ swizzle));
                let access = access(if writes { Kind::Write } else { Kind::Read }, base, &offsets, lanes, bytes);
                let of_lane = |lane| access.address(lane)..access.address(lane) + u64::from(bytes);
                let touched: BTreeSet<u64> = lanes_of(lanes).flat_map(of_lane).collect();
                if defer_access(&mut cells, wave, ticket, &access, tickets) {
                    let races = |(other, wrote, bytes): &(usize, bool, BTreeSet<u64>)| {
                        *other != wave && (writes || *wrote) && !bytes.is_disjoint(&touched)
                    };
                    prop_assert!(!unordered.iter().any(races));
                    touched.iter().filter(|_| writes).for_each(|&byte| writers[byte as usize] = Some(ticket));
                    unordered.push((wave, writes, touched));
                }
            }
            for byte in (0..LDS_BYTES).step_by(97) {
                prop_assert_eq!(cells.last_write(byte as u64).map(Stamp::ticket), writers[byte]);
            }
        }
    }

    #[test]
    fn an_access_is_deferred_unless_it_may_race() {
        for kinds in [[Kind::Write, Kind::Read], [Kind::Read, Kind::Write], [Kind::Write; 2]] {
            let defers_second = |wave: usize, byte: u64, tickets: [u32; 4]| {
                let mut cells = cells();
                assert!(defer(&mut cells, 0, kinds[0], 0, [0; 4]));
                defer(&mut cells, wave, kinds[1], byte, tickets)
            };
            assert!(!defers_second(1, 12, [0; 4]));
            assert!(defers_second(1, 16, [0; 4]));
            assert!(defers_second(0, 12, [0; 4]));
            assert!(defers_second(1, 12, [1, 0, 0, 0]));
        }
    }

    #[test]
    fn a_closer_look_finds_the_deferred_accesses_in_the_cells() {
        let mut cells = cells();
        assert!(defer(&mut cells, 0, Kind::Write, 0, [0; 4]) && defer(&mut cells, 0, Kind::Read, 8, [0; 4]));
        cells.prepare(
            Stamp::new(1, 2, 0, Kind::Write),
            true,
            Known { tickets: &[0; 4], channel: 2, has_horizon: true },
        );
        let tickets = |stamp_of: fn(&Cell) -> Stamp| {
            cells.words[..7].iter().map(|cell| stamp_of(cell).ticket()).collect::<Vec<_>>()
        };
        assert_eq!(tickets(|cell| cell.write), [1, 1, 1, 1, 0, 0, 0]);
        assert_eq!(tickets(|cell| cell.read), [0, 0, 1, 1, 1, 1, 0]);
        assert!(!defer(&mut cells, 1, Kind::Write, 0, [0; 4]));
    }

    #[test]
    fn barriers_drop_reads_and_keep_the_last_write() {
        let mut cells = cells();
        assert!(defer(&mut cells, 0, Kind::Write, 0, [0; 4]) && defer(&mut cells, 0, Kind::Read, 0, [0; 4]));
        cells.release_barrier(&[1, 0, 0, 0]);
        cells.release_barrier(&[1, 0, 0, 0]);
        assert!(cells.reads.all().is_empty());
        assert_eq!(cells.last_write(15).map(Stamp::kind), Some(Kind::Write));
        assert_eq!(cells.last_write(16), None);
    }
}
