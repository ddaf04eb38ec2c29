//! Finds the one allocation, or LDS, in which all active lanes of an access lie, and their offsets in it.
//!
//! Each way of addressing has a [`Form`]. It gives up where any lane is elsewhere, and `general` takes over.

use wavetrap_isa::op::{Action, Space, Type};
use wavetrap_machine::{AddressSpace, Chunk, PRIVATE_APERTURE, SHARED_APERTURE, Wave};

use super::buffer::Buffer;
use crate::code::{Context, Read, Registers, Uop};
use crate::lanes::words;
use crate::simd::Simd;

/// Offsets stay below this. A larger allocation is seen through a window round the first lane.
const REACH: u64 = 1 << 31;

/// One access of a wave with `HALVES` times 32 lanes, while it is located.
pub(super) struct Search<'a, 'b, const HALVES: usize> {
    pub wave: &'a Wave,
    pub uop: &'a Uop,
    pub context: &'a mut Context<'b>,
    pub lanes: u64,
    /// The allocation is the first lane's, and not the one that the instruction used last.
    pub looks_up: bool,
}

/// A way of addressing.
pub(super) trait Form {
    const USES_ALLOCATIONS: bool = true;

    fn locate<S: Simd, const HALVES: usize>(search: Search<HALVES>) -> Option<()>;
}

/// A chunk in which each lane is a function of the same lane of others.
macro_rules! lanewise {
    (|$lane:ident| $value:expr) => {
        Chunk::from_fn(
            #[inline(always)]
            |$lane| $value,
        )
    };
}

#[inline(always)]
fn all_ones_if(condition: bool) -> u32 {
    if condition { !0 } else { 0 }
}

impl<const HALVES: usize> Search<'_, '_, HALVES> {
    #[inline(always)]
    fn mask(&self, half: usize) -> u32 {
        (self.lanes >> (32 * half)) as u32
    }

    #[inline(always)]
    fn found(self, space: AddressSpace, host: u64, entry: u8) -> Option<()> {
        let located = &mut self.context.state.located;
        located.space = space;
        located.host = host;
        located.lanes = self.lanes;
        located.entry = entry;
        Some(())
    }

    /// The low word of the vector address, plus `addend`.
    #[inline(always)]
    fn low_words<S: Simd>(&self, half: usize, addend: u32) -> Chunk {
        let low = words::<S>(self.wave, &self.uop.src[0], half);
        lanewise!(|lane| low.0[lane].wrapping_add(addend))
    }

    /// The high word of a 64-bit vector address.
    #[inline(always)]
    fn high_words(&self, half: usize) -> &Chunk {
        self.wave.chunk(usize::from(self.uop.src[0].at) + HALVES + half)
    }

    /// The first active lane's word of the vector address.
    #[inline(always)]
    fn first_word(&self, register: usize) -> u32 {
        let source = &self.uop.src[0];
        let lane = self.lanes.trailing_zeros() as usize % (32 * HALVES);
        if !source.is_vector {
            return source.word(self.wave);
        }
        self.wave.chunk(usize::from(source.at) + register * HALVES + lane / 32).0[lane % 32]
    }

    /// For addresses that are `base` plus a word, which is the vector address plus `addend`. Unless `high` is `None`,
    /// the vector address has a second word, which must be this in every lane.
    #[inline(always)]
    fn in_allocation<S: Simd>(self, base: u64, addend: u32, high: Option<u32>) -> Option<()> {
        let op = &self.uop.form.op;
        let mut lowest = base;
        if self.looks_up {
            let address = base.wrapping_add(self.first_word(0).wrapping_add(addend).into());
            self.context.core.allocations.find(address, &self.uop.hint)?;
            lowest = base.max(address.saturating_sub(REACH / 2));
        }
        let extent = self.context.core.allocations.hinted(&self.uop.hint);
        // The window keeps to what a word can reach from `base`, so that no difference below wraps round.
        let start = extent.start_for(op.action != Action::Load).max(lowest);
        let end = extent.end.min(base.wrapping_add(1 << 32));
        let last = end.checked_sub(start)?.min(REACH).checked_sub(op.bytes.into())? as u32;
        let addend = addend.wrapping_sub(start.wrapping_sub(base) as u32);
        for half in 0..HALVES {
            let mut offsets = self.low_words::<S>(half, addend);
            self.context.state.located.offsets[half] = offsets;
            if let Some(high) = high {
                let highs = self.high_words(half);
                offsets = lanewise!(|lane| offsets.0[lane] | all_ones_if(highs.0[lane] != high));
            }
            S::are_at_most(&offsets, last, self.mask(half)).then_some(())?;
        }
        self.found(AddressSpace::Global, start, extent.entry)
    }

    /// For addresses in LDS that are the vector address plus the instruction's offset.
    #[inline(always)]
    fn in_lds<S: Simd>(self, limit: u32) -> Option<()> {
        let form = &self.uop.form;
        let room = limit.min(self.context.group.lds.len() as u32).checked_sub(form.op.bytes.into())?;
        // Of a pair, the lower address is checked, with room left for the higher.
        let distance = if form.op.parts() == 2 { form.distance_to(1) } else { 0 };
        let last = room.checked_sub(distance.unsigned_abs())?;
        let to_lower = distance.min(0);
        for half in 0..HALVES {
            let offsets = self.low_words::<S>(half, form.offsets[0] as u32);
            self.context.state.located.offsets[half] = offsets;
            let lower = lanewise!(|lane| offsets.0[lane].wrapping_add_signed(to_lower));
            S::are_at_most(&lower, last, self.mask(half)).then_some(())?;
        }
        let host = self.context.group.lds.as_mut_ptr();
        self.found(AddressSpace::Lds, host as u64, 0)
    }

