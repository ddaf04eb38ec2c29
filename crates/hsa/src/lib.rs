//! The drop-in `libhsa-runtime64.so`: the HSA runtime API, with the emulator as its one GPU.
//!
//! `abi` has the C functions, which check their arguments and call `runtime`. `topology` says what the agents and
//! pools look like, `process` which clients are loaded, `target` chooses the chip, and `link` talks to
//! `wavetrap run` over `line`. `children` keeps the processes that this one starts in the session.
//!
//! A function that we lack returns an error and is named once. No panic leaves the library, and no wait lasts for ever
//! because of something that went wrong in here.
//!
//! This crate is internal to wavetrap: what users may rely on is the HSA symbols.

mod abi;
mod children;
mod counters;
mod line;
mod link;
mod process;
mod rocblas;
mod runtime;
mod status;
mod target;
mod topology;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// After a panic, which is reported where it is caught, the data is still good enough to wind down with.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
