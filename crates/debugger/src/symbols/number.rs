//! A scalar value, taken out of its bytes to be computed with.

use std::sync::Arc;

use half::{bf16, f16};

use super::value::Value;
use super::{Kind, Type};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i128),
    Float(f64),
}

/// How a type keeps a number in its bits. Integers have their size in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Brain,
    Half,
    Single,
    Double,
    Signed(u8),
    Unsigned(u8),
    Bool,
}

impl Format {
    pub fn of(ty: &Type) -> Option<Format> {
        let size = ty.size.clamp(1, 16) as u8;
        Some(match (&ty.kind, ty.size) {
            (Kind::Float { is_brain: true }, 2) => Format::Brain,
            (Kind::Float { .. }, 2) => Format::Half,
            (Kind::Float { .. }, 4) => Format::Single,
            (Kind::Float { .. }, _) => Format::Double,
            (Kind::Bool, _) => Format::Bool,
            _ if ty.is_signed() => Format::Signed(size),
            (Kind::Integer { .. } | Kind::Enum { .. } | Kind::Pointer { .. } | Kind::Code, _) => Format::Unsigned(size),
            (Kind::Void | Kind::Array { .. } | Kind::Dynamic(..) | Kind::Absent(_) | Kind::Struct(_), _) => {
                return None;
            }
        })
    }

    #[inline(always)]
    pub fn read(self, bits: u128) -> Number {
        match self {
            Format::Brain => Number::Float(bf16::from_bits(bits as u16).into()),
            Format::Half => Number::Float(f16::from_bits(bits as u16).into()),
            Format::Single => Number::Float(f32::from_bits(bits as u32).into()),
            Format::Double => Number::Float(f64::from_bits(bits as u64)),
            Format::Signed(size) => Number::Integer((bits << (128 - 8 * size)) as i128 >> (128 - 8 * size)),
            Format::Unsigned(size) => Number::Integer(low_bytes(bits, size) as i128),
            Format::Bool => Number::Integer(bits as i128),
        }
    }

    #[inline(always)]
    pub fn write(self, number: Number) -> u128 {
        match self {
            Format::Brain => bf16::from_f64(number.float()).to_bits().into(),
            Format::Half => f16::from_f64(number.float()).to_bits().into(),
            Format::Single => (number.float() as f32).to_bits().into(),
            Format::Double => number.float().to_bits().into(),
            Format::Signed(size) | Format::Unsigned(size) => low_bytes(number.integer() as u128, size),
            Format::Bool => number.is_true().into(),
        }
    }
}

#[inline(always)]
fn low_bytes(bits: u128, count: u8) -> u128 {
    bits & u128::MAX >> (128 - 8 * count)
}

impl Number {
    pub fn of_bits(ty: &Type, bits: u128) -> Option<Number> {
        Some(Format::of(ty)?.read(bits))
    }

    #[inline(always)]
    pub fn integer(self) -> i128 {
        match self {
            Number::Integer(number) => number,
            Number::Float(number) => number as i128,
        }
    }

    #[inline(always)]
    pub fn float(self) -> f64 {
        match self {
            Number::Integer(number) => number as f64,
            Number::Float(number) => number,
        }
    }

    #[inline(always)]
    pub fn is_true(self) -> bool {
        match self {
            Number::Integer(number) => number != 0,
            Number::Float(number) => number != 0.0,
        }
    }

    pub fn to_value(self, ty: Arc<Type>) -> Value {
        let bits = Format::of(&ty).map_or(self.integer() as u128, |format| format.write(self));
        Value::of_bits(ty, bits)
    }
}
