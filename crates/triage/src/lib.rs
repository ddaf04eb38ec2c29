//! From a snapshot to groups of waves and a verdict.
//!
//! This crate is internal to wavetrap and has no stable interface.
