//! Starting, stepping and ending.

mod dispatches;
mod motion;
mod stops;

use std::path::Path;

pub use motion::Goal;
use motion::Halt;

use crate::debugger::{Debugger, Entry, Subject, say};
use crate::error::{Result, fail};
use crate::inferior::{Focus, Inferior};
use crate::interrupt::is_interrupted;
use crate::live::Edit;
use crate::request::Wish;

impl Debugger {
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

    pub(super) fn run(&mut self, arguments: &str, entry: Option<Entry>) -> Result {
        if !arguments.is_empty() {
            fail!("Arguments go on wavetrap's command line, and not after `run'.");
        }
        self.settings.entry = entry;
        if self.is_program {
            self.release_watchpoints();
            return self.wish(Wish::Start);
        }
        if self.subject.timeline_before_start()?.has_begun() {
            self.kill_launch()?;
        }
        self.settings.points.values_mut().for_each(|point| point.hits = 0);
        say!(self, "Starting kernel: {}", self.inferior().launch().unwrap_or_default().record.kernel);
        match self.begin_dispatch()? {
            Some(halt) => self.report(halt, false),
            None => self.travel(&Goal::Continue, false, 1),
        }
    }

    fn kill_launch(&mut self) -> Result {
        self.release_watchpoints();
        self.take_dispatch().map(drop)
    }

    pub(super) fn kill(&mut self) -> Result {
        if self.is_program {
            self.release_watchpoints();
            return self.wish(Wish::Kill);
        }
        let kernel = self.subject.timeline()?.job.record().kernel;
        self.kill_launch()?;
        say!(self, "[Inferior 1 (kernel {kernel}) killed]");
        Ok(())
    }

    pub(super) fn resume(&mut self, count: &str, is_backwards: bool) -> Result {
        let is_backwards = is_backwards || self.settings.is_reversed;
        if !self.is_program || self.host.is_none() || is_backwards {
            self.subject.timeline()?;
        }
        let count = self.count(count)?;
        let pc = self.thread().map_or(0, |thread| thread.pc);
        let current = self.addresses.get(&pc).and_then(|ids| self.settings.points.get_mut(ids.first()?));
        if let Some(point) = current.filter(|_| count > 1) {
            point.ignored = count - 1;
        }
        say!(self, "Continuing.");
        self.travel(&Goal::Continue, is_backwards, 1)
    }

    pub(super) fn step(&mut self, count: &str, goal: Goal, is_backwards: bool) -> Result {
        let is_backwards = is_backwards || self.settings.is_reversed;
        let mut count = self.count(count)?;
        let timeline = self.subject.timeline()?;
        if timeline.threads().is_empty() && is_backwards && count > 0 {
            // No wave is left to step, so the last one is brought back.
            timeline.seek(timeline.now().saturating_sub(1))?;
            self.focus_on(None, 0);
            count -= u64::from(matches!(goal, Goal::Instruction { .. }));
            if count == 0 {
                return self.report(Halt::Arrived, true);
            }
        }
        self.travel(&goal, is_backwards, count)
    }

    pub(super) fn finish(&mut self, is_backwards: bool) -> Result {
        self.subject.timeline()?;
        let frames = self.frames()?;
        let is_backwards = is_backwards || self.settings.is_reversed;
        if self.focus.level + 1 >= frames.len() {
            fail!("\"finish\" not meaningful in the outermost frame.");
        }
        let frame = &frames[self.focus.level];
        let verb = if is_backwards { "back to call of" } else { "till exit from" };
        say!(self, "Run {verb} {}", self.frame_line(self.focus.level));
        let thread = self.focus.thread;
        let returned = self.scope().returned_value().filter(|_| !is_backwards);
        let caller = frames.iter().find(|it| it.depth.calls + 1 == frame.depth.calls).map(|it| (it.pc, it.depth.calls));
        self.travel(&Goal::Out(frame.depth), is_backwards, 1)?;
        let has_returned =
            self.focus.thread == thread && self.thread().ok().map(|it| (it.pc, it.calls.len())) == caller;
        if let Some(value) = returned.filter(|_| has_returned) {
            let text = self.remember(&value, None)?;
            say!(self, "Value returned is {text}");
        }
        Ok(())
    }

    pub(super) fn until(&mut self, place: &str) -> Result {
        self.subject.timeline()?;
        let goal = match place {
            "" => Goal::LaterLine,
            place => Goal::Reach(self.addresses_of(place)?, self.frames()?[self.focus.level].depth),
        };
        self.travel(&goal, false, 1)
    }

    pub(super) fn jump(&mut self, place: &str) -> Result {
        self.subject.timeline()?;
        let thread = self.thread()?;
        let function = self.inferior().module_at(thread.pc).and_then(|module| module.symbol_at(thread.pc));
        let mut own = self.addresses_of(place)?.into_iter().filter(|pc| function.iter().any(|it| it.1.contains(pc)));
        let pc = own.next().ok_or("That is not in this function; to go there all the same, set $pc.")?;
        self.change(vec![Edit::Jump { thread: thread.number, pc }])?;
        // A breakpoint there has not been reported yet.
        self.stopped = None;
        say!(self, "Continuing at {pc:#x}.");
        self.travel(&Goal::Continue, false, 1)
    }

    pub(super) fn when(&mut self) -> Result {
        let now = self.subject.timeline()?.now();
        say!(self, "Current instruction number is {now}.");
        Ok(())
    }

