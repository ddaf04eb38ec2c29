//! A rehearsal is a run on a system of its own, which shows no stops and saves nothing. Its buffers are its result.

use std::sync::Arc;

use wavetrap_machine::{Allocation, AllocationKind};
use wavetrap_model::Finding;
use wavetrap_system::{Console, Device, Options, Progress, StatisticsOptions};

/// What some rehearsals have shown, for the report of the run that follows.
pub struct Lesson {
    pub note: String,
    pub findings: Vec<Finding>,
}

/// Passes on progress, and no stops.
pub struct OnlyProgress<'a>(pub &'a mut dyn Console);

impl Console for OnlyProgress<'_> {
    fn progress(&mut self, progress: Progress) -> bool {
        self.0.progress(progress)
    }
}

pub fn new_device(options: &Options, seed: u64) -> Arc<Device> {
    Device::new(Options {
        seed: Some(seed),
        breakpoints: Vec::new(),
        stops_at_finding: false,
        capture: None,
        statistics: StatisticsOptions::default(),
        ..options.clone()
    })
}

/// The buffers of a prepared launch or replay, in an order that is the same each time.
pub fn buffers(device: &Device) -> Vec<Arc<Allocation>> {
    let mut buffers = device.system.memory.allocations();
    buffers.retain(|buffer| match (buffer.purpose.kind, buffer.purpose.name.as_deref()) {
        (AllocationKind::Device | AllocationKind::HostVisible, _) if buffer.purpose.argument.is_some() => true,
        (AllocationKind::Device, _) => buffer.is_lent() && !buffer.purpose.is_heap(),
        (AllocationKind::HostVisible, None) => buffer.is_lent(),
        _ => false,
    });
    buffers.sort_by_key(|buffer| buffer.id);
    buffers
}
