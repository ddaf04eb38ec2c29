//! Integer and bitwise functions of 32 and 64 bits. 16-bit operations use these on widened values.

use wavetrap_isa::op::{Func, Type};

use super::lanes::{fast, plain};
use super::value::Uniform;
use super::wide;
use crate::SimdLevel;
use crate::code::{Handler, Source};

/// A missing third source reads as zero, so a carry-in or an addend may be absent.
pub(crate) fn handler(s: SimdLevel, func: Func, ty: Type) -> Option<Handler> {
    use {Func::*, Type::*};
    Some(match (func, ty) {
        (Move, U64) => fast!(s, |a: u64| a),
        (Add, U64 | I64) => fast!(s, |a: u64, b: u64| wide::add(a, b).0),
        (ShiftLeft, U64) => fast!(s, |a: u64, count: u32| wide::shift_left(a, count)),
        (ShiftRight, U64) => fast!(s, |a: u64, count: u32| wide::shift_right(a, count, false)),
        (ShiftRight, I64) => fast!(s, |a: u64, count: u32| wide::shift_right(a, count, true)),
        (ShiftLeftAdd, U64) => fast!(s, |a: u64, count: u32, c: u64| wide::add(wide::shift_left(a, count & 7), c).0),
        (_, U64 | I64) => return None,

        (Move, _) => copy(s),
        (Select, _) => fast!(s, |a: u32, b: u32, second: bool| if second { b } else { a }),
        (Add, _) => fast!(s, |a: u32, b: u32| a.wrapping_add(b)),
        (Sub, _) => fast!(s, |a: u32, b: u32| a.wrapping_sub(b)),
        (AddCarry, _) => fast!(s, |a: u32, b: u32, carry: bool| add_with_carry(a, b, carry)),
        (SubBorrow, _) => fast!(s, |a: u32, b: u32, borrow: bool| subtract_with_borrow(a, b, borrow)),
        (Add3, _) => fast!(s, |a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c)),
        (Mul, _) => fast!(s, |a: u32, b: u32| a.wrapping_mul(b)),
        (Mad, _) => fast!(s, |a: u32, b: u32, c: u32| a.wrapping_mul(b).wrapping_add(c)),
        (MulHigh, U32) => fast!(s, |a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        (MulHigh, I32) => fast!(s, |a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32),
        (Mul24 | Mad24, U32) => fast!(s, |a: u32, b: u32, c: u32| u24(a).wrapping_mul(u24(b)).wrapping_add(c)),
        (Mul24 | Mad24, I32) => fast!(s, |a: i32, b: i32, c: i32| i24(a).wrapping_mul(i24(b)).wrapping_add(c)),
        (MulHigh24, U32) => fast!(s, |a: u32, b: u32| ((u64::from(u24(a)) * u64::from(u24(b))) >> 32) as u32),
        (MulHigh24, I32) => fast!(s, |a: i32, b: i32| ((i64::from(i24(a)) * i64::from(i24(b))) >> 32) as i32),
        (Min, U32) => fast!(s, |a: u32, b: u32| a.min(b)),
        (Min, I32) => fast!(s, |a: i32, b: i32| a.min(b)),
        (Max, U32) => fast!(s, |a: u32, b: u32| a.max(b)),
        (Max, I32) => fast!(s, |a: i32, b: i32| a.max(b)),
        (Med3, U32) => fast!(s, |a: u32, b: u32, c: u32| a.min(b).max(a.max(b).min(c))),
        (Med3, I32) => fast!(s, |a: i32, b: i32, c: i32| a.min(b).max(a.max(b).min(c))),
        (AbsoluteDifference, _) => fast!(s, |a: u32, b: u32, c: u32| a.abs_diff(b).wrapping_add(c)),

        (Not, _) => fast!(s, |a: u32| !a),
        (And, _) => fast!(s, |a: u32, b: u32| a & b),
        (Or | Or3, _) => fast!(s, |a: u32, b: u32, c: u32| a | b | c),
        (Xor | Xor3, _) => fast!(s, |a: u32, b: u32, c: u32| a ^ b ^ c),
        (Xnor, _) => fast!(s, |a: u32, b: u32| !(a ^ b)),
        (AndOr, _) => fast!(s, |a: u32, b: u32, c: u32| a & b | c),
        (XorAdd, _) => fast!(s, |a: u32, b: u32, c: u32| (a ^ b).wrapping_add(c)),
        (BitOp3, _) => fast!(s, |a: u32, b: u32, c: u32, table: u32| truth_table(a, b, c, table)),
        (ShiftLeft, _) => fast!(s, |a: u32, count: u32| a << (count & 31)),
        (ShiftRight, U32) => fast!(s, |a: u32, count: u32| a >> (count & 31)),
        (ShiftRight, I32) => fast!(s, |a: i32, count: u32| a >> (count & 31)),
        (ShiftLeftAdd, _) => fast!(s, |a: u32, count: u32, c: u32| (a << (count & 31)).wrapping_add(c)),
        (ShiftLeftOr, _) => fast!(s, |a: u32, count: u32, c: u32| a << (count & 31) | c),
        (AddShiftLeft, _) => fast!(s, |a: u32, b: u32, count: u32| a.wrapping_add(b) << (count & 31)),
        (FieldExtract, I32) => fast!(s, |a: i32, offset: u32, width: u32| signed_field(a, offset, width)),
        (FieldExtract, _) => fast!(s, |a: u32, offset: u32, width: u32| a >> (offset & 31) & low_bits(width)),
        (FieldInsert, _) => fast!(s, |mask: u32, a: u32, b: u32| mask & a | !mask & b),
        (FieldMask, _) => fast!(s, |width: u32, offset: u32| low_bits(width) << (offset & 31)),
        (AlignBit, _) => fast!(s, |high: u32, low: u32, count: u32| funnel_shift(high, low, count & 31)),
        (AlignByte, _) => fast!(s, |high: u32, low: u32, count: u32| funnel_shift(high, low, (count & 3) * 8)),
        (PermuteBytes, _) => fast!(s, |high: u32, low: u32, selectors: u32| permute_bytes(high, low, selectors)),
        (ReverseBits, _) => fast!(s, |a: u32| a.reverse_bits()),
        (CountBits, _) => fast!(s, |a: u32, b: u32| a.count_ones().wrapping_add(b)),
        (LeadingZeros, _) => fast!(s, |a: u32| if a == 0 { !0 } else { a.leading_zeros() }),
        (LeadingSignBits, _) => plain(|a: i32| if a == a >> 31 { !0 } else { (a ^ a >> 31).leading_zeros() }),
        (TrailingZeros, _) => fast!(s, |a: u32| if a == 0 { !0 } else { a.trailing_zeros() }),
        (CountLowerLanesLow, _) => fast!(s, |mask: u32, b: u32, lane: u32| {
            (mask & if lane < 32 { low_bits(lane) } else { !0 }).count_ones().wrapping_add(b)
        }),
        (CountLowerLanesHigh, _) => fast!(s, |mask: u32, b: u32, lane: u32| {
            (mask & if lane < 32 { 0 } else { low_bits(lane) }).count_ones().wrapping_add(b)
        }),
        _ => return None,
    })
}

