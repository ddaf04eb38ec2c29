//! The vector functions once more, as plainly as possible: integers in i128, and floats in f64.
//!
//! `mixed` has the division helpers, dot products of floats, mixed FMAs and bf16. What has no fast path is left to outside
//! oracles and known values.

use half::f16;
use wavetrap_isa::op::{Alu, Func, Op, Type};
use wavetrap_isa::{Encoding, Instruction, Operand};
use wavetrap_machine::Wave;

#[derive(Clone, Copy, Debug)]
enum Value {
    Integer(i128),
    Float(f64),
}

fn read(wave: &Wave, operand: Operand, ty: Type, lane: usize, is_high: bool) -> Option<Value> {
    let word = |index: u8| match operand.part(index) {
        Operand::Vector { first, .. } => Some(u64::from(wave.vector(first)?[lane])),
        Operand::Scalar { first, .. } => Some(wave.scalar(first).into()),
        Operand::Literal(bits) => Some(bits.into()),
        _ => None,
    };
    let bits = match ty.bits() {
        1 => word(lane as u8 / 32)? >> (lane % 32) & 1,
        16 => word(0)? >> (16 * u32::from(is_high)) & 0xffff,
        32 => word(is_high.into())?,
        _ => word(0)? | word(1)? << 32,
    };
    Some(match ty {
        Type::F16 => Value::Float(f16::from_bits(bits as u16).into()),
        Type::F32 => Value::Float(f32::from_bits(bits as u32).into()),
        Type::F64 => Value::Float(f64::from_bits(bits)),
        Type::Bf16 => return None,
        _ => Value::Integer(wrapped(bits.into(), ty.bits(), ty.is_signed())),
    })
}

fn wrapped(value: i128, bits: u32, is_signed: bool) -> i128 {
    let low = value.rem_euclid(1 << bits);
    if is_signed && low >= 1 << (bits - 1) { low - (1 << bits) } else { low }
}

fn of_integers(alu: &Alu, [a, b, c]: [i128; 3], lane: usize) -> Option<i128> {
    use Func::*;
    let (bits, is_signed) = (alu.main_type().bits(), alu.main_type().is_signed());
    let (count, narrow) = (|value: i128| value.rem_euclid(bits.into()), |value| wrapped(value, 24, is_signed));
    let highest =
        |wanted: i128| (0..32).position(|from_top| a >> (31 - from_top) & 1 == wanted).map_or(-1, |at| at as i128);
    let mut sorted = [a, b, c];
    sorted.sort();
    Some(match alu.func {
        Move if !alu.packed => a,
        Select => [a, b][c as usize],
        Compare(is) => [is.less, is.equal, is.greater][(a.cmp(&b) as i32 + 1) as usize].into(),
        Add | AddCarry | Add3 => a + b + c,
        Sub | SubBorrow => a - b - c,
        Mul | Mad => a.wrapping_mul(b) + c,
        MulHigh => (a * b) >> 32,
        Mul24 | Mad24 => narrow(a) * narrow(b) + c,
        MulHigh24 => (narrow(a) * narrow(b)) >> 32,
        Min => a.min(b),
        Max => a.max(b),
        Min3 => sorted[0],
        Med3 => sorted[1],
        Max3 => sorted[2],
        MinMax => a.min(b).max(c),
        MaxMin => a.max(b).min(c),
        Not => !a,
        And => a & b,
        Or | Or3 => a | b | c,
        Xor | Xor3 => a ^ b ^ c,
        Xnor => !(a ^ b),
        AndOr => a & b | c,
        XorAdd => (a ^ b) + c,
        ShiftLeft | ShiftLeftOr => a << count(b) | c,
        ShiftLeftAdd => (a << if bits == 64 { b % 8 } else { count(b) }) + c,
        ShiftRight => a >> count(b),
        AddShiftLeft => (a + b) << count(c),
        FieldExtract if count(c) == 0 => 0,
        FieldExtract => wrapped(a >> count(b), count(c) as u32, is_signed),
        FieldInsert => a & b | !a & c,
        FieldMask => ((1 << count(a)) - 1) << count(b),
        AlignBit => (a << 32 | b) >> count(c),
        AlignByte => (a << 32 | b) >> (c % 4 * 8),
        PermuteBytes => (0..32).step_by(8).map(|at| selected_byte(a << 32 | b, c >> at & 255) << at).sum(),
        ReverseBits => (0..32).map(|bit| (a >> bit & 1) << (31 - bit)).sum(),
        CountBits => i128::from(a.count_ones()) + b,
        LeadingZeros => highest(1),
        LeadingSignBits => highest((a >= 0).into()),
        TrailingZeros => (0..32).find(|bit| a >> bit & 1 != 0).unwrap_or(-1),
        CountLowerLanesLow => (0..lane.min(32)).map(|bit| a >> bit & 1).sum::<i128>() + b,
        CountLowerLanesHigh => (32..lane).map(|bit| a >> (bit - 32) & 1).sum::<i128>() + b,
        AbsoluteDifference => (a - b).abs() + c,
        SumOfDifferences { bits, shift, masked } => {
            let terms = (0..32).step_by(bits.into()).map(|at| [a, b].map(|word| (word >> at) % (1 << bits)));
            (terms.map(|[a, b]| if masked && b == 0 { 0 } else { (a - b).abs() }).sum::<i128>() << shift) + c
        }
        Dot(left, right) if !left.is_float() => {
            let term = |word: i128, format, at: usize| {
                let wavetrap_isa::op::Format::Integer { bits, signed } = format else { return 0 };
                wrapped(word >> at, bits.into(), signed)
            };
            (0..32).step_by(left.bits()).map(|at| term(a, left, at) * term(b, right, at)).sum::<i128>() + c
        }
        _ => return None,
    })
}

