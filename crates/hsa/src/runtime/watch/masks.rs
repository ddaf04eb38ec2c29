//! Signal masks. A thread that faults while it blocks `SIGSEGV` is killed, so no thread may block it.

use libc::{SIG_BLOCK, SIG_SETMASK, SIGSEGV, sigset_t};

use crate::c_library::real;

/// While it lives, the thread takes no signal.
pub struct Blocked(sigset_t);

impl Blocked {
    pub fn all() -> Blocked {
        // SAFETY: both sets are plain data.
        unsafe {
            let [mut all, mut before]: [sigset_t; 2] = std::mem::zeroed();
            libc::sigfillset(&mut all);
            real::pthread_sigmask(SIG_BLOCK, &all, &mut before);
            Blocked(before)
        }
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        // SAFETY: the set is the one that the thread had.
        unsafe { real::pthread_sigmask(SIG_SETMASK, &self.0, std::ptr::null_mut()) };
    }
}

pub fn without_faults(mut mask: sigset_t) -> sigset_t {
    // SAFETY: the set is plain data.
    unsafe { libc::sigdelset(&mut mask, SIGSEGV) };
    mask
}
