//! gfx11's WMMA needs A and B once in every 16 lanes.
//!
//! Each group of 16 lanes computes some rows of the result from its own copy. The emulator reads only the first, so a
//! kernel that fills no other would get right numbers here and only here.
//!
//! The copies may take K in different orders, even across several instructions, as rocWMMA does: their sums then have
//! the same terms. So each copy keeps a sum of the hashes of its terms, and these must be equal when the wave ends.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use wavetrap_isa::op::{MatrixOp, Op, Register};
use wavetrap_isa::{Operand, Vreg};
use wavetrap_machine::{At, Group, Wave};
use wavetrap_model::FindingKind;

use crate::context::Context;
use crate::findings::{Cause, Occurrence};
use crate::registers;

const COPY_LANES: usize = 16;
/// Of K.
const DEPTH: usize = 16;

/// Of one wave.
#[derive(Default)]
pub struct Copies {
    /// For each group of lanes. Instructions in which all groups agree are left out.
    sums: [u64; 4],
    /// The first difference that later instructions have not made up for.
    open: Option<Difference>,
}

struct Difference {
    pc: u64,
    matrix: &'static str,
    register: Vreg,
    lanes: u64,
}

impl Copies {
    /// For an instruction whose copies differ.
    pub fn note(&mut self, at: At) {
        let Op::Matrix(op) = &at.site.op else { return };
        let Some(difference) = first_difference(at) else { return };
        let sums = &mut self.sums[..at.wave.lanes() / COPY_LANES];
        for (copy, sum) in sums.iter_mut().enumerate() {
            *sum = sum.wrapping_add(hash_of_terms(at, op, copy));
        }
        let is_even = sums.iter().all(|&sum| sum == sums[0]);
        self.open = if is_even { None } else { self.open.take().or(Some(difference)) };
    }

    /// When the wave ends.
    #[inline(always)]
    pub fn report(&self, context: &Context, group: &Group, wave: &Wave) {
        self.open.as_ref().inspect(|difference| difference.report(context, group, wave));
    }
}

impl Difference {
    #[cold]
    fn report(&self, context: &Context, group: &Group, wave: &Wave) {
        let Difference { pc, matrix, register, lanes } = *self;
        let cause = Cause { kind: FindingKind::Uninitialized, pc, detail: u64::MAX };
        let occurrence = Occurrence { dispatch: &context.dispatch, group, wave, lanes: Some(lanes) };
        context.findings.record(cause, occurrence, |finding, _, is_example| {
            if is_example {
                let register = registers::name_of(Register::Vector(register));
                finding.message = format!("these lanes of {register} do not repeat matrix {matrix} from lanes 0-15");
                finding.notes =
                    vec!["on gfx11 every 16 lanes need a copy of A and of B: index them by `lane % 16`".into()];
            }
        });
    }
}

fn first_difference(at: At) -> Option<Difference> {
    let operands = ["A", "B"].into_iter().zip(at.site.instruction.src);
    let mut registers =
        operands.flat_map(|(matrix, operand)| registers_of(operand).map(move |register| (matrix, register)));
    registers.find_map(|(matrix, register)| {
        let values = at.wave.vector(register)?;
        let differing = (0..values.len()).filter(|&lane| values[lane] != values[lane % COPY_LANES]);
        let lanes = differing.fold(0, |lanes, lane| lanes | 1 << lane);
        (lanes != 0).then_some(Difference { pc: at.site.pc, matrix, register, lanes })
    })
}

fn registers_of(operand: Operand) -> impl Iterator<Item = Vreg> {
    let numbers = match operand {
        Operand::Vector { first, count } => first.0..first.0 + u16::from(count),
        _ => 0..0,
    };
    numbers.map(Vreg)
}

/// The same for any order of K.
fn hash_of_terms(at: At, op: &MatrixOp, copy: usize) -> u64 {
    // For each k, the column of A and the row of B that it multiplies.
    let mut factors = [[[0u16; COPY_LANES]; 2]; DEPTH];
    for input in 0..2 {
        let bits = op.inputs[input].bits();
        let in_word = 32 / bits;
        let registers = registers_of(at.site.instruction.src[input]).filter_map(|register| at.wave.vector(register));
        for (words, factors) in registers.zip(factors.chunks_mut(in_word)) {
            for (item, factor) in factors.iter_mut().enumerate() {
                let element = |lane: usize| words[copy * COPY_LANES + lane] >> (item * bits) & !(u32::MAX << bits);
                factor[input] = std::array::from_fn(|lane| element(lane) as u16);
            }
        }
    }
    // The product keeps the sum from being linear in the elements.
    let hashes = factors.iter().map(|factor| FxBuildHasher.hash_one(factor));
    hashes.fold(0, |sum: u64, hash| sum.wrapping_add(hash.wrapping_mul(hash.rotate_left(32) | 1)))
}
