//! Follows values backwards, to the steps that made them.

use std::collections::HashSet;

use wavetrap_isa::op::{Action, Control, DataFlow, Func, Op, Register, Role, ScalarFunc, ScalarOp, Space};
use wavetrap_isa::{Operand, Sreg};

use crate::function::Function;
use crate::step::{Step, is_exec};

/// The steps whose result a register may hold at some point: its reaching definitions.
#[derive(PartialEq)]
pub(crate) struct Writers {
    /// Sorted. A call counts as writing every register.
    pub steps: Vec<usize>,
    /// On some path nothing in the function writes it.
    pub includes_entry: bool,
    /// Lanes come back into EXEC on the way, and those may hold what an earlier step gave them.
    pub lanes_rejoin: bool,
}

struct Pointer {
    /// An operand, just before a step.
    low_word: (usize, Operand),
    offset: i32,
}

fn may_write(step: &Step, register: Register) -> bool {
    step.control() == Some(Control::Call) || step.written().any(|written| written == register)
}

fn copies(step: &Step) -> bool {
    step.effects.flow == DataFlow::Copies && step.memory().is_none()
}

fn adds(step: &Step) -> bool {
    match step.op {
        Op::Scalar(op) => matches!(op.func, ScalarFunc::Add | ScalarFunc::AddNoCarry),
        Op::Alu(alu) => alu.func == Func::Add && !alu.result.is_float(),
        _ => false,
    }
}

impl Function {
    /// Of a register just before a step.
    pub(crate) fn writers(&self, index: usize, register: Register) -> Writers {
        let before = self.predecessors(index).iter().copied();
        let passed = self.leading_to(before, |step| !may_write(&self.steps[step], register));
        let mut writers = Writers { steps: Vec::new(), includes_entry: false, lanes_rejoin: false };
        for step in passed.iter().copied().chain([index]) {
            let predecessors = self.predecessors(step);
            writers.includes_entry |= step == 0 || predecessors.is_empty();
            writers.steps.extend(predecessors.iter().filter(|from| !passed.contains(from)));
        }
        writers.lanes_rejoin = passed.iter().any(|&step| self.steps[step].may_widen_exec());
        writers.steps.sort_unstable();
        writers.steps.dedup();
        writers
    }

    /// The steps that write these registers before a step, and those that write the value inputs of each such step
    /// for which `looks_behind` holds. Of a pair, only the half that writes the register counts.
    fn origins(
        &self,
        index: usize,
        registers: impl Iterator<Item = Register>,
        looks_behind: impl Fn(&Step) -> bool,
    ) -> Vec<Step> {
        let mut origins = Vec::new();
        // Each entry is a register that is needed before a step.
        let mut open: Vec<_> = registers.map(|register| (index, register)).collect();
        let mut seen = HashSet::new();
        while let Some((user, register)) = open.pop() {
            for &earlier in self.predecessors(user) {
                let step = &self.steps[earlier];
                if !seen.insert((earlier, register)) {
                    continue;
                } else if !may_write(step, register) {
                    open.push((earlier, register));
                } else {
                    let half = step.halves().into_iter().flatten().find(|half| may_write(half, register));
                    let origin = half.unwrap_or_else(|| step.clone());
                    if looks_behind(&origin) {
                        let inputs = origin.read_as(|role| role == Role::Value).filter(|&input| !is_exec(input));
                        open.extend(inputs.map(|input| (earlier, input)));
                    }
                    origins.push(origin);
                }
            }
        }
        origins
    }

    /// The literal constants that can arrive in an access's address, moved, selected or added to.
    pub fn literals_in_address(&self, access: usize) -> Vec<u32> {
        let passes_on = |step: &Step| copies(step) || adds(step);
        let origins = self.origins(access, self.steps[access].address_registers(), passes_on);
        let mut literals = Vec::new();
        for step in &origins {
            let Some(instruction) = step.instruction else { continue };
            let reverses = match step.op {
                Op::Scalar(op) => op.func == ScalarFunc::ReverseBits,
                Op::Alu(alu) => alu.func == Func::ReverseBits,
                _ => false,
            };
            for operand in instruction.src {
                match operand {
                    Operand::Literal(value) if passes_on(step) => literals.push(value),
                    // The short way to write a constant such as 0x80000000.
                    Operand::Int(value) if reverses => literals.push((value as u32).reverse_bits()),
                    _ => {}
                }
            }
        }
        literals
    }