    /// For offsets into a work-item's private memory that are the vector address plus `addend`. Interleaves them.
    #[inline(always)]
    fn in_scratch<S: Simd>(self, addend: u32) -> Option<()> {
        let op = &self.uop.form.op;
        let scratch = self.wave.scratch.as_ref()?;
        let shift = 4 + HALVES;
        (!matches!(op.action, Action::Atomic(_, Type::U64 | Type::I64 | Type::F64))).then_some(())?;
        let bytes = u32::from(op.bytes);
        let last = ((scratch.size >> shift) as u32).checked_sub(bytes)?;
        let misaligned = bytes.min(4) - 1;
        for half in 0..HALVES {
            let own = self.low_words::<S>(half, addend);
            let checked = lanewise!(|lane| own.0[lane] | (own.0[lane] & misaligned) << 30);
            S::are_at_most(&checked, last, self.mask(half)).then_some(())?;
            self.context.state.located.offsets[half] =
                lanewise!(|lane| (own.0[lane] & !3) << shift | (4 * (32 * half + lane)) as u32 | own.0[lane] & 3);
        }
        self.found(AddressSpace::Scratch, scratch.address, 0)
    }
}

/// A 64-bit address in each lane.
pub(super) struct Pointers;

impl Form for Pointers {
    #[inline(always)]
    fn locate<S: Simd, const HALVES: usize>(search: Search<HALVES>) -> Option<()> {
        search.uop.src[0].is_vector.then_some(())?;
        let last_used = search.context.core.allocations.hinted(&search.uop.hint);
        let high = if search.looks_up { search.first_word(1) } else { (last_used.end.wrapping_sub(1) >> 32) as u32 };
        let immediate = search.uop.form.offsets[0];
        let aperture = u64::from(high) << 32;
        if !search.looks_up || aperture != SHARED_APERTURE && aperture != PRIVATE_APERTURE {
            return search.in_allocation::<S>(aperture.wrapping_add_signed(immediate.into()), 0, Some(high));
        }
        (search.uop.form.op.space == Space::Flat).then_some(())?;
        for half in 0..HALVES {
            let highs = search.high_words(half);
            S::are_at_most(&lanewise!(|lane| highs.0[lane] ^ high), 0, search.mask(half)).then_some(())?;
        }
        if aperture == SHARED_APERTURE {
            search.in_lds::<S>(u32::MAX)
        } else {
            search.in_scratch::<S>(immediate as u32)
        }
    }
}

/// A scalar pointer, and an unsigned offset in each lane.
pub(super) struct BaseAndOffsets;

impl Form for BaseAndOffsets {
    #[inline(always)]
    fn locate<S: Simd, const HALVES: usize>(search: Search<HALVES>) -> Option<()> {
        let base = search.uop.src[1].pair(search.wave).wrapping_add_signed(search.uop.form.offsets[0].into());
        search.in_allocation::<S>(base, 0, None)
    }
}

pub(super) struct Lds;

impl Form for Lds {
    const USES_ALLOCATIONS: bool = false;

    #[inline(always)]
    fn locate<S: Simd, const HALVES: usize>(search: Search<HALVES>) -> Option<()> {
        let limit = search.uop.src[1].word(search.wave);
        search.in_lds::<S>(limit)
    }
}

pub(super) struct Scratch;

impl Form for Scratch {
    const USES_ALLOCATIONS: bool = false;

    #[inline(always)]
    fn locate<S: Simd, const HALVES: usize>(search: Search<HALVES>) -> Option<()> {
        let addend = search.uop.src[1].word(search.wave).wrapping_add_signed(search.uop.form.offsets[0]);
        search.in_scratch::<S>(addend)
    }
}

/// A buffer that is the stack, or plain bytes.
pub(super) struct Descriptor;

impl Form for Descriptor {
    #[inline(always)]
    fn locate<S: Simd, const HALVES: usize>(mut search: Search<HALVES>) -> Option<()> {
        let wave = search.wave;
        let uop = search.uop;
        let buffer = Buffer::of(wave, uop);
        let immediate = uop.form.offsets[0] as u32;
        (!uop.site().instruction.addressing.idxen).then_some(())?;
        if let Some(frame) = buffer.scratch_frame(wave) {
            return search.in_scratch::<S>(frame.wrapping_add(immediate));
        }
        let last = buffer.records.checked_sub(uop.form.op.bytes.into()).filter(|_| buffer.is_raw)?;
        let mut inside = 0;
        let mut outside = 0;
        for half in 0..HALVES {
            let offsets = search.low_words::<S>(half, immediate);
            inside |= u64::from(S::mask_of(&lanewise!(|lane| all_ones_if(offsets.0[lane] <= last)))) << (32 * half);
            let beyond =
                lanewise!(|lane| all_ones_if(offsets.0[lane] >= buffer.records && !buffer.swallows(offsets.0[lane])));
            outside |= u64::from(S::mask_of(&beyond)) << (32 * half);
        }
        (search.lanes & !(inside | outside) == 0).then_some(())?;
        search.lanes &= inside;
        if search.lanes == 0 {
            return search.found(AddressSpace::Global, 0, 0);
        }
        search.in_allocation::<S>(buffer.base + u64::from(buffer.scalar_offset), immediate, None)
    }
}
