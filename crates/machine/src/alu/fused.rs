//! Pairs of instructions that run as one micro-operation. Both keep all of their effects.

use wavetrap_isa::op::{Alu, Func, Op};
use wavetrap_isa::{Instruction, Modifiers, Operand, Sreg};

use super::integer::add_with_carry;
use super::lanes::fast;
use super::{Part, sources};
use crate::code::{Lowered, Lowering, Row, Source, Uop};
use crate::wave::hidden;

/// How many sources it has, if it is an addition with a carry out that needs no steps before or after.
fn plain_addition(instruction: &Instruction, alu: &Alu) -> Option<usize> {
    let has_special_source = instruction.src.iter().any(|operand| matches!(operand, Operand::Special(_)));
    let is_plain = alu.func == Func::AddCarry && instruction.modifiers == Modifiers::default() && !has_special_source;
    is_plain.then(|| alu.sources.iter().flatten().count())
}

/// The second half of a 64-bit addition, with the first: the carry need not go through a lane mask and back. Gives
/// false, having emitted nothing, for any other instruction.
pub(super) fn wide_addition(lowering: &mut Lowering, instruction: &Instruction, alu: &Alu, dst: Row) -> Lowered<bool> {
    if plain_addition(instruction, alu) != Some(3) {
        return Ok(false);
    }
    let [a, b, carry] = sources(lowering, instruction, alu, Part::Only)?[..] else { return Ok(false) };
    let halves = lowering.file.halves;
    let carry_out = lowering.scalar_dst(instruction.mask_dst, halves as u8)?;
    let is_first_half = |low: &Uop| {
        let is_written = |source: Source| match source.is_vector {
            true => usize::from(source.at) == low.dst.chunk(),
            false => source.at.wrapping_sub(low.scalar_dst.into()) < halves,
        };
        matches!(&low.site().op, Op::Alu(first) if plain_addition(&low.site().instruction, first) == Some(2))
            && low.dst.chunk() + usize::from(halves) == dst.chunk()
            && carry == Source::scalar(low.scalar_dst)
            && low.scalar_dst < Sreg::NULL.0
            && [hidden::SINK, low.scalar_dst].contains(&carry_out)
            && !is_written(a)
            && !is_written(b)
    };
    let Some(low) = lowering.take_previous(is_first_half) else { return Ok(false) };
    let handler = if carry_out == hidden::SINK {
        fast!(lowering.simd, |a: u32, b: u32, c: u32, d: u32| (add_halves([a, b], [c, d]).0, a.wrapping_add(b) < a))
    } else {
        fast!(lowering.simd, |a: u32, b: u32, c: u32, d: u32| add_halves([a, b], [c, d]))
    };
    lowering.emit(handler, &[low.src[0], low.src[1], a, b]).to(low.dst).to_scalar(low.scalar_dst);
    Ok(true)
}

#[inline(always)]
fn add_halves(lows: [u32; 2], highs: [u32; 2]) -> (u64, bool) {
    let low = lows[0].wrapping_add(lows[1]);
    let (high, carry) = add_with_carry(highs[0], highs[1], low < lows[0]);
    (u64::from(high) << 32 | u64::from(low), carry)
}
