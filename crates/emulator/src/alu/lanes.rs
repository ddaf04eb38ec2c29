//! Runs a function of one lane's values across a wave.
//!
//! The function is applied to all 32 lanes of a chunk, active or not, so it must be free of panics and, to become
//! vector code, of branches that cannot be turned into selects.

use std::marker::PhantomData;

use super::value::{Function, Input, Output, Shape};
use crate::code::{Context, Handler, Next, Source, Uop};
use crate::simd::{Chunk, Routine, Simd};
use crate::{SimdLevel, Wave};

/// The handler for a closure, compiled for each level of host CPU.
macro_rules! fast {
    ($simd:expr, $function:expr) => {
        $crate::alu::lanes::vectorised(
            $simd,
            #[inline(always)]
            $function,
        )
    };
}
pub(crate) use fast;

pub(crate) fn vectorised<F: Function<Arguments>, Arguments>(simd: SimdLevel, _: F) -> Handler {
    simd.handler::<Lanewise<F, Arguments>>()
}

/// The handler for a rare operation, compiled once, and run on the active lanes one by one.
pub(crate) fn plain<F: Function<Arguments>, Arguments>(_: F) -> Handler {
    |wave, uop, _| {
        let shapes = [F::A::SHAPE, F::B::SHAPE, F::C::SHAPE, F::D::SHAPE];
        let call: fn([[u32; 2]; 4]) -> (u64, bool) =
            |[a, b, c, d]| F::call(input(a), input(b), input(c), input(d)).split();
        one_by_one(wave, uop, shapes, (F::Result::WORDS, F::Result::HAS_FLAG), call)
    }
}

#[inline(always)]
fn input<T: Input>([low, high]: [u32; 2]) -> T {
    T::from_words(low, high)
}

#[inline(never)]
fn one_by_one(
    wave: &mut Wave,
    uop: &Uop,
    shapes: [Shape; 4],
    (words, has_flag): (usize, bool),
    call: fn([[u32; 2]; 4]) -> (u64, bool),
) -> Next {
    let mut flags = 0;
    for half in 0..wave.halves() {
        let exec = wave.scalars[usize::from(uop.exec) + half];
        let inputs: [_; 4] =
            std::array::from_fn(|at| read::<crate::simd::Baseline>(wave, &uop.src[at], shapes[at], half));
        for lane in crate::lanes_of(exec.into()) {
            let (value, flag) = call(std::array::from_fn(|at| [inputs[at][0].0[lane], inputs[at][1].0[lane]]));
            flags |= u64::from(flag ^ (uop.extra[0] != 0)) << (32 * half + lane);
            for word in 0..words {
                wave.lanes_mut(uop.dst, word)[32 * half + lane] = (value >> (32 * word)) as u32;
            }
        }
    }
    if has_flag {
        wave.set_mask(uop.scalar_dst, flags);
    }
    uop.next()
}

#[inline(always)]
fn mask_half(wave: &Wave, source: &Source, half: usize) -> u32 {
    wave.scalars[usize::from(source.at as u8) + half] ^ source.flip[half % 2]
}

/// The low and high words of a source, for one half of the wave.
#[inline(always)]
pub(crate) fn read<S: Simd>(wave: &Wave, source: &Source, shape: Shape, half: usize) -> [Chunk; 2] {
    let scalar = |word: usize| wave.scalars[usize::from(source.at as u8) + word];
    let vector = |word: usize| wave.chunk(usize::from(source.at) + word * wave.halves() + half);
    let [low_flip, high_flip] = source.flip;
    match shape {
        Shape::Absent => [Chunk::ZERO; 2],
        Shape::Flag => [S::spread(mask_half(wave, source, half)), Chunk::ZERO],
        Shape::Word if source.is_vector => [S::and_xor(vector(0), !0, 0), Chunk::ZERO],
        Shape::Word => [S::splat(scalar(0) ^ low_flip), Chunk::ZERO],
        Shape::Float if source.is_vector => [S::and_xor(vector(0), source.keep, low_flip), Chunk::ZERO],
        Shape::Float => [S::splat(scalar(0) & source.keep ^ low_flip), Chunk::ZERO],
        Shape::Pair if source.is_vector => [S::and_xor(vector(0), !0, 0), S::and_xor(vector(1), !0, 0)],
        Shape::Double if source.is_vector => {
            [S::and_xor(vector(0), !0, 0), S::and_xor(vector(1), source.keep, high_flip)]
        }
        Shape::Pair | Shape::Double => [S::splat(scalar(0) ^ low_flip), S::splat(scalar(1) & source.keep ^ high_flip)],
    }
}

/// A source's values. Doubles are joined by shuffles, which the compiler does not find by itself.
struct Lanes<T> {
    words: [Chunk; 2],
    doubles: [u64; 32],
    value: PhantomData<T>,
}

