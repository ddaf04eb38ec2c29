//! Loads, stores and atomics.
//!
//! An access is located, announced, and only then carried out, so a wave that is stopped or faults in between has
//! changed nothing. `fast` handles the usual case, in which all lanes fall into one allocation, as offsets from one
//! base. Everything else goes lane by lane through `general`.

mod atomic;
mod buffer;
mod composite;
mod fast;
mod formatted;
mod general;
mod locate;
mod located_atomics;
mod scalar;

use std::sync::Arc;

use wavetrap_isa::op::{Action, Atomic, Func, Half, MemoryOp, Space, Transfer, Type};
use wavetrap_isa::{Operand, Sreg};

pub(crate) use locate::Located;

use crate::alu::{self, integer};
use crate::code::{Context, Lowered, Lowering, Next, Row, Source, Uop};
use crate::{Allocation, Fault, Wave, lanes_of};

/// Flat addresses with these high words are in LDS and in scratch. No host address has them.
pub const SHARED_APERTURE: u64 = 0x0001_0000_0000_0000;
pub const PRIVATE_APERTURE: u64 = 0x0002_0000_0000_0000;
/// A global address means the same with this bit set, so that host memory can have a second address, as it has on a
/// card. Such accesses take the slow path.
pub const ALIAS_BIT: u64 = 0x0004_0000_0000_0000;
/// After this many reads that saw nothing new, a wave gives up its turn.
const POLLS_BEFORE_WAITING: u8 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AddressSpace {
    Global,
    /// Addresses count from the start of the work-group's LDS.
    Lds,
    /// The wave's own private memory, through instructions that interleave the lanes.
    Scratch,
}

/// Lanes of one instruction that touch one allocation, or LDS. A scalar access is lane 0.
#[derive(Clone, Copy, Debug)]
pub struct Access<'a> {
    pub space: AddressSpace,
    pub action: Action,
    pub lanes: u64,
    /// A lane's address is this plus its offset.
    pub base: u64,
    pub offsets: &'a [u32; 64],
    /// For each lane.
    pub bytes: u8,
    /// From one dword of a lane's data to the next: 4, unless the lanes are interleaved.
    pub dword_stride: u32,
    /// Where these bytes lie in the data of `source` and `destination`. Not 0 only for a part of a split access.
    pub first_byte: u8,
    /// The first register that is stored, and the first that is loaded. A load to LDS is a load with no
    /// destination, and then a store with no source.
    pub source: Operand,
    pub destination: Operand,
    pub staged: Staged,
    /// `None` for LDS.
    pub allocation: Option<&'a Arc<Allocation>>,
}

/// Where a load to LDS, or a store that converts, has put the bytes that it is about to store.
#[derive(Clone, Copy, Debug, Default)]
pub struct Staged(u16);

impl Staged {
    /// `index` counts from the start of the lane's data.
    pub fn byte(self, wave: &Wave, lane: usize, index: usize) -> u8 {
        let row = Source { at: self.0, is_vector: true, ..Source::ZERO };
        row.lane(wave, index / 4, lane).to_le_bytes()[index % 4]
    }
}

impl<'a> Access<'a> {
    /// All the bytes of a micro-operation at the address numbered `part`.
    #[inline(always)]
    fn of(
        uop: &Uop,
        part: usize,
        (space, allocation): (AddressSpace, Option<&'a Arc<Allocation>>),
        lanes: u64,
        base: u64,
        offsets: &'a [u32; 64],
    ) -> Access<'a> {
        let (MemoryOp { action, bytes, .. }, (source, destination)) = (uop.plan.op, data_operands(uop, part));
        let (dword_stride, first_byte, staged) = (4, 0, Staged(uop.src[2].at));
        Access {
            space,
            action,
            lanes,
            base,
            offsets,
            bytes,
            dword_stride,
            first_byte,
            source,
            destination,
            staged,
            allocation,
        }
    }

    #[inline(always)]
    pub fn address(&self, lane: usize) -> u64 {
        self.base.wrapping_add(self.offsets[lane].into())
    }

    pub fn writes(&self) -> bool {
        self.action != Action::Load
    }

    /// The runs of bytes that a lane touches, as address and length, in the order of its data.
    pub fn ranges(&self, lane: usize) -> impl Iterator<Item = (u64, u8)> + use<> {
        let (address, bytes, stride) = (self.address(lane), self.bytes, u64::from(self.dword_stride));
        let run = if stride == 4 { bytes } else { bytes.min(4) };
        (0..u64::from(bytes / run)).map(move |index| (address + index * stride, run))
    }
}

