//! The inner loops. A tile of 4 by 16 sums is eight AVX2 registers, so each step is two loads, four broadcasts and
//! eight independent FMAs.

use wavetrap_semantics::value::Float;

use crate::code::{Items, MAX_ITEMS, MatrixLayout};

/// Only wave64 has products of f64, so a high word is always 64 words after its low one.
#[inline(always)]
fn read<T: Float, const WIDTH: usize>(words: &[u32], at: usize) -> [T; WIDTH] {
    let low = &words[at..at + WIDTH];
    let high = &words[at + 64 * (size_of::<T>() / 4 - 1)..][..WIDTH];
    let mut values = [T::INVALID; WIDTH];
    for column in 0..WIDTH {
        values[column] = T::from_wide_bits(u64::from(high[column]) << 32 | u64::from(low[column]));
    }
    values
}

/// Which NaN a sum ends in depends on how it was compiled, so all become one.
#[inline(always)]
fn write<T: Float, const WIDTH: usize>(words: &mut [u32], at: usize, values: &[T; WIDTH]) {
    for word in 0..size_of::<T>() / 4 {
        let words = &mut words[at + 64 * word..][..WIDTH];
        for column in 0..WIDTH {
            let value = if values[column].is_nan() { T::INVALID } else { values[column] };
            words[column] = (value.wide_bits() >> (32 * word)) as u32;
        }
    }
}

/// The mask changes no offset, and tells the compiler that it is in range.
#[inline(always)]
pub(super) fn within(first: u16, step: u16) -> usize {
    (usize::from(first) + usize::from(step)) % (MAX_ITEMS * 64)
}

#[inline(always)]
fn add_products<T: Float, const WIDTH: usize>(sums: &mut [T; WIDTH], a: T, b: &[T; WIDTH]) {
    for column in 0..WIDTH {
        sums[column] = a.mul_add(b[column], sums[column]);
    }
}

#[inline(always)]
pub(super) fn dense<T: Float, const WIDTH: usize>(layout: &MatrixLayout, [a, b]: &[Items; 2], results: &mut [u32]) {
    for tile in &layout.tiles {
        let [first, second, third, fourth] = tile.results.map(usize::from);
        let mut sums: [[T; WIDTH]; 4] =
            [read(results, first), read(results, second), read(results, third), read(results, fourth)];
        for (&a_step, &b_step) in layout.steps[0].iter().zip(&layout.steps[1]) {
            let a = read::<T, 4>(a, within(tile.a, a_step));
            let b = read(b, within(tile.b, b_step));
            add_products(&mut sums[0], a[0], &b);
            add_products(&mut sums[1], a[1], &b);
            add_products(&mut sums[2], a[2], &b);
            add_products(&mut sums[3], a[3], &b);
        }
        write(results, first, &sums[0]);
        write(results, second, &sums[1]);
        write(results, third, &sums[2]);
        write(results, fourth, &sums[3]);
    }
}

/// The `k`-th stored element of a sparse row, which is `at` that offset in A, chooses one of four rows of B.
#[inline(always)]
pub(super) fn chosen_row(indices: &[u32; 64], at: usize, k: usize) -> usize {
    k / 2 * 4 + (indices[at % 64] >> (at / 64 * 2 % 32) & 3) as usize
}

#[inline(always)]
pub(super) fn sparse(layout: &MatrixLayout, [a, b]: &[Items; 2], indices: &[u32; 64], results: &mut [u32]) {
    for tile in &layout.tiles {
        for (row, result) in (0..).zip(tile.results.map(usize::from)) {
            let mut sums: [f32; 16] = read(results, result);
            for (k, &step) in layout.steps[0].iter().enumerate() {
                let at = within(tile.a + row, step);
                let chosen = chosen_row(indices, at, k);
                add_products(&mut sums, f32::from_bits(a[at]), &read(b, within(tile.b, layout.steps[1][chosen])));
            }
            write(results, result, &sums);
        }
    }
}
