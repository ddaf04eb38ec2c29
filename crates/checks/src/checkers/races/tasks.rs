//! The tasks that may still race with a later one, and the numbers by which stamps name their waves.
//!
//! A task is kept until the host says that everything still to come is ordered after it. So a stamp whose number
//! belongs to no kept task is ordered before the access that meets it.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use wavetrap_machine::Dispatch;

use super::cells::forget_stamps;
use super::forget_reads;
use super::handover::{FlagClocks, Handed, Offer, Releases, SystemReleases};
use super::stamp::{Kind, NUMBER_LIMIT, Stamp, Standpoint, UNKNOWN_SITE};
use super::time::{Event, Segment, Time};
use crate::flag_classes::{Flags, Seen};
use crate::ledger::Ledger;
use crate::shadow::Shadows;
use crate::timeline::{Stream, Timeline};

/// Leaves 0 free, for the empty stamp. A task's first number is a multiple of this, the most waves in a work-group.
const FIRST_WAVE: u32 = 32;

/// What the site number in a stamp of global memory stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct StampedSite {
    pub pc: u64,
    /// It is a store, and these bytes held its value already.
    pub changes_nothing: bool,
    /// It is a marked read of more than one word.
    pub is_spread: bool,
}

#[derive(Default)]
struct Sites {
    list: Vec<StampedSite>,
    numbers: FxHashMap<StampedSite, usize>,
}

#[derive(Clone, Copy)]
struct Position {
    stream: u64,
    /// Among all tasks, as they begin.
    number: u64,
}

/// A dispatch, a copy or a fill.
pub struct Task {
    pub dispatch: Option<Dispatch>,
    /// The numbers of its waves' first segments.
    pub waves: Range<u32>,
    /// Each work-group has `1 << group_shift` of those.
    pub group_shift: u32,
    /// `None` if it is ordered before all later tasks.
    position: Option<Position>,
    sites: Mutex<Sites>,
    later_segments: Mutex<FxHashMap<u32, Segment>>,
    releases: Mutex<Releases>,
    /// The other tasks that a flag of this one vouches for: those before it, and those that it has heard of from other
    /// GPUs. It is empty for a dispatch on a machine with one GPU.
    pub vouches_for: Mutex<Timeline>,
    pub system_releases: Mutex<SystemReleases>,
}

impl Task {
    pub fn stream(&self) -> Option<u64> {
        self.position.map(|position| position.stream)
    }

    /// For a dispatch on one of several GPUs.
    pub fn gpu(&self) -> Option<u8> {
        self.dispatch.as_ref()?.gpu()
    }

    pub fn is_in(&self, timeline: &Timeline) -> bool {
        self.position.is_some_and(|position| timeline.last_of(position.stream) >= position.number)
    }

    /// A small number for an instruction, the same on every worker.
    pub fn site_number(&self, site: StampedSite) -> usize {
        let Sites { list, numbers } = &mut *self.sites.lock();
        *numbers.entry(site).or_insert_with(|| {
            list.push(site);
            list.len() - 1
        })
    }

    pub fn site(&self, number: usize) -> Option<StampedSite> {
        self.sites.lock().list.get(number).copied().filter(|_| number != UNKNOWN_SITE)
    }

    /// It is a copy or a fill, whether an engine or one of the runtime's kernels carries it out.
    pub fn is_transfer(&self) -> bool {
        self.dispatch.as_ref().is_none_or(|dispatch| wavetrap_code::is_housekeeping(&dispatch.kernel.info().name))
    }

    /// What the releases that a wave has `seen` say about an access of this task.
    pub fn handed(&self, access: Event, kind: Kind, seen: &Seen, is_cached: bool) -> Handed {
        if seen.is_empty() {
            return Handed::No;
        }
        let access = Event { wave: access.wave - self.waves.start, ..access };
        self.releases.lock().handed(access, kind, seen, self.group_shift, is_cached)
    }

