//! Goes through a chip's wave slots and reads the status registers of the waves in them.

use wavetrap_model::{Register, Registers, Wave};

use crate::card::{Bank, Slot};
use crate::{Awake, Card, Error, Result};

/// What the registers of a unit that is fused off, or of a wave that has gone, read as.
const ABSENT: u32 = 0xbebe_beef;
/// What every register reads as while the graphics block has no power.
const UNPOWERED: u32 = u32::MAX;
/// The value of SQ_IND_INDEX that selects SQ_DEBUG_STS_LOCAL, whose bit 0 says that the unit holds waves.
const SELECT_UNIT_STATUS: u32 = 8 << 16;

pub(crate) struct Resident {
    pub slot: Slot,
    pub wave: Wave,
}

impl Resident {
    pub fn is_halted(&self) -> bool {
        self.wave.halted == Some(true)
    }

    pub fn is_running(&self) -> bool {
        self.wave.halted == Some(false)
    }
}

/// One pass over the chip.
#[derive(Default)]
pub(crate) struct Census {
    pub residents: Vec<Resident>,
    /// Some slot answered as only a powered chip does.
    pub powered: bool,
}

enum Content {
    Wave(Box<Wave>),
    Empty,
    Unpowered,
}

impl Census {
    /// Skips the units that a debug register calls idle. If that finds no wave, all units are read.
    pub fn take(awake: &Awake) -> Result<Census> {
        let quick = Census::of_units(awake, |unit| may_be_busy(awake.card, unit))?;
        if quick.residents.is_empty() { Census::of_units(awake, |_| true) } else { Ok(quick) }
    }

    fn of_units(awake: &Awake, is_wanted: impl Fn(Slot) -> bool) -> Result<Census> {
        let family = awake.card.chip.family;
        let mut census = Census::default();
        let mut wanted = false;
        for simd in simds(awake) {
            awake.keep_watch()?;
            // Before gfx10, the four SIMDs of a unit share the register.
            if family.is_rdna() || simd.simd == 0 {
                wanted = is_wanted(simd);
            }
            for wave in (0..family.nearest_target().waves_per_simd()).filter(|_| wanted) {
                let slot = Slot { wave, ..simd };
                match read_slot(awake.card, slot)? {
                    Content::Wave(wave) => census.residents.push(Resident { slot, wave: *wave }),
                    Content::Empty => {}
                    Content::Unpowered => continue,
                }
                census.powered = true;
            }
        }
        Ok(census)
    }

    pub fn running(&self) -> Vec<Slot> {
        self.residents.iter().filter(|resident| resident.is_running()).map(|resident| resident.slot).collect()
    }
}

/// The first slot of every SIMD.
fn simds(awake: &Awake) -> Vec<Slot> {
    let chip = &awake.card.chip;
    let mut simds = Vec::new();
    for &xcc in &awake.xccs {
        for engine in 0..chip.shader_engines {
            for array in 0..chip.arrays_per_engine {
                for unit in 0..chip.units_per_array {
                    simds.extend((0..4).map(|simd| Slot { xcc, engine, array, unit, simd, wave: 0 }));
                }
            }
        }
    }
    simds
}

fn may_be_busy(card: &Card, unit: Slot) -> bool {
    let Some(index) = card.chip.register_address(unit.xcc, card.chip.sq_ind_index()) else { return true };
    let selected = card.write_register(unit.xcc, Bank::Of(unit), index, SELECT_UNIT_STATUS);
    let status = selected.and_then(|()| card.read_register(unit.xcc, Bank::Of(unit), index + 4));
    status.map_or(true, |status| status != ABSENT && status & 1 == 1)
}

fn read_slot(card: &Card, slot: Slot) -> Result<Content> {
    let family = card.chip.family;
    // Older kernels leave out the last register, MODE.
    let words = card.wave_record(slot, 1 + family.record().len(), family.record().len())?;
    if words[0] != card.chip.record_type() {
        let due = card.chip.record_type();
        return Err(Error::UnknownChip(format!("its wave records have type {}, where {family} has {due}", words[0])));
    }
    let registers = Registers::from_record(family, &words[1..]);
    match registers.get(Register::Status) {
        Some(UNPOWERED) => return Ok(Content::Unpowered),
        Some(ABSENT) => return Ok(Content::Empty),
        _ if registers.is_valid() != Some(true) && registers.is_halted() != Some(true) => return Ok(Content::Empty),
        _ => {}
    }
    let mut wave = Wave::from_registers(registers);
    if wave.slot.is_some_and(|stated| u32::from(stated.wave) != slot.wave) {
        tear(&mut wave);
    }
    // A torn record's own slot may be wrong, so the slot that was read is used.
    wave.slot = Some(wavetrap_model::Slot {
        xcc: (card.chip.xcc_count() > 1).then_some(slot.xcc as u8),
        se: slot.engine as u8,
        sh: slot.array as u8,
        cu: slot.unit as u8,
        simd: slot.simd as u8,
        wave: slot.wave as u8,
    });
    Ok(Content::Wave(Box::new(wave)))
}

/// Marks a halted wave as torn if its slot no longer holds it, as after a preemption or a reset.
pub(crate) fn confirm(card: &Card, resident: &mut Resident) -> Result<()> {
    let identity = |wave: &Wave| (wave.pc, wave.vmid, wave.halted, wave.registers.get(Register::GprAlloc));
    if !matches!(read_slot(card, resident.slot)?, Content::Wave(now) if identity(&now) == identity(&resident.wave)) {
        tear(&mut resident.wave);
    }
    Ok(())
}

fn tear(wave: &mut Wave) {
    let Wave { slot, pc, exec, registers, .. } = std::mem::take(wave);
    *wave = Wave { torn: true, slot, pc, exec, registers, ..Wave::default() };
}
