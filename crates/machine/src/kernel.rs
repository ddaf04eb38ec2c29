//! A kernel of a loaded program.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use wavetrap_code::Descriptor;
use wavetrap_isa::Target;
use wavetrap_semantics::places::RegisterFile;

use crate::memory::Program;

/// A kernel that can be dispatched. Keep it between dispatches: it holds the lowered code.
pub struct Kernel {
    pub program: Arc<Program>,
    index: usize,
    /// What the engine keeps between dispatches.
    pub engine_code: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl Kernel {
    /// `index` counts in the code object's list of kernels.
    pub fn new(program: Arc<Program>, index: usize) -> Arc<Kernel> {
        assert!(index < program.code.kernels().len(), "the code object has no such kernel");
        Arc::new(Kernel { program, index, engine_code: OnceLock::new() })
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

    pub fn registers(&self) -> RegisterFile {
        let descriptor = self.descriptor();
        let count = descriptor.vgpr_count as u16;
        let (first_agpr, rows) = match descriptor.accumulation_offset {
            Some(offset) => ((offset as u16).min(count), count),
            None if self.target().has_agprs() => (count, 2 * count),
            None => (count, count),
        };
        let vgprs = count.min(self.target().max_vgprs() as u16);
        RegisterFile { vgprs, first_agpr, rows, halves: (descriptor.wave_size.lanes() / 32) as u16 }
    }
}
