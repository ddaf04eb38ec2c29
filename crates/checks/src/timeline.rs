//! Order between whole dispatches and copies, as vector clocks.
//!
//! Each of those is a *task*, and one count numbers all tasks as they begin.
//!
//! A copy that an engine makes belongs to no stream, and is ordered only by what it waits for. With an entry for each,
//! timelines would grow without end. So copies that are each ordered after the last form a *chain*, which has one entry.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::flag_classes::Seen;
use crate::traffic::Traffic;

/// Streams have the ids below this one.
const FIRST_CHAIN: u64 = 1 << 63;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskId {
    pub stream: u64,
    number: u64,
}

/// What something is ordered after.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Timeline {
    /// For each stream, the number of its last such task.
    tasks: BTreeMap<u64, u64>,
    /// What those tasks have acquired from other GPUs. That orders it after parts of further tasks.
    pub(crate) releases: Seen,
}

impl Timeline {
    pub fn join(&mut self, other: &Timeline) {
        for (&stream, &number) in &other.tasks {
            let own = self.tasks.entry(stream).or_default();
            *own = number.max(*own);
        }
        self.releases.join(&other.releases);
    }

    /// Whether joining `other` would add no task.
    pub fn covers(&self, other: &Timeline) -> bool {
        other.tasks.iter().all(|(&stream, &number)| self.last_of(stream) >= number)
    }

    /// A timeline forgets a task once that is retired.
    pub fn includes(&self, task: TaskId) -> bool {
        self.last_of(task.stream) >= task.number
    }

    /// 0 if it is ordered after none of that stream's tasks.
    pub(crate) fn last_of(&self, stream: u64) -> u64 {
        self.tasks.get(&stream).copied().unwrap_or(0)
    }

    /// Its entries for chains of copies.
    pub(crate) fn chains(&self) -> impl Iterator<Item = (u64, u64)> {
        self.tasks.range(FIRST_CHAIN..).map(|(&chain, &number)| (chain, number))
    }

    pub(crate) fn retain(&mut self, is_needed: impl Fn(u64, u64) -> bool) {
        self.tasks.retain(|&stream, &mut number| is_needed(stream, number));
    }
}

/// Something that does its tasks in order: a queue, the host, or the parts of one copy.
#[derive(Debug)]
pub struct Stream {
    pub(crate) id: u64,
    pub(crate) timeline: Timeline,
    /// Its next dispatch takes this, and fills it in.
    pub traffic: Option<Arc<Traffic>>,
    /// What its running dispatch has learnt from the flags of other GPUs.
    pub(crate) learnt: Option<Arc<Mutex<Timeline>>>,
}

impl Default for Stream {
    fn default() -> Stream {
        Stream { id: new_id(), timeline: Timeline::default(), traffic: None, learnt: None }
    }
}

fn new_id() -> u64 {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    COUNT.fetch_add(1, Relaxed)
}

impl Stream {
    /// For one copy of an engine. Each of its tasks takes the id of a chain as it begins.
    pub fn for_one_copy() -> Stream {
        Stream { id: FIRST_CHAIN, timeline: Timeline::default(), traffic: None, learnt: None }
    }

    pub(crate) fn is_for_one_copy(&self) -> bool {
        self.id >= FIRST_CHAIN
    }

    /// `None` starts a new chain.
    pub(crate) fn join_chain(&mut self, chain: Option<u64>) {
        self.id = chain.unwrap_or_else(|| FIRST_CHAIN + new_id());
    }

    /// Its own tasks, and all that it has waited for.
    pub fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    pub fn last_task(&self) -> TaskId {
        TaskId { stream: self.id, number: self.timeline.last_of(self.id) }
    }

    pub fn wait_for(&mut self, timeline: &Timeline) {
        self.timeline.join(timeline);
    }

    /// Its later tasks come after all that its dispatch has waited for.
    pub fn end_dispatch(&mut self) {
        if let Some(learnt) = self.learnt.take() {
            self.timeline.join(&learnt.lock());
        }
    }

    pub(crate) fn add_task(&mut self, number: u64) {
        self.timeline.tasks.insert(self.id, number);
    }
}
