//! What each operator and function makes of numbers that have been converted for it.
//!
//! `print` calls these for one lane. A plan inlines them into loops over all lanes.

use crate::symbols::Number::{self, Float, Integer};

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    Equal,
    Unequal,
    Less,
    Greater,
    AtMost,
    AtLeast,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
}

const SYMBOLS: [(&str, Operator); 16] = [
    ("==", Operator::Equal),
    ("!=", Operator::Unequal),
    ("<", Operator::Less),
    (">", Operator::Greater),
    ("<=", Operator::AtMost),
    (">=", Operator::AtLeast),
    ("+", Operator::Add),
    ("-", Operator::Subtract),
    ("*", Operator::Multiply),
    ("/", Operator::Divide),
    ("%", Operator::Remainder),
    ("&", Operator::And),
    ("|", Operator::Or),
    ("^", Operator::Xor),
    ("<<", Operator::ShiftLeft),
    (">>", Operator::ShiftRight),
];

/// Of one number.
#[derive(Clone, Copy, PartialEq)]
pub enum Function {
    /// The number itself, for a result of another type.
    Convert,
    Negate,
    Complement,
    Abs,
    IsTrue,
    IsFalse,
    IsNan,
    IsInfinite,
    IsFinite,
}

impl Operator {
    pub fn named(symbol: &str) -> Option<Operator> {
        SYMBOLS.iter().find(|(own, _)| *own == symbol).map(|(_, operator)| *operator)
    }

    pub fn symbol(self) -> &'static str {
        SYMBOLS.iter().find(|(_, own)| *own == self).map_or("", |(symbol, _)| symbol)
    }

    #[inline(always)]
    pub fn is_comparison(self) -> bool {
        self.compare(0, 0).is_some()
    }

    #[inline(always)]
    pub fn is_shift(self) -> bool {
        matches!(self, Operator::ShiftLeft | Operator::ShiftRight)
    }

    #[inline(always)]
    fn compare<T: PartialOrd>(self, a: T, b: T) -> Option<Number> {
        let holds = match self {
            Operator::Equal => a == b,
            Operator::Unequal => a != b,
            Operator::Less => a < b,
            Operator::Greater => a > b,
            Operator::AtMost => a <= b,
            Operator::AtLeast => a >= b,
            _ => return None,
        };
        Some(Integer(holds.into()))
    }

    /// `None` for a division of integers by zero, and for a float where only integers will do.
    #[inline(always)]
    pub fn apply(self, a: Number, b: Number) -> Option<Number> {
        let (Integer(a), Integer(b)) = (a, b) else {
            return Some(Float(match self {
                Operator::Add => a.float() + b.float(),
                Operator::Subtract => a.float() - b.float(),
                Operator::Multiply => a.float() * b.float(),
                Operator::Divide => a.float() / b.float(),
                _ => return self.compare(a.float(), b.float()),
            }));
        };
        Some(Integer(match self {
            Operator::Divide | Operator::Remainder if b == 0 => return None,
            Operator::Add => a.wrapping_add(b),
            Operator::Subtract => a.wrapping_sub(b),
            Operator::Multiply => a.wrapping_mul(b),
            Operator::Divide => quotient(a, b),
            Operator::Remainder => a.wrapping_sub(quotient(a, b).wrapping_mul(b)),
            Operator::And => a & b,
            Operator::Or => a | b,
            Operator::Xor => a ^ b,
            Operator::ShiftLeft => a << b.clamp(0, 127),
            Operator::ShiftRight => a >> b.clamp(0, 127),
            _ => return self.compare(a, b),
        }))
    }
}

/// Most numbers are small, and a division of 128 bits is a slow call.
#[inline(always)]
fn quotient(a: i128, b: i128) -> i128 {
    match (u32::try_from(a), u32::try_from(b)) {
        (Ok(a), Ok(b)) => (a / b).into(),
        _ => a.wrapping_div(b),
    }
}

impl Function {
    /// `None` for the complement of a float.
    #[inline(always)]
    pub fn apply(self, number: Number) -> Option<Number> {
        Some(match (self, number) {
            (Function::Convert, _) => number,
            (Function::Negate, Integer(number)) => Integer(number.wrapping_neg()),
            (Function::Negate, Float(number)) => Float(-number),
            (Function::Complement, Integer(number)) => Integer(!number),
            (Function::Complement, Float(_)) => return None,
            (Function::Abs, Integer(number)) => Integer(number.wrapping_abs()),
            (Function::Abs, Float(number)) => Float(number.abs()),
            (Function::IsTrue, _) => Integer(number.is_true().into()),
            (Function::IsFalse, _) => Integer((!number.is_true()).into()),
            (Function::IsNan, _) => Integer(number.float().is_nan().into()),
            (Function::IsInfinite, _) => Integer(number.float().is_infinite().into()),
            (Function::IsFinite, _) => Integer(number.float().is_finite().into()),
        })
    }
}
