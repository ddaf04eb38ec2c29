//! The steps before and after a vector function: parts of registers, signs, denormal sources and saturation.
//!
//! Each modifier is a step of its own, so that a function is written once and the common instruction, which has none,
//! pays for none.

use wavetrap_isa::op::{Alu, Func, Type};
use wavetrap_isa::{Sdwa, Target};

use super::{float, integer};
use crate::engine::{Engine, generic};
use crate::mode::Mode;
use crate::places::{Source, Translated, UNSUPPORTED};
use crate::value::{Single, Value, Word, f32_from_f16};

/// A value that is not computed yet. The last step of an instruction writes straight to its destination.
pub struct Pending<E: Engine> {
    pub(super) function: E::Function,
    pub(super) sources: Vec<Source>,
    words: u16,
}

impl<E: Engine> Pending<E> {
    pub(super) fn new(function: E::Function, sources: &[Source]) -> Self {
        Pending { function, sources: sources.to_vec(), words: 1 }
    }

    pub(super) fn of_type(self, ty: Type) -> Self {
        Pending { words: words_in(ty), ..self }
    }

    /// Into a temporary.
    pub fn compute(self, engine: &mut E) -> Translated<Source> {
        engine.compute(self.function, &self.sources, self.words)
    }
}

/// Which half of a register a 16-bit source is, and what happens to its sign.
#[derive(Clone, Copy, Default)]
pub(super) struct Selection {
    pub high: bool,
    pub abs: bool,
    pub neg: bool,
}

impl Selection {
    pub fn first_bit(self) -> u32 {
        if self.high { 16 } else { 0 }
    }
}

pub(super) fn words_in(ty: Type) -> u16 {
    ty.bits().div_ceil(32) as u16
}

/// The type in which a value of `ty` is computed.
pub(super) fn widened(ty: Type) -> Type {
    match ty {
        Type::U16 => Type::U32,
        Type::I16 => Type::I32,
        Type::F16 | Type::Bf16 => Type::F32,
        _ => ty,
    }
}

pub(super) fn float_constant(value: f64, ty: Type) -> Source {
    Source::constant(if ty == Type::F64 { value.to_bits() } else { (value as f32).to_bits().into() })
}

pub(super) fn smallest_normal(ty: Type) -> Source {
    let value = match ty {
        Type::F16 => 1.0 / 16384.0,
        Type::F64 => f64::MIN_POSITIVE,
        _ => f32::MIN_POSITIVE.into(),
    };
    float_constant(value, ty)
}

/// `width` bits of a register, extended to a word.
pub fn field<E: Engine>(engine: &mut E, source: Source, offset: u32, width: u32, signed: bool) -> Translated<Source> {
    if let Some(constant) = source.as_constant() {
        let top = (constant as u32) << (32 - offset - width);
        let value = if signed { (top as i32 >> (32 - width)) as u32 } else { top >> (32 - width) };
        return Ok(Source::constant(value.into()));
    }
    let sources = [source, Source::constant(offset.into()), Source::constant(width.into())];
    engine.compute(integer::extract::<_, E>(signed), &sources, 1)
}

/// Puts the low `width` bits of `value` at `offset`, and takes the other bits from `rest`.
pub fn inserted<E: Engine>(value: Source, offset: u32, width: u32, rest: Source) -> Pending<E> {
    let mask = Source::constant(((1 << width) - 1) << offset);
    Pending::new(integer::insert::<_, E>(), &[value, Source::constant(offset.into()), mask, rest])
}

/// The offset and width of an SDWA selector, unless it selects the whole register.
pub fn sdwa_field(selector: u8) -> Option<(u32, u32)> {
    match u32::from(selector) {
        byte @ 0..4 => Some((8 * byte, 8)),
        word @ (4 | 5) => Some((16 * (word - 4), 16)),
        _ => None,
    }
}

pub fn selected_by_sdwa<E: Engine>(engine: &mut E, source: Source, selector: u8, signed: bool) -> Translated<Source> {
    sdwa_field(selector).map_or(Ok(source), |(offset, width)| field(engine, source, offset, width, signed))
}

/// Moves the low byte or word of a result to its place. The other bits are zero, its sign, or those of `old`.
pub fn placed_by_sdwa<E: Engine>(engine: &mut E, value: Source, sdwa: Sdwa, old: Source) -> Translated<Pending<E>> {
    let (offset, width) = sdwa_field(sdwa.dst_sel).unwrap_or((0, 32));
    if sdwa.dst_unused == 1 {
        let extended = selected_by_sdwa(engine, value, [0, 4, 6][width as usize / 16], true)?;
        return Ok(inserted(extended, offset, 32 - offset, Source::ZERO));
    }
    Ok(inserted(value, offset, width, if sdwa.dst_unused == 0 { Source::ZERO } else { old }))
}

