//! The memory of the emulated device.
//!
//! GPU addresses are host addresses, and a kernel's every access is first looked up here, so no kernel can touch
//! the emulator's own memory. Guest memory is reached through raw pointers only: kernels race on it.

mod allocation;
mod arena;
mod cache;

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, RwLock, RwLockReadGuard, RwLockWriteGuard};

pub use allocation::{Allocation, AllocationKind, Purpose};
pub(crate) use cache::AllocationCache;

use crate::Program;

/// How many freed allocations are remembered, to tell a use after free from a wild pointer.
const REMEMBERED_FREES: usize = 4096;
/// Beyond this distance an address is taken to have nothing to do with an allocation.
const NEIGHBOURHOOD: u64 = 1 << 40;

#[derive(Debug, thiserror::Error)]
pub enum MemoryError {
    #[error("cannot allocate {0} bytes: this machine has {1} bytes of RAM and swap; use a smaller problem")]
    TooLarge(u64, u64),
    #[error("cannot allocate {0} bytes: the address space is used up; raise `ulimit -v`, or use a smaller problem")]
    NoAddressSpace(u64),
    #[error("the address {0:#x} is in use in this process; try again, and with no `ulimit -v`")]
    Occupied(u64),
    #[error("{0:#x} is not the start of an allocation")]
    NotAllocated(u64),
    #[error("the allocation at {0:#x} was freed before")]
    AlreadyFreed(u64),
}

#[derive(Default)]
struct Table {
    /// By address and id: ranges that the host lends may overlap.
    live: BTreeMap<(u64, u64), Arc<Allocation>>,
    freed: VecDeque<Arc<Allocation>>,
    programs: Vec<Arc<Program>>,
    spare_scratch: Vec<Arc<Allocation>>,
    count: u64,
}

#[derive(Default)]
pub struct Memory {
    table: RwLock<Table>,
    /// Changes when an allocation goes, so that workers drop what they have cached.
    generation: AtomicU64,
}

impl Memory {
    pub fn new() -> Arc<Memory> {
        Arc::default()
    }

    /// The allocation is aligned to a page and holds zeros.
    pub fn allocate(&self, size: u64, purpose: Purpose) -> Result<Arc<Allocation>, MemoryError> {
        require_capacity(size)?;
        let slot = arena::reserve(size, purpose.kind).ok_or(MemoryError::NoAddressSpace(size))?;
        Ok(self.insert(slot.address(), size, purpose, Some(slot)))
    }

    /// An allocation of zeros at the address that it had in another process. Make all of these before any other, and
    /// before any of them is filled: they may share pages.
    pub fn allocate_at(&self, address: u64, size: u64, purpose: Purpose) -> Result<Arc<Allocation>, MemoryError> {
        require_capacity(size)?;
        arena::occupy(address, size).ok_or(MemoryError::Occupied(address))?;
        Ok(self.insert(address, size, purpose, None))
    }

    /// Lets kernels use memory of the host program.
    ///
    /// # Safety
    /// The range must stay mapped until it is freed here and no dispatch runs, and be writable beyond
    /// `purpose.read_only_bytes`.
    pub unsafe fn lend(&self, address: u64, size: u64, purpose: Purpose) -> Arc<Allocation> {
        self.insert(address, size, purpose, None)
    }

    fn insert(&self, address: u64, size: u64, purpose: Purpose, slot: Option<arena::Slot>) -> Arc<Allocation> {
        let mut table = self.table_mut();
        let (id, freed, shadow) = (table.count, AtomicBool::new(false), OnceLock::new());
        let allocation = Arc::new(Allocation { id, address, size, purpose, shadow, slot, freed });
        table.count += 1;
        table.live.insert((address, id), allocation.clone());
        allocation
    }

    /// Frees the newest allocation that starts at `address`.
    pub fn free(&self, address: u64) -> Result<Arc<Allocation>, MemoryError> {
        self.free_newest(address, 0..=u64::MAX)
    }

    /// Ends one of several loans that may start at the same address.
    pub fn take_back(&self, loan: &Allocation) -> Result<Arc<Allocation>, MemoryError> {
        self.free_newest(loan.address, loan.id..=loan.id)
    }

    fn free_newest(&self, address: u64, ids: RangeInclusive<u64>) -> Result<Arc<Allocation>, MemoryError> {
        let mut table = self.table_mut();
        let key = table.live.range((address, *ids.start())..=(address, *ids.end())).next_back().map(|(key, _)| *key);
        let Some(allocation) = key.and_then(|key| table.live.remove(&key)) else {
            let was_freed = table.freed.iter().any(|allocation| allocation.address == address);
            return Err(if was_freed {
                MemoryError::AlreadyFreed(address)
            } else {
                MemoryError::NotAllocated(address)
            });
        };
        allocation.freed.store(true, Ordering::Relaxed);
        self.generation.fetch_add(1, Ordering::Release);
        table.programs.retain(|program| program.base != address);
        if table.freed.len() == REMEMBERED_FREES {
            table.freed.pop_front();
        }
        table.freed.push_back(allocation.clone());
        if let Some(slot) = allocation.slot {
            arena::release(slot, allocation.size);
        }
        Ok(allocation)
    }

