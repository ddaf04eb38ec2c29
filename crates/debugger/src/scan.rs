//! Runs forwards, and turns held waves into things that the user asked to hear of.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use wavetrap_code::is_library_source;
use wavetrap_machine::{WaveId, lanes_of};
use wavetrap_system::printing::MarkerStop;

use crate::error::{Error, Result};
use crate::expression::{Memo, Scope};
use crate::inferior::{Inferior, Thread};
use crate::interrupt::is_interrupted;
use crate::live::{Hit, INTERVAL, Pause, Timeline, Traps};
use crate::points::{Kind, Points, Watched};
use crate::symbols::{Depth, Location};

/// Besides the libraries of headers, `step` does not go into code from paths with these parts.
const RUNTIME_PATHS: [&str; 4] = ["/libgomp/config/", "/newlib/lib", "/amdgcn-amdhsa/gfx", "/build-gcn/"];

/// Where a wave is, as far as stepping cares.
#[derive(Clone, Debug)]
pub struct Spot {
    pub pc: u64,
    pub depth: Depth,
    /// A hash of the file and the line, for the function and each call that is inlined into it, up to a library's.
    pub lines: Vec<Option<(u64, u32)>>,
    /// The lane that is being stepped takes part.
    pub is_active: bool,
    /// That, and it is not in a prologue or other code that the compiler made up or moved.
    pub is_presentable: bool,
}

impl Spot {
    /// With no lane, any will do.
    pub fn of(inferior: &dyn Inferior, thread: &Thread, lane: Option<usize>) -> Spot {
        let is_active = inferior.active_lanes(thread) & lane.map_or(u64::MAX, |lane| 1 << lane) != 0;
        let pc = thread.pc;
        let depth = Depth { calls: thread.calls.len(), inlined: 0 };
        let mut spot = Spot { pc, depth, lines: Vec::new(), is_active, is_presentable: false };
        let Some(module) = inferior.module_at(pc) else { return spot };
        let frames = module.code.debug_info().frames(pc - module.base);
        let sources = frames.iter().rev().map(|frame| frame.source);
        let is_library = |file: &str| is_library_source(file) || RUNTIME_PATHS.iter().any(|part| file.contains(part));
        let own = sources.take_while(|source| source.is_none_or(|it| !is_library(it.file)));
        let key = |source: wavetrap_code::SourceLine| {
            let mut hasher = DefaultHasher::new();
            source.file.hash(&mut hasher);
            (hasher.finish(), source.line)
        };
        spot.lines = own.map(|source| source.map(key)).collect();
        spot.depth.inlined = frames.len().saturating_sub(1);
        spot.is_presentable = is_active
            && !module.is_in_prologue(pc)
            && !module.only_calls_its_body(pc - module.base)
            && !module.is_hoisted(pc, spot.lines.len());
        spot
    }
}

#[derive(Clone, Debug)]
pub enum Cause {
    /// A breakpoint, with the error if its condition could not be evaluated.
    Break(u32, Option<Error>),
    /// What a `dprintf` point prints.
    Printed(u32, String),
    /// The value before the instruction, and after it if it has changed.
    Watch(u32, String, Option<String>),
    /// A catchpoint, and the instruction that made the NaN.
    Nan(u32, u64),
    /// The dispatch has begun or ended.
    Catch(u32),
    Finding(usize),
    Marker,
    /// The wave that is being followed. It comes last among the happenings of one moment.
    Passed(Spot),
    /// A span that is no watchpoint's.
    Touched(Hit),
}

#[derive(Clone, Debug)]
pub struct Happening {
    /// Before its instruction. Forwards, a watchpoint is reported one instruction later.
    pub time: u64,
    pub thread: u64,
    pub lanes: u64,
    pub cause: Cause,
}

impl Happening {
    pub fn is_finding(&self) -> bool {
        matches!(self.cause, Cause::Finding(_))
    }

    pub fn point(&self) -> Option<u32> {
        use Cause::{Break, Catch, Nan, Printed, Watch};
        if let Break(id, _) | Printed(id, _) | Watch(id, ..) | Nan(id, _) | Catch(id) = self.cause {
            Some(id)
        } else {
            None
        }
    }
}

/// A watched value that the next instruction may change.
struct Pending {
    id: u32,
    thread: u64,
    lanes: u64,
    is_read: bool,
    before: (Vec<u8>, String),
}

pub struct Scanner<'a> {
    points: &'a Points,
    watched: &'a BTreeMap<u32, Watched>,
    addresses: &'a BTreeMap<u64, Vec<u32>>,
    memo: &'a Memo,
    traps: Traps,
    lane: Option<usize>,
    pending: Vec<Pending>,
    /// The waves whose instruction at this time has been dealt with.
    seen: (u64, [Option<u64>; 2]),
    /// The first finding that is still to come.
    mark: usize,
    /// The addresses that have filters, each with how many arguments had stood in for variables by then.
    filtered: BTreeMap<u64, usize>,
}

