//! Dot products of the values packed in two registers. From gfx11 on, floats are added as a card does (`aligned`).
//! How earlier cards add them is not known, so there they are added in f64 and rounded once.

use wavetrap_isa::op::{Alu, Format, Type};
use wavetrap_isa::{Encoding, Instruction, ProductAdder};

use super::operands::{Pending, Selection, field, float_source, inserted, integer_source};
use crate::engine::{Engine, generic, plain, vectorised};
use crate::numbers::aligned::{self, Accumulator, Factor, Product};
use crate::numbers::formats::FloatFormat;
use crate::numbers::plain::{f32_from_bf16, f32_from_f16, flushed_f32_from_bf16};
use crate::places::{Source, Translated, UNSUPPORTED};
use crate::value::{Real, Single, Value, Word};

pub(super) fn apply<V: Value, E: Engine<Value = V>>(
    engine: &mut E,
    instruction: &Instruction,
    alu: &Alu,
    formats: [Format; 2],
) -> Translated<Pending<E>> {
    let modifiers = &instruction.modifiers;
    let a = terms(engine, instruction, alu, 0, formats[0])?;
    let b = terms(engine, instruction, alu, 1, formats[1])?;
    let mut addend = engine.source(alu.operand(instruction, 2), alu.result)?;
    if alu.result.is_float() {
        let high = alu.reads_high_half(instruction, 2);
        let selection = Selection { high, abs: modifiers.abs & 4 != 0, neg: modifiers.neg & 4 != 0 };
        addend = float_source(engine, addend, alu.func, alu.result, selection)?;
    }
    // For each source, whether it is signed, or BF8; then whether the sum saturates, and whether as a signed one.
    let flags = formats.map(|format| matches!(format, Format::Integer { signed: true, .. } | Format::Bf8));
    let saturates = if alu.result.is_float() { engine.places().mode.saturates_f16() } else { modifiers.clamp };
    let flags = [flags[0], flags[1], saturates, alu.result.is_signed()];
    let flags = flags.iter().rev().fold(0, |bits, &flag| bits << 1 | u64::from(flag));
    let flushes = formats[0].is_flushed_in_products(instruction.target);
    let adder = instruction.target.product_adder();
    let function = match (formats[0], formats[0].bits()) {
        (format, 16) if format.is_float() && matches!(adder, ProductAdder::Rdna3 | ProductAdder::Rdna4) => {
            of_two_products::<E>(adder, format, alu.result)
        }
        (Format::F16, _) if flushes => {
            generic!(|a: Word<V>, b: Word<V>, c: Single<V>| sum(a, b, c.flushed(), normal_half).flushed())
        }
        (Format::F16, _) => generic!(|a: Word<V>, b: Word<V>, c: Single<V>| sum(a, b, c, Single::from_half)),
        (Format::Bf16, _) => generic!(|a: Word<V>, b: Word<V>, c: Single<V>| sum(a, b, c, brain)),
        (Format::Fp8 | Format::Bf8, _) => plain!(|a: u32, b: u32, c: f32, flags: u32| {
            let [left, right] =
                [1, 2].map(|bit| FloatFormat::of(if flags & bit != 0 { Format::Bf8 } else { Format::Fp8 }));
            let factor = |float: FloatFormat, bits| Factor::new(float.decode_small(bits), &float);
            let products = [0, 8, 16, 24].map(|first| factor(left, a >> first).times(factor(right, b >> first)));
            aligned::gfx12::<4, 4>(products, c, Accumulator::F32)
        }),
        (_, 8) if !modifiers.clamp => {
            generic!(|a: Word<V>, b: Word<V>, c: Word<V>, flags: Word<V>| c + products_of_bytes(a, b, flags))
        }
        (_, 4) => plain!(integer_sum::<4>),
        (_, 8) => plain!(integer_sum::<8>),
        (_, 16) => plain!(integer_sum::<16>),
        _ => return Err(UNSUPPORTED),
    };
    Ok(Pending::new(function, &[a, b, addend, Source::constant(flags)]))
}

/// A packed source, with its halves chosen and their signs changed.
fn terms<E: Engine>(
    engine: &mut E,
    instruction: &Instruction,
    alu: &Alu,
    index: usize,
    format: Format,
) -> Translated<Source> {
    let modifiers = &instruction.modifiers;
    let is_packed = instruction.encoding == Encoding::Vop3p;
    let bit = |mask: u8| mask >> index & 1 != 0;
    let ty = match format {
        Format::F16 => Type::F16,
        Format::Bf16 => Type::Bf16,
        _ => Type::U32,
    };
    let mut source = engine.source(instruction.src[index], ty)?;
    if index == 0 && modifiers.dpp.is_some() {
        source = engine.route_by_dpp(source, 1)?;
    }
    let highs = match is_packed {
        _ if ty.is_float() && alu.repeats_constant(instruction, index) => [false; 2],
        true => [bit(modifiers.op_sel), bit(modifiers.op_sel_hi)],
        false => [false, true],
    };
    let has_signs = ty.is_float() && (bit(modifiers.abs) || bit(modifiers.neg));
    if highs == [false, true] && !has_signs {
        return Ok(source);
    }
    let mut halves = [source; 2];
    for (half, value) in halves.iter_mut().enumerate() {
        let neg = has_signs && bit(if is_packed && half == 1 { modifiers.abs } else { modifiers.neg });
        let selection = Selection { high: false, abs: has_signs && !is_packed && bit(modifiers.abs), neg };
        let chosen = field(engine, source, 16 * u32::from(highs[half]), 16, false)?;
        *value = integer_source(engine, chosen, Type::U16, selection, false)?;
    }
    inserted(halves[1], 16, 16, halves[0]).compute(engine)
}

