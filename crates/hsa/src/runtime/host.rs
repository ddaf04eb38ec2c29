//! What the host's threads do with signals and memory.

use std::cell::Cell;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use wavetrap_system::{Check, Stream, Timeline};

use super::requests::Share;
use super::signal::BUSY;
use super::{Condition, Position, Runtime, Signal, Span, queueing, reuse, wakeups, watch};
use crate::locks::lock;
use crate::status::Result;

/// In nanoseconds. Callers write several large numbers for "no timeout".
const LONGEST_TIMEOUT: u64 = 1 << 55;

/// A wait of up to this many nanoseconds is only a look.
const LONGEST_LOOK: u64 = 1_000_000;

thread_local! {
    /// How often finished work was hidden from this thread since it last set a signal or rang a doorbell.
    static LOOKS: Cell<u32> = const { Cell::new(0) };
}

impl Runtime {
    pub fn read_signal(&self, signal: Signal) -> i64 {
        let value = signal.load();
        self.learn_from(signal);
        value
    }

    fn learn_from(&self, signal: Signal) {
        if !self.is_news_to_host(signal) {
            return;
        } else if reuse::is_under_way() {
            // HIP may go on to set a flag with the processor, which the program then sees.
            let mut unasked = Stream::default();
            self.order.acquire(&mut unasked, signal);
            return watch::note_awaited(unasked.timeline());
        }
        let mut host = lock(&self.order.host);
        self.order.acquire(&mut host, signal);
        watch::note_awaited(host.timeline());
        drop(host);
        self.handlers.note_news();
    }

    /// A load that does not wait.
    pub fn look_at_signal(&self, signal: Signal) -> i64 {
        let value = signal.load();
        if !self.is_news_to_host(signal) {
            return value;
        } else if self.hides_end_of_work(value) {
            return BUSY;
        }
        self.learn_from(signal);
        value
    }

    /// `timeout` is in nanoseconds. Gives the signal's value.
    pub fn wait_for_signal(&self, signal: Signal, condition: Condition, timeout: u64) -> i64 {
        let value = signal.load();
        let may_bring_news = || value >= BUSY || self.is_news_to_host(signal);
        if timeout <= LONGEST_LOOK && !condition.holds(BUSY) && may_bring_news() && self.hides_end_of_work(value) {
            return BUSY;
        }
        self.wait_for_any(&[(signal, condition)], timeout).map_or_else(|| self.read_signal(signal), |(_, value)| value)
    }

    /// HIP looks at earlier work while it queues more, and leaves out the wait for what has already ended. That would
    /// order all the program's later work after it, by luck. So to such a look the work still seems to run, as it
    /// might on a card.
    fn hides_end_of_work(&self, value: i64) -> bool {
        /// More looks than this with no packet in between are a wait.
        const MOST_LOOKS: u32 = 16;
        // The signal of a callback starts one higher.
        let hides = (0..=BUSY + 1).contains(&value)
            && LOOKS.get() < MOST_LOOKS
            && self.system.options.checks.has(Check::Races)
            && queueing::is_under_way();
        LOOKS.set(LOOKS.get() + u32::from(hides));
        hides
    }

    pub fn store_signal(&self, handle: u64, value: i64) -> Result {
        LOOKS.set(0);
        self.note_ring(handle, value);
        self.change_signal(handle, |cell| cell.store(value, SeqCst))
    }

    /// A store that need wake nobody. It does all the same.
    pub fn store_signal_silently(&self, handle: u64, value: i64) -> Result {
        if self.system.options.checks.has(Check::Races) {
            reuse::note_caller();
        }
        self.store_signal(handle, value)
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
        self.destroy_shared_signal(handle)
            .unwrap_or_else(|| self.signals.destroy(handle))
            .map(|()| self.order.forget(handle))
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
        let wait = || self.blocked.record(timeout, || wakeups::wait(&words, deadline, check));
        let is_look = timeout.is_some_and(|timeout| timeout.as_nanos() <= LONGEST_LOOK.into());
        // The thread that answers a kernel's prints waits all the time, for a signal to differ from a value.
        let is_for_work =
            |&(signal, condition): &(Signal, Condition)| !condition.is_inequality() && !condition.holds(signal.load());
        let awaits_device = !is_look && waits.iter().all(is_for_work);
        let (index, value) = if awaits_device { self.handlers.while_awaiting_device(wait) } else { wait() }?;
        self.read_signal(waits[index].0);
        Some((index, value))
    }

    /// Waits until a queue has come that far, and orders nothing by it. Gives what the queue is ordered after by then.
    pub fn wait_unseen(&self, position: Position) -> Option<Timeline> {
        let (sender, receiver) = mpsc::channel();
        position.when_reached(move |stream| _ = sender.send(stream.timeline().clone()));
        self.handlers.while_awaiting_device(|| self.blocked.record(None, || receiver.recv().ok()))
    }

    pub fn copy_now(&self, to: Span, from: Span) {
        let share = Share::for_copy(self);
        self.copy(&mut lock(&self.order.host), to, from, share.as_ref());
        self.retire_settled_work();
    }
}
