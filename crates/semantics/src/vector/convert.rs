//! Conversions between 32- and 64-bit types. Floats saturate as they become integers, and NaN becomes zero.
//! The two that round down or half up saturate a NaN by its sign, as cards do, whatever the manuals say.

use wavetrap_isa::op::{Func, Type};

use super::integer;
use crate::engine::{Engine, generic};
use crate::value::{Double, Float, FloatOp, Real, Signed, Single, Value, Word};

const TWO_TO_31: f64 = (1u32 << 31) as f64;

pub(super) fn function<V: Value, E: Engine<Value = V>>(func: Func, to: Type, from: Type) -> Option<E::Function> {
    use {Func::*, Type::*};
    Some(match (func, to, from) {
        (Convert, F32, F32) => generic!(|x: Single<V>| x.is_nan().select(x.quieted(), x)),
        (Convert, I32 | U32, I32 | U32) => integer::copy::<V, E>(),
        (Convert, F32, I32) => generic!(|x: Signed<V>| Single::from_signed(x)),
        // Both halves are exact, so only their sum is rounded.
        (Convert, F32, U32) => generic!(|x: Word<V>| {
            let high = Single::from_signed((x >> 16).signed()).float(FloatOp::Mul, 65536.0);
            high.float(FloatOp::Add, Single::from_signed((x & 0xffff).signed()))
        }),
        (Convert, F32, F64) => generic!(|x: Double<V>| x.narrowed()),
        (Convert, F64, I32) => generic!(|x: Signed<V>| Double::from_signed(x)),
        (Convert, F64, U32) => {
            generic!(|x: Signed<V>| Double::from_signed(x ^ i32::MIN).float(FloatOp::Add, TWO_TO_31))
        }
        (Convert, F64, F32) => generic!(|x: Single<V>| x.widened()),
        (Convert, I32, F32) => generic!(|x: Single<V>| signed(x)),
        (Convert, U32, F32) => generic!(|x: Single<V>| unsigned(x)),
        (Convert, I32, F64) => generic!(|x: Double<V>| signed(x)),
        (Convert, U32, F64) => generic!(|x: Double<V>| unsigned(x)),
        (ConvertFloor, I32, F32) => generic!(|x: Single<V>| signed(without_nan(x).map(FloatOp::Floor))),
        (ConvertNearest, I32, F32) => {
            generic!(|x: Single<V>| signed((without_nan(x).widened() + 0.5).map(FloatOp::Floor)))
        }
        (ConvertByte(_), ..) => {
            generic!(|x: Word<V>, offset: Word<V>| Single::from_signed((x >> offset & 0xff).signed()))
        }
        _ => return None,
    })
}

#[inline(always)]
fn signed<V: Value, F: Float>(x: Real<V, F>) -> Signed<V> {
    x.is_at_least(TWO_TO_31).select(i32::MAX.into(), x.is_nan().select(0.into(), x.to_signed()))
}

#[inline(always)]
fn unsigned<V: Value, F: Float>(x: Real<V, F>) -> Word<V> {
    let large = x.float(FloatOp::Sub, TWO_TO_31).to_signed() ^ i32::MIN;
    let large = x.is_at_least(2.0 * TWO_TO_31).select((-1).into(), large);
    x.is_at_least(TWO_TO_31).select(large, x.is_above(0.0).select(x.to_signed(), 0.into())).unsigned()
}

#[inline(always)]
fn without_nan<V: Value>(x: Single<V>) -> Single<V> {
    x.is_nan().select(Single::from(f64::INFINITY).copysign(x), x)
}
