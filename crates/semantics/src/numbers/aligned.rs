//! One step of a dot or matrix product as a card adds it: the terms are cut off at a common last place, and their sum
//! is rounded once. The mode has no say, except in whether an f16 overflows.
//!
//! No manual gives these rules. They are those that AMD's rocjitsu project inferred from results of gfx1100, gfx1201
//! and gfx942. Here a place is a power of two in an f64, in which products and the sums of cut terms are all exact.

use wavetrap_isa::op::Format;

use super::formats::FloatFormat;
use super::plain::{f16_from_f32, f16_from_f32_saturating, f32_from_f16, flush};
use crate::value::Float;

const SMALLEST_F32: f64 = f32::MIN_POSITIVE as f64;
const SMALLEST_F16: f64 = 1.0 / 16384.0;
/// A place below every product, for sums of zeros.
const NOWHERE: f64 = f64::from_bits((1023 - 400) << 52);

#[derive(Clone, Copy)]
pub struct Factor {
    value: f64,
    /// The place of its leading bit, as its exponent field has it. Zero has none.
    place: f64,
}

impl Factor {
    pub const ZERO: Factor = Factor { value: 0.0, place: 0.0 };

    /// `x` has been widened from `format`.
    #[inline(always)]
    pub fn new(x: f32, format: &FloatFormat) -> Factor {
        let value = f64::from(x);
        Factor { value, place: if x == 0.0 { 0.0 } else { larger(leading_place(value), format.smallest_normal()) } }
    }

    /// A product is placed by the exponents of its factors, so it may be almost four times its place.
    #[inline(always)]
    pub fn times(self, other: Factor) -> Product {
        let has_nan = self.value.is_nan() | other.value.is_nan();
        Product { value: self.value * other.value, place: self.place * other.place, has_nan }
    }
}

#[derive(Clone, Copy)]
pub struct Product {
    value: f64,
    place: f64,
    has_nan: bool,
}

/// The format of C and of the result, both of which are passed as f32.
#[derive(Clone, Copy)]
pub struct Accumulator {
    pub format: Format,
    pub saturates_f16: bool,
}

impl Accumulator {
    pub const F32: Accumulator = Accumulator { format: Format::F32, saturates_f16: false };

    #[inline(always)]
    fn smallest_normal(self) -> f64 {
        if self.format == Format::F16 { SMALLEST_F16 } else { SMALLEST_F32 }
    }

    /// An f16 is rounded, but a bf16 is the top of an f32. What rounds to zero has no sign.
    #[inline(always)]
    fn round(self, sum: f64) -> f32 {
        match self.format {
            Format::F16 => {
                let last = below(larger(leading_place(sum), SMALLEST_F16), 10);
                let rounded = ((sum * inverse(last)).round_ties_even() * last) as f32 + 0.0;
                f32_from_f16(if self.saturates_f16 { f16_from_f32_saturating(rounded) } else { f16_from_f32(rounded) })
            }
            Format::Bf16 => f32::from_bits((sum as f32 + 0.0).to_bits() & !0xffff),
            _ => sum as f32 + 0.0,
        }
    }

    /// What RDNA gives where a factor is a NaN.
    #[inline(always)]
    fn nan(self) -> f32 {
        match self.format {
            Format::F16 => f32_from_f16(0xfe3d),
            Format::Bf16 => f32::from_bits(0xfffd << 16),
            _ => f32::from_bits(0xffc0_0a3d),
        }
    }
}

/// Two products. A term whose sign is not that of C is negated by inverting its bits, which leaves it one last place
/// too large, even if it is zero. That is why small integers do not give whole sums. There are no f32 denormals.
#[inline(always)]
pub fn gfx11(products: [Product; 2], c: f32, accumulator: Accumulator) -> f32 {
    let addend = f64::from(flush(c));
    let lowest = if accumulator.format == Format::F16 { SMALLEST_F16 } else { 0.0 };
    let last = larger(last_place(&products), below(larger(leading_place(addend), lowest), 26));
    let mut sum = cut_toward_zero(addend, last);
    for Product { value, .. } in products {
        let excess = if value.is_sign_negative() == addend.is_sign_negative() { 0.0 } else { last.copysign(value) };
        sum += cut_toward_zero(value, last) + excess;
    }
    let rounds_to_denormal = sum.abs() < SMALLEST_F32 - below(SMALLEST_F32, 25);
    let result = accumulator.round(if rounds_to_denormal { 0.0 } else { sum });
    unless_not_finite(result, &products, c, accumulator.nan(), f32::INVALID)
}

