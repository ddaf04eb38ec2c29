//! An access to LDS, from its announcement to its stamps, and hand-overs through LDS.
//!
//! A stamp is *open* if its ticket is newer than what the wave knows of its channel. A barrier makes known only the
//! tickets that their wave had waited for.

use std::ops::Range;

use wavetrap_code::Compiler;
use wavetrap_isa::Operand;
use wavetrap_machine::{Access, At, Group};
use wavetrap_model::Related;

use super::group::{GroupState, WaveState};
use super::handover::Offer;
use super::lds_cells::{COUNTERS, Cell, Lanes, LdsCells, channel_of};
use super::lds_deferred::Known;
use super::pair::{Earlier, Pair, Reason};
use super::stamp::{Kind, Stamp, UNKNOWN_SITE, Verdict};
use super::{Inspector, MOST_WAVES, Races, Visit, Worker, report};
use crate::flag_classes::Flags;
use crate::flight::Flight;
use crate::policy::Rule;
use crate::runs::{Runs, is_surely_spread, loads_to_lds};

const OUT_OF_TICKETS: &str = "a wave made more than 67 million accesses to LDS, and the race check followed no more";

/// Stands among the reported instructions for the wave's own loads to LDS.
const OWN_LOAD: u64 = u64::MAX;

/// A copy of what is [`Known`], which a word's stamps index with no branch.
struct KnownTickets([u32; 2 * MOST_WAVES]);

impl KnownTickets {
    fn of(known: Known) -> KnownTickets {
        let mut tickets = [u32::MAX; _];
        tickets[..known.tickets.len()].copy_from_slice(known.tickets);
        tickets[known.channel] = u32::MAX;
        tickets[known.channel & !1] = u32::MAX;
        KnownTickets(tickets)
    }

    #[inline(always)]
    fn is_open(&self, old: Stamp) -> bool {
        old.ticket() > self.0[old.channel() % self.0.len()]
    }
}

/// For an access through this channel, when its work-group has released so many barriers.
#[inline(always)]
pub(super) fn known_to(wave: &WaveState, channel: usize, barriers: u32) -> Known<'_> {
    Known { tickets: &wave.knows.lds, channel, has_horizon: wave.passed == barriers }
}

impl Inspector {
    /// The guard: an access by an instruction that is known to touch several words can mostly be deferred.
    #[inline(always)]
    pub(super) fn passes_lds_access(
        &mut self,
        check: &Races,
        group: &mut GroupState,
        at: At,
        access: &Access,
        kind: Kind,
        flight: &Flight,
    ) -> bool {
        let Some(site) = self.sites.get(at.site.id).filter(|site| site.has_moved) else { return false };
        let Some(number) = site.lds_number else { return false };
        // A read of one word may be gated off, and a write may give a held read a use.
        let is_plain = if kind.is_read() { is_surely_spread(access) } else { !group.unused_reads.holds_any() };
        if !is_plain || matches!(kind, Kind::MarkedRead | Kind::MarkedWrite) {
            return false;
        }
        let index = at.wave.id.index as usize;
        group.catch_up(index);
        if !kind.is_read() {
            group.unused_reads.note_write(&check.context, at);
        }
        let stamp = group.stamp_for_lds(check, at, number, kind, flight);
        stamp.ticket() != group.lds.base && group.defer_lds(index, stamp, access, Lanes::NotCompared)
    }

    pub(super) fn lds_access(&mut self, visit: &mut Visit, group: &mut GroupState, runs: &Runs) {
        let Visit { at, access, flight, index, .. } = *visit;
        let kind = visit.stamp.kind();
        let site = *self.sites[at.site.id].lds_number.get_or_insert_with(|| {
            self.lds_sites.push(at.site.pc);
            self.lds_sites.len() - 1
        });
        visit.stamp = group.stamp_for_lds(visit.check, at, site, kind, flight);
        let ticket = visit.stamp.ticket();
        if ticket == group.lds.base {
            visit.context.findings.gap(OUT_OF_TICKETS);
        }
        if group.defer_lds(index, visit.stamp, access, Lanes::Compared) {
            return;
        } else if visit.is_trial {
            self.has_met_unordered = true;
            return;
        }
        let replaces_words = kind.is_store() && runs.runs.iter().all(|run| (run.start | run.end).is_multiple_of(4));
        let known = known_to(&group.waves[index], visit.stamp.channel(), group.lds.barriers);
        group.lds.prepare(visit.stamp, replaces_words, known);
        let known = KnownTickets::of(known);
        let flag_writers = self.stamp_lds(visit, group, &known, runs);
        if kind.is_atomic() && !visit.is_at_barrier {
            group.offer_through_lds(index, ticket);
        }
        if flag_writers != 0 && access.destination != Operand::None {
            group.acquire_through_lds(visit.check, index, flag_writers);
        }
    }

