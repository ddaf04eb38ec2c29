//! What a target offers to the waves of one kernel.
//!
//! A "unit" is what the waves of a work-group share: a compute unit, or from gfx10 a work-group processor (two of
//! them) unless the kernel was built for CU mode. The figures are LLVM's.

use wavetrap_isa::{Target, WaveSize};

pub const MAX_GROUP_SIZE: u32 = 1024;

/// With VCC and the other pairs that compilers count.
pub(crate) const MAX_SGPRS: u32 = 108;
/// Each of gfx8's and gfx9's SIMDs has this many SGPRs, handed out in blocks. Later, every wave has its own.
pub(crate) const SGPR_FILE: u32 = 800;
pub(crate) const SGPR_GRANULE: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hardware {
    pub target: Target,
    pub wave_size: WaveSize,
    pub wgp_mode: bool,
}

impl Hardware {
    /// What compilers choose unless told otherwise.
    pub fn usual(target: Target) -> Hardware {
        Hardware { target, wave_size: target.default_wave_size(), wgp_mode: target.pairs_compute_units() }
    }

    pub fn is_rdna(self) -> bool {
        self.target.has_wave32()
    }

    pub fn lanes(self) -> u32 {
        self.wave_size.lanes() as u32
    }

    pub fn unit_name(self) -> &'static str {
        if self.wgp_mode { "WGP" } else { "CU" }
    }

    pub fn compute_units_per_unit(self) -> u32 {
        1 + u32::from(self.wgp_mode)
    }

    pub fn simds(self) -> u32 {
        if self.target.pairs_compute_units() && !self.wgp_mode { 2 } else { 4 }
    }

    pub fn waves_per_simd(self) -> u32 {
        self.target.waves_per_simd()
    }

    pub fn wave_slots(self) -> u32 {
        self.simds() * self.waves_per_simd()
    }

    /// A work-group of several waves holds one for as long as it runs.
    pub fn barriers(self) -> u32 {
        16 * self.compute_units_per_unit()
    }

    pub fn lds_bytes(self) -> u32 {
        self.target.max_lds_bytes() * self.compute_units_per_unit()
    }

    pub fn lds_granule(self) -> u32 {
        self.target.lds_granule()
    }

    /// How many VGPRs a SIMD has for each lane, and how many it hands out at a time.
    pub fn vgpr_file(self) -> (u32, u32) {
        self.target.vgpr_file(self.wave_size)
    }

    /// The most that one wave can take of the file. Where AGPRs share it, they count too.
    pub fn max_vector_registers(self) -> u32 {
        self.target.max_vgprs() * (1 + u32::from(self.target.has_unified_vgprs()))
    }

    /// For each work-item.
    pub fn max_scratch_bytes(self) -> u32 {
        self.target.scratch_size_unit() * ((1 << self.target.scratch_size_bits()) - 1) / self.lanes()
    }

    /// The most bits that an input of the matrix unit can have. `None` for a chip without one.
    pub fn widest_matrix_input(self) -> Option<u8> {
        let target = self.target;
        let widest = [
            (target.has_agprs() && target.has_unified_vgprs(), 64),
            (target.has_agprs(), 32),
            (target.has_true16(), 16),
        ];
        widest.into_iter().find_map(|(has_it, bits)| has_it.then_some(bits))
    }

    /// Of the first-level vector cache.
    pub fn cache_line_bytes(self) -> u32 {
        self.target.cache_line_bytes()
    }
}