    /// The time of the last release that has been `seen` among those of a wave's work-group.
    pub fn last_release(&self, wave: u32, seen: &Seen) -> Option<Time> {
        self.releases.lock().last_of_group(wave - self.waves.start, seen, self.group_shift)
    }

    fn segment(&self, number: u32) -> Option<Segment> {
        if self.waves.contains(&number) {
            return Some(Segment { wave: number, start: Time::default() });
        }
        self.later_segments.lock().get(&number).copied()
    }
}

/// The task and the segment that a stamp's number belongs to.
#[derive(Clone)]
pub struct Maker {
    pub task: Arc<Task>,
    pub segment: Segment,
}

/// A running task, and what it is ordered after.
pub struct RunningTask {
    pub task: Arc<Task>,
    pub(super) standpoint: Standpoint,
    /// Some of its waves got no number, or a task that it is not ordered after has lost its stamps.
    pub is_partly_blind: bool,
    /// `None` if it is ordered after everything.
    after: Option<Timeline>,
    _running: Arc<()>,
}

impl RunningTask {
    /// Whether a task before this one has acquired that access from another GPU.
    pub fn inherits(&self, other: &Task, access: Event, kind: Kind) -> bool {
        self.after.as_ref().is_some_and(|after| other.handed(access, kind, &after.releases, false) == Handed::Yes)
    }

    /// A copy that may outlive the task, and does not keep the numbers from starting again.
    pub fn remains(&self) -> RunningTask {
        let RunningTask { task, standpoint, is_partly_blind, after, .. } = self;
        let is_partly_blind = *is_partly_blind;
        RunningTask {
            task: task.clone(),
            standpoint: standpoint.clone(),
            is_partly_blind,
            after: after.clone(),
            _running: Arc::default(),
        }
    }
}

struct Kept {
    number: u64,
    /// `None` once the waves' numbers have started again.
    task: Option<Arc<Task>>,
}

#[derive(Default)]
struct Register {
    /// Oldest first, and never empty.
    by_stream: FxHashMap<u64, VecDeque<Kept>>,
    /// By the first number of a task's waves, and by that of each later segment.
    by_number: BTreeMap<u32, Arc<Task>>,
    begun: u64,
    next_number: u32,
    /// Each [`RunningTask`] has a copy.
    running: Arc<()>,
}

impl Register {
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

    /// A chain of copies whose last task is ordered before `after`.
    fn chain_that_ends_in(&self, after: &Timeline) -> Option<u64> {
        let last_task = |chain| self.by_stream.get(&chain).and_then(VecDeque::back).map(|kept| kept.number);
        after.chains().find(|&(chain, number)| last_task(chain) == Some(number)).map(|(chain, _)| chain)
    }

    /// Starting again loses all stamps, so it is done early if no task needs them, and otherwise as late as possible.
    fn must_start_again(&self, wanted: u64) -> bool {
        let limit = if self.by_stream.is_empty() { NUMBER_LIMIT / 2 } else { NUMBER_LIMIT / 8 * 7 };
        let is_idle = Arc::strong_count(&self.running) == 1;
        is_idle && self.next_number > FIRST_WAVE && u64::from(self.next_number) + wanted > limit.into()
    }
}

/// Of all dispatches that share a memory.
#[derive(Default)]
pub struct Tasks {
    register: Mutex<Register>,
    pub(super) flags: FlagClocks,
    /// How often a write has met a read that no barrier or stream orders before it.
    pub(super) reads_met: AtomicU64,
}

impl Tasks {
    pub fn of(ledger: &Ledger) -> &Arc<Tasks> {
        ledger.extras.get_or_default()
    }