    /// Gives a bit for each wave whose flag the access has read.
    #[inline(always)]
    fn stamp_lds(&mut self, visit: &mut Visit, group: &mut GroupState, known: &KnownTickets, runs: &Runs) -> u32 {
        let returns = visit.access.destination != Operand::None;
        let mut flag_writers = 0;
        for run in &runs.runs {
            let mut words = (run.start / 4) as usize..run.end.div_ceil(4) as usize;
            if (run.start | run.end).is_multiple_of(4) {
                words.start += stamp_while_settled(&mut group.lds, words.clone(), visit.stamp, known, returns);
            }
            for word in words {
                let stamp = visit.stamp.clipped(4 * word as u64, run.start, run.end);
                flag_writers |= self.stamp_lds_word(visit, group, known, word, stamp);
            }
        }
        flag_writers
    }

    #[inline(always)]
    fn stamp_lds_word(
        &mut self,
        visit: &mut Visit,
        group: &mut GroupState,
        known: &KnownTickets,
        word: usize,
        mut stamp: Stamp,
    ) -> u32 {
        let Cell { write, read, spare } = group.lds.words[word];
        let is_read = stamp.kind().is_read();
        let mut flag_writers = 0;
        for old in [write, spare, read] {
            if !known.is_open(old) || old.bytes() & stamp.bytes() == 0 || is_read && old.kind().is_read() {
                continue;
            } else if self.compare_in_lds(visit, group, old, word) == Verdict::Agrees {
                stamp = stamp.with_kind(Kind::Agreed);
                break;
            } else if visit.synchronises && !old.kind().is_read() && !(visit.is_at_barrier && old.kind().is_atomic()) {
                flag_writers |= 1 << (old.channel() / 2);
                group.read_lds_flag(visit.index, old, word);
            }
        }
        // The wave's own atomic has built on those of other waves, so reading it back hands their data over too.
        if is_read && !visit.is_at_barrier && write.is_atomic_of(stamp.channel()) && write.ticket() > group.lds.base {
            let meant = self.meant(visit.check, Some(visit.at.site.pc), stamp.kind(), true);
            flag_writers |= u32::from(meant.kind == Kind::MarkedRead) << visit.index;
        }
        let cell = &mut group.lds.words[word];
        if is_read {
            cell.note_read(stamp, &group.lds.horizon)
        } else {
            cell.note_write(stamp)
        }
        flag_writers
    }

    fn earlier_in_lds(&self, group: &Group, stamp: Stamp, word: usize) -> Earlier {
        let pc = self.lds_sites.get(stamp.site()).filter(|_| stamp.site() != UNKNOWN_SITE).copied();
        let who = Some((group.id, stamp.channel() as u32 / 2));
        Earlier { pc, stamp, who, task: None, place: 4 * word as u64, bytes: 4, changes_nothing: false }
    }

    /// For an open stamp on the same bytes.
    #[inline(never)]
    fn compare_in_lds(&mut self, visit: &mut Visit, group: &mut GroupState, old: Stamp, word: usize) -> Verdict {
        let Visit { check, context, index, .. } = *visit;
        let new = visit.stamp.kind();
        let other = old.channel() / 2;
        let issued = &group.waves[index].knows.issued;
        // A read of what several writes agree on is right if its own wave has made one of them.
        let has_written = group.lds.writes[channel_of(index)] > issued[channel_of(index)].max(group.lds.base);
        let is_early_read = old.kind() == Kind::Agreed && new == Kind::Read && !has_written;
        let old = if is_early_read { old.with_kind(Kind::Write) } else { old };
        let earlier = self.earlier_in_lds(visit.at.group, old, word);
        if other == index {
            if check.serves_waits && !self.reported.contains(&OWN_LOAD) {
                self.reported.push(OWN_LOAD);
                self.flow = self.flow.max(report::pending_load(visit, &earlier, old.ticket() - group.lds.base));
            }
            return Verdict::Harmless;
        } else if !check.is_on || !old.kind().clashes_with(new, false) {
            return Verdict::Harmless;
        } else if old.kind().is_swap_with_plain(new) {
            context.excuse(Rule::SwapWithPlain);
            return Verdict::Harmless;
        } else if context.compiler == Compiler::Gcc && is_broadcast(visit, other, old) {
            context.excuse(Rule::GccBroadcast);
            return Verdict::Harmless;
        }
        let is_past_barrier = old.ticket() <= issued[old.channel()];
        if is_past_barrier && old.kind().is_read() && is_thrown_away(visit, group, other, earlier.pc) {
            return Verdict::Harmless;
        }
        let reason = if is_past_barrier { Reason::InFlight(COUNTERS[old.channel() % 2]) } else { Reason::NoBarrier };
        self.judge(
            visit,
            &mut group.unused_reads,
            Pair { earlier, reason, stores_are_marked: false, is_volatile: false },
        )
    }
}

