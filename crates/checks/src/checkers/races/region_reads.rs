//! The reads of global memory that a stretch of compiled code makes from one base, which mostly pass as one.
//!
//! If their buffer has a log, they take one entry in it. Otherwise they may be a *repeat*: two other work-groups have
//! made just these reads, and no write has met a read since. They would then find both places for readers taken, and
//! meet nothing. Every work-group reads the vector of a matrix product so, also where it shares a pool with the result.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use wavetrap_isa::op::{Op, Space};
use wavetrap_machine::{Allocation, Offer, PlannedLoad, Site, Stretch};

use super::group::GroupState;
use super::read_logs::Batch;
use super::stamp::{Kind, Stamp};
use super::{Inspector, Races};

const REMEMBERED: usize = 256;

/// Of one region of one stretch. All are plain, and their offsets are known.
pub struct RegionReads {
    /// No other has had it.
    id: u64,
    loads: Arc<[PlannedLoad]>,
    has_vector_loads: bool,
}

impl RegionReads {
    pub fn of(stretch: &Stretch, region: usize) -> Option<RegionReads> {
        let loads = || stretch.loads.iter().filter(|load| load.region == region);
        let is_plain = |site: &Site| matches!(site.op, Op::Memory(op) if op.space != Space::Lds && Kind::of(site, op.action) == Kind::Read);
        let fits = |load: &PlannedLoad| is_plain(&stretch.sites[load.position]) && load.offsets.known().is_some();
        loads().all(fits).then(|| RegionReads {
            id: stretch.id * u64::from(u32::BITS) + region as u64,
            loads: loads().cloned().collect(),
            has_vector_loads: loads().any(|load| !load.is_scalar),
        })
    }
}

/// Where they were logged last.
struct Logging {
    batch: Arc<Batch>,
    buffer: u64,
    log: usize,
    /// As that log numbers its batches.
    number: Option<u32>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Place {
    reads: u64,
    base: u64,
    lanes: u64,
    /// As `Tasks::reads_met` was.
    era: u64,
}

#[derive(Clone, Copy, Default)]
struct Readers {
    place: Place,
    /// The first two work-groups. They are equal while there is only one.
    groups: [u64; 2],
}

/// Of one worker.
#[derive(Default)]
pub struct RegionMemory {
    /// By the id of the reads.
    loggings: FxHashMap<u64, Logging>,
    /// By a hash of their place.
    readers: Vec<Readers>,
}

impl Place {
    #[inline(always)]
    fn of(check: &Races, offer: &Offer, reads: &RegionReads, region: usize) -> Place {
        let era = check.tasks.reads_met.load(Relaxed);
        Place { reads: reads.id, base: offer.regions[region].base, lanes: offer.exec, era }
    }

    #[inline(always)]
    fn slot(self) -> usize {
        ((self.base ^ self.reads << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - REMEMBERED.ilog2())) as usize
    }
}

impl RegionMemory {
    /// The reads have passed one by one.
    #[inline(always)]
    pub fn note_stamped(&mut self, check: &Races, offer: &Offer, reads: &RegionReads, region: usize) {
        let place = Place::of(check, offer, reads, region);
        let group = offer.group.index;
        self.readers.resize(REMEMBERED, Readers::default());
        let known = &mut self.readers[place.slot()];
        if known.place != place {
            *known = Readers { place, groups: [group; 2] };
        } else if known.groups[0] == known.groups[1] {
            known.groups[1] = group;
        }
    }

    #[inline(always)]
    fn is_repeat(&self, place: Place, group: u64) -> bool {
        let is_of_two_others = |[first, second]: [u64; 2]| first != second && first != group && second != group;
        self.readers.get(place.slot()).is_some_and(|known| known.place == place && is_of_two_others(known.groups))
    }
}

impl Inspector {
    /// If it gives false, the reads must be tried one by one.
    #[inline(always)]
    pub(super) fn passes_region(
        &mut self,
        check: &Races,
        group: &mut GroupState,
        offer: &Offer,
        reads: &RegionReads,
        region: usize,
    ) -> bool {
        let Some(memory) = offer.allocation(offer.regions[region]) else { return false };
        if offer.exec == 0 && reads.has_vector_loads || check.has_constants(memory) {
            return false;
        }
        let index = offer.wave.id.index as usize;
        group.catch_up(index);
        group.note_plain_read(index, memory, None);
        let wave = &group.waves[index];
        let place = Place::of(check, offer, reads, region);
        if wave.seen.is_empty() && self.regions.is_repeat(place, offer.group.index) {
            return true;
        }
        let logging = match self.regions.loggings.get_mut(&reads.id) {
            Some(known) if known.buffer == memory.id => known,
            _ => match self.start_logging(check, offer, reads, memory) {
                Some(logging) => self.regions.loggings.entry(reads.id).insert_entry(logging).into_mut(),
                None => return false,
            },
        };
        let stamp = Stamp::new(wave.clock.number, wave.clock.offset, logging.batch.sites[0], Kind::Read);
        self.logs.add(logging.log, wave, |log| {
            log.add_batch(stamp, &logging.batch, place.base, place.lanes, wave, &mut logging.number)
        })
    }

    /// `None` until nothing more is to be learnt from the reads one by one.
    #[inline(never)]
    fn start_logging(
        &mut self,
        check: &Races,
        offer: &Offer,
        reads: &RegionReads,
        memory: &Arc<Allocation>,
    ) -> Option<Logging> {
        let number_of = |load: &PlannedLoad| self.sites.get(offer.stretch.sites[load.position].id)?.number_for_logs();
        reads.loads.iter().all(|load| number_of(load).is_some()).then_some(())?;
        let batch = Batch { sites: reads.loads.iter().filter_map(number_of).collect(), loads: reads.loads.clone() };
        Some(Logging {
            batch: Arc::new(batch),
            buffer: memory.id,
            log: self.logs.index_for(check, memory),
            number: None,
        })
    }
}
