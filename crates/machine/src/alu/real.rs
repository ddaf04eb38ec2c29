//! What f32 and f64 have in common, and the card's versions of functions on both.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::value::{Input, Output};

pub(crate) trait Real:
    Input
    + Output
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + 'static
{
    type Bits: Input + 'static;

    const FRACTION_BITS: i32;
    const BIAS: i32;
    const ZERO: Self;
    const ONE: Self;
    const INFINITY: Self;
    /// What an invalid operation gives. Its sign is set.
    const INVALID: Self;

    /// With the bias: 0 for zero and denormals.
    fn exponent(self) -> i32;
    /// As [`Self::exponent`], from the high word alone.
    fn exponent_in(bits: Self::Bits) -> i32;
    /// `exponent` must be that of a normal number.
    fn power_of_two(exponent: i32) -> Self;
    fn with_exponent(self, biased: i32) -> Self;
    fn is_negative(self) -> bool;
    fn is_signalling(self) -> bool;
    fn quieted(self) -> Self;
    fn is_nan(self) -> bool;
    fn abs(self) -> Self;
    fn copysign(self, sign: Self) -> Self;
    fn mul_add(self, b: Self, c: Self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    fn ceil(self) -> Self;
    fn trunc(self) -> Self;
    fn round_ties_even(self) -> Self;
}

macro_rules! real {
    ($ty:ident, $bits:ty, $($method:ident($($argument:ident),*)),*) => {
        impl Real for $ty {
            type Bits = $bits;

            const FRACTION_BITS: i32 = $ty::MANTISSA_DIGITS as i32 - 1;
            const BIAS: i32 = $ty::MAX_EXP - 1;
            const ZERO: $ty = 0.0;
            const ONE: $ty = 1.0;
            const INFINITY: $ty = $ty::INFINITY;
            const INVALID: $ty = $ty::from_bits(!0 << (Self::FRACTION_BITS - 1));

            #[inline(always)]
            fn exponent(self) -> i32 {
                (self.to_bits() << 1 >> (Self::FRACTION_BITS + 1)) as i32
            }
            #[inline(always)]
            fn exponent_in(bits: $bits) -> i32 {
                (((bits >> (<$bits>::BITS - 32)) as u32) << 1 >> (Self::FRACTION_BITS % 32 + 1)) as i32
            }
            #[inline(always)]
            fn power_of_two(exponent: i32) -> $ty {
                $ty::from_bits((exponent.wrapping_add(Self::BIAS) as $bits) << Self::FRACTION_BITS)
            }
            #[inline(always)]
            fn with_exponent(self, biased: i32) -> $ty {
                $ty::from_bits(self.to_bits() & !$ty::INFINITY.to_bits() | (biased as $bits) << Self::FRACTION_BITS)
            }
            #[inline(always)]
            fn is_negative(self) -> bool {
                self.is_sign_negative()
            }
            #[inline(always)]
            fn is_signalling(self) -> bool {
                self.is_nan() & (self.to_bits() != self.quieted().to_bits())
            }
            #[inline(always)]
            fn quieted(self) -> $ty {
                $ty::from_bits(self.to_bits() | 1 << (Self::FRACTION_BITS - 1))
            }
            #[inline(always)]
            fn is_nan(self) -> bool {
                self.is_nan()
            }
            $(#[inline(always)]
            fn $method(self $(, $argument: $ty)*) -> $ty {
                self.$method($($argument),*)
            })*
        }
    };
}

real!(f32, u32, abs(), copysign(sign), mul_add(b, c), sqrt(), floor(), ceil(), trunc(), round_ties_even());
real!(f64, u64, abs(), copysign(sign), mul_add(b, c), sqrt(), floor(), ceil(), trunc(), round_ties_even());

#[inline(always)]
pub(crate) fn flush<T: Real>(x: T) -> T {
    if x.exponent() == 0 { T::ZERO.copysign(x) } else { x }
}

/// A number wins against a NaN, and -0 is less than +0.
#[inline(always)]
pub(crate) fn min<T: Real>(a: T, b: T) -> T {
    if (a < b) | b.is_nan() | ((a == b) & a.is_negative()) { a } else { b }
}

#[inline(always)]
pub(crate) fn max<T: Real>(a: T, b: T) -> T {
    if (a > b) | b.is_nan() | ((a == b) & b.is_negative()) { a } else { b }
}

/// `result`, unless `counts` holds for one of the sources: then that one, as a quiet NaN.
#[inline(always)]
pub(super) fn unless_nan<T: Real>(a: T, b: T, counts: impl Fn(T) -> bool, result: T) -> T {
    let result = if counts(b) { b.quieted() } else { result };
    if counts(a) { a.quieted() } else { result }
}

#[inline(always)]
pub(super) fn median<T: Real>(a: T, b: T, c: T) -> T {
    if a.is_nan() | b.is_nan() | c.is_nan() { min(min(a, b), c) } else { max(min(a, b), min(max(a, b), c)) }
}

/// Rounds once. A step towards the denormals stops short of them by the width of the fraction.
#[inline(always)]
pub(crate) fn ldexp<T: Real>(mut x: T, mut exponent: i32) -> T {
    let (highest, lowest) = (T::BIAS, 1 - T::BIAS);
    for _ in 0..2 {
        let down = if exponent < lowest { lowest + T::FRACTION_BITS + 1 } else { 0 };
        let step = if exponent > highest { highest } else { down };
        (x, exponent) = (x * T::power_of_two(step), exponent - step);
    }
    x * T::power_of_two(exponent.max(lowest).min(highest))
}

/// A mantissa in [0.5, 1) and an exponent. Zero, infinity and NaN stay, with exponent 0.
#[inline(always)]
pub(super) fn frexp<T: Real>(x: T) -> (T, i32) {
    let shift = if x.exponent() == 0 { T::FRACTION_BITS + 1 } else { 0 };
    let normal = x * T::power_of_two(shift);
    let is_special = (x == T::ZERO) | (x.exponent() > 2 * T::BIAS);
    if is_special { (normal, 0) } else { (normal.with_exponent(T::BIAS - 1), normal.exponent() - shift - T::BIAS + 1) }
}

/// Whether `classes` has the bit for `x`: signalling and quiet NaN, then from minus infinity up to plus infinity.
#[inline(always)]
pub(super) fn is_in_class<T: Real>(x: T, classes: u32, smallest_normal: T) -> bool {
    let magnitude = x.abs();
    let rank =
        u32::from(magnitude > T::ZERO) + u32::from(magnitude >= smallest_normal) + u32::from(magnitude == T::INFINITY);
    let number = if x.is_negative() { 5 - rank } else { 6 + rank };
    classes >> if x.is_nan() { u32::from(!x.is_signalling()) } else { number } & 1 != 0
}
