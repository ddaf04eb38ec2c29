//! Races in global memory: whether an access is ordered after the stamps that it meets, and what flags do to that.

use std::sync::Arc;

use wavetrap_code::Compiler;
use wavetrap_isa::Operand;
use wavetrap_isa::op::Counter;
use wavetrap_machine::{Access, Allocation};
use wavetrap_model::Related;

use super::cells::{Relation, Visitor, last_reads, last_writes, mark_as_flag, touch};
use super::handover::{Flags, Handed, Offer};
use super::ledger::{Maker, StampedSite};
use super::report::{Earlier, Reason, Verdict};
use super::stamp::{Kind, Stamp, WHOLE_WORD};
use super::time::{Event, Segment};
use super::{GroupState, Races, Visit, is_checked, unchanged};
use crate::runs::{Run, Runs, words_of};
use crate::shadow::Shadow;
use crate::{Check, Context, Rule};

/// An access that may read a flag, between its announcement and its effect.
pub struct Unfinished {
    group: usize,
    index: usize,
    allocation: Arc<Allocation>,
    runs: Vec<Run>,
    /// Those that were there before it.
    flags: Flags,
}

/// The makers of the stamps that a worker has met lately, other than the first segments of its own task.
pub struct Makers([(u32, Option<Maker>); 32]);

impl Default for Makers {
    fn default() -> Makers {
        Makers([const { (0, None) }; _])
    }
}

impl Makers {
    /// `None` if it is in another task that is ordered before this one.
    #[inline]
    fn of(&mut self, context: &Context, number: u32) -> Option<&Maker> {
        let entry = &mut self.0[number as usize % 32];
        if entry.0 != number {
            *entry = (number, context.ledger.maker(&context.turn, number));
        }
        entry.1.as_ref()
    }

    #[inline(always)]
    fn event(&mut self, context: &Context, stamp: Stamp) -> Option<Event> {
        let segment = match context.turn.task.waves.contains(&stamp.wide()) {
            true => Segment { wave: stamp.wide(), ..Segment::default() },
            false => self.of(context, stamp.wide())?.segment,
        };
        Some(segment.event(stamp.narrow()))
    }
}

impl Context {
    #[inline(always)]
    fn is_neighbour(&self, wave: u32, own: u32) -> bool {
        (wave ^ own) >> self.turn.task.group_shift == 0
    }

    fn maker_of(&self, stamp: Stamp) -> Option<Maker> {
        (stamp.wide() >= self.turn.floor).then(|| self.ledger.maker(&self.turn, stamp.wide())).flatten()
    }
}

/// Whether no store that may still be unordered has changed these bytes.
pub(super) fn is_first_change(context: &Context, shadow: &Shadow, address: u64, bytes: u8) -> bool {
    let is_harmless = |stamp: Stamp| {
        let changes_nothing = |maker: Maker| maker.task.site(stamp.site()).is_some_and(|site| site.changes_nothing);
        context.maker_of(stamp).is_none_or(changes_nothing)
    };
    (address & !3..address + u64::from(bytes)).step_by(4).all(|word| is_harmless(last_writes(shadow, word)[0]))
}

/// Whether a word remembers a read by the work-group of the wave `own`.
pub(super) fn was_read_by_group(context: &Context, shadow: &Shadow, address: u64, own: u32) -> bool {
    let wave_of = |stamp: Stamp| match context.turn.task.waves.contains(&stamp.wide()) {
        true => Some(stamp.wide()),
        false => context.maker_of(stamp).map(|maker| maker.segment.wave),
    };
    last_reads(shadow, address).filter_map(wave_of).any(|wave| context.is_neighbour(wave, own))
}

/// The last store and the last atomic of this dispatch, or of one beside it, at an address.
pub fn last_writer(context: &Context, allocation: &Allocation, address: u64) -> Vec<Related> {
    let describe =
        |stamp: Stamp| Some(Earlier::by(stamp, context.maker_of(stamp)?, address, 4).as_last_writer(context));
    Shadow::of(allocation).into_iter().flat_map(|shadow| last_writes(shadow, address)).filter_map(describe).collect()
}

/// A wave's access, as the stamps meet it.
struct Meeting<'a, 'b> {
    races: &'a mut Races,
    visit: &'a mut Visit<'b>,
    group: &'a mut GroupState,
    /// Neighbouring words mostly hold the same stamp.
    last: (Stamp, Verdict),
}

impl Visitor for Meeting<'_, '_> {
    #[inline(always)]
    fn meet(&mut self, old: Stamp, place: u64, bytes: u64) -> Verdict {
        if old != self.last.0 || self.last.1 == Verdict::Agrees {
            self.last = (old, self.pair(old, place, bytes));
        }
        self.last.1
    }

