//! A session's state, and the way from a request to its reply.

mod commands;
mod queries;

use std::collections::{BTreeMap, HashMap};

use commands::Goal;
pub use commands::name_of;
use serde::{Deserialize, Serialize};
use wavetrap_code::CodeObject;
use wavetrap_machine::lanes_of;
use wavetrap_model::Snapshot;
use wavetrap_report::{Style, write_finding};

use crate::anchors::Census;
use crate::error::{Result, fail};
use crate::expression::{Memo, PrintStyle, Scope};
use crate::host::{Host, Launcher};
use crate::inferior::{Focus, Inferior, Thread};
use crate::live::Timeline;
use crate::points::{Points, Watched};
use crate::query::Answer;
use crate::request::{Backend, Reply, Request};
use crate::saved::Saved;
use crate::symbols::{Number, Type, Value};

/// Adds a line to a debugger's output.
macro_rules! say {
    ($debugger:expr, $($line:tt)*) => {{
        let line = format!($($line)*);
        $debugger.write(&(line + "\n"))
    }};
}
use say;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Locking {
    #[default]
    Off,
    On,
    /// While stepping, and the others run while the wave waits at a barrier or spins.
    Step,
}

impl Locking {
    fn applies(self, is_step: bool) -> bool {
        self == Locking::On || self == Locking::Step && is_step
    }
}

/// Where the next kernel is to stop.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Entry {
    FirstInstruction,
    FirstLine,
}

/// All that is kept when a program's process ends, and handed to its next one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    pub points: Points,
    pub last_point: u32,
    pub locking: Locking,
    /// `set exec-direction reverse`
    pub is_reversed: bool,
    pub entry: Option<Entry>,
    pub listed_lines: Option<u32>,
    /// In bytes, for the history.
    pub budget: Option<usize>,
    /// In wave-instructions, between its checkpoints.
    pub interval: Option<u64>,
    /// Where else to look for a source file: with one start of its path replaced, or with none by its name in a folder.
    pub moved_sources: Vec<(Option<String>, String)>,
    /// `None` for one that was taken away.
    pub displays: Vec<Option<String>>,
    printed: usize,
    style: PrintStyle,
    integers: BTreeMap<String, i64>,
}

pub enum Subject {
    Saved(Box<Saved>),
    Live(Box<Timeline>),
}

pub struct Debugger {
    subject: Subject,
    host: Option<Box<dyn Host>>,
    /// Its dispatches come from a program, which only the front can start or kill.
    is_program: bool,
    dispatches: u64,
    pub(crate) settings: Settings,
    watched: BTreeMap<u32, Watched>,
    census: Census,
    /// The breakpoints at each address, and the points and modules for which that was worked out.
    addresses: BTreeMap<u64, Vec<u32>>,
    placed_for: (Vec<u32>, Vec<usize>),
    focus: Focus,
    /// The wave in which the last stop was reported, so that going on does not report it again.
    /// It is 0 after an interrupt, since a breakpoint at that place has not been reported yet.
    stopped: Option<u64>,
    memo: Memo,
    cursors: commands::Cursors,
    sources: HashMap<String, Option<Vec<String>>>,
    handles: Vec<queries::Handle>,
    pub(crate) reply: Reply,
    /// Takes the text that must be seen before the waves run and print.
    pub(crate) sink: Box<dyn FnMut(&str) + Send>,
}

impl Subject {
    pub fn inferior(&self) -> &dyn Inferior {
        match self {
            Subject::Saved(saved) => &**saved,
            Subject::Live(timeline) => &**timeline,
        }
    }

    pub fn timeline(&mut self) -> Result<&mut Timeline> {
        Ok(Some(self.timeline_before_start()?).filter(|it| it.has_begun()).ok_or("The program is not being run.")?)
    }

    pub fn timeline_before_start(&mut self) -> Result<&mut Timeline> {
        match self {
            Subject::Live(timeline) => Ok(timeline),
            Subject::Saved(saved) if saved.snapshot.waves.is_empty() => fail!("The program is not being run."),
            Subject::Saved(_) => fail!("A snapshot is read-only: it cannot be run or changed."),
        }
    }
}

