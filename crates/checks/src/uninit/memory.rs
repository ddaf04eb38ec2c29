//! Which bytes of memory have been written.
//!
//! LDS and stacks also keep where a stored undefined value came from. Global memory needs not: a computed value is
//! reported as it arrives there.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use wavetrap_emulator::{Access, Allocation, AllocationKind, At, lanes_of};
use wavetrap_isa::op::{Action, Atomic, MemoryOp, Op, Transfer};

use super::table::{Origin, Taint};
use super::{Sink, Source, Step};
use crate::Ledger;
use crate::code::Code;
use crate::registers::{self, TRANSIT};
use crate::runs::{Run, is_formatted, moves_bytes, place_in_data, stored_byte};
use crate::shadow::Shadow;

/// A byte's state: one of these, or an [`Origin`], which is never so small.
pub const UNWRITTEN: u16 = 0;
pub const WRITTEN: u16 = 1;

/// In a [`Shadow`], where 0 means as the allocation began.
const MARKED_WRITTEN: u8 = 1;
const MARKED_UNWRITTEN: u8 = 2;

/// Of LDS or a stack. They grow as it is written.
#[derive(Default)]
pub struct PrivateMarks {
    /// `UNWRITTEN`, `WRITTEN`, or `CARRIED` with the flags of an origin.
    bytes: Vec<u8>,
    /// For each word, the rest of the last origin that was stored to it.
    origins: Vec<u16>,
}

impl PrivateMarks {
    const CARRIED: u8 = 4;
    const FLAGS: u16 = Origin::COMPUTED | Origin::DECISIVE;

    pub fn clear(&mut self) {
        self.bytes.clear();
    }

    fn get(&self, offset: usize) -> u16 {
        match self.bytes.get(offset).copied().unwrap_or(UNWRITTEN as u8) {
            mark @ ..Self::CARRIED => mark.into(),
            mark => self.origins[offset / 4] | u16::from(mark) & Self::FLAGS,
        }
    }

    #[inline]
    fn fill(&mut self, range: Range<usize>, state: u16) {
        self.bytes.resize(self.bytes.len().max(range.end), UNWRITTEN as u8);
        if state <= WRITTEN {
            return self.bytes[range].fill(state as u8);
        }
        let words = range.start / 4..range.end.div_ceil(4);
        self.origins.resize(self.origins.len().max(words.end), 0);
        self.origins[words].fill(state & !Self::FLAGS);
        self.bytes[range].fill(Self::CARRIED | (state & Self::FLAGS) as u8);
    }
}

