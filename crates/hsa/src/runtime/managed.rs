//! Makes managed memory start unwritten, by filling it with the word that the `uninit` check looks for.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::sync::LazyLock;

use wavetrap_machine::{Allocation, AllocationKind};
use wavetrap_system::{Check, FILLER};

use super::Runtime;
use super::mappings::file_in_memory;

/// A buffer's whole tiles are private copies of one file, so they take memory only where they are written.
const TILE: u64 = 16 << 20;
const CHUNK: u64 = 64 << 10;

static FILLED_CHUNK: LazyLock<Vec<u8>> = LazyLock::new(|| FILLER.to_le_bytes().repeat(CHUNK as usize / 4));
static FILLED_TILE: LazyLock<Option<File>> = LazyLock::new(|| {
    let mut file = file_in_memory().ok()?;
    (0..TILE / CHUNK).try_for_each(|_| file.write_all(&FILLED_CHUNK)).ok()?;
    Some(file)
});

impl Runtime {
    /// For what `hipMallocManaged` is about to return.
    pub fn start_unwritten(&self, address: u64) {
        let is_fresh = |allocation: &Allocation| {
            allocation.address == address
                && allocation.purpose.kind == AllocationKind::HostVisible
                && !allocation.is_lent()
        };
        let allocation = self.device.memory.find(address).filter(|allocation| is_fresh(allocation));
        let Some(allocation) = allocation.filter(|_| self.device.options.checks.has(Check::Uninit)) else { return };
        let mut next = address;
        while allocation.contains(next, TILE) && map_tile(next) {
            next += TILE;
        }
        for start in (next..allocation.end()).step_by(CHUNK as usize) {
            let bytes = CHUNK.min(allocation.end() - start);
            allocation.write(start, &FILLED_CHUNK[..bytes as usize]);
        }
        allocation.note_filler();
    }
}

fn map_tile(address: u64) -> bool {
    let Some(file) = &*FILLED_TILE else { return false };
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_NORESERVE | libc::MAP_FIXED;
    // SAFETY: the range lies in an allocation that the program has not been given yet.
    unsafe { libc::mmap(address as _, TILE as usize, access, flags, file.as_raw_fd(), 0) != libc::MAP_FAILED }
}
