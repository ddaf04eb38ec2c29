//! What Rust's `f32` and `f64` have in common.

use std::ops::{Add, Div, Mul, Sub};

use super::primitive::Width;

pub trait Float:
    Copy + PartialOrd + Into<f64> + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    const WIDTH: Width;
    const FRACTION_BITS: i32;
    const BIAS: i32;
    /// What an invalid operation gives. Its sign is set.
    const INVALID: Self;

    fn from_f64(x: f64) -> Self;
    /// A single takes the low word.
    fn from_wide_bits(bits: u64) -> Self;
    fn wide_bits(self) -> u64;
    /// Rounds toward zero. Gives `i32::MIN` for what does not fit.
    fn to_signed(self) -> i32;
    fn is_nan(self) -> bool;
    fn mul_add(self, b: Self, c: Self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    fn ceil(self) -> Self;
    fn trunc(self) -> Self;
    fn round_ties_even(self) -> Self;

    #[inline(always)]
    fn quiet_if_nan(self) -> Self {
        if self.is_nan() { Self::from_wide_bits(self.wide_bits() | 1 << (Self::FRACTION_BITS - 1)) } else { self }
    }

    /// `exponent` must be that of a normal number.
    #[inline(always)]
    fn power_of_two(exponent: i32) -> Self {
        Self::from_wide_bits((exponent.wrapping_add(Self::BIAS) as u64) << Self::FRACTION_BITS)
    }
}

macro_rules! float {
    ($ty:ident, $width:ident, $($method:ident($($argument:ident),*)),*) => {
        impl Float for $ty {
            const WIDTH: Width = Width::$width;
            const FRACTION_BITS: i32 = $ty::MANTISSA_DIGITS as i32 - 1;
            const BIAS: i32 = $ty::MAX_EXP - 1;
            const INVALID: $ty = $ty::from_bits(!0 << (Self::FRACTION_BITS - 1));

            #[inline(always)]
            fn from_f64(x: f64) -> $ty {
                x as $ty
            }
            #[inline(always)]
            fn from_wide_bits(bits: u64) -> $ty {
                $ty::from_bits(bits as _)
            }
            #[inline(always)]
            fn wide_bits(self) -> u64 {
                self.to_bits().into()
            }
            #[inline(always)]
            fn to_signed(self) -> i32 {
                let lowest = i32::MIN as $ty;
                // SAFETY: the value is in range, or has been replaced. Rust's `as` would go a lane at a time.
                unsafe { (if self.abs() < -lowest { self } else { lowest }).to_int_unchecked() }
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

float!(f32, Single, mul_add(b, c), sqrt(), floor(), ceil(), trunc(), round_ties_even());
float!(f64, Double, mul_add(b, c), sqrt(), floor(), ceil(), trunc(), round_ties_even());