/// Beyond the eight bytes: the signs of every second one, zero, and all ones.
fn selected_byte(bytes: i128, selector: i128) -> i128 {
    match selector {
        0..8 => bytes >> (8 * selector) & 255,
        8..12 => 255 * (bytes >> (16 * (selector - 8) + 15) & 1),
        _ => 255 * i128::from(selector > 12),
    }
}

/// The smallest normal number, and the largest below one.
fn limits(ty: Type) -> (f64, f64) {
    match ty {
        Type::F16 => (f16::MIN_POSITIVE.into(), 1.0 - 2f64.powi(-11)),
        Type::F32 => (f32::MIN_POSITIVE.into(), 1f32.next_down().into()),
        _ => (f64::MIN_POSITIVE, 1f64.next_down()),
    }
}

/// A mantissa from 1/2 to 1, and its power of two.
fn parted(mut x: f64) -> (f64, i128) {
    let mut exponent = 0;
    while x.is_finite() && x != 0.0 && !(0.5..1.0).contains(&x.abs()) {
        (x, exponent) = if x.abs() < 0.5 { (x * 2.0, exponent - 1) } else { (x / 2.0, exponent + 1) };
    }
    (x, exponent)
}

fn of_floats(alu: &Alu, [a, b, c]: [f64; 3]) -> Option<Value> {
    use Func::*;
    let has_nan = a.is_nan() || b.is_nan() || c.is_nan();
    let (min, max) = (|a, b| std::cmp::min_by(a, b, f64::total_cmp), |a, b| std::cmp::max_by(a, b, f64::total_cmp));
    // In f32 the transcendental functions take no denormals.
    let normal = if alu.result == Type::F32 && a.abs() < f32::MIN_POSITIVE.into() { a * 0.0 } else { a };
    let limit = 1i128 << (alu.result.bits() - u32::from(alu.result.is_signed()));
    let integer =
        |x: f64| Some(Value::Integer((x as i128).clamp(if alu.result.is_signed() { -limit } else { 0 }, limit - 1)));
    let (smallest, below_one) = limits(alu.main_type());
    let flushed = |x: f64| if x.abs() < smallest { x * 0.0 } else { x };
    let rounded = |x: f64| if alu.result == Type::F16 { round_to_f16(x) } else { (x as f32).into() };
    Some(Value::Float(match alu.func {
        // Widening to f64 has lost which kind of NaN it was.
        Class if a.is_nan() => return None,
        Class => {
            let size = [f64::from_bits(1), smallest, f64::INFINITY].iter().filter(|&&from| a.abs() >= from).count();
            let class = if a.is_sign_negative() { 5 - size } else { 6 + size };
            return Some(Value::Integer(b as i128 >> class & 1));
        }
        Exponent => return Some(Value::Integer(parted(a).1)),
        Mantissa => parted(a).0,
        Fract if a.is_finite() => (a - a.floor()).min(below_one),
        Fract => f64::NAN,
        ConvertByte(index) => f64::from((a as u32).to_le_bytes()[usize::from(index)]),
        MulLegacy if a == 0.0 || b == 0.0 => 0.0,
        MulLegacy => a * b,
        Mad => flushed(rounded(flushed(rounded(flushed(a) * flushed(b))) + flushed(c))),
        Compare(is) => {
            let outcome = a
                .partial_cmp(&b)
                .map_or(is.unordered, |order| [is.less, is.equal, is.greater][(order as i32 + 1) as usize]);
            return Some(Value::Integer(outcome.into()));
        }
        Convert if !alu.result.is_float() => return integer(a),
        ConvertFloor | ConvertNearest if a.is_nan() => return None,
        ConvertFloor => return integer(a.floor()),
        ConvertNearest => return integer((a + 0.5).floor()),
        Convert => a,
        Add => a + b,
        Sub => a - b,
        Mul => a * b,
        Fma if alu.result == Type::F32 => (a as f32).mul_add(b as f32, c as f32).into(),
        Fma => a.mul_add(b, c),
        Minimum | Maximum | Minimum3 | Maximum3 | MinimumMaximum | MaximumMinimum if has_nan => f64::NAN,
        Min | Max | Min3 | Max3 | Med3 | MinMax | MaxMin if has_nan => return None,
        Min | Minimum => min(a, b),
        Max | Maximum => max(a, b),
        Min3 | Minimum3 => min(min(a, b), c),
        Max3 | Maximum3 => max(max(a, b), c),
        MinMax | MinimumMaximum => max(min(a, b), c),
        MaxMin | MaximumMinimum => min(max(a, b), c),
        Med3 => min(min(max(a, b), max(b, c)), max(a, c)),
        Floor => a.floor(),
        Ceil => a.ceil(),
        Trunc => a.trunc(),
        RoundEven => a.round_ties_even(),
        Ldexp if alu.result != Type::F64 => a * b.clamp(-400.0, 400.0).exp2(),
        Ldexp if a == 0.0 || !a.is_finite() => a,
        // Only the last factor can round.
        Ldexp => {
            let (mantissa, exponent) = (parted(a).0, (parted(a).1 as f64 + b).clamp(-1100.0, 1100.0));
            mantissa * (exponent / 2.0).floor().exp2() * (exponent / 2.0).ceil().exp2()
        }
        Reciprocal => 1.0 / normal,
        ReciprocalSqrt => 1.0 / normal.sqrt(),
        Sqrt => normal.sqrt(),
        Exp2 => a.exp2(),
        Log2 => normal.log2(),
        Sin => (a.fract() * std::f64::consts::TAU).sin(),
        Tanh if alu.result != Type::F32 || a.abs() > 1e-30 => a.tanh(),
        Cos => (a.fract() * std::f64::consts::TAU).cos(),
        _ => return None,
    }))
}

