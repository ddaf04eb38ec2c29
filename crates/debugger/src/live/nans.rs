//! For `catch nan`: results that are NaN though no source was. Each is looked at before its wave's next instruction.

use std::collections::HashMap;

use wavetrap_machine::{Passage, Site, Wave, WaveId};

use super::traps::Hit;

#[derive(Default)]
pub(super) struct Nans {
    /// Each wave's last instruction, if it computes floats.
    suspects: HashMap<WaveId, Passage>,
}

impl Nans {
    /// The NaNs that the last instruction of a wave at `pc` made.
    pub fn settle(&mut self, wave: &Wave, pc: u64) -> Option<Hit> {
        // One at the wave's own place has yet to run, and will be expected again.
        let suspect = self.suspects.remove(&wave.id).filter(|suspect| suspect.pc != pc)?;
        let lanes = suspect.nans(wave).iter().filter(|nan| nan.is_new()).fold(0, |all, nan| all | 1 << nan.spot.lane);
        (lanes != 0).then_some(Hit::Nan { pc: suspect.pc, lanes })
    }

    /// Notes whether the wave's next instruction may make one.
    pub fn expect(&mut self, wave: &Wave, site: &Site) {
        if site.lineage(wave).computes_floats {
            self.suspects.insert(wave.id, Passage::begin(wave, site));
        }
    }

    pub fn has_suspects(&self, wave: WaveId) -> bool {
        self.suspects.contains_key(&wave)
    }

    pub fn forget(&mut self, wave: WaveId) {
        self.suspects.remove(&wave);
    }
}
