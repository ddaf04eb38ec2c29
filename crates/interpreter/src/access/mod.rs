//! Loads, stores and atomics.
//!
//! An access is located, announced, and only then carried out, so a wave that is stopped or faults in between has
//! changed nothing. `fast` handles the usual case, in which all lanes fall into one allocation, as offsets from one
//! base. Everything else goes lane by lane through `general`.

mod atomic;
mod buffer;
mod composite;
mod copies;
mod fast;
mod formatted;
mod general;
mod image;
mod locate;
mod located_atomics;
mod multicast;
mod scalar;
mod tensor;

use std::sync::Arc;

use wavetrap_isa::op::{Action, Atomic, Func, Half, MemoryOp, Space, Transfer, Type};
use wavetrap_isa::{Operand, Sreg};
use wavetrap_machine::{Access, AddressSpace, Allocation, Shape, Staged, Wave, lanes_of};
use wavetrap_semantics::Engine;
use wavetrap_semantics::atomic::in_mode;
use wavetrap_semantics::places::{
    PRIVATE_APERTURE, PRIVATE_LANE_BIT, Refusal, Row, Source, Translated, UNSUPPORTED, hidden,
};
use wavetrap_semantics::value::{Lane, Pair, Word};
use wavetrap_semantics::vector::integer;
use wavetrap_semantics::vector::operands::field;

use crate::code::{AccessForm, Context, Next, Read, Uop};
use crate::control::order_memory;
use crate::lowering::Lowering;

/// After this many reads that saw nothing new, a wave gives up its turn.
const POLLS_BEFORE_WAITING: u8 = 8;

pub(crate) fn lower(lowering: &mut Lowering, op: &MemoryOp) -> Translated {
    let instruction = &lowering.site.instruction;
    let op = &in_mode(op, lowering.places.mode);
    let addressing = &instruction.addressing;
    if addressing.tfe {
        return Err(Refusal::Unsupported("the `tfe` modifier"));
    }
    if op.is_scalar() {
        return scalar::lower(lowering, op);
    } else if op.space == Space::Image {
        return image::lower(lowering, op);
    }
    if op.is_multicast {
        lowering.emit(multicast::require_own_bit, &[]);
    }
    let mut is_wide = matches!(op.space, Space::Flat | Space::Global) && addressing.base == Operand::None;
    let has_two_words = is_wide || addressing.idxen && addressing.offen;
    let mut vector = lowering.source(addressing.vector, if has_two_words { Type::U64 } else { Type::U32 })?;
    if op.adds_lane {
        vector = lane_offsets(lowering, 2, op.space == Space::Lds)?;
    }
    let mut base = match op.space {
        Space::Lds if instruction.target.has_lds_limit_in_m0() => Source::scalar(Sreg::M0.0),
        Space::Lds => Source::constant(u32::MAX.into()),
        _ => lowering.scalar_source(addressing.base, Type::U64)?,
    };

    let unit = Source::constant(op.offset_unit(instruction).into());
    if op.has_signed_offsets(instruction) {
        vector = lowering.compute(integer::wide_multiply_add::<_, Lowering>(true, false), &[vector, unit, base], 2)?;
        base = Source::ZERO;
        is_wide = true;
    } else if op.space == Space::Scratch && addressing.scales_offset {
        let multiply = integer::function::<_, Lowering>(Func::Mul, Type::U32).ok_or(UNSUPPORTED)?;
        vector = lowering.compute(multiply, &[vector, unit], 1)?;
    }
    if op.space == Space::Flat && instruction.target.has_lane_in_private_pointers() {
        vector = with_one_private_aperture(lowering, vector)?;
    }
    let offsets = op.offsets(instruction);
    let form = AccessForm { op: *op, offsets, is_wide };
    let dwords = op.dwords() as u16;
    if op.transfer != Transfer::Plain {
        return composite::lower(lowering, form, [vector, base, Source::ZERO, Source::ZERO]);
    }
    let compares = matches!(op.action, Action::Atomic(Atomic::CompareSwap { .. }, _)) && op.space != Space::Lds;
    let data = |operand: Operand, count: u16| match operand {
        Operand::None if op.action == Action::Load => Ok(Source::ZERO),
        _ => lowering.places.row(operand, count).map(Source::vector),
    };
    let mut first = data(instruction.src[0], dwords << u16::from(compares))?;
    let last = match instruction.src[1] {
        _ if op.space == Space::Buffer => lowering.scalar_source(addressing.scalar_offset, Type::U32)?,
        Operand::None if op.pair_scale.is_none() => Source::ZERO,
        second => data(second, dwords)?,
    };
    let returns = instruction.dst != Operand::None && !op.to_lds;
    let words = dwords * form.op.parts() as u16;
    let dst = if returns { lowering.places.row(instruction.dst, words)? } else { lowering.places.temporary(words)? };
    if op.action == Action::Store && op.half == Some(Half::High) {
        first = field(lowering, first, 16, 16, false)?;
    }
    if op.action == Action::Load && op.may_poll(instruction) {
        // An atomic load must not pass an earlier store.
        lowering.emit(order_memory, &[]);
    }
    let fills_half = op.action == Action::Load && op.half.is_some();
    let loaded = if fills_half { lowering.places.temporary(1)? } else { dst };
    fast::emit(lowering, form, &[vector, base, first, last], loaded);
    if op.action == Action::Load {
        place(lowering, op, loaded, dst);
    }

    if op.to_lds {
        // Each lane has a slot of a dword, or of four.
        let slots = lane_offsets(lowering, if dwords > 1 { 4 } else { 2 }, true)?;
        let store = MemoryOp { to_lds: true, ..MemoryOp::plain(Space::Lds, Action::Store, 4 * dwords as u8) };
        let form = AccessForm { op: store, offsets, is_wide: false };
        let sources = [slots, Source::constant(u32::MAX.into()), Source::vector(dst)];
        fast::emit(lowering, form, &sources, dst);
    } else if returns && op.may_poll(instruction) {
        lowering.emit(note_poll, &[Source::vector(dst)]);
    }
    Ok(())
}

