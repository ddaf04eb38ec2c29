//! All that passes between a front and the debugger, which may be in another process.

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::query::{Answer, Query};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    Command(String),
    /// Whether an expression is true, for `if` and `while`.
    Test(String),
    /// Puts this wave in focus. With `None`, the focus stays.
    Focus(Option<u64>),
    Query(Query),
    /// Lets a program that has just connected run on.
    Resume,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    pub error: Option<Error>,
    pub answer: Option<Answer>,
    /// The wave that is in focus afterwards.
    pub focus: Option<u64>,
    pub event: Option<Event>,
    pub wish: Option<Wish>,
    /// The commands of the breakpoint that was hit.
    pub commands: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    Stopped { reason: Reason, thread: Option<u64> },
    Exited(i32),
}

/// Why the waves have stopped, in the words of the Debug Adapter Protocol.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reason {
    Entry,
    Step,
    Breakpoint,
    #[serde(rename = "data breakpoint")]
    Watchpoint,
    Exception,
    Pause,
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
