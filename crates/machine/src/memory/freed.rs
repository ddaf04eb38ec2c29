//! The allocations that were freed, to tell a use after free from a wild pointer.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use super::{Allocation, RECENT_FREES, Shortage};

/// How many buffers are remembered. A pointer to an older one still leads to no buffer.
pub(super) const REMEMBERED_FREES: usize = 1 << 17;

#[derive(Default)]
pub(super) struct Freed<const MOST: usize> {
    /// By address. Of the host's ranges that started at the same one, only the latest is kept.
    remains: BTreeMap<u64, Remains>,
    /// The addresses, oldest first.
    order: VecDeque<u64>,
    recent: VecDeque<Arc<()>>,
    /// Of all frees so far.
    count: usize,
}

struct Remains {
    allocation: Arc<Allocation>,
    /// How many frees came before this one.
    number: usize,
}

impl<const MOST: usize> Freed<MOST> {
    pub fn remember(&mut self, allocation: &Allocation) {
        if self.recent.len() == RECENT_FREES {
            self.recent.pop_front();
        }
        self.recent.push_back(allocation.interest.clone());
        if self.order.len() == MOST
            && let Some(oldest) = self.order.pop_front()
            && self.remains.get(&oldest).is_some_and(|remains| remains.number == self.count - MOST)
        {
            self.remains.remove(&oldest);
        }
        self.order.push_back(allocation.address);
        self.remains
            .insert(allocation.address, Remains { allocation: allocation.remains().into(), number: self.count });
        self.count += 1;
    }

    /// Those that `address` may have been meant for, latest first.
    pub fn around(&self, address: u64) -> impl Iterator<Item = &Arc<Allocation>> {
        /// The host's ranges can overlap, so the nearest start is not always the one that holds the address.
        const BELOW: usize = 8;
        let below = self.remains.range(..=address).rev().take(BELOW);
        let above = self.remains.range(address..).take(1);
        let mut near: Vec<_> = below.chain(above).map(|(_, remains)| remains).collect();
        near.sort_by_key(|remains| remains.number);
        near.into_iter().rev().map(|remains| &remains.allocation)
    }

    /// These addresses are about to be used again. Says how much is lost by that.
    pub fn forget(&mut self, addresses: &Range<u64>) -> Shortage {
        let forgotten = self.remains.extract_if(addresses.clone(), |_, _| true);
        let latest = forgotten.map(|(_, remains)| remains.number).max();
        if latest.is_some_and(|number| self.count - number <= RECENT_FREES) {
            Shortage::RecentAddresses
        } else {
            Shortage::OldAddresses
        }
    }
}
