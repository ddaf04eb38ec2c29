//! The three helpers round a Newton iteration with which compilers divide.
//!
//! The manuals' pseudocode is wrong in places. The limits here are those seen on gfx1100 and gfx1201, and the whole
//! sequence gives the correctly rounded quotient.

use wavetrap_isa::op::Func;

use crate::engine::{Engine, usually};
use crate::value::{Flag, Float, Real, Value};

pub(super) fn function<V: Value, E: Engine<Value = V>, F: Float>(func: Func) -> E::Function {
    match func {
        Func::DivScale => usually!(
            |x: Real<V, F>| (x.is_nan().select(x.quieted(), x), Flag::of(false)),
            |_: (), denominator: Real<V, F>, numerator: Real<V, F>| is_extreme(denominator) | is_extreme(numerator),
            |x: Real<V, F>, denominator: Real<V, F>, numerator: Real<V, F>| scale(x, denominator, numerator)
        ),
        Func::DivFmas => usually!(
            |a: Real<V, F>, b: Real<V, F>, c: Real<V, F>| a.mul_add(b, c),
            |_: (), _: (), _: (), is_scaled: Flag<V>| is_scaled,
            |a: Real<V, F>, b: Real<V, F>, c: Real<V, F>, is_scaled: Flag<V>| fma_and_unscale(a, b, c, is_scaled)
        ),
        _ => usually!(
            |quotient: Real<V, F>, denominator: Real<V, F>, numerator: Real<V, F>| {
                unless_overflowed(quotient).with_sign_of_product(denominator, numerator)
            },
            |_: (), denominator: Real<V, F>, numerator: Real<V, F>| is_extreme(denominator) | is_extreme(numerator),
            |quotient: Real<V, F>, denominator: Real<V, F>, numerator: Real<V, F>| {
                fix_up(quotient, denominator, numerator)
            }
        ),
    }
}

/// By how many powers of two operands are scaled.
#[inline(always)]
pub(super) fn shift<F: Float>() -> i32 {
    if F::FRACTION_BITS == 23 { 64 } else { 128 }
}

/// Whether it is so far from one, or is zero, that a division may need scaling or have a special result.
#[inline(always)]
fn is_extreme<V: Value, F: Float>(x: Real<V, F>) -> Flag<V> {
    let reach = (F::BIAS + 1) / 3;
    (x.exponent() - (F::BIAS - reach)).unsigned().is_above(2 * reach as u32)
}

/// Scales `x`, which is one of the other two, away from overflow and denormals. The flag says that the quotient
/// will come out scaled.
#[inline(always)]
fn scale<V: Value, F: Float>(x: Real<V, F>, denominator: Real<V, F>, numerator: Real<V, F>) -> (Real<V, F>, Flag<V>) {
    let up = x * Real::power_of_two(shift::<F>());
    let down = x * Real::power_of_two(-shift::<F>());
    // A card goes by the exponents alone, and scales well before a quotient leaves the range.
    let difference = numerator.exponent() - denominator.exponent();
    let limit = (F::BIAS + 1) / 4 * 3;
    let is_quotient_huge = difference.is_above(limit - 1);
    let is_quotient_tiny = difference.is_below(1 - limit);
    let is_reciprocal_tiny = denominator.exponent().is_above(2 * F::BIAS - 2);
    let is_numerator_tiny = numerator.exponent().is_below(F::FRACTION_BITS + 2);
    let is_denominator_denormal = denominator.exponent().is_zero();
    let has_zero = numerator.equals(0.0) | denominator.equals(0.0);

    // Each case overrides those before it.
    let x = x.is_nan().select(x.quieted(), x);
    let result = is_numerator_tiny.select(up, x);
    let result = is_quotient_tiny.select(x.equals(numerator).select(up, x), result);
    let result = is_reciprocal_tiny.select((is_quotient_tiny & !x.equals(denominator)).select(x, down), result);
    let result = is_denominator_denormal.select(up, result);
    let result = is_quotient_huge.select(x.equals(denominator).select(up, x), result);
    (has_zero.select(Real::of(F::INVALID), result), is_quotient_huge | is_quotient_tiny)
}

/// The last step, `a * b + c` with the quotient so far in `c`, whose size tells which way it was scaled.
#[inline(always)]
fn fma_and_unscale<V: Value, F: Float>(a: Real<V, F>, b: Real<V, F>, c: Real<V, F>, is_scaled: Flag<V>) -> Real<V, F> {
    let sum = a.mul_add(b, c);
    // Lanes that need no scaling must not make denormals, which are slow on the host.
    let small = is_scaled.select(sum, 1.0.into());
    let up = Real::power_of_two(shift::<F>());
    let down = Real::power_of_two(-shift::<F>());
    // A denormal result is rounded twice. Where the first rounding made a tie, the exact sum decides it.
    let dropped = small - small * down * up;
    let is_tie = dropped.abs().equals(Real::power_of_two(shift::<F>() - F::BIAS - F::FRACTION_BITS));
    let residual = a.mul_add(b, c - sum);
    let rounds_away = is_tie & !residual.equals(0.0) & !(residual.is_negative() ^ dropped.is_negative());
    let scaled_down = rounds_away.select(small + dropped, small) * down;
    is_scaled.select(c.exponent().is_above(F::BIAS).select(sum * up, scaled_down), sum)
}

/// An iteration that overflows ends in a NaN.
#[inline(always)]
fn unless_overflowed<V: Value, F: Float>(quotient: Real<V, F>) -> Real<V, F> {
    quotient.is_nan().select(f64::INFINITY.into(), quotient)
}

/// Whether the quotient is below half of the smallest denormal.
#[inline(always)]
pub(super) fn underflows<V: Value, F: Float>(denominator: Real<V, F>, numerator: Real<V, F>) -> Flag<V> {
    (numerator.exponent() - denominator.exponent()).is_below(-F::BIAS - F::FRACTION_BITS - 1)
}

#[inline(always)]
pub(super) fn fix_up<V: Value, F: Float>(
    quotient: Real<V, F>,
    denominator: Real<V, F>,
    numerator: Real<V, F>,
) -> Real<V, F> {
    let top = numerator.abs();
    let bottom = denominator.abs();
    let is_zero = bottom.equals(f64::INFINITY) | top.equals(0.0) | underflows(denominator, numerator);
    let is_infinite = bottom.equals(0.0) | top.equals(f64::INFINITY);
    let is_invalid = top.equals(bottom) & is_infinite;

    // Each case overrides those before it.
    let magnitude = is_infinite.select(f64::INFINITY.into(), is_zero.select(0.0.into(), unless_overflowed(quotient)));
    let result = is_invalid.select(Real::of(F::INVALID), magnitude.with_sign_of_product(denominator, numerator));
    let result = denominator.is_nan().select(denominator.quieted(), result);
    numerator.is_nan().select(numerator.quieted(), result)
}
