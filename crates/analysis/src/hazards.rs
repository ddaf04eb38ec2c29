//! Finds the instructions that can follow another too soon, on any path.

use std::collections::BTreeMap;

use wavetrap_isa::hazards::{self, Basis, Elapsed, Hazard, Issue, Primed, Rule};

use crate::function::Function;

/// Two steps, and what the shortest way from one to the other lacks.
#[derive(Clone, Copy)]
pub struct TooSoon {
    pub first: usize,
    pub second: usize,
    pub hazard: Hazard,
}

impl Function {
    /// One for each step.
    pub fn issues(&self) -> Vec<Issue> {
        let issue = |step: &crate::Step| Some(Issue::of(step.instruction.as_ref()?, &step.op, &step.effects));
        let mut issues: Vec<_> = self.steps.iter().map(|step| issue(step).unwrap_or_default()).collect();
        let example = self.steps.iter().find_map(|step| step.instruction);
        if let Some(example) = example.filter(Primed::occurs_in) {
            self.along_paths([0], Primed::default(), Primed::join, |index, primed| {
                issues[index].learn(*primed);
                *primed = primed.after(&issues[index], example.target);
                true
            });
        }
        issues
    }

    /// By the rules whose basis is wanted, in the order of their second steps. No path goes into a call or out of one.
    pub fn hazards(&self, issues: &[Issue], is_wanted: impl Fn(Basis) -> bool) -> Vec<TooSoon> {
        let Some(example) = self.steps.iter().find_map(|step| step.instruction) else { return Vec::new() };
        let can_end = |rule: &Rule| issues.iter().any(|issue| rule.ends_with(issue));
        let rules: Vec<_> =
            hazards::rules(example.target).filter(|rule| is_wanted(rule.basis) && can_end(rule)).collect();
        let mut found = BTreeMap::new();
        for (first, issue) in issues.iter().enumerate() {
            for (number, rule) in rules.iter().enumerate().filter(|(_, rule)| rule.begins_with(issue)) {
                self.along_paths(self.successors(first), Elapsed::default(), Elapsed::join, |second, elapsed| {
                    if let Some(hazard) = rule.hazard(issue, *elapsed, &issues[second]).filter(|it| is_wanted(it.basis))
                    {
                        let known = found.entry((second, first, number)).or_insert(hazard);
                        *known = std::cmp::max_by_key(*known, hazard, Hazard::lacking);
                        // What mends this one mends the later ones.
                        return false;
                    }
                    let later = rule.after(issue, *elapsed, &issues[second]);
                    later.map(|later| *elapsed = later).is_some() && !self.steps[second].leaves_function()
                });
            }
        }
        found.into_iter().map(|((second, first, _), hazard)| TooSoon { first, second, hazard }).collect()
    }
}
