//! Collects what a segment offers to the observer.

use wavetrap_isa::op::{MemoryOp, Routing};
use wavetrap_machine::{PlannedLoad, PlannedOffsets, Shape, Site};

use super::{Obstacle, Tracer};
use crate::pattern::{Addresses, Pattern};

impl Tracer<'_, '_> {
    /// A stretch has one EXEC, which must be known before it runs.
    pub(super) fn share_exec(&mut self, site: &Site) -> Result<(), Obstacle> {
        if !self.request.makes_offers || site.effects.routing == Routing::Scalar {
            return Ok(());
        }
        let words = self.registers.exec_words();
        let fits = !self.registers.has_late_exec() && *self.segment.offered.exec.get_or_insert(words) == words;
        if fits { Ok(()) } else { Err(Obstacle::Segment) }
    }

    /// For the address numbered `part` of the current line, before its load is added to the segment.
    pub(super) fn plan_load(&mut self, op: &MemoryOp, part: usize, region: usize, offset: i32, addresses: &Addresses) {
        let lanes = if op.is_scalar() { 1 } else { u64::MAX >> (64 - 32 * self.request.file.halves) };
        let offsets = match addresses {
            Addresses::Pattern(Pattern(offsets)) => {
                PlannedOffsets::Known(*offsets, Shape::of::<64>(offsets, lanes, op.bytes))
            }
            Addresses::Scattered => PlannedOffsets::Computed(0),
        };
        let load = PlannedLoad {
            position: self.at - self.segment.lines.start,
            region,
            offset,
            offsets,
            bytes: op.bytes,
            destination: self.request.lines[self.at].site.instruction.dst.part((part * op.dwords()) as u8),
            is_scalar: op.is_scalar(),
        };
        self.segment.offered.loads.push((load, Some(self.segment.loads.len()).filter(|_| !op.is_scalar())));
    }

    pub(super) fn cut_if_counted(&mut self) {
        let is_counted = self.request.lines.get(self.at).is_some_and(|line| line.is_counted);
        if is_counted && self.segment.lines.start < self.at {
            self.end_segment(0);
        }
    }

    /// The last segment also offers the rest of the stretch in which the run ends, which saves the interpreter an offer.
    pub(super) fn end_run(&mut self) {
        self.cut_if_counted();
        let lines = &self.request.lines[self.at..];
        let length = lines.first().map_or(0, |line| line.rest_of_stretch);
        let rest = lines.get(..length).filter(|_| self.request.makes_offers).unwrap_or_default();
        while rest.iter().any(|line| self.share_exec(line.site).is_err()) {
            self.end_segment(0);
        }
        self.end_segment(rest.len());
    }
}
