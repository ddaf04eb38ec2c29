//! Matrix products: MFMA, SMFMAC, WMMA and SWMMAC. All lanes take part, whatever EXEC holds.
//!
//! A and B are widened to f32 where they lie, an item to a row of lanes (`unpack`). D is then summed in its own
//! registers, in tiles of four rows that stay in host registers along all of K (`tiles`). Integers go the same way,
//! since their sums of products are exact in f32. Each product is one FMA, in the order of K.
//! A card adds otherwise, and `exact` does as it does.

mod exact;
mod tiles;
mod unpack;

use wavetrap_isa::Operand;
use wavetrap_isa::op::{Format, MatrixOp, Op, Type};
use wavetrap_machine::{Chunk, Wave};
use wavetrap_semantics::Engine;
use wavetrap_semantics::mode::Mode;
use wavetrap_semantics::numbers::plain::{bf16_from_f32, f16_from_f32, f16_from_f32_saturating, f32_from_f16, flush};
use wavetrap_semantics::places::{ODD_OPERAND, Source, Translated};

use crate::code::{Context, Items, MatrixLayout, Next, Read, Registers, Uop, Workspace};
use crate::lowering::Lowering;
use crate::simd;
use crate::simd::{Routine, Simd};

/// The sources of the micro-operations are A, B, C and the indices; and before that, the two scales.
pub(crate) fn lower(lowering: &mut Lowering, op: &MatrixOp) -> Translated {
    let instruction = &lowering.site.instruction;
    let result_bits = if op.result_half(instruction).is_some() { 32 } else { op.result.bits() };
    let registers = (op.result_items() * result_bits).div_ceil(32) as u16;
    let input = |input: usize| {
        let registers = (op.input_items(input) * op.inputs[input].bits()).div_ceil(32);
        lowering.places.row(instruction.src[input], registers as u16).map(Source::vector)
    };
    let a = input(0)?;
    let b = input(1)?;
    let dst = lowering.places.row(instruction.dst, registers)?;
    let addend = match (op.addend(instruction), op.result) {
        (operand @ Operand::Vector { .. }, _) => Source::vector(lowering.places.row(operand, registers)?),
        (operand, Format::F64) => lowering.source(operand, Type::F64)?,
        (operand, format) => {
            let ty =
                [(Format::F16, Type::F16), (Format::Bf16, Type::Bf16)].into_iter().find(|(known, _)| *known == format);
            let constant = lowering.source(operand, ty.map_or(Type::F32, |(_, ty)| ty))?.as_constant();
            let word = constant.ok_or(ODD_OPERAND)? as u32;
            // A constant stands for every element.
            let word = if ty.is_some() { (word & 0xffff) * 0x1_0001 } else { word };
            Source::constant(u64::from(word) * 0x1_0000_0001)
        }
    };
    let [indices, a_scale, b_scale] = [2, 3, 4].map(|index| lowering.source(instruction.src[index], Type::F32));
    lowering.emit(simd::handler::<unpack::Unpack>(lowering.simd), &[a, b, indices?]);
    if op.is_scaled {
        lowering.emit(unpack::scale, &[a_scale?, b_scale?]);
    }
    lowering.emit(simd::handler::<Multiply>(lowering.simd), &[addend]).to(dst).with([registers.into(), 0]);
    Ok(())
}

#[inline(always)]
fn parts(uop: &Uop) -> Option<(&MatrixOp, &MatrixLayout)> {
    if let (Op::Matrix(op), Some(layout)) = (&uop.site().op, &uop.decoded().matrix) { Some((op, layout)) } else { None }
}

/// Copies C into D, and adds the products there.
struct Multiply;

impl Routine for Multiply {
    #[inline(always)]
    fn run<S: Simd>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
        let Some((op, layout)) = parts(uop) else { return uop.next() };
        if context.core.options.exact_matrices && layout.has_exact_form {
            return S::hand_over::<exact::Floats>(wave, uop, context);
        }
        if !op.result.is_float() && exact::may_saturate_on_the_way(wave, uop, op) {
            return exact::saturating_integers(wave, uop, context);
        }
        let Workspace { inputs, sums, indices } = &mut **context.state.matrix.get_or_insert_default();
        let into = start(wave, uop, op, layout, sums);
        match (op.result, op.size()) {
            (Format::F64, 4) => tiles::dense::<f64, 4>(layout, inputs, into),
            (Format::F64, _) => tiles::dense::<f64, 16>(layout, inputs, into),
            (_, 4) => tiles::dense::<f32, 4>(layout, inputs, into),
            _ if op.is_sparse => tiles::sparse(layout, inputs, indices, into),
            _ => tiles::dense::<f32, 16>(layout, inputs, into),
        }
        if layout.flushes {
            into.iter_mut().for_each(|sum| *sum = flush(f32::from_bits(*sum)).to_bits());
        }
        finish(wave, uop, op, sums);
        uop.next()
    }
}

