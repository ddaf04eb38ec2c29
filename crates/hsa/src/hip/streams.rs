//! Finds the end of a stream's work so far, and destroys streams without ordering anything.
//!
//! `hipStreamDestroy` need not wait for the stream's work, but HIP does, and all later work would then be ordered after
//! it. So a stream that the program has not waited for is *kept* until it has. The call still returns only when the work
//! has ended, since the host may read its results. HIP is not told of that.

use std::collections::VecDeque;
use std::sync::Mutex;

use wavetrap_system::{Check, Timeline};

use super::real::{self, Handle, HipStatus, INVALID_HANDLE, SUCCESS};
use crate::locks::lock;
use crate::runtime::{Position, Runtime, queueing, watch};

/// Each has a queue, and so a thread.
const MOST_KEPT: usize = 256;
/// This and lower handles name the null stream and the thread's own.
const LAST_BUILT_IN: Handle = 2;

/// Each with all that its work is ordered after, oldest first.
static KEPT: Mutex<VecDeque<(Handle, Timeline)>> = Mutex::new(VecDeque::new());

/// Whether the stream is valid, and runs its work rather than capturing it into a graph.
pub fn is_running(stream: Handle) -> bool {
    let mut capture_status = 0;
    real::hipStreamIsCapturing(stream, &mut capture_status) == SUCCESS && capture_status == 0
}

/// The place in a queue that comes after all of the stream's work so far. `None` if HIP makes no packet for an event
/// on the calling thread, as with `AMD_DIRECT_DISPATCH=0`.
pub fn end_of(runtime: &Runtime, stream: Handle) -> Option<Position> {
    let mut event = 0;
    real::check(real::hipEventCreate(&mut event)).ok()?;
    queueing::during(|| {
        let position = runtime.position_after(|| _ = real::hipEventRecord(event, stream));
        real::hipEventDestroy(event);
        position
    })
}

pub fn destroy(stream: Handle) -> HipStatus {
    let runtime = Runtime::existing().ok().filter(|runtime| runtime.system.options.checks.has(Check::Races));
    let Some(runtime) = runtime.filter(|_| stream > LAST_BUILT_IN) else { return real::hipStreamDestroy(stream) };
    if lock(&KEPT).iter().any(|&(kept, _)| kept == stream) {
        return INVALID_HANDLE;
    }
    let end = is_running(stream).then(|| end_of(runtime, stream)).flatten();
    let Some(mut work) = end.and_then(|end| runtime.wait_unseen(end)) else { return real::hipStreamDestroy(stream) };
    watch::note_awaited(&work);
    let is_awaited = runtime.host_is_after(&mut work);
    let mut kept = lock(&KEPT);
    let mut due = Vec::new();
    kept.retain_mut(|(older, work)| {
        let is_due = runtime.host_is_after(work);
        due.extend(is_due.then_some(*older));
        !is_due
    });
    if !is_awaited {
        kept.push_back((stream, work));
    }
    if kept.len() > MOST_KEPT {
        due.extend(kept.pop_front().map(|(oldest, _)| oldest));
    }
    drop(kept);
    due.into_iter().for_each(|older| _ = real::hipStreamDestroy(older));
    if is_awaited { real::hipStreamDestroy(stream) } else { SUCCESS }
}

/// Before a reset, which would leave their handles stale.
pub fn destroy_all_kept() {
    if Runtime::existing().is_ok() {
        let kept = std::mem::take(&mut *lock(&KEPT));
        kept.into_iter().for_each(|(stream, _)| _ = real::hipStreamDestroy(stream));
    }
}
