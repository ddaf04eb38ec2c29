//! The request to stop a command, which comes from another thread or a signal handler.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Set by Ctrl-C or a client's `pause`, and cleared before the next command.
static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn is_interrupted() -> bool {
    IS_INTERRUPTED.load(Relaxed)
}

pub fn set_interrupted(value: bool) {
    IS_INTERRUPTED.store(value, Relaxed);
}
