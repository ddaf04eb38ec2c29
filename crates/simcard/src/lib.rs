//! A simulated amdgpu debugfs, for tests of the live path. The product does not depend on it.
//!
//! A [`Gpu`] holds waves, registers and memory. A [`Driver`] answers system calls for it as Linux 6.12 does, and
//! misbehaves on request. Tests call the driver directly, or [`Driver::mount`] it for another process.
//!
//! It shares no code with `wavetrap-amdgpu`, so that a mistake there is not repeated here. Bad input panics.

mod chip;
mod driver;
mod example;
mod fuse;
mod gpu;
mod recording;

pub use chip::Chip;
pub use driver::{CARD, Driver, Errno, Faults, State};
pub use example::example;
pub use fuse::Mount;
pub use gpu::{Gpu, Ring, SimWave};
pub use recording::umr_listing;
