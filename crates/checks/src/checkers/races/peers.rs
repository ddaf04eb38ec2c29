//! Order between the dispatches of different GPUs. None of this runs on a machine with one.
//!
//! # Whole tasks
//!
//! One GPU often raises a flag for what an earlier dispatch has written, and the other reads that in a later one. So
//! here a flag also *vouches* for the tasks before its writer's. A dispatch that reads it *hears* of those, and its
//! stream *inherits* all that it has heard and acquired.
//!
//! # Scope
//!
//! Each GPU has its own L2 cache, which fences of device scope leave alone. So where the code shows the scope, a
//! hand-over of cached memory needs a write-back of system scope before its flag, and an invalidation of system scope
//! after it. Any wave of the two dispatches may make them, if it is ordered in between. Two GPUs' atomic updates of one
//! word need system scope too.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;
use wavetrap_analysis::Polling;
use wavetrap_isa::op::Control;
use wavetrap_machine::{Allocation, At};

use super::cells::last_writes;
use super::group::{GroupState, WaveState};
use super::handover::Handed;
use super::pair::{Earlier, Pair, Reason};
use super::stamp::{Kind, Stamp};
use super::tasks::Task;
use super::time::{Event, Time};
use super::{Inspector, Races, Visit, report};
use crate::code::Place;
use crate::context::Context;
use crate::flag_classes::Seen;
use crate::rccl::is_rccl;
use crate::runs::{Run, Runs, words_of};
use crate::shadow::Shadow;
use crate::timeline::{Stream, Timeline};

/// Of a dispatch on one of several GPUs.
pub struct Peers {
    gpu: u8,
    /// For its stream to inherit.
    learnt: Arc<Mutex<Timeline>>,
    /// How often it has heard of more tasks.
    hearings: AtomicU64,
    /// What its waves had acquired when they invalidated with system scope.
    invalidated: Mutex<Seen>,
}

/// An atomic displaces the stamp of the one before, so a buffer keeps what all atomics on it vouch for.
#[derive(Default)]
struct Atomics {
    /// A bit for each GPU that has made one.
    gpus: AtomicU8,
    vouch_for: Mutex<Timeline>,
}

impl Peers {
    pub fn of(context: &Context, stream: Option<&mut Stream>) -> Option<Peers> {
        let gpu = context.dispatch.gpu()?;
        let learnt = stream?.learnt.insert(Arc::default()).clone();
        Some(Peers { gpu, learnt, hearings: AtomicU64::new(0), invalidated: Mutex::default() })
    }

    fn is_shared(&self, atomics: &Atomics) -> bool {
        atomics.gpus.load(SeqCst) & !(1 << self.gpu) != 0
    }

    /// A wave that has `seen` these releases has read a flag which vouches for `tasks`.
    fn hear(&self, own: &Task, tasks: &Mutex<Timeline>, seen: &Seen) {
        // Two GPUs may hear each other at once, so no two locks are held together.
        let tasks = tasks.lock().clone();
        let mut vouched = own.vouches_for.lock();
        if !vouched.covers(&tasks) {
            self.hearings.fetch_add(1, SeqCst);
        }
        vouched.join(&tasks);
        drop(vouched);
        let mut learnt = self.learnt.lock();
        learnt.join(&tasks);
        learnt.releases.join(seen);
    }

    /// For a wave's write-back or invalidation.
    #[cold]
    pub fn fence(&self, check: &Races, group: &mut GroupState, at: At, control: Control) {
        if at.site.instruction.has_system_scope() != Some(true) {
            return;
        }
        let index = at.wave.id.index as usize;
        group.catch_up(index);
        let wave = &mut group.waves[index];
        if control != Control::WriteBack {
            return self.invalidated.lock().join(&wave.seen);
        }
        if wave.clock.is_short_of_ticks() {
            wave.start_segment(check);
        }
        let mut releases = check.running.task.system_releases.lock();
        releases.times.entry(wave.id()).or_default().push(wave.clock.now());
        releases.passed_on.join(&wave.seen);
        // So a flag that it has raised before has another time than one that it raises now.
        wave.clock.tick();
    }

    /// Whether the wave has read a flag that vouches for an access of another task.
    pub fn has_heard_of(&self, check: &Races, wave: &WaveState, other: &Task, access: Event, kind: Kind) -> bool {
        if check.running.inherits(other, access, kind) {
            return true;
        } else if wave.seen.is_empty() {
            return false;
        }
        let vouched = check.running.task.vouches_for.lock();
        other.is_in(&vouched) || other.handed(access, kind, &vouched.releases, false) == Handed::Yes
    }

    /// Whether the access and an unordered one of another GPU are a store and a streaming load of uncached memory, which
    /// polls or is RCCL's. RCCL reads many words in one round, and judges them all by a flag in one.
    pub fn is_streamed(&self, visit: &Visit, other: &Task, old: Stamp) -> bool {
        let is_uncached = visit.access.allocation.is_some_and(|memory| memory.purpose.is_uncached);
        let load = match (old.kind().is_read(), visit.stamp.kind().is_read()) {
            _ if !is_uncached || other.gpu().is_none_or(|gpu| gpu == self.gpu) => None,
            (true, _) => other.site(old.site()).map(|site| site.pc).zip(other.dispatch.as_ref()),
            (_, true) => Some((visit.at.site.pc, &visit.context.dispatch)),
            _ => None,
        };
        let Some((pc, dispatch)) = load else { return false };
        let streams = |load: &Place| {
            let cache = load.function.steps[load.index].instruction.map(|it| it.addressing.cache);
            cache.is_some_and(|cache| cache.slc || cache.th != 0)
        };
        let polls = |load: &Place| !matches!(load.function.polling(&load.program.code, load.index), Polling::No);
        visit.context.ask(pc, false, streams) && (is_rccl(dispatch) || visit.context.ask(pc, false, polls))
    }

