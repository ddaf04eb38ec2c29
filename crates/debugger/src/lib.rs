//! The engine of a debugger that steps waves forwards and backwards.
//!
//! A [`Debugger`] carries out gdb's commands over an `Inferior`: a `live` dispatch with its history, or a `saved`
//! snapshot. `symbols` reads the DWARF, `expression` evaluates C, and `scan` finds the moments at which `points` are due.
//! The fronts are in another crate, and only send it [`Request`]s. For a whole [`program`] it runs inside that program's
//! process, and the requests travel over a private socket.
//!
//! This crate is internal to wavetrap and has no stable interface.

mod anchors;
mod debugger;
mod error;
mod expression;
mod host;
mod inferior;
mod interrupt;
mod live;
mod points;
pub mod program;
pub mod query;
mod request;
mod saved;
mod scan;
mod space;
mod symbols;
pub mod text;

pub use debugger::{Debugger, name_of};
pub use error::{Error, Result};
pub use host::{Launcher, Work};
pub use interrupt::{is_interrupted, set_interrupted};
pub use request::{Backend, Event, Reason, Reply, Request, Wish};
