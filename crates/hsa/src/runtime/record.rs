//! Structures that the program, its kernels and the runtime all use at once: signals, queues and packets.

use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64};

use wavetrap_machine::{Memory, MemoryError, Purpose};

/// A part of the emulator's arena, which is never unmapped. It is touched only through atomics.
#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub address: u64,
    size: u64,
}

impl Record {
    pub fn allocate(memory: &Memory, name: &str, size: u64) -> Result<Record, MemoryError> {
        Ok(Record { address: memory.allocate(size, Purpose::runtime(name))?.address, size })
    }

    /// `None` unless it lies inside, at a multiple of its size.
    pub fn part(self, offset: u64, size: u64) -> Option<Record> {
        let fits = offset.is_multiple_of(size) && offset < self.size && size <= self.size - offset;
        fits.then(|| Record { address: self.address + offset, size })
    }

    fn field<T>(self, offset: u64) -> *mut T {
        self.part(offset, size_of::<T>() as u64).expect("a field lies inside its structure").address as *mut T
    }

    pub fn u32(self, offset: u64) -> &'static AtomicU32 {
        // SAFETY: the field is aligned and stays mapped.
        unsafe { AtomicU32::from_ptr(self.field(offset)) }
    }

    pub fn u64(self, offset: u64) -> &'static AtomicU64 {
        // SAFETY: the field is aligned and stays mapped.
        unsafe { AtomicU64::from_ptr(self.field(offset)) }
    }

    pub fn i64(self, offset: u64) -> &'static AtomicI64 {
        // SAFETY: the field is aligned and stays mapped.
        unsafe { AtomicI64::from_ptr(self.field(offset)) }
    }
}
