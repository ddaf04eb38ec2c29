//! Launch, capture, replay and comparison.
//!
//! This crate is internal to wavetrap and has no stable interface.

pub use wavetrap_system::capture::replay;
pub use wavetrap_system::{comparison, launch, schedules};
