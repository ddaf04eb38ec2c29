//! The few operations to which evaluation comes down. Each has two modes.
//!
//! As a rule it computes at once, for one lane. While a scope makes a [`ConditionPlan`], whatever depends on the wave
//! is noted as a step instead, and the value names that step's row. So a plan means what `print` means: the same code
//! resolves the names and picks the types. Any other look at the wave becomes a step that gives up.

use std::cell::RefCell;
use std::sync::Arc;

use wavetrap_isa::op::Register;
use wavetrap_machine::FRAME_REGISTERS;

use super::Scope;
use super::operators::{Function, Operator};
use super::plan::{Block, ConditionPlan, Operation, Row};
use crate::error::{Result, fail};
use crate::inferior::Coordinate;
use crate::space::Space;
use crate::symbols::{Format, Kind, LaneState, Number, Piece, Source, Type, Value, Word};

/// The format of a row's bits as they are.
const RAW: Format = Format::Unsigned(8);
/// Of an argument that stands in for a variable. Each word of it is loaded at each test.
const MOST_COPIED_BYTES: u64 = 512;

/// A plan in the making.
#[derive(Default)]
pub(super) struct Draft {
    steps: Vec<(usize, Operation)>,
    rows: Vec<Row>,
    /// By row: the bytes beyond which it holds zeros.
    widths: Vec<u64>,
}

impl Draft {
    fn constant(&mut self, bits: u64) -> usize {
        self.rows.push(Row::of(bits));
        self.widths.push(8 - u64::from(bits.leading_zeros()) / 8);
        self.rows.len() - 1
    }

    fn step(&mut self, operation: Operation, width: u64) -> usize {
        let row = self.constant(0);
        self.widths[row] = width;
        self.steps.push((row, operation));
        row
    }

    fn row(&mut self, word: Word) -> usize {
        match word {
            Word::Known(bits) => self.constant(bits),
            Word::Row(row) => row,
        }
    }

    /// With a constant, for which 0 changes nothing.
    fn adjusted(&mut self, row: usize, operator: Operator, amount: u64) -> usize {
        if amount == 0 {
            return row;
        }
        let amount = self.constant(amount);
        self.step(Operation::Operator(operator, [row, amount], [RAW; 2]), 8)
    }

    fn bytes(&mut self, row: usize, first: u64, count: u64) -> usize {
        let row = self.adjusted(row, Operator::ShiftRight, 8 * first);
        if self.widths[row] <= count {
            return row;
        }
        let mask = self.constant((1 << (8 * count)) - 1);
        self.step(Operation::Operator(Operator::And, [row, mask], [RAW; 2]), count)
    }

    fn load(&mut self, space: Space, address: usize, bytes: u64) -> usize {
        self.step(Operation::Load { space, address, bytes: bytes as u8 }, bytes)
    }

    fn piece(&mut self, &Piece { size, ref source }: &Piece) -> Option<usize> {
        Some(match *source {
            Source::Bytes(ref bytes) => self.constant(bytes.iter().rev().fold(0, |all, &it| all << 8 | u64::from(it))),
            Source::Memory(space, address) => {
                let address = self.constant(address);
                self.load(space, address, size)
            }
            Source::Behind { space, row, offset } => {
                let address = self.adjusted(row, Operator::Add, offset);
                self.load(space, address, size)
            }
            Source::Register { register, byte, lane } => {
                let row = self.step(Operation::Register(register, lane), 4);
                self.bytes(row, byte, size)
            }
            Source::Row { row, byte } => self.bytes(row, byte, size),
            Source::Missing => return None,
        })
    }

    /// The row that has the value's bits.
    fn value(&mut self, value: &Value) -> Result<usize> {
        let mut whole = None;
        let mut done = 0;
        for piece in value.pieces.iter().filter(|piece| piece.size > 0) {
            let row = (piece.size <= 8 - done).then(|| self.piece(piece)).flatten();
            let Some(row) = row else { return self.give_up() };
            let row = self.adjusted(row, Operator::ShiftLeft, 8 * done);
            done += piece.size;
            whole =
                Some(whole.map_or(row, |low| self.step(Operation::Operator(Operator::Or, [low, row], [RAW; 2]), done)));
        }
        whole.map_or_else(|| self.give_up(), Ok)
    }

