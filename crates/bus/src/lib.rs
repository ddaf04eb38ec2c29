//! FPGA bus monitors and AXI waveforms: who waits for whom, and which rule was broken.
//!
//! Two sources make one [`Report`], and the text and JSON views read only that:
//!
//! - [`card`] reads XRT's debug IP, from sysfs or from files;
//! - [`trace`] finds the AXI ports in a waveform and replays them against the [`rules`].
//!
//! [`Input`] tells the kinds of file apart, and [`contain`] keeps a crash of the waveform library in a child process.
//!
//! This crate is internal to wavetrap and has no stable interface.

mod axi;
pub mod card;
pub mod contain;
mod error;
mod input;
mod model;
pub mod rules;
mod text;
pub mod trace;

pub use axi::{Protocol, Side};
pub use error::{Error, Result};
pub use input::Input;
pub use model::*;
pub use text::rule_list;
