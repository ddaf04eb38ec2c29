//! The LDS loads of a compiled stretch mostly cost the same each time, so they are worked out once and multiplied.

use wavetrap_machine::Offer;

use super::banks::Cost;
use crate::counts::Counts;

/// All that decides the cost of a stretch's LDS loads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Circumstances {
    stretch: u64,
    exec: u64,
    /// Two bits for each region.
    alignments: u64,
}

impl Circumstances {
    pub fn of(offer: &Offer) -> Circumstances {
        let alignments = offer.regions.iter().fold(0, |all, region| all << 2 | region.base & 3);
        Circumstances { stretch: offer.stretch.id, exec: offer.exec, alignments }
    }
}

#[derive(Default)]
pub(super) struct Repeats {
    /// `None` if the addresses depend on more than that.
    pub circumstances: Option<Circumstances>,
    /// Each with the index of its instruction.
    pub costs: Vec<(usize, Cost)>,
    pub times: u64,
}

impl Repeats {
    /// Adds them to the counts, and starts afresh.
    pub fn settle(&mut self, counts: &mut [Counts]) {
        for (index, cost) in self.costs.drain(..) {
            cost.add_lds_accesses(self.times, &mut counts[index]);
        }
        self.circumstances = None;
    }
}
