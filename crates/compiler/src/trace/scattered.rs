//! Loads and stores whose addresses have no pattern.
//!
//! Each lane's offset is computed from the start of LDS, or of the allocation that the instruction used last. A guard
//! shows that it lies inside in every active lane. The others get the first element.

use std::mem::offset_of;

use wavetrap_isa::op::{Action, MemoryOp, Space as Form, Type};
use wavetrap_machine::Extent;
use wavetrap_semantics::buffer;
use wavetrap_semantics::value::{Pair, Word};

use super::memory::Located;
use super::steps::Steps;
use super::{LONGEST_GUARD, Obstacle, Tracer};
use crate::graph::{Op, Traced};
use crate::request::Assumption;
use crate::segment::Offsets;

/// Of a larger allocation, only so much is reached.
const MOST_BYTES: u32 = 1 << 31;

impl<'g> Tracer<'_, 'g> {
    pub(super) fn scattered(
        &mut self,
        op: &MemoryOp,
        steps: &mut Steps<'_, 'g>,
        immediate: i32,
    ) -> Result<Located<'g>, Obstacle> {
        if self.registers.has_late_exec() {
            return Err(Obstacle::Segment);
        }
        let vector = self.vector_address(op, steps)?;
        let (base, size, offsets) = if op.space == Form::Lds {
            let size = self.registers.word(self.registers.add(Op::LdsBytes, &[]));
            (Pair::of(0), size, Pair { low: vector.low + immediate as u32, high: Word::of(0) })
        } else {
            let is_store = op.action == Action::Store;
            let start =
                self.of_extent(if is_store { offset_of!(Extent, writable_start) } else { offset_of!(Extent, start) });
            let size = self.of_extent(offset_of!(Extent, end)).minus(start);
            let size = (size.high.is_zero() & !size.low.is_above(MOST_BYTES)).select(size.low, Word::of(MOST_BYTES));
            let scalar = self.scalar_address(op, steps, vector.low, immediate)?;
            (start, size, vector.plus(scalar.minus(start)).0)
        };
        // The test of the region shows that one element fits.
        let is_inside = offsets.high.is_zero() & !offsets.low.is_above(size - u32::from(op.bytes));
        let holds = is_inside | !self.registers.exec()?;
        self.registers.short_slice(holds.0, LONGEST_GUARD)?;
        self.guard(holds, Assumption::Addresses);
        let offsets = self.registers.exec()?.select(offsets.low, Word::of(0));
        Ok(Located { base, offset: 0, offsets: Offsets::Computed(self.registers.id(offsets.0)), span: 0 })
    }

    /// The field at `offset` of the current line's extent.
    fn of_extent(&self, offset: usize) -> Pair<Traced<'g>> {
        let word = |offset: usize| Op::Extent { line: self.at as u16, offset: offset as u8 };
        let [low, high] = [offset, offset + 4].map(|offset| self.registers.word(self.registers.add(word(offset), &[])));
        Pair { low, high }
    }

    /// The part of a global address that all lanes share. A buffer must have a record for each of `vector`.
    fn scalar_address(
        &mut self,
        op: &MemoryOp,
        steps: &mut Steps<'_, 'g>,
        vector: Word<Traced<'g>>,
        immediate: i32,
    ) -> Result<Pair<Traced<'g>>, Obstacle> {
        let instruction = steps.instruction;
        let addressing = &instruction.addressing;
        let scalar = self.early_pair(steps, addressing.base, Type::U64)?;
        let immediate = Pair::of(i64::from(immediate) as u64);
        if op.space != Form::Buffer {
            return Ok(scalar.plus(immediate).0);
        }
        let rest = self.early_pair(steps, addressing.base.part(2), Type::U64)?;
        let skipped = self.early_pair(steps, addressing.scalar_offset, Type::U32)?.plus(immediate).0;
        let buffer = buffer::extent(instruction.target, scalar, rest);
        let last = Pair { low: buffer.records, high: Word::of(0) }.minus(skipped.plus(Pair::of(op.bytes.into())).0);
        self.guard(buffer.is_raw & last.high.is_zero() & skipped.high.is_zero(), Assumption::Addresses);
        self.guard(!vector.is_above(last.low) | !self.registers.exec()?, Assumption::Addresses);
        Ok(buffer.base.plus(skipped).0)
    }
}
