//! All that the user chooses about how kernels are run and checked.

mod portable;

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wavetrap_checks::{Checks, Suppressions};
use wavetrap_machine::SimdLevel;
use wavetrap_model::Report;
use wavetrap_report::short_path;

use crate::place::Place;
use crate::printing::PrintOptions;

/// `run` sends these to each process of the program.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    #[serde(with = "portable::checks")]
    pub checks: Checks,
    pub suppressions: Suppressions,
    /// Only this many work-groups of a dispatch get more than their bounds checked.
    pub sample_groups: Option<u64>,
    /// Patterns for the kernels to check and break in. With none, all kernels.
    pub kernels: Vec<String>,
    /// Of the dispatches of those kernels, how many to pass over, and how many to select after them.
    pub launch_skip: u64,
    pub launch_count: Option<u64>,
    pub capture: Option<CaptureOptions>,
    /// For the runtime: report what the program has not freed when it ends.
    pub checks_leaks: bool,
    pub breakpoints: Vec<Place>,
    /// Also stop at the first finding after which the kernel goes on.
    pub stops_at_finding: bool,
    /// `None` for one on each core.
    pub threads: Option<usize>,
    pub seed: Option<u64>,
    /// For each dispatch.
    pub timeout: Option<Duration>,
    /// `None` for the best that the CPU has.
    #[serde(with = "portable::simd")]
    pub simd: Option<SimdLevel>,
    pub engine: Engine,
    /// Matrix products give a card's bits where those are known, slowly.
    #[serde(default)]
    pub exact_matrices: bool,
    /// Source files that are not on disk, as name and text.
    pub sources: Vec<(String, String)>,
    pub statistics: StatisticsOptions,
    pub print: PrintOptions,
    pub origin: Origin,
    /// Whether a snapshot gets the content of global memory.
    pub snapshots_memory: bool,
}

/// Which code is compiled.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub enum Engine {
    /// What is hot.
    #[default]
    Auto,
    Interpreter,
    /// All, as soon as it can be. This is for tests.
    Eager,
}

/// What a report says about where it comes from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Origin {
    /// Where wavetrap was started.
    pub directory: Option<String>,
    /// The executable that runs, or the file that is launched.
    pub program: Option<String>,
}

impl Options {
    /// The files that are written in the process that runs the kernels.
    pub fn own_files(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.statistics.files.iter_mut().chain(self.capture.as_mut().map(|capture| &mut capture.path))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StatisticsOptions {
    /// For the caller to give to [`wavetrap_stats::Run::save`].
    pub files: Vec<PathBuf>,
    pub profile: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CaptureOptions {
    pub path: PathBuf,
    /// Otherwise the first selected dispatch is saved.
    pub waits_for_finding: bool,
}

impl CaptureOptions {
    /// For the end of a run. If nothing was saved, adds a note where that is in order, and gives an error where not.
    pub fn account_for(&self, report: &mut Report) -> Option<String> {
        let path = self.path.to_string_lossy();
        let path = short_path(&path);
        if !report.captures.is_empty() {
            None
        } else if self.waits_for_finding {
            report.notes.push(format!("{path} was not written; --capture-first saves a dispatch that has no finding"));
            None
        } else {
            Some(format!("no dispatch was saved to {path}"))
        }
    }
}
