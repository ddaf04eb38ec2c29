//! Whether a wave with no active lane can get round a barrier.
//!
//! The hardware's barrier counts waves and ignores EXEC. So inactive lanes at a barrier matter only where a branch on
//! EXEC lets a wave in which all lanes are inactive skip it. Compilers put such a branch round all divergent code that
//! holds a barrier. Hand-written code often leaves EXEC narrowed at a barrier that every wave runs.

use wavetrap_isa::op::{BranchIf, Control};

use crate::function::Function;

impl Function {
    /// Whether a branch on EXEC can take a wave past this step, and on to some later barrier. The step is a barrier,
    /// or a call that leads to one.
    pub fn can_skip(&self, barrier: usize) -> bool {
        let may_meet = |&index: &usize| self.steps[index].is_barrier() || self.steps[index].leaves_function();
        let avoids_it = |index: usize| index != barrier && !self.is_wait_for(barrier, index);
        let meets_another = self.leading_to((0..self.steps.len()).filter(may_meet), avoids_it);
        self.leading_to([barrier], |_| true).into_iter().any(|branch| {
            let Some((empty_side, active_side)) = self.sides_of_exec_branch(branch) else { return false };
            let comes_round_again = || self.reached_from([empty_side], avoids_it).contains(&branch);
            let is_inside = || self.reached_from([active_side], |index| index != empty_side).contains(&barrier);
            (meets_another.contains(&empty_side) || comes_round_again()) && is_inside()
        })
    }

    /// gfx12 splits a barrier into a signal and a wait, which count as one here.
    fn is_wait_for(&self, barrier: usize, index: usize) -> bool {
        let signals = matches!(self.steps[barrier].control(), Some(Control::BarrierSignal { .. }));
        signals && self.steps[index].control() == Some(Control::BarrierWait)
    }

    /// Where a wave goes from a branch on EXEC: first if it has no active lane, and then if it has one.
    fn sides_of_exec_branch(&self, branch: usize) -> Option<(usize, usize)> {
        let step = &self.steps[branch];
        let Some(Control::Branch(BranchIf::ExecZero(is_taken_when_empty))) = step.control() else { return None };
        let taken = step.jumps_to?;
        let next = Some(branch + 1).filter(|&next| next < self.steps.len())?;
        Some(if is_taken_when_empty { (taken, next) } else { (next, taken) })
    }
}
