//! Stream-ordered allocations, each with an address and a size of its own.
//!
//! HIP's pools use a block again, which hides a use after free, an overrun and an unwritten read. So the program gets a
//! *block* from a private pool that is emptied before each allocation. The pool that the program named gives a *twin* of
//! the same size, which nothing touches: it keeps that pool's limits, errors and statistics true.
//!
//! A block is freed for kernels when its stream reaches the free. It is then *spent*, and goes back to HIP at the next
//! allocation. All of this is done on a private stream, so that it orders none of the program's work.
//!
//! Calls that a stream captures into a graph are left to HIP.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use wavetrap_machine::Allocation;
use wavetrap_system::Checks;

use super::real::{self, Handle, HipStatus, INVALID_VALUE, PoolProperties, SUCCESS, check};
use super::streams;
use crate::locks::lock;
use crate::process::has_hip_5;
use crate::runtime::{Runtime, queueing};

/// A host that runs ahead of its streams is held up beyond this, since HIP's pool would have used one block for all.
const MOST_FREED_BYTES: usize = 512 << 20;
/// The streams may be waiting for the host in turn.
const LONGEST_HOLD_UP: Duration = Duration::from_secs(1);

/// By HIP's number of the GPU.
static POOLS: Mutex<BTreeMap<i32, PrivatePool>> = Mutex::new(BTreeMap::new());
/// By address, until they have gone back to HIP. HIP calls its own `hipMemGetInfo` and `hipFree`, and gets ours, which need
/// these. So unlike `POOLS`, they are never locked during a call of HIP.
static BLOCKS: Mutex<BTreeMap<u64, Block>> = Mutex::new(BTreeMap::new());

struct PrivatePool {
    handle: Handle,
    stream: Handle,
    /// Of the blocks that the program has freed.
    freed_bytes: usize,
    spend: Sender<Spent>,
    spent: Receiver<Spent>,
}

/// A block's address, and its allocation, which keeps that address from being given out again.
type Spent = (u64, Option<Arc<Allocation>>);

struct Block {
    device: i32,
    size: usize,
    /// `None` once the program has freed the block.
    twin: Option<u64>,
}

impl PrivatePool {
    fn new(device: i32) -> Result<PrivatePool, HipStatus> {
        const NON_BLOCKING: u32 = 1;
        const PINNED: u32 = 1;
        const ON_DEVICE: u32 = 1;
        // Whatever its settings are, HIP 7 does not carve the blocks of such a pool out of one mapped range.
        const EXPORTABLE: u32 = 1;
        let properties = PoolProperties {
            allocation_type: PINNED,
            handle_types: EXPORTABLE,
            location_type: ON_DEVICE,
            device,
            ..Default::default()
        };
        let (spend, spent) = channel();
        let mut pool = PrivatePool { handle: 0, stream: 0, freed_bytes: 0, spend, spent };
        check(real::on_device(device, || real::hipStreamCreateWithFlags(&mut pool.stream, NON_BLOCKING)))?;
        check(real::hipMemPoolCreate(&mut pool.handle, &properties))?;
        Ok(pool)
    }

    fn return_spent(&mut self) {
        let mut returned = Vec::new();
        loop {
            let patience = if self.freed_bytes > MOST_FREED_BYTES { LONGEST_HOLD_UP } else { Duration::ZERO };
            let Ok((address, allocation)) = self.spent.recv_timeout(patience) else { break };
            self.freed_bytes -= lock(&BLOCKS).remove(&address).filter(|it| it.twin.is_none()).map_or(0, |it| it.size);
            real::hipFreeAsync(address, self.stream);
            returned.push(allocation);
        }
        if !returned.is_empty() {
            real::hipStreamSynchronize(self.stream);
            real::hipMemPoolTrimTo(self.handle, 0);
        }
    }

    fn fresh_block(&mut self, runtime: &Runtime, size: usize) -> Result<u64, HipStatus> {
        loop {
            let mut block = 0;
            check(real::hipMallocFromPoolAsync(&mut block, size, self.handle, self.stream))?;
            if runtime.system.memory.find(block).is_some() && !lock(&BLOCKS).contains_key(&block) {
                return Ok(block);
            }
            // HIP has kept an old one after all.
            let _ = self.spend.send((block, runtime.free_for_kernels(block)(None)));
        }
    }
}

/// Runs our own calls of HIP, which must not disturb a capture that another stream is making.
fn privately<T>(calls: impl FnOnce() -> T) -> T {
    const RELAXED: u32 = 2;
    let mut mode = RELAXED;
    real::hipThreadExchangeStreamCaptureMode(&mut mode);
    let result = queueing::during(calls);
    real::hipThreadExchangeStreamCaptureMode(&mut mode);
    result
}

