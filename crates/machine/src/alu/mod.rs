//! Operations that compute each lane's result from that lane's values.
//!
//! Each function is one closure over plain Rust numbers (`integer`, `float`, `convert`, `compare`), which `lanes`
//! turns into a handler. This file finds an instruction's function and its sources; `operands` and `output` add the
//! modifiers.

pub(crate) mod aligned;
mod compare;
mod convert;
mod directed;
mod divide;
mod dot;
mod float;
pub(crate) mod formats;
mod fused;
pub(crate) mod integer;
pub(crate) mod lanes;
pub(crate) mod media;
pub(crate) mod narrow;
mod operands;
mod output;
pub(crate) mod real;
pub(crate) mod small_floats;
pub(crate) mod sources;
mod transcendental;
pub(crate) mod value;
mod wide;

use wavetrap_isa::op::{Alu, Func, Type};
use wavetrap_isa::{Encoding, Instruction, Operand, Sreg};

pub(crate) use narrow::{bf16_from_f32, f16_from_f32, f16_from_f32_saturating, f32_from_f16};
use operands::*;
pub(crate) use operands::{field, placed_by_sdwa, selected_by_sdwa};

use crate::code::{Lowered, Lowering, Row, Source};
use crate::hardware_registers::Mode;
use crate::wave::hidden;
use crate::{Fault, cross_lane, scalar};

const UNSUPPORTED: Fault = Fault::Unsupported("this instruction");

/// Which result of a packed operation is meant.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Only,
    Low,
    High,
}

pub(crate) fn lower(lowering: &mut Lowering, instruction: &Instruction, alu: &Alu) -> Lowered {
    if instruction.encoding == Encoding::Sopc || matches!(instruction.dst, Operand::Scalar { .. }) {
        return lower_scalar(lowering, instruction, alu);
    }
    if alu.result == Type::Mask {
        return lower_comparison(lowering, instruction, alu);
    }
    if matches!(alu.func, Func::FourSumsOfDifferences { bits: 32, .. }) {
        return media::lower_four_wide_sums(lowering, instruction);
    }
    let words = if alu.packed && alu.result.bits() == 32 { 2 } else { alu.result.bits().div_ceil(32) as u16 };
    let dst = lowering.row(instruction.dst, words)?;
    if !Mode(lowering.mode).is_indexing() {
        if fused::wide_addition(lowering, instruction, alu, dst)? {
            return Ok(());
        }
        return lower_into(lowering, instruction, alu, dst);
    }
    let result = lowering.temporary(words)?;
    lower_into(lowering, instruction, alu, result)?;
    cross_lane::write_indexed(lowering, result, dst, words)
}

/// Both halves of a VOPD pair read before either writes.
pub(crate) fn lower_pair(lowering: &mut Lowering, x: &Alu, y: &Alu) -> Lowered {
    let first = lowering.site.instruction;
    let second = first.second_half().ok_or(UNSUPPORTED)?;
    let (first_dst, second_dst) = (lowering.row(first.dst, 1)?, lowering.row(second.dst, 1)?);
    let is_clobbered = second.src.contains(&first.dst);
    let first_result = if is_clobbered { lowering.temporary(1)? } else { first_dst };
    lowering.scoped(|lowering| lower_into(lowering, &first, x, first_result))?;
    lower_into(lowering, &second, y, second_dst)?;
    if is_clobbered {
        lowering.emit(integer::copy(lowering.simd), &[Source::vector(first_result)]).to(first_dst);
    }
    Ok(())
}

/// The scalar unit's float arithmetic is the vector function, on one lane.
fn lower_scalar(lowering: &mut Lowering, instruction: &Instruction, alu: &Alu) -> Lowered {
    lowering.exec = hidden::FIRST_LANE;
    if alu.result == Type::Mask {
        return compare_into(lowering, instruction, alu, hidden::SCC);
    }
    let (result, dst) = (lowering.temporary(1)?, lowering.scalar_dst(instruction.dst, 1)?);
    lower_into(lowering, instruction, alu, result)?;
    lowering.emit(cross_lane::read_lane, &[Source::vector(result)]).to_scalar(dst);
    Ok(())
}

fn lower_comparison(lowering: &mut Lowering, instruction: &Instruction, alu: &Alu) -> Lowered {
    if alu.writes_exec && instruction.mask_dst == Operand::None {
        return compare_into(lowering, instruction, alu, Sreg::EXEC.0);
    }
    let dst = lowering.scalar_dst(instruction.mask_dst, lowering.file.halves as u8)?;
    compare_into(lowering, instruction, alu, dst)?;
    if alu.writes_exec {
        scalar::copy_mask(lowering, dst, Sreg::EXEC.0);
    }
    Ok(())
}

