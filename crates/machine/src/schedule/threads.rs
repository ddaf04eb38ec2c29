//! Threads that are kept from one dispatch to the next, since starting one costs as much as a short dispatch.
//!
//! A task never queues: it gets an idle thread or a new one. So a dispatch that waits for another cannot hold up that
//! one's workers.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Sender, channel};

use parking_lot::Mutex;

use super::placement::ParentCpu;

type Task = Box<dyn FnOnce() + Send>;

struct Thread {
    tasks: Sender<Task>,
    /// A forked child has none of its parent's threads.
    process: u32,
}

static IDLE: Mutex<Vec<Thread>> = Mutex::new(Vec::new());

impl Thread {
    /// `None` if the system allows no more.
    fn take() -> Option<Thread> {
        let process = std::process::id();
        IDLE.lock().pop_if(|idle| idle.process == process).or_else(|| {
            let (tasks, received) = channel::<Task>();
            let work = move || received.into_iter().for_each(|task| task());
            std::thread::Builder::new().name("wavetrap-worker".into()).spawn(work).ok()?;
            Some(Thread { tasks, process })
        })
    }
}

/// Leaves `work` undone if it gets no thread. The thread is a worker's afterwards.
pub fn in_background(work: fn()) {
    let Some(thread) = Thread::take() else { return };
    let parent = ParentCpu::here();
    _ = thread.tasks.clone().send(Box::new(move || {
        parent.leave();
        work();
        IDLE.lock().push(thread);
    }));
    std::thread::yield_now();
}

/// Calls `work` for the first item on this thread, and for each other on one of its own. An item that gets no thread is
/// left out. Gives the first item's result last.
pub(super) fn in_parallel<T: Send, R: Send>(items: &mut [T], work: impl Fn(&mut T) -> R + Sync) -> Vec<R> {
    let Some((own, others)) = items.split_first_mut() else { return Vec::new() };
    let guarded = |item: &mut T| catch_unwind(AssertUnwindSafe(|| work(item)));
    let guarded = &guarded;
    let parent = ParentCpu::here();
    let (sender, results) = channel();
    let mut threads = Vec::new();
    for (item, thread) in others.iter_mut().zip(std::iter::from_fn(Thread::take)) {
        let sender = sender.clone();
        let task: Box<dyn FnOnce() + Send> = Box::new(move || {
            parent.leave();
            _ = sender.send(guarded(item));
        });
        // SAFETY: this function goes on only once every task has dropped its sender, which is the last thing it does.
        _ = thread.tasks.send(unsafe { std::mem::transmute::<Box<dyn FnOnce() + Send + '_>, Task>(task) });
        threads.push(thread);
    }
    drop(sender);
    std::thread::yield_now();
    let own = guarded(own);
    let results: Vec<_> = results.into_iter().chain([own]).collect();
    IDLE.lock().append(&mut threads);
    results.into_iter().map(|result| result.unwrap_or_else(|panic| resume_unwind(panic))).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn all_items_run_at_once_also_from_several_callers() {
        let all_there = Barrier::new(6);
        let call = || {
            in_parallel(&mut [1, 2, 3], |item| {
                all_there.wait();
                *item
            })
        };
        for _ in 0..3 {
            let results =
                std::thread::scope(|scope| [scope.spawn(call), scope.spawn(call)].map(|it| it.join().unwrap()));
            assert!(results.iter().all(|results| results.iter().sum::<i32>() == 6 && results[2] == 1));
        }
    }
}
