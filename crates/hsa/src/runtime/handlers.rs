//! Calls the program's functions when signals meet conditions, one at a time and in the order of their arrival.
//!
//! HIP asks for such a call after each event, to learn that the work before it has ended. From then on it leaves out
//! the waits for that work, so all later work would be ordered after it, by luck. To keep the order that the program
//! asked for, such a call is *put off* until the program has waited for the work itself, or waits for anything.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use wavetrap_system::Check;

use super::{Condition, Runtime, Signal, sleepers, spawn, stacks, waiters};
use crate::lock;
use crate::status::Result;

/// How often a call that is put off is looked at again.
const LOOK_INTERVAL: Duration = Duration::from_millis(2);
/// A program may depend on such a call in a way that cannot be seen. So it is put off for a limited time, which
/// halves whenever it runs out.
const FIRST_PATIENCE: Duration = Duration::from_secs(1);
const LEAST_PATIENCE: Duration = Duration::from_millis(30);
/// Each look takes time for all of them.
const MOST_PUT_OFF: usize = 256;

pub struct Handler {
    /// `None` to be called at once.
    pub trigger: Option<(Signal, Condition)>,
    /// Gets the signal's value, and says whether it wants to be called again.
    pub action: Box<dyn FnMut(i64) -> bool + Send>,
}

struct Entry {
    handler: Handler,
    /// The thread that was queueing work in HIP when it asked for the call, if that may be put off.
    queued_by: Option<i32>,
}

#[derive(Default)]
pub struct Handlers {
    arrivals: Mutex<Vec<Entry>>,
    bell: AtomicI64,
    is_putting_off: AtomicBool,
    thread: OnceLock<Result>,
}

impl Handlers {
    /// The host has learnt of more finished work.
    pub(super) fn look_again(&self) {
        if self.is_putting_off.load(SeqCst) {
            sleepers::ring(&self.bell);
        }
    }
}

impl Entry {
    fn is_due(&self) -> bool {
        self.handler.trigger.is_none_or(|(signal, condition)| !signal.is_alive() || condition.holds(signal.load()))
    }

    /// Gives whether it wants to be called again.
    fn call(&mut self) -> bool {
        match self.handler.trigger {
            None => (self.handler.action)(0),
            Some((signal, _)) if !signal.is_alive() => false,
            Some((signal, condition)) => {
                let value = signal.load();
                !condition.holds(value) || (self.handler.action)(value)
            }
        }
    }
}

struct Patience {
    limit: Duration,
    /// Since when calls have been put off, and since when the thread that asked for one has been asleep.
    since: Option<Instant>,
    asleep_since: Option<Instant>,
}

impl Patience {
    fn has_run_out(&mut self, thread: i32) -> bool {
        let now = Instant::now();
        let is_too_long = now - *self.since.get_or_insert(now) >= self.limit;
        if is_too_long {
            self.limit = (self.limit / 2).max(LEAST_PATIENCE);
        }
        // A thread also sleeps for a moment at a lock.
        self.asleep_since = waiters::sleeps_until_woken(thread).then(|| self.asleep_since.unwrap_or(now));
        is_too_long || self.asleep_since.is_some_and(|since| now - since >= 2 * LOOK_INTERVAL)
    }
}

impl Runtime {
    pub fn add_handler(&'static self, handler: Handler) -> Result {
        let handlers = &self.handlers;
        (*handlers.thread.get_or_init(|| spawn("events", || self.serve_handlers()).map(drop)))?;
        let may_put_off = self.device.options.checks.has(Check::Races) && stacks::is_queueing_in_hip();
        lock(&handlers.arrivals).push(Entry { handler, queued_by: may_put_off.then(waiters::this_thread) });
        sleepers::ring(&handlers.bell);
        Ok(())
    }

    /// The thread on whose account a call that is due may be put off.
    fn puts_off(&self, entry: &Entry) -> Option<i32> {
        let (signal, _) = entry.handler.trigger?;
        entry.queued_by.filter(|_| signal.is_alive() && self.order.is_news(&lock(&self.order.host), signal))
    }

    fn serve_handlers(&'static self) {
        let handlers = &self.handlers;
        let mut entries: Vec<Entry> = Vec::new();
        let mut patience = Patience { limit: FIRST_PATIENCE, since: None, asleep_since: None };
        loop {
            let rings = handlers.bell.load(SeqCst);
            entries.append(&mut lock(&handlers.arrivals));
            let due: Vec<bool> = entries.iter().map(Entry::is_due).collect();
            let put_off: Vec<_> = entries
                .iter()
                .zip(&due)
                .map(|(entry, &is_due)| is_due.then(|| self.puts_off(entry)).flatten())
                .collect();
            // The program's own callback may count on the calls before it.
            let has_callback = entries.iter().zip(&due).any(|(entry, &is_due)| is_due && entry.queued_by.is_none());
            let has_room = put_off.iter().flatten().count() <= MOST_PUT_OFF;
            let first_put_off = put_off.iter().flatten().next();
            let is_putting_off =
                first_put_off.is_some_and(|&thread| has_room && !has_callback && !patience.has_run_out(thread));
            handlers.is_putting_off.store(is_putting_off, SeqCst);
            if !is_putting_off {
                patience.since = None;
                patience.asleep_since = None;
            }
            let mut states = due.iter().zip(&put_off);
            let mut triggers = Vec::new();
            entries.retain_mut(|entry| {
                let Some((&is_due, put_off)) = states.next() else { return true };
                if put_off.is_some() && is_putting_off {
                    return true;
                }
                let stays = !is_due || entry.call();
                triggers.extend(entry.handler.trigger.filter(|_| stays));
                stays
            });
            let words = triggers.iter().map(|(signal, _)| signal.word()).chain([(&handlers.bell).into()]);
            let deadline = is_putting_off.then(|| Instant::now() + LOOK_INTERVAL);
            sleepers::wait(&words.collect::<Vec<_>>(), deadline, |values| {
                let is_due = triggers.iter().zip(values).any(|((_, condition), &value)| condition.holds(value));
                (is_due || values.last() != Some(&rings)).then_some(())
            });
        }
    }
}
