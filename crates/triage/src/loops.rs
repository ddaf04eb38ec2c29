//! Whether a wave is in a loop that it cannot leave, from the code round its PC and its registers.
//!
//! A loop is called endless only on proof: it has no way out, or each way out tests something that the loop does not
//! change. A loop that carries nothing from one round to the next and loads from memory is polling, and only another
//! agent can end it. A loop that counts is neither, however long it runs.

use std::collections::HashSet;

use wavetrap_isa::Sreg;
use wavetrap_isa::op::{Action, Atomic, Control, DataFlow, Effects, Op, Register};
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

struct Branch {
    target: Address,
    /// Taken when this flag has this value.
    condition: Option<(Flag, bool)>,
}

/// From the text, since debuggers' listings have no machine code.
fn branch(line: &CodeLine) -> Option<Branch> {
    let condition = match line.mnemonic() {
        "s_branch" => None,
        "s_cbranch_scc0" => Some((Flag::Scc, false)),
        "s_cbranch_scc1" => Some((Flag::Scc, true)),
        "s_cbranch_vccz" => Some((Flag::VccZero, true)),
        "s_cbranch_vccnz" => Some((Flag::VccZero, false)),
        "s_cbranch_execz" => Some((Flag::ExecZero, true)),
        "s_cbranch_execnz" => Some((Flag::ExecZero, false)),
        _ => return None,
    };
    let listed = || line.text.as_deref()?.split_whitespace().nth(1)?.parse::<i32>().ok();
    let words = line.words.first().map(|&word| word as i16).or(listed().map(|words| words as i16))?;
    Some(Branch { target: line.address.plus((4 + 4 * i64::from(words)) as u64), condition })
}

impl Loop {
    /// The innermost loop round `pc`, if it is endless or polling.
    pub(crate) fn find(lines: &[CodeLine], pc: Address) -> Option<Loop> {
        let back = |(index, line): (usize, &CodeLine)| {
            Some((index, branch(line).filter(|b| line.address >= pc && b.target <= pc)?))
        };
        let (last, closing) = lines.iter().enumerate().find_map(back)?;
        let body = &lines[lines.iter().position(|line| line.address == closing.target)?..=last];
        let mut stays_while = Vec::from_iter(closing.condition);
        for line in &body[..body.len() - 1] {
            let leaves = ["s_endpgm", "s_setpc", "s_swappc", "s_call", "s_trap", "s_sethalt", "s_rfe"];
            match branch(line) {
                Some(inner) if (closing.target..=lines[last].address).contains(&inner.target) => {}
                Some(exit) => stays_while.push(exit.condition.map(|(flag, taken)| (flag, !taken))?),
                None if line.text.is_none() || line.mnemonic().starts_with("s_cbranch") => return None,
                None if leaves.iter().any(|start| line.mnemonic().starts_with(start)) => return None,
                None => {}
            }
        }
        let found = Loop { start: closing.target, instructions: body.len(), polls: None, stays_while };
        let is_idle = |line: &CodeLine| matches!(line.mnemonic(), "s_nop" | "s_sleep") || branch(line).is_some();
        if found.stays_while.is_empty() || body.iter().all(is_idle) {
            return Some(found);
        }
        let load = body.iter().find(|line| {
            ["load", "read", "atomic"].iter().any(|word| line.mnemonic().contains(word))
                && !line.mnemonic().starts_with("v_")
        });
        let polling = || Some(Loop { polls: Some(load?.text.clone()?), ..found.clone() });
        let Some(flow) = Flow::of(body) else {
            // Without effects to go by, a sleep shows that the author meant the loop to wait.
            let has = |word| body.iter().any(|line| line.mnemonic().contains(word));
            return polling().filter(|_| has("s_sleep") && !has("store"));
        };
        if found.stays_while.iter().all(|&(flag, _)| !flow.changes(flag)) {
            Some(found)
        } else {
            polling().filter(|_| flow.repeats_itself)
        }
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

struct Flow {
    /// Registers that can hold different values from one look to the next.
    varying: HashSet<Register>,
    /// Each round does what the last did, unless memory has changed.
    repeats_itself: bool,
}

impl Flow {
    /// `None` unless the effects of every instruction are known.
    fn of(body: &[CodeLine]) -> Option<Flow> {
        let (mut written, mut inputs, mut computed) = (HashSet::new(), HashSet::new(), HashSet::new());
        let (mut has_effect, mut steps) = (false, Vec::new());
        for line in body {
            let instruction = line.instruction.as_ref()?;
            let op = Op::of(instruction);
            let effects = Effects::of(instruction, &op);
            if op == Op::Unsupported || effects.is_relative {
                return None;
            }
            has_effect |= match op {
                Op::Memory(memory) => !matches!(
                    memory.action,
                    Action::Load | Action::Atomic(Atomic::Swap | Atomic::CompareSwap { .. }, _)
                ),
                Op::Control(control) => matches!(
                    control,
                    Control::ReadClock { .. } | Control::GetHardwareRegister | Control::MessageWithReply
                ),
                _ => false,
            };
            inputs
                .extend(effects.reads.iter().flat_map(|read| read.registers()).filter(|read| !written.contains(read)));
            let writes = || effects.writes.iter().flat_map(|write| write.registers());
            written.extend(writes());
            // The mask of lanes that have left only ever grows, which is no progress for those that stay.
            if !["s_or_", "s_orn2_", "s_and_", "s_andn2_"].iter().any(|start| instruction.mnemonic.starts_with(start)) {
                computed.extend(writes());
            }
            steps.push((matches!(op, Op::Scalar(_) | Op::Alu(_)), effects));
        }
        // A register is steady if all that the loop does is to compute it, once, from registers that it leaves alone.
        let (mut varying, mut seen) = (HashSet::new(), HashSet::new());
        for (is_pure, effects) in &steps {
            let is_steady = *is_pure
                && effects
                    .reads
                    .iter()
                    .flat_map(|read| read.registers())
                    .all(|read| !written.contains(&read) || is_copy_to_itself(effects));
            let writes = effects.writes.iter().flat_map(|write| write.registers());
            varying.extend(writes.filter(|&write| !seen.insert(write) || !is_steady));
        }
        Some(Flow { varying, repeats_itself: !has_effect && inputs.is_disjoint(&computed) })
    }

    fn changes(&self, flag: Flag) -> bool {
        let pair = |Sreg(first)| {
            [first, first + 1].iter().any(|&number| self.varying.contains(&Register::Scalar(Sreg(number))))
        };
        match flag {
            Flag::Scc => self.varying.contains(&Register::Scc),
            Flag::VccZero => pair(Sreg::VCC),
            Flag::ExecZero => pair(Sreg::EXEC),
        }
    }
}

/// LLVM writes VCC to itself before a branch, to bring VCCZ up to date.
fn is_copy_to_itself(effects: &Effects) -> bool {
    let (reads, writes) = (&effects.reads[..], &effects.writes[..]);
    effects.flow == DataFlow::Copies && matches!((reads, writes), ([read], [write]) if read.first == write.first)
}
