//! Whether an access that looks plain was atomic in the source.
//!
//! This is asked only of the two sides of a would-be race. There are two signs. The source names an atomic load or
//! store at the instruction's column. Or the instruction polls: a compiler would have hoisted a plain load out of a loop
//! that reads one address and writes nothing.

use std::collections::{HashSet, VecDeque};

use wavetrap_isa::Operand;
use wavetrap_isa::op::{Action, BranchIf, Control, Effects, Op, Role, Space};

use super::Spelling;
use crate::code::{Code, branch_target};
use crate::{Context, Locator, registers};

/// How many instructions are searched for a way back to the load.
const LONGEST_SEARCH: usize = 400;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Plain,
    Atomic,
    /// Its loop sets its address anew, as unoptimised code does. It polls if the address stays the same.
    MayPoll {
        uses_stack: bool,
    },
}

impl Intent {
    pub fn of(context: &Context, pc: u64) -> Intent {
        let (locator, Some(code)) = (&context.findings.locator, Code::around(context, pc)) else {
            return Intent::Plain;
        };
        let Some((instruction, Op::Memory(memory))) = code.at(pc) else { return Intent::Plain };
        let is_load_or_store = !matches!(memory.action, Action::Atomic(..));
        if is_load_or_store && Spelling::of(context, pc, memory.action) == Spelling::Atomic
            || is_in_runtime(locator, pc)
        {
            return Intent::Atomic;
        } else if instruction.dst == Operand::None {
            return Intent::Plain;
        }
        if code.polls(pc) {
            return Intent::Atomic;
        }
        // Compilers peel the first test off a loop.
        let place = |pc: u64| locator.frames(pc, &[]).first().and_then(|frame| frame.line.zip(frame.column));
        let is_twin = |other: u64| {
            code.at(other).is_some_and(|(twin, _)| {
                let is_same_address = twin.addressing == instruction.addressing && place(pc).is_none();
                twin.mnemonic == instruction.mnemonic
                    && (is_same_address || place(pc).is_some() && place(pc) == place(other))
            })
        };
        let reached = code.reach(pc, &[], true);
        let is_stack = |&pc: &u64| matches!(code.at(pc), Some((_, Op::Memory(op))) if matches!(op.space, Space::Scratch | Space::Buffer));
        if reached.iter().any(|&other| is_twin(other) && code.polls(other)) {
            Intent::Atomic
        } else if reached.contains(&pc) {
            Intent::MayPoll { uses_stack: reached.iter().any(is_stack) }
        } else {
            Intent::Plain
        }
    }
}

/// libgomp, newlib's heap lock and HIP's `malloc` peek at shared words without a lock, on purpose.
fn is_in_runtime(locator: &Locator, pc: u64) -> bool {
    let file = locator.frames(pc, &[]).swap_remove(0).file.unwrap_or_default();
    (file.contains("/libgomp/") || file.contains("/newlib/libc/machine/")) && !file.contains("/testsuite/")
        || is_in_allocator(locator, pc)
}

/// In the device library's `malloc` or `free`.
pub fn is_in_allocator(locator: &Locator, pc: u64) -> bool {
    let Some(program) = locator.memory.program_at(pc) else { return false };
    program.code.symbol_at(pc - program.base).is_some_and(|symbol| symbol.name.starts_with("__ockl_dm_"))
}

impl Code {
    fn polls(&self, pc: u64) -> bool {
        let Some((instruction, op)) = self.at(pc) else { return false };
        let reads = Effects::of(&instruction, &op).reads;
        let address: Vec<_> =
            reads.iter().filter(|usage| usage.role == Role::Address).flat_map(registers::numbers).collect();
        self.reach(pc, &address, false).contains(&pc)
    }

    /// Where the code can get from `start` with no barrier, no store, and no write to `kept`. With `uses_stack`, calls
    /// are allowed, and stores that may go to the stack.
    fn reach(&self, start: u64, kept: &[usize], uses_stack: bool) -> HashSet<u64> {
        let (mut open, mut seen, mut is_first) = (VecDeque::from([start]), HashSet::new(), true);
        while let Some(pc) = open.pop_front().filter(|_| seen.len() < LONGEST_SEARCH) {
            let is_new = std::mem::take(&mut is_first) || seen.insert(pc) && pc != start;
            let Some((instruction, op)) = is_new.then(|| self.at(pc)).flatten() else { continue };
            let next = pc + u64::from(instruction.size);
            let target = branch_target(pc, &instruction);
            let effects = Effects::of(&instruction, &op);
            if effects.writes.iter().flat_map(registers::numbers).any(|written| kept.contains(&written)) {
                continue;
            }
            match op {
                Op::Memory(memory)
                    if matches!(memory.space, Space::Scratch | Space::Buffer | Space::Flat) && uses_stack => {}
                Op::Memory(memory) if memory.action != Action::Load && pc != start => continue,
                Op::Control(Control::Branch(BranchIf::Always)) => {
                    open.push_back(target);
                    continue;
                }
                Op::Control(Control::Branch(_)) => open.push_back(target),
                Op::Control(Control::Barrier | Control::BarrierWait | Control::End | Control::Jump | Control::Trap) => {
                    continue;
                }
                Op::Control(Control::Call) if !uses_stack => continue,
                _ => {}
            }
            open.push_back(next);
        }
        seen
    }
}
