//! The program's own actions for the two signals that the watch needs.
//!
//! Once they are *taken over*, the kernel has our handler. The program sets and reads its actions here, and gets every
//! signal that is not ours.

use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use libc::{
    SA_ONSTACK, SA_RESETHAND, SA_SIGINFO, SIG_DFL, SIG_IGN, SIGSEGV, SIGTRAP, sigaction, siginfo_t, ucontext_t,
};

use super::masks::{Blocked, without_faults};
use crate::c_library::real;
use crate::locks::lock;

pub type Handler = extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void);

const SIGNALS: [c_int; 2] = [SIGSEGV, SIGTRAP];

/// Locked only while signals are blocked.
static TAKEN: Mutex<Option<Taken>> = Mutex::new(None);
/// The process that has taken them. A child of `vfork` shares our memory, and has actions of its own.
static OWNER: AtomicU32 = AtomicU32::new(0);

struct Taken {
    ours: Handler,
    programs: [sigaction; 2],
}

fn default_action() -> sigaction {
    // SAFETY: zeros are the default action, with no flags and an empty mask.
    unsafe { std::mem::zeroed() }
}

impl Taken {
    fn set(&mut self, index: usize, programs: sigaction) {
        self.programs[index] = programs;
        let sa_flags = SA_SIGINFO | programs.sa_flags & (SA_ONSTACK | libc::SA_RESTART);
        let mut ours = sigaction { sa_sigaction: self.ours as usize, sa_flags, ..default_action() };
        // SAFETY: the handler has the type that its flag promises.
        unsafe {
            libc::sigfillset(&mut ours.sa_mask);
            real::sigaction(SIGNALS[index], &ours, null_mut());
        }
    }
}

/// It may be called again, and then makes up for an action that the program has set in some way that we do not see.
pub fn take_over(ours: Handler) {
    let _signals = Blocked::all();
    let mut taken = lock(&TAKEN);
    let taken = taken.get_or_insert(Taken { ours, programs: [default_action(); 2] });
    OWNER.store(std::process::id(), SeqCst);
    for (index, signal) in SIGNALS.into_iter().enumerate() {
        let mut current = default_action();
        // SAFETY: this only reads the action.
        unsafe { real::sigaction(signal, null(), &mut current) };
        if current.sa_sigaction != ours as usize {
            taken.set(index, current);
        }
    }
}

/// In a forked child.
pub fn give_back() {
    let Ok(taken) = TAKEN.try_lock() else { return };
    for (signal, action) in SIGNALS.into_iter().zip(taken.iter().flat_map(|taken| &taken.programs)) {
        // SAFETY: the program has set this action.
        unsafe { real::sigaction(signal, action, null_mut()) };
    }
}

/// Gives the program's action so far. `None`, with nothing done, if the signal is not taken over.
pub fn exchange(signal: c_int, new: Option<sigaction>) -> Option<sigaction> {
    let index = SIGNALS.iter().position(|&it| it == signal).filter(|_| OWNER.load(SeqCst) == std::process::id())?;
    let _signals = Blocked::all();
    let mut taken = lock(&TAKEN);
    let taken = taken.as_mut()?;
    let old = taken.programs[index];
    new.inspect(|&new| taken.set(index, new));
    Some(old)
}

/// Does what the kernel would have done with the program's action. The handler may never return.
///
/// # Safety
/// The arguments are those that our handler got.
pub unsafe fn pass_on(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let action = exchange(signal, None).unwrap_or_else(default_action);
    // SAFETY: the kernel has filled in both records, and the program vouches for its handler.
    unsafe {
        let is_sent = (*info).si_code <= 0;
        if action.sa_sigaction == SIG_IGN && is_sent {
            return;
        } else if [SIG_DFL, SIG_IGN].contains(&action.sa_sigaction) {
            real::sigaction(signal, &default_action(), null_mut());
            // A fault comes again by itself, and then leaves a core file that shows it.
            if is_sent || signal != SIGSEGV {
                libc::raise(signal);
            }
            return;
        } else if action.sa_flags & SA_RESETHAND != 0 {
            exchange(signal, Some(default_action()));
        }
        let mut mask = action.sa_mask;
        // The kernel's sets have one word, and only that is valid in the context.
        *(&raw mut mask).cast::<u64>() |= *(&raw const (*context.cast::<ucontext_t>()).uc_sigmask).cast::<u64>();
        if action.sa_flags & libc::SA_NODEFER == 0 {
            libc::sigaddset(&mut mask, signal);
        }
        real::pthread_sigmask(libc::SIG_SETMASK, &without_faults(mask), null_mut());
        // One without `SA_SIGINFO` ignores the further arguments, and a C++ handler may throw.
        let handler: extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void) =
            std::mem::transmute(action.sa_sigaction);
        handler(signal, info, context);
    }
}
