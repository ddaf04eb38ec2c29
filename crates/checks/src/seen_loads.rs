//! The regions of LDS whose planned loads have passed a check's guard. A loop reads the same places in every round.

use wavetrap_machine::{Offer, Stretch};

const REMEMBERED: usize = 128;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Loads {
    stretch: u64,
    region: usize,
    base: u64,
    lanes: u64,
    /// Changes whenever the guard's answer may.
    epoch: u64,
}

impl Loads {
    #[inline(always)]
    pub fn of(offer: &Offer, region: usize, epoch: u64) -> Loads {
        Loads { stretch: offer.stretch.id, region, base: offer.regions[region].base, lanes: offer.exec, epoch }
    }

    #[inline(always)]
    fn slot(&self) -> usize {
        let mixed = (self.base ^ self.stretch << 20 ^ (self.region as u64) << 52).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed >> (64 - REMEMBERED.ilog2())) as usize
    }
}

/// A bit for each region in which some load has computed offsets. What those have passed says nothing about the next.
pub fn scattered_regions(stretch: &Stretch) -> u32 {
    let scattered = stretch.loads.iter().filter(|load| load.offsets.known().is_none());
    scattered.fold(0, |regions, load| regions | 1 << load.region)
}

/// Of one work-group's slot, by a hash.
#[derive(Default)]
pub struct SeenLoads(Vec<Loads>);

impl SeenLoads {
    #[inline(always)]
    pub fn has(&self, loads: Loads) -> bool {
        self.0.get(loads.slot()) == Some(&loads)
    }

    pub fn add(&mut self, loads: Loads) {
        self.0.resize(REMEMBERED, Loads::default());
        self.0[loads.slot()] = loads;
    }
}
