//! Races in LDS, which one worker has to itself.
//!
//! A stamp holds its operation's ticket, and a barrier orders only the tickets that their wave had waited for.

use wavetrap_code::Compiler;
use wavetrap_isa::Operand;
use wavetrap_isa::op::{Counter, Op};
use wavetrap_machine::Group;
use wavetrap_model::Related;

use super::handover::{Flags, Offer};
use super::report::{Earlier, Reason, Verdict};
use super::stamp::{Kind, Stamp, UNKNOWN_SITE, WIDE_LIMIT};
use super::{GroupState, MOST_WAVES, Races, Visit};
use crate::runs::Runs;
use crate::{Check, Context, Rule, locked};

/// The counters of a wave's two ways into LDS: its own operations, and its loads to LDS.
pub const COUNTERS: [Counter; 2] = [Counter::Lds, Counter::VectorLoad];

const OUT_OF_TICKETS: &str = "a wave made more than 67 million accesses to LDS, and the race check followed no more";

#[derive(Clone, Copy, Default)]
struct Cell {
    /// The last store or atomic.
    write: Stamp,
    read: Stamp,
    /// The last one of those that was pushed aside and still says more: another wave's read, a store under an atomic,
    /// or a store to other bytes.
    spare: Stamp,
}

#[derive(Default)]
pub struct Cells {
    words: Vec<Cell>,
    /// Tickets go on from group to group, so that the cells need no clearing.
    pub base: u32,
    pub highest: u32,
    /// By maker: its newest write or update.
    writes: Vec<u32>,
    /// By wave: its newest atomic.
    offered: [u32; MOST_WAVES],
}

impl Cells {
    pub fn start(&mut self) -> u32 {
        if self.highest > WIDE_LIMIT / 2 {
            *self = Cells::default();
        }
        self.base = self.highest;
        self.writes.clear();
        self.base
    }

    /// Once the tickets are used up, all accesses get the one that is ordered before everything.
    #[inline(always)]
    pub fn ticket(&self, count: u32) -> u32 {
        if count < WIDE_LIMIT - self.base { self.base + count } else { self.base }
    }
}

impl Races {
    pub(super) fn lds_access(&mut self, visit: &mut Visit, group: &mut GroupState, runs: &Runs) {
        let (index, kind) = (visit.index, visit.stamp.kind());
        let side = usize::from(matches!(visit.at.site.op, Op::Memory(op) if op.to_lds));
        let site = *self.sites[visit.at.site.id].lds_number.get_or_insert_with(|| {
            self.lds_sites.push(visit.at.site.pc);
            self.lds_sites.len() - 1
        });
        if !kind.is_read() && group.waves[index].has_touched_global {
            group.settle_stores(&visit.context.model, index, visit.flight, false);
            group.waves[index].wrote_lds = group.waves[index].clock.now();
        }
        let (maker, cells) = (2 * index + side, &mut group.lds);
        let ticket = cells.ticket(visit.flight.newest(COUNTERS[side]));
        visit.stamp = Stamp::new(ticket, maker as u32, site, kind);
        if ticket == cells.base {
            visit.context.findings.gap(OUT_OF_TICKETS);
        }
        cells.highest = cells.highest.max(ticket);
        cells.words.resize(visit.at.group.lds.len().div_ceil(4), Cell::default());
        cells.writes.resize(2 * group.waves.len(), 0);
        let known = &mut group.waves[index].knows.lds;
        known[2 * index] = cells.ticket(visit.flight.newest(COUNTERS[0]));
        // Loads to LDS land in order among themselves.
        known[2 * index + 1] = if side == 1 { ticket } else { cells.ticket(visit.flight.settled(COUNTERS[1])) };
        let has_open_writes = cells.writes.iter().zip(&*known).fold(false, |any, (write, known)| any | (write > known));
        if !kind.is_read() {
            cells.writes[maker] = ticket;
        }
        let (known, mut sources) = (Known(*known), 0);
        // Other waves learn from this entry too, so it must not claim what is in flight.
        group.waves[index].knows.lds[2 * index..][..2]
            .copy_from_slice(&COUNTERS.map(|c| cells.ticket(visit.flight.settled(c))));
        for run in &runs.runs {
            let mut words = (run.start / 4) as usize..run.end.div_ceil(4) as usize;
            if (run.start | run.end).is_multiple_of(4) {
                let cells = &mut group.lds.words[words.clone()];
                words.start += note_while_ordered(cells, visit.stamp, &known, has_open_writes);
            }
            for word in words {
                let stamp = visit.stamp.clipped(4 * word as u64, run.start, run.end);
                sources |= self.lds_word(visit, group, &known, word, stamp);
            }
        }
        if kind.is_atomic() {
            group.lds.offered[index] = ticket;
            group.waves[index].offered = group.waves[index].wrote_lds;
        }
        if sources != 0 && visit.access.destination != Operand::None {
            acquire(visit, group, sources);
        }
    }

