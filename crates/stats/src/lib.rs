//! Kernel resources, occupancy and profiles.
//!
//! This crate is internal to wavetrap and has no stable interface.
