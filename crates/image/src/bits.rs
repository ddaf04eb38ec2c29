//! Fields of descriptors.

use wavetrap_semantics::numbers::formats::packed_bits;

/// Its first bit, and its width. It may lie across two words.
#[derive(Clone, Copy)]
pub(crate) struct Field(pub usize, pub usize);

impl Field {
    pub fn get(self, words: &[u32]) -> u32 {
        packed_bits(|index| words.get(index).copied().unwrap_or(0), self.0, self.1)
    }

    /// The field must still be zero.
    pub fn put(self, words: &mut [u32], value: u32) {
        for bit in (0..self.1).filter(|bit| value >> bit & 1 != 0).map(|bit| self.0 + bit) {
            words[bit / 32] |= 1 << (bit % 32);
        }
    }
}
