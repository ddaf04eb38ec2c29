//! An instruction as the rules for hazards see it: its kinds, and how it uses which registers.

use bitflags::bitflags;
use smallvec::SmallVec;

use super::kind::{Kind, passes};
use crate::op::{Effects, Func, LaneOp, Op, Register, Role, Use};
use crate::{Instruction, Operand, Special, Sreg, Target, Vreg, WaveSize};

bitflags! {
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
        /// What a memory instruction stores, or a scale of gfx1250's WMMA.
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
    /// A bit for each half of a register that is used.
    halves: u8,
}

impl Span {
    const FIRST_VECTOR: u16 = 128;

    fn of(usage: &Use, how: How, target: Target) -> Option<Span> {
        let (start, file) = match usage.first {
            Register::Scc => return None,
            Register::Vector(number) if number >= Vreg::FIRST_AGPR => (Span::FIRST_VECTOR + number.0, File::AGPR),
            Register::Vector(number) => (Span::FIRST_VECTOR + number.0, File::VGPR),
            Register::Scalar(number) if number >= Sreg::EXEC => (number.0.into(), File::EXEC),
            Register::Scalar(Sreg::M0) => (Sreg::M0.0.into(), File::M0),
            Register::Scalar(Sreg(number)) if number & !1 == Sreg::VCC.0 => (number.into(), File::VCC),
            Register::Scalar(Sreg(number)) => (number.into(), File::SGPR),
        };
        let used_halves = u8::from(usage.bits & 0xffff != 0) | u8::from(usage.bits >> 16 != 0) << 1;
        let halves = if target.has_true16() { used_halves } else { 3 };
        Some(Span { start, end: start + u16::from(usage.count), file, how, halves })
    }

    pub fn first_shared(&self, other: &Span) -> Option<Register> {
        let number = self.start.max(other.start);
        (number < self.end.min(other.end) && self.halves & other.halves != 0).then(|| {
            match number.checked_sub(Span::FIRST_VECTOR) {
                Some(vector) => Register::Vector(Vreg(vector)),
                None => Register::Scalar(Sreg(number as u8)),
            }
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
    /// Of an MFMA.
    pub(super) passes: u8,
    /// The hardware register that it sets or gets, or the count that `s_wait_xcnt` waits for.
    pub(super) selector: u8,
}

impl Issue {
    pub fn of(instruction: &Instruction, op: &Op, effects: &Effects) -> Issue {
        let mut issue = Issue {
            kind: Kind::of(instruction, op),
            mnemonic: instruction.mnemonic,
            wait_states: if instruction.mnemonic == "s_nop" { (instruction.immediate & 15) as u8 + 1 } else { 1 },
            passes: if let Op::Matrix(matrix) = op { passes(instruction, matrix) } else { 0 },
            selector: (instruction.immediate & 63) as u8,
            ..Issue::default()
        };
        issue.spans.extend(effects.writes.iter().filter_map(|usage| Span::of(usage, How::WRITES, instruction.target)));
        for (position, usage) in effects.reads.iter().enumerate() {
            issue.spans.extend(Span::of(usage, how_read(instruction, op, effects, position), instruction.target));
        }
        if issue.kind.intersects(Kind::SENDS_M0) {
            let m0 = u16::from(Sreg::M0.0);
            issue.spans.push(Span { start: m0, end: m0 + 1, file: File::M0, how: How::SOURCE, halves: 3 });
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

/// Of the read at this position in the effects.
fn how_read(instruction: &Instruction, op: &Op, effects: &Effects, position: usize) -> How {
    let usage = &effects.reads[position];
    let names = |operand: Operand| match (operand, usage.first) {
        (Operand::Vector { first, .. }, Register::Vector(own)) => first == own,
        _ => false,
    };
    // One register can be a factor and the addend, and then the addend is the later read.
    let is_last_read = || effects.reads[position + 1..].iter().all(|later| later.first != usage.first);
    let is_zero_flag = |source: &Operand| {
        matches!(
            (source, usage.first),
            (Operand::Special(Special::Vccz), Register::Scalar(Sreg::VCC))
                | (Operand::Special(Special::Execz), Register::Scalar(Sreg::EXEC))
        )
    };
    match (usage.role, op) {
        (Role::Exec, _) => How::LANES,
        (Role::Mask, Op::Alu(alu)) if matches!(alu.func, Func::AddCarry | Func::SubBorrow) => How::CARRY,
        (Role::Mask, _) => How::CHOICE,
        (Role::Address, Op::Lane(LaneOp::ReadLane | LaneOp::WriteLane)) => How::LANE_NUMBER,
        (Role::Value, Op::Memory(_)) => How::DATA,
        (_, Op::Matrix(matrix)) if names(matrix.addend(instruction)) && is_last_read() => How::ADDEND,
        // A scale is read before the product begins.
        (_, Op::Matrix(_))
            if instruction.target.has_deep_wmma() && instruction.src[3..].iter().any(|&it| names(it)) =>
        {
            How::DATA
        }
        (_, Op::Alu(alu))
            if matches!(alu.func, Func::Dot(..)) && names(alu.operand(instruction, 2)) && is_last_read() =>
        {
            How::ADDEND
        }
        _ if instruction.src.iter().any(is_zero_flag) => How::ZERO_FLAG,
        _ => How::SOURCE,
    }
}
