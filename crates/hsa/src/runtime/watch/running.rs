//! The dispatches and copies that run now. What they touch is known only at their end, so each may have set a flag.

use std::sync::{Arc, Mutex};

use wavetrap_system::{Stream, TaskId, Timeline};

use crate::locks::lock;

/// What each is ordered after.
static RUNNING: Mutex<Vec<Arc<Timeline>>> = Mutex::new(Vec::new());

/// Keep it until the watch has been told of the work's end.
pub struct Running(Arc<Timeline>);

impl Running {
    pub(super) fn on(stream: &Stream) -> Running {
        let after = Arc::new(stream.timeline().clone());
        lock(&RUNNING).push(after.clone());
        Running(after)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        lock(&RUNNING).retain(|other| !Arc::ptr_eq(other, &self.0));
    }
}

pub fn has_successor_of(task: TaskId) -> bool {
    lock(&RUNNING).iter().any(|after| after.includes(task))
}
