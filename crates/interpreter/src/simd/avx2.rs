//! The primitives with AVX2: a chunk is four vectors.
//!
//! The types are private, and only [`run`] leads to them, so their methods run only where the CPU has these instructions.

use std::arch::x86_64::*;
use std::mem::transmute;

use wavetrap_machine::{Chunk, Wave};

use super::strip::{Strip, vector_moves};
use super::{Doubles, Lanes, Routine, Simd, Sixteen, mover_avx2};
use crate::code::{Context, Next, Uop};

#[inline(never)]
#[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt")]
pub(super) fn run<R: Routine>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    R::run::<Avx2>(wave, uop, context)
}

struct Avx2;

/// Shuffles work within 128 bits, so for lanes to stay in order, a vector's middle quarters must change places.
#[inline(always)]
fn ordered(vector: __m256i, in_order: bool) -> __m256i {
    // SAFETY: see the module's note.
    if in_order { unsafe { _mm256_permute4x64_epi64::<0b11_01_10_00>(vector) } } else { vector }
}

/// Hides how a vector was made. The compiler would otherwise merge the shuffles with the arithmetic on doubles, and
/// end up with two lanes at a time.
#[inline]
#[target_feature(enable = "avx2")]
fn opaque(mut vector: __m256i) -> __m256i {
    // SAFETY: there is no instruction.
    unsafe { std::arch::asm!("/* {0} */", inout(ymm_reg) vector, options(pure, nomem, nostack, preserves_flags)) };
    vector
}

#[inline(always)]
fn vectors(chunk: &Chunk) -> [__m256i; 4] {
    // SAFETY: both types are 128 bytes of plain bits.
    unsafe { transmute(*chunk) }
}

#[inline(always)]
fn chunk(vector: impl Fn(usize) -> __m256i) -> Chunk {
    // SAFETY: both types are 128 bytes of plain bits.
    unsafe { transmute([vector(0), vector(1), vector(2), vector(3)]) }
}

impl Simd for Avx2 {
    const VECTOR_WORDS: usize = 8;
    type Floats = Floats;
    type Integers = Integers;

