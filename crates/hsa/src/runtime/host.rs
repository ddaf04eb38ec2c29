//! What the host's threads do with signals and memory.

use std::sync::atomic::AtomicI64;
use std::time::{Duration, Instant};

use super::{Condition, Runtime, Signal, Span, sleepers};
use crate::status::Result;

/// In nanoseconds. Callers write several large numbers for "no timeout".
const LONGEST_TIMEOUT: u64 = 1 << 55;

impl Runtime {
    pub fn read_signal(&self, signal: Signal) -> i64 {
        signal.load()
    }

    pub fn change_signal<T>(&self, handle: u64, change: impl FnOnce(&AtomicI64) -> T) -> Result<T> {
        Ok(self.signals.get(handle)?.change(change))
    }

    /// The first signal that meets its condition, and its value. `timeout` is in nanoseconds.
    pub fn wait_for_any(&self, waits: &[(Signal, Condition)], timeout: u64) -> Option<(usize, i64)> {
        let deadline = (timeout < LONGEST_TIMEOUT).then(|| Instant::now() + Duration::from_nanos(timeout));
        let words: Vec<_> = waits.iter().map(|(signal, _)| signal.word()).collect();
        sleepers::wait(&words, deadline, |values| {
            let index = waits.iter().zip(values).position(|((_, condition), &value)| condition.holds(value))?;
            Some((index, values[index]))
        })
    }

    pub fn copy_now(&self, to: Span, from: Span) {
        self.copy(to, from);
    }
}