    /// For an access of `other` that has been handed over to the wave: the half of that whose scope is too narrow.
    pub fn narrow_half(&self, visit: &Visit, seen: &Seen, other: &Task, access: Event, kind: Kind) -> Option<Reason> {
        let is_cached = !visit.access.allocation?.purpose.is_uncached;
        let shows_scope = visit.at.site.instruction.target.has_system_fences();
        if other.gpu()? == self.gpu || !is_cached || !shows_scope || kind.is_read() {
            None
        } else if kind == Kind::Write && !is_written_back(other, access, seen) {
            Some(Reason::NarrowRelease)
        } else {
            let is_fresh = || other.handed(access, kind, &self.invalidated.lock(), false) != Handed::No;
            (visit.stamp.kind() == Kind::Read && !is_fresh()).then_some(Reason::NarrowAcquire)
        }
    }
}

/// Whether a write-back of system scope lies between a store of `task` and a release that has been `seen`.
fn is_written_back(task: &Task, store: Event, seen: &Seen) -> bool {
    let Some(flag) = task.last_release(store.wave, seen) else { return true };
    let releases = task.system_releases.lock();
    let first = store.wave >> task.group_shift << task.group_shift;
    let lies_between = |wave: u32| {
        let times = releases.times.get(&wave).map_or(&[][..], Vec::as_slice);
        let is_own = wave == store.wave;
        let earliest = if is_own { store.time } else { Time { phase: store.time.phase + 1, tick: 0 } };
        let next = times.get(times.partition_point(|&time| time < earliest));
        // The ticks of two waves cannot be compared.
        next.is_some_and(|&time| if flag.phase == store.time.phase { time < flag } else { time.phase <= flag.phase })
    };
    (first..first + (1 << task.group_shift)).any(lies_between)
        || task.handed(store, Kind::Write, &releases.passed_on, false) != Handed::No
}

impl Inspector {
    /// A wave has acquired the flags in `runs`.
    #[cold]
    pub(super) fn hear_peers(&mut self, check: &Races, peers: &Peers, shadow: &Shadow, runs: &[Run], seen: &Seen) {
        let own = &check.running.task;
        let mut previous = 0;
        for store in words_of(runs).map(|address| last_writes(shadow, address)[0]) {
            let Some(maker) = self.makers.of(check, store) else { continue };
            let is_new = std::mem::replace(&mut previous, maker.task.waves.start) != previous;
            if is_new && maker.task.gpu() != Some(peers.gpu) {
                peers.hear(own, &maker.task.vouches_for, seen);
            }
        }
        if let Some(atomics) = shadow.extras.get::<Atomics>().filter(|atomics| peers.is_shared(atomics)) {
            peers.hear(own, &atomics.vouch_for, seen);
        }
    }

    /// Before an atomic leaves its stamps.
    #[cold]
    pub(super) fn atomic_among_peers(
        &mut self,
        visit: &Visit,
        peers: &Peers,
        wave: &WaveState,
        memory: &Allocation,
        runs: &Runs,
    ) {
        let check = visit.check;
        let Some(shadow) = Shadow::of(memory) else { return };
        let atomics = shadow.extras.get_or_default::<Atomics>();
        let news = Some((memory.id, peers.hearings.load(SeqCst)));
        if std::mem::replace(&mut self.last_vouching, news) != news {
            let tasks = check.running.task.vouches_for.lock().clone();
            let mut vouched = atomics.vouch_for.lock();
            vouched.join(&tasks);
            check.tasks.trim(&mut vouched);
            atomics.gpus.fetch_or(1 << peers.gpu, SeqCst);
        }
        if visit.stamp.kind() != Kind::Update || memory.purpose.is_uncached || !peers.is_shared(atomics) {
            return;
        }
        let narrow = words_of(&runs.runs).find_map(|word| self.narrow_update(visit, peers, wave, shadow, word));
        if let Some(earlier) = narrow {
            let pair = Pair { earlier, reason: Reason::NarrowAtomic, stores_are_marked: true, is_volatile: false };
            self.flow = self.flow.max(report::race(visit, &pair, Kind::Update, Kind::Update));
        }
    }

    /// Another GPU's last update of a word, if that is unordered with this one and either lacks system scope.
    fn narrow_update(
        &mut self,
        visit: &Visit,
        peers: &Peers,
        wave: &WaveState,
        shadow: &Shadow,
        word: u64,
    ) -> Option<Earlier> {
        let Visit { check, context, at, .. } = *visit;
        let [_, old] = last_writes(shadow, word);
        let maker = self.makers.of(check, old).filter(|_| old.kind() == Kind::Update)?.clone();
        let pcs = [maker.task.site(old.site()).filter(|_| maker.task.gpu() != Some(peers.gpu))?.pc, at.site.pc];
        let is_narrow = |pc: u64| {
            context.ask(pc, false, |update| {
                update.function.steps[update.index].instruction.and_then(|it| it.has_system_scope()) == Some(false)
            })
        };
        // An update that polls, as `atomicAdd(flag, 0)` does, loses nothing.
        let mut polls = |pc: u64| self.meant(check, Some(pc), Kind::Update, false).kind != Kind::Update;
        if !pcs.into_iter().any(is_narrow) || pcs.into_iter().any(&mut polls) {
            return None;
        }
        let event = maker.segment.event(old.time_offset());
        let is_ordered = maker.task.handed(event, Kind::Update, &wave.seen, false) != Handed::No
            || peers.has_heard_of(check, wave, &maker.task, event, Kind::Update);
        (!is_ordered).then(|| Earlier::by(old, maker, word, 4))
    }
}