    pub(super) fn bookmark(&mut self) -> Result {
        let timeline = self.subject.timeline()?;
        timeline.bookmarks.push((timeline.now(), self.focus));
        let number = timeline.bookmarks.len();
        let now = timeline.now();
        say!(self, "Checkpoint {number} at instruction {now}.");
        Ok(())
    }

    pub(super) fn info_bookmarks(&mut self) -> Result {
        let bookmarks = self.subject.timeline().map(|timeline| timeline.bookmarks.clone()).unwrap_or_default();
        if bookmarks.is_empty() {
            say!(self, "No checkpoints.");
        }
        for (number, (time, Focus { thread, lane, .. })) in (1..).zip(bookmarks) {
            say!(self, "{number} at instruction {time}, thread {}, lane {lane}", thread.unwrap_or(0));
        }
        Ok(())
    }

    pub(super) fn restart(&mut self, number: &str) -> Result {
        let index = (self.count(number)? as usize).wrapping_sub(1);
        let found = self.subject.timeline()?.bookmarks.get(index).copied();
        let (time, focus) = found.ok_or_else(|| format!("No checkpoint number {number} in this dispatch."))?;
        self.go_to(time, focus)
    }

    pub(super) fn record(&mut self, rest: &str) -> Result {
        let ("goto", moment) = super::split(rest) else {
            say!(self, "Every dispatch is recorded; the reverse commands need nothing more.");
            return Ok(());
        };
        let (first, last) = self.subject.timeline()?.extent();
        let time = match moment {
            "begin" | "start" => first,
            "end" => last,
            _ => self.count(moment)?,
        };
        self.go_to(time, Focus { thread: None, ..self.focus })
    }

    /// Past all breakpoints, and if need be beyond what has been recorded.
    fn go_to(&mut self, time: u64, focus: Focus) -> Result {
        self.flush();
        let timeline = self.subject.timeline()?;
        if time < timeline.extent().0 {
            fail!("The history begins at instruction {}.", timeline.extent().0);
        }
        timeline.seek(time)?;
        while timeline.now() < time && timeline.failure().is_none() && !is_interrupted() {
            use crate::live::Pause::{Faulted, Finished};
            if matches!(timeline.advance(time, None)?, Faulted(_) | Finished) {
                break;
            }
        }
        timeline.job.device.printer.show();
        self.focus = focus;
        self.report(Halt::Arrived, false)
    }

    pub(super) fn info_record(&mut self) -> Result {
        let timeline = self.subject.timeline()?;
        let (first, last) = timeline.extent();
        let now = timeline.now();
        let (count, bytes) = timeline.cost();
        let budget = timeline.budget;
        say!(self, "Current instruction number is {now}.\nThe history reaches from instruction {first} to {last}.");
        say!(self, "{count} checkpoints take {} KiB, of a budget of {} MiB.", bytes >> 10, budget >> 20);
        Ok(())
    }

    pub(super) fn info_checksums(&mut self) -> Result {
        let timeline = self.subject.timeline()?;
        let now = timeline.now();
        let sums = timeline.checksums();
        say!(self, "At instruction {now}: {sums}");
        Ok(())
    }

    pub(super) fn save_snapshot(&mut self, rest: &str) -> Result {
        let for_rocm = rest.strip_prefix("--rocm").filter(|path| path.is_empty() || path.starts_with(' '));
        let path = for_rocm.unwrap_or(rest).trim();
        if path.starts_with("--") {
            fail!("The only option is --rocm, and it comes before the file's name.");
        }
        let mut snapshot = self.inferior().snapshot(Some(self.thread()?.number));
        if let Some(stop) = &mut snapshot.stop {
            stop.lane = Some(self.focus.lane as u8);
        }
        let path = if path.is_empty() { format!("core.{}", std::process::id()) } else { path.into() };
        if for_rocm.is_some() {
            return self.save_rocm_core(&path, &snapshot);
        }
        let start = wavetrap_files::start_of(Path::new(&path));
        if !start.is_empty() && !wavetrap_model::Snapshot::is_snapshot_file(&start) {
            fail!("{path} exists and is no snapshot; save to another name.");
        }
        let saved = wavetrap_session::save_snapshot(Path::new(&path), &snapshot);
        say!(self, "Saved corefile {}", saved.map_err(|cause| format!("Cannot write {path}: {cause}."))?.display());
        Ok(())
    }

    /// A core that is there already may be a card's, which cannot be made again. So none is replaced.
    fn save_rocm_core(&mut self, path: &str, snapshot: &wavetrap_model::Snapshot) -> Result {
        let path = wavetrap_files::with_process_id(Path::new(path));
        let name = path.display();
        if !wavetrap_files::start_of(&path).is_empty() {
            fail!("{name} exists; remove it, or save to another name.");
        }
        let image =
            wavetrap_cores::CoreImage::of(snapshot).map_err(|cause| format!("Cannot write {name}: {cause}."))?;
        let written = wavetrap_files::write_atomically(&path, |out| image.write(out));
        written.map_err(|cause| format!("Cannot write {name}: {cause}."))?;
        if image.waves_left_out > 0 {
            say!(self, "The last {} waves are left out.", image.waves_left_out);
        }
        say!(self, "Saved corefile {name}");
        Ok(())
    }
}
