//! Buffer accesses that convert: `buffer_*_format_*` and `tbuffer_*`. The element is moved as raw bytes by `general`,
//! through temporary registers, and converted before a store or after a load.

use wavetrap_isa::op::{Action, Format, Half, MemoryOp, Transfer};
use wavetrap_isa::{BufferFormats, Encoding, Sreg};
use wavetrap_machine::{Wave, lanes_of};
use wavetrap_semantics::numbers::formats::{FloatFormat, Rounding, packed_bits};
use wavetrap_semantics::numbers::plain::{f16_from_f32, f32_from_f16, normalized};
use wavetrap_semantics::places::{Refusal, Row, Source, Translated};

use super::general;
use crate::code::{AccessForm, Context, Next, Read, Registers, Uop};
use crate::lowering::Lowering;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Number {
    Unorm,
    Snorm,
    Uscaled,
    Sscaled,
    Uint,
    Sint,
    Float,
}

/// The bits of each component, in the order of gfx9's data formats. Their names start with the last component.
const WIDTHS: [&[usize]; 15] = [
    &[],
    &[8],
    &[16],
    &[8, 8],
    &[32],
    &[16, 16],
    &[11, 11, 10],
    &[10, 10, 11],
    &[2, 10, 10, 10],
    &[10, 10, 10, 2],
    &[8; 4],
    &[32; 2],
    &[16; 4],
    &[32; 3],
    &[32; 4],
];

struct Element {
    widths: &'static [usize],
    number: Number,
    /// For each register: 0 and 1 are constants, and 4 to 7 the components.
    selectors: [u32; 4],
}

impl Element {
    fn of(wave: &Wave, uop: &Uop) -> Element {
        use Number::*;
        let instruction = &uop.site().instruction;
        let formats = instruction.target.buffer_formats();
        let word = wave.scalar(Sreg(uop.src[1].at as u8 + 3));
        let is_typed = instruction.encoding == Encoding::TypedBuffer;
        let code = match formats {
            _ if is_typed => u32::from(instruction.addressing.format),
            BufferFormats::Split => word >> 15 & 15 | (word >> 12 & 7) << 4,
            BufferFormats::Seven => word >> 12 & 127,
            BufferFormats::Six => word >> 12 & 63,
        } as usize;
        let all = &[Unorm, Snorm, Uscaled, Sscaled, Uint, Sint, Float][..];
        // From gfx10 one number counts through the combinations that exist.
        let mut combinations = WIDTHS.into_iter().flat_map(|widths| {
            let numbers = match (widths, formats == BufferFormats::Six) {
                ([], _) => &all[..1],
                ([32, ..], _) => &all[4..],
                ([_, _, 10 | 11], true) => &all[6..],
                ([2, ..], true) => &[Unorm, Snorm, Uint, Sint],
                ([16, ..] | [_, _, _], _) => all,
                _ => &all[..6],
            };
            numbers.iter().map(move |&number| (widths, number))
        });
        let (widths, number) = match formats {
            BufferFormats::Split => (WIDTHS.get(code & 15).copied().unwrap_or(&[]), all[(code >> 4).min(6)]),
            _ => combinations.nth(code).unwrap_or((&[], Uint)),
        };
        let selector = |index: usize| match index < widths.len() {
            _ if !is_typed => word >> (3 * index) & 7,
            true => 4 + index as u32,
            false => 0,
        };
        Element { widths, number, selectors: std::array::from_fn(selector) }
    }

    fn first_bit(&self, component: usize) -> usize {
        self.widths[..component].iter().sum()
    }

    fn one(&self) -> u32 {
        if matches!(self.number, Number::Uint | Number::Sint) { 1 } else { 1.0f32.to_bits() }
    }

    fn is_signed(&self) -> bool {
        matches!(self.number, Number::Snorm | Number::Sscaled | Number::Sint)
    }

    /// A component as an f32 or a 32-bit integer.
    fn widen(&self, bits: u32, width: usize) -> u32 {
        let signed = (bits << (32 - width)) as i32 >> (32 - width);
        let integer = if self.is_signed() { i64::from(signed) } else { bits.into() };
        let largest = u32::MAX >> (32 - width + usize::from(self.is_signed()));
        match self.number {
            Number::Uint | Number::Sint => integer as u32,
            Number::Uscaled | Number::Sscaled => (integer as f32).to_bits(),
            Number::Unorm | Number::Snorm => (integer as f32 / largest as f32).max(-1.0).to_bits(),
            Number::Float if width == 32 => bits,
            // The floats of 10 and 11 bits are the top of an f16 without its sign.
            Number::Float => f32_from_f16(bits << 15usize.saturating_sub(width)).to_bits(),
        }
    }

    /// What `widen` gave, for a register of 16 bits. Only an f32 from memory is cut off instead of rounded.
    fn halve(&self, value: u32) -> u32 {
        match (self.number, self.widths) {
            (Number::Uint, _) => value.min(0xffff),
            (Number::Sint, _) => (value as i32).clamp(i16::MIN.into(), i16::MAX.into()) as u32 & 0xffff,
            (Number::Float, [32, ..]) => {
                FloatFormat::of(Format::F16).encode(f32::from_bits(value).into(), Rounding::TowardZero, false) as u32
            }
            _ => f16_from_f32(f32::from_bits(value)),
        }
    }

