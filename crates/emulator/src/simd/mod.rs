//! The few vector primitives that the compiler does not find by itself, for each level of host CPU.
//!
//! Everything else is written as a plain loop over 32 lanes, and compiled once for each level. On AArch64 the
//! baseline is NEON.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "x86_64")]
mod transfer;

use crate::code::{Context, Handler, Next, Uop};
use crate::{Wave, lanes_of};

/// One word for each of 32 lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, align(64))]
pub(crate) struct Chunk(pub [u32; 32]);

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
    pub fn words_mut(chunks: &mut [Chunk]) -> &mut [u32] {
        // SAFETY: as in `words`.
        unsafe { std::slice::from_raw_parts_mut(chunks.as_mut_ptr().cast(), chunks.len() * 32) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SimdLevel {
    Baseline,
    Avx2,
    Avx512,
}

impl SimdLevel {
    /// The best that this CPU has.
    pub fn detect() -> SimdLevel {
        #[cfg(target_arch = "x86_64")]
        if avx2::is_available() {
            return if avx512::is_available() { SimdLevel::Avx512 } else { SimdLevel::Avx2 };
        }
        SimdLevel::Baseline
    }

    /// The handler that runs `R` with this level's instructions. The level must not exceed [`Self::detect`].
    pub(crate) fn handler<R: Routine>(self) -> Handler {
        match self {
            #[cfg(target_arch = "x86_64")]
            SimdLevel::Avx512 => avx512::run::<R>,
            #[cfg(target_arch = "x86_64")]
            SimdLevel::Avx2 => avx2::run::<R>,
            _ => R::run::<Baseline>,
        }
    }
}

/// A handler that is compiled for every level. `run` must be `#[inline(always)]`.
pub(crate) trait Routine {
    fn run<S: Simd>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next;
}

/// Rows of a register file or words of memory, at equal distances.
#[derive(Clone, Copy)]
pub(crate) struct Words {
    pub count: usize,
    /// In bytes.
    pub memory_stride: usize,
    /// In chunks.
    pub row_stride: usize,
}

pub(crate) trait Simd {
    /// These two keep a chunk in vector registers, where an array might be taken apart.
    #[inline(always)]
    fn splat(word: u32) -> Chunk {
        Chunk([word; 32])
    }

    /// `chunk & keep ^ flip`
    #[inline(always)]
    fn and_xor(chunk: &Chunk, keep: u32, flip: u32) -> Chunk {
        Chunk::from_fn(|lane| chunk.0[lane] & keep ^ flip)
    }

    /// The 64-bit values of a register pair. Unless `in_order`, they may come in the order of [`Self::shuffled`].
    #[inline(always)]
    fn join([low, high]: &[Chunk; 2], _in_order: bool) -> [u64; 32] {
        let mut values = [0; 32];
        for (lane, value) in values.iter_mut().enumerate() {
            *value = u64::from(high.0[lane]) << 32 | u64::from(low.0[lane]);
        }
        values
    }

    #[inline(always)]
    fn part(values: &[u64; 32], _in_order: bool) -> [Chunk; 2] {
        [Chunk::from_fn(|lane| values[lane] as u32), Chunk::from_fn(|lane| (values[lane] >> 32) as u32)]
    }

    /// A lane mask in the order in which joining is cheapest. Applied twice, it changes nothing.
    #[inline(always)]
    fn shuffled(mask: u32) -> u32 {
        mask
    }

    /// All ones in the lanes of `mask`.
    #[inline(always)]
    fn spread(mask: u32) -> Chunk {
        Chunk::from_fn(|lane| if mask & 1 << lane != 0 { !0 } else { 0 })
    }

    /// The lanes that are all ones; the others must be zero.
    #[inline(always)]
    fn mask_of(flags: &Chunk) -> u32 {
        (0..32).fold(0, |mask, lane| mask | flags.0[lane] & 1 << lane)
    }

    /// Writes the lanes of `mask`.
    #[inline(always)]
    fn merge(into: &mut Chunk, value: &Chunk, mask: u32) {
        let chosen = Self::spread(mask);
        *into = Chunk::from_fn(|lane| value.0[lane] & chosen.0[lane] | into.0[lane] & !chosen.0[lane]);
    }

    /// For each lane of `mask`, copies words from `base + offset` into `rows`.
    ///
    /// # Safety
    /// Those lanes' words must be readable and their offsets below 2^31, and `rows` must have room.
    #[inline(always)]
    unsafe fn load(base: *const u8, offsets: &Chunk, mask: u32, rows: *mut Chunk, words: Words) {
        for word in 0..words.count {
            for lane in lanes_of(mask.into()).map(|lane| lane % 32) {
                // SAFETY: the caller vouches for both places.
                unsafe {
                    let from = base.wrapping_add(offsets.0[lane] as usize + word * words.memory_stride);
                    (*rows.add(word * words.row_stride)).0[lane] = from.cast::<u32>().read_unaligned();
                }
            }
        }
    }

    /// The reverse of [`Self::load`]. Of lanes that store to one address, the highest wins.
    ///
    /// # Safety
    /// As for `load`, with writable memory.
    #[inline(always)]
    unsafe fn store(base: *mut u8, offsets: &Chunk, mask: u32, rows: *const Chunk, words: Words) {
        for lane in lanes_of(mask.into()).map(|lane| lane % 32) {
            for word in 0..words.count {
                // SAFETY: the caller vouches for both places.
                unsafe {
                    let to = base.wrapping_add(offsets.0[lane] as usize + word * words.memory_stride);
                    to.cast::<u32>().write_unaligned((*rows.add(word * words.row_stride)).0[lane]);
                }
            }
        }
    }
}

/// Asks for the cache line at `address`, which need not be mapped.
#[inline(always)]
pub(crate) fn prefetch(address: u64) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch cannot fault, and every x86-64 CPU has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address as *const i8)
    };
    let _ = address;
}

pub(crate) struct Baseline;

impl Simd for Baseline {}
