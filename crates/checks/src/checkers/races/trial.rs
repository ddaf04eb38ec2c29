//! The loads of compiled code, which are stamped ahead of time and on trial.
//!
//! A load passes if all that it meets is ordered before it. If one does not, the interpreter announces them all again.
//! Each then gets the same stamp as before, which changes nothing, and the one that failed is judged.

use wavetrap_machine::{Access, At, Offer, Stretch, lanes_of};

use super::lds_trial::LdsReads;
use super::region_reads::RegionReads;
use super::stamp::Kind;
use super::{Races, Visit, Worker};
use crate::checker::{Checker, Common, State};
use crate::flight::Progress;
use crate::runs::LazyRuns;

/// Of one stretch.
#[derive(Default)]
pub struct PlannedLoads {
    /// For each, what the stretch has done once that is in flight.
    progress: Vec<Progress>,
    lds: Option<LdsReads>,
    by_region: Vec<Option<RegionReads>>,
}

impl PlannedLoads {
    pub fn of(stretch: &Stretch) -> PlannedLoads {
        let by_position: Vec<_> = Progress::up_to_each(&stretch.sites).collect();
        let progress: Vec<_> = stretch.loads.iter().map(|load| by_position[load.position]).collect();
        let regions = stretch.loads.iter().map(|load| load.region + 1).max().unwrap_or(0);
        let by_region = (0..regions).map(|region| RegionReads::of(stretch, region)).collect();
        PlannedLoads { lds: LdsReads::of(stretch, &progress), progress, by_region }
    }
}

impl Races {
    #[inline(always)]
    pub(super) fn try_loads(
        &self,
        state: State<Races>,
        offer: &Offer,
        PlannedLoads { progress, lds, by_region }: &PlannedLoads,
        runs: &mut LazyRuns,
    ) -> bool {
        let State { worker, group, wave, common } = state;
        worker.finish_instruction(self);
        let mut regions =
            offer.regions_unless(|_, memory| memory.is_some_and(|memory| self.needs_no_read_stamps(memory)));
        if let Some(reads) = lds
            && self.is_on
            && worker.inspector.defers_lds_reads(
                &mut worker.groups[offer.group.slot],
                offer,
                reads,
                progress,
                common.flight,
            )
        {
            regions &= !reads.regions;
        }
        let with_reads =
            |regions: u32| lanes_of(regions.into()).filter_map(|it| Some((it, by_region.get(it)?.as_ref()?)));
        for (region, reads) in with_reads(if self.is_on { regions } else { 0 }) {
            if worker.inspector.passes_region(self, &mut worker.groups[offer.group.slot], offer, reads, region) {
                regions &= !(1 << region);
            }
        }
        let passes = offer.all_loads(regions, |index, at, access| {
            let flight = common.flight.after(&progress[index]);
            let common = Common { flight: &flight, ..common };
            self.passes_access(State { worker, group, wave, common }, at, access, runs)
                || self.try_load(worker, common, at, access, runs.forget())
        });
        for (region, reads) in with_reads(if passes { regions } else { 0 }) {
            worker.inspector.regions.note_stamped(self, offer, reads, region);
        }
        passes
    }

    #[inline(never)]
    fn try_load(&self, worker: &mut Worker, common: Common, at: At, access: &Access, runs: &mut LazyRuns) -> bool {
        let Worker { groups, inspector, .. } = worker;
        let mut visit = Visit { is_trial: true, ..self.visit(common, at, access) };
        // Whether a load of LDS is gated off depends on registers that the stretch has yet to compute.
        let has_no_gate = || inspector.sites.get(at.site.id).is_some_and(|site| site.gate == Some(None));
        let runs = runs.of(access);
        let polls = inspector.sites.get(at.site.id).is_some_and(|site| site.polls == Some(true));
        if visit.stamp.kind() != Kind::Read
            || polls
            || access.allocation.is_none() && runs.is_one_word() && !has_no_gate()
        {
            return false;
        }
        inspector.has_met_unordered = false;
        inspector.access(&mut visit, &mut groups[at.group.slot], runs);
        !inspector.has_met_unordered
    }
}
