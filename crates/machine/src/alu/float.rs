//! Floating-point functions. f16 and bf16 operations use the f32 ones on widened values, and round afterwards.

use wavetrap_isa::op::{Func, Type};

use super::lanes::{fast, plain, usually};
use super::narrow::{f16_from_f32, flushed_f32_from_f16};
use super::real::{Real, flush, frexp, is_in_class, ldexp, max, median, min, unless_nan};
use super::{divide, transcendental};
use crate::SimdLevel;
use crate::code::Handler;

/// `is_ieee`: a signalling NaN is passed on by minimum and maximum.
pub(super) fn handler(s: SimdLevel, func: Func, ty: Type, is_ieee: bool) -> Option<Handler> {
    use {Func::*, Type::*};
    Some(match (func, ty) {
        (TrigPreop, F64) => plain(transcendental::bits_of_two_over_pi),
        (_, F64) => return of_either_width::<f64>(s, func, is_ieee),

        (Fma, F16 | Bf16) => fast!(s, |a: f32, b: f32, c: f32| add_rounding_to_odd(a * b, c)),
        (Mad, F16) => fast!(s, |a: f32, b: f32, c: f32| flushed_f16(
            flushed_f16(flushed_f16(a) * flushed_f16(b)) + flushed_f16(c)
        )),
        (Mad | MadMix, _) => fast!(s, |a: f32, b: f32, c: f32| flush(flush(flush(a) * flush(b)) + flush(c))),
        (MulLegacy, _) => plain(|a: f32, b: f32| if a == 0.0 || b == 0.0 { 0.0 } else { a * b }),
        (FmaLegacy, _) => plain(|a: f32, b: f32, c: f32| if a == 0.0 || b == 0.0 { 0.0 + c } else { a.mul_add(b, c) }),
        (MadLegacy, _) => plain(|a: f32, b: f32, c: f32| {
            let (a, b) = (flush(a), flush(b));
            flush(if a == 0.0 || b == 0.0 { 0.0 } else { flush(a * b) } + flush(c))
        }),
        // In f32 these take no denormals and give none, whatever the mode. A widened f16 is never denormal.
        (Reciprocal, _) => fast!(s, |x: f32| flush(1.0 / flush(x))),
        (ReciprocalSqrt, _) => fast!(s, |x: f32| 1.0 / flush(x).sqrt()),
        (Sqrt, _) => fast!(s, |x: f32| flush(x).sqrt()),
        (Exp2, _) => fast!(s, |x: f32| flush(transcendental::exp2(x))),
        (Log2, _) => fast!(s, |x: f32| transcendental::log2(flush(x))),
        (Sin, _) => fast!(s, |turns: f32| transcendental::sin(turns)),
        (Cos, _) => fast!(s, |turns: f32| transcendental::cos(turns)),
        _ => return of_either_width::<f32>(s, func, is_ieee),
    })
}

fn of_either_width<T: Real>(s: SimdLevel, func: Func, is_ieee: bool) -> Option<Handler> {
    use Func::*;
    Some(match func {
        Add => fast!(s, |a: T, b: T| a + b),
        Sub => fast!(s, |a: T, b: T| a - b),
        Mul => fast!(s, |a: T, b: T| a * b),
        Fma | FmaMix => fast!(s, |a: T, b: T, c: T| a.mul_add(b, c)),
        Min if is_ieee => fast!(s, |a: T, b: T| unless_nan(a, b, T::is_signalling, min(a, b))),
        Max if is_ieee => fast!(s, |a: T, b: T| unless_nan(a, b, T::is_signalling, max(a, b))),
        Min => fast!(s, |a: T, b: T| if a.is_nan() & b.is_nan() { a.quieted() } else { min(a, b) }),
        Max => fast!(s, |a: T, b: T| if a.is_nan() & b.is_nan() { a.quieted() } else { max(a, b) }),
        Minimum => fast!(s, |a: T, b: T| unless_nan(a, b, T::is_nan, min(a, b))),
        Maximum => fast!(s, |a: T, b: T| unless_nan(a, b, T::is_nan, max(a, b))),
        Med3 => fast!(s, |a: T, b: T, c: T| median(a, b, c)),
        Class => fast!(s, |x: T, classes: u32, smallest_normal: T| is_in_class(x, classes, smallest_normal)),
        Floor => fast!(s, |x: T| x.floor()),
        Ceil => fast!(s, |x: T| x.ceil()),
        Trunc => fast!(s, |x: T| x.trunc()),
        RoundEven => fast!(s, |x: T| x.round_ties_even()),
        Fract => fast!(s, |x: T, below_one: T| if x - x.floor() > below_one { below_one } else { x - x.floor() }),
        Mantissa => fast!(s, |x: T| frexp(x).0),
        Exponent => fast!(s, |x: T| frexp(x).1),
        Ldexp => usually!(
            s,
            |x: T, exponent: i32| x * T::power_of_two(exponent),
            |_: (), exponent: i32| exponent.unsigned_abs() >= T::BIAS as u32,
            |x: T, exponent: i32| ldexp(x, exponent)
        ),
        Reciprocal => fast!(s, |x: T| T::ONE / x),
        ReciprocalSqrt => fast!(s, |x: T| T::ONE / x.sqrt()),
        Sqrt => fast!(s, |x: T| x.sqrt()),
        DivScale => usually!(
            s,
            |x: T| (x, false),
            |_: (), denominator: T::Bits, numerator: T::Bits| divide::is_extreme::<T>(denominator, numerator),
            |x: T, denominator: T, numerator: T| divide::scale(x, denominator, numerator)
        ),
        DivFmas => super::lanes::with_shortcut(s, T::mul_add, divide::fma_and_unscale::<T>),
        DivFixup => usually!(
            s,
            |quotient: T, denominator: T, numerator: T| divide::with_sign(quotient, denominator, numerator),
            |_: (), denominator: T::Bits, numerator: T::Bits| divide::is_extreme::<T>(denominator, numerator),
            |quotient: T, denominator: T, numerator: T| divide::fix_up(quotient, denominator, numerator)
        ),
        _ => return None,
    })
}

