//! What a run has to show, as it happens.

use wavetrap_model::{Finding, Snapshot};
use wavetrap_system::Progress;

use crate::process::Process;

pub trait Viewer {
    /// The program is about to run on this one of several targets.
    fn begins(&mut self, target: &str);
    /// A process has chosen its own chip.
    fn chose(&mut self, process: &Process, chip: &str, reason: &str);
    fn progress(&mut self, progress: Progress);
    fn stopped(&mut self, process: &Process, snapshot: &Snapshot);
    /// A dispatch has ended, or the process. These findings are new, to every process.
    fn found(&mut self, process: &Process, findings: &[Finding]);
    fn problem(&mut self, process: &Process, message: &str, is_failure: bool);
    /// The program has ended, and this process of it has not.
    fn waiting_for(&mut self, process: &Process);
    fn ended(&mut self, process: &Process);
}
