//! The memory behind shadows: zeros that take room only where they are touched.
//!
//! A process may have only so many mappings (`vm.max_map_count`), and a program can have more buffers than that. So
//! small pieces are cut from shared chunks, and are kept for the next shadow of their size when they are dropped.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::locked;

/// Pieces are multiples of this, which is a multiple of the page size on every host.
const GRANULE: usize = if cfg!(target_arch = "x86_64") { 4 << 10 } else { 64 << 10 };
const LARGEST_SHARED: usize = 1 << 20;
const CHUNK: usize = 8 << 20;

/// The addresses of unused pieces, by their size.
static SPARE: Mutex<BTreeMap<usize, Vec<usize>>> = Mutex::new(BTreeMap::new());
/// The address space is the process's, so this is too.
static WAS_REFUSED: AtomicBool = AtomicBool::new(false);

pub struct Zeroed {
    address: usize,
    bytes: usize,
}

impl Zeroed {
    /// Gives `None` where the address space is used up. The run then fails, through [`take_refusal`].
    pub fn new(bytes: usize) -> Option<Zeroed> {
        let bytes = bytes.max(GRANULE);
        let is_shared = bytes <= LARGEST_SHARED;
        let bytes = if is_shared { bytes.next_power_of_two() } else { bytes };
        let address = if is_shared { take_shared(bytes) } else { map(bytes) };
        if address.is_none() {
            WAS_REFUSED.store(true, Relaxed);
        }
        Some(Zeroed { address: address?, bytes })
    }

    /// Aligned to a page.
    #[inline(always)]
    pub fn start(&self) -> *mut u8 {
        self.address as *mut u8
    }

    /// Gives the memory back to the system. It reads as zeros again.
    pub fn clear(&self) {
        // SAFETY: the range is ours, and stays mapped.
        unsafe { libc::madvise(self.start().cast(), self.bytes, libc::MADV_DONTNEED) };
    }
}

impl Drop for Zeroed {
    fn drop(&mut self) {
        if self.bytes <= LARGEST_SHARED {
            self.clear();
            locked(&SPARE).entry(self.bytes).or_default().push(self.address);
        } else {
            // SAFETY: the mapping is ours, and nothing borrows it any more.
            unsafe { libc::munmap(self.start().cast(), self.bytes) };
        }
    }
}

/// Whether a check has gone without the memory that it needs, since the last call.
pub fn take_refusal() -> bool {
    WAS_REFUSED.swap(false, Relaxed)
}

fn take_shared(bytes: usize) -> Option<usize> {
    let mut spare = locked(&SPARE);
    let pieces = spare.entry(bytes).or_default();
    if pieces.is_empty() {
        let chunk = map(CHUNK)?;
        // SAFETY: the range was just mapped. With huge pages, one touched piece would bring in all its neighbours.
        unsafe { libc::madvise(chunk as _, CHUNK, libc::MADV_NOHUGEPAGE) };
        pieces.extend((chunk..chunk + CHUNK).step_by(bytes));
    }
    pieces.pop()
}

fn map(bytes: usize) -> Option<usize> {
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a new anonymous mapping disturbs nothing.
    let mapping = unsafe { libc::mmap(std::ptr::null_mut(), bytes, protection, flags, -1, 0) };
    (mapping != libc::MAP_FAILED).then_some(mapping as usize)
}
