//! Counts how often each run starts, and with which lanes. A tight loop has several runs, so this must be quick.

use wavetrap_machine::{Footstep, Site};

use super::plan::{Allowance, CountingPlan, NO_WAIT};
use crate::counts::Counts;

#[derive(Clone, Copy)]
struct Tally {
    /// Of its first instruction in the plan.
    index: usize,
    closing_waits: Option<Allowance>,
    executions: u64,
    active_lanes: u64,
    /// How often the next run had some of its lanes, and not all.
    narrowings: u64,
}

/// The run that a wave is in, by the id of its site, and its EXEC there.
pub(super) type CurrentRun = Option<(usize, u64)>;

pub(super) struct RunCounter {
    base: u64,
    /// By site id.
    tallies: Vec<Option<Tally>>,
}

impl RunCounter {
    pub fn new(base: u64) -> RunCounter {
        RunCounter { base, tallies: Vec::new() }
    }

    /// Each footstep must start a run. `wait` gets the last waits of those that are left.
    #[inline(always)]
    pub fn count(
        &mut self,
        plan: &CountingPlan,
        mut current: CurrentRun,
        footsteps: &[Footstep],
        mut wait: impl FnMut(Allowance),
    ) -> CurrentRun {
        for &Footstep { site, exec } in footsteps {
            if let Some((left, before)) = current.replace((site.id, exec))
                && let Some(Some(left)) = self.tallies.get_mut(left)
            {
                left.closing_waits.into_iter().for_each(&mut wait);
                // This depends on data, so a branch would be mispredicted.
                left.narrowings += u64::from((exec != 0) & (exec != before) & (exec & !before == 0));
            }
            let tally = match self.tallies.get_mut(site.id) {
                Some(Some(tally)) => Some(tally),
                _ => self.add_tally(plan, site),
            };
            if let Some(tally) = tally {
                tally.executions += 1;
                tally.active_lanes += u64::from(exec.count_ones());
            }
        }
        current
    }

    #[cold]
    fn add_tally(&mut self, plan: &CountingPlan, site: &Site) -> Option<&mut Tally> {
        let index = plan.index_of(site.pc.wrapping_sub(self.base))? as usize;
        let closing_waits = Some(plan.instructions[index].closing_waits).filter(|&waits| waits != NO_WAIT);
        self.tallies.resize(self.tallies.len().max(site.id + 1), None);
        Some(self.tallies[site.id].insert(Tally {
            index,
            closing_waits,
            executions: 0,
            active_lanes: 0,
            narrowings: 0,
        }))
    }

    /// Adds the tallies to the counts, and starts afresh.
    pub fn settle(&mut self, plan: &CountingPlan, counts: &mut [Counts]) {
        for tally in self.tallies.drain(..).flatten() {
            counts[tally.index].executions += tally.executions;
            counts[tally.index].active_lanes += tally.active_lanes;
            if let Some(condition) = plan.instructions[tally.index].condition {
                counts[condition as usize].divergent_branches += tally.narrowings;
            }
        }
    }
}
