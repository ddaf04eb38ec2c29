//! f16 and bf16, as bits in the low half of a word. Written with selects, so that they become vector code.

const F16_INFINITY: u32 = 0x7c00;
/// The difference of the two exponent biases, in place.
const REBIAS: u32 = (127 - 15) << 23;

/// Exact. A signalling NaN stays one.
#[inline(always)]
pub(crate) fn f32_from_f16(bits: u32) -> f32 {
    let magnitude = bits & 0x7fff;
    let denormal = (magnitude as i32 as f32 * f32::from_bits((127 - 24) << 23)).to_bits();
    let normal = (magnitude << 13) + if magnitude >= F16_INFINITY { 2 * REBIAS } else { REBIAS };
    f32::from_bits((bits & 0x8000) << 16 | if magnitude < 0x400 { denormal } else { normal })
}

#[inline(always)]
pub(crate) fn f32_from_bf16(bits: u32) -> f32 {
    f32::from_bits(bits << 16)
}

/// A denormal becomes zero.
#[inline(always)]
pub(crate) fn flushed_f32_from_f16(bits: u32) -> f32 {
    f32_from_f16(if bits & F16_INFINITY == 0 { bits & 0x8000 } else { bits })
}

#[inline(always)]
pub(crate) fn flushed_f32_from_bf16(bits: u32) -> f32 {
    super::real::flush(f32_from_bf16(bits))
}

/// Rounds to nearest, ties to even.
#[inline(always)]
pub(crate) fn f16_from_f32(x: f32) -> u32 {
    let magnitude = x.abs().to_bits();
    // Adding one half leaves units of 2^-24, rounded by the host.
    let denormal = (x.abs() + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
    let normal = (magnitude.wrapping_sub(REBIAS).wrapping_add(0xfff + (magnitude >> 13 & 1)) >> 13).min(F16_INFINITY);
    with_sign_or_nan(x, if magnitude < REBIAS + (1 << 23) { denormal } else { normal })
}

#[inline(always)]
pub(crate) fn f16_from_f32_toward_zero(x: f32) -> u32 {
    let nearest = f16_from_f32(x);
    if f32_from_f16(nearest).abs() > x.abs() { nearest.wrapping_sub(1) } else { nearest }
}

/// As [`f16_from_f32`], but a finite number that overflows becomes the largest one.
#[inline(always)]
pub(crate) fn f16_from_f32_saturating(x: f32) -> u32 {
    let nearest = f16_from_f32(x);
    if (nearest & 0x7fff == F16_INFINITY) & x.is_finite() { nearest.wrapping_sub(1) } else { nearest }
}

#[inline(always)]
fn with_sign_or_nan(x: f32, magnitude: u32) -> u32 {
    x.to_bits() >> 16 & 0x8000 | if x.is_nan() { 0x7e00 | x.to_bits() >> 13 & 0x3ff } else { magnitude }
}

/// Rounds to nearest, ties to even.
#[inline(always)]
pub(crate) fn bf16_from_f32(x: f32) -> u32 {
    let bits = x.to_bits();
    if x.is_nan() { bits >> 16 | 0x40 } else { bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16 }
}
