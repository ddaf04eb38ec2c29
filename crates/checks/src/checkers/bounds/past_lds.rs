//! Accesses outside a work-group's LDS. On a card such a read gives zero and such a store is dropped, and code relies
//! on both.
//!
//! An address that the code makes from a large constant is meant to miss. Any other store is reported at once. Any
//! other read is *held*: its value is followed like an unwritten one, and the read is reported only if that value
//! comes to matter. Libraries let idle lanes read past a tile to save a branch. A read past an array is held in the
//! same way.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use wavetrap_isa::Sreg;
use wavetrap_isa::op::Op;
use wavetrap_machine::{At, Flow, Stray, lanes_of};

use crate::context::Context;
use crate::overruns::Overrun;
use crate::strays;

/// Beyond any chip's LDS. An address within this distance of a constant counts as made from it, and one within this
/// distance below zero is a negative index.
const FAR: u32 = 1 << 20;

pub fn is_meant_to_miss(context: &Context, at: At, stray: &Stray) -> bool {
    // The address of a load to LDS is in M0, of which the hardware uses only the low bits.
    let loads_to_lds = matches!(at.site.op, Op::Memory(op) if op.to_lds && op.copy_counter().is_none());
    let address = |lane: usize| if loads_to_lds { at.wave.scalar(Sreg::M0) } else { stray.addresses[lane] as u32 };
    if !lanes_of(stray.lanes).all(|lane| (FAR..=FAR.wrapping_neg()).contains(&address(lane))) {
        return false;
    }
    let literals: Arc<[u32]> =
        context.ask(at.site.pc, Arc::default(), |at| at.function.literals_in_address(at.index).into());
    let is_made_from = |address: u32, literal: u32| literal >= FAR && address.wrapping_sub(literal) < FAR;
    lanes_of(stray.lanes).all(|lane| literals.iter().any(|&literal| is_made_from(address(lane), literal)))
}

pub enum Miss {
    PastLds(Box<Stray>),
    PastArray(Overrun),
}

/// Of one worker.
#[derive(Default)]
pub struct HeldReads {
    /// By instruction: the last miss of each wave, by the wave's slot.
    misses: FxHashMap<u64, FxHashMap<usize, Miss>>,
    /// The instructions whose value has mattered. Their further misses are reported at once.
    reported: FxHashSet<u64>,
}

impl HeldReads {
    /// Gives false if the read is to be reported now.
    pub fn hold(&mut self, at: At, miss: Miss) -> bool {
        let is_held = !self.reported.contains(&at.site.pc);
        if is_held {
            self.misses.entry(at.site.pc).or_default().insert(at.wave.slot, miss);
        }
        is_held
    }

    /// The value of the read at `pc` matters to the instruction `at`.
    pub fn report(&mut self, context: &Context, at: At, pc: u64) -> Flow {
        let Some(misses) = self.misses.get_mut(&pc) else { return Flow::Continue };
        let is_first = self.reported.insert(pc);
        // The value may have come from another wave, through LDS.
        let slot = misses.keys().copied().min().filter(|_| is_first && !misses.contains_key(&at.wave.slot));
        match misses.remove(&slot.unwrap_or(at.wave.slot)) {
            Some(Miss::PastLds(stray)) => strays::report(context, at.group, at.wave, pc, &stray),
            Some(Miss::PastArray(overrun)) => overrun.report(context, at),
            None => Flow::Continue,
        }
    }
}
