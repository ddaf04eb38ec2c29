//! Arithmetic in the rounding modes other than to nearest. Every operation is an exact `a * b + c`, rounded once.
//!
//! A 16-bit result is rounded to its own format here, so the narrowing that follows changes nothing.

use wavetrap_isa::op::{Alu, Format, Func, Type};

use super::divide;
use super::operands::{Pending, flushes_result, widened};
use crate::engine::{Engine, plain};
use crate::numbers::formats::{Exact, FloatFormat, Rounding};
use crate::numbers::plain::flush;
use crate::places::{Source, Translated, UNSUPPORTED};
use crate::value::{Double, Float, Lane, Real};

const FORMATS: [Format; 4] = [Format::F16, Format::Bf16, Format::F32, Format::F64];

/// Whether the rounding mode matters.
pub(super) fn rounds(func: Func) -> bool {
    use Func::*;
    matches!(func, Add | Sub | Mul | Mad | Fma | FmaMix | MadMix | MulLegacy | MadLegacy | FmaLegacy)
        || matches!(func, Convert | Ldexp | DivFmas | DivFixup)
}

/// `ty` is that of the sources.
pub(super) fn apply<E: Engine>(engine: &mut E, alu: &Alu, ty: Type, sources: &[Source]) -> Translated<Pending<E>> {
    use {Func::*, Type::*};
    let mode = engine.places().mode;
    let format = [F16, Bf16, F32, F64].iter().position(|ty| *ty == alu.result).ok_or(UNSUPPORTED)? as u32;
    let mut how = mode.rounding(alu.result) | format << 2 | u32::from(mode.saturates_f16() && alu.result == F16) << 4;
    let target = engine.instruction().target;
    let has_no_denormals = alu.func == FmaLegacy && target.legacy_fma_always_flushes();
    how |= u32::from(has_no_denormals || flushes_result(alu, mode, target)) << 6;
    let mut sources = sources.to_vec();
    let function = match (alu.func, widened(alu.result), widened(ty)) {
        (Convert, F64, F32) => plain!(|x: f32| f64::from(x)),
        (Convert, F64, I32) => plain!(|x: i32| f64::from(x)),
        (Convert, F64, _) => plain!(|x: u32| f64::from(x)),
        (Convert, _, F64) => plain!(|x: f64, how: u32| scaled(x, 0, how) as f32),
        (Convert, _, F32) => plain!(|x: f32, how: u32| scaled(x.into(), 0, how) as f32),
        (Convert, _, I32) => plain!(|x: i32, how: u32| scaled(x.into(), 0, how) as f32),
        (Convert, ..) => plain!(|x: u32, how: u32| scaled(x.into(), 0, how) as f32),
        (Add, F64, _) => plain!(|a: f64, b: f64, how: u32| fused(a, 1.0, b, 0, how)),
        (Mul, F64, _) => plain!(|a: f64, b: f64, how: u32| product(a, b, how)),
        (Fma, F64, _) => plain!(|a: f64, b: f64, c: f64, how: u32| fused(a, b, c, 0, how)),
        (Ldexp, F64, _) => plain!(|x: f64, exponent: i32, how: u32| scaled(x, exponent, how)),
        (Add, ..) => plain!(|a: f32, b: f32, how: u32| fused(a.into(), 1.0, b.into(), 0, how) as f32),
        (Sub, ..) => plain!(|a: f32, b: f32, how: u32| fused(b.into(), -1.0, a.into(), 0, how) as f32),
        (Ldexp, ..) => plain!(|x: f32, exponent: i32, how: u32| scaled(x.into(), exponent, how) as f32),
        (DivFixup, F64, _) => plain!(fix_up::<f64>),
        (DivFixup, ..) => plain!(|q: f32, d: f32, n: f32, how: u32| fix_up(q, d, n, how) as f32),
        (DivFmas, result, _) => {
            // All four sources are taken, so each rounding has a function of its own.
            return Ok(Pending::new(by_rounding::<E>(mode.rounding(result), result == F64), &sources).of_type(result));
        }
        (func, ..) => {
            how |= u32::from(matches!(func, MulLegacy | MadLegacy | FmaLegacy)) << 5;
            match func {
                Mul | MulLegacy => plain!(|a: f32, b: f32, how: u32| product(a.into(), b.into(), how) as f32),
                FmaLegacy if has_no_denormals => plain!(|a: f32, b: f32, c: f32, how: u32| {
                    fused(flush(a).into(), flush(b).into(), flush(c).into(), 0, how) as f32
                }),
                Fma | FmaMix | FmaLegacy => {
                    plain!(|a: f32, b: f32, c: f32, how: u32| fused(a.into(), b.into(), c.into(), 0, how) as f32)
                }
                _ => plain!(|a: f32, b: f32, c: f32, how: u32| {
                    let product = flush(product(flush(a).into(), flush(b).into(), how) as f32);
                    flush(fused(product.into(), 1.0, flush(c).into(), 0, how) as f32)
                }),
            }
        }
    };
    sources.push(Source::constant(how.into()));
    Ok(Pending::new(function, &sources).of_type(widened(alu.result)))
}

