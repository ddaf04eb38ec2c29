//! f16, as bits in the low half of a word. Written with selects, so that it becomes vector code on any host.

const INFINITY: u32 = 0x7c00;
/// The difference of the two exponent biases, in place.
const REBIAS: u32 = (127 - 15) << 23;

/// Exact. A signalling NaN stays one.
#[inline(always)]
pub fn f32_from_f16(bits: u32) -> f32 {
    let magnitude = bits & 0x7fff;
    let denormal = (magnitude as i32 as f32 * f32::from_bits((127 - 24) << 23)).to_bits();
    let normal = (magnitude << 13) + if magnitude >= INFINITY { 2 * REBIAS } else { REBIAS };
    f32::from_bits((bits & 0x8000) << 16 | if magnitude < 0x400 { denormal } else { normal })
}

/// Rounds to nearest, ties to even.
#[inline(always)]
pub fn f16_from_f32(x: f32) -> u32 {
    let bits = x.abs().to_bits();
    // Adding one half leaves units of 2^-24, rounded by the host.
    let denormal = (x.abs() + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
    let normal = (bits.wrapping_sub(REBIAS).wrapping_add(0xfff + (bits >> 13 & 1)) >> 13).min(INFINITY);
    let magnitude = if bits < REBIAS + (1 << 23) { denormal } else { normal };
    x.to_bits() >> 16 & 0x8000 | if x.is_nan() { 0x7e00 | bits >> 13 & 0x3ff } else { magnitude }
}