fn compare_into(lowering: &mut Lowering, instruction: &Instruction, alu: &Alu, dst: u8) -> Lowered {
    let (mut sources, ty) = (sources(lowering, instruction, alu, Part::Only)?, alu.main_type());
    let (handler, inverts) = match alu.func {
        Func::Compare(condition) => {
            let comparison = compare::of(lowering.simd, condition, ty);
            sources.swap(0, usize::from(comparison.swaps));
            (comparison.handler, comparison.inverts)
        }
        _ => {
            sources.push(smallest_normal(ty));
            (float::handler(lowering.simd, alu.func, ty, false).ok_or(UNSUPPORTED)?, false)
        }
    };
    lowering.emit(handler, &sources).to_scalar(dst).with([if inverts { !0 } else { 0 }, 0]);
    Ok(())
}

fn lower_into(lowering: &mut Lowering, instruction: &Instruction, alu: &Alu, dst: Row) -> Lowered {
    if alu.packed {
        return lower_packed(lowering, instruction, alu, dst);
    }
    let mut step = result(lowering, instruction, alu, Part::Only)?;
    let old = Source::vector(dst);
    if let Some(sdwa) = instruction.modifiers.sdwa.filter(|sdwa| sdwa.dst_sel < 6) {
        // A carry comes from the function's own step.
        let value = lowering.temporary(1)?;
        emit(lowering, step, instruction, value)?;
        step = placed_by_sdwa(lowering, Source::vector(value), sdwa, old)?;
    } else if alu.writes_one_half() {
        let keeps = alu.keeps_other_half && instruction.modifiers.sdwa.is_none();
        let high = alu.writes_high_half(instruction);
        // A rounded float has nothing in its high half.
        if keeps || high || !alu.result.is_float() {
            let value = step.run(lowering)?;
            let rest = if keeps || high { old } else { Source::ZERO };
            step = inserted(lowering, value, (if high { 16 } else { 0 }, 16), rest);
        }
    }
    emit(lowering, step, instruction, dst)
}

fn emit(lowering: &mut Lowering, step: Step, instruction: &Instruction, dst: Row) -> Lowered {
    let mask_dst = lowering.scalar_dst(instruction.mask_dst, lowering.file.halves as u8)?;
    lowering.emit(step.handler, &step.sources).to(dst).to_scalar(mask_dst);
    Ok(())
}

fn lower_packed(lowering: &mut Lowering, instruction: &Instruction, alu: &Alu, dst: Row) -> Lowered {
    let is_wide = alu.result.bits() == 32;
    let high_reads_low = (0..3).any(|index| {
        let part = packed_selection(instruction, alu, index, Part::High).high;
        instruction.src[index].part(part.into()) == instruction.dst.part(0)
    });
    let low = if is_wide && !high_reads_low { dst } else { lowering.temporary(1)? };
    lowering.scoped(|lowering| {
        let step = result(lowering, instruction, alu, Part::Low)?;
        emit(lowering, step, instruction, low)
    })?;
    let high = result(lowering, instruction, alu, Part::High)?;
    if !is_wide {
        let high = high.run(lowering)?;
        return emit(lowering, inserted(lowering, high, (16, 16), Source::vector(low)), instruction, dst);
    }
    emit(lowering, high, instruction, lowering.after(dst, 1))?;
    if high_reads_low {
        lowering.emit(integer::copy(lowering.simd), &[Source::vector(low)]).to(dst);
    }
    Ok(())
}

fn packed_selection(instruction: &Instruction, alu: &Alu, index: usize, part: Part) -> Selection {
    let modifiers = &instruction.modifiers;
    let bit = |mask: u8| mask >> index & 1 != 0;
    let high = match part {
        _ if instruction.encoding != Encoding::Vop3p => part == Part::High && !alu.repeats_constant(instruction, index),
        Part::High if alu.func != Func::Move => bit(modifiers.op_sel_hi),
        _ => bit(modifiers.op_sel),
    };
    // VOP3P has no `abs`: those bits negate the high results' sources.
    let neg = bit(if part == Part::High { modifiers.abs } else { modifiers.neg });
    Selection { high, abs: false, neg: neg && alu.result.is_float() }
}

/// The sources as the function takes them: widened, modified, and in its order.
fn sources(lowering: &mut Lowering, instruction: &Instruction, alu: &Alu, part: Part) -> Lowered<Vec<Source>> {
    let mut sources = Vec::new();
    for (index, ty) in alu.sources.iter().enumerate().filter_map(|(index, ty)| Some((index, (*ty)?))) {
        sources.push(source(lowering, instruction, alu, (index, ty), part)?);
    }
    sources.swap(0, usize::from(alu.reversed));
    Ok(sources)
}

