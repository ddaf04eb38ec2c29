//! The blocks of the host's `malloc`, for kernels that may use them.
//!
//! This library stands in for `malloc` and its kin, which only pass the call on until recording starts. That is at the
//! first call if `HSA_XNACK` is 1. From then on each block is noted with its exact size, and has a *margin* after it, in
//! which a kernel's overrun lands. A freed block stays in *quarantine* for a while, so that no other gets its address.
//!
//! Nothing here calls these functions, or takes another lock, while it holds the table.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::ffi::{CStr, c_int};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock};

use wavetrap_isa::TargetId;

use crate::c_library::{real, stand_ins};
use crate::locks::lock;

const QUARANTINE_BYTES: usize = 128 << 20;
/// The C library keeps a block's size before it.
const HEADER_BYTES: u64 = 16;

const UNDECIDED: u8 = 0;
const OFF: u8 = 1;
const FROM_THE_START: u8 = 2;
const SINCE_LATER: u8 = 3;
static RECORDING: AtomicU8 = AtomicU8::new(UNDECIDED);

static TABLE: Mutex<Table> = Mutex::new(Table { blocks: BTreeMap::new(), quarantine: VecDeque::new(), held: 0 });
/// Told of memory that kernels may have used, before it goes.
static WATCHER: OnceLock<fn(Loss)> = OnceLock::new();

thread_local! {
    /// Held across a `fork`, so that the child finds the table whole.
    static FORKING: Cell<Option<ManuallyDrop<MutexGuard<'static, Table>>>> = const { Cell::new(None) };
}

pub enum Loss {
    /// The block at this address.
    Freed(u64),
    Unmapped(Range<u64>),
}

#[derive(Clone, Copy)]
pub struct Block {
    pub address: u64,
    pub size: u64,
    pub is_freed: bool,
    /// [`locate`] has given it before.
    pub is_known: bool,
}

/// Where an address lies.
pub enum Place {
    /// In this block, or in its header or margin.
    At(Block),
    /// In this range, which no block reaches into.
    Between(Range<u64>),
}

struct Table {
    blocks: BTreeMap<u64, Block>,
    /// The oldest first.
    quarantine: VecDeque<u64>,
    /// Its bytes.
    held: usize,
}

/// Small blocks are many, and a large one's margin is never touched.
fn with_margin(size: usize) -> usize {
    size.saturating_add(size.clamp(32, 16 << 10))
}

impl Block {
    fn reach(&self) -> Range<u64> {
        self.address - HEADER_BYTES..self.address + with_margin(self.size as usize) as u64
    }
}

pub fn is_xnack_asked_for() -> bool {
    // SAFETY: the name is a C string, and so is the value, if there is one.
    unsafe {
        let value = libc::getenv(c"HSA_XNACK".as_ptr());
        !value.is_null() && CStr::from_ptr(value) == c"1"
    }
}

/// Whether kernels on this chip may use the host's own memory.
pub fn is_open_to(chip: TargetId) -> bool {
    chip.xnack == Some(true) && is_xnack_asked_for()
}

/// For a program that has set `HSA_XNACK` by itself. Its earlier blocks stay unknown.
pub fn start_recording() {
    start(SINCE_LATER);
}

pub fn knows_every_block() -> bool {
    RECORDING.load(Relaxed) == FROM_THE_START
}

pub fn watch(watcher: fn(Loss)) {
    WATCHER.get_or_init(|| watcher);
}

pub fn locate(address: u64) -> Place {
    let blocks = &mut lock(&TABLE).blocks;
    let next = blocks.range(address.saturating_add(HEADER_BYTES + 1)..).next();
    let end = next.map_or(u64::MAX, |(_, block)| block.reach().start);
    match blocks.range_mut(..=address.saturating_add(HEADER_BYTES)).next_back() {
        Some((_, block)) if block.reach().contains(&address) => {
            let found = *block;
            block.is_known = true;
            Place::At(found)
        }
        before => Place::Between(before.map_or(0, |(_, block)| block.reach().end)..end),
    }
}

fn start(since: u8) {
    extern "C" fn before_fork() {
        FORKING.set(Some(ManuallyDrop::new(lock(&TABLE))));
    }
    extern "C" fn after_fork() {
        drop(FORKING.take().map(ManuallyDrop::into_inner));
    }
    if RECORDING.try_update(Relaxed, Relaxed, |state| (state <= OFF).then_some(since)).is_ok() {
        // SAFETY: the library is never unloaded, so the functions stay.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(after_fork)) };
    }
}

#[inline(always)]
fn is_recording() -> bool {
    RECORDING.load(Relaxed) != OFF && may_record()
}

