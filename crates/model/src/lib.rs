//! Waves, snapshots, findings and dispatches, and their JSON forms.
//!
//! The emulator, a live card and the dump readers all fill in these types, and every view reads only them.
//! They are plain data with `Default`: what a source does not know stays `None` or empty.
//!
//! This crate is internal to wavetrap and has no stable interface. The serialised forms do: their field
//! names are the report, snapshot and capture formats.

mod arguments;
mod capture;
mod code;
mod driver;
mod family;
mod finding;
mod frames;
mod gaps;
mod merge;
mod numbers;
mod packed;
mod paths;
mod registers;
mod report;
mod slot;
mod snapshot;
mod tensor;
mod wave;
mod words;

pub use arguments::*;
pub use capture::*;
pub use code::*;
pub use driver::*;
pub use family::*;
pub use finding::*;
pub use frames::*;
pub use gaps::*;
pub use merge::may_match;
pub use numbers::*;
pub use packed::*;
pub use paths::*;
pub use registers::*;
pub use report::*;
pub use slot::*;
pub use snapshot::*;
pub use tensor::*;
pub use wave::*;
pub use words::*;