/// Cheaper handlers for shifts and fields whose amounts are the same in every lane, as those of addresses are.
pub(super) fn by_scalar_amounts(s: SimdLevel, func: Func, ty: Type, sources: &[Source]) -> Option<Handler> {
    use {Func::*, Type::*};
    let is_scalar = |index: usize| sources.get(index).is_some_and(|source| !source.is_vector);
    let is_short = sources.get(1)?.as_constant().is_some_and(|count| count < 32);
    Some(match (func, ty) {
        (ShiftLeft, U64) if is_short => fast!(s, |a: u64, count: Uniform| wide::shift_left(a, count.0 & 31)),
        (ShiftRight, U64) if is_short => fast!(s, |a: u64, count: Uniform| wide::shift_right(a, count.0 & 31, false)),
        (ShiftRight, I64) if is_short => fast!(s, |a: u64, count: Uniform| wide::shift_right(a, count.0 & 31, true)),
        (ShiftLeftAdd, U64) if sources[1].as_constant() == Some(0) => {
            fast!(s, |a: u64, _: (), c: u64| wide::add(a, c).0)
        }
        (ShiftLeftAdd, U64) if is_scalar(1) => {
            fast!(s, |a: u64, count: Uniform, c: u64| wide::add(wide::shift_left(a, count.0 & 7), c).0)
        }
        (FieldExtract, U32 | I32) if is_scalar(1) && is_scalar(2) => extract(s, ty.is_signed()),
        (AlignBit, _) if is_scalar(2) => {
            fast!(s, |high: u32, low: u32, count: Uniform| funnel_shift(high, low, count.0 & 31))
        }
        _ => return None,
    })
}

