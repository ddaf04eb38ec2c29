//! Operations that compute each lane's result from that lane's values.

use super::Format;
use super::types::{Type, TypedName};
use crate::{Encoding, Instruction, Operand, OtherHalf, Target};

/// The outcomes of a comparison for which it is true.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition {
    pub less: bool,
    pub equal: bool,
    pub greater: bool,
    pub unordered: bool,
}

impl Condition {
    pub(super) fn from_name(name: &str) -> Option<Condition> {
        // In the order of their opcodes, where each outcome is one bit.
        const NAMES: [&str; 16] =
            ["f", "lt", "eq", "le", "gt", "lg", "ge", "o", "u", "nge", "nlg", "ngt", "nle", "neq", "nlt", "t"];
        let name = match name {
            "ne" => "lg",
            "tru" => "t",
            other => other,
        };
        let bits = NAMES.iter().position(|known| *known == name)?;
        Some(Condition { less: bits & 1 != 0, equal: bits & 2 != 0, greater: bits & 4 != 0, unordered: bits & 8 != 0 })
    }
}

/// A function, apart from the types that it works on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Func {
    Move,
    Select,
    Compare(Condition),
    Class,
    Add,
    Sub,
    /// With a carry out, and a carry in where there is a third source.
    AddCarry,
    SubBorrow,
    Add3,
    /// The sum of two saturates, and is then compared with a third.
    AddMin,
    AddMax,
    Mul,
    MulHigh,
    Mul24,
    MulHigh24,
    /// Multiply and add. For floats the product is rounded and denormals are flushed.
    Mad,
    Mad24,
    Fma,
    /// Each source is an f32 or either f16 half of its register.
    FmaMix,
    MadMix,
    /// Zero times anything is zero, as in DirectX 9.
    MulLegacy,
    MadLegacy,
    FmaLegacy,
    Min,
    Max,
    Min3,
    Max3,
    Med3,
    MinMax,
    MaxMin,
    /// These six pass NaNs on.
    Minimum,
    Maximum,
    Minimum3,
    Maximum3,
    MinimumMaximum,
    MaximumMinimum,
    Not,
    And,
    Or,
    Xor,
    Xnor,
    Or3,
    Xor3,
    AndOr,
    XorAdd,
    BitOp3,
    ShiftLeft,
    /// Arithmetic for signed types.
    ShiftRight,
    ShiftLeftAdd,
    ShiftLeftOr,
    AddShiftLeft,
    FieldExtract,
    FieldInsert,
    FieldMask,
    AlignBit,
    AlignByte,
    PermuteBytes,
    ReverseBits,
    CountBits,
    LeadingZeros,
    LeadingSignBits,
    TrailingZeros,
    CountLowerLanesLow,
    CountLowerLanesHigh,
    AbsoluteDifference,
    Convert,
    ConvertFloor,
    ConvertNearest,
    ConvertByte(u8),
    /// Converts two values, and puts them into the halves of one register.
    ConvertPack,
    ConvertPackTowardZero,
    Floor,
    Ceil,
    Trunc,
    RoundEven,
    Fract,
    Mantissa,
    Exponent,
    Ldexp,
    Reciprocal,
    ReciprocalSqrt,
    Sqrt,
    Exp2,
    Log2,
    /// The angle is in turns.
    Sin,
    Cos,
    Tanh,
    DivScale,
    DivFmas,
    DivFixup,
    TrigPreop,
    /// The products of the values packed in two registers, and a third source, added.
    Dot(Format, Format),
    /// The absolute differences of packed values of `bits` each, shifted left and added to a third source.
    /// `masked` leaves out those where the second value is zero.
    SumOfDifferences {
        bits: u8,
        shift: u8,
        masked: bool,
    },
    /// That sum of bytes for four places in a 64-bit source, into four results of `bits` each.
    FourSumsOfDifferences {
        bits: u8,
        masked: bool,
    },
    AverageBytes,
    /// Two values, shifted right and saturated to a byte each.
    ShiftPackBytes {
        signed: bool,
    },
    SaturatePackBytes,
    SaturatePackNibbles {
        signed: bool,
    },
    /// Sixteen entries of so many bits, out of the table in the first two sources, by the nibbles of the third.
    LookUp(u8),
    /// The address for `ds_bpermute` of a lane in the lane's own group.
    LaneInGroup,
    /// Converts a float into one byte of a third source.
    ConvertIntoByte,
    /// A signed 4-bit number of sixteenths.
    ConvertSixteenths,
    /// [-1, 1] or [0, 1] to the whole range of an integer type.
    ConvertNormalized,
    ConvertPackNormalized,
    /// Of a direction's face of a cube map: its number, two coordinates, and twice the major axis.
    Cube(u8),
    MulLit,
    NextRandom,
}

