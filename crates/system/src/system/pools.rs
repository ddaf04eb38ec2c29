//! A host's memory pools: passes on the pieces that it marks, and says when one with no marks hides where buffers end.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use wavetrap_checks::HostTrace;
use wavetrap_code::{ValueKind, bare_name};
use wavetrap_machine::{ALIAS_BIT, Allocation, AllocationKind, Dispatch};

use super::System;

/// A pool's size is a multiple of this. A buffer that a program divides by itself seldom has such a size.
const POOL_GRANULE: u64 = 1 << 20;

const OWN_POOL: &str = "give each buffer an allocation of its own, or mark it with `wavetrap_mark_piece`";

/// How the name of a library with a pool begins, and what can be done about that pool.
const KNOWN_POOLS: [(&str, &str); 2] = [
    (
        "librocblas",
        "That is rocBLAS's workspace. With ROCBLAS_STREAM_ORDER_ALLOC=1, each call gets one of just the size that it needs",
    ),
    ("libc10_hip", "That is PyTorch's cache, which PYTORCH_NO_HIP_MEMORY_CACHING=1 turns off"),
];

impl System {
    /// `bytes` is not 0, and no work that was asked for earlier still uses them.
    pub fn mark_piece(&self, address: u64, bytes: u64, trace: HostTrace) {
        self.ledger.mark_piece(&self.findings, address & !ALIAS_BIT, bytes, trace);
    }

    /// Likewise.
    pub fn release_pieces(&self, address: u64, bytes: u64, trace: HostTrace) {
        self.ledger.release_pieces(&self.findings, address & !ALIAS_BIT, bytes, trace);
    }

    /// Whether a dispatch is under way.
    pub fn is_busy(&self) -> bool {
        Arc::strong_count(&self.jobs) > 1
    }

    /// The position and the value of each argument that points to global memory.
    pub fn pointer_arguments<'a>(&'a self, dispatch: &'a Dispatch) -> impl Iterator<Item = (u32, u64)> + 'a {
        let arguments = (0..).zip(dispatch.kernel.info().explicit_arguments());
        arguments.filter(|(_, argument)| argument.kind == ValueKind::GlobalBuffer).filter_map(|(index, argument)| {
            let mut bytes = [0; 8];
            self.memory.read(dispatch.arguments.wrapping_add(argument.offset.into()), &mut bytes)?;
            Some((index, u64::from_le_bytes(bytes) & !ALIAS_BIT))
        })
    }

    /// Adds a note, once, if two arguments point to different places in an allocation that may be a pool.
    pub(crate) fn look_for_pool(&self, dispatch: &Dispatch) {
        if self.has_seen_pool.load(Relaxed) {
            return;
        }
        let mut earlier = Vec::new();
        for (index, address) in self.pointer_arguments(dispatch) {
            let Some(pool) = self.memory.find(address) else { continue };
            if pool.purpose.kind != AllocationKind::Device || pool.size % POOL_GRANULE != 0 || pool.pieces.is_set() {
                continue;
            }
            if let Some((first, _)) = earlier.iter().find(|&&(_, other)| other != address && pool.contains(other, 1)) {
                self.has_seen_pool.store(true, Relaxed);
                return self.note(format!(
                    "arguments {first} and {index} of `{}` lie in one allocation of {} MiB, so an overrun from one \
                     into the other is not found. {}",
                    bare_name(&dispatch.kernel.info().name),
                    pool.size >> 20,
                    self.advice_on(&pool)
                ));
            }
            earlier.push((index, address));
        }
    }

    /// The advice depends on which library made the allocation.
    fn advice_on(&self, pool: &Allocation) -> String {
        let stack = self.findings.host_stacks(Some(pool)).into_iter().next().unwrap_or_default();
        let Some(maker) = stack.frames.iter().find_map(|frame| frame.binary.as_deref()) else {
            return format!("If that is a memory pool, {OWN_POOL}");
        };
        let maker = wavetrap_triage::file_name(maker);
        match KNOWN_POOLS.iter().find(|(library, _)| maker.starts_with(library)) {
            Some((_, advice)) => (*advice).into(),
            None => format!("{maker} made it; if that is a memory pool, {OWN_POOL}"),
        }
    }
}