#[inline(always)]
fn is_summed_in_place(op: &MatrixOp) -> bool {
    matches!(op.result, Format::F32 | Format::F64)
}

/// Gives the words to which the products are added: D's own registers, or `sums`.
#[inline(always)]
fn start<'a>(
    wave: &'a mut Wave,
    uop: &Uop,
    op: &MatrixOp,
    layout: &MatrixLayout,
    sums: &'a mut Items,
) -> &'a mut [u32] {
    if !is_summed_in_place(op) {
        widen_addend(wave, uop, op, layout, sums);
        return &mut sums[..op.result_items() * wave.lanes()];
    }
    copy_addend(wave, uop, op, layout);
    let chunks = uop.extra[0] as usize * wave.halves();
    Chunk::words_mut(&mut wave.vectors[uop.dst.chunk()..][..chunks])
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

/// The register of a 16-bit result, and its first bit there.
fn half_place(uop: &Uop, op: &MatrixOp, item: usize) -> (usize, usize) {
    op.result_half(&uop.site().instruction).map_or((item / 2, item % 2 * 16), |high| (item, 16 * usize::from(high)))
}

/// Integers start from zero, and get C at the end.
#[inline(always)]
fn widen_addend(wave: &Wave, uop: &Uop, op: &MatrixOp, layout: &MatrixLayout, sums: &mut Items) {
    let sums = &mut sums[..op.result_items() * wave.lanes()];
    if !op.result.is_float() {
        return sums.fill(0);
    }
    for (item, row) in sums.chunks_exact_mut(wave.lanes()).enumerate() {
        let (register, shift) = half_place(uop, op, item);
        for (lane, sum) in row.iter_mut().enumerate() {
            let bits = addend_word(wave, uop, register, lane) >> shift;
            *sum = with_sign(
                if op.result == Format::F16 { f32_from_f16(bits).to_bits() } else { bits << 16 },
                layout.negations[2],
            );
        }
    }
}

#[inline(always)]
fn addend_word(wave: &Wave, uop: &Uop, register: usize, lane: usize) -> u32 {
    let addend = &uop.src[0];
    if addend.is_vector { addend.lane(wave, register, lane) } else { addend.flip[0] }
}

/// Moves the sums to D, unless they are there.
#[inline(always)]
fn finish(wave: &mut Wave, uop: &Uop, op: &MatrixOp, sums: &mut Items) {
    if is_summed_in_place(op) {
        return;
    }
    let sums = sums[..op.result_items() * wave.lanes()].as_chunks_mut().0;
    match op.result {
        Format::F16 if Mode(wave.mode).saturates_f16() => narrow(wave, uop, op, sums, f16_from_f32_saturating),
        Format::F16 => narrow(wave, uop, op, sums, f16_from_f32),
        Format::Bf16 => narrow(wave, uop, op, sums, bf16_from_f32),
        _ if uop.site().instruction.modifiers.clamp => add_integers(wave, uop, sums, i32::saturating_add),
        _ => add_integers(wave, uop, sums, i32::wrapping_add),
    }
}

/// The loops over lanes work on copies, which cannot overlap and so become vector code.
#[inline(always)]
fn add_integers(wave: &mut Wave, uop: &Uop, sums: &mut [[u32; 32]], add: impl Fn(i32, i32) -> i32) {
    let addend = &uop.src[0];
    for (chunk, sums) in sums.iter_mut().enumerate() {
        let mut words =
            if addend.is_vector { wave.vectors[usize::from(addend.at) + chunk].0 } else { [addend.flip[0]; 32] };
        for (word, products) in words.iter_mut().zip(&{ *sums }) {
            // SAFETY: it is a sum of at most 128 products of bytes, so it is finite and in range.
            *word = add(*word as i32, unsafe { f32::from_bits(*products).to_int_unchecked() }) as u32;
        }
        *sums = words;
    }
    Chunk::words_mut(&mut wave.vectors[uop.dst.chunk()..][..sums.len()]).copy_from_slice(sums.as_flattened());
}

#[inline(always)]
fn narrow(wave: &mut Wave, uop: &Uop, op: &MatrixOp, sums: &[[u32; 32]], round: impl Fn(f32) -> u32) {
    let halves = wave.halves();
    for (chunk, &sums) in sums.iter().enumerate() {
        let (register, shift) = half_place(uop, op, chunk / halves);
        let into = &mut wave.vectors[uop.dst.chunk() + register * halves + chunk % halves].0;
        let mut words = *into;
        for (word, &sum) in words.iter_mut().zip(&sums) {
            *word = *word & !(0xffff << shift) | round(f32::from_bits(sum)) << shift;
        }
        *into = words;
    }
}
