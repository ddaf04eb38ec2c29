//! Makes memory that the host can write start unwritten, by filling it with the word that the `uninit` check looks for.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use wavetrap_machine::{Allocation, AllocationKind};
use wavetrap_system::{Check, FILLER};

use super::Runtime;
use super::pages::{Content, file_in_memory, place};

/// A buffer's whole tiles are private copies of one file, so they take memory only where they are written.
const TILE: u64 = 16 << 20;
const CHUNK: u64 = 64 << 10;

static FILLED_CHUNK: LazyLock<Vec<u8>> = LazyLock::new(|| FILLER.to_le_bytes().repeat(CHUNK as usize / 4));
static FILLED_TILE: LazyLock<Option<File>> = LazyLock::new(|| {
    let file = file_in_memory().ok()?;
    fill(&file, 0..TILE).ok()?;
    Some(file)
});

/// The range consists of whole words.
pub fn fill(file: &File, range: Range<u64>) -> io::Result<()> {
    let fill_chunk = |start: u64| file.write_all_at(&FILLED_CHUNK[..CHUNK.min(range.end - start) as usize], start);
    range.clone().step_by(CHUNK as usize).try_for_each(fill_chunk)
}

impl Runtime {
    /// For managed or pinned memory that the program is about to get.
    pub fn start_unwritten(&self, address: u64) {
        let is_fresh = |allocation: &Allocation| {
            allocation.address == address
                && allocation.purpose.kind == AllocationKind::HostVisible
                && !allocation.is_lent()
        };
        let allocation = self.system.memory.find(address).filter(|allocation| is_fresh(allocation));
        let Some(allocation) = allocation.filter(|_| self.system.options.checks.has(Check::Uninit)) else { return };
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
    FILLED_TILE.as_ref().is_some_and(|file| place(&(address..address + TILE), Content::CopyOf(file)).is_ok())
}
