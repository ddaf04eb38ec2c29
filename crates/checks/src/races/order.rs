//! Order between dispatches and copies, and between waves that hand data over.
//!
//! Queues, signals and the host's waits order whole tasks, with vector clocks. Waves are too many for that. A release
//! is entered in its task's list under a serial number, and an acquire that sees any other wave's flag takes the
//! current serial number as its horizon. It is then ordered after every release so far, and not only those on its own
//! flag. That can hide a race between the users of two locks, and never makes one up.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use wavetrap_emulator::{Allocation, Dispatch};

use super::stamp::{Kind, Stamp, Time, UNKNOWN_SITE, WIDE_LIMIT};
use crate::code::CodeFacts;
use crate::locked;
use crate::shadow::Shadow;

/// Older tasks count as ordered before everything.
const REMEMBERED_TASKS: usize = 256;
/// Beyond this many in one task, waves share their records.
const SEPARATE_RELEASES: usize = 1 << 16;
/// Leaves 0 free, for the empty stamp.
const FIRST_WAVE: u32 = 32;

/// For each stream, the number of its last task that something is ordered after. One count numbers all tasks.
#[derive(Clone, Debug, Default)]
pub struct Timeline(BTreeMap<u64, u64>);

impl Timeline {
    pub fn join(&mut self, other: &Timeline) {
        for (&stream, &number) in &other.0 {
            let own = self.0.entry(stream).or_default();
            *own = number.max(*own);
        }
        // Forgotten tasks need no entry, and streams come and go.
        let newest = self.0.values().copied().max().unwrap_or_default();
        self.0.retain(|_, number| newest - *number <= REMEMBERED_TASKS as u64);
    }
}

/// Something that does its tasks in order: a queue, a copy engine, or the host.
#[derive(Debug)]
pub struct Stream {
    id: u64,
    timeline: Timeline,
}

impl Default for Stream {
    fn default() -> Stream {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Stream { id: COUNT.fetch_add(1, Relaxed), timeline: Timeline::default() }
    }
}

impl Stream {
    /// Its own tasks, and all that it has waited for.
    pub fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    pub fn wait_for(&mut self, timeline: &Timeline) {
        self.timeline.join(timeline);
    }
}

/// A wave hands over what it did up to `time`, and what its work-group did before the last barrier.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Offer {
    pub time: Time,
    /// Stores that may still be in flight count too.
    pub is_local: bool,
    /// A bit for each wave of the work-group whose plain stores from `stores_since` on were in flight.
    pub storing_waves: u32,
    pub stores_since: Time,
    /// The work-group's plain stores from this phase on were still in its L2.
    pub dirty_phase: u16,
}

impl Offer {
    /// Where only the flag's stamp is known, all that came before a barrier counts as complete.
    pub fn at(time: Time, is_local: bool) -> Offer {
        Offer { time, is_local, storing_waves: 0, stores_since: Time::NEVER, dirty_phase: u16::MAX }
    }

    /// `maker` is the bit of the access's wave, and `waves` has those of the waves that make the offer.
    fn hands(&self, access: Stamp, maker: u32, waves: u32, is_cached: bool) -> Handed {
        let (time, is_own) = (Time(access.narrow()), waves & maker != 0);
        let has_landed = self.is_local || access.kind() != Kind::Write || time.has_stopped();
        let is_complete = if self.time.phase() == Time::LAST_PHASE {
            true
        } else if time.phase() < self.time.phase() {
            let is_dirty = is_cached && time.phase() >= self.dirty_phase.into();
            has_landed
                || self.time.has_stopped()
                || !(is_dirty || self.storing_waves & maker != 0 && time >= self.stores_since)
        } else if is_own && time <= self.time {
            has_landed || time < self.time
        } else {
            return Handed::No;
        };
        if is_complete { Handed::Yes } else { Handed::InFlight }
    }
}

#[derive(Clone, Copy)]
struct Release {
    /// A bit for each wave of the work-group.
    waves: u32,
    offer: Offer,
    serial: u64,
    /// The same work-group's release before this one, counted from 1.
    earlier: u32,
}

/// One log for all work-groups of a task, since there may be millions with one release each.
#[derive(Default)]
struct Releases {
    log: Vec<Release>,
    /// By work-group: its last release, counted from 1.
    last: Vec<u32>,
}

impl Releases {
    /// The newest first.
    fn of_group(&self, group: usize) -> impl Iterator<Item = &Release> {
        let numbered = |number: u32| self.log.get((number as usize).checked_sub(1)?);
        let last = self.last.get(group).copied().and_then(numbered);
        std::iter::successors(last, move |release| numbered(release.earlier))
    }

    /// In a long log, waves that release at the same point share the first one's record, so that memory does not grow
    /// with them. That makes the later ones count as released a little early, which can hide a race and never invent one.
    fn add(&mut self, group: usize, release: Release) {
        self.last.resize(self.last.len().max(group + 1), 0);
        let is_long = self.log.len() >= SEPARATE_RELEASES;
        let last = (self.last[group] as usize).checked_sub(1).map(|index| &mut self.log[index]);
        if let Some(last) = last.filter(|last| is_long && last.offer == release.offer) {
            last.waves |= release.waves;
            return;
        }
        self.log.push(Release { earlier: self.last[group], ..release });
        self.last[group] = self.log.len() as u32;
    }
}

/// What the releases up to some horizon say about an access.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Handed {
    No,
    /// A flag was raised before it had reached memory.
    InFlight,
    Yes,
}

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
    /// A work-group has a power of two of these.
    pub waves: Range<u32>,
    pub group_shift: u32,
    /// Its stream, and its number.
    position: Option<(u64, u64)>,
    sites: Mutex<(Vec<StampedSite>, FxHashMap<StampedSite, usize>)>,
    releases: Mutex<Releases>,
}

