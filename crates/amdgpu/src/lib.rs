//! The live card: debugfs, page tables and PM4.
//!
//! This crate is internal to wavetrap and has no stable interface.
