//! Finds the access that faulted from a wave's registers. A core file has all of the process's memory and no fault's
//! address, so an address that lies in none of that memory is the one.

use wavetrap_isa::op::{Action, BranchIf, Control, Effects, MemoryOp, Op, Register, Space};
use wavetrap_isa::{Instruction, Operand, Sreg, Vreg};
use wavetrap_model::{Access, Address, CORE_FORMAT, Wave};

use super::{Case, Waves};
use crate::arguments::allocation_at;
use crate::code::{CodeLine, Reach};

/// The upper halves of the generic addresses that lead to LDS and to private memory.
const APERTURES: [u64; 2] = [1 << 16, 2 << 16];
const MOST_WAVES: usize = 16;

pub(super) struct Stray {
    /// Into the snapshot's waves.
    pub wave: usize,
    pub lane: usize,
    pub address: Address,
    /// What the instruction adds its offsets to, where that is the same for all lanes.
    pub base: Option<Address>,
    pub access: Access,
    pub line: CodeLine,
}

pub(super) fn find(case: &Case, waves: &Waves) -> Option<Stray> {
    let has_all_memory = case.snapshot.parts.iter().flat_map(|part| &part.formats).any(|format| format == CORE_FORMAT);
    let faulted = waves.largest.waves.iter().filter(|&&wave| has_all_memory && case.states[wave] == waves.state);
    faulted.take(MOST_WAVES).find_map(|&wave| in_wave(case, wave))
}

/// A wave runs on past a faulting access, so this goes back from the PC for as long as the registers still tell.
fn in_wave(case: &Case, index: usize) -> Option<Stray> {
    let wave = &case.snapshot.waves[index];
    let mut changed: Vec<Register> = Vec::new();
    for line in case.code.around(wave, Reach { before: 24, after: 0 }).into_iter().rev() {
        let instruction = line.instruction?;
        let op = Op::of(&instruction);
        if Some(line.address) != wave.pc {
            // The wave has not come straight from what lies above these.
            if let Op::Control(Control::End | Control::Jump | Control::Call | Control::Branch(BranchIf::Always)) = op {
                return None;
            }
            changed.extend(Effects::of(&instruction, &op).writes.iter().flat_map(|write| write.registers()));
        }
        if changed.contains(&Register::Scalar(Sreg::EXEC)) {
            return None;
        }
        let Op::Memory(memory) = op else { continue };
        let registers = Registers { wave, changed: &changed };
        for lane in wave.exec?.lanes() {
            let Some((address, base)) = registers.address(&instruction, &memory, lane) else { continue };
            let last = address.plus(u64::from(memory.bytes.max(1)) - 1);
            if [address, last].into_iter().any(|byte| allocation_at(case.snapshot, byte).is_none()) {
                let access = if memory.action == Action::Load { Access::Read } else { Access::Write };
                return Some(Stray { wave: index, lane, address, base, access, line });
            }
        }
    }
    None
}

/// A wave's registers, without those that have been written since the instruction.
struct Registers<'a> {
    wave: &'a Wave,
    changed: &'a [Register],
}

impl Registers<'_> {
    fn word(&self, operand: Operand, index: u8, lane: usize) -> Option<u64> {
        let is_kept = |register| !self.changed.contains(&register);
        let word = match operand {
            Operand::None | Operand::Scalar { first: Sreg::NULL, .. } => 0,
            Operand::Int(value) => value as u32,
            Operand::Scalar { first, .. } => {
                let number = first.0.checked_add(index)?;
                self.wave.sgpr(number.into()).filter(|_| is_kept(Register::Scalar(Sreg(number))))?
            }
            Operand::Vector { first, .. } => {
                let number = first.0 + u16::from(index);
                let word = self.wave.gprs.as_ref()?.vgprs.lane(number.into(), lane);
                word.filter(|_| is_kept(Register::Vector(Vreg(number))))?
            }
            _ => return None,
        };
        Some(word.into())
    }

    /// With the base. `None` if the lane does not reach global memory, or its address cannot be told.
    fn address(&self, instruction: &Instruction, memory: &MemoryOp, lane: usize) -> Option<(Address, Option<Address>)> {
        let parts = &instruction.addressing;
        let word = |operand, index| self.word(operand, index, lane);
        let pair = |operand| Some(word(operand, 1)? << 32 | word(operand, 0)?);
        let immediate = i64::from(parts.offset) as u64;
        let unit = u64::from(memory.offset_unit(instruction));
        let (base, offset) = match (memory.space, parts.vector) {
            (Space::Global | Space::Flat, Operand::Vector { count: 2, .. }) => {
                let address = pair(parts.vector).filter(|address| !APERTURES.contains(&(address >> 32)))?;
                return Some((Address(address).plus(immediate), None));
            }
            (Space::Global, Operand::Vector { .. }) => {
                let index = word(parts.vector, 0)?;
                let index = if memory.has_signed_offsets(instruction) { index as i32 as u64 } else { index };
                (pair(parts.base)?, index.wrapping_mul(unit))
            }
            (Space::Scalar, _) => (pair(parts.base)?, word(parts.scalar_offset, 0)? * unit),
            (Space::Buffer, _) if !parts.idxen => {
                // The upper bits give a stride or swizzling, and beyond the descriptor's size nothing is accessed.
                let base = pair(parts.base).filter(|base| base >> 48 == 0)?;
                let offset = word(parts.vector, 0)?;
                (offset.wrapping_add(immediate) < word(parts.base, 2)?).then_some(())?;
                (base, offset + word(parts.scalar_offset, 0)?)
            }
            _ => return None,
        };
        Some((Address(base).plus(offset).plus(immediate), Some(Address(base))))
    }
}
