//! Which bits of a result are undefined, given those of its sources.
//!
//! Compilers pack defined and undefined bits into one register, and feed undefined halves to instructions whose
//! result does not depend on them. So masks, shifts and carries are followed bit by bit. Moving bytes or masking them
//! is copying; all else computes.

use std::ops::{Add, BitAnd, BitOr, BitXor, Not};

use wavetrap_isa::op::{Alu, Condition, Func, Logic, Op, ScalarFunc, ScalarOp};
use wavetrap_isa::{Instruction, Operand};

/// A value, and the bits of it that mean nothing.
#[derive(Clone, Copy, Default)]
pub struct Bits {
    pub value: u64,
    pub undefined: u64,
}

impl BitAnd for Bits {
    type Output = Bits;
    fn bitand(self, other: Bits) -> Bits {
        let may_be_one = (self.value | self.undefined) & (other.value | other.undefined);
        Bits { value: self.value & other.value, undefined: (self.undefined | other.undefined) & may_be_one }
    }
}

impl Not for Bits {
    type Output = Bits;
    fn not(self) -> Bits {
        Bits { value: !self.value, ..self }
    }
}

impl BitOr for Bits {
    type Output = Bits;
    fn bitor(self, other: Bits) -> Bits {
        !(!self & !other)
    }
}

impl BitXor for Bits {
    type Output = Bits;
    fn bitxor(self, other: Bits) -> Bits {
        self & !other | !self & other
    }
}

/// Also right for subtraction and multiplication: a bit depends only on those below it.
impl Add for Bits {
    type Output = Bits;
    #[allow(clippy::suspicious_arithmetic_impl)]
    fn add(self, other: Bits) -> Bits {
        let undefined = self.undefined | other.undefined;
        Bits { value: self.value.wrapping_add(other.value), undefined: undefined | undefined.wrapping_neg() }
    }
}

impl Bits {
    const fn known(value: u64) -> Bits {
        Bits { value, undefined: 0 }
    }

    fn map(self, change: impl Fn(u64) -> u64) -> Bits {
        Bits { value: change(self.value), undefined: change(self.undefined) }
    }

    /// `change` moves bits by `count`, of which the bits in `mask` are used.
    fn shifted(self, count: Bits, mask: u64, change: impl Fn(u64, u32) -> u64) -> Bits {
        if count.undefined & mask != 0 {
            return Bits { value: 0, undefined: !0 };
        }
        self.map(|bits| change(bits, (count.value & mask) as u32))
    }

    fn left(self, count: Bits, width: u32) -> Bits {
        self.shifted(count, u64::from(width) - 1, |bits, count| bits << count)
    }

    fn right(self, count: Bits, width: u32, is_signed: bool) -> Bits {
        self.extended(width, is_signed).shifted(count, u64::from(width) - 1, |bits, count| {
            if is_signed { (bits as i64 >> count) as u64 } else { bits >> count }
        })
    }

    fn extended(self, width: u32, is_signed: bool) -> Bits {
        let Some(unused) = 64u32.checked_sub(width).filter(|_| width > 0) else { return Bits::known(0) };
        self.map(|bits| if is_signed { ((bits << unused) as i64 >> unused) as u64 } else { bits << unused >> unused })
    }

    /// Whether it is unknown if this is zero.
    pub fn may_be_zero(self) -> bool {
        self.undefined != 0 && self.value & !self.undefined == 0
    }
}

fn all_if(is_undefined: bool) -> u64 {
    if is_undefined { !0 } else { 0 }
}

fn compare(condition: Condition, a: Bits, b: Bits, is_integer: bool) -> u64 {
    let undefined = a.undefined | b.undefined;
    let differing = (a.value ^ b.value) & !(a.undefined | b.undefined);
    // A defined bit that differs settles equality, and order too if it lies above all undefined ones.
    let is_settled =
        is_integer && if condition.less == condition.greater { differing != 0 } else { differing > undefined };
    let is_constant = is_integer && condition.less == condition.equal && condition.greater == condition.equal;
    all_if(undefined != 0 && !is_settled && !is_constant)
}

fn select(chooser: Bits, if_set: Bits, if_clear: Bits) -> (u64, bool) {
    if chooser.undefined & 1 != 0 {
        return (if_set.undefined | if_clear.undefined | (if_set.value ^ if_clear.value), true);
    }
    (if chooser.value & 1 != 0 { if_set } else { if_clear }.undefined, false)
}

