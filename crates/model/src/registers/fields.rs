//! Where each bit field of the wave registers sits: one row a field, across all families.
//!
//! Names and positions are those of the `*_sh_mask.h` headers of Linux's amdgpu driver.

use super::Register;
use crate::Family;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub name: &'static str,
    pub low_bit: u8,
    pub high_bit: u8,
    /// One bit for each [`Family`] that has the field in this place.
    families: u16,
}

impl Field {
    pub fn mask(&self) -> u32 {
        u32::MAX >> (31 - self.high_bit) & u32::MAX << self.low_bit
    }

    pub fn read(&self, register: u32) -> u32 {
        (register & self.mask()) >> self.low_bit
    }

    /// Gives `register` with this field replaced. Bits of `value` that do not fit are dropped.
    pub fn write(&self, register: u32, value: u32) -> u32 {
        register & !self.mask() | value << self.low_bit & self.mask()
    }
}

impl Register {
    /// The register's fields, lowest first. A register that holds one plain number has none.
    pub fn fields(self, family: Family) -> impl Iterator<Item = &'static Field> {
        rows(self).iter().filter(move |field| field.families >> family as u16 & 1 == 1)
    }

    pub fn field(self, family: Family, name: &str) -> Option<&'static Field> {
        self.fields(family).find(|field| field.name == name)
    }

    /// Builds a value from named fields. Those that the family lacks are left out.
    pub fn compose(self, family: Family, fields: &[(&str, u32)]) -> u32 {
        let put = |register, &(name, value)| self.field(family, name).map_or(register, |f| f.write(register, value));
        fields.iter().fold(0, put)
    }
}

const GFX6: u16 = 1 << Family::Gfx6 as u16;
const GFX7: u16 = 1 << Family::Gfx7 as u16;
const GFX8: u16 = 1 << Family::Gfx8 as u16;
const GFX900: u16 = 1 << Family::Gfx9 as u16;
const GFX90A: u16 = 1 << Family::Gfx90a as u16;
const GFX942: u16 = 1 << Family::Gfx942 as u16;
const GFX1010: u16 = 1 << Family::Gfx1010 as u16;
const GFX1030: u16 = 1 << Family::Gfx1030 as u16;
const GFX11: u16 = 1 << Family::Gfx11 as u16;
const GFX12: u16 = 1 << Family::Gfx12 as u16;
const GFX9: u16 = GFX900 | GFX90A | GFX942;
const GFX10: u16 = GFX1010 | GFX1030;
const GCN: u16 = GFX6 | GFX7 | GFX8 | GFX9;
const RDNA: u16 = GFX10 | GFX11 | GFX12;
const ALL: u16 = GCN | RDNA;

const fn bits(name: &'static str, low_bit: u8, high_bit: u8, families: u16) -> Field {
    Field { name, low_bit, high_bit, families }
}

const fn bit(name: &'static str, position: u8, families: u16) -> Field {
    bits(name, position, position, families)
}

fn rows(register: Register) -> &'static [Field] {
    match register {
        Register::Status => STATUS,
        Register::HwId => HW_ID,
        Register::HwId1 => HW_ID1,
        Register::HwId2 => HW_ID2,
        Register::GprAlloc => GPR_ALLOC,
        Register::LdsAlloc => LDS_ALLOC,
        Register::Trapsts => TRAPSTS,
        Register::IbSts => IB_STS,
        Register::IbSts2 => IB_STS2,
        Register::IbDbg0 => IB_DBG0,
        Register::IbDbg1 => IB_DBG1,
        Register::Mode => MODE,
        Register::StatePriv => STATE_PRIV,
        Register::ExcpFlagPriv => EXCP_FLAG_PRIV,
        Register::ExcpFlagUser => EXCP_FLAG_USER,
        Register::TrapCtrl => TRAP_CTRL,
        Register::Active => ACTIVE,
        Register::ValidAndIdle => VALID_AND_IDLE,
        Register::DvgprAllocLo => DVGPR_ALLOC_LO,
        Register::DvgprAllocHi => DVGPR_ALLOC_HI,
        Register::SchedMode => SCHED_MODE,
        _ => &[],
    }
}

