//! Loads, stores and atomics that move undefined values between registers and memory.

use wavetrap_isa::op::{Action, Atomic, Counter, MemoryOp, Op, Transfer};
use wavetrap_machine::{Access, AllocationKind, At, Stray, lanes_of};

use super::marks::{ByteState, Marks};
use super::results::HeldResults;
use super::table::{Origin, Table, Taint};
use super::{Sink, Source, Tracer};
use crate::checkers::bounds::{LDS_OVERREADS, Miss};
use crate::overruns::{Overrun, Storage};
use crate::pieces::Pieces;
use crate::registers::{self, TRANSIT};
use crate::runs::{Run, copy_counter, is_formatted, moves_bytes, place_in_data, stored_byte};
use crate::string_words;

/// What one access has done with the results that it stores, so that it looks each up once and reports once.
#[derive(Default)]
struct Results {
    /// The lanes that may store one.
    lanes: u64,
    last: Option<(Origin, Option<ByteState>)>,
    reported_lanes: u64,
    reported: Origin,
}

/// Whether that half of a lane's data is 0.0 or -0.0.
fn adds_zero(at: At, access: &Access, lane: usize, half: usize) -> bool {
    let byte = |index| stored_byte(at, access, lane, 2 * half + index);
    byte(0) == Some(0) && matches!(byte(1), Some(0 | 0x80))
}

/// The registers that an access moves, counted from the first of the instruction's data.
#[inline(always)]
fn words_of(access: &Access) -> std::ops::Range<usize> {
    usize::from(access.first_byte / 4)..usize::from(access.first_byte + access.bytes).div_ceil(4)
}

/// The data of a store, some of which is undefined.
#[derive(Clone, Copy)]
pub struct UndefinedData {
    first_register: usize,
    lanes: u64,
}

#[inline(always)]
pub fn undefined_data(table: &Table, at: At, access: &Access) -> Option<UndefinedData> {
    if access.action != Action::Store {
        return None;
    }
    let first_register = registers::of_operand(access.source).unwrap_or(TRANSIT);

    let lanes = words_of(access).fold(0, |lanes, word| lanes | table.lanes(first_register + word)) & access.lanes;
    (lanes != 0 && (moves_bytes(at) || is_formatted(at) || copy_counter(at).is_some()))
        .then_some(UndefinedData { first_register, lanes })
}