impl Debugger {
    fn new(saved: Saved) -> Debugger {
        Debugger {
            subject: Subject::Saved(saved.into()),
            host: None,
            is_program: false,
            dispatches: 0,
            settings: Settings::default(),
            watched: BTreeMap::new(),
            census: Census::default(),
            addresses: BTreeMap::new(),
            placed_for: Default::default(),
            focus: Focus::default(),
            stopped: None,
            memo: Memo::default(),
            cursors: Default::default(),
            sources: HashMap::new(),
            handles: Vec::new(),
            reply: Reply::default(),
            sink: Box::new(crate::text::print),
        }
    }

    pub fn of_launch(launcher: Launcher) -> Result<Debugger> {
        let mut debugger = Debugger { host: Some(Box::new(launcher)), ..Debugger::new(Saved::default()) };
        debugger.take_dispatch()?;
        Ok(debugger)
    }

    /// Its first reply begins with why and where the waves stopped.
    /// `core` is the file that the snapshot was read from, if it was.
    pub fn of_snapshot(mut snapshot: Snapshot, core: Option<wavetrap_cores::Core>) -> Debugger {
        let triage = wavetrap_triage::Triage::of(&snapshot);
        let mut culprit = crate::saved::culprit(&triage);
        let verdict = triage.verdict;
        let is_said = snapshot.findings.iter().any(|finding| verdict.message.contains(&finding.message));
        let mut text = if is_said { Vec::new() } else { format!("{}\n", verdict.message).into_bytes() };
        snapshot.findings.iter().for_each(|finding| _ = write_finding(&mut text, finding, Style::PLAIN));
        let missing = snapshot.events.iter().filter(|event| event.kind == wavetrap_model::EventKind::MissingPart);
        for note in missing.map(|event| &event.message).chain(snapshot.notes.iter().filter(|_| core.is_some())) {
            text.extend(format!("note: {note}\n").bytes());
        }
        if let Some((stop, (wave, lane))) =
            snapshot.stop.as_mut().filter(|stop| stop.lane.is_none()).zip(verdict.culprit)
        {
            stop.lane = Some(lane);
            culprit = Some(wave);
        }
        let mut saved = Saved::new(snapshot);
        saved.core = core;
        let (culprit, lanes) = culprit.and_then(|index| saved.focus_at(index)).unzip();
        let mut debugger = Debugger::new(saved);
        debugger.write(&String::from_utf8_lossy(&text));
        debugger.focus_on(culprit, lanes.unwrap_or(0));
        if let Ok(thread) = debugger.thread() {
            say!(debugger, "[Current {}]", debugger.focus_text(&thread));
            debugger.show_selected_frame();
        }
        debugger
    }

    /// With no `host`, it stands in for a program that is not running.
    pub(crate) fn of_program(code: Vec<CodeObject>, host: Option<Box<dyn Host>>) -> Debugger {
        Debugger { is_program: true, host, ..Debugger::new(Saved::of_code(code)) }
    }

    /// How often this dispatch has been halted to look at a wave, which is what breakpoints cost.
    pub fn holds(&self) -> u64 {
        if let Subject::Live(timeline) = &self.subject { timeline.holds } else { 0 }
    }

    pub(crate) fn export(&self) -> Settings {
        let scope = Scope::new(self.inferior(), &self.memo, None, 0, 0);
        let integer = |(name, value): (&String, &Value)| match scope.number(value).ok()? {
            Number::Integer(number) => Some((name.clone(), number as i64)),
            Number::Float(_) => None,
        };
        let integers = self.memo.variables.iter().filter_map(integer).collect();
        Settings { printed: self.memo.history.len(), style: self.memo.style, integers, ..self.settings.clone() }
    }

    pub(crate) fn import(&mut self, settings: Settings) {
        self.memo.style = settings.style;
        self.memo.history.resize(settings.printed, None);
        let long = |number: i64| Value::of_bits(Type::integer(8, true), number as u128);
        self.memo.variables.extend(settings.integers.iter().map(|(name, &number)| (name.clone(), long(number))));
        self.settings = settings;
    }

