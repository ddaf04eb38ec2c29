//! Races in global memory, whose stamps all workers share.
//!
//! An access that covers a line stamps the line; others stamp their words. Old stamps are not all removed, since each
//! is a true access: if it is unordered with a new one, that is a race.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::{Duration, Instant};

use wavetrap_code::Compiler;
use wavetrap_emulator::{Access, Allocation};
use wavetrap_isa::Operand;
use wavetrap_isa::op::Counter;
use wavetrap_model::Related;

use super::order::{Handed, Ledger, Offer, StampedSite, Turn};
use super::report::{Earlier, Reason, Verdict, report_copy};
use super::stamp::{Kind, Stamp, Time, UNKNOWN_SITE};
use super::unused::UnusedReads;
use super::{GroupState, Races, Visit, WaveState, is_checked, unchanged};
use crate::runs::{Run, Runs};
use crate::shadow::{LINE, Shadow, WORDS_IN_LINE};
use crate::{Check, Context, Findings, Rule, locked};

/// The stamps of a word, and the bits of a line's flags.
const WRITE: usize = 0;
const READ: usize = 1;
const UPDATE: usize = 2;

/// Odd while a worker has stamped a store that has not yet reached memory.
#[derive(Default)]
#[repr(align(128))]
pub struct Storing(AtomicU64);

pub struct Unfinished {
    group: usize,
    index: usize,
    allocation: Arc<Allocation>,
    runs: Vec<Run>,
    has_seen_flag: bool,
    returns: bool,
}

#[inline(always)]
fn load(cell: &AtomicU64) -> Stamp {
    Stamp(cell.load(Acquire))
}

/// Meets the stamps on the bytes of `run`, and leaves `stamp` there. `meet` gets each old stamp from `floor` on, with
/// the range that it stands for, and says whether it is ordered, and whether `stamp` repeats it.
#[inline(always)]
fn touch(shadow: &Shadow, run: &Run, stamp: Stamp, floor: u32, mut meet: impl FnMut(Stamp, u64, u64) -> Verdict) {
    let (kind, (start, end)) = (stamp.kind(), (run.start - shadow.origin, run.end - shadow.origin));
    let own = if kind.is_read() {
        READ
    } else if kind.is_atomic() {
        UPDATE
    } else {
        WRITE
    };
    let mut meet = |old: Stamp, new: Stamp, offset: u64, bytes: u64| {
        let is_open = old.wide() >= floor && old.wide() != new.wide() && old.bytes() & new.bytes() != 0;
        if is_open { meet(old, shadow.origin + offset, bytes) } else { Verdict::Ordered }
    };
    for line in (start / LINE) as usize..end.div_ceil(LINE) as usize {
        let (whole, flags) = (&shadow.line_stamps()[line], &shadow.line_flags()[line]);
        let (first, in_use) = (line as u64 * LINE, flags.load(Relaxed));
        let (low, high) = (start.max(first), end.min(first + LINE));
        let is_whole = high - low == LINE && own != UPDATE && in_use & 1 << WRITE == 0;
        let (line_write, line_read) = (load(&whole[WRITE]), load(&whole[READ]));
        let agrees = is_whole && meet(line_write, stamp, first, LINE) == Verdict::Agrees;
        if is_whole && own == WRITE {
            if !agrees {
                meet(line_read, stamp, first, LINE);
            }
            whole[WRITE].store(if agrees { stamp.with_kind(Kind::Agreed) } else { stamp }.0, Release);
        } else if is_whole && meet(line_read, stamp, first, LINE) == Verdict::Ordered {
            // The first of several unordered readers stays, so that data which all groups read is not written to.
            whole[READ].store(stamp.0, Relaxed);
        }
        if agrees || is_whole && in_use & !(u8::from(own == READ) << READ) == 0 {
            continue;
        }
        if !is_whole && in_use & 1 << own == 0 {
            flags.fetch_or(1 << own, SeqCst);
        }
        for word in (low / 4) as usize..high.div_ceil(4) as usize {
            let (offset, cell) = (4 * word as u64, |which: usize| &shadow.word_stamps(which)[word]);
            let old = |which: usize| if in_use & 1 << which != 0 { load(cell(which)) } else { Stamp(0) };
            let (new, write) = (stamp.clipped(offset, start, end), old(WRITE));
            let last_write = if write.0 != 0 || is_whole { write } else { line_write };
            if meet(last_write, new, offset, 4) == Verdict::Agrees {
                cell(WRITE).store(new.with_kind(Kind::Agreed).0, Release);
                continue;
            }
            meet(if own == UPDATE { Stamp(cell(UPDATE).swap(new.0, SeqCst)) } else { old(UPDATE) }, new, offset, 4);
            let (read, is_read) = (old(READ), own == READ);
            let is_replaceable = (is_read && is_whole) || meet(read, new, offset, 4) == Verdict::Ordered;
            if !is_whole && !is_read {
                meet(line_read, new, offset, 4);
            }
            if !is_whole && (own == WRITE || is_read && is_replaceable) {
                cell(own).store(new.merged(if is_read { read } else { write }).0, Release);
            }
        }
    }
}

