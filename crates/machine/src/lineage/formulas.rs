//! The formulas of each kind of operation.

use wavetrap_isa::op::{Alu, Conversion, Format, Func, LaneOp, MatrixOp, Op, ScalarFunc, ScalarOp, Type};
use wavetrap_isa::{Encoding, Instruction, Operand};
use wavetrap_semantics::vector::operands::sdwa_field;

use super::field::{Field, format_of, integer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// A float is computed from floats.
    Arithmetic,
    Copy,
    /// The third source, a mask, chooses the first if it is clear and else the second.
    Select,
    /// The result is a mask that may say whether a source is a NaN.
    Test,
    /// Any other comparison of floats.
    Compare,
    /// Each byte comes from the same byte of the sources, as in logic and in the addition that rounds to bf16.
    InPlace,
    /// By the second source. A third is merged in place.
    ShiftLeft,
    ShiftRight,
    /// The first two sources are shifted right as one, by the third times so many bits.
    Align(u64),
    /// Each byte of the third source chooses one of the first two.
    Permute,
}

impl Rule {
    pub fn gives_mask(self) -> bool {
        matches!(self, Rule::Test | Rule::Compare)
    }
}

pub struct Formula {
    pub result: Field,
    pub sources: Vec<Field>,
    pub rule: Rule,
    /// The lanes for which it holds.
    pub lanes: u64,
}

impl Formula {
    pub fn compares_floats(&self) -> bool {
        self.rule.gives_mask() && self.sources[0].format.is_float()
    }
}

fn formula(result: Field, rule: Rule, sources: impl IntoIterator<Item = Field>) -> Formula {
    Formula { result, sources: sources.into_iter().collect(), rule, lanes: !0 }
}

pub(super) fn of(instruction: &Instruction, op: &Op) -> Vec<Formula> {
    match op {
        Op::Alu(alu) => of_alu(instruction, alu),
        Op::Dual(first, second) => {
            let second = instruction.second_half().map(|half| of_alu(&half, second));
            of_alu(instruction, first).into_iter().chain(second.into_iter().flatten()).collect()
        }
        Op::Scalar(scalar) => of_scalar(instruction, scalar),
        Op::Lane(lane) => of_exchange(instruction, *lane),
        Op::Convert(conversion) => of_conversion(instruction, conversion),
        Op::Matrix(matrix) if matrix.result.is_float() => of_matrix(instruction, matrix),
        _ => Vec::new(),
    }
}

fn of_alu(instruction: &Instruction, alu: &Alu) -> Vec<Formula> {
    let Some(rule) = rule_of(instruction, alu) else { return Vec::new() };
    let format = format_of(alu.result);
    if alu.func.packs().is_some() {
        let format = if alu.result.is_float() { format } else { integer(16) };
        let half = |index| Field::new(instruction.dst, 16 * index, format);
        return (0..2).map(|index| formula(half(index), rule, source(instruction, alu, index, false))).collect();
    }
    let part = |is_high: bool| {
        let mut sources: Vec<_> = match alu.func {
            Func::Dot(first, second) => terms(instruction, alu, [first, second]),
            Func::Move if is_high => source(instruction, alu, 1, false).into_iter().collect(),
            // This decides from the denominator and the numerator alone whether the quotient is a NaN.
            Func::DivFixup => [2, 1].into_iter().filter_map(|index| source(instruction, alu, index, false)).collect(),
            _ => (0..3).filter_map(|index| source(instruction, alu, index, is_high)).collect(),
        };
        sources.swap(0, usize::from(alu.reversed));
        sources.retain(|source| rule != Rule::Arithmetic || source.format.is_float());
        let is_top = is_high || alu.writes_high_half(instruction);
        let result = match instruction.modifiers.sdwa {
            _ if instruction.encoding == Encoding::Sopc => Field::SCC,
            _ if rule.gives_mask() => Field::new(instruction.mask_dst, 0, format),
            Some(sdwa) => selected(instruction.dst, sdwa.dst_sel, format),
            None => Field::new(instruction.dst, usize::from(is_top) * format.bits(), format),
        };
        formula(result, rule, sources)
    };
    let parts = [false, true].into_iter().take(1 + usize::from(alu.packed));
    parts.map(part).filter(|formula| !formula.sources.is_empty()).collect()
}

