//! Readers of the dumps that other tools write.
//!
//! This crate is internal to wavetrap and has no stable interface.
