//! `--leak-check`: the device memory that the program still has when it ends.
//!
//! Runtimes keep memory of their own to the end. So only what the program got from one of a few functions counts. Such
//! a call may first set the runtime up, at another depth of its stack than where it makes the program's allocation,
//! which is its last. The look is taken after the destructors of the program's globals.

use std::collections::BTreeMap;
use std::sync::Mutex;

use wavetrap_machine::{Allocation, AllocationKind};
use wavetrap_run::Message;
use wavetrap_run::client::messages;

use super::{Runtime, stacks};
use crate::locks::lock;

/// How the names of the calls begin with which a program gets device memory.
const ALLOCATORS: [&str; 6] =
    ["hipMalloc", "hipExtMalloc", "hipMemAllocPitch", "omp_target_alloc", "acc_malloc", "llvm_omp_target_alloc"];

static ORIGINS: Mutex<Origins> = Mutex::new(Origins { by_address: BTreeMap::new(), last_depths: BTreeMap::new() });

struct Origins {
    /// The [`stacks::entry`] of the latest allocation there.
    by_address: BTreeMap<u64, (u64, usize)>,
    /// Of the latest allocation, by the place of the program's call.
    last_depths: BTreeMap<u64, usize>,
}

impl Runtime {
    pub(super) fn note_origin(&self, allocation: &Allocation) {
        let is_wanted = self.system.options.checks_leaks && allocation.purpose.kind == AllocationKind::Device;
        if let Some((call, depth)) = is_wanted.then(stacks::entry).flatten() {
            let origins = &mut lock(&ORIGINS);
            origins.by_address.insert(allocation.address, (call, depth));
            origins.last_depths.insert(call, depth);
        }
    }
}

/// The loader calls this after every handler of `atexit`.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_UNLOAD: extern "C" fn() = report_leaks;

extern "C" fn report_leaks() {
    let Some(Runtime { system, .. }) = Runtime::existing().ok().filter(|it| it.system.options.checks_leaks) else {
        return;
    };
    let mut allocations = system.memory.allocations();
    let origins = lock(&ORIGINS);
    allocations.retain(|allocation| {
        let Some(&(call, depth)) = origins.by_address.get(&allocation.address) else { return false };
        let innermost = || system.findings.host_stacks(Some(allocation)).first()?.frames.first()?.function.clone();
        allocation.purpose.kind == AllocationKind::Device
            && origins.last_depths[&call] == depth
            && stacks::callee(call).or_else(innermost).is_some_and(|name| is_allocator(&name))
    });
    system.report_leaks(&allocations);
    system.ledger.report_heap_leaks(&system.findings);
    messages::report(system, None);
    messages::send(Message::LeaksChecked);
}

/// A pool keeps what `hipFreeAsync` gives back.
fn is_allocator(function: &str) -> bool {
    ALLOCATORS.iter().any(|start| function.starts_with(start)) && !function.contains("Async")
}
