//! Which of a kernel's pointer arguments an address is computed from.
//!
//! `const` in the source proves nothing, since a cast removes it. So each pointer is followed from the load that fetches
//! it to every address that is computed from it. What is loaded *through* a pointer is data, and is not followed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use wavetrap_code::Kernel;
use wavetrap_isa::op::{Action, DataFlow, Effects, LaneOp, Op, Register, Role, Space, Transfer};
use wavetrap_isa::{Operand, Sreg};

use crate::function::Function;
use crate::step::{Step, is_exec, registers_of};

/// A bit for each pointer that is asked about, and the four below.
type Pointers = u64;
/// The address of the kernel's arguments, and something computed from that.
const ARGUMENTS: Pointers = 1 << 63;
const NEAR_ARGUMENTS: Pointers = 1 << 62;
/// What came from memory, and is wide enough to be any pointer.
const LOADED: Pointers = 1 << 61;
/// The address of the dispatch's packet. Its first bytes hold the sizes of the grid, from which indices are computed.
const PACKET: Pointers = 1 << 60;
const PACKET_SIZES_END: i32 = 32;
const EVERY_POINTER: Pointers = PACKET - 1;
/// A loop that lanes leave one by one narrows EXEC without end. From this count on, it stays narrow.
const MOST_NARROWINGS: u8 = 4;

/// What each register may be computed from.
#[derive(Clone, Default)]
struct Held {
    registers: BTreeMap<Register, Pointers>,
    /// How often lanes may have been switched off and not yet on again.
    narrowings: u8,
}

/// Whether a vector register is taken to keep its old value in the lanes that are switched off.
#[derive(Clone, Copy, PartialEq)]
enum IdleLanes {
    Followed,
    Ignored,
}

impl Held {
    fn of(&self, registers: impl IntoIterator<Item = Register>) -> Pointers {
        registers.into_iter().filter_map(|register| self.registers.get(&register)).fold(0, |all, one| all | one)
    }

    /// Gives whether that adds anything.
    fn absorb(&mut self, other: &Held) -> bool {
        let mut has_grown = other.narrowings > self.narrowings;
        self.narrowings = self.narrowings.max(other.narrowings);
        for (&register, &pointers) in &other.registers {
            let old = self.registers.entry(register).or_default();
            has_grown |= pointers & !*old != 0;
            *old |= pointers;
        }
        has_grown
    }

    fn pass(&mut self, step: &Step, offsets: &[u32], idle_lanes: IdleLanes) {
        for (register, new) in results(step, self, offsets) {
            let keeps_old = self.narrowings > 0 && matches!(register, Register::Vector(_));
            match new | if keeps_old { self.of([register]) } else { 0 } {
                0 => self.registers.remove(&register),
                pointers => self.registers.insert(register, pointers),
            };
        }
        if idle_lanes == IdleLanes::Followed && step.writes_exec() && self.narrowings < MOST_NARROWINGS {
            self.narrowings =
                if step.rejoins_lanes() { self.narrowings.saturating_sub(1) } else { self.narrowings + 1 };
        }
    }
}

impl Function {
    /// For each pointer at these offsets in the arguments: whether the kernel, which is this function, only reads through
    /// it. That is a forecast, which misses a pointer that only some lanes keep or that is loaded.
    pub fn only_reads_through(&self, kernel: &Kernel, offsets: &[u32]) -> Vec<bool> {
        let mut written = 0;
        let is_followed = self.follow_pointers(kernel, offsets, IdleLanes::Ignored, |step, held| {
            if step.writes_memory()
                && step.memory().is_some_and(|memory| !memory.to_lds || memory.action == Action::Store)
            {
                written |= held.of(step.read_as(|_| true));
            }
        });
        let is_known = is_followed && written & (ARGUMENTS | NEAR_ARGUMENTS) == 0;
        (0..offsets.len()).map(|index| is_known && written >> index & 1 == 0).collect()
    }

    /// By the address of an access: a bit for each of the pointers at `offsets` that it may go through. An access that
    /// may go through any other is left out.
    pub fn pointers_of_accesses(&self, kernel: &Kernel, offsets: &[u32]) -> HashMap<u64, u64> {
        let mut found = HashMap::new();
        let is_followed = self.follow_pointers(kernel, offsets, IdleLanes::Followed, |step, held| {
            let Some((instruction, memory)) = step.instruction.zip(step.memory()) else { return };
            // Beside a scalar base, the rest of an address is too narrow to be a pointer.
            let base = registers_of(instruction.addressing.base);
            let pointer = match memory.transfer {
                Transfer::Tensor => {
                    [2, 3].into_iter().flat_map(|word| registers_of(instruction.src[0].part(word))).collect()
                }
                _ if base.is_empty() => registers_of(instruction.addressing.vector),
                _ => base,
            };
            *found.entry(step.address).or_default() |= held.of(pointer.into_iter().take(2));
        });
        found.retain(|_, pointers| is_followed && (1..=EVERY_POINTER).contains(pointers));
        found
    }