/// A source of `func` as f32 or f64, with its sign modifiers.
pub(super) fn float_source<E: Engine>(
    engine: &mut E,
    source: Source,
    func: Func,
    ty: Type,
    selection: Selection,
) -> Translated<Source> {
    let offset = selection.first_bit();
    let mut source = match (ty, source.as_constant()) {
        (Type::F16, Some(bits)) => Source::constant(f32_from_f16(bits as u32 >> offset).to_bits().into()),
        (Type::F16 | Type::Bf16, _) => {
            engine.compute(widen::<_, E>(func, ty), &[source, Source::constant(offset.into())], 1)?
        }
        _ => source,
    };
    let sign_word = &mut source.flip[usize::from(ty == Type::F64)];
    if selection.abs {
        source.keep = !(1 << 31);
        *sign_word &= source.keep;
    }
    *sign_word ^= u32::from(selection.neg) << 31;
    source.has_modifiers |= selection.abs || selection.neg;
    Ok(source)
}

/// Takes a register, and the first bit of a 16-bit float in it.
fn widen<V: Value, E: Engine<Value = V>>(func: Func, ty: Type) -> E::Function {
    if ty == Type::Bf16 {
        return generic!(|word: Word<V>, offset: Word<V>| word >> offset << 16);
    } else if !func.chooses_a_source() && func != Func::Class {
        return generic!(|word: Word<V>, offset: Word<V>| Single::from_half(word >> offset));
    }
    // These tell a signalling NaN from a quiet one, so the bit that widening sets is taken from the source.
    generic!(|word: Word<V>, offset: Word<V>| {
        let half = word >> offset;
        Single::from_half(half).top() ^ (Single::from_half(half).is_nan() & !half.has_any(0x200)).to_word() << 22
    })
}

/// An integer source. Without `extends`, the top of a 16-bit value may hold anything.
pub(super) fn integer_source<E: Engine>(
    engine: &mut E,
    mut source: Source,
    ty: Type,
    selection: Selection,
    extends: bool,
) -> Translated<Source> {
    if ty.bits() == 16 && (extends || selection.high) {
        source = field(engine, source, selection.first_bit(), 16, ty.is_signed())?;
    }
    if !(selection.abs || selection.neg) {
        return Ok(source);
    }
    // Moves and selects take the modifiers of floats.
    let sign = |wanted: bool| Source::constant(u64::from(wanted) << (ty.bits() - 1));
    let function = generic!(|word: Word<E::Value>, clear: Word<E::Value>, flip: Word<E::Value>| word & !clear ^ flip);
    engine.compute(function, &[source, sign(selection.abs), sign(selection.neg)], 1)
}

/// Whether the mode's flushing applies to `func`. Those left out never flush, or always do.
fn follows_denormal_mode(func: Func, ty: Type, target: Target) -> bool {
    use Func::*;
    match func {
        Class | ConvertByte(_) | Dot(..) => false,
        Mad | MadMix | MadLegacy | Reciprocal | ReciprocalSqrt | Sqrt | Exp2 | Log2 => ty != Type::F32,
        FmaLegacy => !target.legacy_fma_always_flushes(),
        Min | Max | Min3 | Max3 | Med3 => target.min_max_flush_sources(),
        _ => true,
    }
}

pub(super) fn flushes_result(alu: &Alu, mode: Mode, target: Target) -> bool {
    let only_chooses = !target.min_max_flush_results() && alu.func.chooses_a_source() || alu.func == Func::DivFixup;
    mode.flushes_results(alu.result) && follows_denormal_mode(alu.func, alu.result, target) && !only_chooses
}

pub(super) fn flushed_input<E: Engine>(engine: &mut E, source: Source, func: Func, ty: Type) -> Translated<Source> {
    let applies = follows_denormal_mode(func, ty, engine.instruction().target) && func != Func::DivFmas;
    if applies && engine.places().mode.flushes_inputs(ty) {
        return engine.compute(float::flush_below::<_, E>(ty), &[source, smallest_normal(ty)], words_in(ty));
    }
    Ok(source)
}

/// Limits a 32-bit value, which is signed or not, to the range of the 16-bit type `ty`.
pub(super) fn saturated<E: Engine>(
    engine: &mut E,
    value: Pending<E>,
    signed: bool,
    ty: Type,
) -> Translated<Pending<E>> {
    let limits: [i32; 2] = if ty.is_signed() { [-32768, 32767] } else { [0, 65535] };
    let [low, high] = limits.map(|limit| Source::constant((limit as u32).into()));
    let median = integer::function::<_, E>(Func::Med3, if signed { Type::I32 } else { Type::U32 });
    Ok(Pending::new(median.ok_or(UNSUPPORTED)?, &[value.compute(engine)?, low, high]))
}
