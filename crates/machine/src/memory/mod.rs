//! The memory of the emulated device.
//!
//! GPU addresses are host addresses, and a kernel's every access is first looked up here, so no kernel can touch
//! the emulator's own memory. Guest memory is reached through raw pointers only: kernels race on it.

mod allocation;
mod arena;
mod cache;
mod freed;
mod pages;
mod program;
mod shortage;
mod zone;

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

pub use allocation::{Allocation, Purpose};
use arena::{Lease, Request};
pub use cache::{AllocationCache, Extent};
use freed::{Freed, REMEMBERED_FREES};
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
pub use program::{LoadError, Program};
pub use shortage::Shortage;

/// The least that the low half of an address cannot hold.
pub const CARRY: u64 = 1 << 32;
/// Beyond this distance an address is taken to have nothing to do with an allocation.
const NEIGHBOURHOOD: u64 = 1 << 40;
/// How many count as recent. They keep their [`Allocation::interest`], and their addresses must not be used again.
const RECENT_FREES: usize = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AllocationKind {
    /// Only kernels and the runtime's copies touch it.
    #[default]
    Device,
    /// The host reads and writes it with plain instructions, at any time.
    HostVisible,
    /// The runtime's own: kernel arguments, queues, signals, print buffers. Host-visible too.
    Runtime,
    /// A loaded code object, with its constants and variables.
    Code,
    /// One wave's private memory.
    Scratch,
}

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
    /// No range that the host has lent was larger.
    largest_loan: u64,
    freed: Freed<REMEMBERED_FREES>,
    /// Kept apart, since runtimes free far more of their own memory and pinned ranges than programs free buffers.
    freed_others: Freed<RECENT_FREES>,
    /// Those that have not been asked for yet, each once.
    shortages: Vec<Shortage>,
    programs: Vec<Arc<Program>>,
    spare_scratch: Vec<Arc<Allocation>>,
    count: u64,
}

impl Table {
    fn freed_around(&self, address: u64) -> impl Iterator<Item = &Arc<Allocation>> {
        self.freed.around(address).chain(self.freed_others.around(address))
    }
}

#[derive(Default)]
pub struct Memory {
    table: RwLock<Table>,
    /// Changes when an allocation goes, so that workers drop what they have cached.
    generation: AtomicU64,
    /// Buffers lie across a multiple of [`CARRY`].
    tests_carries: bool,
    lender: OnceLock<fn(&Memory, u64)>,
}

impl Memory {
    pub fn new() -> Arc<Memory> {
        Arc::default()
    }

    /// One whose buffers lie across a multiple of 4 GiB, so that an address which has lost its carry misses them.
    pub fn testing_carries() -> Arc<Memory> {
        let mut memory = Memory::default();
        memory.tests_carries = true;
        Arc::new(memory)
    }

    /// The allocation holds zeros. It is aligned to a page, except for device memory that tests carries.
    pub fn allocate(&self, size: u64, purpose: Purpose) -> Result<Arc<Allocation>, MemoryError> {
        let lease = self.lease(std::slice::from_ref(&(0..size)), 1, &purpose)?;
        Ok(self.insert(lease.address, size, purpose, Some(lease)))
    }

    /// An allocation for each of `parts`, which are offsets from the address that is returned. They must be in order, and
    /// have no page in common. `alignment` is a power of two.
    pub fn allocate_parts(
        &self,
        parts: &[Range<u64>],
        alignment: u64,
        purpose: &Purpose,
    ) -> Result<(u64, Vec<Arc<Allocation>>), MemoryError> {
        let lease = self.lease(parts, alignment, purpose)?;
        let allocate = |part: &Range<u64>| {
            self.insert(lease.address + part.start, part.end - part.start, purpose.clone(), Some(lease.clone()))
        };
        Ok((lease.address, parts.iter().map(allocate).collect()))
    }

    /// How many bytes of a buffer should lie below a multiple of [`CARRY`]. They are as few as its alignment allows, since
    /// a kernel may use only the start of a buffer, or lose a carry only within each row.
    fn lead(&self, parts: &[Range<u64>], alignment: u64, purpose: &Purpose) -> Option<u64> {
        /// What `hipMalloc` promises.
        const DEVICE_ALIGNMENT: u64 = 256;
        let [whole] = parts else { return None };
        let least = match purpose.kind {
            _ if !self.tests_carries || purpose.is_heap() => return None,
            AllocationKind::Device => DEVICE_ALIGNMENT,
            AllocationKind::HostVisible => pages::PAGE,
            _ => return None,
        };
        Some(alignment.max(least)).filter(|&lead| lead < whole.end && lead < CARRY)
    }

