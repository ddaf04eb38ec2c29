//! The formats of texels and of the elements of typed buffers, and their conversion to and from registers.

use wavetrap_isa::BufferFormats;
use wavetrap_isa::op::Format;
use wavetrap_semantics::numbers::formats::{FloatFormat, Rounding, packed_bits};
use wavetrap_semantics::numbers::plain::{f16_from_f32, f32_from_f16, normalized};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    Unorm,
    Snorm,
    Uscaled,
    Sscaled,
    Uint,
    Sint,
    Float,
    /// As `Unorm`, with sRGB's curve on all but the fourth component. Only images have it.
    Srgb,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Element {
    /// Empty for an invalid format.
    pub widths: &'static [usize],
    pub number: Number,
    /// For each channel: 0 and 1 are constants, and 4 to 7 the components.
    pub selectors: [u32; 4],
}

impl Element {
    /// Before gfx10 a code is the data format, with the kind of number from bit 4 on.
    pub fn of_code(formats: BufferFormats, code: u32, selectors: [u32; 4]) -> Element {
        use Number::*;
        let code = code as usize;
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
            _ if code == srgb_code(formats) => (&[8; 4][..], Srgb),
            BufferFormats::Split => (WIDTHS.get(code & 15).copied().unwrap_or(&[]), all[(code >> 4).min(6)]),
            _ => combinations.nth(code).unwrap_or((&[], Uint)),
        };
        Element { widths, number, selectors }
    }

    /// The inverse of [`Self::of_code`].
    pub fn code(&self, formats: BufferFormats) -> u32 {
        // Before gfx10 the kind 6 is reserved and reads as 7, so the search goes downwards.
        let mut codes = (0..128).rev().chain([srgb_code(formats) as u32]);
        codes.find(|&code| Element::of_code(formats, code, self.selectors) == *self).unwrap_or(0)
    }

    pub fn bytes(&self) -> usize {
        self.first_bit(self.widths.len()) / 8
    }

    pub fn is_integer(&self) -> bool {
        matches!(self.number, Number::Uint | Number::Sint)
    }

    /// Which component a channel is, unless it is a constant. Beyond its last component a format starts again.
    pub fn component_of(&self, channel: usize) -> Option<usize> {
        (self.selectors[channel] as usize).checked_sub(4)?.checked_rem(self.widths.len())
    }

    /// A channel of the element whose words `word` gives, as an f32 or a 32-bit integer.
    pub fn channel(&self, channel: usize, word: impl Fn(usize) -> u32) -> u32 {
        let Some(component) = self.component_of(channel) else {
            return if self.selectors[channel] == 1 && !self.widths.is_empty() { self.one() } else { 0 };
        };
        let width = self.widths[component];
        let value = self.widen(packed_bits(word, self.first_bit(component), width), width);
        if self.number == Number::Srgb && component < 3 { from_srgb(f32::from_bits(value)).to_bits() } else { value }
    }

    pub fn first_bit(&self, component: usize) -> usize {
        self.widths[..component].iter().sum()
    }

    pub fn one(&self) -> u32 {
        if self.is_integer() { 1 } else { 1.0f32.to_bits() }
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
            Number::Unorm | Number::Snorm | Number::Srgb => (integer as f32 / largest as f32).max(-1.0).to_bits(),
            Number::Float if width == 32 => bits,
            // The floats of 10 and 11 bits are the top of an f16 without its sign.
            Number::Float => f32_from_f16(bits << 15usize.saturating_sub(width)).to_bits(),
        }
    }

    /// What `widen` gave, for a register of 16 bits. Only an f32 from memory is cut off instead of rounded.
    pub fn halve(&self, value: u32) -> u32 {
        match (self.number, self.widths) {
            (Number::Uint, _) => value.min(0xffff),
            (Number::Sint, _) => (value as i32).clamp(i16::MIN.into(), i16::MAX.into()) as u32 & 0xffff,
            (Number::Float, [32, ..]) => {
                FloatFormat::of(Format::F16).encode(f32::from_bits(value).into(), Rounding::TowardZero, false) as u32
            }
            _ => f16_from_f32(f32::from_bits(value)),
        }
    }

    pub fn narrow(&self, value: u32, width: usize) -> u32 {
        let x = f32::from_bits(value);
        let mask = u32::MAX >> (32 - width);
        let largest = i64::from(mask >> u32::from(self.is_signed()));
        let limited = |integer: i64| integer.clamp(if self.is_signed() { !largest } else { 0 }, largest) as u32;
        mask & match self.number {
            Number::Uint => limited(value.into()),
            Number::Sint => limited((value as i32).into()),
            // A card does not store scaled numbers as it loads them.
            Number::Unorm | Number::Snorm | Number::Uscaled | Number::Sscaled | Number::Srgb => {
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

    /// The low half of a register, as `narrow` takes it.
    pub fn double(&self, half: u32) -> u32 {
        match self.number {
            Number::Uint => half & 0xffff,
            Number::Sint => half as i16 as u32,
            _ => f32_from_f16(half).to_bits(),
        }
    }

    /// The texel that has these four channels. Where several are one component, the first counts.
    pub fn texel(&self, channels: [u32; 4]) -> u128 {
        (0..4).rev().fold(0, |raw, channel| self.put(raw, channel, channels[channel]))
    }

    /// Stores the value of a channel into `raw`, unless the channel has no component.
    pub fn put(&self, raw: u128, channel: usize, value: u32) -> u128 {
        let component = (self.selectors[channel] as usize).wrapping_sub(4);
        let Some(&width) = self.widths.get(component) else { return raw };
        let first = self.first_bit(component);
        raw & !(((1 << width) - 1) << first) | u128::from(self.narrow(value, width)) << first
    }
}

/// Of four components of eight bits. A buffer's field is too narrow for it.
fn srgb_code(formats: BufferFormats) -> usize {
    match formats {
        BufferFormats::Split => 9 << 4 | 10,
        BufferFormats::Seven => 130,
        BufferFormats::Six => 66,
    }
}

fn from_srgb(value: f32) -> f32 {
    if value <= 0.04045 { value / 12.92 } else { ((value + 0.055) / 1.055).powf(2.4) }
}