/// The cell with the last write of a word, and the word's last update.
fn writes_of(shadow: &Shadow, address: u64) -> (&AtomicU64, Stamp) {
    let word = ((address - shadow.origin) / 4) as usize;
    let in_use = shadow.line_flags()[word / WORDS_IN_LINE].load(SeqCst);
    let own = Some(&shadow.word_stamps(WRITE)[word]).filter(|cell| in_use & 1 << WRITE != 0 && load(cell).0 != 0);
    let update = if in_use & 1 << UPDATE != 0 { load(&shadow.word_stamps(UPDATE)[word]) } else { Stamp(0) };
    (own.unwrap_or(&shadow.line_stamps()[word / WORDS_IN_LINE][WRITE]), update)
}

/// Whether no store that may still be unordered has changed these bytes.
pub(super) fn is_first_change(context: &Context, shadow: &Shadow, address: u64, bytes: u8) -> bool {
    let is_harmless = |stamp: Stamp| {
        let task =
            (stamp.wide() >= context.turn.floor).then(|| context.ledger.unordered_task(&context.turn, stamp.wide()));
        task.flatten().is_none_or(|task| task.site(stamp.site()).is_some_and(|site| site.changes_nothing))
    };
    (address & !3..address + u64::from(bytes)).step_by(4).all(|word| is_harmless(load(writes_of(shadow, word).0)))
}

pub fn forget(shadow: &Shadow) {
    for (line, flags) in shadow.line_flags().iter().enumerate() {
        let in_use = flags.load(Relaxed);
        let words = (0..3).filter(|which| in_use & 1 << which != 0);
        let words = words.flat_map(|which| &shadow.word_stamps(which)[line * WORDS_IN_LINE..][..WORDS_IN_LINE]);
        words
            .chain(&shadow.line_stamps()[line])
            .filter(|cell| load(cell).0 != 0)
            .for_each(|cell| cell.store(0, Relaxed));
    }
}

/// The last store and the last atomic of this dispatch, or of one beside it, at an address.
pub fn last_writer(context: &Context, allocation: &Allocation, address: u64) -> Vec<Related> {
    let Some((write, update)) = Shadow::of(allocation).map(|shadow| writes_of(shadow, address)) else {
        return Vec::new();
    };
    let describe = |stamp: Stamp| {
        let task = context.ledger.unordered_task(&context.turn, stamp.wide())?;
        Some(Earlier::in_task(stamp, task, address, 4).as_last_writer(context))
    };
    [load(write), update].into_iter().filter_map(describe).collect()
}

/// Checks one side of a copy or a fill.
pub fn copy(findings: &Findings, ledger: &Ledger, turn: &Turn, allocation: &Arc<Allocation>, run: Run, writes: bool) {
    let is_tracked = is_checked(allocation) && !turn.task.waves.is_empty();
    let Some(shadow) = is_tracked.then(|| ledger.shadow(allocation)).flatten() else { return };
    let stamp = Stamp::new(turn.task.waves.start, 0, UNKNOWN_SITE, if writes { Kind::Write } else { Kind::Read });
    let mut last_site = None;
    touch(shadow, &run, stamp, turn.floor, |old, place, bytes| {
        // Marked accesses may be how the kernel talks to the host.
        let clashes = matches!(old.kind(), Kind::Write) || writes && old.kind() == Kind::Read;
        if clashes && last_site.replace(old.site()) != Some(old.site()) {
            let task = ledger.unordered_task(turn, old.wide());
            task.into_iter().for_each(|task| report_copy(findings, &Earlier::in_task(old, task, place, bytes), writes));
        }
        Verdict::Ordered
    });
}

