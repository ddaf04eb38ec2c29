//! The memory behind shadows: zeros that take room only where they are touched.
//!
//! A process may have only so many mappings (`vm.max_map_count`), and a program can have more buffers than that. So
//! small pieces are cut from shared chunks, and are kept for the next shadow of their size when they are dropped.

use std::collections::BTreeMap;
use std::ops::Range;

use parking_lot::Mutex;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous, munmap};

/// Pieces are multiples of this, which is a multiple of the page size on every host.
const GRANULE: usize = if cfg!(target_arch = "x86_64") { 4 << 10 } else { 64 << 10 };
const LARGEST_SHARED: usize = 1 << 20;
const CHUNK: usize = 8 << 20;
/// Linux puts a mapping at a multiple of this if its size is one.
const HUGE_PAGE: usize = 2 << 20;

/// The addresses of unused pieces, by their size.
static SPARE: Mutex<BTreeMap<usize, Vec<usize>>> = Mutex::new(BTreeMap::new());

pub struct Zeroed {
    address: usize,
    bytes: usize,
}

impl Zeroed {
    /// Gives `None` where the address space is used up.
    pub fn new(bytes: usize) -> Option<Zeroed> {
        let bytes = bytes.max(GRANULE);
        let is_shared = bytes <= LARGEST_SHARED;
        let bytes = if is_shared { bytes.next_power_of_two() } else { bytes.next_multiple_of(HUGE_PAGE) };
        let address = if is_shared { take_shared(bytes) } else { map(bytes) };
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
        let _ = unsafe { madvise(self.start().cast(), self.bytes, Advice::LinuxDontNeed) };
    }

    /// Maps the pages of a range of offsets for writing. A page that is read first takes a second fault when it is
    /// written, which interrupts all other threads.
    pub fn populate(&self, range: Range<usize>) {
        let start = range.start / GRANULE * GRANULE;
        let bytes = range.end.min(self.bytes).saturating_sub(start);
        // SAFETY: the range is ours, and the advice changes no content.
        let _ = unsafe { madvise(self.start().wrapping_add(start).cast(), bytes, Advice::LinuxPopulateWrite) };
    }

    /// Asks for huge pages in a range of offsets. That saves faults, and costs memory if accesses are sparse.
    pub fn prefer_huge_pages(&self, range: Range<usize>) {
        let start = range.start.next_multiple_of(GRANULE);
        let bytes = range.end.min(self.bytes).saturating_sub(start) / GRANULE * GRANULE;
        // SAFETY: the range is ours, and the advice changes no content.
        let _ = unsafe { madvise(self.start().wrapping_add(start).cast(), bytes, Advice::LinuxHugepage) };
    }
}

impl Drop for Zeroed {
    fn drop(&mut self) {
        if self.bytes <= LARGEST_SHARED {
            self.clear();
            SPARE.lock().entry(self.bytes).or_default().push(self.address);
        } else {
            // SAFETY: the mapping is ours, and nothing borrows it any more.
            let _ = unsafe { munmap(self.start().cast(), self.bytes) };
        }
    }
}

fn take_shared(bytes: usize) -> Option<usize> {
    let mut spare = SPARE.lock();
    let pieces = spare.entry(bytes).or_default();
    if pieces.is_empty() {
        let chunk = map(CHUNK)?;
        // SAFETY: the range was just mapped. With huge pages, one touched piece would bring in all its neighbours.
        let _ = unsafe { madvise(chunk as _, CHUNK, Advice::LinuxNoHugepage) };
        pieces.extend((chunk..chunk + CHUNK).step_by(bytes));
    }
    pieces.pop()
}

fn map(bytes: usize) -> Option<usize> {
    let protection = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: a new anonymous mapping disturbs nothing.
    let mapping =
        unsafe { mmap_anonymous(std::ptr::null_mut(), bytes, protection, MapFlags::PRIVATE | MapFlags::NORESERVE) };
    mapping.ok().map(|start| start as usize)
}
