//! What is ordered after what, for the race check.
//!
//! Each queue and copy engine is a stream, and all of the host's threads are one. A signal carries the order from
//! whoever changes it to whoever reads it. An edge too many can hide a race; one too few would invent one.

use std::collections::HashMap;
use std::sync::Mutex;

use wavetrap_device::{Stream, Timeline};

use super::Signal;
use crate::lock;

#[derive(Default)]
pub struct Order {
    /// Locked before `signals`.
    pub host: Mutex<Stream>,
    signals: Mutex<HashMap<u64, Timeline>>,
}

impl Order {
    /// Before the stream changes the signal.
    pub fn release(&self, stream: &Stream, signal: Signal) {
        lock(&self.signals).entry(signal.handle()).or_default().join(stream.timeline());
    }

    /// After the stream has read the signal.
    pub fn acquire(&self, stream: &mut Stream, signal: Signal) {
        if let Some(timeline) = lock(&self.signals).get(&signal.handle()) {
            stream.wait_for(timeline);
        }
    }

    pub fn forget(&self, signal: u64) {
        lock(&self.signals).remove(&signal);
    }

    pub fn host_timeline(&self) -> Timeline {
        lock(&self.host).timeline().clone()
    }
}
