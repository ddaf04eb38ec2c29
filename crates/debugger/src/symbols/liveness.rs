//! Whether a register surely holds the variable that GCC says it does.
//!
//! GCC's optimised offload code names one register for a variable's whole scope, and reuses that register for other
//! values before the variable is set and after its last use. So the claim is believed only where the register is live,
//! and only if it has just one live range in that scope, which must then be the variable's.

use std::collections::HashMap;
use std::ops::Range;

use wavetrap_isa::Sreg;
use wavetrap_isa::op::Register;

use super::Module;

/// For each step before which a register is live, the number of its live range.
pub(super) type LiveRanges = HashMap<usize, usize>;

impl Module {
    /// These addresses are the file's.
    pub(super) fn holds_one_value(&self, register: Register, address: u64, scope: &[Range<u64>]) -> bool {
        let Some((function, index)) = self.step_at(address) else { return false };
        // GCC passes arguments and results in these.
        let is_passed = matches!(register, Register::Scalar(Sreg(24..30)));
        let mut known = self.live_ranges.lock();
        let live =
            known.entry((function.address, register)).or_insert_with(|| function.live_ranges(register, is_passed));
        let is_in_scope = |index: usize| scope.iter().any(|range| range.contains(&function.steps[index].address));
        live.get(&index).is_some_and(|own| live.iter().all(|(&index, other)| other == own || !is_in_scope(index)))
    }
}
