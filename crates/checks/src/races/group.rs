//! What the race check keeps about a work-group and its waves, and what barriers and fences do to that.

use wavetrap_code::Compiler;
use wavetrap_isa::op::Counter;
use wavetrap_machine::{Dispatch, Group, Site};

use super::handover::{Flags, Offer, Seen};
use super::time::{Clock, Time};
use super::unchanged::Buffers;
use super::{MOST_WAVES, OUT_OF_NUMBERS, lds, unused};
use crate::Context;
use crate::flight::Flight;

/// What the target's memory model asks of its code.
#[derive(Clone, Copy)]
pub struct Model {
    pub stores_are_marked: bool,
    /// A release must write L2 back.
    pub has_split_l2: bool,
    /// A group's waves may sit on two compute units, so a barrier orders only completed stores.
    pub barrier_needs_stores: bool,
    pub store_counter: Counter,
}

impl Model {
    pub fn of(dispatch: &Dispatch) -> Model {
        let (target, descriptor) = (dispatch.kernel.target(), dispatch.kernel.descriptor());
        Model {
            stores_are_marked: target.marks_store_scope(),
            has_split_l2: target.has_split_l2(),
            barrier_needs_stores: if target.pairs_compute_units() {
                descriptor.wgp_mode
            } else {
                descriptor.splits_groups
            },
            store_counter: Counter::of_stores(target),
        }
    }
}

/// What a wave is ordered after within its work-group.
#[derive(Clone, Copy)]
pub struct Knowledge {
    /// For each wave, the tickets of its LDS operations and of its loads to LDS.
    pub lds: [u32; 2 * MOST_WAVES],
    /// The same for what had been issued at the last barrier, complete or not.
    pub issued: [u32; 2 * MOST_WAVES],
    /// For each wave, since when its global stores were in flight at the last barrier.
    pub stores_since: [Time; MOST_WAVES],
    /// It has invalidated its caches. ROCm's grid barrier does that before it waits, so the time is not asked.
    pub has_invalidated: bool,
}

impl Default for Knowledge {
    fn default() -> Knowledge {
        let lds = [0; 2 * MOST_WAVES];
        Knowledge { lds, issued: lds, stores_since: [Time::NEVER; MOST_WAVES], has_invalidated: false }
    }
}

impl Knowledge {
    pub fn join(&mut self, other: &Knowledge, waves: usize) {
        self.lds[..2 * waves].iter_mut().zip(&other.lds).for_each(|(own, &other)| *own = other.max(*own));
        self.has_invalidated |= other.has_invalidated;
    }
}

#[derive(Default)]
pub struct WaveState {
    pub clock: Clock,
    /// How many barriers it has passed, and whether it has yet to learn what the last one ordered.
    pub passed: u32,
    is_behind: bool,
    /// The barrier that it has reached last, and the one before.
    pub barriers: [u64; 2],
    pub knows: Knowledge,
    pub seen: Seen,
    /// The ticket of its newest global store, and the time of the oldest that may be in flight.
    pub stores: Option<(u32, Time)>,
    /// It has stored since it last wrote L2 back, on a target where that matters.
    pub has_dirty_lines: bool,
    /// The ticket and the phase of a write-back that may be in flight.
    write_back: Option<(u32, u32)>,
    pub has_touched_global: bool,
    pub buffers_written: Buffers,
    /// The times of its last write to LDS, and of the last that may have been a flag.
    pub wrote_lds: Time,
    pub offered: Time,
    /// Its last release, and what it has last passed on, each with the flags that have had it.
    released: Option<(Time, bool, Flags)>,
    passed_on: (Seen, Flags),
    /// Its newest LDS ticket when it last wrote to global memory, where that write may be a flag.
    pub lds_before_flag: u32,
    /// The host may pass order on, unseen.
    pub talks_to_host: bool,
}

impl WaveState {
    /// Its number among the waves of all tasks.
    #[inline(always)]
    pub fn id(&self) -> u32 {
        self.clock.segment.wave
    }