impl<'a> Scanner<'a> {
    pub fn new(
        points: &'a Points,
        watched: &'a BTreeMap<u32, Watched>,
        addresses: &'a BTreeMap<u64, Vec<u32>>,
        memo: &'a Memo,
        traps: Traps,
        lane: Option<usize>,
    ) -> Scanner<'a> {
        Scanner {
            points,
            watched,
            addresses,
            memo,
            traps,
            lane,
            pending: Vec::new(),
            seen: (0, [None; 2]),
            mark: 0,
            filtered: BTreeMap::new(),
        }
    }

    /// It knows no points, and only says what its traps catch.
    pub fn of_traps(traps: Traps, memo: &'a Memo) -> Scanner<'a> {
        Scanner::new(
            const { &Points::new() },
            const { &BTreeMap::new() },
            const { &BTreeMap::new() },
            memo,
            traps,
            None,
        )
    }

    /// `shown` are the waves that the user has seen stopped here, if the user has seen this moment.
    pub fn start(&mut self, timeline: &mut Timeline, shown: Option<[Option<u64>; 2]>) {
        let now = timeline.now();
        timeline.set_traps(self.traps.clone());
        if self.filtered.is_empty() {
            // Points and variables may have changed since another scanner made them.
            timeline.clear_filters();
        }
        self.seen = (now, shown.unwrap_or_default());
        self.mark = timeline.marks.partition_point(|mark| mark.time < now + u64::from(shown.is_some()));
        self.pending.clear();
        // The first instruction may have been announced before a watchpoint or `catch nan` was there.
        if let Some(thread) = timeline.next_wave().map(|wave| timeline.number_of(wave)).filter(|_| shown.is_some()) {
            let mut tags: Vec<_> = self.traps.spans.iter().filter(|span| span.writes).map(|span| span.tag).collect();
            tags.dedup();
            tags.into_iter().for_each(|id| self.expect(timeline, id, thread, 0, false));
            timeline.expect_nans();
        }
    }

    fn expect(&mut self, timeline: &Timeline, id: u32, thread: u64, lanes: u64, is_read: bool) {
        if let Some(known) = self.pending.iter_mut().find(|pending| pending.id == id) {
            known.thread = thread;
            known.lanes |= lanes;
            known.is_read |= is_read;
        } else if let Some(before) = self.watched[&id].read(timeline, self.memo, thread) {
            self.pending.push(Pending { id, thread, lanes, is_read, before });
        }
    }

    /// Runs a little towards `until`.
    pub fn step(
        &mut self,
        timeline: &mut Timeline,
        until: u64,
        alone: Option<WaveId>,
    ) -> Result<(Pause, Vec<Happening>)> {
        let start = timeline.now();
        let marked = timeline.marks.get(self.mark).map_or(u64::MAX, |mark| mark.time);
        // A watched value is read again right after the instruction that may change it.
        let settled = if self.pending.is_empty() { u64::MAX } else { start + 1 };
        let pause = timeline.advance(until.min(marked).min(settled), alone)?;
        let time = timeline.now();
        let mut found = Vec::new();
        if time > start {
            found.extend(
                std::mem::take(&mut self.pending).into_iter().filter_map(|it| self.settle(timeline, start, it)),
            );
        }
        while let Some(mark) = timeline.marks.get(self.mark).filter(|mark| mark.time <= time).cloned() {
            found.push(finding(timeline, mark.finding, &pause));
            self.mark += 1;
        }
        if let Pause::Held(wave) = pause {
            self.examine(timeline, wave, &mut found);
        }
        Ok((pause, found))
    }

    fn settle(&self, timeline: &Timeline, time: u64, pending: Pending) -> Option<Happening> {
        let Pending { id, thread, lanes, is_read, before } = pending;
        let point = &self.points[&id];
        let after = self.watched[&id].read(timeline, self.memo, thread)?;
        let is_changed = after.0 != before.0 && matches!(point.kind, Kind::Watch { writes: true, .. });
        let lanes = if lanes == 0 { timeline.thread(thread).map_or(1, |thread| thread.exec.max(1)) } else { lanes };
        let lanes =
            (is_changed || is_read).then(|| point.due_lanes(timeline, self.memo, thread, lanes).unwrap_or(lanes))?;
        (lanes != 0).then(|| Happening {
            time,
            thread,
            lanes,
            cause: Cause::Watch(id, before.1, is_changed.then_some(after.1)),
        })
    }

    fn examine(&mut self, timeline: &mut Timeline, wave: WaveId, found: &mut Vec<Happening>) {
        let time = timeline.now();
        let number = timeline.number_of(wave);
        let mut add =
            |lanes, cause| found.extend((lanes != 0).then_some(Happening { time, thread: number, lanes, cause }));
        let is_new = self.seen.0 != time || !self.seen.1.contains(&Some(number));
        for hit in timeline.take_hits() {
            match hit {
                Hit::Span { tag, lanes, .. } if self.watched.contains_key(&tag) => {
                    let is_read = matches!(self.points[&tag].kind, Kind::Watch { reads: true, .. });
                    self.expect(timeline, tag, number, lanes, is_read);
                }
                Hit::Span { lanes, .. } => add(lanes, Cause::Touched(hit)),
                Hit::Nan { pc, lanes } => {
                    for (&id, point) in
                        self.points.iter().filter(|(_, it)| it.is_enabled && it.kind == Kind::Nan && is_new)
                    {
                        add(point.due_lanes(timeline, self.memo, number, lanes).unwrap_or(lanes), Cause::Nan(id, pc));
                    }
                }
            }
        }
        let Some(thread) = timeline.thread(number).filter(|_| is_new) else { return };
        self.seen = (time, [Some(number), None]);
        let active = || timeline.active_lanes(&thread);
        for &id in self.addresses.get(&thread.pc).into_iter().flatten() {
            // An address that the user gave counts even when no lane is active.
            let is_exact = matches!(self.points[&id].kind, Kind::Break(Location::Function(_, Some(_))));
            let lanes = if is_exact && active() == 0 && self.points[&id].condition.is_none() {
                thread.launched
            } else {
                active()
            };
            match (self.points[&id].due_lanes(timeline, self.memo, number, lanes), &self.points[&id].printf) {
                (Ok(due), Some(printf)) => {
                    let text = |lane| Scope::new(timeline, self.memo, Some(number), lane, 0).printf(printf);
                    let texts = lanes_of(due).map(|lane| text(lane).unwrap_or_else(|error| format!("{error}\n")));
                    add(due, Cause::Printed(id, texts.collect()));
                }
                (Ok(due), None) => add(due, Cause::Break(id, None)),
                (Err(error), _) => add(lanes, Cause::Break(id, Some(error))),
            }
        }
        if timeline.wave(number).and_then(|(_, wave)| timeline.job.marker_at(wave)) == Some(MarkerStop::Break) {
            add(active(), Cause::Marker);
        }
        if self.traps.follow.is_some_and(|(own, deepest)| own == wave && thread.calls.len() <= deepest) {
            add(u64::MAX, Cause::Passed(Spot::of(timeline, &thread, self.lane)));
        }
        self.filter(timeline, &thread);
    }

    /// Lets the waves that come to the same address pass by themselves where no breakpoint is due.
    fn filter(&mut self, timeline: &mut Timeline, thread: &Thread) {
        let Some(ids) = self.addresses.get(&thread.pc) else { return };
        let stand_ins = self.memo.stand_ins.borrow().len();
        if self.filtered.insert(thread.pc, stand_ins) != Some(stand_ins) {
            let filters = ids.iter().map(|id| self.points[id].filter(timeline, self.memo, thread)).collect();
            timeline.set_filters(thread.pc, filters);
        }
    }
}

