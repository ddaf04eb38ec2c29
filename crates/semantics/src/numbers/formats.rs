//! Any float format, in any rounding mode, in integer arithmetic. This is the slow way, for what the host lacks.

use wavetrap_isa::op::Format;

use super::plain::ldexp;
use crate::value::Float;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    Up,
    Down,
    TowardZero,
    /// These 32 bits are added below the last place, and the rest is cut off.
    Stochastic(u32),
}

impl Rounding {
    /// As the MODE register numbers them.
    pub fn from_mode(bits: u32) -> Rounding {
        [Rounding::Nearest, Rounding::Up, Rounding::Down, Rounding::TowardZero][bits as usize & 3]
    }
}

/// `magnitude` times two to the `exponent`. Its last bit may stand for everything that was dropped below it.
#[derive(Clone, Copy)]
pub struct Exact {
    pub is_negative: bool,
    pub magnitude: u128,
    pub exponent: i32,
}

impl Exact {
    /// `x` must be finite.
    pub fn of(x: f64) -> Exact {
        let biased = (x.to_bits() >> 52 & 0x7ff) as i32;
        let fraction = x.to_bits() & ((1 << 52) - 1);
        let magnitude = (fraction | u64::from(biased != 0) << 52).into();
        Exact { is_negative: x.is_sign_negative(), magnitude, exponent: biased.max(1) - 1075 }
    }

    pub fn times(self, other: Exact) -> Exact {
        let is_negative = self.is_negative != other.is_negative;
        Exact { is_negative, magnitude: self.magnitude * other.magnitude, exponent: self.exponent + other.exponent }
    }

    /// The sign of a zero from opposite terms depends on the rounding.
    pub fn plus(self, other: Exact, rounding: Rounding) -> Exact {
        let terms = [self, other];
        let top = terms.iter().filter(|term| term.magnitude != 0).map(|term| term.top()).max();
        let exponent = top.unwrap_or(0) - 124;
        let [a, b] = terms.map(|term| term.in_units_of(exponent) as i128 * if term.is_negative { -1 } else { 1 });
        let is_zero_negative =
            if self.is_negative == other.is_negative { self.is_negative } else { rounding == Rounding::Down };
        Exact { is_negative: a + b < 0 || a + b == 0 && is_zero_negative, magnitude: (a + b).unsigned_abs(), exponent }
    }

    /// The power of two of the highest bit.
    fn top(self) -> i32 {
        self.exponent + 127 - self.magnitude.leading_zeros() as i32
    }

    fn in_units_of(self, exponent: i32) -> u128 {
        match exponent - self.exponent {
            _ if self.magnitude == 0 => 0,
            shift @ ..=0 => self.magnitude << -shift,
            shift @ ..128 => self.magnitude >> shift | u128::from(self.magnitude << (128 - shift) != 0),
            _ => 1,
        }
    }
}

#[derive(Clone, Copy)]
pub struct FloatFormat {
    sign: u64,
    fraction_bits: i32,
    bias: i32,
    /// The bits of the largest finite number. Infinity, or else NaN, follows it.
    largest: u64,
    has_infinity: bool,
    /// Where this is the sign bit, there is no negative zero.
    nan: Option<u64>,
}

impl FloatFormat {
    #[inline(always)]
    pub const fn of(format: Format) -> FloatFormat {
        let (bits, fraction_bits, bias, largest, has_infinity, nan) = match format {
            Format::F64 => (64, 52, 1023, f64::MAX.to_bits(), true, Some(0x7ff8 << 48)),
            Format::F16 => (16, 10, 15, 0x7bff, true, Some(0x7e00)),
            Format::Bf16 => (16, 7, 127, 0x7f7f, true, Some(0x7fc0)),
            Format::Fp8 => (8, 3, 7, 0x7e, false, Some(0x7f)),
            Format::Bf8 => (8, 2, 15, 0x7b, true, Some(0x7e)),
            Format::Fp8Fnuz => (8, 3, 8, 0x7f, false, Some(0x80)),
            Format::Bf8Fnuz => (8, 2, 16, 0x7f, false, Some(0x80)),
            // Its values never have the ninth bit, which would be the sign.
            Format::E5m3 => (9, 3, 15, 0xfe, false, Some(0xff)),
            Format::Fp6 => (6, 3, 1, 0x1f, false, None),
            Format::Bf6 => (6, 2, 3, 0x1f, false, None),
            Format::Fp4 => (4, 1, 1, 7, false, None),
            _ => (32, 23, 127, 0x7f7f_ffff, true, Some(0x7fc0_0000)),
        };
        FloatFormat { sign: 1 << (bits - 1), fraction_bits, bias, largest, has_infinity, nan }
    }