fn source(
    lowering: &mut Lowering,
    instruction: &Instruction,
    alu: &Alu,
    (index, mut ty): (usize, Type),
    part: Part,
) -> Lowered<Source> {
    let (modifiers, mut operand) = (&instruction.modifiers, alu.operand(instruction, index));
    if ty == Type::Mask {
        return lowering.scalar_source(operand, if lowering.file.halves == 2 { Type::U64 } else { Type::U32 });
    }
    let bit = |mask: u8| mask >> index & 1 != 0;
    let mut selection = match part {
        Part::Only => Selection {
            high: alu.reads_high_half(instruction, index),
            abs: bit(modifiers.abs),
            neg: bit(modifiers.neg),
        },
        _ => packed_selection(instruction, alu, index, part),
    };
    if matches!(alu.func, Func::FmaMix | Func::MadMix) {
        ty = if bit(modifiers.op_sel_hi) { Type::F16 } else { Type::F32 };
    } else if alu.packed && ty.bits() == 32 {
        operand = match (operand, std::mem::take(&mut selection.high)) {
            (Operand::Int(value), true) => Operand::Int(value >> 7),
            (Operand::Float(_) | Operand::Literal(_), true) => Operand::Int(0),
            (_, high) => operand.part(high.into()),
        };
    }

    let mut source = lowering.source(operand, ty)?;
    if Mode(lowering.mode).is_indexing() && source.is_vector {
        source = cross_lane::read_indexed(lowering, source, index, ty.bits().div_ceil(32) as u16)?;
    }
    if index == 0 && modifiers.dpp.is_some() {
        source = cross_lane::route_by_dpp(lowering, source, ty.bits().div_ceil(32) as u16)?;
    }
    if let Some(sdwa) = modifiers.sdwa.filter(|_| index < 2) {
        source = selected_by_sdwa(lowering, source, sdwa.src_sel[index], sdwa.sign_extend[index] && !ty.is_float())?;
    }

    // `v_pack_b32_f16` does not widen its halves.
    if alu.func == Func::ConvertPack && alu.result == Type::U32 {
        return integer_source(lowering, source, Type::U16, selection, false);
    }
    if ty.is_float() {
        let source = float_source(lowering, source, ty, selection)?;
        let is_quotient = alu.func == Func::DivFixup && index == 0;
        return if is_quotient { Ok(source) } else { flushed_input(lowering, source, alu.func, ty) };
    }
    if ty.bits() == 16 && alu.reversed && index == 0 && matches!(alu.func, Func::ShiftLeft | Func::ShiftRight) {
        return field(lowering, source, if selection.high { 16 } else { 0 }, 4, false);
    }
    if !matches!(alu.func, Func::Move | Func::Select) {
        (selection.abs, selection.neg) = (false, false);
    }
    let ignores_top = alu.result.bits() == 16 && !modifiers.clamp && low_bits_depend_on_low_bits(alu.func);
    let is_count = matches!(alu.func, Func::AlignBit | Func::AlignByte);
    integer_source(lowering, source, ty, selection, !ignores_top && !is_count)
}

fn low_bits_depend_on_low_bits(func: Func) -> bool {
    use Func::*;
    matches!(func, Move | Select | Add | Sub | Mul | Mad | Not | And | Or | Xor | BitOp3 | ShiftLeft)
}

/// The instruction's result, not yet placed in its register.
fn result(lowering: &mut Lowering, instruction: &Instruction, alu: &Alu, part: Part) -> Lowered<Step> {
    if let Func::Dot(first, second) = alu.func {
        let step = dot::step(lowering, instruction, alu, [first, second])?;
        return finish(lowering, step, instruction, alu);
    }
    let mut sources = sources(lowering, instruction, alu, part)?;
    if let Some(func) = alu.func.packs() {
        if alu.result == Type::U32 && instruction.target.packs_halves_as_numbers() {
            return Ok(output::packed_halves(lowering, &sources));
        }
        for source in sources.iter_mut().filter(|_| alu.result != Type::U32) {
            // Rounding toward zero is left to the narrowing, whatever the mode.
            let result = if alu.func == Func::ConvertPackTowardZero { Type::F32 } else { alu.result };
            let step = function(lowering, instruction, &Alu { func, result, ..*alu }, vec![*source])?;
            *source = finish(lowering, step, instruction, alu)?.run(lowering)?;
        }
        return Ok(inserted(lowering, sources[1], (16, 16), sources[0]));
    }
    if alu.packed && alu.func == Func::Move && part == Part::High {
        sources.swap(0, 1);
    }
    let first = sources[0];
    let mut step = function(lowering, instruction, alu, sources)?;
    if alu.func.is_transcendental() && alu.result == Type::F16 && Mode(lowering.mode).saturates_f16() {
        step = output::finite_at_poles(lowering, step, first)?;
    }
    // The flag of `v_div_scale` comes from this very step, so nothing may follow it.
    if alu.func == Func::DivScale { Ok(step) } else { finish(lowering, step, instruction, alu) }
}