    /// Gives the waves whose flag a synchronising access has read.
    #[inline(always)]
    fn lds_word(
        &mut self,
        visit: &mut Visit,
        group: &mut GroupState,
        known: &Known,
        word: usize,
        mut stamp: Stamp,
    ) -> u32 {
        let (Cell { write, read, spare }, is_read, mut sources) = (group.lds.words[word], stamp.kind().is_read(), 0);
        for old in [write, spare, read] {
            if known.is_open(old) && old.bytes() & stamp.bytes() != 0 && !(is_read && old.kind().is_read()) {
                if self.lds_pair(visit, group, old, word) == Verdict::Agrees {
                    stamp = stamp.with_kind(Kind::Agreed);
                    break;
                } else if visit.synchronises && !old.kind().is_read() {
                    sources |= 1 << (old.narrow() / 2);
                    self.read_flag(group, visit.index, old, word);
                }
            }
        }
        // The wave's own atomic has built on those of other waves, so reading it back hands their data over too.
        if is_read && write.is_atomic_of(stamp.narrow()) && write.wide() > group.lds.base {
            let meant = self.meant(visit.context, Some(visit.at.site.pc), stamp.kind(), true);
            sources |= u32::from(meant.kind == Kind::MarkedRead) << visit.index;
        }
        let cell = &mut group.lds.words[word];
        if is_read {
            cell.note_read(stamp)
        } else {
            cell.note_write(stamp)
        }
        sources
    }

    fn read_flag(&mut self, group: &mut GroupState, index: usize, flag: Stamp, word: usize) {
        if flag.kind().is_store() {
            let Cell { write, spare, .. } = &mut group.lds.words[word];
            *(if *write == flag { write } else { spare }) = flag.with_kind(Kind::Flag);
            let known = &mut group.waves[index].knows.lds[flag.narrow() as usize];
            *known = flag.wide().max(*known);
        }
    }

    fn earlier_in_lds(&self, group: &Group, stamp: Stamp, word: usize) -> Earlier {
        let pc = self.lds_sites.get(stamp.site()).filter(|_| stamp.site() != UNKNOWN_SITE).copied();
        let who = Some((group.id, stamp.narrow() / 2));
        Earlier { pc, stamp, who, task: None, place: 4 * word as u64, bytes: 4, changes_nothing: false }
    }

    /// The work-group's last store or atomic to a byte of its LDS.
    pub fn last_lds_writer(&self, context: &Context, group: &Group, state: &GroupState, byte: u64) -> Option<Related> {
        let word = (byte / 4) as usize;
        let Cell { write, spare, .. } = *state.lds.words.get(word)?;
        let wrote_it = |stamp: &Stamp| {
            stamp.wide() > state.lds.base && !stamp.kind().is_read() && stamp.bytes() >> (byte % 4) & 1 != 0
        };
        let stamp = [write, spare].into_iter().find(wrote_it)?;
        Some(self.earlier_in_lds(group, stamp, word).as_last_writer(context))
    }

