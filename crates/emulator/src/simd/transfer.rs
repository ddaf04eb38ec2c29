//! Loads and stores with AVX2, eight lanes at a time. They serve AVX-512 too.
//!
//! Hardware gathers and masked stores are slow on AMD's CPUs and on Intel's with recent microcode, so none is used.
//! Uniform and contiguous addresses take one access, and wide data is moved by lane and transposed.

use std::arch::x86_64::*;

use super::{Chunk, Words};
use crate::lanes_of;

/// Eight lanes, with the offsets of the inactive ones replaced by an active one's, so that all can be loaded.
struct Eight {
    offsets: [u32; 8],
    chosen: __m256i,
    is_full: bool,
    is_uniform: bool,
    /// Only if it is full.
    is_contiguous: bool,
}

impl Eight {
    /// # Safety
    /// Needs AVX2. `mask` must have a lane of this part.
    #[inline(always)]
    unsafe fn of(offsets: &Chunk, mask: u32, part: usize) -> Eight {
        let mask = mask >> (8 * part) & 0xff;
        let first = offsets.0[8 * part + mask.trailing_zeros() as usize % 8];
        // SAFETY: the caller vouches for the CPU, and a chunk has four aligned vectors.
        unsafe {
            let (bits, first) = (_mm256_setr_epi32(1, 2, 4, 8, 16, 32, 64, 128), _mm256_set1_epi32(first as i32));
            let chosen = _mm256_cmpeq_epi32(_mm256_and_si256(_mm256_set1_epi32(mask as i32), bits), bits);
            let offsets = _mm256_blendv_epi8(first, *std::ptr::from_ref(offsets).cast::<__m256i>().add(part), chosen);
            let distances = _mm256_sub_epi32(offsets, first);
            Eight {
                offsets: std::mem::transmute::<__m256i, [u32; 8]>(offsets),
                chosen,
                is_full: mask == 0xff,
                is_uniform: is_all(_mm256_cmpeq_epi32(offsets, first)),
                is_contiguous: is_all(_mm256_cmpeq_epi32(distances, steps())),
            }
        }
    }

    /// # Safety
    /// Needs AVX2, and `row` must be valid.
    #[inline(always)]
    unsafe fn put(&self, row: *mut __m256i, value: __m256i) {
        // SAFETY: the caller vouches for both.
        unsafe { *row = if self.is_full { value } else { _mm256_blendv_epi8(*row, value, self.chosen) } }
    }
}

/// # Safety
/// Needs AVX2.
#[inline(always)]
unsafe fn steps() -> __m256i {
    // SAFETY: the caller vouches for the CPU.
    unsafe { _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28) }
}

/// # Safety
/// Needs AVX2.
#[inline(always)]
unsafe fn is_all(flags: __m256i) -> bool {
    // SAFETY: the caller vouches for the CPU.
    unsafe { _mm256_movemask_epi8(flags) == -1 }
}

/// Whether in each eight lanes, the offsets are the first one's plus `distances`.
///
/// # Safety
/// Needs AVX2.
#[inline(always)]
unsafe fn all_eights_have(offsets: &Chunk, distances: __m256i) -> bool {
    // SAFETY: the caller vouches for the CPU, and a chunk has four aligned vectors.
    unsafe {
        let mut alike = _mm256_set1_epi32(-1);
        for part in 0..4 {
            let eight = *std::ptr::from_ref(offsets).cast::<__m256i>().add(part);
            let expected = _mm256_add_epi32(_mm256_set1_epi32(offsets.0[8 * part] as i32), distances);
            alike = _mm256_and_si256(alike, _mm256_cmpeq_epi32(eight, expected));
        }
        is_all(alike)
    }
}