    /// Shows each step what the registers hold before it, once or with more and more. Gives false if the pointers cannot
    /// be followed.
    fn follow_pointers(
        &self,
        kernel: &Kernel,
        offsets: &[u32],
        idle_lanes: IdleLanes,
        mut visit: impl FnMut(&Step, &Held),
    ) -> bool {
        let is_opaque = |step: &Step| step.leaves_function() || step.effects.is_relative;
        let Some(start) = self.index_of(kernel.first_instruction()) else { return false };
        if offsets.len() > EVERY_POINTER.count_ones() as usize {
            return false;
        }
        let joins: HashSet<usize> = self.steps.iter().filter_map(|step| step.jumps_to).collect();
        let mut at_joins = HashMap::from([(start, held_at_entry(kernel, offsets))]);
        let mut open = BTreeSet::from([start]);
        while let Some(first) = open.pop_first() {
            let mut held = at_joins[&first].clone();
            for (index, step) in self.steps.iter().enumerate().skip(first) {
                if is_opaque(step) {
                    return false;
                }
                visit(step, &held);
                held.pass(step, offsets, idle_lanes);
                for next in self.successors(index).filter(|next| joins.contains(next)) {
                    let is_new = !at_joins.contains_key(&next);
                    open.extend((at_joins.entry(next).or_default().absorb(&held) || is_new).then_some(next));
                }
                if !step.falls_through() || joins.contains(&(index + 1)) {
                    break;
                }
            }
        }
        true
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
    let first_of_packet = count(&[(user.private_segment_buffer, 4)]);
    let packet =
        (first_of_packet..first_of_packet + 2).filter(|_| user.dispatch_pointer).map(|number| (number, PACKET));
    let registers = pointer
        .chain(packet)
        .chain(preloaded)
        .map(|(number, pointers)| (Register::Scalar(Sreg(number as u8)), pointers));
    Held { registers: registers.collect(), narrowings: 0 }
}

/// What the registers that a step writes are computed from.
fn results(step: &Step, held: &Held, offsets: &[u32]) -> Vec<(Register, Pointers)> {
    let Some(instruction) = step.instruction else { return Vec::new() };
    match step.op {
        Op::Dual(..) => step.halves().iter().flatten().flat_map(|half| computed(&half.effects, held, false)).collect(),
        Op::Memory(memory) => {
            let source = held.of(step.address_registers());
            // A pointer may pass through LDS or the stack in two halves.
            let is_private = source & EVERY_POINTER == 0 || matches!(memory.space, Space::Lds | Space::Scratch);
            let has_no_index = matches!(
                instruction.addressing.scalar_offset,
                Operand::None | Operand::Scalar { first: Sreg::NULL, .. }
            );
            let is_exact = source == ARGUMENTS && memory.is_scalar() && has_no_index;
            let loaded = |word: u32| match source & (ARGUMENTS | NEAR_ARGUMENTS) {
                _ if is_exact => pointers_at(offsets, (instruction.addressing.offset as u32).wrapping_add(4 * word)),
                0 if source == PACKET
                    && instruction.addressing.offset + i32::from(memory.bytes) <= PACKET_SIZES_END =>
                {
                    0
                }
                0 if memory.bytes >= 8 || is_private => LOADED,
                0 => 0,
                _ if memory.bytes < 8 => 0,
                _ => EVERY_POINTER | LOADED,
            };
            step.written().zip(0..).map(|(register, word)| (register, loaded(word))).collect()
        }
        _ => computed(&step.effects, held, step.op == Op::Lane(LaneOp::WriteLane)),
    }
}

fn computed(effects: &Effects, held: &Held, keeps_old: bool) -> Vec<(Register, Pointers)> {
    let values = effects.reads.iter().filter(|usage| usage.role == Role::Value).flat_map(|usage| usage.registers());
    let mut pointers = held.of(values.filter(|&register| !is_exec(register)));
    if pointers & ARGUMENTS != 0 && effects.flow == DataFlow::Computes {
        pointers = pointers & !ARGUMENTS | NEAR_ARGUMENTS;
    }
    let mut results = Vec::new();
    for usage in &effects.writes {
        let new = if usage.role == Role::Value { pointers } else { 0 };
        let old = |register| if keeps_old || usage.bits != !0 { held.of([register]) } else { 0 };
        results.extend(usage.registers().map(|register| (register, new | old(register))));
    }
    results
}
