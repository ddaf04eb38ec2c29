//! What the waves of one work-group share.

use crate::named_barriers::NamedBarrier;

#[derive(Clone, Debug, Default)]
pub struct Group {
    pub id: [u32; 3],
    /// Its number in the dispatch, with x counting fastest.
    pub index: u64,
    /// Small, and unique among the live groups of one worker: an index for observers' own state.
    /// Its waves have the slots from `slot` times the waves of a whole group.
    pub slot: usize,
    /// In work-items. Smaller than the dispatch's in a partial group.
    pub size: [u32; 3],
    /// How many waves it started with.
    pub wave_count: u32,
    pub lds: Vec<u8>,
    pub barrier: Barrier,
    /// From the one numbered 1. A work-group of one wave has none.
    pub named_barriers: Vec<NamedBarrier>,
}

/// Waits only for the waves that are still alive.
#[derive(Clone, Copy, Debug, Default)]
pub struct Barrier {
    pub live: u32,
    pub arrived: u32,
    /// How often it has been released.
    pub generation: u64,
}

impl Barrier {
    /// Releases it if every live wave has arrived.
    #[inline]
    pub fn release(&mut self) -> bool {
        let is_complete = self.arrived > 0 && self.arrived >= self.live;
        if is_complete {
            self.arrived = 0;
            self.generation += 1;
        }
        is_complete
    }
}

impl Group {
    /// How many times its waves have passed a barrier together.
    pub fn barriers_passed(&self) -> u64 {
        self.barrier.generation
    }

    pub fn live_waves(&self) -> u32 {
        self.barrier.live
    }
}
