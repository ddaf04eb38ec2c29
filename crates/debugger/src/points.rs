//! Breakpoints, watchpoints and catchpoints: what each is, and whether it is due.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wavetrap_machine::lanes_of;

use crate::anchors::Anchor;
use crate::error::{Result, fail};
use crate::expression::{Expression, Memo, Scope, Touch};
use crate::inferior::{Focus, Inferior, Thread};
use crate::live::{Filter, Span, Target, Timeline, Traps};
use crate::space::Space;
use crate::symbols::{Location, Module, Source, Value};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Break(Location),
    Watch {
        text: String,
        reads: bool,
        writes: bool,
    },
    #[default]
    Nan,
    DispatchStart,
    DispatchEnd,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Point {
    pub kind: Kind,
    pub is_temporary: bool,
    /// A hit disables it.
    pub is_once: bool,
    pub is_enabled: bool,
    pub condition: Option<String>,
    pub thread: Option<u64>,
    pub lane: Option<usize>,
    pub hits: u64,
    pub ignored: u64,
    pub commands: Vec<String>,
    /// It prints this in each lane, and does not stop.
    pub printf: Option<String>,
    /// How a watchpoint finds its place in another run.
    pub anchor: Option<Anchor>,
    pub owner: Option<Owner>,
}

/// The kind of request with which an editor has set a point.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Owner {
    /// In the file with this path.
    Lines(String),
    Functions,
    Instructions,
    Data,
    Exceptions,
}

/// The part of a watchpoint that belongs to one dispatch.
pub struct Watched {
    /// A place stays the same, whatever becomes of the variables that led to it.
    subject: Subject,
    focus: Focus,
    /// The calls that lead to its frame, if it lives in one.
    frame: Option<Vec<u64>>,
    targets: Vec<Target>,
}

enum Subject {
    Place(Value),
    Formula(Expression),
}

pub type Points = BTreeMap<u32, Point>;

impl Point {
    pub fn new(kind: Kind) -> Point {
        Point { kind, is_enabled: true, ..Point::default() }
    }

    pub fn title(&self) -> &'static str {
        match self.kind {
            Kind::Break(_) if self.printf.is_some() => "Dprintf",
            Kind::Break(_) if self.is_temporary => "Temporary breakpoint",
            Kind::Break(_) => "Breakpoint",
            Kind::Watch { reads: false, .. } => "Hardware watchpoint",
            Kind::Watch { writes: false, .. } => "Hardware read watchpoint",
            Kind::Watch { .. } => "Hardware access (read/write) watchpoint",
            _ if self.is_temporary => "Temporary catchpoint",
            _ => "Catchpoint",
        }
    }

    pub fn addresses(&self, modules: &[Arc<Module>]) -> Vec<u64> {
        let Kind::Break(location) = &self.kind else { return Vec::new() };
        modules.iter().flat_map(|module| module.addresses(location)).collect()
    }

    fn own_lanes(&self) -> u64 {
        self.lane.map_or(u64::MAX, |lane| 1 << (lane % 64))
    }

    /// What [`Point::due_lanes`] would rule out for any wave that stands where this one does.
    pub fn filter(&self, inferior: &dyn Inferior, memo: &Memo, thread: &Thread) -> Filter {
        let plan = |text: &String| Scope::new(inferior, memo, Some(thread.number), 0, 0).plan(text);
        let condition = self.condition.as_ref().map(plan);
        Filter { thread: self.thread, lanes: self.own_lanes(), activity: inferior.activity(thread.pc), condition }
    }

    /// Those of `lanes` for which it is due. A lane whose condition cannot be evaluated counts only if all fail so.
    pub fn due_lanes(&self, inferior: &dyn Inferior, memo: &Memo, thread: u64, lanes: u64) -> Result<u64> {
        let lanes = lanes & self.own_lanes();
        if self.thread.is_some_and(|own| own != thread) {
            return Ok(0);
        }
        let Some(text) = self.condition.as_ref().filter(|_| lanes != 0) else { return Ok(lanes) };
        let mut scope = Scope::new(inferior, memo, Some(thread), 0, 0);
        let condition = scope.parse(text)?;
        let mut due = 0;
        let mut failed = 0;
        let mut error = None;
        for lane in lanes_of(lanes) {
            scope.lane = lane;
            match scope.evaluate(&condition).and_then(|value| scope.is_true(&value)) {
                Ok(holds) => due |= u64::from(holds) << lane,
                Err(cause) => (failed, error) = (failed | 1 << lane, Some(cause)),
            }
        }
        error.filter(|_| failed == lanes).map_or(Ok(due), Err)
    }
}

