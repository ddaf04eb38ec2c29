//! What the race check keeps about a work-group and its waves, and what barriers and fences do to that.

use wavetrap_code::Compiler;
use wavetrap_isa::op::Control;
use wavetrap_machine::{Allocation, At, Group, lanes_of};

use super::handover::Offer;
use super::lds_cells::{COUNTERS, LdsCells, channel_of};
use super::model::Model;
use super::tasks::Task;
use super::time::{Clock, Moment, Time};
use super::unused::UnusedReads;
use super::{MOST_WAVES, OUT_OF_NUMBERS, Races};
use crate::flag_classes::{Flags, Seen};
use crate::flight::Flight;
use crate::meetings::Meetings;

/// What a wave is ordered after within its work-group.
#[derive(Default)]
pub struct Knowledge {
    /// For each channel into LDS, the newest ticket that is complete.
    pub lds: Vec<u32>,
    /// The same for what had been issued at the last barrier, complete or not.
    pub issued: Vec<u32>,
    /// For each wave, since when its global stores were in flight at the last barrier, if there was one.
    pub stores_since: Vec<Time>,
    /// It has invalidated its caches. ROCm's grid barrier does that before it waits, so the time is not asked.
    pub has_invalidated: bool,
}

impl Knowledge {
    /// Of a new work-group, whose tickets are above `base`. Without LDS, nothing asks for them.
    #[inline(always)]
    fn reset(&mut self, waves: usize, base: Option<u32>) {
        if self.stores_since.len() != waves {
            self.lds.resize(channel_of(waves), 0);
            self.issued.resize(channel_of(waves), 0);
            self.stores_since.resize(waves, Time::NEVER);
        }
        if let Some(base) = base {
            self.lds.fill(base);
            self.issued.fill(base);
        }
        self.has_invalidated = false;
    }

    #[inline(always)]
    pub fn join(&mut self, other: &Knowledge) {
        self.lds.iter_mut().zip(&other.lds).for_each(|(own, &other)| *own = other.max(*own));
        self.has_invalidated |= other.has_invalidated;
    }

    /// Takes in what a barrier has ordered.
    #[inline(always)]
    fn learn(&mut self, barrier: &Knowledge) {
        self.join(barrier);
        self.issued.copy_from_slice(&barrier.issued);
        self.stores_since.copy_from_slice(&barrier.stores_since);
    }
}

/// What has arrived at a named barrier, or at one in LDS.
#[derive(Clone, Default)]
pub struct Arrivals {
    /// As [`Knowledge::lds`] and [`Knowledge::issued`].
    pub complete: Vec<u32>,
    pub issued: Vec<u32>,
    pub has_invalidated: bool,
    /// A bit for each.
    pub waves: u32,
}

/// A set of buffers that may have false members: a bit for each remainder of their ids.
#[derive(Clone, Copy, Default)]
pub struct Buffers(u64);

impl Buffers {
    #[inline(always)]
    pub fn add(&mut self, buffer: &Allocation) {
        self.0 |= 1 << (buffer.id % 64);
    }

    pub fn may_hold(self, buffer: &Allocation) -> bool {
        self.0 >> (buffer.id % 64) & 1 != 0
    }
}

/// A wave's plain stores to global memory that may be in flight.
#[derive(Clone, Copy)]
struct OpenStores {
    newest_ticket: u32,
    since: Time,
}

#[derive(Clone, Copy)]
struct OpenWriteBack {
    ticket: u32,
    phase: u32,
}

/// A wave's last release, which it need not enter again for the same flags.
#[derive(Clone, Copy)]
struct LastRelease {
    time: Time,
    is_local: bool,
    flags: Flags,
}

/// Of global memory.
#[derive(Clone, Copy)]
pub struct PlainRead {
    /// As `Site::id`.
    pub site: usize,
    /// Of its first lane.
    pub address: u64,
}

/// What all waves bring to a barrier, and each takes from it.
#[derive(Default)]
struct Pool {
    knows: Knowledge,
    seen: Seen,
}

