//! Runs a dispatch: which work-groups are resident, and which wave goes next.
//!
//! Work-groups start lazily and in order. A worker keeps one, and starts more only when all that it has are waiting,
//! up to what the target can hold. So memory does not grow with the grid, and groups that wait for each other still
//! meet. An execution can be stopped after any instruction and carried on, and with one worker it then does exactly
//! what it would have done.

mod named_waits;
mod placement;
mod threads;
mod worker;

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

pub use threads::in_background;
use worker::{Schedule, Worker};

use crate::dispatch::{Dispatch, DispatchError};
use crate::engine::EngineSource;
use crate::grid_barrier::GridBarriers;
use crate::group::Group;
use crate::memory::Memory;
use crate::observer::Observer;
use crate::options::Options;
use crate::simd_level::SimdLevel;
use crate::site::Site;
use crate::wave::{Wave, WaveId, WaveState};

/// A dispatch that ends sooner is not worth a thread.
const SOLO_TIME: Duration = Duration::from_micros(150);
/// The first dispatch of a kernel takes longer than that just to lower its code. With so many work-groups, all its
/// workers start at once.
const MANY_GROUPS: u64 = 128;

/// When [`Execution::run`] pauses.
#[derive(Clone, Copy, Debug)]
pub enum Limit {
    None,
    /// Soon after this moment.
    Time(Instant),
    /// After exactly this many more wave-instructions. Only the first worker runs.
    Instructions(u64),
}

#[derive(Debug)]
pub enum Stop {
    Finished,
    /// The limit was reached.
    Paused,
    /// An observer stopped this wave. It goes on when the execution does.
    Held(WaveId),
    /// This wave cannot go on, and its state says why.
    Faulted(WaveId),
    /// A work-group could not be started.
    Failed(DispatchError),
}

/// What the workers of one dispatch share.
struct Shared {
    group_count: u64,
    /// How many groups a worker claims at once.
    batch: u64,
    next_group: AtomicU64,
    /// How many more groups can be resident.
    room: AtomicU64,
    is_stopping: AtomicBool,
    grid_barriers: Arc<GridBarriers>,
}

/// The waves, their LDS and the schedule at one moment. Global memory and observers are not in it.
#[derive(Clone)]
pub struct Checkpoint {
    schedules: Vec<(Schedule, u64)>,
    next_group: u64,
    room: u64,
}

type ObserverSource = Box<dyn FnMut(usize) -> Vec<Box<dyn Observer>> + Send>;

pub struct Execution {
    dispatch: Arc<Dispatch>,
    memory: Arc<Memory>,
    options: Options,
    engine: EngineSource,
    observers: ObserverSource,
    shared: Shared,
    workers: Vec<Worker>,
    starts_solo: bool,
}

impl Execution {
    /// `observers` makes those of one worker, given its number, when that worker is first needed.
    pub fn new(
        memory: Arc<Memory>,
        dispatch: Dispatch,
        mut options: Options,
        engine: EngineSource,
        observers: impl FnMut(usize) -> Vec<Box<dyn Observer>> + Send + 'static,
    ) -> Result<Execution, DispatchError> {
        dispatch.validate()?;
        let group_count = dispatch.group_count();
        options.simd = options.simd.min(SimdLevel::detect());
        options.threads = if options.seed.is_some() { 1 } else { options.threads.min(group_count as usize).max(1) };
        let batch = if options.threads == 1 { 1 } else { (group_count / (256 * options.threads as u64)).clamp(1, 32) };
        let shared = Shared {
            group_count,
            // A cluster stays on one worker, so that its work-groups never wait for a thread.
            batch: dispatch.clusters().map_or(batch, |clusters| clusters.members().into()),
            next_group: AtomicU64::new(0),
            room: AtomicU64::new(dispatch.residency().groups),
            is_stopping: AtomicBool::new(false),
            grid_barriers: Arc::new(GridBarriers::new(memory.clone(), dispatch.clusters().map_or(0, |it| it.count()))),
        };
        let starts_solo = group_count < MANY_GROUPS || dispatch.kernel.engine_code.get().is_some();
        let dispatch = Arc::new(dispatch);
        let observers = Box::new(observers);
        let mut execution =
            Execution { dispatch, memory, options, engine, observers, shared, workers: Vec::new(), starts_solo };
        execution.add_worker();
        Ok(execution)
    }

    fn add_worker(&mut self) {
        let observers = (self.observers)(self.workers.len());
        self.workers.push(Worker::new(
            &self.memory,
            &self.dispatch,
            &self.shared,
            &self.options,
            self.engine,
            observers,
        ));
    }

    pub fn run(&mut self, limit: Limit) -> Stop {
        self.shared.is_stopping.store(false, Relaxed);
        self.workers.iter_mut().for_each(Worker::release_held_waves);
        if let Some((_, wave)) = self.waves().find(|(_, wave)| matches!(wave.state, WaveState::Faulted(_))) {
            return Stop::Faulted(wave.id);
        }
        if self.options.threads == 1 || matches!(limit, Limit::Instructions(_)) {
            return self.workers[0].run(&self.shared, limit);
        }
        if self.workers.len() == 1 && self.starts_solo {
            match self.workers[0].run(&self.shared, Limit::Time(Instant::now() + SOLO_TIME)) {
                Stop::Paused => {}
                stop => return stop,
            }
        }
        (self.workers.len()..self.options.threads).for_each(|_| self.add_worker());
        // A worker that gets no thread claims no work-groups, so the others do its share.
        let stops = threads::in_parallel(&mut self.workers, |worker| worker.run(&self.shared, limit));
        stops.into_iter().max_by_key(Stop::urgency).unwrap_or(Stop::Finished)
    }