fn finish(lowering: &mut Lowering, step: Step, instruction: &Instruction, alu: &Alu) -> Lowered<Step> {
    if alu.result.is_float() {
        return output::float_result(lowering, step, instruction, alu);
    }
    let converts = matches!(alu.func, Func::Convert | Func::ConvertPack);
    if alu.result.bits() == 16 && (converts || instruction.modifiers.clamp) {
        return saturated(lowering, step, alu.result.is_signed() || alu.func == Func::Sub, alu.result);
    }
    Ok(step)
}

/// The step that applies the function itself.
fn function(lowering: &mut Lowering, instruction: &Instruction, alu: &Alu, mut sources: Vec<Source>) -> Lowered<Step> {
    use Func::*;
    let (s, mode, target) = (lowering.simd, Mode(lowering.mode), instruction.target);
    let ty = if matches!(alu.func, FmaMix | MadMix) { Type::F32 } else { alu.main_type() };
    if let Some(step) = media::step(instruction, alu, mode, &sources) {
        return Ok(step);
    }
    if let Some((first, second)) = as_two_functions(alu.func) {
        let inner = function(lowering, instruction, &Alu { func: first, ..*alu }, sources[..2].to_vec())?;
        let sources = vec![inner.run(lowering)?, sources[2]];
        return function(lowering, instruction, &Alu { func: second, ..*alu }, sources);
    }
    sources.extend(match alu.func {
        BitOp3 => Some(Source::constant(instruction.immediate.into())),
        ConvertByte(byte) => Some(Source::constant(8 * u64::from(byte))),
        CountLowerLanesLow | CountLowerLanesHigh => Some(lowering.lane_numbers()),
        DivFmas => Some(Source::scalar(Sreg::VCC.0)),
        Fract => Some(float_constant(1.0 - 0.5f64.powi(precision(ty)), ty)),
        _ => None,
    });
    let needs_flag = lowering.scalar_dst(instruction.mask_dst, 1)? != hidden::SINK;
    if alu.result.is_float() && directed::rounds(alu.func) && mode.rounding(alu.result) != 0 {
        return directed::step(lowering, alu, ty, &sources);
    }
    let flushes = alu.result.bits() >= 32 && output::flushes(alu, mode, target);
    let saturating = integer::saturating(s, alu.func, widened(ty));
    let handler = match alu.func {
        Convert | ConvertFloor | ConvertNearest | ConvertByte(_) => {
            convert::handler(s, alu.func, widened(alu.result), widened(ty))
        }
        FmaLegacy if target.legacy_fma_always_flushes() => Some(float::flushing_product(s, alu.func, ty)),
        Mul | Fma | FmaMix if ty.is_float() && flushes => Some(float::flushing_product(s, alu.func, ty)),
        _ if ty.is_float() => float::handler(s, alu.func, ty, mode.is_ieee(target)),
        Mad if alu.result.bits() == 64 => Some(if instruction.modifiers.clamp {
            integer::saturating_wide_multiply_add(ty)
        } else {
            integer::wide_multiply_add(s, ty, needs_flag)
        }),
        AddCarry if !instruction.modifiers.clamp => integer::add_carry(s, sources.len() > 2, needs_flag),
        _ if instruction.modifiers.clamp && alu.result.bits() == 32 && saturating.is_some() => saturating,
        func => integer::by_scalar_amounts(s, func, widened(ty), &sources).or(integer::handler(s, func, widened(ty))),
    };
    Ok(Step::new(handler.ok_or(UNSUPPORTED)?, &sources).of_type(widened(alu.result)))
}

fn as_two_functions(func: Func) -> Option<(Func, Func)> {
    use Func::*;
    Some(match func {
        Min3 => (Min, Min),
        Max3 => (Max, Max),
        MinMax => (Min, Max),
        MaxMin => (Max, Min),
        Minimum3 => (Minimum, Minimum),
        Maximum3 => (Maximum, Maximum),
        MinimumMaximum => (Minimum, Maximum),
        MaximumMinimum => (Maximum, Minimum),
        _ => return None,
    })
}

fn precision(ty: Type) -> i32 {
    match ty {
        Type::F16 => 11,
        Type::F64 => 53,
        _ => 24,
    }
}
