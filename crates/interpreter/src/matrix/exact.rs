//! Products in a card's own steps along K, which gives its bits.
//!
//! For floats this is many times slower than `tiles`, and is done on request. Integers with `clamp` saturate after
//! each step on RDNA, which matters only where C is near a limit.

use std::array::from_fn;

use wavetrap_isa::ProductAdder;
use wavetrap_isa::op::{Format, MatrixOp};
use wavetrap_machine::Wave;
use wavetrap_semantics::mode::Mode;
use wavetrap_semantics::numbers::aligned;
use wavetrap_semantics::numbers::aligned::{Accumulator, Factor, Product};
use wavetrap_semantics::numbers::formats::FloatFormat;

use super::tiles::{chosen_row, within};
use super::{addend_word, finish, parts, start};
use crate::code::{Context, Items, MatrixLayout, Next, Registers, Tile, Uop, Workspace};
use crate::simd::{Routine, Simd};

/// No sum of products of bytes is larger.
const INTEGER_REACH: u32 = 32 << 16;

/// The element of A, and the 16 of B, that a row of a tile multiplies `k`-th.
#[inline(always)]
fn factors<'a>(room: &'a Operands, layout: &MatrixLayout, (tile, row): (&Tile, u16), k: usize) -> (f32, &'a [u32]) {
    let at = within(tile.a + row, layout.steps[0][k]);
    let k = room.indices.map_or(k, |indices| chosen_row(indices, at, k));
    (f32::from_bits(room.inputs[0][at]), &room.inputs[1][within(tile.b, layout.steps[1][k])..][..16])
}

struct Operands<'a> {
    inputs: &'a [Items; 2],
    indices: Option<&'a [u32; 64]>,
}

pub(super) struct Floats;

impl Routine for Floats {
    #[inline(always)]
    fn run<S: Simd>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
        let Some((op, layout)) = parts(uop) else { return uop.next() };
        let Workspace { inputs, sums, indices } = &mut **context.state.matrix.get_or_insert_default();
        let accumulator = Accumulator { format: op.result, saturates_f16: Mode(wave.mode).saturates_f16() };
        let operands = Operands { inputs, indices: op.is_sparse.then_some(indices) };
        let mut steps = Steps { op, layout, operands, results: start(wave, uop, op, layout, sums) };
        match (uop.site().instruction.target.product_adder(), op.inputs[0].bits(), op.result) {
            (ProductAdder::Rdna3, _, Format::F32) => steps.add(
                #[inline(always)]
                |products, c| aligned::gfx11(products, c, Accumulator::F32),
            ),
            (ProductAdder::Rdna3, ..) => steps.add(
                #[inline(always)]
                |products, c| aligned::gfx11(products, c, accumulator),
            ),
            (ProductAdder::Rdna4, 8, _) => steps.add(
                #[inline(always)]
                |products, c| aligned::gfx12::<4, 8>(products, c, Accumulator::F32),
            ),
            (ProductAdder::Rdna4, _, Format::F32) => steps.add(
                #[inline(always)]
                |products, c| aligned::gfx12::<2, 4>(products, c, Accumulator::F32),
            ),
            (ProductAdder::Rdna4, ..) => steps.add(
                #[inline(always)]
                |products, c| aligned::gfx12::<2, 4>(products, c, accumulator),
            ),
            (_, 8, _) => steps.add(
                #[inline(always)]
                |products: [Product; 16], c| {
                    let even = from_fn(|at| products[2 * at]);
                    let odd = from_fn(|at| products[2 * at + 1]);
                    aligned::gfx942([even, odd], c)
                },
            ),
            _ => steps.add(
                #[inline(always)]
                |products, c| aligned::gfx942([products], c),
            ),
        }
        finish(wave, uop, op, sums);
        uop.next()
    }
}

struct Steps<'a> {
    op: &'a MatrixOp,
    layout: &'a MatrixLayout,
    operands: Operands<'a>,
    results: &'a mut [u32],
}

