//! Whose code a thread runs.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::process::HIP_LIBRARY;
use crate::runtime::stacks;

static HAS_THREADS: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_INSIDE_HIP: Cell<bool> = const { Cell::new(false) };
}

/// Runs one of HIP's calls that ask for work. `None`, with nothing done, if the thread is in one already.
pub fn inside_hip<T>(call: impl FnOnce() -> T) -> Option<T> {
    if IS_INSIDE_HIP.replace(true) {
        return None;
    }
    let result = call();
    IS_INSIDE_HIP.set(false);
    Some(result)
}

/// Whether this thread's accesses are those of a kernel or a copy.
pub fn works_for_device() -> bool {
    IS_INSIDE_HIP.get() || is_emulators()
}

/// The thread that calls handlers is not among them, since it runs the program's callbacks.
fn is_emulators() -> bool {
    let mut name = [0u8; 16];
    // SAFETY: a thread's name has 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    ["wavetrap-queue\0", "wavetrap-worker\0", "wavetrap-copies\0"].iter().any(|own| name.starts_with(own.as_bytes()))
}

/// This thread starts another, at that function.
pub fn note_new_thread(start: u64) {
    if !has_threads() && !is_emulators() && !stacks::is_in(start, &["libhsa", HIP_LIBRARY]) {
        HAS_THREADS.store(true, SeqCst);
    }
}

/// Whether the program has ever started a thread of its own.
pub fn has_threads() -> bool {
    HAS_THREADS.load(SeqCst)
}
