//! The lowered code of one kernel, for one worker.

use std::cell::Cell;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetrap_machine::{Core, Fault, Interest, SimdLevel, Site, Stretch};
use wavetrap_semantics::mode::Mode;
use wavetrap_semantics::places::Refusal;

use super::matrix::MatrixLayout;
use super::{Next, Uop};

/// No block runs across a multiple of this, so that blocks from different entries soon share their code.
const BLOCK_ALIGNMENT: u64 = 1024;
pub(crate) const MAX_BLOCK_INSTRUCTIONS: u64 = BLOCK_ALIGNMENT / 4;

/// Whether a block that holds `site` can go on at `pc`.
pub(crate) fn follows_in_block(site: &Site, pc: u64) -> bool {
    pc == site.next_pc() && pc / BLOCK_ALIGNMENT == site.pc / BLOCK_ALIGNMENT
}

#[inline(always)]
pub(crate) fn block_key(pc: u64, mode: u32) -> u64 {
    // An address with high bits holds no code. It must not pass for another.
    if pc >> 48 != 0 { u64::MAX } else { pc | u64::from(Mode(mode).translation_bits()) << 48 }
}

/// A site, with what only the interpreter needs of it.
pub(crate) struct Decoded {
    pub site: Arc<Site>,
    pub matrix: Option<Box<MatrixLayout>>,
    /// Why it could not be lowered.
    pub refusal: Cell<Option<Refusal>>,
}

#[derive(Default)]
pub(crate) struct CodeCache {
    /// What the blocks were lowered for.
    purpose: Option<(SimdLevel, Vec<Interest>)>,
    pub sites: FxHashMap<u64, Box<Decoded>>,
    /// By address and length.
    pub stretches: FxHashMap<(u64, usize), Box<Stretch>>,
    /// These two by [`block_key`].
    pub blocks: FxHashMap<u64, Box<[Uop]>>,
    pub steps: FxHashMap<u64, Box<[Uop]>>,
}

// SAFETY: the pointers in its blocks lead only to its own boxes.
unsafe impl Send for CodeCache {}

impl CodeCache {
    /// Drops the blocks if they no longer fit. No wave may keep a place in them.
    pub fn adapt(&mut self, core: &Core) {
        let interests = &core.observers.interests;
        if !self.purpose.as_ref().is_some_and(|(simd, known)| *simd == core.options.simd && known == interests) {
            self.purpose = Some((core.options.simd, interests.clone()));
            self.blocks.clear();
            self.steps.clear();
        }
    }

    #[inline]
    pub fn find(&self, key: u64, is_step: bool) -> Option<Next> {
        let known = if is_step { &self.steps } else { &self.blocks };
        known.get(&key).map(|uops| Next(uops.as_ptr()))
    }

    pub fn insert(&mut self, key: u64, is_step: bool, uops: Box<[Uop]>) -> Next {
        let known = if is_step { &mut self.steps } else { &mut self.blocks };
        Next(known.entry(key).or_insert(uops).as_ptr())
    }

    pub fn decode(&mut self, core: &Core, pc: u64) -> Result<(), Fault> {
        let id = self.sites.len();
        if let Entry::Vacant(entry) = self.sites.entry(pc) {
            let site = Arc::new(Site::decode(id, &core.allocations.memory, &core.dispatch.kernel, pc)?);
            let matrix = MatrixLayout::of(&site.instruction, &site.op);
            entry.insert(Box::new(Decoded { site, matrix, refusal: Cell::new(None) }));
        }
        Ok(())
    }
}
