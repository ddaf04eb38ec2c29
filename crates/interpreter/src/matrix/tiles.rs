//! The inner loops. A tile's sums stay in host registers, so each step along K is a load for each of its strips
//! across, a broadcast for each of its rows, and independent multiplications.

use wavetrap_isa::op::MatrixOp;

use crate::code::{Items, MAX_ITEMS, MatrixLayout, SLOTS, Slot};
use crate::simd::strip::Strip;

/// The widened operands of one instruction.
pub(super) struct Product<'a> {
    pub layout: &'a MatrixLayout,
    inputs: [&'a Items; 2],
    /// If it is sparse.
    pub indices: Option<&'a [u32; 64]>,
}

/// The remainder changes no offset, and tells the compiler that it is in range.
#[inline(always)]
fn within(first: usize, step: u16) -> usize {
    (first + usize::from(step)) % (MAX_ITEMS * 64)
}

impl<'a> Product<'a> {
    #[inline(always)]
    pub fn of(op: &MatrixOp, layout: &'a MatrixLayout, [a, b]: &'a [[Slot; SLOTS]; 2], indices: &'a [u32; 64]) -> Self {
        let inputs = [&a[layout.slots[0] % SLOTS].items, &b[layout.slots[1] % SLOTS].items];
        Product { layout, inputs, indices: op.is_sparse.then_some(indices) }
    }

    /// The words that start with the `k`-th item of a line of A, and those of the row of B that it multiplies.
    #[inline(always)]
    pub fn factors(&self, line: usize, k: usize) -> (&[u32], &[u32]) {
        let at = within(line, self.layout.steps[0][k]);
        // Each stored element of a sparse row chooses one of four rows of B.
        let chosen = self.indices.map_or(k, |indices| {
            k / 2 * 4 + (indices[(at + at / (16 * 64) * 32) % 64] >> (at / 64 * 2 % 32) & 3) as usize
        });
        (&self.inputs[0][at..], &self.inputs[1][within(self.first_of_block(line), self.layout.steps[1][chosen])..])
    }

    #[inline(always)]
    fn first_of_block(&self, line: usize) -> usize {
        line & !(self.layout.size - 1)
    }

    /// In tiles of `ROWS` by `ACROSS` strips. Gives whether a sum may be a NaN.
    #[inline(always)]
    pub fn add_dense<S: Strip, const ROWS: usize, const ACROSS: usize>(&self, sums: &mut [u32]) -> bool {
        let layout = self.layout;
        assert!(layout.size.is_multiple_of(ACROSS * S::COLUMNS));
        assert!(layout.last_result + layout.size - S::COLUMNS + S::WORDS <= sums.len());
        let mut nans = S::zero();
        for (tile, rows) in layout.results.as_chunks::<ROWS>().0.iter().enumerate() {
            let mut column = 0;
            while column < layout.size {
                // SAFETY: by the assertions, every strip of every row lies in `sums`.
                nans = nans.with_nans_of(unsafe { self.add_tile::<S, ROWS, ACROSS>(tile * ROWS, rows, column, sums) });
                column += ACROSS * S::COLUMNS;
            }
        }
        nans.has_nan()
    }

    /// Gives a strip with the NaNs of all its sums. A test of each strip's bounds would take a third of the time.
    ///
    /// # Safety
    /// The tile's strips must lie in `sums`.
    #[inline(always)]
    unsafe fn add_tile<S: Strip, const ROWS: usize, const ACROSS: usize>(
        &self,
        line: usize,
        rows: &[u16; ROWS],
        column: usize,
        sums: &mut [u32],
    ) -> S {
        let place = |row: usize, strip: usize| {
            let first = usize::from(rows[row]) + column + strip * S::COLUMNS;
            first..first + S::WORDS
        };
        let mut tile = [[S::zero(); ACROSS]; ROWS];
        for (row, strips) in tile.iter_mut().enumerate() {
            for (strip, sum) in strips.iter_mut().enumerate() {
                // SAFETY: the caller vouches for it.
                *sum = S::read(unsafe { sums.get_unchecked(place(row, strip)) });
            }
        }
        let first_column = self.first_of_block(line) + column;
        for (&a_step, &b_step) in self.layout.steps[0].iter().zip(&self.layout.steps[1]) {
            let a = &self.inputs[0][within(line, a_step)..];
            let b = &self.inputs[1][within(first_column, b_step)..];
            for (row, strips) in tile.iter_mut().enumerate() {
                for (strip, sum) in strips.iter_mut().enumerate() {
                    *sum = sum.add_product(S::repeated(&a[row..]), S::read(&b[strip * S::COLUMNS..]));
                }
            }
        }
        // Four short chains of additions end sooner than one long one.
        let mut nans = [tile[0][0]; 4];
        for (row, strips) in tile.iter().enumerate() {
            for (strip, &sum) in strips.iter().enumerate() {
                // SAFETY: the caller vouches for it.
                sum.write(unsafe { sums.get_unchecked_mut(place(row, strip)) });
                nans[row % 4] = if row < 4 && strip == 0 { sum } else { nans[row % 4].with_nans_of(sum) };
            }
        }
        nans[0].with_nans_of(nans[1]).with_nans_of(nans[2].with_nans_of(nans[3]))
    }

    /// Rows choose different rows of B, so they share no loads.
    #[inline(always)]
    pub fn add_sparse<S: Strip>(&self, sums: &mut [u32]) -> bool {
        let mut has_nan = false;
        for (line, &row) in self.layout.results.iter().enumerate() {
            for column in (0..self.layout.size).step_by(16) {
                let sums = &mut sums[usize::from(row) + column..];
                // Sixteen columns are one strip or two.
                let last = 16 - S::COLUMNS;
                let mut strips = [S::read(sums), S::read(&sums[last..])];
                for k in 0..self.layout.steps[0].len() {
                    let (a, b) = self.factors(line, k);
                    strips[0] = strips[0].add_product(S::repeated(a), S::read(&b[column..]));
                    strips[1] = strips[1].add_product(S::repeated(a), S::read(&b[column + last..]));
                }
                strips[0].write(sums);
                strips[1].write(&mut sums[last..]);
                has_nan |= strips[0].with_nans_of(strips[1]).has_nan();
            }
        }
        has_nan
    }
}
