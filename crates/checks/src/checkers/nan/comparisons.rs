//! The comparisons of floats that lie behind each lane mask.
//!
//! Libraries do not compute the NaN for an argument outside a function's domain. They select a constant, as in
//! `x < 0 ? NAN : result`. That makes a NaN if only numbers were compared, and otherwise passes one on.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetrap_isa::op::{Register, Use};
use wavetrap_machine::{Passage, Wave};

use super::marks::{Birth, RegisterMarks};

#[derive(Clone)]
pub struct Comparison {
    /// Of the first, where a mask combines several.
    pub pc: u64,
    /// The lanes in which a NaN was compared, and its birth if it has a mark.
    nans: FxHashMap<usize, Option<Arc<Birth>>>,
}

impl Comparison {
    /// `None` if the lane has compared only numbers.
    pub fn nan_in(&self, lane: usize) -> Option<&Option<Arc<Birth>>> {
        self.nans.get(&lane)
    }

    fn add(&mut self, lane: usize, birth: Option<Arc<Birth>>) {
        let known = self.nans.entry(lane).or_default();
        *known = known.take().or(birth);
    }

    fn merged(mut self, other: Comparison) -> Comparison {
        other.nans.into_iter().for_each(|(lane, birth)| self.add(lane, birth));
        self
    }
}

/// By the mask's first register.
#[derive(Default)]
pub struct Comparisons(FxHashMap<Register, Comparison>);

impl Comparisons {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn has_any(&self, uses: &[Use]) -> bool {
        !self.0.is_empty() && uses.iter().flat_map(Use::registers).any(|register| self.0.contains_key(&register))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn of(&self, mask: Register) -> Option<&Comparison> {
        self.0.get(&mask)
    }

    /// `marks` are those from before the instruction.
    pub fn follow(&mut self, passage: &Passage, wave: &Wave, marks: &RegisterMarks) {
        let compared = passage.compared_nans(wave).map(|(mask, nans)| {
            let mut comparison = Comparison { pc: passage.pc, nans: FxHashMap::default() };
            for (lane, spot) in nans {
                comparison.add(lane, spot.and_then(|spot| marks.get(spot)).map(|mark| mark.birth.clone()));
            }
            (mask, comparison)
        });
        let combined = passage.lineage.scalar_logic().and_then(|(mask, sources)| {
            Some((mask, sources.filter_map(|source| self.of(source).cloned()).reduce(Comparison::merged)?))
        });
        for register in passage.lineage.effects.writes.iter().flat_map(Use::registers) {
            self.0.remove(&register);
        }
        self.0.extend(compared.or(combined));
    }
}
