//! Collects what a segment offers to the observer.

use wavetrap_isa::op::{MemoryOp, Routing};
use wavetrap_machine::{PlannedLoad, Shape, Site};

use super::{Obstacle, Tracer};
use crate::pattern::Pattern;

impl Tracer<'_, '_> {
    /// A stretch has one EXEC, which must be known before it runs.
    pub(super) fn share_exec(&mut self, site: &Site) -> Result<(), Obstacle> {
        if !self.request.makes_offers || site.effects.routing == Routing::Scalar {
            return Ok(());
        }
        let words = self.registers.exec_words();
        let is_late = words.iter().any(|&word| self.registers.node(word).is_late);
        let fits = !is_late && *self.segment.offered.exec.get_or_insert(words) == words;
        if fits { Ok(()) } else { Err(Obstacle::Segment) }
    }

    /// For the address numbered `part` of the current line.
    pub(super) fn plan_load(&mut self, op: &MemoryOp, part: usize, region: usize, offset: i32, pattern: &Pattern) {
        let lanes = if op.is_scalar() { 1 } else { u64::MAX >> (64 - 32 * self.request.file.halves) };
        self.segment.offered.loads.push(PlannedLoad {
            position: self.at - self.segment.lines.start,
            region,
            offset,
            offsets: pattern.0,
            shape: Shape::of::<64>(&pattern.0, lanes, op.bytes),
            bytes: op.bytes,
            destination: self.request.lines[self.at].site.instruction.dst.part((part * op.dwords()) as u8),
            is_scalar: op.is_scalar(),
        });
    }

    /// The last segment also offers the rest of the stretch in which the run ends, which saves the interpreter an offer.
    pub(super) fn end_run(&mut self) {
        let lines = &self.request.lines[self.at..];
        let length = lines.first().map_or(0, |line| line.rest_of_stretch);
        let rest = lines.get(..length).filter(|_| self.request.makes_offers).unwrap_or_default();
        while rest.iter().any(|line| self.share_exec(line.site).is_err()) {
            self.end_segment(0);
        }
        self.end_segment(rest.len());
    }
}
