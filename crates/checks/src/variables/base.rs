//! Follows an access's address back through its function, to the place in the code object that it starts from.
//!
//! Code reaches a variable from its own PC, directly or through the global offset table, and then adds an index. The
//! search follows moves and additions along every path. Anything else, or two different answers, gives none.

use std::collections::{HashMap, HashSet};

use wavetrap_isa::op::{Action, BranchIf, Control, Effects, Func, Logic, Op, Register, Routing, ScalarFunc};
use wavetrap_isa::{Instruction, Operand, Sreg};

use crate::code::{Code, branch_target};
use crate::{Context, registers};

/// In bytes.
const LONGEST_FUNCTION: u64 = 1 << 15;
/// In instructions, for one search.
const MOST_STEPS: u32 = 1 << 14;
const DEEPEST_SUM: usize = 16;

/// What the low word of an address may be.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    /// This address, plus some index.
    From(u64),
    /// It depends on itself, as a pointer that a loop advances.
    Circular,
    Other,
}

struct Search {
    code: Code,
    instructions: Vec<(u64, Instruction, Op)>,
    /// By target, the numbers of the branches that go there.
    branches: HashMap<u64, Vec<usize>>,
    /// The instructions whose results are being worked out.
    open: Vec<usize>,
    steps: u32,
}

pub fn of(context: &Context, pc: u64) -> Option<u64> {
    // GCC reaches many variables from one anchor.
    let code = Code::around(context, pc).filter(|_| !context.is_from_gcc)?;
    let function =
        code.program.code.symbol_at(pc - code.program.base).filter(|found| found.size <= LONGEST_FUNCTION)?;
    let start = code.program.base + function.address;
    let instructions: Vec<_> = code.starting_at(start).take_while(|&(pc, ..)| pc < start + function.size).collect();
    let mut branches: HashMap<u64, Vec<usize>> = HashMap::new();
    for (number, (pc, instruction, op)) in instructions.iter().enumerate() {
        if matches!(op, Op::Control(Control::Branch(_))) {
            branches.entry(branch_target(*pc, instruction)).or_default().push(number);
        }
    }
    let access = instructions.iter().position(|&(at, ..)| at == pc)?;
    let addressing = instructions[access].1.addressing;
    let pointer = if addressing.base == Operand::None { addressing.vector } else { addressing.base };
    match (Search { code, instructions, branches, open: Vec::new(), steps: 0 }).value(access, pointer) {
        Value::From(address) => Some(address),
        _ => None,
    }
}

impl Search {
    fn predecessors(&self, number: usize) -> impl Iterator<Item = usize> {
        use Control::*;
        let falls = |&before: &usize| {
            !matches!(self.instructions[before].2, Op::Control(Branch(BranchIf::Always) | End | Jump))
        };
        let branches = self.branches.get(&self.instructions[number].0).into_iter().flatten().copied();
        number.checked_sub(1).filter(falls).into_iter().chain(branches)
    }

    /// Of `operand`, just before an instruction.
    fn value(&mut self, number: usize, operand: Operand) -> Value {
        let Some(register) = registers::of_operand(operand) else { return Value::Other };
        let (mut open, mut seen): (Vec<_>, _) = (self.predecessors(number).collect(), HashSet::new());
        let mut value = if open.is_empty() { Value::Other } else { Value::Circular };
        while let Some(number) = open.pop() {
            if !seen.insert(number) {
                continue;
            }
            self.steps += 1;
            let (_, instruction, op) = &self.instructions[number];
            let writes = Effects::of(instruction, op).writes;
            // Lanes that come back may hold what an earlier instruction gave them.
            let widens = writes.iter().any(|usage| usage.first == Register::Scalar(Sreg::EXEC)) && !narrows(op);
            if self.steps > MOST_STEPS || *op == Op::Control(Control::Call) || widens && registers::is_vector(register)
            {
                return Value::Other;
            } else if writes.iter().any(|usage| registers::numbers(usage).contains(&register)) {
                let is_low_word = registers::of_operand(instruction.dst) == Some(register);
                value = match (value, if is_low_word { self.result(number) } else { Value::Other }) {
                    (_, Value::Other) => return Value::Other,
                    (Value::Circular, known) | (known, Value::Circular) => known,
                    (first, second) if first == second => first,
                    _ => return Value::Other,
                };
            } else if self.predecessors(number).next().is_none() {
                return Value::Other;
            } else {
                open.extend(self.predecessors(number));
            }
        }
        value
    }

