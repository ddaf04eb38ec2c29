//! Why a profiled kernel is slow, the weightiest cause first.
//!
//! The evidence is exact counts. To rank causes, each event gets a rough *cost* in cycles of a compute unit, and a
//! cause's *weight* is the share of the kernel's cost that its remedy would remove. Costs and weights are a model, and
//! are never shown. Causes that no count measures, such as occupancy, have fixed weights below those of the others.

mod accesses;
mod arithmetic;
mod costs;
mod launch;

use serde::Serialize;

use crate::code::Source;
use crate::kernel::KernelStats;
use costs::Costs;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum AdviceKind {
    NarrowAccess,
    Uncoalesced,
    BankConflicts,
    Spills,
    Divergence,
    LowOccupancy,
    SmallGrid,
    NoMatrixUnit,
}

impl From<AdviceKind> for &str {
    fn from(kind: AdviceKind) -> &'static str {
        match kind {
            AdviceKind::NarrowAccess => "narrow-access",
            AdviceKind::Uncoalesced => "uncoalesced",
            AdviceKind::BankConflicts => "bank-conflicts",
            AdviceKind::Spills => "spills",
            AdviceKind::Divergence => "divergence",
            AdviceKind::LowOccupancy => "low-occupancy",
            AdviceKind::SmallGrid => "small-grid",
            AdviceKind::NoMatrixUnit => "no-matrix-unit",
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    pub kind: AdviceKind,
    /// What was counted, against the best that is possible.
    pub message: String,
    pub remedy: String,
    pub location: Option<Source>,
    #[serde(skip)]
    weight: f64,
}

impl KernelStats {
    /// Empty without a profile, and for the runtime's own kernels.
    pub fn advice(&self) -> Vec<Advice> {
        let Some(costs) = Costs::of(self).filter(|_| !self.is_housekeeping()) else { return Vec::new() };
        let counted = [accesses::scattered, accesses::bank_conflicts, accesses::spills, arithmetic::divergence];
        let mut all: Vec<_> = counted.iter().filter_map(|advise| advise(&costs)).collect();
        let unexplained = 1.0 - all.iter().map(|advice| advice.weight).sum::<f64>();
        let matrix = arithmetic::no_matrix_unit(&costs, unexplained);
        // A product that moves to the matrix unit loads its operands anew, so their width comes after that.
        let ceiling = matrix.as_ref().map_or(1.0, |advice| advice.weight);
        all.extend(matrix);
        all.extend(accesses::narrow(&costs).map(|advice| Advice { weight: advice.weight.min(ceiling), ..advice }));
        all.extend(launch::low_occupancy(&costs));
        all.extend(launch::small_grid(&costs));
        all.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        all
    }
}