    /// Whether an access's address can depend on data, as in a gather, and not only on indices and arguments.
    pub fn has_loaded_address(&self, access: usize) -> bool {
        let is_data = |step: &Step| step.memory().is_some_and(|memory| memory.space != Space::Scalar);
        let origins = self.origins(access, self.steps[access].address_registers(), |step| step.memory().is_none());
        origins.iter().any(|step| is_data(step) && !self.may_touch_stack(step))
    }

    /// Whether a store's data can be what a load gave, with nothing computed from it on the way.
    pub fn stores_loaded_data(&self, store: usize) -> bool {
        let data = self.steps[store].read_as(|role| role == Role::Value);
        let is_load = |step: &Step| step.memory().is_some_and(|memory| memory.action == Action::Load);
        self.origins(store, data, copies).iter().any(is_load)
    }

    /// Whether a store's data is one constant.
    pub(crate) fn stores_constant(&self, store: usize) -> bool {
        let is_store = self.steps[store].memory().is_some_and(|memory| memory.action == Action::Store);
        let Some(data) = self.steps[store].instruction.map(|instruction| instruction.src[0]) else { return false };
        let is_constant = |word| matches!(self.behind_moves(store, word).1, Operand::Int(_) | Operand::Literal(_));
        is_store && matches!(data, Operand::Vector { count: 1, .. }) && is_constant(data)
    }

    /// Whether two accesses have the same address, if a wave runs the second soon after the first.
    pub(crate) fn have_same_address(&self, first: usize, second: usize) -> bool {
        let addressing = |index: usize| self.steps[index].instruction.map(|instruction| instruction.addressing);
        let (Some(one), Some(other)) = (addressing(first), addressing(second)) else { return false };
        let pairs = [(one.vector, other.vector), (one.base, other.base), (one.scalar_offset, other.scalar_offset)];
        // A scalar load has no vector part, where a vector access to the same word has a zero.
        let is_zero = |index: usize, part: Operand| match part {
            Operand::Vector { count: 1, .. } => self.behind_moves(index, part).1 == Operand::Int(0),
            _ => matches!(part, Operand::None | Operand::Scalar { first: Sreg::NULL, .. }),
        };
        let are_equal = |&(one, other): &(Operand, Operand)| {
            is_zero(first, one) && is_zero(second, other) || self.are_equal((first, one), (second, other), 0)
        };
        let have_same_pointer = || {
            let Some((one, other)) = self.pointer_of(first).zip(self.pointer_of(second)) else { return false };
            one.offset == other.offset && self.are_equal_words(one.low_word, other.low_word, 0)
        };
        one.offset == other.offset && pairs.iter().all(are_equal) || have_same_pointer()
    }

    /// If an access's address is one 64-bit register and a constant. gfx8 has neither a scalar base nor an offset for
    /// vector accesses, so it adds and moves to get what a scalar load names directly.
    fn pointer_of(&self, access: usize) -> Option<Pointer> {
        let addressing = self.steps[access].instruction?.addressing;
        let pointer = match (addressing.vector, addressing.base, addressing.scalar_offset) {
            (pointer @ Operand::Vector { count: 2, .. }, Operand::None, Operand::None)
            | (Operand::None, pointer @ Operand::Scalar { count: 2, .. }, Operand::None) => pointer,
            _ => return None,
        };
        let low_word = self.behind_moves(access, pointer.part(0));
        let writer =
            self.writers_of(low_word).and_then(|writers| writers.only()).filter(|&writer| adds(&self.steps[writer]));
        let (low_word, addend) = match writer.map(|writer| (writer, self.steps[writer].op)) {
            Some((writer, Op::Scalar(ScalarOp { sources: [base, Operand::Int(addend)], .. }))) => {
                (self.behind_moves(writer, base), addend.into())
            }
            Some((writer, Op::Scalar(ScalarOp { sources: [base, Operand::Literal(addend)], .. }))) => {
                (self.behind_moves(writer, base), addend as i32)
            }
            _ => (low_word, 0),
        };
        Some(Pointer { low_word, offset: addressing.offset.wrapping_add(addend) })
    }

