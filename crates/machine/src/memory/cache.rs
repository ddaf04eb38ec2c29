//! A worker's few recent allocations, so that an access takes no lock.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{Allocation, AllocationKind, Memory};

const ENTRIES: usize = 32;

/// The addresses of one allocation that a kernel may use.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Extent {
    pub start: u64,
    pub writable_start: u64,
    pub end: u64,
    /// For [`AllocationCache::allocation`].
    pub entry: u8,
}

impl Extent {
    #[inline(always)]
    fn holds(&self, address: u64) -> bool {
        address >= self.start && address < self.end
    }

    #[inline(always)]
    pub fn start_for(&self, writes: bool) -> u64 {
        if writes { self.writable_start } else { self.start }
    }
}

pub struct AllocationCache {
    extents: [Extent; ENTRIES],
    allocations: [Option<Arc<Allocation>>; ENTRIES],
    victim: usize,
    generation: u64,
    /// Otherwise the rest of an allocation's last page is usable, as on a card.
    is_exact: bool,
    writes_constants: bool,
    /// That runs the kernel.
    gpu: Option<u8>,
    pub memory: Arc<Memory>,
}

impl AllocationCache {
    pub fn new(memory: Arc<Memory>, is_exact: bool, writes_constants: bool, gpu: Option<u8>) -> AllocationCache {
        let generation = memory.generation.load(Ordering::Acquire);
        let (extents, allocations) = Default::default();
        AllocationCache { extents, allocations, victim: 0, generation, is_exact, writes_constants, gpu, memory }
    }

    /// Forgets everything if the host has freed something.
    pub fn refresh(&mut self) {
        if self.memory.generation.load(Ordering::Acquire) != self.generation {
            *self = AllocationCache::new(self.memory.clone(), self.is_exact, self.writes_constants, self.gpu);
        }
    }

    /// `hint` remembers the entry that one instruction used last.
    #[inline(always)]
    pub fn find(&mut self, address: u64, hint: &Cell<u8>) -> Option<Extent> {
        let mut entry = usize::from(hint.get()) % ENTRIES;
        if !self.extents[entry].holds(address) {
            hint.set(self.search(address)?);
            entry = usize::from(hint.get()) % ENTRIES;
        }
        Some(self.extents[entry])
    }

    /// By entry. A hint is always a valid index.
    #[inline(always)]
    pub fn extents(&self) -> &[Extent] {
        &self.extents
    }

    /// Whatever has that entry now, which may be nothing.
    #[inline(always)]
    pub fn hinted(&self, hint: &Cell<u8>) -> Extent {
        self.extents[usize::from(hint.get()) % ENTRIES]
    }

    #[inline(never)]
    fn search(&mut self, address: u64) -> Option<u8> {
        if let Some(extent) = self.extents.iter().find(|extent| extent.holds(address)) {
            return Some(extent.entry);
        }
        let end = if self.is_exact { Allocation::end } else { Allocation::page_end };
        let allocation = self.memory.find_by(address, end).or_else(|| {
            self.memory.lender.get()?(&self.memory, address);
            self.memory.find_by(address, end)
        });
        let allocation = allocation.filter(|found| found.is_open_to(self.gpu))?;
        let entry = self.victim;
        self.victim = (entry + 1) % ENTRIES;
        let is_unprotected = self.writes_constants && allocation.purpose.kind == AllocationKind::Code;
        let read_only = if is_unprotected { 0 } else { allocation.purpose.read_only_bytes };
        self.extents[entry] = Extent {
            start: allocation.address,
            writable_start: if read_only > 0 && read_only >= allocation.size {
                end(&allocation)
            } else {
                allocation.address + read_only
            },
            end: end(&allocation),
            entry: entry as u8,
        };
        self.allocations[entry] = Some(allocation);
        Some(entry as u8)
    }

    /// Of an extent that [`Self::find`] has just given.
    #[inline(always)]
    pub fn allocation(&self, entry: u8) -> Option<&Arc<Allocation>> {
        self.allocations[usize::from(entry) % ENTRIES].as_ref()
    }
}
