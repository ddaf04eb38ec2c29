//! The registers behind `s_getreg` and `s_setreg`. Only MODE changes how instructions behave.

use wavetrap_code::Descriptor;
use wavetrap_isa::Target;
use wavetrap_semantics::mode::{DX10_CLAMP, IEEE, SATURATES_F16};
use wavetrap_semantics::places::{PRIVATE_APERTURE, SHARED_APERTURE};

use crate::dispatch::Dispatch;
use crate::group::Group;
use crate::wave::Wave;

pub const MODE: u16 = 1;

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
pub fn selection(immediate: u16) -> (u16, u32, u32) {
    let offset = u32::from(immediate >> 6 & 31);
    let width = u32::from(immediate >> 11) + 1;
    (immediate & 63, offset, u32::MAX >> (32 - width) << offset)
}

/// A work-group's slot stands for its compute unit. Registers that mean nothing here read as zero.
pub fn read(register: u16, dispatch: &Dispatch, wave: &Wave, group: &Group, clock: u64) -> u32 {
    let target = dispatch.kernel.target();
    let is_rdna = target.has_wave32();
    let cycles = clock & u64::MAX.unbounded_shr(64 - target.cycle_counter_bits());
    let unit = group.slot as u32 % 16;
    let simd = wave.id.index % 4;
    let slot = wave.id.index / 4;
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
        // IB_STS2: a number for the cluster, which is not zero, and the work-group's in that.
        28 => dispatch.clusters().map_or(0, |clusters| 1 << 6 | clusters.numbers_of(group.id).1 << 21),
        // SHADER_CYCLES
        29 => cycles as u32,
        30 => (cycles >> 32) as u32,
        _ => 0,
    }
}
