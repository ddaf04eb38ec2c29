//! Matrix products: MFMA, SMFMAC, WMMA and SWMMAC. All lanes take part, whatever EXEC holds.
//!
//! A and B are widened where they lie, an item to a row of lanes (`unpack`): floats to f32, and integers to pairs of
//! 16 bits. C is copied to D (`sums`). The products are then added there, in tiles that stay in host registers along
//! all of K (`tiles`). Each product of floats is one FMA, in the order of K. A card adds otherwise, and `exact` does as
//! it does.

mod copies;
mod exact;
mod reuse;
mod sums;
mod tiles;
mod unpack;

use wavetrap_isa::Operand;
use wavetrap_isa::op::{Format, MatrixOp, Op, Type};
use wavetrap_machine::Wave;
use wavetrap_semantics::Engine;
use wavetrap_semantics::places::{ODD_OPERAND, Source, Translated};

use crate::code::{Context, MatrixLayout, Next, Uop, Workspace};
use crate::lowering::Lowering;
use crate::simd::strip::{Floats, Integers, Strip};
use crate::simd::{self, Routine, Simd};

pub(crate) fn lower(lowering: &mut Lowering, op: &MatrixOp) -> Translated {
    let instruction = &lowering.site.instruction;
    let result_bits = if op.result_half(instruction).is_some() { 32 } else { op.result.bits() };
    let registers = (op.result_items() * result_bits).div_ceil(32) as u16;
    let input_registers = |input: usize| (op.input_items(input) * op.inputs[input].bits()).div_ceil(32);
    let input =
        |input: usize| lowering.places.row(instruction.src[input], input_registers(input) as u16).map(Source::vector);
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
    let [indices, a_scale, b_scale] = [2, 3, 4].map(|index| match instruction.src[index] {
        operand @ Operand::Vector { count, .. } => lowering.places.row(operand, count.into()).map(Source::vector),
        operand => lowering.source(operand, Type::F32),
    });
    let layout = lowering.decoded.matrix.as_deref().ok_or(ODD_OPERAND)?;
    let are_new = [0, 1].map(|input| !reuse::is_widened(lowering, op, layout, input));
    if instruction.target.wmma_repeats_inputs() && lowering.announces_accesses {
        let compared = are_new.map(|is_new| u32::from(is_new) * input_registers(0) as u32);
        lowering.emit(simd::handler::<copies::Compare>(lowering.simd), &[a, b]).with(compared);
    }
    let stacked = op.stacked_blocks() as u16;
    let registers = registers / stacked;
    for block in 0..stacked {
        let of_block = |source: Source, count: u16| Source {
            at: source.at + u16::from(source.is_vector) * block * count,
            ..source
        };
        let a = of_block(a, input_registers(0) as u16 / stacked);
        let addend = of_block(addend, registers);
        let dst = lowering.places.after(dst, block * registers);
        for input in (0..2).filter(|&input| are_new[input]) {
            lowering.emit(simd::handler::<unpack::Unpack>(lowering.simd), &[[a, b][input]]).with([input as u32, 0]);
        }
        if op.is_sparse {
            lowering.emit(unpack::indices, &[indices?]);
        }
        for input in (0..2).filter(|&input| !op.has_unit_scales(instruction, input)) {
            let scales = [a_scale, b_scale][input]?;
            lowering.emit(simd::handler::<unpack::Scale>(lowering.simd), &[scales]).with([input as u32, block.into()]);
        }
        let is_narrow = op.result.bits() == 16;
        let is_in_place = addend.is_vector && usize::from(addend.at) == dst.chunk();
        let keeps_signs = op.negations(instruction)[2] == [false; 2];
        let flushes = op.inputs[0].is_flushed_in_products(instruction.target);
        let handlers = [
            (is_narrow || !is_in_place || !keeps_signs).then(|| simd::handler::<sums::Start>(lowering.simd)),
            Some(simd::handler::<Multiply>(lowering.simd)),
            (is_narrow || flushes).then(|| simd::handler::<sums::Finish>(lowering.simd)),
        ];
        for handler in handlers.into_iter().flatten() {
            lowering.emit(handler, &[addend]).to(dst).with([registers.into(), 0]);
        }
    }
    Ok(())
}

#[inline(always)]
fn parts(uop: &Uop) -> Option<(&MatrixOp, &MatrixLayout)> {
    if let (Op::Matrix(op), Some(layout)) = (&uop.site().op, &uop.decoded().matrix) { Some((op, layout)) } else { None }
}

/// Adds the products to the sums.
struct Multiply;

impl Routine for Multiply {
    #[inline(always)]
    fn run<S: Simd>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
        let Some((op, layout)) = parts(uop) else { return uop.next() };
        if context.core.options.exact_matrices && layout.has_exact_form {
            return S::hand_over::<exact::Floats>(wave, uop, context);
        }
        let Workspace { inputs, sums, indices } = Workspace::of(&mut context.state.matrix);
        let sums = sums::words(wave, uop, op, sums);
        let product = tiles::Product::of(op, layout, inputs, indices);
        match op.result {
            Format::F64 => {
                let has_nan = match op.size() {
                    4 => product.add_dense::<Floats<f64, 4>, 4, 1>(sums),
                    _ => product.add_dense::<Floats<f64, 16>, 4, 1>(sums),
                };
                if has_nan {
                    sums::unify_nans::<f64>(sums);
                }
            }
            Format::Integer { .. } if uop.site().instruction.modifiers.clamp && exact::may_saturate(layout, sums) => {
                exact::add_saturating(uop, op, &product, sums);
            }
            Format::Integer { .. } => {
                add::<S::Integers, Integers<4>>(&product, sums);
            }
            _ => {
                if add::<S::Floats, Floats<f32, 4>>(&product, sums) {
                    sums::unify_nans::<f32>(sums);
                }
            }
        }
        uop.run_next(wave, context)
    }
}

/// Chooses tiles that fill half of the host's vector registers. Gives whether a sum may be a NaN.
#[inline(always)]
fn add<Wide: Strip, Four: Strip>(product: &tiles::Product, sums: &mut [u32]) -> bool {
    match (product.layout.size, Wide::COLUMNS) {
        (4, _) => product.add_dense::<Four, 4, 1>(sums),
        _ if product.indices.is_some() => product.add_sparse::<Wide>(sums),
        (16, 16) => product.add_dense::<Wide, 16, 1>(sums),
        (_, 16) => product.add_dense::<Wide, 8, 2>(sums),
        _ => product.add_dense::<Wide, 4, 2>(sums),
    }
}
