//! The regions of LDS whose planned loads have been seen to read only written bytes.
//!
//! A tile with padding is never all written, and a loop reads the same places of it in every round.

use wavetrap_machine::Offer;

const REMEMBERED: usize = 128;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Loads {
    stretch: u64,
    region: usize,
    base: u64,
    lanes: u64,
    /// As [`PrivateMarks::losses`](super::marks::PrivateMarks::losses) was.
    losses: u64,
}

impl Loads {
    #[inline(always)]
    pub fn of(offer: &Offer, region: usize, losses: u64) -> Loads {
        Loads { stretch: offer.stretch.id, region, base: offer.regions[region].base, lanes: offer.exec, losses }
    }

    #[inline(always)]
    fn slot(&self) -> usize {
        let mixed = (self.base ^ self.stretch << 20 ^ (self.region as u64) << 52).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed >> (64 - REMEMBERED.ilog2())) as usize
    }
}

/// Of one work-group's slot, by a hash.
#[derive(Default)]
pub struct WrittenRegions(Vec<Loads>);

impl WrittenRegions {
    #[inline(always)]
    pub fn has(&self, loads: Loads) -> bool {
        self.0.get(loads.slot()) == Some(&loads)
    }

    pub fn add(&mut self, loads: Loads) {
        self.0.resize(REMEMBERED, Loads::default());
        self.0[loads.slot()] = loads;
    }
}
