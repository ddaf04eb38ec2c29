//! Follows a loaded value forwards, to all that it can affect.
//!
//! A register *carries* the value if what it holds may depend on it. That includes a register which is written where a
//! branch on the value decides whether the wave gets there. The stack counts as one more register, which nothing clears.
//!
//! It is followed by bit, since compilers keep unrelated values in the two halves of a register.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use wavetrap_isa::Operand;
use wavetrap_isa::op::{Action, Atomic, Control, Func, LaneOp, Op, Register, Role, ScalarFunc, Type, Use};

use crate::function::Function;
use crate::graph::Steps;
use crate::step::{Step, is_exec, registers_of};

/// How often steps are visited, for one value, before the search gives up.
const MOST_VISITS: usize = 100_000;

#[derive(Default)]
pub struct Uses {
    /// The steps that take the value as an operand.
    pub readers: BTreeSet<usize>,
    /// The steps for which the value decides whether they run, or in which lanes.
    pub guarded: BTreeSet<usize>,
    /// It may have further uses: it goes into another function or an indexed register, or the search gave up.
    pub escapes: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Carrier {
    Register(Register),
    Stack,
}

/// Each with the bits that carry the value.
#[derive(Clone, Default)]
struct Carriers(BTreeMap<Carrier, u32>);

impl Carriers {
    fn bits_of(&self, register: Register) -> u32 {
        self.0.get(&Carrier::Register(register)).copied().unwrap_or(0)
    }

    fn bits_in(&self, usage: &Use) -> u32 {
        usage.registers().fold(0, |bits, register| bits | self.bits_of(register)) & usage.bits
    }

    fn set(&mut self, register: Register, bits: u32) {
        match bits {
            0 => self.0.remove(&Carrier::Register(register)),
            _ => self.0.insert(Carrier::Register(register), bits),
        };
    }

    /// Gives whether that has added any.
    fn join(&mut self, other: &Carriers) -> bool {
        other.0.iter().fold(false, |has_grown, (&carrier, &bits)| {
            let own = self.0.entry(carrier).or_default();
            has_grown | (std::mem::replace(own, *own | bits) & bits != bits)
        })
    }
}

/// The bits of its sources that a step's result depends on. Truth values are tested by their lowest bit.
fn used_bits(step: &Step) -> u32 {
    match (step.op, step.instruction.map(|instruction| instruction.src[0])) {
        (Op::Scalar(op), _) if matches!(op.func, ScalarFunc::TestBit(_)) && op.sources[1] == Operand::Int(0) => 1,
        (Op::Alu(alu), Some(Operand::Int(1))) if alu.func == Func::And && reads_whole_words(step) => 1,
        _ => !0,
    }
}

fn reads_whole_words(step: &Step) -> bool {
    step.effects.reads.iter().all(|usage| usage.bits == !0)
}

fn is_compare_and_swap(step: &Step) -> bool {
    step.memory().is_some_and(|memory| matches!(memory.action, Action::Atomic(Atomic::CompareSwap { .. }, _)))
}

fn replaces_all(step: &Step, written: &Use) -> bool {
    written.bits == !0 && step.op != Op::Lane(LaneOp::WriteLane)
}

/// LLVM computes a 32-bit `a * b + c` with a 64-bit instruction, whose addend's high word is any register at all.
fn unaffected_low_word(step: &Step, carriers: &Carriers) -> Option<Register> {
    let is_wide_mad = matches!(step.op, Op::Alu(alu) if alu.func == Func::Mad && alu.result == Type::U64);
    let instruction = step.instruction.filter(|_| is_wide_mad)?;
    let [first, second, addend, ..] = instruction.src;
    let mut inputs = [first, second, addend.part(0)].into_iter().flat_map(registers_of);
    let is_affected = inputs.any(|register| carriers.bits_of(register) != 0);
    registers_of(instruction.dst).first().filter(|_| !is_affected).copied()
}

impl Function {
    pub fn uses_of(&self, load: usize) -> Uses {
        self.uses_within(load, |_| true)
    }

    /// Only on the paths through allowed steps.
    pub(crate) fn uses_within(&self, load: usize, is_allowed: impl Fn(usize) -> bool) -> Uses {
        self.follow(load, is_allowed, None)
    }

    /// As if the results of one step did not depend on the value, and another step never ran.
    pub(crate) fn uses_apart_from(&self, load: usize, step: usize, skipped: Option<usize>) -> Uses {
        self.follow(load, |index| Some(index) != skipped, Some(step))
    }

