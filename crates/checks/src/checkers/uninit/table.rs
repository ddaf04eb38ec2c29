//! Which bits of a wave's registers are undefined, and where they came from.

use wavetrap_isa::{Sreg, Vreg};
use wavetrap_machine::{Dispatch, Wave, lanes_of};

use super::frames::Frames;
use crate::registers::{self, FIRST_VECTOR, UNUSED, is_vector};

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

const WORDS: usize = registers::COUNT / 64;

/// A bit for each register.
pub type RegisterSet = [u64; WORDS];

/// A bit for each scalar register and the first vector ones, which are all that most kernels have.
pub type LowRegisters = [u64; 4];
/// It has only a number that is no register's, and so is never defined.
pub const NEVER_WHOLE: LowRegisters = [0, 0, 1 << (UNUSED % 64), 0];

/// What some instructions do with 64 neighbouring registers. Each mask has a bit for each of them.
#[derive(Clone, Copy, Default)]
pub struct RegisterWord {
    /// The first register, divided by 64.
    pub index: usize,
    /// Those that are read in the active lanes, and those that are in the inactive ones.
    pub inputs: u64,
    pub inactive_inputs: u64,
    /// The same for those that are written.
    pub results: u64,
    pub whole_results: u64,
}

#[derive(Default)]
pub struct Table {
    /// A bit for each register that is known to be defined in all lanes, whatever `lanes` says. So most instructions
    /// need only this, and most waves leave `lanes` as the next one needs it.
    defined: RegisterSet,
    defined_at_start: RegisterSet,
    /// For each other register, the lanes with any undefined bit. Of a scalar register, all or none.
    lanes: Vec<u64>,
    pub all_lanes: u64,
    lanes_at_start: Vec<u64>,
    /// The taint that most of those lanes share, and a mask of the others, which have an entry each in `varied`.
    common: Vec<(Taint, u64)>,
    varied: Vec<Option<Box<[Taint; 64]>>>,
    /// A bit for each register whose `lanes` or `common` has changed since the last reset.
    changed: RegisterSet,
    /// The wave is in the indexing mode of gfx8 and gfx9, so M0 shifts its registers.
    pub is_indexing: bool,
    pub frames: Frames,
}

impl Table {
    pub fn length(wave: &Wave) -> usize {
        let (vgprs, agprs) = wave.vector_counts();
        FIRST_VECTOR + usize::from(if agprs > 0 { Vreg::FIRST_AGPR.0 + agprs } else { vgprs })
    }

    /// For a new wave of the same dispatch. If it is whole, the `unread` registers count as defined.
    #[inline]
    pub fn reset(&mut self, dispatch: &Dispatch, wave: &Wave, unread: &RegisterSet) {
        self.is_indexing = false;
        self.frames.reset();
        if self.lanes.is_empty() {
            self.start_for(dispatch, wave);
        }
        let if_whole = if wave.launched == self.all_lanes { !0 } else { 0 };
        for ((defined, at_start), unread) in self.defined.iter_mut().zip(&self.defined_at_start).zip(unread) {
            *defined = at_start | unread & if_whole;
        }
        if self.changed.iter().fold(0, |any, word| any | word) != 0 {
            self.undo_changes();
        }
    }

    #[inline(never)]
    fn undo_changes(&mut self) {
        for (index, word) in self.changed.iter_mut().enumerate() {
            for register in lanes_of(std::mem::take(word)).map(|bit| 64 * index + bit) {
                self.lanes[register] = self.lanes_at_start[register];
                self.common[register] = (UNTOUCHED, 0);
            }
        }
    }

    #[inline(always)]
    fn note_change(&mut self, register: usize) {
        self.changed[register / 64 % WORDS] |= 1 << (register % 64);
    }

    /// Only what the ABI sets up is defined.
    #[cold]
    fn start_for(&mut self, dispatch: &Dispatch, wave: &Wave) {
        let descriptor = dispatch.kernel.descriptor();
        let system = descriptor.system_sgprs;
        let flags = system.group_id.into_iter().chain([system.group_info, system.scratch_wave_offset]);
        let scalars = descriptor.user_sgpr_count as usize + flags.filter(|&is_set| is_set).count();
        let ids = if dispatch.kernel.target().has_packed_item_ids() { 1 } else { descriptor.item_id_count as usize };
        self.start_with(Table::length(wave), scalars, ids, wave.lanes());
    }