pub enum Marks<'a> {
    /// From this address on.
    Private(&'a mut PrivateMarks, u64),
    Global(&'a Shadow),
    /// Memory that is always defined, since the host may write it unseen.
    Untracked,
}

impl<'a> Marks<'a> {
    /// Makes no shadow for an allocation that is all written, unless it `may_lose_bytes`.
    #[inline(always)]
    pub fn of(ledger: &Ledger, allocation: &'a std::sync::Arc<Allocation>, may_lose_bytes: bool) -> Marks<'a> {
        let shadow = match allocation.purpose.kind {
            AllocationKind::Device if may_lose_bytes || !allocation.purpose.is_written => ledger.shadow(allocation),
            AllocationKind::Device => Shadow::of(allocation),
            _ => None,
        };
        let is_needed =
            |shadow: &&Shadow| may_lose_bytes || shadow.is_blank.load(Relaxed) || shadow.has_marks.load(Acquire);
        shadow.filter(is_needed).map_or(Marks::Untracked, Marks::Global)
    }

    fn get(&self, address: u64) -> u16 {
        match self {
            Marks::Private(marks, start) => marks.get((address - start) as usize),
            Marks::Global(shadow) => match shadow.marks()[(address - shadow.origin) as usize].load(Relaxed) {
                0 => u16::from(!shadow.is_blank.load(Relaxed)),
                mark => u16::from(mark == MARKED_WRITTEN),
            },
            Marks::Untracked => WRITTEN,
        }
    }

    #[inline]
    fn is_written(&self, run: &Run) -> bool {
        match self {
            Marks::Private(marks, start) => {
                let marks = marks.bytes.get((run.start - start) as usize..(run.end - start) as usize);
                marks.is_some_and(|marks| marks.iter().fold(0, |odd, mark| odd | mark ^ WRITTEN as u8) == 0)
            }
            Marks::Global(shadow) => {
                let marks = &shadow.marks()[(run.start - shadow.origin) as usize..(run.end - shadow.origin) as usize];
                let odd = marks.iter().fold(0, |odd, mark| odd | mark.load(Relaxed) ^ MARKED_WRITTEN);
                odd & MARKED_UNWRITTEN == 0 && (odd == 0 || !shadow.is_blank.load(Relaxed))
            }
            Marks::Untracked => true,
        }
    }

    #[inline]
    pub fn fill(&mut self, start: u64, end: u64, state: u16) {
        match self {
            Marks::Private(marks, first) => marks.fill((start - *first) as usize..(end - *first) as usize, state),
            Marks::Global(shadow) => {
                let mark = if state == WRITTEN { MARKED_WRITTEN } else { MARKED_UNWRITTEN };
                let marks = &shadow.marks()[(start - shadow.origin) as usize..(end - shadow.origin) as usize];
                marks.iter().for_each(|own| own.store(mark, Relaxed));
                if !shadow.has_marks.load(Relaxed) {
                    shadow.has_marks.store(true, Release);
                }
            }
            Marks::Untracked => {}
        }
    }
}

impl Ledger {
    /// The first `most` ranges of an allocation that nothing has written, as offsets.
    pub fn unwritten(&self, allocation: &std::sync::Arc<Allocation>, most: usize) -> Vec<[u64; 2]> {
        const STEP: u64 = 4096;
        let (marks, first, mut ranges) = (Marks::of(self, allocation, false), allocation.address, Vec::new());
        match marks {
            Marks::Global(shadow) if shadow.has_marks.load(Acquire) => {}
            Marks::Global(_) => return vec![[0, allocation.size]],
            _ => return ranges,
        }
        let runs = (first..allocation.end()).step_by(STEP as usize);
        let runs = runs.map(|start| Run { start, end: allocation.end().min(start + STEP) });
        let bytes = runs.filter(|run| !marks.is_written(run)).flat_map(|run| run.start..run.end);
        for offset in bytes.filter(|&address| marks.get(address) != WRITTEN).map(|address| address - first) {
            match (ranges.len() == most, ranges.last_mut()) {
                (_, Some([_, end])) if *end == offset => *end += 1,
                (true, _) => break,
                _ => ranges.push([offset, offset + 1]),
            }
        }
        ranges
    }

    /// Takes such a range back into an allocation that otherwise counts as written.
    pub fn mark_unwritten(&self, allocation: &std::sync::Arc<Allocation>, [start, end]: [u64; 2]) {
        Marks::of(self, allocation, true).fill(allocation.address + start, allocation.address + end, UNWRITTEN);
    }
}

/// The host's copy or fill. `source` is where in which allocation the bytes come from.
pub fn copy(
    ledger: &Ledger,
    target: &std::sync::Arc<Allocation>,
    run: Run,
    source: Option<(&std::sync::Arc<Allocation>, u64)>,
) {
    let source = source.map(|(allocation, start)| (Marks::of(ledger, allocation, false), start));
    let source =
        source.filter(|(marks, start)| !marks.is_written(&Run { start: *start, end: start + (run.end - run.start) }));
    match (Marks::of(ledger, target, source.is_some()), source) {
        (Marks::Global(shadow), None) if run.end - run.start == target.size && !shadow.has_marks.load(Relaxed) => {
            shadow.is_blank.store(false, Relaxed);
        }
        (Marks::Untracked, _) => {}
        (mut marks, None) => marks.fill(run.start, run.end, WRITTEN),
        (mut marks, Some((from, start))) => {
            (run.start..run.end).zip(start..).for_each(|(to, address)| marks.fill(to, to + 1, from.get(address)));
        }
    }
}

/// Whether that half of a lane's data is 0.0 or -0.0.
fn adds_zero(at: At, access: &Access, lane: usize, half: usize) -> bool {
    let byte = |index| stored_byte(at, access, lane, 2 * half + index);
    byte(0) == Some(0) && matches!(byte(1), Some(0 | 0x80))
}

impl Step<'_> {
    /// The first register of the data, and whether any of it is undefined.
    #[inline(always)]
    pub(super) fn stored_data(&self, access: &Access) -> (usize, bool) {
        let first = registers::of_operand(access.source).unwrap_or(TRANSIT);
        let words = usize::from(access.first_byte / 4)..usize::from(access.first_byte + access.bytes).div_ceil(4);
        let undefined = words.fold(0, |lanes, word| lanes | self.table.lanes.get(first + word).copied().unwrap_or(0));
        (first, undefined & access.lanes != 0 && (moves_bytes(self.at) || is_formatted(self.at)))
    }

    #[inline]
    pub(super) fn access(&mut self, access: &Access, runs: &[Run], marks: &mut Marks) {
        let is_written = |marks: &Marks| runs.iter().all(|run| marks.is_written(run));
        match access.action {
            Action::Load if is_written(marks) => {}
            Action::Load => self.load(access, marks),
            Action::Store if self.stored_data(access).1 => self.store(access, marks),
            Action::Store => runs.iter().for_each(|run| marks.fill(run.start, run.end, WRITTEN)),
            Action::Atomic(..) if self.operand.0 & access.lanes == 0 && is_written(marks) => {}
            Action::Atomic(atomic, _) => self.atomic(access, atomic, marks),
        }
    }

    fn origin_of(&mut self, access: &Access, state: u16) -> Origin {
        match (state, access.allocation) {
            (UNWRITTEN, None) => self.origin(Source::Lds),
            (UNWRITTEN, Some(stack)) if stack.purpose.kind == AllocationKind::Scratch => self.origin(Source::Stack),
            (UNWRITTEN, Some(allocation)) => self.origin(Source::Global(allocation.clone())),
            _ => Origin(state),
        }
    }

    #[inline(never)]
    fn load(&mut self, access: &Access, marks: &Marks) {
        let first = match (registers::of_operand(access.destination), self.at.site.op) {
            (Some(first), _) if moves_bytes(self.at) => first,
            (Some(first), Op::Memory(op)) if matches!(op.transfer, Transfer::Transposed { .. }) => {
                return self.load_transposed(access, marks, &op, first);
            }
            (Some(first), _) if is_formatted(self.at) => return self.load_formatted(access, marks, first),
            (None, Op::Memory(op)) if op.to_lds => TRANSIT,
            _ => return,
        };
        let (mut fresh, mut is_expected_word) = (None, None);
        for lane in lanes_of(access.lanes) {
            let is_partly_written =
                access.bytes == 4 && (0..4).any(|byte| marks.get(access.address(lane) + byte) == WRITTEN);
            if is_partly_written && *is_expected_word.get_or_insert_with(|| self.leads_to_compare_and_swap()) {
                continue;
            }
            for byte in 0..usize::from(access.bytes) {
                let origin = match marks.get(access.address(lane) + byte as u64) {
                    WRITTEN => continue,
                    UNWRITTEN => *fresh.get_or_insert_with(|| self.origin_of(access, UNWRITTEN)),
                    state => Origin(state),
                };
                let (word, shift) = place_in_data(self.at, access, byte);
                self.table.set_bits(first + word, 1 << lane, 0xff << shift, Taint { bits: !0, origin });
            }
        }
    }

    fn load_transposed(&mut self, access: &Access, marks: &Marks, op: &MemoryOp, first: usize) {
        let Some(layout) = op.transposition(self.at.wave.lanes()) else { return };
        for lane in lanes_of(self.at.wave.exec()) {
            for item in 0..layout.items() {
                let (from, bit) = (layout.source(lane, item), item * layout.bits);
                let byte = (from.item * layout.bits / 8).wrapping_sub(access.first_byte.into());
                if access.lanes >> from.lane & 1 == 0 || byte >= access.bytes.into() {
                    continue;
                }
                let state = marks.get(access.address(from.lane) + byte as u64);
                if state != WRITTEN {
                    let (origin, bits) = (self.origin_of(access, state), u32::MAX >> (32 - layout.bits) << (bit % 32));
                    self.table.set_bits(first + bit / 32, 1 << lane, bits, Taint { bits, origin });
                }
            }
        }
    }

    /// The format is not known here. The first component stands for the element, since the others may be constants.
    fn load_formatted(&mut self, access: &Access, marks: &Marks, first: usize) {
        let bits = self.at.site.effects.writes.first().map_or(!0, |usage| usage.bits);
        for lane in lanes_of(access.lanes) {
            let start = access.address(lane);
            if (start..start + u64::from(access.bytes)).all(|address| marks.get(address) != WRITTEN) {
                let origin = self.origin_of(access, marks.get(start));
                self.table.set_bits(first, 1 << lane, bits, Taint { bits, origin });
            }
        }
    }

    /// A narrow atomic reads its whole word first, and compares that with what its compare-and-swap finds. Unwritten
    /// neighbours equal themselves.
    fn leads_to_compare_and_swap(&mut self) -> bool {
        const LONGEST_WAY: usize = 64;
        let (context, pc) = (self.context, self.at.site.pc);
        *self.expects.entry(pc).or_insert_with(|| {
            let is_swap =
                |op| matches!(op, Op::Memory(op) if matches!(op.action, Action::Atomic(Atomic::CompareSwap { .. }, _)));
            Code::around(context, pc)
                .is_some_and(|code| code.starting_at(pc).take(LONGEST_WAY).any(|(.., op)| is_swap(op)))
        })
    }

    #[inline(never)]
    fn store(&mut self, access: &Access, marks: &mut Marks) {
        let (first, is_private) = (self.stored_data(access).0, matches!(marks, Marks::Private(..)));
        let is_result = !is_private
            && access.allocation.is_some_and(|memory| {
                !matches!(memory.purpose.kind, AllocationKind::Scratch | AllocationKind::Runtime)
            });
        let (mut reported, mut cause) = (0, Origin(0));
        for lane in lanes_of(access.lanes) {
            for byte in 0..usize::from(access.bytes) {
                let (word, shift) = place_in_data(self.at, access, if is_formatted(self.at) { 0 } else { byte });
                let (Taint { bits, origin }, address) =
                    (self.table.get(first + word, lane), access.address(lane) + byte as u64);
                let is_reported = is_result && bits >> shift & 0xff != 0 && origin.is_computed();
                if is_reported {
                    (reported, cause) = (reported | 1 << lane, cause.or(origin));
                }
                // A byte with some defined bits counts as written, unless it is a truth value.
                let is_lost =
                    (bits >> shift & 0xff == 0xff || bits == 1 && shift == 0 && origin.is_computed()) && !is_reported;
                marks.fill(address, address + 1, if is_lost { origin.0 } else { WRITTEN });
            }
        }
        if reported != 0 {
            self.report(Sink::Result, cause, Some(reported));
        }
    }

    #[inline(never)]
    fn atomic(&mut self, access: &Access, atomic: Atomic, marks: &mut Marks) {
        // An `and` may be how bits are cleared in the first place.
        let computes = !matches!(atomic, Atomic::Swap | Atomic::CompareSwap { .. } | Atomic::And | Atomic::MaskOr);
        let (mut reported, mut cause) = (0, Origin(0));
        // The halves of a packed addition are two values.
        let (parts, bytes) = if atomic == Atomic::PackedAdd { (2, 2) } else { (1, u64::from(access.bytes)) };
        for (lane, part) in lanes_of(access.lanes).flat_map(|lane| (0..parts).map(move |part| (lane, part))) {
            let (start, bits) =
                (access.address(lane) + part * bytes, if parts == 2 { 0xffff << (16 * part) } else { !0 });
            let end = start + bytes;
            // Narrow atomics are built on their word, whose other bytes may be unwritten.
            let old = (start..end)
                .all(|address| marks.get(address) != WRITTEN)
                .then(|| self.origin_of(access, marks.get(start)));
            if let Some((origin, first)) = old.zip(registers::of_operand(access.destination)).filter(|_| computes) {
                (0..usize::from(access.bytes) / 4)
                    .for_each(|word| self.table.set_bits(first + word, 1 << lane, bits, Taint { bits, origin }));
            }
            // A packed addition to one value adds zero to its neighbour, which may be padding.
            if parts == 2 && adds_zero(self.at, access, lane, part as usize) {
                continue;
            }
            let new = old.or((self.operand.0 >> lane & 1 != 0).then_some(self.operand.1)).filter(|_| computes);
            match new.map(|origin| origin.computed_if(true)) {
                Some(origin) if matches!(marks, Marks::Private(..)) => marks.fill(start, end, origin.0),
                Some(origin) => {
                    (reported, cause) = (reported | 1 << lane, origin);
                    marks.fill(start, end, WRITTEN);
                }
                None => marks.fill(start, end, WRITTEN),
            }
        }
        if reported != 0 {
            self.report(Sink::Result, cause, Some(reported));
        }
    }
}
