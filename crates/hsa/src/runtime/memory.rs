//! The program's allocations and pinned ranges, and the copies and fills that the host asks for.
//!
//! An allocation has the size that was asked for, to the byte, so that the bounds check is exact.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use wavetrap_device::Stream;
use wavetrap_emulator::{ALIAS_BIT, Allocation, AllocationKind, MemoryError, Purpose};

use super::{Runtime, libgomp, stacks};
use crate::status::{Result, Status, require};
use crate::topology::{Agent, Pool};
use crate::{link, lock, process};

/// Compilers widen their loads of kernel arguments past the declared end.
const ARGUMENT_GRANULE: u64 = 256;

#[derive(Clone, Copy)]
pub struct Block {
    pub address: u64,
    pub size: u64,
    pub pool: Pool,
    pub is_pinned: bool,
    pub user_data: u64,
}

/// A range that is known to be ours, or that the program vouches for as it would to `memcpy`.
#[derive(Clone, Copy)]
pub struct Span {
    address: u64,
    size: u64,
}

#[derive(Default)]
pub struct Blocks {
    allocated: Mutex<BTreeMap<u64, Block>>,
    pinned: Mutex<BTreeMap<u64, Pin>>,
}

/// One address can be pinned several times, with several sizes.
struct Pin {
    block: Block,
    holders: usize,
    loans: usize,
}

impl Block {
    fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.size
    }
}

impl Blocks {
    pub fn device_bytes(&self) -> u64 {
        lock(&self.allocated).values().filter(|block| block.pool.owner() == Agent::Gpu).map(|block| block.size).sum()
    }

    /// Gives the block that holds `address`, after `edit` has seen it.
    pub fn find(&self, address: u64, edit: impl FnOnce(&mut Block)) -> Option<Block> {
        let address = address & !ALIAS_BIT;
        let (mut allocated, mut pinned) = (lock(&self.allocated), lock(&self.pinned));
        let nearest = allocated.range_mut(..=address).next_back().map(|(_, block)| block);
        let pins = pinned.range_mut(..=address).rev().map(|(_, pin)| &mut pin.block);
        let block = nearest.into_iter().chain(pins).find(|block| block.holds(address))?;
        edit(block);
        Some(*block)
    }
}

impl Runtime {
    pub fn allocate(&self, pool: Pool, size: u64) -> Result<u64> {
        require(size > 0)?;
        let (purpose, room) = match pool.kind().ok_or(Status::ERROR_INVALID_ALLOCATION)? {
            AllocationKind::Runtime => {
                (Purpose::runtime("kernel arguments"), size.checked_next_multiple_of(ARGUMENT_GRANULE).unwrap_or(size))
            }
            AllocationKind::Device => (Purpose::default(), libgomp::usable_bytes(size)),
            kind => (Purpose { kind, is_written: true, ..Purpose::default() }, size),
        };
        let allocation = self.device.memory.allocate(room, purpose).map_err(|error| {
            link::warn(error.to_string());
            let is_too_large = matches!(error, MemoryError::TooLarge(..));
            if is_too_large { Status::ERROR_INVALID_ALLOCATION } else { Status::ERROR_OUT_OF_RESOURCES }
        })?;
        self.note_stack(&allocation, "allocated");
        self.note_origin(&allocation);
        let address = allocation.address;
        lock(&self.memory.allocated).insert(address, Block { address, size, pool, is_pinned: false, user_data: 0 });
        Ok(address)
    }

    pub fn free(&self, address: u64) -> Result {
        if address == 0 {
            return Ok(());
        }
        if lock(&self.memory.allocated).remove(&address).is_none() {
            let earlier = self.device.memory.nearest(address).filter(|near| near.address == address && near.is_freed());
            link::warn(match earlier {
                Some(freed) => format!("the allocation at {address:#x} ({} bytes) is freed a second time", freed.size),
                None => format!("{address:#x} is freed, and is not the start of an allocation"),
            });
            return Err(Status::ERROR_INVALID_ALLOCATION);
        }
        self.stop_sharing(address)?;
        self.device.memory.find(address).inspect(|allocation| self.note_stack(allocation, "freed"));
        self.device.memory.free(address).map(drop).map_err(|_| Status::ERROR_INVALID_ALLOCATION)
    }

    fn note_stack(&self, allocation: &Arc<Allocation>, event: &'static str) {
        if allocation.purpose.kind != AllocationKind::Runtime {
            self.device.note_host_stack(allocation, event, stacks::capture());
        }
    }

