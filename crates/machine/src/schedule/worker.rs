//! One thread's share of a dispatch: its resident work-groups, whose waves take turns.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::{Limit, Shared, Stop};
use crate::dispatch::{Dispatch, DispatchError};
use crate::engine::{Core, Engine, EngineSource, Ran};
use crate::group::Group;
use crate::memory::{Allocation, AllocationCache, Memory};
use crate::observer::{Observer, Observers};
use crate::options::Options;
use crate::start::Starter;
use crate::wave::{Announced, Wave, WaveId, WaveState};

/// The longest turn, in instructions.
const TURN: u64 = 1 << 15;
/// A wave may wait for another group in a way that we do not recognise. So after this many instructions in which no
/// group ended, more are started anyway.
const PATIENCE: u64 = 1 << 24;
/// A wave counts as waiting for this many instructions after it slept or polled: about one pass of its loop.
const WAITING_SPELL: u64 = 1 << 12;
/// Waves mostly wait for another thread, such as one that holds a lock, and each further group would only spin too. So among
/// several threads, a worker is idle for this long before it starts more.
const IDLE_TIME: Duration = Duration::from_millis(2);
/// How many groups are resident when the waves are shuffled.
const SHUFFLED_GROUPS: usize = 4;
const GATHER_INSTRUCTIONS: u64 = 1 << 22;
const INSTRUCTIONS_BETWEEN_CLOCK_READINGS: u64 = 1 << 12;

#[derive(Clone)]
pub(super) struct Resident {
    group: Group,
    waves: Vec<Wave>,
}

#[derive(Clone, Copy, Default)]
struct Turn {
    group: usize,
    wave: usize,
    /// Instructions. Zero once the turn is over.
    left: u64,
}

/// All of a worker's state that decides what it does next.
#[derive(Clone, Default)]
#[expect(clippy::vec_box, reason = "each work-group moves one from list to list, and back")]
pub(super) struct Schedule {
    pub groups: Vec<Box<Resident>>,
    pub waves_started: u64,
    pub groups_finished: u64,
    /// Ended groups, whose registers and slots are used again.
    spare: Vec<Box<Resident>>,
    claimed: Range<u64>,
    /// How much of the target's room it has taken.
    places: usize,
    turn: Turn,
    /// In this round of turns, some wave ended or used up its turn; some wave waited. A barrier is neither.
    has_progress: bool,
    has_waiting: bool,
    idle_rounds: u64,
    /// Since it last made progress or started more groups. Only one of several threads keeps this.
    idle_since: Option<Instant>,
    /// The instruction count at which a group last started or ended.
    last_change: u64,
    /// `None` for the usual order.
    random: Option<u64>,
}

pub(super) struct Worker {
    pub core: Core,
    pub schedule: Schedule,
    starter: Starter,
    pub engine: Box<dyn Engine>,
    /// By wave slot. It is not in the schedule, so that a slot has the same after a checkpoint is restored.
    scratch: Vec<Arc<Allocation>>,
}

impl Worker {
    pub fn new(
        memory: &Arc<Memory>,
        dispatch: &Arc<Dispatch>,
        shared: &Shared,
        options: &Options,
        engine: EngineSource,
        observers: Vec<Box<dyn Observer>>,
    ) -> Worker {
        let core = Core {
            allocations: AllocationCache::new(
                memory.clone(),
                options.exact_bounds,
                options.writes_constants,
                dispatch.gpu(),
            ),
            observers: Observers::new(observers),
            dispatch: dispatch.clone(),
            grid_barriers: shared.grid_barriers.clone(),
            options: options.clone(),
            executed: 0,
            groups_started: 0,
            groups_left: 0,
            compiled: 0,
        };
        let schedule = Schedule { random: options.seed.filter(|&seed| seed != 0), ..Schedule::default() };
        let starter = Starter::new(dispatch, memory, options.exact_bounds);
        Worker { engine: engine(&core), core, schedule, starter, scratch: Vec::new() }
    }

