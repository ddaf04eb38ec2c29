//! Work that was asked for and went unchecked. A report is complete only if it has none.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gap {
    /// One line, with no full stop.
    pub reason: String,
    /// How many dispatches, processes or events it stands for.
    pub count: u64,
    /// A reported finding, such as a fault, ended the work early.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub follows_finding: bool,
}

/// One gap for each reason, in the order in which they first came up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Gaps(Vec<Gap>);

impl Gaps {
    /// A count of 0 adds nothing.
    pub fn add(&mut self, reason: impl Into<String>, count: u64) {
        if count > 0 {
            self.insert(Gap { reason: reason.into(), count, follows_finding: false });
        }
    }

    pub fn insert(&mut self, gap: Gap) {
        match self.0.iter_mut().find(|known| known.reason == gap.reason) {
            Some(known) => {
                known.count = known.count.saturating_add(gap.count);
                known.follows_finding &= gap.follows_finding;
            }
            None => self.0.push(gap),
        }
    }

    pub fn extend(&mut self, other: Gaps) {
        other.0.into_iter().for_each(|gap| self.insert(gap));
    }

    /// Whether a finding has ended some work early.
    pub fn any_follows_finding(&self) -> bool {
        self.0.iter().any(|gap| gap.follows_finding)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Gap> {
        self.0.iter()
    }
}
