//! Dot products of the values packed in two registers. Floats are added in f64 and rounded once, which a card does not.

use wavetrap_isa::op::{Alu, Format, Type};
use wavetrap_isa::{Encoding, Instruction};

use super::formats::Float;
use super::lanes::{fast, plain};
use super::narrow::{f32_from_bf16, flushed_f32_from_bf16, flushed_f32_from_f16};
use super::operands::{Selection, Step, field, float_source, inserted, integer_source};
use super::real::flush;
use super::{UNSUPPORTED, f32_from_f16};
use crate::code::{Lowered, Lowering, Source};
use crate::cross_lane;

pub(super) fn step(
    lowering: &mut Lowering,
    instruction: &Instruction,
    alu: &Alu,
    formats: [Format; 2],
) -> Lowered<Step> {
    let (s, modifiers) = (lowering.simd, &instruction.modifiers);
    let (a, b) = (terms(lowering, instruction, alu, 0, formats[0])?, terms(lowering, instruction, alu, 1, formats[1])?);
    let mut addend = lowering.source(alu.operand(instruction, 2), alu.result)?;
    if alu.result.is_float() {
        let (high, abs, neg) = (alu.reads_high_half(instruction, 2), modifiers.abs & 4 != 0, modifiers.neg & 4 != 0);
        addend = float_source(lowering, addend, alu.result, Selection { high, abs, neg })?;
    }
    // For each source, whether it is signed, or BF8; then whether the sum saturates, and whether as a signed one.
    let flags = formats.map(|format| matches!(format, Format::Integer { signed: true, .. } | Format::Bf8));
    let flags = [flags[0], flags[1], modifiers.clamp, alu.result.is_signed()];
    let flags = flags.iter().rev().fold(0, |bits, &flag| bits << 1 | u64::from(flag));
    let flushes = formats[0].is_flushed_in_products(instruction.target) || alu.result == Type::Bf16;
    let handler = match (formats[0], formats[0].bits()) {
        (Format::F16, _) if flushes => fast!(s, |a: u32, b: u32, c: f32| flushed_sum(a, b, c, flushed_f32_from_f16)),
        (Format::Bf16, _) if flushes => fast!(s, |a: u32, b: u32, c: f32| flushed_sum(a, b, c, flushed_f32_from_bf16)),
        (Format::F16, _) => fast!(s, |a: u32, b: u32, c: f32| sum::<16>(a, b, c, f32_from_f16, f32_from_f16)),
        (Format::Bf16, _) => fast!(s, |a: u32, b: u32, c: f32| sum::<16>(a, b, c, f32_from_bf16, f32_from_bf16)),
        (Format::Fp8 | Format::Bf8, _) => plain(|a: u32, b: u32, c: f32, flags: u32| {
            let [left, right] = [1, 2].map(|bit| Float::of(if flags & bit != 0 { Format::Bf8 } else { Format::Fp8 }));
            sum::<8>(a, b, c, |bits| left.decode_small(bits), |bits| right.decode_small(bits))
        }),
        (_, 8) if !modifiers.clamp => {
            fast!(s, |a: u32, b: u32, c: u32, flags: u32| c.wrapping_add(products::<8>(a, b, flags) as u32))
        }
        (_, 4) => plain(integer_sum::<4>),
        (_, 8) => plain(integer_sum::<8>),
        (_, 16) => plain(integer_sum::<16>),
        _ => return Err(UNSUPPORTED),
    };
    Ok(Step::new(handler, &[a, b, addend, Source::constant(flags)]))
}

/// A packed source, with its halves chosen and their signs changed.
fn terms(
    lowering: &mut Lowering,
    instruction: &Instruction,
    alu: &Alu,
    index: usize,
    format: Format,
) -> Lowered<Source> {
    let (modifiers, is_packed) = (&instruction.modifiers, instruction.encoding == Encoding::Vop3p);
    let bit = |mask: u8| mask >> index & 1 != 0;
    let ty = match format {
        Format::F16 => Type::F16,
        Format::Bf16 => Type::Bf16,
        _ => Type::U32,
    };
    let mut source = lowering.source(instruction.src[index], ty)?;
    if index == 0 && modifiers.dpp.is_some() {
        source = cross_lane::route_by_dpp(lowering, source, 1)?;
    }
    let highs = match is_packed {
        _ if ty.is_float() && alu.repeats_constant(instruction, index) => [false; 2],
        true => [bit(modifiers.op_sel), bit(modifiers.op_sel_hi)],
        false => [false, true],
    };
    let has_signs = ty.is_float() && (bit(modifiers.abs) || bit(modifiers.neg));
    if highs == [false, true] && !has_signs {
        return Ok(source);
    }
    let mut halves = [source; 2];
    for (half, value) in halves.iter_mut().enumerate() {
        let neg = has_signs && bit(if is_packed && half == 1 { modifiers.abs } else { modifiers.neg });
        let selection = Selection { high: false, abs: has_signs && !is_packed && bit(modifiers.abs), neg };
        let chosen = field(lowering, source, 16 * u32::from(highs[half]), 16, false)?;
        *value = integer_source(lowering, chosen, Type::U16, selection, false)?;
    }
    inserted(lowering, halves[1], (16, 16), halves[0]).run(lowering)
}

#[inline(always)]
fn flushed_sum(a: u32, b: u32, c: f32, widen: impl Fn(u32) -> f32 + Copy) -> f32 {
    flush(sum::<16>(a, b, flush(c), widen, widen))
}

#[inline(always)]
fn sum<const BITS: u32>(a: u32, b: u32, c: f32, left: impl Fn(u32) -> f32, right: impl Fn(u32) -> f32) -> f32 {
    let mut sum = -0.0;
    for index in 0..32 / BITS {
        sum += f64::from(left(a >> (index * BITS))) * f64::from(right(b >> (index * BITS)));
    }
    (sum + f64::from(c)) as f32
}

#[inline(always)]
fn products<const BITS: u32>(a: u32, b: u32, flags: u32) -> i64 {
    let mut sum = 0;
    for index in 0..32 / BITS {
        let term = |word: u32, is_signed: bool| {
            let top = word << (32 - BITS - index * BITS);
            i64::from(if is_signed { top as i32 >> (32 - BITS) } else { (top >> (32 - BITS)) as i32 })
        };
        sum += term(a, flags & 1 != 0) * term(b, flags & 2 != 0);
    }
    sum
}

fn integer_sum<const BITS: u32>(a: u32, b: u32, c: u32, flags: u32) -> u32 {
    let sum = products::<BITS>(a, b, flags);
    match (flags & 4 != 0, flags & 8 != 0) {
        (false, _) => c.wrapping_add(sum as u32),
        (true, true) => (sum + i64::from(c as i32)).clamp(i32::MIN.into(), i32::MAX.into()) as u32,
        (true, false) => (sum + i64::from(c)).min(u32::MAX.into()) as u32,
    }
}
