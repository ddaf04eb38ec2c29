//! An operation is a closure of one to four values that captures nothing. Its type says how they sit in registers.

use crate::value::{Flag, Float, Int, Lane, Pair, Real, Value, Width};

/// How a value sits in registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Absent,
    Word,
    Pair,
    /// Floats have `abs` and `neg` applied as they are read.
    Single,
    Double,
    /// A bit of a lane mask, or SCC.
    Flag,
}

impl Shape {
    #[inline]
    pub const fn words(self) -> usize {
        match self {
            Shape::Absent | Shape::Flag => 0,
            Shape::Word | Shape::Single => 1,
            Shape::Pair | Shape::Double => 2,
        }
    }
}

/// What a source or a result can be.
pub trait Operand<V>: Copy {
    const SHAPE: Shape;

    /// Only a pair has a second part.
    fn from_parts(parts: [V; 2]) -> Self;
    fn parts(self) -> [V; 2];
}

/// A value, a flag for the lane mask or SCC, or both.
pub trait Output<V>: Copy {
    /// Of the value, or `Flag` where there is only that.
    const VALUE: Shape;
    const HAS_FLAG: bool;

    /// The parts of the value, and the flag.
    fn split(self) -> ([V; 2], V);
}

macro_rules! operands {
    ($([$($generics:tt)*] $ty:ty as $value:ty: $shape:expr, |$parts:pat_param| $from:expr, |$it:pat_param| $to:expr;)*) => {$(
        impl<$($generics)*> Operand<$value> for $ty {
            const SHAPE: Shape = $shape;
            #[inline(always)]
            fn from_parts($parts: [$value; 2]) -> Self {
                $from
            }
            #[inline(always)]
            fn parts(self) -> [$value; 2] {
                let $it = self;
                $to
            }
        }

        impl<$($generics)*> Output<$value> for $ty {
            const VALUE: Shape = $shape;
            const HAS_FLAG: bool = matches!($shape, Shape::Flag);
            #[inline(always)]
            fn split(self) -> ([$value; 2], $value) {
                let parts = Operand::<$value>::parts(self);
                (parts, parts[0])
            }
        }
    )*};
}

const fn float_shape(width: Width) -> Shape {
    if matches!(width, Width::Double) { Shape::Double } else { Shape::Single }
}

#[inline(always)]
fn joined([low, high]: [Lane; 2]) -> u64 {
    u64::from(high.word) << 32 | u64::from(low.word)
}

#[inline(always)]
fn parted(bits: u64) -> [Lane; 2] {
    [Lane::from_bits(bits), Lane::from_bits(bits >> 32)]
}

operands! {
    [V: Value] () as V: Shape::Absent, |_| (), |()| [V::word(0); 2];
    [V: Value, const SIGNED: bool] Int<V, SIGNED> as V: Shape::Word, |[it, _]| Int(it), |it| [it.0; 2];
    [V: Value] Pair<V> as V: Shape::Pair, |[low, high]| Pair { low: Int(low), high: Int(high) }, |it| [it.low.0, it.high.0];
    [V: Value, F: Float] Real<V, F> as V: float_shape(F::WIDTH), |[it, _]| Real::new(it), |it| [it.0; 2];
    [V: Value] Flag<V> as V: Shape::Flag, |[it, _]| Flag(it), |it| [it.0; 2];

    // Rare operations take Rust's own numbers.
    [] u32 as Lane: Shape::Word, |[it, _]| it.word, |it| parted(it.into());
    [] i32 as Lane: Shape::Word, |[it, _]| it.word as i32, |it| parted(it as u64);
    [] u64 as Lane: Shape::Pair, |parts| joined(parts), |it| parted(it);
    [] i64 as Lane: Shape::Pair, |parts| joined(parts) as i64, |it| parted(it as u64);
    [] f32 as Lane: Shape::Single, |[it, _]| f32::from_bits(it.word), |it| parted(it.to_bits().into());
    [] f64 as Lane: Shape::Double, |[it, _]| f64::from_bits(it.double), |it| parted(it.to_bits());
    [] bool as Lane: Shape::Flag, |[it, _]| it.flag, |it| parted(it.into());
}

impl<V: Value, T: Operand<V>, WithFlag: Operand<V>> Output<V> for (T, WithFlag) {
    const VALUE: Shape = T::SHAPE;
    const HAS_FLAG: bool = true;
    #[inline(always)]
    fn split(self) -> ([V; 2], V) {
        (self.0.parts(), self.1.parts()[0])
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Signature {
    pub sources: [Shape; 4],
    pub result: Shape,
    pub has_flag: bool,
}

/// Its type alone is enough to call it, so code that is generic over it needs no data.
pub trait Operation<V, Sources>: Copy {
    const SIGNATURE: Signature;

    /// Gives the parts of the result, and the flag.
    fn call(sources: [[V; 2]; 4]) -> ([V; 2], V);
}

/// Calls an operation with one lane's sources, each as its bits.
#[inline(always)]
pub fn call_on_bits<F: Operation<Lane, Sources>, Sources>([a, b, c, d]: [u64; 4]) -> (u64, bool) {
    let (parts, flag) = F::call([parted(a), parted(b), parted(c), parted(d)]);
    let bits = match F::SIGNATURE.result {
        Shape::Double => parts[0].double,
        Shape::Pair => joined(parts),
        _ => parts[0].word.into(),
    };
    (bits, flag.flag)
}

#[inline(always)]
fn conjure<F: Copy>() -> F {
    const { assert!(size_of::<F>() == 0, "an operation's closure must capture nothing") };
    // SAFETY: the type has no bytes, and one value of it was shown to the engine.
    unsafe { std::mem::zeroed() }
}

macro_rules! operation {
    ($($source:ident $index:literal),*) => {
        impl<V: Value, F, R: Output<V>, $($source: Operand<V>),*> Operation<V, ($($source,)*)> for F
        where
            F: Fn($($source),*) -> R + Copy,
        {
            const SIGNATURE: Signature = {
                let mut sources = [Shape::Absent; 4];
                $(sources[$index] = $source::SHAPE;)*
                Signature { sources, result: R::VALUE, has_flag: R::HAS_FLAG }
            };

            #[inline(always)]
            fn call(sources: [[V; 2]; 4]) -> ([V; 2], V) {
                conjure::<F>()($($source::from_parts(sources[$index])),*).split()
            }
        }
    };
}

operation!(A 0);
operation!(A 0, B 1);
operation!(A 0, B 1, C 2);
operation!(A 0, B 1, C 2, D 3);