    #[inline(never)]
    fn lds_pair(&mut self, visit: &mut Visit, group: &mut GroupState, old: Stamp, word: usize) -> Verdict {
        let (wave, side) = (old.narrow() / 2, old.narrow() as usize % 2);
        // A read of what several writes agree on is right if its own wave has made one of them.
        let own = 2 * visit.index;
        let has_written = group.lds.writes[own] > group.waves[visit.index].knows.issued[own].max(group.lds.base);
        let is_early_read = old.kind() == Kind::Agreed && visit.stamp.kind() == Kind::Read && !has_written;
        let old = if is_early_read { old.with_kind(Kind::Write) } else { old };
        let earlier = self.earlier_in_lds(visit.at.group, old, word);
        if wave as usize == visit.index {
            self.report_pending_load(visit, &earlier, old.wide() - group.lds.base);
            return Verdict::Harmless;
        } else if !old.kind().clashes_with(visit.stamp.kind(), false) || !visit.context.checks.has(Check::Races) {
            return Verdict::Harmless;
        }
        let rule = if old.kind().is_swap_with_plain(visit.stamp.kind()) {
            Some(Rule::SwapWithPlain)
        } else if visit.context.compiler == Compiler::Gcc && is_broadcast(visit, wave, old) {
            Some(Rule::GccBroadcast)
        } else {
            None
        };
        if let Some(rule) = rule {
            visit.context.excuse(rule);
            return Verdict::Harmless;
        }
        let is_past_barrier = old.wide() <= group.waves[visit.index].knows.issued[old.narrow() as usize];
        if is_past_barrier && old.kind().is_read() && is_thrown_away(visit, group, wave as usize, earlier.pc) {
            return Verdict::Harmless;
        }
        let reason = if is_past_barrier { Reason::InFlight(COUNTERS[side]) } else { Reason::NoBarrier };
        let verdict = self.judge(visit, &mut group.unused_reads, &earlier, reason, false);
        group.has_raced |= verdict == Verdict::Race;
        verdict
    }
}

/// By maker: the newest ticket that is ordered before the access.
struct Known([u32; 2 * MOST_WAVES]);

impl Known {
    #[inline(always)]
    fn is_open(&self, old: Stamp) -> bool {
        old.wide() > self.0[old.narrow() as usize % self.0.len()]
    }
}

/// Notes an access to whole words, up to the first that needs a closer look. Gives how many it has noted.
#[inline(always)]
fn note_while_ordered(cells: &mut [Cell], stamp: Stamp, known: &Known, has_open_writes: bool) -> usize {
    if !stamp.kind().is_read() {
        let is_ordered =
            |cell: &&mut Cell| !(known.is_open(cell.write) | known.is_open(cell.read) | known.is_open(cell.spare));
        return cells.iter_mut().take_while(is_ordered).fold(0, |count, cell| {
            cell.note_write(stamp);
            count + 1
        });
    }
    let is_open_write = |old: Stamp| known.is_open(old) && !old.kind().is_read();
    let is_ordered = |cell: &&mut Cell| {
        !has_open_writes
            || !is_open_write(cell.write) && !is_open_write(cell.spare) && !cell.write.is_atomic_of(stamp.narrow())
    };
    cells.iter_mut().take_while(is_ordered).fold(0, |count, cell| {
        cell.note_read(stamp);
        count + 1
    })
}

impl Cell {
    #[inline(always)]
    fn note_read(&mut self, stamp: Stamp) {
        if self.read.narrow() != stamp.narrow() && self.read != Stamp(0) {
            self.spare = self.read;
        }
        self.read = stamp.merged(self.read);
    }

