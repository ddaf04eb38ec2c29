//! Holds a thread in its call of HIP until the work that it has asked for has run, and orders nothing by that.
//!
//! Whatever the thread does next then comes after the device's accesses, on every run, and the `watch` can judge it.
//! The thread is let go early if the work waits for something that only the host can do.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use wavetrap_system::Check;

use super::requests::Request;
use super::{Runtime, activity, watch};

/// `None`, with nothing done, if the thread is in such a call already.
pub fn around<T>(call: impl FnOnce() -> T) -> Option<T> {
    watch::inside_hip(|| {
        let Ok(runtime) = Runtime::existing() else { return call() };
        if watch::is_on() {
            held(runtime, call)
        } else if runtime.system.options.checks.has(Check::UninitCopies) {
            Request::begin(runtime, false).during(call)
        } else {
            call()
        }
    })
}

fn held<T>(runtime: &Runtime, call: impl FnOnce() -> T) -> T {
    let share = Request::begin(runtime, true);
    let request = share.0.clone();
    watch::while_held(|| {
        let result = share.during(call);
        activity::wait_until(|| request.is_finished());
        request.is_held.store(false, SeqCst);
        // The watch keeps a request only if a finding may name it.
        if Arc::strong_count(&request) > 1 {
            request.keep_stack();
        }
        result
    })
}
