//! Follows an access's address back through its function, to the place in the code object that it starts from.
//!
//! Code reaches a variable from its own PC, directly or through the global offset table, and then adds an index. The
//! search follows moves and additions along every path. Anything else, or two different answers, gives none.

use wavetrap_code::CodeObject;
use wavetrap_isa::Operand;
use wavetrap_isa::op::{Action, Func, Op, ScalarFunc};

use crate::function::Function;

/// How many operands are looked up for one access.
const MOST_OPERANDS: u32 = 64;

/// What an address starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    At(u64),
    /// What the loader has put into this entry of the global offset table.
    InTable(u64),
}

/// What the low word of an address may be.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    /// This base, plus some index.
    From(Base),
    /// It depends on itself, as a pointer that a loop advances.
    Circular,
    Other,
}

struct Search<'a> {
    code: &'a CodeObject,
    function: &'a Function,
    /// The steps whose results are being worked out.
    open: Vec<usize>,
    operands: u32,
}

impl Function {
    pub fn base_of(&self, code: &CodeObject, access: usize) -> Option<Base> {
        let addressing = self.steps[access].instruction?.addressing;
        let pointer = if addressing.base == Operand::None { addressing.vector } else { addressing.base };
        let mut search = Search { code, function: self, open: Vec::new(), operands: 0 };
        match search.value(access, pointer) {
            Value::From(base) if search.operands <= MOST_OPERANDS => Some(base),
            _ => None,
        }
    }
}

impl Search<'_> {
    /// Of `operand`, just before a step.
    fn value(&mut self, index: usize, operand: Operand) -> Value {
        self.operands += 1;
        if self.operands > MOST_OPERANDS {
            return Value::Other;
        }
        let Some(writers) = self.function.writers_of((index, operand)) else { return Value::Other };
        if writers.includes_entry || writers.lanes_rejoin && matches!(operand, Operand::Vector { .. }) {
            return Value::Other;
        }
        let mut value = Value::Circular;
        for writer in writers.steps {
            let instruction = self.function.steps[writer].instruction;
            let is_low_word = instruction.is_some_and(|instruction| instruction.dst.part(0) == operand.part(0));
            let written = if is_low_word { self.result(writer) } else { Value::Other };
            value = match (value, written) {
                (_, Value::Other) => return Value::Other,
                (Value::Circular, known) | (known, Value::Circular) => known,
                (first, second) if first == second => first,
                _ => return Value::Other,
            };
        }
        value
    }

    fn result(&mut self, index: usize) -> Value {
        if self.open.contains(&index) {
            return Value::Circular;
        } else if let Some(address) = self.function.far_address(index) {
            return Value::From(Base::At(address));
        }
        self.open.push(index);
        let value = match self.terms(index) {
            Some(terms) => sum(terms.map(|term| self.value(index, term))),
            None => self.table_entry(index).map_or(Value::Other, Value::From),
        };
        self.open.pop();
        value
    }

    /// If a step moves or adds: the operands of which one may be a pointer.
    fn terms(&self, index: usize) -> Option<[Operand; 2]> {
        let step = &self.function.steps[index];
        let instruction = step.instruction?;
        let [first, second, third, ..] = instruction.src;
        match step.op {
            Op::Scalar(op) if op.func == ScalarFunc::Move => Some([op.sources[0], Operand::None]),
            Op::Scalar(op) if matches!(op.func, ScalarFunc::Add | ScalarFunc::AddNoCarry) => Some(op.sources),
            Op::Alu(alu) | Op::Dual(alu, _) if instruction.modifiers.dpp.is_none() => match alu.func {
                Func::Move => Some([first, Operand::None]),
                Func::Add | Func::AddCarry => Some([first, second]),
                Func::ShiftLeftAdd if second == Operand::Int(0) => Some([first, third]),
                Func::ShiftLeftAdd | Func::Mad => Some([third, Operand::None]),
                _ => None,
            },
            _ => None,
        }
    }

    /// If a step loads an address from the global offset table.
    fn table_entry(&mut self, index: usize) -> Option<Base> {
        let step = &self.function.steps[index];
        let memory = step.memory()?;
        let addressing = step.instruction?.addressing;
        if !memory.is_scalar() || memory.action != Action::Load || memory.bytes != 8 || addressing.offset != 0 {
            return None;
        }
        let Value::From(Base::At(entry)) = self.value(index, addressing.base) else { return None };
        self.code.section_at(entry).filter(|section| section.name == ".got")?;
        Some(Base::InTable(entry))
    }
}

fn sum(terms: [Value; 2]) -> Value {
    match terms {
        [Value::Other, value] | [value, Value::Other] => value,
        [Value::From(base), Value::Circular] | [Value::Circular, Value::From(base)] => Value::From(base),
        _ => Value::Other,
    }
}
