//! The address range from which every allocation comes.
//!
//! The range is mapped once, with no memory behind it until it is touched, and never unmapped. So a kernel that
//! races with a free reads zeros and cannot crash the process. Allocations lie far apart, so that a stray access
//! lands in no other buffer, and freed places are held back, so that a stale pointer is recognised.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{LazyLock, Mutex};

use super::AllocationKind;

pub(super) const PAGE: u64 = 4096;
/// Fixed, so that addresses are the same from run to run.
const BASE: u64 = 0x2000_0000_0000;
const LARGEST_ARENA: u64 = 1 << 45;
const SMALLEST_ARENA: u64 = 1 << 28;
/// An allocation starts a quarter of the way into its slot: no signed or unsigned 32-bit offset leaves a far one.
const FAR_SLOT: u64 = 8 << 30;
const NEAREST_SLOT: u64 = 1 << 20;
/// How many freed slots of one size wait before the oldest is used again.
const QUARANTINE: usize = 1024;
const HUGE_PAGE: u64 = 2 << 20;

/// A power-of-two range that holds one allocation.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    pub start: u64,
    pub size: u64,
}

impl Slot {
    pub fn address(self) -> u64 {
        self.start + self.size / 4
    }
}

#[derive(Default)]
struct Arena {
    base: u64,
    next: u64,
    /// Code lies from here to `end`.
    code: u64,
    end: u64,
    freed: BTreeMap<u64, VecDeque<Slot>>,
    /// No slot lies below this: the addresses are kept for [`occupy`].
    kept: u64,
    /// The same for the addresses from here up.
    kept_code: u64,
    /// The pages outside the arena that [`occupy`] has mapped.
    foreign_pages: BTreeSet<u64>,
}

static ARENA: LazyLock<Mutex<Arena>> = LazyLock::new(|| Mutex::new(Arena::map()));

