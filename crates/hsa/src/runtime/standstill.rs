//! Whether any GPU or process can still end a kernel's wait, and if none can, who waits for what.

use wavetrap_model::Related;
use wavetrap_system::{Host, Others};

use super::Runtime;
use super::threads::{Thread, has_ended};
use crate::gpus::Gpu;

impl Runtime {
    /// For the thread of a queue on `gpu`, whose dispatch has paused. `None` if help may come. The lowest GPU or
    /// process that waits is to report the deadlock, so that it is the same one on every run.
    pub(super) fn standstill(&self, gpu: Gpu, is_waiting: bool, wait: Option<&Related>) -> Option<(Host, Others)> {
        let sharers = if is_waiting && self.sharers.has_joined() { self.sharers.others() } else { Some(Vec::new()) };
        let is_sharer = |process| process == std::process::id() || sharers.iter().flatten().any(|&id| id == process);
        let mut others = Others { waits: self.blocked.other_waits(is_waiting, wait, is_sharer)?, notes: Vec::new() };
        let mut is_first = others.waits.iter().all(|other| other.device >= gpu.label());
        let mut has_all_words = are_described(&others.waits);
        let has_other_gpu = others.waits.iter().any(|other| other.device != gpu.label());
        let mut waiting_along: Vec<_> = has_other_gpu.then(std::process::id).into_iter().collect();
        if self.sharers.has_joined() {
            self.sharers.tell(&others.waits.iter().chain(wait).cloned().collect::<Vec<_>>());
        }
        if self.has_unclaimed_export() {
            return None;
        }
        for &process in sharers.as_ref()? {
            let waits = self.sharers.waits_of(process);
            if has_ended(process) {
                others.notes.push(format!("process {process}, which shared memory, has ended"));
            } else if !waits.is_empty() {
                waiting_along.push(process);
                has_all_words &= are_described(&waits);
                is_first &= waits.iter().all(|other| (other.device, process) > (gpu.label(), std::process::id()));
                let of_process =
                    |wait: Related| Related { message: format!("in process {process}, {}", wait.message), ..wait };
                others.waits.extend(waits.into_iter().map(of_process));
            } else if Thread::all_of(process)?.all(|thread| thread.is_stuck(is_sharer)) {
                others.notes.push(format!("process {process}, which shares memory, runs no kernel and waits too"));
            } else {
                return None;
            }
        }
        others.waits.sort_by_key(|other| other.device);
        let is_idle = |other: &Gpu| *other != gpu && others.waits.iter().all(|wait| wait.device != other.label());
        let idle: Vec<_> = Gpu::installed().filter(is_idle).map(|idle| idle.0.to_string()).collect();
        match &idle[..] {
            [] => {}
            [one] => others.notes.push(format!("GPU {one} runs no kernel, and the host starts none while it waits")),
            _ => others
                .notes
                .push(format!("GPUs {} run no kernel, and the host starts none while it waits", idle.join(", "))),
        }
        if !is_first || !has_all_words {
            return Some((Host::BlockedBehind, others));
        }
        self.sharers.note_waiting_along(waiting_along);
        Some((Host::Blocked, others))
    }
}

/// A dispatch puts its wait into words only once it has seen the standstill too.
fn are_described(waits: &[Related]) -> bool {
    waits.iter().all(|wait| !wait.message.is_empty())
}
