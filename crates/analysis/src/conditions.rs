//! Rules out paths on which one comparison would have two outcomes.
//!
//! Hand-written loops test a counter before they load ahead, and test it again before they wait. A path that loads and
//! then skips the wait exists in the graph, but no wave can take it.

use wavetrap_isa::op::{BranchIf, Control, Op, Register};
use wavetrap_isa::Operand;

use crate::function::Function;
use crate::step::Step;

/// The outcome of a comparison of scalar registers.
#[derive(Clone, Copy)]
pub struct Known {
    comparison: usize,
    outcome: bool,
}

impl Function {
    /// What the last branch before a step has shown, if there is no other way to the step.
    pub fn known_at(&self, index: usize) -> Option<Known> {
        let is_branch = |step: &Step| matches!(step.control(), Some(Control::Branch(_)));
        let branch = self.last_in_row(index, is_branch)?;
        let Some(Control::Branch(BranchIf::Scc(taken_if))) = self.steps[branch].control() else { return None };
        let known = Known { comparison: self.comparison_for(branch)?, outcome: !taken_if };
        self.steps[known.comparison..=index].iter().all(|step| self.outlasts(known, step)).then_some(known)
    }

    pub(crate) fn outlasts(&self, known: Known, step: &Step) -> bool {
        let is_compared = |register| self.steps[known.comparison].inputs().any(|input| input == register);
        !step.effects.is_relative && !step.written().any(is_compared)
    }

    /// Whether the step is a branch that is taken, if that follows from what is known.
    pub(crate) fn is_taken(&self, known: Known, index: usize) -> Option<bool> {
        let Some(Control::Branch(BranchIf::Scc(taken_if))) = self.steps[index].control() else { return None };
        let is_same = self.steps[self.comparison_for(index)?].op == self.steps[known.comparison].op;
        is_same.then_some(known.outcome == taken_if)
    }

    fn comparison_for(&self, branch: usize) -> Option<usize> {
        let setter = self.last_in_row(branch, |step| step.written().any(|register| register == Register::Scc))?;
        let step = &self.steps[setter];
        let only_compares = matches!(step.op, Op::Scalar(op) if !op.reads_scc()) && step.instruction?.dst == Operand::None;
        only_compares.then_some(setter)
    }

    /// The last such step before `index`, with no branch into the steps after it.
    fn last_in_row(&self, index: usize, is_wanted: impl Fn(&Step) -> bool) -> Option<usize> {
        let mut row = (0..index).rev().take_while(|before| !self.steps[before + 1].is_jumped_to);
        row.find(|&before| is_wanted(&self.steps[before]))
    }
}
