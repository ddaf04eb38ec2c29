//! A code object in device memory, and its kernels.

use std::sync::{Arc, Mutex};

use wavetrap_code::{CodeObject, Descriptor};
use wavetrap_isa::{Target, Vreg};

use crate::code::CodeCache;
use crate::{Allocation, AllocationKind, Memory, MemoryError, Purpose};

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Code(#[from] wavetrap_code::Error),
    #[error(transparent)]
    Memory(#[from] MemoryError),
}

pub struct Program {
    /// The file or URI that it came from.
    pub name: String,
    pub code: Arc<CodeObject>,
    /// Added to an address in the ELF file, this gives the device's address. Freeing it unloads the program.
    pub base: u64,
    pub image: Arc<Allocation>,
}

impl Program {
    /// `resolve` gives the address of a symbol that the object does not define.
    pub fn load(
        memory: &Memory,
        name: &str,
        code: Arc<CodeObject>,
        resolve: impl FnMut(&str) -> Option<u64>,
    ) -> Result<Arc<Program>, LoadError> {
        let size = code.image_size();
        let writable = code.segments().iter().filter(|segment| segment.is_writable);
        let read_only_bytes = writable.map(|segment| segment.address).min().unwrap_or(size);
        let purpose = Purpose { kind: AllocationKind::Code, read_only_bytes, is_written: true, ..Purpose::default() };
        let image = memory.allocate(size, purpose)?;
        // SAFETY: the allocation is new, so nothing else knows its address.
        if let Err(error) = unsafe { image.with_bytes(|bytes| code.write_image(image.address, bytes, resolve)) } {
            memory.free(image.address)?;
            return Err(error.into());
        }
        Ok(Program::adopt(memory, name, code, image))
    }

    /// For an `image` that already holds the loaded code.
    pub fn adopt(memory: &Memory, name: &str, code: Arc<CodeObject>, image: Arc<Allocation>) -> Arc<Program> {
        let program = Arc::new(Program { name: name.into(), code, base: image.address, image });
        memory.add_program(program.clone());
        program
    }
}

/// A kernel that can be dispatched. Keep it between dispatches: it holds the lowered code.
pub struct Kernel {
    pub program: Arc<Program>,
    index: usize,
    pub(crate) idle_code: Mutex<Vec<CodeCache>>,
}

impl Kernel {
    /// `index` counts in the code object's list of kernels.
    pub fn new(program: Arc<Program>, index: usize) -> Arc<Kernel> {
        assert!(index < program.code.kernels().len(), "the code object has no such kernel");
        Arc::new(Kernel { program, index, idle_code: Mutex::default() })
    }

    pub fn info(&self) -> &wavetrap_code::Kernel {
        &self.program.code.kernels()[self.index]
    }

    pub fn descriptor(&self) -> &Descriptor {
        &self.info().descriptor
    }

    pub fn target(&self) -> Target {
        self.program.code.target()
    }

    /// The first instruction that a wave runs.
    pub fn entry(&self) -> u64 {
        self.program.base + self.info().first_instruction()
    }

    /// How many VGPRs and how many AGPRs its waves have.
    pub fn vector_counts(&self) -> (u16, u16) {
        self.registers().counts()
    }

    pub(crate) fn registers(&self) -> RegisterFile {
        let descriptor = self.descriptor();
        let count = descriptor.vgpr_count as u16;
        let (first_agpr, rows) = match descriptor.accumulation_offset {
            Some(offset) => ((offset as u16).min(count), count),
            None if self.target().has_agprs() => (count, 2 * count),
            None => (count, count),
        };
        RegisterFile { vgprs: count.min(256), first_agpr, rows, halves: (descriptor.wave_size.lanes() / 32) as u16 }
    }
}

/// How a kernel's vector registers are laid out: a row each, and the emulator's own rows after them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RegisterFile {
    pub vgprs: u16,
    pub first_agpr: u16,
    pub rows: u16,
    /// How many chunks of 32 lanes make a row.
    pub halves: u16,
}

impl RegisterFile {
    pub fn counts(&self) -> (u16, u16) {
        (self.first_agpr.min(self.vgprs), self.rows - self.first_agpr)
    }

    /// The row of `first`, if the kernel has `count` registers from there on.
    pub fn row(&self, first: Vreg, count: u16) -> Option<u16> {
        let (row, end) = match first.0.checked_sub(Vreg::FIRST_AGPR.0) {
            Some(agpr) => (self.first_agpr + agpr, self.rows),
            None => (first.0, self.vgprs),
        };
        (row + count <= end).then_some(row)
    }
}
