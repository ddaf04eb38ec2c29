//! The system calls that `std` does not offer.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::ptr;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, setpgid, waitpid};

/// Sends `words` with one of amdgpu's `_IOWR(0x20, number, ...)` requests.
pub fn ioctl(file: &File, number: u32, words: &mut [u32]) -> io::Result<()> {
    let request = 0xc000_2000 | (size_of_val(words) as u32) << 16 | number;
    // SAFETY: the request carries the size of `words`, which outlives the call.
    let status = unsafe { libc::ioctl(file.as_raw_fd(), request as _, words.as_mut_ptr()) };
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub fn is_debugfs(folder: &Path) -> bool {
    const DEBUGFS_MAGIC: u64 = 0x6462_6720;
    rustix::fs::statfs(folder).is_ok_and(|system| system.f_type as u64 == DEBUGFS_MAGIC)
}

/// While this lives, signals to the calling thread wait. They take their usual effect when it is dropped.
pub struct DeferredSignals {
    previous: libc::sigset_t,
    /// The requests to stop that would have been obeyed: under `nohup`, SIGHUP is not one of them.
    requests_to_stop: Vec<libc::c_int>,
}

impl DeferredSignals {
    pub fn new() -> DeferredSignals {
        // SAFETY: zeroed sets and actions are valid, and every pointer is to a local.
        unsafe {
            let mut all = std::mem::zeroed();
            let mut previous = std::mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut previous);
            let mut requests_to_stop = vec![libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];
            requests_to_stop.retain(|&signal| {
                let mut action: libc::sigaction = std::mem::zeroed();
                libc::sigaction(signal, ptr::null(), &mut action);
                action.sa_sigaction != libc::SIG_IGN && libc::sigismember(&previous, signal) == 0
            });
            DeferredSignals { previous, requests_to_stop }
        }
    }

    pub fn asked_to_stop(&self) -> bool {
        // SAFETY: a zeroed set is valid, and the pointer is to a local.
        unsafe {
            let mut pending = std::mem::zeroed();
            libc::sigpending(&mut pending);
            self.requests_to_stop.iter().any(|&signal| libc::sigismember(&pending, signal) == 1)
        }
    }
}

impl Drop for DeferredSignals {
    fn drop(&mut self) {
        // SAFETY: `previous` came from the same call.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.previous, ptr::null_mut()) };
    }
}

/// A child process that cleans up if this one dies without running its destructors: by SIGKILL, an abort or a crash.
pub struct Watchdog {
    child: Pid,
    line: UnixStream,
}

impl Watchdog {
    /// `clean_up` gets the last value given to [`Watchdog::tell`]. It runs after a `fork`, so it may only make system
    /// calls: no allocation and no locks.
    pub fn start(clean_up: impl FnOnce(bool)) -> io::Result<Watchdog> {
        let (line, mut far_end) = UnixStream::pair()?;
        // SAFETY: the child makes only async-signal-safe calls, and never returns from this function.
        let child = unsafe { libc::fork() };
        if child < 0 {
            return Err(io::Error::last_os_error());
        }
        if let Some(child) = Pid::from_raw(child) {
            // In a group of its own, it survives a SIGKILL to ours, as `timeout -s KILL` sends.
            let _ = setpgid(Some(child), Some(child));
            return Ok(Watchdog { child, line });
        }
        drop(line);
        let mut last = [0];
        while far_end.read_exact(&mut last).is_ok() {}
        clean_up(last[0] != 0);
        // SAFETY: leaves without running the parent's exit handlers.
        unsafe { libc::_exit(0) }
    }

    pub fn tell(&self, value: bool) {
        // If the child is gone, the destructors are still there.
        let _ = (&self.line).write_all(&[value.into()]);
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // The child lives until `line` is closed, which comes after this, so the id is still its own.
        let _ = kill_process(self.child, Signal::KILL);
        let _ = waitpid(Some(self.child), WaitOptions::empty());
    }
}