/// Each `GROUP` of products is summed at its own last place first: two of 16 bits, or four of 8 bits.
#[inline(always)]
pub fn gfx12<const GROUP: usize, const COUNT: usize>(
    products: [Product; COUNT],
    c: f32,
    accumulator: Accumulator,
) -> f32 {
    let addend = f64::from(c);
    let lowest = accumulator.smallest_normal();
    let last = larger(last_place(&products), below(larger(leading_place(addend), lowest), 26));
    let is_addend_lost = (addend.abs() < last) & (last > lowest);
    let mut sum = if is_addend_lost { 0.0 } else { cut_down(addend, last) };
    for group in products.as_chunks::<GROUP>().0 {
        sum += cut_down(total(group, cut_down), last);
    }
    let invalid = if GROUP == 4 { accumulator.nan() } else { f32::INVALID };
    unless_not_finite(accumulator.round(sum), &products, c, accumulator.nan(), invalid)
}

/// Eight products, or two groups of eight FP8 products.
#[inline(always)]
pub fn gfx942<const GROUPS: usize>(groups: [[Product; 8]; GROUPS], c: f32) -> f32 {
    let addend = f64::from(c);
    let products = groups.as_flattened();
    let last = last_place(products);
    let mut sum = 0.0;
    for group in &groups {
        sum += cut_down(total(group, cut_toward_zero), last);
    }
    let addend_place = larger(leading_place(addend), SMALLEST_F32);
    let top = larger(below(last, -24), addend_place);
    let is_addend_lost = (GROUPS == 2) & (addend_place < below(top, 25));
    sum = cut_down(sum, below(top, 32)) + if is_addend_lost { 0.0 } else { cut_down(addend, below(top, 24)) };
    let result = (cut_down(sum, below(larger(leading_place(sum), SMALLEST_F32), 31)) + 0.0) as f32;

    // A product that overflows is infinite, even if another would cancel it.
    let mut extremes = addend;
    for Product { value, .. } in products {
        extremes += if value.abs() < f64::power_of_two(128) { 0.0 } else { value * f64::INFINITY };
    }
    let not_finite = if extremes.is_nan() { f32::INVALID } else { extremes as f32 };
    if extremes.is_finite() { result } else { not_finite }
}

/// On RDNA a NaN among the factors comes first, then an invalid product or sum of products, and then a NaN in C.
#[inline(always)]
fn unless_not_finite(result: f32, products: &[Product], c: f32, for_nan_factor: f32, invalid: f32) -> f32 {
    let mut sum = 0.0;
    let mut has_nan = false;
    for product in products {
        sum += product.value;
        has_nan |= product.has_nan;
    }
    let whole = sum + f64::from(c);
    let result = if whole.is_finite() { result } else { whole as f32 };
    let result = if whole.is_nan() { invalid } else { result };
    let result = if c.is_nan() & !sum.is_nan() { c.quiet_if_nan() } else { result };
    if has_nan { for_nan_factor } else { result }
}

/// Products keep 24 bits below the highest of their places.
#[inline(always)]
fn last_place(products: &[Product]) -> f64 {
    let mut top = NOWHERE;
    for product in products {
        top = larger(top, product.place);
    }
    below(top, 24)
}

#[inline(always)]
fn total(products: &[Product], cut: impl Fn(f64, f64) -> f64) -> f64 {
    let mut sum = 0.0;
    let last = last_place(products);
    for product in products {
        sum += cut(product.value, last);
    }
    sum
}

#[inline(always)]
fn cut_down(x: f64, last: f64) -> f64 {
    (x * inverse(last)).floor() * last
}

#[inline(always)]
fn cut_toward_zero(x: f64, last: f64) -> f64 {
    (x * inverse(last)).trunc() * last
}

#[inline(always)]
fn leading_place(x: f64) -> f64 {
    f64::from_bits(x.to_bits() & f64::INFINITY.to_bits())
}

#[inline(always)]
fn below(place: f64, bits: i32) -> f64 {
    place * f64::power_of_two(-bits)
}

#[inline(always)]
fn inverse(place: f64) -> f64 {
    f64::from_bits((2 * 1f64.to_bits()).wrapping_sub(place.to_bits()))
}

/// One host instruction, which `f64::max` is not.
#[inline(always)]
fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}
