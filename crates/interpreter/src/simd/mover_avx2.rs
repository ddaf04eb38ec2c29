//! Loads and stores with AVX2, eight lanes at a time. They serve AVX-512 too.
//!
//! Hardware gathers and masked stores are slow on AMD's CPUs and on Intel's with recent microcode, so none is used.
//! Uniform and contiguous addresses take one access, and wide data is moved by lane and transposed.

use std::arch::x86_64::*;

use wavetrap_machine::{Chunk, lanes_of};

use super::mover::{Layout, Mover, Transfer, by_size, store_lane, words_in};

/// How far ahead of a run the next waves' data is asked for. An interpreter hides no cache miss by itself.
const LOOKAHEAD: usize = 768;

/// The methods of `Simd` that move data, for each level that has AVX2.
macro_rules! simd_methods {
    () => {
        #[inline(always)]
        unsafe fn move_if_regular<const BYTES: usize, const IS_STORE: bool, const HALVES: usize>(
            offsets: &[Chunk; 2],
            first: super::Transfer,
            second: Option<super::Transfer>,
        ) -> bool {
            // SAFETY: the caller vouches for the places, and both levels have AVX2.
            unsafe { mover_avx2::move_if_regular::<BYTES, IS_STORE, HALVES>(offsets, first, second) }
        }

        #[inline(always)]
        fn mover(is_store: bool, bytes: u8) -> super::Mover {
            mover_avx2::mover(is_store, bytes)
        }
    };
}
pub(super) use simd_methods;

#[inline(always)]
pub(super) fn mover(is_store: bool, bytes: u8) -> Mover {
    by_size!(is_store, bytes, load, store)
}

/// Eight lanes of up to four registers.
pub(super) type Rows = [__m256i; 4];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pattern {
    /// In each eight lanes, an element begins where the one before ends.
    Runs,
    /// Each eight lanes have one address.
    Uniform,
    Scattered,
    /// Some lanes are inactive.
    Partial,
}

#[inline]
#[target_feature(enable = "avx2")]
fn eight(chunk: &Chunk, part: usize) -> __m256i {
    // SAFETY: a chunk is four aligned vectors.
    unsafe { *std::ptr::from_ref(chunk).cast::<__m256i>().add(part % 4) }
}

/// Whether in each of these eights, the offsets rise by `step`.
#[inline]
#[target_feature(enable = "avx2")]
fn rises_by(offsets: &Chunk, parts: std::ops::Range<usize>, step: usize) -> bool {
    let step = step as i32;
    let ramp = _mm256_setr_epi32(0, step, 2 * step, 3 * step, 4 * step, 5 * step, 6 * step, 7 * step);
    let mut odd = _mm256_setzero_si256();
    for part in parts {
        let expected = _mm256_add_epi32(_mm256_set1_epi32(offsets.0[8 * part] as i32), ramp);
        odd = _mm256_or_si256(odd, _mm256_xor_si256(eight(offsets, part), expected));
    }
    _mm256_testz_si256(odd, odd) != 0
}