    pub fn run(&mut self, shared: &Shared, limit: Limit) -> Stop {
        let end =
            if let Limit::Instructions(count) = limit { self.core.executed.saturating_add(count) } else { u64::MAX };
        let mut next_reading = self.core.executed;
        let stop = loop {
            match self.choose_turn(shared) {
                Ok(true) => {}
                Ok(false) => return Stop::Finished,
                Err(error) => break Stop::Failed(error),
            }
            if self.core.executed >= next_reading {
                let is_late = matches!(limit, Limit::Time(deadline) if Instant::now() >= deadline);
                if is_late || shared.is_stopping.load(Relaxed) {
                    return Stop::Paused;
                }
                self.core.allocations.refresh();
                next_reading = self.core.executed + INSTRUCTIONS_BETWEEN_CLOCK_READINGS;
            }
            if self.core.executed == end {
                return Stop::Paused;
            }
            if let Some(stop) = self.take_turn(shared, end - self.core.executed) {
                break stop;
            }
        };
        shared.is_stopping.store(true, Relaxed);
        stop
    }

    /// Runs the current turn for at most `budget` instructions.
    #[inline(always)]
    fn take_turn(&mut self, shared: &Shared, budget: u64) -> Option<Stop> {
        let Turn { group, wave, left } = self.schedule.turn;
        let resident = &mut self.schedule.groups[group];
        let (executed, has_yielded) = run_wave(&mut *self.engine, &mut self.core, resident, wave, left.min(budget));
        self.schedule.turn.left = if has_yielded { 0 } else { left - executed };
        if self.schedule.turn.left == 0 {
            let wave = &resident.waves[wave];
            self.schedule.has_progress |= wave.has_ended() || !has_yielded && !wave.is_waiting;
            self.schedule.has_waiting |= wave.is_waiting;
        }
        self.settle(shared, group, wave)
    }

    /// Deals with the state in which a wave has left.
    #[inline(always)]
    fn settle(&mut self, shared: &Shared, group: usize, wave: usize) -> Option<Stop> {
        let resident = &self.schedule.groups[group];
        let wave = &resident.waves[wave];
        match wave.state {
            WaveState::Held => return Some(Stop::Held(wave.id)),
            WaveState::Faulted(_) => return Some(Stop::Faulted(wave.id)),
            WaveState::Ended if resident.group.barrier.live == 0 => self.end_group(shared, group),
            _ if !resident.group.named_barriers.is_empty() => {
                let faulted = resident.waves.iter().find(|wave| matches!(wave.state, WaveState::Faulted(_)));
                return faulted.map(|wave| Stop::Faulted(wave.id));
            }
            _ => {}
        }
        None
    }

    /// Makes sure that there is a turn to take. Gives false when this worker has no more work.
    #[inline(always)]
    fn choose_turn(&mut self, shared: &Shared) -> Result<bool, DispatchError> {
        let Turn { group, wave, left } = self.schedule.turn;
        if left > 0 && self.schedule.groups[group].can_run(wave) {
            return Ok(true);
        }
        if self.schedule.random.is_none() && self.schedule.find_turn(group, wave + 1) {
            return Ok(true);
        }
        self.start_round(shared)
    }

