//! What the micro-operations of one access share.

use wavetrap_isa::op::{Action, MemoryOp, Space};
use wavetrap_machine::{AddressSpace, Chunk};
use wavetrap_semantics::places::Source;

use super::Uop;

/// What a memory micro-operation does.
///
/// Its sources are the vector address, the scalar base (for LDS, a limit), the data, and then a buffer's or scalar
/// load's `soffset`, or LDS's second data.
#[derive(Clone, Copy)]
pub(crate) struct AccessForm {
    pub op: MemoryOp,
    /// Added to every address. The second is for the other address of an LDS pair.
    pub offsets: [i32; 2],
    /// The vector address is 64 bits wide, and there is no scalar base.
    pub is_wide: bool,
}

impl AccessForm {
    pub const NONE: AccessForm =
        AccessForm { op: MemoryOp::plain(Space::Global, Action::Load, 4), offsets: [0; 2], is_wide: false };

    /// From the first address to the one numbered `part`.
    #[inline(always)]
    pub fn distance_to(&self, part: usize) -> i32 {
        self.offsets[part] - self.offsets[0]
    }

    /// The data for the address numbered `part`.
    pub fn data(uop: &Uop, part: usize) -> &Source {
        &uop.src[2 + part]
    }
}

/// The access that is under way.
pub(crate) struct Located {
    pub offsets: [Chunk; 2],
    pub space: AddressSpace,
    /// The host address from which the offsets count.
    pub host: u64,
    /// The active lanes, less those that a buffer's range check refused.
    pub lanes: u64,
    /// In the allocation cache.
    pub entry: u8,
}

impl Located {
    pub const NOTHING: Located =
        Located { offsets: [Chunk::ZERO; 2], space: AddressSpace::Global, host: 0, lanes: 0, entry: 0 };

    pub fn address(&self, lane: usize) -> u64 {
        self.host + u64::from(Chunk::lanes(&self.offsets)[lane % 64])
    }

    /// For an access that was not located here.
    pub fn note(&mut self, address: u64) {
        self.host = address;
        self.lanes = 1;
        self.offsets[0].0[0] = 0;
    }
}