impl WaveState {
    /// With the stores that are in flight from before a barrier: its own, and those that the barrier needed.
    #[inline]
    fn offer(&self, context: &Context, index: usize) -> Offer {
        let offer = Offer::at(self.time, context.compiler == Compiler::Gcc);
        if self.passed == 0 || self.released >= Some((offer.time, offer.is_local)) {
            return offer;
        }
        let mut since = self.knows.stores_since;
        since[index] = self.stores.map_or(Time::NEVER, |(_, since)| since);
        let storing = || since.iter().enumerate().filter(|(_, since)| since.phase() < self.time.phase());
        let storing_waves = storing().fold(0, |waves, (wave, _)| waves | 1 << wave);
        Offer { storing_waves, stores_since: storing().map(|(_, &since)| since).max().unwrap_or(Time::NEVER), ..offer }
    }

    pub(super) fn release(&mut self, context: &Context, offer: Offer) {
        if self.number != 0 && self.released < Some((offer.time, offer.is_local)) {
            context.ledger.release(&context.turn.task, self.number, offer);
            self.released = Some((offer.time, offer.is_local));
        }
    }

    /// Takes note of the writes whose value an atomic may read. Gives whether one is another wave's.
    fn read_flags(&self, context: &Context, shadow: &Shadow, runs: &[Run]) -> bool {
        let (mut has_seen_flag, mut last) = (false, Stamp(0));
        for address in runs.iter().flat_map(|run| (run.start & !3..run.end).step_by(4)) {
            let (cell, update) = writes_of(shadow, address);
            for flag in [load(cell), update] {
                if flag.wide() < context.turn.floor || flag.wide() == self.number {
                    continue;
                }
                if flag.kind().is_store() && flag.kind() != Kind::Flag {
                    let _ = cell.compare_exchange(flag.0, flag.with_kind(Kind::Flag).0, SeqCst, Relaxed);
                }
                if std::mem::replace(&mut last, flag) != flag
                    && let Some(task) = context.ledger.unordered_task(&context.turn, flag.wide())
                {
                    let is_local = context.is_neighbour(flag.wide(), self.number) || context.compiler == Compiler::Gcc;
                    context.ledger.release(&task, flag.wide(), Offer::at(Time(flag.narrow()), is_local));
                    has_seen_flag = true;
                }
            }
        }
        has_seen_flag
    }
}

impl Context {
    #[inline(always)]
    fn is_neighbour(&self, wave: u32, own: u32) -> bool {
        (wave ^ own) >> self.turn.task.group_shift == 0
    }

