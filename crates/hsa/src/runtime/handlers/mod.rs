//! Calls the program's functions when signals meet conditions, one at a time and in the order of their arrival.
//!
//! Such a call tells the host that some work has ended, and all later work is then ordered after that. If the program
//! has not asked to wait, this order is luck, and hides races. So two kinds of call are *put off*, as if the device were
//! slow, until the host has learnt of that work's end in another way:
//!
//! - HIP's *bookkeeping* after each event, after which it leaves out the waits for that event. It is also made when a
//!   thread waits for it inside HIP.
//! - A stream's *callback*. The program may wait for that in ways that cannot be seen, such as by polling a variable. So
//!   it is also made when a thread waits for the device, and after a short time.

pub mod hip_waits;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use wavetrap_system::Check;

use super::patience::Patience;
use super::signal::{BUSY, Condition, Signal};
use super::{Runtime, blocked, queueing, spawn, wakeups};
use crate::locks::lock;
use crate::status::Result;

/// How often a thread that has gone to sleep in HIP is looked at again.
const LOOK_INTERVAL: Duration = Duration::from_millis(2);
const CALLBACK_PATIENCE: Duration = Duration::from_millis(250);
/// The last resort against a hang, should HIP wait in a way that `hip_waits` does not know.
const BOOKKEEPING_PATIENCE: Duration = Duration::from_secs(30);
const LEAST_BOOKKEEPING_PATIENCE: Duration = Duration::from_millis(30);
/// Whenever the host learns something, all of them are looked at.
const MOST_PUT_OFF: usize = 4096;

pub struct Handler {
    /// `None` to be called at once.
    pub trigger: Option<(Signal, Condition)>,
    /// Gets the signal's value, and says whether it wants to be called again.
    pub action: Box<dyn FnMut(i64) -> bool + Send>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// It is never put off.
    Prompt,
    Bookkeeping,
    Callback,
}

struct Entry {
    handler: Handler,
    kind: Kind,
    /// The one that asked for it.
    thread: i32,
}

#[derive(Default)]
pub struct Handlers {
    arrivals: Mutex<Vec<Entry>>,
    bell: AtomicI64,
    is_putting_off: AtomicBool,
    /// Whether the host has learnt of more finished work since the calls that are put off were looked at.
    has_news: AtomicBool,
    /// How many threads wait for the device.
    awaiting_device: AtomicUsize,
    thread: OnceLock<Result>,
}

impl Handlers {
    fn look_again(&self) {
        if self.is_putting_off.load(SeqCst) {
            wakeups::ring(&self.bell);
        }
    }

    /// The host has learnt of more finished work.
    pub(super) fn note_news(&self) {
        self.has_news.store(true, SeqCst);
        self.look_again();
    }

    /// Runs a wait for work that may be held up by a callback.
    pub(super) fn while_awaiting_device<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.awaiting_device.fetch_add(1, SeqCst);
        self.look_again();
        let result = wait();
        self.awaiting_device.fetch_sub(1, SeqCst);
        result
    }
}

impl Entry {
    fn is_due(&self) -> bool {
        self.handler.trigger.is_none_or(|(signal, condition)| !signal.is_alive() || condition.holds(signal.load()))
    }