#[inline]
#[target_feature(enable = "avx2")]
fn pattern<const BYTES: usize>(offsets: &Chunk, mask: u32) -> Pattern {
    match offsets.0[1].wrapping_sub(offsets.0[0]) as usize {
        _ if mask != !0 => Pattern::Partial,
        step if step == BYTES && rises_by(offsets, 0..4, BYTES) => Pattern::Runs,
        0 if rises_by(offsets, 0..4, 0) => Pattern::Uniform,
        _ => Pattern::Scattered,
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn prefetch_after<const BYTES: usize>(run: *const u8) {
    for line in 0..BYTES.div_ceil(2) {
        _mm_prefetch::<_MM_HINT_T0>(run.wrapping_add(LOOKAHEAD + 64 * line).cast());
    }
}

/// Of four vectors, each with four words of lane `n` and four of lane `n + 4`: the four words' rows. And back.
#[inline]
#[target_feature(enable = "avx2")]
fn transposed([a, b, c, d]: Rows) -> Rows {
    let ab_low = _mm256_unpacklo_epi32(a, b);
    let ab_high = _mm256_unpackhi_epi32(a, b);
    let cd_low = _mm256_unpacklo_epi32(c, d);
    let cd_high = _mm256_unpackhi_epi32(c, d);
    [
        _mm256_unpacklo_epi64(ab_low, cd_low),
        _mm256_unpackhi_epi64(ab_low, cd_low),
        _mm256_unpacklo_epi64(ab_high, cd_high),
        _mm256_unpackhi_epi64(ab_high, cd_high),
    ]
}

/// The low and the high words of the pairs of lanes 0, 1, 4 and 5, and of 2, 3, 6 and 7.
#[inline]
#[target_feature(enable = "avx2")]
fn unpaired(first: __m256i, second: __m256i) -> Rows {
    let first = _mm256_castsi256_ps(first);
    let second = _mm256_castsi256_ps(second);
    let low = _mm256_castps_si256(_mm256_shuffle_ps::<0b10_00_10_00>(first, second));
    let high = _mm256_castps_si256(_mm256_shuffle_ps::<0b11_01_11_01>(first, second));
    [low, high, low, high]
}

/// # Safety
/// `BYTES` bytes at `from` must be readable. Gives the first four at most.
#[inline(always)]
unsafe fn word_at<const BYTES: usize>(from: *const u8) -> i32 {
    // SAFETY: the caller vouches for the memory.
    unsafe {
        match BYTES {
            1 => from.read().into(),
            2 => from.cast::<u16>().read_unaligned().into(),
            _ => from.cast::<i32>().read_unaligned(),
        }
    }
}

/// # Safety
/// Each lane's element must be readable, and the host must have AVX2.
#[inline(always)]
pub(super) unsafe fn gathered<const BYTES: usize>(base: *const u8, offsets: &[u32]) -> Rows {
    // Closures would not be inlined here.
    macro_rules! at {
        ($lane:expr) => {
            base.wrapping_add(offsets[$lane] as usize)
        };
    }
    macro_rules! words {
        ($byte:literal, $($lane:literal)*) => {
            _mm256_setr_epi32($(word_at::<BYTES>(at!($lane).add($byte))),*)
        };
    }
    macro_rules! pairs {
        ($($lane:literal)*) => {
            _mm256_setr_epi64x($(at!($lane).cast::<i64>().read_unaligned()),*)
        };
    }
    macro_rules! quadruples {
        ($($lane:literal)*) => {
            [$(_mm256_loadu2_m128i(at!($lane + 4).cast(), at!($lane).cast())),*]
        };
    }
    // SAFETY: the caller vouches for the memory and for the CPU.
    unsafe {
        if BYTES == 16 {
            return transposed(quadruples!(0 1 2 3));
        } else if BYTES <= 4 {
            return [words!(0, 0 1 2 3 4 5 6 7); 4];
        }
        let mut rows = unpaired(pairs!(0 1 4 5), pairs!(2 3 6 7));
        if BYTES == 12 {
            rows[2] = words!(8, 0 1 2 3 4 5 6 7);
        }
        rows
    }
}

/// # Safety
/// As for [`gathered`], and the elements must follow each other.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn run_at<const BYTES: usize>(base: *const u8, offsets: &[u32]) -> Rows {
    let from = base.wrapping_add(offsets[0] as usize);
    // SAFETY: the caller vouches for the memory.
    unsafe {
        let two = |byte: usize| _mm256_loadu2_m128i(from.add(byte + 32).cast(), from.add(byte).cast());
        match BYTES {
            1 => [_mm256_cvtepu8_epi32(_mm_loadu_si64(from)); 4],
            2 => [_mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast())); 4],
            4 => [_mm256_loadu_si256(from.cast()); 4],
            8 => unpaired(two(0), two(16)),
            _ => gathered::<BYTES>(from, &[0, 1, 2, 3, 4, 5, 6, 7].map(|lane| lane * BYTES as u32)),
        }
    }
}

