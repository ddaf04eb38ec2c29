//! Registers that compilers fill in all lanes, whichever of those are switched on.
//!
//! They spill scalar registers to single lanes, and switch all lanes on to save those or for a reduction.

use wavetrap_isa::Operand;
use wavetrap_isa::op::{Control, LaneOp, Op, ScalarFunc};

use crate::function::Function;
use crate::step::Step;

impl Function {
    /// Whether the register that a step reads first may have been written with no regard to the program's EXEC.
    pub fn reads_whole_wave_value(&self, index: usize) -> bool {
        let source = self.steps[index].instruction.map(|instruction| instruction.src[0]);
        let writers = source.and_then(|source| self.writers_of((index, source)));
        writers.is_none_or(|writers| writers.steps.iter().any(|&writer| self.may_write_idle_lanes(writer)))
    }

    fn may_write_idle_lanes(&self, index: usize) -> bool {
        let step = &self.steps[index];
        let latest_exec = || self.steps[..index].iter().rev().find(|step| step.writes_exec());
        step.op == Op::Lane(LaneOp::WriteLane)
            || step.control() == Some(Control::Call)
            || latest_exec().is_some_and(overrides_exec)
    }
}

/// It chooses lanes whatever the program's branches have decided.
fn overrides_exec(step: &Step) -> bool {
    let Op::Scalar(op) = step.op else { return false };
    let sets_constant = op.func == ScalarFunc::Move && matches!(op.sources[0], Operand::Int(_) | Operand::Literal(_));
    sets_constant || op.func == ScalarFunc::Not || step.sets_exec_aside().is_some()
}