    fn result(&mut self, number: usize) -> Value {
        let (_, instruction, op) = self.instructions[number];
        if self.open.contains(&number) {
            return Value::Circular;
        } else if self.open.len() == DEEPEST_SUM {
            return Value::Other;
        } else if let Some(address) = self.relative_address(number) {
            return Value::From(address);
        }
        let [first, second, third] = [0, 1, 2].map(|index| instruction.src[index]);
        let terms = match op {
            Op::Scalar(op) if op.func == ScalarFunc::Move => [op.sources[0], Operand::None],
            Op::Scalar(op) if matches!(op.func, ScalarFunc::Add | ScalarFunc::AddNoCarry) => op.sources,
            Op::Alu(alu) | Op::Dual(alu, _) if instruction.modifiers.dpp.is_none() => match alu.func {
                Func::Move => [first, Operand::None],
                Func::Add | Func::AddCarry => [first, second],
                Func::ShiftLeftAdd if second == Operand::Int(0) => [first, third],
                Func::ShiftLeftAdd | Func::Mad => [third, Operand::None],
                _ => return Value::Other,
            },
            Op::Memory(_) => return self.table_entry(number).map_or(Value::Other, Value::From),
            _ => return Value::Other,
        };
        self.open.push(number);
        let values = terms.map(|term| self.value(number, term));
        self.open.pop();
        match values {
            [Value::Other, value] | [value, Value::Other] => value,
            [Value::From(address), Value::Circular] | [Value::Circular, Value::From(address)] => Value::From(address),
            _ => Value::Other,
        }
    }

    /// If this instruction adds a constant to the PC that was just read.
    fn relative_address(&self, number: usize) -> Option<u64> {
        let Op::Scalar(op) = self.instructions[number].2 else { return None };
        let (ScalarFunc::Add, [base, Operand::Literal(offset)]) = (op.func, op.sources) else { return None };
        let (pc, read, _) =
            self.instructions[..number].iter().rev().take(3).find(|(.., op)| *op == Op::Control(Control::GetPc))?;
        let is_same = registers::of_operand(read.dst) == registers::of_operand(base);
        is_same.then(|| (pc + u64::from(read.size)).wrapping_add_signed((offset as i32).into()))
    }

    /// If this instruction loads an address from the global offset table.
    fn table_entry(&mut self, number: usize) -> Option<u64> {
        let (_, instruction, op @ Op::Memory(memory)) = self.instructions[number] else { return None };
        let (addressing, is_scalar) =
            (instruction.addressing, Effects::of(&instruction, &op).routing == Routing::Scalar);
        if !is_scalar || memory.action != Action::Load || memory.bytes != 8 || addressing.offset != 0 {
            return None;
        }
        self.open.push(number);
        let entry = self.value(number, addressing.base);
        self.open.pop();
        let (Value::From(entry), program, mut bytes) = (entry, &self.code.program, [0; 8]) else { return None };
        program.code.section_at(entry.wrapping_sub(program.base)).filter(|section| section.name == ".got")?;
        program.image.read(entry, &mut bytes).map(|()| u64::from_le_bytes(bytes))
    }
}

/// Whether an instruction that writes EXEC can only take lanes away.
fn narrows(op: &Op) -> bool {
    matches!(op, Op::Alu(alu) if alu.writes_exec)
        || matches!(op, Op::Scalar(op) if op.func == ScalarFunc::SaveExec(Logic::And))
}
