//! What changed between two builds.
//!
//! Spills and occupancy decide whether a kernel is worse. Registers, LDS and scratch may move freely within a step.
//! A new kernel that spills counts as worse, or a rename would pass the gate.

use serde::Serialize;

use crate::baseline::{Baseline, Figures};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Worse,
    Better,
    Changed,
    Added,
    Removed,
}

impl Verdict {
    pub const ALL: [Verdict; 5] = [Verdict::Worse, Verdict::Better, Verdict::Changed, Verdict::Added, Verdict::Removed];

    pub fn name(self) -> &'static str {
        ["worse", "better", "changed", "added", "removed"][self as usize]
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub name: String,
    pub target: String,
    pub verdict: Verdict,
    pub old: Option<Figures>,
    pub new: Option<Figures>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// The worst first.
    pub changes: Vec<Change>,
    pub unchanged: usize,
}

fn spills(figures: Option<Figures>) -> i64 {
    figures.iter().flat_map(|figures| [figures.vgpr_spills, figures.sgpr_spills]).flatten().map(i64::from).sum()
}

fn has_worsened(old: &Figures, new: &Figures) -> bool {
    fn grew<T: Ord>(from: Option<T>, to: Option<T>) -> bool {
        from.zip(to).is_some_and(|(from, to)| to > from)
    }
    grew(old.vgpr_spills.or(Some(0)), new.vgpr_spills)
        || grew(old.sgpr_spills.or(Some(0)), new.sgpr_spills)
        || grew(new.waves_per_simd, old.waves_per_simd)
        || grew(new.compiler_occupancy, old.compiler_occupancy)
}

impl Change {
    /// Each figure that differs, with its old and new values.
    pub fn differences(&self) -> impl Iterator<Item = (&'static str, Option<f64>, Option<f64>)> {
        let [old, new] = [self.old, self.new].map(|figures| figures.unwrap_or_default().values());
        let has_both = self.old.is_some() && self.new.is_some();
        let all = (0..old.len()).map(move |index| (Figures::NAMES[index], old[index], new[index]));
        all.filter(move |(_, old, new)| old != new && (!has_both || old.is_some() && new.is_some()))
    }
}

impl Comparison {
    pub fn of(old: &Baseline, new: &Baseline) -> Comparison {
        let mut comparison = Comparison { changes: Vec::new(), unchanged: 0 };
        for key in new.kernels.keys().chain(old.kernels.keys().filter(|key| !new.kernels.contains_key(key))) {
            let old = old.kernels.get(key).copied();
            let new = new.kernels.get(key).copied();
            let verdict = match (&old, &new) {
                (Some(old), Some(new)) if has_worsened(old, new) => Verdict::Worse,
                (Some(old), Some(new)) if has_worsened(new, old) => Verdict::Better,
                (Some(_), Some(_)) => Verdict::Changed,
                (None, _) if spills(new) > 0 => Verdict::Worse,
                (None, _) => Verdict::Added,
                (_, None) => Verdict::Removed,
            };
            let change = Change { name: key.0.clone(), target: key.1.clone(), verdict, old, new };
            if verdict == Verdict::Changed && change.differences().next().is_none() {
                comparison.unchanged += 1;
            } else {
                comparison.changes.push(change);
            }
        }
        comparison.changes.sort_by_key(|change| (change.verdict, -(spills(change.new) - spills(change.old)).abs()));
        comparison
    }

    pub fn count(&self, verdict: Verdict) -> usize {
        self.changes.iter().filter(|change| change.verdict == verdict).count()
    }

    /// How many kernels both sides have. With none, a gate has checked nothing.
    pub fn matched(&self) -> usize {
        self.unchanged + self.changes.iter().filter(|change| change.old.is_some() && change.new.is_some()).count()
    }

    /// A strict gate also asks for the baseline to be updated when kernels improve, come or go.
    pub fn fails_gate(&self, is_strict: bool) -> bool {
        self.changes
            .iter()
            .any(|change| change.verdict == Verdict::Worse || is_strict && change.verdict != Verdict::Changed)
    }
}
