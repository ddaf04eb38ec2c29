//! Whether the host could still end a kernel that polls memory.
//!
//! It cannot if some thread waits for a signal, and every other one sleeps until another wakes it. A thread that
//! computes, sleeps for a time or reads a file may yet write the flag, so then no deadlock is claimed. So may another
//! dispatch, unless it only polls too.

use std::collections::HashMap;
use std::fs;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use wavetrap_system::Host;

use crate::locks::lock;

/// GCC and HIP's hostcall thread wait for ever in steps that are shorter than this, with pauses that are too.
const STEP: Duration = Duration::from_millis(50);
/// A running dispatch reports several times within this.
const REPORT: Duration = Duration::from_secs(1);

/// By thread id.
#[derive(Default)]
pub struct BlockedThreads(Mutex<HashMap<i32, Waiter>>);

enum Waiter {
    ForGood,
    /// When its last step ran out.
    InSteps(Instant),
    /// A queue's thread, and when its dispatch was last known only to poll.
    OnDevice(Instant),
    /// One of our own, whose timeout would help no kernel.
    Idle,
}

pub fn this_thread() -> i32 {
    rustix::thread::gettid().as_raw_pid()
}

impl BlockedThreads {
    /// `wait` gives `None` if it times out.
    pub fn record<T>(&self, timeout: Option<Duration>, wait: impl FnOnce() -> Option<T>) -> Option<T> {
        let thread = this_thread();
        if timeout.is_none() {
            lock(&self.0).insert(thread, Waiter::ForGood);
        }
        let result = wait();
        if result.is_none() && timeout.is_some_and(|timeout| !timeout.is_zero() && timeout < STEP) {
            lock(&self.0).insert(thread, Waiter::InSteps(Instant::now()));
        } else {
            lock(&self.0).remove(&thread);
        }
        result
    }

    pub fn record_idle<T>(&self, wait: impl FnOnce() -> T) -> T {
        lock(&self.0).insert(this_thread(), Waiter::Idle);
        let result = wait();
        lock(&self.0).remove(&this_thread());
        result
    }

    /// As seen from a queue's thread, while its kernel is paused.
    pub fn host(&self, is_waiting: bool) -> Host {
        let mut waiters = lock(&self.0);
        waiters.remove(&this_thread());
        if !is_waiting {
            return Host::Busy;
        }
        waiters.insert(this_thread(), Waiter::OnDevice(Instant::now()));
        let waits = |waiter: &Waiter| match waiter {
            Waiter::ForGood | Waiter::Idle => true,
            Waiter::InSteps(last) => last.elapsed() < STEP,
            Waiter::OnDevice(last) => last.elapsed() < REPORT,
        };
        let has_waiter =
            waiters.values().any(|waiter| waits(waiter) && !matches!(waiter, Waiter::OnDevice(_) | Waiter::Idle));
        let waiting: Vec<_> = waiters.iter().filter(|(_, waiter)| waits(waiter)).map(|(&id, _)| id).collect();
        drop(waiters);
        let Ok(threads) = fs::read_dir("/proc/self/task") else { return Host::Busy };
        let mut threads = threads.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let is_stuck = |thread| waiting.contains(&thread) || sleeps_for_good(thread) || is_worker(thread);
        if has_waiter && threads.all(is_stuck) { Host::Blocked } else { Host::Busy }
    }
}

/// Its queue's thread speaks for it. Workers come and go, so one that is gone counts too.
fn is_worker(thread: i32) -> bool {
    fs::read_to_string(format!("/proc/self/task/{thread}/comm")).map_or(true, |name| name.trim() == "wavetrap-worker")
}

/// If the thread is in a futex call: whether that has a timeout, which is its fourth argument.
fn futex_has_timeout(thread: i32) -> Option<bool> {
    let call = fs::read_to_string(format!("/proc/self/task/{thread}/syscall")).unwrap_or_default();
    let words: Vec<_> = call.split(' ').collect();
    (words[0].parse() == Ok(libc::SYS_futex)).then(|| words.get(4) != Some(&"0x0"))
}

fn sleeps_for_good(thread: i32) -> bool {
    futex_has_timeout(thread) == Some(false)
}

pub fn sleeps_until_woken(thread: i32) -> bool {
    futex_has_timeout(thread).is_some()
}
