//! Decodes once: machine code to blocks of micro-operations.
//!
//! A block has one entry and leaves at any taken branch. It is lowered for one value of the MODE register and one
//! set of observers, so neither is looked at while it runs. Blocks link straight to each other. A step is a block of
//! one instruction, with which a turn ends after an exact count.

mod block;
mod context;
mod lower;
mod uop;

use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use wavetrap_isa::op::{Control, Effects, Op};
use wavetrap_isa::{Instruction, Target, WaveSize};

pub use block::Stretch;
pub(crate) use context::{Context, Core};
pub(crate) use lower::{Lowered, Lowering, float_bits};
pub(crate) use uop::{Handler, Next, Row, Source, Uop};

use crate::cross_lane::dpp_routes;
use crate::hardware_registers::lowering_bits;
use crate::program::RegisterFile;
use crate::{AllocationKind, Fault, Interest, Kernel, Memory, SimdLevel};

/// No block runs across a multiple of this, so that blocks from different entries soon share their code.
const BLOCK_ALIGNMENT: u64 = 1024;
pub(crate) const MAX_BLOCK_INSTRUCTIONS: u64 = BLOCK_ALIGNMENT / 4;
const LONGEST_INSTRUCTION: u64 = 32;

/// An instruction at its address.
pub struct Site {
    /// Small, and unique among the sites of one worker: an index for what observers work out once.
    pub id: usize,
    pub pc: u64,
    pub instruction: Instruction,
    pub op: Op,
    pub effects: Effects,
    pub(crate) dpp_routes: Option<Box<[u8; 64]>>,
    pub(crate) matrix: Option<Box<crate::matrix::Plan>>,
    /// Why it could not be lowered.
    refusal: OnceLock<Fault>,
}

impl Site {
    #[inline(always)]
    pub fn next_pc(&self) -> u64 {
        self.pc + u64::from(self.instruction.size)
    }

    fn is_hint(&self) -> bool {
        self.op == Op::Control(Control::Hint)
    }

    fn is_followed_in_block_by(&self, pc: u64) -> bool {
        pc == self.next_pc() && pc / BLOCK_ALIGNMENT == self.pc / BLOCK_ALIGNMENT
    }
}

#[inline(always)]
fn block_key(pc: u64, mode: u32) -> u64 {
    // An address with high bits holds no code. It must not pass for another.
    if pc >> 48 != 0 { u64::MAX } else { pc | u64::from(lowering_bits(mode)) << 48 }
}

/// The lowered code of one kernel, for one worker.
pub(crate) struct CodeCache {
    target: Target,
    has_ecc: bool,
    wave_size: WaveSize,
    file: RegisterFile,
    simd: SimdLevel,
    interests: Vec<Interest>,
    sites: FxHashMap<u64, Box<Site>>,
    /// By address and length.
    stretches: FxHashMap<(u64, usize), Box<Stretch>>,
    blocks: FxHashMap<u64, Box<[Uop]>>,
    steps: FxHashMap<u64, Box<[Uop]>>,
}

// SAFETY: the pointers in its blocks lead only to its own boxes.
unsafe impl Send for CodeCache {}

impl CodeCache {
    /// An idle cache of the kernel if one fits, or else an empty one.
    pub fn take(kernel: &Kernel, simd: SimdLevel, interests: &[Interest]) -> CodeCache {
        let mut idle = kernel.idle_code.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let mut cache = idle.pop().unwrap_or_else(|| CodeCache::new(kernel, simd));
        cache.adapt(simd, interests);
        cache
    }

    pub fn new(kernel: &Kernel, simd: SimdLevel) -> CodeCache {
        let (target, wave_size, file) = (kernel.target(), kernel.descriptor().wave_size, kernel.registers());
        let (interests, sites, stretches, blocks, steps) = Default::default();
        let has_ecc = kernel.program.code.settings().sramecc == Some(true);
        CodeCache { target, has_ecc, wave_size, file, simd, interests, sites, stretches, blocks, steps }
    }

    /// Drops the blocks if they no longer fit. No wave may keep a place in them.
    pub fn adapt(&mut self, simd: SimdLevel, interests: &[Interest]) {
        if (simd, interests) != (self.simd, &self.interests) {
            (self.simd, self.interests) = (simd, interests.to_vec());
            self.blocks.clear();
            self.steps.clear();
        }
    }

    pub fn sites(&self) -> impl Iterator<Item = &Site> {
        self.sites.values().map(Box::as_ref)
    }

    pub fn existing_block(&self, pc: u64, mode: u32) -> Option<Next> {
        self.blocks.get(&block_key(pc, mode)).map(|block| Next(block.as_ptr()))
    }

    pub fn block(&mut self, memory: &Memory, pc: u64, mode: u32) -> Result<Next, Fault> {
        if let Some(block) = self.existing_block(pc, mode) {
            return Ok(block);
        }
        let block = block::lower(self, memory, (pc, mode), false)?;
        Ok(Next(self.blocks.entry(block_key(pc, mode)).or_insert(block).as_ptr()))
    }

    pub fn step(&mut self, memory: &Memory, pc: u64, mode: u32) -> Result<Next, Fault> {
        if let Some(step) = self.steps.get(&block_key(pc, mode)) {
            return Ok(Next(step.as_ptr()));
        }
        let step = block::lower(self, memory, (pc, mode), true)?;
        Ok(Next(self.steps.entry(block_key(pc, mode)).or_insert(step).as_ptr()))
    }

    fn decode(&mut self, memory: &Memory, pc: u64) -> Result<(), Fault> {
        if self.sites.contains_key(&pc) {
            return Ok(());
        }
        let image = memory.find(pc).filter(|image| image.purpose.kind == AllocationKind::Code && pc.is_multiple_of(4));
        let image = image.ok_or(Fault::NoCode { from: None })?;
        let mut bytes = [0; LONGEST_INSTRUCTION as usize];
        let length = LONGEST_INSTRUCTION.min(image.end() - pc) as usize;
        image.read(pc, &mut bytes[..length]);
        let instruction = wavetrap_isa::Encoded::read_to_execute(self.target, self.wave_size, &bytes[..length]);
        let words = || [0, 1].map(|index| u32::from_le_bytes(bytes.as_chunks().0[index]));
        let instruction = instruction.map_err(|_| Fault::Undecodable(words()))?.decode();
        let op = if self.has_ecc { Op::of(&instruction).with_ecc() } else { Op::of(&instruction) };
        let matrix = crate::matrix::Plan::of(&instruction, &op);
        let (id, effects, dpp_routes) = (self.sites.len(), Effects::of(&instruction, &op), dpp_routes(&instruction));
        self.sites.insert(
            pc,
            Box::new(Site { id, pc, instruction, op, effects, dpp_routes, matrix, refusal: OnceLock::new() }),
        );
        Ok(())
    }
}
