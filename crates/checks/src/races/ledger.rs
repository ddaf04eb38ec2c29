//! The tasks that may still race with a later one, and the numbers by which stamps name their waves.
//!
//! A task is kept until the host says that everything still to come is ordered after it. So a stamp whose number
//! belongs to no kept task is ordered before the access that meets it.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use wavetrap_machine::{Allocation, Dispatch};

use super::handover::{FlagClocks, Releases};
use super::stamp::{UNKNOWN_SITE, WIDE_LIMIT};
use super::time::{Segment, Time};
use super::timeline::{Stream, Timeline};
use crate::code::CodeFacts;
use crate::locked;
use crate::shadow::Shadow;

/// Leaves 0 free, for the empty stamp. A task's first number is a multiple of this, the most waves in a work-group.
const FIRST_WAVE: u32 = 32;

/// What the site number in a stamp of global memory stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct StampedSite {
    pub pc: u64,
    /// It is a store, and these bytes held its value already.
    pub changes_nothing: bool,
}

/// A dispatch or a copy.
pub struct Task {
    pub dispatch: Option<Dispatch>,
    /// The numbers of its waves' first segments. A work-group has a power of two of them.
    pub waves: Range<u32>,
    pub group_shift: u32,
    /// Its stream, and its number. `None` if it is ordered before all later tasks.
    position: Option<(u64, u64)>,
    sites: Mutex<(Vec<StampedSite>, FxHashMap<StampedSite, usize>)>,
    later_segments: Mutex<FxHashMap<u32, Segment>>,
    pub releases: Mutex<Releases>,
}

impl Task {
    pub fn stream(&self) -> Option<u64> {
        self.position.map(|(stream, _)| stream)
    }

    /// A small number for an instruction, the same on every worker.
    pub fn site_number(&self, site: StampedSite) -> usize {
        let (places, numbers) = &mut *locked(&self.sites);
        *numbers.entry(site).or_insert_with(|| {
            places.push(site);
            places.len() - 1
        })
    }

    pub fn site(&self, number: usize) -> Option<StampedSite> {
        locked(&self.sites).0.get(number).copied().filter(|_| number != UNKNOWN_SITE)
    }

    /// It is a copy or a fill, whether an engine or one of the runtime's kernels carries it out.
    pub fn is_transfer(&self) -> bool {
        self.dispatch.as_ref().is_none_or(|dispatch| wavetrap_code::is_housekeeping(&dispatch.kernel.info().name))
    }

    fn segment(&self, number: u32) -> Option<Segment> {
        if self.waves.contains(&number) {
            return Some(Segment { wave: number, start: Time::default() });
        }
        locked(&self.later_segments).get(&number).copied()
    }
}

/// The task and the segment that a stamp's number belongs to.
#[derive(Clone)]
pub struct Maker {
    pub task: Arc<Task>,
    pub segment: Segment,
}

/// A running task, and what it is ordered after.
pub struct Turn {
    pub task: Arc<Task>,
    /// Every stamp with a lower number is ordered before it.
    pub floor: u32,
    /// Every stamp with a lower number is ordered before all tasks that run or are yet to begin.
    pub oldest: u32,
    /// Some of its waves got no number, or a task that it is not ordered after has lost its stamps.
    pub is_partly_blind: bool,
    /// `None` if it is ordered after everything.
    after: Option<Timeline>,
    _running: Arc<()>,
}

struct Kept {
    number: u64,
    /// `None` once the waves' numbers have started again.
    task: Option<Arc<Task>>,
}

#[derive(Default)]
struct Tasks {
    /// Oldest first, and never empty.
    by_stream: FxHashMap<u64, VecDeque<Kept>>,
    /// By the first number of a task's waves, and by that of each later segment.
    by_number: BTreeMap<u32, Arc<Task>>,
    begun: u64,
    next_number: u32,
    /// Each [`Turn`] has a copy.
    running: Arc<()>,
}

impl Tasks {
    /// Streams come and go, and one that has no kept task needs no entry.
    fn trim(&self, timeline: &mut Timeline) {
        timeline.retain(|stream, number| self.by_stream.get(&stream).is_some_and(|kept| kept[0].number <= number));
    }

    /// Of each stream, the oldest task that is not ordered before `after`.
    fn first_unordered<'a>(&'a self, after: &'a Timeline) -> impl Iterator<Item = &'a Kept> {
        self.by_stream.iter().filter_map(|(&stream, kept)| {
            let last_ordered = after.last_of(stream);
            kept.get(kept.partition_point(|task| task.number <= last_ordered))
        })
    }

    /// Starting again loses all stamps, so it is done early if no task needs them, and otherwise as late as possible.
    fn must_start_again(&self, wanted: u64) -> bool {
        let limit = if self.by_stream.is_empty() { WIDE_LIMIT / 2 } else { WIDE_LIMIT / 8 * 7 };
        let is_idle = Arc::strong_count(&self.running) == 1;
        is_idle && self.next_number > FIRST_WAVE && u64::from(self.next_number) + wanted > limit.into()
    }
}

#[derive(Default)]
struct Shadowed {
    allocations: Vec<Arc<Allocation>>,
    tasks_since_sweep: usize,
}

/// What the checkers keep from one dispatch to the next.
#[derive(Default)]
pub struct Ledger {
    tasks: Mutex<Tasks>,
    shadowed: Mutex<Shadowed>,
    pub(super) flags: FlagClocks,
    pub(crate) code: CodeFacts,
}

