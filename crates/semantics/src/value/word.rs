//! 32-bit integers and flags. Arithmetic wraps round, and a shift takes the low five bits of its count.

use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Neg, Not, Shl, Shr, Sub};

use super::primitive::{Primitive, Value};

#[derive(Clone, Copy)]
pub struct Int<V, const SIGNED: bool>(pub V);
pub type Word<V> = Int<V, false>;
pub type Signed<V> = Int<V, true>;

/// A lane's bit of a mask, or SCC.
#[derive(Clone, Copy)]
pub struct Flag<V>(pub V);

/// What a [`Flag`] can choose between.
pub trait Selectable<V>: Copy {
    fn select(flag: Flag<V>, if_set: Self, if_clear: Self) -> Self;
}

#[inline(always)]
pub(super) fn unary<V: Value>(primitive: Primitive, a: V) -> V {
    binary(primitive, a, V::word(0))
}

#[inline(always)]
pub(super) fn binary<V: Value>(primitive: Primitive, a: V, b: V) -> V {
    V::apply(primitive, a, b, V::word(0))
}

impl<V: Value> From<u32> for Word<V> {
    #[inline(always)]
    fn from(bits: u32) -> Self {
        Int::of(bits)
    }
}

impl<V: Value> From<i32> for Signed<V> {
    #[inline(always)]
    fn from(number: i32) -> Self {
        Int::of(number as u32)
    }
}

macro_rules! operators {
    ($($operator:ident::$method:ident is $primitive:ident),*) => {$(
        impl<V: Value, const SIGNED: bool, Other: Into<Self>> $operator<Other> for Int<V, SIGNED> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Other) -> Self {
                Int(binary(Primitive::$primitive, self.0, other.into().0))
            }
        }
    )*};
}
operators!(Add::add is Add, Sub::sub is Sub, Mul::mul is Mul);
operators!(BitAnd::bitand is And, BitOr::bitor is Or, BitXor::bitxor is Xor);

impl<V: Value, const SIGNED: bool, Count: Into<Word<V>>> Shl<Count> for Int<V, SIGNED> {
    type Output = Self;
    #[inline(always)]
    fn shl(self, count: Count) -> Self {
        Int(binary(Primitive::ShiftLeft, self.0, count.into().0))
    }
}

impl<V: Value, const SIGNED: bool, Count: Into<Word<V>>> Shr<Count> for Int<V, SIGNED> {
    type Output = Self;
    #[inline(always)]
    fn shr(self, count: Count) -> Self {
        Int(self.by_sign(Primitive::ShiftRight, Primitive::ShiftRightSigned, Int(count.into().0)))
    }
}

impl<V: Value, const SIGNED: bool> Not for Int<V, SIGNED> {
    type Output = Self;
    #[inline(always)]
    fn not(self) -> Self {
        self ^ Self::of(!0)
    }
}

impl<V: Value, const SIGNED: bool> Neg for Int<V, SIGNED> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        Self::of(0) - self
    }
}

impl<V: Value, const SIGNED: bool> Int<V, SIGNED> {
    #[inline(always)]
    pub fn of(bits: u32) -> Self {
        Int(V::word(bits))
    }

    #[inline(always)]
    pub fn signed(self) -> Signed<V> {
        Int(self.0)
    }

    #[inline(always)]
    pub fn unsigned(self) -> Word<V> {
        Int(self.0)
    }

    #[inline(always)]
    fn by_sign(self, unsigned: Primitive, signed: Primitive, other: Self) -> V {
        if SIGNED { binary(signed, self.0, other.0) } else { binary(unsigned, self.0, other.0) }
    }

    /// The high word of the whole product.
    #[inline(always)]
    pub fn mul_high(self, other: Self) -> Self {
        Int(self.by_sign(Primitive::MulHigh, Primitive::MulHighSigned, other))
    }

    #[inline(always)]
    pub fn min(self, other: impl Into<Self>) -> Self {
        Int(self.by_sign(Primitive::Min, Primitive::MinSigned, other.into()))
    }

    #[inline(always)]
    pub fn max(self, other: impl Into<Self>) -> Self {
        Int(self.by_sign(Primitive::Max, Primitive::MaxSigned, other.into()))
    }