const STATUS: &[Field] = &[
    bit("SCC", 0, ALL & !GFX12),
    bits("SPI_PRIO", 1, 2, ALL & !GFX12),
    bits("WAVE_PRIO", 3, 4, GFX6 | GFX7),
    bits("USER_PRIO", 3, 4, GFX8 | GFX9 | GFX10 | GFX11),
    bit("PRIV", 5, ALL),
    bit("TRAP_EN", 6, ALL),
    bit("TTRACE_EN", 7, ALL & !GFX12),
    bit("EXPORT_RDY", 8, ALL),
    bit("EXECZ", 9, ALL),
    bit("VCCZ", 10, ALL),
    bit("IN_TG", 11, ALL & !GFX12),
    bit("IN_WG", 11, GFX12),
    bit("IN_BARRIER", 12, ALL & !GFX12),
    bit("HALT", 13, ALL & !GFX12),
    bit("TRAP", 14, ALL),
    bit("TTRACE_CU_EN", 15, GCN),
    bit("TTRACE_SIMD_EN", 15, GFX10 | GFX11),
    bit("TRAP_BARRIER_COMPLETE", 15, GFX12),
    bit("VALID", 16, ALL),
    bit("ECC_ERR", 17, ALL & !GFX12),
    bit("SKIP_EXPORT", 18, ALL),
    bit("PERF_EN", 19, ALL & !GFX12),
    bit("COND_DBG_USER", 20, GCN & !GFX90A),
    bit("COND_DBG_SYS", 21, GCN & !GFX90A),
    bit("DATA_ATC", 22, GFX6 | GFX7),
    bit("ALLOW_REPLAY", 22, GFX8 | GFX9),
    bit("OREO_CONFLICT", 22, GFX11 | GFX12),
    bit("INST_ATC", 23, GFX6 | GFX7 | GFX8),
    bit("FATAL_HALT", 23, GFX9 | RDNA),
    bits("DISPATCH_CACHE_CTRL", 24, 26, GFX6 | GFX7),
    bit("NO_VGPRS", 24, GFX11 | GFX12),
    bit("LDS_PARAM_READY", 25, GFX11 | GFX12),
    bit("MUST_GS_ALLOC", 26, GFX11 | GFX12),
    bit("MUST_EXPORT", 27, ALL),
    bit("SCRATCH_EN", 28, GFX942),
    bit("IDLE", 28, GFX11 | GFX12),
    bit("SCRATCH_EN", 29, GFX11),
    bit("WAVE64", 29, GFX12),
    bit("DVGPR_EN", 30, GFX12),
    bit("IDLE", 31, GFX942),
    bit("WGP_TAKEOVER", 31, GFX12),
];

const HW_ID: &[Field] = &[
    bits("WAVE_ID", 0, 3, GCN),
    bits("SIMD_ID", 4, 5, GCN),
    bits("PIPE_ID", 6, 7, GCN),
    bits("CU_ID", 8, 11, GCN),
    bit("SH_ID", 12, GCN),
    bit("SE_ID", 13, GFX6),
    bits("SE_ID", 13, 14, GFX7 | GFX8 | GFX900),
    bits("SE_ID", 13, 15, GFX90A | GFX942),
    bits("TG_ID", 16, 19, GCN),
    bits("VM_ID", 20, 23, GCN),
    bits("QUEUE_ID", 24, 26, GCN),
    bits("STATE_ID", 27, 29, GCN),
    bits("ME_ID", 30, 31, GCN),
];

const HW_ID1: &[Field] = &[
    bits("WAVE_ID", 0, 4, RDNA),
    bits("SIMD_ID", 8, 9, RDNA),
    bits("WGP_ID", 10, 13, RDNA),
    bit("SA_ID", 16, RDNA),
    bits("SE_ID", 18, 19, GFX10),
    bits("SE_ID", 18, 20, GFX11 | GFX12),
    bits("DP_RATE", 29, 31, GFX11 | GFX12),
];

const HW_ID2: &[Field] = &[
    bits("QUEUE_ID", 0, 3, RDNA),
    bits("PIPE_ID", 4, 5, RDNA),
    bits("ME_ID", 8, 9, RDNA),
    bits("STATE_ID", 12, 14, RDNA),
    bits("WG_ID", 16, 20, RDNA),
    bits("VM_ID", 24, 27, RDNA),
    bits("COMPAT_LEVEL", 29, 30, GFX1010),
];

