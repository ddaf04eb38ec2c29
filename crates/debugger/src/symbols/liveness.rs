//! Whether a register surely holds the variable that GCC says it does.
//!
//! GCC's optimised offload code names one register for a variable's whole scope, and reuses that register for other
//! values before the variable is set and after its last use. So the claim is believed only where the register is live,
//! and only if it has just one live range in that scope, which must then be the variable's.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use wavetrap_isa::Sreg;
use wavetrap_isa::op::{BranchIf, Control, Effects, Op, Register, Use};

use super::Module;
use crate::sync::lock;

/// The instructions before which a register is live. Those of one live range have the same number.
pub(super) type LiveRanges = BTreeMap<u64, usize>;

impl Module {
    /// The scope's addresses are the file's.
    pub(super) fn holds_one_value(&self, register: Register, pc: u64, scope: &[Range<u64>], lanes: usize) -> bool {
        let Some((_, function)) = self.symbol_at(pc) else { return false };
        let mut known = lock(&self.live_ranges);
        let live =
            known.entry((function.start, register)).or_insert_with(|| self.live_ranges(register, function, lanes));
        let is_in_scope = |pc: u64| scope.iter().any(|range| range.contains(&(pc - self.base)));
        live.get(&pc).is_some_and(|own| live.iter().all(|(&pc, other)| other == own || !is_in_scope(pc)))
    }

    fn live_ranges(&self, register: Register, function: Range<u64>, lanes: usize) -> LiveRanges {
        let holds = |uses: &[Use]| uses.iter().flat_map(Use::registers).any(|own| own == register);
        // For each instruction, those that can come before it and leave the register alone.
        let (mut carriers, mut readers) = (HashMap::<u64, Vec<u64>>::new(), Vec::new());
        for (pc, instruction) in self.instructions(function, lanes).filter_map(|(pc, it)| Some((pc, it?))) {
            let op = Op::of(&instruction);
            let (effects, next) = (Effects::of(&instruction, &op), pc + u64::from(instruction.size));
            // Arguments and results are passed in these.
            let is_passed =
                matches!((op, register), (Op::Control(Control::Call | Control::Jump), Register::Scalar(Sreg(24..30))));
            readers.extend((is_passed || holds(&effects.reads)).then_some(pc));
            let successors = match op {
                _ if is_passed || holds(&effects.writes) => [None, None],
                Op::Control(Control::Jump | Control::End) => [None, None],
                Op::Control(Control::Branch(when)) => {
                    [instruction.branch_target(pc), (when != BranchIf::Always).then_some(next)]
                }
                _ => [Some(next), None],
            };
            successors.into_iter().flatten().for_each(|successor| carriers.entry(successor).or_default().push(pc));
        }
        let mut live = LiveRanges::new();
        for (number, reader) in readers.into_iter().enumerate() {
            let mut open = vec![reader];
            while let Some(pc) = open.pop() {
                match live.insert(pc, number) {
                    None => open.extend(carriers.get(&pc).into_iter().flatten()),
                    Some(met) if met != number => {
                        live.values_mut().filter(|it| **it == met).for_each(|it| *it = number)
                    }
                    Some(_) => {}
                }
            }
        }
        live
    }
}
