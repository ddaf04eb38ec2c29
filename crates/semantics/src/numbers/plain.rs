//! The card's versions of a few functions, for code that has one lane's floats.

use crate::value::{Float, Lane, Real, Single};
pub use crate::value::{f16_from_f32, f32_from_f16};

#[inline(always)]
pub fn flush(x: f32) -> f32 {
    Single::<Lane>::of(x).flushed().get()
}

pub fn ldexp<F: Float>(x: F, exponent: i32) -> F {
    Real::<Lane, F>::of(x).ldexp(exponent.into()).get()
}

#[inline(always)]
pub fn f32_from_bf16(bits: u32) -> f32 {
    f32::from_bits(bits << 16)
}

/// A denormal becomes zero.
#[inline(always)]
pub fn flushed_f32_from_f16(bits: u32) -> f32 {
    f32_from_f16(if bits & 0x7c00 == 0 { bits & 0x8000 } else { bits })
}

#[inline(always)]
pub fn flushed_f32_from_bf16(bits: u32) -> f32 {
    flush(f32_from_bf16(bits))
}

#[inline(always)]
pub fn f16_from_f32_saturating(x: f32) -> u32 {
    Single::<Lane>::of(x).to_half_saturating().0.word
}

#[inline(always)]
pub fn bf16_from_f32(x: f32) -> u32 {
    Single::<Lane>::of(x).to_bf16().0.word
}

/// [-1, 1] or [0, 1] as an integer of so many bits. NaN becomes zero, and a tie goes away from it.
pub fn normalized(x: f32, bits: u32, is_signed: bool) -> i32 {
    let largest = f64::from(u32::MAX >> (32 - bits + u32::from(is_signed)));
    (f64::from(x).clamp(if is_signed { -1.0 } else { 0.0 }, 1.0) * largest).round() as i32
}

/// One step of the shift register behind `v_prng_b32` and stochastic rounding.
pub fn next_random(state: u32) -> u32 {
    (state << 1) ^ ((state >> 31) * 197)
}

/// The power of two in the eight bits of an E8M0 scale.
pub fn scale_exponent(bits: u32) -> Option<i32> {
    (bits & 0xff != 0xff).then(|| (bits & 0xff) as i32 - 127)
}