#[derive(Default)]
pub struct WaveState {
    pub clock: Clock,
    /// How many barriers it has passed.
    pub passed: u32,
    /// It has yet to learn what the last one ordered.
    is_behind: bool,
    /// The barrier that it has reached last, and the one before.
    pub barriers: [u64; 2],
    pub knows: Knowledge,
    pub seen: Seen,
    stores: Option<OpenStores>,
    /// It has stored since it last wrote L2 back, on a target where that matters.
    pub has_dirty_lines: bool,
    write_back: Option<OpenWriteBack>,
    pub has_touched_global: bool,
    pub buffers_written: Buffers,
    pub last_plain_read: Option<PlainRead>,
    /// When it last wrote what may be a flag of one word in global memory, and how often it has ticked to get past one.
    pub raised_flag: Option<Time>,
    flags_passed: u8,
    /// When it last wrote to LDS, and when it last wrote what may have been a flag there.
    pub wrote_lds: Moment,
    pub offered: Moment,
    released: Option<LastRelease>,
    /// What it had seen when it last passed that on, and the flags that have had it.
    passed_on: Seen,
    passed_to: Flags,
    /// Its newest LDS ticket when it last wrote to global memory, where that write may be a flag.
    pub lds_before_flag: u32,
    /// It has synchronised through memory that the host can see, so the host may have ordered it unseen.
    pub talks_to_host: bool,
}

impl WaveState {
    /// All but `knows`. A new value would be built on the stack and copied, which takes several times as long.
    #[inline(always)]
    fn restart(&mut self, new_clock: Clock) {
        macro_rules! to_default {
            ($($field:ident),*) => {
                let WaveState { clock, knows: _, $($field),* } = self;
                *clock = new_clock;
                $(*$field = Default::default();)*
            };
        }
        to_default! {
            passed, is_behind, barriers, seen, stores, has_dirty_lines, write_back, has_touched_global, buffers_written,
            last_plain_read, raised_flag, flags_passed, wrote_lds, offered, released, passed_on, passed_to,
            lds_before_flag, talks_to_host
        }
    }

    /// Its number among the waves of all tasks.
    #[inline(always)]
    pub fn id(&self) -> u32 {
        self.clock.segment.wave
    }

    #[cold]
    pub fn start_segment(&mut self, check: &Races) {
        self.clock.start_segment(|segment| {
            check.tasks.add_segment(&check.running.task, segment).unwrap_or_else(|| {
                check.context.findings.gap(OUT_OF_NUMBERS);
                0
            })
        });
    }

    /// The time of its oldest store that may be in flight.
    #[inline(always)]
    pub fn stores_since(&self) -> Time {
        self.stores.map_or(Time::NEVER, |stores| stores.since)
    }

    #[inline(always)]
    pub fn has_open_stores(&self) -> bool {
        self.stores.is_some()
    }

    /// Whether it has open stores, and all have a ticket up to this one.
    #[inline(always)]
    fn has_settled_stores(&self, ticket: u32) -> bool {
        matches!(self.stores, Some(OpenStores { newest_ticket, .. }) if newest_ticket <= ticket)
    }

    /// A store, or a write-back, has got this ticket.
    #[inline(always)]
    pub fn open_store(&mut self, ticket: u32) {
        self.stores = Some(OpenStores { newest_ticket: ticket, since: self.stores_since().min(self.clock.now()) });
    }

    #[inline(always)]
    pub fn moment(&self) -> Moment {
        Moment { time: self.clock.now(), stores_since: self.stores_since() }
    }

    /// Before a plain read, which a flag that the wave has raised already does not hand over.
    #[inline(always)]
    pub fn move_past_flag(&mut self) {
        /// Each tick costs the next release an entry of its own, and a loop of reads and atomics must not fill memory.
        const MOST_FLAGS: u8 = 4;
        if self.raised_flag.take().is_some_and(|time| time == self.clock.now()) && self.flags_passed < MOST_FLAGS {
            self.flags_passed += 1;
            self.clock.tick();
        }
    }

