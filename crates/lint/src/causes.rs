//! One finding for each cause.
//!
//! With line information, a cause is a place in the source. Without it, the same rule between the same two mnemonics is one
//! cause, since a generator of kernels repeats its mistake in each.

use std::collections::{HashMap, HashSet};

use wavetrap_checks::Suppressions;
use wavetrap_model::{Finding, FindingKind, Location, counted};

use crate::flaw::Flaw;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Place {
    /// The line, and those of the calls that it was inlined through.
    Source(Vec<(Option<String>, Option<u32>)>),
    Mnemonics(Vec<String>),
}

type Cause = (FindingKind, &'static str, Place);

fn cause_of(Flaw { rule, finding }: &Flaw) -> Cause {
    let location = &finding.location;
    let place = if location.line.is_some() {
        let callers = location.frames.iter().map(|frame| (frame.file.clone(), frame.line));
        Place::Source(callers.chain([(location.file.clone(), location.line)]).collect())
    } else {
        let mnemonic = |side: &Location| Some(side.instruction.as_ref()?.split(' ').next()?.into());
        let others = finding.related.iter().map(|related| &related.location);
        Place::Mnemonics(others.chain([location]).filter_map(mnemonic).collect())
    };
    (finding.kind, rule, place)
}

#[derive(Default)]
pub struct Causes {
    /// In the order in which they were first seen.
    findings: Vec<Finding>,
    positions: HashMap<Cause, usize>,
    suppressed: HashSet<Cause>,
}

impl Causes {
    pub fn add(&mut self, flaw: Flaw, suppressions: &Suppressions) {
        let cause = cause_of(&flaw);
        if suppressions.matches(&flaw.finding) {
            self.suppressed.insert(cause);
        } else if let Some(&position) = self.positions.get(&cause) {
            let known = &mut self.findings[position];
            known.count += 1;
            flaw.finding.kernel.inspect(|kernel| known.add_kernel(kernel));
        } else {
            self.positions.insert(cause, self.findings.len());
            self.findings.push(flaw.finding);
        }
    }

    pub fn suppressed(&self) -> usize {
        self.suppressed.len()
    }

    pub fn into_findings(mut self) -> Vec<Finding> {
        for finding in self.findings.iter_mut().filter(|finding| finding.count > 1 && finding.location.line.is_none()) {
            let others = counted(finding.count - 1, "more place");
            finding.notes.push(format!(
                "this stands for {others} with the same instructions; built with -g, each line gets its own finding"
            ));
        }
        self.findings
    }
}
