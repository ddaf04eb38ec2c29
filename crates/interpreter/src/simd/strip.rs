//! A few neighbouring elements of a matrix's row, as the inner loops of a product hold them in host registers.

use wavetrap_semantics::value::Float;

/// The slices start at the strip's first word.
pub(crate) trait Strip: Copy {
    const COLUMNS: usize;
    /// From its first word to its last.
    const WORDS: usize = Self::COLUMNS;

    fn read(words: &[u32]) -> Self;
    /// The first element, in every column.
    fn repeated(words: &[u32]) -> Self;
    fn write(self, words: &mut [u32]);
    /// Floats take one FMA. An integer factor is a pair of 16-bit values, and both products are added.
    fn add_product(self, a: Self, b: Self) -> Self;

    #[inline(always)]
    fn zero() -> Self {
        Self::repeated(&[0; 65])
    }

    /// A strip that has a NaN if either of the two has one.
    #[inline(always)]
    fn with_nans_of(self, _other: Self) -> Self {
        self
    }

    #[inline(always)]
    fn has_nan(self) -> bool {
        false
    }
}

/// Only wave64 has products of f64, so a high word is always 64 words after its low one.
const fn distance_to_high_word<T>() -> usize {
    64 * (size_of::<T>() / 4 - 1)
}

#[derive(Clone, Copy)]
pub(crate) struct Floats<T, const COLUMNS: usize>([T; COLUMNS]);

impl<T: Float, const COLUMNS: usize> Strip for Floats<T, COLUMNS> {
    const COLUMNS: usize = COLUMNS;
    const WORDS: usize = distance_to_high_word::<T>() + COLUMNS;

    #[inline(always)]
    fn read(words: &[u32]) -> Self {
        let low = &words[..COLUMNS];
        let high = &words[distance_to_high_word::<T>()..][..COLUMNS];
        let mut values = [T::INVALID; COLUMNS];
        for column in 0..COLUMNS {
            values[column] = T::from_wide_bits(u64::from(high[column]) << 32 | u64::from(low[column]));
        }
        Floats(values)
    }

    #[inline(always)]
    fn repeated(words: &[u32]) -> Self {
        Floats([Floats::<T, 1>::read(words).0[0]; COLUMNS])
    }

    #[inline(always)]
    fn write(self, words: &mut [u32]) {
        for word in 0..size_of::<T>() / 4 {
            for (into, value) in words[64 * word..][..COLUMNS].iter_mut().zip(self.0) {
                *into = (value.wide_bits() >> (32 * word)) as u32;
            }
        }
    }

    #[inline(always)]
    fn add_product(mut self, a: Self, b: Self) -> Self {
        for column in 0..COLUMNS {
            self.0[column] = a.0[column].mul_add(b.0[column], self.0[column]);
        }
        self
    }

    #[inline(always)]
    fn with_nans_of(mut self, other: Self) -> Self {
        for column in 0..COLUMNS {
            self.0[column] = self.0[column] + other.0[column];
        }
        self
    }

    #[inline(always)]
    fn has_nan(self) -> bool {
        self.0.iter().fold(false, |found, value| found | value.is_nan())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Integers<const COLUMNS: usize>([u32; COLUMNS]);

/// Of two pairs of signed 16-bit values.
#[inline(always)]
pub(crate) fn pair_product(a: u32, b: u32) -> i32 {
    let product = |shift: u32| i32::from((a >> shift) as i16) * i32::from((b >> shift) as i16);
    product(0).wrapping_add(product(16))
}

impl<const COLUMNS: usize> Strip for Integers<COLUMNS> {
    const COLUMNS: usize = COLUMNS;

    #[inline(always)]
    fn read(words: &[u32]) -> Self {
        let mut values = [0; COLUMNS];
        values.copy_from_slice(&words[..COLUMNS]);
        Integers(values)
    }

    #[inline(always)]
    fn repeated(words: &[u32]) -> Self {
        Integers([words[0]; COLUMNS])
    }

    #[inline(always)]
    fn write(self, words: &mut [u32]) {
        words[..COLUMNS].copy_from_slice(&self.0);
    }

    #[inline(always)]
    fn add_product(mut self, a: Self, b: Self) -> Self {
        for column in 0..COLUMNS {
            self.0[column] = self.0[column].wrapping_add_signed(pair_product(a.0[column], b.0[column]));
        }
        self
    }
}

/// The methods of [`Strip`] that only move words, for a tuple struct that holds one host vector.
#[cfg(target_arch = "x86_64")]
macro_rules! vector_moves {
    ($columns:literal) => {
        const COLUMNS: usize = $columns;

        #[inline(always)]
        fn read(words: &[u32]) -> Self {
            // SAFETY: the slice is as long as the vector, which is plain bits.
            Self(unsafe { std::ptr::read_unaligned(words[..$columns].as_ptr().cast()) })
        }

        #[inline(always)]
        fn write(self, words: &mut [u32]) {
            // SAFETY: as in `read`.
            unsafe { std::ptr::write_unaligned(words[..$columns].as_mut_ptr().cast(), self.0) }
        }
    };
}
#[cfg(target_arch = "x86_64")]
pub(super) use vector_moves;