    /// Lets kernels use the program's own memory, and gives the address for them.
    pub fn pin(&self, address: u64, size: u64, pool: Pool) -> Result<u64> {
        require(address != 0 && size > 0 && is_mapped(address, size))?;
        let is_ours = self.memory.find(address, |_| {}).is_some_and(|block| !block.is_pinned);
        let block = Block { address, size: 0, pool, is_pinned: true, user_data: 0 };
        let mut pinned = lock(&self.memory.pinned);
        let pin = pinned.entry(address).or_insert(Pin { block, holders: 0, loans: 0 });
        pin.holders += 1;
        if size > pin.block.size && !is_ours {
            let purpose = Purpose { kind: AllocationKind::HostVisible, is_written: true, ..Purpose::default() };
            // SAFETY: the range is mapped, and the program promises to keep it so until it unpins it.
            unsafe { self.device.memory.lend(address, size, purpose) };
            (pin.block.size, pin.loans) = (size, pin.loans + 1);
        }
        Ok(self.pinned_address(address))
    }

    /// HIP 5 keeps both addresses in one table, and aborts in `hipHostUnregister` if they are equal.
    pub fn pinned_address(&self, address: u64) -> u64 {
        if process::has_hip_5() { address | ALIAS_BIT } else { address }
    }

    pub fn unpin(&self, address: u64) -> Result {
        let (mut pinned, address) = (lock(&self.memory.pinned), address & !ALIAS_BIT);
        let pin = pinned.get_mut(&address).ok_or(Status::ERROR_INVALID_ARGUMENT)?;
        pin.holders -= 1;
        if pin.holders == 0 {
            (0..pin.loans).for_each(|_| drop(self.device.memory.free(address)));
            pinned.remove(&address);
        }
        Ok(())
    }

    /// Refuses a range that starts at one of our allocations and does not fit it, and one that is not mapped.
    pub fn span(&self, address: u64, size: u64) -> Result<Span> {
        /// A host address is never this close to the arena's.
        const NEAR: u64 = 1 << 18;
        require(address != 0)?;
        let (memory, address) = (&self.device.memory, address & !ALIAS_BIT);
        let near = memory.find(address).or_else(|| memory.nearest(address));
        let ours = near.filter(|near| !near.is_lent() && near.distance_to(address) < NEAR);
        let problem = match ours {
            _ if size == 0 => return Ok(Span { address, size }),
            Some(near) if near.is_freed() => format!("the allocation at {:#x} was freed", near.address),
            Some(near) if !near.contains(address, size) => {
                format!("the allocation at {:#x} has {} bytes", near.address, near.size)
            }
            None if self.mappings.has_hole(address, size) => "some of it is reserved and not mapped".into(),
            None if !is_mapped(address, size) => "there is no such memory".into(),
            _ => return Ok(Span { address, size }),
        };
        link::warn(format!("a copy or fill of {size} bytes at {address:#x} is refused: {problem}"));
        Err(Status::ERROR_INVALID_ARGUMENT)
    }

    pub(super) fn copy(&self, stream: &mut Stream, to: Span, from: Span) {
        let permit = self.sharing.allow_writes();
        // SAFETY: both are spans, and neither lies behind a Rust reference.
        unsafe { std::ptr::copy(from.address as *const u8, to.address as *mut u8, to.size.min(from.size) as usize) };
        drop(permit);
        self.device.copied(stream, to.address, from.address, to.size.min(from.size));
        link::report(&self.device, None);
    }

    pub fn fill(&self, span: Span, value: u32) {
        let permit = self.sharing.allow_writes();
        for offset in (0..span.size / 4).map(|index| 4 * index) {
            // SAFETY: the word lies in the span.
            unsafe { ((span.address + offset) as *mut u32).write_unaligned(value) };
        }
        drop(permit);
        self.device.filled(&mut lock(&self.order.host), span.address, span.size);
        link::report(&self.device, None);
    }
}

impl Span {
    pub fn address(self) -> u64 {
        self.address
    }

    pub fn size(self) -> u64 {
        self.size
    }

    pub fn part(self, offset: u64, size: u64) -> Span {
        assert!(offset + size <= self.size, "a part lies inside its span");
        Span { address: self.address + offset, size }
    }
}

fn is_mapped(address: u64, size: u64) -> bool {
    // SAFETY: the first call takes a number. The second changes nothing, and fails for a range with a hole.
    unsafe {
        let start = address - address % libc::sysconf(libc::_SC_PAGESIZE) as u64;
        address
            .checked_add(size)
            .is_some_and(|end| libc::msync(start as _, (end - start) as usize, libc::MS_ASYNC) == 0)
    }
}