/// The two halves of a 64-bit addition, which every address needs: one has no carry in, and the other's carry out
/// often goes to `null`.
pub(super) fn add_carry(s: SimdLevel, has_carry_in: bool, needs_flag: bool) -> Option<Handler> {
    match (has_carry_in, needs_flag) {
        (false, _) => Some(fast!(s, |a: u32, b: u32| (a.wrapping_add(b), a.wrapping_add(b) < a))),
        (true, false) => Some(fast!(s, |a: u32, b: u32, carry: bool| a.wrapping_add(b).wrapping_add(carry.into()))),
        (true, true) => handler(s, Func::AddCarry, Type::U32),
    }
}

/// `v_mad_u64_u32` and `v_mad_i64_i32`. The flag is bit 64 of the exact result.
pub(super) fn wide_multiply_add(s: SimdLevel, ty: Type, needs_flag: bool) -> Handler {
    match (ty.is_signed(), needs_flag) {
        (false, false) => fast!(s, |a: u32, b: u32, c: u64| wide::add(u64::from(a) * u64::from(b), c).0),
        (false, true) => fast!(s, |a: u32, b: u32, c: u64| wide::add(u64::from(a) * u64::from(b), c)),
        (true, false) => fast!(s, |a: i32, b: i32, c: u64| wide::add((i64::from(a) * i64::from(b)) as u64, c).0),
        (true, true) => fast!(s, |a: i32, b: i32, c: i64| {
            let product = i64::from(a) * i64::from(b);
            let sum = product.wrapping_add(c);
            (sum, (product & c | (product | c) & !sum) < 0)
        }),
    }
}

pub(super) fn saturating_wide_multiply_add(ty: Type) -> Handler {
    if ty.is_signed() {
        return plain(|a: i32, b: i32, c: i64| {
            let product = i64::from(a) * i64::from(b);
            (product.saturating_add(c), i128::from(product) + i128::from(c) < 0)
        });
    }
    plain(|a: u32, b: u32, c: u64| {
        (u64::from(a) * u64::from(b)).checked_add(c).map_or((u64::MAX, true), |sum| (sum, false))
    })
}

/// The 32-bit functions whose `clamp` saturates.
pub(super) fn saturating(s: SimdLevel, func: Func, ty: Type) -> Option<Handler> {
    use {Func::*, Type::*};
    let unsigned = |exact: u64| exact.min(u32::MAX.into()) as u32;
    let signed = |exact: i64| exact.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
    Some(match (func, ty) {
        (Add, U32) => fast!(s, |a: u32, b: u32| a.saturating_add(b)),
        (Add, I32) => fast!(s, |a: i32, b: i32| a.saturating_add(b)),
        (Sub, U32) => fast!(s, |a: u32, b: u32| a.saturating_sub(b)),
        (Sub, I32) => fast!(s, |a: i32, b: i32| a.saturating_sub(b)),
        (AddCarry, _) => plain(|a: u32, b: u32, carry: bool| match add_with_carry(a, b, carry) {
            (_, true) => (u32::MAX, true),
            exact => exact,
        }),
        (SubBorrow, _) => plain(|a: u32, b: u32, borrow: bool| match subtract_with_borrow(a, b, borrow) {
            (_, true) => (0, true),
            exact => exact,
        }),
        (Mad, U32) => plain(move |a: u32, b: u32, c: u32| unsigned(u64::from(a) * u64::from(b) + u64::from(c))),
        (Mad, I32) => plain(move |a: i32, b: i32, c: i32| signed(i64::from(a) * i64::from(b) + i64::from(c))),
        (Mul24 | Mad24, U32) => {
            plain(move |a: u32, b: u32, c: u32| unsigned(u64::from(u24(a)) * u64::from(u24(b)) + u64::from(c)))
        }
        (Mul24 | Mad24, I32) => {
            plain(move |a: i32, b: i32, c: i32| signed(i64::from(i24(a)) * i64::from(i24(b)) + i64::from(c)))
        }
        (AbsoluteDifference, _) => plain(|a: u32, b: u32, c: u32| a.abs_diff(b).saturating_add(c)),
        _ => return None,
    })
}

