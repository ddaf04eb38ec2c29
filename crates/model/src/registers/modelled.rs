//! Registers for an emulated wave, which has none: what a card would show for the same facts.

use super::Register::*;
use super::{Registers, WaitCounts};
use crate::{Address, Family, LaneMask, Slot};

#[derive(Clone, Debug, Default)]
pub struct WaveFacts {
    /// See [`Slot::modelled`].
    pub slot: Slot,
    /// Which of the work-groups in its compute unit the wave belongs to.
    pub workgroup_slot: u32,
    pub pc: Address,
    /// The first two words at the PC.
    pub instruction: [u32; 2],
    pub wave_size: u8,
    pub exec: LaneMask,
    pub vcc: LaneMask,
    pub scc: bool,
    pub m0: u32,
    pub mode: u32,
    pub halted: bool,
    pub in_barrier: bool,
    pub trap: bool,
    pub illegal_instruction: bool,
    pub memory_fault: bool,
    pub waits: WaitCounts,
    pub sgprs: u32,
    pub vgprs: u32,
    pub agprs: u32,
    pub lds_bytes: u32,
}

impl Registers {
    /// Every register of the family's record. Fields that the facts say nothing about are zero.
    pub fn modelled(family: Family, facts: &WaveFacts) -> Registers {
        let mut registers = Registers::new(family);
        let fields = modelled_fields(&registers, facts);
        for &register in family.record() {
            let value = match register {
                PcLo => facts.pc.0 as u32,
                PcHi => (facts.pc.0 >> 32) as u32,
                ExecLo => facts.exec.0 as u32,
                ExecHi => (facts.exec.0 >> 32) as u32,
                InstDw0 => facts.instruction[0],
                InstDw1 => facts.instruction[1],
                M0 => facts.m0,
                Mode => facts.mode,
                TrapCtrl | IbDbg0 | IbDbg1 => 0,
                _ => register.compose(family, &fields),
            };
            registers.set(register, value);
        }
        registers
    }
}

/// Fields keep their names as they move between registers and generations, so one list serves all.
fn modelled_fields(registers: &Registers, facts: &WaveFacts) -> Vec<(&'static str, u32)> {
    let blocks_less_one = |count: u32, block: u32| count.max(1).div_ceil(block) - 1;
    let is_unified = registers.family.nearest_target().has_unified_vgprs();
    let vector_registers = if is_unified { facts.vgprs.next_multiple_of(4) + facts.agprs } else { facts.vgprs };
    let sgpr_size = if registers.family.is_rdna() { 0 } else { blocks_less_one(facts.sgprs, registers.sgpr_block()) };
    let slot = facts.slot;
    let waits = facts.waits;
    vec![
        ("VALID", 1),
        ("IN_TG", 1),
        ("IN_WG", 1),
        ("SCC", facts.scc.into()),
        ("EXECZ", facts.exec.is_empty().into()),
        ("VCCZ", facts.vcc.is_empty().into()),
        ("HALT", facts.halted.into()),
        ("IN_BARRIER", facts.in_barrier.into()),
        ("TRAP", facts.trap.into()),
        ("WAVE64", (facts.wave_size != 32).into()),
        ("ILLEGAL_INST", facts.illegal_instruction.into()),
        ("MEMVIOL", facts.memory_fault.into()),
        ("EXCP", u32::from(facts.memory_fault) << 8),
        ("SE_ID", slot.se.into()),
        ("SH_ID", slot.sh.into()),
        ("SA_ID", slot.sh.into()),
        ("CU_ID", slot.cu.into()),
        ("WGP_ID", slot.cu.into()),
        ("SIMD_ID", slot.simd.into()),
        ("WAVE_ID", slot.wave.into()),
        ("TG_ID", facts.workgroup_slot),
        ("WG_ID", facts.workgroup_slot),
        // Compute queues belong to the first compute micro engine.
        ("ME_ID", 1),
        ("SGPR_SIZE", sgpr_size),
        ("VGPR_SIZE", blocks_less_one(vector_registers, registers.vgpr_block())),
        ("ACCV_OFFSET", blocks_less_one(facts.vgprs, 4)),
        ("LDS_SIZE", facts.lds_bytes.div_ceil(256).min(511)),
        ("VM_CNT", waits.vm),
        ("VM_CNT_HI", waits.vm >> 4),
        ("LOAD_CNT", waits.vm),
        ("VS_CNT", waits.vs),
        ("STORE_CNT", waits.vs),
        ("LGKM_CNT", waits.lgkm),
        ("LGKM_CNT_BIT4", waits.lgkm >> 4),
        ("LGKM_CNT_BIT5", waits.lgkm >> 5),
        ("DS_CNT", waits.lgkm),
        ("EXP_CNT", waits.exp),
    ]
}

impl Slot {
    /// A place for wave `wave` of the `workgroup`-th resident work-group, on a chip that gives each
    /// work-group a compute unit of its own. Past 64 work-groups, places go on in further XCCs.
    pub fn modelled(family: Family, workgroup: usize, wave: usize) -> Slot {
        let (sh, cu) = if family.is_rdna() { (workgroup / 8 % 2, workgroup % 8) } else { (0, workgroup % 16) };
        Slot {
            xcc: (workgroup >= 64).then_some((workgroup / 64) as u8),
            se: (workgroup / 16 % 4) as u8,
            sh: sh as u8,
            cu: cu as u8,
            simd: (wave % 4) as u8,
            wave: (wave / 4) as u8,
        }
    }
}
