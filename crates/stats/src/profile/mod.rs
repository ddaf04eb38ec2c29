//! Records each dispatch, and counts what it does.

mod banks;
mod observer;
mod plan;
mod products;
mod recorder;
mod repeats;
mod runs;

pub use recorder::{Recorder, Recording};
