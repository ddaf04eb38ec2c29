//! Values that a shuffle fetches from lanes which are switched off. They are followed like unwritten ones.

use std::sync::Arc;

use wavetrap_code::Compiler;
use wavetrap_isa::op::{LaneOp, Op};
use wavetrap_machine::{Site, fetches_from_inactive};

use super::Tracer;
use super::report::{Fetch, Source};
use super::table::Origin;
use crate::policy::Rule;

/// Whether it may fetch from a lane that is switched off.
pub fn is_shuffle(site: &Site) -> bool {
    use LaneOp::{PermuteRow, Pull, Push, ReadLane, SwapWaveHalves, Swizzle};
    let exchanges =
        matches!(site.op, Op::Lane(Pull { .. } | Push | Swizzle | PermuteRow { .. } | SwapWaveHalves | ReadLane));
    exchanges || site.instruction.modifiers.dpp.is_some()
}

impl Tracer<'_> {
    /// The lanes that this instruction gives such a value, and its origin. All do if the result is a scalar.
    pub(super) fn fetch_from_inactive(&mut self) -> Option<(u64, Origin)> {
        let context = self.context;
        let at = self.at;
        let (lanes, sources) = fetches_from_inactive(at.wave, at.site);
        let is_compilers = || context.ask(at.site.pc, true, |read| read.function.reads_whole_wave_value(read.index));
        if lanes == 0 || at.site.op == Op::Lane(LaneOp::ReadLane) && is_compilers() {
            return None;
        } else if context.compiler == Compiler::Gcc {
            context.excuse(Rule::GccLanes);
            return None;
        }
        // Lanes that depend on data could use up all origins.
        let sources = if self.worker.reads.is_crowded() { 0 } else { sources };
        Some((lanes, self.origin(Source::InactiveLane(Arc::new(Fetch { calls: at.wave.calls.clone(), sources })))))
    }
}