impl Steps<'_> {
    /// A step with fewer than `COUNT` products is filled up with zeros.
    #[inline(always)]
    fn add<const COUNT: usize>(&mut self, step: impl Fn([Product; COUNT], f32) -> f32) {
        let layout = self.layout;
        let formats = self.op.inputs.map(FloatFormat::of);
        let width = self.op.size().min(16);
        let length = if self.op.inputs[0] == Format::Xf32 { 4 } else { COUNT.min(layout.steps[0].len()) };
        let mut a = [Factor::ZERO; COUNT];
        let mut b = [[0; 16]; COUNT];
        for tile in &layout.tiles {
            for (row, result) in (0..).zip(tile.results.map(usize::from)) {
                let mut sums = [0; 16];
                sums[..width].copy_from_slice(&self.results[result..][..width]);
                for first in (0..layout.steps[0].len()).step_by(length) {
                    for index in 0..length.min(COUNT) {
                        let (left, right) = factors(&self.operands, layout, (tile, row), first + index);
                        a[index] = Factor::new(left, &formats[0]);
                        b[index].copy_from_slice(right);
                    }
                    for (column, sum) in sums.iter_mut().enumerate() {
                        let mut products = [Factor::ZERO.times(Factor::ZERO); COUNT];
                        for index in 0..COUNT {
                            let right = Factor::new(f32::from_bits(b[index][column]), &formats[1]);
                            products[index] = a[index].times(right);
                        }
                        *sum = step(products, f32::from_bits(*sum)).to_bits();
                    }
                }
                self.results[result..][..width].copy_from_slice(&sums[..width]);
            }
        }
    }
}

/// Whether a partial sum of an RDNA integer product with `clamp` may reach a limit.
#[inline(always)]
pub(super) fn may_saturate_on_the_way(wave: &Wave, uop: &Uop, op: &MatrixOp) -> bool {
    let instruction = &uop.site().instruction;
    let addend = &uop.src[0];
    let is_near_limit = |word: &u32| (*word as i32).unsigned_abs() > (1 << 31) - 1 - INTEGER_REACH;
    let is_rdna = matches!(instruction.target.product_adder(), ProductAdder::Rdna3 | ProductAdder::Rdna4);
    if !instruction.modifiers.clamp || !is_rdna || !addend.is_vector {
        return false;
    }
    let chunks = &wave.vectors[addend.at.into()..][..op.result_items() * wave.halves()];
    chunks.iter().flat_map(|chunk| &chunk.0).fold(false, |found, word| found | is_near_limit(word))
}

#[cold]
pub(super) fn saturating_integers(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let Some((op, layout)) = parts(uop) else { return uop.next() };
    let Workspace { inputs, sums, indices } = &mut **context.state.matrix.get_or_insert_default();
    let operands = Operands { inputs, indices: op.is_sparse.then_some(indices) };
    let lanes = wave.lanes();
    let is_rdna3 = uop.site().instruction.target.product_adder() == ProductAdder::Rdna3;
    let length = if is_rdna3 { 16 / op.inputs[0].bits() } else { layout.steps[0].len() / 2 };
    for tile in &layout.tiles {
        for (row, result) in (0..).zip(tile.results.map(usize::from)) {
            for (column, at) in (result..result + 16).enumerate() {
                let product = |k| {
                    let (a, b) = factors(&operands, layout, (tile, row), k);
                    (a * f32::from_bits(b[column])) as i32
                };
                let steps =
                    (0..layout.steps[0].len()).step_by(length).map(|first| (first..first + length).map(product).sum());
                sums[at] =
                    steps.fold(addend_word(wave, uop, at / lanes, at % lanes) as i32, i32::saturating_add) as u32;
            }
        }
    }
    for (register, row) in sums.chunks_exact(lanes).take(op.result_items()).enumerate() {
        wave.lanes_mut(uop.dst, register).copy_from_slice(row);
    }
    uop.next()
}
