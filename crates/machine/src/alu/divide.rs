//! The three helpers round a Newton iteration with which compilers divide.
//!
//! The manuals' pseudocode is wrong in places. The limits here are those seen on gfx1100 and gfx1201, and the whole
//! sequence gives the correctly rounded quotient.

use super::real::Real;

/// By how many powers of two operands are scaled.
#[inline(always)]
fn shift<T: Real>() -> i32 {
    if T::FRACTION_BITS == 23 { 64 } else { 128 }
}

/// Whether either is so far from one, or is zero, that the division may need scaling or have a special result.
#[inline(always)]
pub(super) fn is_extreme<T: Real>(denominator: T::Bits, numerator: T::Bits) -> bool {
    let reach = (T::BIAS + 1) / 3;
    let distance = |bits| (T::exponent_in(bits) - (T::BIAS - reach)) as u32;
    distance(denominator).max(distance(numerator)) > 2 * reach as u32
}

/// Scales `x`, which is one of the other two, away from overflow and denormals. The flag says that the quotient
/// will come out scaled.
#[inline(always)]
pub(super) fn scale<T: Real>(x: T, denominator: T, numerator: T) -> (T, bool) {
    let (up, down) = (x * T::power_of_two(shift::<T>()), x * T::power_of_two(-shift::<T>()));
    // A card goes by the exponents alone, and scales well before a quotient leaves the range.
    let (difference, limit) = (numerator.exponent() - denominator.exponent(), (T::BIAS + 1) / 4 * 3);
    let (is_quotient_huge, is_quotient_tiny) = (difference >= limit, difference <= -limit);
    let is_reciprocal_tiny = denominator.exponent() >= 2 * T::BIAS - 1;
    let is_numerator_tiny = numerator.exponent() <= T::FRACTION_BITS + 1;
    let x = if x.is_nan() { x.quieted() } else { x };
    let only = |which: T, scaled: T| if x == which { scaled } else { x };
    if (numerator == T::ZERO) | (denominator == T::ZERO) {
        (T::INVALID, is_quotient_huge | is_quotient_tiny)
    } else if is_quotient_huge {
        (only(denominator, up), true)
    } else if denominator.exponent() == 0 {
        (up, false)
    } else if is_reciprocal_tiny {
        (if is_quotient_tiny { only(denominator, down) } else { down }, is_quotient_tiny)
    } else if is_quotient_tiny {
        (only(numerator, up), true)
    } else {
        (if is_numerator_tiny { up } else { x }, false)
    }
}

/// The last step, `a * b + c` with the quotient so far in `c`, whose size tells which way it was scaled.
#[inline(always)]
pub(super) fn fma_and_unscale<T: Real>(a: T, b: T, c: T, is_scaled: bool) -> T {
    let sum = a.mul_add(b, c);
    // Lanes that need no scaling must not make denormals, which are slow on the host.
    let small = if is_scaled { sum } else { T::ONE };
    let (up, down) = (T::power_of_two(shift::<T>()), T::power_of_two(-shift::<T>()));
    // A denormal result is rounded twice. Where the first rounding made a tie, the exact sum decides it.
    let dropped = small - small * down * up;
    let is_tie = dropped.abs() == T::power_of_two(shift::<T>() - T::BIAS - T::FRACTION_BITS);
    let residual = a.mul_add(b, c - sum);
    let rounds_away = is_tie & (residual != T::ZERO) & (residual.is_negative() == dropped.is_negative());
    let scaled_down = if rounds_away { small + dropped } else { small } * down;
    let scaled = if c.exponent() > T::BIAS { sum * up } else { scaled_down };
    if is_scaled { scaled } else { sum }
}

/// [`fix_up`], where neither operand is extreme.
#[inline(always)]
pub(super) fn with_sign<T: Real>(quotient: T, denominator: T, numerator: T) -> T {
    if quotient.is_nan() { T::INFINITY } else { quotient }.copysign(denominator * numerator)
}

/// Whether the quotient is below half of the smallest denormal.
#[inline(always)]
pub(super) fn underflows<T: Real>(denominator: T, numerator: T) -> bool {
    numerator.exponent() - denominator.exponent() < -T::BIAS - T::FRACTION_BITS - 1
}

#[inline(always)]
pub(super) fn fix_up<T: Real>(quotient: T, denominator: T, numerator: T) -> T {
    let (top, bottom) = (numerator.abs(), denominator.abs());
    let magnitude = if (bottom == T::ZERO) | (top == T::INFINITY) {
        T::INFINITY
    } else if (bottom == T::INFINITY) | (top == T::ZERO) | underflows(denominator, numerator) {
        T::ZERO
    } else if quotient.is_nan() {
        // The iteration overflowed.
        T::INFINITY
    } else {
        quotient.abs()
    };
    if numerator.is_nan() {
        numerator.quieted()
    } else if denominator.is_nan() {
        denominator.quieted()
    } else if (top == bottom) & ((top == T::ZERO) | (top == T::INFINITY)) {
        T::INVALID
    } else if numerator.is_negative() != denominator.is_negative() {
        -magnitude
    } else {
        magnitude
    }
}
