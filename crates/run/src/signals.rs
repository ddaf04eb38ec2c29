//! Passes signals on to the program, and its death by a signal on to our caller.

use std::fs::File;
use std::io::{self, Read};
use std::mem::{offset_of, zeroed};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::null_mut;

use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, c_int, signalfd_siginfo};

const CAUGHT: [c_int; 8] = [SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];

/// While this lives, those signals wait in a file to be read.
pub(crate) struct Signals {
    file: File,
    earlier_mask: libc::sigset_t,
}

pub(crate) struct Signal {
    pub number: c_int,
    /// A key such as Ctrl-C, which the terminal sends to the program too.
    pub is_from_keyboard: bool,
}

impl Signal {
    pub fn is_to_end(&self) -> bool {
        [SIGHUP, SIGINT, SIGQUIT, SIGTERM].contains(&self.number)
    }
}

impl Signals {
    pub fn catch() -> io::Result<Signals> {
        // SAFETY: the sets are plain data that outlive the calls, and the new descriptor has no other owner.
        unsafe {
            let (mut mask, mut earlier_mask) = (zeroed(), zeroed());
            for number in CAUGHT {
                libc::sigaddset(&mut mask, number);
            }
            let descriptor = libc::signalfd(-1, &mask, libc::SFD_CLOEXEC);
            if descriptor < 0 {
                return Err(io::Error::last_os_error());
            }
            // If our caller ignores it, the program's status would be thrown away.
            libc::signal(SIGCHLD, libc::SIG_DFL);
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
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
                Ok(())
            });
        }
    }

    pub fn next(&mut self) -> io::Result<Signal> {
        let mut record = [0; size_of::<signalfd_siginfo>()];
        self.file.read_exact(&mut record)?;
        let field = |offset: usize| c_int::from_ne_bytes(std::array::from_fn(|index| record[offset + index]));
        let number = field(offset_of!(signalfd_siginfo, ssi_signo));
        let is_from_kernel = field(offset_of!(signalfd_siginfo, ssi_code)) == libc::SI_KERNEL;
        Ok(Signal { number, is_from_keyboard: is_from_kernel && [SIGINT, SIGQUIT].contains(&number) })
    }
}

impl AsRawFd for Signals {
    fn as_raw_fd(&self) -> RawFd {
        self.file.as_raw_fd()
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
    // SAFETY: these calls take plain numbers.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    std::process::exit(128 + signal)
}
