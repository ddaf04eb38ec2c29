//! The system calls behind the arena.
//!
//! Every range that these functions change is the arena's own, and lies behind no Rust reference.

use std::io;
use std::ops::Range;

use rustix::mm::{self, Advice, MapFlags, MsyncFlags, ProtFlags};

pub(super) const PAGE: u64 = 4096;
pub(super) const HUGE_PAGE: u64 = 2 << 20;

/// The whole pages that hold these bytes, and at least one.
pub(super) fn around(address: u64, bytes: u64) -> Option<Range<u64>> {
    let end = address.checked_add(bytes.max(1))?.checked_next_multiple_of(PAGE)?;
    Some(address / PAGE * PAGE..end)
}

/// Maps zeros at `wish` if that is free, and otherwise anywhere. Gives their address.
pub(super) fn map_near(wish: u64, bytes: u64) -> io::Result<u64> {
    map(wish, bytes, MapFlags::empty())
}

/// Maps zeros where nothing is mapped yet.
pub(super) fn map_exactly(range: &Range<u64>) -> io::Result<()> {
    let bytes = range.end - range.start;
    let address = map(range.start, bytes, MapFlags::FIXED_NOREPLACE)?;
    if address != range.start {
        // A kernel that does not know the flag has taken the address for a wish.
        unmap(&(address..address + bytes));
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    Ok(())
}

/// Puts new zeros in the place of whatever is there. Unlike [`clear`], that also frees the page tables.
pub(super) fn replace(range: &Range<u64>) {
    if map(range.start, range.end - range.start, MapFlags::FIXED).is_err() {
        clear(range);
    }
}

fn map(address: u64, bytes: u64, placement: MapFlags) -> io::Result<u64> {
    let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | placement;
    // SAFETY: only `replace` lets the call replace a mapping, and that one is the arena's own.
    let mapped =
        unsafe { mm::mmap_anonymous(address as _, bytes as usize, ProtFlags::READ | ProtFlags::WRITE, flags) }?;
    let range = mapped as u64..mapped as u64 + bytes;
    advise(&range, Advice::LinuxDontDump);
    // Where huge pages are the default, each small allocation would take one.
    advise(&range, Advice::LinuxNoHugepage);
    Ok(range.start)
}

pub(super) fn unmap(range: &Range<u64>) {
    // SAFETY: see the module.
    _ = unsafe { mm::munmap(range.start as _, (range.end - range.start) as usize) };
}

/// Gives the memory back to the system. The pages stay usable.
pub(super) fn clear(range: &Range<u64>) {
    advise(range, Advice::LinuxDontNeed);
}

pub(super) fn prefer_huge(range: &Range<u64>) {
    advise(range, Advice::LinuxHugepage);
}

fn advise(range: &Range<u64>, advice: Advice) {
    // SAFETY: see the module.
    _ = unsafe { mm::madvise(range.start as _, (range.end - range.start) as usize, advice) };
}

pub(super) fn is_mapped(address: u64) -> bool {
    let page = address - address % rustix::param::page_size() as u64;
    // SAFETY: the call changes nothing, and fails where nothing is mapped.
    unsafe { mm::msync(page as _, 1, MsyncFlags::ASYNC) }.is_ok()
}

/// How many separate mappings a process may have.
pub(super) fn most_mappings() -> usize {
    const LINUX_DEFAULT: usize = 65530;
    let setting = std::fs::read_to_string("/proc/sys/vm/max_map_count").unwrap_or_default();
    setting.trim().parse().unwrap_or(LINUX_DEFAULT)
}

/// The machine's RAM and swap. A larger allocation could only end with the process being killed.
pub(super) fn capacity() -> u64 {
    let info = rustix::system::sysinfo();
    (info.totalram + info.totalswap) * u64::from(info.mem_unit)
}
