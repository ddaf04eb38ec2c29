//! Which bits of a wave's registers are undefined, and where they came from.

use wavetrap_isa::{Sreg, Vreg};
use wavetrap_machine::{Dispatch, Wave, lanes_of};

use super::frames::Frames;
use crate::registers::{FIRST_VECTOR, is_vector};

/// An index into the worker's list of reads, and two flags. 0 is a register that nothing has read or written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin(pub u16);

impl Origin {
    /// The value has been more than moved and masked.
    pub const COMPUTED: u16 = 1;
    /// It does not come from a scalar register. Compilers branch on those where either way will do.
    pub const DECISIVE: u16 = 2;

    pub fn is_computed(self) -> bool {
        self.0 & Origin::COMPUTED != 0
    }

    pub fn computed_if(self, computes: bool) -> Origin {
        Origin(self.0 | u16::from(computes))
    }

    /// For a value that depends on both.
    pub fn or(self, other: Origin) -> Origin {
        let keeps = self.0 & Origin::DECISIVE != 0 || other.0 == 0;
        if keeps { self.computed_if(other.is_computed()) } else { other.computed_if(self.is_computed()) }
    }
}

/// Of one lane of one register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Taint {
    pub bits: u32,
    pub origin: Origin,
}

const UNTOUCHED: Taint = Taint { bits: !0, origin: Origin(0) };

#[derive(Default)]
pub struct Table {
    /// The lanes with any undefined bit. Of a scalar register, all or none.
    pub lanes: Vec<u64>,
    /// The taint that most of those lanes share, and a mask of the others, which have an entry each in `varied`.
    common: Vec<(Taint, u64)>,
    varied: Vec<Option<Box<[Taint; 64]>>>,
    /// `common` has changed since the last reset.
    is_dirty: bool,
    /// The wave is in the indexing mode of gfx8 and gfx9, so M0 shifts its registers.
    pub is_indexing: bool,
    pub frames: Frames,
}

impl Table {
    pub fn length(wave: &Wave) -> usize {
        let (vgprs, agprs) = wave.vector_counts();
        FIRST_VECTOR + usize::from(if agprs > 0 { Vreg::FIRST_AGPR.0 + agprs } else { vgprs })
    }

    /// Only what the ABI sets up is defined.
    pub fn reset(&mut self, dispatch: &Dispatch, wave: &Wave) {
        let descriptor = dispatch.kernel.descriptor();
        let length = Table::length(wave);
        let system = descriptor.system_sgprs;
        let flags = system.group_id.into_iter().chain([system.group_info, system.scratch_wave_offset]);
        let scalars = descriptor.user_sgpr_count as usize + flags.filter(|&is_set| is_set).count();
        let ids = if dispatch.kernel.target().has_packed_item_ids() { 1 } else { descriptor.item_id_count as usize };
        self.is_indexing = false;
        self.frames.reset();
        self.lanes.resize(length, 0);
        self.lanes.fill(0);
        self.lanes[scalars.min(64)..Sreg::FLAT_SCRATCH.0.into()].fill(!0);
        self.lanes[(FIRST_VECTOR + ids).min(length)..].fill(u64::MAX >> (64 - wave.lanes()));
        if std::mem::take(&mut self.is_dirty) || self.common.len() != length {
            self.common.clear();
            self.common.resize(length, (UNTOUCHED, 0));
            self.varied.resize(length, None);
        }
    }

    #[inline]
    pub fn get(&self, register: usize, lane: usize) -> Taint {
        match self.common.get(register) {
            Some(&(common, varied)) if self.lanes[register] >> lane & 1 != 0 => match &self.varied[register] {
                Some(own) if varied >> lane & 1 != 0 => own[lane],
                _ => common,
            },
            _ => Taint::default(),
        }
    }

    /// Whether these lanes are all defined, or all have one taint.
    pub fn is_uniform(&self, register: usize, lanes: u64) -> bool {
        let undefined = self.lanes[register] & lanes;
        undefined == 0 || undefined == lanes && self.common[register].1 & lanes == 0
    }

    /// Names the instruction that first reads a register which nothing has written.
    pub fn adopt(&mut self, register: usize, origin: impl FnOnce() -> Origin) {
        let common = &mut self.common[register].0;
        if self.lanes[register] != 0 && common.origin.0 == 0 {
            common.origin = origin();
            self.is_dirty = true;
        }
    }

    pub fn set(&mut self, register: usize, lanes: u64, taint: Taint) {
        let Some(undefined) = self.lanes.get_mut(register) else { return };
        let lanes = if is_vector(register) { lanes } else { !0 };
        if taint.bits == 0 {
            return *undefined &= !lanes;
        }
        let (common, varied) = &mut self.common[register];
        if *common == taint || *undefined & !*varied & !lanes == 0 {
            *common = taint;
            *varied &= !lanes;
        } else {
            let own = self.varied[register].get_or_insert_with(|| Box::new([Taint::default(); 64]));
            lanes_of(lanes).for_each(|lane| own[lane] = taint);
            *varied |= lanes;
        }
        *undefined |= lanes;
        self.is_dirty = true;
    }

    /// Replaces only the bits in `mask`, for lanes that are alike.
    pub fn set_bits(&mut self, register: usize, lanes: u64, mask: u32, taint: Taint) {
        let old = self.get(register, lanes.trailing_zeros() as usize % 64);
        let kept = old.bits & !mask;
        let new = taint.bits & mask;
        let origin = if new == 0 {
            old.origin
        } else if kept == 0 {
            taint.origin
        } else {
            taint.origin.or(old.origin)
        };
        self.set(register, lanes, Taint { bits: kept | new, origin });
    }
}
