//! From one dispatch to the next, and what the user is told at each stop.

use std::collections::BTreeMap;
use std::path::Path;

use wavetrap_code::{is_library_source, without_template_arguments};
use wavetrap_machine::lanes_of;
use wavetrap_model::StopReason;
use wavetrap_report::{Style, write_finding};

use super::{Cause, Goal, Halt, Happening};
use crate::debugger::{Debugger, Entry, Subject, say};
use crate::error::{Result, fail};
use crate::expression::address_label;
use crate::inferior::{Inferior, blamed_lanes};
use crate::live::Timeline;
use crate::points::{Kind, Point};
use crate::request::{Event, Reason};
use crate::saved::Saved;
use crate::symbols::{Frame, Location, backtrace};

/// Uses up one of a point's crossings that are to be ignored, if it has any.
pub(super) fn counts(happening: &Happening, ignored: &mut BTreeMap<u32, u64>) -> bool {
    let left = happening.point().and_then(|id| ignored.get_mut(&id)).filter(|left| **left > 0);
    left.map(|left| *left -= 1).is_none()
}

fn signal(reason: StopReason) -> &'static str {
    match reason {
        StopReason::Fault => "SIGSEGV, Segmentation fault",
        StopReason::IllegalInstruction => "SIGILL, Illegal instruction",
        _ => "SIGABRT, Aborted",
    }
}

impl Debugger {
    pub(super) fn note_ignored(&mut self, ignored: BTreeMap<u32, u64>) {
        for (point, left) in self.settings.points.values_mut().zip(ignored.into_values()) {
            point.hits += std::mem::replace(&mut point.ignored, left) - left;
        }
    }

    /// Moves `count` times, or until something else stops the waves, and says where they are.
    pub(crate) fn travel(&mut self, goal: &Goal, is_backwards: bool, count: u64) -> Result {
        for done in 1..=count {
            let before = self.scope().frame().map(|frame| (frame.depth, frame.function.clone()));
            self.flush();
            let halt = if is_backwards { self.backwards(goal) } else { self.through_dispatches(goal) };
            if let Subject::Live(timeline) = &self.subject {
                timeline.job.device.printer.show();
            }
            self.focus.level = 0;
            let halt = halt.inspect_err(|_| self.focus_on(None, 0))?;
            let is_step = matches!(halt, Halt::Arrived);
            if is_step {
                self.stopped = self.focus.thread;
            }
            match goal {
                Goal::Instruction { .. } if is_step && done < count => continue,
                _ if is_step => self.show_step(goal, before),
                _ => return self.report(halt, is_backwards),
            }
        }
        Ok(())
    }

    fn show_step(&mut self, goal: &Goal, before: Option<((usize, usize), String)>) {
        if !matches!(goal, Goal::Instruction { .. }) {
            self.hide_inlined_frames(goal, before.as_ref().map(|(depth, _)| *depth));
        }
        let after = self.scope().frame().map(|frame| (frame.depth, frame.function.clone()));
        self.show_position(
            before != after || matches!(goal, Goal::Reach(..)),
            matches!(goal, Goal::Instruction { .. }),
        );
        self.stop_event(Reason::Step);
    }

    /// A line can begin with the code of a function that is inlined into it. Then it is still that line that is meant.
    fn hide_inlined_frames(&mut self, goal: &Goal, before: Option<(usize, usize)>) {
        let Ok(thread) = self.thread() else { return };
        let spot = super::Spot::of(self.inferior(), &thread, None);
        let mut deepest = spot.lines.len().saturating_sub(1);
        if let Some((_, inlined)) =
            before.filter(|depth| depth.0 == spot.calls && *goal != Goal::Line { over_calls: false })
        {
            deepest = deepest.min(inlined);
        }
        self.focus.level = spot.inlined.saturating_sub(deepest);
    }

    fn through_dispatches(&mut self, goal: &Goal) -> Result<Halt> {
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
            let (failure, has_waves) = (timeline.failure(), timeline.next_wave().is_some());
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
        (self.stopped, self.focus, self.placed_for) = Default::default();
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
        let (time, thread) = (launch.record.instructions, self.focus.thread.unwrap_or(0));
        Some(Halt::Happened(vec![Happening { time, thread, lanes: 0, cause: Cause::Catch(id) }]))
    }

