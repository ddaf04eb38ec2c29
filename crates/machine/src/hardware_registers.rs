//! The registers behind `s_getreg` and `s_setreg`. Only MODE changes how instructions behave.

use wavetrap_code::Descriptor;
use wavetrap_isa::Target;
use wavetrap_isa::op::Type;

use crate::{PRIVATE_APERTURE, SHARED_APERTURE, Wave};

pub(crate) const MODE: u16 = 1;
const DX10_CLAMP: u32 = 1 << 8;
const IEEE: u32 = 1 << 9;
const SATURATES_F16: u32 = 1 << 23;
pub(crate) const INDEXING: u32 = 1 << 27;

#[derive(Clone, Copy)]
pub(crate) struct Mode(pub u32);

impl Mode {
    /// Each field has two bits for f32, then two for f16 and f64.
    fn field(self, first: u32, ty: Type) -> u32 {
        self.0 >> (first + if ty == Type::F32 { 0 } else { 2 }) & 3
    }

    /// To nearest, up, down or toward zero. Results in bf16 ignore the mode.
    pub fn rounding(self, ty: Type) -> u32 {
        if ty == Type::Bf16 { 0 } else { self.field(0, ty) }
    }

    pub fn flushes_inputs(self, ty: Type) -> bool {
        ty != Type::Bf16 && self.field(4, ty) & 1 == 0
    }

    pub fn flushes_results(self, ty: Type) -> bool {
        ty != Type::Bf16 && self.field(4, ty) & 2 == 0
    }

    /// gfx12 has no such mode: each of its instructions has one rule for NaNs.
    pub fn is_ieee(self, target: Target) -> bool {
        target.has_ieee_and_clamp_modes() && self.0 & IEEE != 0
    }

    pub fn clamps_nan(self, target: Target) -> bool {
        !target.has_ieee_and_clamp_modes() || self.0 & DX10_CLAMP != 0
    }

    pub fn saturates_f16(self) -> bool {
        self.0 & SATURATES_F16 != 0
    }

    pub fn is_indexing(self) -> bool {
        self.0 & INDEXING != 0
    }
}

/// The bits of MODE that [`Mode`] reads, side by side.
#[inline(always)]
pub(crate) fn lowering_bits(mode: u32) -> u16 {
    (mode & 0x3ff | (mode & SATURATES_F16) >> 13 | (mode & INDEXING) >> 16) as u16
}

pub(crate) fn initial_mode(descriptor: &Descriptor, target: Target) -> u32 {
    let has_modes = target.has_ieee_and_clamp_modes();
    let flags = [
        (has_modes && descriptor.dx10_clamp, DX10_CLAMP),
        (has_modes && descriptor.ieee_mode, IEEE),
        (descriptor.clamps_f16_overflow, SATURATES_F16),
    ];
    flags.iter().filter(|(is_set, _)| *is_set).fold(descriptor.float_mode_bits().into(), |mode, (_, bit)| mode | bit)
}

/// The register, and the offset and mask of the bits, that an instruction's immediate names.
pub(crate) fn selection(immediate: u16) -> (u16, u32, u32) {
    let (offset, width) = (u32::from(immediate >> 6 & 31), u32::from(immediate >> 11) + 1);
    (immediate & 63, offset, u32::MAX >> (32 - width) << offset)
}

/// A work-group's slot stands for its compute unit. Registers that mean nothing here read as zero.
pub(crate) fn read(register: u16, target: Target, wave: &Wave, group_slot: usize, clock: u64) -> u32 {
    let is_rdna = target.pairs_compute_units();
    let cycles = clock & u64::MAX.unbounded_shr(64 - target.cycle_counter_bits());
    let (unit, simd, slot) = (group_slot as u32 % 16, wave.id.index % 4, wave.id.index / 4);
    let scratch = wave.scratch.as_ref().map_or(0, |scratch| scratch.address);
    match register {
        MODE => wave.mode,
        // STATUS: SCC, EXECZ, VCCZ and VALID.
        2 => u32::from(wave.scc()) | u32::from(wave.exec() == 0) << 9 | u32::from(wave.vcc() == 0) << 10 | 1 << 16,
        4 if !is_rdna => slot | simd << 4 | unit << 8,
        23 if is_rdna => slot | simd << 8 | unit << 10,
        // SH_MEM_BASES: the top 16 bits of the two apertures.
        15 => (PRIVATE_APERTURE >> 48 | SHARED_APERTURE >> 32) as u32,
        20 if is_rdna => scratch as u32,
        21 if is_rdna => (scratch >> 32) as u32,
        // SHADER_CYCLES
        29 => cycles as u32,
        30 => (cycles >> 32) as u32,
        _ => 0,
    }
}