/// Each of two f32 becomes a half of the result.
fn narrows_two(alu: &Alu) -> bool {
    matches!(alu.func, Func::ConvertPack | Func::ConvertPackTowardZero)
        && (alu.main_type(), alu.result) == (Type::F32, Type::F16)
}

fn expected(sample: &Instruction, alu: &Alu, wave: &Wave, lane: usize, is_second: bool) -> Option<Value> {
    if narrows_two(alu) {
        let Value::Float(x) = read(wave, sample.src[usize::from(is_second)], Type::F32, lane, false)? else {
            return None;
        };
        let nearest = f16::from_f64(round_to_f16(x));
        let steps_back = alu.func == Func::ConvertPackTowardZero && f64::from(nearest).abs() > x.abs();
        return Some(Value::Float(f16::from_bits(nearest.to_bits() - u16::from(steps_back)).into()));
    }
    let (mut integers, mut floats) = ([0; 3], [0.0; 3]);
    for (index, ty) in alu.sources.iter().enumerate().filter_map(|(index, ty)| Some((index, (*ty)?))) {
        let is_high = is_second && (sample.encoding != Encoding::Vop3p || sample.modifiers.op_sel_hi >> index & 1 != 0);
        let is_high = is_high || alu.reads_high_half(sample, index);
        let is_repeated = *alu.sources.first()? == Some(Type::F32) && sample.target.repeats_scalars_in_pairs();
        let is_high = is_high && !(is_repeated && matches!(alu.operand(sample, index), Operand::Scalar { .. }));
        let place = if alu.reversed && index < 2 { 1 - index } else { index };
        match read(wave, alu.operand(sample, index), ty, lane, is_high)? {
            Value::Integer(value) => (integers[place], floats[place]) = (value, value as f64),
            Value::Float(value) => floats[place] = value,
        }
    }
    if alu.main_type().is_float() || matches!(alu.func, Func::Convert | Func::ConvertByte(_)) {
        return of_floats(alu, floats);
    }
    if alu.func == Func::BitOp3 {
        let row = |bit: u32| integers.iter().fold(0, |row, source| row << 1 | source >> bit & 1);
        let table = i128::from(sample.immediate);
        return Some(Value::Integer((0..32).map(|bit| (table >> row(bit) & 1) << bit).sum()));
    }
    of_integers(alu, integers, lane).map(Value::Integer)
}