/// # Safety
/// As for [`gathered`], and the lanes must share one element.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn broadcast<const BYTES: usize>(base: *const u8, offsets: &[u32]) -> Rows {
    let mut rows = [_mm256_setzero_si256(); 4];
    for (word, row) in rows.iter_mut().enumerate().take(words_in(BYTES)) {
        // SAFETY: the caller vouches for the memory.
        *row = _mm256_set1_epi32(unsafe { word_at::<BYTES>(base.wrapping_add(offsets[0] as usize + 4 * word)) });
    }
    rows
}

/// The first of a transfer's registers for one half of the wave.
#[derive(Clone, Copy)]
struct Registers {
    first: *mut Chunk,
    halves: usize,
}

impl Registers {
    #[inline(always)]
    fn place(self, word: usize, part: usize) -> *mut __m256i {
        self.first.wrapping_add(word * self.halves).cast::<__m256i>().wrapping_add(part)
    }

    /// # Safety
    /// The registers must exist.
    #[inline(always)]
    unsafe fn put<const BYTES: usize>(self, part: usize, rows: Rows) {
        // SAFETY: the caller vouches for the registers.
        (0..words_in(BYTES)).for_each(|word| unsafe { *self.place(word, part) = rows[word] });
    }
}

/// # Safety
/// As for a [`Mover`] of all lanes.
#[inline(always)]
pub(super) unsafe fn move_if_regular<const BYTES: usize, const IS_STORE: bool, const HALVES: usize>(
    offsets: &[Chunk; 2],
    first: Transfer,
    second: Option<Transfer>,
) -> bool {
    // SAFETY: the caller vouches for the places and for the CPU.
    unsafe {
        if IS_STORE || offsets[0].0[1] != offsets[0].0[0] {
            move_if_rising::<BYTES, IS_STORE, HALVES, true>(offsets, first, second)
        } else {
            move_if_rising::<BYTES, IS_STORE, HALVES, false>(offsets, first, second)
        }
    }
}

/// # Safety
/// As for [`move_if_regular`].
#[inline(always)]
unsafe fn move_if_rising<const BYTES: usize, const IS_STORE: bool, const HALVES: usize, const IS_RUN: bool>(
    offsets: &[Chunk; 2],
    first: Transfer,
    second: Option<Transfer>,
) -> bool {
    let step = if IS_RUN { BYTES } else { 0 };
    // SAFETY: the caller vouches for the places and for the CPU.
    unsafe {
        if !rises_by(&offsets[0], 0..4, step) || HALVES == 2 && !rises_by(&offsets[1], 0..4, step) {
            return false;
        }
        let mut next = Some(first);
        let mut later = second;
        while let Some(Transfer { base, rows }) = next {
            for eight in 0..4 * HALVES {
                let offsets = &Chunk::lanes(offsets)[8 * eight..];
                let part = eight % 4;
                let rows = Registers { first: rows.wrapping_add(eight / 4), halves: HALVES };
                if IS_RUN && part == 0 {
                    prefetch_after::<BYTES>(base.wrapping_add(offsets[0] as usize));
                }
                match (IS_STORE, IS_RUN) {
                    (true, _) => store_run::<BYTES>(base.wrapping_add(offsets[0] as usize), rows, part),
                    (_, true) => rows.put::<BYTES>(part, run_at::<BYTES>(base, offsets)),
                    _ => rows.put::<BYTES>(part, broadcast::<BYTES>(base, offsets)),
                }
            }
            next = later.take();
        }
    }
    true
}

/// Calls `step` for each element of each half that has an active lane. With the elements as the inner loop, all
/// offsets would first be copied to the stack.
macro_rules! for_each_element {
    ($base:ident, $offsets:ident, $lanes:ident, $rows:ident, $layout:ident, |$mask:ident, $pattern:ident| $step:expr) => {
        let halves = usize::from($layout.halves);
        for index in 0..halves * usize::from($layout.elements) {
            let element = index >> (halves - 1);
            let half = index & (halves - 1) & 1;
            let $mask = ($lanes >> (32 * half)) as u32;
            if $mask == 0 {
                continue;
            }
            let $offsets = &$offsets[half];
            let $pattern = pattern::<BYTES>($offsets, $mask);
            let $base = $base.wrapping_offset(element as isize * $layout.stride as isize);
            let $rows = Registers { first: $rows.wrapping_add(element * words_in(BYTES) * halves + half), halves };
            $step;
        }
    };
}

