//! 64-bit integer arithmetic on two words.
//!
//! A 64-bit value lies in two registers. Joining them into host lanes and parting them again costs more than the
//! operation, so these work on the halves, and the compiler drops the joins.

use super::integer::funnel_shift;

#[inline(always)]
fn parted(value: u64) -> (u32, u32) {
    (value as u32, (value >> 32) as u32)
}

#[inline(always)]
fn joined(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// With the carry out.
#[inline(always)]
pub(super) fn add(a: u64, b: u64) -> (u64, bool) {
    let ((a_low, a_high), (b_low, b_high)) = (parted(a), parted(b));
    let low = a_low.wrapping_add(b_low);
    let (high, carry) = super::integer::add_with_carry(a_high, b_high, low < a_low);
    (joined(low, high), carry)
}

#[inline(always)]
pub(super) fn shift_left(value: u64, count: u32) -> u64 {
    let ((low, high), within) = (parted(value), count & 31);
    let (low, high) = (low << within, high << within | low >> 1 >> (31 - within));
    let crosses = (count >> 5 & 1).wrapping_neg();
    joined(low & !crosses, high & !crosses | low & crosses)
}

#[inline(always)]
pub(super) fn shift_right(value: u64, count: u32, signed: bool) -> u64 {
    let ((low, high), within) = (parted(value), count & 31);
    let (top, fill) =
        if signed { ((high as i32 >> within) as u32, (high as i32 >> 31) as u32) } else { (high >> within, 0) };
    let crosses = (count >> 5 & 1).wrapping_neg();
    joined(funnel_shift(high, low, within) & !crosses | top & crosses, top & !crosses | fill & crosses)
}

#[inline(always)]
pub(super) fn is_equal(a: u64, b: u64) -> bool {
    let ((a_low, a_high), (b_low, b_high)) = (parted(a), parted(b));
    (a_low ^ b_low).max(a_high ^ b_high) == 0
}

#[inline(always)]
pub(super) fn is_less(a: u64, b: u64, signed: bool) -> bool {
    let ((a_low, a_high), (b_low, b_high)) = (parted(a), parted(b));
    let by_high = if signed { (a_high as i32) < b_high as i32 } else { a_high < b_high };
    by_high | (a_high == b_high) & (a_low < b_low)
}
