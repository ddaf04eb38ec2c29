//! For `catch nan`: results that are NaN though no source was. Each is looked at before its wave's next instruction.

use std::collections::HashMap;

use wavetrap_isa::op::{Func, Op, Type};
use wavetrap_isa::{Operand, Vreg};
use wavetrap_machine::{Site, Wave, WaveId, lanes_of};

use super::traps::Hit;

/// A result that is to be looked at before the wave's next instruction.
struct Suspect {
    pc: u64,
    result: Operand,
    ty: Type,
    lanes: u64,
}

#[derive(Default)]
pub(super) struct Nans {
    suspects: HashMap<WaveId, Vec<Suspect>>,
}

fn nan_lanes(wave: &Wave, operand: Operand, ty: Type, lanes: u64) -> u64 {
    let word = |lane: usize, index: u8| match operand {
        Operand::Vector { first, .. } => wave.vector(Vreg(first.0 + u16::from(index))).map_or(0, |row| row[lane]),
        Operand::Scalar { first, .. } => wave.scalars().get(usize::from(first.0 + index)).copied().unwrap_or(0),
        Operand::Literal(bits) => bits,
        _ => 0,
    };
    let is_nan = |&lane: &usize| match ty {
        Type::F16 => word(lane, 0) & 0x7fff > 0x7c00,
        Type::F32 => f32::from_bits(word(lane, 0)).is_nan(),
        Type::F64 => f64::from_bits(u64::from(word(lane, 1)) << 32 | u64::from(word(lane, 0))).is_nan(),
        _ => false,
    };
    lanes_of(lanes).filter(is_nan).fold(0, |all, lane| all | 1 << lane)
}

impl Nans {
    /// The NaNs that the wave's last instruction made.
    pub fn settle(&mut self, wave: &Wave) -> impl Iterator<Item = Hit> {
        let suspects = self.suspects.entry(wave.id).or_default();
        // One at the wave's own place has yet to run, and will be expected again.
        suspects.drain(..).filter(|suspect| suspect.pc != wave.pc).filter_map(|Suspect { pc, result, ty, lanes }| {
            let lanes = nan_lanes(wave, result, ty, lanes);
            (lanes != 0).then_some(Hit::Nan { pc, lanes })
        })
    }

    /// Notes where the wave's next instruction may make one.
    pub fn expect(&mut self, wave: &Wave, site: &Site) {
        let halves = match site.op {
            Op::Alu(alu) => [Some((alu, site.instruction)), None],
            Op::Dual(first, second) => {
                [Some((first, site.instruction)), site.instruction.second_half().map(|it| (second, it))]
            }
            _ => return,
        };
        let suspects = self.suspects.entry(wave.id).or_default();
        for (alu, instruction) in halves.into_iter().flatten() {
            // A division with a zero in it goes through NaN, and only its last instruction decides if that stays.
            if matches!(alu.result, Type::F16 | Type::F32 | Type::F64) && alu.func != Func::DivScale {
                let source =
                    |index: usize| if index == 2 && alu.accumulates { instruction.dst } else { instruction.src[index] };
                let carried = (usize::from(alu.func == Func::DivFixup)..3)
                    .filter_map(|index| Some(nan_lanes(wave, source(index), alu.sources[index]?, wave.exec())));
                let lanes = carried.fold(wave.exec(), |lanes, carried| lanes & !carried);
                suspects.push(Suspect { pc: site.pc, result: instruction.dst, ty: alu.result, lanes });
            }
        }
    }

    pub fn has_suspects(&self, wave: WaveId) -> bool {
        self.suspects.get(&wave).is_some_and(|suspects| !suspects.is_empty())
    }

    pub fn forget(&mut self, wave: WaveId) {
        self.suspects.remove(&wave);
    }
}
