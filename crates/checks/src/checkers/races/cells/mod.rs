//! The stamps of global memory, which all workers share: which of them an access meets, and where it leaves its own.
//!
//! An access that covers a whole line stamps the line, and others stamp their words. Old stamps are not all removed,
//! since each is a true access: if it is unordered with a new one, that is a race.
//!
//! Two readers are kept, so that whichever of them writes next, the other is still there to race with. Stamps change
//! only under a lock, so that two accesses at the same moment cannot overlook each other. `atomics` is the exception.

mod atomics;
mod settled;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub use atomics::touch_among_atomics;
pub use settled::touch_settled;

use super::further_reads::FurtherReads;
use super::line_locks::Guard;
use super::stamp::{Kind, Stamp, Standpoint, Verdict};
use super::time::Event;
use crate::runs::Run;
use crate::shadow::{LINE, Shadow, WORD_STAMPS, WORDS_IN_LINE};

/// The cells of a word, and the bits of a line's flags. A line has only the first three.
const WRITE: usize = 0;
const READ: usize = 1;
/// A second reader. For a word also a displaced atomic, or a displaced write of other bytes.
const SPARE: usize = 2;
const UPDATE: usize = 3;

/// How an earlier access stands to the new one, as far as can be told cheaply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    Before,
    SameGroup,
    /// The number is the same for all waves of one work-group.
    OtherGroup(u32),
}

impl Relation {
    /// To an access of the wave `own`, which has `passed` so many barriers.
    #[inline(always)]
    pub fn of(old: Event, own: u32, passed: u32, group_shift: u32) -> Relation {
        if (old.wave ^ own) >> group_shift != 0 {
            Relation::OtherGroup(old.wave >> group_shift)
        } else if old.wave == own || old.time.phase < passed {
            Relation::Before
        } else {
            Relation::SameGroup
        }
    }
}

/// The access that is being stamped.
pub trait Visitor {
    /// It is a read that was made some time ago, so the cells may have later ones.
    const IS_BELATED: bool = false;

    /// Gets each earlier stamp that may conflict, with the range that this stands for.
    fn meet(&mut self, old: Stamp, place: u64, bytes: u64) -> Verdict;

    fn relation(&mut self, old: Stamp) -> Relation;

    /// Then it may be ordered after other work-groups' reads.
    fn has_seen_flags(&self) -> bool;

    /// Whether `other` is a later access of the same wave.
    fn is_followed_by(&self, _other: Stamp) -> bool {
        false
    }
}

#[inline(always)]
fn load(cell: &AtomicU64) -> Stamp {
    Stamp(cell.load(Acquire))
}

/// Which of the two cells for readers a new read takes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Seat {
    First,
    Spare,
    /// It takes the first cell, whose reader moves to the spare one.
    Front,
    /// The two that are there race with whatever it would.
    None,
}

struct Touch<'a, V> {
    shadow: &'a Shadow,
    stamp: Stamp,
    /// Stamps with lower numbers are ordered before it.
    floor: u32,
    visitor: &'a mut V,
    guard: Guard,
    task: &'a Standpoint,
    /// The read has found both seats of some word taken by other tasks.
    is_crowded_out: bool,
}

/// Meets the stamps on the bytes of `runs`, and leaves `stamp` there.
#[inline(always)]
pub fn touch(shadow: &Shadow, runs: &[Run], stamp: Stamp, task: &Standpoint, visitor: &mut impl Visitor) {
    let mut touch =
        Touch { shadow, stamp, floor: task.floor, visitor, guard: Guard::default(), task, is_crowded_out: false };
    for is_first_look in [true, false] {
        touch.lines(runs);
        // A write that came just before the read was added has not met it, so the read looks again.
        let is_added = is_first_look
            && touch.is_crowded_out
            && shadow.extras.get_or_default::<FurtherReads>().add(task, runs, stamp);
        if !is_added {
            break;
        }
    }
    if let Some(further) = FurtherReads::of(shadow).filter(|_| !stamp.kind().is_read()) {
        for (read, part) in further.under(task, runs) {
            touch.meet(read, stamp, part.start - shadow.origin, part.end - part.start);
        }
    }
}

