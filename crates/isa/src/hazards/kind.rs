//! The kinds of instruction that the rules for hazards tell apart.

use bitflags::bitflags;

use crate::op::{Action, Control, Counter, Format, Func, LaneOp, MatrixOp, Op, Space};
use crate::{Encoding, Instruction, Operand};

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(super) struct Kind: u64 {
        const SALU = 1 << 0;
        const SMEM = 1 << 1;
        /// Matrix instructions too.
        const VALU = 1 << 2;
        const VMEM = 1 << 3;
        const LDS = 1 << 4;
        /// An export or an access to GDS, which reads its registers long after it is issued.
        const EXPORT = 1 << 5;
        /// A branch, a wait or a hint.
        const STEERS = 1 << 6;
        const MFMA = 1 << 7;
        /// An MFMA on the matrix cores: from gfx942 on, one of inputs that are narrower than f32. Likewise a WMMA of gfx1250.
        const XDL = 1 << 8;
        const DGEMM = 1 << 9;
        const WMMA = 1 << 10;
        const DOT = 1 << 11;
        const TRANSCENDENTAL = 1 << 12;
        const DPP = 1 << 13;
        const READ_LANE = 1 << 14;
        const WRITE_LANE = 1 << 15;
        const PERMLANE = 1 << 16;
        const DIV_FMAS = 1 << 17;
        const FMA_F64 = 1 << 18;
        const CMPX = 1 << 19;
        /// Its result is moved to another place in the register, by SDWA or `op_sel`.
        const SHIFTS_RESULT = 1 << 20;
        /// A packed operation, or a conversion to FP4, that LLVM takes for one of those.
        const SEEMS_TO_SHIFT = 1 << 21;
        /// It stores more than 8 bytes for each lane, and has no SGPR as its offset.
        const WIDE_STORE = 1 << 22;
        const SET_REGISTER = 1 << 23;
        const GET_REGISTER = 1 << 24;
        /// A message, trace data or an access to GDS.
        const SENDS_M0 = 1 << 25;
        /// A scalar move by M0, a load to LDS, or an access to LDS at M0.
        const INDEXES_BY_M0 = 1 << 26;
        const READ_AGPR = 1 << 27;
        const WRITE_AGPR = 1 << 28;
        const FLOAT_ATOMIC = 1 << 29;
        const SET_DENORMALS = 1 << 30;
        const V_NOP = 1 << 31;
        const LOADS = 1 << 32;
        /// A load into a register that holds its own address.
        const LOADS_OVER_ADDRESS = 1 << 33;
        /// An access to flat, global or scratch memory.
        const FLAT = 1 << 34;
        const WAIT = 1 << 35;
        const WAIT_FOR_ALL = 1 << 36;
        const WAIT_FOR_LGKM = 1 << 37;
        const WAIT_FOR_EXPORTS = 1 << 38;
        /// These five are the fields of `s_wait_alu`, where they are 0.
        const VA_VDST = 1 << 39;
        const VA_SDST = 1 << 40;
        const VA_VCC = 1 << 41;
        const VM_VSRC = 1 << 42;
        const SA_SDST = 1 << 43;
        const DS_NOP = 1 << 44;
        const HAS_LITERAL = 1 << 45;
        /// A product of 32-bit integers.
        const SLOW_PRODUCT = 1 << 46;
        /// An access that its wave repeats after a page fault.
        const REPEATABLE = 1 << 47;
        const WAIT_FOR_TRANSLATIONS = 1 << 48;
        /// It may wait for the addresses of accesses in passing, as a branch or any other wait does.
        const SETTLES_ADDRESSES = 1 << 49;
        /// An asynchronous or a tensor copy.
        const COPY = 1 << 50;
        const BRANCH = 1 << 51;
        /// Two vector operations in one instruction.
        const DUAL = 1 << 52;
    }
}

impl Kind {
    /// Without those that follow from its registers.
    pub(super) fn of(instruction: &Instruction, op: &Op) -> Kind {
        unit(instruction, op) | speciality(instruction, op)
    }
}

