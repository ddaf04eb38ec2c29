//! Waves, snapshots, findings and dispatches, and their JSON forms.
//!
//! This crate is internal to wavetrap and has no stable interface.