    fn start_round(&mut self, shared: &Shared) -> Result<bool, DispatchError> {
        let schedule = &mut self.schedule;
        let resident = schedule.groups.len();
        let has_progress = std::mem::take(&mut schedule.has_progress);
        let is_idle = std::mem::take(&mut schedule.has_waiting) && !has_progress && resident > 0;
        let least = if schedule.random.is_some() { SHUFFLED_GROUPS } else { 1 };
        // Growing by half keeps the cost of filling the target in proportion to its size.
        let grown = resident + 1 + resident / 2;
        let is_impatient = self.core.executed - schedule.last_change > PATIENCE * resident as u64;
        schedule.idle_rounds = if has_progress { 0 } else { schedule.idle_rounds + u64::from(is_idle) };
        schedule.idle_since.take_if(|_| has_progress);
        let is_stuck = is_idle
            && schedule.idle_rounds > if schedule.random.is_some() { resident as u64 } else { 0 }
            && (self.core.options.threads == 1 || schedule.has_idled_long());
        let wanted = if is_stuck || is_impatient { grown } else { least };
        let has_clusters = self.starter.clusters.is_some();
        let lacks_members = |schedule: &Schedule| has_clusters && !schedule.claimed.is_empty();
        while (self.schedule.groups.len() < wanted || lacks_members(&self.schedule)) && self.start_group(shared)? {}
        if is_idle && self.schedule.groups.len() == resident {
            rest(self.schedule.idle_rounds);
        }
        let schedule = &mut self.schedule;
        if schedule.groups.is_empty() {
            shared.room.fetch_add(std::mem::take(&mut schedule.places) as u64, Relaxed);
            return Ok(false);
        }
        let Some(random) = schedule.next_random() else { return Ok(schedule.find_turn(0, 0)) };
        let group = random as u16 as usize % schedule.groups.len();
        let wave = (random >> 16) as u16 as usize;
        let found = schedule.find_turn(group, wave % schedule.groups[group].waves.len()) || schedule.find_turn(0, 0);
        // Short turns interleave finely, and long ones let one wave get far ahead.
        schedule.turn.left = u64::from(found) * (1 + (random >> 32) % (2 << ((random >> 60) % 12)));
        Ok(found)
    }

    fn start_group(&mut self, shared: &Shared) -> Result<bool, DispatchError> {
        let schedule = &mut self.schedule;
        if schedule.places == schedule.groups.len() {
            if shared.room.try_update(Relaxed, Relaxed, |room| room.checked_sub(1)).is_err() {
                return Ok(false);
            }
            schedule.places += 1;
        }
        if schedule.claimed.is_empty() {
            let more = |next: u64| (next < shared.group_count).then(|| next + shared.batch);
            let Ok(first) = shared.next_group.try_update(Relaxed, Relaxed, more) else {
                schedule.places -= 1;
                shared.room.fetch_add(1, Relaxed);
                return Ok(false);
            };
            schedule.claimed = first..shared.group_count.min(first + shared.batch);
        }
        let mut resident = match schedule.spare.pop() {
            Some(spare) => spare,
            None => Box::new(self.new_resident()?),
        };
        let core = &mut self.core;
        let schedule = &mut self.schedule;
        let started = schedule.claimed.start;
        let index = self.starter.clusters.map_or(started, |clusters| clusters.group_to_start(started));
        let Resident { group, waves } = &mut *resident;
        self.starter.start(&core.dispatch, index, group, waves, self.engine.rows_read_at_start());
        core.observers.each(|observer| observer.group_started(group, &waves[..group.wave_count as usize]));
        core.groups_started += 1;
        core.groups_left = shared.group_count - started;
        schedule.claimed.start = started + 1;
        schedule.last_change = core.executed;
        schedule.waves_started += u64::from(group.wave_count);
        schedule.groups.push(resident);
        Ok(true)
    }

    fn new_resident(&mut self) -> Result<Resident, DispatchError> {
        let dispatch = &self.core.dispatch;
        let slot = self.schedule.groups.len();
        let count = dispatch.waves_per_group();
        let file = dispatch.kernel.registers();
        let scratch_bytes = u64::from(dispatch.scratch_bytes.next_multiple_of(4)) * dispatch.lanes() as u64;
        while scratch_bytes > 0 && self.scratch.len() < (slot + 1) * count {
            self.scratch.push(self.core.allocations.memory.take_scratch(scratch_bytes)?);
        }
        let wave = |slot: usize| Wave { scratch: self.scratch.get(slot).cloned(), ..Wave::new(file, slot) };
        Ok(Resident {
            group: Group { slot, ..Group::default() },
            waves: (slot * count..(slot + 1) * count).map(wave).collect(),
        })
    }

