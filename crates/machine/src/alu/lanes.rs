//! Runs a function of one lane's values across a wave.
//!
//! The function is applied to all 32 lanes of a chunk, active or not, so it must be free of panics and, to become
//! vector code, of branches that cannot be turned into selects.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use wavetrap_isa::Sreg;

use super::sources::{Half, Operand, mask_half, of_lane};
use super::value::{Function, Input, Output, Shape};
use crate::code::{Context, Handler, Next, Uop};
use crate::simd::{Chunk, Doubles, Routine, Simd};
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

/// The handler for a costly closure, the last, that gives the same as the first unless the second holds for a lane.
macro_rules! usually {
    ($simd:expr, $($function:expr),*) => {
        $crate::alu::lanes::with_usual_case($simd, $(#[inline(always)] $function),*)
    };
}
pub(crate) use usually;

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
    for lane in crate::lanes_of(wave.mask(Sreg(uop.exec))) {
        let (value, flag) = call(std::array::from_fn(|at| of_lane(wave, &uop.src[at], shapes[at], lane)));
        flags |= u64::from(flag ^ (uop.extra[0] != 0)) << lane;
        for word in 0..words {
            wave.lanes_mut(uop.dst, word)[lane] = (value >> (32 * word)) as u32;
        }
    }
    if has_flag {
        wave.set_mask(uop.scalar_dst, flags);
    }
    uop.next()
}

/// Writes the result to `dst`, and the flags, flipped by `extra[0]` and zero for inactive lanes, to `scalar_dst`.
struct Lanewise<F, Arguments>(PhantomData<(F, Arguments)>);

impl<F: Function<Arguments>, Arguments> Lanewise<F, Arguments> {
    /// A function of doubles and flags alone can take its lanes in any order.
    const IN_ORDER: bool = {
        const fn is_free(shape: Shape) -> bool {
            matches!(shape, Shape::Double | Shape::Flag | Shape::Uniform | Shape::Absent)
        }
        let are_sources_free = matches!(F::A::SHAPE, Shape::Double) && is_free(F::B::SHAPE) && is_free(F::C::SHAPE);
        !(are_sources_free && is_free(F::D::SHAPE) && (F::Result::IS_DOUBLE || F::Result::WORDS == 0))
    };

    #[inline(always)]
    fn half<S: Simd>(wave: &mut Wave, uop: &Uop, (index, count): (usize, usize), exec: u32) -> u32 {
        let half = Half { index, count, in_order: Self::IN_ORDER };
        let (mut first, mut second) = ([MaybeUninit::uninit(); 2], [MaybeUninit::uninit(); 2]);
        let (mut third, mut fourth) = ([MaybeUninit::uninit(); 2], [MaybeUninit::uninit(); 2]);
        let a = Operand::<F::A>::locate::<S>(wave, &uop.src[0], half, &mut first);
        let b = Operand::<F::B>::locate::<S>(wave, &uop.src[1], half, &mut second);
        let c = Operand::<F::C>::locate::<S>(wave, &uop.src[2], half, &mut third);
        let d = Operand::<F::D>::locate::<S>(wave, &uop.src[3], half, &mut fourth);
        let (a, b) = (a.load::<S>(wave, half), b.load::<S>(wave, half));
        let (c, d) = (c.load::<S>(wave, half), d.load::<S>(wave, half));
        let (mut low, mut high, mut flags, mut doubles) = (Chunk::ZERO, Chunk::ZERO, Chunk::ZERO, Doubles([0; 32]));
        for (lane, double) in doubles.0.iter_mut().enumerate() {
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
        let first = uop.dst.chunk() + index;
        if F::Result::WORDS > 0 {
            write::<S>(wave.chunk_mut(first), &low, exec);
        }
        if F::Result::WORDS > 1 {
            write::<S>(wave.chunk_mut(first + count), &high, exec);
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
        let (mut flags, halves) = (0, wave.halves());
        for half in 0..halves {
            let exec = wave.scalars[usize::from(uop.exec) + half];
            if exec != 0 {
                flags |= u64::from(Self::half::<S>(wave, uop, (half, halves), exec)) << (32 * half);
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

pub(crate) fn with_usual_case<Usual: Function<B>, B, Test: Function<A>, A, F: Function<C>, C>(
    simd: SimdLevel,
    _: Usual,
    _: Test,
    _: F,
) -> Handler {
    simd.handler::<UsualCase<(Test, A), Lanewise<Usual, B>, Lanewise<F, C>>>()
}

struct UsualCase<Test, Usual, Whole>(PhantomData<(Test, Usual, Whole)>);

impl<Test: Function<A>, A, Usual: Routine, Whole: Routine> Routine for UsualCase<(Test, A), Usual, Whole> {
    #[inline(always)]
    fn run<S: Simd>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
        let (mut rare, halves) = (0, wave.halves());
        for half in 0..halves {
            rare |=
                Lanewise::<Test, A>::half::<S>(wave, uop, (half, halves), wave.scalars[usize::from(uop.exec) + half]);
        }
        if rare == 0 { S::hand_over::<Usual>(wave, uop, context) } else { S::hand_over::<Whole>(wave, uop, context) }
    }
}
