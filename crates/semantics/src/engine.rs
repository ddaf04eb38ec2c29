//! What an engine must offer for instructions to be translated into its own form.

use wavetrap_isa::op::Type;
use wavetrap_isa::{Instruction, Operand, Special, Sreg};

use crate::operation::Operation;
use crate::places::{ODD_OPERAND, Places, Row, Source, Translated, hidden};
use crate::value::{Lane, Pair, Value, Word};

/// One function, applied to places. A source that is not given reads as zero.
pub struct Step<Function> {
    pub function: Function,
    pub sources: [Source; 4],
    /// For a vector function's value.
    pub dst: Row,
    /// For a vector function's flags, or a scalar function's value. A scalar function's flag goes to SCC.
    pub scalar_dst: u8,
    pub inverts_flag: bool,
}

/// The first five functions turn an operation into the engine's form of it, which a step then names.
pub trait Engine: Sized {
    type Value: Value;
    type Function: Copy;

    /// A common vector operation.
    fn generic<F: Operation<Self::Value, S>, S>(operation: F) -> Self::Function;

    /// A costly vector operation, `whole`, that gives the same as `usual` unless `is_unusual` holds for a lane.
    fn usually<Usual: Operation<Self::Value, A>, A, Test: Operation<Self::Value, B>, B, Whole, C>(
        usual: Usual,
        is_unusual: Test,
        whole: Whole,
    ) -> Self::Function
    where
        Whole: Operation<Self::Value, C>;

    /// A vector operation on Rust's numbers. With `IS_FREQUENT`, it is worth compiling for the host's vector units.
    fn concrete<const IS_FREQUENT: bool, F: Operation<Lane, S>, S>(operation: F) -> Self::Function;

    fn scalar<F: Operation<Self::Value, S>, S>(operation: F) -> Self::Function;

    fn concrete_scalar<F: Operation<Lane, S>, S>(operation: F) -> Self::Function;

    /// The instruction that is being translated.
    fn instruction(&self) -> &Instruction;

    fn places(&mut self) -> &mut Places;

    /// Takes the next step, which a vector function applies to the lanes of [`Places::exec`].
    fn push(&mut self, step: Step<Self::Function>);

    /// The first source as DPP routes it. This narrows [`Places::exec`] to the lanes that DPP lets write.
    fn route_by_dpp(&mut self, source: Source, words: u16) -> Translated<Source>;

    /// In the indexing mode of gfx8 and gfx9, M0 may be added to the number of any vector operand.
    fn read_indexed(&mut self, source: Source, operand: usize, words: u16) -> Translated<Source>;

    fn write_indexed(&mut self, value: Row, dst: Row, words: u16) -> Translated;

    fn read_lane_zero(&mut self, value: Row, dst: u8) -> Translated;

    /// A step whose flags, if any, are dropped.
    fn write(&mut self, function: Self::Function, sources: &[Source], dst: Row) {
        self.push(Step { function, sources: filled(sources), dst, scalar_dst: hidden::SINK, inverts_flag: false });
    }

    fn write_scalar(&mut self, function: Self::Function, sources: &[Source], scalar_dst: u8) {
        let dst = self.places().no_row();
        self.push(Step { function, sources: filled(sources), dst, scalar_dst, inverts_flag: false });
    }

    /// A step into `words` new temporary registers, which it gives as a source.
    fn compute(&mut self, function: Self::Function, sources: &[Source], words: u16) -> Translated<Source> {
        let row = self.places().temporary(words)?;
        self.write(function, sources, row);
        Ok(Source::vector(row))
    }

    fn compute_scalar(&mut self, function: Self::Function, sources: &[Source]) -> Translated<Source> {
        let at = self.places().temporary_pair()?;
        self.write_scalar(function, sources, at);
        Ok(Source::scalar(at))
    }

    /// Calls `steps`, and frees the vector temporaries that it took.
    fn scoped<T>(&mut self, steps: impl FnOnce(&mut Self) -> T) -> T {
        let free_rows = self.places().free_rows.clone();
        let result = steps(self);
        self.places().free_rows = free_rows;
        result
    }

    /// An operand that is read as `ty`, before any modifier. A 16-bit value is in the low half.
    fn source(&mut self, operand: Operand, ty: Type) -> Translated<Source> {
        let mask = match operand {
            Operand::Special(Special::Vccz) => Sreg::VCC,
            Operand::Special(Special::Execz) => Sreg::EXEC,
            _ => return self.places().source(operand, ty),
        };
        let high = if self.places().file.halves == 2 { Source::scalar(mask.0 + 1) } else { Source::ZERO };
        let is_empty = Self::scalar(|low: Word<Self::Value>, high: Word<Self::Value>| Pair {
            low: (low | high).is_zero().to_word(),
            high: Word::of(0),
        });
        self.compute_scalar(is_empty, &[Source::scalar(mask.0), high])
    }

    /// As [`Self::source`], where a vector register makes no sense.
    fn scalar_source(&mut self, operand: Operand, ty: Type) -> Translated<Source> {
        let source = self.source(operand, ty)?;
        if source.is_vector { Err(ODD_OPERAND) } else { Ok(source) }
    }
}

pub fn filled(sources: &[Source]) -> [Source; 4] {
    std::array::from_fn(|index| sources.get(index).copied().unwrap_or(Source::ZERO))
}

/// The function of a rare vector operation, for the engine `E` in scope.
macro_rules! plain {
    ($operation:expr) => {
        E::concrete::<false, _, _>($operation)
    };
}

/// These three are the engine's functions, with the closures marked so that they are inlined into loops over lanes.
macro_rules! generic {
    ($operation:expr) => {
        E::generic(
            #[inline(always)]
            $operation,
        )
    };
}

macro_rules! usually {
    ($($operation:expr),*) => {
        E::usually($(#[inline(always)] $operation),*)
    };
}

macro_rules! vectorised {
    ($operation:expr) => {
        E::concrete::<true, _, _>(
            #[inline(always)]
            $operation,
        )
    };
}

pub(crate) use {generic, plain, usually, vectorised};