    fn narrow(&self, value: u32, width: usize) -> u32 {
        let x = f32::from_bits(value);
        let mask = u32::MAX >> (32 - width);
        let largest = i64::from(mask >> u32::from(self.is_signed()));
        let limited = |integer: i64| integer.clamp(if self.is_signed() { !largest } else { 0 }, largest) as u32;
        mask & match self.number {
            Number::Uint => limited(value.into()),
            Number::Sint => limited((value as i32).into()),
            // A card does not store scaled numbers as it loads them.
            Number::Unorm | Number::Snorm | Number::Uscaled | Number::Sscaled => {
                normalized(x, width as u32, self.is_signed()) as u32
            }
            Number::Float if width == 32 => value,
            Number::Float if width == 16 => f16_from_f32(x),
            Number::Float if x < 0.0 => 0,
            Number::Float => {
                FloatFormat::of(Format::F16).encode(x.abs().into(), Rounding::TowardZero, false) as u32 >> (15 - width)
            }
        }
    }
}

/// `sources` and `dst` are those of a plain access.
pub(super) fn lower(lowering: &mut Lowering, form: AccessForm, mut sources: [Source; 4], dst: Row) -> Translated {
    if form.op.to_lds {
        return Err(Refusal::Unsupported("a formatted load to LDS"));
    }
    let raw = lowering.places.temporary(4)?;
    if form.op.action == Action::Store {
        lowering.emit(pack, &sources).to(raw).form = form;
    }
    sources[2] = Source::vector(raw);
    lowering.emit(transfer, &sources).to(raw).form = form;
    if form.op.action == Action::Load {
        lowering.emit(unpack, &sources).to(dst).form = form;
    }
    Ok(())
}

/// For each component of the instruction: its register, and its first bit if it has 16.
fn places(op: &MemoryOp) -> impl Iterator<Item = (usize, Option<usize>)> {
    let Transfer::Formatted { components, is_16_bit } = op.transfer else {
        unreachable!("only these are lowered here")
    };
    let in_each = if op.dwords() < components.into() { 2 } else { 1 };
    let first = if op.half == Some(Half::High) { 16 } else { 0 };
    (0..components.into()).map(move |index: usize| (index / in_each, is_16_bit.then_some(first + index % in_each * 16)))
}

fn transfer(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let element = Element::of(wave, uop);
    let mut raw = uop.clone();
    raw.form.op.bytes = (element.first_bit(element.widths.len()) / 8) as u8;
    raw.form.op.half = None;
    // With an invalid format nothing is moved.
    if raw.form.op.bytes == 0 || general::run(wave, &raw, context) == raw.next() { uop.next() } else { Next::LEAVE }
}

fn unpack(wave: &mut Wave, uop: &Uop, _: &mut Context) -> Next {
    let element = Element::of(wave, uop);
    for lane in lanes_of(wave.exec()) {
        for ((register, half), selector) in places(&uop.form.op).zip(element.selectors) {
            let value = match selector {
                _ if element.widths.is_empty() => 0,
                1 => element.one(),
                4.. => {
                    // Beyond its last component a format starts again.
                    let component = (selector as usize - 4) % element.widths.len();
                    let first = element.first_bit(component);
                    let width = element.widths[component];
                    element.widen(packed_bits(|word| uop.src[2].lane(wave, word, lane), first, width), width)
                }
                _ => 0,
            };
            let word = &mut wave.lanes_mut(uop.dst, register)[lane];
            let narrow = element.halve(value);
            *word = match half {
                None => value,
                Some(0) if uop.form.op.half.is_none() => narrow,
                Some(shift) if uop.form.op.half.is_some() && uop.form.op.clears_other_half => narrow << shift,
                Some(shift) => *word & !(0xffff << shift) | narrow << shift,
            };
        }
    }
    uop.next()
}

/// Components that the instruction does not give are zero, or from gfx12 the first one again. The fourth is one if its
/// selector says so.
fn pack(wave: &mut Wave, uop: &Uop, _: &mut Context) -> Next {
    let element = Element::of(wave, uop);
    let repeats_first = uop.site().instruction.target.stores_repeat_first_component();
    let filler = places(&uop.form.op).next().filter(|_| repeats_first);
    let constant = match (element.widths, element.selectors) {
        (&[_, _, _, width], [.., 1]) => u128::from(element.narrow(element.one(), width)) << element.first_bit(3),
        _ => 0,
    };
    for lane in lanes_of(wave.exec()) {
        let mut raw = constant;
        let given = places(&uop.form.op).chain(filler.into_iter().cycle());
        for ((register, half), selector) in given.zip(element.selectors) {
            let component = (selector as usize).wrapping_sub(4);
            let word = uop.src[2].lane(wave, register, lane);
            let Some(&width) = element.widths.get(component) else { continue };
            let value = half.map_or(word, |shift| match element.number {
                Number::Uint => word >> shift & 0xffff,
                Number::Sint => (word >> shift) as i16 as u32,
                _ => f32_from_f16(word >> shift).to_bits(),
            });
            let first = element.first_bit(component);
            raw = raw & !(((1 << width) - 1) << first) | u128::from(element.narrow(value, width)) << first;
        }
        (0..4).for_each(|word| wave.lanes_mut(uop.dst, word)[lane] = (raw >> (32 * word)) as u32);
    }
    uop.next()
}
