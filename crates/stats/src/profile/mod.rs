//! Records each dispatch, and counts what it does.

mod banks;
mod observer;
mod plan;
mod products;
mod recorder;

pub use recorder::{Recorder, Recording};
