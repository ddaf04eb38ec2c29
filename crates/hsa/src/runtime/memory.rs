//! The program's allocations and pinned ranges, and the copies and fills that the host asks for.
//!
//! An allocation has the size that was asked for, to the byte, so that the bounds check is exact.

use std::cell::{Cell, OnceCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use rustix::mm::{MsyncFlags, msync};
use wavetrap_machine::{ALIAS_BIT, Allocation, AllocationKind, MemoryError, Purpose};
use wavetrap_model::Frame;
use wavetrap_run::MOST_GPUS;
use wavetrap_run::client::messages;
use wavetrap_system::{Check, Stream};

use super::libgomp::{self, Layout};
use super::requests::Share;
use super::{Runtime, stacks, watch};
use crate::locks::lock;
use crate::process;
use crate::status::{Result, Status, require};
use crate::topology::{Agent, Pool};

/// Compilers widen their loads of kernel arguments past the declared end.
const ARGUMENT_GRANULE: u64 = 256;
const INEXACT_LAYOUT: &str = "a construct maps only some of its variables, and libgomp does not tell which, so an overrun \
                              of one is found only past the size of the largest";

thread_local! {
    static BAD_COPIES: Cell<u64> = const { Cell::new(0) };
}

/// One call stack for all allocations of a call. It is taken when the first one needs it.
type SharedTrace = OnceCell<Arc<dyn Fn() -> Vec<Frame> + Send + Sync>>;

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
    /// It lay in one of our allocations when it was checked.
    is_ours: bool,
}

#[derive(Default)]
pub struct Blocks {
    allocated: Mutex<BTreeMap<u64, Block>>,
    /// The addresses of the blocks that stand for one of libgomp's, by the address that libgomp was given.
    parts: Mutex<BTreeMap<u64, Vec<u64>>>,
    /// By address, how many allocations are freed for kernels and not yet by the client.
    freed_ahead: Mutex<BTreeMap<u64, usize>>,
    /// By the node of the pools' owner.
    bytes: [AtomicU64; 1 + MOST_GPUS as usize],
    pinned: Mutex<BTreeMap<u64, Pin>>,
    /// No pinned range was larger.
    largest_pin: AtomicU64,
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
    pub fn bytes_of(&self, owner: Agent) -> u64 {
        self.count_of(owner).load(Relaxed)
    }

    fn count_of(&self, owner: Agent) -> &AtomicU64 {
        &self.bytes[owner.node() as usize]
    }

    fn insert(&self, block: Block) {
        self.count_of(block.pool.owner()).fetch_add(block.size, Relaxed);
        lock(&self.allocated).insert(block.address, block);
    }

    fn remove(&self, address: u64) -> Option<Block> {
        let block = lock(&self.allocated).remove(&address)?;
        self.count_of(block.pool.owner()).fetch_sub(block.size, Relaxed);
        Some(block)
    }

    fn take_freed_ahead(&self, address: u64) -> bool {
        let mut freed_ahead = lock(&self.freed_ahead);
        let Some(count) = freed_ahead.remove(&address) else { return false };
        freed_ahead.extend((count > 1).then_some((address, count - 1)));
        true
    }

    /// Gives the block that holds `address`, after `edit` has seen it.
    pub fn find(&self, address: u64, edit: impl FnOnce(&mut Block)) -> Option<Block> {
        let address = address & !ALIAS_BIT;
        let mut allocated = lock(&self.allocated);
        let mut pinned = lock(&self.pinned);
        let nearest = allocated.range_mut(..=address).next_back().map(|(_, block)| block);
        let lowest = address.saturating_sub(self.largest_pin.load(Relaxed));
        let pins = pinned.range_mut(lowest..=address).rev().map(|(_, pin)| &mut pin.block);
        let block = nearest.into_iter().chain(pins).find(|block| block.holds(address))?;
        edit(block);
        Some(*block)
    }
}

impl Runtime {
    pub fn allocate(&self, pool: Pool, size: u64) -> Result<u64> {
        require(size > 0)?;
        let kind = pool.kind().ok_or(Status::ERROR_INVALID_ALLOCATION)?;
        if let Some(layout) = (kind == AllocationKind::Device).then(|| libgomp::layout_of(size)).flatten() {
            return self.allocate_parts(pool, layout);
        }
        let (purpose, room) = match kind {
            AllocationKind::Runtime => {
                (Purpose::runtime("kernel arguments"), size.checked_next_multiple_of(ARGUMENT_GRANULE).unwrap_or(size))
            }
            AllocationKind::Device => (pool.purpose(), libgomp::usable_bytes(size)),
            kind => (Purpose { kind, is_written: true, ..pool.purpose() }, size),
        };
        let allocation = self.system.memory.allocate(room, purpose).map_err(refusal)?;
        self.note_stack(&allocation, "allocated", &SharedTrace::new());
        self.note_origin(&allocation);
        let address = allocation.address;
        self.memory.insert(Block { address, size, pool, is_pinned: false, user_data: 0 });
        Ok(address)
    }