    /// As [`Scope::frozen`].
    pub fn copy(&mut self, value: &Value) -> Result<Value> {
        if value.ty.size > MOST_COPIED_BYTES {
            return self.give_up();
        }
        let piece = |offset: u64| {
            let size = (value.ty.size - offset).min(8);
            let row = self.value(&value.part(offset, Type::integer(size, false)))?;
            Ok(Piece { size, source: Source::Row { row, byte: 0 } })
        };
        Ok(Value { ty: value.ty.clone(), pieces: (0..value.ty.size).step_by(8).map(piece).collect::<Result<_>>()? })
    }

    fn result(&mut self, operation: Operation, ty: Arc<Type>) -> Result<Value> {
        if !(1..=8).contains(&ty.size) {
            return self.give_up();
        }
        let row = self.step(operation, ty.size);
        Ok(Value::new(ty, Source::Row { row, byte: 0 }))
    }

    /// The step stays even if the caller makes do without the result.
    pub fn give_up<T>(&mut self) -> Result<T> {
        self.step(Operation::GiveUp, 0);
        fail!("This cannot be planned.")
    }
}

fn format_of(ty: &Type) -> Result<Format> {
    Ok(Format::of(ty).ok_or_else(|| format!("A value of type `{}' is no number.", ty.name))?)
}

/// Whether the conversion leaves a row as it is.
fn keeps_bits(from: Format, to: Format) -> bool {
    match (from, to) {
        (Format::Unsigned(from), Format::Signed(to) | Format::Unsigned(to)) => from <= to,
        (Format::Signed(from), Format::Signed(to) | Format::Unsigned(to)) => from == to,
        _ => from == to && from != Format::Bool,
    }
}