impl Task {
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

    fn group_of(&self, wave: u32) -> usize {
        (wave.saturating_sub(self.waves.start) >> self.group_shift) as usize
    }

    fn bit_of(&self, wave: u32) -> u32 {
        1 << (wave % (1 << self.group_shift))
    }

    /// `is_cached`: a store to its memory stays in L2 until that is written back.
    pub fn handed(&self, access: Stamp, horizon: u64, is_cached: bool) -> Handed {
        let (releases, mut best) = (locked(&self.releases), Handed::No);
        for release in releases.of_group(self.group_of(access.wide())).filter(|release| release.serial <= horizon) {
            best = best.max(release.offer.hands(access, self.bit_of(access.wide()), release.waves, is_cached));
            if best == Handed::Yes {
                break;
            }
        }
        best
    }
}

/// A task, and what it is ordered after.
pub struct Turn {
    pub task: Arc<Task>,
    /// Every wave with a lower number is ordered before it.
    pub floor: u32,
    /// `None` if it is ordered after everything.
    after: Option<Timeline>,
}

impl Turn {
    fn follows(after: &Option<Timeline>, task: &Task) -> bool {
        let (Some(after), Some((stream, number))) = (after, task.position) else { return true };
        after.0.get(&stream).is_some_and(|&last| last >= number)
    }
}

#[derive(Default)]
struct Tasks {
    recent: VecDeque<Arc<Task>>,
    begun: u64,
    waves: u32,
}

/// What the checkers keep from one dispatch to the next.
#[derive(Default)]
pub struct Ledger {
    tasks: Mutex<Tasks>,
    shadowed: Mutex<Vec<Arc<Allocation>>>,
    releases: AtomicU64,
    pub(crate) code: CodeFacts,
}

impl Ledger {
    pub(crate) fn begin(&self, stream: Option<&mut Stream>, dispatch: Option<&Dispatch>) -> Turn {
        let group_shift = dispatch.map_or(0, |dispatch| dispatch.waves_per_group().next_power_of_two().ilog2().min(5));
        let wanted = dispatch.map_or(1, Dispatch::group_count).min(WIDE_LIMIT.into()) << group_shift;
        let mut tasks = locked(&self.tasks);
        let is_idle = || tasks.recent.iter().all(|task| Arc::strong_count(task) == 1);
        let starts_again = u64::from(tasks.waves) + wanted > WIDE_LIMIT.into() && tasks.waves > FIRST_WAVE && is_idle();
        if starts_again {
            *tasks = Tasks { begun: tasks.begun, ..Tasks::default() };
        }
        self.sweep(starts_again);
        let first = tasks.waves.next_multiple_of(FIRST_WAVE).max(FIRST_WAVE);
        tasks.waves = (u64::from(first) + wanted).min(WIDE_LIMIT.into()) as u32;
        tasks.begun += 1;
        let (position, after) = stream
            .map(|stream| {
                stream.timeline.0.insert(stream.id, tasks.begun);
                ((stream.id, tasks.begun), stream.timeline.clone())
            })
            .unzip();
        let floor =
            tasks.recent.iter().find(|task| !Turn::follows(&after, task)).map_or(first, |task| task.waves.start);
        let (dispatch, waves, (sites, releases)) = (dispatch.cloned(), first..tasks.waves, Default::default());
        let task = Arc::new(Task { dispatch, waves, group_shift, position, sites, releases });
        if tasks.recent.len() == REMEMBERED_TASKS {
            tasks.recent.pop_front();
        }
        tasks.recent.push_back(task.clone());
        Turn { task, floor, after }
    }

    /// Drops the shadows of freed allocations, and all stamps if the waves' numbers start again.
    fn sweep(&self, forgets_stamps: bool) {
        locked(&self.shadowed).retain(|allocation| {
            let Some(shadow) = Shadow::of(allocation) else { return false };
            if allocation.is_freed() {
                shadow.discard();
            } else if forgets_stamps {
                super::global::forget(shadow);
            }
            !allocation.is_freed()
        });
    }

    #[inline(always)]
    pub(crate) fn shadow<'a>(&self, allocation: &'a Arc<Allocation>) -> Option<&'a Shadow> {
        if allocation.shadow.get().is_some() {
            return Shadow::of(allocation);
        }
        locked(&self.shadowed).push(allocation.clone());
        Shadow::create(allocation)
    }

    /// The task of a wave, unless that is another one and ordered before `turn`.
    pub(crate) fn unordered_task(&self, turn: &Turn, wave: u32) -> Option<Arc<Task>> {
        if turn.task.waves.contains(&wave) {
            return Some(turn.task.clone());
        }
        let tasks = locked(&self.tasks);
        let task = tasks.recent.get(tasks.recent.partition_point(|task| task.waves.end <= wave))?;
        (task.waves.contains(&wave) && !Turn::follows(&turn.after, task)).then(|| task.clone())
    }

    pub(crate) fn release(&self, task: &Task, wave: u32, offer: Offer) {
        let (mut releases, group) = (locked(&task.releases), task.group_of(wave));
        let last = releases.of_group(group).find(|release| release.waves & task.bit_of(wave) != 0);
        if last.is_none_or(|last| (last.offer.time, last.offer.is_local) < (offer.time, offer.is_local)) {
            let serial = self.releases.fetch_add(1, SeqCst) + 1;
            releases.add(group, Release { waves: task.bit_of(wave), offer, serial, earlier: 0 });
        }
    }

    /// Covers every release so far.
    pub(crate) fn horizon(&self) -> u64 {
        self.releases.load(SeqCst)
    }
}
