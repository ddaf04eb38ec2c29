//! Rows of instructions that an observer can accept at once, in place of hearing of each.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use wavetrap_isa::Operand;
use wavetrap_isa::op::{Action, Control, LaneOp, Op, Routing, Transfer};

use crate::access::{Access, At, Shape, Staged};
use crate::fault::AddressSpace;
use crate::group::Group;
use crate::memory::{Allocation, AllocationCache};
use crate::note::Note;
use crate::site::Site;
use crate::wave::{Wave, lanes_of};

/// Instructions that run one after another. All that work by lane have the same EXEC.
///
/// The last may be a taken branch, the end of the wave, or an access, which is then announced as usual. Any other access is one of `loads`.
pub struct Stretch {
    /// No other has had it, and it is not 0.
    pub id: u64,
    pub sites: Vec<Arc<Site>>,
    /// In their order. Only compiled code knows addresses ahead of time, so only its stretches have any.
    pub loads: Vec<PlannedLoad>,
    /// As [`Site::note`].
    pub note: Note,
    /// Set if it is *still*: it starts no memory operation, and its lanes keep to themselves. Once accepted, such a
    /// stretch is not offered again for the same lanes, until the observers have heard of anything but still stretches.
    pub last_acceptance: Option<Cell<Acceptance>>,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Acceptance {
    /// As [`Observers::epoch`](crate::Observers::epoch) was.
    pub epoch: u64,
    pub lanes: u64,
}

impl Stretch {
    pub fn new(sites: Vec<Arc<Site>>, loads: Vec<PlannedLoad>) -> Stretch {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let last_acceptance = sites.iter().all(|site| Stretch::is_still(site)).then(Cell::default);
        Stretch { id: NEXT_ID.fetch_add(1, Relaxed), sites, loads, note: Note::default(), last_acceptance }
    }

    /// See [`Self::last_acceptance`].
    pub fn is_still(site: &Site) -> bool {
        site.effects.counters.is_empty() && site.effects.routing != Routing::AcrossLanes
    }

    /// The others depend on values in registers, or order waves.
    pub fn can_hold(site: &Site) -> bool {
        let has_kind = match site.op {
            Op::Scalar(_) | Op::Alu(_) | Op::Dual(..) | Op::Convert(_) | Op::Matrix(_) => true,
            Op::Lane(op) => !matches!(op, LaneOp::WriteLane | LaneOp::MoveRelative { .. }),
            Op::Memory(op) => op.transfer == Transfer::Plain && !op.to_lds,
            Op::Control(Control::Wait(waits)) if waits.awaits_copies() => false,
            Op::Control(op) => {
                matches!(
                    op,
                    Control::Hint
                        | Control::Wait(_)
                        | Control::Invalidate { .. }
                        | Control::Branch(_)
                        | Control::Message
                        | Control::End
                )
            }
            Op::Unsupported => false,
        };
        has_kind && !site.effects.is_relative
    }

    /// Without the hints.
    pub fn effective_sites(&self) -> impl Iterator<Item = &Site> {
        self.sites.iter().map(Arc::as_ref).filter(|site| !site.is_hint())
    }
}

/// A wave has run a still stretch that starts at `site`, with this EXEC at its start.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Footstep<'a> {
    pub site: &'a Site,
    pub exec: u64,
}

/// A plain load whose lanes lie in one [`Region`].
#[derive(Clone)]
pub struct PlannedLoad {
    /// Of its instruction in the stretch.
    pub position: usize,
    pub region: usize,
    /// From the region's base to that of `offsets`.
    pub offset: i32,
    pub offsets: PlannedOffsets,
    pub bytes: u8,
    pub destination: Operand,
    pub is_scalar: bool,
}

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "most are known")]
pub enum PlannedOffsets {
    /// With the shape that they have when all lanes are active. All lie in the region, active or not.
    Known([u32; 64], Shape),
    /// They start at this index of [`Offer::computed`].
    Computed(usize),
}

impl PlannedOffsets {
    pub fn known(&self) -> Option<&[u32; 64]> {
        if let PlannedOffsets::Known(offsets, _) = self { Some(offsets) } else { None }
    }
}

