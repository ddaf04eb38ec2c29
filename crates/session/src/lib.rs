//! Plays the host for one kernel: launches it, replays a capture, tries schedules, and compares builds.
//!
//! A [`Session`] does all that `wavetrap launch` does, short of printing. A caller that launches many kernels keeps a
//! [`wavetrap_system::Device`] and its [`Loaded`] kernels, and makes an [`InPlace`] for each launch.
//!
//! This crate is internal to wavetrap and has no stable interface.

mod code_file;
mod comparison;
mod error;
mod in_place;
pub mod launch;
mod rehearsal;
mod replay;
mod saving;
mod schedules;
mod session;
mod subject;

pub use code_file::CodeFile;
pub use error::Error;
pub use in_place::{InPlace, LentTensor, Loaded};
pub use replay::replay;
pub use saving::{save_report, save_snapshot};
pub use session::Session;
pub use subject::{Subject, Work};
