//! Where each family of chips keeps things in a save area, and in a queue's scratch memory.
//!
//! A save area has a *control stack*, whose words say what was saved, and above it the waves' records. A *state word*
//! gives the shape of the records that follow, and a *wave word* stands for one record.

use wavetrap_isa::Target;
use wavetrap_model::{Family, Register};

use crate::bytes::Bits;

pub const IS_EVENT: Bits = Bits(30, 30);
pub const IS_STATE: Bits = Bits(31, 31);

const VGPR_BLOCKS: Bits = Bits(0, 5);
const SGPR_BLOCKS: Bits = Bits(6, 8);
const FIRST_AGPR: Bits = Bits(24, 29);
const IS_WAVE32: Bits = Bits(24, 24);
const SHARED_VGPR_BLOCKS: Bits = Bits(26, 29);
const SCRATCH_SLOTS: Bits = Bits(0, 11);

/// In the wave words of a chip with clusters.
pub const IS_FIRST_OF_CLUSTER: Bits = Bits(27, 27);
pub const IS_LAST_OF_CLUSTER: Bits = Bits(28, 28);

/// The fields of a wave word.
#[derive(Clone, Copy)]
pub struct WaveFields {
    pub scratch_slot: Bits,
    pub shader_engine: Bits,
    pub has_scratch: Bits,
    pub is_first: Bits,
    pub is_last: Bits,
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub target: Target,
    pub family: Family,
    pub wave: WaveFields,
    /// gfx1250 keeps the TTMPs among the SGPRs, has coarser blocks, and tells a wave its cluster.
    pub has_clusters: bool,
    lds_blocks: Bits,
    /// Of each wave's scratch, with its unit in bytes.
    scratch_size: (Bits, u32),
}

/// What one record holds.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Shape {
    pub lanes: u32,
    pub vgprs: u32,
    pub agprs: u32,
    /// Of 32 lanes each.
    pub shared_vgprs: u32,
    pub sgprs: u32,
    /// The words between those and LDS.
    pub state_words: u32,
    /// Only a work-group's first record has them.
    pub lds_bytes: u32,
}

impl Shape {
    pub fn vector_bytes(&self) -> u32 {
        4 * ((self.vgprs + self.agprs) * self.lanes + self.shared_vgprs * 32)
    }

    /// Where the hardware registers start in a record.
    pub fn registers_offset(&self) -> u32 {
        self.vector_bytes() + 4 * self.sgprs
    }

    pub fn lds_offset(&self) -> u32 {
        self.registers_offset() + 4 * self.state_words
    }
}

impl Layout {
    pub fn of(name: &str) -> Option<Layout> {
        let target = Target::from_name(name)?;
        let family = Family::of(target);
        let gcn = |shader_engine| WaveFields {
            scratch_slot: Bits(0, 8),
            shader_engine,
            has_scratch: Bits(15, 15),
            is_last: Bits(16, 16),
            is_first: Bits(17, 17),
        };
        let rdna = |shader_engine| WaveFields {
            scratch_slot: Bits(0, 9),
            has_scratch: Bits(11, 11),
            is_first: Bits(12, 12),
            shader_engine,
            is_last: Bits(29, 29),
        };
        let has_clusters = target.max_cluster_groups() > 1;
        let kilobytes = (Bits(12, 24), 1024);
        let (wave, lds_blocks, scratch_size) = match family {
            Family::Gfx9 if target.has_agprs() => (gcn(Bits(11, 13)), Bits(9, 17), kilobytes),
            Family::Gfx9 => (gcn(Bits(11, 12)), Bits(9, 17), kilobytes),
            Family::Gfx90a => (gcn(Bits(9, 11)), Bits(9, 16), kilobytes),
            Family::Gfx942 => (gcn(Bits(9, 10)), Bits(9, 16), kilobytes),
            Family::Gfx1010 | Family::Gfx1030 => (rdna(Bits(24, 25)), Bits(10, 17), kilobytes),
            Family::Gfx11 => (rdna(Bits(24, 26)), Bits(10, 17), (Bits(12, 26), 256)),
            Family::Gfx12 if has_clusters => {
                (WaveFields { is_last: Bits(13, 13), ..rdna(Bits(24, 26)) }, Bits(10, 18), (Bits(12, 29), 256))
            }
            Family::Gfx12 => (rdna(Bits(24, 26)), Bits(10, 17), (Bits(12, 29), 256)),
            _ => return None,
        };
        Some(Layout { target, family, wave, has_clusters, lds_blocks, scratch_size })
    }

    pub fn is_rdna(&self) -> bool {
        self.family.is_rdna()
    }

    /// Above each record.
    pub fn gap_bytes(&self) -> u32 {
        if self.is_rdna() { 0 } else { 64 }
    }

    fn lds_block_bytes(&self) -> u32 {
        if self.is_rdna() { 512 << u32::from(self.has_clusters) } else { self.target.lds_granule() }
    }

    fn vgpr_block(&self, lanes: u32) -> u32 {
        if lanes == 32 || self.target.has_unified_vgprs() { 8 << u32::from(self.has_clusters) } else { 4 }
    }

