//! Conversions to and from floats of eight bits or fewer, and those that round stochastically.

use super::Format;
use crate::Instruction;

/// Converts `count` values in each lane. Values lie side by side from the lowest bit, across registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conversion {
    pub from: Format,
    pub to: Format,
    pub count: usize,
    /// With two, the values come from the first two sources in turn.
    pub value_sources: usize,
    /// Where the values start, in the source and in the destination. The destination's other bits stay.
    pub source_bit: usize,
    pub result_bit: usize,
    /// The source after the values holds random bits, which decide the rounding.
    pub is_stochastic: bool,
    /// The last source is an f32 whose power of two multiplies a small float, or divides what becomes one.
    pub is_scaled: bool,
    /// The last source has E8M0 scales in its bytes, which multiply the values of two lanes each.
    pub shared_scales: Option<SharedScales>,
    /// Each random word rounds two values, with a half for each.
    pub halves_random: bool,
}

/// Where the lanes find their scales.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SharedScales {
    /// Of the 16 lanes that have them.
    first_lane: u8,
    /// For the lower and the upper 16 lanes.
    bytes: [u8; 2],
}

impl SharedScales {
    /// The manual's table for FP8 in blocks of 16 contradicts itself. Only its first row, which Triton uses, is settled.
    fn of(selector: u8, from: Format) -> Option<SharedScales> {
        let [_, second, third, fourth] = [0, 1, 2, 3].map(|bit| selector >> bit & 1);
        let bytes = match (from.bits(), third) {
            (8, _) if selector == 8 => [0, 1],
            (8, _) if fourth != 0 => return None,
            (8, _) => [2 * second + third; 2],
            (_, 0) => [2 * second, 2 * second + 1],
            _ => [second, second + 2],
        };
        Some(SharedScales { first_lane: 16 * (selector & 1), bytes })
    }

    /// The lane that has a lane's scale, and the first bit of that.
    pub fn place(self, lane: usize) -> (usize, usize) {
        (usize::from(self.first_lane) + lane % 16, 8 * usize::from(self.bytes[lane / 16 % 2]))
    }

    pub(super) fn bits(self) -> u32 {
        self.bytes.iter().fold(0, |bits, byte| bits | 0xff << (8 * byte))
    }
}

impl Conversion {
    pub(super) fn of(instruction: &Instruction) -> Option<Conversion> {
        let words: Vec<_> = instruction.mnemonic.strip_prefix("v_cvt_")?.split('_').collect();
        let [flags @ .., to, from] = &words[..] else { return None };
        let format = |name| Format::from_name(name, instruction.target, false).filter(|format| format.is_float());
        let modifiers = &instruction.modifiers;
        // On gfx1250, `clamp` makes the FP8 of a conversion with f32 a scale.
        let has_scale = modifiers.clamp && instruction.target.has_deep_wmma() && [to, from].contains(&&"f32");
        let or_scale = |format| if has_scale && format == Format::Fp8 { Format::E5m3 } else { format };
        let to = or_scale(format(to)?);
        let from = or_scale(format(from)?);
        let has = |flag| flags.contains(&flag);
        let is_stochastic = has("sr");
        let is_scaled = has("scalef32");
        if !is_stochastic && to.bits().min(from.bits()) > 8 {
            return None;
        }
        let counts = [("pk32", 32), ("2xpk16", 32), ("pk16", 16), ("pk8", 8), ("pk", 2)];
        let count = counts.into_iter().find(|(flag, _)| has(flag)).map_or(1, |(_, count)| count);
        let has_two = has("2xpk16") || has("pk") && from == Format::F32 && !(is_stochastic && is_scaled);
        let shared_scales = if has("scale") { Some(SharedScales::of(modifiers.op_sel, from)?) } else { None };
        let halves_random = is_stochastic && (count == 8 || has_two);
        let op_sel = usize::from(modifiers.op_sel);
        let byte_sel = usize::from(modifiers.byte_sel);
        let source_bit = match (count * from.bits(), modifiers.sdwa.map(|sdwa| usize::from(sdwa.src_sel[0]))) {
            (8, Some(byte @ 0..=3)) => 8 * byte,
            (8 | 16, Some(5)) => 16,
            (8, None) => 8 * if is_scaled { op_sel & 3 } else { byte_sel },
            (16, None) => 16 * (op_sel & 1),
            _ => 0,
        };
        let result_bit = match count * to.bits() {
            8 => 8 * (op_sel >> 2 & 3 | byte_sel),
            16 => 16 * (op_sel >> 3 & 1),
            _ => 0,
        };
        let value_sources = 1 + usize::from(has_two);
        Some(Conversion {
            from,
            to,
            count,
            value_sources,
            source_bit,
            result_bit,
            is_stochastic,
            is_scaled,
            shared_scales,
            halves_random,
        })
    }

    /// Of each register of a source of values.
    pub fn read_bits(&self) -> u32 {
        mask(self.count / self.value_sources * self.from.bits()) << self.source_bit
    }

    /// Of each register of the destination.
    pub fn written_bits(&self) -> u32 {
        mask(self.count * self.to.bits()) << self.result_bit
    }
}

fn mask(bits: usize) -> u32 {
    u32::MAX >> 32usize.saturating_sub(bits)
}