    #[inline(always)]
    fn hand_over<R: Routine>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
        // SAFETY: see the module's note.
        unsafe { run::<R>(wave, uop, context) }
    }

    #[inline(always)]
    fn widen_halves(pairs: &Sixteen) -> [Sixteen; 2] {
        // SAFETY: both types are 64 bytes of plain bits.
        let mut low: [__m256i; 2] = unsafe { transmute(*pairs) };
        let mut high = low;
        for (low, high) in low.iter_mut().zip(&mut high) {
            // SAFETY: see the module's note.
            unsafe {
                let evens_first = _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
                let sorted = ordered(_mm256_shuffle_epi8(*low, _mm256_broadcastsi128_si256(evens_first)), true);
                *low = _mm256_castps_si256(_mm256_cvtph_ps(_mm256_castsi256_si128(sorted)));
                *high = _mm256_castps_si256(_mm256_cvtph_ps(_mm256_extracti128_si256::<1>(sorted)));
            }
        }
        // SAFETY: both types are 128 bytes of plain bits.
        unsafe { transmute([low, high]) }
    }

    #[inline(always)]
    fn read(lanes: Lanes) -> Chunk {
        chunk(
            #[inline(always)]
            |part| lanes.vector(part),
        )
    }

    #[inline(always)]
    fn splat(word: u32) -> Chunk {
        // SAFETY: see the module's note.
        let vector = unsafe { _mm256_set1_epi32(word as i32) };
        chunk(|_| vector)
    }

    #[inline(always)]
    fn and_xor(value: &Chunk, keep: u32, flip: u32) -> Chunk {
        let value = vectors(value);
        let keep = vectors(&Self::splat(keep));
        let flip = vectors(&Self::splat(flip));
        chunk(
            #[inline(always)]
            // SAFETY: see the module's note.
            |part| unsafe { _mm256_xor_si256(_mm256_and_si256(value[part], keep[part]), flip[part]) },
        )
    }

    #[inline(always)]
    fn join([low, high]: &[Chunk; 2], in_order: bool) -> Doubles {
        let (low, high, mut joined) = (vectors(low), vectors(high), [vectors(low); 2]);
        // SAFETY: see the module's note. Both types are 256 bytes of plain bits.
        unsafe {
            for part in 0..4 {
                let low = ordered(low[part], in_order);
                let high = ordered(high[part], in_order);
                joined[part / 2][part % 2 * 2] = opaque(_mm256_unpacklo_epi32(low, high));
                joined[part / 2][part % 2 * 2 + 1] = opaque(_mm256_unpackhi_epi32(low, high));
            }
            transmute(joined)
        }
    }

    #[inline(always)]
    fn part(values: &Doubles, in_order: bool) -> [Chunk; 2] {
        // SAFETY: see the module's note. All the types are plain bits.
        unsafe {
            let values: [[__m256i; 2]; 4] = transmute(*values);
            let mut words = [[_mm256_setzero_si256(); 4]; 2];
            for (part, [first, second]) in values.into_iter().enumerate() {
                let first = _mm256_castsi256_ps(opaque(first));
                let second = _mm256_castsi256_ps(opaque(second));
                let low = _mm256_castps_si256(_mm256_shuffle_ps::<0b10_00_10_00>(first, second));
                let high = _mm256_castps_si256(_mm256_shuffle_ps::<0b11_01_11_01>(first, second));
                words[0][part] = ordered(low, in_order);
                words[1][part] = ordered(high, in_order);
            }
            transmute(words)
        }
    }

    #[inline(always)]
    fn shuffled(mask: u32) -> u32 {
        mask & 0xc3c3_c3c3 | mask >> 2 & 0x0c0c_0c0c | mask << 2 & 0x3030_3030
    }

    #[inline(always)]
    fn spread(mask: u32) -> Chunk {
        let mask = vectors(&Self::splat(mask));
        let bits = vectors(&Chunk::from_fn(|lane| 1 << lane));
        chunk(
            #[inline(always)]
            // SAFETY: see the module's note.
            |part| unsafe { _mm256_cmpeq_epi32(_mm256_and_si256(mask[part], bits[part]), bits[part]) },
        )
    }

    #[inline(always)]
    fn mask_of(flags: &Chunk) -> u32 {
        let mut mask = 0;
        for (part, vector) in vectors(flags).into_iter().enumerate() {
            // SAFETY: see the module's note.
            mask |= (unsafe { _mm256_movemask_ps(_mm256_castsi256_ps(vector)) } as u32) << (8 * part);
        }
        mask
    }

    #[inline(always)]
    fn merge(into: &mut Chunk, value: &Chunk, mask: u32) {
        let old = vectors(into);
        let new = vectors(value);
        let chosen = vectors(&Self::spread(mask));
        *into = chunk(
            #[inline(always)]
            // SAFETY: see the module's note.
            |part| unsafe { _mm256_blendv_epi8(old[part], new[part], chosen[part]) },
        );
    }

    #[inline(always)]
    fn are_at_most(values: &Chunk, limit: u32, mask: u32) -> bool {
        let mut values = vectors(values);
        let limit = vectors(&Self::splat(limit))[0];
        // SAFETY: see the module's note.
        unsafe {
            if mask != !0 {
                let chosen = vectors(&Self::spread(mask));
                (0..4).for_each(|part| values[part] = _mm256_and_si256(values[part], chosen[part]));
            }
            let [a, b, c, d] = values;
            let most = _mm256_max_epu32(_mm256_max_epu32(a, b), _mm256_max_epu32(c, d));
            _mm256_movemask_epi8(_mm256_cmpeq_epi32(_mm256_max_epu32(most, limit), limit)) == -1
        }
    }

    mover_avx2::simd_methods!();
}

#[derive(Clone, Copy)]
struct Floats(__m256);

impl Strip for Floats {
    vector_moves!(8);

    #[inline(always)]
    fn repeated(words: &[u32]) -> Self {
        // SAFETY: see the module's note.
        Floats(unsafe { _mm256_set1_ps(f32::from_bits(words[0])) })
    }

    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        // SAFETY: see the module's note.
        Floats(unsafe { _mm256_fmadd_ps(a.0, b.0, self.0) })
    }

    #[inline(always)]
    fn with_nans_of(self, other: Self) -> Self {
        // SAFETY: see the module's note.
        Floats(unsafe { _mm256_add_ps(self.0, other.0) })
    }

    #[inline(always)]
    fn has_nan(self) -> bool {
        // SAFETY: see the module's note.
        unsafe { _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_UNORD_Q>(self.0, self.0)) != 0 }
    }
}

#[derive(Clone, Copy)]
struct Integers(__m256i);

impl Strip for Integers {
    vector_moves!(8);

    #[inline(always)]
    fn repeated(words: &[u32]) -> Self {
        // SAFETY: see the module's note.
        Integers(unsafe { _mm256_set1_epi32(words[0] as i32) })
    }

    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        // SAFETY: see the module's note.
        Integers(unsafe { _mm256_add_epi32(self.0, _mm256_madd_epi16(a.0, b.0)) })
    }
}
