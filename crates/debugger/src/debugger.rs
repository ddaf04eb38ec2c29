//! A session's state, and the way from a request to its reply.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use wavetrap_code::CodeObject;
use wavetrap_model::Snapshot;
use wavetrap_report::{Style, write_finding};

use crate::anchors::Census;
use crate::commands;
use crate::error::{Result, fail};
use crate::expression::{Memo, PrintStyle, Scope, Value};
use crate::host::{Host, Launcher};
use crate::inferior::{Inferior, Thread};
use crate::live::Timeline;
use crate::motion::Goal;
use crate::points::{Points, Watched};
use crate::query::Answer;
use crate::request::{Backend, Reply, Request};
use crate::saved::Saved;

/// Adds a line to a debugger's output.
macro_rules! say {
    ($debugger:expr, $($line:tt)*) => {{
        let line = format!($($line)*);
        $debugger.write(&(line + "\n"))
    }};
}
pub(crate) use say;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Locking {
    #[default]
    Off,
    On,
    /// While stepping, and the others run while the wave waits at a barrier or spins.
    Step,
}

/// Where the next kernel is to stop.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Entry {
    FirstInstruction,
    FirstLine,
}

/// What outlasts a program's process.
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

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Focus {
    pub thread: Option<u64>,
    pub lane: usize,
    pub level: usize,
}

pub enum Subject {
    Saved(Box<Saved>),
    Live(Box<Timeline>),
}

pub struct Debugger {
    pub(crate) subject: Subject,
    pub(crate) host: Option<Box<dyn Host>>,
    /// Its dispatches come from a program, which only the front can start or kill.
    pub(crate) is_program: bool,
    pub(crate) dispatches: u64,
    pub(crate) settings: Settings,
    pub(crate) watched: BTreeMap<u32, Watched>,
    pub(crate) census: Census,
    /// The breakpoints at each address, and the points and modules for which that was worked out.
    pub(crate) addresses: BTreeMap<u64, Vec<u32>>,
    pub(crate) placed_for: (Vec<u32>, Vec<usize>),
    pub(crate) focus: Focus,
    /// The wave that the last stop was reported in, or 0 if a breakpoint where it stands has yet to be.
    pub(crate) stopped: Option<u64>,
    pub(crate) memo: Memo,
    pub(crate) cursors: commands::Cursors,
    pub(crate) sources: HashMap<String, Option<Vec<String>>>,
    pub(crate) handles: Vec<crate::queries::Handle>,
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
    pub fn of_snapshot(snapshot: Snapshot) -> Debugger {
        let triage = wavetrap_triage::Triage::of(&snapshot);
        let (culprit, verdict) = (crate::saved::culprit(&triage), triage.verdict.message);
        let is_said = snapshot.findings.iter().any(|finding| verdict.contains(&finding.message));
        let mut text = if is_said { Vec::new() } else { format!("{verdict}\n").into_bytes() };
        snapshot.findings.iter().for_each(|finding| _ = write_finding(&mut text, finding, Style::PLAIN));
        let saved = Saved::new(snapshot);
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

    pub(crate) fn export(&self) -> Settings {
        let scope = Scope::new(self.inferior(), &self.memo, None, 0, 0);
        let integer = |(name, value): (&String, &Value)| match scope.number(value).ok()? {
            crate::expression::Number::Integer(number) => Some((name.clone(), number as i64)),
            crate::expression::Number::Float(_) => None,
        };
        let integers = self.memo.variables.iter().filter_map(integer).collect();
        Settings { printed: self.memo.history.len(), style: self.memo.style, integers, ..self.settings.clone() }
    }

    pub(crate) fn import(&mut self, settings: Settings) {
        self.memo.style = settings.style;
        self.memo.history.resize(settings.printed, None);
        let long = |number: i64| Value::of_bits(crate::symbols::Type::integer(8, true), number as u128);
        self.memo.variables.extend(settings.integers.iter().map(|(name, &number)| (name.clone(), long(number))));
        self.settings = settings;
    }

    pub(crate) fn inferior(&self) -> &dyn Inferior {
        self.subject.inferior()
    }

    pub(crate) fn thread(&self) -> Result<Thread> {
        Ok(self.focus.thread.and_then(|number| self.inferior().thread(number)).ok_or("No thread selected.")?)
    }

    pub(crate) fn scope(&self) -> Scope<'_> {
        self.scope_at(self.focus)
    }

    pub(crate) fn scope_at(&self, focus: Focus) -> Scope<'_> {
        Scope::new(self.inferior(), &self.memo, focus.thread, focus.lane, focus.level)
    }

    /// For `$bpnum` and `$_exitcode`.
    pub(crate) fn set_variable(&mut self, name: &str, number: impl Into<i128>) {
        self.memo.variables.insert(name.into(), Value::int(number));
    }

    pub(crate) fn write(&mut self, text: &str) {
        self.reply.text += &crate::text::harmless(text);
    }

    /// `n@entry, out@entry`, for the arguments whose values at entry were used since this was last asked.
    pub(crate) fn take_stand_ins(&self) -> Option<String> {
        let names: Vec<_> = self.memo.stand_ins.take().into_iter().map(|name| name + "@entry").collect();
        (!names.is_empty()).then(|| names.join(", "))
    }

    fn label_stand_ins(&mut self) {
        if let Some(names) = self.take_stand_ins() {
            let label = format!("[Using {names}, as passed to the kernel: the current value is optimized out.]\n");
            self.reply.text.insert_str(0, &crate::text::harmless(&label));
        }
    }

    pub(crate) fn flush(&mut self) {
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
