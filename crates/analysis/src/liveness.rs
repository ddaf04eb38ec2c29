//! Which registers hold a value that is still needed, at each instruction of a function.
//!
//! A register is live where some path leads to a read of it with no write in between, and some path from the entry has
//! written it. The graph is the wave's, so a write ends the old value even if EXEC leaves some lanes out. The halves
//! of a vector register are followed apart.

use std::collections::HashMap;

use petgraph::unionfind::UnionFind;
use serde::Serialize;
use wavetrap_code::Kernel;
use wavetrap_isa::op::{Control, LaneOp, Op, Register, Role, Use};
use wavetrap_isa::{Dpp, Sreg, Vreg};

use crate::function::Function;
use crate::step::Step;

/// The calling convention passes arguments and results in v0 to v31.
const ARGUMENT_VGPRS: u32 = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Live {
    pub vgprs: u16,
    pub agprs: u16,
    pub sgprs: u16,
}

impl Live {
    pub fn vector(self) -> u16 {
        self.vgprs + self.agprs
    }
}

pub struct Liveness {
    /// For each step, the larger of before and after it.
    pub live: Vec<Live>,
    pub peak: usize,
    /// For each vector register that is live at the peak, the nearest earlier step that writes it.
    pub writers_at_peak: Vec<Option<usize>>,
    pub is_approximate: bool,
}

/// A bit for the low half of each vector register, then for each high half, then two words for the SGPRs.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Set([u64; Set::WORDS]);

impl Default for Set {
    fn default() -> Set {
        Set([0; Set::WORDS])
    }
}

impl Set {
    const HIGH: usize = Vreg::END as usize;
    const SCALAR: usize = 2 * Set::HIGH;
    const WORDS: usize = Set::SCALAR / 64 + 2;

    fn first_vgprs(count: u32) -> Set {
        let mut set = Set::default();
        set.add(&Use { first: Register::Vector(Vreg(0)), count: count as u8, role: Role::Value, bits: !0 }, false);
        set
    }

    /// With `whole_halves`, only the halves that `usage` covers in full.
    fn add(&mut self, usage: &Use, whole_halves: bool) {
        let has = |half: u32| if whole_halves { usage.bits & half == half } else { usage.bits & half != 0 };
        let mut insert = |bit: usize| self.0[bit / 64] |= 1 << (bit % 64);
        for register in usage.registers() {
            match register {
                Register::Vector(Vreg(number)) if usize::from(number) < Set::HIGH => {
                    for (start, _) in [(0, 0xffff), (Set::HIGH, 0xffff_0000)].into_iter().filter(|&(_, half)| has(half))
                    {
                        insert(start + usize::from(number));
                    }
                }
                Register::Scalar(number) if number < Sreg::TTMP => insert(Set::SCALAR + usize::from(number.0)),
                _ => {}
            }
        }
    }

    fn combine(mut self, other: Set, how: impl Fn(u64, u64) -> u64) -> Set {
        self.0.iter_mut().zip(other.0).for_each(|(word, other)| *word = how(*word, other));
        self
    }

    fn union(self, other: Set) -> Set {
        self.combine(other, |a, b| a | b)
    }

    fn vector_word(&self, index: usize) -> u64 {
        self.0[index] | self.0[Set::HIGH / 64 + index]
    }

    fn has_vector(&self, number: usize) -> bool {
        self.vector_word(number / 64) >> (number % 64) & 1 != 0
    }

