//! Keeps the program's signal handlers and threads working beside the `watch`, which needs `SIGSEGV` and `SIGTRAP`.
//!
//! The library is preloaded, so these functions stand in for the C library's. They take `SIGSEGV` out of every mask
//! from the start of the process, since a thread may block it long before it touches a watched page.

use std::ffi::c_int;
use std::ptr::null;

use libc::{SA_NODEFER, SA_RESETHAND, SA_RESTART, SIG_UNBLOCK, sighandler_t, sigset_t};

use crate::c_library::{real, stand_ins};
use crate::runtime::watch::masks::without_faults;
use crate::runtime::watch::{self, actions};

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = mend_inherited_mask;

extern "C" fn mend_inherited_mask() {
    // SAFETY: the set is plain data.
    unsafe {
        let mut mask = std::mem::zeroed();
        real::pthread_sigmask(libc::SIG_BLOCK, null(), &mut mask);
        real::pthread_sigmask(libc::SIG_SETMASK, &without_faults(mask), std::ptr::null_mut());
    }
}

/// # Safety
/// The mask is null or valid.
unsafe fn with_faults_let_in(mask: *const sigset_t, call: impl FnOnce(*const sigset_t) -> c_int) -> c_int {
    // SAFETY: the caller vouches for it.
    let mask = unsafe { mask.as_ref() }.copied().map(without_faults);
    call(mask.as_ref().map_or(null(), std::ptr::from_ref))
}

/// # Safety
/// Both actions are null or valid.
unsafe fn set_action(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    // SAFETY: the caller vouches for them.
    unsafe {
        let new = new.as_ref().map(|new| libc::sigaction { sa_mask: without_faults(new.sa_mask), ..*new });
        let Some(programs) = actions::exchange(signal, new) else {
            return real::sigaction(signal, new.as_ref().map_or(null(), std::ptr::from_ref), old);
        };
        old.as_mut().into_iter().for_each(|old| *old = programs);
        0
    }
}

/// `None` if the C library is to do it.
fn set_handler(signal: c_int, handler: sighandler_t, sa_flags: c_int) -> Option<sighandler_t> {
    // SAFETY: zeros are an action with an empty mask.
    let action = libc::sigaction { sa_sigaction: handler, sa_flags, ..unsafe { std::mem::zeroed() } };
    actions::exchange(signal, Some(action)).map(|old| old.sa_sigaction)
}

stand_ins! {
    sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int =
        set_action(signal, new, old);
    signal(number: c_int, handler: sighandler_t) -> sighandler_t =
        set_handler(number, handler, SA_RESTART).unwrap_or_else(|| real::signal(number, handler));
    // Strict ISO C gets this one for `signal`.
    __sysv_signal(number: c_int, handler: sighandler_t) -> sighandler_t =
        set_handler(number, handler, SA_RESETHAND | SA_NODEFER).unwrap_or_else(|| real::__sysv_signal(number, handler));

    pthread_sigmask(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int =
        with_faults_let_in(new, |rest| real::pthread_sigmask(how, if how == SIG_UNBLOCK { new } else { rest }, old));
    sigprocmask(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int =
        with_faults_let_in(new, |rest| real::sigprocmask(how, if how == SIG_UNBLOCK { new } else { rest }, old));
    sigsuspend(mask: *const sigset_t) -> c_int = with_faults_let_in(mask, |mask| real::sigsuspend(mask));

    pthread_create(thread: u64, attributes: u64, start: u64, argument: u64) -> c_int = {
        watch::note_new_thread(start);
        real::pthread_create(thread, attributes, start, argument)
    };
}
