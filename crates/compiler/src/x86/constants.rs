//! The constants of a run, each once.

use rustc_hash::FxHashMap;
use wavetrap_machine::Chunk;

use super::listing::{Address, CONSTANTS};

#[derive(Default)]
pub(super) struct Constants {
    words: Vec<u32>,
    known: FxHashMap<Vec<u32>, usize>,
}

impl Constants {
    /// Aligned for the vectors in them.
    pub fn words(&mut self, words: &[u32]) -> Address {
        let start = self.known.get(words).copied().unwrap_or_else(|| {
            let start = self.words.len().next_multiple_of(words.len().next_power_of_two().min(16));
            self.words.resize(start, 0);
            self.words.extend(words);
            self.known.insert(words.to_vec(), start);
            start
        });
        Address::at(CONSTANTS, 4 * start)
    }

    pub fn into_chunks(self) -> Vec<Chunk> {
        let mut chunks = vec![Chunk::ZERO; self.words.len().div_ceil(32)];
        Chunk::words_mut(&mut chunks)[..self.words.len()].copy_from_slice(&self.words);
        chunks
    }
}
