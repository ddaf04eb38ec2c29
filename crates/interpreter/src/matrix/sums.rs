//! The words to which a product's terms are added: D's own registers, or the workspace for results of 16 bits.
//!
//! The micro-operations have C as their source, and the number of D's registers in `extra[0]`.

use wavetrap_isa::op::{Format, MatrixOp};
use wavetrap_machine::{Chunk, Wave};
use wavetrap_semantics::mode::Mode;
use wavetrap_semantics::numbers::plain::{bf16_from_f32, f16_from_f32, f16_from_f32_saturating, f32_from_f16, flush};
use wavetrap_semantics::value::Float;

use super::parts;
use crate::code::{Context, Items, MatrixLayout, Next, Read, Registers, Uop, Workspace};
use crate::simd::{Routine, Simd};

#[inline(always)]
pub(super) fn words<'a>(wave: &'a mut Wave, uop: &Uop, op: &MatrixOp, room: &'a mut Items) -> &'a mut [u32] {
    if matches!(op.result, Format::F16 | Format::Bf16) {
        return &mut room[..op.result_items() * wave.lanes()];
    }
    let chunks = uop.extra[0] as usize * wave.halves();
    Chunk::words_mut(&mut wave.vectors[uop.dst.chunk()..][..chunks])
}

/// Which NaN a sum ends in depends on how it was compiled, so all become one.
#[inline(always)]
pub(super) fn unify_nans<T: Float>(sums: &mut [u32]) {
    let invalid = T::INVALID.wide_bits();
    if size_of::<T>() == 4 {
        return sums
            .iter_mut()
            .for_each(|sum| *sum = if f32::from_bits(*sum).is_nan() { invalid as u32 } else { *sum });
    }
    for [low, high] in sums.as_chunks_mut::<64>().0.as_chunks_mut().0 {
        for (low, high) in low.iter_mut().zip(high) {
            if f64::from_bits(u64::from(*high) << 32 | u64::from(*low)).is_nan() {
                *low = invalid as u32;
                *high = (invalid >> 32) as u32;
            }
        }
    }
}

/// Makes C the first value of the sums.
pub(super) struct Start;

impl Routine for Start {
    #[inline(always)]
    fn run<S: Simd>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
        let Some((op, layout)) = parts(uop) else { return uop.next() };
        let room = &mut Workspace::of(&mut context.state.matrix).sums;
        match op.result {
            Format::F16 => widen(wave, uop, op, layout, room, |bits| f32_from_f16(bits).to_bits()),
            Format::Bf16 => widen(wave, uop, op, layout, room, |bits| bits << 16),
            _ => copy_addend(wave, uop, op, layout),
        }
        uop.next()
    }
}

/// Rounds the sums into D, unless they are there.
pub(super) struct Finish;

impl Routine for Finish {
    #[inline(always)]
    fn run<S: Simd>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
        let Some((op, layout)) = parts(uop) else { return uop.next() };
        let room = &mut Workspace::of(&mut context.state.matrix).sums;
        let is_exact = context.core.options.exact_matrices && layout.has_exact_form;
        if layout.flushes && !is_exact {
            words(wave, uop, op, room).iter_mut().for_each(|sum| *sum = flush(f32::from_bits(*sum)).to_bits());
        }
        match op.result {
            Format::F16 if Mode(wave.mode).saturates_f16() => narrow(wave, uop, op, room, f16_from_f32_saturating),
            Format::F16 => narrow(wave, uop, op, room, f16_from_f32),
            Format::Bf16 => narrow(wave, uop, op, room, bf16_from_f32),
            _ => {}
        }
        uop.next()
    }
}

/// The sign bit as `abs` and `neg` leave it.
#[inline(always)]
fn with_sign(word: u32, [negates, clears]: [bool; 2]) -> u32 {
    word & !(u32::from(clears) << 31) ^ u32::from(negates) << 31
}

#[inline(always)]
fn copy_addend(wave: &mut Wave, uop: &Uop, op: &MatrixOp, layout: &MatrixLayout) {
    let addend = &uop.src[0];
    let first = uop.dst.chunk();
    let registers = uop.extra[0] as usize;
    let halves = wave.halves();
    if !addend.is_vector {
        for register in 0..registers {
            let word = addend.lane(wave, register % 2, 0);
            wave.lanes_mut(uop.dst, register).fill(word);
        }
    } else if usize::from(addend.at) != first {
        wave.vectors.copy_within(usize::from(addend.at)..usize::from(addend.at) + registers * halves, first);
    }
    if layout.negations[2] != [false; 2] {
        for register in (0..registers).filter(|register| op.result == Format::F32 || register % 2 == 1) {
            wave.lanes_mut(uop.dst, register).iter_mut().for_each(|word| *word = with_sign(*word, layout.negations[2]));
        }
    }
}

/// For a chunk of sums: the chunk of their 16-bit values, counted from the first of C or D, and their first bit there.
#[inline(always)]
fn half_place(wave: &Wave, uop: &Uop, op: &MatrixOp, chunk: usize) -> (usize, usize) {
    let item = chunk >> (wave.halves() - 1);
    let half = chunk & (wave.halves() - 1);
    match op.result_half(&uop.site().instruction) {
        Some(is_high) => (chunk, 16 * usize::from(is_high)),
        None => (item / 2 * wave.halves() + half, item % 2 * 16),
    }
}

#[inline(always)]
fn widen(wave: &Wave, uop: &Uop, op: &MatrixOp, layout: &MatrixLayout, room: &mut Items, widened: impl Fn(u32) -> u32) {
    let addend = &uop.src[0];
    let sums = room[..op.result_items() * wave.lanes()].as_chunks_mut::<32>().0;
    for (chunk, sums) in sums.iter_mut().enumerate() {
        let (from, shift) = half_place(wave, uop, op, chunk);
        let mut words =
            if addend.is_vector { wave.vectors[usize::from(addend.at) + from].0 } else { [addend.flip[0]; 32] };
        for word in &mut words {
            *word = with_sign(widened(*word >> shift), layout.negations[2]);
        }
        *sums = words;
    }
}

/// The loop over lanes works on copies, which cannot overlap and so become vector code.
#[inline(always)]
fn narrow(wave: &mut Wave, uop: &Uop, op: &MatrixOp, room: &Items, round: impl Fn(f32) -> u32) {
    let sums = room[..op.result_items() * wave.lanes()].as_chunks::<32>().0;
    for (chunk, &sums) in sums.iter().enumerate() {
        let (to, shift) = half_place(wave, uop, op, chunk);
        let into = &mut wave.vectors[uop.dst.chunk() + to].0;
        let mut words = *into;
        for (word, &sum) in words.iter_mut().zip(&sums) {
            *word = *word & !(0xffff << shift) | round(f32::from_bits(sum)) << shift;
        }
        *into = words;
    }
}