/// Offsets count from the shadow's origin.
impl<V: Visitor> Touch<'_, V> {
    #[inline(always)]
    fn lines(&mut self, runs: &[Run]) {
        for run in runs {
            let run = Run { start: run.start - self.shadow.origin, end: run.end - self.shadow.origin };
            for line in run.start / LINE..run.end.div_ceil(LINE) {
                let part = Run { start: run.start.max(line * LINE), end: run.end.min((line + 1) * LINE) };
                self.shadow.expect_stamps(line as usize);
                if self.stamp.kind().is_read() {
                    self.read(line as usize, part)
                } else {
                    self.write(line as usize, part)
                }
            }
        }
    }

    /// Whether a stamp may be unordered with the new one, by their numbers alone.
    #[inline(always)]
    fn is_open(&self, old: Stamp) -> bool {
        old.segment() >= self.floor && old.segment() != self.stamp.segment()
    }

    #[inline(always)]
    fn meet(&mut self, old: Stamp, new: Stamp, offset: u64, bytes: u64) -> Verdict {
        let are_atomics = old.kind().is_atomic() & new.kind().is_atomic();
        let may_conflict = self.is_open(old) && old.bytes() & new.bytes() != 0 && !are_atomics;
        if may_conflict { self.visitor.meet(old, self.shadow.origin + offset, bytes) } else { Verdict::Ordered }
    }

    #[inline(always)]
    fn relation(&mut self, old: Stamp) -> Relation {
        match old {
            _ if self.visitor.is_followed_by(old) => Relation::SameGroup,
            _ if self.is_open(old) => self.visitor.relation(old),
            _ => Relation::Before,
        }
    }

    #[inline(always)]
    fn lock(&mut self, line: usize) {
        self.guard.lock(self.shadow.origin + line as u64 * LINE);
    }

    /// `in_use` are the line's flags. Cells that are not in use are not looked at, so that their pages stay unmapped.
    #[inline(always)]
    fn word(&self, word: usize, which: usize, in_use: u8) -> Stamp {
        if in_use & 1 << which != 0 { load(&self.shadow.word_stamps(which)[word]) } else { Stamp(0) }
    }

    #[inline(always)]
    fn set_word(&self, word: usize, which: usize, stamp: Stamp) {
        self.shadow.word_stamps(which)[word].store(stamp.0, Release);
        let flags = &self.shadow.line_flags()[word / WORDS_IN_LINE];
        let in_use = flags.load(Relaxed);
        if in_use & 1 << which == 0 {
            flags.store(in_use | 1 << which, Release);
        }
    }

    /// Keeps the two readers that leave a later writer the least chance to be ordered after both.
    #[inline(always)]
    fn seat(&mut self, first: Stamp, spare: impl Fn(&Self) -> Stamp, new: Stamp) -> Seat {
        let hides_bytes = |old: Stamp| old.bytes() & !new.merged(old).bytes() != 0;
        let stands_for_it = |other: Stamp| {
            other.kind().is_read() && new.bytes() & !other.bytes() == 0 && self.visitor.is_followed_by(other)
        };
        if new.merged(first) == first || V::IS_BELATED && (stands_for_it(first) || stands_for_it(spare(self))) {
            return Seat::None;
        }
        let first_relation = self.relation(first);
        if first_relation == Relation::Before && (first.segment() < self.floor || !hides_bytes(first)) {
            return Seat::First;
        }
        let spare = spare(self);
        match (first_relation, self.relation(spare)) {
            _ if new.merged(spare) == spare => Seat::None,
            (Relation::Before, Relation::Before) => Seat::Front,
            (_, Relation::Before) => Seat::Spare,
            // The read has yet to meet that, and so have later ones.
            (Relation::OtherGroup(_) | Relation::SameGroup, _) if !spare.kind().is_read() => Seat::None,
            (Relation::OtherGroup(one), Relation::OtherGroup(other)) if one == other => Seat::Spare,
            (Relation::OtherGroup(_), Relation::OtherGroup(_)) if self.visitor.has_seen_flags() => Seat::Front,
            (Relation::Before, _) => Seat::First,
            _ if new.bytes() & !(first.bytes() | spare.bytes()) != 0 => Seat::Front,
            _ => {
                let own = &self.task.waves;
                self.is_crowded_out |= !own.contains(&first.segment()) && !own.contains(&spare.segment());
                Seat::None
            }
        }
    }

    /// Data that all groups read soon has two readers, and is then neither locked nor written to.
    #[inline(always)]
    fn read(&mut self, line: usize, part: Run) {
        let shadow = self.shadow;
        let whole = &shadow.line_stamps()[line];
        let flags = &shadow.line_flags()[line];
        let is_whole = part.end - part.start == LINE;
        let words = (part.start / 4) as usize..part.end.div_ceil(4) as usize;
        if is_whole {
            let seat_of = |touch: &mut Self| touch.seat(load(&whole[READ]), |_| load(&whole[SPARE]), touch.stamp);
            let mut seat = Seat::None;
            let first = load(&whole[READ]);
            let replaces_first = !self.is_open(first) && first != self.stamp;
            if replaces_first || seat_of(self) != Seat::None {
                self.lock(line);
                seat = seat_of(self);
            }
            if seat == Seat::Front {
                whole[SPARE].store(load(&whole[READ]).0, Release);
            }
            if seat != Seat::None {
                whole[if seat == Seat::Spare { SPARE } else { READ }].store(self.stamp.0, Release);
            }
        } else {
            words.clone().for_each(|word| self.seat_in_word(line, word, part));
        }
        let in_use = flags.load(Acquire);
        let line_write = load(&whole[WRITE]);
        if in_use & !(1 << READ) == 0 {
            self.meet(line_write, self.stamp, part.start, part.end - part.start);
            return;
        }
        for word in words {
            let offset = 4 * word as u64;
            let new = self.stamp.clipped(offset, part.start, part.end);
            let write = self.word(word, WRITE, in_use);
            let spare = self.word(word, SPARE, in_use);
            self.meet(if write.0 == 0 { line_write } else { write }, new, offset, 4);
            self.meet(self.word(word, UPDATE, in_use), new, offset, 4);
            if !spare.kind().is_read() {
                self.meet(spare, new, offset, 4);
            }
        }
    }

    #[inline(always)]
    fn seat_in_word(&mut self, line: usize, word: usize, part: Run) {
        let new = self.stamp.clipped(4 * word as u64, part.start, part.end);
        let look = |touch: &mut Self| {
            let in_use = touch.shadow.line_flags()[line].load(Acquire);
            (touch.word(word, READ, in_use), in_use)
        };
        let (first, in_use) = look(self);
        let may_stay = self.is_open(first) || new.merged(first) == first;
        if may_stay && self.seat(first, |touch| touch.word(word, SPARE, in_use), new) == Seat::None {
            return;
        }
        self.lock(line);
        let (first, in_use) = look(self);
        match self.seat(first, |touch| touch.word(word, SPARE, in_use), new) {
            Seat::First => self.set_word(word, READ, new.merged(first)),
            Seat::Spare => self.set_word(word, SPARE, new.merged(self.word(word, SPARE, in_use))),
            Seat::Front => {
                self.set_word(word, SPARE, first);
                self.set_word(word, READ, new);
            }
            Seat::None => {}
        }
    }

    /// Of a store or an atomic.
    #[inline(always)]
    fn write(&mut self, line: usize, part: Run) {
        self.lock(line);
        let stamp = self.stamp;
        let whole = &self.shadow.line_stamps()[line];
        let in_use = self.shadow.line_flags()[line].load(Relaxed);
        let [line_write, line_read, line_spare] = [WRITE, READ, SPARE].map(|which| load(&whole[which]));
        let is_whole = part.end - part.start == LINE && stamp.kind().is_store() && in_use & 1 << WRITE == 0;
        if is_whole {
            // Whoever reads what two writes agree on has been compared with the first of them.
            if self.meet(line_write, stamp, part.start, LINE) == Verdict::Agrees {
                return whole[WRITE].store(stamp.with_kind(Kind::Agreed).0, Release);
            }
            self.meet(line_read, stamp, part.start, LINE);
            self.meet(line_spare, stamp, part.start, LINE);
            whole[WRITE].store(stamp.0, Release);
            if in_use == 0 {
                return;
            }
        }
        for word in (part.start / 4) as usize..part.end.div_ceil(4) as usize {
            let offset = 4 * word as u64;
            let new = stamp.clipped(offset, part.start, part.end);
            let [write, read, spare, update] = [WRITE, READ, SPARE, UPDATE].map(|which| self.word(word, which, in_use));
            let last_write = if write.0 != 0 || is_whole { write } else { line_write };
            if self.meet(last_write, new, offset, 4) == Verdict::Agrees {
                self.set_word(word, WRITE, new.with_kind(Kind::Agreed));
                continue;
            }
            for old in [update, read, spare] {
                self.meet(old, new, offset, 4);
            }
            if is_whole {
                continue;
            }
            self.meet(line_read, new, offset, 4);
            self.meet(line_spare, new, offset, 4);
            if stamp.kind().is_atomic() {
                self.keep_displaced(word, update, spare);
                self.set_word(word, UPDATE, new);
            } else {
                let new = new.merged(write);
                let displaces_other_bytes =
                    last_write.segment() >= self.floor && last_write.bytes() & !new.bytes() != 0;
                if displaces_other_bytes && !self.is_open(spare) {
                    self.set_word(word, SPARE, Stamp(last_write.0 & !new.bytes()));
                }
                self.set_word(word, WRITE, new);
            }
        }
    }

    /// The maker of the last atomic may go on to a plain access, so another work-group's or wave's atomic is kept too.
    /// It goes before a read, which only a write would race with.
    #[inline(always)]
    fn keep_displaced(&mut self, word: usize, update: Stamp, spare: Stamp) {
        let keeps = match (self.relation(update), self.relation(spare)) {
            (Relation::Before, _) => false,
            (Relation::SameGroup, Relation::SameGroup) | (Relation::OtherGroup(_), Relation::OtherGroup(_)) => {
                spare.kind().is_read()
            }
            (Relation::SameGroup, Relation::OtherGroup(_)) => false,
            _ => true,
        };
        if keeps {
            self.set_word(word, SPARE, update);
        }
    }
}