fn of_two_products<E: Engine>(adder: ProductAdder, format: Format, result: Type) -> E::Function {
    use aligned::{gfx11, gfx12};
    #[inline(always)]
    fn halves(a: u32, b: u32) -> [Product; 2] {
        two_products(a, b, Format::F16, f32_from_f16)
    }
    #[inline(always)]
    fn brains(a: u32, b: u32) -> [Product; 2] {
        two_products(a, b, Format::Bf16, f32_from_bf16)
    }
    #[inline(always)]
    fn normal_brains(a: u32, b: u32) -> [Product; 2] {
        two_products(a, b, Format::Bf16, flushed_f32_from_bf16)
    }
    fn half(flags: u32) -> Accumulator {
        Accumulator { format: Format::F16, saturates_f16: flags & 4 != 0 }
    }
    const WIDE: Accumulator = Accumulator::F32;
    const BRAIN: Accumulator = Accumulator { format: Format::Bf16, ..WIDE };
    match (adder == ProductAdder::Rdna3, format, result) {
        (true, _, Type::F16) => plain!(|a: u32, b: u32, c: f32, flags: u32| gfx11(halves(a, b), c, half(flags))),
        (true, _, Type::Bf16) => plain!(|a: u32, b: u32, c: f32| gfx11(normal_brains(a, b), c, BRAIN)),
        (true, Format::F16, _) => vectorised!(|a: u32, b: u32, c: f32| gfx11(halves(a, b), c, WIDE)),
        (true, ..) => vectorised!(|a: u32, b: u32, c: f32| gfx11(normal_brains(a, b), c, WIDE)),
        (_, _, Type::F16) => plain!(|a: u32, b: u32, c: f32, flags: u32| gfx12::<2, 2>(halves(a, b), c, half(flags))),
        (_, _, Type::Bf16) => plain!(|a: u32, b: u32, c: f32| gfx12::<2, 2>(brains(a, b), c, BRAIN)),
        (_, Format::F16, _) => vectorised!(|a: u32, b: u32, c: f32| gfx12::<2, 2>(halves(a, b), c, WIDE)),
        _ => vectorised!(|a: u32, b: u32, c: f32| gfx12::<2, 2>(brains(a, b), c, WIDE)),
    }
}

#[inline(always)]
fn two_products(a: u32, b: u32, format: Format, widen: impl Fn(u32) -> f32) -> [Product; 2] {
    let float = FloatFormat::of(format);
    let low = Factor::new(widen(a), &float).times(Factor::new(widen(b), &float));
    [low, Factor::new(widen(a >> 16), &float).times(Factor::new(widen(b >> 16), &float))]
}

#[inline(always)]
fn normal_half<V: Value>(bits: Word<V>) -> Single<V> {
    Single::from_half(bits).flushed_below(Real::power_of_two(-14))
}

#[inline(always)]
fn brain<V: Value>(bits: Word<V>) -> Single<V> {
    Single::from_bits(bits << 16)
}

#[inline(always)]
fn sum<V: Value>(a: Word<V>, b: Word<V>, c: Single<V>, widen: impl Fn(Word<V>) -> Single<V>) -> Single<V> {
    let low = widen(a).widened() * widen(b).widened();
    (low + widen(a >> 16).widened() * widen(b >> 16).widened() + c.widened()).narrowed()
}

#[inline(always)]
fn products_of_bytes<V: Value>(a: Word<V>, b: Word<V>, flags: Word<V>) -> Word<V> {
    #[inline(always)]
    fn byte<V: Value>(word: Word<V>, index: u32, is_signed: Word<V>) -> Word<V> {
        let extended = (word.signed() << (24 - 8 * index) >> 24).unsigned();
        extended & (-(is_signed & 1) | 0xff)
    }
    let mut sum = Word::of(0);
    for index in 0..4 {
        sum = sum + byte(a, index, flags) * byte(b, index, flags >> 1);
    }
    sum
}

fn products<const BITS: u32>(a: u32, b: u32, flags: u32) -> i64 {
    let mut sum = 0;
    for index in 0..32 / BITS {
        let term = |word: u32, is_signed: bool| {
            let top = word << (32 - BITS - index * BITS);
            i64::from(if is_signed { top as i32 >> (32 - BITS) } else { (top >> (32 - BITS)) as i32 })
        };
        sum += term(a, flags & 1 != 0) * term(b, flags & 2 != 0);
    }
    sum
}

fn integer_sum<const BITS: u32>(a: u32, b: u32, c: u32, flags: u32) -> u32 {
    let sum = products::<BITS>(a, b, flags);
    match (flags & 4 != 0, flags & 8 != 0) {
        (false, _) => c.wrapping_add(sum as u32),
        (true, true) => (sum + i64::from(c as i32)).clamp(i32::MIN.into(), i32::MAX.into()) as u32,
        (true, false) => (sum + i64::from(c)).min(u32::MAX.into()) as u32,
    }
}