    /// Waits until the stores that other workers have stamped are in memory, so that values can be compared.
    pub(super) fn await_stores(&self, own: Option<&Arc<Storing>>) {
        let (others, start) = (locked(&self.storing).clone(), Instant::now());
        for other in others.iter().filter(|other| own.is_none_or(|own| !Arc::ptr_eq(own, other))) {
            let count = other.0.load(Acquire);
            while count % 2 == 1 && other.0.load(Acquire) == count && start.elapsed() < Duration::from_millis(500) {
                std::thread::yield_now();
            }
        }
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
        let (context, kind, wave) = (visit.context, visit.stamp.kind(), &mut group.waves[visit.index]);
        wave.talks_to_host |= visit.synchronises && allocation.is_host_visible();
        let is_tracked = wave.number != 0 && is_checked(allocation) && context.checks.has(Check::Races);
        let Some(shadow) = is_tracked.then(|| context.ledger.shadow(allocation)).flatten() else { return };
        let counter = context.model.store_counter;
        // `free` hands a block on to its next owner, although on RDNA it does not wait for the stores to it.
        let mut frees = || {
            let ask = || super::intent::is_in_allocator(context, visit.at.site.pc);
            let frees = kind.is_atomic() && *self.sites[visit.at.site.id].is_in_allocator.get_or_insert_with(ask);
            if frees {
                context.excuse(Rule::DeviceHeap);
            }
            frees
        };
        if !kind.is_read()
            && !wave.has_dirty_lines
            && wave.stores.take_if(|(ticket, _)| *ticket <= visit.flight.settled(counter) || frees()).is_some()
        {
            wave.time = wave.time.next_tick();
        }
        if kind == Kind::Write {
            wave.stores = Some((visit.flight.newest(counter), wave.stores.map_or(wave.time, |(_, since)| since)));
            wave.has_dirty_lines |= context.model.has_split_l2 && !allocation.is_host_visible();
        } else if kind.is_atomic() || kind == Kind::MarkedWrite && runs.is_one_word() {
            let dirty_phase = if context.model.has_split_l2 { group.dirty_phase as u16 } else { u16::MAX };
            let offer = Offer { dirty_phase, ..wave.offer(context, visit.index) };
            // A store is a release only once it is read as a flag, but by then nothing shows what it left behind.
            if kind.is_atomic() || offer.stores_since.phase().min(dirty_phase.into()) < wave.time.phase() {
                wave.release(context, offer);
            }
        }
        if !kind.is_read() {
            wave.lds_before_flag = group.lds.ticket(visit.flight.newest(Counter::Lds));
        }
        wave.has_touched_global = true;
        if kind.is_store() {
            self.mark_storing(context, true);
        } else {
            group.buffers_read.add(allocation);
        }
        if kind == Kind::Write && context.dispatch.group_count() > 1 && !context.checks.has(Check::HarmlessRaces) {
            let unchanged = unchanged::lanes(visit, allocation, shadow, group.buffers_read);
            if unchanged != 0 {
                return self.stamp_in_two(visit, group, shadow, unchanged);
            }
        }
        let mut has_seen_flag = self.stamp_runs(visit, group, shadow, runs);
        if visit.synchronises {
            has_seen_flag |= group.waves[visit.index].read_flags(context, shadow, &runs.runs);
            let (group, index, returns) = (visit.at.group.slot, visit.index, visit.access.destination != Operand::None);
            let (allocation, runs) = (allocation.clone(), runs.runs.clone());
            let has_seen_flag = has_seen_flag || self.unfinished.as_ref().is_some_and(|part| part.has_seen_flag);
            self.unfinished = Some(Unfinished { group, index, allocation, runs, has_seen_flag, returns });
        }
    }

    /// Compares the access with the stamps on its bytes, and leaves its own. Gives whether it met an atomic.
    #[inline(always)]
    fn stamp_runs(&mut self, visit: &mut Visit, group: &mut GroupState, shadow: &Shadow, runs: &Runs) -> bool {
        let context = visit.context;
        let wave = &group.waves[visit.index];
        let site = StampedSite { pc: visit.at.site.pc, changes_nothing: visit.changes_nothing };
        let number = &mut self.sites[visit.at.site.id].numbers[usize::from(site.changes_nothing)];
        let number = *number.get_or_insert_with(|| context.turn.task.site_number(site));
        visit.stamp = Stamp::new(wave.number, wave.time.0, number, visit.stamp.kind());
        let mut has_seen_flag = false;
        // Neighbouring words mostly hold the same stamp.
        let mut last = (Stamp(0), Verdict::Ordered);
        for run in &runs.runs {
            touch(shadow, run, visit.stamp, context.turn.floor, |old, place, bytes| {
                if old != last.0 || last.1 == Verdict::Agrees {
                    last = (old, self.global_pair(visit, (wave, &mut group.unused_reads), old, place, bytes));
                    has_seen_flag |= old.kind().is_atomic();
                    group.has_raced |= last.1 == Verdict::Race;
                }
                last.1
            });
        }
        has_seen_flag
    }

    /// Stamps a store's `unchanged` lanes and its others apart.
    #[inline(never)]
    fn stamp_in_two(&mut self, visit: &Visit, group: &mut GroupState, shadow: &Shadow, unchanged: u64) {
        let mut runs = Runs::default();
        for (lanes, changes_nothing) in [(unchanged, true), (visit.access.lanes & !unchanged, false)] {
            if lanes != 0 {
                let access = Access { lanes, ..*visit.access };
                runs.split(&access);
                self.stamp_runs(&mut Visit { access: &access, changes_nothing, ..*visit }, group, shadow, &runs);
            }
        }
    }

