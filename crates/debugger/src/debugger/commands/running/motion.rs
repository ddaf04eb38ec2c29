//! Moves the waves until something is due, forwards or backwards.
//!
//! `scan` runs forwards and says what happened. Backwards, ever longer stretches of the past are scanned in the same
//! way, and the last thing that happened in them wins. So both directions agree on what a breakpoint or a step is.

use std::collections::BTreeMap;

use wavetrap_model::{State, StopReason};

use crate::debugger::{Debugger, Locking};
use crate::error::{Error, Result, fail};
use crate::inferior::{Inferior, backtrace};
use crate::interrupt::is_interrupted;
use crate::live::{Pause, Timeline};
use crate::points::Kind;
use crate::scan::{Cause, Happening, Scanner, Spot, search_back};
use crate::symbols::Depth;

#[derive(Clone, Debug, PartialEq)]
pub enum Goal {
    /// Until a point is due.
    Continue,
    Instruction {
        over_calls: bool,
    },
    Line {
        over_calls: bool,
    },
    /// A later line of this frame, as for leaving a loop.
    LaterLine,
    /// Out of the frame at this depth.
    Out(Depth),
    /// One of these addresses, or out of the frame.
    Reach(Vec<u64>, Depth),
}

pub enum Halt {
    /// All at one moment, in one wave.
    Happened(Vec<Happening>),
    Arrived,
    Interrupted,
    HistoryBegins,
    ThreadEnded,
    AtBarrier,
    Failed(StopReason, Option<u64>),
    Finished,
}

/// Recognises the end of a step from the places that the wave passes.
struct Stepper {
    goal: Goal,
    from: Spot,
}

impl Stepper {
    fn deepest(&self) -> usize {
        match self.goal {
            Goal::Instruction { over_calls: false } | Goal::Line { over_calls: false } | Goal::Reach(..) => usize::MAX,
            Goal::Out(depth) => depth.calls,
            _ => self.from.depth.calls,
        }
    }

    /// The depth and the line that count for this step, if a line step may end there at all.
    fn line_of(&self, spot: &Spot) -> Option<(Depth, (u64, u32))> {
        let over_calls = self.goal != Goal::Line { over_calls: false };
        let most = if over_calls && spot.depth.calls == self.from.depth.calls {
            self.from.lines.len().max(1)
        } else {
            usize::MAX
        };
        let lines = &spot.lines[..spot.lines.len().min(most)];
        Some((Depth { inlined: lines.len(), ..spot.depth }, (*lines.last()?)?)).filter(|_| spot.is_presentable)
    }

    fn has_arrived(&mut self, spot: &Spot) -> bool {
        let is_outside = |depth| spot.depth < depth;
        match &self.goal {
            Goal::Continue => false,
            Goal::Instruction { .. } => true,
            Goal::Out(depth) => is_outside(*depth),
            Goal::Reach(addresses, depth) => addresses.contains(&spot.pc) && spot.is_active || is_outside(*depth),
            Goal::Line { .. } | Goal::LaterLine => {
                let Some((depth, line)) = self.line_of(spot) else { return false };
                let start = self.from.lines.last().copied().flatten();
                if depth.calls < self.from.depth.calls {
                    // The rest of the line that made the call belongs to this step.
                    self.from = spot.clone();
                    return false;
                }
                let is_earlier = self.goal == Goal::LaterLine && start.is_some_and(|start| line < start);
                (Some(line) != start || depth.calls != self.from.depth.calls) && !is_earlier
            }
        }
    }
}

/// Uses up one of a point's crossings that are to be ignored, if it has any.
fn counts(happening: &Happening, ignored: &mut BTreeMap<u32, u64>) -> bool {
    let left = happening.point().and_then(|id| ignored.get_mut(&id)).filter(|left| **left > 0);
    left.map(|left| *left -= 1).is_none()
}

impl Debugger {
    fn note_ignored(&mut self, ignored: BTreeMap<u32, u64>) {
        for (point, left) in self.settings.points.values_mut().zip(ignored.into_values()) {
            point.hits += std::mem::replace(&mut point.ignored, left) - left;
        }
    }

