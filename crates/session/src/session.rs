//! One launch from start to end: its rehearsals, the run that is reported, and the files that it leaves.

use std::io;
use std::num::NonZeroU64;
use std::path::Path;
use std::sync::Arc;

use wavetrap_checks::Cause;
use wavetrap_files::{unless_reader_left, write_atomically};
use wavetrap_model::Report;
use wavetrap_system::{Console, Device, Options, Outcome};

use crate::code_file::CodeFile;
use crate::error::Error;
use crate::launch::{Ending, Prepared};
use crate::saving::save_report;
use crate::subject::Subject;
use crate::{comparison, schedules};

pub struct Session {
    pub device: Arc<Device>,
    pub prepared: Prepared,
    has_completed: bool,
}

impl Session {
    /// Sets the subject up on a new system.
    pub fn new(subject: &Subject, options: Options) -> Result<Session, Error> {
        let device = Device::new(options);
        let prepared = subject.prepare(&device)?;
        Ok(Session { device, prepared, has_completed: false })
    }

    /// The same, after trying so many `schedules` and comparing the results with those of a `reference` build.
    /// The session has the seed that stood out, and what these runs have shown is in its report.
    pub fn after_rehearsals(
        subject: &Subject,
        mut options: Options,
        schedules: Option<NonZeroU64>,
        reference: Option<&CodeFile>,
        console: &mut dyn Console,
    ) -> Result<Session, Error> {
        let mut lessons = Vec::new();
        if let Some(count) = schedules {
            let (seed, lesson) = schedules::explore(subject, &options, count.get(), console)?;
            options.seed = Some(seed);
            lessons.push(lesson);
        }
        if let Some(reference) = reference {
            lessons.push(comparison::compare(subject, &options, reference, console)?);
        }
        let session = Session::new(subject, options)?;
        let system = &session.device.system;
        for lesson in lessons {
            system.note(lesson.note);
            for (detail, finding) in (0..).zip(lesson.findings) {
                system.findings.record_alone(Cause { kind: finding.kind, pc: 0, detail }, || finding);
            }
        }
        Ok(session)
    }

    /// A failure also leaves a gap in the report.
    pub fn run(&mut self, console: &mut dyn Console) -> Result<Ending, Error> {
        let ending = self.prepared.run(&self.device, console).inspect_err(|error| {
            let failure = format!("the run failed: {error}");
            self.device.system.findings.gap(&failure);
            self.device.system.note(failure);
        })?;
        self.has_completed = ending.outcome == Outcome::Completed;
        Ok(ending)
    }

    /// Writes the buffers, the report and the statistics. Gives the report, and a message for each file that could not
    /// be written: one such file must not cost the others of a long run.
    pub fn save(&self, report_path: Option<&Path>) -> (Report, Vec<String>) {
        let system = &self.device.system;
        let mut failures = Vec::new();
        let mut check = |path: &Path, result: io::Result<()>| {
            if let Err(error) = unless_reader_left(result) {
                failures.push(format!("cannot write {}: {error}", path.display()));
            }
        };
        for output in &self.prepared.outputs {
            if self.has_completed {
                check(&output.path, write_atomically(&output.path, |out| output.write(out)));
            } else {
                system.note(format!("{} was not written, since the kernel did not finish", output.path.display()));
            }
        }
        let mut report = system.report();
        let missing_capture = system.options.capture.as_ref().and_then(|capture| capture.account_for(&mut report));
        if let Some(path) = report_path {
            check(path, save_report(path, &report).map(drop));
        }
        let statistics = system.statistics().unwrap_or_default();
        for path in &system.options.statistics.files {
            check(path, statistics.save(path).map(drop));
        }
        failures.extend(missing_capture);
        (report, failures)
    }
}