    /// Lets the waves that are not held run on, until they are held too or can go no further. Starts more groups
    /// while fewer than `most_waves` are resident. This changes the schedule, and never runs for long.
    pub fn gather(&mut self, most_waves: usize) {
        for index in 0..self.workers.len() {
            let room = most_waves.saturating_sub(self.waves().count());
            self.workers[index].gather(&self.shared, room);
        }
    }

    /// For when all resident work-groups are known to wait: starts many more, as far as the target has room. A seeded
    /// execution keeps its schedule, and finds that out by itself.
    pub fn start_more_groups(&mut self) {
        for worker in self.workers.iter_mut().filter(|_| self.options.seed.is_none()) {
            worker.start_groups(&self.shared, 8 * worker.schedule.groups.len());
        }
    }

    /// Runs one wave alone, out of turn, for `instructions` or until it cannot go on. Gives `None` if it is not
    /// resident, and how many it executed.
    pub fn run_wave(&mut self, id: WaveId, instructions: u64) -> Option<(Stop, u64)> {
        self.workers.iter_mut().find_map(|worker| worker.run_alone(&self.shared, id, instructions))
    }

    /// The wave that the first worker runs next. This starts a work-group where that is due.
    pub fn next_wave(&mut self) -> Option<WaveId> {
        self.workers[0].release_held_waves();
        self.workers[0].next_wave(&self.shared)
    }

    /// The resident waves that have not ended, with their groups.
    pub fn waves(&self) -> impl Iterator<Item = (&Group, &Wave)> {
        self.workers.iter().flat_map(Worker::waves)
    }

    pub fn wave(&self, id: WaveId) -> Option<(&Group, &Wave)> {
        self.waves().find(|(_, wave)| wave.id == id)
    }

    pub fn wave_mut(&mut self, id: WaveId) -> Option<(&mut Group, &mut Wave)> {
        self.workers.iter_mut().find_map(|worker| worker.wave_mut(id))
    }

    pub fn dispatch(&self) -> &Arc<Dispatch> {
        &self.dispatch
    }

    pub fn memory(&self) -> &Arc<Memory> {
        &self.memory
    }

    /// Wave-instructions executed so far.
    pub fn instructions(&self) -> u64 {
        self.workers.iter().map(|worker| worker.core.executed).sum()
    }

    /// Those of them that ran as compiled code.
    pub fn compiled_instructions(&self) -> u64 {
        self.workers.iter().map(|worker| worker.core.compiled).sum()
    }

    pub fn waves_started(&self) -> u64 {
        self.workers.iter().map(|worker| worker.schedule.waves_started).sum()
    }

    pub fn groups_finished(&self) -> u64 {
        self.workers.iter().map(|worker| worker.schedule.groups_finished).sum()
    }

    /// The work-groups that have not been resident yet.
    pub fn groups_not_started(&self) -> u64 {
        let resident: usize = self.workers.iter().map(|worker| worker.schedule.groups.len()).sum();
        self.shared.group_count - self.groups_finished() - resident as u64
    }

    /// If that instruction has been decoded.
    pub fn site_at(&self, pc: u64) -> Option<&Site> {
        self.workers.iter().find_map(|worker| worker.engine.site_at(pc))
    }

    /// From each worker, one instruction for each mnemonic that it has decoded for this kernel. Some may not have run.
    pub fn sample_sites(&self) -> impl Iterator<Item = &Site> {
        self.workers.iter().flat_map(|worker| worker.engine.sample_sites())
    }

    /// The observers of one type, from every worker.
    pub fn observers<T: Observer>(&mut self) -> impl Iterator<Item = &mut T> {
        let all = self.workers.iter_mut().flat_map(|worker| &mut worker.core.observers.all);
        all.filter_map(|observer| (observer.as_mut() as &mut dyn Any).downcast_mut())
    }

    /// To be called when an observer's interest has changed.
    pub fn observers_changed(&mut self) {
        self.workers.iter_mut().for_each(Worker::observers_changed);
    }

    /// Tells the observers that the dispatch is over, whether or not it ran to its end.
    pub fn finish(&mut self) {
        self.workers.iter_mut().for_each(|worker| worker.core.observers.each(|observer| observer.finished()));
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            schedules: self.workers.iter().map(|worker| (worker.schedule.clone(), worker.core.executed)).collect(),
            next_group: self.shared.next_group.load(Relaxed),
            room: self.shared.room.load(Relaxed),
        }
    }

    /// Forgets what was announced of the instructions that waves are held at, for a replay.
    pub fn announce_again(&mut self) {
        self.workers.iter_mut().for_each(Worker::announce_again);
    }

    /// Takes a checkpoint of this execution.
    pub fn restore(&mut self, checkpoint: &Checkpoint) {
        self.workers.truncate(checkpoint.schedules.len());
        for (worker, (schedule, executed)) in self.workers.iter_mut().zip(&checkpoint.schedules) {
            worker.restore(schedule.clone(), *executed);
        }
        self.shared.next_group.store(checkpoint.next_group, Relaxed);
        self.shared.room.store(checkpoint.room, Relaxed);
    }
}

impl Checkpoint {
    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.schedules.iter().map(|(schedule, _)| schedule.bytes()).sum()
    }
}

impl Stop {
    fn urgency(&self) -> u8 {
        match self {
            Stop::Finished => 0,
            Stop::Paused => 1,
            Stop::Held(_) => 2,
            Stop::Faulted(_) | Stop::Failed(_) => 3,
        }
    }
}
