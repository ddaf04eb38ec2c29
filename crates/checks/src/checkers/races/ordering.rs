//! Whether a wave's access to global memory is ordered after a stamp that it meets.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use wavetrap_code::Compiler;

use super::cells::{Relation, Visitor};
use super::group::{GroupState, WaveState};
use super::handover::Handed;
use super::pair::{Earlier, Pair, Reason};
use super::stamp::{Kind, Stamp, Verdict};
use super::tasks::Task;
use super::time::Event;
use super::{Inspector, Visit};
use crate::policy::Rule;

/// A wave's access, as it meets the stamps.
pub struct Meeting<'a, 'b> {
    inspector: &'a mut Inspector,
    visit: &'a mut Visit<'b>,
    group: &'a mut GroupState,
    /// Neighbouring words mostly hold the same stamp.
    last_stamp: Stamp,
    last_verdict: Verdict,
}

impl Visitor for Meeting<'_, '_> {
    #[inline(always)]
    fn meet(&mut self, old: Stamp, place: u64, bytes: u64) -> Verdict {
        // Whether two stores agree differs from word to word.
        if old != self.last_stamp || self.last_verdict == Verdict::Agrees {
            self.last_verdict = self.compare(old, place, bytes);
            self.last_stamp = old;
        }
        self.last_verdict
    }

    #[inline(always)]
    fn relation(&mut self, old: Stamp) -> Relation {
        let check = self.visit.check;
        let Some(event) = self.inspector.makers.event(check, old) else { return Relation::Before };
        Relation::of(event, self.wave().id(), self.wave().passed, check.running.task.group_shift)
    }

    #[inline(always)]
    fn has_seen_flags(&self) -> bool {
        !self.wave().seen.is_empty()
    }
}

impl<'a, 'b> Meeting<'a, 'b> {
    #[inline(always)]
    pub(super) fn new(inspector: &'a mut Inspector, visit: &'a mut Visit<'b>, group: &'a mut GroupState) -> Self {
        Meeting { inspector, visit, group, last_stamp: Stamp(0), last_verdict: Verdict::Ordered }
    }

    #[inline(always)]
    fn wave(&self) -> &WaveState {
        &self.group.waves[self.visit.index]
    }

    /// The cheap part: the order of tasks, of one wave and of barriers, and the kinds of the two accesses.
    #[inline(always)]
    fn compare(&mut self, old: Stamp, place: u64, bytes: u64) -> Verdict {
        let check = self.visit.check;
        let Some(event) = self.inspector.makers.event(check, old) else { return Verdict::Ordered };
        if event.wave == self.wave().id() {
            return Verdict::Ordered;
        }
        let is_neighbour = check.are_neighbours(event.wave, self.wave().id());
        let reason = if is_neighbour { self.missing_barrier(old, event) } else { Some(Reason::NoHandOver) };
        let Some(reason) = reason else { return Verdict::Ordered };
        if self.visit.is_trial {
            self.inspector.has_met_unordered = true;
            return Verdict::Ordered;
        }
        if old.kind().is_read() {
            check.tasks.reads_met.fetch_add(1, Relaxed);
        }
        let new = self.visit.stamp.kind();
        let is_early_read = old.kind() == Kind::Agreed && new == Kind::Read && !self.may_follow_a_write(is_neighbour);
        let old = if is_early_read { old.with_kind(Kind::Write) } else { old };
        let stores_are_marked = check.model.stores_are_marked && !is_neighbour;
        if old.kind().is_swap_with_plain(new) {
            check.context.excuse(Rule::SwapWithPlain);
            Verdict::Harmless
        } else if old.kind().clashes_with(new, stores_are_marked) {
            self.clash(old, event, place, bytes, reason, false)
        } else if self.inspector.is_volatile_pair(self.visit, old) {
            self.clash(old, event, place, bytes, reason, true)
        } else {
            Verdict::Harmless
        }
    }

    /// For an access of another wave of the work-group. `None` if a barrier orders it.
    #[inline(always)]
    fn missing_barrier(&self, old: Stamp, event: Event) -> Option<Reason> {
        let check = self.visit.check;
        let wave = self.wave();
        if event.time.phase >= wave.passed {
            return Some(Reason::NoBarrier);
        }
        let other = event.wave % (1 << check.running.task.group_shift);
        let was_in_flight = old.kind() == Kind::Write && event.time >= wave.knows.stores_since[other as usize];
        (was_in_flight && !event.is_blurred).then_some(Reason::InFlight(check.model.store_counter))
    }

