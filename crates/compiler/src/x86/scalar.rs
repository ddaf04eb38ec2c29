//! Instructions for uniform nodes. A flag is a general register that holds zero or one.

use std::mem::offset_of;

use iced_x86::Code::{self, *};
use wavetrap_semantics::value::Primitive::{self, *};

use super::Selector;
use super::listing::{Address, Class, Entry, FRAME, Home, Operand, Place, SCALARS, Target, View, Virtual, byte, word};
use crate::code::Frame;
use crate::graph::{Id, Kind, Op};

/// What the host's flags say after a comparison.
#[derive(Clone, Copy)]
struct Condition {
    set: Code,
    choose: Code,
    jump: Code,
}

/// Each condition, and then its opposite.
const EQUAL: [Condition; 2] = [
    Condition { set: Sete_rm8, choose: Cmove_r32_rm32, jump: Je_rel32_64 },
    Condition { set: Setne_rm8, choose: Cmovne_r32_rm32, jump: Jne_rel32_64 },
];
const BELOW: [Condition; 2] = [
    Condition { set: Setb_rm8, choose: Cmovb_r32_rm32, jump: Jb_rel32_64 },
    Condition { set: Setae_rm8, choose: Cmovae_r32_rm32, jump: Jae_rel32_64 },
];
const LESS: [Condition; 2] = [
    Condition { set: Setl_rm8, choose: Cmovl_r32_rm32, jump: Jl_rel32_64 },
    Condition { set: Setge_rm8, choose: Cmovge_r32_rm32, jump: Jge_rel32_64 },
];