/// Lanes of one instruction that are outside all that they may use.
#[derive(Clone, Debug, PartialEq)]
pub struct Stray {
    pub space: AddressSpace,
    pub action: Action,
    pub lanes: u64,
    /// In scratch, these are offsets into one work-item's private memory.
    pub addresses: [u64; 64],
    /// The scalar unit made it, for the whole wave. Its address is lane 0's.
    pub is_scalar: bool,
    pub bytes: u8,
    /// The first vector register that gets zero in place of a loaded value.
    pub destination: Operand,
}

/// What a memory micro-operation does.
///
/// Its sources are the vector address, the scalar base (for LDS, a limit), the data, and then a buffer's or scalar
/// load's `soffset`, or LDS's second data.
#[derive(Clone, Copy)]
pub(crate) struct Plan {
    op: MemoryOp,
    /// Added to every address. The second is for the other address of an LDS pair.
    offsets: [i32; 2],
    /// The vector address is 64 bits wide, and there is no scalar base.
    is_wide: bool,
}

impl Plan {
    pub const NONE: Plan =
        Plan { op: MemoryOp::plain(Space::Global, Action::Load, 4), offsets: [0; 2], is_wide: false };

    fn parts(&self) -> usize {
        1 + usize::from(self.op.pair_scale.is_some())
    }

    /// From the first address to the one numbered `part`.
    #[inline(always)]
    fn distance_to(&self, part: usize) -> i32 {
        self.offsets[part] - self.offsets[0]
    }

    /// The data for the address numbered `part`.
    fn data(uop: &Uop, part: usize) -> &Source {
        &uop.src[2 + part]
    }
}

pub(crate) fn lower(lowering: &mut Lowering, op: &MemoryOp) -> Lowered {
    let (instruction, op) = (&lowering.site.instruction, &atomic::in_mode(op, lowering.mode));
    let addressing = &instruction.addressing;
    if addressing.tfe {
        return Err(Fault::Unsupported("the `tfe` modifier"));
    }
    if op.is_scalar() {
        return scalar::lower(lowering, op);
    }
    let is_wide = matches!(op.space, Space::Flat | Space::Global) && addressing.base == Operand::None;
    let has_two_words = is_wide || addressing.idxen && addressing.offen;
    let mut vector = lowering.source(addressing.vector, if has_two_words { Type::U64 } else { Type::U32 })?;
    if op.adds_lane {
        vector = lane_offsets(lowering, 2, op.space == Space::Lds)?;
    }
    let base = match op.space {
        Space::Lds if instruction.target.has_lds_limit_in_m0() => Source::scalar(Sreg::M0.0),
        Space::Lds => Source::constant(u32::MAX.into()),
        _ => lowering.scalar_source(addressing.base, Type::U64)?,
    };

    let offsets = match op.pair_scale {
        Some(scale) => [0, 8].map(|shift| (addressing.offset >> shift & 0xff) * i32::from(scale)),
        None => [addressing.offset, 0],
    };
    let (plan, dwords) = (Plan { op: *op, offsets, is_wide }, op.dwords() as u16);
    if op.transfer != Transfer::Plain {
        return composite::lower(lowering, plan, [vector, base, Source::ZERO, Source::ZERO]);
    }
    let compares = matches!(op.action, Action::Atomic(Atomic::CompareSwap { .. }, _)) && op.space != Space::Lds;
    let data = |operand: Operand, count: u16| match operand {
        Operand::None if op.action == Action::Load => Ok(Source::ZERO),
        _ => lowering.row(operand, count).map(Source::vector),
    };
    let mut first = data(instruction.src[0], dwords << u16::from(compares))?;
    let last = match instruction.src[1] {
        _ if op.space == Space::Buffer => lowering.scalar_source(addressing.scalar_offset, Type::U32)?,
        Operand::None if op.pair_scale.is_none() => Source::ZERO,
        second => data(second, dwords)?,
    };
    let returns = instruction.dst != Operand::None && !op.to_lds;
    let words = dwords * plan.parts() as u16;
    let dst = if returns { lowering.row(instruction.dst, words)? } else { lowering.temporary(words)? };
    if op.action == Action::Store && op.half == Some(Half::High) {
        first = alu::field(lowering, first, 16, 16, false)?;
    }
    if op.action == Action::Load && may_poll(lowering, op) {
        // An atomic load must not pass an earlier store.
        lowering.emit(crate::control::order_memory, &[]);
    }
    let fills_half = op.action == Action::Load && op.half.is_some();
    let loaded = if fills_half { lowering.temporary(1)? } else { dst };
    fast::emit(lowering, plan, &[vector, base, first, last], loaded);
    if op.action == Action::Load {
        place(lowering, op, loaded, dst);
    }

    if op.to_lds {
        // Each lane has a slot of a dword, or of four.
        let slots = lane_offsets(lowering, if dwords > 1 { 4 } else { 2 }, true)?;
        let store = MemoryOp { to_lds: true, ..MemoryOp::plain(Space::Lds, Action::Store, 4 * dwords as u8) };
        let plan = Plan { op: store, offsets, is_wide: false };
        let sources = [slots, Source::constant(u32::MAX.into()), Source::vector(dst)];
        fast::emit(lowering, plan, &sources, dst);
    } else if returns && may_poll(lowering, op) {
        lowering.emit(note_poll, &[Source::vector(dst)]);
    }
    Ok(())
}

