//! Runs a program on the drop-in HSA runtime, and hears from its processes.
//!
//! The kernels run inside each process that calls `hsa_init`. Such a process connects to a socket of the session,
//! gets its [`Settings`] and sends [`Message`]s. So all that the user sees and all reports come from one place, which
//! outlives a process that aborts and is not silenced when a test driver captures its children's output.
//!
//! This crate is internal to wavetrap and has no stable interface.

mod connection;
mod counters;
mod diagnosis;
mod environment;
mod input;
mod janitor;
mod library;
mod process;
mod protocol;
mod rounds;
mod session;
mod signals;
mod stragglers;

use std::io;

pub use counters::Counter;
pub use diagnosis::{clients, try_out};
pub use environment::Variables;
pub use janitor::Janitor;
pub use library::Library;
pub use process::{Process, Totals, with_prefix, with_process};
pub use protocol::{Channel, Message, SOCKET_VARIABLE, Settings, VERSION};
pub use rounds::{Rounds, Summary};
pub use session::Watcher;
pub use signals::die_of;
pub use wavetrap_system::is_housekeeping;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the runtime library {} is not beside this executable, which carries no copy; build both with `cargo build`",
        library::FILE_NAME
    )]
    NoLibrary,
    #[error("the runtime library cannot be loaded ({0}); is its folder mounted noexec?")]
    Unloadable(String),
    #[error("cannot run `{program}`: {problem}")]
    Program { program: String, problem: String },
    #[error("cannot make a folder for this run's files ({0}); set TMPDIR to a folder that you can write to")]
    Folder(io::Error),
    #[error("cannot keep standard input for the next run ({0}); redirect it from a file, or set TMPDIR")]
    Input(io::Error),
    #[error("lost track of the program")]
    System(#[from] io::Error),
}
