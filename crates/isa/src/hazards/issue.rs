//! An instruction as the rules for hazards see it: its kinds, and how it uses which registers.

use bitflags::bitflags;
use smallvec::SmallVec;

use crate::op::{Action, Control, Counter, Effects, Format, Func, LaneOp, MatrixOp, Op, Register, Role, Space, Use};
use crate::{Encoding, Instruction, Operand, Special, Sreg, Target, Vreg, WaveSize};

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
        /// An MFMA on the matrix cores: from gfx942 on, one of inputs that are narrower than f32.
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
    }

    /// What an instruction does with some registers.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(super) struct How: u16 {
        const WRITES = 1 << 0;
        /// Of a register that is [`Primed`]. It comes with `WRITES`.
        const WRITES_PRIMED = 1 << 1;
        /// Any read but those below.
        const SOURCE = 1 << 2;
        /// The third source of a matrix or dot product.
        const ADDEND = 1 << 3;
        /// What a memory instruction stores.
        const DATA = 1 << 4;
        const LANE_NUMBER = 1 << 5;
        /// The mask of a select, or of `v_div_fmas`.
        const CHOICE = 1 << 6;
        const CARRY = 1 << 7;
        /// As `vccz` or `execz`.
        const ZERO_FLAG = 1 << 8;
        /// EXEC, where it only says which lanes take part.
        const LANES = 1 << 9;

        const FACTOR = Self::SOURCE.bits() | Self::LANE_NUMBER.bits();
        const MASK = Self::CHOICE.bits() | Self::CARRY.bits();
        const READS = Self::FACTOR.bits() | Self::ADDEND.bits() | Self::DATA.bits() | Self::MASK.bits();
    }

    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(super) struct File: u8 {
        const SGPR = 1 << 0;
        const VCC = 1 << 1;
        const M0 = 1 << 2;
        const EXEC = 1 << 3;
        const VGPR = 1 << 4;
        const AGPR = 1 << 5;

        const GENERAL = Self::SGPR.bits() | Self::VCC.bits();
        const SCALAR = Self::GENERAL.bits() | Self::M0.bits() | Self::EXEC.bits();
        const VECTOR = Self::VGPR.bits() | Self::AGPR.bits();
    }
}

/// A bit for each way of using each file, so that one test shows whether an instruction has any such span.
pub(super) const fn usage_bits(how: How, file: File) -> u64 {
    const WAYS: u32 = How::all().bits().count_ones();
    match file.bits() {
        0 => 0,
        files => {
            (how.bits() as u64) << (WAYS * files.trailing_zeros())
                | usage_bits(how, File::from_bits_retain(files & (files - 1)))
        }
    }
}

/// Consecutive registers of one file.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    /// The number of an [`Sreg`], or that of a [`Vreg`] after [`Span::FIRST_VECTOR`].
    pub start: u16,
    pub end: u16,
    pub file: File,
    pub how: How,
}

impl Span {
    const FIRST_VECTOR: u16 = 128;

    fn of(usage: &Use, how: How) -> Option<Span> {
        let (start, file) = match usage.first {
            Register::Scc => return None,
            Register::Vector(number) if number >= Vreg::FIRST_AGPR => (Span::FIRST_VECTOR + number.0, File::AGPR),
            Register::Vector(number) => (Span::FIRST_VECTOR + number.0, File::VGPR),
            Register::Scalar(number) if number >= Sreg::EXEC => (number.0.into(), File::EXEC),
            Register::Scalar(Sreg::M0) => (Sreg::M0.0.into(), File::M0),
            Register::Scalar(Sreg(number)) if number & !1 == Sreg::VCC.0 => (number.into(), File::VCC),
            Register::Scalar(Sreg(number)) => (number.into(), File::SGPR),
        };
        Some(Span { start, end: start + u16::from(usage.count), file, how })
    }

    pub fn first_shared(&self, other: &Span) -> Option<Register> {
        let number = self.start.max(other.start);
        (number < self.end.min(other.end)).then(|| match number.checked_sub(Span::FIRST_VECTOR) {
            Some(vector) => Register::Vector(Vreg(vector)),
            None => Register::Scalar(Sreg(number as u8)),
        })
    }

