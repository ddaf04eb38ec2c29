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
}

impl Conversion {
    pub(super) fn of(instruction: &Instruction) -> Option<Conversion> {
        let words: Vec<_> = instruction.mnemonic.strip_prefix("v_cvt_")?.split('_').collect();
        let [flags @ .., to, from] = &words[..] else { return None };
        let format = |name| Format::from_name(name, instruction.target, false).filter(|format| format.is_float());
        let to = format(to)?;
        let from = format(from)?;
        let has = |flag| flags.contains(&flag);
        let is_stochastic = has("sr");
        let is_scaled = has("scalef32");
        if !is_stochastic && to.bits().min(from.bits()) > 8 {
            return None;
        }
        let count = if has("pk32") || has("2xpk16") { 32 } else { 1 + usize::from(has("pk")) };
        let has_two = has("2xpk16") || has("pk") && from == Format::F32 && !is_stochastic;
        let modifiers = &instruction.modifiers;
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
        Some(Conversion { from, to, count, value_sources, source_bit, result_bit, is_stochastic, is_scaled })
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