impl Selector<'_> {
    /// The register of a uniform node, whose instructions are added if this is its first use.
    pub(super) fn scalar(&mut self, root: Id) -> Virtual {
        let graph = self.graph;
        if let Some(&known) = self.scalars.get(&root) {
            return known;
        }
        // A flag is compared again by each user, so only what it needs comes first.
        let is_wanted = |id: Id| graph[id].is_uniform && !self.scalars.contains_key(&id);
        for id in graph.slice(root, is_wanted) {
            if id == root || graph[id].kind != Kind::Flag {
                let register = self.scalar_node(id);
                self.scalars.insert(id, register);
            }
        }
        self.scalars[&root]
    }

    /// The same, from within a loop.
    pub(super) fn early_scalar(&mut self, id: Id) -> Virtual {
        self.in_prelude(|this| this.scalar(id))
    }

    pub(super) fn in_prelude<T>(&mut self, steps: impl FnOnce(&mut Self) -> T) -> T {
        let was_in_prelude = std::mem::replace(&mut self.listing.is_in_prelude, true);
        let result = steps(self);
        self.listing.is_in_prelude = was_in_prelude;
        result
    }

    /// Where a loop finds the first `count` of these uniform words, side by side. A flag becomes all ones.
    pub(super) fn stored_scalars(&mut self, ids: [Id; 2], count: usize) -> Address {
        match ids.map(|id| self.graph[id].op) {
            [Op::Scalar(first), second] if count == 1 || second == Op::Scalar(first + 1) => {
                return Address::at(SCALARS, 4 * usize::from(first));
            }
            _ if let Some(&known) = self.stored_scalars.get(&(ids, count)) => return known,
            _ => {}
        }
        let slot = self.listing.slot(8);
        self.in_prelude(|this| {
            for (index, &id) in ids.iter().enumerate().take(count) {
                let mut value = this.scalar(id);
                if this.graph[id].kind == Kind::Flag {
                    value = this.listing.update(Neg_rm32, value, &[]);
                }
                this.listing.execute(Mov_rm32_r32, &[slot.plus(4 * index).into(), value.into()]);
            }
        });
        self.stored_scalars.insert((ids, count), slot);
        slot
    }

    /// The register of a scalar as the segment found it, if anything reads that.
    pub(super) fn old_scalar(&mut self, at: u8) -> Option<Virtual> {
        let id = *self.segment.old_scalars.get(&at)?;
        Some(self.scalar(id))
    }

    /// Leaves if a uniform flag is `is_set`.
    pub(super) fn leave_if(&mut self, flag: Id, is_set: bool, exit: Target) {
        let conditions = self.compare(flag);
        self.listing.push(Entry::Leave(conditions[usize::from(!is_set)].jump, exit));
    }

    /// Sets the host's flags. Gives the condition that then holds if `flag` is set, and its opposite.
    fn compare(&mut self, flag: Id) -> [Condition; 2] {
        if let Some(opposite) = self.graph.inverted(flag) {
            let [holds, fails] = self.compare(opposite);
            return [fails, holds];
        }
        let [a, b, _] = self.graph[flag].sources;
        let conditions = match self.graph[flag].op {
            Op::Apply(Equal) => EQUAL,
            Op::Apply(Less) => BELOW,
            Op::Apply(LessSigned) => LESS,
            _ => {
                let value = self.scalar(flag);
                self.listing.execute(Test_rm32_r32, &[value.into(), value.into()]);
                return [EQUAL[1], EQUAL[0]];
            }
        };
        let a = self.scalar(a);
        let (code, b) = self.second(b, Cmp_r32_rm32, Cmp_rm32_imm32);
        self.listing.execute(code, &[a.into(), b]);
        if matches!(b, Operand::Register(_)) {
            self.listing.may_fold();
        }
        conditions
    }

    /// The form of an instruction that fits its second source.
    fn second(&mut self, id: Id, with_register: Code, with_constant: Code) -> (Code, Operand) {
        match self.graph.constant(id) {
            Some(bits) => (with_constant, word(bits as u32)),
            None => (with_register, self.scalar(id).into()),
        }
    }

    pub(super) fn general(&mut self, code: Code, operands: &[Operand]) -> Virtual {
        self.listing.compute(Class::General, View::Usual, code, operands)
    }

    pub(super) fn wide(&mut self, code: Code, operands: &[Operand]) -> Virtual {
        self.listing.compute(Class::General, View::Wide, code, operands).wide()
    }

    fn scalar_node(&mut self, id: Id) -> Virtual {
        let [first, ..] = self.graph[id].sources;
        let home = match self.graph[id].op {
            Op::Constant(_, bits) => Home::Constant(bits as u32),
            Op::Scalar(at) => Home::Memory(Address::at(SCALARS, 4 * usize::from(at))),
            Op::Mask { is_high } => Home::Memory(self.masks[&first].plus(4 * usize::from(is_high))),
            Op::OneLane(table) => {
                let table = self.table(table);
                let address = match self.graph.constant(first) {
                    Some(lane) => table.plus(4 * lane as usize),
                    None => Address { index: Some((Place::Virtual(self.scalar(first).wide()), 4)), ..table },
                };
                return self.general(Mov_r32_rm32, &[address.into()]);
            }
            Op::Region(index) => return self.locate(index.into()),
            Op::Extent { line, offset } => {
                let address = self.hinted_extent(line.into()).plus(offset.into());
                return self.general(Mov_r32_rm32, &[address.into()]);
            }
            Op::Remembered(for_zeros) => return self.remembered(self.graph[id].sources, for_zeros),
            Op::LdsBytes => Home::Memory(Address::at(FRAME, offset_of!(Frame, lds_bytes))),
            Op::ScalarLoad(offset) => {
                let address = Address::behind(self.scalar(first), offset);
                return self.general(Mov_r32_rm32, &[address.into()]);
            }
            Op::Apply(primitive) => return self.scalar_primitive(id, primitive),
            Op::Lanes(_) | Op::Bit | Op::Load { .. } => unreachable!("these are never uniform"),
        };
        self.listing.value(Class::General, Some(home))
    }

    fn scalar_primitive(&mut self, id: Id, primitive: Primitive) -> Virtual {
        let [a, b, c] = self.graph[id].sources;
        let forms = match primitive {
            Equal | Less | LessSigned => {
                let condition = self.compare(id)[0];
                let bit = self.listing.compute(Class::General, View::Byte, condition.set, &[]);
                return self.general(Movzx_r32_rm8, &[bit.byte().into()]);
            }
            Select if self.graph.flag_in(id).is_some() => return self.scalar(a),
            Select => {
                let [if_set, if_clear] = [b, c].map(|id| self.scalar(id));
                let condition = self.compare(a)[0];
                return self.listing.update(condition.choose, if_clear, &[if_set.into()]);
            }
            Add => [Add_r32_rm32, Add_rm32_imm32],
            Sub => [Sub_r32_rm32, Sub_rm32_imm32],
            And | Both => [And_r32_rm32, And_rm32_imm32],
            Or | Either => [Or_r32_rm32, Or_rm32_imm32],
            Xor | Differ => [Xor_r32_rm32, Xor_rm32_imm32],
            _ => return self.other_scalar_primitive(primitive, a, b),
        };
        let a = self.scalar(a);
        let (code, b) = self.second(b, forms[0], forms[1]);
        let result = self.listing.update(code, a, &[b]);
        if matches!(b, Operand::Register(_)) {
            self.listing.may_fold();
        }
        result
    }

    fn other_scalar_primitive(&mut self, primitive: Primitive, a: Id, b: Id) -> Virtual {
        let count = self.graph.constant(b).map(|count| byte(count as u8));
        let [a, b] = [a, b].map(|id| self.scalar(id));
        let shift = |this: &mut Self, by_constant, by_register| match count {
            Some(count) => this.listing.update(by_constant, a, &[count]),
            None => this.general(by_register, &[a.into(), b.into()]),
        };
        match primitive {
            ShiftLeft => shift(self, Shl_rm32_imm8, VEX_Shlx_r32_rm32_r32),
            ShiftRight => shift(self, Shr_rm32_imm8, VEX_Shrx_r32_rm32_r32),
            ShiftRightSigned => shift(self, Sar_rm32_imm8, VEX_Sarx_r32_rm32_r32),
            Mul => self.listing.update(Imul_r32_rm32, a, &[b.into()]),
            MulHigh | MulHighSigned => {
                let extend = |value: Virtual| match primitive {
                    MulHigh => value.wide(),
                    _ => self.wide(Movsxd_r64_rm32, &[value.into()]),
                };
                let [a, b] = [a, b].map(extend);
                let product = self.listing.update(Imul_r64_rm64, a, &[b.into()]);
                self.listing.update(Shr_rm64_imm8, product.wide(), &[byte(32)])
            }
            Min | MinSigned | Max | MaxSigned => {
                let conditions = if matches!(primitive, Min | Max) { BELOW } else { LESS };
                self.listing.execute(Cmp_r32_rm32, &[a.into(), b.into()]);
                self.listing.update(
                    conditions[usize::from(matches!(primitive, Min | MinSigned))].choose,
                    a,
                    &[b.into()],
                )
            }
            CountOnes => self.general(Popcnt_r32_rm32, &[a.into()]),
            LeadingZeros => self.general(Lzcnt_r32_rm32, &[a.into()]),
            _ => unreachable!("floats are never uniform"),
        }
    }
}