    /// With no `stream`, the task is ordered after all earlier ones and before all later ones.
    pub fn begin(
        &self,
        shadows: &Shadows,
        mut stream: Option<&mut Stream>,
        dispatch: Option<&Dispatch>,
    ) -> RunningTask {
        let group_shift = dispatch.map_or(0, |dispatch| dispatch.waves_per_group().next_power_of_two().ilog2().min(5));
        let wanted = dispatch.map_or(1, Dispatch::group_count).min(NUMBER_LIMIT.into()) << group_shift;
        let mut register = self.register.lock();
        let starts_again = register.must_start_again(wanted);
        if starts_again {
            register.next_number = 0;
            register.by_number.clear();
            register.by_stream.values_mut().flatten().for_each(|kept| kept.task = None);
            shadows.for_each(|shadow| {
                forget_reads(shadow);
                forget_stamps(shadow);
            });
        }
        shadows.sweep(forget_reads);
        let first = register.next_number.next_multiple_of(FIRST_WAVE).max(FIRST_WAVE);
        register.next_number = (u64::from(first) + wanted).min(NUMBER_LIMIT.into()) as u32;
        register.begun += 1;
        if let Some(copy) = stream.as_mut().filter(|stream| stream.is_for_one_copy()) {
            copy.join_chain(register.chain_that_ends_in(&copy.timeline));
        }
        let task = Arc::new(Task {
            dispatch: dispatch.cloned(),
            waves: first..register.next_number,
            group_shift,
            position: stream.as_ref().map(|stream| Position { stream: stream.id, number: register.begun }),
            sites: Mutex::default(),
            later_segments: Mutex::default(),
            releases: Mutex::default(),
            vouches_for: Mutex::default(),
            system_releases: Mutex::default(),
        });
        let is_partly_blind = (task.waves.len() as u64) < wanted;
        let oldest = register.by_number.first_key_value().map_or(first, |(&number, _)| number);
        let standpoint = Standpoint { floor: first, oldest, waves: task.waves.clone(), stream: task.stream() };
        let mut running =
            RunningTask { task, standpoint, is_partly_blind, after: None, _running: register.running.clone() };
        let Some(stream) = stream else { return running };
        for kept in register.first_unordered(&stream.timeline) {
            match &kept.task {
                Some(other) => running.standpoint.floor = running.standpoint.floor.min(other.waves.start),
                None => {
                    running.standpoint.floor = FIRST_WAVE;
                    running.is_partly_blind = true;
                }
            }
        }
        register.trim(&mut stream.timeline);
        if dispatch.is_none_or(|dispatch| dispatch.gpu().is_some()) {
            running.task.vouches_for.lock().clone_from(&stream.timeline);
        }
        stream.add_task(register.begun);
        running.after = Some(stream.timeline.clone());
        let kept = Kept { number: register.begun, task: Some(running.task.clone()) };
        register.by_stream.entry(stream.id).or_default().push_back(kept);
        register.by_number.insert(first, running.task.clone());
        running
    }

    /// Every task that is yet to begin will be ordered after `settled`, and every running one is.
    pub fn retire(&self, settled: &Timeline, host: &mut Stream) {
        let register = &mut *self.register.lock();
        let Register { by_stream, by_number, .. } = register;
        by_stream.retain(|&stream, kept| {
            let count = kept.partition_point(|task| task.number <= settled.last_of(stream));
            for task in kept.drain(..count).filter_map(|kept| kept.task) {
                by_number.remove(&task.waves.start);
                task.later_segments.lock().keys().for_each(|number| drop(by_number.remove(number)));
            }
            !kept.is_empty()
        });
        register.trim(&mut host.timeline);
    }

    /// Takes the streams out of a timeline for which it names only retired tasks.
    pub fn trim(&self, timeline: &mut Timeline) {
        self.register.lock().trim(timeline);
    }

