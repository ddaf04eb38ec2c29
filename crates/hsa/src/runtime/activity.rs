//! Whether the device can get on without the host.
//!
//! Each thread that serves a queue or a copy engine is an *actor*. One that waits is *stalled*, and leaves a test for
//! whether its wait is over. Only an actor that is not stalled changes what these tests look at, apart from the host. So
//! if all are stalled and no test passes, the device is at rest, however slowly its threads are being woken.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, PoisonError};

use crate::locks::lock;

type CanGoOn = Box<dyn Fn() -> bool + Send>;

/// By id, with the test of each that is stalled.
static ACTORS: Mutex<BTreeMap<u64, Option<CanGoOn>>> = Mutex::new(BTreeMap::new());
static CHANGED: Condvar = Condvar::new();

pub struct Actor(u64);

impl Actor {
    pub fn new() -> Actor {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let actor = Actor(COUNT.fetch_add(1, Relaxed));
        actor.resume();
        actor
    }

    pub fn stall(&self, can_go_on: impl Fn() -> bool + Send + 'static) {
        lock(&ACTORS).insert(self.0, Some(Box::new(can_go_on)));
        CHANGED.notify_all();
    }

    pub fn resume(&self) {
        lock(&ACTORS).insert(self.0, None);
    }

    pub fn wait<T>(&self, can_go_on: impl Fn() -> bool + Send + 'static, wait: impl FnOnce() -> T) -> T {
        if can_go_on() {
            return wait();
        }
        self.stall(can_go_on);
        let result = wait();
        self.resume();
        result
    }
}

impl Drop for Actor {
    fn drop(&mut self) {
        lock(&ACTORS).remove(&self.0);
        CHANGED.notify_all();
    }
}

/// Returns once `is_done` holds, or the device is at rest. Whoever makes it hold calls [`notify`].
pub fn wait_until(is_done: impl Fn() -> bool) {
    let is_active = |test: &Option<CanGoOn>| test.as_ref().is_none_or(|can_go_on| can_go_on());
    let actors = CHANGED.wait_while(lock(&ACTORS), |actors| !is_done() && actors.values().any(is_active));
    drop(actors.unwrap_or_else(PoisonError::into_inner));
}

pub fn notify() {
    drop(lock(&ACTORS));
    CHANGED.notify_all();
}
