//! Runs a program on the drop-in HSA runtime, and hears from its processes.
//!
//! The kernels run inside each process that calls `hsa_init`, or that launches through the Python package. Such a process connects to a socket of the session,
//! gets its [`Settings`] and sends [`Message`]s. So all that the user sees and all reports come from one place, which
//! outlives a process that aborts and is not silenced when a test driver captures its children's output.
//!
//! This crate is internal to wavetrap and has no stable interface.

pub mod client;
mod connection;
mod counters;
mod diagnosis;
mod environment;
mod error;
mod input;
mod janitor;
mod library;
mod machine;
mod process;
mod protocol;
mod rounds;
mod session;
mod signals;
mod stragglers;
mod viewer;

pub use diagnosis::{clients, try_out};
pub use environment::Variables;
pub use error::Error;
pub use janitor::Janitor;
pub use library::{Library, cache_folder};
pub use machine::{MOST_GPUS, Machine, session_folder};
pub use process::{Process, Totals, with_prefix, with_process};
pub use protocol::{Channel, Client, Message, PythonSettings, SOCKET_VARIABLE, Settings, VERSION};
pub use rounds::{Rounds, Summary};
pub use signals::die_of;
pub use viewer::Viewer;
pub use wavetrap_system::is_housekeeping;