    /// Gives the number for a wave's next segment, unless the numbers are used up.
    pub(super) fn add_segment(&self, task: &Arc<Task>, segment: Segment) -> Option<u32> {
        let mut register = self.register.lock();
        let number = Some(register.next_number).filter(|&number| number < NUMBER_LIMIT)?;
        register.next_number += 1;
        task.later_segments.lock().insert(number, segment);
        if task.position.is_some() {
            register.by_number.insert(number, task.clone());
        }
        Some(number)
    }

    /// Who a stamp's number stands for, unless that is in another task which is ordered before `running`.
    pub(super) fn maker(&self, running: &RunningTask, number: u32) -> Option<Maker> {
        if let Some(segment) = running.task.segment(number) {
            return Some(Maker { task: running.task.clone(), segment });
        }
        let after = running.after.as_ref()?;
        let task = self.register.lock().by_number.range(..=number).next_back()?.1.clone();
        let segment = task.segment(number).filter(|_| !task.is_in(after))?;
        Some(Maker { task, segment })
    }

    /// As [`Self::maker`], for the access itself.
    #[inline]
    pub(super) fn event(&self, running: &RunningTask, stamp: Stamp) -> Option<Event> {
        let number = stamp.segment();
        let segment = running.task.segment(number).or_else(|| Some(self.maker(running, number)?.segment))?;
        Some(segment.event(stamp.time_offset()))
    }

    /// Enters a release of one of `task`'s waves.
    pub(super) fn release(&self, task: &Task, wave: u32, offer: Offer, flags: Flags) {
        self.flags.release(&mut task.releases.lock(), (wave - task.waves.start) as usize, offer, flags);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn may_race(tasks: &Tasks, later: &RunningTask, earlier: &RunningTask) -> bool {
        let number = earlier.task.waves.start;
        number >= later.standpoint.floor && tasks.maker(later, number).is_some()
    }

    #[test]
    fn streams_are_ordered_by_their_waits_alone() {
        let tasks = Tasks::default();
        let begin = |stream: &mut Stream| tasks.begin(&Shadows::default(), Some(stream), None);
        let [mut one, mut other] = [Stream::default(), Stream::default()];
        let first = begin(&mut one);
        let event = one.timeline().clone();
        let second = begin(&mut one);
        assert!(!may_race(&tasks, &second, &first));
        assert!(may_race(&tasks, &begin(&mut other), &first));
        other.wait_for(&event);
        let after_event = begin(&mut other);
        assert!(!may_race(&tasks, &after_event, &first) && may_race(&tasks, &after_event, &second));
    }

    #[test]
    fn copies_share_a_chain_only_if_they_are_ordered() {
        let tasks = Tasks::default();
        let copy_after = |earlier: &Timeline| {
            let mut stream = Stream::for_one_copy();
            stream.wait_for(earlier);
            let running = tasks.begin(&Shadows::default(), Some(&mut stream), None);
            (running, stream.timeline)
        };
        let (first, after_first) = copy_after(&Timeline::default());
        let (left, mut after_left) = copy_after(&after_first);
        let (right, _) = copy_after(&after_first);
        assert!(!may_race(&tasks, &left, &first) && !may_race(&tasks, &right, &first));
        assert!(may_race(&tasks, &right, &left));
        for _ in 0..1000 {
            after_left = copy_after(&after_left).1;
        }
        assert_eq!(after_left.chains().count(), 1);
        assert!(may_race(&tasks, &copy_after(&after_left).0, &right));
    }

    #[test]
    fn a_task_is_kept_until_it_is_retired() {
        let tasks = Tasks::default();
        let begin = |stream: &mut Stream| tasks.begin(&Shadows::default(), Some(stream), None);
        let [mut early, mut busy] = [Stream::default(), Stream::default()];
        let first = begin(&mut early);
        (0..10_000).for_each(|_| drop(begin(&mut busy)));
        assert!(may_race(&tasks, &begin(&mut busy), &first));
        busy.wait_for(early.timeline());
        tasks.retire(busy.timeline(), &mut early);
        assert!(tasks.register.lock().by_number.is_empty());
    }
}
