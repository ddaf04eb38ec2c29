//! Reads of this process's memory that fail, and do not crash, if nothing is there.

use std::fs::File;
use std::os::unix::fs::FileExt;

pub struct OwnMemory(File);

impl OwnMemory {
    pub fn open() -> Option<OwnMemory> {
        File::open("/proc/self/mem").ok().map(OwnMemory)
    }

    pub fn file(&self) -> &File {
        &self.0
    }

    pub fn array<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact_at(&mut bytes, address).ok().map(|()| bytes)
    }

    /// `None` too for a length that can only have come from memory that is no longer what it was.
    pub fn bytes(&self, address: u64, length: u64) -> Option<Vec<u8>> {
        const MOST_BYTES: u64 = 1 << 24;
        let mut bytes = (length <= MOST_BYTES).then(|| vec![0; length as usize])?;
        self.0.read_exact_at(&mut bytes, address).ok().map(|()| bytes)
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        self.array(address).map(u64::from_le_bytes)
    }

    pub fn int(&self, address: u64) -> Option<i32> {
        self.array(address).map(i32::from_le_bytes)
    }
}
