//! A debugger that steps waves forwards and backwards.
//!
//! A [`Debugger`] carries out gdb's commands over an `Inferior`: a `live` dispatch with its history, or a `saved`
//! snapshot. `motion` decides where a run or a step ends, `symbols` reads the DWARF, and `expression` evaluates C.
//! The [`prompt`] and [`dap`] fronts only send it [`Request`]s. For a whole [`program`] it runs inside that program's
//! process, and the requests travel over a private socket.
//!
//! This crate is internal to wavetrap and has no stable interface.

mod anchors;
mod commands;
pub mod dap;
mod debugger;
mod expression;
mod host;
mod inferior;
mod live;
mod motion;
mod points;
pub mod program;
pub mod prompt;
mod saved;
mod script;
mod symbols;

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

pub use debugger::Debugger;
pub use host::{Launcher, Work};
use serde::{Deserialize, Serialize};

/// Set by Ctrl-C or a client's `pause`, and cleared before the next command.
static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

fn is_interrupted() -> bool {
    IS_INTERRUPTED.load(Relaxed)
}

fn set_interrupted(value: bool) {
    IS_INTERRUPTED.store(value, Relaxed);
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

/// A message for the user, after which the session goes on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error(pub String);

pub type Result<T = ()> = std::result::Result<T, Error>;

impl<T: Into<String>> From<T> for Error {
    fn from(text: T) -> Error {
        Error(text.into())
    }
}

impl Error {
    fn of(cause: impl fmt::Display) -> Error {
        Error(cause.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

macro_rules! fail {
    ($($message:tt)*) => { return Err($crate::Error(format!($($message)*))) };
}
use fail;

/// Adds a line to a debugger's output.
macro_rules! say {
    ($debugger:expr, $($line:tt)*) => {{
        let line = format!($($line)*);
        $debugger.write(&(line + "\n"))
    }};
}
use say;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    Command(String),
    /// Whether an expression is true, for `if` and `while`.
    Test(String),
    /// The words that could end this line.
    Complete(String),
    /// A request of the Debug Adapter Protocol that moves nothing, with its arguments.
    Query(String, serde_json::Value),
    /// Lets a program that has just connected run on.
    Resume,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    pub error: Option<Error>,
    /// The answer to a query or a completion.
    pub body: serde_json::Value,
    pub event: Option<Event>,
    pub wish: Option<Wish>,
    /// The commands of the breakpoint that was hit.
    pub commands: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    /// The reason is one of the Debug Adapter Protocol's.
    Stopped {
        reason: String,
        thread: Option<u64>,
    },
    Exited(i32),
}

/// What a command asks of whoever holds the debugger.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Wish {
    Start,
    Kill,
    Quit(Option<u8>),
    Source(String),
    Shell(String),
}

/// A debugger, here or in another process.
pub trait Backend {
    fn request(&mut self, request: Request) -> Reply;
}

/// Symbols and source lines are the user's text, and must not drive the terminal.
fn harmless(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}")
}

/// A source file's path as it is shown. Of a long one on another machine, as a library's is, the end will do.
fn short_path(path: &str) -> &str {
    let path = wavetrap_report::short_path(path);
    let tail = path.rmatch_indices('/').nth(2).filter(|_| path.len() > 60 && !std::path::Path::new(path).exists());
    tail.map_or(path, |(at, _)| &path[at + 1..])
}

/// Writes to standard output. A reader that has gone is no reason to stop.
fn print(text: &str) {
    use std::io::Write;
    if !text.is_empty() {
        wavetrap_system::printing::end_line();
        let mut out = std::io::stdout().lock();
        let _ = out.write_all(text.as_bytes()).and_then(|()| out.flush());
    }
}
