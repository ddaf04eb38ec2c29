//! Emulated GPUs: the emulator, the checkers and the breakpoints, put together from the [`Options`].
//!
//! - A [`System`] is one memory, one order of events and one report.
//! - A [`Device`] is one GPU in it.
//! - A [`Job`] is one dispatch on a device.
//!
//! The waves at a stop go to a [`Console`], and what kernels print goes through [`printing`].
//!
//! This crate is internal to wavetrap and has no stable interface.

mod breakpoints;
mod console;
mod device;
mod error;
mod job;
mod options;
mod place;
pub mod printing;
mod system;
pub mod unwritten;

pub use console::{Console, Outcome, Progress};
pub use device::Device;
pub use error::Error;
pub use job::Job;
pub use options::{CaptureOptions, Engine, Options, Origin, StatisticsOptions};
pub use place::Place;
pub use system::{PIECE_BYTES, System, Update, content_of};
pub use wavetrap_checks::{
    Check, Checks, Host, HostTrace, Others, PageBytes, PageTouch, Rule, Stream, Suppressions, TaskId, Timeline,
    Touches, Traffic,
};
pub use wavetrap_code::is_housekeeping;
pub use wavetrap_interpreter::warm_up;
pub use wavetrap_machine::SimdLevel;
