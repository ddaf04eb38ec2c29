//! Integer and bitwise functions of 32 and 64 bits. 16-bit operations use these on widened values.

use wavetrap_isa::op::{Func, Type};

use crate::engine::{Engine, generic, plain};
use crate::value::{Flag, Int, Pair, Signed, Value, Word};

/// A missing third source reads as zero, so a carry-in or an addend may be absent.
pub fn function<V: Value, E: Engine<Value = V>>(func: Func, ty: Type) -> Option<E::Function> {
    use Func::*;
    if ty.bits() == 64 {
        return of_pairs::<V, E>(func, ty);
    }
    Some(match func {
        Move => copy::<V, E>(),
        Select => generic!(|a: Word<V>, b: Word<V>, second: Flag<V>| second.select(b, a)),
        Add => generic!(|a: Word<V>, b: Word<V>| a + b),
        Sub => generic!(|a: Word<V>, b: Word<V>| a - b),
        AddCarry => generic!(|a: Word<V>, b: Word<V>, carry: Flag<V>| a.add_with_carry(b, carry)),
        SubBorrow => generic!(|a: Word<V>, b: Word<V>, borrow: Flag<V>| a.sub_with_borrow(b, borrow)),
        Add3 => generic!(|a: Word<V>, b: Word<V>, c: Word<V>| a + b + c),
        Mul | Mad => generic!(|a: Word<V>, b: Word<V>, c: Word<V>| a * b + c),
        AbsoluteDifference => generic!(|a: Word<V>, b: Word<V>, c: Word<V>| a.max(b) - a.min(b) + c),

        Not => generic!(|a: Word<V>| !a),
        And => generic!(|a: Word<V>, b: Word<V>| a & b),
        Or | Or3 => generic!(|a: Word<V>, b: Word<V>, c: Word<V>| a | b | c),
        Xor | Xor3 => generic!(|a: Word<V>, b: Word<V>, c: Word<V>| a ^ b ^ c),
        Xnor => generic!(|a: Word<V>, b: Word<V>| !(a ^ b)),
        AndOr => generic!(|a: Word<V>, b: Word<V>, c: Word<V>| a & b | c),
        XorAdd => generic!(|a: Word<V>, b: Word<V>, c: Word<V>| (a ^ b) + c),
        BitOp3 => generic!(|a: Word<V>, b: Word<V>, c: Word<V>, table: Word<V>| truth_table(a, b, c, table)),
        ShiftLeft => generic!(|a: Word<V>, count: Word<V>| a << count),
        ShiftLeftAdd => generic!(|a: Word<V>, count: Word<V>, c: Word<V>| (a << count) + c),
        ShiftLeftOr => generic!(|a: Word<V>, count: Word<V>, c: Word<V>| a << count | c),
        AddShiftLeft => generic!(|a: Word<V>, b: Word<V>, count: Word<V>| (a + b) << count),
        FieldExtract => extract::<V, E>(ty.is_signed()),
        FieldInsert => generic!(|mask: Word<V>, a: Word<V>, b: Word<V>| by_mask(mask, a, b)),
        FieldMask => generic!(|width: Word<V>, offset: Word<V>| Word::low_bits(width) << offset),
        AlignBit => generic!(|high: Word<V>, low: Word<V>, count: Word<V>| Pair { low, high }.word_from(count)),
        AlignByte => generic!(|high: Word<V>, low: Word<V>, count: Word<V>| Pair { low, high }.word_from(count << 3)),
        PermuteBytes => generic!(|high: Word<V>, low: Word<V>, selectors: Word<V>| permute_bytes(high, low, selectors)),
        ReverseBits => generic!(|a: Word<V>| a.reverse_bits()),
        CountBits => generic!(|a: Word<V>, b: Word<V>| a.count_ones() + b),
        LeadingZeros => generic!(|a: Word<V>| highest_bit(a)),
        LeadingSignBits => generic!(|a: Signed<V>| highest_bit((a ^ a >> 31).unsigned())),
        TrailingZeros => generic!(|a: Word<V>| lowest_bit(a)),
        CountLowerLanesLow => generic!(|mask: Word<V>, b: Word<V>, lane: Word<V>| {
            lane.has_any(32).select(mask, mask & Word::low_bits(lane)).count_ones() + b
        }),
        CountLowerLanesHigh => generic!(|mask: Word<V>, b: Word<V>, lane: Word<V>| {
            lane.has_any(32).select(mask & Word::low_bits(lane), Word::of(0)).count_ones() + b
        }),
        LaneInGroup => {
            generic!(|index: Word<V>, size: Word<V>, lane: Word<V>| by_mask(size - 1, index & 63, lane) << 2)
        }
        _ if ty.is_signed() => return of_either_sign::<V, E, true>(func),
        _ => return of_either_sign::<V, E, false>(func),
    })
}

