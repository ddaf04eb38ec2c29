//! The floating-point work of one instruction, and what it moves.

use wavetrap_isa::op::{Action, Alu, Format, Func, Op};

/// The kinds of arithmetic for which makers state a peak.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Arithmetic {
    pub is_matrix: bool,
    /// Of one input.
    pub bits: u8,
}

impl Arithmetic {
    /// Such as `16-bit matrix`.
    pub fn name(self) -> String {
        format!("{}-bit {}", self.bits, if self.is_matrix { "matrix" } else { "vector" })
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    pub arithmetic: Option<Arithmetic>,
    /// For each active lane, or of a matrix instruction for the wave.
    pub flops: u32,
    /// A load or a store, with the bytes of each lane.
    pub transfer: Option<(Action, u8)>,
}

/// For each lane.
pub(crate) fn multiplications(alu: &Alu) -> u32 {
    use Func::*;
    let each = match alu.func {
        Dot(format, _) if format.is_float() => 32 / format.bits() as u32,
        FmaMix | MadMix => 1,
        Mul | Mad | Fma | MulLegacy | MadLegacy | FmaLegacy | DivFmas if alu.result.is_float() => 1,
        _ => 0,
    };
    each << u32::from(alu.packed)
}

/// As profilers count: additions, multiplications and transcendental functions, and no comparison or conversion.
fn flops(alu: &Alu) -> u32 {
    match alu.func {
        Func::Mul | Func::MulLegacy => multiplications(alu),
        Func::Add | Func::Sub if alu.result.is_float() => 1 << u32::from(alu.packed),
        func if func.is_transcendental() => 1,
        _ => 2 * multiplications(alu),
    }
}

impl Work {
    pub(crate) fn of(op: &Op) -> Work {
        let vector = |alu: &Alu, flops| {
            let bits = if let Func::Dot(format, _) = alu.func { format.bits() as u8 } else { alu.result.bits() as u8 };
            Work { arithmetic: (flops > 0).then_some(Arithmetic { is_matrix: false, bits }), flops, transfer: None }
        };
        match op {
            Op::Alu(alu) => vector(alu, flops(alu)),
            Op::Dual(first, second) => vector(first, flops(first) + flops(second)),
            Op::Matrix(matrix) if matrix.result.is_float() => {
                let bits = matrix.inputs.map(Format::bits).into_iter().max().unwrap_or(0) as u8;
                // Of a sparse matrix, only the elements that are stored.
                let flops = 2 * matrix.size().pow(2) * matrix.depth(0) * matrix.blocks();
                Work { arithmetic: Some(Arithmetic { is_matrix: true, bits }), flops: flops as u32, transfer: None }
            }
            Op::Memory(memory) if !matches!(memory.action, Action::Atomic(..)) => {
                Work { transfer: Some((memory.action, memory.bytes)), ..Work::default() }
            }
            _ => Work::default(),
        }
    }
}
