//! Instructions that can follow another too soon.

use std::cmp::Reverse;

use wavetrap_analysis::{Function, TooSoon};
use wavetrap_checks::describe_hazard;
use wavetrap_isa::TargetId;
use wavetrap_isa::hazards::Basis;
use wavetrap_model::FindingKind;

use crate::flaw::{Flaw, Subject, one_for_each_gap};

pub fn check(subject: Subject, function: &Function, is_strict: bool) -> Vec<Flaw> {
    // Code that leaves XNACK open must be right with it too.
    let may_repeat_accesses = subject.code.target_id().parse().is_ok_and(TargetId::may_have_xnack);
    let is_wanted = |basis| match basis {
        Basis::Manual | Basis::Erratum => true,
        Basis::Replay => may_repeat_accesses,
        // LLVM never leaves these out, so it has not seen what the instructions are.
        Basis::Caution => is_strict || subject.code.compiler().is_llvm(),
    };
    let mut pairs = function.hazards(&function.issues(), is_wanted);
    pairs.sort_by_key(|pair| Reverse(pair.hazard.lacking()));
    let ends = |pair: &TooSoon| (function.steps[pair.first].address, function.steps[pair.second].address);
    let flaw = |pair: &TooSoon| {
        let (first, second) = ends(pair);
        subject.flaw(FindingKind::Hazard, pair.hazard.rule.reason, second, |finding| {
            describe_hazard(finding, &pair.hazard, subject.location(first), subject.code.target());
        })
    };
    one_for_each_gap(pairs, ends).iter().map(flaw).collect()
}
