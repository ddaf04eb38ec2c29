//! Which of a kernel's pointer arguments it can write through.
//!
//! `const` in the source proves nothing, since a cast removes it. So each pointer is followed from the load that fetches
//! it to every address that is computed from it. What is loaded *through* a pointer is data, and is not followed.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use wavetrap_code::Kernel;
use wavetrap_isa::op::{DataFlow, Effects, LaneOp, Op, Register, Role};
use wavetrap_isa::{Operand, Sreg};

use crate::function::Function;
use crate::step::Step;

/// A bit for each pointer that is asked about, and the two below.
type Pointers = u64;
/// The address of the kernel's arguments, and something computed from that.
const ARGUMENTS: Pointers = 1 << 63;
const NEAR_ARGUMENTS: Pointers = 1 << 62;
const EVERY_POINTER: Pointers = NEAR_ARGUMENTS - 1;

/// What each register may be computed from.
type Held = BTreeMap<Register, Pointers>;

impl Function {
    /// For each pointer at these offsets in the arguments: whether the kernel, which is this function, only reads through it.
    pub fn only_reads_through(&self, kernel: &Kernel, offsets: &[u32]) -> Vec<bool> {
        let is_followed = offsets.len() <= EVERY_POINTER.count_ones() as usize;
        let written = is_followed.then(|| self.written_through(kernel, offsets)).flatten();
        (0..offsets.len()).map(|index| written.is_some_and(|written| written >> index & 1 == 0)).collect()
    }

    /// `None` if the pointers cannot be followed.
    fn written_through(&self, kernel: &Kernel, offsets: &[u32]) -> Option<Pointers> {
        let mut written = 0;
        let start = self.index_of(kernel.first_instruction())?;
        let mut before = HashMap::from([(start, held_at_entry(kernel, offsets))]);
        let mut open = BTreeSet::from([start]);
        while let Some(index) = open.pop_first() {
            let step = self.steps.get(index)?;
            if step.leaves_function() || step.effects.is_relative {
                return None;
            }
            let mut held = before[&index].clone();
            if step.writes_memory() && step.memory().is_some_and(|memory| !memory.to_lds) {
                written |=
                    step.read_as(|_| true).filter_map(|register| held.get(&register)).fold(0, |all, one| all | one);
            }
            for (register, pointers) in results(step, &held, offsets) {
                match pointers {
                    0 => held.remove(&register),
                    _ => held.insert(register, pointers),
                };
            }
            for next in self.successors(index) {
                let mut has_grown = !before.contains_key(&next);
                let known = before.entry(next).or_default();
                for (&register, &pointers) in &held {
                    let old = known.entry(register).or_default();
                    has_grown |= pointers & !*old != 0;
                    *old |= pointers;
                }
                open.extend(has_grown.then_some(next));
            }
        }
        Some(written).filter(|written| written & (ARGUMENTS | NEAR_ARGUMENTS) == 0)
    }
}

/// The pointers of which the word at this offset in the arguments is a half.
fn pointers_at(offsets: &[u32], word: u32) -> Pointers {
    let halves = offsets.iter().enumerate().filter(|&(_, &offset)| word.wrapping_sub(offset) < 8);
    halves.fold(0, |pointers, (index, _)| pointers | 1 << index)
}

fn held_at_entry(kernel: &Kernel, offsets: &[u32]) -> Held {
    let descriptor = &kernel.descriptor;
    let user = descriptor.user_sgprs;
    let count = |sizes: &[(bool, u32)]| sizes.iter().map(|&(is_there, size)| u32::from(is_there) * size).sum::<u32>();
    let arguments = count(&[(user.private_segment_buffer, 4), (user.dispatch_pointer, 2), (user.queue_pointer, 2)]);
    let later =
        [(user.kernarg_pointer, 2), (user.dispatch_id, 2), (user.flat_scratch_init, 2), (user.private_segment_size, 1)];
    let first_preloaded = arguments + count(&later);
    let preloaded = (0..descriptor.preload_dwords)
        .map(|word| (first_preloaded + word, pointers_at(offsets, 4 * (descriptor.preload_offset_dwords + word))));
    let pointer = (arguments..arguments + 2).filter(|_| user.kernarg_pointer).map(|number| (number, ARGUMENTS));
    pointer.chain(preloaded).map(|(number, pointers)| (Register::Scalar(Sreg(number as u8)), pointers)).collect()
}

/// What the registers that a step writes are computed from.
fn results(step: &Step, held: &Held, offsets: &[u32]) -> Vec<(Register, Pointers)> {
    let Some(instruction) = step.instruction else { return Vec::new() };
    match step.op {
        Op::Dual(first, second) => {
            let halves = [(instruction, first), (instruction.second_half().unwrap_or(instruction), second)];
            halves.iter().flat_map(|(half, alu)| computed(&Effects::of_alu(half, alu), held, false)).collect()
        }
        Op::Memory(memory) => {
            let source =
                step.address_registers().filter_map(|register| held.get(&register)).fold(0, |all, one| all | one);
            let has_no_index = matches!(
                instruction.addressing.scalar_offset,
                Operand::None | Operand::Scalar { first: Sreg::NULL, .. }
            );
            let is_exact = source == ARGUMENTS && memory.is_scalar() && has_no_index;
            let loaded = |word: u32| match source & (ARGUMENTS | NEAR_ARGUMENTS) {
                _ if is_exact => pointers_at(offsets, (instruction.addressing.offset as u32).wrapping_add(4 * word)),
                0 => 0,
                _ if memory.bytes < 8 => 0,
                _ => EVERY_POINTER,
            };
            step.written().zip(0..).map(|(register, word)| (register, loaded(word))).collect()
        }
        _ => computed(&step.effects, held, step.op == Op::Lane(LaneOp::WriteLane)),
    }
}

fn computed(effects: &Effects, held: &Held, keeps_old: bool) -> Vec<(Register, Pointers)> {
    let values = effects.reads.iter().filter(|usage| usage.role == Role::Value).flat_map(|usage| usage.registers());
    let mut pointers = values.filter_map(|register| held.get(&register)).fold(0, |all, one| all | one);
    if pointers & ARGUMENTS != 0 && effects.flow == DataFlow::Computes {
        pointers = pointers & !ARGUMENTS | NEAR_ARGUMENTS;
    }
    let mut results = Vec::new();
    for usage in &effects.writes {
        let new = if usage.role == Role::Value { pointers } else { 0 };
        let old = |register| held.get(&register).copied().filter(|_| keeps_old || usage.bits != !0).unwrap_or(0);
        results.extend(usage.registers().map(|register| (register, new | old(register))));
    }
    results
}