impl Scope<'_> {
    /// A test for every wave of this dispatch that comes to this address, as long as the memo stays the same.
    pub fn plan(mut self, condition: &str) -> ConditionPlan {
        let condition = self.parse(condition);
        self.draft = Some(RefCell::default());
        let draft = self.draft.as_ref().expect("it was just set");
        let (block, _) = self.block(draft, || self.as_test(self.evaluate(&condition?)?));
        ConditionPlan::new(block, draft.take().rows)
    }

    /// The draft, if one of these values has to wait for the plan to run.
    pub(super) fn deferring(&self, values: &[&Value]) -> Option<&RefCell<Draft>> {
        let is_fixed = |piece: &Piece| matches!(piece.source, Source::Bytes(_) | Source::Missing);
        self.draft.as_ref().filter(|_| !values.iter().flat_map(|value| &value.pieces).all(is_fixed))
    }

    /// For code that is about to look at the wave in a way that a plan cannot. Fails if one is being made.
    pub(super) fn unplanned(&self) -> Result {
        self.draft.as_ref().map_or(Ok(()), |draft| draft.borrow_mut().give_up())
    }

    /// The steps that `evaluate` notes, and the type of its result unless it failed.
    fn block(&self, draft: &RefCell<Draft>, evaluate: impl FnOnce() -> Result<Value>) -> (Block, Option<Arc<Type>>) {
        let outer = std::mem::take(&mut draft.borrow_mut().steps);
        let value = evaluate();
        let draft = &mut *draft.borrow_mut();
        let found = value.and_then(|value| Ok((draft.value(&value)?, Some(value.ty))));
        let (result, ty) = found.unwrap_or_else(|_| (draft.step(Operation::GiveUp, 0), None));
        (Block { steps: std::mem::replace(&mut draft.steps, outer), result }, ty)
    }

    /// An integer that is zero where the value is false.
    fn as_test(&self, value: Value) -> Result<Value> {
        if matches!(value.ty.kind, Kind::Integer { .. }) { Ok(value) } else { self.test(Function::IsTrue, value) }
    }

    /// Evaluates only the arm that the condition picks, which is the first if it holds.
    pub(super) fn choose(&self, condition: Value, arms: [&dyn Fn() -> Result<Value>; 2]) -> Result<Value> {
        let Some(draft) = self.deferring(&[&condition]) else {
            return arms[usize::from(!self.is_true(&condition)?)]();
        };
        let condition = self.as_test(condition)?;
        let condition = draft.borrow_mut().value(&condition)?;
        let [(first, first_type), (second, second_type)] = arms.map(|arm| self.block(draft, arm));
        let draft = &mut *draft.borrow_mut();
        // The result has the type of the arm that was picked, and a row has only one.
        let layout = |ty: &Type| Format::of(ty).filter(|_| !matches!(ty.kind, Kind::Pointer { .. } | Kind::Code));
        let ty = match (first_type, second_type) {
            (Some(a), Some(b)) if (layout(&a), a.size) != (layout(&b), b.size) => None,
            (a, b) => a.or(b).filter(|ty| layout(ty).is_some()),
        };
        let Some(ty) = ty else { return draft.give_up() };
        draft.result(Operation::Choice(condition, [first, second].into()), ty)
    }

    /// The result has type `ty`: that of a test is `int`, and that of arithmetic is the operand's.
    pub(super) fn function_of(&self, function: Function, value: Value, ty: Arc<Type>) -> Result<Value> {
        let value = self.decayed(value);
        let Some(draft) = self.deferring(&[&value]) else {
            let result = function.apply(self.number(&value)?);
            return Ok(result.ok_or("Integer-only operation ~ on a floating-point value.")?.to_value(ty));
        };
        let from = format_of(&value.ty)?;
        let to = format_of(&ty)?;
        let draft = &mut *draft.borrow_mut();
        let operand = draft.value(&value)?;
        if function == Function::Convert && keeps_bits(from, to) && ty.size <= 8 {
            return Ok(Value::new(ty, Source::Row { row: operand, byte: 0 }));
        }
        draft.result(Operation::Function { function, operand, from, to }, ty)
    }

    pub(super) fn test(&self, function: Function, value: Value) -> Result<Value> {
        self.function_of(function, value, Type::integer(4, true))
    }

    pub(super) fn number_as(&self, value: Value, ty: Arc<Type>) -> Result<Value> {
        self.function_of(Function::Convert, value, ty)
    }

    /// The operands have the same type, but for a shift's count.
    pub(super) fn operate(&self, operator: Operator, left: &Value, right: &Value) -> Result<Value> {
        let ty = if operator.is_comparison() { Type::integer(4, true) } else { left.ty.clone() };
        let Some(draft) = self.deferring(&[left, right]) else {
            let a = self.number(left)?;
            let b = self.number(right)?;
            return match (operator.apply(a, b), a, b) {
                (Some(result), ..) => Ok(result.to_value(ty)),
                (None, Number::Integer(_), Number::Integer(_)) => fail!("Division by zero"),
                _ => fail!("Integer-only operation {} on a floating-point value.", operator.symbol()),
            };
        };
        let formats = [format_of(&left.ty)?, format_of(&right.ty)?];
        let draft = &mut *draft.borrow_mut();
        let operands = [draft.value(left)?, draft.value(right)?];
        draft.result(Operation::Operator(operator, operands, formats), ty)
    }

    /// A number as an address.
    pub(super) fn word(&self, value: Value) -> Result<Word> {
        let value = self.number_as(value, Type::integer(8, false))?;
        Ok(match self.deferring(&[&value]) {
            Some(draft) => Word::Row(draft.borrow_mut().value(&value)?),
            None => Word::Known(self.bits(&value)? as u64),
        })
    }

    /// Where a value is, if in memory, as a pointer to `ty`.
    pub(super) fn pointer_to(&self, value: &Value, ty: Arc<Type>) -> Option<Value> {
        if let [Piece { source: Source::Behind { space, row, offset }, .. }] = value.pieces[..] {
            let row = self.draft.as_ref()?.borrow_mut().adjusted(row, Operator::Add, offset);
            return Some(Value::new(Type::pointer(ty, space), Source::Row { row, byte: 0 }));
        }
        let (space, address) = value.address()?;
        Some(Value::of_bits(Type::pointer(ty, space), address.into()))
    }

    /// Where the lane is in its dispatch, as an integer of this size and sign.
    pub(super) fn coordinate(&self, coordinate: Coordinate, size: u64, is_signed: bool) -> Option<Value> {
        let ty = Type::integer(size, is_signed);
        let Some(draft) = &self.draft else {
            return Some(Value::of_bits(ty, self.thread.as_ref()?.seat().coordinate(coordinate, self.lane).into()));
        };
        let width = if coordinate == Coordinate::Thread { 8 } else { 4 };
        let row = draft.borrow_mut().step(Operation::Coordinate(coordinate), width);
        Some(Value::new(ty, Source::Row { row, byte: 0 }))
    }

    /// Of a vector register, the lane in focus.
    pub(super) fn own_lane(&self, lanes: &Value, element: Arc<Type>) -> Value {
        match (&self.draft, lanes.pieces.first().map(|piece| &piece.source)) {
            (Some(_), Some(&Source::Register { register, lane: Some(0), .. })) => {
                Value::new(element, Source::Register { register, byte: 0, lane: None })
            }
            _ if self.unplanned().is_err() => Value::new(element, Source::Missing),
            _ => lanes.part(self.lane as u64 * 4, element),
        }
    }

    /// In a caller, only its frame registers are known: the callee may have used any other.
    fn known_register(&self, register: Register) -> Option<u32> {
        let Some(caller) = self.frame().filter(|frame| frame.is_caller) else {
            return self.inferior.register(self.thread.as_ref()?.number, register, self.lane);
        };
        Some(caller.registers?[FRAME_REGISTERS.iter().position(|&own| Register::Scalar(own) == register)?])
    }
}