    fn count(&self) -> Live {
        let first_agpr = usize::from(Vreg::FIRST_AGPR.0) / 64;
        let vector =
            |words: std::ops::Range<usize>| words.map(|index| self.vector_word(index).count_ones() as u16).sum();
        Live {
            vgprs: vector(0..first_agpr),
            agprs: vector(first_agpr..Set::HIGH / 64),
            sgprs: self.0[Set::SCALAR / 64..].iter().map(|word| word.count_ones() as u16).sum(),
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Transfer {
    reads: Set,
    writes: Set,
    /// The writes that leave nothing of the old value.
    kills: Set,
}

fn keeps_some_lanes(step: &Step) -> bool {
    let is_partial = |dpp| match dpp {
        Dpp::Row { control, row_mask, bank_mask, bound_ctrl, .. } => {
            const ROW_SHIFTS: std::ops::Range<u16> = 0x101..0x120;
            row_mask & bank_mask != 0xf || !bound_ctrl && ROW_SHIFTS.contains(&control)
        }
        Dpp::Eight { .. } => false,
    };
    step.op == Op::Lane(LaneOp::WriteLane) || step.instruction.and_then(|own| own.modifiers.dpp).is_some_and(is_partial)
}

fn transfers(steps: &[Step]) -> Vec<Transfer> {
    let arguments = Set::first_vgprs(ARGUMENT_VGPRS);
    let mut unread = Set::default();
    let transfer = |step: &Step| {
        let mut transfer = Transfer::default();
        step.effects.reads.iter().for_each(|usage| transfer.reads.add(usage, false));
        for usage in &step.effects.writes {
            transfer.writes.add(usage, false);
            if !step.effects.is_relative && !keeps_some_lanes(step) {
                transfer.kills.add(usage, true);
            }
        }
        // What was put in an argument register and not used since is taken to be for the callee, or the caller.
        if matches!(step.control(), Some(Control::Call | Control::Jump)) && step.jumps_to.is_none() {
            transfer.reads = transfer.reads.union(std::mem::take(&mut unread).combine(arguments, |a, b| a & b));
        }
        unread = unread.combine(transfer.reads, |a, b| a & !b).union(transfer.writes);
        transfer
    };
    steps.iter().map(transfer).collect()
}

/// Repeats `visit` until a whole round changes nothing. Sets only grow, so that happens.
fn settle(order: impl Iterator<Item = usize> + Clone, mut visit: impl FnMut(usize) -> bool) {
    while order.clone().fold(false, |changed, index| visit(index) | changed) {}
}

fn grow(set: &mut Set, more: Set) -> bool {
    let old = std::mem::replace(set, set.union(more));
    old != *set
}

impl Function {
    /// Without `kernel`, the function is a called one, and any register may hold something at its entry.
    pub fn liveness(&self, kernel: Option<&Kernel>) -> Liveness {
        analyse(self, kernel)
    }

    /// The steps before which one register is live. Those of one live range, which share a value, have the same number.
    /// `is_passed` says whether the register holds an argument or a result at calls and returns.
    pub fn live_ranges(&self, register: Register, is_passed: bool) -> HashMap<usize, usize> {
        let passes = |step: &Step| is_passed && step.leaves_function();
        let reads = |step: &Step| passes(step) || step.read_as(|_| true).any(|read| read == register);
        let keeps =
            |index: usize| !passes(&self.steps[index]) && self.steps[index].written().all(|own| own != register);
        let before = |index: usize| self.predecessors(index).iter().copied();
        let readers = (0..self.steps.len()).filter(|&index| reads(&self.steps[index]));
        let mut live = self.leading_to(readers.clone().flat_map(before), keeps);
        live.extend(readers);
        let mut ranges = UnionFind::new(self.steps.len());
        for &index in &live {
            before(index).filter(|&earlier| keeps(earlier)).for_each(|earlier| _ = ranges.union(earlier, index));
        }
        live.into_iter().map(|index| (index, ranges.find(index))).collect()
    }
}

fn analyse(function: &Function, kernel: Option<&Kernel>) -> Liveness {
    let steps = &function.steps;
    let transfers = transfers(steps);
    let successors = |index: usize| function.successors(index);

    let mut needed = vec![Set::default(); steps.len()];
    let needed_after =
        |needed: &[Set], index| successors(index).fold(Set::default(), |all, next| all.union(needed[next]));
    settle((0..steps.len()).rev(), |index| {
        let Transfer { reads, kills, .. } = transfers[index];
        let before = needed_after(&needed, index).combine(kills, |a, b| a & !b).union(reads);
        grow(&mut needed[index], before)
    });

    let at_entry = kernel.map_or(Set([!0; Set::WORDS]), |kernel| {
        let mut set = Set::first_vgprs(kernel.descriptor.item_id_count);
        // Up to five system SGPRs follow the user's.
        set.0[Set::SCALAR / 64] = (1 << (kernel.descriptor.user_sgpr_count + 5)) - 1;
        set
    });
    let mut written = vec![at_entry; steps.len()];
    let results = Set::first_vgprs(ARGUMENT_VGPRS);
    let written_by = |index: usize| match steps[index].control() {
        Some(Control::Call) => transfers[index].writes.union(results),
        _ => transfers[index].writes,
    };
    settle(0..steps.len(), |index| {
        let after = written[index].union(written_by(index));
        successors(index).fold(false, |changed, next| grow(&mut written[next], after) | changed)
    });

    let before = |index: usize| needed[index].combine(written[index], |a, b| a & b);
    let after = |index: usize| {
        let held = needed_after(&needed, index).combine(written[index].union(written_by(index)), |a, b| a & b);
        held.union(transfers[index].writes)
    };
    // The registers on the side of a step that has more vector ones, their counts, and the steps that are done there.
    let larger = |index| {
        let sides = [(before(index), index), (after(index), index + 1)];
        let counts = sides.each_ref().map(|(set, _)| set.count());
        let side = usize::from(counts[1].vector() > counts[0].vector());
        (sides[side], Live { sgprs: counts[0].sgprs.max(counts[1].sgprs), ..counts[side] })
    };
    let live: Vec<_> = (0..steps.len()).map(|index| larger(index).1).collect();
    let peak = (0..live.len()).rev().max_by_key(|&index| live[index].vector()).unwrap_or(0);
    let (at_peak, done) = if steps.is_empty() { Default::default() } else { larger(peak).0 };
    let writer = |number| (0..done).rev().find(|&index| transfers[index].writes.has_vector(number));
    let hides_registers = |step: &Step| {
        step.effects.is_relative
            || step.is_computed_jump()
            || matches!(step.control(), Some(Control::Call | Control::IndexingOn))
    };
    Liveness {
        live,
        peak,
        writers_at_peak: (0..Set::HIGH).filter(|&number| at_peak.has_vector(number)).map(writer).collect(),
        is_approximate: steps.iter().any(hides_registers),
    }
}