impl Watched {
    pub fn new(timeline: &Timeline, scope: &Scope, focus: Focus, text: &str, is_location: bool) -> Result<Watched> {
        let expression = scope.parse(text)?;
        let value = scope.evaluate(&expression)?;
        let in_register = value.pieces.iter().any(|piece| matches!(piece.source, Source::Register { .. }));
        // The compiler moves a variable from register to register.
        let may_move = in_register && !text.contains('$') && !is_location;
        let is_place = value.address().is_some() || in_register && !may_move;
        if is_place {
            scope.touched.borrow_mut().clear();
        }
        scope.bytes(&value)?;
        let wave = timeline.id_of(focus.thread.unwrap_or(0));
        let target = |touch: Touch| match touch {
            Touch::Memory(Space::Global, address, bytes) => Some(Target::Global(address..address + bytes)),
            Touch::Memory(Space::Local, address, bytes) => Some(Target::Local(wave.group, address..address + bytes)),
            Touch::Memory(_, offset, bytes) => {
                let address = timeline.scratch_address(focus.thread?, offset, bytes)?;
                Some(Target::Private(wave, address..address + bytes))
            }
            Touch::Register(..) if may_move => Some(Target::AnyRegister(wave)),
            Touch::Register(register, lane) => Some(Target::Register(wave, register, lane)),
        };
        let mut targets: Vec<_> = scope.touched.take().into_iter().filter_map(target).collect();
        targets.dedup();
        if targets.is_empty() {
            fail!("Cannot watch constant value `{text}'.");
        }
        let is_in_frame = !is_place || !is_location && matches!(targets[0], Target::Private(..));
        let calls = scope.thread.as_ref().zip(scope.frame()).filter(|_| is_in_frame);
        let frame = calls.map(|(thread, frame)| thread.calls[..frame.depth.calls].iter().map(|call| call.0).collect());
        let subject = if is_place { Subject::Place(value) } else { Subject::Formula(expression) };
        Ok(Watched { subject, focus, frame, targets })
    }

    pub fn of_global(value: Value, address: u64) -> Watched {
        let targets = vec![Target::Global(address..address + value.ty.size)];
        Watched { subject: Subject::Place(value), focus: Focus::default(), frame: None, targets }
    }

    /// What it watches and its address, if that is one place in global memory.
    pub fn global_place(&self) -> Option<(&Value, u64)> {
        match (&self.subject, &self.targets[..]) {
            (Subject::Place(value), [Target::Global(bytes)]) => Some((value, bytes.start)),
            _ => None,
        }
    }

    pub fn is_global(&self) -> bool {
        self.frame.is_none() && self.targets.iter().all(|target| matches!(target, Target::Global(_)))
    }

    pub fn is_on_same_bytes(&self, other: &Watched) -> bool {
        self.targets == other.targets
    }

    /// Its bytes and their text, unless it is out of scope. `visitor` is a wave that can see its LDS.
    pub fn read(&self, timeline: &Timeline, memo: &Memo, visitor: u64) -> Option<(Vec<u8>, String)> {
        let is_shared =
            |target: &Target| matches!(target, Target::Local(group, _) if *group == timeline.id_of(visitor).group);
        let is_visit = self.frame.is_none() && self.targets.iter().any(is_shared) && timeline.wave(visitor).is_some();
        let thread = if is_visit { Some(visitor) } else { self.focus.thread };
        let mut level = self.focus.level;
        if let Some(frame) = &self.frame {
            let calls = &timeline.wave(thread?)?.1.calls;
            let deeper = calls.strip_prefix(&frame[..])?.len();
            if deeper > 0 && matches!(self.subject, Subject::Formula(_)) {
                let frames = crate::inferior::backtrace(timeline, &timeline.thread(thread?)?, deeper + 1);
                level = frames.iter().position(|own| own.depth.calls == frame.len())?;
            }
        }
        let scope = Scope::new(timeline, memo, thread, self.focus.lane, level);
        let value = match &self.subject {
            Subject::Place(value) => value.clone(),
            Subject::Formula(expression) => scope.evaluate(expression).ok()?,
        };
        Some((scope.bytes(&value).ok()?, scope.show(&value, None).ok()?))
    }
}

/// The traps of all enabled points. `addresses` are those of the breakpoints.
pub fn traps(points: &Points, watched: &BTreeMap<u32, Watched>, addresses: &BTreeMap<u64, Vec<u32>>) -> Traps {
    let mut traps = Traps { addresses: addresses.keys().copied().collect(), ..Traps::default() };
    for (&tag, point) in points.iter().filter(|(_, point)| point.is_enabled) {
        traps.nans |= point.kind == Kind::Nan;
        if let (&Kind::Watch { reads, writes, .. }, Some(watched)) = (&point.kind, watched.get(&tag)) {
            traps.spans.extend(watched.targets.iter().map(|target| Span {
                tag,
                reads,
                writes,
                target: target.clone(),
            }));
        }
    }
    traps
}
