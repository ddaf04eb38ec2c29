//! The steps after a float function, in a card's order: rounding, `omod`, `clamp`, and the flushing of denormals.

use wavetrap_isa::Target;
use wavetrap_isa::op::{Alu, Func, Type};

use super::operands::{Pending, Selection, float_constant, float_source, flushes_result, smallest_normal, words_in};
use super::{directed, float};
use crate::engine::{Engine, generic, plain};
use crate::mode::Mode;
use crate::places::{Source, Translated, UNSUPPORTED};
use crate::value::{Float, Real, Single, Value, Word};

/// Applies `omod`, `clamp` and the mode to a float result, and rounds it to 16 bits where it has those.
pub(super) fn float_result<E: Engine>(engine: &mut E, mut value: Pending<E>, alu: &Alu) -> Translated<Pending<E>> {
    let mode = engine.places().mode;
    let target = engine.instruction().target;
    let modifiers = engine.instruction().modifiers;
    // The step that scales also flushes.
    let is_scaled = modifiers.omod != 0 && obeys_omod(alu, mode, target);
    if is_scaled {
        value = scaled(engine, value, alu, [2.0, 4.0, 0.5][usize::from(modifiers.omod - 1) % 3])?;
    }
    if modifiers.clamp {
        let unclamped = value.compute(engine)?;
        let for_nan = if mode.clamps_nan(target) { Source::ZERO } else { unclamped };
        value = Pending::new(float::clamp::<_, E>(alu.result), &[unclamped, for_nan]).of_type(alu.result);
    }
    if !is_scaled && flushes_result(alu, mode, target) {
        value = flushed(engine, value, alu)?;
    }
    narrowed(engine, value, alu)
}

/// Where there is an IEEE mode, only outside it, and where the result is no denormal anyway.
fn obeys_omod(alu: &Alu, mode: Mode, target: Target) -> bool {
    let is_never_denormal = alu.result == Type::F32
        && (alu.func.is_transcendental() || alu.func == Func::FmaLegacy && target.legacy_fma_always_flushes());
    !target.has_ieee_and_clamp_modes()
        || !mode.is_ieee(target) && (mode.flushes_results(alu.result) || is_never_denormal)
}

/// `omod` takes the rounded result, so halving does not undo an overflow. A zero or denormal becomes +0, but what
/// becomes too small by halving keeps its sign.
fn scaled<E: Engine>(engine: &mut E, value: Pending<E>, alu: &Alu, factor: f64) -> Translated<Pending<E>> {
    fn without_tiny<V: Value, E: Engine<Value = V>, F: Float>() -> E::Function {
        generic!(|x: Real<V, F>, factor: Real<V, F>, least: Real<V, F>| {
            let kept = factor.is_below(1.0).select(x.flushed_below(least + least), x);
            x.abs().is_below(least).select(0.0.into(), kept)
        })
    }
    let ty = alu.result;
    let factor = float_constant(factor, ty);
    let value = if ty == Type::F16 { flushed(engine, value, alu)? } else { value };
    let value = narrowed(engine, value, alu)?.compute(engine)?;
    let value = float_source(engine, value, Func::Mul, ty, Selection::default())?;
    let function = if ty == Type::F64 { without_tiny::<_, E, f64>() } else { without_tiny::<_, E, f32>() };
    let value = engine.compute(function, &[value, factor, smallest_normal(ty)], words_in(ty))?;
    if engine.places().mode.rounding(ty) != 0 && !alu.func.is_transcendental() {
        return directed::apply(engine, &Alu { func: Func::Mul, ..*alu }, ty, &[value, factor]);
    }
    let multiply = float::function::<_, E>(Func::Mul, ty, false).ok_or(UNSUPPORTED)?;
    Ok(Pending::new(multiply, &[value, factor]).of_type(ty))
}

/// An f16 is not rounded yet, and stays if rounding it to 11 bits makes it normal.
fn flushed<E: Engine>(engine: &mut E, value: Pending<E>, alu: &Alu) -> Translated<Pending<E>> {
    let least = match alu.result {
        Type::F16 if alu.func != Func::ConvertPackTowardZero => float_constant(4095.0 / 4096.0 / 16384.0, Type::F16),
        ty => smallest_normal(ty),
    };
    Ok(Pending::new(float::flush_below::<_, E>(alu.result), &[value.compute(engine)?, least]).of_type(alu.result))
}

fn narrowed<V: Value, E: Engine<Value = V>>(engine: &mut E, value: Pending<E>, alu: &Alu) -> Translated<Pending<E>> {
    let narrow = match alu.result {
        Type::F16 if alu.func == Func::ConvertPackTowardZero => generic!(|x: Single<V>| {
            let nearest = x.to_half();
            nearest - Single::from_half(nearest).abs().is_above(x.abs()).to_word()
        }),
        Type::F16 if engine.places().mode.saturates_f16() => generic!(|x: Single<V>| x.to_half_saturating()),
        Type::F16 => generic!(|x: Single<V>| x.to_half()),
        Type::Bf16 => generic!(|x: Single<V>| x.to_bf16()),
        _ => return Ok(value),
    };
    Ok(Pending::new(narrow, &[value.compute(engine)?]))
}

/// Where f16 saturates, so does a transcendental function at a pole: only an infinite `source` gives infinity.
pub(super) fn finite_at_poles<E: Engine>(engine: &mut E, value: Pending<E>, source: Source) -> Translated<Pending<E>> {
    let limit = plain!(|y: f32, x: f32| if y.is_infinite() && x.is_finite() { f32::MAX.copysign(y) } else { y });
    Ok(Pending::new(limit, &[value.compute(engine)?, source]))
}

/// `v_pack_b32_f16`, where it treats each half as a number.
pub(super) fn packed_halves<V: Value, E: Engine<Value = V>>(engine: &mut E, halves: &[Source]) -> Pending<E> {
    let mode = engine.places().mode;
    let target = engine.instruction().target;
    let of_denormal = if mode.flushes_inputs(Type::F16) { 0x8000 } else { 0xffff };
    let quiet_bit = if !target.has_ieee_and_clamp_modes() || mode.is_ieee(target) { 0x200 } else { 0 };
    let pack = generic!(|low: Word<V>, high: Word<V>, of_denormal: Word<V>, quiet_bit: Word<V>| {
        canonical(low, of_denormal, quiet_bit) | canonical(high, of_denormal, quiet_bit) << 16
    });
    Pending::new(pack, &[halves[0], halves[1], Source::constant(of_denormal), Source::constant(quiet_bit)])
}

#[inline(always)]
fn canonical<V: Value>(half: Word<V>, of_denormal: Word<V>, quiet_bit: Word<V>) -> Word<V> {
    let kept = half.has_any(0x7c00).select(Word::of(0xffff), of_denormal);
    half & kept | (half & 0x7fff).signed().is_above(0x7c00).select(quiet_bit, Word::of(0))
}
