//! Singles and doubles, and the card's versions of functions on both.

use std::marker::PhantomData;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::float::Float;
use super::lane::Lane;
use super::primitive::{FloatOp, FloatTest, Primitive, Value, Width};
use super::word::{Flag, Int, Selectable, Signed, Word, binary, unary};

/// A float of the width of `F`.
///
/// Arithmetic gives the first NaN among its sources, made quiet. If there is none, an invalid operation gives
/// [`Float::INVALID`]. So results do not depend on the engine, the host or the version of Rust.
#[derive(Clone, Copy)]
pub struct Real<V, F>(pub V, PhantomData<F>);
pub type Single<V> = Real<V, f32>;
pub type Double<V> = Real<V, f64>;

impl<V: Value, F: Float> From<f64> for Real<V, F> {
    #[inline(always)]
    fn from(x: f64) -> Self {
        Real::of(F::from_f64(x))
    }
}

macro_rules! operators {
    ($($operator:ident::$method:ident),*) => {$(
        impl<V: Value, F: Float, Other: Into<Self>> $operator<Other> for Real<V, F> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Other) -> Self {
                self.float(FloatOp::$operator, other.into().after(self))
            }
        }
    )*};
}
operators!(Add::add, Sub::sub, Mul::mul, Div::div);

impl<V: Value, F: Float> Neg for Real<V, F> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        self.xor(Self::from(-0.0))
    }
}

impl<V: Value, F: Float> Selectable<V> for Real<V, F> {
    #[inline(always)]
    fn select(flag: Flag<V>, if_set: Self, if_clear: Self) -> Self {
        let select = if Self::IS_DOUBLE { Primitive::SelectDouble } else { Primitive::Select };
        Real::new(V::apply(select, flag.0, if_set.0, if_clear.0))
    }
}

impl<V: Value, F: Float> Real<V, F> {
    const IS_DOUBLE: bool = matches!(F::WIDTH, Width::Double);
    /// How many bits of the fraction lie in the word with the sign.
    const TOP_FRACTION_BITS: u32 = F::FRACTION_BITS as u32 % 32;

    #[inline(always)]
    pub fn new(value: V) -> Self {
        Real(value, PhantomData)
    }

    #[inline(always)]
    pub fn of(x: F) -> Self {
        Self::of_bits(x.wide_bits())
    }

    #[inline(always)]
    fn of_bits(bits: u64) -> Self {
        Real::new(if Self::IS_DOUBLE { V::double(bits) } else { V::word(bits as u32) })
    }

    /// This as the source after `earlier`. Where that is a NaN both are the same, so their order cannot matter.
    #[inline(always)]
    fn after(self, earlier: Self) -> Self {
        if V::PREFERS_FIRST_NAN { self } else { earlier.is_nan().select(earlier, self) }
    }

    /// Cheaper than an operator, for sources that cannot be two different NaNs.
    #[inline(always)]
    pub fn float(self, op: FloatOp, other: impl Into<Self>) -> Self {
        Real::new(binary(Primitive::Float(op, F::WIDTH), self.0, other.into().0))
    }

    #[inline(always)]
    pub fn mul_add(self, b: Self, c: Self) -> Self {
        let b = b.after(self);
        Real::new(V::apply(Primitive::Float(FloatOp::Fma, F::WIDTH), self.0, b.0, c.after(b).0))
    }

    /// A function of one source.
    #[inline(always)]
    pub fn map(self, op: FloatOp) -> Self {
        Real::new(unary(Primitive::Float(op, F::WIDTH), self.0))
    }

    #[inline(always)]
    pub fn test(self, test: FloatTest, other: impl Into<Self>) -> Flag<V> {
        Flag(binary(Primitive::Test(test, F::WIDTH), self.0, other.into().0))
    }

    #[inline(always)]
    pub fn equals(self, other: impl Into<Self>) -> Flag<V> {
        self.test(FloatTest::Equal, other)
    }