    #[inline(always)]
    fn relation(&mut self, old: Stamp) -> Relation {
        let context = self.visit.context;
        let wave = &self.group.waves[self.visit.index];
        match self.races.makers.event(context, old) {
            None => Relation::Before,
            Some(event) if !context.is_neighbour(event.wave, wave.id()) => {
                Relation::OtherGroup(event.wave >> context.turn.task.group_shift)
            }
            Some(event) if event.wave == wave.id() || event.time.phase < wave.passed => Relation::Before,
            Some(_) => Relation::SameGroup,
        }
    }

    #[inline(always)]
    fn has_seen_flags(&self) -> bool {
        !self.group.waves[self.visit.index].seen.is_empty()
    }
}

impl Meeting<'_, '_> {
    #[inline(always)]
    fn pair(&mut self, old: Stamp, place: u64, bytes: u64) -> Verdict {
        let context = self.visit.context;
        let wave = &self.group.waves[self.visit.index];
        let Some(event) = self.races.makers.event(context, old).filter(|event| event.wave != wave.id()) else {
            return Verdict::Ordered;
        };
        let is_neighbour = context.is_neighbour(event.wave, wave.id());
        let mut reason = if is_neighbour { Reason::NoBarrier } else { Reason::NoHandOver };
        if is_neighbour && event.time.phase < wave.passed {
            let since = wave.knows.stores_since[(event.wave % (1 << context.turn.task.group_shift)) as usize];
            if old.kind() != Kind::Write || event.time < since || event.is_blurred {
                return Verdict::Ordered;
            }
            reason = Reason::InFlight(context.model.store_counter);
        }
        let new = self.visit.stamp.kind();
        let is_early_read = old.kind() == Kind::Agreed && new == Kind::Read && !self.may_follow_a_write(is_neighbour);
        let old = if is_early_read { old.with_kind(Kind::Write) } else { old };
        if old.kind().is_swap_with_plain(new) {
            context.excuse(Rule::SwapWithPlain);
            return Verdict::Harmless;
        } else if !old.kind().clashes_with(new, context.model.stores_are_marked && !is_neighbour) {
            return Verdict::Harmless;
        }
        self.clash(old, event, (place, bytes), reason)
    }

    /// A read of what several writes agree on is right if it is ordered after any one of them.
    #[inline(never)]
    fn may_follow_a_write(&self, is_neighbour: bool) -> bool {
        let Some(buffer) = self.visit.access.allocation else { return true };
        let own = &self.group.waves[self.visit.index];
        let has_passed_barrier = own.passed > 0 && !is_neighbour;
        let mut waves = self.group.waves.iter();
        own.buffers_written.may_hold(buffer)
            || !own.seen.is_empty()
            || has_passed_barrier && waves.any(|wave| wave.buffers_written.may_hold(buffer))
    }

    /// The two conflict, and neither a barrier nor the order of tasks lies between them.
    #[inline(never)]
    fn clash(&mut self, old: Stamp, event: Event, (place, bytes): (u64, u64), mut reason: Reason) -> Verdict {
        let Visit { context, access, .. } = *self.visit;
        let wave = &self.group.waves[self.visit.index];
        let Some(maker) = self.races.makers.of(context, old.wide()) else { return Verdict::Ordered };
        let is_own_task = Arc::ptr_eq(&maker.task, &context.turn.task);
        let is_neighbour = context.is_neighbour(event.wave, wave.id());
        let is_host_visible = access.allocation.is_some_and(|memory| memory.is_host_visible());
        let needs_fresh_cache = self.visit.stamp.kind() == Kind::Read && !is_neighbour;
        match maker.task.handed(event, old.kind(), &wave.seen, !is_host_visible) {
            // The groups of a runtime's kernel may overlap at their edges.
            _ if is_own_task && context.is_transfer => return Verdict::Harmless,
            Handed::No if !is_own_task => reason = Reason::NoEvent,
            Handed::No => {}
            Handed::InFlight if !is_neighbour || context.model.barrier_needs_stores => reason = Reason::NoRelease,
            _ if context.compiler == Compiler::Gcc && !is_neighbour => {
                context.excuse(Rule::GccFences);
                return Verdict::Ordered;
            }
            _ if needs_fresh_cache && !wave.knows.has_invalidated => reason = Reason::NoAcquire,
            _ => return Verdict::Ordered,
        }
        // A copy can be how the host raises a flag, or looks at one.
        let is_flag_of_host = maker.task.is_transfer() && self.visit.stamp.kind().may_be_flag()
            || context.is_transfer
                && (old.kind().may_be_flag() || self.visit.stamp.kind().is_read() && old.kind().is_atomic());
        if is_flag_of_host || wave.talks_to_host && is_host_visible {
            context.excuse(Rule::HostOrders);
            return Verdict::Harmless;
        }
        let earlier = Earlier::by(old, maker.clone(), place, bytes);
        let stores_are_marked = context.model.stores_are_marked && !is_neighbour;
        let verdict = self.races.judge(self.visit, &mut self.group.unused_reads, &earlier, reason, stores_are_marked);
        self.group.has_raced |= verdict == Verdict::Race;
        verdict
    }
}

