//! The stamps of a work-group's LDS, which one worker has to itself.
//!
//! A wave has two *channels* into LDS: its own LDS operations, and its loads from global memory to LDS. Each completes
//! in order, so a channel and a ticket say all about when an access happened.
//!
//! Most accesses cannot race with anything earlier, and a barrier follows before anything could race with them. Such an
//! access is *deferred*: it goes into a list, and is *entered* into the cells only when a later one needs a closer look.
//! A read can be deferred if no write is unordered with it, or none that it overlaps. A store can be if it is one run
//! of whole words that overlaps nothing unordered.

use wavetrap_isa::op::Counter;
use wavetrap_machine::{Access, Group, Shape};

use super::MOST_WAVES;
use super::stamp::{NUMBER_LIMIT, Stamp};
use crate::runs::{Run, Runs};

/// The counters of a wave's two channels.
pub const COUNTERS: [Counter; 2] = [Counter::Lds, Counter::VectorLoad];
const MOST_DEFERRED: usize = 256;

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

impl DeferredRead {
    #[inline(always)]
    fn run(&self) -> Option<Run> {
        Run::of_lanes(self.shape, self.base, &self.offsets, self.lanes, self.bytes)
    }
}

#[derive(Clone, Copy)]
struct DeferredStore {
    stamp: Stamp,
    run: Run,
}

/// What is ordered before an access.
#[derive(Clone, Copy)]
pub struct Known<'a> {
    /// By channel, the newest ticket.
    pub tickets: &'a [u32],
    /// That of the access. Each channel completes in order, and a load to LDS comes after its wave's own operations.
    pub channel: usize,
}

impl Known<'_> {
    #[inline(always)]
    fn is_open(self, channel: usize, ticket: u32) -> bool {
        (ticket > self.tickets[channel]) & (channel != self.channel) & (channel != self.channel & !1)
    }

    /// `newest` has a ticket for each channel.
    #[inline(always)]
    fn has_open(self, newest: &[u32]) -> bool {
        let count = newest.iter().zip(self.tickets).map(|(newest, known)| u32::from(newest > known)).sum::<u32>();
        let own = |channel: usize| u32::from(newest[channel] > self.tickets[channel]);
        count > own(self.channel) + if self.channel % 2 == 1 { own(self.channel - 1) } else { 0 }
    }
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
    /// By channel: its newest access that is in the cells, and its newest read that may be deferred.
    newest_entered: Vec<u32>,
    newest_deferred_read: Vec<u32>,
    /// Oldest first.
    reads: Vec<DeferredRead>,
    stores: Vec<DeferredStore>,
    /// So many of those are known to every wave. They stay, since a hang is explained by the last write of its word.
    settled_stores: usize,
    scratch: Runs,
}

impl LdsCells {
    /// Gives the ticket that is ordered before all of the new work-group.
    pub fn start(&mut self, group: &Group) -> u32 {
        if self.highest > NUMBER_LIMIT / 2 {
            *self = LdsCells::default();
        }
        self.base = self.highest;
        self.reads.clear();
        self.stores.clear();
        self.settled_stores = 0;
        self.words.resize(group.lds.len().div_ceil(4), Cell::default());
        // Older tickets that stay in these are below the base.
        let channels = channel_of(group.wave_count as usize);
        self.writes.resize(channels, 0);
        self.newest_entered.resize(channels, 0);
        self.newest_deferred_read.resize(channels, 0);
        self.base
    }

    /// From a wave's own count. Once the tickets are used up, all accesses get the one that is ordered before everything.
    #[inline(always)]
    pub fn ticket(&self, count: u32) -> u32 {
        if count < NUMBER_LIMIT - self.base { self.base + count } else { self.base }
    }

    /// Gives false, and changes nothing, if the access needs a closer look.
    #[inline(always)]
    pub fn defer(&mut self, stamp: Stamp, access: &Access, known: Known) -> bool {
        let kind = stamp.kind();
        let run = Run::of(access);
        let is_clear = |run: Run| !known.has_open(&self.newest_entered) && !self.overlaps_open_store(run, known);
        if kind.is_read() {
            if known.has_open(&self.writes) && !run.is_some_and(is_clear) {
                return false;
            }
            self.defer_read(stamp, access);
        } else {
            let is_whole = |run: &Run| kind.is_store() && (run.start | run.end).is_multiple_of(4);
            let Some(run) =
                run.filter(is_whole).filter(|&run| is_clear(run) && !self.may_overlap_open_read(run, known))
            else {
                return false;
            };
            if self.stores.len() == MOST_DEFERRED {
                self.enter_stores();
            }
            self.stores.push(DeferredStore { stamp, run });
            self.writes[stamp.channel()] = stamp.ticket();
        }
        self.highest = self.highest.max(stamp.ticket());
        true
    }

    #[inline(always)]
    fn overlaps_open_store(&self, run: Run, known: Known) -> bool {
        let clashes = |store: &DeferredStore| {
            store.run.overlaps(run) && known.is_open(store.stamp.channel(), store.stamp.ticket())
        };
        self.stores[self.settled_stores..].iter().any(clashes)
    }

    #[inline(always)]
    fn may_overlap_open_read(&self, run: Run, known: Known) -> bool {
        let clashes = |read: &DeferredRead| {
            known.is_open(read.stamp.channel(), read.stamp.ticket()) && read.run().is_none_or(|own| own.overlaps(run))
        };
        known.has_open(&self.newest_deferred_read) && self.reads.iter().any(clashes)
    }

