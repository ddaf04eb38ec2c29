//! Rules out paths that no value of a counter can take.
//!
//! A hand-written loop tests its counter before it loads ahead, and tests it again before it waits. A path that loads and
//! then skips the wait is in the graph, but no wave takes it. A *counter* is an SGPR that several branches compare with
//! small constants.

use std::collections::BTreeMap;

use wavetrap_isa::op::{BranchIf, Condition, Control, Op, Register, ScalarFunc};
use wavetrap_isa::{Operand, Sreg};

use crate::function::Function;
use crate::paths::Guide;

/// A bit for each number below 63 that a register can hold. The last bit stands for all others.
type Values = u64;
const ANY: Values = !0;
const OTHERS: Values = 1 << 63;
/// Each costs a pass through the function.
const MOST_COUNTERS: usize = 16;

/// The values with which a branch is not taken, and those with which it is.
type Test = [Values; 2];

pub struct LoopCounter<'a> {
    function: &'a Function,
    register: Sreg,
    /// By the step of the branch.
    tests: BTreeMap<usize, Test>,
    /// Before each step, on any path.
    values: Vec<Values>,
}

impl Guide for LoopCounter<'_> {
    type Knowledge = Values;
    const NOTHING: Values = ANY;

    fn after(&self, index: usize, values: Values, is_taken: bool) -> Option<Values> {
        let step = &self.function.steps[index];
        // Most steps are the vector unit's.
        let writes_sgpr = step.effects.writes.iter().any(|usage| matches!(usage.first, Register::Scalar(_)));
        if !writes_sgpr && step.control().is_none() {
            return Some(values);
        } else if let Some(test) = self.tests.get(&index) {
            return Some(values & test[usize::from(is_taken)]).filter(|&values| values != 0);
        }
        let own = Operand::Scalar { first: self.register, count: 1 };
        let is_written = step.written().any(|register| register == Register::Scalar(self.register));
        Some(match step.op {
            _ if step.is_untraceable() || step.effects.is_relative => ANY,
            _ if !is_written => values,
            Op::Scalar(op) if op.func == ScalarFunc::Sub && op.sources == [own, Operand::Int(1)] => {
                values.rotate_right(1) | values & OTHERS
            }
            _ => ANY,
        })
    }
}

impl LoopCounter<'_> {
    /// The values that it can have when a step falls through.
    pub fn after_step(&self, index: usize) -> Values {
        self.after(index, self.values[index], false).filter(|&values| values != 0).unwrap_or(ANY)
    }
}

impl Function {
    pub fn counters(&self) -> Vec<LoopCounter<'_>> {
        let mut by_register: BTreeMap<Sreg, BTreeMap<usize, Test>> = BTreeMap::new();
        for (branch, (register, test)) in (0..self.steps.len()).filter_map(|index| Some((index, self.test_of(index)?)))
        {
            by_register.entry(register).or_default().insert(branch, test);
        }
        let counter = |(register, tests)| {
            let counter = LoopCounter { function: self, register, tests, values: Vec::new() };
            let mut values = vec![0; self.steps.len()];
            self.along_guided_paths(
                &counter,
                [(0, ANY)],
                (),
                |_, _| false,
                |index, known, _| {
                    values[index] |= known;
                    true
                },
            );
            LoopCounter { values, ..counter }
        };
        by_register.into_iter().filter(|(_, tests)| tests.len() > 1).take(MOST_COUNTERS).map(counter).collect()
    }

    /// If the step is a branch that a comparison of an SGPR with a small constant decides.
    fn test_of(&self, branch: usize) -> Option<(Sreg, Test)> {
        let Some(Control::Branch(BranchIf::Scc(taken_if))) = self.steps[branch].control() else { return None };
        let mut row = (0..branch).rev().take_while(|before| !self.steps[before + 1].is_jumped_to);
        let comparison = row.find(|&before| self.steps[before].written().any(|register| register == Register::Scc))?;
        let Op::Scalar(op) = self.steps[comparison].op else { return None };
        let (ScalarFunc::Compare(condition), [Operand::Scalar { first, count: 1 }, Operand::Int(number @ 0..63)]) =
            (op.func, op.sources)
        else {
            return None;
        };
        let mut later = self.steps[comparison..branch].iter();
        let is_unchanged =
            later.all(|step| !step.is_untraceable() && step.written().all(|it| it != Register::Scalar(first)));
        let holding = |outcome| values_with(condition, outcome, number as u32, op.ty.is_signed());
        is_unchanged.then(|| (first, [holding(!taken_if), holding(taken_if)]))
    }
}

/// Those for which a comparison with `number` can have this outcome.
fn values_with(condition: Condition, outcome: bool, number: u32, is_signed: bool) -> Values {
    let equal: Values = 1 << number;
    let less = (equal - 1) | if is_signed { OTHERS } else { 0 };
    let greater = !(equal | (equal - 1));
    let parts = [(less, condition.less), (equal, condition.equal), (greater, condition.greater)];
    parts.iter().filter(|(_, holds)| *holds == outcome).fold(0, |values, (part, _)| values | part)
}
