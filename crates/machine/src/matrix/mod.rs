//! Matrix products: MFMA, SMFMAC, WMMA and SWMMAC. All lanes take part, whatever EXEC holds.
//!
//! A and B are widened to f32 where they lie, an item to a row of lanes (`unpack`). D is then summed in its own
//! registers, in tiles of four rows that stay in host registers along all of K (`tiles`). Integers go the same way,
//! since their sums of products are exact in f32. Each product is one FMA, in the order of K.
//! A card adds otherwise, and `exact` does as it does.

mod exact;
mod tiles;
mod unpack;

use wavetrap_isa::op::{Format, MatrixOp, Op, Place, Type};
use wavetrap_isa::{Instruction, Operand};

use crate::alu::real::flush;
use crate::alu::{bf16_from_f32, f16_from_f32, f16_from_f32_saturating, f32_from_f16};
use crate::code::{Context, Lowered, Lowering, Next, Source, Uop};
use crate::hardware_registers::Mode;
use crate::simd::{Chunk, Routine, Simd};
use crate::{Fault, Wave};
use tiles::Tile;

/// The most items that a lane holds of one operand.
const MAX_ITEMS: usize = 32;

/// A row of 64 words for each item, and one spare so that a masked offset needs no further check.
type Items = [u32; (MAX_ITEMS + 1) * 64];

/// One worker's room for operands in the making.
#[repr(align(64))]
pub(crate) struct Workspace {
    inputs: [Items; 2],
    /// For results that are neither f32 nor f64.
    sums: Items,
    /// Of a sparse product: the register of indices, from its first bit.
    indices: [u32; 64],
}

impl Default for Workspace {
    fn default() -> Workspace {
        Workspace { inputs: [[0; _]; 2], sums: [0; _], indices: [0; 64] }
    }
}

/// An instruction's layout, as offsets in words.
pub(crate) struct Plan {
    /// For each step along K, where the first row of A and the first column of B have their element.
    steps: [Box<[u16]>; 2],
    tiles: Box<[Tile]>,
    items: [usize; 2],
    broadcasts: [Option<Box<[u8; 64]>>; 2],
    negations: [[bool; 2]; 3],
    /// Denormals in A, B and D become zero.
    flushes: bool,
    has_exact_form: bool,
}

impl Plan {
    pub fn of(instruction: &Instruction, op: &Op) -> Option<Box<Plan>> {
        let Op::Matrix(op) = op else { return None };
        let (size, lanes) = (op.size(), instruction.wave_size.lanes());
        let offset =
            |place: Place, format: Format, lanes| (place.item * format.bits().div_ceil(32) * lanes + place.lane) as u16;
        let input = |input, block, outer, k| offset(op.input_place(input, block, outer, k), op.inputs[input], 64);
        let mut tiles = Vec::new();
        for block in 0..op.blocks() {
            for (row, column) in
                (0..size).step_by(4).flat_map(|row| (0..size).step_by(16).map(move |column| (row, column)))
            {
                let results =
                    std::array::from_fn(|below| offset(op.result_place(block, row + below, column), op.result, lanes));
                tiles.push(Tile { a: input(0, block, row, 0), b: input(1, block, column, 0), results });
            }
        }
        let broadcast = |input| {
            let sources: [u8; 64] = std::array::from_fn(|lane| op.broadcast_lane(instruction, input, lane) as u8);
            sources.iter().zip(0..).any(|(&source, lane)| source != lane).then(|| Box::new(sources))
        };
        Some(Box::new(Plan {
            steps: [0, 1].map(|which| (0..op.depth(which)).map(|k| input(which, 0, 0, k)).collect()),
            tiles: tiles.into(),
            items: [0, 1].map(|input| op.input_items(input)),
            broadcasts: [0, 1].map(broadcast),
            negations: op.negations(instruction),
            flushes: op.inputs[0].is_flushed_in_products(instruction.target),
            has_exact_form: op.has_exact_form(instruction.target),
        }))
    }
}