impl Worker {
    /// The work-group's last store or atomic to a byte of its LDS. `None` also if the group is another worker's.
    pub fn last_lds_writer(&self, check: &Races, group: &Group, byte: u64) -> Option<Related> {
        let cells = &self.groups.get(group.slot).filter(|state| state.index == Some(group.index))?.lds;
        Some(
            self.inspector
                .earlier_in_lds(group, cells.last_write(byte)?, byte as usize / 4)
                .as_last_writer(&check.context),
        )
    }
}

/// Stamps whole words, up to the first that needs a closer look. Gives how many it has stamped.
#[inline(always)]
fn stamp_while_settled(
    lds: &mut LdsCells,
    words: Range<usize>,
    stamp: Stamp,
    known: &KnownTickets,
    returns: bool,
) -> usize {
    let cells = &mut lds.words[words];
    if stamp.kind().is_read() {
        let matters = |old: Stamp| known.is_open(old) && !old.kind().is_read();
        let is_settled = |cell: &&mut Cell| {
            !matters(cell.write) && !matters(cell.spare) && !cell.write.is_atomic_of(stamp.channel())
        };
        return cells.iter_mut().take_while(is_settled).fold(0, |count, cell| {
            cell.note_read(stamp, &lds.horizon);
            count + 1
        });
    }
    // An atomic that returns nothing neither races with another nor acquires from it.
    let ignores_atomics = stamp.kind().is_atomic() && !returns;
    let matters = |old: Stamp| known.is_open(old) & !(ignores_atomics & old.kind().is_atomic());
    let is_settled = |cell: &&mut Cell| !(matters(cell.write) | matters(cell.read) | matters(cell.spare));
    cells.iter_mut().take_while(is_settled).fold(0, |count, cell| {
        cell.note_write(stamp);
        count + 1
    })
}

impl GroupState {
    /// Brings the wave's state up to an access, and gives its stamp. Doing that twice changes nothing.
    #[inline(always)]
    fn stamp_for_lds(&mut self, check: &Races, at: At, site: usize, kind: Kind, flight: &Flight) -> Stamp {
        let index = at.wave.id.index as usize;
        if !kind.is_read() && self.waves[index].has_touched_global {
            self.settle_stores(&check.model, index, flight, false);
            self.waves[index].wrote_lds = self.waves[index].moment();
        }
        self.note_own_tickets(index, flight);
        let side = usize::from(!kind.is_read() && loads_to_lds(at));
        let ticket = self.lds.ticket(flight.newest(COUNTERS[side]));
        Stamp::new(ticket, (channel_of(index) + side) as u32, site, kind)
    }

    /// Gives false if the access needs a closer look.
    #[inline(always)]
    fn defer_lds(&mut self, index: usize, stamp: Stamp, access: &Access, lanes: Lanes) -> bool {
        let known = known_to(&self.waves[index], stamp.channel(), self.lds.barriers);
        let is_deferred = self.lds.defer(stamp, access, known, lanes);
        if is_deferred && stamp.kind().is_atomic() {
            self.offer_through_lds(index, stamp.ticket());
        }
        is_deferred
    }

    /// The wave has made an atomic, which may hand its earlier accesses over.
    #[inline(always)]
    fn offer_through_lds(&mut self, index: usize, ticket: u32) {
        self.lds.offered[index] = ticket;
        self.waves[index].offered = self.waves[index].wrote_lds;
    }

