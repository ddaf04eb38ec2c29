//! Whether the line and column that an access has in optimised code are its own.
//!
//! An access that was hoisted out of a loop or a branch has none. The line table cannot say that, so it seems to have
//! those of the instruction before it, which may well be an access to another array.

use wavetrap_analysis::Step;
use wavetrap_isa::op::{Action, Control, DataFlow, Op};

use crate::code::Place;

#[derive(Clone, Copy, PartialEq)]
pub enum Ownership {
    Sure,
    /// It is the first access in its row of the line table, after some arithmetic.
    Possible,
    /// It follows another access there.
    Doubtful,
}

fn action(step: &Step) -> Option<Action> {
    step.memory().map(|memory| memory.action)
}

/// In memory, or among registers.
fn is_access(step: &Step) -> bool {
    step.memory().is_some() || step.effects.is_relative || step.op == Op::Control(Control::IndexingOff)
}

impl Ownership {
    pub fn of(access: &Place) -> Ownership {
        let lines = access.program.code.debug_info();
        let steps = &access.function.steps;
        let own = &steps[access.index];
        let start = lines.start_of_position(own.address).unwrap_or(0);
        let earlier_in_row = || steps[..access.index].iter().rev().take_while(|step| step.address >= start);
        // The moves that bring its operands are given the position of the access itself.
        let only_prepares = |step: &Step| step.is_idle() || step.effects.flow == DataFlow::Copies;
        let alike = steps.iter().filter(|step| action(step) == action(own));
        if earlier_in_row().any(is_access) {
            Ownership::Doubtful
        } else if earlier_in_row().all(only_prepares)
            || alike.filter(|step| lines.line_at(step.address) == lines.line_at(own.address)).count() == 1
        {
            Ownership::Sure
        } else {
            Ownership::Possible
        }
    }
}
