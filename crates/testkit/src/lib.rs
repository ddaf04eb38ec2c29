//! Compilers and sample files for the tests.
//!
//! This crate is internal to wavetrap and has no stable interface.