/// The last store and the last atomic at an address.
pub fn last_writes(shadow: &Shadow, address: u64) -> [Stamp; 2] {
    let word = ((address - shadow.origin) / 4) as usize;
    let in_use = shadow.line_flags()[word / WORDS_IN_LINE].load(Acquire);
    let update = if in_use & 1 << UPDATE != 0 { load(&shadow.word_stamps(UPDATE)[word]) } else { Stamp(0) };
    [load(write_cell(shadow, word, in_use)), update]
}

/// The stamps that may be of reads of an address.
pub fn last_reads(shadow: &Shadow, address: u64) -> impl Iterator<Item = Stamp> {
    let word = ((address - shadow.origin) / 4) as usize;
    let line = word / WORDS_IN_LINE;
    let in_use = shadow.line_flags()[line].load(Acquire);
    let of_line = [READ, SPARE].into_iter().map(move |cell| load(&shadow.line_stamps()[line][cell]));
    let in_use = [READ, SPARE].into_iter().filter(move |cell| in_use & 1 << cell != 0);
    of_line.chain(in_use.map(move |cell| load(&shadow.word_stamps(cell)[word]))).filter(|stamp| stamp.kind().is_read())
}

fn write_cell(shadow: &Shadow, word: usize, in_use: u8) -> &AtomicU64 {
    let own = Some(&shadow.word_stamps(WRITE)[word]).filter(|cell| in_use & 1 << WRITE != 0 && load(cell).0 != 0);
    own.unwrap_or(&shadow.line_stamps()[word / WORDS_IN_LINE][WRITE])
}

