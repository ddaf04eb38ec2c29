//! Floating-point functions. f16 and bf16 operations use the f32 ones on widened values, and round afterwards.

use wavetrap_isa::op::{Func, Type};

use super::{divide, transcendental};
use crate::engine::{Engine, generic, plain, usually};
use crate::value::{Flag, Float, FloatOp, Real, Signed, Single, Value, Word};

/// `is_ieee`: a signalling NaN is passed on by minimum and maximum.
pub(super) fn function<V: Value, E: Engine<Value = V>>(func: Func, ty: Type, is_ieee: bool) -> Option<E::Function> {
    use {Func::*, Type::*};
    Some(match (func, ty) {
        (TrigPreop, F64) => plain!(transcendental::bits_of_two_over_pi),
        (_, F64) => return of_either_width::<V, E, f64>(func, is_ieee),

        (Fma, F16 | Bf16) => generic!(|a: Single<V>, b: Single<V>, c: Single<V>| add_rounding_to_odd(a * b, c)),
        (Mad, F16) => generic!(|a: Single<V>, b: Single<V>, c: Single<V>| {
            normal_half(normal_half(normal_half(a) * normal_half(b)) + normal_half(c))
        }),
        (Mad | MadMix, _) => generic!(|a: Single<V>, b: Single<V>, c: Single<V>| {
            ((a.flushed() * b.flushed()).flushed() + c.flushed()).flushed()
        }),
        (MulLegacy, _) => generic!(|a: Single<V>, b: Single<V>| legacy_product(a, b)),
        (FmaLegacy, _) => {
            generic!(|a: Single<V>, b: Single<V>, c: Single<V>| has_zero(a, b).select(c + 0.0, a.mul_add(b, c)))
        }
        (MadLegacy, _) => generic!(|a: Single<V>, b: Single<V>, c: Single<V>| {
            (legacy_product(a.flushed(), b.flushed()).flushed() + c.flushed()).flushed()
        }),
        // In f32 these take no denormals and give none, whatever the mode. A widened f16 is never denormal.
        (Reciprocal, _) => generic!(|x: Single<V>| reciprocal(x.flushed()).flushed()),
        (ReciprocalSqrt, _) => generic!(|x: Single<V>| reciprocal(x.flushed().map(FloatOp::Sqrt))),
        (Sqrt, _) => generic!(|x: Single<V>| x.flushed().map(FloatOp::Sqrt)),
        (Exp2, _) => generic!(|x: Single<V>| transcendental::exp2(x).flushed()),
        (Log2, _) => generic!(|x: Single<V>| transcendental::log2(x.flushed())),
        (Sin, _) => generic!(|turns: Single<V>| transcendental::sin(turns)),
        (Cos, _) => generic!(|turns: Single<V>| transcendental::cos(turns)),
        (Tanh, _) => generic!(|x: Single<V>| transcendental::tanh(x)),
        _ => return of_either_width::<V, E, f32>(func, is_ieee),
    })
}

fn of_either_width<V: Value, E: Engine<Value = V>, F: Float>(func: Func, is_ieee: bool) -> Option<E::Function> {
    use Func::*;
    Some(match func {
        Add => generic!(|a: Real<V, F>, b: Real<V, F>| a + b),
        Sub => generic!(|a: Real<V, F>, b: Real<V, F>| a - b),
        Mul => generic!(|a: Real<V, F>, b: Real<V, F>| a * b),
        Fma | FmaMix => generic!(|a: Real<V, F>, b: Real<V, F>, c: Real<V, F>| a.mul_add(b, c)),
        Min if is_ieee => generic!(|a: Real<V, F>, b: Real<V, F>| unless_nan(a, b, Real::is_signalling, a.min(b))),
        Max if is_ieee => generic!(|a: Real<V, F>, b: Real<V, F>| unless_nan(a, b, Real::is_signalling, a.max(b))),
        Min => generic!(|a: Real<V, F>, b: Real<V, F>| (a.is_nan() & b.is_nan()).select(a.quieted(), a.min(b))),
        Max => generic!(|a: Real<V, F>, b: Real<V, F>| (a.is_nan() & b.is_nan()).select(a.quieted(), a.max(b))),
        Minimum => generic!(|a: Real<V, F>, b: Real<V, F>| unless_nan(a, b, Real::is_nan, a.min(b))),
        Maximum => generic!(|a: Real<V, F>, b: Real<V, F>| unless_nan(a, b, Real::is_nan, a.max(b))),
        Med3 => generic!(|a: Real<V, F>, b: Real<V, F>, c: Real<V, F>| {
            (a.is_nan() | b.is_nan() | c.is_nan()).select(a.min(b).min(c), a.min(b).max(a.max(b).min(c)))
        }),
        Class => generic!(|x: Real<V, F>, classes: Word<V>, least: Real<V, F>| is_in_class(x, classes, least)),
        Floor => generic!(|x: Real<V, F>| x.map(FloatOp::Floor)),
        Ceil => generic!(|x: Real<V, F>| x.map(FloatOp::Ceil)),
        Trunc => generic!(|x: Real<V, F>| x.map(FloatOp::Trunc)),
        RoundEven => generic!(|x: Real<V, F>| x.map(FloatOp::RoundEven)),
        Fract => generic!(|x: Real<V, F>, below_one: Real<V, F>| {
            let fraction = x - x.map(FloatOp::Floor);
            fraction.is_above(below_one).select(below_one, fraction)
        }),
        Mantissa => generic!(|x: Real<V, F>| x.frexp().0),
        Exponent => generic!(|x: Real<V, F>| x.frexp().1),
        Ldexp => usually!(
            |x: Real<V, F>, exponent: Signed<V>| x * Real::power_of_two(exponent),
            |_: (), exponent: Word<V>| (exponent + (F::BIAS as u32 - 1)).is_above(2 * (F::BIAS as u32 - 1)),
            |x: Real<V, F>, exponent: Signed<V>| x.ldexp(exponent)
        ),
        Reciprocal => generic!(|x: Real<V, F>| reciprocal(x)),
        ReciprocalSqrt => generic!(|x: Real<V, F>| reciprocal(x.map(FloatOp::Sqrt))),
        Sqrt => generic!(|x: Real<V, F>| x.map(FloatOp::Sqrt)),
        DivScale | DivFmas | DivFixup => divide::function::<V, E, F>(func),
        _ => return None,
    })
}

