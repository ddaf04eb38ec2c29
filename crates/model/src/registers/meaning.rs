//! What the registers say, in terms that are the same on every generation.

use serde::{Deserialize, Serialize};

use super::Register::{self, *};
use super::Registers;
use crate::{Address, Family, LaneMask, Slot};

/// What a register reads as once its wave has gone.
const VANISHED: u32 = 0xbebe_beef;
/// The same on gfx9, which also gives zeros.
const VANISHED_ON_GFX9: u32 = 0x000f_000f;

/// Operations that a wave has issued and that have not completed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct WaitCounts {
    /// Vector memory loads, and before gfx10 also stores.
    pub vm: u32,
    /// Vector memory stores, from gfx10.
    pub vs: u32,
    /// LDS, GDS, scalar memory and messages.
    pub lgkm: u32,
    pub exp: u32,
}

impl Registers {
    /// Looks in each of the places where some generation keeps a field.
    fn first_of(&self, places: &[(Register, &str)]) -> Option<u32> {
        places.iter().find_map(|&(register, name)| self.field(register, name))
    }

    fn flag(&self, places: &[(Register, &str)]) -> Option<bool> {
        self.first_of(places).map(|value| value != 0)
    }

    pub fn pc(&self) -> Option<Address> {
        Some(Address::from_halves(self.get(PcHi)?, self.get(PcLo)?))
    }

    /// A wave of 32 lanes can have anything in EXEC_HI, so that is left out.
    pub fn exec(&self) -> Option<LaneMask> {
        let high = if self.wave_size() == Some(32) { 0 } else { self.get(ExecHi)? };
        Some(LaneMask(u64::from(high) << 32 | u64::from(self.get(ExecLo)?)))
    }

    pub fn wave_size(&self) -> Option<u8> {
        if !self.family.is_rdna() {
            return self.get(Status).map(|_| 64);
        }
        self.flag(&[(IbSts2, "WAVE64"), (Status, "WAVE64")]).map(|wide| if wide { 64 } else { 32 })
    }

    pub fn vmid(&self) -> Option<u8> {
        self.first_of(&[(HwId, "VM_ID"), (HwId2, "VM_ID")]).map(|vmid| vmid as u8)
    }

    /// Where the wave says that it sits. These registers do not name the XCC.
    pub fn slot(&self) -> Option<Slot> {
        let (register, sh, cu) =
            if self.family.is_rdna() { (HwId1, "SA_ID", "WGP_ID") } else { (HwId, "SH_ID", "CU_ID") };
        let part = |name| self.field(register, name).map(|value| value as u8);
        let simd = part("SIMD_ID")?;
        let wave = part("WAVE_ID")?;
        Some(Slot { xcc: None, se: part("SE_ID")?, sh: part(sh)?, cu: part(cu)?, simd, wave })
    }

    /// The number that the waves of one work-group share within their compute unit.
    pub fn workgroup_slot(&self) -> Option<u32> {
        self.first_of(&[(HwId, "TG_ID"), (HwId2, "WG_ID")])
    }

    /// The micro engine, pipe and queue that started the wave. Micro engine 0 runs graphics.
    pub fn queue(&self) -> Option<[u32; 3]> {
        let register = if self.family.is_rdna() { HwId2 } else { HwId };
        Some([self.field(register, "ME_ID")?, self.field(register, "PIPE_ID")?, self.field(register, "QUEUE_ID")?])
    }

    pub fn is_valid(&self) -> Option<bool> {
        self.flag(&[(Status, "VALID")])
    }

    /// By a command, an instruction or a fatal error.
    pub fn is_halted(&self) -> Option<bool> {
        let halt = self.flag(&[(Status, "HALT"), (StatePriv, "HALT")]);
        if self.is_fatally_halted() { Some(true) } else { halt }
    }

    /// The hardware stopped the wave after an error that no trap handler took.
    pub fn is_fatally_halted(&self) -> bool {
        self.flag(&[(Status, "FATAL_HALT")]) == Some(true)
    }

    pub fn scc(&self) -> Option<bool> {
        self.flag(&[(Status, "SCC"), (StatePriv, "SCC")])
    }

    fn is_exec_zero(&self) -> Option<bool> {
        self.flag(&[(Status, "EXECZ")])
    }

    pub fn is_vcc_zero(&self) -> Option<bool> {
        self.flag(&[(Status, "VCCZ")])
    }