    /// For a block of libgomp's, in which each variable is an allocation of its own.
    fn allocate_parts(&self, pool: Pool, mut layout: Layout) -> Result<u64> {
        if !layout.is_exact {
            self.system.note(INEXACT_LAYOUT.into());
        }
        for part in &mut layout.parts {
            // An atomic on a `char` or a `short` is one on the word around it.
            *part = part.start / 4 * 4..part.end.next_multiple_of(4);
        }
        let memory = &self.system.memory;
        let (start, parts) = memory.allocate_parts(&layout.parts, layout.spacing, &pool.purpose()).map_err(refusal)?;
        let stack = SharedTrace::new();
        for part in &parts {
            self.note_stack(part, "allocated", &stack);
            self.memory.insert(Block { address: part.address, size: part.size, pool, is_pinned: false, user_data: 0 });
        }
        lock(&self.memory.parts).insert(start, parts.iter().map(|part| part.address).collect());
        Ok(start)
    }

    pub fn free(&self, address: u64) -> Result {
        if address == 0 || self.memory.take_freed_ahead(address) {
            return Ok(());
        }
        let parts = lock(&self.memory.parts).remove(&address).unwrap_or_else(|| vec![address]);
        let stack = SharedTrace::new();
        parts.into_iter().try_for_each(|part| self.free_one(part, &stack))
    }

    /// Prepares to free an allocation ahead of the client that made it, with this thread's call stack as the place.
    /// Given the stream that does it, the free conflicts with every access that is not ordered before it.
    pub fn free_for_kernels(
        &self,
        address: u64,
    ) -> impl FnOnce(Option<&mut Stream>) -> Option<Arc<Allocation>> + Send + use<> {
        let trace = stacks::capture();
        move |stream| {
            let runtime = Runtime::existing().ok()?;
            let system = &runtime.system;
            let allocation = system.memory.find(address)?;
            system.note_host_stack(&allocation, "freed", trace);
            let was_accessed = allocation.shadow.is_set();
            if let Some(stream) = stream.filter(|stream| was_accessed && !runtime.is_after_all_work(stream)) {
                system.filled(stream, address, allocation.size);
                messages::report(system, None);
            }
            *lock(&runtime.memory.freed_ahead).entry(address).or_default() += 1;
            runtime.memory.remove(address);
            let _ = runtime.stop_sharing(address);
            system.memory.free(address).ok()
        }
    }

    fn free_one(&self, address: u64, stack: &SharedTrace) -> Result {
        if self.memory.remove(address).is_none() {
            let earlier = self.system.memory.nearest(address).filter(|near| near.address == address && near.is_freed());
            messages::warn(match earlier {
                Some(freed) => format!("the allocation at {address:#x} ({} bytes) is freed a second time", freed.size),
                None => format!("{address:#x} is freed, and is not the start of an allocation"),
            });
            return Err(Status::ERROR_INVALID_ALLOCATION);
        }
        watch::forget(address..address + 1);
        self.stop_sharing(address)?;
        self.system.memory.find(address).inspect(|allocation| self.note_stack(allocation, "freed", stack));
        self.system.memory.free(address).map(drop).map_err(|_| Status::ERROR_INVALID_ALLOCATION)
    }

    fn note_stack(&self, allocation: &Arc<Allocation>, event: &'static str, stack: &SharedTrace) {
        if allocation.purpose.kind != AllocationKind::Runtime {
            let trace = stack.get_or_init(|| stacks::capture().into()).clone();
            self.system.note_host_stack(allocation, event, Box::new(move || trace()));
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
            let purpose = Purpose { kind: AllocationKind::HostVisible, is_written: true, ..pool.purpose() };
            // SAFETY: the range is mapped, and the program promises to keep it so until it unpins it.
            unsafe { self.system.memory.lend(address, size, purpose) };
            pin.block.size = size;
            pin.loans += 1;
            self.memory.largest_pin.fetch_max(size, Relaxed);
        }
        Ok(self.pinned_address(address))
    }

    /// HIP 5 keeps both addresses in one table, and aborts in `hipHostUnregister` if they are equal.
    pub fn pinned_address(&self, address: u64) -> u64 {
        if process::has_hip_5() { address | ALIAS_BIT } else { address }
    }

    pub fn unpin(&self, address: u64) -> Result {
        let mut pinned = lock(&self.memory.pinned);
        let address = address & !ALIAS_BIT;
        let pin = pinned.get_mut(&address).ok_or(Status::ERROR_INVALID_ARGUMENT)?;
        pin.holders -= 1;
        if pin.holders == 0 {
            (0..pin.loans).for_each(|_| drop(self.system.memory.free(address)));
            pinned.remove(&address);
        }
        Ok(())
    }