    /// A read of what several writes agree on is right if it is ordered after any one of them.
    #[inline(never)]
    fn may_follow_a_write(&self, is_neighbour: bool) -> bool {
        let Some(buffer) = self.visit.access.allocation else { return true };
        let own = self.wave();
        let follows_own_group = own.passed > 0 && !is_neighbour;
        own.buffers_written.may_hold(buffer)
            || !own.seen.is_empty()
            || follows_own_group && self.group.waves.iter().any(|wave| wave.buffers_written.may_hold(buffer))
    }

    /// The two conflict, so only a hand-over or the host can still order them.
    #[inline(never)]
    fn clash(
        &mut self,
        old: Stamp,
        event: Event,
        place: u64,
        bytes: u64,
        reason: Reason,
        is_volatile: bool,
    ) -> Verdict {
        let Visit { check, context, .. } = *self.visit;
        let Some(maker) = self.inspector.makers.of(check, old) else { return Verdict::Ordered };
        let wave = &self.group.waves[self.visit.index];
        // The groups of a runtime's kernel may overlap at their edges.
        if context.is_transfer && Arc::ptr_eq(&maker.task, &check.running.task) {
            return Verdict::Harmless;
        }
        let Some(reason) = missing_hand_over(self.visit, wave, &maker.task, old.kind(), event, reason) else {
            return Verdict::Ordered;
        };
        if check.peers.as_ref().is_some_and(|peers| peers.is_streamed(self.visit, &maker.task, old)) {
            context.excuse(Rule::FlagInData);
            return Verdict::Harmless;
        }
        let has_flag_of_peer = reason != Reason::NoEvent && maker.task.gpu() != check.running.task.gpu();
        if !has_flag_of_peer && host_may_order(self.visit, wave, &maker.task, old.kind()) {
            context.excuse(Rule::HostOrders);
            return Verdict::Harmless;
        }
        let stores_are_marked = check.model.stores_are_marked && !check.are_neighbours(event.wave, wave.id());
        let mut pair =
            Pair { earlier: Earlier::by(old, maker.clone(), place, bytes), reason, stores_are_marked, is_volatile };
        if !is_volatile {
            return self.inspector.judge(self.visit, &mut self.group.unused_reads, pair);
        }
        let as_plain = |stamp: Stamp| stamp.with_kind(stamp.kind().as_plain());
        pair.earlier.stamp = as_plain(old);
        let mut visit = Visit { stamp: as_plain(self.visit.stamp), ..*self.visit };
        self.inspector.judge(&mut visit, &mut self.group.unused_reads, pair)
    }
}

fn is_host_visible(visit: &Visit) -> bool {
    visit.access.allocation.is_some_and(|memory| memory.is_host_visible())
}

/// `None` if a flag orders `wave` after an access of `task`. With no flag between them, what is missing is `otherwise`.
fn missing_hand_over(
    visit: &Visit,
    wave: &WaveState,
    task: &Arc<Task>,
    old: Kind,
    event: Event,
    otherwise: Reason,
) -> Option<Reason> {
    let check = visit.check;
    let is_neighbour = check.are_neighbours(event.wave, wave.id());
    let is_cached = visit.access.allocation.is_some_and(|memory| !memory.purpose.is_uncached);
    let needs_fresh_cache = visit.stamp.kind() == Kind::Read && !is_neighbour && is_cached;
    let peers = check.peers.as_ref().filter(|_| !Arc::ptr_eq(task, &check.running.task));
    if peers.is_some_and(|peers| peers.has_heard_of(check, wave, task, event, old)) {
        return None;
    }
    match task.handed(event, old, &wave.seen, !is_host_visible(visit)) {
        Handed::No if Arc::ptr_eq(task, &check.running.task) => Some(otherwise),
        Handed::No => Some(Reason::NoEvent),
        Handed::InFlight if !is_neighbour || check.model.barrier_needs_stores => Some(Reason::NoRelease),
        _ if visit.context.compiler == Compiler::Gcc && !is_neighbour => {
            visit.context.excuse(Rule::GccFences);
            None
        }
        _ if needs_fresh_cache && !wave.knows.has_invalidated => Some(Reason::NoAcquire),
        _ => peers?.narrow_half(visit, &wave.seen, task, event, old),
    }
}

/// The host may order a wave that polls its memory, and a copy can be how it raises a flag or looks at one.
fn host_may_order(visit: &Visit, wave: &WaveState, other: &Task, old: Kind) -> bool {
    let new = visit.stamp.kind();
    let flag_meets_copy = other.is_transfer() && new.may_be_flag();
    let copy_meets_flag = visit.context.is_transfer && old.may_be_flag();
    flag_meets_copy || copy_meets_flag || wave.talks_to_host && is_host_visible(visit)
}