    #[cold]
    pub fn start_segment(&mut self, context: &Context) {
        self.clock.start_segment(|segment| {
            context.ledger.add_segment(&context.turn.task, segment).unwrap_or_else(|| {
                context.findings.gap(OUT_OF_NUMBERS);
                0
            })
        });
    }

    /// What a flag would hand over now, given the stores that are in flight from before a barrier.
    #[inline]
    pub fn offer(&self, context: &Context, index: usize) -> Offer {
        let mut offer = Offer::at(self.clock.now(), context.compiler == Compiler::Gcc);
        if self.passed == 0 {
            return offer;
        }
        let own = self.stores.map_or(Time::NEVER, |(_, since)| since);
        let others = &self.knows.stores_since[..1 << context.turn.task.group_shift];
        for (wave, &since) in others.iter().enumerate() {
            let since = if wave == index { own } else { since };
            if since.phase < offer.time.phase {
                offer.stores_since = if offer.storing_waves == 0 { since } else { since.max(offer.stores_since) };
                offer.storing_waves |= 1 << wave;
            }
        }
        offer
    }

    pub fn release(&mut self, context: &Context, offer: Offer, flags: Flags) {
        let known = self.released.filter(|&(time, is_local, _)| (time, is_local) == (offer.time, offer.is_local));
        if self.id() != 0 && known.is_none_or(|(.., known)| !known.includes(flags)) {
            context.ledger.flags.release(&context.turn.task, self.id(), offer, flags);
            self.released = Some((offer.time, offer.is_local, known.map_or(flags, |(.., known)| known.with(flags))));
        }
    }

    /// Whoever reads these flags is also ordered after what this wave has seen.
    pub fn pass_on(&mut self, context: &Context, flags: Flags) {
        if !self.passed_on.0.is_same(&self.seen) {
            self.passed_on = (self.seen.clone(), Flags::NONE);
        }
        if !self.passed_on.1.includes(flags) {
            context.ledger.flags.pass_on(flags, &self.seen);
            self.passed_on.1 = self.passed_on.1.with(flags);
        }
    }
}

/// Of one work-group.
#[derive(Default)]
pub struct GroupState {
    pub(super) waves: Vec<WaveState>,
    /// What the waves bring to the next barrier, and what they brought to the last.
    arriving: (Knowledge, Seen),
    released: (Knowledge, Seen),
    pub(super) lds: lds::Cells,
    pub unused_reads: unused::UnusedReads,
    pub(super) buffers_read: Buffers,
    /// No wave has written L2 back in this phase or since.
    pub(super) dirty_phase: u32,
    pub has_raced: bool,
}

impl GroupState {
    pub fn start(&mut self, context: &Context, group: &Group) {
        let task = &context.turn.task;
        let count = (group.wave_count as usize).min(MOST_WAVES);
        let first = u64::from(task.waves.start) + (group.index.min(u32::MAX.into()) << task.group_shift);
        let knows = Knowledge { lds: [self.lds.start(); 2 * MOST_WAVES], ..Knowledge::default() };
        self.arriving = (knows, Seen::default());
        self.released = (knows, Seen::default());
        self.dirty_phase = 0;
        self.has_raced = false;
        self.unused_reads.clear();
        self.buffers_read = Buffers::default();
        self.waves.clear();
        self.waves.extend((first..).take(count).map(|number| WaveState {
            clock: Clock::new(if number < task.waves.end.into() { number as u32 } else { 0 }),
            knows,
            ..WaveState::default()
        }));
    }

    /// A wave learns what a barrier has ordered only when it next needs to.
    #[inline(always)]
    pub(super) fn catch_up(&mut self, index: usize) {
        let count = self.waves.len();
        let wave = &mut self.waves[index];
        if std::mem::take(&mut wave.is_behind) {
            let (knows, seen) = &self.released;
            wave.knows.join(knows, count);
            wave.seen.join(seen);
            wave.knows.stores_since[..count].copy_from_slice(&knows.stores_since[..count]);
            wave.knows.issued[..2 * count].copy_from_slice(&knows.issued[..2 * count]);
        }
    }