/// Gives whether the reference knows the instruction.
pub fn check(sample: &Instruction, before: &Wave, after: &Wave, lane: usize) -> Result<bool, String> {
    let (Op::Alu(alu) | Op::Dual(alu, _)) = sample.op() else { return Ok(false) };
    let selects = sample.encoding == Encoding::Vop3p && !alu.packed && sample.modifiers.op_sel_hi != 7;
    if sample.modifiers.dpp.is_some() || sample.modifiers.sdwa.is_some() || selects || sample.encoding == Encoding::Sopc
    {
        return Ok(false);
    }
    let dst = match alu.result {
        Type::Mask if alu.writes_exec => sample.exec(),
        Type::Mask => sample.mask_dst,
        _ => sample.dst,
    };
    for is_second in [false, true].into_iter().take(1 + usize::from(alu.packed || narrows_two(&alu))) {
        let values = (expected(sample, &alu, before, lane, is_second), read(after, dst, alu.result, lane, is_second));
        let agrees = match values {
            (Some(Value::Integer(want)), Some(Value::Integer(got))) => {
                wrapped(want, alu.result.bits(), alu.result.is_signed()) == got
            }
            (Some(Value::Float(want)), Some(Value::Float(got))) => {
                let (want, unit) = match alu.result {
                    Type::F16 => (round_to_f16(want), 1e-3),
                    Type::F32 => ((want as f32).into(), 2e-7),
                    _ => (want, 3e-16),
                };
                let floor = if matches!(alu.func, Func::Sin | Func::Cos) { 1e-7 } else { f32::MIN_POSITIVE.into() };
                let is_close = alu.func.is_transcendental() && (want - got).abs() <= want.abs() * unit + floor;
                want.to_bits() == got.to_bits() || want.is_nan() && got.is_nan() || is_close
            }
            _ => return Ok(false),
        };
        if !agrees {
            return Err(format!("lane {lane}: (expected, got) is {values:?}"));
        }
    }
    Ok(true)
}

/// In one rounding, which `half` does not promise.
fn round_to_f16(x: f64) -> f64 {
    let unit = (x.abs().log2().floor().clamp(-14.0, 16.0) - 10.0).exp2();
    f16::from_f64((x / unit).round_ties_even() * unit).into()
}
