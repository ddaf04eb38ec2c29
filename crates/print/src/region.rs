//! Memory that the host shares with running waves. Outside it, loads give zero and stores do nothing.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use wavetrap_machine::{Allocation, Memory, MemoryError, Purpose};

#[derive(Clone)]
pub(crate) struct Region {
    allocation: Arc<Allocation>,
    pub address: u64,
}

impl Region {
    pub fn allocate(memory: &Memory, name: &str, bytes: u64) -> Result<Region, MemoryError> {
        let allocation = memory.allocate(bytes, Purpose::runtime(name))?;
        Ok(Region { address: allocation.address, allocation })
    }

    /// From `address` to the end of its allocation, if that is writable and at least `bytes`.
    pub fn find(memory: &Memory, address: u64, bytes: u64) -> Option<Region> {
        let allocation = memory.find(address).filter(|found| found.contains(address, bytes))?;
        (address.is_multiple_of(8) && allocation.purpose.read_only_bytes == 0).then_some(Region { allocation, address })
    }

    pub fn size(&self) -> u64 {
        self.allocation.end() - self.address
    }

    pub fn read(&self, offset: u64, bytes: u64) -> Vec<u8> {
        let mut data = vec![0; bytes.min(self.size().saturating_sub(offset)) as usize];
        self.allocation.read(self.address + offset, &mut data);
        data
    }

    pub fn write(&self, offset: u64, data: &[u8]) {
        self.allocation.write(self.address + offset, data);
    }

    pub fn load(&self, offset: u64) -> u32 {
        self.word(offset).map_or(0, |word| word.load(SeqCst))
    }

    pub fn store(&self, offset: u64, value: u32) {
        self.word(offset).inspect(|word| word.store(value, SeqCst));
    }

    pub fn swap(&self, offset: u64, value: u32) -> u32 {
        self.word(offset).map_or(0, |word| word.swap(value, SeqCst))
    }

    pub fn load_long(&self, offset: u64) -> u64 {
        self.long(offset).map_or(0, |long| long.load(SeqCst))
    }

    pub fn swap_long(&self, offset: u64, value: u64) -> u64 {
        self.long(offset).map_or(0, |long| long.swap(value, SeqCst))
    }

    fn word(&self, offset: u64) -> Option<&AtomicU32> {
        // SAFETY: the address is aligned and inside a live allocation, and an atomic allows others to write it.
        self.pointer(offset).map(|pointer| unsafe { AtomicU32::from_ptr(pointer) })
    }

    fn long(&self, offset: u64) -> Option<&AtomicU64> {
        // SAFETY: as in `word`.
        self.pointer(offset).map(|pointer| unsafe { AtomicU64::from_ptr(pointer) })
    }

    fn pointer<T>(&self, offset: u64) -> Option<*mut T> {
        let address = self.address.checked_add(offset)?;
        let bytes = size_of::<T>() as u64;
        let is_inside = self.allocation.contains(address, bytes) && !self.allocation.is_freed();
        (is_inside && address.is_multiple_of(bytes)).then_some(address as *mut T)
    }
}
