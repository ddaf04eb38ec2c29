//! Keeps the record of every dispatch of a process, from any thread, and their profiles if those are wanted.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use wavetrap_machine::{Dispatch, Kernel, Observer};

use super::observer::{Arguments, Profiler, Totals};
use super::plan::CountingPlan;
use crate::counts::{Counts, Profile};
use crate::kernel::{KernelStats, Launch, Name, Origin};
use crate::run::{DispatchRecord, Run};

/// A loaded code object's id, and a kernel's address in it.
type KernelKey = (u64, u64);

#[derive(Clone)]
struct Counting {
    plan: Arc<CountingPlan>,
    totals: Arc<Mutex<Totals>>,
}

#[derive(Default)]
struct State {
    plans: HashMap<KernelKey, Arc<CountingPlan>>,
    /// With the group size and LDS, to an index into `kernels`.
    shapes: HashMap<(KernelKey, u32, u32), usize>,
    kernels: Vec<(KernelStats, Option<Counting>)>,
    dispatches: Vec<DispatchRecord>,
    /// By a loaded code object's id.
    configurations: HashMap<u64, Arc<str>>,
}

pub struct Recorder {
    profiles: bool,
    started: Instant,
    state: Mutex<State>,
}

/// One dispatch, from [`Recorder::begin`] to [`Recorder::end`].
#[derive(Clone)]
pub struct Recording {
    index: usize,
    kernel: Arc<Kernel>,
    arguments: Arguments,
    counting: Option<Counting>,
}

impl Recording {
    /// One for each worker, if there is to be a profile.
    pub fn observer(&self) -> Option<Box<dyn Observer>> {
        let Counting { plan, totals } = self.counting.clone()?;
        Some(Box::new(Profiler::new(&self.kernel, self.arguments.clone(), self.index as u64, plan, totals)))
    }
}

impl Recorder {
    pub fn new(profiles: bool) -> Recorder {
        Recorder { profiles, started: Instant::now(), state: Mutex::default() }
    }

    fn now(&self) -> u64 {
        self.started.elapsed().as_nanos() as u64
    }

    /// Says, before its first dispatch, what tells this kernel from others of its name.
    pub fn name_configuration(&self, kernel: &Kernel, configuration: &str) {
        self.state.lock().configurations.insert(kernel.program.image.id, configuration.into());
    }

    /// `pointers` are the positions and values of the arguments that point to buffers.
    pub fn begin(&self, dispatch: &Dispatch, dimensions: u8, host_thread: u64, pointers: Vec<(u32, u64)>) -> Recording {
        let program = &dispatch.kernel.program;
        let info = dispatch.kernel.info();
        let group_size = dispatch.group_size.into_iter().fold(1, u32::saturating_mul);
        let key = (program.image.id, info.entry_address);
        let State { plans, shapes, kernels, dispatches, configurations } = &mut *self.state.lock();
        let kernel = *shapes.entry((key, group_size, dispatch.lds_bytes)).or_insert_with(|| {
            let origin =
                Origin { path: Path::new(&program.name).into(), image: 0, target_id: program.code.target_id().into() };
            let dynamic_lds_bytes = Some(dispatch.lds_bytes.saturating_sub(info.descriptor.lds_bytes));
            let launch = Launch { group_size: Some(group_size), dynamic_lds_bytes };
            let mut stats = KernelStats::new(info, program.code.target(), Name::of(&info.name), origin.into(), launch);
            stats.configuration = configurations.get(&program.image.id).cloned();
            let counting = self.profiles.then(|| {
                let plan = plans.entry(key).or_insert_with(|| CountingPlan::new(&program.code, info).into()).clone();
                let totals =
                    Totals { counts: vec![Counts::default(); plan.instructions.len()], buffers: Default::default() };
                Counting { plan, totals: Arc::new(Mutex::new(totals)) }
            });
            kernels.push((stats, counting));
            kernels.len() - 1
        });
        dispatches.push(DispatchRecord {
            kernel,
            sequence: dispatches.len() as u64 + 1,
            host_thread,
            gpu: dispatch.gpu(),
            queue: dispatch.queue,
            dimensions,
            global_size: dispatch.grid_size,
            group_size: dispatch.group_size,
            start_ns: self.now(),
            duration_ns: 0,
            instructions: 0,
        });
        let arguments = Arguments { address: dispatch.arguments, pointers };
        Recording {
            arguments,
            index: dispatches.len() - 1,
            kernel: dispatch.kernel.clone(),
            counting: kernels[kernel].1.clone(),
        }
    }

    pub fn end(&self, recording: &Recording, instructions: u64) {
        let record = &mut self.state.lock().dispatches[recording.index];
        record.duration_ns = self.now() - record.start_ns;
        record.instructions = instructions;
    }

    /// All that has been recorded. A profile has only the dispatches whose observers have been told that they finished.
    pub fn run(&self, command: Vec<String>) -> Run {
        let state = self.state.lock();
        let mut dispatches = state.dispatches.clone();
        let mut queues = HashMap::new();
        // The runtime's own kernels go last.
        let mut order: Vec<usize> = (0..state.kernels.len()).collect();
        order.sort_by_key(|&index| state.kernels[index].0.is_housekeeping());
        let mut places = vec![0; order.len()];
        order.iter().enumerate().for_each(|(place, &index)| places[index] = place);
        let mut launches = vec![Profile::default(); order.len()];
        for record in &mut dispatches {
            // Queues are known by their addresses, and shown by number.
            let next = queues.len() as u64 + 1;
            record.queue = *queues.entry(record.queue).or_insert(next);
            let stats = &state.kernels[record.kernel].0;
            record.kernel = places[record.kernel];
            let launched = &mut launches[record.kernel];
            let waves =
                record.groups().saturating_mul(stats.hardware.waves_per_group(stats.allocated.group_size).into());
            launched.dispatches += 1;
            launched.waves = launched.waves.saturating_add(waves);
            launched.most_groups = launched.most_groups.max(record.groups());
        }
        let kernels =
            order.iter().map(|&index| &state.kernels[index]).zip(launches).map(|((stats, counting), launched)| {
                let mut stats = stats.clone();
                if let Some(Counting { plan, totals }) = counting {
                    let totals = totals.lock();
                    let buffers = totals.buffers.values().map(|buffer| buffer.counters.clone()).collect();
                    stats.listing = Some(Box::new(plan.listing_with(&totals.counts)));
                    stats.profile = Some(Box::new(Profile { buffers, ..launched }));
                }
                stats
            });
        Run { command, kernels: kernels.collect(), dispatches }
    }
}
