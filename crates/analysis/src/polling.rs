//! Whether a load waits for another wave to change a word.
//!
//! Atomic and volatile loads often look like plain ones. But a compiler would hoist a plain load out of a loop that
//! reads one address and writes nothing, so one that is still in such a loop was meant to see other waves' stores.
//! A load polls if all of these hold for the innermost loop round it, or for a shorter round of it that counts nothing:
//!
//! - The loop has no barrier. Some round of it writes nothing that could be the word, or nothing that it does can end it.
//! - The address is the same in each round.
//! - The value is compared with something that is the same in each round, so only a change in memory changes the outcome.
//! - The value decides whether the loop ends.

use wavetrap_code::CodeObject;
use wavetrap_isa::op::{Action, Control, Op, Role, Space};

use crate::function::Function;
use crate::loops::{Loop, is_comparison};
use crate::step::Step;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Polling {
    No,
    /// The load polls, or takes the first look before a loop that polls the same word.
    Yes {
        /// Its loop drops cached lines, so it sees other compute units' stores whatever its own cache bits are.
        invalidates: bool,
    },
    /// Its loop passes values through the stack or through calls, as unoptimised code does, so the flow cannot be seen.
    Unknown,
}

fn compares(step: &Step) -> bool {
    let writes_truth = step.effects.writes.iter().any(|usage| usage.role == Role::Mask);
    writes_truth && matches!(step.op, Op::Scalar(_) | Op::Alu(_))
}

impl Function {
    /// Of a load, or of an atomic that returns a value.
    pub fn polling(&self, code: &CodeObject, load: usize) -> Polling {
        match self.polling_in_loop(load) {
            Polling::No => self.first_look(code, load),
            verdict => verdict,
        }
    }

    fn polling_in_loop(&self, load: usize) -> Polling {
        let Some(whole) = self.loop_around(load) else { return Polling::No };
        let waits = |mut round: Loop| round.only_waits().then(|| self.polling_in(round, load));
        let mut verdicts = whole.rounds_through(load).into_iter().filter_map(waits);
        verdicts.find(|verdict| matches!(verdict, Polling::Yes { .. })).unwrap_or_else(|| self.polling_in(whole, load))
    }

    fn polling_in(&self, mut round: Loop, load: usize) -> Polling {
        let has = |is_wanted: fn(&Step) -> bool| round.steps.iter().any(|&index| is_wanted(&self.steps[index]));
        if has(Step::is_barrier) {
            return Polling::No;
        }
        let invalidates = has(|step| matches!(step.control(), Some(Control::Invalidate { .. })));
        let hides_flow = has(Step::leaves_function) || round.steps.iter().any(|&index| self.may_spill(index));
        if hides_flow {
            return if self.has_idle_round(&round, load) { Polling::Unknown } else { Polling::No };
        } else if !self.has_idle_round(&round, load) && !self.cannot_end_itself(&mut round) {
            return Polling::No;
        }
        if !round.are_steady(load, self.steps[load].address_registers()) {
            return Polling::No;
        }
        let uses = self.uses_within(load, |index| round.contains(index));
        let decides_the_end = uses.readers.union(&uses.guarded).any(|&index| round.is_left_at(index));
        let mut comparisons = uses.readers.iter().filter(|&&index| compares(&self.steps[index]));
        if decides_the_end && comparisons.any(|&index| round.has_steady_result(index)) {
            Polling::Yes { invalidates }
        } else {
            Polling::No
        }
    }

    fn may_spill(&self, index: usize) -> bool {
        let step = &self.steps[index];
        step.writes_memory() && self.may_touch_stack(step)
    }

    /// Whether a loop counts nothing and compares nothing that it has stored, so that only another wave can end it.
    fn cannot_end_itself(&self, round: &mut Loop) -> bool {
        let writes = |&&index: &&usize| self.steps[index].writes_memory();
        let is_own_word =
            |read: usize| round.steps.iter().filter(writes).any(|&write| self.have_same_address(read, write));
        let is_compared = |read: usize| {
            let uses = self.uses_within(read, |index| round.contains(index));
            uses.readers.iter().any(|&reader| is_comparison(&self.steps[reader]))
        };
        let is_read = |&index: &usize| self.steps[index].memory().is_some_and(|memory| memory.action != Action::Store);
        let steers_itself =
            round.steps.iter().copied().filter(is_read).any(|read| is_own_word(read) && is_compared(read));
        !steers_itself && round.only_waits()
    }

    /// Whether a wave can get from the load back to it and write only its stack, or the other of LDS and global memory.
    fn has_idle_round(&self, round: &Loop, load: usize) -> bool {
        let is_in_lds = |index: usize| match self.steps[index].memory() {
            Some(memory) if memory.space != Space::Flat && !memory.to_lds => Some(memory.space == Space::Lds),
            _ => None,
        };
        let is_elsewhere =
            |index: usize| is_in_lds(index).zip(is_in_lds(load)).is_some_and(|(store, load)| store != load);
        let is_idle = |index: usize| {
            index == load || !self.steps[index].writes_memory() || self.may_spill(index) || is_elsewhere(index)
        };
        self.reached_from(self.successors(load), |index| round.contains(index) && is_idle(index)).contains(&load)
    }

    /// In `seen = load(); while (!seen) seen = load();` the first load is part of the wait. Compilers also turn
    /// `while (!load())` into that form.
    fn first_look(&self, code: &CodeObject, load: usize) -> Polling {
        let is_on_the_way = |index: usize| !self.steps[index].is_barrier() && !self.steps[index].writes_memory();
        let uses = self.uses_within(load, is_on_the_way);
        let mnemonic = |index: usize| self.steps[index].instruction.map(|instruction| instruction.mnemonic);
        let place = |index: usize| code.debug_info().line_at(self.steps[index].address).filter(|at| at.column != 0);
        let reads_same_word =
            |other: usize| self.have_same_address(load, other) || place(load).is_some() && place(load) == place(other);
        let later_looks = uses.guarded.iter().filter(|&&other| other != load && mnemonic(other) == mnemonic(load));
        let mut verdicts =
            later_looks.filter(|&&other| reads_same_word(other)).map(|&other| self.polling_in_loop(other));
        verdicts.find(|verdict| matches!(verdict, Polling::Yes { .. })).unwrap_or(Polling::No)
    }
}
