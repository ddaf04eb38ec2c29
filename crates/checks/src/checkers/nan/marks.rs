//! The marks on NaNs that a kernel has made, in registers and in memory.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetrap_isa::op::{Format, Register, Use};
use wavetrap_machine::{Nan, Passage, Spot, Wave};

/// How a NaN came to be.
pub struct Birth {
    pub pc: u64,
    /// The wave's return addresses at that time.
    pub calls: Vec<u64>,
    pub wave: u32,
    /// All in which this run of the instruction made one.
    pub lanes: u64,
    pub making: Making,
}

pub enum Making {
    /// With the instruction that wrote each of its inputs.
    Computed(Nan, Vec<Option<u64>>),
    /// A constant, because of the comparison at this PC.
    Chosen(u64),
}

impl Birth {
    pub fn new(passage: &Passage, wave: &Wave, lanes: u64, making: Making) -> Arc<Birth> {
        Arc::new(Birth { pc: passage.pc, calls: wave.calls.clone(), wave: wave.id.index, lanes, making })
    }
}

#[derive(Clone)]
pub struct Mark {
    pub birth: Arc<Birth>,
    /// What the NaN has been converted to since.
    pub format: Format,
}

/// By the address of a NaN's highest byte.
pub type MemoryMarks = FxHashMap<u64, Mark>;

/// A register with no mark has no entry.
#[derive(Default)]
pub struct RegisterMarks(FxHashMap<Register, FxHashMap<Spot, Mark>>);

impl RegisterMarks {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn has_any(&self, uses: &[Use]) -> bool {
        !self.is_empty() && uses.iter().flat_map(Use::registers).any(|register| self.0.contains_key(&register))
    }

    pub fn get(&self, spot: Spot) -> Option<&Mark> {
        self.0.get(&spot.register)?.get(&spot)
    }

    /// A mark that is there already stays.
    pub fn add(&mut self, spot: Spot, mark: Mark) {
        self.0.entry(spot.register).or_default().entry(spot).or_insert(mark);
    }

    pub fn remove_written(&mut self, passage: &Passage) {
        for register in passage.lineage.effects.writes.iter().flat_map(Use::registers) {
            let Some(marks) = self.0.get_mut(&register) else { continue };
            marks.retain(|&spot, _| !passage.writes(spot));
            if marks.is_empty() {
                self.0.remove(&register);
            }
        }
    }
}
