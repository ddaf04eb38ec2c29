//! What lets a watchpoint on global memory outlast `run`, which gives every buffer a new address.
//!
//! A place is remembered as an offset in an allocation, and that by its kind, its size and how many such came before
//! it. So the watchpoint is there from the first dispatch that could touch the place, whatever that kernel calls it.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wavetrap_machine::Allocation;

use crate::live::Timeline;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Anchor {
    Place {
        allocation: Identity,
        offset: u64,
        bytes: u64,
        /// Ways to write its type, the best first.
        types: [String; 2],
    },
    /// The watchpoint's text means the same outside any frame.
    Text,
}

/// What allocations can have in common: their kind and their size.
type Class = (u8, u64);
/// The same for an allocation in each run of a program that repeats itself.
pub type Identity = (Class, u64);

/// The allocations of one run.
#[derive(Default)]
pub struct Census {
    counts: HashMap<Class, u64>,
    /// By id.
    live: HashMap<u64, (Identity, Arc<Allocation>)>,
}

impl Census {
    pub fn update(&mut self, timeline: &Timeline) {
        let mut allocations = timeline.job.device.system.memory.allocations();
        allocations.sort_by_key(|allocation| allocation.id);
        self.live.retain(|_, (_, allocation)| !allocation.is_freed());
        for allocation in allocations {
            self.live.entry(allocation.id).or_insert_with(|| {
                let class = (allocation.purpose.kind as u8, allocation.size);
                ((class, *self.counts.entry(class).and_modify(|count| *count += 1).or_default()), allocation)
            });
        }
    }

    /// The allocation with this id, and the offset of `address` in it.
    pub fn place_of(&self, id: u64, address: u64) -> Option<(Identity, u64)> {
        self.live.get(&id).map(|(identity, allocation)| (*identity, address - allocation.address))
    }

    pub fn address_of(&self, identity: Identity) -> Option<u64> {
        self.live.values().find(|(own, _)| *own == identity).map(|(_, allocation)| allocation.address)
    }
}
