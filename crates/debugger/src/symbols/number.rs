//! A scalar value, taken out of its bytes to be computed with.

use std::sync::Arc;

use half::{bf16, f16};

use super::types::{Kind, Type};
use super::value::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    pub fn of_bits(ty: &Type, bits: u128) -> Option<Number> {
        let unused = 128 - 8 * ty.size.clamp(1, 16);
        Some(match (&ty.kind, ty.size) {
            (Kind::Float { is_brain: true }, 2) => Number::Float(bf16::from_bits(bits as u16).into()),
            (Kind::Float { .. }, 2) => Number::Float(f16::from_bits(bits as u16).into()),
            (Kind::Float { .. }, 4) => Number::Float(f32::from_bits(bits as u32).into()),
            (Kind::Float { .. }, _) => Number::Float(f64::from_bits(bits as u64)),
            _ if ty.is_signed() => Number::Integer((bits << unused) as i128 >> unused),
            (Kind::Integer { .. } | Kind::Enum { .. } | Kind::Bool | Kind::Pointer { .. } | Kind::Code, _) => {
                Number::Integer(bits as i128)
            }
            (Kind::Void | Kind::Array { .. } | Kind::Dynamic(..) | Kind::Absent(_) | Kind::Struct(_), _) => {
                return None;
            }
        })
    }

    pub fn integer(self) -> i128 {
        match self {
            Number::Integer(number) => number,
            Number::Float(number) => number as i128,
        }
    }

    pub fn float(self) -> f64 {
        match self {
            Number::Integer(number) => number as f64,
            Number::Float(number) => number,
        }
    }

    pub fn to_value(self, ty: Arc<Type>) -> Value {
        let bits = match (&ty.kind, ty.size) {
            (Kind::Float { is_brain: true }, 2) => bf16::from_f64(self.float()).to_bits().into(),
            (Kind::Float { .. }, 2) => f16::from_f64(self.float()).to_bits().into(),
            (Kind::Float { .. }, 4) => (self.float() as f32).to_bits().into(),
            (Kind::Float { .. }, _) => self.float().to_bits().into(),
            (Kind::Bool, _) => (self.float() != 0.0).into(),
            _ => self.integer() as u128,
        };
        Value::of_bits(ty, bits)
    }
}
