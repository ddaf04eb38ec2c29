//! What a person sees of `wavetrap run`. Standard output belongs to the program.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Context;
use wavetrap_device::{Console, Progress};
use wavetrap_model::{Finding, Report, Snapshot};
use wavetrap_report::{
    Tone, clean, sampling, save_report, with_short_names, write_finding, write_notes, write_omission,
};
use wavetrap_run::{Process, Summary, Watcher, with_process};
use wavetrap_triage::counted;

use crate::commands::emulation;
use crate::output::Log;
use crate::terminal::Terminal;

pub struct Screen<'a> {
    args: &'a emulation::Args,
    terminal: Terminal,
    snapshots: HashSet<PathBuf>,
    problems: HashSet<String>,
    /// Those that processes have chosen for themselves.
    chips: HashSet<String>,
    failures: Vec<anyhow::Error>,
    findings_seen: usize,
}

impl Screen<'_> {
    pub fn new(args: &emulation::Args, log: Log) -> Screen<'_> {
        let (snapshots, problems, failures, findings_seen) = Default::default();
        Screen {
            args,
            terminal: Terminal::new(log),
            snapshots,
            problems,
            chips: HashSet::new(),
            failures,
            findings_seen,
        }
    }

    pub fn has_saved_snapshot(&self) -> bool {
        !self.snapshots.is_empty()
    }

    pub fn save(&mut self, path: &Path, report: &Report) {
        let saved = save_report(path, report).with_context(|| format!("cannot write {}", path.display()));
        self.failures.extend(saved.err());
    }

    /// Prints the notes and the last line. Says whether anything failed.
    pub fn conclude(mut self, Summary { totals, shortfalls, .. }: &mut Summary) -> anyhow::Result<bool> {
        let mut failures = std::mem::take(&mut self.failures);
        failures.extend(self.terminal.finish().err());
        let has_failed = totals.has_failed || !failures.is_empty();
        totals.report.notes.retain(|note| !self.problems.contains(note));
        let (report, unprinted) = (&totals.report, self.findings_seen.saturating_sub(self.args.gate.print_limit()));
        self.terminal
            .print(|out, style| write_omission(out, unprinted, style).and_then(|()| write_notes(out, report, style)));
        for failure in failures.iter().map(|failure| format!("{failure:#}")).chain(shortfalls.iter().cloned()) {
            self.say(Tone::Error, "error", &failure);
        }
        let tone = match report.findings.len() {
            0 if has_failed || !shortfalls.is_empty() => Tone::Warning,
            0 if totals.cut_short > 0 || totals.unchecked == totals.dispatches => Tone::Warning,
            0 => Tone::Good,
            _ => Tone::Error,
        };
        let dispatches = counted(totals.dispatches as u64, "dispatch");
        let (findings, unchecked) = (counted(report.findings.len() as u64, "finding"), totals.unchecked);
        let unfinished = match totals.cut_short {
            0 => String::new(),
            count => format!("; {} did not finish", counted(count as u64, "further dispatch")),
        };
        let line = format!("{dispatches} run, {unchecked} not checked, {findings}{}{unfinished}", sampling(report));
        self.say(tone, "wavetrap", &line);
        self.terminal.finish().map(|()| has_failed)
    }

    fn say(&mut self, tone: Tone, label: &str, text: &str) {
        self.terminal
            .print(|out, style| writeln!(out, "{}: {}", style.paint(tone, label), clean(&with_short_names(text))));
    }

    /// With only one process there is no need to say which.
    fn introduce(&mut self, process: &Process) {
        if process.has_company {
            self.terminal.print(|out, _| writeln!(out, "in process {} ({}):", process.id, clean(&process.program)));
        }
    }
}

impl Watcher for Screen<'_> {
    fn begins(&mut self, target: &str) {
        self.say(Tone::Strong, "target", target);
    }

    fn chose(&mut self, process: &Process, chip: &str, reason: &str) {
        if self.chips.insert(chip.into()) {
            self.introduce(process);
            self.say(Tone::Strong, "target", &format!("{chip}, {reason}; --target chooses another"));
        }
    }

    fn progress(&mut self, progress: Progress) {
        self.terminal.progress(progress);
    }

    fn stopped(&mut self, process: &Process, snapshot: &Snapshot) {
        self.introduce(process);
        let path = self.args.snapshot.as_ref().map(|path| with_process(path, process.id).unwrap_or(path.clone()));
        self.terminal.snapshot_path = path.filter(|path| self.snapshots.insert(path.clone()));
        self.terminal.stopped(snapshot);
    }

    fn found(&mut self, process: &Process, findings: &[Finding]) {
        self.terminal.erase_progress();
        for finding in findings {
            self.findings_seen += 1;
            if self.findings_seen <= self.args.gate.print_limit() {
                self.introduce(process);
                self.terminal.print(|out, style| write_finding(out, finding, style).and_then(|()| writeln!(out)));
            }
        }
        // Many short dispatches never show a progress line.
        self.terminal.heartbeat(|| {
            let dispatches = counted(process.dispatches as u64, "dispatch");
            format!("{}: {dispatches}", clean(&process.program))
        });
    }

    fn problem(&mut self, process: &Process, message: &str, is_failure: bool) {
        if self.problems.insert(message.into()) {
            self.introduce(process);
            let (tone, label) = if is_failure { (Tone::Error, "error") } else { (Tone::Warning, "warning") };
            self.say(tone, label, message);
        }
    }

    fn waiting_for(&mut self, process: &Process) {
        let Process { id, program, .. } = process;
        self.say(Tone::Strong, "note", &format!("waiting for process {id} ({program}); Ctrl-C stops waiting"));
    }

    fn ended(&mut self, process: &Process) {
        if !process.profile.is_empty() {
            self.introduce(process);
            self.terminal.print(|out, _| out.write_all(process.profile.as_bytes()));
        }
        if let Some(path) = self.args.report.as_ref().and_then(|path| with_process(path, process.id)) {
            self.save(&path, &process.report);
        }
    }
}
