//! The few operations from which all common ones are built. An engine implements these and nothing else.

/// A word, a double or a flag. A single is a word.
pub trait Value: Copy {
    /// Of two NaNs, a float primitive gives the first. Where that is not promised, [`Real`](super::Real) sees to it.
    const PREFERS_FIRST_NAN: bool;

    fn word(bits: u32) -> Self;
    fn double(bits: u64) -> Self;
    fn flag(is_set: bool) -> Self;
    /// Sources that the primitive does not take are ignored.
    fn apply(primitive: Primitive, a: Self, b: Self, c: Self) -> Self;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    Single,
    Double,
}

/// These round to nearest and keep denormals. A NaN is passed on as a quiet one, and an invalid operation gives the
/// quiet NaN that has its sign set and no payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatOp {
    Add,
    Sub,
    Mul,
    Div,
    Fma,
    Sqrt,
    Floor,
    Ceil,
    Trunc,
    RoundEven,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatTest {
    Equal,
    Less,
    LessOrEqual,
    /// Either is a NaN.
    Unordered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Primitive {
    // Words to a word. Arithmetic wraps round, and a shift takes the low five bits of its count.
    Add,
    Sub,
    Mul,
    MulHigh,
    MulHighSigned,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
    Min,
    MinSigned,
    Max,
    MaxSigned,
    CountOnes,
    LeadingZeros,

    // Words to a flag.
    Equal,
    Less,
    LessSigned,

    // Flags to a flag.
    Both,
    Either,
    Differ,

    /// The second source if the first is set, or else the third.
    Select,
    SelectDouble,

    Float(FloatOp, Width),
    Test(FloatTest, Width),
    AndDouble,
    XorDouble,

    /// A signed word to a float.
    FromSigned(Width),
    /// Rounds toward zero. Gives `i32::MIN` for what does not fit.
    ToSigned(Width),
    /// These four make a NaN quiet. An f16 is the low half of a word, and a result's high half is zero.
    DoubleFromSingle,
    SingleFromDouble,
    SingleFromHalf,
    HalfFromSingle,

    /// A double from its low and its high word, and back.
    Join,
    Low,
    High,
}