    fn stepper(&self, goal: &Goal) -> Result<Option<(u64, Stepper)>> {
        if *goal == Goal::Continue {
            return Ok(None);
        }
        let thread = self.thread()?;
        let mut from = Spot::of(self.inferior(), &thread, Some(self.focus.lane));
        // As in gdb, a step begins in the selected frame.
        if let Some(frame) = backtrace(self.inferior(), &thread, self.focus.level + 1).get(self.focus.level)
            && self.focus.level > 0
            && matches!(goal, Goal::Line { over_calls: true } | Goal::LaterLine)
        {
            let mut caller = thread.clone();
            caller.calls.truncate(frame.depth.calls);
            caller.pc = frame.code_address();
            from = Spot::of(self.inferior(), &caller, None);
            from.lines.truncate(frame.depth.inlined + 1);
        }
        let has_lines = self.inferior().module_at(thread.pc).is_some_and(|it| !it.code.debug_info().is_empty());
        if !has_lines && matches!(goal, Goal::Line { .. } | Goal::LaterLine) {
            fail!("This code has no line information; use stepi, or build it with -g.");
        }
        // The source does not show a kernel's call of its own body, so `next` must not step over it.
        let is_outside =
            self.inferior().module_at(thread.pc).is_some_and(|it| it.only_calls_its_body(thread.pc - it.base));
        let is_by_line = matches!(goal, Goal::Line { .. } | Goal::LaterLine);
        let goal = if is_outside && is_by_line { Goal::Line { over_calls: false } } else { goal.clone() };
        Ok(Some((thread.number, Stepper { goal, from })))
    }

    fn scanner(&mut self, stepper: Option<&(u64, Stepper)>) -> Result<(Scanner<'_>, &mut Timeline)> {
        self.place_breakpoints();
        let mut traps = crate::points::traps(&self.settings.points, &self.watched, &self.addresses);
        let timeline = self.subject.timeline()?;
        traps.follow = stepper.map(|(thread, stepper)| (timeline.id_of(*thread), stepper.deepest()));
        let lane = stepper.is_some_and(|(_, stepper)| stepper.from.is_active).then_some(self.focus.lane);
        Ok((Scanner::new(&self.settings.points, &self.watched, &self.addresses, &self.memo, traps, lane), timeline))
    }

    /// Within the current dispatch.
    pub(crate) fn forwards(&mut self, goal: &Goal) -> Result<Halt> {
        let mut sink = std::mem::replace(&mut self.sink, Box::new(crate::text::print));
        let mut hits = Vec::new();
        let halt = self.scan_forwards(goal, &mut |id, text| {
            hits.push(id);
            sink(&crate::text::harmless(text));
        });
        self.sink = sink;
        for id in hits {
            self.settings.points.entry(id).and_modify(|point| point.hits += 1);
        }
        halt
    }

    /// `print` takes what each `dprintf` point has to say.
    fn scan_forwards(&mut self, goal: &Goal, print: &mut dyn FnMut(u32, &str)) -> Result<Halt> {
        let mut stepper = self.stepper(goal)?;
        let focus = self.thread().ok();
        let locking = self.settings.locking;
        let is_locked = locking.applies(stepper.is_some());
        let stopped = self.stopped.take();
        let mut ignored = self.settings.points.iter().map(|(id, point)| (*id, point.ignored)).collect();
        let (mut scanner, timeline) = self.scanner(stepper.as_ref())?;
        let locked = focus.as_ref().filter(|_| is_locked).map(|thread| thread.number);
        let shown = focus.as_ref().map(|thread| thread.number).filter(|_| stopped != Some(0) || stepper.is_some());
        scanner.start(timeline, stopped.map(|stopped| [Some(stopped), shown]));
        // A wave whose turn has yet to come is first seen where it stands.
        let is_next = |timeline: &mut Timeline, number| timeline.next_wave() == Some(timeline.id_of(number));
        let is_replay = timeline.extent().1 > timeline.now();
        let waiting = focus
            .filter(|it| it.state != State::AtBarrier && (is_replay || !is_locked) && !is_next(timeline, it.number));
        let mut standing = waiting.map(|thread| thread.pc);
        let start = std::time::Instant::now();
        let timeout = timeline.job.device.system.options.timeout;
        let halt = loop {
            let thread = locked.and_then(|number| timeline.thread(number));
            let is_blocked = thread.is_some_and(|thread| matches!(thread.state, State::AtBarrier | State::Spinning));
            let alone = locked.filter(|_| !is_blocked || locking == Locking::On).map(|number| timeline.id_of(number));
            let (pause, mut happenings) = scanner.step(timeline, u64::MAX, alone)?;
            let spot = happenings.pop_if(|last| matches!(last.cause, Cause::Passed(_)));
            happenings.retain(|it| {
                counts(it, &mut ignored) && (locked.is_none_or(|own| own == it.thread) || it.is_finding())
            });
            happenings.retain(|it| {
                let Cause::Printed(id, text) = &it.cause else { return true };
                timeline.job.device.printer.show();
                print(*id, text);
                false
            });
            if let Some(halt) = ending(timeline, &pause)? {
                let is_seen_first = matches!(halt, Halt::Finished) && !happenings.is_empty();
                break if is_seen_first { Halt::Happened(happenings) } else { halt };
            } else if !happenings.is_empty() {
                break Halt::Happened(happenings);
            }
            if let (Some(Cause::Passed(spot)), Some((_, stepper))) = (spot.map(|it| it.cause), &mut stepper)
                && standing.take() != Some(spot.pc)
                && stepper.has_arrived(&spot)
            {
                break Halt::Arrived;
            }
            let followed = stepper.as_ref().map(|(number, _)| *number).or(locked);
            match pause {
                _ if followed.is_some_and(|number| timeline.wave(number).is_none()) => break Halt::ThreadEnded,
                Pause::Blocked if locking == Locking::On => break Halt::AtBarrier,
                _ if is_interrupted() || timeout.is_some_and(|limit| start.elapsed() > limit) => {
                    break Halt::Interrupted;
                }
                _ => {}
            }
        };
        self.note_ignored(ignored);
        Ok(halt)
    }