    /// Other waves learn from a wave's entries for its own channels, so those must not claim what is in flight.
    #[inline(always)]
    pub(super) fn note_own_tickets(&mut self, index: usize, flight: &Flight) {
        let complete = COUNTERS.map(|counter| self.lds.ticket(flight.settled(counter)));
        let own = &mut self.waves[index].knows.lds[channel_of(index)..][..2];
        // They seldom change, and a needless store would stall the wide loads that follow.
        if own[0] != complete[0] || own[1] != complete[1] {
            own.copy_from_slice(&complete);
        }
    }

    /// A store that an atomic reads turns out to be a flag, and orders all that its channel did before.
    fn read_lds_flag(&mut self, reader: usize, flag: Stamp, word: usize) {
        if flag.kind().is_store() {
            let Cell { write, spare, .. } = &mut self.lds.words[word];
            *(if *write == flag { write } else { spare }) = flag.with_kind(Kind::Flag);
            let known = &mut self.waves[reader].knows.lds[flag.channel()];
            *known = flag.ticket().max(*known);
        }
    }

    /// Orders a wave after those whose flags it has read, and after every wave's atomics, which may have passed them on.
    fn acquire_through_lds(&mut self, check: &Races, reader: usize, flag_writers: u32) {
        let mut knows = std::mem::take(&mut self.waves[reader].knows);
        for (index, wave) in self.waves.iter_mut().enumerate() {
            let channel = channel_of(index);
            let wrote_flag = flag_writers >> index & 1 != 0;
            if !wrote_flag && self.lds.offered[index] <= self.lds.base {
                continue;
            }
            // A wave knows of all its own operations, also of those that came after its flag. Those are not taken over.
            let up_to_flag = knows.lds[channel].max(self.lds.offered[index]);
            knows.join(&wave.knows);
            knows.lds[channel] = up_to_flag;
            if wrote_flag {
                wave.offered = wave.wrote_lds;
            }
            if wave.has_touched_global {
                wave.release(check, Offer::of(wave.offered, !check.model.barrier_needs_stores), Flags::ALL);
            }
        }
        self.waves[reader].knows = knows;
        check.tasks.flags.acquire(Flags::ALL, &mut self.waves[reader].seen);
    }

    /// The wave has seen a flag in global memory. Any global write of its neighbours may have led to that.
    pub(super) fn acquire_lds_through_global(&mut self, index: usize) {
        if self.lds.highest == self.lds.base {
            return;
        }
        let mut known = std::mem::take(&mut self.waves[index].knows.lds);
        for (other, wave) in self.waves.iter().enumerate().filter(|(_, wave)| wave.lds_before_flag != 0) {
            let own = known[channel_of(other)].max(wave.lds_before_flag);
            known.iter_mut().zip(&wave.knows.lds).for_each(|(known, &passed)| *known = passed.max(*known));
            known[channel_of(other)] = own;
        }
        self.waves[index].knows.lds = known;
    }
}

/// Whether the wave `reader` had no more use for a read that was still in flight at the barrier before this access.
/// A pipelined loop fetches the operands of a round that never comes.
fn is_thrown_away(visit: &Visit, group: &GroupState, reader: usize, read: Option<u64>) -> bool {
    let reader = &group.waves[reader];
    let barriers_ahead = reader.clock.now().phase.wrapping_sub(group.waves[visit.index].passed);
    let Some(read) = read.filter(|_| !visit.check.is_strict) else { return false };
    let Some(&barrier) = reader.barriers.get(barriers_ahead as usize) else { return false };
    visit.context.remember([read, barrier], move |context| {
        let Some(load) = context.place(read) else { return false };
        let barrier = load.function.index_of(barrier.wrapping_sub(load.program.base));
        barrier.is_some_and(|barrier| !load.function.may_still_read(load.index, barrier))
    })
}

/// In a loop that only the first OpenACC worker runs, GCC sends the others each condition through one byte, with one
/// barrier where it takes two. That is a race, but not one in the user's program, nor one that they could mend.
fn is_broadcast(visit: &Visit, old_wave: usize, old: Stamp) -> bool {
    let (reader, writer) = if old.kind().is_read() { (old_wave, visit.index) } else { (visit.index, old_wave) };
    let is_one_byte = visit.access.bytes == 1 && old.bytes().count_ones() == 1 && visit.access.lanes == 1;
    is_one_byte && writer == 0 && reader != 0 && old.kind().is_read() != visit.stamp.kind().is_read()
}
