//! Ties packets and copies to the program's call that has asked for them. Such a call is a *request*.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};

use wavetrap_model::Frame;
use wavetrap_system::{Check, HostTrace};

use super::unwritten_copies::UnwrittenCopies;
use super::{Runtime, activity, blocked, stacks};
use crate::locks::lock;

thread_local! {
    /// It has no destructor, since programs call HIP from those of their own threads.
    static CURRENT: Cell<Option<ManuallyDrop<Share>>> = const { Cell::new(None) };
}

pub struct Request {
    pub thread: i32,
    /// The thread has not gone back to the program's code.
    pub is_held: AtomicBool,
    shares: AtomicUsize,
    stack: OnceLock<HostTrace>,
    pub unwritten: Mutex<UnwrittenCopies>,
}

/// A part of a request that is not finished: the call itself, a packet or a copy.
pub struct Share(pub Arc<Request>);

impl Request {
    /// Gives the call's own share.
    pub fn begin(runtime: &Runtime, is_held: bool) -> Share {
        let request = Request {
            thread: blocked::this_thread(),
            is_held: is_held.into(),
            shares: 1.into(),
            stack: OnceLock::new(),
            unwritten: Mutex::default(),
        };
        if runtime.system.options.checks.has(Check::UninitCopies) {
            request.keep_stack();
        }
        Share(Arc::new(request))
    }

    /// During the call, on its thread.
    pub fn keep_stack(&self) {
        self.stack.get_or_init(stacks::capture);
    }

    pub fn frames(&self) -> Vec<Frame> {
        self.stack.get().map(|trace| trace()).unwrap_or_default()
    }

    pub fn is_finished(&self) -> bool {
        self.shares.load(SeqCst) == 0
    }
}

impl Share {
    /// Of the request that this thread is making.
    pub fn of_current() -> Option<Share> {
        let current = CURRENT.take();
        let share = current.as_deref().cloned();
        CURRENT.set(current);
        share
    }

    /// For a copy. One that no call of HIP has asked for is a request of its own, if a check needs that.
    pub fn for_copy(runtime: &Runtime) -> Option<Share> {
        let is_needed = runtime.system.options.checks.has(Check::UninitCopies);
        Share::of_current().or_else(|| is_needed.then(|| Request::begin(runtime, false)))
    }

    /// What the thread submits during `call` belongs to this request.
    pub fn during<T>(self, call: impl FnOnce() -> T) -> T {
        CURRENT.set(Some(ManuallyDrop::new(self)));
        let result = call();
        drop(CURRENT.take().map(ManuallyDrop::into_inner));
        result
    }
}

impl Clone for Share {
    fn clone(&self) -> Share {
        self.0.shares.fetch_add(1, SeqCst);
        Share(self.0.clone())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if self.0.shares.fetch_sub(1, SeqCst) == 1 {
            std::mem::take(&mut *lock(&self.0.unwritten)).report(|| self.0.frames());
            activity::notify();
        }
    }
}