    /// gfx12 has no such bit.
    pub fn is_in_barrier(&self) -> Option<bool> {
        self.flag(&[(Status, "IN_BARRIER")])
    }

    /// The wave is about to enter the trap handler.
    pub fn has_pending_trap(&self) -> bool {
        self.flag(&[(Status, "TRAP")]) == Some(true)
    }

    pub fn met_illegal_instruction(&self) -> bool {
        self.flag(&[(Trapsts, "ILLEGAL_INST"), (ExcpFlagPriv, "ILLEGAL_INST")]) == Some(true)
    }

    /// An address outside every aperture, or one whose translation failed.
    pub fn met_memory_fault(&self) -> bool {
        let violation = self.field(Trapsts, "EXCP").is_some_and(|exceptions| exceptions >> 8 & 1 == 1);
        let flags = [(Trapsts, "XNACK_ERROR"), (Trapsts, "UTC_ERROR"), (ExcpFlagPriv, "XNACK_ERROR")];
        violation || self.flag(&flags) == Some(true) || self.flag(&[(ExcpFlagPriv, "MEMVIOL")]) == Some(true)
    }

    pub fn wait_counts(&self) -> Option<WaitCounts> {
        self.get(IbSts)?;
        let count = |name| self.field(IbSts, name).unwrap_or(0);
        Some(if self.family == Family::Gfx12 {
            WaitCounts {
                vm: count("LOAD_CNT") + count("SAMPLE_CNT") + count("BVH_CNT"),
                vs: count("STORE_CNT"),
                lgkm: count("DS_CNT") + self.field(IbSts2, "KM_CNT").unwrap_or(0),
                exp: count("EXP_CNT"),
            }
        } else {
            WaitCounts {
                vm: count("VM_CNT") | count("VM_CNT_HI") << 4,
                vs: count("VS_CNT"),
                lgkm: count("LGKM_CNT") | count("LGKM_CNT_BIT4") << 4 | count("LGKM_CNT_BIT5") << 5,
                exp: count("EXP_CNT"),
            }
        })
    }

    /// How many SGPRs the wave was given. From gfx10 every wave has 106, and VCC after them.
    pub fn sgpr_count(&self) -> Option<u32> {
        if self.family.is_rdna() {
            return Some(108);
        }
        Some((self.field(GprAlloc, "SGPR_SIZE")? + 1) * self.sgpr_block())
    }

    /// How many vector registers the wave was given. From gfx90a, that includes its AGPRs.
    pub fn vgpr_count(&self) -> Option<u32> {
        Some((self.field(GprAlloc, "VGPR_SIZE")? + 1) * self.vgpr_block())
    }

    /// Where the AGPRs start in a file that they share with the VGPRs.
    pub fn first_agpr(&self) -> Option<u32> {
        Some((self.field(GprAlloc, "ACCV_OFFSET")? + 1) * 4)
    }

    pub fn lds_bytes(&self) -> Option<u32> {
        Some(self.field(LdsAlloc, "LDS_SIZE")? * 256)
    }

    pub(super) fn sgpr_block(&self) -> u32 {
        if matches!(self.family, Family::Gfx6 | Family::Gfx7) { 8 } else { 16 }
    }

    pub(super) fn vgpr_block(&self) -> u32 {
        if self.family.nearest_target().has_unified_vgprs() { 8 } else { 4 }
    }

    /// Registers are read one at a time, so a wave that ends meanwhile leaves a mix of its own values and
    /// filler. Nothing in such a record can be trusted.
    pub fn is_torn(&self) -> bool {
        let is_filler = |(register, value)| match register {
            // Waves without dynamic VGPRs always read so.
            DvgprAllocLo | DvgprAllocHi => false,
            // A program can put any pattern in these.
            ExecLo | ExecHi | M0 | InstDw0 | InstDw1 | TbaLo | TmaLo => value == VANISHED,
            _ => value == VANISHED || value == VANISHED_ON_GFX9 || value == u32::MAX && register == Status,
        };
        let is_zeroed = [ExecLo, ExecHi, GprAlloc].iter().all(|&register| self.get(register) == Some(0))
            && self.get(HwId).or(self.get(HwId2)) == Some(0)
            && self.is_exec_zero() == Some(false);
        self.iter().any(is_filler)
            || is_zeroed
            || self.pc().is_some_and(|pc| pc.0 % 4 != 0 || pc != pc.low_48_bits())
            || self.is_valid() == Some(false) && self.is_halted() != Some(true)
    }
}