    /// A bit for each SGPR and for each half of VCC.
    fn general_bits(&self) -> u128 {
        if File::GENERAL.contains(self.file) { ((1 << (self.end - self.start)) - 1) << self.start } else { 0 }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Issue {
    pub(super) kind: Kind,
    pub(super) spans: SmallVec<[Span; 6]>,
    /// The [`usage_bits`] of all those.
    pub(super) usage: u64,
    pub(super) mnemonic: &'static str,
    /// How many it counts as.
    pub(super) wait_states: u8,
    /// For how many turns of four cycles an MFMA occupies its unit.
    pub(super) passes: u8,
    /// The one that it sets or gets.
    pub(super) hardware_register: u8,
}

impl Issue {
    pub fn of(instruction: &Instruction, op: &Op, effects: &Effects) -> Issue {
        let mut issue = Issue {
            kind: unit(instruction, op) | speciality(instruction, op),
            mnemonic: instruction.mnemonic,
            wait_states: if instruction.mnemonic == "s_nop" { (instruction.immediate & 15) as u8 + 1 } else { 1 },
            passes: if let Op::Matrix(matrix) = op { passes(instruction, matrix) } else { 0 },
            hardware_register: (instruction.immediate & 63) as u8,
            ..Issue::default()
        };
        issue.spans.extend(effects.writes.iter().filter_map(|usage| Span::of(usage, How::WRITES)));
        for (position, usage) in effects.reads.iter().enumerate() {
            issue.spans.extend(Span::of(usage, how_read(instruction, op, effects, position)));
        }
        if issue.kind.intersects(Kind::SENDS_M0) {
            let m0 = u16::from(Sreg::M0.0);
            issue.spans.push(Span { start: m0, end: m0 + 1, file: File::M0, how: How::SOURCE });
        }
        if issue.kind.intersects(Kind::SMEM | Kind::VMEM) && issue.written().is_some() {
            let overwrites_address = issue.spans[1..].iter().any(|read| read.first_shared(&issue.spans[0]).is_some());
            issue.kind.insert(Kind::LOADS);
            issue.kind.set(Kind::LOADS_OVER_ADDRESS, overwrites_address);
        }
        issue.sum_up_usage();
        issue
    }

    fn sum_up_usage(&mut self) {
        self.usage = self.spans.iter().fold(0, |bits, span| bits | usage_bits(span.how, span.file));
    }

    #[inline]
    pub(super) fn is(&self, kinds: Kind) -> bool {
        self.kind.intersects(kinds)
    }

    #[inline]
    pub(super) fn spans(&self, how: How, file: File) -> impl Iterator<Item = &Span> {
        self.spans.iter().filter(move |span| span.how.intersects(how) && span.file.intersects(file))
    }

    pub(super) fn written(&self) -> Option<&Span> {
        self.spans.first().filter(|span| span.how.contains(How::WRITES))
    }

    fn general_bits(&self, how: How) -> u128 {
        self.spans(how, File::GENERAL).fold(0, |bits, span| bits | span.general_bits())
    }

    /// Marks its writes to the registers that are primed before it.
    pub fn learn(&mut self, primed: Primed) {
        let writes = self.spans.iter_mut().filter(|span| span.how.contains(How::WRITES));
        writes.filter(|span| span.general_bits() & primed.0 != 0).for_each(|span| span.how |= How::WRITES_PRIMED);
        self.sum_up_usage();
    }
}

/// The SGPRs of which the vector unit may still hold a copy, since it has read them. Writing one of those begins a hazard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Primed(u128);

impl Primed {
    /// Whether any register of such code can be.
    pub fn occurs_in(instruction: &Instruction) -> bool {
        let target = instruction.target;
        target.keeps_sgprs_that_were_read()
            || target.keeps_masks_of_wave64() && instruction.wave_size == WaveSize::Wave64
    }

    pub fn after(self, issue: &Issue, target: Target) -> Primed {
        const EVEN: u128 = u128::MAX / 3;
        let read = if issue.is(Kind::VALU) { issue.general_bits(How::READS) } else { 0 };
        if target.keeps_sgprs_that_were_read() {
            // It keeps them in pairs, until a row of `ds_nop` drives them out.
            let pairs = ((read | read >> 1) & EVEN) * 3;
            return Primed(if issue.is(Kind::DS_NOP) { 0 } else { self.0 | pairs });
        }
        let is_replaced = read != 0 || issue.kind.contains(Kind::VALU | Kind::HAS_LITERAL);
        let kept = if is_replaced { issue.general_bits(How::MASK) } else { self.0 };
        Primed(kept & !issue.general_bits(How::WRITES))
    }

    /// Takes in those of another path. Gives whether there are more now.
    pub fn join(&mut self, other: &Primed) -> bool {
        let has_more = other.0 & !self.0 != 0;
        self.0 |= other.0;
        has_more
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
        Buffer | TypedBuffer | Image => Kind::VMEM,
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
        }
        Op::Control(control) => of_control(instruction, *control),
        Op::Scalar(_) | Op::Dual(..) | Op::Lane(_) | Op::Unsupported => Kind::empty(),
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
        _ if !instruction.target.has_agprs() => Kind::WMMA,
        Format::F64 => Kind::MFMA | Kind::DGEMM,
        Format::F32 if instruction.target.has_quick_mfma() => Kind::MFMA,
        _ => Kind::MFMA | Kind::XDL,
    }
}

fn passes(instruction: &Instruction, matrix: &MatrixOp) -> u8 {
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

fn of_control(instruction: &Instruction, control: Control) -> Kind {
    let bits = instruction.immediate;
    match (control, instruction.mnemonic) {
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

/// Of the read at this position in the effects.
fn how_read(instruction: &Instruction, op: &Op, effects: &Effects, position: usize) -> How {
    let usage = &effects.reads[position];
    let names = |operand: Operand| match (operand, usage.first) {
        (Operand::Vector { first, .. }, Register::Vector(own)) => first == own,
        _ => false,
    };
    // One register can be a factor and the addend, and then the addend is the later read.
    let is_last_read = || effects.reads[position + 1..].iter().all(|later| later.first != usage.first);
    let is_zero_flag = |source: &Operand| match (source, usage.first) {
        (Operand::Special(Special::Vccz), Register::Scalar(Sreg::VCC)) => true,
        (Operand::Special(Special::Execz), Register::Scalar(Sreg::EXEC)) => true,
        _ => false,
    };
    match (usage.role, op) {
        (Role::Exec, _) => How::LANES,
        (Role::Mask, Op::Alu(alu)) if matches!(alu.func, Func::AddCarry | Func::SubBorrow) => How::CARRY,
        (Role::Mask, _) => How::CHOICE,
        (Role::Address, Op::Lane(LaneOp::ReadLane | LaneOp::WriteLane)) => How::LANE_NUMBER,
        (Role::Value, Op::Memory(_)) => How::DATA,
        (_, Op::Matrix(matrix)) if names(matrix.addend(instruction)) && is_last_read() => How::ADDEND,
        (_, Op::Alu(alu))
            if matches!(alu.func, Func::Dot(..)) && names(alu.operand(instruction, 2)) && is_last_read() =>
        {
            How::ADDEND
        }
        _ if instruction.src.iter().any(is_zero_flag) => How::ZERO_FLAG,
        _ => How::SOURCE,
    }
}
