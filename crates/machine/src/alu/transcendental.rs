//! The functions that a card approximates to about one unit in the last place.
//!
//! Ours are series in f64, so they are all but correctly rounded, the same on every host, and become vector code.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, TAU};

use super::real::{Real, frexp, ldexp};

/// `coefficients` start with the constant term.
#[inline(always)]
fn polynomial<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
    let mut sum = coefficients[N - 1];
    for index in (0..N - 1).rev() {
        sum = sum * x + coefficients[index];
    }
    sum
}

/// 1/n! for n = `first`, `first + step`, and so on.
const fn inverse_factorials<const N: usize>(first: usize, step: usize) -> [f64; N] {
    let (mut terms, mut factorial, mut n) = ([1.0; N], 1.0, 1);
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
pub(super) fn exp2(x: f32) -> f32 {
    // A NaN passes both limits. Far below, the result is zero without a slow denormal on the way.
    let limited = if x > 129.0 { 129.0 } else { x };
    let limited = if x < -126.5 { -500.0 } else { limited };
    // Adding this leaves the nearest integer in the low bits.
    let shifted = limited + 12_582_912.0;
    let fraction = f64::from(limited - (shifted - 12_582_912.0));
    let scale = f64::power_of_two(shifted.to_bits() as i16 as i32 % 1024);
    (polynomial(fraction * LN_2, const { inverse_factorials::<10>(0, 1) }) * scale) as f32
}

#[inline(always)]
pub(super) fn log2(x: f32) -> f32 {
    let (mantissa, exponent) = frexp(x);
    let is_low = mantissa < FRAC_1_SQRT_2 as f32;
    let near_one = f64::from(if is_low { mantissa * 2.0 } else { mantissa });
    let s = (near_one - 1.0) / (near_one + 1.0);
    let series = polynomial(s * s, [1.0, 1.0 / 3.0, 1.0 / 5.0, 1.0 / 7.0, 1.0 / 9.0, 1.0 / 11.0, 1.0 / 13.0]);
    let result = (f64::from(exponent - i32::from(is_low)) + s * series * (2.0 / LN_2)) as f32;
    let not_positive = if x == 0.0 { f32::NEG_INFINITY } else { f32::INVALID };
    let not_finite = if x.is_nan() { x.quieted() } else { x };
    if x <= 0.0 {
        not_positive
    } else if x.is_finite() {
        result
    } else {
        not_finite
    }
}

/// For up to a quarter turn either way.
#[inline(always)]
fn sin_near_zero(turns: f64) -> f32 {
    let angle = turns * TAU;
    (angle * polynomial(-angle * angle, const { inverse_factorials::<8>(1, 2) })) as f32
}

#[inline(always)]
pub(super) fn sin(turns: f32) -> f32 {
    let reduced = turns - turns.round_ties_even();
    let folded = if reduced.abs() > 0.25 { 0.5f32.copysign(reduced) - reduced } else { reduced };
    if turns == 0.0 { turns } else { sin_near_zero(folded.into()) }
}

#[inline(always)]
pub(super) fn cos(turns: f32) -> f32 {
    let reduced = turns - turns.round_ties_even();
    if reduced.is_nan() { reduced } else { sin_near_zero(0.25 - f64::from(reduced.abs())) }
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
    let skipped = (segment & 31) as i32 * 53 + (x.exponent() - 1077).max(0);
    let word = |index: i32| u128::from(TWO_OVER_PI.get(index as usize).copied().unwrap_or(0));
    let bits = (word(skipped / 64) << 64 | word(skipped / 64 + 1)) << (skipped % 64) >> (128 - 53);
    ldexp(bits as f64, -53 - skipped + if x.exponent() >= 1968 { 128 } else { 0 })
}
