//! The limits of the arena that a program can reach, and what the bounds check loses at each.

use std::fmt;

use super::RECENT_FREES;
use super::arena::{Lease, WIDEST_SPACING};
use super::zone::RESTING_SLOTS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    /// A buffer has only this many bytes free on each side.
    Distance(u64),
    /// A buffer has a few pages free on each side, since the process may have no more mappings.
    Mappings,
    /// A buffer has the addresses of one that was freed long ago.
    OldAddresses,
    /// A buffer has the addresses of one whose free was among the recent ones.
    RecentAddresses,
    /// A buffer that should lie across a multiple of 4 GiB does not.
    Carries,
    /// One lies across the same multiple as a buffer that was freed.
    ReusedCarries,
}

impl Shortage {
    pub(super) fn of_spacing(lease: &Lease) -> Option<Shortage> {
        if lease.is_packed {
            return Some(Shortage::Mappings);
        }
        (lease.spacing < WIDEST_SPACING).then_some(Shortage::Distance(lease.spacing / 2))
    }

    /// Whether an ordinary bug can pass because of it.
    pub fn is_blinding(self) -> bool {
        matches!(self, Shortage::Mappings | Shortage::RecentAddresses)
    }
}

impl fmt::Display for Shortage {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Shortage::Distance(bytes) => write!(
                out,
                "the program has made so many buffers that some lie only {} MiB apart, so an access that misses by \
                 more may land in another",
                bytes >> 20
            ),
            Shortage::Mappings => write!(
                out,
                "buffers lie only a few pages apart, so an overrun may land in another; lift `ulimit -v`, or raise \
                 vm.max_map_count"
            ),
            Shortage::OldAddresses => write!(
                out,
                "the program has allocated so much that freed addresses are used again, so a use after free is sure to \
                 be found only for the last {RECENT_FREES} frees"
            ),
            Shortage::RecentAddresses => write!(
                out,
                "the program has allocated so much that recently freed addresses are used again, so a use after free \
                 may not be found"
            ),
            Shortage::ReusedCarries => write!(
                out,
                "buffers lie across multiples of 4 GiB that freed ones had, so a use after free is sure to be found only \
                 for the last {RESTING_SLOTS} frees"
            ),
            Shortage::Carries => write!(
                out,
                "the program has so many buffers that some do not lie across a multiple of 4 GiB, so a lost carry is \
                 found only in the others"
            ),
        }
    }
}