fn of_either_sign<V: Value, E: Engine<Value = V>, const S: bool>(func: Func) -> Option<E::Function> {
    use Func::*;
    Some(match func {
        MulHigh => generic!(|a: Int<V, S>, b: Int<V, S>| a.mul_high(b)),
        Mul24 | Mad24 => {
            generic!(|a: Int<V, S>, b: Int<V, S>, c: Int<V, S>| a.extended_from(24) * b.extended_from(24) + c)
        }
        MulHigh24 => generic!(|a: Int<V, S>, b: Int<V, S>| a.extended_from(24).mul_high(b.extended_from(24))),
        Min => generic!(|a: Int<V, S>, b: Int<V, S>| a.min(b)),
        Max => generic!(|a: Int<V, S>, b: Int<V, S>| a.max(b)),
        Med3 => generic!(|a: Int<V, S>, b: Int<V, S>, c: Int<V, S>| a.min(b).max(a.max(b).min(c))),
        ShiftRight => generic!(|a: Int<V, S>, count: Word<V>| a >> count),
        _ => return None,
    })
}

fn of_pairs<V: Value, E: Engine<Value = V>>(func: Func, ty: Type) -> Option<E::Function> {
    use Func::*;
    Some(match func {
        Move => generic!(|a: Pair<V>| a),
        Add => generic!(|a: Pair<V>, b: Pair<V>| a.plus(b).0),
        Sub => generic!(|a: Pair<V>, b: Pair<V>| a.minus(b)),
        Mul => generic!(|a: Pair<V>, b: Pair<V>| a.times(b)),
        Min if ty.is_signed() => generic!(|a: Pair<V>, b: Pair<V>| a.is_below::<true>(b).select(a, b)),
        Max if ty.is_signed() => generic!(|a: Pair<V>, b: Pair<V>| a.is_below::<true>(b).select(b, a)),
        Min => generic!(|a: Pair<V>, b: Pair<V>| a.is_below::<false>(b).select(a, b)),
        Max => generic!(|a: Pair<V>, b: Pair<V>| a.is_below::<false>(b).select(b, a)),
        ShiftLeft => generic!(|a: Pair<V>, count: Word<V>| a.shifted_left(count)),
        ShiftRight if ty.is_signed() => generic!(|a: Pair<V>, count: Word<V>| a.shifted_right::<true>(count)),
        ShiftRight => generic!(|a: Pair<V>, count: Word<V>| a.shifted_right::<false>(count)),
        ShiftLeftAdd => generic!(|a: Pair<V>, count: Word<V>, c: Pair<V>| a.shifted_left(count & 7).plus(c).0),
        _ => return None,
    })
}

/// The low half of a 64-bit addition, which every address needs, has no carry in.
pub(super) fn add_without_carry_in<V: Value, E: Engine<Value = V>>() -> E::Function {
    generic!(|a: Word<V>, b: Word<V>| a.add_with_carry(b, Flag::of(false)))
}

/// `v_mad_u64_u32` and `v_mad_i64_i32`. The flag is bit 64 of the exact result.
pub fn wide_multiply_add<V: Value, E: Engine<Value = V>>(is_signed: bool, saturates: bool) -> E::Function {
    match (is_signed, saturates) {
        (false, false) => generic!(|a: Word<V>, b: Word<V>, c: Pair<V>| Pair::product(a, b).plus(c)),
        (true, false) => generic!(|a: Signed<V>, b: Signed<V>, c: Pair<V>| {
            let product = Pair::product(a, b);
            let sum = product.plus(c).0;
            (sum, (product & c | (product | c) & !sum).high.is_negative())
        }),
        (false, true) => plain!(|a: u32, b: u32, c: u64| {
            (u64::from(a) * u64::from(b)).checked_add(c).map_or((u64::MAX, true), |sum| (sum, false))
        }),
        (true, true) => plain!(|a: i32, b: i32, c: i64| {
            let product = i64::from(a) * i64::from(b);
            (product.saturating_add(c), i128::from(product) + i128::from(c) < 0)
        }),
    }
}