impl Func {
    pub fn is_transcendental(self) -> bool {
        use Func::*;
        matches!(self, Reciprocal | ReciprocalSqrt | Sqrt | Exp2 | Log2 | Sin | Cos | Tanh)
    }

    /// Whether it is a minimum, a maximum or a median.
    pub fn chooses_a_source(self) -> bool {
        use Func::*;
        matches!(self, Min | Max | Min3 | Max3 | Med3 | MinMax | MaxMin)
            || matches!(self, Minimum | Maximum | Minimum3 | Maximum3 | MinimumMaximum | MaximumMinimum)
    }

    pub fn is_approximate(self, target: Target) -> bool {
        let are_dots_known = target.has_wave32() && target.is_product_adder_confirmed();
        self.is_transcendental() || matches!(self, Func::Dot(format, _) if format.is_float() && !are_dots_known)
    }

    /// What is applied to each of two sources, where the results fill the halves of a register.
    pub fn packs(self) -> Option<Func> {
        match self {
            Func::ConvertPack | Func::ConvertPackTowardZero => Some(Func::Convert),
            Func::ConvertPackNormalized => Some(Func::ConvertNormalized),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alu {
    pub func: Func,
    pub result: Type,
    /// In the instruction's order.
    pub sources: [Option<Type>; 3],
    /// The function takes the first two sources the other way round.
    pub reversed: bool,
    /// The third source is the destination's old value.
    pub accumulates: bool,
    /// The function is applied twice: to two halves of a register, or to two registers.
    pub packed: bool,
    /// A 16-bit result leaves the rest of its register alone; otherwise that becomes zero.
    pub keeps_other_half: bool,
    /// `v_cmpx`
    pub writes_exec: bool,
}

/// The function of a stem, and its sources: `t` has the last suffix's type, `r` the result's, `u` is a u32,
/// `m` a lane mask, and `a` the destination. A leading `<` swaps the first two.
fn row(stem: &str, has_24_bit_sources: bool) -> Option<(Func, &'static str)> {
    use Func::*;
    Some(match stem {
        "mul" if has_24_bit_sources => (Mul24, "tt"),
        "mul_hi" if has_24_bit_sources => (MulHigh24, "tt"),
        "mad" if has_24_bit_sources => (Mad24, "ttt"),
        "mov" | "accvgpr_mov" | "accvgpr_read" | "accvgpr_write" => (Move, "t"),
        "cndmask" => (Select, "ttm"),
        "add" | "add_nc" | "add_co" => (Add, "tt"),
        "sub" | "sub_nc" | "sub_co" => (Sub, "tt"),
        "subrev" | "subrev_nc" | "subrev_co" => (Sub, "<tt"),
        "addc" | "addc_co" | "add_co_ci" => (AddCarry, "ttm"),
        "subb" | "subb_co" | "sub_co_ci" => (SubBorrow, "ttm"),
        "subbrev" | "subbrev_co" | "subrev_co_ci" => (SubBorrow, "<ttm"),
        "add3" => (Add3, "ttt"),
        "add_min" => (AddMin, "ttt"),
        "add_max" => (AddMax, "ttt"),
        "mul" | "mul_lo" => (Mul, "tt"),
        "mul_hi" => (MulHigh, "tt"),
        "mad" | "mad_co" | "mad_nc" | "madak" | "madmk" => (Mad, "ttr"),
        "mac" => (Mad, "tta"),
        "fma" | "fmaak" | "fmamk" => (Fma, "ttt"),
        "fmac" => (Fma, "tta"),
        "fma_mix" | "fma_mixlo" | "fma_mixhi" => (FmaMix, "uuu"),
        "mad_mix" | "mad_mixlo" | "mad_mixhi" => (MadMix, "uuu"),
        "mul_legacy" | "mul_dx9_zero" => (MulLegacy, "tt"),
        "mad_legacy" => (MadLegacy, "ttt"),
        "mac_legacy" => (MadLegacy, "tta"),
        "fma_legacy" | "fma_dx9_zero" => (FmaLegacy, "ttt"),
        "fmac_legacy" | "fmac_dx9_zero" => (FmaLegacy, "tta"),
        "min" | "min_num" => (Min, "tt"),
        "max" | "max_num" => (Max, "tt"),
        "min3" | "min3_num" => (Min3, "ttt"),
        "max3" | "max3_num" => (Max3, "ttt"),
        "med3" | "med3_num" => (Med3, "ttt"),
        "minmax" | "minmax_num" => (MinMax, "ttt"),
        "maxmin" | "maxmin_num" => (MaxMin, "ttt"),
        "minimum" => (Minimum, "tt"),
        "maximum" => (Maximum, "tt"),
        "minimum3" => (Minimum3, "ttt"),
        "maximum3" => (Maximum3, "ttt"),
        "minimummaximum" => (MinimumMaximum, "ttt"),
        "maximumminimum" => (MaximumMinimum, "ttt"),
        "not" => (Not, "t"),
        "and" => (And, "tt"),
        "or" => (Or, "tt"),
        "xor" => (Xor, "tt"),
        "xnor" => (Xnor, "tt"),
        "or3" => (Or3, "ttt"),
        "xor3" => (Xor3, "ttt"),
        "and_or" => (AndOr, "ttt"),
        "xad" => (XorAdd, "ttt"),
        "bitop3" | "bitop2" => (BitOp3, "ttt"),
        "lshlrev" => (ShiftLeft, "<ct"),
        "lshrrev" | "ashrrev" => (ShiftRight, "<ct"),
        "lshl_add" => (ShiftLeftAdd, "tut"),
        "lshl_or" => (ShiftLeftOr, "ttt"),
        "add_lshl" => (AddShiftLeft, "ttt"),
        "bfe" => (FieldExtract, "tuu"),
        "bfi" => (FieldInsert, "ttt"),
        "bfm" => (FieldMask, "tt"),
        "alignbit" => (AlignBit, "ttt"),
        "alignbyte" => (AlignByte, "ttt"),
        "perm" => (PermuteBytes, "ttt"),
        "bfrev" => (ReverseBits, "t"),
        "bcnt" => (CountBits, "tt"),
        "clz" => (LeadingZeros, "t"),
        "ffbh" | "cls" => (LeadingSignBits, "t"),
        "ffbl" | "ctz" => (TrailingZeros, "t"),
        "mbcnt_lo" => (CountLowerLanesLow, "tt"),
        "mbcnt_hi" => (CountLowerLanesHigh, "tt"),
        "sad" => (AbsoluteDifference, "uuu"),
        "cvt" | "cvt_hi" => (Convert, "t"),
        "cvt_flr" | "cvt_floor" => (ConvertFloor, "t"),
        "cvt_rpi" | "cvt_nearest" => (ConvertNearest, "t"),
        "cvt_pk" | "pack" => (ConvertPack, "tt"),
        "cvt_pkrtz" | "cvt_pk_rtz" => (ConvertPackTowardZero, "tt"),
        "cvt_norm" => (ConvertNormalized, "t"),
        "cvt_pknorm" | "cvt_pk_norm" => (ConvertPackNormalized, "tt"),
        "cubeid" => (Cube(0), "ttt"),
        "cubesc" => (Cube(1), "ttt"),
        "cubetc" => (Cube(2), "ttt"),
        "cubema" => (Cube(3), "ttt"),
        "mullit" => (MulLit, "ttt"),
        "prng" => (NextRandom, "t"),
        "floor" => (Floor, "t"),
        "ceil" => (Ceil, "t"),
        "trunc" => (Trunc, "t"),
        "rndne" => (RoundEven, "t"),
        "fract" => (Fract, "t"),
        "frexp_mant" => (Mantissa, "t"),
        "frexp_exp" => (Exponent, "t"),
        "ldexp" => (Ldexp, "te"),
        "rcp" | "rcp_iflag" => (Reciprocal, "t"),
        "rsq" => (ReciprocalSqrt, "t"),
        "sqrt" => (Sqrt, "t"),
        "exp" | "exp_legacy" => (Exp2, "t"),
        "log" | "log_legacy" => (Log2, "t"),
        "sin" => (Sin, "t"),
        "cos" => (Cos, "t"),
        "tanh" => (Tanh, "t"),
        "permlane_idx_gen" => (LaneInGroup, "tt"),
        "div_scale" => (DivScale, "ttt"),
        "div_fmas" => (DivFmas, "ttt"),
        "div_fixup" | "div_fixup_legacy" => (DivFixup, "ttt"),
        "trig_preop" => (TrigPreop, "tu"),
        _ => return None,
    })
}

/// The operations on packed values, whose suffixes are not the types of their registers: the function, the result,
/// the type for `t`, and the sources as in [`row`].
fn packed_row(name: &str, instruction: &Instruction) -> Option<(Func, Type, Type, &'static str)> {
    use {Func::*, Type::*};
    let sum = |bits, shift, masked| (SumOfDifferences { bits, shift, masked }, U32, U32, "uuu");
    let four_sums = |bits, masked| (FourSumsOfDifferences { bits, masked }, U64, U64, "tut");
    let has_halves = instruction.target.has_true16();
    Some(match name {
        "sad_u8" => sum(8, 0, false),
        "sad_hi_u8" => sum(8, 16, false),
        "sad_u16" => sum(16, 0, false),
        "msad_u8" => sum(8, 0, true),
        "qsad_pk_u16_u8" => four_sums(16, false),
        "mqsad_pk_u16_u8" => four_sums(16, true),
        "mqsad_u32_u8" => four_sums(32, true),
        "lerp_u8" => (AverageBytes, U32, U32, "uuu"),
        "ashr_pk_i8_i32" | "ashr_pk_u8_i32" => (ShiftPackBytes { signed: name.contains("i8") }, U16, I32, "ttu"),
        "sat_pk_u8_i16" => (SaturatePackBytes, if has_halves { U16 } else { U32 }, U32, "u"),
        "sat_pk4_i4_i8" | "sat_pk4_u4_u8" => (SaturatePackNibbles { signed: name.ends_with("i8") }, U16, U32, "u"),
        "perm_pk16_b4_u4" => (LookUp(4), U64, U64, "uut"),
        "perm_pk16_b6_u4" => (LookUp(6), U64, U64, "utt"),
        "perm_pk16_b8_u4" => (LookUp(8), U64, U64, "ttt"),
        "cvt_pk_u8_f32" => (ConvertIntoByte, U32, F32, "tuu"),
        "cvt_pkaccum_u8_f32" => (ConvertIntoByte, U32, F32, "tua"),
        "cvt_off_f32_i4" => (ConvertSixteenths, F32, U32, "u"),
        _ => {
            let words: Vec<_> = name.strip_prefix("dot")?.split('_').collect();
            let format = |index: usize| {
                let name = words.get(2 + index).or(words.get(2))?;
                Format::from_name(name, instruction.target, instruction.modifiers.neg >> index & 1 != 0)
            };
            let shape = if words[0].ends_with('c') { "uua" } else { "uur" };
            (Dot(format(0)?, format(1)?), Type::from_suffix(words.get(1)?)?, U32, shape)
        }
    })
}

impl Alu {
    pub(super) fn of(instruction: &Instruction) -> Option<Alu> {
        let prefixes = ["v_dual_", "v_s_", "v_pk_", "v_", "s_"];
        let name = prefixes.iter().find_map(|prefix| instruction.mnemonic.strip_prefix(prefix))?;
        if let Some(byte) = name.strip_prefix("cvt_f32_ubyte") {
            return Some(Alu::new(Func::ConvertByte(byte.parse().ok()?), Type::F32, Type::U32, "t"));
        }
        if let Some((func, result, source, shape)) = packed_row(name, instruction) {
            return Some(Alu { keeps_other_half: result.bits() == 16, ..Alu::new(func, result, source, shape) });
        }
        let TypedName { stem, result, source } = TypedName::parse(name)?;
        if let Some((kind @ ("cmp" | "cmpx"), condition)) = stem.split_once('_') {
            let (func, shape) = match condition {
                "class" => (Func::Class, "tc"),
                _ => (Func::Compare(Condition::from_name(condition)?), "tt"),
            };
            return Some(Alu { writes_exec: kind == "cmpx", ..Alu::new(func, Type::Mask, source, shape) });
        }

        let (func, shape) = row(stem, name.ends_with("24"))?;
        let carries = instruction.mask_dst != Operand::None;
        let func = match (func, source) {
            // gfx8 has no add without a carry, and does not say so in the name.
            (Func::Add, _) if carries => Func::AddCarry,
            (Func::Sub, _) if carries => Func::SubBorrow,
            (Func::LeadingSignBits, Type::U32) => Func::LeadingZeros,
            // For 16 bits, "legacy" is about the register's other half and not about zero.
            (Func::MadLegacy, _) if source.bits() == 16 => Func::Mad,
            (Func::FmaLegacy, _) if source.bits() == 16 => Func::Fma,
            _ => func,
        };
        let mut alu = Alu::new(func, result, source, shape);
        alu.packed = instruction.mnemonic.starts_with("v_pk_");
        if alu.packed && func == Func::Move {
            alu.sources[1] = alu.sources[0];
        }
        if matches!(func, Func::AlignBit | Func::AlignByte) {
            // The count may be either half of its register.
            alu.sources[2] = Some(Type::U16);
        }
        alu.keeps_other_half = alu.writes_one_half() && keeps_other_half(instruction, stem, result);
        Some(alu)
    }

    /// Besides the letters of [`row`], `c` is a count and `e` an exponent: 16 bits wide beside 16-bit values.
    fn new(func: Func, result: Type, source: Type, shape: &str) -> Alu {
        let narrow = source.bits() == 16;
        let mut types = shape.trim_start_matches('<').chars().map(|letter| match letter {
            'r' | 'a' => result,
            'm' => Type::Mask,
            'c' if narrow => Type::U16,
            'e' if narrow => Type::I16,
            'u' | 'c' => Type::U32,
            'e' => Type::I32,
            _ => source,
        });
        Alu {
            func,
            result,
            sources: std::array::from_fn(|_| types.next()),
            reversed: shape.starts_with('<'),
            accumulates: shape.ends_with('a'),
            packed: false,
            keeps_other_half: false,
            writes_exec: false,
        }
    }

    /// The type of the values that the function works on.
    pub fn main_type(&self) -> Type {
        self.sources[usize::from(self.reversed)].unwrap_or(self.result)
    }

    pub fn writes_one_half(&self) -> bool {
        let fills_both = self.packed || self.func.packs().is_some();
        self.result.bits() == 16 && !fills_both
    }

    pub fn writes_high_half(&self, instruction: &Instruction) -> bool {
        let selected = match self.func {
            Func::FmaMix | Func::MadMix => instruction.mnemonic.contains("mixhi"),
            _ => instruction.modifiers.op_sel & 8 != 0,
        };
        self.writes_one_half() && selected
    }

    /// Whether a 16-bit source of an operation that is not packed is the top of its register.
    pub fn reads_high_half(&self, instruction: &Instruction, index: usize) -> bool {
        let bit = if self.accumulates && index == 2 { 3 } else { index };
        instruction.modifiers.op_sel >> bit & 1 != 0 || instruction.mnemonic == "s_cvt_hi_f32_f16"
    }

    /// Whether the low or the high result of a packed operation takes the upper half, or second register, of a source.
    pub fn reads_high_part(&self, instruction: &Instruction, index: usize, for_high_result: bool) -> bool {
        if self.repeats_scalar(instruction, index) {
            return false;
        } else if instruction.encoding != Encoding::Vop3p {
            return for_high_result && !self.repeats_constant(instruction, index);
        }
        let modifiers = &instruction.modifiers;
        let selectors = if for_high_result && self.func != Func::Move { modifiers.op_sel_hi } else { modifiers.op_sel };
        selectors >> index & 1 != 0
    }

    /// Whether a source of two f32 is one scalar that stands for both.
    pub fn repeats_scalar(&self, instruction: &Instruction, index: usize) -> bool {
        let is_vector = matches!(instruction.src[index], Operand::Vector { .. });
        self.result == Type::F32 && !is_vector && instruction.target.repeats_scalars_in_pairs()
    }

    /// Of a source of a mixed-precision operation.
    pub fn mixed_type(&self, instruction: &Instruction, index: usize) -> Type {
        match instruction.modifiers.op_sel_hi >> index & 1 {
            0 => Type::F32,
            _ if instruction.mnemonic.ends_with("bf16") => Type::Bf16,
            _ => Type::F16,
        }
    }

    /// Whether a source of two 16-bit floats is an inline constant that stands for both. Elsewhere it is the low one.
    pub fn repeats_constant(&self, instruction: &Instruction, index: usize) -> bool {
        let can_select = instruction.encoding == Encoding::Vop3p && !matches!(self.func, Func::Dot(Format::Bf16, _));
        matches!(instruction.src[index], Operand::Int(_) | Operand::Float(_))
            && instruction.target.has_true16()
            && !can_select
    }

    /// The operand behind a source, implicit ones included.
    pub fn operand(&self, instruction: &Instruction, index: usize) -> Operand {
        match instruction.src[index] {
            _ if self.accumulates && index == 2 => instruction.dst,
            Operand::None if self.sources[index] == Some(Type::Mask) => instruction.vcc(),
            operand => operand,
        }
    }
}

fn keeps_other_half(instruction: &Instruction, stem: &str, result: Type) -> bool {
    match instruction.target.other_half() {
        _ if matches!(instruction.dst, Operand::Scalar { .. }) => false,
        OtherHalf::ByOpcode => {
            let is_new = matches!(stem, "mad" | "fma" | "div_fixup" | "min3" | "max3" | "med3" | "bitop3");
            let is_short_mad = matches!(stem, "mac" | "madak" | "madmk");
            is_new || is_short_mad || stem.contains("_mix") || (matches!(stem, "add" | "sub") && result == Type::I16)
        }
        OtherHalf::Cleared => false,
        OtherHalf::Kept => true,
    }
}