fn finding(timeline: &mut Timeline, index: usize, pause: &Pause) -> Happening {
    let wave = if let Pause::Held(wave) | Pause::Faulted(wave) = pause { Some(*wave) } else { timeline.next_wave() };
    let thread = wave.map_or(0, |wave| timeline.number_of(wave));
    let own = timeline.thread(thread);
    let finding = timeline.finding(index).unwrap_or_default();
    let is_own = own.is_some_and(|own| (Some(own.group), Some(own.index)) == (finding.workgroup, finding.wave));
    let lanes = finding.lanes.filter(|_| is_own).map_or(0, |lanes| lanes.0);
    Happening { time: timeline.now(), thread, lanes, cause: Cause::Finding(index) }
}

/// Gives `is_enough` what happened before now, latest first, until it says so, the history or the life of `thread`
/// begins, or the user interrupts. Leaves the timeline anywhere.
pub fn search_back(
    scanner: &mut Scanner,
    timeline: &mut Timeline,
    thread: Option<u64>,
    mut is_enough: impl FnMut(Happening) -> bool,
) -> Result {
    const GROWTH: u64 = 16;
    let mut end = timeline.now();
    let mut length = 512;
    while end > timeline.extent().0 && !is_interrupted() {
        let start = end.saturating_sub(length).max(timeline.extent().0);
        // A NaN is noticed one instruction after it was made.
        timeline.seek(start - u64::from(scanner.traps.nans && start > 0))?;
        let is_unborn = thread.is_some_and(|number| timeline.wave(number).is_none());
        scanner.start(timeline, None);
        let mut found = Vec::new();
        while timeline.now() < end {
            found.extend(scanner.step(timeline, end, None)?.1);
        }
        found.retain(|happening| (start..end).contains(&happening.time));
        found.sort_by_key(|happening| happening.time);
        if found.into_iter().rev().any(&mut is_enough) || is_unborn {
            break;
        }
        end = start;
        length = INTERVAL.min(length * GROWTH);
    }
    Ok(())
}