#[inline(never)]
fn may_record() -> bool {
    unsafe extern "C" {
        static environ: *const u8;
    }
    if RECORDING.load(Relaxed) == UNDECIDED {
        // SAFETY: freeing nothing is allowed. The variable is null until the C library has started.
        let has_environment = unsafe {
            // Looking `free` up frees the loader's last error, so it must be done before there can be one.
            real::free(0);
            !environ.is_null()
        };
        match has_environment {
            true if is_xnack_asked_for() => start(FROM_THE_START),
            true => RECORDING.store(OFF, Relaxed),
            false => {}
        }
    }
    // Other libraries' handlers of a fork may allocate.
    let held = FORKING.take();
    let is_forking = held.is_some();
    FORKING.set(held);
    RECORDING.load(Relaxed) > OFF && !is_forking
}

/// `allocate` is given the size to ask for.
#[inline(always)]
fn recorded(size: usize, allocate: impl FnOnce(usize) -> u64) -> u64 {
    if !is_recording() {
        return allocate(size);
    }
    let address = allocate(with_margin(size));
    note(address, size);
    address
}

fn note(address: u64, size: usize) {
    if address != 0 {
        lock(&TABLE).blocks.insert(address, Block { address, size: size as u64, is_freed: false, is_known: false });
    }
}

/// # Safety
/// As for `free`.
unsafe fn release(address: u64) {
    let block =
        lock(&TABLE).blocks.get_mut(&address).map(|block| std::mem::replace(block, Block { is_freed: true, ..*block }));
    let Some(block) = block else {
        // SAFETY: the caller's promise.
        return unsafe { real::free(address) };
    };
    if block.is_freed {
        // The C library would notice, and do the same.
        let _ = rustix::io::write(std::io::stderr(), b"free(): double free detected\n");
        std::process::abort();
    } else if let Some(watcher) = WATCHER.get().filter(|_| block.is_known) {
        watcher(Loss::Freed(address));
    }
    let mut table = lock(&TABLE);
    table.quarantine.push_back(address);
    table.held += with_margin(block.size as usize);
    while table.held > QUARANTINE_BYTES && table.quarantine.len() > 1 {
        let Some(oldest) = table.quarantine.pop_front().and_then(|oldest| table.blocks.remove(&oldest)) else {
            continue;
        };
        table.held -= with_margin(oldest.size as usize);
        drop(table);
        // SAFETY: the program has freed it.
        unsafe { real::free(oldest.address) };
        table = lock(&TABLE);
    }
}

/// # Safety
/// As for `realloc`.
unsafe fn resize(address: u64, size: usize) -> u64 {
    let mut table = lock(&TABLE);
    let old = table.blocks.get(&address).copied();
    let Some(old) = old.filter(|old| old.is_known || old.is_freed || size == 0) else {
        // No kernel has used it, so it may grow in place.
        table.blocks.remove(&address);
        drop(table);
        // SAFETY: the caller's promise.
        let resized = recorded(size, |size| unsafe { real::realloc(address, size) });
        old.filter(|_| resized == 0).inspect(|old| note(address, old.size as usize));
        return resized;
    };
    drop(table);
    // SAFETY: the caller's promise. Both blocks have the bytes that are copied.
    unsafe {
        let moved = if size == 0 { 0 } else { malloc(size) };
        if moved != 0 {
            (moved as *mut u8).copy_from_nonoverlapping(address as *const u8, size.min(old.size as usize));
        }
        if moved != 0 || size == 0 {
            release(address);
        }
        moved
    }
}

stand_ins! {
    malloc(size: usize) -> u64 = recorded(size, |size| real::malloc(size));
    calloc(count: usize, each: usize) -> u64 = recorded(count.saturating_mul(each), |size| real::calloc(1, size));
    realloc(address: u64, size: usize) -> u64 =
        if is_recording() { resize(address, size) } else { real::realloc(address, size) };
    memalign(alignment: usize, size: usize) -> u64 = recorded(size, |size| real::memalign(alignment, size));
    aligned_alloc(alignment: usize, size: usize) -> u64 = recorded(size, |size| real::aligned_alloc(alignment, size));
    valloc(size: usize) -> u64 = recorded(size, |size| real::valloc(size));
    posix_memalign(result: *mut u64, alignment: usize, size: usize) -> c_int = {
        let mut error = 0;
        recorded(size, |size| {
            error = real::posix_memalign(result, alignment, size);
            if error == 0 { *result } else { 0 }
        });
        error
    };
    free(address: u64) -> () = if is_recording() && address != 0 { release(address) } else { real::free(address) };
    munmap(address: u64, size: usize) -> c_int = {
        WATCHER.get().inspect(|watcher| watcher(Loss::Unmapped(address..address.saturating_add(size as u64))));
        real::munmap(address, size)
    };
}