const GPR_ALLOC: &[Field] = &[
    bits("VGPR_BASE", 0, 5, GCN),
    bits("VGPR_BASE", 0, 7, GFX10),
    bits("VGPR_BASE", 0, 8, GFX11 | GFX12),
    bits("VGPR_SIZE", 6, 11, GFX90A | GFX942),
    bits("VGPR_SIZE", 8, 13, GFX6 | GFX7 | GFX8 | GFX900),
    bits("VGPR_SIZE", 8, 15, GFX10),
    bits("ACCV_OFFSET", 12, 17, GFX90A | GFX942),
    bits("VGPR_SIZE", 12, 19, GFX11 | GFX12),
    bits("SGPR_BASE", 16, 21, GFX6 | GFX7 | GFX8 | GFX900),
    bits("SGPR_BASE", 16, 23, GFX10),
    bits("SGPR_BASE", 18, 23, GFX90A | GFX942),
    bits("SGPR_SIZE", 24, 27, GCN | GFX10),
];

const LDS_ALLOC: &[Field] = &[
    bits("LDS_BASE", 0, 7, GCN | GFX12),
    bits("LDS_BASE", 0, 8, GFX10 | GFX11),
    bits("LDS_SIZE", 12, 20, ALL),
    bits("VGPR_SHARED_SIZE", 24, 27, RDNA),
];

const TRAPSTS: &[Field] = &[
    bits("EXCP", 0, 6, GFX6),
    bits("EXCP", 0, 8, ALL & !(GFX6 | GFX12)),
    bit("SAVECTX", 10, GFX8 | GFX9 | GFX10 | GFX11),
    bit("ILLEGAL_INST", 11, GFX9 | GFX10 | GFX11),
    bits("EXCP_HI", 12, 14, GFX9 | GFX10 | GFX11),
    bit("BUFFER_OOB", 15, GFX10 | GFX11),
    bits("EXCP_CYCLE", 16, 21, GCN),
    bits("EXCP_CYCLE", 16, 19, GFX10),
    bit("HOST_TRAP", 16, GFX11),
    bit("WAVESTART", 17, GFX11),
    bit("WAVE_END", 18, GFX11),
    bit("PERF_SNAPSHOT", 19, GFX11),
    bits("EXCP_GROUP_MASK", 20, 23, GFX10),
    bit("TRAP_AFTER_INST", 20, GFX11),
    bit("HOST_TRAP", 22, GFX942),
    bit("WAVE_END", 24, GFX942),
    bit("EXCP_WAVE64HI", 24, GFX10),
    bit("TRAP_AFTER_INST", 25, GFX942),
    bit("PERF_SNAPSHOT", 26, GFX942),
    bit("XNACK_ERROR", 28, GFX9 | GFX1010),
    bit("UTC_ERROR", 28, GFX1030 | GFX11),
    bits("DP_RATE", 29, 31, GCN | GFX10),
];

const IB_STS: &[Field] = &[
    bits("VM_CNT", 0, 3, GCN | GFX10),
    bits("EXP_CNT", 0, 2, GFX11 | GFX12),
    bits("DS_CNT", 3, 8, GFX12),
    bits("EXP_CNT", 4, 6, GCN | GFX10),
    bits("LGKM_CNT", 4, 9, GFX11),
    bit("LGKM_CNT_BIT4", 7, GFX10),
    bits("LGKM_CNT", 8, 12, GFX6),
    bits("LGKM_CNT", 8, 11, GFX7 | GFX8 | GFX9 | GFX10),
    bits("LOAD_CNT", 9, 14, GFX12),
    bits("VM_CNT", 10, 15, GFX11),
    bits("VALU_CNT", 12, 14, GFX7 | GFX8 | GFX9 | GFX10),
    bits("VALU_CNT", 13, 15, GFX6),
    bit("FIRST_REPLAY", 15, GFX8 | GFX9 | GFX1010),
    bits("SAMPLE_CNT", 15, 20, GFX12),
    bits("RCNT", 16, 19, GFX8),
    bits("RCNT", 16, 20, GFX9),
    bits("RCNT", 16, 21, GFX1010),
    bits("BVH_CNT", 21, 23, GFX12),
    bits("VM_CNT_HI", 22, 23, GFX9 | GFX10),
    bit("LGKM_CNT_BIT5", 24, GFX10),
    bits("STORE_CNT", 24, 29, GFX12),
    bit("REPLAY_W64H", 25, GFX1010),
    bits("VS_CNT", 26, 31, GFX10 | GFX11),
];

