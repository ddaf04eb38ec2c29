//! The handlers for the operations of `semantics`: a function of one lane's values, run across a wave.
//!
//! The function is applied to all 32 lanes of a chunk, active or not, so it must be free of panics and, to become
//! vector code, of branches that cannot be turned into selects.

mod sources;

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use sources::{Half, Operand, of_lane};
use wavetrap_isa::Sreg;
use wavetrap_machine::{Chunk, SimdLevel, Wave, lanes_of};
use wavetrap_semantics::operation::{Operation, Shape, Signature, call_on_bits};
use wavetrap_semantics::value::Lane;

pub(crate) use self::sources::words;
use crate::code::{Context, Handler, Next, Read, Registers, Uop};
use crate::simd::{self, Doubles, Routine, Simd};

pub(crate) fn vectorised<F: Operation<Lane, Sources>, Sources>(level: SimdLevel) -> Handler {
    simd::handler::<Lanewise<F, Sources>>(level)
}

/// The handler of a rare operation, which is compiled once.
pub(crate) fn one_by_one<F: Operation<Lane, Sources>, Sources>(wave: &mut Wave, uop: &Uop, _: &mut Context) -> Next {
    for_active_lanes(wave, uop, F::SIGNATURE, call_on_bits::<F, Sources>)
}

#[inline(never)]
fn for_active_lanes(wave: &mut Wave, uop: &Uop, signature: Signature, call: fn([u64; 4]) -> (u64, bool)) -> Next {
    let mut flags = 0;
    for lane in lanes_of(wave.mask(Sreg(uop.exec))) {
        let (value, flag) = call(std::array::from_fn(|at| of_lane(wave, &uop.src[at], signature.sources[at], lane)));
        flags |= u64::from(flag ^ (uop.extra[0] != 0)) << lane;
        for word in 0..signature.result.words() {
            wave.lanes_mut(uop.dst, word)[lane] = (value >> (32 * word)) as u32;
        }
    }
    if signature.has_flag {
        wave.set_mask(uop.scalar_dst, flags);
    }
    uop.next()
}

/// Writes the result to `scalar_dst`, and the flag, flipped by `extra[0]`, to SCC.
pub(crate) fn on_scalar_unit<F: Operation<Lane, S>, S>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let mut sources = [0; 4];
    for (index, bits) in sources.iter_mut().enumerate() {
        *bits = match F::SIGNATURE.sources[index] {
            Shape::Absent => 0,
            Shape::Pair => uop.src[index].pair(wave),
            _ => uop.src[index].word(wave).into(),
        };
    }
    let (value, flag) = call_on_bits::<F, S>(sources);
    match F::SIGNATURE.result.words() {
        0 => {}
        1 => wave.scalars[usize::from(uop.scalar_dst)] = value as u32,
        _ => wave.set_scalar_pair(uop.scalar_dst, value),
    }
    if F::SIGNATURE.has_flag {
        wave.set_scc(flag ^ (uop.extra[0] != 0));
    }
    uop.run_next(wave, context)
}

/// Writes the result to `dst`, and the flags, flipped by `extra[0]` and zero for inactive lanes, to `scalar_dst`.
struct Lanewise<F, Sources>(PhantomData<(F, Sources)>);

impl<F: Operation<Lane, Sources>, Sources> Lanewise<F, Sources> {
    const IS_DOUBLE: bool = matches!(F::SIGNATURE.result, Shape::Double);
    /// A function of doubles and flags alone can take its lanes in any order.
    const IN_ORDER: bool = {
        const fn is_free(shape: Shape) -> bool {
            matches!(shape, Shape::Double | Shape::Flag | Shape::Absent)
        }
        let [a, b, c, d] = F::SIGNATURE.sources;
        !(matches!(a, Shape::Double) && is_free(b) && is_free(c) && is_free(d) && is_free(F::SIGNATURE.result))
    };

