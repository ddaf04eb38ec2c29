//! An instruction, and its loads, stores and atomics, as observers hear of them.

use std::sync::Arc;

use wavetrap_isa::Operand;
use wavetrap_isa::op::Action;

use crate::fault::AddressSpace;
use crate::group::Group;
use crate::memory::Allocation;
use crate::site::Site;
use crate::wave::Wave;

/// A global address means the same with this bit set, so that host memory can have a second address, as it has on a
/// card. Such accesses take the slow path.
pub const ALIAS_BIT: u64 = 0x0004_0000_0000_0000;

/// A wave that is about to execute an instruction.
#[derive(Clone, Copy)]
pub struct At<'a> {
    pub wave: &'a Wave,
    pub group: &'a Group,
    pub site: &'a Site,
}

/// How the lanes of an access lie in memory. For the first two, nobody need look at each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// The lanes are neighbours, and each begins where the one before ends. A single lane is this too.
    Contiguous,
    /// All have one address.
    Uniform,
    /// Nothing is promised.
    General,
}

impl Shape {
    /// `lanes` must not be empty. The loops have no early exit, so that they become vector code.
    #[inline(always)]
    pub fn of<const LANES: usize>(offsets: &[u32; 64], lanes: u64, bytes: u8) -> Shape {
        let first = lanes.trailing_zeros() % LANES as u32;
        let count = lanes.count_ones();
        let start = offsets[first as usize];
        if (lanes >> first).trailing_ones() != count {
            return Shape::General;
        }
        let mut from_run = 0;
        let mut from_start = 0;
        for (lane, &offset) in (0u32..).zip(&offsets[..LANES]) {
            let index = lane.wrapping_sub(first);
            let counts = if index < count { !0 } else { 0 };
            from_run |= (offset ^ start.wrapping_add(index.wrapping_mul(bytes.into()))) & counts;
            from_start |= (offset ^ start) & counts;
        }
        match (from_run, from_start) {
            (0, _) => Shape::Contiguous,
            (_, 0) => Shape::Uniform,
            _ => Shape::General,
        }
    }
}

/// Lanes of one instruction that touch one allocation, or LDS. A scalar access is lane 0.
#[derive(Clone, Copy, Debug)]
pub struct Access<'a> {
    pub space: AddressSpace,
    pub action: Action,
    pub lanes: u64,
    /// A lane's address is this plus its offset.
    pub base: u64,
    pub offsets: &'a [u32; 64],
    pub shape: Shape,
    /// For each lane.
    pub bytes: u8,
    /// From one dword of a lane's data to the next: 4, unless the lanes are interleaved.
    pub dword_stride: u32,
    /// Where these bytes lie in the data of `source` and `destination`. Not 0 only for a part of a split access.
    pub first_byte: u8,
    /// The first register that is stored, and the first that is loaded. A load to LDS is a load with no
    /// destination, and then a store with no source.
    pub source: Operand,
    pub destination: Operand,
    pub staged: Staged,
    /// `None` for LDS.
    pub allocation: Option<&'a Arc<Allocation>>,
}

/// Where a load to LDS, or a store that converts, has put the bytes that it is about to store.
#[derive(Clone, Copy, Debug, Default)]
pub struct Staged(pub u16);

impl Staged {
    /// `index` counts from the start of the lane's data.
    pub fn byte(self, wave: &Wave, lane: usize, index: usize) -> u8 {
        let chunk = usize::from(self.0) + index / 4 * wave.halves() + lane / 32;
        wave.vectors[chunk].0[lane % 32].to_le_bytes()[index % 4]
    }
}

impl Access<'_> {
    #[inline(always)]
    pub fn address(&self, lane: usize) -> u64 {
        self.base.wrapping_add(self.offsets[lane].into())
    }

    #[inline(always)]
    pub fn writes(&self) -> bool {
        self.action != Action::Load
    }

    /// The runs of bytes that a lane touches, as address and length, in the order of its data.
    pub fn ranges(&self, lane: usize) -> impl Iterator<Item = (u64, u8)> + use<> {
        let address = self.address(lane);
        let bytes = self.bytes;
        let stride = u64::from(self.dword_stride);
        let run = if stride == 4 { bytes } else { bytes.min(4) };
        (0..u64::from(bytes / run)).map(move |index| (address + index * stride, run))
    }
}
