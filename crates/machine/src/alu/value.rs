//! The Rust types in which an operation's function takes and gives its values.

/// How a value sits in registers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    Absent,
    Word,
    /// A word that lowering knows to be a scalar or a constant.
    Uniform,
    Pair,
    /// Floats have `abs` and `neg` applied as they are read.
    Float,
    Double,
    /// A bit of a lane mask, or SCC.
    Flag,
}

pub(crate) trait Input: Copy {
    const SHAPE: Shape;
    fn from_words(low: u32, high: u32) -> Self;
}

/// A value, a flag for the lane mask or SCC, or both.
pub(crate) trait Output: Copy {
    const WORDS: usize;
    const HAS_FLAG: bool;
    const IS_DOUBLE: bool = false;
    fn split(self) -> (u64, bool);
}

macro_rules! values {
    ($($ty:ty: $shape:ident, $words:literal, |$bits:ident| $from:expr, |$value:ident| $to:expr;)*) => {$(
        impl Input for $ty {
            const SHAPE: Shape = Shape::$shape;
            #[inline(always)]
            fn from_words(low: u32, high: u32) -> Self {
                let $bits = u64::from(high) << 32 | u64::from(low);
                $from
            }
        }
        impl Output for $ty {
            const WORDS: usize = $words;
            const HAS_FLAG: bool = false;
            const IS_DOUBLE: bool = matches!(Shape::$shape, Shape::Double);
            #[inline(always)]
            fn split(self) -> (u64, bool) {
                let $value = self;
                ($to, false)
            }
        }
    )*};
}

values! {
    u32: Word, 1, |bits| bits as u32, |value| value.into();
    i32: Word, 1, |bits| bits as i32, |value| (value as u32).into();
    f32: Float, 1, |bits| f32::from_bits(bits as u32), |value| value.to_bits().into();
    u64: Pair, 2, |bits| bits, |value| value;
    i64: Pair, 2, |bits| bits as i64, |value| value as u64;
    f64: Double, 2, |bits| f64::from_bits(bits), |value| value.to_bits();
}

/// A word that is the same in every lane, which makes shifts and masks much cheaper.
#[derive(Clone, Copy)]
pub(crate) struct Uniform(pub u32);

impl Input for Uniform {
    const SHAPE: Shape = Shape::Uniform;
    #[inline(always)]
    fn from_words(low: u32, _: u32) -> Uniform {
        Uniform(low)
    }
}

impl Input for () {
    const SHAPE: Shape = Shape::Absent;
    #[inline(always)]
    fn from_words(_: u32, _: u32) {}
}

impl Input for bool {
    const SHAPE: Shape = Shape::Flag;
    #[inline(always)]
    fn from_words(low: u32, _: u32) -> bool {
        low != 0
    }
}

impl Output for bool {
    const WORDS: usize = 0;
    const HAS_FLAG: bool = true;
    #[inline(always)]
    fn split(self) -> (u64, bool) {
        (0, self)
    }
}

impl<T: Output> Output for (T, bool) {
    const WORDS: usize = T::WORDS;
    const IS_DOUBLE: bool = T::IS_DOUBLE;
    const HAS_FLAG: bool = true;
    #[inline(always)]
    fn split(self) -> (u64, bool) {
        (self.0.split().0, self.1)
    }
}

/// A closure of one to four values that captures nothing. Its type alone is enough to call it, so a handler that
/// is generic over it needs no data.
pub(crate) trait Function<Arguments>: Copy + 'static {
    type A: Input;
    type B: Input;
    type C: Input;
    type D: Input;
    type Result: Output;
    fn call(a: Self::A, b: Self::B, c: Self::C, d: Self::D) -> Self::Result;
}

#[inline(always)]
fn conjure<F: Copy>() -> F {
    const { assert!(size_of::<F>() == 0, "an operation's closure must capture nothing") };
    // SAFETY: the type has no bytes, and one value of it was shown when the handler was asked for.
    unsafe { std::mem::zeroed() }
}

macro_rules! function {
    ($($used:ident: $ty:ident),*; $a:ty, $b:ty, $c:ty, $d:ty; $($pattern:pat),*) => {
        impl<F: Fn($($ty),*) -> R + Copy + 'static, R: Output, $($ty: Input),*> Function<($($ty,)*)> for F {
            type A = $a;
            type B = $b;
            type C = $c;
            type D = $d;
            type Result = R;
            #[inline(always)]
            fn call(first: $a, second: $b, third: $c, fourth: $d) -> R {
                let ($($pattern),*) = (first, second, third, fourth);
                conjure::<F>()($($used),*)
            }
        }
    };
}

function!(a: A; A, (), (), (); a, _, _, _);
function!(a: A, b: B; A, B, (), (); a, b, _, _);
function!(a: A, b: B, c: C; A, B, C, (); a, b, c, _);
function!(a: A, b: B, c: C, d: D; A, B, C, D; a, b, c, d);