/// Of four vectors, each with four words of lane `n` and four of lane `n + 4`: the four words' rows. And back.
///
/// # Safety
/// Needs AVX2.
#[inline(always)]
unsafe fn transposed([a, b, c, d]: [__m256i; 4]) -> [__m256i; 4] {
    // SAFETY: the caller vouches for the CPU.
    unsafe {
        let (ab_low, ab_high) = (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
        let (cd_low, cd_high) = (_mm256_unpacklo_epi32(c, d), _mm256_unpackhi_epi32(c, d));
        [
            _mm256_unpacklo_epi64(ab_low, cd_low),
            _mm256_unpackhi_epi64(ab_low, cd_low),
            _mm256_unpacklo_epi64(ab_high, cd_high),
            _mm256_unpackhi_epi64(ab_high, cd_high),
        ]
    }
}

/// # Safety
/// As for [`Simd::load`](super::Simd::load), and needs AVX2.
#[inline(always)]
pub(super) unsafe fn load(base: *const u8, offsets: &Chunk, mask: u32, rows: *mut Chunk, words: Words) {
    // SAFETY: every address that is read belongs to an active lane, for which the caller vouches.
    unsafe {
        let is_contiguous = mask == !0 && all_eights_have(offsets, steps());
        if !is_contiguous && (mask != !0 || !all_eights_have(offsets, _mm256_setzero_si256())) {
            return load_by_eights(base, offsets, mask, rows, words);
        }
        for word in 0..words.count {
            let (base, row) = (base.wrapping_add(word * words.memory_stride), rows.add(word * words.row_stride));
            for part in 0..4 {
                let from = base.wrapping_add(offsets.0[8 * part] as usize);
                *row.cast::<__m256i>().add(part) = if is_contiguous {
                    _mm256_loadu_si256(from.cast())
                } else {
                    _mm256_set1_epi32(from.cast::<i32>().read_unaligned())
                };
            }
        }
    }
}

/// # Safety
/// As for [`load`].
#[target_feature(enable = "avx2,bmi1,bmi2")]
#[inline(never)]
unsafe fn load_by_eights(base: *const u8, offsets: &Chunk, mask: u32, rows: *mut Chunk, words: Words) {
    for part in (0..4).filter(|part| mask >> (8 * part) & 0xff != 0) {
        // SAFETY: every address that is read belongs to an active lane, for which the caller vouches.
        unsafe {
            let eight = Eight::of(offsets, mask, part);
            let row = |word: usize| rows.add(word * words.row_stride).cast::<__m256i>().add(part);
            let at = |lane: usize| base.wrapping_add(eight.offsets[lane] as usize);
            if words.memory_stride == 4 && words.count.is_multiple_of(2) && !eight.is_uniform {
                let lanes = |lane: usize| match words.count {
                    2 => _mm256_set_m128i(_mm_loadu_si64(at(lane + 4)), _mm_loadu_si64(at(lane))),
                    _ => _mm256_loadu2_m128i(at(lane + 4).cast(), at(lane).cast()),
                };
                let values = transposed([lanes(0), lanes(1), lanes(2), lanes(3)]);
                values.into_iter().enumerate().take(words.count).for_each(|(word, value)| eight.put(row(word), value));
                continue;
            }
            for word in 0..words.count {
                let at = |lane: usize| at(lane).wrapping_add(word * words.memory_stride);
                let get = |lane: usize| at(lane).cast::<i32>().read_unaligned();
                let value = if eight.is_uniform {
                    _mm256_set1_epi32(get(0))
                } else if eight.is_contiguous {
                    _mm256_loadu_si256(at(0).cast())
                } else {
                    _mm256_setr_epi32(get(0), get(1), get(2), get(3), get(4), get(5), get(6), get(7))
                };
                eight.put(row(word), value);
            }
        }
    }
}

/// # Safety
/// As for [`Simd::store`](super::Simd::store), and needs AVX2.
#[inline(always)]
pub(super) unsafe fn store(base: *mut u8, offsets: &Chunk, mask: u32, rows: *const Chunk, words: Words) {
    // SAFETY: every address that is written belongs to an active lane, for which the caller vouches.
    unsafe {
        if mask != !0 || !all_eights_have(offsets, steps()) {
            return store_by_eights(base, offsets, mask, rows, words);
        }
        for word in 0..words.count {
            let (base, row) = (base.wrapping_add(word * words.memory_stride), rows.add(word * words.row_stride));
            for part in 0..4 {
                let to = base.wrapping_add(offsets.0[8 * part] as usize);
                _mm256_storeu_si256(to.cast(), *row.cast::<__m256i>().add(part));
            }
        }
    }
}

/// # Safety
/// As for [`store`].
#[target_feature(enable = "avx2,bmi1,bmi2")]
#[inline(never)]
unsafe fn store_by_eights(base: *mut u8, offsets: &Chunk, mask: u32, rows: *const Chunk, words: Words) {
    for part in (0..4).filter(|part| mask >> (8 * part) & 0xff != 0) {
        // SAFETY: every address that is written belongs to an active lane, for which the caller vouches.
        unsafe {
            let eight = Eight::of(offsets, mask, part);
            let row = |word: usize| rows.add(word * words.row_stride).cast::<__m256i>().add(part);
            let at =
                |lane: usize, word: usize| base.wrapping_add(eight.offsets[lane] as usize + word * words.memory_stride);
            if eight.is_contiguous {
                (0..words.count).for_each(|word| _mm256_storeu_si256(at(0, word).cast(), *row(word)));
            } else if eight.is_full && words.memory_stride == 4 && words.count == 4 {
                let lanes = transposed([*row(0), *row(1), *row(2), *row(3)]);
                (0..4).for_each(|lane| _mm_storeu_si128(at(lane, 0).cast(), _mm256_castsi256_si128(lanes[lane])));
                (0..4).for_each(|lane| {
                    _mm_storeu_si128(at(lane + 4, 0).cast(), _mm256_extracti128_si256::<1>(lanes[lane]))
                });
            } else {
                for word in 0..words.count {
                    for lane in lanes_of((mask >> (8 * part) & 0xff).into()).map(|lane| lane % 8) {
                        at(lane, word).cast::<u32>().write_unaligned(*row(word).cast::<u32>().add(lane));
                    }
                }
            }
        }
    }
}