impl Ledger {
    /// With no `stream`, the task is ordered after all earlier ones and before all later ones.
    pub(crate) fn begin(&self, stream: Option<&mut Stream>, dispatch: Option<&Dispatch>) -> Turn {
        let group_shift = dispatch.map_or(0, |dispatch| dispatch.waves_per_group().next_power_of_two().ilog2().min(5));
        let wanted = dispatch.map_or(1, Dispatch::group_count).min(WIDE_LIMIT.into()) << group_shift;
        let mut tasks = locked(&self.tasks);
        let starts_again = tasks.must_start_again(wanted);
        if starts_again {
            tasks.next_number = 0;
            tasks.by_number.clear();
            tasks.by_stream.values_mut().flatten().for_each(|kept| kept.task = None);
        }
        self.sweep(starts_again);
        let first = tasks.next_number.next_multiple_of(FIRST_WAVE).max(FIRST_WAVE);
        tasks.next_number = (u64::from(first) + wanted).min(WIDE_LIMIT.into()) as u32;
        tasks.begun += 1;
        let task = Arc::new(Task {
            dispatch: dispatch.cloned(),
            waves: first..tasks.next_number,
            group_shift,
            position: stream.as_ref().map(|stream| (stream.id, tasks.begun)),
            sites: Mutex::default(),
            later_segments: Mutex::default(),
            releases: Mutex::default(),
        });
        let is_partly_blind = (task.waves.len() as u64) < wanted;
        let oldest = tasks.by_number.first_key_value().map_or(first, |(&number, _)| number);
        let mut turn =
            Turn { task, floor: first, oldest, is_partly_blind, after: None, _running: tasks.running.clone() };
        let Some(stream) = stream else { return turn };
        for kept in tasks.first_unordered(&stream.timeline) {
            match &kept.task {
                Some(other) => turn.floor = turn.floor.min(other.waves.start),
                None => {
                    turn.floor = FIRST_WAVE;
                    turn.is_partly_blind = true;
                }
            }
        }
        tasks.trim(&mut stream.timeline);
        stream.add_task(tasks.begun);
        turn.after = Some(stream.timeline.clone());
        let kept = Kept { number: tasks.begun, task: Some(turn.task.clone()) };
        tasks.by_stream.entry(stream.id).or_default().push_back(kept);
        tasks.by_number.insert(first, turn.task.clone());
        turn
    }

    /// Every task that is yet to begin will be ordered after `settled`, and every running one is.
    pub fn retire(&self, settled: &Timeline, host: &mut Stream) {
        let tasks = &mut *locked(&self.tasks);
        let Tasks { by_stream, by_number, .. } = tasks;
        by_stream.retain(|&stream, kept| {
            let count = kept.partition_point(|task| task.number <= settled.last_of(stream));
            for task in kept.drain(..count).filter_map(|kept| kept.task) {
                by_number.remove(&task.waves.start);
                locked(&task.later_segments).keys().for_each(|number| drop(by_number.remove(number)));
            }
            !kept.is_empty()
        });
        tasks.trim(&mut host.timeline);
    }

    /// Takes the streams out of a timeline for which it names only retired tasks.
    pub fn trim(&self, timeline: &mut Timeline) {
        locked(&self.tasks).trim(timeline);
    }

    /// Gives the number for a wave's next segment, unless the numbers are used up.
    pub(super) fn add_segment(&self, task: &Arc<Task>, segment: Segment) -> Option<u32> {
        let mut tasks = locked(&self.tasks);
        let number = Some(tasks.next_number).filter(|&number| number < WIDE_LIMIT)?;
        tasks.next_number += 1;
        locked(&task.later_segments).insert(number, segment);
        if task.position.is_some() {
            tasks.by_number.insert(number, task.clone());
        }
        Some(number)
    }

    /// Who a stamp's number stands for, unless that is in another task which is ordered before `turn`.
    pub(super) fn maker(&self, turn: &Turn, number: u32) -> Option<Maker> {
        if let Some(segment) = turn.task.segment(number) {
            return Some(Maker { task: turn.task.clone(), segment });
        }
        let after = turn.after.as_ref()?;
        let task = locked(&self.tasks).by_number.range(..=number).next_back()?.1.clone();
        let (stream, position) = task.position?;
        let segment = task.segment(number).filter(|_| after.last_of(stream) < position)?;
        Some(Maker { task, segment })
    }

    /// Drops the shadows of freed allocations, and all stamps if the waves' numbers start again.
    fn sweep(&self, forgets_stamps: bool) {
        /// On average, a task looks at no more allocations than this.
        const SHARE_OF_A_TASK: usize = 64;
        let Shadowed { allocations, tasks_since_sweep } = &mut *locked(&self.shadowed);
        *tasks_since_sweep += 1;
        if *tasks_since_sweep * SHARE_OF_A_TASK < allocations.len() && !forgets_stamps {
            return;
        }
        *tasks_since_sweep = 0;
        allocations.retain(|allocation| {
            let Some(shadow) = Shadow::of(allocation) else { return false };
            if allocation.is_freed() {
                shadow.discard();
            } else if forgets_stamps {
                super::cells::forget(shadow);
            }
            !allocation.is_freed()
        });
    }

    #[inline(always)]
    pub(crate) fn shadow<'a>(&self, allocation: &'a Arc<Allocation>) -> Option<&'a Shadow> {
        if allocation.shadow.get().is_some() {
            return Shadow::of(allocation);
        }
        locked(&self.shadowed).allocations.push(allocation.clone());
        Shadow::create(allocation)
    }
}