    pub(crate) fn backwards(&mut self, goal: &Goal) -> Result<Halt> {
        let stepper = self.stepper(goal)?;
        let is_locked = self.settings.locking.applies(stepper.is_some());
        let locked = self.focus.thread.filter(|_| is_locked);
        let mut ignored = self.settings.points.iter().map(|(id, point)| (*id, point.ignored)).collect();
        let (mut scanner, timeline) = self.scanner(stepper.as_ref())?;
        let start = timeline.now();
        let followed = stepper.as_ref().map(|(number, _)| *number);
        // The earliest place so far of the line that the step goes back to.
        let mut line = None;
        let mut earliest = None;
        let mut found = Vec::<Happening>::new();
        let mut destination = None;
        search_back(&mut scanner, timeline, followed, |happening| {
            let limit = destination.or(found.first().map(|first| first.time));
            if limit.is_some_and(|limit| happening.time < limit) {
                return true;
            }
            match (&happening.cause, &stepper) {
                (Cause::Passed(spot), Some((_, stepper))) => match &stepper.goal {
                    Goal::Line { .. } => match stepper.line_of(spot) {
                        Some(own) if *line.get_or_insert(own) == own => earliest = Some(happening.time),
                        Some(_) => destination = earliest,
                        None => {}
                    },
                    Goal::Out(depth) if spot.depth >= *depth => {}
                    _ => destination = Some(happening.time),
                },
                (Cause::Printed(..), _) => {}
                _ if locked.is_some_and(|own| own != happening.thread) => {}
                _ => found.extend(counts(&happening, &mut ignored).then_some(happening)),
            }
            false
        })?;
        // A breakpoint on the way counts only if it is not beyond where the step ends.
        found.retain(|happening| destination.is_none_or(|time| happening.time >= time));
        let (time, halt) = match (found.first().map(|first| first.time), destination.or(earliest)) {
            (Some(time), _) => (time, Halt::Happened(found.into_iter().rev().collect())),
            _ if is_interrupted() && destination.is_none() => (timeline.now().min(start), Halt::Interrupted),
            (None, Some(time)) => (time, Halt::Arrived),
            (None, None) if followed.is_some() => (start, Halt::HistoryBegins),
            (None, None) => (0, Halt::HistoryBegins),
        };
        timeline.seek(time)?;
        self.note_ignored(ignored);
        Ok(halt)
    }

    fn place_breakpoints(&mut self) {
        let enabled = self.settings.points.iter().filter(|(_, point)| point.is_enabled);
        let wanted: Vec<_> = enabled.filter(|(_, it)| matches!(it.kind, Kind::Break(_))).map(|(id, _)| *id).collect();
        let modules = self.subject.inferior().modules();
        let key = (wanted, modules.iter().map(|module| std::sync::Arc::as_ptr(module) as usize).collect());
        if self.placed_for != key {
            self.addresses.clear();
            for id in &key.0 {
                for address in self.settings.points[id].addresses(modules) {
                    self.addresses.entry(address).or_default().push(*id);
                }
            }
            self.placed_for = key;
        }
    }
}

/// Whether the dispatch can go no further.
fn ending(timeline: &mut Timeline, pause: &Pause) -> Result<Option<Halt>> {
    let wave = if let Pause::Faulted(wave) | Pause::Held(wave) = pause { Some(*wave) } else { None };
    match (pause, timeline.failure()) {
        (Pause::Finished, None) => return Ok(Some(Halt::Finished)),
        (Pause::Faulted(wave), None) => {
            let reason = timeline.job.report_faults(*wave).map_err(Error::of)?;
            timeline.mark_findings();
            timeline.set_failure(reason);
        }
        _ => {}
    }
    let is_faulted = |thread: &crate::inferior::Thread| thread.state < State::AtFinding;
    Ok(timeline.failure().map(|reason| {
        let faulted = timeline.threads().into_iter().find(is_faulted).map(|thread| thread.number);
        Halt::Failed(reason, faulted.or(wave.map(|wave| timeline.number_of(wave))))
    }))
}
