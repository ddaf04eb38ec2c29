//! Exact counts of what a kernel did, by instruction and by buffer. They are counts of events, never times.

use std::ops::AddAssign;

use serde::{Serialize, Serializer};

pub(crate) fn hex<S: Serializer>(value: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{value:#x}"))
}

fn optional_hex<S: Serializer>(value: &Option<u64>, serializer: S) -> Result<S::Ok, S::Error> {
    value.map(|value| format!("{value:#x}")).serialize(serializer)
}

/// Of one instruction, or summed over several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    /// Once for each wave.
    pub executions: u64,
    /// Those under EXEC, and the sum of their active lanes.
    pub vector_executions: u64,
    pub active_lanes: u64,
    /// Times that some of the active lanes, and not all, were switched off by a condition.
    pub divergent_branches: u64,
    /// Executions of spill code.
    pub spills: u64,
    /// Vector instructions that reached global memory.
    pub global_accesses: u64,
    pub cache_lines: u64,
    /// How many lines the same bytes would fill if they lay together.
    pub fewest_cache_lines: u64,
    /// The same two figures in pieces of 64 bytes, in which caches are filled.
    pub sectors: u64,
    pub fewest_sectors: u64,
    /// What the lanes of those instructions asked for.
    pub global_bytes: u64,
    pub scratch_accesses: u64,
    pub lds_accesses: u64,
    pub lds_cycles: u64,
    /// The part of `lds_cycles` that lanes spent waiting for a bank.
    pub lds_conflict_cycles: u64,
    /// Floating-point operations of all active lanes. A multiply-add is two.
    pub flops: u64,
    /// Floating-point multiplications whose factors were both loaded for them, as those of a matrix product are.
    #[serde(skip)]
    pub loaded_products: u64,
}

pub(crate) const SECTOR_BYTES: u32 = 64;

impl AddAssign<&Counts> for Counts {
    fn add_assign(&mut self, other: &Counts) {
        self.executions += other.executions;
        self.vector_executions += other.vector_executions;
        self.active_lanes += other.active_lanes;
        self.divergent_branches += other.divergent_branches;
        self.spills += other.spills;
        self.global_accesses += other.global_accesses;
        self.cache_lines += other.cache_lines;
        self.fewest_cache_lines += other.fewest_cache_lines;
        self.sectors += other.sectors;
        self.fewest_sectors += other.fewest_sectors;
        self.global_bytes += other.global_bytes;
        self.scratch_accesses += other.scratch_accesses;
        self.flops += other.flops;
        self.loaded_products += other.loaded_products;
        self.lds_accesses += other.lds_accesses;
        self.lds_cycles += other.lds_cycles;
        self.lds_conflict_cycles += other.lds_conflict_cycles;
    }
}

/// A buffer's traffic one way. A transaction is one cache line that one wave-instruction touches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Direction {
    /// What the lanes asked for, with each lane counted.
    pub bytes: u64,
    pub transactions: u64,
    /// Of the highest lane of the last access of the last work-group that made one.
    #[serde(serialize_with = "optional_hex")]
    pub last_address: Option<u64>,
    /// Up to four bytes at that address.
    #[serde(serialize_with = "optional_hex")]
    pub last_data: Option<u64>,
    /// The start and end of the part that was touched, going by the lowest and highest lane of each access.
    #[serde(skip)]
    pub(crate) span: Option<(u64, u64)>,
}

impl Direction {
    #[inline]
    pub(crate) fn touch(&mut self, start: u64, end: u64) {
        self.span = Some(self.span.map_or((start, end), |(low, high)| (low.min(start), high.max(end))));
    }
}

/// What a bus monitor in front of the buffer would count. An atomic is a read and a write.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct BufferCounters {
    pub name: Option<String>,
    pub argument: Option<u32>,
    #[serde(serialize_with = "hex")]
    pub address: u64,
    pub size: u64,
    pub read: Direction,
    pub written: Direction,
    /// Transactions that no wave had waited for when the dispatch ended. Only a stopped dispatch has any.
    pub outstanding: u64,
    /// The most that one wave had in flight.
    pub most_outstanding: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub dispatches: u64,
    /// Of all dispatches.
    pub waves: u64,
    /// The work-groups of the largest.
    pub most_groups: u64,
    pub buffers: Vec<BufferCounters>,
}

impl Profile {
    /// What the lanes read from buffers and wrote to them.
    pub fn bytes(&self) -> u64 {
        self.buffers.iter().map(|buffer| buffer.read.bytes + buffer.written.bytes).sum()
    }

    /// The most that goes one way if a dispatch moves no byte of a buffer twice. A buffer can be a pool, as
    /// PyTorch's are, so only its touched part counts.
    pub(crate) fn bytes_once(&self, way: fn(&BufferCounters) -> &Direction) -> u64 {
        self.bytes_once_by_buffer(way).sum()
    }

    pub(crate) fn bytes_once_by_buffer(&self, way: fn(&BufferCounters) -> &Direction) -> impl Iterator<Item = u64> {
        let once = |way: &Direction| {
            way.span.map_or(0, |(start, end)| way.bytes.min((end - start).saturating_mul(self.dispatches)))
        };
        self.buffers.iter().map(way).map(once)
    }
}

impl BufferCounters {
    pub fn label(&self) -> String {
        match (&self.name, self.argument) {
            (Some(name), _) => name.clone(),
            (None, Some(argument)) => format!("argument {argument}"),
            (None, None) => format!("{:#x}", self.address),
        }
    }
}
