//! The 64-byte kernel descriptor, which tells the hardware how to start a kernel's waves.

use wavetrap_isa::{Target, WaveSize};

/// The SGPRs that the command processor fills, from s0 up in the order of these fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UserSgprs {
    /// Four SGPRs.
    pub private_segment_buffer: bool,
    /// Two SGPRs, as are the next four.
    pub dispatch_pointer: bool,
    pub queue_pointer: bool,
    pub kernarg_pointer: bool,
    pub dispatch_id: bool,
    pub flat_scratch_init: bool,
    /// One SGPR. Preloaded arguments follow it.
    pub private_segment_size: bool,
}

/// The SGPRs that follow the user SGPRs, one each, in the order of these fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SystemSgprs {
    pub group_id: [bool; 3],
    pub group_info: bool,
    /// Never set where scratch is architected.
    pub scratch_wave_offset: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptor {
    /// Static LDS for each work-group.
    pub lds_bytes: u32,
    /// Fixed private memory for each work-item.
    pub scratch_bytes: u32,
    /// Zero where the producer left it out, as version 3 does.
    pub kernarg_bytes: u32,
    /// From the descriptor to the first instruction.
    pub entry_offset: i64,
    pub wave_size: WaveSize,
    /// Rounded up to the unit of the encoding. Includes the AGPRs where the two share a file.
    pub vgpr_count: u32,
    /// Rounded up to 8. From gfx10 every wave has all SGPRs, and the descriptor gives no count.
    pub sgpr_count: Option<u32>,
    /// The register of a unified file that is a0.
    pub accumulation_offset: Option<u32>,
    /// The low byte of the MODE register at launch: the two rounding modes, then the two denormal modes.
    float_mode: u8,
    /// gfx12 has no such bit and behaves as if it were set.
    pub ieee_mode: bool,
    /// gfx12 has no such bit and behaves as if it were set.
    pub dx10_clamp: bool,
    /// An f16 result that overflows becomes the largest number, and not infinity.
    pub clamps_f16_overflow: bool,
    /// From gfx10: a work-group may spread over both compute units of a work-group processor.
    pub wgp_mode: bool,
    /// gfx90a and later CDNA: the waves of a work-group may run on different compute units.
    pub splits_groups: bool,
    /// How many a work-group gets, rounded up to 4.
    pub named_barriers: u32,
    pub user_sgprs: UserSgprs,
    /// Where the system SGPRs start. Includes preloaded arguments, and may exceed what is enabled.
    pub user_sgpr_count: u32,
    pub system_sgprs: SystemSgprs,
    /// How many work-item ids the kernel gets: 1 for x, 2 for x and y, or 3.
    pub item_id_count: u32,
    /// How many dwords of the arguments arrive in SGPRs.
    pub preload_dwords: u32,
    /// The first of those dwords.
    pub preload_offset_dwords: u32,
    /// The stack may grow beyond `scratch_bytes`: recursion, indirect calls or `alloca`.
    pub uses_dynamic_stack: bool,
}

fn field(word: u32, low: u32, width: u32) -> u32 {
    word >> low & ((1 << width) - 1)
}

fn bit(word: u32, index: u32) -> bool {
    field(word, index, 1) != 0
}

impl Descriptor {
    pub const SIZE: usize = 64;

    pub fn parse(bytes: &[u8; Self::SIZE], target: Target) -> Descriptor {
        let word = |offset: usize| u32::from_le_bytes(bytes.as_chunks().0[offset / 4]);
        let rsrc3 = word(44);
        let rsrc1 = word(48);
        let rsrc2 = word(52);
        let properties = word(56);
        let has_mode_bits = target.has_ieee_and_clamp_modes();
        let is_unified = target.has_unified_vgprs();
        let is_narrow = !target.has_wave64() || target.has_wave32() && bit(properties, 10);
        let wave_size = if is_narrow { WaveSize::Wave32 } else { WaveSize::Wave64 };
        let vgpr_unit = if target.has_banks() {
            16
        } else if is_unified || is_narrow {
            8
        } else {
            4
        };
        Descriptor {
            lds_bytes: word(0),
            scratch_bytes: word(4),
            kernarg_bytes: word(8),
            entry_offset: i64::from_le_bytes(bytes.as_chunks().0[2]),
            wave_size,
            vgpr_count: (field(rsrc1, 0, 6) + 1) * vgpr_unit,
            sgpr_count: target.shares_sgpr_file().then(|| (field(rsrc1, 6, 4) + 1) * 8),
            accumulation_offset: is_unified.then(|| (field(rsrc3, 0, 6) + 1) * 4),
            float_mode: field(rsrc1, 12, 8) as u8,
            ieee_mode: !has_mode_bits || bit(rsrc1, 23),
            dx10_clamp: !has_mode_bits || bit(rsrc1, 21),
            clamps_f16_overflow: bit(rsrc1, 26),
            wgp_mode: target.pairs_compute_units() && bit(rsrc1, 29),
            splits_groups: is_unified && bit(rsrc3, 16),
            named_barriers: (4 * field(rsrc3, 14, 3)).min(target.max_named_barriers()),
            user_sgprs: UserSgprs {
                private_segment_buffer: bit(properties, 0),
                dispatch_pointer: bit(properties, 1),
                queue_pointer: bit(properties, 2),
                kernarg_pointer: bit(properties, 3),
                dispatch_id: bit(properties, 4),
                flat_scratch_init: bit(properties, 5),
                private_segment_size: bit(properties, 6),
            },
            user_sgpr_count: field(rsrc2, 1, target.user_sgpr_count_bits()),
            system_sgprs: SystemSgprs {
                group_id: [7, 8, 9].map(|index| bit(rsrc2, index)),
                group_info: bit(rsrc2, 10),
                scratch_wave_offset: bit(rsrc2, 0) && !target.has_architected_scratch(),
            },
            item_id_count: (field(rsrc2, 11, 2) + 1).min(3),
            preload_dwords: field(properties, 16, 7),
            preload_offset_dwords: field(properties, 23, 9),
            uses_dynamic_stack: bit(properties, 11),
        }
    }

    pub fn float_mode_bits(&self) -> u8 {
        self.float_mode
    }
}