/// Whether an instruction takes a register from itself, as `v_xor_b32 v0, v0, v0` does. What that holds then means nothing.
pub fn cancels_itself(op: &Op, instruction: &Instruction) -> bool {
    let is_twice = |[a, b]: [Operand; 2]| a == b;
    match op {
        Op::Alu(alu) => {
            let modifiers = &instruction.modifiers;
            let takes_same_bits = modifiers.dpp.is_none() && modifiers.sdwa.is_none() && alu.main_type().bits() >= 32;
            matches!(alu.func, Func::Xor | Func::Xnor | Func::Sub | Func::SubBorrow)
                && !alu.main_type().is_float()
                && takes_same_bits
                && is_twice([0, 1].map(|index| alu.operand(instruction, index)))
        }
        Op::Scalar(op) => {
            use ScalarFunc::{Sub, SubNoBorrow, SubWithBorrow};
            let is_difference = matches!(op.func, Sub | SubNoBorrow | SubWithBorrow) && !op.ty.is_float();
            let is_opposed =
                matches!(op.func, ScalarFunc::Logic(Logic::Xor | Logic::Xnor | Logic::AndNot0 | Logic::AndNot1));
            (is_difference || is_opposed) && is_twice([op.sources[0], op.sources[1]])
        }
        _ => false,
    }
}

/// Whether [`alu`] looks at the sources' values.
pub fn needs_values(func: Func) -> bool {
    use Func::*;
    let shifts = matches!(func, ShiftLeft | ShiftRight | ShiftLeftAdd | ShiftLeftOr | AddShiftLeft | FieldExtract);
    let masks = matches!(func, And | Or | Or3 | AndOr | BitOp3 | FieldInsert | Select | Compare(_));
    shifts || masks || matches!(func, AlignBit | AlignByte | PermuteBytes | ConvertIntoByte)
}

/// Whether what [`alu`] gives depends on the value of the source numbered `index`. `undefined` says which sources have
/// undefined bits.
pub fn value_matters(alu: &Alu, index: usize, undefined: [bool; 3]) -> bool {
    use Func::*;
    let is_other_undefined = (0..3).any(|other| other != index && undefined[other]);
    let role = if alu.reversed && index < 2 { 1 - index } else { index };
    match alu.func {
        _ if undefined == [false; 3] => false,
        And | Or | Or3 | AndOr | BitOp3 | FieldInsert => is_other_undefined,
        ShiftLeft | ShiftRight | ShiftLeftAdd | ConvertIntoByte => role == 1,
        ShiftLeftOr => role == 1 || is_other_undefined,
        FieldExtract => role > 0,
        AddShiftLeft | AlignBit | AlignByte | PermuteBytes => role == 2,
        Select => role == 2 || undefined[2],
        func => needs_values(func),
    }
}

/// The undefined bits, and whether they count as computed. `table` is that of `v_bitop3`.
pub fn alu(alu: &Alu, [a, b, c]: [Bits; 3], table: u16) -> (u64, bool) {
    use Func::*;
    let (a, b) = if alu.reversed { (b, a) } else { (a, b) };
    let ty = alu.main_type();
    let any = all_if(a.undefined | b.undefined | c.undefined != 0);
    let width = ty.bits();
    let low_24 = |bits: Bits| bits.extended(24, false);
    let pair = Bits { value: a.value << 32 | b.value, undefined: a.undefined << 32 | b.undefined };
    let (bits, computes) = match alu.func {
        Move => (a, false),
        Select => return select(c, b, a),
        Compare(condition) => {
            return (compare(condition, a.extended(width, false), b.extended(width, false), !ty.is_float()), true);
        }
        ConvertByte(byte) => return (all_if(a.undefined >> (8 * byte) & 0xff != 0), true),
        ConvertIntoByte if b.undefined & 3 == 0 => {
            let byte = 0xff << (8 * (b.value & 3));
            return (c.undefined & !byte | all_if(a.undefined != 0) & byte, a.undefined != 0);
        }
        _ if ty.is_float() || alu.result.is_float() => return (any, true),
        Not => (a, true),
        And => (a & b, false),
        Or => (a | b, false),
        Or3 => (a | b | c, false),
        AndOr => (a & b | c, false),
        Xor | Xnor | Xor3 => (a ^ b ^ c, true),
        // Where both inputs agree, the mask does not matter.
        FieldInsert => (a & b | !a & c | b & c, false),
        BitOp3 => {
            let input = |bits: Bits, is_set: bool| if is_set { bits } else { !bits };
            let mut may_be_one = 0;
            let mut may_be_zero = 0;
            for row in 0..8 {
                let term = input(a, row & 4 != 0) & input(b, row & 2 != 0) & input(c, row & 1 != 0);
                *(if table >> row & 1 != 0 { &mut may_be_one } else { &mut may_be_zero }) |=
                    term.value | term.undefined;
            }
            return (may_be_one & may_be_zero, false);
        }
        ShiftLeft => (a.left(b, width), b.value % 8 != 0 && a.undefined as u32 == !0),
        ShiftRight => (a.right(b, width, ty.is_signed()), b.value % 8 != 0 && a.undefined as u32 == !0),
        ShiftLeftOr => (a.left(b, width) | c, false),
        ShiftLeftAdd => (a.left(b, width) + c, true),
        AddShiftLeft => ((a + b).left(c, width), true),
        FieldExtract if c.undefined & 31 == 0 => {
            (a.right(b, 32, ty.is_signed()).extended(c.value as u32 & 31, ty.is_signed()), false)
        }
        AlignBit => (pair.shifted(c, 31, |bits, count| bits >> count), false),
        AlignByte => (pair.shifted(c, 3, |bits, count| bits >> (8 * count)), false),
        PermuteBytes if c.undefined == 0 => {
            let byte = |place: u64| {
                Some(c.value >> (8 * place) & 0xff)
                    .filter(|&from| from < 8)
                    .map_or(0, |from| pair.undefined >> (8 * from) & 0xff)
            };
            return ((0..4).fold(0, |bits, place| bits | byte(place) << (8 * place)), false);
        }
        ReverseBits => (a.map(|bits| bits.reverse_bits() >> 32), true),
        Add | Sub | AddCarry | SubBorrow | Add3 | XorAdd | Mul | Mad => (a + b + c, true),
        Mul24 | Mad24 => (low_24(a) + low_24(b) + c, true),
        MulHigh24 => return (all_if(low_24(a).undefined | low_24(b).undefined != 0), true),
        _ => return (any, true),
    };
    (bits.undefined, computes)
}

