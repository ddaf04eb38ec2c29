//! Comparisons. The sixteen conditions come down to a few, with the sources swapped or the result inverted.

use wavetrap_isa::op::{Condition, Type};

use super::lanes::{fast, plain};
use super::value::Input;
use super::wide;
use crate::SimdLevel;
use crate::code::Handler;

pub(super) struct Comparison {
    pub handler: Handler,
    pub swaps: bool,
    pub inverts: bool,
}

pub(super) fn of(s: SimdLevel, condition: Condition, ty: Type) -> Comparison {
    let inverts = if ty.is_float() { condition.unordered } else { condition.less && condition.greater };
    let [less, equal, greater] = [condition.less, condition.equal, condition.greater].map(|bit| bit != inverts);
    let handler = match (less, equal, greater, ty) {
        (false, false, false, _) => plain(|_: u32| false),
        (true, false, true, Type::F64) => fast!(s, |a: f64, b: f64| (a != b) & !a.is_nan() & !b.is_nan()),
        (true, true, true, Type::F64) => fast!(s, |a: f64, b: f64| !a.is_nan() & !b.is_nan()),
        (true, false, true, _) => fast!(s, |a: f32, b: f32| (a != b) & !a.is_nan() & !b.is_nan()),
        (true, true, true, _) => fast!(s, |a: f32, b: f32| !a.is_nan() & !b.is_nan()),
        (.., Type::F64) => ordered::<f64>(s, less || greater, equal),
        (false, true, false, Type::U64 | Type::I64) => fast!(s, |a: u64, b: u64| wide::is_equal(a, b)),
        (_, false, _, Type::U64) => fast!(s, |a: u64, b: u64| wide::is_less(a, b, false)),
        (_, false, _, Type::I64) => fast!(s, |a: u64, b: u64| wide::is_less(a, b, true)),
        (.., Type::U64) => fast!(s, |a: u64, b: u64| !wide::is_less(b, a, false)),
        (.., Type::I64) => fast!(s, |a: u64, b: u64| !wide::is_less(b, a, true)),
        _ if ty.is_float() => ordered::<f32>(s, less || greater, equal),
        _ if ty.is_signed() => ordered::<i32>(s, less || greater, equal),
        _ => ordered::<u32>(s, less || greater, equal),
    };
    Comparison { handler, swaps: greater && !less, inverts }
}

fn ordered<T: Input + PartialOrd + 'static>(s: SimdLevel, less: bool, equal: bool) -> Handler {
    match (less, equal) {
        (true, true) => fast!(s, |a: T, b: T| a <= b),
        (true, false) => fast!(s, |a: T, b: T| a < b),
        (false, _) => fast!(s, |a: T, b: T| a == b),
    }
}