    /// The wave signals the barrier at this address.
    pub fn arrive_at(&mut self, context: &Context, index: usize, barrier: u64, flight: &Flight) {
        let barriers = &mut self.waves[index].barriers;
        *barriers = [barrier, barriers[0]];
        self.arrive(context, index, Some(flight));
    }

    /// With no `flight` the wave has ended, and all that it did is complete.
    pub fn arrive(&mut self, context: &Context, index: usize, flight: Option<&Flight>) {
        let model = &context.model;
        let settled = flight.map_or(u32::MAX, |flight| flight.settled(model.store_counter));
        self.catch_up(index);
        self.finish_write_back(index, settled);
        let count = self.waves.len();
        let wave = &mut self.waves[index];
        wave.stores = wave.stores.filter(|&(ticket, _)| ticket > settled);
        wave.has_dirty_lines = false;
        if wave.clock.is_short_of_phases() {
            wave.start_segment(context);
        }
        wave.clock.next_phase();
        let (knows, seen) = &mut self.arriving;
        knows.join(&wave.knows, count);
        seen.join(&wave.seen);
        knows.stores_since[index] =
            wave.stores.filter(|_| model.barrier_needs_stores).map_or(Time::NEVER, |(_, since)| since);
        for (side, counter) in lds::COUNTERS.into_iter().enumerate() {
            let maker = 2 * index + side;
            knows.issued[maker] = flight.map_or(0, |flight| self.lds.ticket(flight.newest(counter)));
            self.lds.highest = self.lds.highest.max(knows.issued[maker]);
            let complete = flight.map_or(u32::MAX, |flight| self.lds.ticket(flight.settled(counter)));
            knows.lds[maker] = knows.lds[maker].max(complete);
        }
    }

    /// The wave waits for the barrier that it has signalled, and runs nothing until that is released.
    pub fn pass(&mut self, index: usize) {
        let wave = &mut self.waves[index];
        wave.passed = wave.clock.now().phase;
        wave.is_behind = true;
    }

    pub fn release_barrier(&mut self) {
        self.released.clone_from(&self.arriving);
    }

    pub fn invalidate(&mut self, index: usize, site: &Site) {
        let cache = site.instruction.addressing.cache;
        let reaches_device = match site.instruction.mnemonic {
            "buffer_gl0_inv" => false,
            "buffer_inv" => cache.scc,
            "global_inv" => cache.scope >= 2,
            _ => true,
        };
        self.waves[index].knows.has_invalidated |= reaches_device;
    }

    /// The wave starts to write L2 back. That counts like a store, and needs a wait like one.
    pub fn write_back(&mut self, model: &Model, index: usize, flight: &Flight) {
        if !model.has_split_l2 {
            return;
        }
        self.finish_write_back(index, flight.settled(model.store_counter));
        let wave = &mut self.waves[index];
        let (ticket, now) = (flight.newest(model.store_counter), wave.clock.now());
        wave.write_back = Some((ticket, now.phase));
        // LLVM does not wait for a second write-back, which has nothing left to write.
        if std::mem::take(&mut wave.has_dirty_lines) {
            wave.stores = Some((ticket, wave.stores.map_or(now, |(_, since)| since)));
        }
    }

    #[inline(always)]
    fn finish_write_back(&mut self, index: usize, settled: u32) {
        if let Some((_, phase)) = self.waves[index].write_back.take_if(|&mut (ticket, _)| ticket <= settled) {
            self.dirty_phase = self.dirty_phase.max(phase + 1);
            // A flag now hands over more of the work-group's stores than one before.
            if phase > 0 && self.waves[index].stores.is_none() {
                self.waves[index].clock.tick();
            }
        }
    }

    /// Before a write. If the wave's earlier stores have all reached memory, a tick sets this one apart from them.
    #[inline(always)]
    pub(super) fn settle_stores(&mut self, model: &Model, index: usize, flight: &Flight, is_forced: bool) {
        let settled = if is_forced { u32::MAX } else { flight.settled(model.store_counter) };
        self.finish_write_back(index, settled);
        let wave = &mut self.waves[index];
        if !wave.has_dirty_lines && wave.stores.take_if(|&mut (ticket, _)| ticket <= settled).is_some() {
            wave.clock.tick();
        }
    }
}