    #[inline(always)]
    fn defer_read(&mut self, stamp: Stamp, access: &Access) {
        if self.reads.len() == MOST_DEFERRED {
            self.enter_stores();
            self.enter_reads();
        }
        let Access { shape, lanes, base, bytes, offsets, .. } = *access;
        self.reads.push(DeferredRead { stamp, shape, lanes, base, bytes, offsets: *offsets });
        self.newest_deferred_read[stamp.channel()] = stamp.ticket();
    }

    /// These tickets are known to every wave, so their accesses race with nothing to come.
    pub fn settle_deferred(&mut self, tickets: &[u32]) {
        let is_settled = |stamp: Stamp| stamp.ticket() <= tickets[stamp.channel()];
        self.reads.retain(|read| !is_settled(read.stamp));
        self.settled_stores +=
            self.stores[self.settled_stores..].iter().take_while(|store| is_settled(store.stamp)).count();
    }

    /// Before an access is entered itself. A store of whole words pushes no read aside, so reads that it follows can wait.
    #[inline(always)]
    pub fn prepare(&mut self, stamp: Stamp, replaces_words: bool, known: Known) {
        if !self.stores.is_empty() {
            self.enter_stores();
        }
        if !self.reads.is_empty() && (!replaces_words || known.has_open(&self.newest_deferred_read)) {
            self.enter_reads();
        }
        self.highest = self.highest.max(stamp.ticket());
        self.newest_entered[stamp.channel()] = stamp.ticket();
        if !stamp.kind().is_read() {
            self.writes[stamp.channel()] = stamp.ticket();
        }
    }

    /// The work-group's last store or atomic to a byte.
    pub fn last_write(&self, byte: u64) -> Option<Stamp> {
        let deferred = self.stores.iter().rev().find(|store| (store.run.start..store.run.end).contains(&byte));
        let Cell { write, spare, .. } = *self.words.get((byte / 4) as usize)?;
        let wrote_it = |stamp: &Stamp| {
            stamp.ticket() > self.base && !stamp.kind().is_read() && stamp.bytes() >> (byte % 4) & 1 != 0
        };
        deferred.map(|store| store.stamp).or([write, spare].into_iter().find(wrote_it))
    }

    #[inline(never)]
    fn enter_stores(&mut self) {
        for DeferredStore { stamp, run } in self.stores.drain(..) {
            self.words[run.start as usize / 4..run.end as usize / 4].iter_mut().for_each(|cell| cell.note_write(stamp));
            self.newest_entered[stamp.channel()] = self.newest_entered[stamp.channel()].max(stamp.ticket());
        }
        self.settled_stores = 0;
    }

    #[inline(never)]
    fn enter_reads(&mut self) {
        for read in &self.reads {
            let newest = &mut self.newest_entered[read.stamp.channel()];
            *newest = read.stamp.ticket().max(*newest);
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
        self.reads.clear();
        self.newest_deferred_read.fill(0);
    }
}

#[cfg(test)]
mod tests {
    use wavetrap_isa::Operand;
    use wavetrap_isa::op::Action;
    use wavetrap_machine::AddressSpace;

    use super::super::stamp::Kind;
    use super::*;

    fn cells() -> LdsCells {
        let group = Group { wave_count: 2, lds: vec![0; 256], ..Group::default() };
        let mut cells = LdsCells::default();
        cells.start(&group);
        cells
    }

    /// Four lanes of a wave's first operation touch the words from `byte` on.
    fn defer(cells: &mut LdsCells, wave: usize, kind: Kind, byte: u64, tickets: [u32; 4]) -> bool {
        let access = Access {
            space: AddressSpace::Lds,
            action: if kind.is_read() { Action::Load } else { Action::Store },
            lanes: 0b1111,
            base: byte,
            offsets: &std::array::from_fn(|lane| 4 * lane as u32),
            shape: Shape::Contiguous,
            bytes: 4,
            dword_stride: 4,
            first_byte: 0,
            source: Operand::None,
            destination: Operand::None,
            staged: Default::default(),
            allocation: None,
        };
        let channel = channel_of(wave);
        cells.defer(Stamp::new(1, channel as u32, 0, kind), &access, Known { tickets: &tickets, channel })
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
        cells.prepare(Stamp::new(1, 2, 0, Kind::Write), true, Known { tickets: &[0; 4], channel: 2 });
        let tickets = |stamp_of: fn(&Cell) -> Stamp| {
            cells.words[..7].iter().map(|cell| stamp_of(cell).ticket()).collect::<Vec<_>>()
        };
        assert_eq!(tickets(|cell| cell.write), [1, 1, 1, 1, 0, 0, 0]);
        assert_eq!(tickets(|cell| cell.read), [0, 0, 1, 1, 1, 1, 0]);
        assert!(!defer(&mut cells, 1, Kind::Write, 0, [0; 4]));
    }

    #[test]
    fn a_barrier_drops_reads_and_keeps_the_last_write() {
        let mut cells = cells();
        assert!(defer(&mut cells, 0, Kind::Write, 0, [0; 4]) && defer(&mut cells, 0, Kind::Read, 0, [0; 4]));
        cells.settle_deferred(&[1, 0, 0, 0]);
        assert!(cells.reads.is_empty());
        assert_eq!(cells.last_write(15).map(Stamp::kind), Some(Kind::Write));
        assert_eq!(cells.last_write(16), None);
    }
}
