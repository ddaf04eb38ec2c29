//! What the user is told at each stop.

use std::path::Path;

use wavetrap_code::{is_library_source, without_template_arguments};
use wavetrap_model::StopReason;
use wavetrap_report::{Style, write_finding};

use super::motion::{Goal, Halt};
use crate::debugger::{Debugger, Subject, say};
use crate::error::Result;
use crate::expression::address_label;
use crate::inferior::{Inferior, backtrace, blamed_lanes};
use crate::points::{Kind, Point};
use crate::request::{Event, Reason};
use crate::scan::{Cause, Happening, Spot};
use crate::symbols::{Depth, Frame, Location};
use crate::text::lane_list;

pub(super) fn signal(reason: StopReason) -> &'static str {
    match reason {
        StopReason::Fault => "SIGSEGV, Segmentation fault",
        StopReason::IllegalInstruction => "SIGILL, Illegal instruction",
        _ => "SIGABRT, Aborted",
    }
}

impl Debugger {
    pub(super) fn show_step(&mut self, goal: &Goal, before: Option<(Depth, String)>) {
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
    fn hide_inlined_frames(&mut self, goal: &Goal, before: Option<Depth>) {
        let Ok(thread) = self.thread() else { return };
        let spot = Spot::of(self.inferior(), &thread, None);
        let mut deepest = spot.lines.len().saturating_sub(1);
        if let Some(Depth { inlined, .. }) =
            before.filter(|depth| depth.calls == spot.depth.calls && *goal != Goal::Line { over_calls: false })
        {
            deepest = deepest.min(inlined);
        }
        self.focus.level = spot.depth.inlined.saturating_sub(deepest);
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
            say!(self, "[Switching to {}{}]", self.focus_text(&thread), self.on_gpu());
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
        let first = happenings.first().map(|it| (it.thread, it.lanes));
        let mut reason = Reason::Entry;
        happenings.retain(|it| Some(it.thread) == first.map(|(thread, _)| thread) || it.is_finding());
        let is_silent = |id| {
            self.settings.points.get(&id).is_some_and(|it| it.commands.first().is_some_and(|line| line == "silent"))
        };
        let is_silent = first.is_some() && happenings.iter().all(|it| it.point().is_some_and(is_silent));
        let length = self.reply.text.len();
        self.switch_to(first.map(|(thread, _)| thread), first.map_or(0, |(_, lanes)| lanes));
        self.select_users_frame();
        let who = format!("Thread {}{}", self.focus.thread.unwrap_or(0), self.on_gpu());
        let mut lead = String::new();
        for happening in happenings {
            let point = happening.point().and_then(|id| self.hit(id));
            let (title, kind) = point.map_or(("", None), |point| (point.title(), Some(point.kind)));
            reason = match happening.cause {
                Cause::Break(id, error) => {
                    if let Some(error) = error {
                        say!(self, "Error in testing condition for breakpoint {id}:\n{error}");
                    }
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
                    let place = address_label(self.inferior(), pc);
                    let lanes = lane_list(happening.lanes);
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
                    say!(self, "\nCatchpoint {id} ({what} of dispatch {}, {kernel}{})", self.dispatches, self.on_gpu());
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

    pub(super) fn show_finding(&mut self, index: usize) {
        let mut text = vec![b'\n'];
        let finding = self.subject.timeline().ok().and_then(|it| it.finding(index));
        let _ = finding.map(|finding| write_finding(&mut text, &finding, Style::PLAIN));
        self.write(&String::from_utf8_lossy(&text));
    }
}