    /// The first `scalars` and `vectors` registers are defined, and so are the special ones.
    fn start_with(&mut self, length: usize, scalars: usize, vectors: usize, lanes: usize) {
        self.all_lanes = u64::MAX >> (64 - lanes);
        self.lanes = vec![0; length];
        self.lanes[scalars.min(64)..Sreg::FLAT_SCRATCH.0.into()].fill(!0);
        self.lanes[UNUSED] = !0;
        self.lanes[(FIRST_VECTOR + vectors).min(length)..].fill(self.all_lanes);
        self.lanes_at_start = self.lanes.clone();
        self.common = vec![(UNTOUCHED, 0); length];
        self.varied = vec![None; length];
        for register in (0..length).filter(|&register| self.lanes[register] == 0) {
            self.defined_at_start[register / 64] |= 1 << (register % 64);
        }
    }

    /// Those with any undefined bit.
    #[inline(always)]
    pub fn lanes(&self, register: usize) -> u64 {
        let is_defined = self.defined[register / 64 % WORDS] >> (register % 64) & 1 != 0;
        if is_defined { 0 } else { self.lanes.get(register).copied().unwrap_or(0) }
    }

    fn set_lanes(&mut self, register: usize, undefined: u64) {
        let word = &mut self.defined[register / 64 % WORDS];
        *word = *word & !(1 << (register % 64)) | u64::from(undefined == 0) << (register % 64);
        if undefined != 0 {
            self.lanes[register] = undefined;
            self.note_change(register);
        }
    }

    /// Whether these are known to be defined in all lanes.
    #[inline(always)]
    pub fn are_whole(&self, registers: &LowRegisters) -> bool {
        registers.iter().zip(&self.defined).fold(0, |missing, (wanted, defined)| missing | wanted & !defined) == 0
    }

    /// Whether some of a word's registers are defined in the `active` lanes, and some in the `inactive` ones.
    #[inline(always)]
    pub fn are_defined(&self, index: usize, active: u64, inactive: u64, exec: u64) -> bool {
        let doubtful = (active | inactive) & !self.defined[index % WORDS];
        doubtful == 0 || self.are_lanes_defined(index, doubtful & active, doubtful & inactive, exec)
    }

    #[inline(never)]
    fn are_lanes_defined(&self, index: usize, active: u64, inactive: u64, exec: u64) -> bool {
        let undefined = |registers: u64| lanes_of(registers).fold(0, |lanes, bit| lanes | self.lanes[64 * index + bit]);
        let inactive = if exec == self.all_lanes { inactive & active } else { inactive };
        undefined(active) & exec == 0 && undefined(inactive) & !exec == 0
    }

    #[inline(always)]
    pub fn define_results(&mut self, word: &RegisterWord, exec: u64) {
        let defined = &mut self.defined[word.index % WORDS];
        *defined |= if exec == self.all_lanes { word.results } else { word.whole_results };
        let partly = word.results & !*defined;
        if partly != 0 {
            self.define_lanes(word.index, partly, exec);
        }
    }

    #[inline(never)]
    fn define_lanes(&mut self, index: usize, registers: u64, exec: u64) {
        for register in lanes_of(registers).map(|bit| 64 * index + bit) {
            self.set_lanes(register, self.lanes[register] & !exec);
        }
    }

    #[inline]
    pub fn get(&self, register: usize, lane: usize) -> Taint {
        match self.common.get(register) {
            Some(&(common, varied)) if self.lanes(register) >> lane & 1 != 0 => match &self.varied[register] {
                Some(own) if varied >> lane & 1 != 0 => own[lane],
                _ => common,
            },
            _ => Taint::default(),
        }
    }

    /// Whether these lanes are all defined, or all have one taint.
    pub fn is_uniform(&self, register: usize, lanes: u64) -> bool {
        let undefined = self.lanes(register) & lanes;
        undefined == 0 || undefined == lanes && self.common[register].1 & lanes == 0
    }

    /// The lanes that are known to have the same taint as `lane`. It is among them.
    #[inline]
    pub fn lanes_like(&self, register: usize, lane: usize) -> u64 {
        let undefined = self.lanes(register);
        if undefined >> lane & 1 == 0 {
            return !undefined;
        }
        let varied = self.common[register].1;
        match &self.varied[register] {
            Some(own) if varied >> lane & 1 != 0 => {
                lanes_of(undefined & varied).fold(0, |alike, other| alike | u64::from(own[other] == own[lane]) << other)
            }
            _ => undefined & !varied,
        }
    }

