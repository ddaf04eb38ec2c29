//! Every rendering of the model.
//!
//! This crate is internal to wavetrap and has no stable interface.

mod save;

pub use save::write_atomically;