/// A [`Mover`].
#[target_feature(enable = "avx2,bmi1,bmi2")]
unsafe fn load<const BYTES: usize>(base: *mut u8, offsets: &[Chunk; 2], lanes: u64, rows: *mut Chunk, layout: Layout) {
    // SAFETY: every address that is read belongs to an active lane, for which the caller vouches.
    for_each_element!(base, offsets, lanes, rows, layout, |mask, pattern| unsafe {
        let eights = offsets.0.as_chunks::<8>().0.iter().enumerate();
        match pattern {
            Pattern::Runs => {
                prefetch_after::<BYTES>(base.wrapping_add(offsets.0[0] as usize));
                eights.for_each(|(part, offsets)| rows.put::<BYTES>(part, run_at::<BYTES>(base, offsets)));
            }
            Pattern::Uniform => {
                eights.for_each(|(part, offsets)| rows.put::<BYTES>(part, broadcast::<BYTES>(base, offsets)));
            }
            Pattern::Scattered => {
                for (part, offsets) in eights {
                    rows.put::<BYTES>(part, gathered::<BYTES>(base, offsets));
                }
            }
            Pattern::Partial => load_some::<BYTES>(base, offsets, mask, rows),
        }
    });
}

/// # Safety
/// As for a [`Mover`].
#[inline(never)]
#[target_feature(enable = "avx2,bmi1,bmi2")]
unsafe fn load_some<const BYTES: usize>(base: *const u8, offsets: &Chunk, mask: u32, rows: Registers) {
    let active_offset = _mm256_set1_epi32(offsets.0[mask.trailing_zeros() as usize % 32] as i32);
    let bits = _mm256_setr_epi32(1, 2, 4, 8, 16, 32, 64, 128);
    for (part, mask) in mask.to_le_bytes().into_iter().enumerate().filter(|(_, mask)| *mask != 0) {
        // SAFETY: inactive lanes are given an active one's offset, for which the caller vouches.
        unsafe {
            if mask == !0 && rises_by(offsets, part..part + 1, BYTES) {
                rows.put::<BYTES>(part, run_at::<BYTES>(base, &offsets.0[8 * part..]));
                continue;
            }
            let chosen = _mm256_cmpeq_epi32(_mm256_and_si256(_mm256_set1_epi32(mask.into()), bits), bits);
            let safe: [u32; 8] = std::mem::transmute(_mm256_blendv_epi8(active_offset, eight(offsets, part), chosen));
            let mut loaded = gathered::<BYTES>(base, &safe);
            for (word, row) in loaded.iter_mut().enumerate().take(words_in(BYTES)) {
                *row = _mm256_blendv_epi8(*rows.place(word, part), *row, chosen);
            }
            rows.put::<BYTES>(part, loaded);
        }
    }
}

/// # Safety
/// Eight elements at `to` must be writable, and the registers must exist.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn store_run<const BYTES: usize>(to: *mut u8, rows: Registers, part: usize) {
    // SAFETY: the caller vouches for both.
    unsafe {
        let row = |word: usize| *rows.place(word, part);
        let put_two = |low: usize, high: usize, two| _mm256_storeu2_m128i(to.add(high).cast(), to.add(low).cast(), two);
        match BYTES {
            1 | 2 => {
                let kept = _mm256_and_si256(row(0), _mm256_set1_epi32(if BYTES == 1 { 0xff } else { 0xffff }));
                let shorts = _mm_packus_epi32(_mm256_castsi256_si128(kept), _mm256_extracti128_si256::<1>(kept));
                if BYTES == 1 {
                    _mm_storeu_si64(to, _mm_packus_epi16(shorts, shorts));
                } else {
                    _mm_storeu_si128(to.cast(), shorts);
                }
            }
            4 => _mm256_storeu_si256(to.cast(), row(0)),
            8 => {
                put_two(0, 32, _mm256_unpacklo_epi32(row(0), row(1)));
                put_two(16, 48, _mm256_unpackhi_epi32(row(0), row(1)));
            }
            12 => (0..8).for_each(|lane| store_lane::<12>(to.add(12 * lane), rows.first, rows.halves, 8 * part + lane)),
            _ => {
                let lanes = transposed([row(0), row(1), row(2), row(3)]);
                (0..4).for_each(|lane| put_two(16 * lane, 16 * lane + 64, lanes[lane]));
            }
        }
    }
}

