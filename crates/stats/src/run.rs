//! What a process dispatched to the emulator.

use crate::kernel::KernelStats;

/// Stands where other tools name the card, so that the times are not taken for a card's.
pub(crate) const EMULATOR: &str = "wavetrap emulator";

#[derive(Clone, Debug)]
pub struct DispatchRecord {
    /// Into [`Run::kernels`].
    pub kernel: usize,
    /// Counts the process's dispatches in the order in which they started, from 1.
    pub sequence: u64,
    /// The operating system's id of the thread that made the dispatch.
    pub host_thread: u64,
    /// If the machine has several.
    pub gpu: Option<u8>,
    pub queue: u64,
    pub dimensions: u8,
    /// In work-items.
    pub global_size: [u32; 3],
    pub group_size: [u32; 3],
    /// The emulator's wall-clock time, from the start of the run.
    pub start_ns: u64,
    pub duration_ns: u64,
    /// Wave-instructions executed.
    pub instructions: u64,
}

impl DispatchRecord {
    pub(crate) fn groups(&self) -> u64 {
        let along = |axis: usize| u64::from(self.global_size[axis].div_ceil(self.group_size[axis].max(1)));
        (0..3).map(along).fold(1, u64::saturating_mul)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Run {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// One for each kernel and launch shape: group size and LDS. A profile sums the dispatches of one.
    pub kernels: Vec<KernelStats>,
    pub dispatches: Vec<DispatchRecord>,
}

impl Run {
    pub(crate) fn records(&self) -> impl Iterator<Item = (&DispatchRecord, &KernelStats)> {
        self.dispatches.iter().map(|record| (record, &self.kernels[record.kernel]))
    }
}