    pub fn shape(&self, state: u32) -> Shape {
        let lanes = if self.is_rdna() && IS_WAVE32.is_set(state) { 32 } else { 64 };
        let all = (VGPR_BLOCKS.of(state) + 1) * self.vgpr_block(lanes);
        let (vgprs, agprs) = match (self.target.has_unified_vgprs(), self.target.has_agprs()) {
            (true, _) => {
                let first_agpr = (4 * (FIRST_AGPR.of(state) + 1)).min(all);
                (first_agpr, all - first_agpr)
            }
            (false, has_agprs) => (all, if has_agprs { all } else { 0 }),
        };
        let sgprs = if self.is_rdna() { 128 } else { 16 * SGPR_BLOCKS.of(state) };
        let shared_vgprs = if self.is_rdna() && !self.has_clusters { 8 * SHARED_VGPR_BLOCKS.of(state) } else { 0 };
        Shape {
            lanes,
            vgprs,
            agprs,
            shared_vgprs,
            sgprs,
            state_words: if self.has_clusters { 128 } else { 32 },
            lds_bytes: self.lds_blocks.of(state) * self.lds_block_bytes(),
        }
    }

    /// The state word of the smallest shape that has room for `needed`.
    pub fn state(&self, needed: Shape) -> u32 {
        let vgprs = needed.vgprs.max(1).next_multiple_of(4);
        let is_unified = self.target.has_unified_vgprs();
        let all = if is_unified { vgprs + needed.agprs } else { vgprs.max(needed.agprs) };
        let own = match (self.is_rdna(), is_unified) {
            (true, _) => IS_WAVE32.with(needed.lanes == 32),
            (false, _) => {
                let sgprs =
                    SGPR_BLOCKS.with((needed.sgprs + self.aliased_sgprs()).div_ceil(16).min(SGPR_BLOCKS.most()));
                sgprs | if is_unified { FIRST_AGPR.with(vgprs / 4 - 1) } else { 0 }
            }
        };
        let vgpr_blocks = VGPR_BLOCKS.with(all.div_ceil(self.vgpr_block(needed.lanes)) - 1);
        IS_STATE.with(true)
            | own
            | vgpr_blocks
            | self.lds_blocks.with(needed.lds_bytes.div_ceil(self.lds_block_bytes()))
    }

    /// The last of a wave's SGPRs stand for VCC, and before gfx10 for XNACK_MASK and FLAT_SCRATCH below it.
    pub fn aliased_sgprs(&self) -> u32 {
        if self.is_rdna() { 2 } else { 6 }
    }

    /// Where the sixteen TTMPs start in a record.
    pub fn ttmps_offset(&self, shape: Shape) -> u32 {
        if self.has_clusters { shape.registers_offset() - 64 } else { shape.registers_offset() + 64 }
    }

    /// The places of the hardware registers among a record's sixteen.
    pub fn registers(&self) -> Vec<(usize, Register)> {
        use Register::*;
        let own: &[_] = match self.family {
            Family::Gfx12 => {
                &[(5, StatePriv), (6, ExcpFlagPriv), (8, Mode), (11, ExcpFlagUser), (12, TrapCtrl), (13, Status)]
            }
            _ if self.is_rdna() => &[(5, Status), (6, Trapsts), (8, Mode)],
            _ => &[(5, Status), (6, Trapsts), (9, Mode)],
        };
        [&[(0, M0), (1, PcLo), (2, PcHi), (3, ExecLo), (4, ExecHi)], own].concat()
    }

    /// Chips that cannot halt at every instruction have the trap handler *park* a wave elsewhere, and keep its PC.
    pub fn parks_waves(&self, debug_version: u32) -> bool {
        match self.family {
            Family::Gfx942 | Family::Gfx1030 => false,
            _ if self.has_clusters => false,
            Family::Gfx11 | Family::Gfx12 => debug_version > 8,
            _ => true,
        }
    }
}

/// How a queue's scratch memory is shared out.
#[derive(Clone, Copy)]
pub struct Scratch {
    pub slots_per_engine: u32,
    pub engines_per_die: u32,
    pub wave_bytes: u32,
}

impl Scratch {
    /// In `amd_queue_t`, from its count of packets read: COMPUTE_TMPRING_SIZE, the memory's address and a die's part.
    pub const REGISTER_OFFSET: usize = 12;
    pub const ADDRESS_OFFSET: usize = 32;
    pub const DIE_BYTES_OFFSET: usize = 40;

    /// From gfx11 the register counts one engine's slots, and before that a die's.
    fn engines_counted(layout: &Layout, engines_per_die: u32) -> u32 {
        if layout.family >= Family::Gfx11 { 1 } else { engines_per_die }
    }

    pub fn of_register(layout: &Layout, register: u32, engines_per_die: u32) -> Scratch {
        let (size, unit) = layout.scratch_size;
        let slots_per_engine = SCRATCH_SLOTS.of(register) / Scratch::engines_counted(layout, engines_per_die);
        Scratch { slots_per_engine, engines_per_die, wave_bytes: size.of(register) * unit }
    }

    pub fn register(&self, layout: &Layout) -> u32 {
        let (size, unit) = layout.scratch_size;
        let slots = self.slots_per_engine * Scratch::engines_counted(layout, self.engines_per_die);
        SCRATCH_SLOTS.with(slots) | size.with(self.wave_bytes / unit)
    }

    pub fn offset(&self, die: u32, engine: u32, slot: u32) -> u64 {
        let engine = u64::from(die) * u64::from(self.engines_per_die) + u64::from(engine);
        (engine * u64::from(self.slots_per_engine) + u64::from(slot)).wrapping_mul(self.wave_bytes.into())
    }
}