/// Turns each lane's pointer to its own private memory into the one that other chips have.
fn with_one_private_aperture(lowering: &mut Lowering, pointers: Source) -> Translated<Source> {
    let function = Lowering::generic(
        #[inline(always)]
        |pointer: Pair<Lane>, of_wave: Word<Lane>, lane: Word<Lane>| {
            let is_own = pointer.high.equals(of_wave | lane << PRIVATE_LANE_BIT);
            Pair { high: is_own.select(Pair::of(PRIVATE_APERTURE).high, pointer.high), ..pointer }
        },
    );
    lowering.compute(function, &[pointers, Source::scalar(hidden::FLAT_SCRATCH + 1), lowering.places.lane_numbers()], 2)
}

/// Each lane's number, shifted, and added to M0 if `from_m0`.
fn lane_offsets(lowering: &mut Lowering, shift: u64, from_m0: bool) -> Translated<Source> {
    let mut base = Source::ZERO;
    if from_m0 {
        let lds_bits = lowering.site.instruction.target.max_lds_bytes().next_power_of_two().ilog2();
        let sources = [Source::scalar(Sreg::M0.0), Source::ZERO, Source::constant(lds_bits.into())];
        base = lowering.compute(integer::extract::<_, Lowering>(false), &sources, 1)?;
    }
    let add = integer::function::<_, Lowering>(Func::ShiftLeftAdd, Type::U32).ok_or(UNSUPPORTED)?;
    lowering.compute(add, &[lowering.places.lane_numbers(), Source::constant(shift), base], 1)
}

fn note_poll(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let Some(lane) = lanes_of(wave.exec()).next().or((!uop.src[0].is_vector).then_some(0)) else { return uop.next() };
    let located = &context.state.located;
    let address = located.address(located.lanes.trailing_zeros() as usize);
    let seen = address.rotate_left(32) ^ uop.site().pc << 8 ^ u64::from(uop.src[0].lane(wave, 0, lane));
    let polls = &mut wave.polls;
    if !polls.seen.contains(&seen) {
        polls.seen.rotate_right(1);
        polls.seen[0] = seen;
        polls.repeats = 0;
        return uop.next();
    }
    polls.repeats += 1;
    if polls.repeats < POLLS_BEFORE_WAITING {
        return uop.next();
    }
    polls.repeats = 0;
    wave.is_waiting = true;
    context.leave_after(wave, uop)
}

/// All the bytes of a micro-operation at the address numbered `part`.
#[inline(always)]
fn whole_access<'a>(
    uop: &Uop,
    part: usize,
    (space, allocation): (AddressSpace, Option<&'a Arc<Allocation>>),
    lanes: u64,
    base: u64,
    offsets: &'a [u32; 64],
) -> Access<'a> {
    let MemoryOp { action, bytes, .. } = uop.form.op;
    let (source, destination) = data_operands(uop, part);
    Access {
        space,
        action,
        lanes,
        base,
        offsets,
        shape: Shape::General,
        bytes,
        dword_stride: 4,
        first_byte: 0,
        source,
        destination,
        staged: Staged(uop.src[2].at),
        allocation,
    }
}

/// The registers of the data at the address numbered `part`.
#[inline(always)]
fn data_operands(uop: &Uop, part: usize) -> (Operand, Operand) {
    let instruction = &uop.site().instruction;
    let op = &uop.form.op;
    if op.to_lds || op.copy_counter().is_some() {
        return (Operand::None, Operand::None);
    }
    let source = instruction.src[part].part(0);
    let destination = instruction.dst.part((part * op.dwords()) as u8);
    (composite::block_register(uop, source), composite::block_register(uop, destination))
}

/// Extends a loaded byte or short by its sign, and merges it with `dst` where it fills half a register.
fn place(lowering: &mut Lowering, op: &MemoryOp, loaded: Row, dst: Row) {
    let (value, constant) = (Source::vector(loaded), |value: u32| Source::constant(value.into()));
    if op.signed && op.bytes < 4 {
        let sources = [value, Source::ZERO, constant(8 * u32::from(op.bytes))];
        lowering.write(integer::extract::<_, Lowering>(true), &sources, loaded);
    }
    if let Some(half) = op.half {
        let offset = if half == Half::High { 16 } else { 0 };
        let rest = if op.clears_other_half { Source::ZERO } else { Source::vector(dst) };
        let sources = [value, constant(offset), constant(0xffff << offset), rest];
        lowering.write(integer::insert::<_, Lowering>(), &sources, dst);
    }
}
