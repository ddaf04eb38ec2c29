//! The reads of LDS in a stretch of compiled code, which mostly pass with one test for each batch (`lds_plans`).

use std::ops::Range;

use wavetrap_isa::op::{Counter, Op, Space};
use wavetrap_machine::{Offer, PlannedOffsets, Stretch};

use super::Inspector;
use super::group::GroupState;
use super::lds::known_to;
use super::lds_cells::channel_of;
use super::lds_plans::PlannedRead;
use super::stamp::Kind;
use crate::flight::{Flight, Progress};
use crate::runs::are_surely_spread;

/// Of a stretch that has any, and knows the offsets of all.
pub struct LdsReads {
    /// A bit for each region of LDS.
    pub regions: u32,
    /// What the stretch has done once the first is in flight, and the last.
    ends: [Progress; 2],
}

impl LdsReads {
    /// `progress` has an entry for each of its loads.
    pub fn of(stretch: &Stretch, progress: &[Progress]) -> Option<LdsReads> {
        let is_in_lds = |&index: &usize| matches!(stretch.sites[stretch.loads[index].position].op, Op::Memory(op) if op.space == Space::Lds);
        let reads: Vec<usize> = (0..stretch.loads.len()).filter(is_in_lds).collect();
        reads.iter().all(|&index| stretch.loads[index].offsets.known().is_some()).then_some(())?;
        Some(LdsReads {
            ends: [progress[*reads.first()?], progress[*reads.last()?]],
            regions: reads.iter().fold(0, |regions, &index| regions | 1 << stretch.loads[index].region),
        })
    }
}

impl Inspector {
    /// If it gives false, the reads must be tried one by one. Some may then be noted twice, which changes nothing.
    #[inline(always)]
    pub(super) fn defers_lds_reads(
        &self,
        group: &mut GroupState,
        offer: &Offer,
        reads: &LdsReads,
        progress: &[Progress],
        flight: &Flight,
    ) -> bool {
        if offer.exec == 0 {
            return true;
        }
        let known_batches = group.lds.plans.of(offer.stretch.id);
        let Some(batches) = known_batches.or_else(|| self.plan(group, offer, reads, progress)) else { return false };
        let index = offer.wave.id.index as usize;
        let is_full = offer.exec == u64::MAX >> (64 - offer.wave.lanes());
        group.catch_up(index);
        group.note_own_tickets(index, &flight.after(&reads.ends[0]));
        let known = known_to(&group.waves[index], channel_of(index), group.lds.barriers);
        for number in batches {
            let batch = &group.lds.plans.batches[number];
            let base = offer.regions[batch.region].base;
            let is_plain = is_full || batch.reads.iter().all(|read| is_never_gated_off(read, offer.exec));
            if !is_plain || !group.lds.defer_batch(number, base, offer.exec, flight.newest(Counter::Lds), known) {
                return false;
            }
        }
        group.note_own_tickets(index, &flight.after(&reads.ends[1]));
        true
    }

    /// Gives the stretch's batches, once nothing more is to be learnt from its reads one by one.
    #[inline(never)]
    fn plan(
        &self,
        group: &mut GroupState,
        offer: &Offer,
        reads: &LdsReads,
        progress: &[Progress],
    ) -> Option<Range<usize>> {
        let all_lanes = u64::MAX >> (64 - offer.wave.lanes());
        let mut planned = Vec::new();
        for (load, progress) in offer.stretch.loads.iter().zip(progress) {
            if reads.regions >> load.region & 1 == 0 {
                continue;
            }
            let PlannedOffsets::Known(offsets, shape) = load.offsets else { return None };
            let site = &offer.stretch.sites[load.position];
            let state = self.sites.get(site.id).filter(|state| state.has_moved)?;
            let read = PlannedRead {
                site: state.lds_number?,
                region: load.region,
                offset: load.offset,
                offsets,
                shape,
                bytes: load.bytes,
                issued: Flight::default().after(progress).newest(Counter::Lds),
                may_be_gated: state.gate != Some(None) || state.is_at_barrier,
            };
            let is_plain = matches!(site.op, Op::Memory(op) if Kind::of(site, op.action) == Kind::Read);
            (is_plain && is_never_gated_off(&read, all_lanes)).then_some(())?;
            planned.push(read);
        }
        Some(group.lds.plans.add(offer.stretch.id, planned))
    }
}

#[inline(always)]
fn is_never_gated_off(read: &PlannedRead, lanes: u64) -> bool {
    !read.may_be_gated || are_surely_spread(&read.offsets, lanes, read.bytes)
}
