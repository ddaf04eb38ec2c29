//! Gets a new worker off its parent's CPU.
//!
//! Linux may queue a new thread behind its busy parent while other CPUs idle, and move it only milliseconds later.
//! That is much of a short dispatch. So the parent yields, and a worker that finds itself on the same CPU moves.

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

#[derive(Clone, Copy)]
pub(super) struct ParentCpu(usize);

impl ParentCpu {
    pub fn here() -> ParentCpu {
        ParentCpu(sched_getcpu())
    }

    /// The thread may use the same CPUs afterwards as before. If it has only this one, nothing happens.
    pub fn leave(self) {
        if self.0 == sched_getcpu()
            && self.0 < CpuSet::MAX_CPU
            && let Ok(allowed) = sched_getaffinity(None)
        {
            let mut others = allowed;
            others.unset(self.0);
            _ = sched_setaffinity(None, &others);
            _ = sched_setaffinity(None, &allowed);
        }
    }
}