    #[inline(always)]
    pub fn is_below(self, other: impl Into<Self>) -> Flag<V> {
        self.test(FloatTest::Less, other)
    }

    #[inline(always)]
    pub fn is_above(self, other: impl Into<Self>) -> Flag<V> {
        other.into().is_below(self)
    }

    #[inline(always)]
    pub fn is_at_least(self, other: impl Into<Self>) -> Flag<V> {
        other.into().test(FloatTest::LessOrEqual, self)
    }

    #[inline(always)]
    pub fn is_nan(self) -> Flag<V> {
        self.test(FloatTest::Unordered, self)
    }

    #[inline(always)]
    pub fn is_finite(self) -> Flag<V> {
        self.abs().is_below(f64::INFINITY)
    }

    #[inline(always)]
    pub fn is_negative(self) -> Flag<V> {
        self.top().is_negative()
    }

    #[inline(always)]
    pub fn is_signalling(self) -> Flag<V> {
        self.is_nan() & !self.top().has_any(1 << (Self::TOP_FRACTION_BITS - 1))
    }

    /// The word with the sign and the exponent.
    #[inline(always)]
    pub fn top(self) -> Word<V> {
        Int(if Self::IS_DOUBLE { unary(Primitive::High, self.0) } else { self.0 })
    }

    #[inline(always)]
    fn and(self, bits: u64) -> Self {
        let and = if Self::IS_DOUBLE { Primitive::AndDouble } else { Primitive::And };
        Real::new(binary(and, self.0, Self::of_bits(bits).0))
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        let xor = if Self::IS_DOUBLE { Primitive::XorDouble } else { Primitive::Xor };
        Real::new(binary(xor, self.0, other.0))
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        self.and(!F::from_f64(-0.0).wide_bits())
    }

    /// Zero, with this sign.
    #[inline(always)]
    pub fn sign(self) -> Self {
        self.and(F::from_f64(-0.0).wide_bits())
    }

    /// Its magnitude, with the sign of `other`.
    #[inline(always)]
    pub fn copysign(self, other: Self) -> Self {
        self.abs().xor(other.sign())
    }

    /// Its magnitude, with the sign of the product of `a` and `b`.
    #[inline(always)]
    pub fn with_sign_of_product(self, a: Self, b: Self) -> Self {
        self.copysign(a.xor(b))
    }

    /// Of a NaN.
    #[inline(always)]
    pub fn quieted(self) -> Self {
        let quiet_bit = 1 << (F::FRACTION_BITS - 1);
        self.and(!quiet_bit).xor(Self::of_bits(quiet_bit))
    }

    /// With the bias: 0 for zero and denormals.
    #[inline(always)]
    pub fn exponent(self) -> Signed<V> {
        (self.top() << 1 >> (Self::TOP_FRACTION_BITS + 1)).signed()
    }

    /// `exponent` must be that of a normal number.
    #[inline(always)]
    pub fn power_of_two(exponent: impl Into<Signed<V>>) -> Self {
        let top = (exponent.into() + F::BIAS) << Self::TOP_FRACTION_BITS;
        Real::new(if Self::IS_DOUBLE { binary(Primitive::Join, V::word(0), top.0) } else { top.0 })
    }

    #[inline(always)]
    pub fn from_signed(number: Signed<V>) -> Self {
        Real::new(unary(Primitive::FromSigned(F::WIDTH), number.0))
    }

    /// Rounds toward zero. Gives `i32::MIN` for what does not fit.
    #[inline(always)]
    pub fn to_signed(self) -> Signed<V> {
        Int(unary(Primitive::ToSigned(F::WIDTH), self.0))
    }

    /// What is smaller than `least` becomes zero.
    #[inline(always)]
    pub fn flushed_below(self, least: Self) -> Self {
        self.abs().is_below(least).select(self.sign(), self)
    }

