//! The scalar unit's integer operations.

use super::alu::Condition;
use super::types::{Type, TypedName};
use crate::{Encoding, Instruction, Operand};

/// A bitwise function of two values. `Not0` inverts the first and `Not1` the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Logic {
    And,
    Or,
    Xor,
    Nand,
    Nor,
    Xnor,
    AndNot0,
    AndNot1,
    OrNot0,
    OrNot1,
}

impl Logic {
    fn from_name(name: &str) -> Option<Logic> {
        Some(match name {
            "and" => Logic::And,
            "or" => Logic::Or,
            "xor" => Logic::Xor,
            "nand" => Logic::Nand,
            "nor" => Logic::Nor,
            "xnor" => Logic::Xnor,
            "andn1" | "and_not0" => Logic::AndNot0,
            "andn2" | "and_not1" => Logic::AndNot1,
            "orn1" | "or_not0" => Logic::OrNot0,
            "orn2" | "or_not1" => Logic::OrNot1,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScalarFunc {
    Move,
    /// The first source if SCC is set, else the second.
    Select,
    Compare(Condition),
    TestBit(bool),
    SetBit(bool),
    /// SCC is the carry for unsigned types and the overflow for signed ones.
    Add,
    Sub,
    AddWithCarry,
    SubWithBorrow,
    AddNoCarry,
    SubNoBorrow,
    ShiftLeftAdd(u8),
    Mul,
    MulHigh,
    Min,
    Max,
    Abs,
    AbsoluteDifference,
    Not,
    Logic(Logic),
    /// EXEC becomes the function of the source and EXEC. The destination gets the old EXEC.
    SaveExec(Logic),
    /// The same, but the destination gets the new EXEC.
    WriteExec(Logic),
    ShiftLeft,
    ShiftRight,
    FieldExtract,
    FieldMask,
    ReverseBits,
    CountBits(bool),
    FindFirst(bool),
    LeadingZeros,
    LeadingSignBits,
    SignExtend(u8),
    /// For each source, whether it gives its high half.
    Pack(bool, bool),
    WholeQuad,
    QuadMask,
    ReplicateBits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScalarOp {
    pub func: ScalarFunc,
    /// Of the first source.
    pub ty: Type,
    /// With the constant of the SOPK forms, and the destination where that is read too.
    pub sources: [Operand; 2],
}

impl ScalarOp {
    pub(super) fn of(instruction: &Instruction) -> Option<ScalarOp> {
        use ScalarFunc::*;
        let name = instruction.mnemonic.strip_prefix("s_")?;
        let [first, second, ..] = instruction.src;
        if name == "sext_i32_i8" {
            return Some(ScalarOp { func: SignExtend(8), ty: Type::U32, sources: [first, second] });
        }
        if ScalarOp::asks_for_cluster(instruction) {
            return Some(ScalarOp {
                func: Move,
                ty: Type::U32,
                sources: [Operand::Special(crate::Special::InCluster), Operand::None],
            });
        }
        let TypedName { stem, source: ty, .. } = TypedName::parse(name).filter(|name| !name.source.is_float())?;
        let func = match stem {
            "mov" | "movk" => Move,
            "cselect" | "cmov" | "cmovk" => Select,
            "bitcmp0" | "bitcmp1" => TestBit(stem.ends_with('1')),
            "bitset0" | "bitset1" => SetBit(stem.ends_with('1')),
            "add" | "add_co" | "addk" | "addk_co" => Add,
            "sub" | "sub_co" => Sub,
            "addc" | "add_co_ci" => AddWithCarry,
            "subb" | "sub_co_ci" => SubWithBorrow,
            "add_nc" => AddNoCarry,
            "sub_nc" => SubNoBorrow,
            "lshl1_add" | "lshl2_add" | "lshl3_add" | "lshl4_add" => ShiftLeftAdd(stem[4..5].parse().ok()?),
            "mul" | "mulk" => Mul,
            "mul_hi" => MulHigh,
            "min" => Min,
            "max" => Max,
            "abs" => Abs,
            "absdiff" => AbsoluteDifference,
            "not" => Not,
            "lshl" => ShiftLeft,
            "lshr" | "ashr" => ShiftRight,
            "bfe" => FieldExtract,
            "bfm" => FieldMask,
            "brev" => ReverseBits,
            "bcnt0" | "bcnt1" => CountBits(stem.ends_with('1')),
            "ff0" | "ff1" | "ctz" => FindFirst(stem != "ff0"),
            "flbit" | "clz" | "cls" if ty.is_signed() => LeadingSignBits,
            "flbit" | "clz" => LeadingZeros,
            "sext" => SignExtend(16),
            "pack_ll" | "pack_lh" | "pack_hl" | "pack_hh" => Pack(&stem[5..6] == "h", stem.ends_with('h')),
            "wqm" => WholeQuad,
            "quadmask" => QuadMask,
            "bitreplicate" => ReplicateBits,
            _ => match stem.rsplit_once('_') {
                Some(("cmp" | "cmpk", condition)) => Compare(Condition::from_name(condition)?),
                Some((logic, "saveexec")) => SaveExec(self::Logic::from_name(logic)?),
                Some((logic, "wrexec")) => WriteExec(self::Logic::from_name(logic)?),
                _ => Logic(self::Logic::from_name(stem)?),
            },
        };

        let extended = if ty.is_signed() { instruction.immediate as i16 as u32 } else { instruction.immediate.into() };
        let constant = Operand::Literal(extended);
        let old = instruction.dst;
        let sources = match (func, instruction.encoding) {
            (Move, Encoding::Sopk) => [constant, Operand::None],
            (Compare(_), Encoding::Sopk) => [first, constant],
            (Select, Encoding::Sopk) => [constant, old],
            (_, Encoding::Sopk) => [old, constant],
            (Select, Encoding::Sop1) => [first, old],
            (SetBit(_), _) => [old, first],
            _ => [first, second],
        };
        Some(ScalarOp { func, ty: if ty.bits() == 16 { Type::U32 } else { ty }, sources })
    }

    /// Every HIP kernel does so to find its work-group. As a move, it does not cut compiled code in two.
    pub(super) fn asks_for_cluster(instruction: &Instruction) -> bool {
        const CLUSTER_ID: u16 = 28 | 6 << 6 | 3 << 11;
        instruction.target.max_cluster_groups() > 1
            && instruction.mnemonic == "s_getreg_b32"
            && instruction.immediate == CLUSTER_ID
    }

    pub fn reads_scc(&self) -> bool {
        matches!(self.func, ScalarFunc::Select | ScalarFunc::AddWithCarry | ScalarFunc::SubWithBorrow)
    }

    pub fn writes_scc(&self) -> bool {
        use ScalarFunc::*;
        let moves = matches!(self.func, Move | Select | SetBit(_) | SignExtend(_) | Pack(..) | FieldMask);
        let reorders = matches!(self.func, ReverseBits | ReplicateBits);
        let searches = matches!(self.func, FindFirst(_) | LeadingZeros | LeadingSignBits);
        !(moves || reorders || searches || matches!(self.func, AddNoCarry | SubNoBorrow | Mul | MulHigh))
    }
}
