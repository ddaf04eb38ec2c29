//! Loops, and the values that stay the same in each of their rounds.

use std::collections::HashMap;

use wavetrap_isa::op::{DataFlow, Func, Logic, Op, Register, ScalarFunc};

use crate::function::Function;
use crate::graph::Steps;
use crate::step::Step;

/// Steps that can all reach each other.
pub struct Loop<'a> {
    function: &'a Function,
    pub steps: Steps,
    /// What has been found out about the steps' results so far.
    steady: HashMap<usize, bool>,
}

/// LLVM writes VCC to itself before a branch, to bring VCCZ up to date.
fn is_copy_to_itself(step: &Step) -> bool {
    step.effects.flow == DataFlow::Copies && step.read_as(|_| true).eq(step.written())
}

fn combines_masks(step: &Step) -> bool {
    let Op::Scalar(op) = step.op else { return false };
    let (ScalarFunc::Logic(logic) | ScalarFunc::SaveExec(logic) | ScalarFunc::WriteExec(logic)) = op.func else {
        return false;
    };
    matches!(logic, Logic::Or | Logic::OrNot0 | Logic::OrNot1 | Logic::And | Logic::AndNot0 | Logic::AndNot1)
}

impl Function {
    /// The innermost loop that holds a step.
    ///
    /// All steps that lie on a cycle with it form the outermost loop. Without that loop's entries, the remaining cycles
    /// form the next loop inside it, and so on. This needs no single entry, which hand-written loops may lack.
    pub fn loop_around(&self, index: usize) -> Option<Loop<'_>> {
        let mut innermost = None;
        let mut candidates: Steps = (0..self.steps.len()).collect();
        loop {
            let ahead = self.reached_from(self.successors(index), |step| candidates.contains(&step));
            if !ahead.contains(&index) {
                return innermost.map(|steps| Loop { function: self, steps, steady: HashMap::new() });
            }
            let cycle = self.leading_to([index], |step| ahead.contains(&step));
            let is_entry = |step: usize| step == 0 || self.predecessors(step).iter().any(|from| !cycle.contains(from));
            candidates = cycle.iter().copied().filter(|&step| !is_entry(step)).collect();
            // Only a computed jump enters this loop, so nothing tells where it starts.
            if candidates.len() == cycle.len() {
                candidates.clear();
            }
            innermost = Some(cycle);
        }
    }
}

impl<'a> Loop<'a> {
    /// The shorter rounds through a step. A loop that is the first thing in another's body shares its entry with that.
    pub fn rounds_through(&self, index: usize) -> Vec<Loop<'a>> {
        let function = self.function;
        let mut rounds = Vec::new();
        for &entry in &self.steps {
            let (within, outside): (Vec<usize>, Vec<usize>) =
                function.predecessors(entry).iter().partition(|&&from| self.contains(from));
            for last in within.into_iter().filter(|_| entry == 0 || !outside.is_empty()) {
                let mut steps = function.leading_to([last], |step| step != entry && self.contains(step));
                steps.insert(entry);
                if steps.contains(&index) && steps.len() < self.steps.len() {
                    rounds.push(Loop { function, steps, steady: HashMap::new() });
                }
            }
        }
        rounds
    }

    /// Whether all its comparisons come out the same each time round, so that it counts nothing.
    pub fn only_waits(&mut self) -> bool {
        // A way out that tests no load is one that the compiler has added, and the path past it may be one that no wave takes.
        let loads = self.steps.iter().filter(|&&index| self.function.steps[index].memory().is_some()).count();
        if self.steps.iter().filter(|&&index| self.is_left_at(index)).count() > loads {
            return false;
        }
        let comparisons: Vec<usize> =
            self.steps.iter().copied().filter(|&index| is_comparison(&self.function.steps[index])).collect();
        comparisons.into_iter().all(|index| self.has_steady_result(index))
    }

    pub fn contains(&self, index: usize) -> bool {
        self.steps.contains(&index)
    }

    pub fn is_left_at(&self, index: usize) -> bool {
        self.function.successors(index).any(|next| !self.contains(next))
    }

    fn writing(&self, register: Register) -> Vec<&'a Step> {
        let steps = self.steps.iter().map(|&index| &self.function.steps[index]);
        steps.filter(|step| step.written().any(|written| written == register)).collect()
    }

    /// Whether all that the loop does to a register is to compute it, once, from registers that it leaves alone.
    pub fn keeps(&self, register: Register) -> bool {
        match self.writing(register)[..] {
            [] => true,
            [step] if matches!(step.op, Op::Scalar(_) | Op::Alu(_)) => {
                is_copy_to_itself(step) || step.read_as(|_| true).all(|read| self.writing(read).is_empty())
            }
            _ => false,
        }
    }

    /// Whether a round hands a value to the next. Lane masks do not count: that of the lanes which have left only ever
    /// grows, which is no progress for those that stay.
    pub fn carries_values(&self) -> bool {
        let is_carried = |index: usize, register: Register| {
            let writers = self.function.writers(index, register);
            let (inside, outside): (Vec<_>, Vec<_>) =
                writers.steps.into_iter().partition(|&writer| self.contains(writer));
            let computes = inside.into_iter().any(|writer| !combines_masks(&self.function.steps[writer]));
            computes && (writers.includes_entry || !outside.is_empty())
        };
        self.steps.iter().any(|&index| self.function.steps[index].read_as(|_| true).any(|read| is_carried(index, read)))
    }

    /// Whether a step finds the same in these registers each time round, as long as memory does not change.
    pub fn are_steady(&mut self, index: usize, registers: impl Iterator<Item = Register>) -> bool {
        for register in registers {
            let writers = self.function.writers(index, register);
            let is_steady = match writers.steps[..] {
                _ if !writers.steps.iter().any(|&writer| self.contains(writer)) => true,
                [only] => !writers.includes_entry && self.has_steady_result(only),
                // One value for the first round and another for later ones: the loop carries it along.
                _ => false,
            };
            if !is_steady {
                return false;
            }
        }
        true
    }

    pub fn has_steady_result(&mut self, index: usize) -> bool {
        /// No address or flag takes more steps to compute. The limit bounds the recursion.
        const MOST_STEPS: usize = 500;
        if let Some(&known) = self.steady.get(&index) {
            return known;
        }
        self.steady.insert(index, false);
        let step = &self.function.steps[index];
        // Control operations give clocks and the results of calls.
        let is_function_of_inputs = !matches!(step.op, Op::Control(_) | Op::Unsupported) && !step.effects.is_relative;
        let is_steady =
            is_function_of_inputs && self.steady.len() < MOST_STEPS && self.are_steady(index, step.inputs());
        self.steady.insert(index, is_steady);
        is_steady
    }
}

pub(crate) fn is_comparison(step: &Step) -> bool {
    match step.op {
        Op::Scalar(op) => matches!(op.func, ScalarFunc::Compare(_)),
        Op::Alu(alu) => matches!(alu.func, Func::Compare(_)),
        _ => false,
    }
}