    /// What a flag would hand over now, given the stores that are in flight from before a barrier.
    #[inline]
    pub fn offer(&self, check: &Races, index: usize) -> Offer {
        let mut offer = Offer::of(self.moment(), check.context.compiler == Compiler::Gcc);
        if self.passed == 0 {
            return offer;
        }
        let own = self.stores_since();
        for (wave, &since) in self.knows.stores_since.iter().enumerate() {
            let since = if wave == index { own } else { since };
            if since.phase < offer.time.phase {
                offer.stores_since = if offer.storing_waves == 0 { since } else { since.max(offer.stores_since) };
                offer.storing_waves |= 1 << wave;
            }
        }
        offer
    }

    pub fn release(&mut self, check: &Races, offer: Offer, flags: Flags) {
        let same = self.released.filter(|last| last.time == offer.time && last.is_local == offer.is_local);
        if self.id() == 0 || same.is_some_and(|last| last.flags.includes(flags)) {
            return;
        }
        check.tasks.release(&check.running.task, self.id(), offer, flags);
        let flags = same.map_or(flags, |last| last.flags.with(flags));
        self.released = Some(LastRelease { time: offer.time, is_local: offer.is_local, flags });
    }

    /// Whoever reads these flags is also ordered after what this wave has seen.
    pub fn pass_on(&mut self, check: &Races, flags: Flags) {
        if !self.passed_on.is_same(&self.seen) {
            self.passed_on = self.seen.clone();
            self.passed_to = Flags::NONE;
        }
        if !self.passed_to.includes(flags) {
            check.tasks.flags.pass_on(flags, &self.seen);
            self.passed_to = self.passed_to.with(flags);
        }
    }
}

/// Of one work-group.
#[derive(Default)]
pub struct GroupState {
    /// Of the last sampled work-group in this slot.
    pub index: Option<u64>,
    pub waves: Vec<WaveState>,
    /// What the waves bring to the next barrier, and what they brought to the last.
    arriving: Pool,
    released: Pool,
    /// A bit for each wave that has ended since the last barrier.
    newly_ended: u64,
    pub lds: LdsCells,
    pub meetings: Meetings<Arrivals>,
    pub unused_reads: UnusedReads,
    pub buffers_read: Buffers,
    /// No wave has written L2 back in this phase or since.
    pub dirty_phase: u32,
}

impl GroupState {
    pub fn start(&mut self, task: &Task, group: &Group) {
        let count = (group.wave_count as usize).min(MOST_WAVES);
        let first = u64::from(task.waves.start) + (group.index.min(u32::MAX.into()) << task.group_shift);
        let base = Some(self.lds.start(group)).filter(|_| !group.lds.is_empty());
        for pool in [&mut self.arriving, &mut self.released] {
            pool.knows.reset(count, base);
            pool.seen = Seen::default();
        }
        self.index = Some(group.index);
        self.dirty_phase = 0;
        self.newly_ended = 0;
        self.unused_reads.clear();
        self.meetings.clear();
        self.buffers_read = Buffers::default();
        self.waves.resize_with(count, Default::default);
        for (wave, number) in self.waves.iter_mut().zip(first..) {
            let clock = Clock::new(if number < task.waves.end.into() { number as u32 } else { 0 });
            wave.restart(clock);
            wave.knows.reset(count, base);
        }
    }

    /// A wave learns what a barrier has ordered only when it next needs to.
    #[inline(always)]
    pub fn catch_up(&mut self, index: usize) {
        let wave = &mut self.waves[index];
        if std::mem::take(&mut wave.is_behind) {
            wave.knows.learn(&self.released.knows);
            wave.seen.join(&self.released.seen);
        }
    }

    /// A barrier or a cache control.
    pub fn order(&mut self, check: &Races, at: At, control: Control, flight: &Flight) {
        let index = at.wave.id.index as usize;
        match control {
            Control::Invalidate { for_device } => self.waves[index].knows.has_invalidated |= for_device,
            Control::WriteBack => self.write_back(&check.model, index, flight),
            Control::BarrierWait => self.pass(index),
            Control::Barrier | Control::BarrierSignal { .. } => {
                let barriers = &mut self.waves[index].barriers;
                *barriers = [at.site.pc, barriers[0]];
                if control == Control::Barrier {
                    self.arrive(check, index, Some(flight));
                    self.pass(index);
                } else {
                    // It runs on, and must not learn from this barrier before it has waited.
                    self.catch_up(index);
                    self.arrive(check, index, Some(flight));
                }
            }
            _ => {}
        }
    }