    fn inferior(&self) -> &dyn Inferior {
        self.subject.inferior()
    }

    fn thread(&self) -> Result<Thread> {
        Ok(self.focus.thread.and_then(|number| self.inferior().thread(number)).ok_or("No thread selected.")?)
    }

    fn scope(&self) -> Scope<'_> {
        self.scope_at(self.focus)
    }

    fn scope_at(&self, focus: Focus) -> Scope<'_> {
        Scope::new(self.inferior(), &self.memo, focus.thread, focus.lane, focus.level)
    }

    /// For `$bpnum` and `$_exitcode`.
    pub(crate) fn set_variable(&mut self, name: &str, number: impl Into<i128>) {
        self.memo.variables.insert(name.into(), Value::int(number));
    }

    /// Goes to that wave or else the nearest, and to one of `lanes` or else an active one. Keeps what it can.
    fn focus_on(&mut self, thread: Option<u64>, lanes: u64) {
        let next = self.subject.timeline().ok().and_then(|it| it.next_wave().map(|wave| it.number_of(wave)));
        let inferior = self.subject.inferior();
        let mut candidates = [thread, self.focus.thread, next].into_iter().flatten();
        let thread =
            candidates.find_map(|number| inferior.thread(number)).or_else(|| inferior.threads().into_iter().next());
        let active = |thread| Some(inferior.active_lanes(thread)).filter(|&active| active != 0);
        let lanes = Some(lanes).filter(|&lanes| lanes != 0).or(thread.as_ref().and_then(active)).unwrap_or(1);
        if lanes >> self.focus.lane & 1 == 0 {
            self.focus.lane = lanes_of(lanes).next().unwrap_or(0);
        }
        self.focus.thread = thread.map(|thread| thread.number);
        self.focus.level = 0;
    }

    /// A wave other than the one in focus is seen through its first active lane.
    fn focus_of(&self, number: Option<u64>) -> Focus {
        let Some(thread) = number.filter(|_| number != self.focus.thread).and_then(|it| self.inferior().thread(it))
        else {
            return self.focus;
        };
        Focus { thread: number, lane: lanes_of(self.inferior().active_lanes(&thread)).next().unwrap_or(0), level: 0 }
    }

    fn write(&mut self, text: &str) {
        self.reply.text += &crate::text::harmless(text);
    }

    /// `n@entry, out@entry`, for the arguments whose values at entry were used since this was last asked.
    fn take_stand_ins(&self) -> Option<String> {
        let names: Vec<_> = self.memo.stand_ins.take().into_iter().map(|name| name + "@entry").collect();
        (!names.is_empty()).then(|| names.join(", "))
    }

    fn label_stand_ins(&mut self) {
        if let Some(names) = self.take_stand_ins() {
            let label = format!("[Using {names}, as passed to the kernel: the current value is optimized out.]\n");
            self.reply.text.insert_str(0, &crate::text::harmless(&label));
        }
    }

    fn flush(&mut self) {
        self.label_stand_ins();
        (self.sink)(&std::mem::take(&mut self.reply.text));
    }
}

impl Backend for Debugger {
    fn request(&mut self, request: Request) -> Reply {
        let result = match request {
            Request::Command(line) => self.execute(&line),
            Request::Test(condition) => {
                let holds = self.evaluate(&condition).and_then(|value| self.scope().is_true(&value));
                holds.map(|holds| self.reply.answer = Some(Answer::Truth(holds)))
            }
            Request::Focus(thread) => {
                self.focus = self.focus_of(thread);
                Ok(())
            }
            Request::Query(query) => self.answer(query).map(|answer| self.reply.answer = Some(answer)),
            Request::Resume => self.travel(&Goal::Continue, false, 1),
        };
        self.label_stand_ins();
        if self.reply.event.is_some() {
            self.handles.clear();
        }
        Reply { error: result.err(), focus: self.focus.thread, ..std::mem::take(&mut self.reply) }
    }
}