    #[inline(always)]
    fn global_pair(
        &mut self,
        visit: &mut Visit,
        (wave, unused): (&WaveState, &mut UnusedReads),
        old: Stamp,
        place: u64,
        bytes: u64,
    ) -> Verdict {
        let (context, time) = (visit.context, Time(old.narrow()));
        let is_neighbour = context.is_neighbour(old.wide(), wave.number);
        let mut reason = if is_neighbour { Reason::NoBarrier } else { Reason::NoHandOver };
        if is_neighbour && (time.phase() < wave.passed || time.phase() == Time::LAST_PHASE) {
            let since = wave.knows.stores_since[(old.wide() % (1 << context.turn.task.group_shift)) as usize];
            if old.kind() != Kind::Write || time < since || time.has_stopped() || time.phase() == Time::LAST_PHASE {
                return Verdict::Ordered;
            }
            reason = Reason::InFlight(context.model.store_counter);
        }
        let is_swap_with_plain = old.kind().is_swap_with_plain(visit.stamp.kind());
        if is_swap_with_plain {
            context.excuse(Rule::SwapWithPlain);
        }
        let stores_are_marked = context.model.stores_are_marked && !is_neighbour;
        if is_swap_with_plain || !old.kind().clashes_with(visit.stamp.kind(), stores_are_marked) {
            let is_old = !context.turn.task.waves.contains(&old.wide()) && old.kind().is_read();
            return if is_old && context.ledger.unordered_task(&context.turn, old.wide()).is_none() {
                Verdict::Ordered
            } else {
                Verdict::Harmless
            };
        }
        self.global_clash(visit, (wave, unused), (old, place, bytes), reason)
    }

    #[inline(never)]
    fn global_clash(
        &mut self,
        visit: &mut Visit,
        (wave, unused): (&WaveState, &mut UnusedReads),
        (old, place, bytes): (Stamp, u64, u64),
        mut reason: Reason,
    ) -> Verdict {
        let context = visit.context;
        let Some(task) = context.ledger.unordered_task(&context.turn, old.wide()) else { return Verdict::Ordered };
        let is_neighbour = context.is_neighbour(old.wide(), wave.number);
        let needs_fresh_cache = visit.stamp.kind() == Kind::Read && !is_neighbour;
        let is_host_visible = visit.access.allocation.is_some_and(|memory| memory.is_host_visible());
        match if wave.knows.seen == 0 { Handed::No } else { task.handed(old, wave.knows.seen, !is_host_visible) } {
            Handed::No if !Arc::ptr_eq(&task, &context.turn.task) => reason = Reason::NoEvent,
            Handed::No => {}
            Handed::InFlight if !is_neighbour => reason = Reason::NoRelease,
            _ if context.compiler == Compiler::Gcc && !is_neighbour => {
                context.excuse(Rule::GccFences);
                return Verdict::Ordered;
            }
            _ if needs_fresh_cache && !wave.knows.has_invalidated => reason = Reason::NoAcquire,
            _ => return Verdict::Ordered,
        }
        let is_hosts = wave.talks_to_host && is_host_visible;
        // A copy can be how the host raises a flag.
        if is_hosts || task.dispatch.is_none() && visit.synchronises {
            context.excuse(Rule::HostOrders);
            return Verdict::Harmless;
        }
        let earlier = Earlier::in_task(old, task, place, bytes);
        self.judge(visit, unused, &earlier, reason, context.model.stores_are_marked && !is_neighbour)
    }

    pub(super) fn mark_storing(&mut self, context: &Context, is_storing: bool) {
        let storing = self.storing.get_or_insert_with(|| locked(&context.storing).push_mut(Arc::default()).clone());
        if std::mem::replace(&mut self.is_storing, is_storing) != is_storing {
            storing.0.store(storing.0.load(Relaxed) + 1, Release);
        }
    }

    #[inline(always)]
    pub fn has_work_after_instruction(&self) -> bool {
        self.is_storing || self.unfinished.is_some()
    }

    /// Another worker may have raised a flag between the announcement of an atomic and its effect.
    pub fn finish_instruction<'a>(&mut self, context: &Context, group: impl FnOnce(usize) -> &'a mut GroupState) {
        self.mark_storing(context, false);
        let Some(atomic) = self.unfinished.take() else { return };
        let group = group(atomic.group);
        let wave = &mut group.waves[atomic.index];
        let is_new =
            Shadow::of(&atomic.allocation).is_some_and(|shadow| wave.read_flags(context, shadow, &atomic.runs));
        if is_new || atomic.has_seen_flag {
            wave.unread = context.ledger.horizon();
        }
        if atomic.returns {
            wave.knows.seen = wave.knows.seen.max(wave.unread);
            if is_new || atomic.has_seen_flag {
                group.acquire_lds_through_global(atomic.index);
            }
        }
    }
}
