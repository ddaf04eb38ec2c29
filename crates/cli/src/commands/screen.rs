//! What a person sees of `wavetrap run`. Standard output belongs to the program.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Context;
use wavetrap_files::with_process_id;
use wavetrap_model::{Finding, Gaps, Report, Snapshot, counted};
use wavetrap_report::{Tone, clean, other_kernels, remarks, sampling, with_short_names, write_finding, write_omission};
use wavetrap_run::{Process, Summary, Viewer, with_process};
use wavetrap_session::save_report;
use wavetrap_system::{Console, Progress};
use wavetrap_triage::place;

use super::drafts;
use super::emulation;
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
    /// The findings that were printed, with the kernels that they had then.
    printed: Vec<Finding>,
    /// With `%p`: what has been saved for each process id, and the last of these.
    own_reports: HashMap<u32, Report>,
    last_saved: Option<u32>,
}

impl Screen<'_> {
    pub fn new(args: &emulation::Args, log: Log) -> Screen<'_> {
        Screen {
            args,
            terminal: Terminal::new(log),
            snapshots: HashSet::new(),
            problems: HashSet::new(),
            chips: HashSet::new(),
            failures: Vec::new(),
            findings_seen: 0,
            printed: Vec::new(),
            own_reports: HashMap::new(),
            last_saved: None,
        }
    }

    pub fn has_saved_snapshot(&self) -> bool {
        !self.snapshots.is_empty()
    }

    pub fn save(&mut self, path: &Path, report: &Report) {
        // A foreign file that was there before the run has a draft, so the program has made this one.
        let file = with_process_id(path);
        let is_taken = drafts::is_foreign(&file);
        let path = &if is_taken { drafts::beside(path) } else { path.to_owned() };
        self.failures.extend(is_taken.then(|| anyhow::anyhow!(drafts::kept(&file))));
        let saved = save_report(path, report).with_context(|| format!("cannot write {}", path.display()));
        self.failures.extend(saved.err());
    }

    /// With `%p`, adds to the report of one process. An id comes again after `exec`.
    fn save_own(&mut self, id: u32, report: &Report) {
        let Some(path) = self.args.report.as_ref().and_then(|path| with_process(path, id)) else { return };
        let report = match self.own_reports.remove(&id) {
            Some(earlier) => Report::merge(vec![earlier, report.clone()]),
            None => report.clone(),
        };
        self.save(&path, &report);
        self.own_reports.insert(id, report);
        self.last_saved = Some(id);
    }

    /// With `%p` there is no report for the whole run, so the last one gets these, and `merge` sees them.
    pub fn save_gaps_of_run(&mut self, gaps: &Gaps) {
        if !gaps.is_empty() {
            let id = self.last_saved.unwrap_or_else(std::process::id);
            self.save_own(id, &Report { gaps: gaps.clone(), ..Report::default() });
        }
    }

    /// Prints the notes and the last line. Says whether anything failed.
    pub fn conclude(mut self, Summary { totals, shortfalls, .. }: &Summary) -> anyhow::Result<bool> {
        let mut failures = std::mem::take(&mut self.failures);
        failures.extend(self.terminal.finish().err());
        let has_failed = totals.has_failed || !failures.is_empty();
        let report = &totals.report;
        let unprinted = self.findings_seen.saturating_sub(self.args.gate.print_limit());
        self.tell_of_later_kernels(report);
        let is_told = |text: &String| self.problems.contains(text) || shortfalls.contains(text);
        let remarks: Vec<_> = remarks(report).into_iter().filter(|remark| !is_told(&remark.text)).collect();
        self.terminal.print(|out, style| {
            write_omission(out, unprinted, style)?;
            remarks.iter().try_for_each(|remark| remark.write(out, style))
        });
        for failure in failures.iter().map(|failure| format!("{failure:#}")).chain(shortfalls.iter().cloned()) {
            self.say(Tone::Error, "error", &failure);
        }
        let tone = match report.findings.len() {
            0 if has_failed || !shortfalls.is_empty() || !report.gaps.is_empty() => Tone::Warning,
            0 if totals.cut_short > 0 || totals.unchecked == totals.dispatches => Tone::Warning,
            0 => Tone::Good,
            _ => Tone::Error,
        };
        let dispatches = counted(totals.dispatches as u64, "dispatch");
        let (findings, unchecked) = (counted(report.findings.len() as u64, "finding"), totals.unchecked);
        let unfinished = match totals.cut_short {
            0 if report.unexplained_gaps().next().is_some() => "; incomplete".into(),
            0 => String::new(),
            count => format!("; {} did not finish", counted(count as u64, "further dispatch")),
        };
        let line = format!("{dispatches} run, {unchecked} not checked, {findings}{}{unfinished}", sampling(report));
        self.say(tone, "wavetrap", &line);
        self.terminal.finish().map(|()| has_failed)
    }

    /// A finding is printed after its first dispatch, and other kernels may run into it afterwards.
    fn tell_of_later_kernels(&mut self, report: &Report) {
        for early in std::mem::take(&mut self.printed) {
            let is_same = |late: &&Finding| (late.kind, &late.location) == (early.kind, &early.location);
            let late = report.findings.iter().find(is_same);
            if let Some(late) = late.filter(|late| late.other_kernels.len() > early.other_kernels.len()) {
                let text = format!("the {} at {} was {}", late.kind, place(&late.location), other_kernels(late));
                self.say(Tone::Strong, "note", &text);
            }
        }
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

impl Viewer for Screen<'_> {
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
                self.printed.push(finding.clone());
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
        self.save_own(process.id, &process.report);
    }
}
