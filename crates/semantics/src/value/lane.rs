//! The value of one lane. This is the definition of each primitive, which any other engine must match bit for bit.
//!
//! All of it is inlined into loops over lanes. So it has no branch that cannot become a select, and never panics.

use super::float::Float;
use super::half::{f16_from_f32, f32_from_f16};
use super::primitive::{FloatOp, FloatTest, Primitive, Value, Width};

/// Only one field means anything, and the optimiser drops the others.
#[derive(Clone, Copy, Debug)]
pub struct Lane {
    pub word: u32,
    pub double: u64,
    pub flag: bool,
}

impl Lane {
    /// For bits that may be read as any of the three.
    #[inline(always)]
    pub fn from_bits(bits: u64) -> Lane {
        Lane { word: bits as u32, double: bits, flag: bits as u32 != 0 }
    }
}

impl Value for Lane {
    /// Rust may swap the sources of a float operation.
    const PREFERS_FIRST_NAN: bool = false;

    #[inline(always)]
    fn word(word: u32) -> Lane {
        Lane { word, double: 0, flag: false }
    }

    #[inline(always)]
    fn double(double: u64) -> Lane {
        Lane { word: 0, double, flag: false }
    }

    #[inline(always)]
    fn flag(flag: bool) -> Lane {
        Lane { word: 0, double: 0, flag }
    }

    #[inline(always)]
    fn apply(primitive: Primitive, a: Lane, b: Lane, c: Lane) -> Lane {
        use Primitive::*;
        let [x, y] = [a.word, b.word];
        let [signed_x, signed_y] = [x as i32, y as i32];
        let singles = [f32::from_bits(x), f32::from_bits(y), f32::from_bits(c.word)];
        let doubles = [f64::from_bits(a.double), f64::from_bits(b.double), f64::from_bits(c.double)];
        match primitive {
            Add => Lane::word(x.wrapping_add(y)),
            Sub => Lane::word(x.wrapping_sub(y)),
            Mul => Lane::word(x.wrapping_mul(y)),
            MulHigh => Lane::word((u64::from(x).wrapping_mul(y.into()) >> 32) as u32),
            MulHighSigned => Lane::word((i64::from(signed_x).wrapping_mul(signed_y.into()) >> 32) as u32),
            And => Lane::word(x & y),
            Or => Lane::word(x | y),
            Xor => Lane::word(x ^ y),
            ShiftLeft => Lane::word(x.wrapping_shl(y)),
            ShiftRight => Lane::word(x.wrapping_shr(y)),
            ShiftRightSigned => Lane::word(signed_x.wrapping_shr(y) as u32),
            Min => Lane::word(x.min(y)),
            MinSigned => Lane::word(signed_x.min(signed_y) as u32),
            Max => Lane::word(x.max(y)),
            MaxSigned => Lane::word(signed_x.max(signed_y) as u32),
            CountOnes => Lane::word(x.count_ones()),
            LeadingZeros => Lane::word(x.leading_zeros()),

            Equal => Lane::flag(x == y),
            Less => Lane::flag(x < y),
            LessSigned => Lane::flag(signed_x < signed_y),
            Both => Lane::flag(a.flag & b.flag),
            Either => Lane::flag(a.flag | b.flag),
            Differ => Lane::flag(a.flag ^ b.flag),
            Select => Lane::word(if a.flag { b.word } else { c.word }),
            SelectDouble => Lane::double(if a.flag { b.double } else { c.double }),

            Float(op, Width::Single) => Lane::word(compute(op, singles).to_bits()),
            Float(op, Width::Double) => Lane::double(compute(op, doubles).to_bits()),
            Test(test, Width::Single) => Lane::flag(holds(test, singles)),
            Test(test, Width::Double) => Lane::flag(holds(test, doubles)),
            AndDouble => Lane::double(a.double & b.double),
            XorDouble => Lane::double(a.double ^ b.double),

            FromSigned(Width::Single) => Lane::word((signed_x as f32).to_bits()),
            FromSigned(Width::Double) => Lane::double(f64::from(signed_x).to_bits()),
            ToSigned(Width::Single) => Lane::word(singles[0].to_signed() as u32),
            ToSigned(Width::Double) => Lane::word(doubles[0].to_signed() as u32),
            DoubleFromSingle => Lane::double(f64::from(singles[0]).to_bits()),
            SingleFromDouble => Lane::word((doubles[0] as f32).to_bits()),
            SingleFromHalf => Lane::word(f32_from_f16(x).quiet_if_nan().to_bits()),
            HalfFromSingle => Lane::word(f16_from_f32(singles[0])),

            Join => Lane::double(u64::from(y) << 32 | u64::from(x)),
            Low => Lane::word(a.double as u32),
            High => Lane::word((a.double >> 32) as u32),
        }
    }
}

#[inline(always)]
fn compute<F: Float>(op: FloatOp, [a, b, c]: [F; 3]) -> F {
    let result = match op {
        FloatOp::Add => a + b,
        FloatOp::Sub => a - b,
        FloatOp::Mul => a * b,
        FloatOp::Div => a / b,
        FloatOp::Fma => a.mul_add(b, c),
        FloatOp::Sqrt => a.sqrt(),
        // Without an instruction for these, the library hands a signalling NaN back as it is.
        FloatOp::Floor => a.floor().quiet_if_nan(),
        FloatOp::Ceil => a.ceil().quiet_if_nan(),
        FloatOp::Trunc => a.trunc().quiet_if_nan(),
        FloatOp::RoundEven => a.round_ties_even().quiet_if_nan(),
    };
    if cfg!(target_arch = "x86_64") || !result.is_nan() {
        return result;
    }
    // Other hosts have other NaNs than a card.
    [a, b, c].into_iter().find(|source| source.is_nan()).map_or(F::INVALID, F::quiet_if_nan)
}

#[inline(always)]
fn holds<F: Float>(test: FloatTest, [a, b, _]: [F; 3]) -> bool {
    match test {
        FloatTest::Equal => a == b,
        FloatTest::Less => a < b,
        FloatTest::LessOrEqual => a <= b,
        FloatTest::Unordered => a.is_nan() | b.is_nan(),
    }
}
