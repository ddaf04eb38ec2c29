//! The unit that executes an instruction.

use serde::Serialize;
use wavetrap_isa::op::{Control, Op};
use wavetrap_isa::{Encoding, Instruction};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    VectorAlu,
    Matrix,
    VectorMemory,
    Lds,
    ScalarAlu,
    ScalarMemory,
    Branch,
    /// Waits, barriers, hints and the end.
    Control,
}

impl Class {
    pub(crate) fn of(instruction: &Instruction, op: &Op) -> Class {
        use Encoding::*;
        match (op, instruction.encoding) {
            (Op::Control(Control::Branch(_) | Control::Jump | Control::Call), _) => Class::Branch,
            (Op::Control(Control::GetPc), _) => Class::ScalarAlu,
            (Op::Control(_), _) | (_, Sopp) => Class::Control,
            (Op::Matrix(_), _) => Class::Matrix,
            (_, Sop1 | Sop2 | Sopc | Sopk) => Class::ScalarAlu,
            (_, Smem) => Class::ScalarMemory,
            (_, Ds | LdsDirect) => Class::Lds,
            (_, Flat | Global | Scratch | Buffer | TypedBuffer | Image | Tensor | Export) => Class::VectorMemory,
            (_, Vop1 | Vop2 | Vopc | Vop3 | Vop3p | Vopd | Interpolate) => Class::VectorAlu,
        }
    }

    /// Whether EXEC says who takes part.
    pub fn has_lanes(self) -> bool {
        self <= Class::Lds
    }

    pub fn name(self) -> &'static str {
        ["vector ALU", "matrix", "vector memory", "LDS", "scalar ALU", "scalar memory", "branch", "control"]
            [self as usize]
    }
}