pub(crate) fn copy(s: SimdLevel) -> Handler {
    fast!(s, |a: u32| a)
}

/// Takes a value, and a scalar offset and width below 32.
pub(crate) fn extract(s: SimdLevel, signed: bool) -> Handler {
    if signed {
        return fast!(s, |a: i32, offset: Uniform, width: Uniform| signed_field(a, offset.0, width.0));
    }
    fast!(s, |a: u32, offset: Uniform, width: Uniform| a >> (offset.0 & 31) & low_bits(width.0))
}

/// Takes a value, two scalars for how far to shift it left and which bits it fills, and a register for the others.
pub(crate) fn insert(s: SimdLevel) -> Handler {
    fast!(s, |value: u32, offset: Uniform, mask: Uniform, old: u32| value << (offset.0 & 31) & mask.0 | old & !mask.0)
}

#[inline(always)]
fn signed_field(a: i32, offset: u32, width: u32) -> i32 {
    let unused = width.wrapping_neg() & 31;
    (a >> (offset & 31)) << unused >> unused & if unused == 0 { 0 } else { !0 }
}

#[inline(always)]
pub(crate) fn add_with_carry(a: u32, b: u32, carry: bool) -> (u32, bool) {
    let sum = a.wrapping_add(b).wrapping_add(carry.into());
    (sum, ((a & b | (a | b) & !sum) as i32) < 0)
}

#[inline(always)]
pub(crate) fn subtract_with_borrow(a: u32, b: u32, borrow: bool) -> (u32, bool) {
    let difference = a.wrapping_sub(b).wrapping_sub(borrow.into());
    (difference, ((!a & b | (!a | b) & difference) as i32) < 0)
}

#[inline(always)]
fn low_bits(width: u32) -> u32 {
    (1 << (width & 31)) - 1
}

#[inline(always)]
fn u24(value: u32) -> u32 {
    value & 0xff_ffff
}

#[inline(always)]
fn i24(value: i32) -> i32 {
    value << 8 >> 8
}

#[inline(always)]
pub(super) fn funnel_shift(high: u32, low: u32, count: u32) -> u32 {
    low >> count | (high << 1) << (31 - count)
}

/// Bit `4a + 2b + c` of `table` is the result for those three bits.
#[inline(always)]
fn truth_table(a: u32, b: u32, c: u32, table: u32) -> u32 {
    let choose = |by: u32, zero: u32, one: u32| by & one | !by & zero;
    let entry = |index: u32| (table >> index & 1).wrapping_neg();
    let by_c = |index: u32| choose(c, entry(index), entry(index + 1));
    choose(a, choose(b, by_c(0), by_c(2)), choose(b, by_c(4), by_c(6)))
}

#[inline(always)]
fn permute_bytes(high: u32, low: u32, selectors: u32) -> u32 {
    let mut result = 0;
    for place in [0, 8, 16, 24] {
        let selector = selectors >> place & 0xff;
        let byte = if selector & 4 == 0 { low } else { high } >> ((selector & 3) * 8);
        let sign = (if selector & 2 == 0 { low } else { high } >> ((selector & 1) * 16 + 15) & 1).wrapping_neg();
        let constant = if selector == 12 { 0 } else { !0 };
        let special = if selector < 12 { sign } else { constant };
        result |= (if selector < 8 { byte } else { special } & 0xff) << place;
    }
    result
}
