//! The steps before and after a vector function: parts of registers, signs, denormal sources and saturation.
//!
//! Each modifier is a micro-operation of its own, so that a function is written once and the common instruction,
//! which has none, pays for none.

use wavetrap_isa::op::{Func, Type};
use wavetrap_isa::{Sdwa, Target};

use super::lanes::fast;
use super::narrow::*;
use super::value::Uniform;
use super::{float, integer};
use crate::code::{Handler, Lowered, Lowering, Source};
use crate::hardware_registers::Mode;

/// A value that is not computed yet. The last step of an instruction writes straight to its destination.
pub(crate) struct Step {
    pub handler: Handler,
    pub sources: Vec<Source>,
    pub words: u16,
}

impl Step {
    pub fn new(handler: Handler, sources: &[Source]) -> Step {
        Step { handler, sources: sources.to_vec(), words: 1 }
    }

    pub fn of_type(self, ty: Type) -> Step {
        Step { words: ty.bits().div_ceil(32) as u16, ..self }
    }

    /// Into a temporary.
    pub fn run(self, lowering: &mut Lowering) -> Lowered<Source> {
        lowering.compute(self.handler, &self.sources, self.words)
    }
}

/// Which half of a register a 16-bit source is, and what happens to its sign.
#[derive(Clone, Copy, Default)]
pub(super) struct Selection {
    pub high: bool,
    pub abs: bool,
    pub neg: bool,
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
pub(crate) fn field(lowering: &mut Lowering, source: Source, offset: u32, width: u32, signed: bool) -> Lowered<Source> {
    if let Some(constant) = source.as_constant() {
        let top = (constant as u32) << (32 - offset - width);
        let value = if signed { (top as i32 >> (32 - width)) as u32 } else { top >> (32 - width) };
        return Ok(Source::constant(value.into()));
    }
    let (offset, width) = (Source::constant(offset.into()), Source::constant(width.into()));
    lowering.compute(integer::extract(lowering.simd, signed), &[source, offset, width], 1)
}

/// The offset and width of an SDWA selector, unless it selects the whole register.
fn sdwa_field(selector: u8) -> Option<(u32, u32)> {
    match u32::from(selector) {
        byte @ 0..4 => Some((8 * byte, 8)),
        word @ (4 | 5) => Some((16 * (word - 4), 16)),
        _ => None,
    }
}

pub(crate) fn selected_by_sdwa(lowering: &mut Lowering, source: Source, selector: u8, signed: bool) -> Lowered<Source> {
    sdwa_field(selector).map_or(Ok(source), |(offset, width)| field(lowering, source, offset, width, signed))
}

/// Moves the low byte or word of a result to its place. The other bits are zero, its sign, or those of `old`.
pub(crate) fn placed_by_sdwa(lowering: &mut Lowering, value: Source, sdwa: Sdwa, old: Source) -> Lowered<Step> {
    let (offset, width) = sdwa_field(sdwa.dst_sel).unwrap_or((0, 32));
    if sdwa.dst_unused == 1 {
        let extended = selected_by_sdwa(lowering, value, [0, 4, 6][width as usize / 16], true)?;
        return Ok(inserted(lowering, extended, (offset, 32 - offset), Source::ZERO));
    }
    Ok(inserted(lowering, value, (offset, width), if sdwa.dst_unused == 0 { Source::ZERO } else { old }))
}

/// A float source as f32 or f64, with its sign modifiers.
pub(super) fn float_source(lowering: &mut Lowering, source: Source, ty: Type, selection: Selection) -> Lowered<Source> {
    let offset = if selection.high { 16 } else { 0 };
    let mut source = match (ty, source.as_constant()) {
        (Type::F16, Some(bits)) => Source::constant(f32_from_f16(bits as u32 >> offset).to_bits().into()),
        (Type::F16 | Type::Bf16, _) => {
            let widen = match ty {
                Type::F16 => fast!(lowering.simd, |word: u32, offset: Uniform| f32_from_f16(word >> (offset.0 & 31))),
                _ => fast!(lowering.simd, |word: u32, offset: Uniform| word >> (offset.0 & 31) << 16),
            };
            lowering.compute(widen, &[source, Source::constant(offset)], 1)?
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

/// An integer source. Without `extends`, the top of a 16-bit value may hold anything.
pub(super) fn integer_source(
    lowering: &mut Lowering,
    mut source: Source,
    ty: Type,
    selection: Selection,
    extends: bool,
) -> Lowered<Source> {
    if ty.bits() == 16 && (extends || selection.high) {
        source = field(lowering, source, if selection.high { 16 } else { 0 }, 16, ty.is_signed())?;
    }
    if !(selection.abs || selection.neg) {
        return Ok(source);
    }
    // Moves and selects take the modifiers of floats.
    let sign = |wanted: bool| Source::constant(u64::from(wanted) << (ty.bits() - 1));
    let handler = fast!(lowering.simd, |word: u32, clear: u32, flip: u32| word & !clear ^ flip);
    lowering.compute(handler, &[source, sign(selection.abs), sign(selection.neg)], 1)
}

/// Whether the mode's flushing applies to `func`. Those left out never flush, or always do.
pub(super) fn follows_denormal_mode(func: Func, ty: Type, target: Target) -> bool {
    use Func::*;
    match func {
        Class | ConvertByte(_) | Dot(..) => false,
        Mad | MadMix | MadLegacy | Reciprocal | ReciprocalSqrt | Sqrt | Exp2 | Log2 => ty != Type::F32,
        FmaLegacy => !target.legacy_fma_always_flushes(),
        Min | Max | Min3 | Max3 | Med3 => target.min_max_flush_sources(),
        _ => true,
    }
}

pub(super) fn flushed_input(lowering: &mut Lowering, source: Source, func: Func, ty: Type) -> Lowered<Source> {
    let applies = follows_denormal_mode(func, ty, lowering.site.instruction.target);
    if applies && func != Func::DivFmas && Mode(lowering.mode).flushes_inputs(ty) {
        let flush = Step::new(float::flush_below(lowering.simd, ty), &[source, smallest_normal(ty)]);
        return flush.of_type(widened(ty)).run(lowering);
    }
    Ok(source)
}

/// Limits a 32-bit value, which is signed or not, to the range of the 16-bit type `ty`.
pub(super) fn saturated(lowering: &mut Lowering, step: Step, is_signed: bool, ty: Type) -> Lowered<Step> {
    let limits: [i32; 2] = if ty.is_signed() { [-32768, 32767] } else { [0, 65535] };
    let [low, high] = limits.map(|limit| Source::constant((limit as u32).into()));
    let median = integer::handler(lowering.simd, Func::Med3, if is_signed { Type::I32 } else { Type::U32 });
    Ok(Step::new(median.ok_or(super::UNSUPPORTED)?, &[step.run(lowering)?, low, high]))
}

/// Puts the low `width` bits of `value` at `offset`, and takes the other bits from `rest`.
pub(super) fn inserted(lowering: &Lowering, value: Source, (offset, width): (u32, u32), rest: Source) -> Step {
    let mask = Source::constant(((1 << width) - 1) << offset);
    Step::new(integer::insert(lowering.simd), &[value, Source::constant(offset.into()), mask, rest])
}
