//! Whether an access that looks plain was atomic in the source.
//!
//! This is asked only of the two sides of a would-be race. There are two signs. The source names an atomic load or
//! store at the instruction's column. Or the instruction polls: a compiler would have hoisted a plain load out of a loop
//! that reads one address and writes nothing.

use std::collections::{HashSet, VecDeque};

use wavetrap_emulator::Program;
use wavetrap_isa::op::{Action, BranchIf, Control, Effects, Op, Role, Space};
use wavetrap_isa::{Instruction, Operand, WaveSize};

use crate::{Locator, registers};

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
    pub fn of(locator: &Locator, pc: u64, wave_size: WaveSize) -> Intent {
        let Some(program) = locator.memory.program_at(pc) else { return Intent::Plain };
        let code = Code { program: &program, wave_size };
        let Some((instruction, Op::Memory(memory))) = code.at(pc) else { return Intent::Plain };
        if is_atomic_in_source(locator, pc, memory.action) || is_in_runtime(locator, pc) {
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

/// libgomp and newlib's heap lock peek at shared words without a lock, on purpose.
fn is_in_runtime(locator: &Locator, pc: u64) -> bool {
    let file = locator.frames(pc, &[]).swap_remove(0).file.unwrap_or_default();
    (file.contains("/libgomp/") || file.contains("/newlib/libc/machine/")) && !file.contains("/testsuite/")
}

fn is_atomic_in_source(locator: &Locator, pc: u64, action: Action) -> bool {
    let verb = match action {
        Action::Load => "load",
        Action::Store => "store",
        Action::Atomic(..) => return false,
    };
    let names_it =
        |name: &str| name.to_ascii_lowercase().split_once("atomic").is_some_and(|(_, rest)| rest.contains(verb));
    let frames = locator.frames(pc, &[]);
    let called = frames.iter().filter_map(|frame| {
        let line = locator.source_line(frame.file.as_ref()?, frame.line?)?;
        let rest = line.get(frame.column? as usize - 1..)?;
        Some(rest.split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':').next()?.to_owned())
    });
    let inlined = frames[..frames.len() - 1].iter().filter_map(|frame| frame.function.clone());
    called.chain(inlined).any(|name| names_it(&name))
}

pub struct Code<'a> {
    pub program: &'a Program,
    pub wave_size: WaveSize,
}

impl Code<'_> {
    pub fn at(&self, pc: u64) -> Option<(Instruction, Op)> {
        let code = &self.program.code;
        let bytes = code.bytes_from(pc.checked_sub(self.program.base)?);
        let instruction = wavetrap_isa::decode(code.target(), self.wave_size, bytes).ok()?;
        Some((instruction, Op::of(&instruction)))
    }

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
            let target = next.wrapping_add_signed(4 * i64::from(instruction.immediate as i16));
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
