//! Calls the program's functions when signals meet conditions, one at a time and in the order of their arrival.

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};

use super::{Condition, Signal, sleepers, spawn};
use crate::lock;
use crate::status::Result;

pub struct Handler {
    /// `None` to be called at once.
    pub trigger: Option<(Signal, Condition)>,
    /// Gets the signal's value, and says whether it wants to be called again.
    pub action: Box<dyn FnMut(i64) -> bool + Send>,
}

#[derive(Default)]
pub struct Handlers {
    arrivals: Mutex<Vec<Handler>>,
    bell: AtomicI64,
    thread: OnceLock<Result>,
}

impl Handlers {
    pub fn add(&'static self, handler: Handler) -> Result {
        (*self.thread.get_or_init(|| spawn("events", || self.serve()).map(drop)))?;
        lock(&self.arrivals).push(handler);
        sleepers::ring(&self.bell);
        Ok(())
    }

    fn serve(&'static self) {
        let mut handlers = Vec::new();
        loop {
            let rings = self.bell.load(SeqCst);
            handlers.append(&mut lock(&self.arrivals));
            handlers.retain_mut(|Handler { trigger, action }| match *trigger {
                None => action(0),
                Some((signal, _)) if !signal.is_alive() => false,
                Some((signal, condition)) => {
                    let value = signal.load();
                    !condition.holds(value) || action(value)
                }
            });
            let triggers: Vec<_> = handlers.iter().filter_map(|handler| handler.trigger).collect();
            let words = triggers.iter().map(|(signal, _)| signal.word()).chain([(&self.bell).into()]);
            sleepers::wait(&words.collect::<Vec<_>>(), None, |values| {
                let is_due = triggers.iter().zip(values).any(|((_, condition), &value)| condition.holds(value));
                (is_due || values.last() != Some(&rings)).then_some(())
            });
        }
    }
}