    #[inline(always)]
    fn half<S: Simd>(wave: &mut Wave, uop: &Uop, (index, count): (usize, usize), exec: u32) -> u32 {
        let half = Half { index, count, in_order: Self::IN_ORDER };
        let mut first = [MaybeUninit::uninit(); 2];
        let mut second = [MaybeUninit::uninit(); 2];
        let mut third = [MaybeUninit::uninit(); 2];
        let mut fourth = [MaybeUninit::uninit(); 2];
        let a = Operand::locate::<S>(wave, &uop.src[0], const { F::SIGNATURE.sources[0] }, half, &mut first);
        let b = Operand::locate::<S>(wave, &uop.src[1], const { F::SIGNATURE.sources[1] }, half, &mut second);
        let c = Operand::locate::<S>(wave, &uop.src[2], const { F::SIGNATURE.sources[2] }, half, &mut third);
        let d = Operand::locate::<S>(wave, &uop.src[3], const { F::SIGNATURE.sources[3] }, half, &mut fourth);
        let a = a.load::<S>(const { F::SIGNATURE.sources[0] }, half);
        let b = b.load::<S>(const { F::SIGNATURE.sources[1] }, half);
        let c = c.load::<S>(const { F::SIGNATURE.sources[2] }, half);
        let d = d.load::<S>(const { F::SIGNATURE.sources[3] }, half);
        let [mut low, mut high, mut flags] = [Chunk::ZERO; 3];
        let mut doubles = Doubles([0; 32]);
        for (lane, double) in doubles.0.iter_mut().enumerate() {
            let sources = [
                a.at(const { F::SIGNATURE.sources[0] }, lane),
                b.at(const { F::SIGNATURE.sources[1] }, lane),
                c.at(const { F::SIGNATURE.sources[2] }, lane),
                d.at(const { F::SIGNATURE.sources[3] }, lane),
            ];
            let (value, flag) = call_on_bits::<F, Sources>(sources);
            if Self::IS_DOUBLE {
                *double = value;
            } else {
                low.0[lane] = value as u32;
                high.0[lane] = (value >> 32) as u32;
            }
            flags.0[lane] = if flag { !0 } else { 0 };
        }
        if Self::IS_DOUBLE {
            [low, high] = S::part(&doubles, Self::IN_ORDER);
        }
        let first = uop.dst.chunk() + index;
        if const { F::SIGNATURE.result.words() > 0 } {
            write::<S>(wave.chunk_mut(first), &low, exec);
        }
        if const { F::SIGNATURE.result.words() > 1 } {
            write::<S>(wave.chunk_mut(first + count), &high, exec);
        }
        let flags = if Self::IN_ORDER { S::mask_of(&flags) } else { S::shuffled(S::mask_of(&flags)) };
        if F::SIGNATURE.has_flag { (flags ^ uop.extra[0]) & exec } else { 0 }
    }
}

#[inline(always)]
fn write<S: Simd>(into: &mut Chunk, value: &Chunk, exec: u32) {
    if exec == !0 { *into = S::and_xor(value, !0, 0) } else { S::merge(into, value, exec) }
}

impl<F: Operation<Lane, Sources>, Sources> Routine for Lanewise<F, Sources> {
    #[inline(always)]
    fn run<S: Simd>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
        let mut flags = 0;
        let halves = wave.halves();
        for half in 0..halves {
            let exec = wave.scalars[usize::from(uop.exec) + half];
            if exec != 0 {
                flags |= u64::from(Self::half::<S>(wave, uop, (half, halves), exec)) << (32 * half);
            }
        }
        if F::SIGNATURE.has_flag {
            wave.set_mask(uop.scalar_dst, flags);
        }
        uop.run_next(wave, context)
    }
}

pub(crate) fn with_usual_case<
    Usual: Operation<Lane, A>,
    A,
    Test: Operation<Lane, B>,
    B,
    Whole: Operation<Lane, C>,
    C,
>(
    level: SimdLevel,
) -> Handler {
    simd::handler::<UsualCase<(Test, B), Lanewise<Usual, A>, Lanewise<Whole, C>>>(level)
}

struct UsualCase<Test, Usual, Whole>(PhantomData<(Test, Usual, Whole)>);

impl<Test: Operation<Lane, A>, A, Usual: Routine, Whole: Routine> Routine for UsualCase<(Test, A), Usual, Whole> {
    #[inline(always)]
    fn run<S: Simd>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
        let mut rare = 0;
        let halves = wave.halves();
        for half in 0..halves {
            rare |=
                Lanewise::<Test, A>::half::<S>(wave, uop, (half, halves), wave.scalars[usize::from(uop.exec) + half]);
        }
        if rare == 0 { S::hand_over::<Usual>(wave, uop, context) } else { S::hand_over::<Whole>(wave, uop, context) }
    }
}