    fn lease(&self, parts: &[Range<u64>], alignment: u64, purpose: &Purpose) -> Result<Arc<Lease>, MemoryError> {
        let request = &Request { kind: purpose.kind, alignment, parts, lead: self.lead(parts, alignment, purpose) };
        let size = request.parts.iter().map(|part| part.end - part.start).sum();
        require_capacity(size)?;
        let lease = arena::lease(request).ok_or(MemoryError::NoAddressSpace(size))?;
        let mut table = self.table_mut();
        let reuse = lease.is_reused.then(|| table.freed.forget(&lease.slot.range()));
        // There are too few multiples to keep each for as long as other addresses.
        let reuse = reuse.map(|usual| {
            if self.tests_carries && lease.spacing == arena::WIDEST_SPACING { Shortage::ReusedCarries } else { usual }
        });
        let is_buffer = matches!(request.kind, AllocationKind::Device | AllocationKind::HostVisible);
        let is_misplaced = request.lead.is_some_and(|lead| !(lease.address + lead).is_multiple_of(CARRY));
        let carries = is_misplaced.then_some(Shortage::Carries);
        for shortage in reuse.into_iter().chain(Shortage::of_spacing(&lease)).chain(carries).filter(|_| is_buffer) {
            if !table.shortages.contains(&shortage) {
                table.shortages.push(shortage);
            }
        }
        Ok(Arc::new(lease))
    }

    /// The ways in which buffers have been placed worse than usual since the last call.
    pub fn take_shortages(&self) -> Vec<Shortage> {
        std::mem::take(&mut self.table_mut().shortages)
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

    /// `lender` is told of each address that a kernel uses outside all allocations, and may lend the memory there.
    pub fn set_lender(&self, lender: fn(&Memory, u64)) {
        self.lender.get_or_init(|| lender);
    }

    fn insert(&self, address: u64, size: u64, purpose: Purpose, lease: Option<Arc<Lease>>) -> Arc<Allocation> {
        let mut table = self.table_mut();
        let id = table.count;
        let allocation = Arc::new(Allocation::new(id, address, size, purpose, lease));
        if allocation.is_lent() {
            table.largest_loan = table.largest_loan.max(size);
        }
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

    /// Ends a loan of memory that the host goes on using, so its addresses are not remembered as freed.
    pub fn forget(&self, loan: &Allocation) {
        self.table_mut().live.remove(&(loan.address, loan.id));
        loan.freed.store(true, Ordering::Relaxed);
        self.generation.fetch_add(1, Ordering::Release);
    }

    fn free_newest(&self, address: u64, ids: RangeInclusive<u64>) -> Result<Arc<Allocation>, MemoryError> {
        let mut table = self.table_mut();
        let key = table.live.range((address, *ids.start())..=(address, *ids.end())).next_back().map(|(key, _)| *key);
        let Some(allocation) = key.and_then(|key| table.live.remove(&key)) else {
            return Err(if table.freed_around(address).any(|allocation| allocation.address == address) {
                MemoryError::AlreadyFreed(address)
            } else {
                MemoryError::NotAllocated(address)
            });
        };
        allocation.freed.store(true, Ordering::Relaxed);
        self.generation.fetch_add(1, Ordering::Release);
        if allocation.purpose.kind == AllocationKind::Code {
            table.programs.retain(|program| program.base != address);
        }
        let is_internal = matches!(allocation.purpose.kind, AllocationKind::Runtime | AllocationKind::Scratch);
        if is_internal || allocation.is_lent() && allocation.is_host_visible() {
            table.freed_others.remember(&allocation);
        } else {
            table.freed.remember(&allocation);
        }
        // Its last holder may take a while to let go.
        if let Some(range) = pages::around(address, allocation.size).filter(|_| allocation.lease.is_some()) {
            pages::clear(&range);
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
        let reach = table.largest_loan + pages::PAGE;
        let overlapping =
            before.take_while(|other| nearest.is_lent() && other.is_lent() && address - other.address < reach);
        let candidates = overlapping.chain([nearest]);
        candidates.filter(|allocation| address < end(allocation)).max_by_key(|allocation| allocation.end()).cloned()
    }

    /// The allocation, live or freed, from which a stray `address` most likely came.
    pub fn nearest(&self, address: u64) -> Option<Arc<Allocation>> {
        let table = self.table();
        let below = table.live.range(..=(address, u64::MAX)).next_back();
        let above = table.live.range((address, u64::MAX)..).next();
        let candidates = below.into_iter().chain(above).map(|(_, live)| live).chain(table.freed_around(address));
        // Within its slot an address belongs to that allocation, even where the next one is closer, or one that had
        // the slot before.
        let rank = |allocation: &&Arc<Allocation>| {
            let distance = allocation.distance_to(address);
            let is_in_slot = allocation.slot.as_ref().is_some_and(|slot| slot.contains(&address));
            (distance > 0, distance > 0 && !is_in_slot, is_in_slot && allocation.is_freed(), distance)
        };
        candidates.min_by_key(rank).filter(|allocation| allocation.distance_to(address) < NEIGHBOURHOOD).cloned()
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
        self.table.read()
    }

    fn table_mut(&self) -> RwLockWriteGuard<'_, Table> {
        self.table.write()
    }
}

fn require_capacity(size: u64) -> Result<(), MemoryError> {
    if size > 1 << 28 && size > pages::capacity() {
        return Err(MemoryError::TooLarge(size, pages::capacity()));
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
