//! The lowered code of one kernel, for one worker.

use std::cell::Cell;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetrap_compiler::{Compiled, Frame};
use wavetrap_machine::{Core, Fault, Interest, Liveness, SimdLevel, Site, Stretch};
use wavetrap_semantics::mode::Mode;

use super::matrix::MatrixLayout;
use super::station::Station;
use super::{Decoded, Next, Uop};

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

pub(crate) struct Block {
    uops: Vec<Uop>,
    _stations: Vec<Station>,
}

impl Block {
    /// Both refer to each other by index so far: a station in [`Next::unplaced`], and a micro-operation in `marked`.
    pub fn new(mut uops: Vec<Uop>, mut stations: Vec<Station>, marked: &[(usize, usize)]) -> Block {
        uops.shrink_to_fit();
        for station in &mut stations {
            station.uop = Next(uops.as_ptr().wrapping_add(station.uop.0.addr()));
            station.accepted = Next(uops.as_ptr().wrapping_add(station.accepted.0.addr()));
            station.access = Next(uops.as_ptr().wrapping_add(station.access.0.addr()));
        }
        for &(uop, station) in marked {
            uops[uop].station = stations.as_ptr().wrapping_add(station);
        }
        Block { uops, _stations: stations }
    }
}

/// All that decides how code is lowered and compiled.
#[derive(PartialEq)]
struct Purpose {
    simd: SimdLevel,
    interests: Vec<Interest>,
    compiles: bool,
    drops_dead_registers: bool,
}

#[derive(Default)]
pub(crate) struct CodeCache {
    purpose: Option<Purpose>,
    pub liveness: Liveness,
    /// As far as that shows.
    pub rows_read_at_start: u16,
    /// Made with the first compiled code.
    pub frame: Option<Box<Frame>>,
    /// Code that has failed. Unmapping it would interrupt all other threads, and a run fails only a few times.
    pub dropped: Vec<Compiled>,
    pub sites: FxHashMap<u64, Box<Decoded>>,
    /// The first of those for each mnemonic, or pair of them.
    pub by_mnemonic: FxHashMap<(&'static str, Option<&'static str>), Arc<Site>>,
    /// By address and length.
    pub stretches: FxHashMap<(u64, usize), Box<Stretch>>,
    /// That of the observers at the end of the last turn, which stretches may remember.
    pub epoch: u64,
    /// These two by [`block_key`].
    pub blocks: FxHashMap<u64, Block>,
    pub steps: FxHashMap<u64, Block>,
    last_found: Option<(u64, Next)>,
}

// SAFETY: the pointers in its blocks lead only to its own boxes.
unsafe impl Send for CodeCache {}

impl CodeCache {
    /// Drops the blocks if they no longer fit. No wave may keep a place in them.
    pub fn adapt(&mut self, core: &Core) {
        let purpose = Some(Purpose {
            simd: core.options.simd,
            interests: core.observers.interests.clone(),
            compiles: core.options.compile_after.is_some(),
            drops_dead_registers: core.options.drops_dead_registers,
        });
        if self.purpose != purpose {
            self.purpose = purpose;
            self.blocks.clear();
            self.steps.clear();
            self.dropped.clear();
            self.last_found = None;
            self.rows_read_at_start = u16::MAX;
        }
    }

    #[inline]
    pub fn find(&self, key: u64, is_step: bool) -> Option<Next> {
        let known = if is_step { &self.steps } else { &self.blocks };
        known.get(&key).map(|block| Next(block.uops.as_ptr()))
    }

    /// For a block. Nearly every search is for the kernel's first.
    #[inline(always)]
    pub fn find_again(&mut self, key: u64) -> Option<Next> {
        if self.last_found.is_none_or(|(last, _)| last != key) {
            self.last_found = self.find(key, false).map(|block| (key, block));
        }
        self.last_found.map(|(_, block)| block)
    }

    /// The entry with which a block starts.
    pub fn first_entry(&self, key: u64) -> Option<&super::Entry> {
        let first = &self.blocks.get(&key)?.uops[0];
        if first.station.is_null() { None } else { first.track()[0].entry.as_ref() }
    }

    pub fn insert(&mut self, key: u64, is_step: bool, block: Block) -> Next {
        let known = if is_step { &mut self.steps } else { &mut self.blocks };
        Next(known.entry(key).or_insert(block).uops.as_ptr())
    }

    /// `sites` must not be empty.
    pub fn stretch(&mut self, sites: Vec<Arc<Site>>) -> &Stretch {
        self.stretches.entry((sites[0].pc, sites.len())).or_insert_with(|| Box::new(Stretch::new(sites, Vec::new())))
    }

    pub fn decode(&mut self, core: &Core, pc: u64) -> Result<(), Fault> {
        let id = self.sites.len();
        if let Entry::Vacant(entry) = self.sites.entry(pc) {
            let site = Arc::new(Site::decode(id, &core.allocations.memory, &core.dispatch.kernel, pc)?);
            let mnemonics = (site.instruction.mnemonic, site.instruction.dual.map(|half| half.mnemonic));
            self.by_mnemonic.entry(mnemonics).or_insert_with(|| site.clone());
            let matrix = MatrixLayout::of(&site.instruction, &site.op);
            entry.insert(Box::new(Decoded { site, matrix, routes: Default::default(), refusal: Cell::new(None) }));
        }
        Ok(())
    }
}
