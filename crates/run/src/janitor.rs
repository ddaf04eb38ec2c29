//! Tidies up after a process that is killed, which cannot do so itself.
//!
//! The janitor is a forked copy that sleeps on a pipe, outside our process group. The pipe closes if we die, however
//! that comes about. When we end in good order, we end the janitor first.

use std::io::{self, PipeWriter, Read};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, ptr};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, setsid, waitpid};

/// Processes may start others while we look for them.
const MOST_SWEEPS: usize = 100;

pub struct Janitor {
    id: Pid,
    _lifeline: PipeWriter,
}

impl Janitor {
    /// If we die while this lives, `folder` is removed. With a `variable`, each process in whose environment that leads
    /// into the folder is killed.
    pub fn start(folder: &Path, variable: Option<&str>) -> io::Result<Janitor> {
        let (mut watched, lifeline) = io::pipe()?;
        // SAFETY: the child takes no lock but the allocator's, which the C library frees in it, and it never returns.
        unsafe {
            match libc::fork() {
                -1 => return Err(io::Error::last_os_error()),
                0 => {}
                id => return Ok(Janitor { id: Pid::from_raw_unchecked(id), _lifeline: lifeline }),
            }
            let mut all = std::mem::zeroed();
            libc::sigfillset(&mut all);
            libc::sigprocmask(libc::SIG_BLOCK, &all, ptr::null_mut());
            let _ = setsid();
            // Whoever reads our output, or holds a socket to us, must not wait for the janitor.
            let others = numbered("/proc/self/fd").into_iter().chain([lifeline.as_raw_fd()]);
            others.filter(|&other| other != watched.as_raw_fd()).for_each(|other| _ = libc::close(other));
            let _ = watched.read(&mut [0]);
            if let Some(variable) = variable {
                let _ = (0..MOST_SWEEPS).find(|_| signal_users(folder, variable, Signal::KILL) == 0);
            }
            let _ = fs::remove_dir_all(folder);
            libc::_exit(0)
        }
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        let _ = kill_process(self.id, Signal::KILL);
        let _ = waitpid(Some(self.id), WaitOptions::empty());
    }
}

fn numbered(folder: &str) -> Vec<i32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// A process shows none in the middle of `exec`, so one that has an executable is asked again for a moment.
fn environment_of(id: i32) -> Option<Vec<u8>> {
    for _ in 0..20 {
        let environment = fs::read(format!("/proc/{id}/environ")).ok()?;
        if !environment.is_empty() {
            return Some(environment);
        }
        fs::read_link(format!("/proc/{id}/exe")).ok()?;
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    None
}

/// The processes that were started with `variable` leading into `folder`. The folder is private and its name is
/// random, so they are one program's descendants, even if their parents have gone.
pub(crate) fn users(folder: &Path, variable: &str) -> Vec<i32> {
    let start = [variable.as_bytes(), b"=", folder.as_os_str().as_bytes(), b"/"].concat();
    let has_it = |environment: Vec<u8>| environment.split(|&byte| byte == 0).any(|entry| entry.starts_with(&start));
    numbered("/proc").into_iter().filter(|&id| environment_of(id).is_some_and(has_it)).collect()
}

/// Signals those [`users`], and counts them.
pub(crate) fn signal_users(folder: &Path, variable: &str, signal: Signal) -> usize {
    users(folder, variable).into_iter().filter_map(Pid::from_raw).filter(|&id| kill_process(id, signal).is_ok()).count()
}
