//! How handlers reach the places that lowering has resolved.

use wavetrap_isa::Sreg;
use wavetrap_machine::{Chunk, Wave};
use wavetrap_semantics::places::{Row, Source};

pub(crate) trait Read {
    /// The low word of a scalar source.
    fn word(&self, wave: &Wave) -> u32;
    /// Both words of a scalar source.
    fn pair(&self, wave: &Wave) -> u64;
    /// One lane's word, of either kind of source. `register` counts from the source's first.
    fn lane(&self, wave: &Wave, register: usize, lane: usize) -> u32;
}

impl Read for Source {
    #[inline(always)]
    fn word(&self, wave: &Wave) -> u32 {
        wave.scalar(Sreg(self.at as u8)) ^ self.flip[0]
    }

    #[inline(always)]
    fn pair(&self, wave: &Wave) -> u64 {
        wave.scalar_pair(Sreg(self.at as u8)) ^ (u64::from(self.flip[1]) << 32 | u64::from(self.flip[0]))
    }

    #[inline(always)]
    fn lane(&self, wave: &Wave, register: usize, lane: usize) -> u32 {
        if self.is_vector {
            wave.vectors[usize::from(self.at) + register * wave.halves() + lane / 32].0[lane % 32]
        } else {
            wave.scalars[usize::from(self.at) + register] ^ self.flip[register % 2]
        }
    }
}

pub(crate) trait Registers {
    /// `index` must come from an operand of the running code, plus at most that operand's length.
    fn chunk(&self, index: usize) -> &Chunk;
    fn chunk_mut(&mut self, index: usize) -> &mut Chunk;
    /// The lanes of the `register`-th register from `first`.
    fn lanes_mut(&mut self, first: Row, register: usize) -> &mut [u32];
}

impl Registers for Wave {
    #[inline(always)]
    fn chunk(&self, index: usize) -> &Chunk {
        debug_assert!(index < self.vectors.len());
        // SAFETY: lowering has checked every operand against this wave's register file.
        unsafe { self.vectors.get_unchecked(index) }
    }

    #[inline(always)]
    fn chunk_mut(&mut self, index: usize) -> &mut Chunk {
        debug_assert!(index < self.vectors.len());
        // SAFETY: lowering has checked every operand against this wave's register file.
        unsafe { self.vectors.get_unchecked_mut(index) }
    }

    #[inline(always)]
    fn lanes_mut(&mut self, first: Row, register: usize) -> &mut [u32] {
        let halves = self.halves();
        Chunk::words_mut(&mut self.vectors[first.chunk() + register * halves..][..halves])
    }
}
