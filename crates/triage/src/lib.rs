//! From a snapshot to groups of waves and a verdict.
//!
//! The same code serves the emulator, a live card and every dump: it reads only the model, and says no more than
//! the snapshot supports. Nothing here does I/O.
//!
//! This crate is internal to wavetrap and has no stable interface.

mod arguments;
mod code;
mod group;
mod loops;
mod ranks;
mod state;
mod triage;
mod verdict;
mod words;

pub use code::{CodeLine, CodeMap, Reach, add_code, attach_source_lines, locate};
pub use group::Group;
pub use loops::Loop;
pub use ranks::RankSet;
pub use triage::Triage;
pub use verdict::{Cause, Verdict, describe_event, describe_fault, describe_queue};
pub use words::{file_name, place};
