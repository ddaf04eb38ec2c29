//! The instruction that last wrote each register in each lane, to say where an operand came from.

use wavetrap_isa::op::Use;
use wavetrap_machine::{Lineage, Spot};

use crate::registers;

#[derive(Clone, Copy)]
pub struct Writer {
    pub pc: u64,
    pub wrote_constant: bool,
}

/// By register: sets of lanes that do not overlap, each with its writer.
#[derive(Default)]
pub struct Writers(Vec<Vec<(u64, Writer)>>);

impl Writers {
    pub fn reset(&mut self) {
        self.0.resize_with(registers::COUNT, Vec::new);
        self.0.iter_mut().for_each(Vec::clear);
    }

    pub fn note(&mut self, pc: u64, lineage: &Lineage, lanes: u64) {
        for register in lineage.effects.writes.iter().flat_map(Use::registers) {
            let number = registers::number(register);
            let lanes = if registers::is_vector(number) { lanes } else { !0 };
            let Some(writers) = self.0.get_mut(number) else { continue };
            writers.retain_mut(|(own, _)| {
                *own &= !lanes;
                *own != 0
            });
            writers.push((lanes, Writer { pc, wrote_constant: lineage.sets_to_constant(register) }));
        }
    }

    /// `None` if it is as the wave was launched.
    pub fn of(&self, spot: Spot) -> Option<Writer> {
        let writers = self.0.get(registers::number(spot.register))?;
        writers.iter().find(|(lanes, _)| lanes >> spot.lane & 1 != 0).map(|&(_, writer)| writer)
    }
}
