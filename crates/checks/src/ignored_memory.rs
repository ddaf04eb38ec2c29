//! The allocations whose plain loads no check cares about, such as the kernel's arguments.

use std::cell::Cell;
use std::sync::Arc;

use wavetrap_machine::{Allocation, Offer};

/// By entry of the worker's allocation cache: the id of the allocation that was asked about last, and the answer.
#[derive(Default)]
pub struct IgnoredMemory([Cell<Option<(u64, bool)>>; 32]);

impl IgnoredMemory {
    pub fn forget(&self) {
        self.0.iter().for_each(|known| known.set(None));
    }

    /// Marks the offer's regions that are ignored, and gives whether all are.
    #[inline(always)]
    pub fn has_all(&self, offer: &Offer, is_ignored: impl Fn(&Arc<Allocation>) -> bool) -> bool {
        let mut ignored = 0;
        for (index, &region) in offer.regions.iter().enumerate() {
            let Some(memory) = offer.allocation(region) else { continue };
            let known = &self.0[region.entry as usize % self.0.len()];
            let answer = match known.get() {
                Some((id, answer)) if id == memory.id => answer,
                _ => ask(known, memory, &is_ignored),
            };
            ignored |= u32::from(answer) << index;
        }
        offer.ignored.set(ignored);
        ignored + 1 == 1 << offer.regions.len()
    }
}

#[cold]
fn ask(
    known: &Cell<Option<(u64, bool)>>,
    memory: &Arc<Allocation>,
    is_ignored: impl Fn(&Arc<Allocation>) -> bool,
) -> bool {
    let answer = is_ignored(memory);
    known.set(Some((memory.id, answer)));
    answer
}
