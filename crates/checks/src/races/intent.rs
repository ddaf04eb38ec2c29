//! Whether an access that looks plain was atomic in the source.
//!
//! This is asked only of the two sides of a would-be race. There are two signs. The source names an atomic load or
//! store at the instruction's column. Or the instruction polls: a compiler would have hoisted a plain load out of a loop
//! that reads one address and writes nothing.

use std::collections::HashSet;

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
    MayPoll,
}

impl Intent {
    pub fn of(locator: &Locator, pc: u64, wave_size: WaveSize) -> Intent {
        let Some(program) = locator.memory.program_at(pc) else { return Intent::Plain };
        let code = Code { program: &program, wave_size };
        let Some((instruction, op @ Op::Memory(memory))) = code.at(pc) else { return Intent::Plain };
        if is_atomic_in_source(locator, pc, memory.action) {
            return Intent::Atomic;
        } else if instruction.dst == Operand::None {
            return Intent::Plain;
        }
        let effects = Effects::of(&instruction, &op);
        let address = effects.reads.iter().filter(|usage| usage.role == Role::Address);
        let address: Vec<_> = address.flat_map(registers::numbers).collect();
        if code.loops_back(pc, &address, false) {
            Intent::Atomic
        } else if code.loops_back(pc, &[], true) {
            Intent::MayPoll
        } else {
            Intent::Plain
        }
    }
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

    /// Whether a way leads from `start` back to it with no barrier, no store beyond the stack, and no write to `kept`.
    /// With `uses_stack`, calls are allowed, and stores that may go to the stack.
    fn loops_back(&self, start: u64, kept: &[usize], uses_stack: bool) -> bool {
        let (mut open, mut seen) = (std::collections::VecDeque::from([start]), HashSet::new());
        while let Some(pc) = open.pop_front().filter(|_| seen.len() < LONGEST_SEARCH) {
            if pc == start && !seen.is_empty() {
                return true;
            }
            let Some((instruction, op)) = self.at(pc).filter(|_| seen.insert(pc)) else { continue };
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
        false
    }
}
