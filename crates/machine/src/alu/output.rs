//! The steps after a float function, in a card's order: rounding, `omod`, `clamp`, and the flushing of denormals.

use wavetrap_isa::op::{Alu, Func, Type};
use wavetrap_isa::{Instruction, Target};

use super::lanes::{fast, plain};
use super::narrow::*;
use super::operands::{Selection, Step, float_constant, float_source, follows_denormal_mode, smallest_normal, widened};
use super::real::Real;
use super::{UNSUPPORTED, directed, float};
use crate::SimdLevel;
use crate::code::{Handler, Lowered, Lowering, Source};
use crate::hardware_registers::Mode;

/// Applies `omod`, `clamp` and the mode to a float result, and rounds it to 16 bits where it has those.
pub(super) fn float_result(
    lowering: &mut Lowering,
    mut step: Step,
    instruction: &Instruction,
    alu: &Alu,
) -> Lowered<Step> {
    let (s, mode, ty, modifiers) = (lowering.simd, Mode(lowering.mode), alu.result, &instruction.modifiers);
    let target = instruction.target;
    // The step that scales also flushes.
    let is_scaled = modifiers.omod != 0 && obeys_omod(alu, mode, target);
    if is_scaled {
        step = scaled(lowering, step, alu, [2.0, 4.0, 0.5][usize::from(modifiers.omod - 1) % 3])?;
    }
    if modifiers.clamp {
        let value = step.run(lowering)?;
        let for_nan = if mode.clamps_nan(target) { Source::ZERO } else { value };
        step = Step::new(float::clamp(s, ty), &[value, for_nan]).of_type(widened(ty));
    }
    if !is_scaled && flushes(alu, mode, target) {
        step = flushed(lowering, step, alu)?;
    }
    narrowed(lowering, step, alu)
}

pub(super) fn flushes(alu: &Alu, mode: Mode, target: Target) -> bool {
    let only_chooses = !target.min_max_flush_results() && alu.func.chooses_a_source() || alu.func == Func::DivFixup;
    mode.flushes_results(alu.result) && follows_denormal_mode(alu.func, alu.result, target) && !only_chooses
}

/// Before gfx12, only outside IEEE mode and where the result is no denormal anyway.
fn obeys_omod(alu: &Alu, mode: Mode, target: Target) -> bool {
    let is_never_denormal = alu.result == Type::F32
        && (alu.func.is_transcendental() || alu.func == Func::FmaLegacy && target.legacy_fma_always_flushes());
    !target.has_ieee_and_clamp_modes()
        || !mode.is_ieee(target) && (mode.flushes_results(alu.result) || is_never_denormal)
}

/// `omod` takes the rounded result, so halving does not undo an overflow. A zero or denormal becomes +0, but what
/// becomes too small by halving keeps its sign.
fn scaled(lowering: &mut Lowering, step: Step, alu: &Alu, factor: f64) -> Lowered<Step> {
    fn without_tiny<T: Real>(s: SimdLevel) -> Handler {
        fast!(s, |x: T, factor: T, smallest: T| {
            let kept = if (factor < T::ONE) & (x.abs() < smallest + smallest) { T::ZERO.copysign(x) } else { x };
            if x.abs() < smallest { T::ZERO } else { kept }
        })
    }
    let (s, ty, factor) = (lowering.simd, alu.result, float_constant(factor, alu.result));
    let step = if ty == Type::F16 { flushed(lowering, step, alu)? } else { step };
    let mut value = narrowed(lowering, step, alu)?.run(lowering)?;
    value = float_source(lowering, value, ty, Selection::default())?;
    let handler = if ty == Type::F64 { without_tiny::<f64>(s) } else { without_tiny::<f32>(s) };
    value = Step::new(handler, &[value, factor, smallest_normal(ty)]).of_type(widened(ty)).run(lowering)?;
    if Mode(lowering.mode).rounding(ty) != 0 && !alu.func.is_transcendental() {
        return directed::step(lowering, &Alu { func: Func::Mul, ..*alu }, ty, &[value, factor]);
    }
    let multiply = float::handler(s, Func::Mul, ty, false).ok_or(UNSUPPORTED)?;
    Ok(Step::new(multiply, &[value, factor]).of_type(widened(ty)))
}

/// An f16 is not rounded yet, and stays if rounding it to 11 bits makes it normal.
fn flushed(lowering: &mut Lowering, step: Step, alu: &Alu) -> Lowered<Step> {
    let least = match alu.result {
        Type::F16 if alu.func != Func::ConvertPackTowardZero => float_constant(4095.0 / 4096.0 / 16384.0, Type::F16),
        ty => smallest_normal(ty),
    };
    let handler = float::flush_below(lowering.simd, alu.result);
    Ok(Step::new(handler, &[step.run(lowering)?, least]).of_type(widened(alu.result)))
}

fn narrowed(lowering: &mut Lowering, step: Step, alu: &Alu) -> Lowered<Step> {
    let s = lowering.simd;
    let narrow = match alu.result {
        Type::F16 if alu.func == Func::ConvertPackTowardZero => fast!(s, |x: f32| f16_from_f32_toward_zero(x)),
        Type::F16 if Mode(lowering.mode).saturates_f16() => fast!(s, |x: f32| f16_from_f32_saturating(x)),
        Type::F16 => fast!(s, |x: f32| f16_from_f32(x)),
        Type::Bf16 => fast!(s, |x: f32| bf16_from_f32(x)),
        _ => return Ok(step),
    };
    Ok(Step::new(narrow, &[step.run(lowering)?]))
}

/// Where f16 saturates, so does a transcendental function at a pole: only an infinite `source` gives infinity.
pub(super) fn finite_at_poles(lowering: &mut Lowering, step: Step, source: Source) -> Lowered<Step> {
    let limit = plain(|y: f32, x: f32| if y.is_infinite() && x.is_finite() { f32::MAX.copysign(y) } else { y });
    Ok(Step::new(limit, &[step.run(lowering)?, source]))
}

/// `v_pack_b32_f16` from gfx11 on, which treats each half as a number.
pub(super) fn packed_halves(lowering: &Lowering, halves: &[Source]) -> Step {
    let mode = Mode(lowering.mode);
    let target = lowering.site.instruction.target;
    let of_denormal = if mode.flushes_inputs(Type::F16) { 0x8000 } else { 0xffff };
    let quiet_bit = if !target.has_ieee_and_clamp_modes() || mode.is_ieee(target) { 0x200 } else { 0 };
    let pack = fast!(lowering.simd, |low: u32, high: u32, of_denormal: u32, quiet_bit: u32| {
        canonical(low, of_denormal, quiet_bit) | canonical(high, of_denormal, quiet_bit) << 16
    });
    Step::new(pack, &[halves[0], halves[1], Source::constant(of_denormal), Source::constant(quiet_bit)])
}

#[inline(always)]
fn canonical(half: u32, of_denormal: u32, quiet_bit: u32) -> u32 {
    let kept = if half & 0x7c00 == 0 { of_denormal } else { 0xffff };
    half & kept | if half & 0x7fff > 0x7c00 { quiet_bit } else { 0 }
}
