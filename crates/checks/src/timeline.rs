//! Order between whole dispatches and copies, as vector clocks.
//!
//! Each of those is a *task*, and one count numbers all tasks as they begin.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// For each stream, the number of its last task that something is ordered after.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Timeline(BTreeMap<u64, u64>);

impl Timeline {
    pub fn join(&mut self, other: &Timeline) {
        for (&stream, &number) in &other.0 {
            let own = self.0.entry(stream).or_default();
            *own = number.max(*own);
        }
    }

    /// Whether joining `other` would change nothing.
    pub fn covers(&self, other: &Timeline) -> bool {
        other.0.iter().all(|(&stream, &number)| self.last_of(stream) >= number)
    }

    /// 0 if it is ordered after none of that stream's tasks.
    pub(crate) fn last_of(&self, stream: u64) -> u64 {
        self.0.get(&stream).copied().unwrap_or(0)
    }

    pub(crate) fn retain(&mut self, is_needed: impl Fn(u64, u64) -> bool) {
        self.0.retain(|&stream, &mut number| is_needed(stream, number));
    }
}

/// Something that does its tasks in order: a queue, a copy engine, or the host.
#[derive(Debug)]
pub struct Stream {
    pub(crate) id: u64,
    pub(crate) timeline: Timeline,
}

impl Default for Stream {
    fn default() -> Stream {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Stream { id: COUNT.fetch_add(1, Relaxed), timeline: Timeline::default() }
    }
}

impl Stream {
    /// Its own tasks, and all that it has waited for.
    pub fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    pub fn wait_for(&mut self, timeline: &Timeline) {
        self.timeline.join(timeline);
    }

    pub(crate) fn add_task(&mut self, number: u64) {
        self.timeline.0.insert(self.id, number);
    }
}
