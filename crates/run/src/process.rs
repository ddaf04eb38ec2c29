//! What is known of each process that used the runtime, and of all together.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use wavetrap_model::{Gap, Gaps, Report, counted};
use wavetrap_system::Update;
use wavetrap_system::is_housekeeping;

#[derive(Debug, Default)]
pub struct Process {
    pub id: u32,
    pub program: String,
    /// How many processes started the runtime before it.
    pub rank: usize,
    /// Whether the user needs to be told which process is meant.
    pub has_company: bool,
    pub report: Report,
    pub dispatches: usize,
    pub unchecked: usize,
    pub has_failed: bool,
    pub profile: String,
    /// Of the program's own dispatches: the kernels, and whether any was checked.
    own_kernels: BTreeSet<String>,
    has_checked_own: bool,
    pub(crate) running: Vec<String>,
    pub(crate) findings_shown: usize,
    /// For the report's notes.
    pub(crate) problems: Vec<String>,
    /// Those that the process's own report does not have.
    pub(crate) gaps: Gaps,
    /// How many dispatches have begun.
    pub(crate) begun: u64,
    /// Why its code cannot run on this chip.
    pub(crate) lack_of_code: Option<String>,
    pub(crate) owes_leak_check: bool,
    pub(crate) tuning: Tuning,
}

/// How many configurations autotuners have.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tuning {
    pub tried: u64,
    pub offered: u64,
}

impl Tuning {
    pub fn add(&mut self, more: Tuning) {
        self.tried += more.tried;
        self.offered += more.offered;
    }

    pub fn note(self) -> Option<String> {
        let Tuning { tried, offered } = self;
        (offered > 0).then(|| format!("autotuning tried {tried} of {}", counted(offered, "configuration")))
    }
}

impl Process {
    pub(crate) fn new(id: u32, program: String, rank: usize) -> Process {
        Process { id, program, rank, has_company: rank > 0, ..Process::default() }
    }

    pub(crate) fn update(&mut self, Update { findings, rest }: Update, lists_dispatches: bool) {
        let earlier = std::mem::replace(&mut self.report, rest);
        let new_dispatches = std::mem::replace(&mut self.report.dispatches, earlier.dispatches);
        self.dispatches += new_dispatches.len();
        if lists_dispatches {
            self.report.dispatches.extend(new_dispatches);
        }
        self.report.findings = earlier.findings;
        for (position, finding) in findings {
            match self.report.findings.get_mut(position) {
                Some(known) => *known = finding,
                None => self.report.findings.push(finding),
            }
        }
    }

    pub(crate) fn end_dispatch(&mut self, kernel: String, is_checked: bool) {
        if let Some(index) = self.running.iter().position(|running| *running == kernel) {
            self.running.remove(index);
        }
        self.unchecked += usize::from(!is_checked);
        if !is_housekeeping(&kernel) {
            self.has_checked_own |= is_checked;
            self.own_kernels.insert(kernel);
        }
    }

    /// `submitted` is how many dispatches it has put into its queues.
    pub(crate) fn close(&mut self, submitted: u64) {
        let report = &mut self.report;
        report.notes.append(&mut self.problems);
        // A fault ends the process, with whatever else it had under way.
        let follows_finding = report.gaps.any_follows_finding();
        let mut left_undone = Gaps::default();
        for kernel in &self.running {
            left_undone.add(format!("the process ended while `{kernel}` still ran, so that is not fully checked"), 1);
        }
        left_undone.add("a dispatch was queued and never began", submitted.saturating_sub(self.begun));
        if self.owes_leak_check {
            left_undone.add("a process ended without calling `exit`, so its leaks were not looked for", 1);
        }
        left_undone.iter().for_each(|gap| report.gaps.insert(Gap { follows_finding, ..gap.clone() }));
        report.gaps.extend(std::mem::take(&mut self.gaps));
        if let Some(reason) = self.lack_of_code.take().filter(|_| self.own_kernels.is_empty()) {
            report.gaps.add(reason, 1);
        }
        if self.unchecked > 0 && !self.report.checks.is_empty() {
            self.report.notes.push("the dispatches that were not selected were not checked".into());
        }
    }
}

#[derive(Debug, Default)]
pub struct Totals {
    pub report: Report,
    pub processes: usize,
    pub dispatches: usize,
    pub unchecked: usize,
    /// Dispatches that still ran when their process ended. They are not among the others.
    pub cut_short: usize,
    pub has_failed: bool,
    /// Those of the run as a whole. The report does not have them until the run is over.
    pub gaps: Gaps,
    pub(crate) tuning: Tuning,
    own_kernels: BTreeSet<String>,
    has_checked_own: bool,
}

impl Totals {
    pub(crate) fn add(&mut self, process: Process) {
        let Process { report, dispatches, unchecked, has_failed, own_kernels, has_checked_own, running, .. } = process;
        self.absorb(Totals {
            report,
            processes: 1,
            dispatches,
            unchecked,
            has_failed,
            own_kernels,
            has_checked_own,
            cut_short: running.len(),
            gaps: Gaps::default(),
            tuning: process.tuning,
        });
    }

    pub(crate) fn absorb(&mut self, other: Totals) {
        self.report = Report::merge(vec![std::mem::take(&mut self.report), other.report]);
        self.gaps.extend(other.gaps);
        self.tuning.add(other.tuning);
        self.processes += other.processes;
        self.dispatches += other.dispatches;
        self.unchecked += other.unchecked;
        self.has_failed |= other.has_failed;
        self.has_checked_own |= other.has_checked_own;
        self.cut_short += other.cut_short;
        self.own_kernels.extend(other.own_kernels);
    }

    /// Why this run says nothing about the program's kernels, if that is so.
    pub fn why_nothing_ran(&self, is_python: bool) -> Option<&'static str> {
        self.own_kernels.is_empty().then_some(match (self.processes, self.dispatches) {
            (_, 0) if is_python && self.cut_short == 0 => {
                "the program launched no kernel. With a CPU build of torch only Triton's and torch.compile's are run \
                 here. torch's own operations are not, nor is anything under TRITON_INTERPRET=1"
            }
            (0, _) => {
                "no process started the HSA runtime. Was the program built for an AMD GPU (--offload-arch, -foffload), \
                 and is its runtime installed (GCC needs libgomp's amdgcn plugin)? A program that is linked \
                 statically or is setuid cannot be followed"
            }
            _ if self.cut_short > 0 => "the program ended before its first kernel did",
            (_, 0) => "the program started the HSA runtime and launched no kernel",
            _ => "only the kernels with which the runtime sets itself up or copies memory were launched",
        })
    }

    /// The program's kernels, if some ran and none of them was checked.
    pub fn kernels_if_none_checked(&self) -> Option<Vec<&str>> {
        let kernels = || self.own_kernels.iter().map(String::as_str).collect();
        (!self.has_checked_own && !self.own_kernels.is_empty()).then(kernels)
    }
}

/// Replaces `%p` with `id`, or gives `None` if there is none. `%%` is left for whoever saves the file.
pub fn with_process(path: &Path, id: u32) -> Option<PathBuf> {
    let text = path.to_str()?;
    let pieces: Vec<_> = text.split("%%").map(|piece| piece.replace("%p", &id.to_string())).collect();
    Some(pieces.join("%%")).filter(|replaced| replaced != text).map(PathBuf::from)
}

/// The name under which one of several targets or processes saves its own version of a file.
pub fn with_prefix(path: &Path, prefix: &str) -> PathBuf {
    path.with_file_name(format!("{prefix}.{}", path.file_name().unwrap_or_default().display()))
}