/// A part of one allocation, or of LDS. Compiled code fills it in.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Region {
    pub base: u64,
    /// In the allocation cache, or [`Region::LDS`].
    pub entry: u32,
}

impl Region {
    pub const LDS: u32 = u32::MAX;
}

/// A stretch that a wave is about to run.
pub struct Offer<'a> {
    /// Its registers are those from before the stretch.
    pub wave: &'a Wave,
    pub group: &'a Group,
    pub stretch: &'a Stretch,
    /// Of the instructions that work by lane.
    pub exec: u64,
    pub regions: &'a [Region],
    pub computed: &'a [u32],
    /// A bit for each region that the observer need not look at.
    pub ignored: Cell<u32>,
    pub allocations: &'a AllocationCache,
    /// The position of the instruction for which the offer was declined. It stays 0 if that is not known.
    pub doubted: Cell<usize>,
}

impl<'a> Offer<'a> {
    #[inline(always)]
    pub fn at(&self, position: usize) -> At<'a> {
        At { wave: self.wave, group: self.group, site: &self.stretch.sites[position] }
    }

    /// `None` for LDS.
    #[inline(always)]
    pub fn allocation(&self, region: Region) -> Option<&'a Arc<Allocation>> {
        if region.entry == Region::LDS { None } else { self.allocations.allocation(region.entry as u8) }
    }

    /// A bit for each region that is not ignored, and for whose index and memory `passes` does not hold.
    #[inline(always)]
    pub fn regions_unless(&self, mut passes: impl FnMut(usize, Option<&'a Arc<Allocation>>) -> bool) -> u32 {
        let all = (1 << self.regions.len()) - 1;
        let fails = |&index: &usize| !passes(index, self.allocation(self.regions[index]));
        lanes_of((all & !self.ignored.get()).into()).filter(fails).fold(0, |failed, index| failed | 1 << index)
    }

    #[inline(never)]
    fn computed_offsets(&self, first: usize, bytes: u8) -> (&'a [u32; 64], Shape) {
        let offsets = self.computed[first..].first_chunk().unwrap_or(&[0; 64]);
        let [one, next] = [0, 1].map(|lane| offsets[(self.exec.trailing_zeros() as usize + lane) % 64]);
        let may_have_shape = self.exec != 0 && (next == one || next == one.wrapping_add(bytes.into()));
        (offsets, if may_have_shape { Shape::of::<64>(offsets, self.exec, bytes) } else { Shape::General })
    }

    /// Whether `passes` holds for every load in these regions that has any lanes. It gets the load's index, and its
    /// announcement.
    #[inline(always)]
    pub fn all_loads(&self, regions: u32, mut passes: impl FnMut(usize, At, &Access) -> bool) -> bool {
        if regions == 0 {
            return true;
        }
        let lowest_lane = self.exec & self.exec.wrapping_neg();
        let is_unbroken = self.exec.wrapping_add(lowest_lane) & self.exec == 0;
        for (index, load) in self.stretch.loads.iter().enumerate().filter(|(_, load)| regions >> load.region & 1 != 0) {
            let region = self.regions[load.region];
            let allocation = self.allocation(region);
            let (offsets, shape) = match &load.offsets {
                PlannedOffsets::Known(offsets, shape) if is_unbroken || load.is_scalar => (offsets, *shape),
                PlannedOffsets::Known(offsets, _) => (offsets, Shape::General),
                PlannedOffsets::Computed(first) => self.computed_offsets(*first, load.bytes),
            };
            let access = Access {
                space: if allocation.is_some() { AddressSpace::Global } else { AddressSpace::Lds },
                action: Action::Load,
                lanes: if load.is_scalar { 1 } else { self.exec },
                base: region.base.wrapping_add_signed(load.offset.into()),
                offsets,
                shape,
                bytes: load.bytes,
                dword_stride: 4,
                first_byte: 0,
                source: Operand::None,
                destination: load.destination,
                staged: Staged::default(),
                allocation,
            };
            if access.lanes != 0 && !passes(index, self.at(load.position), &access) {
                self.doubted.set(load.position);
                return false;
            }
        }
        true
    }
}
