//! Tells the runtime which of the memory that both sides can touch is the program's, and not HIP's own.

use std::sync::Mutex;

use super::real::{self, HipStatus, SUCCESS};
use crate::locks::lock;
use crate::runtime::watch::{self, BufferKind};
use crate::runtime::{OwnMemory, Runtime};

/// Where the program keeps the addresses of its `__managed__` variables, and their sizes. HIP 7 gets them before the
/// runtime has started.
static VARIABLES: Mutex<Vec<(u64, u64)>> = Mutex::new(Vec::new());

/// Follows a call that may have put the address of memory which the host can write into `result`.
pub fn allocated(result: *mut u64, kind: BufferKind, status: HipStatus) -> HipStatus {
    if let (SUCCESS, Ok(runtime)) = (status, Runtime::existing()) {
        // SAFETY: HIP has just written there.
        let address = unsafe { result.read_unaligned() };
        runtime.start_unwritten(address);
        runtime.watch_allocation(address, kind);
    }
    status
}

pub fn register(address: u64, size: usize, flags: u32) -> HipStatus {
    let status = real::hipHostRegister(address, size, flags);
    if let (SUCCESS, Ok(runtime)) = (status, Runtime::existing()) {
        runtime.watch_registered(address..address + size as u64);
        if is_shared_mapping(address) {
            runtime.sharers.join();
        }
    }
    status
}

/// Whether other processes may have the page at this address too.
fn is_shared_mapping(address: u64) -> bool {
    let holds_shared = |line: &str| {
        let (start, rest) = line.split_once('-')?;
        let (end, permissions) = rest.split_once(' ')?;
        let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        range.contains(&address).then(|| permissions.as_bytes().get(3) == Some(&b's'))
    };
    std::fs::read_to_string("/proc/self/maps").is_ok_and(|maps| maps.lines().find_map(holds_shared) == Some(true))
}

/// Programs call it on memory that may not be registered, so a refusal is no finding.
pub fn unregister(address: u64) -> HipStatus {
    let status = real::hipHostUnregister(address);
    if status == SUCCESS {
        watch::forget(address..address + 1);
    }
    status
}

pub fn note_variable(pointer: u64, size: usize) -> HipStatus {
    lock(&VARIABLES).push((pointer, size as u64));
    SUCCESS
}

/// Before each request for work.
pub fn watch_new_variables() {
    // A launch may be the program's first call.
    if Runtime::existing().is_err() && !lock(&VARIABLES).is_empty() {
        real::hipInit(0);
    }
    let Ok(runtime) = Runtime::existing() else { return };
    let variables = std::mem::take(&mut *lock(&VARIABLES));
    for (pointer, size) in variables {
        // The library that has it may be gone again.
        if let Some(address) = OwnMemory::open().and_then(|memory| memory.word(pointer)) {
            runtime.watch_variable(address..address.saturating_add(size));
        }
    }
}