impl<T: Input> Lanes<T> {
    #[inline(always)]
    fn read<S: Simd>(wave: &Wave, source: &Source, half: usize, in_order: bool) -> Lanes<T> {
        let words = match T::SHAPE {
            Shape::Flag if !in_order => [S::spread(S::shuffled(mask_half(wave, source, half))), Chunk::ZERO],
            shape => read::<S>(wave, source, shape, half),
        };
        let doubles = if matches!(T::SHAPE, Shape::Double) { S::join(&words, in_order) } else { [0; 32] };
        Lanes { words, doubles, value: PhantomData }
    }

    #[inline(always)]
    fn at(&self, lane: usize) -> T {
        match T::SHAPE {
            Shape::Double => T::from_words(self.doubles[lane] as u32, (self.doubles[lane] >> 32) as u32),
            _ => T::from_words(self.words[0].0[lane], self.words[1].0[lane]),
        }
    }
}

/// Writes the result to `dst`, and the flags, flipped by `extra[0]` and zero for inactive lanes, to `scalar_dst`.
struct Lanewise<F, Arguments>(PhantomData<(F, Arguments)>);

impl<F: Function<Arguments>, Arguments> Lanewise<F, Arguments> {
    /// A function of doubles and flags alone can take its lanes in any order.
    const IN_ORDER: bool = {
        const fn is_free(shape: Shape) -> bool {
            matches!(shape, Shape::Double | Shape::Flag | Shape::Absent)
        }
        let are_sources_free = matches!(F::A::SHAPE, Shape::Double) && is_free(F::B::SHAPE) && is_free(F::C::SHAPE);
        !(are_sources_free && is_free(F::D::SHAPE) && (F::Result::IS_DOUBLE || F::Result::WORDS == 0))
    };

    #[inline(always)]
    fn half<S: Simd>(wave: &mut Wave, uop: &Uop, half: usize, exec: u32) -> u32 {
        let (a, b) = (
            Lanes::<F::A>::read::<S>(wave, &uop.src[0], half, Self::IN_ORDER),
            Lanes::<F::B>::read::<S>(wave, &uop.src[1], half, Self::IN_ORDER),
        );
        let (c, d) = (
            Lanes::<F::C>::read::<S>(wave, &uop.src[2], half, Self::IN_ORDER),
            Lanes::<F::D>::read::<S>(wave, &uop.src[3], half, Self::IN_ORDER),
        );
        let ([mut low, mut high, mut flags], mut doubles) = ([Chunk::ZERO; 3], [0; 32]);
        for (lane, double) in doubles.iter_mut().enumerate() {
            let (value, flag) = F::call(a.at(lane), b.at(lane), c.at(lane), d.at(lane)).split();
            if F::Result::IS_DOUBLE {
                *double = value;
            } else {
                (low.0[lane], high.0[lane]) = (value as u32, (value >> 32) as u32);
            }
            flags.0[lane] = if flag { !0 } else { 0 };
        }
        if F::Result::IS_DOUBLE {
            [low, high] = S::part(&doubles, Self::IN_ORDER);
        }
        let first = uop.dst.chunk() + half;
        if F::Result::WORDS > 0 {
            write::<S>(wave.chunk_mut(first), &low, exec);
        }
        if F::Result::WORDS > 1 {
            write::<S>(wave.chunk_mut(first + wave.halves()), &high, exec);
        }
        let flags = if Self::IN_ORDER { S::mask_of(&flags) } else { S::shuffled(S::mask_of(&flags)) };
        if F::Result::HAS_FLAG { (flags ^ uop.extra[0]) & exec } else { 0 }
    }
}

#[inline(always)]
fn write<S: Simd>(into: &mut Chunk, value: &Chunk, exec: u32) {
    if exec == !0 { *into = S::and_xor(value, !0, 0) } else { S::merge(into, value, exec) }
}

impl<F: Function<Arguments>, Arguments> Routine for Lanewise<F, Arguments> {
    #[inline(always)]
    fn run<S: Simd>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
        let mut flags = 0;
        for half in 0..wave.halves() {
            let exec = wave.scalars[usize::from(uop.exec) + half];
            if exec != 0 {
                flags |= u64::from(Self::half::<S>(wave, uop, half, exec)) << (32 * half);
            }
        }
        if F::Result::HAS_FLAG {
            wave.set_mask(uop.scalar_dst, flags);
        }
        uop.run_next(wave, context)
    }
}

/// For a function whose fourth source is a lane mask that is nearly always empty: then `usual` gives the same.
pub(crate) fn with_shortcut<F: Function<A>, A, Usual: Function<B>, B>(simd: SimdLevel, _: Usual, _: F) -> Handler {
    simd.handler::<Shortcut<Lanewise<F, A>, Lanewise<Usual, B>>>()
}

struct Shortcut<Whole, Usual>(PhantomData<(Whole, Usual)>);

impl<Whole: Routine, Usual: Routine> Routine for Shortcut<Whole, Usual> {
    #[inline(always)]
    fn run<S: Simd>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
        if (0..wave.halves()).all(|half| mask_half(wave, &uop.src[3], half) == 0) {
            Usual::run::<S>(wave, uop, context)
        } else {
            Whole::run::<S>(wave, uop, context)
        }
    }
}
