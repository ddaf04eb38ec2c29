//! Bytes to lines of code. Instructions vary in length, so what lies before a PC is found from a known start, or else
//! from the point where every reading of the bytes agrees.

use wavetrap_isa::{Encoded, Target, WaveSize};
use wavetrap_model::Address;

use super::{CodeLine, Reach};

#[derive(Clone, Copy)]
pub(super) struct Decoder {
    /// Without one, as on gfx6 and gfx7, every word stands alone.
    pub target: Option<Target>,
    pub wave_size: WaveSize,
}

/// The first `size` bytes, as far as there are whole words.
pub(super) fn words(bytes: &[u8], size: usize) -> Vec<u32> {
    bytes.as_chunks().0.iter().take(size / 4).map(|&word| u32::from_le_bytes(word)).collect()
}

impl Decoder {
    fn encoded(self, bytes: &[u8]) -> Option<Encoded> {
        Encoded::read(self.target?, self.wave_size, bytes).ok()
    }

    pub fn line(self, bytes: &[u8], address: Address) -> Option<CodeLine> {
        let (instruction, text) = self.encoded(bytes).map(|encoded| (encoded.decode(), encoded.to_string())).unzip();
        let words = words(bytes, instruction.map_or(4, |instruction| instruction.size.into()));
        (!words.is_empty()).then_some(CodeLine { address, words, text, instruction, source: None })
    }

    /// `bytes` lie at `base`. `start` is the first instruction of the function, if that is known and among them.
    pub fn around(
        self,
        bytes: &[u8],
        base: Address,
        start: Option<Address>,
        pc: Address,
        reach: Reach,
    ) -> Vec<CodeLine> {
        let Some(pc_offset) = pc.offset_in(base, bytes.len() as u64).map(|offset| offset as usize) else {
            return Vec::new();
        };
        let mut offsets = Vec::new();
        if reach.before > 0 {
            let known = start.and_then(|start| self.steps(bytes, start.0.wrapping_sub(base.0) as usize, pc_offset));
            offsets = known.unwrap_or_else(|| self.agreed_steps(bytes, pc_offset, reach.before));
            offsets.drain(..offsets.len().saturating_sub(reach.before));
        }
        let line = |offset: usize| self.line(bytes.get(offset..)?, base.plus(offset as u64));
        let next = |last: &CodeLine| line(last.address.0.wrapping_sub(base.0) as usize + 4 * last.words.len());
        let from_pc = std::iter::successors(line(pc_offset), next).take(reach.after + 1);
        offsets.into_iter().filter_map(line).chain(from_pc).collect()
    }

    /// The offset of each instruction from `from` to just before `to`, if they end exactly there.
    fn steps(self, bytes: &[u8], from: usize, to: usize) -> Option<Vec<usize>> {
        let mut offsets = Vec::new();
        let mut offset = from;
        while offset < to {
            offsets.push(offset);
            offset += self.encoded(&bytes[offset..]).map_or(4, |encoded| encoded.size());
        }
        (offset == to).then_some(offsets)
    }

    /// One of any three words in a row starts an instruction, so the steps that all three readings share are true.
    fn agreed_steps(self, bytes: &[u8], to: usize, wanted: usize) -> Vec<usize> {
        let from = to - (to / 4).min(3 * wanted + 32) * 4;
        let starts = (from..to).step_by(4).take(if self.target.is_some() { 3 } else { 1 });
        let readings = starts.filter_map(|start| self.steps(bytes, start, to));
        let shared = |mut agreed: Vec<usize>, other: Vec<usize>| {
            agreed.retain(|offset| other.binary_search(offset).is_ok());
            agreed
        };
        readings.reduce(shared).unwrap_or_default()
    }
}