/// For modes without denormal results. A card rounds to the full precision before it flushes, so it also loses a
/// result that only the coarser rounding of denormals would make normal. Twice the result shows which those are.
pub(super) fn flushing_product<V: Value, E: Engine<Value = V>, F: Float>(func: Func) -> E::Function {
    #[inline(always)]
    fn unless_tiny<V: Value, F: Float>(result: Real<V, F>, twice: Real<V, F>) -> Real<V, F> {
        twice.abs().is_below(Real::power_of_two(2 - F::BIAS)).select(result.sign(), result)
    }
    #[inline(always)]
    fn fused<V: Value, F: Float>(a: Real<V, F>, b: Real<V, F>, c: Real<V, F>) -> Real<V, F> {
        unless_tiny(a.mul_add(b, c), (a + a).mul_add(b, c + c))
    }
    match func {
        Func::Mul => generic!(|a: Real<V, F>, b: Real<V, F>| unless_tiny(a * b, (a + a) * b)),
        Func::FmaLegacy => generic!(|a: Single<V>, b: Single<V>, c: Single<V>| {
            let [a, b, c] = [a.flushed(), b.flushed(), c.flushed()];
            has_zero(a, b).select(c + 0.0, fused(a, b, c).flushed())
        }),
        _ => generic!(|a: Real<V, F>, b: Real<V, F>, c: Real<V, F>| fused(a, b, c)),
    }
}

/// Takes a value and the smallest normal number of its own type.
pub(super) fn flush_below<V: Value, E: Engine<Value = V>>(ty: Type) -> E::Function {
    fn of<V: Value, E: Engine<Value = V>, F: Float>() -> E::Function {
        generic!(|x: Real<V, F>, least: Real<V, F>| x.flushed_below(least))
    }
    if ty == Type::F64 { of::<V, E, f64>() } else { of::<V, E, f32>() }
}

/// Limits to [0, 1]. The second source is what a NaN becomes: zero, or the value itself.
pub(super) fn clamp<V: Value, E: Engine<Value = V>>(ty: Type) -> E::Function {
    fn of<V: Value, E: Engine<Value = V>, F: Float>() -> E::Function {
        generic!(|x: Real<V, F>, for_nan: Real<V, F>| {
            let limited = x.is_above(1.0).select(1.0.into(), x.is_above(0.0).select(x, 0.0.into()));
            x.is_nan().select(for_nan, limited)
        })
    }
    if ty == Type::F64 { of::<V, E, f64>() } else { of::<V, E, f32>() }
}

#[inline(always)]
fn reciprocal<V: Value, F: Float>(x: Real<V, F>) -> Real<V, F> {
    Real::from(1.0) / x
}

#[inline(always)]
fn has_zero<V: Value>(a: Single<V>, b: Single<V>) -> Flag<V> {
    a.equals(0.0) | b.equals(0.0)
}

#[inline(always)]
fn legacy_product<V: Value>(a: Single<V>, b: Single<V>) -> Single<V> {
    has_zero(a, b).select(0.0.into(), a * b)
}

/// `result`, unless `counts` holds for one of the sources: then that one, as a quiet NaN.
#[inline(always)]
fn unless_nan<V: Value, F: Float>(
    a: Real<V, F>,
    b: Real<V, F>,
    counts: impl Fn(Real<V, F>) -> Flag<V>,
    result: Real<V, F>,
) -> Real<V, F> {
    counts(a).select(a.quieted(), counts(b).select(b.quieted(), result))
}

/// Whether `classes` has the bit for `x`: signalling and quiet NaN, then from minus infinity up to plus infinity.
#[inline(always)]
fn is_in_class<V: Value, F: Float>(x: Real<V, F>, classes: Word<V>, smallest_normal: Real<V, F>) -> Flag<V> {
    let magnitude = x.abs();
    let rank = magnitude.is_above(0.0).to_word()
        + magnitude.is_at_least(smallest_normal).to_word()
        + magnitude.equals(f64::INFINITY).to_word();
    let of_number = x.is_negative().select(Word::of(5) - rank, rank + 6);
    (classes >> x.is_nan().select((!x.is_signalling()).to_word(), of_number)).has_any(1)
}

/// Rounded to an f16, and zero if that is denormal.
#[inline(always)]
fn normal_half<V: Value>(x: Single<V>) -> Single<V> {
    Single::from_half(x.to_half()).flushed_below(Real::power_of_two(-14))
}

/// An inexact sum gets an odd last bit, so that rounding it again to fewer bits is as good as rounding once.
#[inline(always)]
fn add_rounding_to_odd<V: Value>(a: Single<V>, b: Single<V>) -> Single<V> {
    use FloatOp::{Add, Sub};
    let sum = a + b;
    let from_b = sum.float(Sub, a);
    let error = a.float(Sub, sum.float(Sub, from_b)).float(Add, b.float(Sub, from_b));
    let towards_zero = sum.top() - ((error.top() ^ sum.top()) >> 31);
    error.abs().is_above(0.0).select(Single::from_bits(towards_zero | 1), sum)
}