/// The wave `reader` has read this word with an atomic. Another wave's store there so turns out to be a flag.
pub fn mark_as_flag(shadow: &Shadow, address: u64, reader: u32, floor: u32) {
    let word = ((address - shadow.origin) / 4) as usize;
    let cell = write_cell(shadow, word, shadow.line_flags()[word / WORDS_IN_LINE].load(Acquire));
    let store = load(cell);
    if store.segment() >= floor && store.segment() != reader && store.kind() != Kind::Flag {
        // If it has been replaced meanwhile, there is nothing left to mark.
        let _ = cell.compare_exchange(store.0, store.with_kind(Kind::Flag).0, Release, Relaxed);
    }
}

pub fn forget_stamps(shadow: &Shadow) {
    for (line, flags) in shadow.line_flags().iter().enumerate() {
        let in_use = flags.load(Relaxed);
        let arrays = (0..WORD_STAMPS).filter(|which| in_use & 1 << which != 0);
        let words = arrays.flat_map(|which| &shadow.word_stamps(which)[line * WORDS_IN_LINE..][..WORDS_IN_LINE]);
        let cells = words.chain(&shadow.line_stamps()[line]);
        cells.filter(|cell| load(cell).0 != 0).for_each(|cell| cell.store(0, Relaxed));
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use wavetrap_machine::{Memory, Purpose};

    use super::*;

    /// Takes every wave for a work-group of its own, with no order between them.
    struct Strangers(Vec<u32>);

    impl Visitor for Strangers {
        fn meet(&mut self, old: Stamp, _: u64, _: u64) -> Verdict {
            self.0.push(old.segment());
            Verdict::Race
        }

        fn relation(&mut self, old: Stamp) -> Relation {
            Relation::OtherGroup(old.segment())
        }

        fn has_seen_flags(&self) -> bool {
            false
        }
    }

    /// Makes the accesses, each a wave with a kind and a range of offsets, and gives the waves that the last one meets.
    fn met_by_last(floor: u32, accesses: &[(u32, Kind, Range<u64>)]) -> Vec<u32> {
        let buffer = Memory::new().allocate(256, Purpose::default()).unwrap();
        let shadow = Shadow::new(&buffer).unwrap();
        let task = Standpoint { floor, oldest: floor, waves: 1..100, stream: None };
        let mut met = Strangers(Vec::new());
        for (wave, kind, range) in accesses {
            met.0.clear();
            let run = Run { start: shadow.origin + range.start, end: shadow.origin + range.end };
            touch(&shadow, &[run], Stamp::new(*wave, 0, 0, *kind), &task, &mut met);
        }
        met.0.sort_unstable();
        met.0.dedup();
        met.0
    }

    #[test]
    fn an_access_meets_a_write_just_where_their_bytes_overlap() {
        let ranges = [0..64, 0..128, 64..128, 60..64, 61..62, 62..66, 64..65];
        for (first, second) in ranges.iter().flat_map(|first| ranges.iter().map(move |second| (first, second))) {
            let overlap = first.start < second.end && second.start < first.end;
            for kinds in
                [[Kind::Write, Kind::Read], [Kind::Read, Kind::Write], [Kind::Write; 2], [Kind::Update, Kind::Read]]
            {
                let met = met_by_last(1, &[(1, kinds[0], first.clone()), (2, kinds[1], second.clone())]);
                assert_eq!(met == [1], overlap, "{kinds:?} {first:?} {second:?}");
            }
        }
    }

    #[test]
    fn whichever_reader_writes_meets_another() {
        for range in [0..4, 0..64] {
            for writer in 1..=3 {
                let mut accesses: Vec<_> = (1..=3).map(|wave| (wave, Kind::Read, range.clone())).collect();
                accesses.push((writer, Kind::Write, range.clone()));
                assert!(met_by_last(1, &accesses).iter().any(|&wave| wave != writer));
            }
        }
    }

    #[test]
    fn a_write_of_other_bytes_does_not_hide_the_one_before() {
        assert_eq!(met_by_last(1, &[(1, Kind::Write, 0..1), (2, Kind::Write, 1..2), (3, Kind::Read, 0..1)]), [1]);
    }

    #[test]
    fn a_stamp_below_the_floor_is_not_met() {
        assert_eq!(met_by_last(5, &[(4, Kind::Write, 0..4), (5, Kind::Write, 4..8), (6, Kind::Read, 0..8)]), [5]);
    }
}
