//! The primitives with AVX-512: a chunk is two vectors.
//!
//! The types are private, and only [`run`] leads to them, so their methods run only where the CPU has these instructions.

use std::arch::x86_64::*;
use std::mem::transmute;

use wavetrap_machine::{Chunk, Wave};

use super::strip::{Strip, vector_moves};
use super::{Lanes, Routine, Simd, Sixteen, mover_avx2};
use crate::code::{Context, Next, Uop};

#[inline(never)]
#[target_feature(enable = "avx512f,avx512bw,avx512cd,avx512dq,avx512vl,fma,bmi1,bmi2,lzcnt,popcnt")]
pub(super) fn run<R: Routine>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    R::run::<Avx512>(wave, uop, context)
}

struct Avx512;

#[inline(always)]
fn vectors(chunk: &Chunk) -> [__m512i; 2] {
    // SAFETY: both types are 128 bytes of plain bits.
    unsafe { transmute(*chunk) }
}

#[inline(always)]
fn chunk(vectors: [__m512i; 2]) -> Chunk {
    // SAFETY: both types are 128 bytes of plain bits.
    unsafe { transmute(vectors) }
}

#[inline(always)]
fn halves(mask: u32) -> [u16; 2] {
    [mask as u16, (mask >> 16) as u16]
}

impl Simd for Avx512 {
    const VECTOR_WORDS: usize = 16;
    type Floats = Floats;
    type Integers = Integers;

    #[inline(always)]
    fn hand_over<R: Routine>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
        // SAFETY: see the module's note.
        unsafe { run::<R>(wave, uop, context) }
    }

    #[inline(always)]
    fn widen_halves(pairs: &Sixteen) -> [Sixteen; 2] {
        // SAFETY: see the module's note. All the types are plain bits.
        unsafe {
            let low = transmute::<Sixteen, __m512i>(*pairs);
            let high = _mm512_srli_epi32::<16>(low);
            transmute([_mm512_cvtph_ps(_mm512_cvtepi32_epi16(low)), _mm512_cvtph_ps(_mm512_cvtepi32_epi16(high))])
        }
    }

    #[inline(always)]
    fn read(lanes: Lanes) -> Chunk {
        chunk([lanes.vector(0), lanes.vector(1)])
    }

    #[inline(always)]
    fn splat(word: u32) -> Chunk {
        // SAFETY: see the module's note.
        chunk([unsafe { _mm512_set1_epi32(word as i32) }; 2])
    }

    #[inline(always)]
    fn and_xor(value: &Chunk, keep: u32, flip: u32) -> Chunk {
        let [low, high] = vectors(value);
        // SAFETY: see the module's note.
        unsafe {
            let keep = _mm512_set1_epi32(keep as i32);
            let flip = _mm512_set1_epi32(flip as i32);
            chunk([
                _mm512_xor_si512(_mm512_and_si512(low, keep), flip),
                _mm512_xor_si512(_mm512_and_si512(high, keep), flip),
            ])
        }
    }

    #[inline(always)]
    fn permuted([low, high]: &[Chunk; 2], sources: &Chunk) -> Chunk {
        let low = vectors(low);
        let high = vectors(high);
        let mut lanes = vectors(sources);
        for lanes in &mut lanes {
            // SAFETY: see the module's note.
            unsafe {
                let is_high = _mm512_test_epi32_mask(*lanes, _mm512_set1_epi32(32));
                let from_low = _mm512_permutex2var_epi32(low[0], *lanes, low[1]);
                *lanes = _mm512_mask_mov_epi32(from_low, is_high, _mm512_permutex2var_epi32(high[0], *lanes, high[1]));
            }
        }
        chunk(lanes)
    }

    #[inline(always)]
    fn spread(mask: u32) -> Chunk {
        let [low, high] = halves(mask);
        // SAFETY: see the module's note.
        unsafe { chunk([_mm512_movm_epi32(low), _mm512_movm_epi32(high)]) }
    }

    #[inline(always)]
    fn mask_of(flags: &Chunk) -> u32 {
        let [low, high] = vectors(flags);
        // SAFETY: see the module's note.
        unsafe { u32::from(_mm512_movepi32_mask(low)) | u32::from(_mm512_movepi32_mask(high)) << 16 }
    }

    #[inline(always)]
    fn merge(into: &mut Chunk, value: &Chunk, mask: u32) {
        let old = vectors(into);
        let new = vectors(value);
        let mask = halves(mask);
        // SAFETY: see the module's note. A whole store, unlike a masked one, is forwarded to the next load.
        *into = unsafe {
            chunk([_mm512_mask_mov_epi32(old[0], mask[0], new[0]), _mm512_mask_mov_epi32(old[1], mask[1], new[1])])
        };
    }

    mover_avx2::simd_methods!();
}

#[derive(Clone, Copy)]
struct Floats(__m512);

impl Strip for Floats {
    vector_moves!(16);

    #[inline(always)]
    fn repeated(words: &[u32]) -> Self {
        // SAFETY: see the module's note.
        Floats(unsafe { _mm512_set1_ps(f32::from_bits(words[0])) })
    }

    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        // SAFETY: see the module's note.
        Floats(unsafe { _mm512_fmadd_ps(a.0, b.0, self.0) })
    }

    #[inline(always)]
    fn with_nans_of(self, other: Self) -> Self {
        // SAFETY: see the module's note.
        Floats(unsafe { _mm512_add_ps(self.0, other.0) })
    }

    #[inline(always)]
    fn has_nan(self) -> bool {
        // SAFETY: see the module's note.
        unsafe { _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(self.0, self.0) != 0 }
    }
}

#[derive(Clone, Copy)]
struct Integers(__m512i);

impl Strip for Integers {
    vector_moves!(16);

    #[inline(always)]
    fn repeated(words: &[u32]) -> Self {
        // SAFETY: see the module's note.
        Integers(unsafe { _mm512_set1_epi32(words[0] as i32) })
    }

    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        // SAFETY: see the module's note.
        Integers(unsafe { _mm512_add_epi32(self.0, _mm512_madd_epi16(a.0, b.0)) })
    }
}