fn rule_of(instruction: &Instruction, alu: &Alu) -> Option<Rule> {
    use Func::*;
    let has_floats = alu.main_type().is_float();
    Some(match alu.func {
        Move => Rule::Copy,
        Select => Rule::Select,
        Class => Rule::Test,
        Compare(condition) => {
            let asks_if_ordered = condition.less == condition.equal && condition.equal == condition.greater;
            let is_test = !has_floats || asks_if_ordered || instruction.src[0] == instruction.src[1];
            if is_test { Rule::Test } else { Rule::Compare }
        }
        // Any division with a zero in it goes through NaN here.
        DivScale => return None,
        _ if alu.result.is_float() => Rule::Arithmetic,
        ConvertPack if alu.result == Type::U32 => Rule::InPlace,
        _ if has_floats => return None,
        And | Or | Xor | Or3 | AndOr | BitOp3 | FieldInsert | ConvertPack => Rule::InPlace,
        Add | AddCarry | Add3 | Sub | SubBorrow => Rule::InPlace,
        ShiftLeft | ShiftLeftOr | ShiftLeftAdd => Rule::ShiftLeft,
        ShiftRight | FieldExtract => Rule::ShiftRight,
        AlignBit => Rule::Align(1),
        AlignByte => Rule::Align(8),
        PermuteBytes => Rule::Permute,
        _ => return None,
    })
}

/// What an SDWA selector takes of an operand.
fn selected(operand: Operand, selector: u8, format: Format) -> Field {
    match sdwa_field(selector) {
        Some((first, width)) if format.bits() > width as usize && !format.is_float() => {
            Field::new(operand, first as usize, integer(width))
        }
        Some((first, _)) if format.bits() <= 16 => Field::new(operand, first as usize, format),
        _ => Field::new(operand, 0, format),
    }
}

/// `is_high` says which result of a packed operation it is for.
fn source(instruction: &Instruction, alu: &Alu, index: usize, is_high: bool) -> Option<Field> {
    let modifiers = &instruction.modifiers;
    let ty = match alu.sources[index]? {
        _ if !matches!(alu.func, Func::FmaMix | Func::MadMix) => alu.sources[index]?,
        _ => alu.mixed_type(instruction, index),
    };
    let format = format_of(ty);
    let operand = alu.operand(instruction, index);
    let is_top = match alu.packed {
        true => alu.reads_high_part(instruction, index, is_high),
        false => ty.bits() == 16 && alu.reads_high_half(instruction, index),
    };
    let field = match modifiers.sdwa.filter(|_| index < 2) {
        Some(sdwa) => selected(operand, sdwa.src_sel[index], format),
        None => Field::new(operand, usize::from(is_top) * format.bits(), format),
    };
    Some(field.routed_if(index == 0 && modifiers.dpp.is_some()))
}

/// Of a dot product of floats: the factors in pairs, and then the addend.
fn terms(instruction: &Instruction, alu: &Alu, formats: [Format; 2]) -> Vec<Field> {
    let factor = |index: usize, item: usize| {
        let format = formats[index];
        let item = if format.bits() == 16 { alu.reads_high_part(instruction, index, item == 1).into() } else { item };
        let field = Field::new(instruction.src[index], item * format.bits(), format);
        field.routed_if(index == 0 && instruction.modifiers.dpp.is_some())
    };
    let pairs = (0..32 / formats[0].bits()).flat_map(|item| [factor(0, item), factor(1, item)]);
    pairs.chain(source(instruction, alu, 2, false)).collect()
}