/// The sources of the micro-operations are A, B, C and the indices; and before that, the two scales.
pub(crate) fn lower(lowering: &mut Lowering, op: &MatrixOp) -> Lowered {
    let instruction = &lowering.site.instruction;
    let result_bits = if op.result_half(instruction).is_some() { 32 } else { op.result.bits() };
    let registers = (op.result_items() * result_bits).div_ceil(32) as u16;
    let input = |input: usize| {
        let registers = (op.input_items(input) * op.inputs[input].bits()).div_ceil(32);
        lowering.row(instruction.src[input], registers as u16).map(Source::vector)
    };
    let (a, b, dst) = (input(0)?, input(1)?, lowering.row(instruction.dst, registers)?);
    let addend = match (op.addend(instruction), op.result) {
        (operand @ Operand::Vector { .. }, _) => Source::vector(lowering.row(operand, registers)?),
        (operand, Format::F64) => lowering.source(operand, Type::F64)?,
        (operand, format) => {
            let ty =
                [(Format::F16, Type::F16), (Format::Bf16, Type::Bf16)].into_iter().find(|(known, _)| *known == format);
            let constant = lowering.source(operand, ty.map_or(Type::F32, |(_, ty)| ty))?.as_constant();
            let word = constant.ok_or(Fault::Unsupported("this kind of operand"))? as u32;
            // A constant stands for every element.
            let word = if ty.is_some() { (word & 0xffff) * 0x1_0001 } else { word };
            Source::constant(u64::from(word) * 0x1_0000_0001)
        }
    };
    let [indices, a_scale, b_scale] = [2, 3, 4].map(|index| lowering.source(instruction.src[index], Type::F32));
    lowering.emit(lowering.simd.handler::<unpack::Unpack>(), &[a, b, indices?]);
    if op.is_scaled {
        lowering.emit(unpack::scale, &[a_scale?, b_scale?]);
    }
    lowering.emit(lowering.simd.handler::<Multiply>(), &[addend]).to(dst).with([registers.into(), 0]);
    Ok(())
}

#[inline(always)]
fn parts(uop: &Uop) -> Option<(&MatrixOp, &Plan)> {
    let site = uop.site();
    if let (Op::Matrix(op), Some(plan)) = (&site.op, &site.matrix) { Some((op, plan)) } else { None }
}

/// Copies C into D, and adds the products there.
struct Multiply;

impl Routine for Multiply {
    #[inline(always)]
    fn run<S: Simd>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
        let Some((op, plan)) = parts(uop) else { return uop.next() };
        if context.core.exact_matrices && plan.has_exact_form {
            return S::hand_over::<exact::Floats>(wave, uop, context);
        }
        if !op.result.is_float() && exact::may_saturate_on_the_way(wave, uop, op) {
            return exact::saturating_integers(wave, uop, context);
        }
        let Workspace { inputs, sums, indices } = &mut **context.core.matrix.get_or_insert_default();
        let into = start(wave, uop, op, plan, sums);
        match (op.result, op.size()) {
            (Format::F64, 4) => tiles::dense::<f64, 4>(plan, inputs, into),
            (Format::F64, _) => tiles::dense::<f64, 16>(plan, inputs, into),
            (_, 4) => tiles::dense::<f32, 4>(plan, inputs, into),
            _ if op.is_sparse => tiles::sparse(plan, inputs, indices, into),
            _ => tiles::dense::<f32, 16>(plan, inputs, into),
        }
        if plan.flushes {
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
fn start<'a>(wave: &'a mut Wave, uop: &Uop, op: &MatrixOp, plan: &Plan, sums: &'a mut Items) -> &'a mut [u32] {
    if !is_summed_in_place(op) {
        widen_addend(wave, uop, op, plan, sums);
        return &mut sums[..op.result_items() * wave.lanes()];
    }
    copy_addend(wave, uop, op, plan);
    let chunks = uop.extra[0] as usize * wave.halves();
    Chunk::words_mut(&mut wave.vectors[uop.dst.chunk()..][..chunks])
}

/// The sign bit as `abs` and `neg` leave it.
#[inline(always)]
fn with_sign(word: u32, [negates, clears]: [bool; 2]) -> u32 {
    word & !(u32::from(clears) << 31) ^ u32::from(negates) << 31
}

#[inline(always)]
fn copy_addend(wave: &mut Wave, uop: &Uop, op: &MatrixOp, plan: &Plan) {
    let (addend, first, registers, halves) = (&uop.src[0], uop.dst.chunk(), uop.extra[0] as usize, wave.halves());
    if !addend.is_vector {
        for register in 0..registers {
            let word = addend.lane(wave, register % 2, 0);
            wave.lanes_mut(uop.dst, register).fill(word);
        }
    } else if usize::from(addend.at) != first {
        wave.vectors.copy_within(usize::from(addend.at)..usize::from(addend.at) + registers * halves, first);
    }
    if plan.negations[2] != [false; 2] {
        for register in (0..registers).filter(|register| op.result == Format::F32 || register % 2 == 1) {
            wave.lanes_mut(uop.dst, register).iter_mut().for_each(|word| *word = with_sign(*word, plan.negations[2]));
        }
    }
}

/// The register of a 16-bit result, and its first bit there.
fn half_place(uop: &Uop, op: &MatrixOp, item: usize) -> (usize, usize) {
    op.result_half(&uop.site().instruction).map_or((item / 2, item % 2 * 16), |high| (item, 16 * usize::from(high)))
}

/// Integers start from zero, and get C at the end.
#[inline(always)]
fn widen_addend(wave: &Wave, uop: &Uop, op: &MatrixOp, plan: &Plan, sums: &mut Items) {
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
                plan.negations[2],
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