    /// Names the instruction that first reads a register which nothing has written.
    pub fn adopt(&mut self, register: usize, origin: impl FnOnce() -> Origin) {
        if self.lanes(register) != 0 && self.common[register].0.origin.0 == 0 {
            self.common[register].0.origin = origin();
            self.note_change(register);
        }
    }

    pub fn set(&mut self, register: usize, lanes: u64, taint: Taint) {
        if register >= self.lanes.len() {
            return;
        }
        let undefined = self.lanes(register);
        let lanes = if is_vector(register) { lanes } else { !0 };
        if taint.bits == 0 {
            return self.set_lanes(register, undefined & !lanes);
        }
        let (common, varied) = &mut self.common[register];
        if *common == taint || undefined & !*varied & !lanes == 0 {
            *common = taint;
            *varied &= !lanes;
        } else {
            let own = self.varied[register].get_or_insert_with(|| Box::new([Taint::default(); 64]));
            lanes_of(lanes).for_each(|lane| own[lane] = taint);
            *varied |= lanes;
        }
        self.set_lanes(register, undefined | lanes);
        self.note_change(register);
    }

    /// Those of `lanes` in which any of these bits is undefined.
    pub fn lanes_with_undefined(&self, register: usize, lanes: u64, bits: u32) -> u64 {
        let mut rest = self.lanes(register) & lanes;
        let mut found = 0;
        while let Some(lane) = lanes_of(rest).next() {
            let alike = rest & self.lanes_like(register, lane);
            found |= if self.get(register, lane).bits & bits != 0 { alike } else { 0 };
            rest &= !alike;
        }
        found
    }

    /// Replaces only the bits in `mask`, in lanes whose other bits may differ.
    pub fn write_lanes(&mut self, register: usize, lanes: u64, mask: u32, taint: Taint) {
        if lanes == 0 && is_vector(register) {
            return;
        } else if mask == !0 || self.is_uniform(register, lanes) {
            return self.set_bits(register, lanes, mask, taint);
        }
        let mut rest = lanes;
        while let Some(lane) = lanes_of(rest).next() {
            let alike = rest & self.lanes_like(register, lane);
            self.set_bits(register, alike, mask, taint);
            rest &= !alike;
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    const V1: usize = FIRST_VECTOR + 1;
    const ALL_LANES: u64 = 0xffff_ffff;

    /// Of a wave of 32 lanes, in which s0, s1 and v0 are set up.
    fn table() -> Table {
        let mut table = Table::default();
        table.start_with(FIRST_VECTOR + 4, 2, 1, 32);
        table.defined = table.defined_at_start;
        table
    }

    #[test]
    fn a_register_is_defined_lane_by_lane() {
        let mut table = table();
        assert_eq!([1, 2, FIRST_VECTOR, V1].map(|register| table.lanes(register)), [0, !0, 0, ALL_LANES]);
        let word = RegisterWord { index: V1 / 64, results: 1 << (V1 % 64), ..RegisterWord::default() };
        table.define_results(&word, 0xffff);
        assert!(table.are_defined(word.index, word.results, 0, 0xff));
        assert!(!table.are_defined(word.index, word.results, 0, 0x1_0000));
        assert!(!table.are_defined(word.index, word.results, word.results, 0xff));
        table.define_results(&word, 0xffff_0000);
        assert_eq!(table.lanes(V1), 0);
    }

    #[test]
    fn each_lane_keeps_its_own_taint() {
        let mut table = table();
        let taint = |bits, read: u16| Taint { bits, origin: Origin(read << 2) };
        table.set(V1, ALL_LANES, Taint::default());
        table.set(V1, 0b011, taint(!0, 1));
        table.set(V1, 0b110, taint(0xff, 2));
        table.set_bits(V1, 0b001, 0xffff, Taint::default());
        assert_eq!(
            [0, 1, 2, 3].map(|lane| table.get(V1, lane)),
            [taint(0xffff_0000, 1), taint(0xff, 2), taint(0xff, 2), taint(0, 0)]
        );
        assert!(!table.is_uniform(V1, 0b011) && table.is_uniform(V1, 0xf0));
        assert_eq!([0, 1, 3].map(|lane| table.lanes_like(V1, lane)), [0b001, 0b110, !0b111]);
    }
}