    fn follow(&self, load: usize, is_allowed: impl Fn(usize) -> bool, dead_end: Option<usize>) -> Uses {
        let mut uses = Uses::default();
        let mut behind_branches = Steps::new();
        // By step: what may carry the value before it.
        let mut before = HashMap::from([(load, Carriers::default())]);
        let mut open = BTreeSet::from([load]);
        for _ in 0..MOST_VISITS {
            let Some(index) = open.pop_first() else { return uses };
            let step = &self.steps[index];
            let mut carriers = before.entry(index).or_default().clone();
            let bits_as = |is_wanted: fn(Role) -> bool| {
                let reads = step.effects.reads.iter().filter(|usage| is_wanted(usage.role));
                reads.fold(0, |bits, usage| bits | carriers.bits_in(usage))
            };
            let loads_it =
                carriers.0.contains_key(&Carrier::Stack) && self.may_touch_stack(step) && !step.writes_memory();
            let read_bits = bits_as(|role| role != Role::Exec) & used_bits(step);
            let reads_it = loads_it || read_bits != 0;
            let is_guarded = behind_branches.contains(&index) || bits_as(|role| role == Role::Exec) != 0;
            if is_guarded {
                uses.guarded.insert(index);
            }
            let is_new_reader = reads_it && uses.readers.insert(index);
            if is_new_reader && matches!(step.control(), Some(Control::Branch(_))) {
                let guarded = self.guarded_by(index).into_iter().filter(|&step| is_allowed(step));
                open.extend(guarded.filter(|&step| behind_branches.insert(step)));
            }
            uses.escapes |= !carriers.0.is_empty() && (step.leaves_function() || step.effects.is_relative);
            let is_affected = (reads_it || is_guarded || index == load) && dead_end != Some(index);
            let spared = unaffected_low_word(step, &carriers).filter(|_| !is_guarded);
            let keeps_bits = step.op == Op::Lane(LaneOp::ReadFirstLane) && !is_guarded;
            let affected_bits = match is_affected {
                true if keeps_bits => read_bits,
                true => !0,
                false => 0,
            };
            self.pass(step, &mut carriers, affected_bits);
            if let Some(register) = spared {
                carriers.set(register, 0);
            }
            for next in self.successors(index).filter(|&next| is_allowed(next)) {
                if before.entry(next).or_default().join(&carriers) {
                    open.insert(next);
                }
            }
        }
        Uses { escapes: true, ..uses }
    }

    /// Turns the carriers before a step into those after it.
    fn pass(&self, step: &Step, carriers: &mut Carriers, affected_bits: u32) {
        if affected_bits != 0 && step.writes_memory() && self.may_touch_stack(step) {
            carriers.0.insert(Carrier::Stack, !0);
        }
        let exec_carries = step.read_as(|_| true).any(|read| is_exec(read) && carriers.bits_of(read) != 0);
        let saves_exec = matches!(step.op, Op::Scalar(op) if matches!(op.func, ScalarFunc::SaveExec(_)));
        for usage in &step.effects.writes {
            let new_bits = match usage.first {
                // Whichever way the value sent the lanes, they are all back.
                _ if step.rejoins_lanes() => 0,
                Register::Scalar(_) if saves_exec && !is_exec(usage.first) => {
                    if exec_carries {
                        !0
                    } else {
                        0
                    }
                }
                _ => affected_bits,
            };
            let replaced = if step.op == Op::Lane(LaneOp::WriteLane) { 0 } else { usage.bits };
            for register in usage.registers() {
                carriers.set(register, carriers.bits_of(register) & !replaced | new_bits & usage.bits);
            }
        }
    }

    /// Whether a load's value goes into a store to the same address, as in `*p += 1`.
    pub fn is_stored_back(&self, load: usize) -> bool {
        let is_store = |index: usize| self.steps[index].memory().is_some_and(|memory| memory.action == Action::Store);
        self.uses_of(load).readers.into_iter().any(|reader| is_store(reader) && self.have_same_address(load, reader))
    }

    /// Whether a wave at step `index` can still read what a load has put into its registers.
    pub fn may_still_read(&self, load: usize, index: usize) -> bool {
        self.steps[load].written().any(|register| {
            let names_it = |usage: &Use| usage.registers().any(|other| other == register);
            let replaces =
                |step: &Step| step.effects.writes.iter().any(|usage| names_it(usage) && replaces_all(step, usage));
            let may_read = |step: &Step| {
                step.effects.reads.iter().any(names_it) || step.leaves_function() || step.effects.is_relative
            };
            // Once EXEC has changed, a write may leave some lanes of the value in place.
            let goes_on = |step: &Step| may_read(step) || !replaces(step);
            let kept = self.reached_from([index], |step| goes_on(&self.steps[step]));
            let exec_changes = kept.iter().copied().filter(|&step| self.steps[step].writes_exec());
            let partly_kept = self.reached_from(exec_changes, |_| true);
            kept.union(&partly_kept).any(|&step| may_read(&self.steps[step]))
        })
    }

    /// Whether a load gives a compare-and-swap the word to expect, as the first read of a loop of them does.
    pub fn feeds_compare_and_swap(&self, load: usize) -> bool {
        let is_swap = |index: usize| is_compare_and_swap(&self.steps[index]);
        // Most functions have none, which saves the search.
        (0..self.steps.len()).any(is_swap) && self.uses_of(load).readers.into_iter().any(is_swap)
    }

    /// Whether a step is a compare-and-swap in a loop that computes a whole float from the one that it finds. That is
    /// how compilers add floats atomically where the chip cannot.
    pub fn updates_float(&self, swap: usize) -> bool {
        if !is_compare_and_swap(&self.steps[swap]) {
            return false;
        }
        let readers = self.uses_within(swap, |index| !self.steps[index].rejoins_lanes()).readers;
        let steps = || readers.iter().map(|&index| &self.steps[index]);
        let computes_float =
            |step: &Step| matches!(step.op, Op::Alu(alu) if matches!(alu.result, Type::F32 | Type::F64));
        let keeps_word_whole = |step: &Step| match step.op {
            Op::Alu(alu) => {
                let only_chooses = alu.result == Type::Mask || matches!(alu.func, Func::Move | Func::Select);
                reads_whole_words(step) && (only_chooses || computes_float(step))
            }
            op => !matches!(op, Op::Dual(..) | Op::Convert(_)),
        };
        readers.contains(&swap) && steps().any(computes_float) && steps().all(keeps_word_whole)
    }
}
