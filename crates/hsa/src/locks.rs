//! Locking that goes on after a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// After a panic, which is reported where it is caught, the data is still good enough to wind down with.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
