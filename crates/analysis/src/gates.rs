//! Loads whose value matters only if another condition holds, or only to a store of the same word.
//!
//! LLVM turns `if (id == 0 && flag)` into a load of `flag` by every wave, and an `and` of the two conditions. In a wave
//! where the first holds for no lane, the value has no effect.

use wavetrap_isa::op::{BranchIf, Condition, Control, Func, Logic, Op, Register, ScalarFunc};
use wavetrap_isa::{Operand, Sreg, Vreg};

use crate::function::Function;
use crate::step::{Step, registers_of};

/// The `and` comes within this many steps of the load.
const REACH: usize = 16;

/// The other condition, in terms of the registers just before the load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    /// One of these scalar registers is not zero.
    Mask { first: Sreg, count: u8 },
    /// The register has this value in an active lane.
    Equal(Vreg, u32),
}

fn is_and(step: &Step) -> bool {
    matches!(step.op, Op::Scalar(op) if op.func == ScalarFunc::Logic(Logic::And))
}

impl Function {
    pub fn gate_of(&self, load: usize) -> Option<Gate> {
        let is_straight = |&index: &usize| {
            let before = &self.steps[index - 1];
            self.predecessors(index) == [index - 1] && before.jumps_to.is_none() && !before.writes_exec()
        };
        let ahead = (load + 1..self.steps.len()).take(REACH).take_while(is_straight);
        ahead.filter(|&index| is_and(&self.steps[index])).find_map(|and| self.gate_at(load, and))
    }

    /// In `if (!*flag) *flag = 1`: the store, if all that the loaded value decides is whether that runs.
    pub fn sets_what_it_tests(&self, load: usize) -> Option<usize> {
        let uses = self.uses_of(load);
        let has_effect = |&&index: &&usize| {
            let step = &self.steps[index];
            step.writes_memory() || step.is_barrier() || step.leaves_function() || step.control() == Some(Control::Trap)
        };
        match uses.readers.union(&uses.guarded).filter(has_effect).collect::<Vec<_>>()[..] {
            [&store] if !uses.escapes => {
                (self.stores_constant(store) && self.have_same_address(load, store)).then_some(store)
            }
            _ => None,
        }
    }

    /// The first step of the `if` whose condition an `and` gives, if a wave with no such lane jumps over that.
    fn body_behind(&self, and: usize) -> Option<usize> {
        let is_padding = |step: &Step| matches!(step.control(), Some(Control::Hint | Control::Wait(_)));
        let mut next = (and + 1..self.steps.len()).filter(|&index| !is_padding(&self.steps[index]));
        let (Op::Scalar(narrowing), branch) = (self.steps[next.next()?].op, next.next()?) else { return None };
        let is_skipped = narrowing.func == ScalarFunc::SaveExec(Logic::And)
            && narrowing.sources[0] == self.steps[and].instruction?.dst
            && self.steps[branch].control() == Some(Control::Branch(BranchIf::ExecZero(true)))
            && branch + 1 < self.steps.len()
            && (and..=branch).all(|index| self.predecessors(index + 1) == [index]);
        is_skipped.then_some(branch + 1)
    }

    fn gate_at(&self, load: usize, and: usize) -> Option<Gate> {
        let uses = self.uses_apart_from(load, and, self.body_behind(and));
        let is_local = |&index: &usize| (load + 1..=and).contains(&index) && self.steps[index].memory().is_none();
        if uses.escapes || !uses.guarded.is_empty() || !uses.readers.iter().all(is_local) {
            return None;
        }
        let last_writer = |operand: Operand, before: usize| {
            let registers: Vec<Register> = registers_of(operand);
            (load..before).rfind(|&index| self.steps[index].written().any(|written| registers.contains(&written)))
        };
        let Op::Scalar(op) = self.steps[and].op else { return None };
        op.sources.into_iter().find_map(|operand| match (operand, last_writer(operand, and)) {
            (Operand::Scalar { first, count }, None) if first < Sreg::EXEC => Some(Gate::Mask { first, count }),
            (_, Some(writer)) => {
                let (register, value) = equality(&self.steps[writer])?;
                let source = Operand::Vector { first: register, count: 1 };
                last_writer(source, writer).is_none().then_some(Gate::Equal(register, value))
            }
            _ => None,
        })
    }
}

/// Of `v_cmp_eq_u32` with a constant.
fn equality(step: &Step) -> Option<(Vreg, u32)> {
    const EQUAL: Condition = Condition { less: false, equal: true, greater: false, unordered: false };
    let Op::Alu(alu) = step.op else { return None };
    let is_of_words = alu.sources[0].is_some_and(|ty| ty.bits() == 32 && !ty.is_float());
    let reads_whole_words = step.effects.reads.iter().all(|usage| usage.bits == !0);
    match step.instruction?.src {
        [Operand::Int(value), Operand::Vector { first, count: 1 }, ..]
            if alu.func == Func::Compare(EQUAL) && is_of_words && reads_whole_words =>
        {
            Some((first, value as u32))
        }
        _ => None,
    }
}