    /// The live allocation that holds the byte at `address`.
    pub fn find(&self, address: u64) -> Option<Arc<Allocation>> {
        self.find_by(address, Allocation::end)
    }

    fn find_by(&self, address: u64, end: impl Fn(&Allocation) -> u64) -> Option<Arc<Allocation>> {
        let table = self.table();
        let mut before = table.live.range(..=(address, u64::MAX)).rev().map(|(_, allocation)| allocation);
        let nearest = before.next()?;
        // Only lent ranges overlap. Of those, the one that reaches furthest serves best.
        let overlapping = before.take_while(|_| nearest.slot.is_none()).take_while(|other| other.slot.is_none());
        let candidates = overlapping.chain([nearest]);
        candidates.filter(|allocation| address < end(allocation)).max_by_key(|allocation| allocation.end()).cloned()
    }

    /// The allocation, live or freed, from which a stray `address` most likely came.
    pub fn nearest(&self, address: u64) -> Option<Arc<Allocation>> {
        let table = self.table();
        let below = table.live.range(..=(address, u64::MAX)).next_back();
        let above = table.live.range((address, u64::MAX)..).next();
        let candidates = below.into_iter().chain(above).map(|(_, live)| live).chain(table.freed.iter().rev());
        // Within its slot an address belongs to that allocation, even where the next one is closer.
        let distance = |allocation: &&Arc<Allocation>| {
            let in_slot = allocation.slot.is_some_and(|slot| address.wrapping_sub(slot.start) < slot.size);
            (!in_slot && allocation.distance_to(address) > 0, allocation.distance_to(address))
        };
        candidates.min_by_key(distance).filter(|allocation| allocation.distance_to(address) < NEIGHBOURHOOD).cloned()
    }

    /// Whether `address` lies in the host's own memory, such as its heap, whether or not that is lent.
    pub fn belongs_to_host(address: u64) -> bool {
        arena::is_mapped_elsewhere(address)
    }

    /// The live allocations, by address.
    pub fn allocations(&self) -> Vec<Arc<Allocation>> {
        self.table().live.values().cloned().collect()
    }

    /// Fails unless one allocation holds the whole range.
    pub fn read(&self, address: u64, out: &mut [u8]) -> Option<()> {
        self.find(address)?.read(address, out)
    }

    /// Fails unless one allocation holds the whole range.
    pub fn write(&self, address: u64, data: &[u8]) -> Option<()> {
        self.find(address)?.write(address, data)
    }

    pub fn programs(&self) -> Vec<Arc<Program>> {
        self.table().programs.clone()
    }

    pub fn program_at(&self, address: u64) -> Option<Arc<Program>> {
        self.table().programs.iter().find(|program| program.image.contains(address, 1)).cloned()
    }

    pub(crate) fn add_program(&self, program: Arc<Program>) {
        self.table_mut().programs.push(program);
    }

    /// Scratch is handed from wave to wave with its content, as on a card.
    pub(crate) fn take_scratch(&self, size: u64) -> Result<Arc<Allocation>, MemoryError> {
        let mut table = self.table_mut();
        if let Some(index) = table.spare_scratch.iter().rposition(|spare| spare.size == size) {
            return Ok(table.spare_scratch.remove(index));
        }
        drop(table);
        self.allocate(size, Purpose { kind: AllocationKind::Scratch, ..Purpose::default() })
    }

    pub(crate) fn return_scratch(&self, scratch: Arc<Allocation>) {
        const MOST_SPARE: usize = 256;
        let mut table = self.table_mut();
        table.spare_scratch.push(scratch);
        if table.spare_scratch.len() > MOST_SPARE {
            let oldest = table.spare_scratch.remove(0);
            drop(table);
            let _ = self.free(oldest.address);
        }
    }

    fn table(&self) -> RwLockReadGuard<'_, Table> {
        self.table.read().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    fn table_mut(&self) -> RwLockWriteGuard<'_, Table> {
        self.table.write().unwrap_or_else(|poisoned| poisoned.into_inner())
    }
}

fn require_capacity(size: u64) -> Result<(), MemoryError> {
    if size > 1 << 28 && size > arena::capacity() {
        return Err(MemoryError::TooLarge(size, arena::capacity()));
    }
    Ok(())
}

impl Drop for Memory {
    fn drop(&mut self) {
        for allocation in self.allocations() {
            let _ = self.free(allocation.address);
        }
    }
}