impl Races {
    pub(super) fn global_access(
        &mut self,
        visit: &mut Visit,
        group: &mut GroupState,
        runs: &Runs,
        allocation: &Arc<Allocation>,
    ) {
        let context = visit.context;
        let kind = visit.stamp.kind();
        let wave = &mut group.waves[visit.index];
        wave.talks_to_host |= visit.synchronises && allocation.is_host_visible();
        wave.has_touched_global = true;
        let is_tracked = wave.clock.number != 0 && is_checked(allocation) && context.checks.has(Check::Races);
        let Some(shadow) = is_tracked.then(|| context.ledger.shadow(allocation)).flatten() else { return };
        if kind.is_read() {
            group.buffers_read.add(allocation);
        } else {
            self.before_write(visit, group, runs, allocation);
        }
        // An atomic's own stamp is about to displace the one that it reads.
        let returns = visit.access.destination != Operand::None;
        let flags = if visit.synchronises && returns {
            self.read_flags(context, group, visit.index, allocation, &runs.runs)
        } else {
            Flags::NONE
        };
        let may_change_nothing =
            context.dispatch.group_count() > 1 && !context.is_transfer && !context.checks.has(Check::HarmlessRaces);
        let unchanged = match kind == Kind::Write && may_change_nothing {
            true => unchanged::lanes(visit, allocation, shadow, group),
            false => 0,
        };
        if unchanged == 0 {
            self.stamp_runs(visit, group, shadow, runs);
        } else {
            self.stamp_in_two(visit, group, shadow, unchanged);
        }
        if !self.doubts.is_empty() {
            group.has_raced |= self.settle_doubts(visit, &mut group.unused_reads);
        }
        if visit.synchronises && returns {
            let flags = self.unfinished.take().map_or(flags, |part| part.flags.with(flags));
            let (allocation, runs) = (allocation.clone(), runs.runs.clone());
            self.unfinished =
                Some(Unfinished { group: visit.at.group.slot, index: visit.index, allocation, runs, flags });
        }
    }

    /// Any store or atomic may be a flag, which hands over what the wave has done so far.
    #[inline]
    fn before_write(&mut self, visit: &Visit, group: &mut GroupState, runs: &Runs, allocation: &Allocation) {
        let Visit { context, flight, index, .. } = *visit;
        let kind = visit.stamp.kind();
        let looks_like_flag = kind.is_atomic() || runs.is_one_word();
        if looks_like_flag && group.waves[index].clock.is_short_of_ticks() {
            group.waves[index].start_segment(context);
        }
        // `free` hands a block on to its next owner, although on RDNA it does not wait for the stores to it.
        let frees = kind.is_atomic() && group.waves[index].stores.is_some() && self.is_in_allocator(visit);
        if frees {
            context.excuse(Rule::DeviceHeap);
        }
        group.settle_stores(&context.model, index, flight, frees);
        let dirty_phase = if context.model.has_split_l2 { group.dirty_phase } else { u32::MAX };
        let wave = &mut group.waves[index];
        let may_be_atomic = kind != Kind::Write || !context.model.stores_are_marked;
        // Flags that share a word displace each other's stamps, so a reader might not find this one's.
        let is_narrow_flag = looks_like_flag && may_be_atomic && visit.access.bytes < 4;
        if kind.is_atomic() || is_narrow_flag {
            let offer = Offer { dirty_phase, ..wave.offer(context, index) };
            wave.release(context, offer, Flags::in_runs(allocation, &runs.runs));
        } else if looks_like_flag && may_be_atomic && wave.passed > 0 {
            // A store is a release only once it is read as a flag, but by then nothing shows what it left behind.
            let offer = Offer { dirty_phase, ..wave.offer(context, index) };
            if offer.leaves_stores_behind() {
                wave.release(context, offer, Flags::NONE);
            }
        }
        if !wave.seen.is_empty() {
            wave.pass_on(context, Flags::in_runs(allocation, &runs.runs));
        }
        if kind == Kind::Write {
            let since = wave.stores.map_or(wave.clock.now(), |(_, since)| since);
            wave.stores = Some((flight.newest(context.model.store_counter), since));
            wave.has_dirty_lines |= context.model.has_split_l2 && !allocation.is_host_visible();
        }
        if kind.is_store() {
            wave.buffers_written.add(allocation);
            self.own_store.open(context);
        }
        wave.lds_before_flag = group.lds.ticket(flight.newest(Counter::Lds));
    }

