//! What both engines ask of a buffer's descriptor.

use wavetrap_isa::{Swizzle, Target};

use crate::value::{Flag, Pair, Value, Word};

pub struct Extent<V> {
    pub base: Pair<V>,
    /// At most what a word holds, which is as far as an offset reaches.
    pub records: Word<V>,
    /// An access without an index goes to the base plus its offset, which is checked against a size in bytes.
    pub is_raw: Flag<V>,
}

/// Takes the two halves of a descriptor.
#[inline(always)]
pub fn extent<V: Value>(target: Target, first: Pair<V>, second: Pair<V>) -> Extent<V> {
    if !target.has_wide_buffer_fields() {
        let base = Pair { high: first.high & 0xffff, ..first };
        return Extent { base, records: second.low, is_raw: is_raw(target, first.high, second.high) };
    }
    const SWIZZLES_OR_CHECKS_STRIDE: u32 = 3 << 28;
    let fits_word = (second.low >> 25 | second.high & 0x3f).is_zero();
    Extent {
        base: Pair { high: first.high & 0x1ff_ffff, ..first },
        records: fits_word.select(first.high >> 25 | second.low << 7, Word::of(!0)),
        is_raw: !second.high.has_any(SWIZZLES_OR_CHECKS_STRIDE),
    }
}

/// `high` and `format` are the descriptor's second and fourth word.
#[inline(always)]
fn is_raw<V: Value>(target: Target, high: Word<V>, format: Word<V>) -> Flag<V> {
    const ADDS_LANE: u32 = 1 << 23;
    const CHECKS_BYTES: u32 = 3 << 28;
    let swizzles = if target.buffer_swizzle() == Swizzle::TwoBits { 3 << 30 } else { 1 << 31 };
    let check = if target.has_buffer_check_field() { CHECKS_BYTES } else { 0 };
    (high & swizzles | format & ADDS_LANE | !format & check).is_zero()
}
