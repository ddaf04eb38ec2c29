//! Decoded instructions, as engines and observers see them.

use std::sync::{Arc, OnceLock};

use wavetrap_isa::op::{Control, Effects, Logic, Op, Register, ScalarFunc, Use};
use wavetrap_isa::{Banks, Encoded, Instruction, Operand, Sreg};

use crate::fault::Fault;
use crate::kernel::Kernel;
use crate::lineage::Lineage;
use crate::memory::{AllocationKind, Memory};
use crate::note::Note;

const LONGEST_INSTRUCTION: u64 = 32;

/// An instruction at its address.
pub struct Site {
    /// Small, and unique among the sites of one worker: an index for what observers work out once.
    pub id: usize,
    pub pc: u64,
    pub instruction: Instruction,
    pub op: Op,
    pub effects: Effects,
    /// For the observer that takes stretches. It lasts from one dispatch of the kernel to the next.
    pub note: Note,
    pub(crate) dpp_routes: OnceLock<Box<[u8; 64]>>,
    pub(crate) lineage: OnceLock<Arc<Lineage>>,
}

/// A kernel may call into another code object.
fn banks_at(memory: &Memory, kernel: &Kernel, pc: u64) -> Banks {
    let program = kernel.target().has_banks().then(|| memory.program_at(pc)).flatten();
    program.map_or(Banks::default(), |program| program.code.banks_at(pc - program.base))
}

impl Site {
    /// The instruction that a wave of `kernel` finds at `pc`.
    pub fn decode(id: usize, memory: &Memory, kernel: &Kernel, pc: u64) -> Result<Site, Fault> {
        let image = memory.find(pc).filter(|image| image.purpose.kind == AllocationKind::Code && pc.is_multiple_of(4));
        let image = image.ok_or(Fault::NoCode { from: None })?;
        let mut bytes = [0; LONGEST_INSTRUCTION as usize];
        let length = LONGEST_INSTRUCTION.min(image.end() - pc) as usize;
        image.read(pc, &mut bytes[..length]);
        let encoded = Encoded::read_to_execute(kernel.target(), kernel.descriptor().wave_size, &bytes[..length]);
        let words = || [0, 1].map(|index| u32::from_le_bytes(bytes.as_chunks().0[index]));
        let encoded = encoded.map_err(|_| Fault::Undecodable(words()))?;
        let instruction = encoded.in_banks(banks_at(memory, kernel, pc)).decode();
        let has_ecc = kernel.program.code.settings().sramecc == Some(true);
        let op = if has_ecc { Op::of(&instruction).with_ecc() } else { Op::of(&instruction) };
        Ok(Site::new(id, pc, instruction, op))
    }

    pub fn new(id: usize, pc: u64, instruction: Instruction, op: Op) -> Site {
        let effects = Effects::of(&instruction, &op);
        Site {
            id,
            pc,
            instruction,
            op,
            effects,
            note: Note::default(),
            dpp_routes: OnceLock::new(),
            lineage: OnceLock::new(),
        }
    }

    #[inline(always)]
    pub fn next_pc(&self) -> u64 {
        self.pc + u64::from(self.instruction.size)
    }

    pub fn is_hint(&self) -> bool {
        self.op == Op::Control(Control::Hint)
    }

    pub fn writes_exec(&self) -> bool {
        let is_exec = |register| matches!(register, Register::Scalar(Sreg(number)) if number & !1 == Sreg::EXEC.0);
        self.effects.writes.iter().flat_map(Use::registers).any(is_exec)
    }

    /// Whether it can switch a lane on.
    pub fn may_widen_exec(&self) -> bool {
        let dst = self.instruction.dst;
        let dst_is_exec = matches!(dst, Operand::Scalar { first: Sreg(number), .. } if number & !1 == Sreg::EXEC.0);
        let only_narrows = match self.op {
            // The mask of a comparison is empty in inactive lanes.
            Op::Alu(alu) => alu.writes_exec && dst == Operand::None,
            Op::Scalar(op) => match op.func {
                ScalarFunc::SaveExec(Logic::And | Logic::AndNot0) => !dst_is_exec,
                ScalarFunc::Logic(Logic::And) => dst_is_exec && op.sources.contains(&dst),
                ScalarFunc::Logic(Logic::AndNot1) => dst_is_exec && op.sources[0] == dst,
                _ => false,
            },
            _ => false,
        };
        self.writes_exec() && !only_narrows
    }
}
