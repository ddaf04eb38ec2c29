//! A code object in device memory.

use std::sync::Arc;

use wavetrap_code::CodeObject;

use super::allocation::{Allocation, Purpose};
use super::{AllocationKind, Memory, MemoryError};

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
        Program::load_on(None, memory, name, code, resolve)
    }

    /// The same, for one of several GPUs.
    pub fn load_on(
        gpu: Option<u8>,
        memory: &Memory,
        name: &str,
        code: Arc<CodeObject>,
        resolve: impl FnMut(&str) -> Option<u64>,
    ) -> Result<Arc<Program>, LoadError> {
        let size = code.image_size();
        let writable = code.segments().iter().filter(|segment| segment.is_writable);
        let read_only_bytes = writable.map(|segment| segment.address).min().unwrap_or(size);
        let purpose =
            Purpose { kind: AllocationKind::Code, read_only_bytes, is_written: true, gpu, ..Purpose::default() };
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
