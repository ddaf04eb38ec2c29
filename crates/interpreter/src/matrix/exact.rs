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

use super::{parts, sums, tiles};
use crate::code::{Context, MatrixLayout, Next, Uop, Workspace};
use crate::simd::strip::pair_product;
use crate::simd::{Routine, Simd};

/// No product of two items is larger.
const LARGEST_PRODUCT: u32 = 2 << 16;

pub(super) struct Floats;

impl Routine for Floats {
    #[inline(always)]
    fn run<S: Simd>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
        let Some((op, layout)) = parts(uop) else { return uop.next() };
        let Workspace { inputs, sums, indices } = Workspace::of(&mut context.state.matrix);
        let accumulator = Accumulator { format: op.result, saturates_f16: Mode(wave.mode).saturates_f16() };
        let product = tiles::Product::of(op, layout, inputs, indices);
        let mut steps = Steps { op, product, results: sums::words(wave, uop, op, sums) };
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
        uop.next()
    }
}

struct Steps<'a> {
    op: &'a MatrixOp,
    product: tiles::Product<'a>,
    results: &'a mut [u32],
}

impl Steps<'_> {
    /// A step with fewer than `COUNT` products is filled up with zeros.
    #[inline(always)]
    fn add<const COUNT: usize>(&mut self, step: impl Fn([Product; COUNT], f32) -> f32) {
        let layout = self.product.layout;
        let formats = self.op.inputs.map(FloatFormat::of);
        let width = self.op.size().min(16);
        let length = if self.op.inputs[0] == Format::Xf32 { 4 } else { COUNT.min(layout.steps[0].len()) };
        let mut a = [Factor::ZERO; COUNT];
        let mut b = [[0; 16]; COUNT];
        for (line, &row) in layout.results.iter().enumerate() {
            for first_column in (0..self.op.size()).step_by(16) {
                let result = usize::from(row) + first_column;
                let mut sums = [0; 16];
                sums[..width].copy_from_slice(&self.results[result..][..width]);
                for first in (0..layout.steps[0].len()).step_by(length) {
                    for index in 0..length.min(COUNT) {
                        let (left, right) = self.product.factors(line, first + index);
                        a[index] = Factor::new(f32::from_bits(left[0]), &formats[0]);
                        b[index].copy_from_slice(&right[first_column..][..16]);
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

/// Whether a sum of integers may reach a limit on its way.
#[inline(always)]
pub(super) fn may_saturate(layout: &MatrixLayout, sums: &[u32]) -> bool {
    let largest = sums.iter().fold(0, |largest, &sum| (sum as i32).unsigned_abs().max(largest));
    largest > i32::MAX as u32 - layout.steps[0].len() as u32 * LARGEST_PRODUCT
}

#[cold]
pub(super) fn add_saturating(uop: &Uop, op: &MatrixOp, product: &tiles::Product, sums: &mut [u32]) {
    let depth = product.layout.steps[0].len();
    // In items, which on gfx11 are always pairs.
    let length = match uop.site().instruction.target.product_adder() {
        ProductAdder::Rdna3 => 8 / op.inputs[0].bits(),
        ProductAdder::Rdna4 => depth / 2,
        _ => depth,
    };
    for (line, &row) in product.layout.results.iter().enumerate() {
        for (column, sum) in sums[row.into()..][..op.size()].iter_mut().enumerate() {
            let term = |k| {
                let (a, b) = product.factors(line, k);
                pair_product(a[0], b[column])
            };
            let steps = (0..depth).step_by(length).map(|first| (first..first + length).map(term).sum());
            *sum = steps.fold(*sum as i32, i32::saturating_add) as u32;
        }
    }
}
