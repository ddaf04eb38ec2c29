//! Machine code as the checkers read it ahead of a wave, or behind it.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use wavetrap_emulator::Program;
use wavetrap_isa::op::Op;
use wavetrap_isa::{Instruction, WaveSize};

use crate::{Context, locked};

pub struct Code {
    pub program: Arc<Program>,
    wave_size: WaveSize,
}

impl Code {
    /// That of the code object which holds `pc`.
    pub fn around(context: &Context, pc: u64) -> Option<Code> {
        let program = context.findings.locator.memory.program_at(pc)?;
        Some(Code { program, wave_size: context.dispatch.kernel.descriptor().wave_size })
    }

    pub fn at(&self, pc: u64) -> Option<(Instruction, Op)> {
        let code = &self.program.code;
        let bytes = code.bytes_from(pc.checked_sub(self.program.base)?);
        let instruction = wavetrap_isa::decode(code.target(), self.wave_size, bytes).ok()?;
        Some((instruction, code.operation(&instruction)))
    }

    /// The instructions as they follow each other in memory, whatever branches they take.
    pub fn starting_at(&self, pc: u64) -> impl Iterator<Item = (u64, Instruction, Op)> {
        let read = |pc: u64| self.at(pc).map(|(instruction, op)| (pc, instruction, op));
        std::iter::successors(read(pc), move |(pc, instruction, _)| read(pc + u64::from(instruction.size)))
    }
}

pub fn branch_target(pc: u64, branch: &Instruction) -> u64 {
    (pc + u64::from(branch.size)).wrapping_add_signed(4 * i64::from(branch.immediate as i16))
}

/// What is slow to find out about an instruction, kept from one dispatch to the next.
pub struct Answers<T>(Mutex<FxHashMap<(u64, u64), T>>);

impl<T> Default for Answers<T> {
    fn default() -> Self {
        Answers(Mutex::default())
    }
}

impl<T: Copy> Answers<T> {
    pub fn get(&self, context: &Context, pc: u64, find: impl FnOnce() -> T) -> T {
        // Another code object may be loaded where this one was.
        *locked(&self.0).entry((context.dispatch.kernel.program.image.id, pc)).or_insert_with(find)
    }
}
