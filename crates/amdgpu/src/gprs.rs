//! Reads the general-purpose registers of halted waves. Those of a running wave would be noise.
//!
//! The driver fetches one word at a time, and a full chip holds tens of millions, while the display stands still and
//! the job's time-out runs. So vector registers have a budget, which goes to one wave at every PC before a second.

use std::collections::HashMap;

use wavetrap_isa::Sreg;
use wavetrap_model::{Family, LaneMask, Register, VectorRegisters, Wave};

use crate::card::{Gprs, Slot};
use crate::slots::{self, Resident};
use crate::{Awake, Card, Result};

/// Words of vector registers in one sample.
const BUDGET: usize = 1 << 19;
/// The scalar file as the kernel shows it: SGPRs, VCC, and then the trap handler's registers.
const FIRST_TRAP_REGISTER: usize = 108;
const SCALAR_WORDS: usize = 124;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GprChoice {
    None,
    Scalar,
    /// All scalar registers, and vector registers within the budget.
    #[default]
    Some,
    All,
}

pub(crate) struct GprReader {
    choice: GprChoice,
    /// Whether a slot's vector registers are read. It holds for every sample, so that samples can be compared.
    chosen: HashMap<Slot, bool>,
    budget: usize,
}

impl GprReader {
    pub fn new(choice: GprChoice) -> GprReader {
        GprReader { choice, chosen: HashMap::new(), budget: BUDGET }
    }

    /// Returns what the reader should know about registers that were left out.
    pub fn read(&mut self, awake: &Awake, residents: &mut [Resident]) -> Result<Option<String>> {
        let mut halted: Vec<&mut Resident> = residents.iter_mut().filter(|resident| resident.is_halted()).collect();
        if self.choice == GprChoice::None || halted.is_empty() {
            return Ok(None);
        }
        let mut seen_at_pc = HashMap::new();
        halted.sort_by_cached_key(|resident| *seen_at_pc.entry(resident.wave.pc).and_modify(|n| *n += 1).or_insert(0));
        let has_vgpr_reader = !matches!(awake.card.chip.family, Family::Gfx6 | Family::Gfx7 | Family::Gfx8);
        let mut left_out = 0;
        for resident in &mut halted {
            awake.keep_watch()?;
            if awake.is_out_of_time() {
                break;
            }
            read_scalars(awake.card, resident)?;
            if self.choice != GprChoice::Scalar {
                match has_vgpr_reader && self.affords(resident) {
                    true => read_vectors(awake, resident)?,
                    false => left_out += 1,
                }
            }
            slots::confirm(awake.card, resident)?;
        }
        Ok((left_out > 0).then(|| match has_vgpr_reader {
            true => format!(
                "the vector registers of {left_out} of {} halted waves were left out, to keep the halt short; \
                 `--gprs all` reads them",
                halted.len()
            ),
            false => "the driver cannot read vector registers before gfx9".into(),
        }))
    }

    fn affords(&mut self, resident: &Resident) -> bool {
        let (count, lanes) = vector_shape(&resident.wave);
        let spend = || self.budget.checked_sub(count * lanes).map(|rest| self.budget = rest).is_some();
        self.choice == GprChoice::All || *self.chosen.entry(resident.slot).or_insert_with(spend)
    }
}

fn read_scalars(card: &Card, Resident { slot, wave }: &mut Resident) -> Result<()> {
    let words = card.gprs(*slot, Gprs::Scalar, SCALAR_WORDS)?;
    let vcc_low = usize::from(Sreg::VCC.0);
    let vcc_high = if wave.wave_size == Some(32) { 0 } else { words[vcc_low + 1] };
    let vcc = LaneMask(u64::from(vcc_high) << 32 | u64::from(words[vcc_low]));
    // A wave that was given no room for VCC has anything there.
    wave.vcc = (wave.registers.is_vcc_zero() == Some(vcc.is_empty())).then_some(vcc);

    let count = (wave.registers.sgpr_count().unwrap_or(0) as usize).min(FIRST_TRAP_REGISTER);
    wave.gprs_mut().sgprs = words[..count].to_vec();
    if ["TRAP_EN", "PRIV"].iter().any(|flag| wave.registers.field(Register::Status, flag) == Some(1)) {
        let has_trap_addresses = card.chip.family.nearest_target().has_trap_addresses_in_ttmps();
        let first = FIRST_TRAP_REGISTER + if has_trap_addresses { 4 } else { 0 };
        wave.gprs_mut().ttmps = words[first..].iter().copied().map(Some).collect();
    }
    Ok(())
}

/// The number of registers and of lanes.
fn vector_shape(wave: &Wave) -> (usize, usize) {
    let has_released_them = wave.registers.field(Register::Status, "NO_VGPRS") == Some(1);
    let count = if has_released_them { 0 } else { wave.registers.vgpr_count().unwrap_or(0) };
    (count as usize, wave.wave_size.unwrap_or(64).into())
}

fn read_vectors(awake: &Awake, Resident { slot, wave }: &mut Resident) -> Result<()> {
    let (count, lanes) = vector_shape(wave);
    let mut words = vec![0; count * lanes];
    for lane in (0..lanes).filter(|_| count > 0) {
        let registers = awake.card.gprs(*slot, Gprs::VectorOfLane(lane as u32), count)?;
        words.iter_mut().skip(lane).step_by(lanes).zip(registers).for_each(|(word, value)| *word = value);
    }
    let first_agpr = wave.registers.first_agpr().map_or(count, |first| count.min(first as usize));
    let gprs = wave.gprs_mut();
    if first_agpr < count {
        gprs.agprs = VectorRegisters::new(lanes as u8, words.split_off(first_agpr * lanes));
    }
    gprs.vgprs = VectorRegisters::new(lanes as u8, words);
    Ok(())
}