fn unit(instruction: &Instruction, op: &Op) -> Kind {
    use Encoding::*;
    match instruction.encoding {
        Sopp => Kind::SALU | Kind::STEERS,
        Sopk if matches!(op, Op::Control(Control::Wait(_) | Control::Hint)) => Kind::SALU | Kind::STEERS,
        Sop1 | Sop2 | Sopc | Sopk => Kind::SALU,
        Smem => Kind::SMEM,
        Vop1 | Vop2 | Vopc | Vop3 | Vop3p | Vopd | Interpolate => Kind::VALU,
        Ds if instruction.addressing.gds => Kind::LDS | Kind::EXPORT | Kind::SENDS_M0,
        Ds | LdsDirect => Kind::LDS,
        Flat | Global | Scratch => Kind::VMEM | Kind::FLAT,
        Buffer | TypedBuffer | Image | Tensor => Kind::VMEM,
        Export => Kind::EXPORT,
    }
}

fn speciality(instruction: &Instruction, op: &Op) -> Kind {
    let modifiers = &instruction.modifiers;
    let mut kind = match op {
        Op::Alu(alu) => of_function(instruction, alu.func) | flag(Kind::CMPX, alu.writes_exec),
        Op::Convert(conversion) => {
            flag(Kind::SHIFTS_RESULT, conversion.result_bit != 0)
                | flag(Kind::SEEMS_TO_SHIFT, conversion.to == Format::Fp4 && conversion.is_stochastic)
        }
        Op::Matrix(matrix) => of_matrix(instruction, matrix),
        Op::Lane(LaneOp::ReadLane | LaneOp::ReadFirstLane) => Kind::READ_LANE,
        Op::Lane(LaneOp::WriteLane) => Kind::WRITE_LANE,
        Op::Lane(LaneOp::PermuteRow { .. } | LaneOp::SwapWaveHalves | LaneOp::SwapRows(_)) => Kind::PERMLANE,
        Op::Lane(LaneOp::MoveRelative { .. }) => flag(Kind::INDEXES_BY_M0, instruction.encoding == Encoding::Sop1),
        Op::Memory(memory) => {
            let is_wide = matches!(instruction.src[0], Operand::Vector { count: 3.., .. });
            let has_offset = matches!(instruction.addressing.scalar_offset, Operand::Scalar { .. });
            let is_float_atomic = matches!(memory.action, Action::Atomic(_, ty) if ty.is_float());
            flag(Kind::WIDE_STORE, is_wide && !has_offset && memory.space != Space::Lds)
                | flag(Kind::INDEXES_BY_M0, memory.to_lds || memory.adds_lane)
                | flag(Kind::FLOAT_ATOMIC, is_float_atomic && memory.space != Space::Lds)
                | flag(Kind::REPEATABLE, memory.space != Space::Lds && memory.copy_counter().is_none())
                | flag(Kind::COPY, memory.copy_counter().is_some())
        }
        Op::Control(control) => of_control(instruction, *control) | for_translations(instruction, *control),
        Op::Dual(..) => Kind::DUAL,
        Op::Scalar(_) | Op::Lane(_) | Op::Unsupported => Kind::empty(),
    };
    let has_vector_result = matches!(instruction.dst, Operand::Vector { .. });
    kind |= flag(Kind::SHIFTS_RESULT, has_vector_result && modifiers.sdwa.is_some_and(|sdwa| sdwa.dst_sel < 6));
    kind |= flag(Kind::HAS_LITERAL, instruction.src.iter().any(|source| matches!(source, Operand::Literal(_))));
    kind | flag(Kind::DPP, modifiers.dpp.is_some())
}

fn flag(kind: Kind, holds: bool) -> Kind {
    if holds { kind } else { Kind::empty() }
}

fn of_function(instruction: &Instruction, func: Func) -> Kind {
    let modifiers = &instruction.modifiers;
    match func {
        Func::Move if instruction.mnemonic == "v_accvgpr_read_b32" => Kind::READ_AGPR,
        Func::Move if instruction.mnemonic == "v_accvgpr_write_b32" => Kind::WRITE_AGPR,
        Func::DivFmas => Kind::DIV_FMAS,
        Func::Mul if instruction.mnemonic == "v_mul_lo_u32" => Kind::SLOW_PRODUCT,
        Func::Dot(..) => Kind::DOT,
        Func::Fma if matches!(instruction.mnemonic, "v_fma_f64" | "v_fmac_f64") => Kind::FMA_F64,
        _ if func.is_transcendental() => Kind::TRANSCENDENTAL,
        _ if instruction.encoding == Encoding::Vop3p => flag(Kind::SEEMS_TO_SHIFT, modifiers.op_sel_hi & 1 != 0),
        _ => flag(Kind::SHIFTS_RESULT, modifiers.op_sel & 8 != 0),
    }
}

