//! Conversions between 32- and 64-bit types. Floats saturate as they become integers, and NaN becomes zero.
//! The two that round down or half up saturate a NaN by its sign, as cards do, whatever the manuals say.

use wavetrap_isa::op::{Func, Type};

use super::lanes::{fast, plain};
use crate::SimdLevel;
use crate::code::Handler;

/// Rust's `as` does the same, but a lane at a time.
macro_rules! saturate {
    ($x:expr, $from:ty, $to:ty) => {{
        let (x, limit) = ($x, <$to>::MAX as f64 + 1.0);
        let fits = (x >= <$to>::MIN as $from) & (x < limit as $from);
        // SAFETY: the value is in the range of the integer type, or has been replaced by zero.
        let exact: $to = unsafe { (if fits { x } else { 0.0 }).to_int_unchecked() };
        let beyond = if x > 0.0 { <$to>::MAX } else { <$to>::MIN };
        if fits | x.is_nan() { exact } else { beyond }
    }};
}

fn rounded_down(x: f32, bias: f64) -> i32 {
    (f64::from(if x.is_nan() { f32::INFINITY.copysign(x) } else { x }) + bias).floor() as i32
}

pub(super) fn handler(s: SimdLevel, func: Func, to: Type, from: Type) -> Option<Handler> {
    use {Func::*, Type::*};
    Some(match (func, to, from) {
        (Convert, F32, F32) => fast!(s, |x: f32| if x.is_nan() { f32::from_bits(x.to_bits() | 1 << 22) } else { x }),
        (Convert, I32 | U32, I32 | U32) => super::integer::copy(s),
        (Convert, F32, I32) => fast!(s, |x: i32| x as f32),
        (Convert, F32, U32) => fast!(s, |x: u32| x as f32),
        (Convert, F32, F64) => fast!(s, |x: f64| x as f32),
        (Convert, F64, I32) => fast!(s, |x: i32| f64::from(x)),
        (Convert, F64, U32) => fast!(s, |x: u32| f64::from(x)),
        (Convert, F64, F32) => fast!(s, |x: f32| f64::from(x)),
        (Convert, I32, F32) => fast!(s, |x: f32| saturate!(x, f32, i32)),
        (Convert, U32, F32) => fast!(s, |x: f32| saturate!(x, f32, u32)),
        (Convert, I32, F64) => fast!(s, |x: f64| saturate!(x, f64, i32)),
        (Convert, U32, F64) => fast!(s, |x: f64| saturate!(x, f64, u32)),
        (ConvertFloor, I32, F32) => plain(|x: f32| rounded_down(x, 0.0)),
        (ConvertNearest, I32, F32) => plain(|x: f32| rounded_down(x, 0.5)),
        (ConvertByte(_), ..) => fast!(s, |x: u32, offset: u32| (x >> (offset & 31) & 0xff) as i32 as f32),
        _ => return None,
    })
}
