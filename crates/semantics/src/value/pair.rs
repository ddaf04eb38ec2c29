//! 64-bit integers, as the two words in which registers hold them. Joining those would cost more than most operations.

use std::ops::{BitAnd, BitOr, BitXor, Not};

use super::primitive::Value;
use super::word::{Flag, Int, Selectable, Word};

#[derive(Clone, Copy)]
pub struct Pair<V> {
    pub low: Word<V>,
    pub high: Word<V>,
}

impl<V: Value> Pair<V> {
    #[inline(always)]
    pub fn of(bits: u64) -> Self {
        Pair { low: Word::of(bits as u32), high: Word::of((bits >> 32) as u32) }
    }

    #[inline(always)]
    pub fn product<const SIGNED: bool>(a: Int<V, SIGNED>, b: Int<V, SIGNED>) -> Self {
        Pair { low: (a * b).unsigned(), high: a.mul_high(b).unsigned() }
    }

    /// With the carry out.
    #[inline(always)]
    pub fn plus(self, other: Self) -> (Self, Flag<V>) {
        let low = self.low + other.low;
        let (high, carry) = self.high.add_with_carry(other.high, low.is_below(self.low));
        (Pair { low, high }, carry)
    }

    #[inline(always)]
    pub fn minus(self, other: Self) -> Self {
        let high = self.high.sub_with_borrow(other.high, self.low.is_below(other.low)).0;
        Pair { low: self.low - other.low, high }
    }

    #[inline(always)]
    pub fn times(self, other: Self) -> Self {
        let product = Pair::product(self.low, other.low);
        Pair { high: product.high + self.low * other.high + self.high * other.low, ..product }
    }

    /// Shifts take the low six bits of the count.
    #[inline(always)]
    pub fn shifted_left(self, count: Word<V>) -> Self {
        let low = self.low << count;
        let high = self.high << count | self.low >> 1 >> !count;
        count.has_any(32).select(Pair { low: Word::of(0), high: low }, Pair { low, high })
    }

    #[inline(always)]
    pub fn shifted_right<const SIGNED: bool>(self, count: Word<V>) -> Self {
        let high = (Int::<V, SIGNED>(self.high.0) >> count).unsigned();
        let fill = if SIGNED { (self.high.signed() >> 31).unsigned() } else { Word::of(0) };
        count.has_any(32).select(Pair { low: high, high: fill }, Pair { low: self.word_from(count), high })
    }

    /// The 32 bits from `first` on, of which the low five bits count.
    #[inline(always)]
    pub fn word_from(self, first: Word<V>) -> Word<V> {
        self.low >> first | self.high << 1 << !first
    }

    #[inline(always)]
    pub fn is_zero(self) -> Flag<V> {
        (self.low | self.high).is_zero()
    }

    #[inline(always)]
    pub fn equals(self, other: Self) -> Flag<V> {
        (self ^ other).is_zero()
    }

    #[inline(always)]
    pub fn is_below<const SIGNED: bool>(self, other: Self) -> Flag<V> {
        let by_high = Int::<V, SIGNED>(self.high.0).is_below(Int(other.high.0));
        by_high | self.high.equals(other.high) & self.low.is_below(other.low)
    }
}

macro_rules! operators {
    ($($operator:ident::$method:ident),*) => {$(
        impl<V: Value> $operator for Pair<V> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Pair { low: self.low.$method(other.low), high: self.high.$method(other.high) }
            }
        }
    )*};
}
operators!(BitAnd::bitand, BitOr::bitor, BitXor::bitxor);

impl<V: Value> Not for Pair<V> {
    type Output = Self;
    #[inline(always)]
    fn not(self) -> Self {
        Pair { low: !self.low, high: !self.high }
    }
}

impl<V: Value> Selectable<V> for Pair<V> {
    #[inline(always)]
    fn select(flag: Flag<V>, if_set: Self, if_clear: Self) -> Self {
        Pair { low: flag.select(if_set.low, if_clear.low), high: flag.select(if_set.high, if_clear.high) }
    }
}
