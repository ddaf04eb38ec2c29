//! The generic word, and the typed numbers that are made of it.
//!
//! A [`Value`] knows only how to apply a [`Primitive`]. [`Word`], [`Flag`], [`Pair`] and [`Real`] wrap one, and give
//! it Rust's operators. Code over them has no `if` on a value: it computes both sides, and a [`Flag`] selects.

mod float;
mod half;
mod lane;
mod pair;
mod primitive;
mod real;
mod word;

pub use float::Float;
pub use half::{f16_from_f32, f32_from_f16};
pub use lane::Lane;
pub use pair::Pair;
pub use primitive::{FloatOp, FloatTest, Primitive, Value, Width};
pub use real::{Double, Real, Single};
pub use word::{Flag, Int, Selectable, Signed, Word};
