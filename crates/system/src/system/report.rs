//! Puts the system's report together.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use wavetrap_checks::Check;
use wavetrap_model::{Dispatch, Finding, Report};

use super::System;

const NO_SHADOW: &str = "a buffer was not checked for races and unwritten values, since there is no address space for its \
                         shadow; lift `ulimit -v`, or use a smaller problem";

/// Brings a copy of a system's report up to date, at a cost that does not grow with the findings so far.
#[derive(Debug, Serialize, Deserialize)]
pub struct Update {
    /// Those that are new or have changed, each after its position in the report.
    pub findings: Vec<(usize, Finding)>,
    /// All else, with only the new dispatches.
    pub rest: Report,
}

#[derive(Default)]
pub(crate) struct History {
    pub dispatches: Vec<Dispatch>,
    pub approximate_instructions: BTreeSet<&'static str>,
    notes: Vec<String>,
}

impl System {
    /// Adds a line to the report, once.
    pub fn note(&self, note: String) {
        let notes = &mut self.history.lock().notes;
        if !notes.contains(&note) {
            notes.push(note);
        }
    }

    /// Of all dispatches so far.
    pub fn report(&self) -> Report {
        let dispatches = self.history.lock().dispatches.clone();
        let findings = self.findings.since(0).into_iter().map(|finding| self.with_program(finding));
        Report { findings: findings.collect(), ..self.report_with(dispatches) }
    }

    /// What has changed in the report since the last call. A dispatch's record is handed over once and not kept, since
    /// a program may run for days.
    pub fn take_update(&self) -> Update {
        let dispatches = std::mem::take(&mut self.history.lock().dispatches);
        let changes = self.findings.take_changes().into_iter();
        let findings = changes.map(|(position, finding)| (position, self.with_program(finding))).collect();
        Update { findings, rest: self.report_with(dispatches) }
    }

    fn with_program(&self, finding: Finding) -> Finding {
        Finding { program: self.options.origin.program.clone(), ..finding }
    }

    /// With no findings.
    fn report_with(&self, dispatches: Vec<Dispatch>) -> Report {
        self.declare_shortages();
        let history = self.history.lock();
        let mut notes = history.notes.clone();
        notes.extend(self.findings.notes());
        notes.extend(self.findings.excuses.notes());
        for (index, place) in self.options.breakpoints.iter().enumerate() {
            if !self.breakpoint_hits.was_shown(index) {
                notes.push(format!("no wave reached the breakpoint at {place}"));
            }
        }
        notes.extend(self.print_record.lock().notes(&self.options.print));
        Report {
            linted: None,
            gaps: self.findings.gaps(),
            findings: Vec::new(),
            directory: self.options.origin.directory.clone(),
            dispatches,
            checks: self.options.checks.names(),
            approximate_instructions: history.approximate_instructions.iter().map(|&name| name.into()).collect(),
            seed: self.options.seed,
            captures: self.captures.lock().saved.iter().cloned().collect(),
            excused: self.findings.excuses.list(),
            notes,
        }
    }

    /// Says when the checks have run short of address space.
    fn declare_shortages(&self) {
        if self.ledger.take_refusal() {
            self.findings.gap(NO_SHADOW);
        }
        for shortage in self.memory.take_shortages().into_iter().filter(|_| self.options.checks.has(Check::Bounds)) {
            if shortage.is_blinding() {
                self.findings.gap(shortage.to_string());
            } else {
                self.note(shortage.to_string());
            }
        }
    }
}