    #[inline(always)]
    fn note_write(&mut self, stamp: Stamp) {
        let (old, new) = (self.write, stamp.merged(self.write));
        if old.bytes() & !new.bytes() != 0 || old.kind().is_atomic() != new.kind().is_atomic() {
            self.spare = old;
        }
        self.write = new;
    }
}

impl GroupState {
    /// The wave has seen a flag in global memory. Any global write of its neighbours may have led to that.
    pub(super) fn acquire_lds_through_global(&mut self, index: usize) {
        let count = self.waves.len();
        if self.lds.highest == self.lds.base {
            return;
        }
        let mut known = self.waves[index].knows.lds;
        for (other, wave) in self.waves.iter().enumerate().filter(|(_, wave)| wave.lds_before_flag != 0) {
            let own = known[2 * other].max(wave.lds_before_flag);
            known[..2 * count].iter_mut().zip(wave.knows.lds).for_each(|(known, passed)| *known = passed.max(*known));
            known[2 * other] = own;
        }
        self.waves[index].knows.lds = known;
    }
}

/// Orders the wave after the waves in `sources`, and after every wave's atomics, which may have passed the flag on.
fn acquire(visit: &Visit, group: &mut GroupState, sources: u32) {
    let (count, mut knows) = (group.waves.len(), group.waves[visit.index].knows);
    for (index, wave) in group.waves.iter_mut().enumerate() {
        knows.lds[2 * index] = knows.lds[2 * index].max(group.lds.offered[index]);
        if sources >> index & 1 != 0 || group.lds.offered[index] > group.lds.base {
            // A wave knows of all its own operations, also of those that came after its flag.
            let own = knows.lds[2 * index];
            knows.join(&wave.knows, count);
            knows.lds[2 * index] = own;
        }
        if sources >> index & 1 != 0 {
            wave.offered = wave.wrote_lds;
        }
        if wave.has_touched_global && (sources >> index & 1 != 0 || group.lds.offered[index] > group.lds.base) {
            let is_local = !visit.context.model.barrier_needs_stores;
            wave.release(visit.context, Offer::at(wave.offered, is_local), Flags::ALL);
        }
    }
    group.waves[visit.index].knows = knows;
    visit.context.ledger.flags.acquire(Flags::ALL, &mut group.waves[visit.index].seen);
}

/// Whether the wave `reader` had no more use for a read that was still in flight at the barrier before this access.
/// A pipelined loop fetches the operands of a round that never comes.
fn is_thrown_away(visit: &Visit, group: &GroupState, reader: usize, read: Option<u64>) -> bool {
    let context = visit.context;
    let reader = &group.waves[reader];
    let barriers_ahead = reader.clock.now().phase.wrapping_sub(group.waves[visit.index].passed);
    let (Some(read), Some(&barrier)) = (read, reader.barriers.get(barriers_ahead as usize)) else { return false };
    let ask = || {
        let Some(load) = context.place(read) else { return true };
        let barrier = load.function.index_of(barrier.wrapping_sub(load.program.base));
        barrier.is_none_or(|barrier| load.function.may_still_read(load.index, barrier))
    };
    !context.checks.has(Check::HarmlessRaces)
        && !*locked(&context.ledger.code.may_still_read).entry((read, barrier)).or_insert_with(ask)
}

/// In a loop that only the first OpenACC worker runs, GCC sends the others each condition through one byte, with one
/// barrier where it takes two. That is a race, but not one in the user's program, nor one that they could mend.
fn is_broadcast(visit: &Visit, old_wave: u32, old: Stamp) -> bool {
    let (reader, writer) =
        if old.kind().is_read() { (old_wave as usize, visit.index) } else { (visit.index, old_wave as usize) };
    let is_one_byte = visit.access.bytes == 1 && old.bytes().count_ones() == 1 && visit.access.lanes == 1;
    is_one_byte && writer == 0 && reader != 0 && old.kind().is_read() != visit.stamp.kind().is_read()
}
