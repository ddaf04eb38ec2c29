//! From one dispatch to the next.

use wavetrap_model::StopReason;

use super::motion::{Goal, Halt};
use super::stops::signal;
use crate::debugger::{Debugger, Entry, Subject, say};
use crate::error::{Result, fail};
use crate::live::Timeline;
use crate::points::{Kind, Point};
use crate::request::Event;
use crate::saved::Saved;
use crate::scan::{Cause, Happening};
use crate::symbols::Location;

impl Debugger {
    pub(super) fn through_dispatches(&mut self, goal: &Goal) -> Result<Halt> {
        loop {
            if matches!(self.subject, Subject::Saved(_)) && self.host.is_some() {
                if !self.take_dispatch()? {
                    return Ok(Halt::Interrupted);
                }
                if let Some(halt) = self.begin_dispatch()? {
                    return Ok(halt);
                }
            }
            let timeline = self.subject.timeline()?;
            let failure = timeline.failure();
            let has_waves = timeline.next_wave().is_some();
            if timeline.is_concluded && (failure.is_some() || !has_waves) {
                fail!("The program is not being run. `run' starts it again, and the reverse commands go back into it.");
            }
            if failure.is_none() && has_waves {
                match self.forwards(goal)? {
                    Halt::Finished => {}
                    halt => return Ok(halt),
                }
                if let Some(halt) = self.catch(Kind::DispatchEnd) {
                    return Ok(halt);
                }
            }
            if self.conclude(failure)? {
                return Ok(Halt::Finished);
            }
        }
    }

    /// Gives false if the user would not wait for it.
    pub(crate) fn take_dispatch(&mut self) -> Result<bool> {
        let Some(work) = self.host.as_mut().map(|host| host.next()).transpose()?.flatten() else { return Ok(false) };
        self.dispatches = if self.is_program { self.dispatches + 1 } else { 1 };
        let timeline = Timeline::new(work, self.dispatches, self.is_program, self.inferior().modules())?;
        self.subject = Subject::Live(timeline.into());
        self.apply_history_settings();
        self.stopped = None;
        self.focus = Default::default();
        self.placed_for = Default::default();
        self.place_watchpoints();
        Ok(true)
    }

    /// Starts its first waves. Gives a halt if they are to stop at once.
    pub(crate) fn begin_dispatch(&mut self) -> Result<Option<Halt>> {
        let timeline = self.subject.timeline_before_start()?;
        timeline.begin();
        let kernel = timeline.job.execution.dispatch().kernel.info().name.clone();
        self.focus_on(None, 0);
        self.stopped = None;
        if wavetrap_run::is_housekeeping(&kernel) {
            return Ok(None);
        }
        match self.settings.entry.take() {
            Some(Entry::FirstInstruction) => return Ok(Some(Halt::Happened(Vec::new()))),
            Some(Entry::FirstLine) => {
                let point = Point { is_temporary: true, ..Point::new(Kind::Break(Location::Function(kernel, None))) };
                self.add_point(point);
            }
            None => {}
        }
        Ok(self.catch(Kind::DispatchStart))
    }

    fn catch(&mut self, kind: Kind) -> Option<Halt> {
        let launch = self.inferior().launch().filter(|it| !wavetrap_run::is_housekeeping(&it.record.kernel))?;
        let (&id, _) = self.settings.points.iter().find(|(_, point)| point.is_enabled && point.kind == kind)?;
        let time = launch.record.instructions;
        let thread = self.focus.thread.unwrap_or(0);
        Some(Halt::Happened(vec![Happening { time, thread, lanes: 0, cause: Cause::Catch(id) }]))
    }

    /// Hands the dispatch back to its host. Gives whether that was the end of the run.
    fn conclude(&mut self, failure: Option<StopReason>) -> Result<bool> {
        let timeline = self.subject.timeline()?;
        let kernel = timeline.job.record().kernel;
        let first = timeline.marks.len();
        if !std::mem::replace(&mut timeline.is_concluded, true) {
            timeline.job.conclude();
            timeline.mark_findings();
            timeline.is_unchecked = true;
        }
        let last: Vec<_> = timeline.marks[first..].iter().map(|mark| mark.finding).collect();
        last.into_iter().for_each(|index| self.show_finding(index));
        if self.is_program {
            self.subject = Subject::Saved(Saved::of_modules(self.inferior().modules().to_vec()).into());
            self.forget_local_watchpoints();
        }
        self.focus_on(None, 0);
        self.flush();
        let Some(status) = self.host.as_mut().map(|host| host.conclude(failure)).transpose()?.flatten() else {
            return Ok(false);
        };
        match (failure, status) {
            (Some(reason), _) => say!(self, "\nProgram terminated with signal {}.", signal(reason)),
            (None, 0) => say!(self, "[Inferior 1 (kernel {kernel}) exited normally]"),
            (None, status) => say!(self, "[Inferior 1 (kernel {kernel}) exited with code {status:02o}]"),
        }
        self.set_variable("_exitcode", status);
        self.reply.event = Some(Event::Exited(status.into()));
        Ok(true)
    }
}
