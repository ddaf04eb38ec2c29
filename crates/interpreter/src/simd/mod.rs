//! The few vector primitives that the compiler does not find by itself, for each level of host CPU.
//!
//! Everything else is written as a plain loop over 32 lanes, and compiled once for each level. On AArch64 the
//! baseline is NEON.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod mover;
#[cfg(target_arch = "x86_64")]
mod mover_avx2;
#[cfg(target_arch = "x86_64")]
mod planned;
pub(crate) mod strip;

use std::marker::PhantomData;
use std::mem::MaybeUninit;

pub(crate) use mover::{Layout, Mover, Transfer};
use strip::Strip;

use wavetrap_machine::{Chunk, SimdLevel, Wave};
use wavetrap_semantics::numbers::plain::f32_from_f16;

use crate::code::{Context, Handler, Next, Uop};

/// The handler that runs `R` with a level's instructions. The level must not exceed [`SimdLevel::detect`].
pub(crate) fn handler<R: Routine>(level: SimdLevel) -> Handler {
    match level {
        #[cfg(target_arch = "x86_64")]
        SimdLevel::Avx512 => avx512::run::<R>,
        #[cfg(target_arch = "x86_64")]
        SimdLevel::Avx2 => avx2::run::<R>,
        _ => R::run::<Baseline>,
    }
}

/// The mover for compiled code, which exists only where the host has AVX2.
pub(crate) fn mover() -> wavetrap_compiler::Mover {
    #[cfg(target_arch = "x86_64")]
    return planned::plan;
    #[cfg(not(target_arch = "x86_64"))]
    return |_, _| unreachable!("nothing is compiled for this host");
}

/// A handler that is compiled for every level. `run` must be `#[inline(always)]`.
pub(crate) trait Routine {
    fn run<S: Simd>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next;
}

/// One word for each of 16 lanes.
pub(crate) type Sixteen = [u32; 16];

/// The 64-bit values of a register pair.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(crate) struct Doubles(pub [u64; 32]);

/// A register's chunk, or the first vector of a chunk, which then stands for every lane.
///
/// Choosing between the two by a branch would hold the whole chunk in the host's registers, of which a function of
/// pairs has too few.
#[derive(Clone, Copy)]
pub(crate) struct Lanes<'a> {
    first: *const Chunk,
    is_whole: bool,
    chunk: PhantomData<&'a Chunk>,
}

impl<'a> Lanes<'a> {
    #[inline(always)]
    pub fn of(chunk: &'a Chunk) -> Lanes<'a> {
        Lanes { first: chunk, is_whole: true, chunk: PhantomData }
    }

    #[inline(always)]
    pub fn repeating<S: Simd>(word: u32, room: &'a mut MaybeUninit<Chunk>) -> Lanes<'a> {
        let vector = S::splat(word);
        // SAFETY: no vector is longer than a chunk.
        unsafe { room.as_mut_ptr().cast::<u32>().copy_from_nonoverlapping(vector.0.as_ptr(), S::VECTOR_WORDS) };
        Lanes { first: room.as_ptr(), is_whole: false, chunk: PhantomData }
    }

    /// The vector numbered `index`, of the level that made these lanes.
    #[inline(always)]
    fn vector<V: Copy>(self, index: usize) -> V {
        // SAFETY: a whole chunk has all of its vectors, and any other its first.
        unsafe {
            *self.first.cast::<V>().add(index % (size_of::<Chunk>() / size_of::<V>()) * usize::from(self.is_whole))
        }
    }
}

pub(crate) trait Simd {
    const VECTOR_WORDS: usize = 32;
    /// Of 8 or 16 columns.
    type Floats: Strip;
    type Integers: Strip;

    /// Goes on with another routine, which is compiled apart so that it does not slow this one.
    fn hand_over<R: Routine>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next;

    #[inline(always)]
    fn read(lanes: Lanes) -> Chunk {
        lanes.vector(0)
    }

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
    fn join([low, high]: &[Chunk; 2], _in_order: bool) -> Doubles {
        let mut values = [0; 32];
        for (lane, value) in values.iter_mut().enumerate() {
            *value = u64::from(high.0[lane]) << 32 | u64::from(low.0[lane]);
        }
        Doubles(values)
    }

    #[inline(always)]
    fn part(Doubles(values): &Doubles, _in_order: bool) -> [Chunk; 2] {
        [Chunk::from_fn(|lane| values[lane] as u32), Chunk::from_fn(|lane| (values[lane] >> 32) as u32)]
    }

    /// A lane mask in the order in which joining is cheapest. Applied twice, it changes nothing.
    #[inline(always)]
    fn shuffled(mask: u32) -> u32 {
        mask
    }

    /// The f16 in the low and in the high half of each lane, as f32. A signalling NaN may become quiet.
    #[inline(always)]
    fn widen_halves(pairs: &Sixteen) -> [Sixteen; 2] {
        [0, 16].map(|first| pairs.map(|pair| f32_from_f16(pair >> first).to_bits()))
    }

    /// For each lane, the one of `values` that the low six bits of its source name.
    #[inline(always)]
    fn permuted(values: &[Chunk; 2], sources: &Chunk) -> Chunk {
        Chunk::from_fn(
            #[inline(always)]
            |lane| Chunk::lanes(values)[sources.0[lane] as usize % 64],
        )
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

    /// Whether the lanes of `mask` are all at most `limit`.
    #[inline(always)]
    fn are_at_most(values: &Chunk, limit: u32, mask: u32) -> bool {
        let above = Chunk::from_fn(
            #[inline(always)]
            |lane| if values.0[lane] > limit { !0 } else { 0 },
        );
        Self::mask_of(&above) & mask == 0
    }

    /// Moves every lane's element, twice for a pair, if their addresses have a pattern that makes this quick.
    ///
    /// # Safety
    /// As for a [`Mover`].
    #[inline(always)]
    unsafe fn move_if_regular<const BYTES: usize, const IS_STORE: bool, const HALVES: usize>(
        _offsets: &[Chunk; 2],
        _first: Transfer,
        _second: Option<Transfer>,
    ) -> bool {
        false
    }

    /// For elements of 1, 2, 4, 8, 12 or 16 bytes.
    #[inline(always)]
    fn mover(is_store: bool, bytes: u8) -> Mover {
        mover::portable(is_store, bytes)
    }
}

pub(crate) struct Baseline;

impl Simd for Baseline {
    type Floats = strip::Floats<f32, 8>;
    type Integers = strip::Integers<8>;

    #[inline(never)]
    fn hand_over<R: Routine>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
        R::run::<Baseline>(wave, uop, context)
    }
}