fn of_scalar(instruction: &Instruction, op: &ScalarOp) -> Vec<Formula> {
    let format = format_of(op.ty);
    let result = Field::new(instruction.dst, 0, format);
    let [first, second] = op.sources.map(|source| Field::new(source, 0, format));
    let rule = match op.func {
        ScalarFunc::Select => return vec![formula(result, Rule::Select, [second, first, Field::SCC])],
        ScalarFunc::Compare(_) => return vec![formula(Field::SCC, Rule::Test, [first, second])],
        ScalarFunc::Pack(first_is_high, second_is_high) => {
            let packed = |index: usize, is_high| {
                formula(half(instruction.dst, index == 1), Rule::Copy, [half(op.sources[index], is_high)])
            };
            return vec![packed(0, first_is_high), packed(1, second_is_high)];
        }
        ScalarFunc::Move => Rule::Copy,
        ScalarFunc::Logic(_) | ScalarFunc::SetBit(_) | ScalarFunc::Add | ScalarFunc::Sub => Rule::InPlace,
        ScalarFunc::ShiftLeft => Rule::ShiftLeft,
        ScalarFunc::ShiftRight | ScalarFunc::FieldExtract => Rule::ShiftRight,
        _ => return Vec::new(),
    };
    vec![formula(result, rule, [first, second])]
}

fn half(operand: Operand, is_high: bool) -> Field {
    Field::new(operand, 16 * usize::from(is_high), integer(16))
}

fn of_exchange(instruction: &Instruction, op: LaneOp) -> Vec<Formula> {
    let data = if op == LaneOp::Swizzle { instruction.addressing.vector } else { instruction.src[0] };
    let bits = if matches!(instruction.dst, Operand::Scalar { count: 2, .. }) { 64 } else { 32 };
    let [from, to] = [data, instruction.dst].map(|operand| Field::new(operand, 0, integer(bits)));
    let copy = |to: Field, from: Field, lanes: u64| Formula { lanes, ..formula(to, Rule::Copy, [from]) };
    match op {
        LaneOp::SwapRegisters | LaneOp::SwapRelative => vec![copy(to, from, !0), copy(from, to, !0)],
        LaneOp::SwapHalves => {
            let from = half(data, instruction.modifiers.op_sel & 1 != 0);
            let to = half(instruction.dst, instruction.modifiers.op_sel & 8 != 0);
            vec![copy(to, from, !0), copy(from, to, !0)]
        }
        LaneOp::SwapRows(width) => {
            let even = (0..64).filter(|lane| lane & width == 0).fold(0, |lanes, lane| lanes | 1 << lane);
            let swapped = [copy(to, from.routed_if(true), !even), copy(from, to.routed_if(true), even)];
            swapped.into_iter().chain([copy(to, to, even), copy(from, from, !even)]).collect()
        }
        _ => vec![copy(to, from.routed_if(true), !0)],
    }
}

fn of_conversion(instruction: &Instruction, op: &Conversion) -> Vec<Formula> {
    let scale = instruction.src[op.value_sources + usize::from(op.is_stochastic)];
    let scale = op.is_scaled.then(|| Field::new(scale, 0, Format::F32));
    let converted = |item: usize| {
        let index = item % op.value_sources;
        let first_bit = op.source_bit + item / op.value_sources * op.from.bits();
        let is_routed = index == 0 && instruction.modifiers.dpp.is_some();
        let value = Field::new(instruction.src[index], first_bit, op.from).routed_if(is_routed);
        let result = Field::new(instruction.dst, op.result_bit + item * op.to.bits(), op.to);
        formula(result, Rule::Arithmetic, [value].into_iter().chain(scale))
    };
    (0..op.count).map(converted).collect()
}

/// One for each item of D, with that of C as its source. The factors lie in other lanes, where `product` finds them.
fn of_matrix(instruction: &Instruction, op: &MatrixOp) -> Vec<Formula> {
    let addend = op.addend(instruction);
    let element = |item: usize| {
        let half = op.result_half(instruction);
        let first_bit = half.map_or(item * op.result.bits(), |is_high| 32 * item + 16 * usize::from(is_high));
        let addend_bit = if matches!(addend, Operand::Vector { .. }) { first_bit } else { 0 };
        let result = Field::new(instruction.dst, first_bit, op.result);
        formula(result, Rule::Arithmetic, [Field::new(addend, addend_bit, op.result)])
    };
    (0..op.result_items()).map(element).collect()
}
