//! What both engines ask of a buffer's descriptor.

use wavetrap_isa::{Swizzle, Target};

use crate::value::{Flag, Value, Word};

/// Whether an access without an index goes to the base plus its offset, which is checked against a size in bytes.
/// `high` and `format` are the descriptor's second and fourth word.
#[inline(always)]
pub fn is_raw<V: Value>(target: Target, high: Word<V>, format: Word<V>) -> Flag<V> {
    const ADDS_LANE: u32 = 1 << 23;
    const CHECKS_BYTES: u32 = 3 << 28;
    let swizzles = if target.buffer_swizzle() == Swizzle::TwoBits { 3 << 30 } else { 1 << 31 };
    let check = if target.has_buffer_check_field() { CHECKS_BYTES } else { 0 };
    (high & swizzles | format & ADDS_LANE | !format & check).is_zero()
}