    /// Hands the dispatch back to its host. Gives whether that was the end of the run.
    fn conclude(&mut self, failure: Option<StopReason>) -> Result<bool> {
        let timeline = self.subject.timeline()?;
        let (kernel, first) = (timeline.job.record().kernel, timeline.marks.len());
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

    /// Goes to that wave or else the nearest, and to one of `lanes` or else an active one. Keeps what it can.
    pub(crate) fn focus_on(&mut self, thread: Option<u64>, lanes: u64) {
        let next = self.subject.timeline().ok().and_then(|it| it.next_wave().map(|wave| it.number_of(wave)));
        let (inferior, mut candidates) =
            (self.subject.inferior(), [thread, self.focus.thread, next].into_iter().flatten());
        let thread =
            candidates.find_map(|number| inferior.thread(number)).or_else(|| inferior.threads().into_iter().next());
        let active = |thread| Some(inferior.active_lanes(thread)).filter(|&active| active != 0);
        let lanes = Some(lanes).filter(|&lanes| lanes != 0).or(thread.as_ref().and_then(active)).unwrap_or(1);
        if lanes >> self.focus.lane & 1 == 0 {
            self.focus.lane = lanes_of(lanes).next().unwrap_or(0);
        }
        (self.focus.thread, self.focus.level) = (thread.map(|thread| thread.number), 0);
    }

    fn stop_event(&mut self, reason: Reason) {
        self.stopped = Some(self.focus.thread.unwrap_or(0));
        self.show_displays();
        self.reply.event = Some(Event::Stopped { reason, thread: self.focus.thread });
    }

    fn switch_to(&mut self, thread: Option<u64>, lanes: u64) {
        let before = self.focus;
        self.focus_on(thread, lanes);
        if let Ok(thread) = self.thread()
            && (before.thread, before.lane) != (self.focus.thread, self.focus.lane)
        {
            say!(self, "[Switching to {}]", self.focus_text(&thread));
        }
    }

    pub(crate) fn report(&mut self, halt: Halt, is_backwards: bool) -> Result {
        let thread = self.focus.thread.unwrap_or(0);
        let reason = match halt {
            Halt::Finished => return Ok(()),
            Halt::Happened(happenings) => return self.report_happenings(happenings, is_backwards),
            Halt::Arrived => Reason::Step,
            Halt::HistoryBegins => {
                say!(self, "\nNo more reverse-execution history.");
                Reason::Step
            }
            Halt::ThreadEnded => {
                say!(self, "[Thread {thread} exited]");
                Reason::Step
            }
            Halt::AtBarrier => {
                say!(self, "Thread {thread} waits at a barrier, and scheduler-locking keeps the others from it.");
                Reason::Step
            }
            Halt::Interrupted => {
                say!(self, "\nProgram received signal SIGINT, Interrupt.");
                if matches!(self.subject, Subject::Saved(_)) {
                    say!(self, "No kernel is running. The host's code runs on, up to its next dispatch.");
                }
                self.focus.thread = None;
                Reason::Pause
            }
            Halt::Failed(reason, thread) => {
                let timeline = self.subject.timeline()?;
                let marks: Vec<_> = timeline.marks.iter().filter(|mark| mark.time == timeline.now()).cloned().collect();
                let findings: Vec<_> = marks.iter().filter_map(|mark| timeline.finding(mark.finding)).collect();
                let lanes =
                    thread.and_then(|it| timeline.thread(it)).map_or(0, |it| blamed_lanes(&findings, &it, true));
                marks.iter().for_each(|mark| self.show_finding(mark.finding));
                self.switch_to(thread, lanes);
                match (reason, self.focus.thread.unwrap_or(0)) {
                    (StopReason::Deadlock, thread) => say!(self, "\nThread {thread} can never go on."),
                    (_, thread) => say!(self, "\nThread {thread} received signal {}.", signal(reason)),
                }
                Reason::Exception
            }
        };
        self.switch_to(None, 0);
        self.select_users_frame();
        self.show_position(true, false);
        self.stop_event(reason);
        if reason == Reason::Pause {
            self.stopped = Some(0);
        }
        Ok(())
    }

    fn report_happenings(&mut self, mut happenings: Vec<Happening>, is_backwards: bool) -> Result {
        let (first, mut reason) = (happenings.first().map(|it| (it.thread, it.lanes)), Reason::Entry);
        happenings.retain(|it| Some(it.thread) == first.map(|(thread, _)| thread) || it.is_finding());
        let is_silent = |id| {
            self.settings.points.get(&id).is_some_and(|it| it.commands.first().is_some_and(|line| line == "silent"))
        };
        let is_silent = first.is_some() && happenings.iter().all(|it| it.point().is_some_and(is_silent));
        let length = self.reply.text.len();
        self.switch_to(first.map(|(thread, _)| thread), first.map_or(0, |(_, lanes)| lanes));
        self.select_users_frame();
        let (who, mut lead) = (format!("Thread {}", self.focus.thread.unwrap_or(0)), String::new());
        for happening in happenings {
            let point = happening.point().and_then(|id| self.hit(id));
            let (title, kind) = point.map_or(("", None), |point| (point.title(), Some(point.kind)));
            reason = match happening.cause {
                Cause::Break(id, error) => {
                    error
                        .into_iter()
                        .for_each(|it| say!(self, "Error in testing condition for breakpoint {id}:\n{it}"));
                    if lead.is_empty() {
                        lead = format!("\n{who} hit {title} {id}, ");
                    }
                    if let Some(Kind::Break(location)) = &kind {
                        self.select_frame_of(location);
                    }
                    Reason::Breakpoint
                }
                Cause::Watch(id, before, after) => {
                    let text = if let Some(Kind::Watch { text, .. }) = kind { text } else { String::new() };
                    say!(self, "\n{who} hit {title} {id}: {text}\n");
                    match after {
                        Some(after) if is_backwards => say!(self, "Old value = {after}\nNew value = {before}"),
                        Some(after) => say!(self, "Old value = {before}\nNew value = {after}"),
                        None => say!(self, "Value = {before}"),
                    }
                    Reason::Watchpoint
                }
                Cause::Nan(id, pc) => {
                    let (place, lanes) =
                        (address_label(self.inferior(), pc), crate::commands::lane_list(happening.lanes));
                    say!(
                        self,
                        "\n{who} hit {title} {id} (NaN), made in {lanes} by\n   {place}:\t{}",
                        self.describe_instruction(pc)
                    );
                    Reason::Exception
                }
                Cause::Catch(id) => {
                    let kernel = self.inferior().launch().unwrap_or_default().record.kernel;
                    let what = if kind == Some(Kind::DispatchEnd) { "end" } else { "start" };
                    say!(self, "\nCatchpoint {id} ({what} of dispatch {}, {kernel})", self.dispatches);
                    Reason::Breakpoint
                }
                Cause::Finding(index) => {
                    self.show_finding(index);
                    lead = format!("\n{who} stopped at a finding, ");
                    Reason::Exception
                }
                Cause::Marker => {
                    say!(self, "\n{who} received signal SIGTRAP, Trace/breakpoint trap.");
                    Reason::Breakpoint
                }
                Cause::Passed(_) | Cause::Touched(_) | Cause::Printed(..) => reason,
            };
        }
        self.write(&lead);
        self.show_position(true, false);
        self.stop_event(reason);
        if is_silent {
            self.reply.text.truncate(length);
        }
        Ok(())
    }

    fn hit(&mut self, id: u32) -> Option<Point> {
        let point = self.settings.points.get_mut(&id)?;
        point.hits += 1;
        point.is_enabled &= !point.is_once;
        let point = point.clone();
        self.reply.commands.extend(point.commands.iter().filter(|line| *line != "silent").cloned());
        if point.is_temporary {
            self.settings.points.remove(&id);
        }
        Some(point)
    }

    /// Among the frames that are inlined at the PC, the innermost that fits, if any does.
    fn select_inlined_frame(&mut self, fits: impl Fn(&Frame) -> bool) {
        let Ok(thread) = self.thread() else { return };
        self.focus.level = backtrace(self.inferior(), &thread, 1).iter().position(fits).unwrap_or(self.focus.level);
    }

    /// A stop in a library's inlined code is shown at the line that called it.
    fn select_users_frame(&mut self) {
        self.select_inlined_frame(|frame| frame.line.as_ref().is_none_or(|(file, _)| !is_library_source(file)));
    }

    fn select_frame_of(&mut self, location: &Location) {
        self.select_inlined_frame(|frame| match (location, &frame.line) {
            (Location::Line(file, line), Some((path, own))) => own == line && Path::new(path).ends_with(file),
            (Location::Function(name, None), _) => {
                without_template_arguments(&frame.function).rsplit("::").next() == name.rsplit("::").next()
            }
            (Location::Function(_, Some(_)), _) => true,
            _ => false,
        });
    }

    fn show_finding(&mut self, index: usize) {
        let (mut text, finding) = (vec![b'\n'], self.subject.timeline().ok().and_then(|it| it.finding(index)));
        let _ = finding.map(|finding| write_finding(&mut text, &finding, Style::PLAIN));
        self.write(&String::from_utf8_lossy(&text));
    }
}