    fn live_signal(&self) -> Option<Signal> {
        self.handler.trigger.map(|(signal, _)| signal).filter(|signal| signal.is_alive())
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

impl Runtime {
    pub fn add_handler(&'static self, handler: Handler) -> Result {
        let handlers = &self.handlers;
        (*handlers.thread.get_or_init(|| spawn("events", move || Server::new(self).serve()).map(drop)))?;
        let may_put_off = self.system.options.checks.has(Check::Races) && queueing::is_under_way();
        let kind = match handler.trigger.filter(|_| may_put_off) {
            // The signal reaches 0, and lets the stream go on, only after the callback.
            Some((_, condition)) if condition.holds(BUSY) => Kind::Callback,
            Some(_) if hip_waits::can_be_seen() => Kind::Bookkeeping,
            // Where HIP's waits cannot be seen, its bookkeeping is like a callback.
            Some(_) => Kind::Callback,
            None => Kind::Prompt,
        };
        lock(&handlers.arrivals).push(Entry { handler, kind, thread: blocked::this_thread() });
        wakeups::ring(&handlers.bell);
        Ok(())
    }
}

/// The state of the thread that makes the calls.
struct Server {
    runtime: &'static Runtime,
    /// Their conditions did not hold at the last look.
    pending: Vec<Entry>,
    /// Each with the time since when, oldest first.
    put_off: VecDeque<(Entry, Instant)>,
    with_callbacks: Patience,
    with_bookkeeping: Patience,
}

impl Server {
    fn new(runtime: &'static Runtime) -> Server {
        Server {
            runtime,
            pending: Vec::new(),
            put_off: VecDeque::new(),
            with_callbacks: Patience::new(CALLBACK_PATIENCE, LOOK_INTERVAL),
            with_bookkeeping: Patience::new(BOOKKEEPING_PATIENCE, LEAST_BOOKKEEPING_PATIENCE),
        }
    }

    fn serve(mut self) {
        let handlers = &self.runtime.handlers;
        loop {
            let rings = handlers.bell.load(SeqCst);
            // From here on, whatever could end the putting off rings the bell.
            handlers.is_putting_off.store(true, SeqCst);
            self.pending.append(&mut lock(&handlers.arrivals));
            for entry in self.take_due() {
                if entry.kind != Kind::Prompt && self.would_bring_news(&entry) {
                    self.put_off.push_back((entry, Instant::now()));
                } else {
                    self.call_in_order(entry);
                }
            }
            self.call_those_without_news();
            self.call_awaited_callbacks();
            self.call_awaited_bookkeeping();
            handlers.is_putting_off.store(!self.put_off.is_empty(), SeqCst);
            if self.oldest_callback().is_some() {
                self.sleep(rings);
            } else {
                self.runtime.blocked.record_idle(|| self.sleep(rings));
            }
        }
    }

    fn take_due(&mut self) -> Vec<Entry> {
        // The newest is looked at first, so that none is found due without the earlier ones of its queue.
        let mut is_due: Vec<bool> = self.pending.iter().rev().map(Entry::is_due).collect();
        self.pending.extract_if(.., |_| is_due.pop() == Some(true)).collect()
    }

    fn would_bring_news(&self, entry: &Entry) -> bool {
        entry.live_signal().is_some_and(|signal| self.runtime.is_news_to_host(signal))
    }

    fn call(&mut self, mut entry: Entry) {
        let stays = entry.call();
        // A thread that spun until now may have waited for this very call.
        hip_waits::forget_spinning();
        self.pending.extend(stays.then_some(entry));
    }

    /// A call may count on those for the work before its own.
    fn call_in_order(&mut self, entry: Entry) {
        entry.live_signal().inspect(|&signal| _ = self.runtime.read_signal(signal));
        self.call_those_without_news();
        self.call(entry);
    }

    fn call_those_without_news(&mut self) {
        if self.runtime.handlers.has_news.swap(false, SeqCst) {
            for (entry, since) in std::mem::take(&mut self.put_off) {
                if self.would_bring_news(&entry) {
                    self.put_off.push_back((entry, since));
                } else {
                    self.call(entry);
                }
            }
        }
    }

    fn oldest_callback(&self) -> Option<(usize, Instant)> {
        let index = self.put_off.iter().position(|(entry, _)| entry.kind == Kind::Callback)?;
        Some((index, self.put_off[index].1))
    }

    fn call_awaited_callbacks(&mut self) {
        while let Some((index, since)) = self.oldest_callback() {
            let is_awaited = self.runtime.handlers.awaiting_device.load(SeqCst) > 0;
            if !is_awaited && !self.with_callbacks.has_run_out(since, Instant::now()) {
                return;
            }
            self.put_off.remove(index).into_iter().for_each(|(entry, _)| self.call_in_order(entry));
        }
    }

    fn call_awaited_bookkeeping(&mut self) {
        let Some(&(_, since)) = self.put_off.front() else { return };
        let waiting = hip_waits::take_waiting_threads();
        // A thread that has just asked for a call of its own waits for that, and it may be behind a callback.
        self.pending.append(&mut lock(&self.runtime.handlers.arrivals));
        let waits_for_own = |thread: &i32| {
            self.pending.iter().rfind(|entry| entry.thread == *thread).is_some_and(|entry| entry.kind == Kind::Prompt)
        };
        let is_awaited = !waiting.iter().all(waits_for_own);
        let calls_all = is_awaited || self.with_bookkeeping.has_run_out(since, Instant::now());
        let kept = if calls_all { 0 } else { MOST_PUT_OFF };
        while self.put_off.len() > kept {
            self.put_off.pop_front().into_iter().for_each(|(entry, _)| self.call(entry));
        }
        while let Some((index, _)) = self.oldest_callback().filter(|_| !waiting.is_empty()) {
            self.put_off.remove(index).into_iter().for_each(|(entry, _)| self.call_in_order(entry));
        }
    }

    /// `rings` is what the bell showed before the last look.
    fn sleep(&self, rings: i64) {
        let bell = &self.runtime.handlers.bell;
        let deadlines = [
            self.put_off.front().map(|&(_, since)| self.with_bookkeeping.deadline(since)),
            self.oldest_callback().map(|(_, since)| self.with_callbacks.deadline(since)),
            (!self.put_off.is_empty() && hip_waits::has_sleepers()).then(|| Instant::now() + LOOK_INTERVAL),
            self.pending.iter().any(|entry| entry.handler.trigger.is_none()).then(Instant::now),
        ];
        let triggers: Vec<_> = self.pending.iter().filter_map(|entry| entry.handler.trigger).collect();
        let words: Vec<_> = triggers.iter().map(|(signal, _)| signal.word()).chain([bell.into()]).collect();
        wakeups::wait(&words, deadlines.into_iter().flatten().min(), |values| {
            let is_due = triggers.iter().zip(values).any(|((_, condition), &value)| condition.holds(value));
            (is_due || values.last() != Some(&rings)).then_some(())
        });
    }
}
