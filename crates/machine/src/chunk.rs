//! The unit of the vector register file.

/// One word for each of 32 lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, align(64))]
pub struct Chunk(pub [u32; 32]);

impl Chunk {
    pub const ZERO: Chunk = Chunk([0; 32]);

    #[inline(always)]
    pub fn from_fn(word: impl Fn(usize) -> u32) -> Chunk {
        let mut chunk = Chunk::ZERO;
        for lane in 0..32 {
            chunk.0[lane] = word(lane);
        }
        chunk
    }

    #[inline(always)]
    pub fn words(chunks: &[Chunk]) -> &[u32] {
        // SAFETY: a chunk is 32 words with no padding.
        unsafe { std::slice::from_raw_parts(chunks.as_ptr().cast(), chunks.len() * 32) }
    }

    #[inline(always)]
    pub fn lanes(chunks: &[Chunk; 2]) -> &[u32; 64] {
        // SAFETY: as in `words`.
        unsafe { &*chunks.as_ptr().cast() }
    }

    #[inline(always)]
    pub fn words_mut(chunks: &mut [Chunk]) -> &mut [u32] {
        // SAFETY: as in `words`.
        unsafe { std::slice::from_raw_parts_mut(chunks.as_mut_ptr().cast(), chunks.len() * 32) }
    }
}