/// The functions of 32 and 64 bits whose `clamp` saturates.
pub(super) fn saturating<V: Value, E: Engine<Value = V>>(func: Func, ty: Type) -> Option<E::Function> {
    use {Func::*, Type::*};
    fn unsigned(a: u32, b: u32, c: u32) -> u32 {
        a.saturating_mul(b).saturating_add(c)
    }
    fn signed(a: i32, b: i32, c: i32) -> i32 {
        (i64::from(a) * i64::from(b) + i64::from(c)).clamp(i32::MIN.into(), i32::MAX.into()) as i32
    }
    Some(match (func, ty) {
        (Add, U32) => generic!(|a: Word<V>, b: Word<V>| a + b.min(!a)),
        (Sub, U32) => generic!(|a: Word<V>, b: Word<V>| a - b.min(a)),
        (Add, I32) => generic!(|a: Signed<V>, b: Signed<V>| unless_overflowed(a, a + b, !(a ^ b))),
        (Sub, I32) => generic!(|a: Signed<V>, b: Signed<V>| unless_overflowed(a, a - b, a ^ b)),
        (Add, U64) => plain!(u64::saturating_add),
        (Sub, U64) => plain!(u64::saturating_sub),
        (AddCarry, _) => generic!(|a: Word<V>, b: Word<V>, carry: Flag<V>| {
            let (sum, carry) = a.add_with_carry(b, carry);
            (carry.select(Word::of(!0), sum), carry)
        }),
        (SubBorrow, _) => generic!(|a: Word<V>, b: Word<V>, borrow: Flag<V>| {
            let (difference, borrow) = a.sub_with_borrow(b, borrow);
            (borrow.select(Word::of(0), difference), borrow)
        }),
        (Mad, U32) => plain!(unsigned),
        (Mad, I32) => plain!(signed),
        (Mul24 | Mad24, U32) => plain!(|a: u32, b: u32, c: u32| unsigned(a << 8 >> 8, b << 8 >> 8, c)),
        (Mul24 | Mad24, I32) => plain!(|a: i32, b: i32, c: i32| signed(a << 8 >> 8, b << 8 >> 8, c)),
        (AbsoluteDifference, _) => plain!(|a: u32, b: u32, c: u32| a.abs_diff(b).saturating_add(c)),
        _ => return None,
    })
}

/// A result can overflow only if the top bit of `may_overflow` is set, and has if its sign is not that of `first`.
#[inline(always)]
fn unless_overflowed<V: Value>(first: Signed<V>, result: Signed<V>, may_overflow: Signed<V>) -> Signed<V> {
    (may_overflow & (first ^ result)).is_negative().select(first >> 31 ^ i32::MAX, result)
}

pub fn copy<V: Value, E: Engine<Value = V>>() -> E::Function {
    generic!(|a: Word<V>| a)
}

/// Takes a value, an offset and a width.
pub fn extract<V: Value, E: Engine<Value = V>>(is_signed: bool) -> E::Function {
    if !is_signed {
        return generic!(|a: Word<V>, offset: Word<V>, width: Word<V>| a >> offset & Word::low_bits(width));
    }
    generic!(|a: Signed<V>, offset: Word<V>, width: Word<V>| {
        width.has_any(31).select(a >> offset << -width >> -width, Signed::of(0))
    })
}

/// Takes a value, how far to shift it left, which bits it fills, and a register for the others.
pub fn insert<V: Value, E: Engine<Value = V>>() -> E::Function {
    generic!(|value: Word<V>, offset: Word<V>, mask: Word<V>, old: Word<V>| by_mask(mask, value << offset, old))
}

/// Counted from the top, or -1 if no bit is set.
#[inline(always)]
pub(crate) fn highest_bit<V: Value>(a: Word<V>) -> Word<V> {
    a.is_zero().select(Word::of(!0), a.leading_zeros())
}

#[inline(always)]
pub(crate) fn lowest_bit<V: Value>(a: Word<V>) -> Word<V> {
    a.is_zero().select(Word::of(!0), a.trailing_zeros())
}

#[inline(always)]
fn by_mask<V: Value>(mask: Word<V>, where_set: Word<V>, where_clear: Word<V>) -> Word<V> {
    mask & where_set | !mask & where_clear
}

/// Bit `4a + 2b + c` of `table` is the result for those three bits.
#[inline(always)]
fn truth_table<V: Value>(a: Word<V>, b: Word<V>, c: Word<V>, table: Word<V>) -> Word<V> {
    let mut by_c = [c; 4];
    for (index, result) in (0..).step_by(2).zip(&mut by_c) {
        *result = by_mask(c, -(table >> (index + 1) & 1), -(table >> index & 1));
    }
    by_mask(a, by_mask(b, by_c[3], by_c[2]), by_mask(b, by_c[1], by_c[0]))
}

/// Selectors below 8 name a byte, the next four repeat a sign, 12 gives zeros and the others ones.
#[inline(always)]
fn permute_bytes<V: Value>(high: Word<V>, low: Word<V>, selectors: Word<V>) -> Word<V> {
    let mut result = Word::of(0);
    for place in [0, 8, 16, 24] {
        let selector = selectors >> place & 0xff;
        let byte = selector.has_any(4).select(high, low) >> (selector << 3);
        let sign = -(selector.has_any(2).select(high, low) >> (selector << 4 | 15) & 1);
        let constant = selector.equals(12).select(Word::of(0), Word::of(!0));
        let special = selector.is_below(12).select(sign, constant);
        result = result | (selector.is_below(8).select(byte, special) & 0xff) << place;
    }
    result
}