    #[inline(always)]
    pub fn smallest_normal(&self) -> f64 {
        f64::power_of_two(1 - self.bias)
    }

    /// Ignores the bits above the format's own.
    pub fn decode(&self, bits: u64) -> f64 {
        let is_negative = bits & self.sign != 0;
        let magnitude = bits & (self.sign - 1);
        let value = if magnitude > self.largest || magnitude == 0 && is_negative && self.nan == Some(self.sign) {
            if self.has_infinity && magnitude == self.largest + 1 { f64::INFINITY } else { f64::NAN }
        } else {
            let above_denormals = (magnitude >> self.fraction_bits).saturating_sub(1);
            let significand = magnitude - (above_denormals << self.fraction_bits);
            ldexp(significand as f64, above_denormals as i32 + 1 - self.bias - self.fraction_bits)
        };
        if is_negative { -value } else { value }
    }

    /// [`Self::decode`] for formats of up to eight bits, written with selects so that it becomes vector code.
    #[inline(always)]
    pub fn decode_small(&self, bits: u32) -> f32 {
        let sign = self.sign as u32;
        let largest = self.largest as u32;
        let is_negative = bits & sign != 0;
        let magnitude = bits & (sign - 1);
        let unit = f32::from_bits(((128 - self.bias - self.fraction_bits) as u32) << 23);
        let normal = (magnitude << (23 - self.fraction_bits)) + (((127 - self.bias) as u32) << 23);
        let finite =
            if magnitude >> self.fraction_bits == 0 { (magnitude as i32 as f32 * unit).to_bits() } else { normal };
        let is_nan = (magnitude > largest) | (magnitude == 0) & is_negative & (self.nan == Some(self.sign));
        let value = if is_nan { 0x7fc0_0000 } else { finite };
        let value = if self.has_infinity & (magnitude == largest + 1) { 0x7f80_0000 } else { value };
        f32::from_bits(value | u32::from(is_negative) << 31)
    }

    /// With `saturates`, or where the format has neither infinity nor NaN, an overflow gives the largest number.
    pub fn encode(&self, x: f64, rounding: Rounding, saturates: bool) -> u64 {
        let sign = if x.is_sign_negative() { self.sign } else { 0 };
        match self.nan {
            _ if x.is_finite() => self.round(Exact::of(x), rounding, saturates),
            Some(nan) if x.is_nan() => sign | nan,
            Some(_) if !saturates || self.sign > 0x80 => sign | (self.largest + 1),
            _ => sign | self.largest,
        }
    }

    pub fn round(&self, x: Exact, rounding: Rounding, saturates: bool) -> u64 {
        const HALF: u128 = 1 << 39;
        let exponent = if x.magnitude == 0 { 1 - self.bias } else { x.top().max(1 - self.bias) };
        let scaled = x.in_units_of(exponent - self.fraction_bits - 40);
        let is_away = rounding == if x.is_negative { Rounding::Down } else { Rounding::Up };
        let (bias, may_overflow) = match rounding {
            Rounding::Nearest => (HALF - 1 + (scaled >> 40 & 1), true),
            Rounding::Stochastic(random) => (u128::from(random) << 8, true),
            _ => (if is_away { 2 * HALF - 1 } else { 0 }, is_away),
        };
        // The leading bit, and a carry out of the fraction, each add one to the exponent.
        let magnitude = ((scaled + bias) >> 40) + (((exponent + self.bias - 1) as u128) << self.fraction_bits);
        let limit = self.largest + u64::from(may_overflow && !saturates && self.nan.is_some());
        let is_signed = x.is_negative && (magnitude != 0 || self.nan != Some(self.sign));
        magnitude.min(limit.into()) as u64 | if is_signed { self.sign } else { 0 }
    }
}

/// `count` bits from `first` of a lane's registers, where `word` gives each.
#[inline(always)]
pub fn packed_bits(word: impl Fn(usize) -> u32, first: usize, count: usize) -> u32 {
    let index = first / 32;
    let shift = first % 32;
    let rest = if shift + count > 32 { word(index + 1) << (32 - shift) } else { 0 };
    (word(index) >> shift | rest) & u32::MAX >> (32 - count)
}