    /// Refuses a range that starts at one of our allocations and does not fit it, and one that is not mapped.
    pub fn span(&self, address: u64, size: u64) -> Result<Span> {
        /// A host address is never this close to the arena's.
        const NEAR: u64 = 1 << 18;
        require(address != 0)?;
        let memory = &self.system.memory;
        let address = address & !ALIAS_BIT;
        let near = memory.find(address).or_else(|| memory.nearest(address));
        let ours = near.filter(|near| !near.is_lent() && near.distance_to(address) < NEAR);
        let span = Span { address, size, is_ours: ours.is_some() && size > 0 };
        let is_misused = |near: &&Arc<Allocation>| size > 0 && (near.is_freed() || !near.contains(address, size));
        if let Some(misused) = ours.as_ref().filter(is_misused) {
            self.report_bad_copy(misused, span, Some(stacks::capture()()));
        }
        let problem = match ours {
            _ if size == 0 => return Ok(span),
            Some(near) if near.is_freed() => format!("the allocation at {:#x} was freed", near.address),
            Some(near) if !near.contains(address, size) => {
                format!("the allocation at {:#x} has {} bytes", near.address, near.size)
            }
            None if self.mappings.has_hole(address, size) => "some of it is reserved and not mapped".into(),
            None if !is_mapped(address, size) => "there is no such memory".into(),
            _ => return Ok(span),
        };
        messages::warn(format!("a copy or fill of {size} bytes at {address:#x} is refused: {problem}"));
        Err(Status::ERROR_INVALID_ARGUMENT)
    }

    /// Keeps the span's pages mapped. Fails if it was freed while its copy waited.
    fn hold(&self, span: Span) -> Result<Option<Arc<Allocation>>> {
        if !span.is_ours || span.size == 0 {
            return Ok(None);
        }
        let allocation = self.system.memory.find(span.address);
        if allocation.is_none() {
            let freed = self.system.memory.nearest(span.address).filter(|near| near.is_freed());
            freed.inspect(|freed| self.report_bad_copy(freed, span, None));
            messages::warn(format!(
                "a copy or fill at {:#x} is left out: the allocation was freed meanwhile",
                span.address
            ));
        }
        allocation.map(Some).ok_or(Status::ERROR_INVALID_ALLOCATION)
    }

    /// How many of its copies and fills have been reported for not fitting their buffers.
    pub fn bad_copies_of_this_thread() -> u64 {
        BAD_COPIES.get()
    }

    fn report_bad_copy(&self, allocation: &Allocation, span: Span, call: Option<Vec<Frame>>) {
        BAD_COPIES.set(BAD_COPIES.get() + 1);
        self.system.report_bad_copy(allocation, span.address, span.size, call);
        messages::report(&self.system, None);
    }

    pub(super) fn copy(&self, stream: &mut Stream, to: Span, from: Span, share: Option<&Share>) {
        let (Ok(target), Ok(_source)) = (self.hold(to), self.hold(from)) else { return };
        self.look_for_orphans([to.address, from.address], None);
        let permit = self.ipc.allow_writes();
        // SAFETY: both are spans, and neither lies behind a Rust reference.
        unsafe { std::ptr::copy(from.address as *const u8, to.address as *mut u8, to.size.min(from.size) as usize) };
        drop(permit);
        self.system.copied(stream, to.address, from.address, to.size.min(from.size));
        self.note_work(stream);
        let is_to_host = target.is_none_or(|target| target.is_host_visible());
        if let Some(Share(request)) =
            share.filter(|_| is_to_host && self.system.options.checks.has(Check::UninitCopies))
        {
            lock(&request.unwritten).add(&self.system, from.bytes());
        }
        messages::report(&self.system, None);
    }

    pub fn fill(&self, span: Span, value: u32) {
        let Ok(_target) = self.hold(span) else { return };
        let permit = self.ipc.allow_writes();
        for offset in (0..span.size / 4).map(|index| 4 * index) {
            // SAFETY: the word lies in the span.
            unsafe { ((span.address + offset) as *mut u32).write_unaligned(value) };
        }
        drop(permit);
        self.system.filled(&mut lock(&self.order.host), span.address, span.size);
        self.retire_settled_work();
        messages::report(&self.system, None);
    }
}

impl Span {
    pub fn address(self) -> u64 {
        self.address
    }

    pub fn size(self) -> u64 {
        self.size
    }

    pub fn bytes(self) -> Range<u64> {
        self.address..self.address + self.size
    }

    pub fn part(self, offset: u64, size: u64) -> Span {
        assert!(offset + size <= self.size, "a part lies inside its span");
        Span { address: self.address + offset, size, ..self }
    }
}

fn refusal(error: MemoryError) -> Status {
    messages::warn(error.to_string());
    let is_too_large = matches!(error, MemoryError::TooLarge(..));
    if is_too_large { Status::ERROR_INVALID_ALLOCATION } else { Status::ERROR_OUT_OF_RESOURCES }
}

fn is_mapped(address: u64, size: u64) -> bool {
    let start = address - address % rustix::param::page_size() as u64;
    // SAFETY: the call changes nothing, and fails for a range with a hole.
    let has_no_hole = |end: u64| unsafe { msync(start as _, (end - start) as usize, MsyncFlags::ASYNC) }.is_ok();
    address.checked_add(size).is_some_and(has_no_hole)
}
