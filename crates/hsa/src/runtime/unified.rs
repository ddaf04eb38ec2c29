//! With XNACK, kernels may use the host's own memory. It is lent when a kernel first reaches it: a block of `malloc` by
//! itself, and anything else, such as a stack or the variables of a library, with the mapping that it lies in.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use wavetrap_isa::TargetId;
use wavetrap_machine::{Allocation, AllocationKind, Memory, Purpose};

use super::Runtime;
use crate::host_heap::{self, Block, Loss, Place};
use crate::locks::lock;

const UNKNOWN_BLOCKS: &str = "a kernel used a block that was allocated before HSA_XNACK was set, so its bounds were \
                              not checked; set HSA_XNACK=1 before the program starts";

/// Held while something is lent, so that each part of the memory is lent once.
static LOANS: Mutex<Loans> = Mutex::new(Loans { blocks: BTreeMap::new(), mappings: Vec::new() });

struct Loans {
    blocks: BTreeMap<u64, Arc<Allocation>>,
    mappings: Vec<Arc<Allocation>>,
}

/// A line of `/proc/self/maps`.
struct Mapping {
    range: Range<u64>,
    is_writable: bool,
    is_heap: bool,
}

pub(super) fn start(memory: &Memory, chip: TargetId) {
    if host_heap::is_open_to(chip) {
        host_heap::start_recording();
        host_heap::watch(take_back);
        memory.set_lender(lend);
    }
}

fn lend(memory: &Memory, address: u64) {
    let mut loans = lock(&LOANS);
    match host_heap::locate(address) {
        Place::At(Block { is_known: true, .. }) => {}
        Place::At(block) => {
            // SAFETY: the block stays until it is freed, of which `take_back` hears, and then in quarantine.
            let loan = unsafe { memory.lend(block.address, block.size, Purpose::host_block()) };
            // A freed one is lent for a moment, so that the finding can name it.
            match block.is_freed {
                true => drop(memory.take_back(&loan)),
                false => drop(loans.blocks.insert(block.address, loan)),
            }
        }
        Place::Between(_) if !Memory::belongs_to_host(address) || memory.find(address).is_some() => {}
        Place::Between(gap) => {
            let may_be_used = |mapping: &Mapping| !mapping.is_heap || !host_heap::knows_every_block();
            let Some(mapping) = readable_mapping(address).filter(may_be_used) else { return };
            loans.mappings.push(lend_mapping(memory, &mapping, gap));
            drop(loans);
            if let Some(runtime) = Runtime::existing().ok().filter(|_| mapping.is_heap) {
                runtime.system.note(UNKNOWN_BLOCKS.into());
            }
        }
    }
}

fn lend_mapping(memory: &Memory, mapping: &Mapping, gap: Range<u64>) -> Arc<Allocation> {
    let start = mapping.range.start.max(gap.start);
    let size = mapping.range.end.min(gap.end) - start;
    let read_only_bytes = if mapping.is_writable { 0 } else { size };
    let purpose =
        Purpose { kind: AllocationKind::HostVisible, is_written: true, read_only_bytes, ..Purpose::default() };
    // SAFETY: the range is mapped so, and `take_back` hears of it when the program unmaps it.
    unsafe { memory.lend(start, size, purpose) }
}

fn readable_mapping(address: u64) -> Option<Mapping> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    String::from_utf8_lossy(&maps).lines().find_map(|line| {
        let (range, rest) = line.split_once(' ')?;
        let (start, end) = range.split_once('-')?;
        let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        let mapping = Mapping { range, is_writable: rest.starts_with("rw"), is_heap: rest.ends_with("[heap]") };
        (rest.starts_with('r') && mapping.range.contains(&address)).then_some(mapping)
    })
}

fn take_back(loss: Loss) {
    let Ok(runtime) = Runtime::existing() else { return };
    let memory = &runtime.system.memory;
    match loss {
        Loss::Freed(address) => {
            let loan = lock(&LOANS).blocks.remove(&address);
            loan.inspect(|loan| drop(memory.take_back(loan)));
        }
        Loss::Unmapped(range) => {
            let overlaps = |loan: &mut Arc<Allocation>| loan.address < range.end && range.start < loan.end();
            let gone: Vec<_> = lock(&LOANS).mappings.extract_if(.., overlaps).collect();
            gone.iter().for_each(|loan| memory.forget(loan));
        }
    }
}
