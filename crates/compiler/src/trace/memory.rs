//! Loads and stores whose addresses are one scalar base plus a known pattern.
//!
//! The base comes from computing the first active lane's address on the scalar unit. A guard then shows that every
//! active lane agrees with the pattern, and the access itself needs only the base. `scattered` has the others.

use wavetrap_isa::op::{Action, Half, MemoryOp, Space as Form, Type};
use wavetrap_isa::{Instruction, Operand};
use wavetrap_semantics::buffer;
use wavetrap_semantics::engine::Engine;
use wavetrap_semantics::places::Source;
use wavetrap_semantics::value::{Flag, Pair, Word};

use super::steps::Steps;
use super::{LONGEST_GUARD, Obstacle, Tracer};
use crate::code::MOST_OFFERED_REGIONS;
use crate::graph::{Id, Op, Table, Traced};
use crate::pattern::{Addresses, Pattern};
use crate::request::{Assumption, Line};
use crate::segment::{Offsets, Region, Space, Transfer};

pub(super) fn is_candidate(instruction: &Instruction, op: &MemoryOp) -> bool {
    let addressing = &instruction.addressing;
    let is_plain = !(op.to_lds || op.adds_lane || op.counts_lane_bytes || addressing.tfe || addressing.idxen);
    let has_form = match op.space {
        Form::Scalar => op.action == Action::Load && op.bytes >= 4,
        Form::Lds => !instruction.target.has_lds_limit_in_m0(),
        Form::Flat | Form::Global | Form::Buffer => true,
        Form::Scratch | Form::ScalarBuffer | Form::Image => false,
    };
    let is_simple_load = op.action == Action::Load && !op.may_poll(instruction);
    is_plain && has_form && (is_simple_load || op.action == Action::Store)
}

/// One address of an access: each lane's is the sum of these three.
pub(super) struct Located<'g> {
    pub base: Pair<Traced<'g>>,
    pub offset: i32,
    pub offsets: Offsets,
    /// The highest of the offsets whose bounds are yet to be tested.
    pub span: u32,
}