const IB_STS2: &[Field] = &[
    bits("INST_PREFETCH", 0, 1, GFX10 | GFX11),
    bits("KM_CNT", 0, 4, GFX12),
    bit("RESOURCE_OVERRIDE", 7, GFX10),
    bits("MEM_ORDER", 8, 9, GFX10 | GFX11),
    bit("FWD_PROGRESS", 10, GFX10 | GFX11),
    bit("WAVE64", 11, GFX10 | GFX11),
    bit("WAVE64HI", 12, GFX1010),
    bit("SUBV_LOOP", 13, GFX1010),
    bits("INST_PREFETCH", 28, 29, GFX12),
    bit("FWD_PROGRESS", 30, GFX12),
    bit("TTRACE_EN_SPI", 31, GFX12),
];

const IB_DBG0: &[Field] = &[
    bits("IBUF_ST", 0, 2, GCN),
    bit("PC_INVALID", 3, GCN),
    bit("NEED_NEXT_DW", 4, GCN),
    bits("NO_PREFETCH_CNT", 5, 7, GCN),
    bits("IBUF_RPTR", 8, 9, GCN),
    bits("IBUF_WPTR", 10, 11, GCN),
    bits("INST_STR_ST", 16, 18, GFX6 | GFX7),
    bits("INST_STR_ST", 16, 19, GFX8 | GFX9),
    bits("MISC_CNT", 19, 21, GFX6 | GFX7),
    bits("MISC_CNT", 20, 23, GFX8),
    bits("ECC_ST", 22, 23, GFX6 | GFX7),
    bit("IS_HYB", 24, GFX6 | GFX7),
    bits("ECC_ST", 24, 25, GFX8 | GFX9),
    bits("HYB_CNT", 25, 26, GFX6 | GFX7),
    bit("IS_HYB", 26, GFX8 | GFX9),
    bit("KILL", 27, GFX6 | GFX7),
    bits("HYB_CNT", 27, 28, GFX8 | GFX9),
    bit("NEED_KILL_IFETCH", 28, GFX6 | GFX7),
    bit("KILL", 29, GFX8 | GFX9),
    bit("NEED_KILL_IFETCH", 30, GFX8 | GFX9),
    bit("NO_PREFETCH_CNT_HI", 31, GFX9),
];

const IB_DBG1: &[Field] = &[
    bit("XNACK_ERROR", 0, GFX1010),
    bit("XNACK", 1, GFX1010),
    bit("TA_NEED_RESET", 2, GFX1010),
    bit("XNACK_OVERRIDE", 3, GFX1010),
    bits("XCNT", 4, 9, GFX1010),
    bits("QCNT", 11, 16, GFX1010),
    bits("RCNT", 18, 23, GFX1010),
    bit("WAVE_IDLE", 24, RDNA),
    bits("MISC_CNT", 25, 31, RDNA),
];

const MODE: &[Field] = &[
    bits("FP_ROUND", 0, 3, ALL),
    bits("FP_DENORM", 4, 7, ALL),
    bit("DX10_CLAMP", 8, ALL & !GFX12),
    bit("IEEE", 9, ALL & !GFX12),
    bit("LOD_CLAMPED", 10, ALL & !GFX12),
    bit("DEBUG_EN", 11, GCN & !GFX90A),
    bit("TRAP_AFTER_INST_EN", 11, GFX11),
    bits("EXCP_EN", 12, 18, GFX6),
    bits("EXCP_EN", 12, 20, ALL & !(GFX6 | GFX12)),
    bit("WAVE_END", 21, GFX11),
    bit("FP16_OVFL", 23, GFX9 | RDNA),
    bit("POPS_PACKER0", 24, GFX9),
    bit("SCALAR_PREFETCH_EN", 24, GFX12),
    bit("POPS_PACKER1", 25, GFX9),
    bit("DISABLE_PERF", 26, GFX9),
    bit("GPR_IDX_EN", 27, GFX8 | GFX9),
    bit("DISABLE_PERF", 27, RDNA),
    bit("VSKIP", 28, GCN | GFX1010),
    bits("CSP", 29, 31, GCN | GFX1010),
];