fn logic(logic: Logic, a: Bits, b: Bits) -> Bits {
    match logic {
        Logic::And => a & b,
        Logic::Or => a | b,
        Logic::Xor => a ^ b,
        Logic::Nand => !(a & b),
        Logic::Nor => !(a | b),
        Logic::Xnor => !(a ^ b),
        Logic::AndNot0 => !a & b,
        Logic::AndNot1 => a & !b,
        Logic::OrNot0 => !a | b,
        Logic::OrNot1 => a | !b,
    }
}

/// The result, whether SCC is undefined, and whether they count as computed. `b` is EXEC where that is a source.
pub fn scalar(op: &ScalarOp, [a, b, scc]: [Bits; 3]) -> (u64, bool, bool) {
    use ScalarFunc::*;
    let width = op.ty.bits();
    let is_signed = op.ty.is_signed();
    let any = a.undefined | b.undefined | scc.undefined != 0;
    let (bits, computes) = match op.func {
        Move => (a, false),
        Select => {
            let (undefined, computes) = select(scc, a, b);
            return (undefined, false, computes);
        }
        Compare(condition) => {
            return (0, compare(condition, a.extended(width, false), b.extended(width, false), true) != 0, true);
        }
        TestBit(_) => return (0, a.right(b, width, false).undefined & 1 != 0, true),
        SetBit(_) => (a & !Bits::known(1).left(b, width), false),
        Not => (!a, false),
        Logic(function) | SaveExec(function) | WriteExec(function) => (logic(function, a, b), false),
        ShiftLeft => (a.left(b, width), false),
        ShiftRight => (a.right(b, width, is_signed), false),
        FieldExtract if b.undefined == 0 => {
            (a.right(b, width, is_signed).extended((b.value as u32 >> 16 & 127).min(64), is_signed), false)
        }
        SignExtend(from) => (a.extended(from.into(), true), false),
        Pack(first, second) => {
            let half = |bits: Bits, is_high: bool| bits.undefined >> (16 * u32::from(is_high)) & 0xffff;
            return (half(a, first) | half(b, second) << 16, false, false);
        }
        Add | Sub | AddWithCarry | SubWithBorrow | AddNoCarry | SubNoBorrow | ShiftLeftAdd(_) | Mul => {
            return ((a + b + scc).undefined, any, true);
        }
        _ => return (all_if(any), any, true),
    };
    (bits.undefined, bits.extended(width, false).may_be_zero(), computes)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use wavetrap_isa::op::Op;
    use wavetrap_isa::{Target, WaveSize};

    use super::*;

    type Native = fn([u32; 3]) -> u32;

    /// Each with the number of its sources, and what Rust computes for it.
    const FUNCTIONS: [(Func, usize, Native); 15] = [
        (Func::And, 2, |[a, b, _]| a & b),
        (Func::Or, 2, |[a, b, _]| a | b),
        (Func::Xor, 2, |[a, b, _]| a ^ b),
        (Func::AndOr, 3, |[a, b, c]| a & b | c),
        (Func::FieldInsert, 3, |[a, b, c]| a & b | !a & c),
        (Func::Add, 2, |[a, b, _]| a.wrapping_add(b)),
        (Func::Sub, 2, |[a, b, _]| a.wrapping_sub(b)),
        (Func::Mul, 2, |[a, b, _]| a.wrapping_mul(b)),
        (Func::ShiftLeft, 2, |[a, b, _]| a.wrapping_shl(b)),
        (Func::ShiftRight, 2, |[a, b, _]| a.wrapping_shr(b)),
        (Func::FieldExtract, 3, |[a, b, c]| a.wrapping_shr(b) & !u32::MAX.wrapping_shl(c)),
        (Func::AlignBit, 3, |[a, b, c]| ((u64::from(a) << 32 | u64::from(b)) >> (c % 32)) as u32),
        (Func::Select, 3, |[a, b, c]| if c & 1 != 0 { b } else { a }),
        (Func::Compare(condition(true, false)), 2, |[a, b, _]| u32::from(a < b)),
        (Func::Compare(condition(false, true)), 2, |[a, b, _]| u32::from(a == b)),
    ];

    const fn condition(less: bool, equal: bool) -> Condition {
        Condition { less, equal, greater: false, unordered: false }
    }

    fn operation(func: Func) -> Alu {
        // `v_and_b32 v0, v0, v0` lends its types.
        let and =
            wavetrap_isa::decode(Target::from_name("gfx942").unwrap(), WaveSize::Wave64, &0x2600_0100u32.to_le_bytes());
        let Op::Alu(and) = and.unwrap().op() else { unreachable!() };
        Alu { func, ..and }
    }

    fn sources(values: [u32; 3], undefined: [u32; 3]) -> [Bits; 3] {
        [0, 1, 2].map(|index| Bits { value: values[index].into(), undefined: undefined[index].into() })
    }

    fn undefined_bits(func: Func, values: [u32; 3], undefined: [u32; 3]) -> u32 {
        alu(&operation(func), sources(values, undefined), 0).0 as u32
    }

    #[test]
    fn defined_bits_can_settle_a_result() {
        assert_eq!(undefined_bits(Func::And, [0, 0xff, 0], [0xffff_ff00, 0, 0]), 0);
        assert_eq!(undefined_bits(Func::Or, [0, 0x0f, 0], [0xff, 0, 0]), 0xf0);
        assert_eq!(undefined_bits(Func::Add, [1, 1, 0], [0x100, 0, 0]), 0xffff_ff00);
        assert_eq!(undefined_bits(Func::ShiftRight, [0, 16, 0], [0xffff, 0, 0]), 0);
        assert_eq!(undefined_bits(Func::Select, [5, 5, 0], [0, 0, 1]), 0);
        assert_eq!(undefined_bits(Func::Compare(condition(false, true)), [1, 0, 0], [0xf0, 0, 0]), 0);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_value_that_does_not_matter_changes_nothing(
            values: [u32; 3],
            others: [u32; 3],
            table: u8,
            reversed: bool,
            undefined in prop::array::uniform3(prop::sample::select(vec![0, 0, 0, 1, 0xf0, 0xffff_0000, u32::MAX])),
        ) {
            use Func::*;
            let more = [Or3, BitOp3, ShiftLeftAdd, ShiftLeftOr, AddShiftLeft, AlignByte, PermuteBytes, ConvertIntoByte];
            for func in FUNCTIONS.map(|(func, ..)| func).into_iter().chain(more) {
                let operation = Alu { reversed, ..operation(func) };
                let matters = |index| value_matters(&operation, index, undefined.map(|bits| bits != 0));
                let changed = [0, 1, 2].map(|index| if matters(index) { values[index] } else { others[index] });
                let [before, after] = [values, changed].map(|it| alu(&operation, sources(it, undefined), table.into()));
                prop_assert!(before == after || before.0 | after.0 == 0, "{:?}", func);
            }
        }

        #[test]
        fn no_defined_bit_depends_on_an_undefined_one(
            values: [u32; 3],
            noise: [u32; 3],
            undefined in prop::array::uniform3(prop::sample::select(vec![0, 0, 1, 0xf0, 0xff00, 0xffff_0000, u32::MAX])),
        ) {
            for (func, count, native) in FUNCTIONS {
                let used = |words: [u32; 3]| [0, 1, 2].map(|index| if index < count { words[index] } else { 0 });
                let others = [0, 1, 2].map(|index| values[index] ^ noise[index] & undefined[index]);
                let changed = native(used(values)) ^ native(used(others));
                prop_assert_eq!(changed & !undefined_bits(func, used(values), used(undefined)), 0, "{:?}", func);
            }
        }
    }
}
