//! What the host's threads do with signals and memory.

use std::sync::atomic::AtomicI64;
use std::time::{Duration, Instant};

use super::{Condition, Runtime, Signal, Span, sleepers};
use crate::lock;
use crate::status::Result;

/// In nanoseconds. Callers write several large numbers for "no timeout".
const LONGEST_TIMEOUT: u64 = 1 << 55;

impl Runtime {
    pub fn read_signal(&self, signal: Signal) -> i64 {
        let value = signal.load();
        self.order.acquire(&mut lock(&self.order.host), signal);
        value
    }

    pub fn change_signal<T>(&self, handle: u64, change: impl FnOnce(&AtomicI64) -> T) -> Result<T> {
        let signal = self.signals.get(handle)?;
        self.queues.note_ring(handle);
        self.order.release(&lock(&self.order.host), signal);
        let result = signal.change(change);
        // An exchange reads too.
        self.read_signal(signal);
        Ok(result)
    }

    pub fn destroy_signal(&self, handle: u64) -> Result {
        self.signals.destroy(handle).map(|()| self.order.forget(handle))
    }

    /// The first signal that meets its condition, and its value. `timeout` is in nanoseconds.
    pub fn wait_for_any(&self, waits: &[(Signal, Condition)], timeout: u64) -> Option<(usize, i64)> {
        super::hostcalls::note_wait(waits);
        let timeout = (timeout < LONGEST_TIMEOUT).then(|| Duration::from_nanos(timeout));
        let words: Vec<_> = waits.iter().map(|(signal, _)| signal.word()).collect();
        let check = |values: &[i64]| {
            let index = waits.iter().zip(values).position(|((_, condition), &value)| condition.holds(value))?;
            Some((index, values[index]))
        };
        let deadline = timeout.map(|timeout| Instant::now() + timeout);
        let (index, value) = self.waiters.record(timeout, || sleepers::wait(&words, deadline, check))?;
        self.read_signal(waits[index].0);
        Some((index, value))
    }

    pub fn copy_now(&self, to: Span, from: Span) {
        self.copy(&mut lock(&self.order.host), to, from);
    }
}