/// For modes without denormal results. A card rounds to the full precision before it flushes, so it also loses a
/// result that only the coarser rounding of denormals would make normal. Twice the result shows which those are.
pub(super) fn flushing_product(s: SimdLevel, func: Func, ty: Type) -> Handler {
    #[inline(always)]
    fn unless_tiny<T: Real>(result: T, twice: T) -> T {
        if twice.abs() < T::power_of_two(2 - T::BIAS) { T::ZERO.copysign(result) } else { result }
    }
    #[inline(always)]
    fn fused<T: Real>(a: T, b: T, c: T) -> T {
        unless_tiny(a.mul_add(b, c), (a + a).mul_add(b, c + c))
    }
    fn of<T: Real>(s: SimdLevel, func: Func) -> Handler {
        match func {
            Func::Mul => fast!(s, |a: T, b: T| unless_tiny(a * b, (a + a) * b)),
            _ => fast!(s, |a: T, b: T, c: T| fused(a, b, c)),
        }
    }
    match (func, ty) {
        (Func::FmaLegacy, _) => plain(|a: f32, b: f32, c: f32| {
            let (a, b, c) = (flush(a), flush(b), flush(c));
            if a == 0.0 || b == 0.0 { 0.0 + c } else { flush(fused(a, b, c)) }
        }),
        (_, Type::F64) => of::<f64>(s, func),
        _ => of::<f32>(s, func),
    }
}

/// Takes a value and the smallest normal number of its own type.
pub(super) fn flush_below(s: SimdLevel, ty: Type) -> Handler {
    fn of<T: Real>(s: SimdLevel) -> Handler {
        fast!(s, |x: T, smallest: T| if x.abs() < smallest { T::ZERO.copysign(x) } else { x })
    }
    if ty == Type::F64 { of::<f64>(s) } else { of::<f32>(s) }
}

/// Limits to [0, 1]. The second source is what a NaN becomes: zero, or the value itself.
pub(super) fn clamp(s: SimdLevel, ty: Type) -> Handler {
    fn of<T: Real>(s: SimdLevel) -> Handler {
        fast!(s, |x: T, for_nan: T| if x.is_nan() { for_nan } else { min(max(x, T::ZERO), T::ONE) })
    }
    if ty == Type::F64 { of::<f64>(s) } else { of::<f32>(s) }
}

#[inline(always)]
fn flushed_f16(x: f32) -> f32 {
    flushed_f32_from_f16(f16_from_f32(x))
}

/// An inexact sum gets an odd last bit, so that rounding it again to fewer bits is as good as rounding once.
#[inline(always)]
fn add_rounding_to_odd(a: f32, b: f32) -> f32 {
    let sum = a + b;
    let from_b = sum - a;
    let error = (a - (sum - from_b)) + (b - from_b);
    let towards_zero = sum.to_bits().wrapping_sub((error.is_sign_negative() != sum.is_sign_negative()).into());
    if error.abs() > 0.0 { f32::from_bits(towards_zero | 1) } else { sum }
}
