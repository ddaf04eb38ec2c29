//! Where dispatches come from: a launch that the debugger sets up itself, or a program.

use std::path::PathBuf;
use std::sync::Arc;

use wavetrap_files::write_atomically;
use wavetrap_machine::{Dispatch, Observer};
use wavetrap_model::StopReason;
use wavetrap_session::launch::Prepared;
use wavetrap_session::save_report;
use wavetrap_system::{Console, Device, Outcome, Progress};

use crate::error::{Error, Result};
use crate::interrupt::is_interrupted;

/// A dispatch that is ready to run. Its device has a seed.
pub struct Work {
    pub device: Arc<Device>,
    pub dispatch: Dispatch,
    /// The host's own.
    pub observer: Option<Box<dyn Observer>>,
}

pub(crate) trait Host: Send {
    /// Waits for the next dispatch. Gives `None` if the user interrupts that.
    fn next(&mut self) -> Result<Option<Work>>;

    /// The dispatch is over, with the reason if it did not complete. Gives the exit status if no other can follow.
    fn conclude(&mut self, failure: Option<StopReason>) -> Result<Option<u8>>;
}

type Preparation = Box<dyn FnMut() -> Result<(Arc<Device>, Prepared)> + Send>;

/// Sets one kernel up afresh for each `run`, and saves what it made.
pub struct Launcher {
    prepare: Preparation,
    report: Option<PathBuf>,
    current: Option<(Arc<Device>, Prepared)>,
}

impl Launcher {
    pub fn new(prepare: Preparation, report: Option<PathBuf>) -> Launcher {
        Launcher { prepare, report, current: None }
    }
}

/// For the constructors and destructors of a stand-alone program, which are not debugged.
struct Unwatched;

impl Console for Unwatched {
    fn progress(&mut self, _: Progress) -> bool {
        !is_interrupted()
    }
}

impl Host for Launcher {
    fn next(&mut self) -> Result<Option<Work>> {
        let (device, prepared) = self.current.insert((self.prepare)()?);
        if let Some(program) = &prepared.program {
            program.start(device, &mut Unwatched).map_err(Error::of)?;
        }
        Ok(Some(Work { device: device.clone(), dispatch: prepared.dispatch.clone(), observer: None }))
    }

    fn conclude(&mut self, failure: Option<StopReason>) -> Result<Option<u8>> {
        let Some((device, prepared)) = &self.current else { return Ok(Some(1)) };
        let cannot_write = |path: &PathBuf, cause| format!("cannot write {}: {cause}", path.display());
        let mut status = u8::from(failure.is_some());
        if failure.is_none() {
            for output in &prepared.outputs {
                let written = write_atomically(&output.path, |out| output.write(out));
                written.map_err(|cause| cannot_write(&output.path, cause))?;
            }
            if let Some(program) = &prepared.program {
                let (outcome, own) = program.end(device, &mut Unwatched).map_err(Error::of)?;
                status = if outcome == Outcome::Completed { own } else { 1 };
            }
        }
        if let Some(path) = &self.report {
            save_report(path, &device.system.report()).map_err(|cause| cannot_write(path, cause))?;
        }
        Ok(Some(status))
    }
}
