//! The host's side of the protocols by which kernels print, and the markers of `wavetrap.h`.
//!
//! A [`Host`] has no thread of its own. It is called at the instructions where a wave needs it, so a seeded run
//! repeats exactly. For the same reason reading is kept apart from answering: [`Host::show`] changes nothing that a
//! kernel can see, and may be called at any moment.
//!
//! A kernel can write anything into these buffers. Nothing in them is trusted, and damage is reported.
//!
//! This crate is internal to wavetrap and has no stable interface.

mod arguments;
mod buffer;
mod format;
mod guest;
mod host;
mod hostcall;
mod listener;
mod markers;
mod region;
mod ring;
mod transcript;

pub use format::format_slots;
pub use guest::Guest;
pub use host::{Host, has_hostcalls, hostcall_ready_stack};
pub use listener::Listener;
pub use markers::{Action, Audience, HEADER, Marker, Notation, find_markers};
pub use transcript::{Assertion, Ending, Stream, Transcript};