/// `from_named_pool` makes the program's own call, on the stream that it is given.
pub fn allocate(to: *mut u64, size: usize, stream: Handle, from_named_pool: impl Fn(Handle) -> HipStatus) -> HipStatus {
    // This comes first, since it may be the call that starts the runtime.
    let is_plain = !to.is_null() && size > 0 && streams::is_running(stream);
    let runtime = Runtime::existing().ok().filter(|runtime| runtime.system.options.checks != Checks::NONE);
    let Some(runtime) = runtime.filter(|_| is_plain) else { return from_named_pool(stream) };
    let allocated = privately(|| {
        let device = real::device_of(stream);
        let mut pools = lock(&POOLS);
        let pool = match pools.entry(device) {
            Entry::Occupied(pool) => pool.into_mut(),
            Entry::Vacant(none) => none.insert(PrivatePool::new(device)?),
        };
        pool.return_spent();
        check(from_named_pool(pool.stream))?;
        // SAFETY: HIP has just written there.
        let twin = unsafe { to.read_unaligned() };
        let block = pool.fresh_block(runtime, size).inspect_err(|_| _ = real::hipFreeAsync(twin, pool.stream))?;
        lock(&BLOCKS).insert(block, Block { device, size, twin: Some(twin) });
        if let [Some(block), Some(twin)] = [block, twin].map(|address| runtime.system.memory.find(address)) {
            block.admit(twin.peers() | twin.purpose.gpu.map_or(0, |owner| 1 << owner));
        }
        // SAFETY: as above.
        unsafe { to.write_unaligned(block) };
        Ok(())
    });
    allocated.err().unwrap_or(SUCCESS)
}

/// `hipFreeAsync`
pub fn free_in_stream(address: u64, stream: Handle) -> HipStatus {
    let Some(runtime) = owner_of(address).filter(|_| streams::is_running(stream)) else {
        return real::hipFreeAsync(address, stream);
    };
    let Some(spend) = give_up(address) else { return INVALID_VALUE };
    let free = runtime.free_for_kernels(address);
    match streams::end_of(runtime, stream) {
        Some(end) => end.when_reached(move |order| _ = spend.send((address, free(Some(order))))),
        None => {
            real::hipStreamSynchronize(stream);
            let _ = spend.send((address, free(None)));
        }
    }
    SUCCESS
}

/// `hipFree`, which waits for the device.
pub fn free(address: u64) -> HipStatus {
    let Some(runtime) = owner_of(address) else { return real::hipFree(address) };
    let device = lock(&BLOCKS).get(&address).map_or(0, |block| block.device);
    let status = real::on_device(device, real::hipDeviceSynchronize);
    if status != SUCCESS {
        return status;
    }
    let Some(spend) = give_up(address) else { return INVALID_VALUE };
    let _ = spend.send((address, runtime.free_for_kernels(address)(None)));
    SUCCESS
}

/// `hipMemGetInfo`, in which only the twins count.
pub fn memory_info(free: *mut usize, total: *mut usize) -> HipStatus {
    let Some(runtime) = Runtime::existing().ok().filter(|_| !free.is_null()) else {
        return real::hipMemGetInfo(free, total);
    };
    // HIP 5 keeps its own count. Later versions ask for ours, which a block leaves when it is freed for kernels.
    let device = real::current_device();
    let counts = |&(&address, block): &(&u64, &Block)| {
        block.device == device && (has_hip_5() || runtime.system.memory.find(address).is_some())
    };
    let extra_bytes: usize = lock(&BLOCKS).iter().filter(counts).map(|(_, block)| block.size).sum();
    let status = real::hipMemGetInfo(free, total);
    if status == SUCCESS {
        // SAFETY: HIP has just written there.
        unsafe { free.write_unaligned(free.read_unaligned() + extra_bytes) };
    }
    status
}

/// Before a reset, which destroys the current GPU's private stream and frees its blocks.
pub fn forget() {
    if Runtime::existing().is_ok() {
        let device = real::current_device();
        lock(&POOLS).remove(&device).into_iter().for_each(|mut pool| pool.return_spent());
        lock(&BLOCKS).retain(|_, block| block.device != device);
    }
}

/// Whether the program has freed a block that starts there. Its stream may not have come that far.
pub fn has_freed(address: u64) -> bool {
    lock(&BLOCKS).get(&address).is_some_and(|block| block.twin.is_none())
}

/// `hipMemPoolSetAccess` opens a twin to other GPUs, and means this block.
pub fn block_with_twin(twin: u64) -> Option<u64> {
    lock(&BLOCKS).iter().find(|(_, block)| block.twin == Some(twin)).map(|(&address, _)| address)
}

/// The runtime, if a block starts there.
fn owner_of(address: u64) -> Option<&'static Runtime> {
    let runtime = Runtime::existing().ok()?;
    lock(&BLOCKS).contains_key(&address).then_some(runtime)
}

/// Frees the block's twin, and gives the way to say that the block is spent. `None` if it is freed already.
fn give_up(block: u64) -> Option<Sender<Spent>> {
    let mut pools = lock(&POOLS);
    let (device, size, twin) = lock(&BLOCKS).get_mut(&block).map(|it| (it.device, it.size, it.twin.take()))?;
    let pool = pools.get_mut(&device)?;
    let twin = twin?;
    pool.freed_bytes += size;
    privately(|| real::hipFreeAsync(twin, pool.stream));
    Some(pool.spend.clone())
}