/// Stores eight lanes, the lowest first.
///
/// # Safety
/// Their elements must be writable, the registers must exist, and the host must have AVX2.
#[inline(always)]
unsafe fn scatter<const BYTES: usize>(base: *mut u8, offsets: &[u32; 8], rows: Registers, part: usize) {
    // SAFETY: the caller vouches for all three.
    unsafe {
        let first = *rows.place(0, part);
        if BYTES == 16 {
            let lanes = transposed([first, *rows.place(1, part), *rows.place(2, part), *rows.place(3, part)]);
            for (lane, &offset) in offsets.iter().enumerate() {
                _mm_storeu_si128(base.wrapping_add(offset as usize).cast(), half_of(lanes[lane % 4], lane / 4));
            }
        } else if BYTES == 8 {
            let second = *rows.place(1, part);
            let pairs = [_mm256_unpacklo_epi32(first, second), _mm256_unpackhi_epi32(first, second)];
            for (lane, &offset) in offsets.iter().enumerate() {
                let two: [u64; 2] = std::mem::transmute(half_of(pairs[lane / 2 % 2], lane / 4));
                // One instruction, so another worker cannot see half of an atomic store.
                base.wrapping_add(offset as usize).cast::<u64>().write_unaligned(two[lane % 2]);
            }
        } else {
            for (lane, &offset) in offsets.iter().enumerate() {
                store_lane::<BYTES>(base.wrapping_add(offset as usize), rows.first, rows.halves, 8 * part + lane);
            }
        }
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn half_of(vector: __m256i, half: usize) -> __m128i {
    if half == 0 { _mm256_castsi256_si128(vector) } else { _mm256_extracti128_si256::<1>(vector) }
}

/// A [`Mover`].
#[target_feature(enable = "avx2,bmi1,bmi2")]
unsafe fn store<const BYTES: usize>(base: *mut u8, offsets: &[Chunk; 2], lanes: u64, rows: *mut Chunk, layout: Layout) {
    // SAFETY: every address that is written belongs to an active lane, for which the caller vouches.
    for_each_element!(base, offsets, lanes, rows, layout, |mask, pattern| unsafe {
        let at = |lane: usize| base.wrapping_add(offsets.0[lane % 32] as usize);
        let one = |lane: usize| store_lane::<BYTES>(at(lane), rows.first, rows.halves, lane % 32);
        match pattern {
            Pattern::Runs => {
                prefetch_after::<BYTES>(at(0));
                (0..4).for_each(|part| store_run::<BYTES>(at(8 * part), rows, part));
            }
            Pattern::Uniform | Pattern::Scattered => {
                for (part, offsets) in offsets.0.as_chunks().0.iter().enumerate() {
                    scatter::<BYTES>(base, offsets, rows, part);
                }
            }
            Pattern::Partial => {
                let mut rest = mask;
                for part in (0..4).take_while(|&part| (mask >> (8 * part)) as u8 == !0) {
                    if !rises_by(offsets, part..part + 1, BYTES) {
                        break;
                    }
                    store_run::<BYTES>(at(8 * part), rows, part);
                    rest &= !(0xff << (8 * part));
                }
                lanes_of(rest.into()).for_each(one);
            }
        }
    });
}
