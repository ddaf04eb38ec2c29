//! What is known of each process that used the runtime, and of all together.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use wavetrap_device::is_housekeeping;
use wavetrap_model::Report;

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
}

impl Process {
    pub(crate) fn new(id: u32, program: String, rank: usize) -> Process {
        Process { id, program, rank, has_company: rank > 0, ..Process::default() }
    }

    pub(crate) fn update(&mut self, mut report: Report, lists_dispatches: bool) {
        self.dispatches += report.dispatches.len();
        if lists_dispatches {
            self.report.dispatches.append(&mut report.dispatches);
        }
        self.report = Report { dispatches: std::mem::take(&mut self.report.dispatches), ..report };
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

    pub(crate) fn close(&mut self) {
        self.report.notes.append(&mut self.problems);
        let cut_short = |kernel| format!("the process ended while `{kernel}` still ran, so that is not fully checked");
        self.report.notes.extend(self.running.iter().map(cut_short));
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
        });
    }

    pub(crate) fn absorb(&mut self, other: Totals) {
        let earlier = (self.processes > 0).then(|| std::mem::take(&mut self.report));
        self.report = Report::merge(earlier.into_iter().chain((other.processes > 0).then_some(other.report)).collect());
        self.processes += other.processes;
        self.dispatches += other.dispatches;
        self.unchecked += other.unchecked;
        self.has_failed |= other.has_failed;
        self.has_checked_own |= other.has_checked_own;
        self.cut_short += other.cut_short;
        self.own_kernels.extend(other.own_kernels);
    }

    /// Why this run says nothing about the program's kernels, if that is so.
    pub fn why_nothing_ran(&self) -> Option<&'static str> {
        self.own_kernels.is_empty().then_some(match (self.processes, self.dispatches) {
            (0, _) => {
                "no process started the HSA runtime. Was the program built for an AMD GPU (--offload-arch, -foffload), \
                 and is its runtime installed (GCC needs libgomp's amdgcn plugin)? A program that is linked \
                 statically, is setuid or clears its environment cannot be followed"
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
