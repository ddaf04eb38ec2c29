//! `--capture`: saves one dispatch, so that it can be run again without its program.
//!
//! Whether a dispatch has a finding is known only after it has changed its memory. So each selected one keeps a
//! [`Journal`], until one has been saved. A replay has every allocation at its old address, so no pointer needs changing.

mod journal;
mod reach;

use std::sync::Arc;

use wavetrap_checks::LateFinding;
use wavetrap_code::{bare_name, is_housekeeping};
use wavetrap_files::{with_process_id, write_atomically};
use wavetrap_machine::{Allocation, Dispatch};
use wavetrap_model::{Address, Capture, CodeObject, SavedCapture};

pub(crate) use journal::Journal;
pub use journal::{PIECE_BYTES, content_of};

use super::System;
use crate::options::Options;

#[derive(Default)]
pub(super) struct Captures {
    is_done: bool,
    pub saved: Option<SavedCapture>,
    /// Of dispatches that left results which may yet become findings.
    waiting: Vec<(Draft, LateFinding)>,
}

/// A capture without what does not change and is slow to get: code objects and the host's stacks.
struct Draft {
    capture: Capture,
    /// One for each region.
    allocations: Vec<Arc<Allocation>>,
}

/// What a running dispatch keeps, so that it can be saved if it gets a finding.
pub(crate) struct CaptureStart {
    arguments: Vec<u8>,
    pub journal: Journal,
}

impl System {
    /// For a selected dispatch that is about to start.
    pub(crate) fn begin_capture(self: &Arc<Self>, dispatch: &Dispatch) -> Option<CaptureStart> {
        let options = self.options.capture.as_ref()?;
        if self.captures.lock().is_done || is_housekeeping(&dispatch.kernel.info().name) {
            return None;
        }
        let start = CaptureStart { arguments: reach::arguments(self, dispatch), journal: Journal::new(self) };
        if options.waits_for_finding {
            return Some(start);
        }
        match self.draft(dispatch, start) {
            Some(draft) => self.save_capture(draft),
            None => self.captures.lock().is_done = true,
        }
        None
    }

    /// For when that dispatch has ended, and before anything that is ordered after it begins.
    pub(crate) fn end_capture(&self, dispatch: &Dispatch, start: CaptureStart, has_finding: bool, late: LateFinding) {
        let is_wanted = (has_finding || late.is_possible()) && !self.captures.lock().is_done;
        match is_wanted.then(|| self.draft(dispatch, start)).flatten() {
            Some(draft) if has_finding => self.save_capture(draft),
            Some(draft) => self.keep_draft(draft, late),
            None => {}
        }
    }

    fn draft(&self, dispatch: &Dispatch, CaptureStart { arguments, journal }: CaptureStart) -> Option<Draft> {
        let kernel = bare_name(&dispatch.kernel.info().name);
        let drafted = reach::draft(self, dispatch, arguments, &journal);
        drafted.inspect_err(|problem| self.note(format!("a dispatch of `{kernel}` cannot be captured: {problem}"))).ok()
    }

    /// Keeps a draft for as long as its dispatch can still get a finding.
    fn keep_draft(&self, draft: Draft, late: LateFinding) {
        /// Each holds a copy of its dispatch's memory.
        const MOST_WAITING: usize = 8;
        let waiting = &mut self.captures.lock().waiting;
        waiting.retain(|(_, late)| late.is_possible());
        if late.is_possible() {
            waiting.drain(..(waiting.len() + 1).saturating_sub(MOST_WAITING));
            waiting.push((draft, late));
        }
    }

    /// For after each dispatch and copy.
    pub(crate) fn save_late_capture(&self) {
        let found = self.captures.lock().waiting.extract_if(.., |(_, late)| late.has_come()).next();
        if let Some((draft, _)) = found {
            self.save_capture(draft);
        }
    }

    fn save_capture(&self, Draft { mut capture, allocations }: Draft) {
        let Some(options) = &self.options.capture else { return };
        if std::mem::replace(&mut self.captures.lock().is_done, true) {
            return;
        }
        for (region, allocation) in capture.regions.iter_mut().zip(&allocations) {
            region.host_stacks = self.findings.host_stacks(Some(allocation));
            region.code = self.memory.program_at(allocation.address).map(|program| CodeObject {
                name: program.name.clone(),
                load_base: Address(program.base),
                bytes: program.code.bytes().to_vec(),
            });
        }
        let path = with_process_id(&options.path);
        match write_atomically(&path, |out| capture.write(out)) {
            Ok(()) => {
                let file = path.display().to_string();
                let kernel = bare_name(&capture.kernel).into_owned();
                let Options { seed, exact_matrices, .. } = self.options;
                self.captures.lock().saved = Some(SavedCapture { file, kernel, seed, exact_matrices });
            }
            Err(error) => self.note(format!("cannot write {}: {error}", path.display())),
        }
    }
}
