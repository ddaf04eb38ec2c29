//! Tells the program that one of its queues has failed, and sees to it that it does not hang over that.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use wavetrap_run::client::messages;

use super::Queue;
use crate::runtime::{Runtime, spawn};
use crate::status::Status;

const TIME_FOR_DESTRUCTORS: Duration = Duration::from_millis(500);

thread_local! {
    static IS_IN_HANDLER: Cell<bool> = const { Cell::new(false) };
}

unsafe extern "C" {
    fn on_exit(function: extern "C" fn(c_int, *mut c_void), data: *mut c_void) -> c_int;
}

pub fn announce(runtime: &Runtime, queue: &Queue, status: Status) {
    runtime.queues.has_failure.store(true, SeqCst);
    // The handler may abort the process.
    messages::conclude(&runtime.system, runtime.style);
    messages::flush_program_output();
    let Some(handler) = &queue.on_error else {
        messages::warn("the queue has no error handler to tell, so the process ends here".into());
        end_process(1)
    };
    // SAFETY: the library is never unloaded, so the function stays.
    unsafe { on_exit(limit_exit, std::ptr::null_mut()) };
    IS_IN_HANDLER.set(true);
    handler(status, queue.address());
    IS_IN_HANDLER.set(false);
}

/// GCC's handler calls `exit`, whose destructors wait for the thread that waits for the failed kernel.
extern "C" fn limit_exit(status: c_int, _: *mut c_void) {
    if IS_IN_HANDLER.get() {
        let _ = spawn("exit", move || {
            std::thread::sleep(TIME_FOR_DESTRUCTORS);
            end_process(status)
        });
    }
}

fn end_process(status: c_int) -> ! {
    messages::flush_program_output();
    // SAFETY: the call only ends the process.
    unsafe { libc::_exit(status) }
}