/// Each lane's number, shifted, and added to M0 if `from_m0`.
fn lane_offsets(lowering: &mut Lowering, shift: u64, from_m0: bool) -> Lowered<Source> {
    let mut base = Source::ZERO;
    if from_m0 {
        let lds_bits = lowering.site.instruction.target.max_lds_bytes().next_power_of_two().ilog2();
        let sources = [Source::scalar(Sreg::M0.0), Source::ZERO, Source::constant(lds_bits.into())];
        base = lowering.compute(integer::extract(lowering.simd, false), &sources, 1)?;
    }
    let add =
        integer::handler(lowering.simd, Func::ShiftLeftAdd, Type::U32).ok_or(Fault::Unsupported("this instruction"))?;
    lowering.compute(add, &[lowering.lane_numbers(), Source::constant(shift), base], 1)
}

/// Compilers make atomic and volatile loads bypass the nearest cache.
fn may_poll(lowering: &Lowering, op: &MemoryOp) -> bool {
    let cache = lowering.site.instruction.addressing.cache;
    op.space != Space::Scratch && (op.action != Action::Load || cache.glc || cache.dlc || cache.scc || cache.scope != 0)
}

fn note_poll(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let Some(lane) = lanes_of(wave.exec()).next().or((!uop.src[0].is_vector).then_some(0)) else { return uop.next() };
    let located = &context.core.located;
    let address = located.address(located.lanes.trailing_zeros() as usize);
    let seen = address.rotate_left(32) ^ uop.site().pc << 8 ^ u64::from(uop.src[0].lane(wave, 0, lane));
    let polls = &mut wave.polls;
    if !polls.seen.contains(&seen) {
        polls.seen.rotate_right(1);
        (polls.seen[0], polls.repeats) = (seen, 0);
        return uop.next();
    }
    polls.repeats += 1;
    if polls.repeats < POLLS_BEFORE_WAITING {
        return uop.next();
    }
    (polls.repeats, wave.is_waiting) = (0, true);
    context.leave_after(wave, uop)
}

/// The registers of the data at the address numbered `part`.
#[inline(always)]
fn data_operands(uop: &Uop, part: usize) -> (Operand, Operand) {
    let (instruction, op) = (&uop.site().instruction, &uop.plan.op);
    if op.to_lds {
        return (Operand::None, Operand::None);
    }
    let (source, destination) = (instruction.src[part].part(0), instruction.dst.part((part * op.dwords()) as u8));
    (composite::block_register(uop, source), composite::block_register(uop, destination))
}

/// Extends a loaded byte or short by its sign, and merges it with `dst` where it fills half a register.
fn place(lowering: &mut Lowering, op: &MemoryOp, loaded: Row, dst: Row) {
    let (value, constant) = (Source::vector(loaded), |value: u32| Source::constant(value.into()));
    if op.signed && op.bytes < 4 {
        let sources = [value, Source::ZERO, constant(8 * u32::from(op.bytes))];
        lowering.emit(integer::extract(lowering.simd, true), &sources).to(loaded);
    }
    if let Some(half) = op.half {
        let offset = if half == Half::High { 16 } else { 0 };
        let rest = if op.clears_other_half { Source::ZERO } else { Source::vector(dst) };
        let sources = [value, constant(offset), constant(0xffff << offset), rest];
        lowering.emit(integer::insert(lowering.simd), &sources).to(dst);
    }
}