    fn is_in_allocator(&mut self, visit: &Visit) -> bool {
        let ask = || super::intent::is_in_allocator(visit.context, visit.at.site.pc);
        *self.sites[visit.at.site.id].is_in_allocator.get_or_insert_with(ask)
    }

    /// Compares the access with the stamps on its bytes, and leaves its own.
    #[inline(always)]
    fn stamp_runs(&mut self, visit: &mut Visit, group: &mut GroupState, shadow: &Shadow, runs: &Runs) {
        let turn = &visit.context.turn;
        let clock = group.waves[visit.index].clock;
        let site = StampedSite { pc: visit.at.site.pc, changes_nothing: visit.changes_nothing };
        let number = &mut self.sites[visit.at.site.id].numbers[usize::from(site.changes_nothing)];
        let number = *number.get_or_insert_with(|| turn.task.site_number(site));
        let stamp = Stamp::new(clock.number, clock.offset, number, visit.stamp.kind());
        visit.stamp = stamp;
        let mut meeting = Meeting { races: self, visit, group, last: (Stamp(0), Verdict::Ordered) };
        touch(shadow, &runs.runs, stamp, turn, &mut meeting);
    }

    /// Stamps a store's `unchanged` lanes and its others apart.
    #[inline(never)]
    fn stamp_in_two(&mut self, visit: &Visit, group: &mut GroupState, shadow: &Shadow, unchanged: u64) {
        let mut runs = Runs::default();
        for (lanes, changes_nothing) in [(unchanged, true), (visit.access.lanes & !unchanged, false)] {
            if lanes != 0 {
                let access = Access { lanes, shape: wavetrap_machine::Shape::General, ..*visit.access };
                runs.split(&access);
                self.stamp_runs(&mut Visit { access: &access, changes_nothing, ..*visit }, group, shadow, &runs);
            }
        }
    }

    /// Enters the releases of the writes whose value a wave may read here. Gives the flags that hold such a write.
    fn read_flags(
        &mut self,
        context: &Context,
        group: &GroupState,
        index: usize,
        allocation: &Allocation,
        runs: &[Run],
    ) -> Flags {
        let Some(shadow) = Shadow::of(allocation) else { return Flags::NONE };
        let own = group.waves[index].id();
        let all_flags = Flags::in_runs(allocation, runs);
        let mut has_seen_flag = false;
        let mut last = Stamp(0);
        for address in words_of(runs) {
            for flag in last_writes(shadow, address).into_iter().filter(|flag| flag.wide() >= context.turn.floor) {
                let Some(event) = self.makers.event(context, flag) else { continue };
                // Its own atomic has built on those of others, and its own byte may have displaced theirs.
                has_seen_flag |= event.wave != own || flag.kind().is_atomic() || flag.bytes() != WHOLE_WORD;
                if event.wave == own {
                    continue;
                }
                let shares_cache = context.is_neighbour(event.wave, own) && !context.model.barrier_needs_stores;
                let is_local = shares_cache || context.compiler == Compiler::Gcc;
                // An atomic has entered its release itself.
                let is_new = std::mem::replace(&mut last, flag) != flag && (flag.kind().is_store() || shares_cache);
                if let Some(maker) = is_new.then(|| self.makers.of(context, flag.wide())).flatten() {
                    let offer = Offer::at(event.time, is_local || event.is_blurred);
                    context.ledger.flags.release(&maker.task, event.wave, offer, all_flags);
                }
            }
        }
        if has_seen_flag { all_flags } else { Flags::NONE }
    }

    #[inline(always)]
    pub fn has_work_after_instruction(&self) -> bool {
        self.own_store.is_open() || self.unfinished.is_some()
    }

    /// Another worker may have raised a flag between the announcement of an atomic and its effect.
    pub fn finish_instruction<'a>(&mut self, context: &Context, group: impl FnOnce(usize) -> &'a mut GroupState) {
        self.own_store.close();
        let Some(atomic) = self.unfinished.take() else { return };
        let group = group(atomic.group);
        let flags = atomic.flags.with(self.read_flags(context, group, atomic.index, &atomic.allocation, &atomic.runs));
        if flags != Flags::NONE {
            if let Some(shadow) = Shadow::of(&atomic.allocation) {
                let own = group.waves[atomic.index].clock.number;
                words_of(&atomic.runs).for_each(|word| mark_as_flag(shadow, word, own, context.turn.floor));
            }
            context.ledger.flags.acquire(flags, &mut group.waves[atomic.index].seen);
            group.acquire_lds_through_global(atomic.index);
        }
    }
}
