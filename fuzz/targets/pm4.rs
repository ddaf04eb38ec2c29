//! Command packets. The input is all of memory, over and over, so buffers can call each other.
#![no_main]

use wavetrap_amdgpu::{ReadWords, ShaderSearch, Unreadable};
use wavetrap_model::Family;

struct Memory(Vec<u32>);

impl ReadWords for Memory {
    fn read_words(&mut self, _: u32, address: u64, count: usize) -> Result<Vec<u32>, Unreadable> {
        let words = self.0.iter().cycle().skip(address as usize / 4 % self.0.len()).take(count);
        if count > 1 << 12 { Err(Unreadable::NotMapped) } else { Ok(words.copied().collect()) }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let words: Vec<u32> = input.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
    if let Ok(buffer) = format!("1@0x0.{:x}", 4 * words.len()).parse()
        && !words.is_empty()
    {
        let mut search = ShaderSearch::new(Family::ALL[words.len() % Family::ALL.len()]);
        search.follow_buffer(&mut Memory(words), buffer);
    }
});
