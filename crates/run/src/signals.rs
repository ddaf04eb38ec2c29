//! Passes signals on to the program, and its death by a signal on to our caller.

use std::fs::File;
use std::io::{self, Read};
use std::mem::{offset_of, zeroed};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::null_mut;

use libc::{c_int, signalfd_siginfo};
use rustix::process::{DumpableBehavior, Signal, set_dumpable_behavior, set_parent_process_death_signal};

const CAUGHT: [Signal; 8] =
    [Signal::CHILD, Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM, Signal::USR1, Signal::USR2, Signal::ALARM];

/// While this lives, those signals wait in a file to be read.
pub(crate) struct Signals {
    file: File,
    earlier_mask: libc::sigset_t,
}

pub(crate) struct Caught {
    pub number: Signal,
    /// A key such as Ctrl-C, which the terminal sends to the program too.
    pub is_from_keyboard: bool,
}

impl Caught {
    pub fn is_to_end(&self) -> bool {
        [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM].contains(&self.number)
    }
}

impl Signals {
    pub fn catch() -> io::Result<Signals> {
        // SAFETY: the sets are plain data that outlive the calls, and the new descriptor has no other owner.
        unsafe {
            let mut mask = zeroed();
            let mut earlier_mask = zeroed();
            for number in CAUGHT {
                libc::sigaddset(&mut mask, number.as_raw());
            }
            let descriptor = libc::signalfd(-1, &mask, libc::SFD_CLOEXEC);
            if descriptor < 0 {
                return Err(io::Error::last_os_error());
            }
            // If our caller ignores it, the program's status would be thrown away.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            libc::pthread_sigmask(libc::SIG_BLOCK, &mask, &mut earlier_mask);
            Ok(Signals { file: File::from_raw_fd(descriptor), earlier_mask })
        }
    }

    /// The program gets the mask that we had, and does not outlive us if we are killed.
    pub fn prepare(&self, command: &mut Command) {
        let mask = self.earlier_mask;
        // SAFETY: both calls may be made between fork and exec.
        unsafe {
            command.pre_exec(move || {
                libc::sigprocmask(libc::SIG_SETMASK, &mask, null_mut());
                let _ = set_parent_process_death_signal(Some(Signal::KILL));
                Ok(())
            });
        }
    }

    pub fn next(&mut self) -> io::Result<Caught> {
        let mut record = [0; size_of::<signalfd_siginfo>()];
        self.file.read_exact(&mut record)?;
        let field = |offset: usize| c_int::from_ne_bytes(std::array::from_fn(|index| record[offset + index]));
        let number =
            Signal::from_named_raw(field(offset_of!(signalfd_siginfo, ssi_signo))).ok_or(io::ErrorKind::InvalidData)?;
        let is_from_kernel = field(offset_of!(signalfd_siginfo, ssi_code)) == libc::SI_KERNEL;
        Ok(Caught { number, is_from_keyboard: is_from_kernel && [Signal::INT, Signal::QUIT].contains(&number) })
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        // SAFETY: the mask is plain data.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.earlier_mask, null_mut()) };
    }
}

/// Ends this process as the program ended, so that a shell's loop stops at Ctrl-C. Leaves no core file of our own.
pub fn die_of(signal: i32) -> ! {
    let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
    // SAFETY: these calls take plain numbers.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    std::process::exit(128 + signal)
}