    fn end_group(&mut self, shared: &Shared, index: usize) {
        let schedule = &mut self.schedule;
        let resident = schedule.groups.remove(index);
        self.core.observers.each(|observer| observer.group_ended(&resident.group));
        schedule.spare.push(resident);
        schedule.groups_finished += 1;
        schedule.last_change = self.core.executed;
        // The first place is kept for the next group, which saves the workers from contending.
        if schedule.places > 1 {
            schedule.places -= 1;
            shared.room.fetch_add(1, Relaxed);
        }
        if schedule.turn.group > index {
            schedule.turn.group -= 1;
        } else if schedule.turn.group == index {
            schedule.turn = Turn { group: index, wave: 0, left: 0 };
        }
    }

    pub fn gather(&mut self, shared: &Shared, mut room: usize) {
        let end = self.core.executed + GATHER_INSTRUCTIONS;
        let per_group = self.core.dispatch.waves_per_group();
        while self.core.executed < end {
            let Turn { group, wave, .. } = self.schedule.turn;
            if self.schedule.find_turn(group, wave + 1) || self.schedule.find_turn(0, 0) {
                self.take_turn(shared, TURN);
            } else if room >= per_group && self.start_group(shared).unwrap_or(false) {
                room -= per_group;
            } else {
                break;
            }
        }
    }

    pub fn start_groups(&mut self, shared: &Shared, wanted: usize) {
        while self.schedule.groups.len() < wanted && self.start_group(shared).unwrap_or(false) {}
    }

    pub fn run_alone(&mut self, shared: &Shared, id: WaveId, instructions: u64) -> Option<(Stop, u64)> {
        let (group, wave) = self.position_of(id)?;
        let resident = &mut self.schedule.groups[group];
        let start = self.core.executed;
        resident.waves[wave].release();
        self.core.allocations.refresh();
        while self.core.executed - start < instructions && resident.can_run(wave) {
            let left = instructions - (self.core.executed - start);
            run_wave(&mut *self.engine, &mut self.core, resident, wave, left);
        }
        Some((self.settle(shared, group, wave).unwrap_or(Stop::Paused), self.core.executed - start))
    }

    pub fn next_wave(&mut self, shared: &Shared) -> Option<WaveId> {
        self.choose_turn(shared)
            .ok()?
            .then(|| self.schedule.groups[self.schedule.turn.group].waves[self.schedule.turn.wave].id)
    }

    fn position_of(&self, id: WaveId) -> Option<(usize, usize)> {
        let group = self.schedule.groups.iter().position(|resident| resident.group.index == id.group)?;
        let wave = self.schedule.groups[group].waves.get(id.index as usize)?;
        (wave.state != WaveState::Ended).then_some((group, id.index as usize))
    }

    pub fn waves(&self) -> impl Iterator<Item = (&Group, &Wave)> {
        let all =
            self.schedule.groups.iter().flat_map(|resident| resident.waves.iter().map(|wave| (&resident.group, wave)));
        all.filter(|(_, wave)| wave.state != WaveState::Ended)
    }

    pub fn wave_mut(&mut self, id: WaveId) -> Option<(&mut Group, &mut Wave)> {
        let (group, wave) = self.position_of(id)?;
        let resident = &mut self.schedule.groups[group];
        Some((&mut resident.group, &mut resident.waves[wave]))
    }

    pub fn release_held_waves(&mut self) {
        self.schedule.groups.iter_mut().flat_map(|resident| &mut resident.waves).for_each(Wave::release);
    }

    pub fn announce_again(&mut self) {
        let waves = self.schedule.groups.iter_mut().flat_map(|resident| &mut resident.waves);
        waves.for_each(|wave| wave.announced = Announced::Nothing);
    }

    pub fn observers_changed(&mut self) {
        self.core.observers = Observers::new(std::mem::take(&mut self.core.observers.all));
        self.drop_bookmarks();
        self.engine.observers_changed(&self.core);
    }

