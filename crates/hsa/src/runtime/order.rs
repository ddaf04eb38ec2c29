//! What is ordered after what, for the race check.
//!
//! Each queue and copy engine is a stream, and all of the host's threads are one. A signal carries the order from
//! whoever changes it to whoever reads it. An edge too many can hide a race; one too few would invent one.

use std::collections::HashMap;
use std::sync::Mutex;

use wavetrap_device::{Rule, Stream, Timeline};

use super::{Runtime, Signal};
use crate::lock;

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

    pub fn host_timeline(&self) -> Timeline {
        lock(&self.host).timeline().clone()
    }
}

impl Runtime {
    /// After a stream has run `kernel`. `hipStreamWaitValue` is one that polls a flag, or a packet that does.
    pub fn end_kernel(&self, stream: &mut Stream, kernel: &str) {
        if FLAG_READERS.contains(&kernel) {
            self.acquire_values(stream);
        }
    }

    /// After a stream has waited for a flag, which the host or any stream may have set.
    pub fn acquire_values(&self, stream: &mut Stream) {
        self.device.findings.excuses.count(Rule::StreamValue);
        stream.wait_for(&self.order.host_timeline());
        lock(&self.order.signals).get(&STREAM_VALUES).inspect(|timeline| stream.wait_for(timeline));
    }
}
