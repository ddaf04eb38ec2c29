//! The functions that a card approximates to about one unit in the last place.
//!
//! Ours are series in f64, so they are all but correctly rounded, the same on every host, and become vector code.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, TAU};

use crate::numbers::plain::ldexp;
use crate::value::FloatOp::{Add, Mul, RoundEven};
use crate::value::{Double, Float, Lane, Single, Value};

/// `coefficients` start with the constant term.
#[inline(always)]
fn polynomial<V: Value, const N: usize>(x: Double<V>, coefficients: [f64; N]) -> Double<V> {
    let mut sum = Double::from(coefficients[N - 1]);
    for index in (0..N - 1).rev() {
        sum = sum.float(Mul, x).float(Add, coefficients[index]);
    }
    sum
}

/// 1/n! for n = `first`, `first + step`, and so on.
const fn inverse_factorials<const N: usize>(first: usize, step: usize) -> [f64; N] {
    let mut terms = [1.0; N];
    let mut factorial = 1.0;
    let mut n = 1;
    while n < first + step * (N - 1) + 1 {
        factorial *= n as f64;
        if n >= first && (n - first).is_multiple_of(step) {
            terms[(n - first) / step] = 1.0 / factorial;
        }
        n += 1;
    }
    terms
}

#[inline(always)]
pub(super) fn exp2<V: Value>(x: Single<V>) -> Single<V> {
    /// Adding this leaves the nearest integer in the low bits.
    const SHIFTER: f64 = 12_582_912.0;
    // A NaN passes both limits. Far below, the result is zero without a slow denormal on the way.
    let limited = x.is_below(-126.5).select((-500.0).into(), x.is_above(129.0).select(129.0.into(), x));
    let shifted = limited.float(Add, SHIFTER);
    let fraction = (limited - shifted.float(Add, -SHIFTER)).widened();
    let scale = Double::power_of_two(shifted.top().signed().extended_from(16));
    polynomial(fraction.float(Mul, LN_2), const { inverse_factorials::<10>(0, 1) }).float(Mul, scale).narrowed()
}

#[inline(always)]
pub(super) fn log2<V: Value>(x: Single<V>) -> Single<V> {
    const ODD_INVERSES: [f64; 7] = [1.0, 1.0 / 3.0, 1.0 / 5.0, 1.0 / 7.0, 1.0 / 9.0, 1.0 / 11.0, 1.0 / 13.0];
    let (mantissa, exponent) = x.frexp();
    let is_low = mantissa.is_below(FRAC_1_SQRT_2);
    let near_one = is_low.select(mantissa.float(Mul, 2.0), mantissa).widened();
    let ratio = near_one.float(Add, -1.0) / near_one.float(Add, 1.0);
    let fraction = ratio.float(Mul, polynomial(ratio.float(Mul, ratio), ODD_INVERSES)).float(Mul, 2.0 / LN_2);
    let result = Double::from_signed(exponent - is_low.to_word().signed()).float(Add, fraction).narrowed();
    let result = x.is_finite().select(result, x.is_nan().select(x.quieted(), x));
    let result = x.is_below(0.0).select(Single::of(f32::INVALID), result);
    x.equals(0.0).select(f64::NEG_INFINITY.into(), result)
}

/// `turns` is up to a quarter either way. If `reduced`, from which it comes, is a NaN, then that is the result.
#[inline(always)]
fn sin_near_zero<V: Value>(turns: Double<V>, reduced: Single<V>) -> Single<V> {
    let angle = turns.float(Mul, TAU);
    let series = polynomial((-angle).float(Mul, angle), const { inverse_factorials::<8>(1, 2) });
    reduced.is_nan().select(reduced, angle.float(Mul, series).narrowed())
}

#[inline(always)]
pub(super) fn sin<V: Value>(turns: Single<V>) -> Single<V> {
    let reduced = turns - turns.map(RoundEven);
    let folded = reduced.abs().is_above(0.25).select(Single::from(0.5).copysign(reduced) - reduced, reduced);
    turns.equals(0.0).select(turns, sin_near_zero(folded.widened(), reduced))
}

#[inline(always)]
pub(super) fn cos<V: Value>(turns: Single<V>) -> Single<V> {
    let reduced = turns - turns.map(RoundEven);
    sin_near_zero(Double::from(0.25) - reduced.abs().widened(), reduced)
}

#[inline(always)]
pub(super) fn tanh<V: Value>(x: Single<V>) -> Single<V> {
    // From 10 on, the result is one. With g = e^y - 1, doubling y makes that g (g + 2), and tanh x is g / (g + 2) at 2x.
    let small = x.abs().is_above(10.0).select(10.0.into(), x.abs()).widened().float(Mul, 1.0 / 32.0);
    let mut grown = small.float(Mul, polynomial(small, const { inverse_factorials::<10>(1, 1) }));
    for _ in 0..6 {
        grown = grown.float(Mul, grown.float(Add, 2.0));
    }
    x.is_nan().select(x.quieted(), (grown / grown.float(Add, 2.0)).narrowed().copysign(x))
}

/// The first 1201 bits of 2/pi after the point.
#[rustfmt::skip]
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561, 0xb7246e3a424dd2e0,
    0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4,
    0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b0000,
];

/// `v_trig_preop_f64`: the 53 bits of 2/pi that matter for reducing `x`, or a later `segment` of 53.
pub(super) fn bits_of_two_over_pi(x: f64, segment: u32) -> f64 {
    let exponent = Double::<Lane>::of(x).exponent().0.word as i32;
    let skipped = (segment & 31) as i32 * 53 + (exponent - 1077).max(0);
    let word = |index: i32| u128::from(TWO_OVER_PI.get(index as usize).copied().unwrap_or(0));
    let bits = (word(skipped / 64) << 64 | word(skipped / 64 + 1)) << (skipped % 64) >> (128 - 53);
    ldexp(bits as f64, -53 - skipped + if exponent >= 1968 { 128 } else { 0 })
}