    /// It arrives at the next barrier, if there is one.
    pub fn end_wave(&mut self, index: usize) {
        self.finish_write_back(index, u32::MAX);
        self.newly_ended |= 1 << index;
    }

    /// The wave signals a barrier. With no `flight` the wave has ended, and all that it did is complete.
    #[inline(always)]
    fn arrive(&mut self, check: &Races, index: usize, flight: Option<&Flight>) {
        let model = &check.model;
        let settled = flight.map_or(u32::MAX, |flight| flight.settled(model.store_counter));
        self.finish_write_back(index, settled);

        let wave = &mut self.waves[index];
        if wave.has_settled_stores(settled) {
            wave.stores = None;
        }
        wave.has_dirty_lines = false;
        if wave.clock.is_short_of_phases() {
            wave.start_segment(check);
        }
        wave.clock.next_phase();
        let Pool { knows, seen } = &mut self.arriving;
        knows.has_invalidated |= wave.knows.has_invalidated;
        // A wave that has made no access since the last barrier has nothing new to bring.
        if !wave.is_behind {
            knows.join(&wave.knows);
            seen.join(&wave.seen);
        }
        knows.stores_since[index] = if model.barrier_needs_stores { wave.stores_since() } else { Time::NEVER };
        for (side, counter) in COUNTERS.into_iter().enumerate() {
            let channel = channel_of(index) + side;
            knows.issued[channel] = flight.map_or(0, |flight| self.lds.ticket(flight.newest(counter)));
            self.lds.highest = self.lds.highest.max(knows.issued[channel]);
            let complete = flight.map_or(u32::MAX, |flight| self.lds.ticket(flight.settled(counter)));
            knows.lds[channel] = knows.lds[channel].max(complete);
        }
    }

    /// The wave waits for the barrier that it has signalled, and runs nothing until that is released.
    fn pass(&mut self, index: usize) {
        let wave = &mut self.waves[index];
        wave.passed = wave.clock.now().phase;
        wave.is_behind = true;
    }

    pub fn release_barrier(&mut self, check: &Races) {
        lanes_of(std::mem::take(&mut self.newly_ended)).for_each(|index| self.arrive(check, index, None));
        self.released.knows.learn(&self.arriving.knows);
        self.lds.release_barrier(&self.released.knows.lds);
        self.released.seen.clone_from(&self.arriving.seen);
    }

    /// The wave starts to write L2 back. That counts like a store, and needs a wait like one.
    fn write_back(&mut self, model: &Model, index: usize, flight: &Flight) {
        if !model.has_split_l2 {
            return;
        }
        self.finish_write_back(index, flight.settled(model.store_counter));
        let wave = &mut self.waves[index];
        let ticket = flight.newest(model.store_counter);
        wave.write_back = Some(OpenWriteBack { ticket, phase: wave.clock.now().phase });
        // LLVM does not wait for a second write-back, which has nothing left to write.
        if std::mem::take(&mut wave.has_dirty_lines) {
            wave.open_store(ticket);
        }
    }

    #[inline(always)]
    fn finish_write_back(&mut self, index: usize, settled: u32) {
        if let Some(OpenWriteBack { phase, ticket }) = self.waves[index].write_back
            && ticket <= settled
        {
            self.waves[index].write_back = None;
            self.dirty_phase = self.dirty_phase.max(phase + 1);
            // A flag now hands over more of the work-group's stores than one before.
            if phase > 0 && self.waves[index].stores.is_none() {
                self.waves[index].clock.tick();
            }
        }
    }

    /// Before a write. If the wave's earlier stores have all reached memory, a tick sets this one apart from them.
    /// `is_forced` takes them to have done so.
    #[inline(always)]
    pub fn settle_stores(&mut self, model: &Model, index: usize, flight: &Flight, is_forced: bool) {
        let settled = if is_forced { u32::MAX } else { flight.settled(model.store_counter) };
        self.finish_write_back(index, settled);
        let wave = &mut self.waves[index];
        if !wave.has_dirty_lines && wave.has_settled_stores(settled) {
            wave.stores = None;
            wave.clock.tick();
        }
    }
}
