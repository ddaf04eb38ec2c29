//! What an instruction does: one operation enum for all generations, and its effects.
//!
//! LLVM's mnemonics are regular, so an operation is found from the mnemonic's stem and type
//! suffixes. Renames between generations are aliases in the tables of the modules below.

mod alu;
mod control;
mod conversion;
mod effects;
mod format;
mod image;
mod lane;
mod matrix;
mod memory;
mod scalar;
mod scope;
mod types;

pub use alu::{Alu, Condition, Func};
pub use control::{BranchIf, Control, Counter, NamedBarrier, Semaphore, Waits};
pub use conversion::{Conversion, SharedScales};
pub use effects::{DataFlow, Effects, Register, Role, Routing, Use};
pub use format::Format;
pub use image::{AddressPart, Geometry, ImageAction, ImageOp};
pub use lane::{LaneOp, Shuffle};
pub use matrix::{MatrixOp, Place, ScalePlace};
pub use memory::{Action, Atomic, Half, MemoryOp, Space, Transfer, Transposition};
pub use scalar::{Logic, ScalarFunc, ScalarOp};
pub use types::Type;

use crate::{Encoding, Instruction, Target};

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
    Convert(Conversion),
    Matrix(MatrixOp),
    Memory(MemoryOp),
    Control(Control),
    /// Decoded and shown, but never executed: ray tracing, export, interpolation and the like.
    Unsupported,
}

impl Op {
    pub fn of(instruction: &Instruction) -> Op {
        Self::find(instruction).unwrap_or(Op::Unsupported)
    }

    /// The operation on a card whose registers have ECC, where a load can only write all of one.
    pub fn with_ecc(self) -> Op {
        match self {
            Op::Memory(memory) => Op::Memory(MemoryOp { clears_other_half: true, ..memory }),
            _ => self,
        }
    }

    fn find(instruction: &Instruction) -> Option<Op> {
        if instruction.encoded.has_unsure_bank() {
            return None;
        }
        if let Some(second) = instruction.second_half() {
            return Some(Op::Dual(Alu::of(instruction)?, Alu::of(&second)?));
        }
        if instruction.encoding == Encoding::Image {
            return ImageOp::of(instruction).map(|image| Op::Memory(image.as_access(instruction)));
        }
        if matches!(instruction.encoding, Encoding::Export | Encoding::Interpolate) {
            return None;
        }
        Control::of(instruction)
            .map(Op::Control)
            .or_else(|| LaneOp::of(instruction).map(Op::Lane))
            .or_else(|| MemoryOp::of(instruction).map(Op::Memory))
            .or_else(|| ScalarOp::of(instruction).map(Op::Scalar))
            .or_else(|| MatrixOp::of(instruction).map(Op::Matrix))
            .or_else(|| Conversion::of(instruction).map(Op::Convert))
            .or_else(|| Alu::of(instruction).map(Op::Alu))
    }

    /// Whether a card's result may differ from ours in the last bits.
    pub fn is_approximate(&self, target: Target, exact_matrices: bool) -> bool {
        match self {
            Op::Alu(alu) => alu.func.is_approximate(target),
            Op::Dual(first, second) => first.func.is_approximate(target) || second.func.is_approximate(target),
            Op::Matrix(matrix) if exact_matrices && matrix.has_exact_form(target) => {
                !target.is_product_adder_confirmed()
            }
            // A card aligns and truncates several products at once. Those of f32 and f64 are chains of FMAs, as ours are.
            Op::Matrix(matrix) => matrix.result.is_float() && !matches!(matrix.inputs[0], Format::F32 | Format::F64),
            Op::Convert(conversion) => conversion.is_stochastic,
            _ => false,
        }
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
        second.modifiers.neg = half.neg;
        second.dual = None;
        Some(second)
    }
}
