//! Gets HIP 5 to answer the prints of all its queues.
//!
//! Each queue's hostcall buffer has a signal, with which a wave wakes HIP's one listening thread. That thread then serves
//! all buffers, but in HIP 5.2 it waits only for the signal of the newest. So we pass the other queues' calls on.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use wavetrap_machine::Dispatch;
use wavetrap_system::printing::hostcall_ready_stack;

use super::{Condition, Runtime, Signal};
use crate::process::has_hip_5;

/// The handle of the signal that the listening thread waits for.
static AWAITED: AtomicU64 = AtomicU64::new(0);

/// No other thread of HIP waits for a signal to differ from a value.
pub fn note_wait(waits: &[(Signal, Condition)]) {
    if let [(signal, condition)] = waits
        && condition.is_inequality()
        && has_hip_5()
    {
        AWAITED.store(signal.handle(), SeqCst);
    }
}

/// The calls of one dispatch.
#[derive(Clone, Copy)]
pub struct Calls {
    runtime: &'static Runtime,
    ready_stack: u64,
}

impl Calls {
    /// `None` if they need no help.
    pub fn of(runtime: &'static Runtime, dispatch: &Dispatch) -> Option<Calls> {
        let ready_stack = has_hip_5().then(|| hostcall_ready_stack(&runtime.system.memory, dispatch))??;
        Some(Calls { runtime, ready_stack })
    }

    /// Wakes the listening thread if a packet awaits it.
    pub fn pass_on(self) {
        let mut top = [0; 8];
        self.runtime.system.memory.read(self.ready_stack, &mut top);
        if top != [0; 8]
            && let Ok(signal) = self.runtime.signals.get(AWAITED.load(SeqCst))
        {
            signal.change(|value| value.fetch_add(1, SeqCst));
        }
    }
}