    /// Each side is an operand just before a step.
    fn are_equal(&self, one: (usize, Operand), other: (usize, Operand), depth: usize) -> bool {
        let registers = [one.1, other.1].map(crate::step::registers_of);
        if registers[0].is_empty() || registers[0].len() != registers[1].len() {
            return one.1 == other.1;
        }
        let is_equal = |part: usize| {
            let [one, other] = [one, other].map(|(index, operand)| self.behind_moves(index, operand.part(part as u8)));
            self.are_equal_words(one, other, depth)
        };
        (0..registers[0].len()).all(is_equal)
    }

    /// Two words are equal if the same steps wrote them, or like steps from equal inputs.
    fn are_equal_words(&self, one: (usize, Operand), other: (usize, Operand), depth: usize) -> bool {
        const DEEPEST_EXPRESSION: usize = 3;
        let (Some(first), Some(second)) = (self.writers_of(one), self.writers_of(other)) else {
            return one.1 == other.1;
        };
        if one.1 == other.1 && first.steps == second.steps && first.includes_entry == second.includes_entry {
            return true;
        }
        let (Some(first), Some(second)) = (first.only(), second.only()) else { return false };
        let (Some(a), Some(b)) = (self.steps[first].instruction, self.steps[second].instruction) else { return false };
        let is_alike = a.mnemonic == b.mnemonic && a.modifiers == b.modifiers && a.immediate == b.immediate;
        let computes = matches!(self.steps[first].op, Op::Scalar(_) | Op::Alu(_));
        let has_equal_inputs = || (0..3).all(|at| self.are_equal((first, a.src[at]), (second, b.src[at]), depth + 1));
        depth < DEEPEST_EXPRESSION && computes && is_alike && has_equal_inputs()
    }

    /// `None` for a constant.
    pub(crate) fn writers_of(&self, (index, operand): (usize, Operand)) -> Option<Writers> {
        crate::step::registers_of(operand).first().map(|&register| self.writers(index, register))
    }

    /// The operand from which plain moves have brought a word, and the step that read it there.
    pub(crate) fn behind_moves(&self, mut index: usize, mut word: Operand) -> (usize, Operand) {
        const MOST_MOVES: usize = 4;
        for _ in 0..MOST_MOVES {
            let Some(writer) = self.writers_of((index, word)).and_then(|writers| writers.only()) else { break };
            let Some(source) = moved_to(&self.steps[writer], word) else { break };
            index = writer;
            word = source;
        }
        (index, word)
    }
}

impl Writers {
    fn only(&self) -> Option<usize> {
        match self.steps[..] {
            [only] if !self.includes_entry => Some(only),
            _ => None,
        }
    }
}

/// What a step puts into one register, if it is a plain move.
fn moved_to(step: &Step, word: Operand) -> Option<Operand> {
    let instruction = step.instruction.filter(|instruction| instruction.modifiers.dpp.is_none())?;
    let (destination, source) = match (step.op, instruction.dual) {
        (Op::Scalar(op), _) if op.func == ScalarFunc::Move => (instruction.dst, op.sources[0]),
        (Op::Dual(_, alu), Some(half)) if alu.func == Func::Move && half.dst == word => (half.dst, half.src[0]),
        (Op::Alu(alu) | Op::Dual(alu, _), _) if alu.func == Func::Move => (instruction.dst, instruction.src[0]),
        _ => return None,
    };
    let parts = crate::step::registers_of(destination).len() as u8;
    (0..parts).find(|&part| destination.part(part) == word).map(|part| source.part(part))
}