impl LaneState for Scope<'_> {
    fn lanes(&self) -> usize {
        self.thread.as_ref().map_or(64, |thread| thread.lanes)
    }

    fn has_register(&self, register: Register) -> bool {
        self.known_register(register).is_some()
    }

    fn register(&self, register: Register) -> Option<Word> {
        let word = self.known_register(register)?;
        let planned =
            |draft: &RefCell<Draft>| Word::Row(draft.borrow_mut().step(Operation::Register(register, None), 4));
        Some(self.draft.as_ref().map_or(Word::Known(word.into()), planned))
    }

    fn load(&self, space: Space, address: Word, bytes: u8) -> Option<Word> {
        self.word(Value::new(Type::integer(bytes.into(), false), Source::at(space, address))).ok()
    }

    fn map(&self, step: fn(u64) -> u64, word: Word) -> Option<Word> {
        Some(match word {
            Word::Known(word) => Word::Known(step(word)),
            Word::Row(row) => Word::Row(self.draft.as_ref()?.borrow_mut().step(Operation::UnaryLocation(step, row), 8)),
        })
    }

    fn combine(&self, step: fn(u64, u64) -> Option<u64>, a: Word, b: Word) -> Option<Word> {
        if let (Word::Known(a), Word::Known(b)) = (a, b) {
            return step(a, b).map(Word::Known);
        }
        let draft = &mut *self.draft.as_ref()?.borrow_mut();
        let operands = [draft.row(a), draft.row(b)];
        Some(Word::Row(draft.step(Operation::Location(step, operands), 8)))
    }

    fn kernel(&self) -> Option<u64> {
        self.inferior.kernel_of(self.thread.as_ref()?)
    }

    fn lds_bytes(&self) -> Option<u32> {
        self.launch()?.record.lds_bytes
    }
}