const STATE_PRIV: &[Field] = &[
    bit("WG_RR_EN", 0, GFX12),
    bit("SLEEP_WAKEUP", 1, GFX12),
    bit("BARRIER_COMPLETE", 2, GFX12),
    bit("NAMED_BARRIER_COMPLETE", 3, GFX12),
    bits("NAMED_BARRIER_ID", 4, 8, GFX12),
    bit("SCC", 9, GFX12),
    bits("SYS_PRIO", 10, 11, GFX12),
    bits("USER_PRIO", 12, 13, GFX12),
    bit("HALT", 14, GFX12),
    bit("POISON_ERR", 15, GFX12),
    bit("COND_DBG_USER", 16, GFX12),
    bit("COND_DBG_SYS", 17, GFX12),
    bit("SCRATCH_EN", 18, GFX12),
    bit("PERF_EN", 19, GFX12),
    bit("TTRACE_EN", 20, GFX12),
];

const EXCP_FLAG_PRIV: &[Field] = &[
    bits("ADDR_WATCH", 0, 3, GFX12),
    bit("MEMVIOL", 4, GFX12),
    bit("SAVE_CONTEXT", 5, GFX12),
    bit("ILLEGAL_INST", 6, GFX12),
    bit("HOST_TRAP", 7, GFX12),
    bit("WAVE_START", 8, GFX12),
    bit("WAVE_END", 9, GFX12),
    bit("PERF_SNAPSHOT", 10, GFX12),
    bit("TRAP_AFTER_INST", 11, GFX12),
    bit("XNACK_ERROR", 12, GFX12),
    bits("FIRST_MEMVIOL_SOURCE", 30, 31, GFX12),
];

const EXCP_FLAG_USER: &[Field] = &[
    bit("ALU_INVALID", 0, GFX12),
    bit("ALU_INPUT_DENORM", 1, GFX12),
    bit("ALU_FLOAT_DIV0", 2, GFX12),
    bit("ALU_OVERFLOW", 3, GFX12),
    bit("ALU_UNDERFLOW", 4, GFX12),
    bit("ALU_INEXACT", 5, GFX12),
    bit("ALU_INT_DIV0", 6, GFX12),
    bit("BUFFER_OOB", 30, GFX12),
    bit("LOD_CLAMPED", 31, GFX12),
];

const TRAP_CTRL: &[Field] = &[
    bit("ALU_INVALID", 0, GFX12),
    bit("ALU_INPUT_DENORM", 1, GFX12),
    bit("ALU_FLOAT_DIV0", 2, GFX12),
    bit("ALU_OVERFLOW", 3, GFX12),
    bit("ALU_UNDERFLOW", 4, GFX12),
    bit("ALU_INEXACT", 5, GFX12),
    bit("ALU_INT_DIV0", 6, GFX12),
    bit("ADDR_WATCH", 7, GFX12),
    bit("WAVE_END", 8, GFX12),
    bit("TRAP_AFTER_INST", 9, GFX12),
];

const ACTIVE: &[Field] = &[bits("WAVE_SLOT", 0, 19, GFX12)];

const VALID_AND_IDLE: &[Field] = &[bits("WAVE_SLOT", 0, 19, GFX12)];

const DVGPR_ALLOC_LO: &[Field] = &[
    bits("SEGMENT0", 0, 6, GFX12),
    bits("SEGMENT1", 8, 14, GFX12),
    bits("SEGMENT2", 16, 22, GFX12),
    bits("SEGMENT3", 24, 30, GFX12),
];

const DVGPR_ALLOC_HI: &[Field] = &[
    bits("SEGMENT4", 0, 6, GFX12),
    bits("SEGMENT5", 8, 14, GFX12),
    bits("SEGMENT6", 16, 22, GFX12),
    bits("SEGMENT7", 24, 30, GFX12),
];

const SCHED_MODE: &[Field] = &[bits("DEP_MODE", 0, 1, GFX12)];
