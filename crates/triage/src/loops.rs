//! Whether a wave is in a loop that it cannot leave, from the code round its PC and its registers.
//!
//! A loop is called endless only on proof: it has no way out, or each way out tests something that the loop does not
//! change. A loop that carries nothing from one round to the next and loads from memory is polling, and only another
//! agent can end it. A loop that counts is neither, however long it runs.

use wavetrap_analysis::{Function, Step};
use wavetrap_isa::op::{Action, Atomic, BranchIf, Control, Op, Register};
use wavetrap_isa::{Encoding, Sreg};
use wavetrap_model::{Address, Wave};

use crate::code::CodeLine;

#[derive(Clone, Debug)]
pub struct Loop {
    pub start: Address,
    pub instructions: usize,
    /// The text of the load that it repeats, if it is polling.
    pub polls: Option<String>,
    /// For each way out: a flag, and the value with which a wave stays in.
    stays_while: Vec<(Flag, bool)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flag {
    Scc,
    VccZero,
    ExecZero,
}

impl Flag {
    fn registers(self) -> Vec<Register> {
        let pair = |Sreg(first)| vec![Register::Scalar(Sreg(first)), Register::Scalar(Sreg(first + 1))];
        match self {
            Flag::Scc => vec![Register::Scc],
            Flag::VccZero => pair(Sreg::VCC),
            Flag::ExecZero => pair(Sreg::EXEC),
        }
    }
}

/// With the target of a branch. Debuggers' listings have no machine code, so the text may have to do.
fn step_of(line: &CodeLine) -> (Step, Option<u64>) {
    let op = line.instruction.map(|it| it.op()).or_else(|| Some(line.listed()?.op)).unwrap_or(Op::Unsupported);
    let target = || {
        let words = line.words.first().map(|&word| word as u16).or_else(|| line.listed()?.immediate)?;
        Some(line.address.0.wrapping_add_signed(4 + 4 * i64::from(words as i16)))
    };
    (
        Step::of(line.address.0, line.instruction, op),
        matches!(op, Op::Control(Control::Branch(_))).then(target).flatten(),
    )
}

/// Whether a wave can only go on to the next instruction, or where a branch says.
fn stays_in_sight(line: &CodeLine, step: &Step) -> bool {
    let may_steer = |encoding| matches!(encoding, Encoding::Sop1 | Encoding::Sop2 | Encoding::Sopk | Encoding::Sopp);
    match step.op {
        Op::Control(Control::Call | Control::Trap | Control::Halt | Control::Fork | Control::Join) => false,
        Op::Unsupported => line.listed().is_some_and(|listed| !may_steer(listed.encoding)),
        _ => true,
    }
}

/// Whether running it again with the same registers and memory is more than a repetition.
fn has_effect(step: &Step) -> bool {
    match step.op {
        Op::Memory(it) => {
            !matches!(it.action, Action::Load | Action::Atomic(Atomic::Swap | Atomic::CompareSwap { .. }, _))
        }
        Op::Control(it) => {
            matches!(it, Control::ReadClock { .. } | Control::GetHardwareRegister | Control::MessageWithReply)
        }
        _ => false,
    }
}

impl Loop {
    /// The innermost loop round `pc`, if it is endless or polling.
    pub(crate) fn find(lines: &[CodeLine], pc: Address) -> Option<Loop> {
        let code = Function::of_excerpt(lines.iter().map(step_of));
        let here = code.index_of(pc.0)?;
        let whole = code.loop_around(here)?;
        let shorter = whole.rounds_through(here).into_iter();
        let round = shorter.min_by_key(|round| (round.steps.len(), round.steps.iter().max().copied())).unwrap_or(whole);
        let mut indices = Vec::from_iter(round.steps.iter().copied());
        indices.sort_unstable();
        let body = || indices.iter().map(|&index| (&lines[index], &code.steps[index]));
        body().all(|(line, step)| stays_in_sight(line, step)).then_some(())?;

        let mut stays_while = Vec::new();
        for &index in indices.iter().rev() {
            let Some(Control::Branch(when)) = code.steps[index].control() else { continue };
            let (flag, is_taken_when) = match when {
                BranchIf::Always => continue,
                BranchIf::Never => return None,
                BranchIf::Scc(value) => (Flag::Scc, value),
                BranchIf::VccZero(value) => (Flag::VccZero, value),
                BranchIf::ExecZero(value) => (Flag::ExecZero, value),
            };
            let stays_if_taken = code.steps[index].jumps_to.is_some_and(|target| round.contains(target));
            if stays_if_taken != round.contains(index + 1) {
                stays_while.push((flag, is_taken_when == stays_if_taken));
            }
        }
        let found = Loop { start: lines[indices[0]].address, instructions: indices.len(), polls: None, stays_while };
        let is_idle =
            |step: &Step| step.is_idle() || matches!(step.control(), Some(Control::Sleep | Control::Branch(_)));
        if found.stays_while.is_empty() || body().all(|(_, step)| is_idle(step)) {
            return Some(found);
        }

        let stores = |step: &Step| step.memory().map(|memory| memory.action == Action::Store);
        let is_known =
            |step: &Step| step.instruction.is_some() && step.op != Op::Unsupported && !step.effects.is_relative;
        let repeats_itself = if body().all(|(_, step)| is_known(step)) {
            if found.stays_while.iter().flat_map(|(flag, _)| flag.registers()).all(|register| round.keeps(register)) {
                return Some(found);
            }
            !body().any(|(_, step)| has_effect(step)) && !round.carries_values()
        } else {
            // Without effects to go by, a sleep shows that the author meant the loop to wait.
            let sleeps = body().any(|(_, step)| step.control() == Some(Control::Sleep));
            sleeps && !body().any(|(_, step)| stores(step) == Some(true))
        };
        let (load, _) = body().find(|(_, step)| stores(step) == Some(false)).filter(|_| repeats_itself)?;
        Some(Loop { polls: Some(load.text.clone()?), ..found })
    }

    /// Whether this wave, which is somewhere in the loop, is known to stay.
    pub(crate) fn holds(&self, wave: &Wave) -> bool {
        let registers = &wave.registers;
        let value = |flag| match flag {
            Flag::Scc => registers.scc(),
            Flag::VccZero => registers.is_vcc_zero().or(wave.vcc().map(|vcc| vcc.is_empty())),
            Flag::ExecZero => wave.exec.map(|exec| exec.is_empty()),
        };
        self.polls.is_some() || self.stays_while.iter().all(|&(flag, wanted)| value(flag) == Some(wanted))
    }

    /// Why a wave stays, to follow "the loop".
    pub fn reason(&self) -> String {
        let describe = |&(flag, value): &(Flag, bool)| match (flag, value) {
            (Flag::Scc, value) => format!("SCC is {}", u8::from(value)),
            (Flag::VccZero, is_zero) => format!("VCC is {}zero", if is_zero { "" } else { "not " }),
            (Flag::ExecZero, is_zero) => format!("EXEC is {}zero", if is_zero { "" } else { "not " }),
        };
        match (&self.polls, self.stays_while.iter().map(describe).collect::<Vec<_>>()) {
            (Some(load), _) => format!("repeats `{load}` until the value changes"),
            (None, conditions) if conditions.is_empty() => "has no way out".into(),
            (None, conditions) => format!("goes on while {}, and nothing in it changes that", conditions.join(" and ")),
        }
    }
}