impl Tracer<'_> {
    #[inline]
    pub(super) fn access(
        &mut self,
        access: &Access,
        runs: &[Run],
        undefined: Option<UndefinedData>,
        marks: &mut Marks,
    ) {
        let is_written = |marks: &Marks| runs.iter().all(|run| marks.is_written(run));
        match (access.action, undefined) {
            (Action::Load, _) if is_written(marks) => {}
            (Action::Load, _) => self.load(access, runs, marks),
            (Action::Store, Some(data)) => self.store(access, runs, data, marks),
            (Action::Store, None) => runs.iter().for_each(|&run| marks.fill(run, ByteState::Written)),
            (Action::Atomic(..), _) if self.worker.operand.lanes & access.lanes == 0 && is_written(marks) => {}
            (Action::Atomic(atomic, _), _) => self.atomic(access, atomic, marks),
        }
        // A tensor copy passes through these many times.
        if undefined.is_some() && copy_counter(self.at) == Some(Counter::Tensor) {
            self.clear_transit();
        }
    }

    pub(super) fn clear_transit(&mut self) {
        (TRANSIT..TRANSIT + 4).for_each(|number| self.table.set(number, !0, Taint::default()));
    }

    fn mark(&mut self, access: &Access, marks: &mut Marks, run: Run, state: ByteState) {
        let copies_to_filled = self.context.is_transfer && matches!(marks, Marks::Filled(_));
        match access.allocation {
            Some(memory) if copies_to_filled && state != ByteState::Written => {
                self.worker.refills.add(self.at.wave, memory, run)
            }
            _ => marks.fill(run, state),
        }
    }

    /// For a byte that is not written.
    fn origin_of(&mut self, access: &Access, marks: &Marks, state: ByteState, address: u64) -> Origin {
        match (state, marks, access.allocation) {
            (ByteState::Carried(origin), ..) => origin,
            (ByteState::Held(number), Marks::Global(shadow), _) => {
                self.origin(Source::Result(HeldResults::of(shadow).get(number)))
            }
            (.., None) => self.origin(Source::Lds),
            (.., Some(stack)) if stack.purpose.kind == AllocationKind::Scratch => {
                self.origin(Source::Stack(self.worker.empty_stores.meant_for(self.at.wave, access)))
            }
            (.., Some(allocation)) => {
                // A heap can have more blocks than there are origins.
                let piece = Pieces::holder(allocation, address).filter(|_| !self.worker.reads.is_crowded());
                self.origin(
                    piece.map_or_else(|| Source::Global(allocation.clone()), |piece| Source::Piece(piece.into())),
                )
            }
        }
    }

    /// These lanes of a plain load have missed LDS.
    pub(super) fn load_past_lds(&mut self, stray: &Stray, first: usize) {
        let taint = Taint { bits: !0, origin: self.origin(Source::OutOfBounds) };
        let bits = self.at.site.effects.writes.first().map_or(!0, |usage| usage.bits);
        for register in first..first + usize::from(stray.bytes).div_ceil(4) {
            self.table.write_lanes(register, stray.lanes, bits, taint);
        }
    }

    /// For a read past an array, into the registers from `first` on. Gives false if it is to be reported now.
    pub(super) fn hold_overrun(&mut self, overrun: &Overrun, first: usize) -> bool {
        let is_strict = overrun.storage == Storage::Lds && self.context.is_on(LDS_OVERREADS);
        if is_strict || !self.worker.past_lds.hold(self.at, Miss::PastArray(overrun.clone())) {
            return false;
        }
        let taint = Taint { bits: !0, origin: self.origin(Source::OutOfBounds) };
        let bits = self.at.site.effects.writes.first().map_or(!0, |usage| usage.bits);
        for (register, lanes) in (first..).zip(overrun.lanes_by_dword).filter(|&(_, lanes)| lanes != 0) {
            self.table.write_lanes(register, lanes, bits, taint);
        }
        true
    }

    #[inline(never)]
    fn load(&mut self, access: &Access, runs: &[Run], marks: &Marks) {
        if marks.get(runs[0].start) == ByteState::Written && string_words::excuses(self.context, self.at, access) {
            return;
        }
        let first = match (registers::of_operand(access.destination), self.at.site.op) {
            (Some(first), _) if moves_bytes(self.at) => first,
            (Some(first), Op::Memory(op)) if matches!(op.transfer, Transfer::Transposed { .. }) => {
                return self.load_transposed(access, marks, &op, first);
            }
            (Some(first), _) if is_formatted(self.at) => return self.load_formatted(access, marks, first),
            (None, Op::Memory(op)) if op.to_lds => TRANSIT,
            _ => return,
        };
        let state = marks.get(runs[0].start);
        let is_alike = |run: &Run| (run.start..run.end).all(|address| marks.get(address) == state);
        if (access.bytes | access.first_byte).is_multiple_of(4) && runs.iter().all(is_alike) {
            let taint = Taint { bits: !0, origin: self.origin_of(access, marks, state, runs[0].start) };
            return words_of(access).for_each(|word| self.table.set(first + word, access.lanes, taint));
        }
        let mut last = None;
        let mut is_expected_word = None;
        for lane in lanes_of(access.lanes) {
            let is_partly_written =
                access.bytes == 4 && (0..4).any(|byte| marks.get(access.address(lane) + byte) == ByteState::Written);
            if is_partly_written && *is_expected_word.get_or_insert_with(|| self.feeds_compare_and_swap()) {
                continue;
            }
            for byte in 0..usize::from(access.bytes) {
                let state = marks.get(access.address(lane) + byte as u64);
                let origin = match last {
                    _ if state == ByteState::Written => continue,
                    Some((known, origin)) if known == state => origin,
                    _ => last.insert((state, self.origin_of(access, marks, state, access.address(lane)))).1,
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
                let from = layout.source(lane, item);
                let bit = item * layout.bits;
                let byte = (from.item * layout.bits / 8).wrapping_sub(access.first_byte.into());
                if access.lanes >> from.lane & 1 == 0 || byte >= access.bytes.into() {
                    continue;
                }
                let state = marks.get(access.address(from.lane) + byte as u64);
                if state != ByteState::Written {
                    let origin = self.origin_of(access, marks, state, access.address(from.lane));
                    let bits = u32::MAX >> (32 - layout.bits) << (bit % 32);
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
            if (start..start + u64::from(access.bytes)).all(|address| marks.get(address) != ByteState::Written) {
                let origin = self.origin_of(access, marks, marks.get(start), start);
                self.table.set_bits(first, 1 << lane, bits, Taint { bits, origin });
            }
        }
    }

    /// A narrow atomic reads its whole word first, and compares that with what its compare-and-swap finds. Unwritten
    /// neighbours equal themselves.
    fn feeds_compare_and_swap(&self) -> bool {
        self.context.ask(self.at.site.pc, false, |load| load.function.feeds_compare_and_swap(load.index))
    }

    /// The state of a byte to which `lanes` store a computed value, in memory that is not the wave's own.
    fn result(&mut self, results: &mut Results, marks: &Marks, origin: Origin, lanes: u64) -> ByteState {
        let held = match (results.last, marks) {
            (Some((known, held)), _) if known == origin => held,
            (_, Marks::Global(shadow)) => results.last.insert((origin, self.hold(shadow, origin, results.lanes))).1,
            _ => None,
        };
        held.unwrap_or_else(|| {
            results.reported_lanes |= lanes;
            results.reported = results.reported.or(origin);
            ByteState::Written
        })
    }

    fn report_results(&mut self, results: Results) {
        if results.reported_lanes != 0 {
            self.report(Sink::Result, results.reported, Some(results.reported_lanes));
        }
    }

    /// What all lanes hold in all registers of the data, if that is the same and wholly undefined.
    fn common_origin(&self, access: &Access, first: usize) -> Option<Origin> {
        let taint_of = |word: usize| self.table.get(first + word, access.lanes.trailing_zeros() as usize);
        let taint = taint_of(words_of(access).start);
        let is_same = |word: usize| taint_of(word) == taint && self.table.is_uniform(first + word, access.lanes);
        (taint.bits == !0 && words_of(access).all(is_same)).then_some(taint.origin)
    }

    #[inline(never)]
    fn store(&mut self, access: &Access, runs: &[Run], data: UndefinedData, marks: &mut Marks) {
        let first = data.first_register;
        for register in first..first + words_of(access).end {
            self.adopt(register);
        }
        let kind = access.allocation.map(|memory| memory.purpose.kind);
        let is_private = matches!(kind, None | Some(AllocationKind::Scratch));
        // The runtime's memory takes whole structures and the arguments of `printf`, with whatever pads them.
        let is_result = |tracer: &Tracer, origin: Origin| {
            !is_private && origin.is_computed() && (kind != Some(AllocationKind::Runtime) || tracer.is_mistaken(origin))
        };
        let mut results = Results { lanes: data.lanes, ..Results::default() };
        if let Some(origin) = self.common_origin(access, first) {
            let state = match is_result(self, origin) {
                true => self.result(&mut results, marks, origin, access.lanes),
                false => ByteState::Carried(origin),
            };
            runs.iter().for_each(|&run| self.mark(access, marks, run, state));
            return self.report_results(results);
        }
        for lane in lanes_of(access.lanes) {
            for byte in 0..usize::from(access.bytes) {
                let (word, shift) = place_in_data(self.at, access, if is_formatted(self.at) { 0 } else { byte });
                let Taint { bits, origin } = self.table.get(first + word, lane);
                let is_truth_value = bits == 1 && origin.is_computed();
                let state = match bits >> shift & 0xff {
                    0 => ByteState::Written,
                    _ if is_result(self, origin) => self.result(&mut results, marks, origin, 1 << lane),
                    0xff => ByteState::Carried(origin),
                    _ if is_truth_value || self.is_mistaken(origin) => ByteState::Carried(origin),
                    // It has some defined bits, as a bit-field does.
                    _ => ByteState::Written,
                };
                let address = access.address(lane) + byte as u64;
                self.mark(access, marks, Run { start: address, end: address + 1 }, state);
            }
        }
        self.report_results(results);
    }

    #[inline(never)]
    fn atomic(&mut self, access: &Access, atomic: Atomic, marks: &mut Marks) {
        // An `and` may be how bits are cleared in the first place.
        let computes = !matches!(atomic, Atomic::Swap | Atomic::CompareSwap { .. } | Atomic::And | Atomic::MaskOr);
        let mut results = Results { lanes: access.lanes, ..Results::default() };
        // The halves of a packed addition are two values.
        let parts = if atomic == Atomic::PackedAdd { 2 } else { 1 };
        let bytes = if parts == 2 { 2 } else { u64::from(access.bytes) };
        for (lane, part) in lanes_of(access.lanes).flat_map(|lane| (0..parts).map(move |part| (lane, part))) {
            let start = access.address(lane) + part * bytes;
            let bits = if parts == 2 { 0xffff << (16 * part) } else { !0 };
            let end = start + bytes;
            // Narrow atomics are built on their word, whose other bytes may be unwritten.
            let old = (start..end)
                .all(|address| marks.get(address) != ByteState::Written)
                .then(|| self.origin_of(access, marks, marks.get(start), start))
                .filter(|origin| computes || origin.is_computed());
            if let Some((origin, first)) = old.zip(registers::of_operand(access.destination)) {
                (0..usize::from(access.bytes) / 4)
                    .for_each(|word| self.table.set_bits(first + word, 1 << lane, bits, Taint { bits, origin }));
            }
            // A packed addition to one value adds zero to its neighbour, which may be padding.
            if parts == 2 && adds_zero(self.at, access, lane, part as usize) {
                continue;
            }
            let operand = (self.worker.operand.lanes >> lane & 1 != 0).then_some(self.worker.operand.origin);
            let operand = operand.filter(|&origin| computes || self.is_mistaken(origin));
            let new = old.filter(|_| atomic != Atomic::Swap).or(operand);
            let state = match new.map(|origin| origin.computed_if(true)) {
                Some(origin) if matches!(marks, Marks::Private(..)) => ByteState::Carried(origin),
                Some(origin) => self.result(&mut results, marks, origin, 1 << lane),
                None => ByteState::Written,
            };
            marks.fill(Run { start, end }, state);
        }
        self.report_results(results);
    }
}