fn of_matrix(instruction: &Instruction, matrix: &MatrixOp) -> Kind {
    match matrix.inputs[0] {
        Format::F32 | Format::F64 if instruction.target.has_deep_wmma() => Kind::WMMA,
        _ if instruction.target.has_deep_wmma() => Kind::WMMA | Kind::XDL,
        _ if !instruction.target.has_agprs() => Kind::WMMA,
        Format::F64 => Kind::MFMA | Kind::DGEMM,
        Format::F32 if instruction.target.has_quick_mfma() => Kind::MFMA,
        _ => Kind::MFMA | Kind::XDL,
    }
}

/// For how many turns of four cycles an MFMA occupies its unit. Of gfx1250's WMMA: how many vector instructions can run
/// beside it.
pub(super) fn passes(instruction: &Instruction, matrix: &MatrixOp) -> u8 {
    if instruction.target.has_deep_wmma() {
        // LLVM 22 asks for more than later versions do, after `f8f6f4` and after the shallow products of FP8.
        let bits_of_row = matrix.depth(1) * matrix.inputs[0].bits().max(matrix.inputs[1].bits());
        let is_quick = bits_of_row == 512 && matrix.inputs[0].bits() <= 8 && matrix.blocks() == 1;
        let dense = match matrix.inputs[0] {
            Format::Integer { .. } => 8,
            _ if is_quick => 1,
            _ => 4,
        };
        return dense >> u8::from(matrix.is_sparse);
    }
    let size = matrix.size();
    let is_narrow = |input: &Format| input.bits() < 8;
    let has_wide_factor = matrix.depth(1) * size > 1024 && !matrix.is_sparse && !matrix.inputs.iter().all(is_narrow);
    let is_quick = instruction.target.has_quick_mfma()
        && matrix.inputs[0] != Format::F32
        && matrix.blocks() == 1
        && !has_wide_factor;
    match matrix.inputs[0] {
        Format::F64 if size == 4 => 4,
        Format::F64 => 8,
        _ if is_quick => size as u8 / 4,
        _ => size as u8 / 2,
    }
}

fn for_translations(instruction: &Instruction, control: Control) -> Kind {
    match (control, instruction.mnemonic) {
        (_, "s_wait_xcnt") => Kind::WAIT_FOR_TRANSLATIONS,
        (_, "s_set_vgpr_msb") => Kind::SETTLES_ADDRESSES,
        (Control::Hint, _) => Kind::empty(),
        _ => Kind::SETTLES_ADDRESSES,
    }
}

fn of_control(instruction: &Instruction, control: Control) -> Kind {
    let bits = instruction.immediate;
    match (control, instruction.mnemonic) {
        (Control::Branch(_), _) => Kind::BRANCH,
        (Control::SetHardwareRegister, _) => Kind::SET_REGISTER,
        (Control::GetHardwareRegister, _) => Kind::GET_REGISTER,
        (Control::SetDenormalMode, _) => Kind::SET_DENORMALS,
        (Control::Message, _) | (_, "s_sendmsghalt" | "s_ttracedata") => Kind::SENDS_M0,
        (Control::Wait(waits), mnemonic) => {
            let exports = if instruction.target.has_renumbered_sopp() { bits & 7 } else { bits >> 4 & 7 };
            Kind::WAIT
                | flag(Kind::WAIT_FOR_LGKM, waits.get(Counter::Lds) == Some(0))
                | flag(Kind::WAIT_FOR_ALL, mnemonic == "s_waitcnt" && bits == 0)
                | flag(Kind::WAIT_FOR_EXPORTS, mnemonic == "s_waitcnt" && exports < 7 || mnemonic == "s_wait_idle")
        }
        (_, "s_waitcnt_expcnt" | "s_wait_expcnt") => Kind::WAIT | Kind::WAIT_FOR_EXPORTS,
        (_, "s_waitcnt_depctr" | "s_wait_alu") => {
            flag(Kind::SA_SDST, bits & 1 == 0)
                | flag(Kind::VA_VCC, bits >> 1 & 1 == 0)
                | flag(Kind::VM_VSRC, bits >> 2 & 7 == 0)
                | flag(Kind::VA_SDST, bits >> 9 & 7 == 0)
                | flag(Kind::VA_VDST, bits >> 12 == 0)
        }
        (_, "v_nop") => Kind::V_NOP,
        (_, "ds_nop") => Kind::DS_NOP,
        _ => Kind::empty(),
    }
}
