//! What an instruction does: one operation enum for all generations, and its effects.
//!
//! LLVM's mnemonics are regular, so an operation is found from the mnemonic's stem and type
//! suffixes. Renames between generations are aliases in the tables of the modules below.

mod alu;
mod control;
mod effects;
mod lane;
mod memory;
mod scalar;
mod types;

pub use alu::{Alu, Condition, Func};
pub use control::{BranchIf, Control, Counter, Waits};
pub use effects::{DataFlow, Effects, Register, Role, Routing, Use};
pub use lane::LaneOp;
pub use memory::{Action, Atomic, Half, MemoryOp, Space};
pub use scalar::{Logic, ScalarFunc, ScalarOp};
pub use types::Type;

use crate::{Encoding, Instruction};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// Integer arithmetic of the scalar unit, which reads and writes SCC.
    Scalar(ScalarOp),
    /// A function of each lane's own values. The scalar unit's float arithmetic is here too.
    Alu(Alu),
    /// A VOPD pair. Both halves read their sources before either writes.
    Dual(Alu, Alu),
    /// Moves values between lanes, or between registers that are chosen at run time.
    Lane(LaneOp),
    Memory(MemoryOp),
    Control(Control),
    /// Decoded and shown, but never executed: image, export, interpolation and the like.
    Unsupported,
}

impl Op {
    pub fn of(instruction: &Instruction) -> Op {
        Self::find(instruction).unwrap_or(Op::Unsupported)
    }

    fn find(instruction: &Instruction) -> Option<Op> {
        if let Some(second) = instruction.second_half() {
            return Some(Op::Dual(Alu::of(instruction)?, Alu::of(&second)?));
        }
        if matches!(instruction.encoding, Encoding::Image | Encoding::Export | Encoding::Interpolate) {
            return None;
        }
        Control::of(instruction)
            .map(Op::Control)
            .or_else(|| LaneOp::of(instruction).map(Op::Lane))
            .or_else(|| MemoryOp::of(instruction).map(Op::Memory))
            .or_else(|| ScalarOp::of(instruction).map(Op::Scalar))
            .or_else(|| Alu::of(instruction).map(Op::Alu))
    }

    /// Whether a card's result may differ from ours in the last bits.
    pub fn is_approximate(&self) -> bool {
        matches!(self, Op::Alu(alu) if alu.func.is_approximate())
    }
}

impl Instruction {
    /// The second operation of a VOPD pair, as an instruction of its own.
    pub fn second_half(&self) -> Option<Instruction> {
        let half = self.dual?;
        let mut second = *self;
        second.mnemonic = half.mnemonic;
        second.dst = half.dst;
        second.src[..3].copy_from_slice(&half.src);
        second.dual = None;
        Some(second)
    }
}
