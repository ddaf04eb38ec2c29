//! The status words of a protocol checker: whether they can be true, and which rules they name.
//!
//! XRT's test is stricter on one point and looser on two. Here several bits in the snapshot are decoded, as rules can
//! fire in the same cycle; a cumulative bit past the last rule is invalid; and a snapshot is never "clean".

use crate::model::{Port, Violation};
use crate::rules::{Check, Rule};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Status {
    pub is_stream: bool,
    overall: u64,
    cumulative: u128,
    /// The rules that were broken first.
    snapshot: u128,
}

impl Status {
    pub fn new(is_stream: bool, overall: u64, cumulative: u128, snapshot: u128) -> Status {
        Status { is_stream, overall, cumulative, snapshot }
    }

    fn rules(&self) -> Vec<Rule> {
        if self.is_stream { Rule::stream().collect() } else { Rule::memory_mapped().collect() }
    }

    /// The rules whose bits are set, and whether each was among the first.
    pub fn broken(&self) -> Vec<(Rule, bool)> {
        let set =
            self.rules().into_iter().enumerate().filter(|(bit, _)| (self.cumulative | self.snapshot) >> bit & 1 == 1);
        let mut broken: Vec<_> = set.map(|(bit, rule)| (rule, self.snapshot >> bit & 1 == 1)).collect();
        broken.sort_by_key(|&(_, first)| !first);
        if self.flaw().is_some() { Vec::new() } else { broken }
    }

    fn flaw(&self) -> Option<&'static str> {
        if self.overall > 1 {
            Some("the overall status is neither 0 nor 1")
        } else if (self.cumulative | self.snapshot) >> self.rules().len() != 0 {
            Some("a bit past the last rule is set")
        } else if self.snapshot == 0 && (self.overall, self.cumulative) != (0, 0) {
            Some("it reports a violation but no first one")
        } else if self.is_stream && self.snapshot != 0 && self.cumulative == 0 {
            Some("it has a first violation but no current one")
        } else if !self.is_stream && self.snapshot & !self.cumulative != 0 {
            Some("the first violation is missing from the cumulative ones")
        } else {
            None
        }
    }

    pub fn apply_to(&self, port: &mut Port) {
        if let Some(flaw) = self.flaw() {
            port.unreadable = true;
            port.notes.push(format!(
                "the checker's reading is invalid, as {flaw} (overall {:#x}, cumulative {:#x}, snapshot {:#x}): read \
                 it again, and check that the layout belongs to the loaded design",
                self.overall, self.cumulative, self.snapshot
            ));
            return;
        }
        let broken = self.broken();
        port.checked = true;
        port.violations.extend(broken.iter().map(|&(rule, first)| Violation::of(rule, first)));
        if self.snapshot.count_ones() > 1 {
            port.notes.push("several rules fired in the first cycle, which XRT refuses as invalid codes".into());
        }
        if self.overall == 0 && self.snapshot != 0 {
            port.notes.push("the overall status is 0 in spite of the violation, so XRT calls this port clean".into());
        }
        if broken.iter().any(|(rule, _)| rule.check == Check::TableOverflow) {
            port.notes.push("the checker ran out of slots, so the violations after that may be false".into());
        }
    }
}