    #[inline(always)]
    pub fn equals(self, other: impl Into<Self>) -> Flag<V> {
        Flag(binary(Primitive::Equal, self.0, other.into().0))
    }

    #[inline(always)]
    pub fn is_below(self, other: impl Into<Self>) -> Flag<V> {
        Flag(self.by_sign(Primitive::Less, Primitive::LessSigned, other.into()))
    }

    #[inline(always)]
    pub fn is_above(self, other: impl Into<Self>) -> Flag<V> {
        other.into().is_below(self)
    }

    #[inline(always)]
    pub fn is_zero(self) -> Flag<V> {
        self.equals(Self::of(0))
    }

    /// Whether the top bit is set.
    #[inline(always)]
    pub fn is_negative(self) -> Flag<V> {
        self.signed().is_below(0)
    }

    #[inline(always)]
    pub fn has_any(self, bits: u32) -> Flag<V> {
        !(self & Self::of(bits)).is_zero()
    }

    /// Its low `width` bits, extended as its type says. `width` is 1 to 32.
    #[inline(always)]
    pub fn extended_from(self, width: u32) -> Self {
        if SIGNED { self << (32 - width) >> (32 - width) } else { self & Self::of(u32::MAX >> (32 - width)) }
    }
}

impl<V: Value> Word<V> {
    /// A mask of so many bits, of which there are fewer than 32.
    #[inline(always)]
    pub fn low_bits(width: Self) -> Self {
        (Word::of(1) << width) - 1
    }

    #[inline(always)]
    pub fn count_ones(self) -> Self {
        Int(unary(Primitive::CountOnes, self.0))
    }

    #[inline(always)]
    pub fn leading_zeros(self) -> Self {
        Int(unary(Primitive::LeadingZeros, self.0))
    }

    #[inline(always)]
    pub fn trailing_zeros(self) -> Self {
        (!self & (self - 1)).count_ones()
    }

    #[inline(always)]
    pub fn reverse_bits(mut self) -> Self {
        for (distance, low) in [(1, 0x5555_5555), (2, 0x3333_3333), (4, 0x0f0f_0f0f), (8, 0x00ff_00ff), (16, 0xffff)] {
            self = (self >> distance & low) | (self & low) << distance;
        }
        self
    }

    /// With the carry out.
    #[inline(always)]
    pub fn add_with_carry(self, other: Self, carry: Flag<V>) -> (Self, Flag<V>) {
        let sum = self + other + carry.to_word();
        (sum, sum.is_below(self) | carry & sum.equals(self))
    }

    /// With the borrow out.
    #[inline(always)]
    pub fn sub_with_borrow(self, other: Self, borrow: Flag<V>) -> (Self, Flag<V>) {
        (self - other - borrow.to_word(), self.is_below(other) | borrow & self.equals(other))
    }
}

impl<V: Value, const SIGNED: bool> Selectable<V> for Int<V, SIGNED> {
    #[inline(always)]
    fn select(flag: Flag<V>, if_set: Self, if_clear: Self) -> Self {
        Int(V::apply(Primitive::Select, flag.0, if_set.0, if_clear.0))
    }
}

impl<V: Value> Flag<V> {
    #[inline(always)]
    pub fn of(is_set: bool) -> Self {
        Flag(V::flag(is_set))
    }

    #[inline(always)]
    pub fn select<T: Selectable<V>>(self, if_set: T, if_clear: T) -> T {
        T::select(self, if_set, if_clear)
    }

    /// One or zero.
    #[inline(always)]
    pub fn to_word(self) -> Word<V> {
        self.select(Word::of(1), Word::of(0))
    }
}

macro_rules! flag_operators {
    ($($operator:ident::$method:ident is $primitive:ident),*) => {$(
        impl<V: Value> $operator for Flag<V> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Flag(binary(Primitive::$primitive, self.0, other.0))
            }
        }
    )*};
}
flag_operators!(BitAnd::bitand is Both, BitOr::bitor is Either, BitXor::bitxor is Differ);

impl<V: Value> Not for Flag<V> {
    type Output = Self;
    #[inline(always)]
    fn not(self) -> Self {
        self ^ Flag::of(true)
    }
}
