//! Gets a new worker off its parent's CPU.
//!
//! Linux may queue a new thread behind its busy parent while other CPUs idle, and move it only milliseconds later.
//! That is much of a short dispatch. So the parent yields, and a worker that finds itself on the same CPU moves.

#[derive(Clone, Copy)]
pub(super) struct ParentCpu(Option<usize>);

fn current_cpu() -> Option<usize> {
    // SAFETY: the call takes no arguments.
    usize::try_from(unsafe { libc::sched_getcpu() }).ok().filter(|&cpu| cpu < libc::CPU_SETSIZE as usize)
}

impl ParentCpu {
    pub fn here() -> ParentCpu {
        ParentCpu(current_cpu())
    }

    /// The thread may use the same CPUs afterwards as before. If it has only this one, nothing happens.
    pub fn leave(self) {
        let Some(cpu) = self.0.filter(|&cpu| current_cpu() == Some(cpu)) else { return };
        // SAFETY: a set is plain bits, each call gets its true size, and `cpu` lies inside it.
        unsafe {
            let mut allowed: libc::cpu_set_t = std::mem::zeroed();
            if libc::sched_getaffinity(0, size_of_val(&allowed), &mut allowed) == 0 {
                let mut others = allowed;
                libc::CPU_CLR(cpu, &mut others);
                libc::sched_setaffinity(0, size_of_val(&others), &others);
                libc::sched_setaffinity(0, size_of_val(&allowed), &allowed);
            }
        }
    }
}