    #[inline(always)]
    pub fn flushed(self) -> Self {
        self.flushed_below(Self::power_of_two(1 - F::BIAS))
    }

    /// A number wins against a NaN, and -0 is less than +0.
    #[inline(always)]
    pub fn min(self, other: Self) -> Self {
        (self.is_below(other) | other.is_nan() | self.equals(other) & self.is_negative()).select(self, other)
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        (self.is_above(other) | other.is_nan() | self.equals(other) & other.is_negative()).select(self, other)
    }

    /// Rounds once. A step towards the denormals stops short of them by the width of the fraction.
    #[inline(always)]
    pub fn ldexp(mut self, mut exponent: Signed<V>) -> Self {
        let highest = F::BIAS;
        let lowest = 1 - F::BIAS;
        for _ in 0..2 {
            let down = exponent.is_below(lowest).select(Signed::from(lowest + F::FRACTION_BITS + 1), 0.into());
            let step = exponent.is_above(highest).select(highest.into(), down);
            self = self.float(FloatOp::Mul, Self::power_of_two(step));
            exponent = exponent - step;
        }
        self.float(FloatOp::Mul, Self::power_of_two(exponent.max(lowest).min(highest)))
    }

    /// A mantissa in [0.5, 1) and an exponent. Zero, infinity and NaN stay, with exponent 0.
    #[inline(always)]
    pub fn frexp(self) -> (Self, Signed<V>) {
        let is_denormal = self.abs().is_below(Self::power_of_two(1 - F::BIAS));
        let normal = is_denormal.select(self.float(FloatOp::Mul, Self::power_of_two(F::FRACTION_BITS + 1)), self);
        let shift = is_denormal.select(Signed::from(F::FRACTION_BITS + 1), 0.into());
        let mantissa = normal.and(!F::from_f64(f64::INFINITY).wide_bits()).xor(0.5.into());
        let is_special = self.equals(0.0) | !self.is_finite();
        let exponent = is_special.select(0.into(), normal.exponent() - shift - (F::BIAS - 1));
        (is_special.select(self.is_nan().select(self.quieted(), self), mantissa), exponent)
    }
}

impl<V: Value> Single<V> {
    #[inline(always)]
    pub fn from_bits(bits: Word<V>) -> Self {
        Real::new(bits.0)
    }

    #[inline(always)]
    pub fn widened(self) -> Double<V> {
        Real::new(unary(Primitive::DoubleFromSingle, self.0))
    }

    /// From the low half of a word. A NaN becomes quiet.
    #[inline(always)]
    pub fn from_half(bits: Word<V>) -> Self {
        Real::new(unary(Primitive::SingleFromHalf, bits.0))
    }

    /// Rounds to nearest, ties to even.
    #[inline(always)]
    pub fn to_half(self) -> Word<V> {
        Int(unary(Primitive::HalfFromSingle, self.0))
    }

    /// A finite number that overflows becomes the largest one.
    #[inline(always)]
    pub fn to_half_saturating(self) -> Word<V> {
        let nearest = self.to_half();
        nearest - ((nearest & 0x7fff).equals(0x7c00) & self.is_finite()).to_word()
    }

    /// Rounds to nearest, ties to even.
    #[inline(always)]
    pub fn to_bf16(self) -> Word<V> {
        let bits = self.top();
        self.is_nan().select(bits >> 16 | 0x40, (bits + 0x7fff + (bits >> 16 & 1)) >> 16)
    }
}

impl<V: Value> Double<V> {
    #[inline(always)]
    pub fn narrowed(self) -> Single<V> {
        Real::new(unary(Primitive::SingleFromDouble, self.0))
    }
}

impl<F: Float> Real<Lane, F> {
    #[inline(always)]
    pub fn get(self) -> F {
        F::from_wide_bits(if Self::IS_DOUBLE { self.0.double } else { self.0.word.into() })
    }
}