    pub fn restore(&mut self, schedule: Schedule, executed: u64) {
        self.schedule = schedule;
        self.core.executed = executed;
        self.drop_bookmarks();
    }

    fn drop_bookmarks(&mut self) {
        self.schedule.groups.iter_mut().flat_map(|resident| &mut resident.waves).for_each(|wave| wave.bookmark = 0);
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.scratch.drain(..).rev().for_each(|scratch| self.core.allocations.memory.return_scratch(scratch));
    }
}

impl Schedule {
    pub fn bytes(&self) -> usize {
        let of_wave = |wave: &Wave| size_of::<Wave>() + size_of_val(&*wave.vectors);
        let of_group = |it: &Resident| it.group.lds.len() + it.waves.iter().map(of_wave).sum::<usize>();
        self.groups.iter().chain(&self.spare).map(|resident| of_group(resident)).sum()
    }

    /// Gives the turn to the first wave that can run, from this one on.
    #[inline(always)]
    fn find_turn(&mut self, first_group: usize, mut first_wave: usize) -> bool {
        for (group, resident) in self.groups.iter().enumerate().skip(first_group) {
            if let Some(wave) = (first_wave..resident.waves.len()).find(|&wave| resident.can_run(wave)) {
                self.turn = Turn { group, wave, left: TURN };
                return true;
            }
            first_wave = 0;
        }
        false
    }

    fn has_idled_long(&mut self) -> bool {
        self.idle_since.get_or_insert_with(Instant::now);
        self.idle_since.take_if(|since| since.elapsed() > IDLE_TIME).is_some()
    }

    /// SplitMix64, so that a seed means the same on every host.
    fn next_random(&mut self) -> Option<u64> {
        let state = self.random.as_mut()?;
        *state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (*state ^ *state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        Some(mixed ^ mixed >> 31)
    }
}

impl Resident {
    #[inline(always)]
    fn can_run(&self, wave: usize) -> bool {
        matches!(self.waves[wave].state, WaveState::Ready)
    }
}

impl Wave {
    #[inline(always)]
    fn has_ended(&self) -> bool {
        matches!(self.state, WaveState::Ended)
    }

    fn release(&mut self) {
        if self.state == WaveState::Held {
            self.state = WaveState::Ready;
        }
    }
}

/// Leaves the CPU to whoever the waves are waiting for.
fn rest(idle_rounds: u64) {
    match idle_rounds {
        _ if idle_rounds % 32 != 31 => {}
        0..4096 => std::thread::yield_now(),
        _ => std::thread::sleep(Duration::from_micros(50)),
    }
}

/// Runs a wave for exactly `count` instructions, unless it leaves sooner. Gives how many ran, and whether it gave up
/// its turn.
#[inline(always)]
fn run_wave(engine: &mut dyn Engine, core: &mut Core, resident: &mut Resident, wave: usize, count: u64) -> (u64, bool) {
    let generation = resident.group.barrier.generation;
    let wave = &mut resident.waves[wave];
    wave.is_waiting = false;
    let Ran { instructions: executed, has_yielded } = engine.run(core, &mut resident.group, wave, count);
    let has_yielded = has_yielded || wave.has_ended();
    core.executed += executed;
    wave.waiting_for = if wave.is_waiting { WAITING_SPELL } else { wave.waiting_for.saturating_sub(executed) };
    wave.is_waiting = wave.waiting_for > 0;
    if resident.group.barrier.generation != generation {
        let released = resident.group.barrier.generation;
        for wave in resident.waves.iter_mut().filter(|wave| wave.awaited_barrier <= released) {
            if matches!(wave.state, WaveState::AtBarrier { .. }) {
                wave.state = WaveState::Ready;
            }
        }
    }
    if !resident.group.named_barriers.is_empty() {
        super::named_waits::wake(&resident.group.named_barriers, &mut resident.waves);
    }
    (executed, has_yielded)
}