/// `v_div_fmas`
fn by_rounding<E: Engine>(rounding: u32, is_wide: bool) -> E::Function {
    fn of<E: Engine, const ROUNDING: u32>(is_wide: bool) -> E::Function {
        fn unscale<F: Float>(a: F, b: F, c: F, is_scaled: bool, how: u32) -> f64 {
            let shift = divide::shift::<F>() * i32::from(is_scaled);
            let is_large = Real::<Lane, F>::of(c).exponent().is_above(F::BIAS).0.flag;
            fused(a.into(), b.into(), c.into(), if is_large { shift } else { -shift }, how)
        }
        if is_wide {
            plain!(|a: f64, b: f64, c: f64, is_scaled: bool| unscale(a, b, c, is_scaled, ROUNDING | 3 << 2))
        } else {
            plain!(|a: f32, b: f32, c: f32, is_scaled: bool| unscale(a, b, c, is_scaled, ROUNDING | 2 << 2) as f32)
        }
    }
    [of::<E, 1>, of::<E, 2>, of::<E, 3>][(rounding as usize + 2) % 3](is_wide)
}

/// `v_div_fixup`, which rounds only a quotient that is out of range.
fn fix_up<F: Float>(quotient: F, denominator: F, numerator: F, how: u32) -> f64 {
    let are_ordinary = [denominator, numerator].map(F::into).iter().all(|x: &f64| *x != 0.0 && x.is_finite());
    let [quotient, denominator, numerator] = [quotient, denominator, numerator].map(Real::<Lane, F>::of);
    let result: f64 = divide::fix_up(quotient, denominator, numerator).get().into();
    if !are_ordinary || result.is_finite() && !divide::underflows(denominator, numerator).0.flag {
        return result;
    }
    scaled(1.0f64.copysign(result), if result.is_finite() { i32::MIN } else { i32::MAX }, how)
}

fn scaled(x: f64, exponent: i32, how: u32) -> f64 {
    fused(x, 1.0, 0.0f64.copysign(x), exponent.clamp(-5000, 5000), how)
}

fn product(a: f64, b: f64, how: u32) -> f64 {
    let is_negative = a.is_sign_negative() != b.is_sign_negative() && !is_legacy_zero(a, b, how);
    fused(a, b, if is_negative { -0.0 } else { 0.0 }, 0, how)
}

fn is_legacy_zero(a: f64, b: f64, how: u32) -> bool {
    how & 1 << 5 != 0 && (a == 0.0 || b == 0.0)
}

/// `(a * b + c) * 2^exponent`. From the lowest bit, `how` has the rounding (2 bits), the format (2), whether an
/// overflow saturates, whether zero times anything is zero, and whether denormal results are flushed.
fn fused(a: f64, b: f64, c: f64, exponent: i32, how: u32) -> f64 {
    let (a, b) = if is_legacy_zero(a, b, how) { (0.0, 0.0) } else { (a, b) };
    if !(a.is_finite() && b.is_finite() && c.is_finite()) {
        return Double::<Lane>::of(a).mul_add(Real::of(b), Real::of(c)).get();
    }
    let rounding = Rounding::from_mode(how);
    let float = FloatFormat::of(FORMATS[how as usize >> 2 & 3]);
    let sum = Exact::of(a).times(Exact::of(b)).plus(Exact::of(c), rounding);
    let rounded = |exponent: i32| {
        float.decode(float.round(Exact { exponent: sum.exponent + exponent, ..sum }, rounding, how & 1 << 4 != 0))
    };
    // What is flushed is decided at the full precision, which twice the result still has.
    let result = rounded(exponent);
    let is_tiny =
        || result.abs() <= float.smallest_normal() && rounded(exponent + 1).abs() < 2.0 * float.smallest_normal();
    if how & 1 << 6 != 0 && is_tiny() { 0.0f64.copysign(result) } else { result }
}
