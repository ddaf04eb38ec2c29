//! What is ordered after what, for the race check.
//!
//! Each queue and each copy is a stream, and all of the host's threads are one. A signal carries the order from
//! whoever changes it to whoever reads it. An edge too many can hide a race; one too few would invent one.

mod unfinished;

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, Weak};

use wavetrap_system::{Rule, Stream, Timeline};

use super::{Runtime, Signal};
use crate::locks::lock;

/// Stands for all flags of `hipStreamWriteValue`, and is no signal's handle.
const STREAM_VALUES: u64 = 0;

/// HIP's kernels that set such flags, and that wait for them. A batch of such operations may do both.
const FLAG_WRITERS: [&str; 4] = [
    "__amd_rocclr_streamOpsWrite",
    "__amd_rocclr_streamOpsIncrement",
    "__amd_rocclr_streamOpsDecrement",
    "__amd_rocclr_batchMemOp",
];
const FLAG_READERS: [&str; 2] = ["__amd_rocclr_streamOpsWait", "__amd_rocclr_batchMemOp"];

pub fn waits_for_flag(kernel: &str) -> bool {
    FLAG_READERS.contains(&kernel)
}

#[derive(Default)]
pub struct Order {
    /// Locked before `signals`.
    pub host: Mutex<Stream>,
    signals: Mutex<HashMap<u64, Timeline>>,
    /// Covers every dispatch and copy that has begun.
    begun: Mutex<Timeline>,
    /// What the host had seen when it asked for the work that has not ended yet, oldest first. Locked after `host`.
    submitted: Mutex<VecDeque<Weak<Timeline>>>,
}

impl Order {
    /// Before the stream changes the signal.
    pub fn release(&self, stream: &Stream, signal: Signal) {
        let mut signals = lock(&self.signals);
        let timeline = signals.entry(signal.handle()).or_default();
        timeline.join(stream.timeline());
        // A signal is used again and again, and would gather an entry for every queue that there has been.
        if let Ok(runtime) = Runtime::existing() {
            runtime.system.trim(timeline);
        }
    }

    /// After the stream has read the signal.
    pub fn acquire(&self, stream: &mut Stream, signal: Signal) {
        if let Some(timeline) = lock(&self.signals).get(&signal.handle()) {
            stream.wait_for(timeline);
        }
    }

    /// Before a stream runs `kernel`. HIP's `hipStreamWriteValue` is a kernel that stores to a flag.
    pub fn begin(&self, stream: &Stream, kernel: &str) {
        if FLAG_WRITERS.contains(&kernel) {
            self.release_values(stream);
        }
    }

    /// Before a stream sets a flag.
    pub fn release_values(&self, stream: &Stream) {
        lock(&self.signals).entry(STREAM_VALUES).or_default().join(stream.timeline());
    }

    pub fn forget(&self, signal: u64) {
        lock(&self.signals).remove(&signal);
    }

    /// For work that the host asks for now. Keep it until that work has ended.
    pub fn host_timeline(&self) -> Arc<Timeline> {
        let host = lock(&self.host);
        let mut submitted = lock(&self.submitted);
        let newest = submitted.back().and_then(Weak::upgrade);
        newest.filter(|newest| **newest == *host.timeline()).unwrap_or_else(|| {
            let timeline = Arc::new(host.timeline().clone());
            while submitted.pop_back_if(|ended| ended.strong_count() == 0).is_some() {}
            submitted.push_back(Arc::downgrade(&timeline));
            timeline
        })
    }
}

impl Runtime {
    /// Whether reading the signal would order the host after more.
    pub(super) fn is_news_to_host(&self, signal: Signal) -> bool {
        let host = lock(&self.order.host);
        lock(&self.order.signals).get_mut(&signal.handle()).is_some_and(|work| !self.is_after(&host, work))
    }

    pub fn host_is_after(&self, work: &mut Timeline) -> bool {
        self.is_after(&lock(&self.order.host), work)
    }

    pub(super) fn is_after_all_work(&self, stream: &Stream) -> bool {
        self.is_after(stream, &mut lock(&self.order.begun))
    }

    fn is_after(&self, stream: &Stream, work: &mut Timeline) -> bool {
        // A stream's timeline loses the work that has been retired.
        self.system.trim(work);
        stream.timeline().covers(work)
    }

    /// The stream has begun a dispatch or a copy.
    pub(super) fn note_work(&self, stream: &Stream) {
        let begun = &mut lock(&self.order.begun);
        begun.join(stream.timeline());
        self.system.trim(begun);
    }

    /// Lets the checks forget the work that all unfinished and all future work is ordered after.
    pub fn retire_settled_work(&self) {
        let mut host = lock(&self.order.host);
        let mut submitted = lock(&self.order.submitted);
        while submitted.pop_front_if(|ended| ended.strong_count() == 0).is_some() {}
        let oldest = submitted.iter().find_map(Weak::upgrade).unwrap_or_else(|| Arc::new(host.timeline().clone()));
        self.system.retire(&oldest, &mut host);
    }

    /// After a stream has run `kernel`. `hipStreamWaitValue` is one that polls a flag, or a packet that does.
    pub fn end_kernel(&self, stream: &mut Stream, kernel: &str) {
        stream.end_dispatch();
        if waits_for_flag(kernel) {
            self.acquire_values(stream);
        }
    }

    /// After a stream has waited for a flag, which the host or any stream may have set.
    pub fn acquire_values(&self, stream: &mut Stream) {
        self.system.findings.excuses.count(Rule::StreamValue);
        stream.wait_for(lock(&self.order.host).timeline());
        lock(&self.order.signals).get(&STREAM_VALUES).inspect(|timeline| stream.wait_for(timeline));
    }
}
