//! Whether the host could still end a kernel that polls memory.
//!
//! It cannot if some thread waits for a signal, and every other one sleeps until another wakes it. A thread that
//! computes, sleeps for a time or reads a file may yet write the flag, so then no deadlock is claimed. So may another
//! dispatch, unless it only polls too.

use std::collections::HashMap;

use std::sync::Mutex;
use std::time::{Duration, Instant};

use wavetrap_model::Related;

use super::threads::Thread;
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
    /// A queue's thread, when its dispatch was last known only to poll, and for what.
    OnDevice(Instant, Option<Box<Related>>),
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

    /// For a queue's thread, whose dispatch has ended.
    pub fn end_dispatch(&self) {
        lock(&self.0).remove(&this_thread());
    }

    /// As seen from a queue's thread, while its kernel is paused: the waits of the process's other dispatches, if nothing
    /// in the process can go on. `is_awaited_child` says whether a thread that waits for that process is stuck.
    pub fn other_waits(
        &self,
        is_waiting: bool,
        wait: Option<&Related>,
        is_awaited_child: impl Fn(u32) -> bool,
    ) -> Option<Vec<Related>> {
        let mut waiters = lock(&self.0);
        waiters.remove(&this_thread());
        if !is_waiting {
            return None;
        }
        let waits = |waiter: &&Waiter| match waiter {
            Waiter::ForGood | Waiter::Idle => true,
            Waiter::InSteps(last) => last.elapsed() < STEP,
            Waiter::OnDevice(last, _) => last.elapsed() < REPORT,
        };
        let wait_of =
            |waiter: &Waiter| if let Waiter::OnDevice(_, wait) = waiter { wait.as_deref().cloned() } else { None };
        let other_waits = waiters.values().filter(waits).filter_map(wait_of).collect();
        waiters.insert(this_thread(), Waiter::OnDevice(Instant::now(), wait.cloned().map(Box::new)));
        let has_waiter = waiters.values().filter(waits).any(|it| !matches!(it, Waiter::OnDevice(..) | Waiter::Idle));
        let waiting: Vec<_> = waiters.iter().filter(|(_, waiter)| waits(waiter)).map(|(&id, _)| id).collect();
        drop(waiters);
        let is_stuck = |thread: Thread| waiting.contains(&thread.id) || thread.is_stuck(&is_awaited_child);
        (has_waiter && Thread::all_of(std::process::id())?.all(is_stuck)).then_some(other_waits)
    }
}

pub fn sleeps_until_woken(id: i32) -> bool {
    Thread { process: std::process::id(), id }.futex_has_timeout().is_some()
}
