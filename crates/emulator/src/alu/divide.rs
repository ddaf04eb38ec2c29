//! The three helpers round a Newton iteration with which compilers divide.
//!
//! The manuals' pseudocode is wrong in places. What counts here is that the whole sequence gives the correctly
//! rounded quotient, as it does on a card.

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
    let is_quotient_huge = numerator.exponent() - denominator.exponent() >= (T::BIAS + 1) / 4 * 3;
    // A card goes by the exponents, so it also scales some quotients that are just normal.
    let is_quotient_denormal = (numerator.exponent() - denominator.exponent() <= 1 - T::BIAS)
        | (numerator.abs() * T::power_of_two(T::BIAS - 1) < denominator.abs());
    let is_reciprocal_denormal = denominator.abs() > T::power_of_two(T::BIAS - 1);
    let is_numerator_tiny = numerator.exponent() <= if T::FRACTION_BITS == 23 { 23 } else { 53 };
    let only = |which: T, scaled: T| if x == which { scaled } else { x };
    if (numerator == T::ZERO) | (denominator == T::ZERO) {
        (T::INVALID, is_quotient_huge | is_quotient_denormal)
    } else if is_quotient_huge {
        (only(denominator, up), true)
    } else if denominator.exponent() == 0 {
        (up, false)
    } else if is_reciprocal_denormal {
        (if is_quotient_denormal { only(denominator, down) } else { down }, is_quotient_denormal)
    } else if is_quotient_denormal {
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

#[inline(always)]
pub(super) fn fix_up<T: Real>(quotient: T, denominator: T, numerator: T) -> T {
    let (top, bottom) = (numerator.abs(), denominator.abs());
    let underflows = numerator.exponent() - denominator.exponent() < -T::BIAS - T::FRACTION_BITS - 1;
    let magnitude = if (bottom == T::ZERO) | (top == T::INFINITY) {
        T::INFINITY
    } else if (bottom == T::INFINITY) | (top == T::ZERO) | underflows {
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