impl<'g> Tracer<'_, 'g> {
    pub(super) fn access(&mut self, line: &Line, op: &MemoryOp, steps: &mut Steps<'_, 'g>) -> Result<(), Obstacle> {
        let addresses = line.addresses.as_ref().ok_or(Obstacle::Run)?;
        let space = if op.space == Form::Lds { Space::Lds } else { Space::Global };
        let segment = &self.segment;
        let follows_store = segment.stores.iter().any(|(store, _)| segment.regions[store.region].space == space);
        let is_full = self.request.makes_offers && segment.regions.len() == MOST_OFFERED_REGIONS;
        if op.action == Action::Load && follows_store || is_full {
            return Err(Obstacle::Segment);
        } else if op.is_scalar() {
            return self.scalar_load(op, steps);
        }
        let instruction = steps.instruction;
        let immediates = &op.offsets(instruction)[..op.parts()];
        let located: Vec<_> = match addresses {
            Addresses::Pattern(pattern) => {
                let number = self.number_of(pattern);
                let base = self.base_of(op, steps, pattern, number)?;
                let offsets = Offsets::Pattern(number);
                immediates.iter().map(|&offset| Located { base, offset, offsets, span: pattern.span() }).collect()
            }
            Addresses::Scattered => {
                immediates.iter().map(|&immediate| self.scattered(op, steps, immediate)).collect::<Result<_, _>>()?
            }
        };
        let dwords = op.dwords() as u16;
        let mut stored = Vec::new();
        for part in (0..op.parts()).filter(|_| op.action == Action::Store) {
            let data = Source::vector(steps.places.row(instruction.src[part], dwords)?);
            let shift = if op.half == Some(Half::High) { 16 } else { 0 };
            let word = |register| Ok(self.registers.id((self.registers.source_word(data, register)? >> shift).0));
            stored.push((0..dwords).map(word).collect::<Result<Vec<_>, Obstacle>>()?);
        }
        if op.action == Action::Load {
            let first = steps.places.row(instruction.dst, dwords * op.parts() as u16)?;
            for register in 0..dwords * op.parts() as u16 {
                let index = self.segment.loads.len() as u16 + register / dwords;
                let loaded = self.registers.add(Op::Load { index, word: (register % dwords) as u8 }, &[]);
                self.place(op, Source::vector(steps.places.after(first, register)), loaded)?;
            }
        }

        // Nothing fails from here on.
        let mut stored = stored.into_iter();
        for (part, Located { base, offset, offsets, span }) in located.into_iter().enumerate() {
            let region = self.reach(space, base, offset, span + u32::from(op.bytes), op.action);
            let transfer = Transfer { region, offset, offsets, bytes: op.bytes, exec: self.registers.exec_words() };
            match stored.next() {
                Some(words) => self.segment.stores.push((transfer, words)),
                None => {
                    self.plan_load(op, part, region, offset, addresses);
                    self.segment.loads.push(transfer);
                }
            }
        }
        Ok(())
    }

    fn number_of(&mut self, pattern: &Pattern) -> usize {
        self.patterns.iter().position(|known| known == pattern).unwrap_or_else(|| {
            self.patterns.push(pattern.clone());
            self.patterns.len() - 1
        })
    }

    /// The low and the high word of an access's vector address.
    pub(super) fn vector_address(
        &self,
        op: &MemoryOp,
        steps: &mut Steps<'_, 'g>,
    ) -> Result<Pair<Traced<'g>>, Obstacle> {
        let addressing = &steps.instruction.addressing;
        let is_wide = matches!(op.space, Form::Flat | Form::Global) && addressing.base == Operand::None;
        let has_vector = op.space != Form::Buffer || addressing.offen;
        let vector = if has_vector { addressing.vector } else { Operand::None };
        let vector = steps.source(vector, if is_wide { Type::U64 } else { Type::U32 })?;
        if op.has_signed_offsets(steps.instruction) {
            let unit = Word::of(op.offset_unit(steps.instruction)).signed();
            return Ok(Pair::product(self.registers.source_word(vector, 0)?.signed(), unit));
        }
        let high = if is_wide { self.registers.source_word(vector, 1)? } else { Word::of(0) };
        Ok(Pair { low: self.registers.source_word(vector, 0)?, high })
    }

    /// Extends a loaded byte or short by its sign, and merges it with its register where it fills half of that.
    fn place(&mut self, op: &MemoryOp, dst: Source, loaded: Id) -> Result<(), Obstacle> {
        let mut value = self.registers.word(loaded);
        if op.signed && op.bytes < 4 {
            value = value.signed().extended_from(8 * u32::from(op.bytes)).unsigned();
        }
        let rest = self.registers.source_word(if op.clears_other_half { Source::ZERO } else { dst }, 0)?;
        value = match op.half {
            Some(Half::Low) => value & 0xffff | rest & 0xffff_0000,
            Some(Half::High) => value << 16 | rest & 0xffff,
            None => value,
        };
        self.registers.set_row(dst.at, value.0, self.registers.exec()?)
    }

    /// A scalar operand of an address.
    pub(super) fn early_pair(
        &self,
        steps: &mut Steps<'_, 'g>,
        operand: Operand,
        ty: Type,
    ) -> Result<Pair<Traced<'g>>, Obstacle> {
        let source = steps.scalar_source(operand, ty)?;
        if !steps.steps.is_empty() {
            return Err(Obstacle::Run);
        }
        let low = self.registers.source_word(source, 0)?;
        let high = if ty == Type::U64 { self.registers.source_word(source, 1)? } else { Word::of(0) };
        let is_late = [low, high].iter().any(|word| self.registers.node(self.registers.id(word.0)).is_late);
        if is_late { Err(Obstacle::Segment) } else { Ok(Pair { low, high }) }
    }

    /// The address from which the pattern counts, before the instruction's own offset. Adds the guards for it.
    fn base_of(
        &mut self,
        op: &MemoryOp,
        steps: &mut Steps<'_, 'g>,
        pattern: &Pattern,
        number: usize,
    ) -> Result<Pair<Traced<'g>>, Obstacle> {
        let instruction = steps.instruction;
        let addressing = &instruction.addressing;
        let Pair { low: mut from_pattern, high: highs } = self.vector_address(op, steps)?;
        let scalar = self.early_pair(steps, addressing.base, Type::U64)?;

        let registers = &self.registers;
        let lane = registers.first_active_lane();
        let mut low = registers.in_lane(from_pattern, lane, LONGEST_GUARD)?;
        if pattern.span() != 0 {
            let table = registers.word(registers.add(Op::Lanes(Table::Pattern(number as u16)), &[]));
            let is_first_lane = registers.id(lane.0) == registers.id(Word::of(0).0);
            low = low - if is_first_lane { Word::of(pattern.0[0]) } else { registers.in_lane(table, lane, 1)? };
            from_pattern = from_pattern - table;
        }
        let high = registers.in_lane(highs, lane, LONGEST_GUARD)?;
        self.guard(from_pattern.equals(low) & highs.equals(high) | !registers.exec()?, Assumption::Addresses);
        if op.space == Form::Lds {
            return Ok(Pair { low, high });
        }

        // No lane's low word wraps round.
        self.guard(!low.is_above(u32::MAX - pattern.span()), Assumption::Addresses);
        if op.space != Form::Buffer {
            return Ok(scalar.plus(Pair { low, high }).0);
        }
        let rest = self.early_pair(steps, addressing.base.part(2), Type::U64)?;
        let skipped = self.early_pair(steps, addressing.scalar_offset, Type::U32)?;
        let start = Pair { low, high }.plus(skipped).0;
        let reach = u64::try_from(addressing.offset).map_err(|_| Obstacle::Run)? + u64::from(pattern.span());
        let end = start.plus(Pair::of(reach + u64::from(op.bytes))).0;
        let buffer = buffer::extent(instruction.target, scalar, rest);
        let is_inside: Flag<_> = end.high.is_zero() & !end.low.is_above(buffer.records);
        self.guard(buffer.is_raw & is_inside, Assumption::Addresses);
        Ok(buffer.base.plus(start).0)
    }

    fn scalar_load(&mut self, op: &MemoryOp, steps: &mut Steps<'_, 'g>) -> Result<(), Obstacle> {
        let instruction = steps.instruction;
        let addressing = &instruction.addressing;
        if addressing.offset % 4 != 0 || addressing.scales_offset {
            return Err(Obstacle::Run);
        }
        let base = self.early_pair(steps, addressing.base, Type::U64)?;
        let base = base.plus(self.early_pair(steps, addressing.scalar_offset, Type::U32)?).0;
        let dst = steps.places.scalar_dst(instruction.dst, op.dwords() as u8)?;
        let aligned = Pair { low: base.low & !3, ..base };
        let region = self.reach(Space::Global, aligned, addressing.offset, op.bytes.into(), op.action);
        for word in 0..op.dwords() as u8 {
            let offset = addressing.offset + 4 * i32::from(word);
            let loaded = self.registers.add(Op::ScalarLoad(offset), &[self.segment.regions[region].node]);
            self.registers.set_scalar(dst + word, self.registers.word(loaded).0)?;
        }
        self.plan_load(op, 0, region, addressing.offset, &Addresses::Pattern(Pattern::UNIFORM));
        Ok(())
    }

    /// The number of the region with this base, which now includes `bytes` from `offset` on.
    fn reach(&mut self, space: Space, base: Pair<Traced>, offset: i32, bytes: u32, action: Action) -> usize {
        let words = [base.low, base.high].map(|word| self.registers.id(word.0));
        let reach = i64::from(offset)..i64::from(offset) + i64::from(bytes);
        let regions = &mut self.segment.regions;
        let has_base =
            |region: &Region| region.space == space && self.registers.node(region.node).sources[..2] == words;
        let index = regions.iter().position(has_base).unwrap_or(regions.len());
        if index == regions.len() {
            let node = self.registers.add(Op::Region(index as u16), &words);
            regions.push(Region { node, space, reach: reach.clone(), is_written: false, line: self.at });
        }
        let region = &mut regions[index];
        region.reach = region.reach.start.min(reach.start)..region.reach.end.max(reach.end);
        region.is_written |= action == Action::Store;
        index
    }
}