impl Arena {
    /// Takes less where the address space is limited, as under `ulimit -v`.
    fn map() -> Arena {
        let mut size = LARGEST_ARENA;
        while size >= SMALLEST_ARENA {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
            // SAFETY: without MAP_FIXED the address is a hint, so no existing mapping is replaced.
            let base =
                unsafe { libc::mmap(BASE as _, size as usize, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
            if base != libc::MAP_FAILED {
                advise(base as u64, size, libc::MADV_DONTDUMP);
                // Where huge pages are the default, each small allocation would take one and never give it back.
                advise(base as u64, size, libc::MADV_NOHUGEPAGE);
                let base = base as u64;
                let end = base + size;
                return Arena { base, next: base, code: end, end, kept: base, kept_code: end, ..Arena::default() };
            }
            size /= 2;
        }
        Arena::default()
    }

    /// Where the widely spaced buffers end.
    fn far_end(&self) -> u64 {
        self.end - (self.end - self.base) / 4
    }

    /// Takes a slot of `size` bytes, leaving the addresses from `ceiling` up for smaller ones.
    fn take(&mut self, size: u64, ceiling: u64, quarantine: usize) -> Option<Slot> {
        let freed = self.freed.entry(size).or_default();
        if freed.len() > quarantine {
            return freed.pop_front();
        }
        let start = self.next.next_multiple_of(size.min(4 * HUGE_PAGE));
        (start + size <= ceiling.min(self.code)).then(|| {
            self.next = start + size;
            Slot { start, size }
        })
    }

    /// Takes a slot from the top, that starts no lower than `floor`.
    fn take_for_code(&mut self, size: u64, floor: u64) -> Option<Slot> {
        let start = self.code.checked_sub(size)? & !(size.min(4 * HUGE_PAGE) - 1);
        (start >= floor.max(self.next)).then(|| {
            self.code = start;
            Slot { start, size }
        })
    }
}

/// Buffers get the wide spacing while three quarters of the arena last, and code while its top sixteenth does.
///
/// Code lies above the data. LLVM 19's `malloc` traps unless its heap lies below the variable that describes it.
pub(super) fn reserve(bytes: u64, kind: AllocationKind) -> Option<Slot> {
    let needed = bytes.checked_mul(2)?.checked_next_power_of_two()?.max(NEAREST_SLOT);
    let mut arena = ARENA.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let (end, far_end) = (arena.end, arena.far_end());
    let code_floor = end - (end - arena.base) / 16;
    let slot = match kind {
        AllocationKind::Runtime | AllocationKind::Scratch => None,
        AllocationKind::Device | AllocationKind::HostVisible => arena.take(needed.max(FAR_SLOT), far_end, QUARANTINE),
        AllocationKind::Code => {
            arena.take_for_code(needed.max(FAR_SLOT), code_floor).or_else(|| arena.take_for_code(needed, far_end))
        }
    };
    let slot = slot.or_else(|| arena.take(needed, end, QUARANTINE)).or_else(|| arena.take(needed, end, 0))?;
    if bytes >= HUGE_PAGE {
        advise(slot.address(), bytes / HUGE_PAGE * HUGE_PAGE, libc::MADV_HUGEPAGE);
    }
    Some(slot)
}

/// Makes the pages of a range usable and zero, for memory that must have the address that it had in another process.
///
/// In the arena, that works until the first slot is handed out, and afterwards for the same addresses again.
pub(super) fn occupy(address: u64, bytes: u64) -> Option<()> {
    let (start, end) = (address / PAGE * PAGE, address.checked_add(bytes.max(1))?.checked_next_multiple_of(PAGE)?);
    let mut arena = ARENA.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    if start < arena.base || end > arena.end {
        for page in (start..end).step_by(PAGE as usize) {
            if !arena.foreign_pages.contains(&page) {
                let until = arena.foreign_pages.range(page..end).next().map_or(end, |&known| known);
                map_exactly(page, until - page)?;
                arena.foreign_pages.extend((page..until).step_by(PAGE as usize));
            }
        }
    } else if start >= arena.far_end() {
        if arena.code == arena.kept_code && start >= arena.next {
            arena.kept_code = arena.kept_code.min(start - FAR_SLOT.min((start - arena.next) / 2));
            arena.code = arena.kept_code;
        } else if start < arena.kept_code {
            return None;
        }
    } else if arena.next == arena.kept {
        // As after any allocation, a stray access should land in no other.
        arena.kept = arena.kept.max(end + FAR_SLOT.min((arena.end - end) / 2));
        arena.next = arena.kept;
    } else if end > arena.kept {
        return None;
    }
    advise(start, end - start, libc::MADV_DONTNEED);
    Some(())
}

fn map_exactly(address: u64, bytes: u64) -> Option<()> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED_NOREPLACE;
    // SAFETY: with MAP_FIXED_NOREPLACE the call fails where anything is mapped already.
    let mapped = unsafe { libc::mmap(address as _, bytes as usize, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
    (mapped as u64 == address && address != 0).then_some(())
}

/// Gives the pages back to the system. They read as zeros afterwards.
pub(super) fn release(slot: Slot, bytes: u64) {
    advise(slot.address(), bytes.next_multiple_of(PAGE), libc::MADV_DONTNEED);
    if bytes >= HUGE_PAGE {
        // The slot's next allocation may be a small one.
        advise(slot.address(), bytes / HUGE_PAGE * HUGE_PAGE, libc::MADV_NOHUGEPAGE);
    }
    let mut arena = ARENA.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    arena.freed.entry(slot.size).or_default().push_back(slot);
}

/// Whether the process has memory there that is not the arena's.
pub(super) fn is_mapped_elsewhere(address: u64) -> bool {
    let arena = ARENA.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    // SAFETY: the first call takes a number. The second changes nothing, and fails where nothing is mapped.
    !(arena.base..arena.end).contains(&address)
        && unsafe {
            let page = address - address % libc::sysconf(libc::_SC_PAGESIZE) as u64;
            libc::msync(page as _, 1, libc::MS_ASYNC) == 0
        }
}

/// The machine's RAM and swap. A larger allocation could only end with the process being killed.
pub(super) fn capacity() -> u64 {
    // SAFETY: the structure is plain integers, and `sysinfo` writes nothing beyond it.
    let info = unsafe {
        let mut info: libc::sysinfo = std::mem::zeroed();
        libc::sysinfo(&mut info);
        info
    };
    (info.totalram + info.totalswap) * u64::from(info.mem_unit)
}

fn advise(address: u64, bytes: u64, advice: i32) {
    // SAFETY: the range lies in the arena or was mapped by `occupy`, and no Rust reference points to it.
    unsafe { libc::madvise(address as _, bytes as usize, advice) };
}
