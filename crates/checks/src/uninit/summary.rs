//! A stretch of instructions as one step: if all that it takes in is defined, so is all that it writes.

use wavetrap_isa::op::Routing;
use wavetrap_machine::{Stretch, Wave};

use super::{Table, WaveState, watched};
use crate::registers::{self, is_vector};

#[derive(Default)]
pub struct Summary {
    /// What it reads without having written it, and all ones if inactive lanes count too.
    inputs: Vec<(usize, u64)>,
    /// What it writes, and all ones if that is not by lane.
    results: Vec<(usize, u64)>,
}

impl Summary {
    /// `None` if it names a register that the kernel lacks.
    pub fn of(stretch: &Stretch, wave: &Wave) -> Option<Summary> {
        let mut summary = Summary::default();
        let whole_unless = |is_by_lane: bool| if is_by_lane { 0 } else { !0 };
        for site in stretch.sites() {
            let reach = whole_unless(site.effects.routing == Routing::PerLane);
            for number in watched(site) {
                let covers = |&(other, lanes): &(usize, u64)| other == number && lanes >= reach;
                if !summary.inputs.iter().chain(&summary.results).any(covers) {
                    summary.inputs.push((number, reach));
                }
            }
            for number in site.effects.writes.iter().flat_map(registers::numbers) {
                let result = (number, whole_unless(is_vector(number)));
                if !summary.results.contains(&result) {
                    summary.results.push(result);
                }
            }
        }
        let exists = |&(number, _): &(usize, u64)| number < Table::length(wave);
        summary.inputs.iter().chain(&summary.results).all(exists).then_some(summary)
    }

    /// Gives false, and changes nothing, if an input is undefined.
    #[inline]
    pub fn apply(&self, wave: &mut WaveState, exec: u64) -> bool {
        let lanes = &mut wave.table.lanes[..];
        let undefined = self.inputs.iter().fold(0, |all, &(number, reach)| all | lanes[number] & (exec | reach));
        if undefined != 0 || wave.is_indexing {
            return false;
        }
        self.results.iter().for_each(|&(number, reach)| lanes[number] &= !(exec | reach));
        true
    }
}
