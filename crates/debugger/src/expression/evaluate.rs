//! Evaluates an expression for one lane in one frame. It changes nothing: assignments are handed to the caller.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;

use wavetrap_emulator::FRAME_REGISTERS;
use wavetrap_isa::op::Register;

use super::{Expression, Number, Piece, Source, Value, parse, register_name};
use crate::inferior::{Inferior, Space, Thread};
use crate::symbols::{Frame, Kind, Machine, Member, Type, backtrace};
use crate::{Result, fail};

/// gdb's `max-value-size`, but for arrays as large as kernels have them.
const MOST_VALUE_BYTES: u64 = 16 << 20;

/// What the user has printed and named.
#[derive(Default)]
pub struct Memo {
    /// `None` for a value that went with its process.
    pub history: Vec<Option<Value>>,
    pub variables: BTreeMap<String, Value>,
}

/// Something that an evaluation read, and so a watchpoint must look after.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Touch {
    /// As [`Space::runs`] gives it.
    Memory(Space, u64, u64),
    Register(Register, usize),
}

pub struct Scope<'a> {
    pub inferior: &'a dyn Inferior,
    pub(super) memo: &'a Memo,
    pub thread: Option<Thread>,
    pub lane: usize,
    level: usize,
    frame: OnceCell<Option<Frame>>,
    pub touched: RefCell<Vec<Touch>>,
}

impl<'a> Scope<'a> {
    pub fn new(inferior: &'a dyn Inferior, memo: &'a Memo, thread: Option<u64>, lane: usize, level: usize) -> Self {
        let thread = thread.and_then(|number| inferior.thread(number));
        Scope { inferior, memo, thread, lane, level, frame: OnceCell::new(), touched: RefCell::default() }
    }

    pub fn frame(&self) -> Option<&Frame> {
        let find = || backtrace(self.inferior, self.thread.as_ref()?, self.level + 2).into_iter().nth(self.level);
        self.frame.get_or_init(find).as_ref()
    }

    pub fn parse(&self, text: &str) -> Result<Expression> {
        let modules = || self.inferior.modules().iter();
        let type_named = |name: &str| modules().find_map(|module| module.entries().type_named(name));
        parse(text, &|name| type_named(name).filter(|_| self.local(name).is_none()))
    }

    pub fn value_of(&self, text: &str) -> Result<Value> {
        self.evaluate(&self.parse(text)?)
    }

    pub fn evaluate(&self, expression: &Expression) -> Result<Value> {
        let is_true = |operand: &Expression| self.is_true(&self.evaluate(operand)?);
        let value = match expression {
            Expression::Constant(value) => value.clone(),
            Expression::Name(name) => self.named(name)?,
            Expression::AtEntry(name) => {
                self.kernel_argument(name).ok_or_else(|| format!("The kernel has no known argument \"{name}\"."))?
            }
            Expression::Dollar(name) => self.dollar(name)?,
            Expression::Unary(operator, operand) => self.unary(operator, self.evaluate(operand)?)?,
            Expression::Binary("&&", left, right) => Value::int(is_true(left)? && is_true(right)?),
            Expression::Binary("||", left, right) => Value::int(is_true(left)? || is_true(right)?),
            Expression::Binary("@", first, count) => {
                let (first, count) = (self.evaluate(first)?, self.number(&self.evaluate(count)?)?.integer());
                if first.address().is_none() || !(1..1 << 32).contains(&count) {
                    fail!("Only values in memory can be extended with '@', by a positive count.");
                }
                first.part(0, Type::array(first.ty.clone(), count as u64))
            }
            Expression::Binary(operator, left, right) => {
                self.binary(operator, self.evaluate(left)?, self.evaluate(right)?)?
            }
            Expression::Assign(..) => fail!("An assignment cannot stand here; did you mean `=='?"),
            Expression::Choice(parts) => self.evaluate(&parts[if is_true(&parts[0])? { 1 } else { 2 }])?,
            Expression::Index(whole, index) => self.element(self.operand(whole)?, self.evaluate(index)?)?,
            Expression::Member(whole, name) => {
                let whole = self.operand(whole)?;
                let is_pointer = matches!(whole.ty.kind, Kind::Pointer { .. });
                let whole = if is_pointer { self.dereference(whole)? } else { whole };
                self.member(&whole, name).ok_or_else(|| format!("There is no member named {name}."))?
            }
            Expression::Cast(ty, operand) => self.cast(self.evaluate(operand)?, ty.clone())?,
            Expression::InSpace(space, address) => {
                let pointer = Type::pointer(Type::new("void", 1, Kind::Void), *space);
                self.number(&self.evaluate(address)?)?.to_value(pointer)
            }
        };
        match value.ty.kind {
            Kind::Pointer { is_reference: true, .. } if !value.is_missing() => self.dereference(value),
            _ => Ok(value),
        }
    }

    /// A value that is about to be looked into.
    fn operand(&self, expression: &Expression) -> Result<Value> {
        let value = self.evaluate(expression)?;
        match expression {
            Expression::Name(name) if value.is_missing() && self.kernel_argument(name).is_some() => {
                fail!("value has been optimized out; {name}@entry is what the kernel was launched with")
            }
            _ => Ok(value),
        }
    }

    fn element(&self, whole: Value, index: Value) -> Result<Value> {
        match &whole.ty.kind {
            Kind::Array { element, count, .. } => {
                let index = self.number(&index)?.integer();
                if whole.address().is_none() && !(0..i128::from(*count)).contains(&index) {
                    fail!("no such vector element");
                }
                Ok(whole.part((index as u64).wrapping_mul(element.size), element.clone()))
            }
            Kind::Pointer { .. } => self.dereference(self.binary("+", whole, index)?),
            _ => fail!("cannot subscript something of type `{}'", whole.ty.name),
        }
    }

    pub(super) fn member(&self, whole: &Value, name: &str) -> Option<Value> {
        match &whole.ty.kind {
            Kind::Struct(members) => members.iter().find_map(|member| match &member.name {
                Some(own) => (own == name).then(|| self.field(whole, member)),
                None => self.member(&self.field(whole, member), name),
            }),
            Kind::Array { element, count, is_vector: true, .. } => {
                let numbered = name.strip_prefix('s').and_then(|digit| u64::from_str_radix(digit, 16).ok());
                let index = numbered.or(["x", "y", "z", "w"].iter().position(|own| *own == name).map(|at| at as u64));
                Some(whole.part(index.filter(|index| index < count)? * element.size, element.clone()))
            }
            _ => None,
        }
    }

    pub fn field(&self, whole: &Value, member: &Member) -> Value {
        let (offset, skipped) = (member.bit_offset / 8, member.bit_offset % 8);
        let Some(bits) = member.bits else { return whole.part(offset, member.ty.clone()) };
        let Ok(unit) = self.bits(&whole.part(offset, Type::integer((skipped + bits).div_ceil(8), false))) else {
            return Value::new(member.ty.clone(), Source::Missing);
        };
        let (top, is_signed) =
            (unit << (128 - skipped - bits), matches!(member.ty.kind, Kind::Integer { is_signed: true }));
        let number = if is_signed { top as i128 >> (128 - bits) } else { (top >> (128 - bits)) as i128 };
        Number::Integer(number).to_value(member.ty.clone())
    }

    /// Where a piece's bytes are.
    pub fn touches(&self, piece: &Piece) -> Vec<Touch> {
        match piece.source {
            Source::Memory(space, address) => {
                let runs = space.runs(address, piece.size.min(MOST_VALUE_BYTES), self.lane, self.lanes());
                runs.into_iter().map(|(space, address, bytes)| Touch::Memory(space, address, bytes)).collect()
            }
            Source::Register { register, lane, .. } => vec![Touch::Register(register, lane.unwrap_or(self.lane))],
            Source::Bytes(_) | Source::Missing => Vec::new(),
        }
    }

    pub fn bytes(&self, value: &Value) -> Result<Vec<u8>> {
        if value.ty.size > MOST_VALUE_BYTES {
            fail!("value requires {} bytes, which is more than {MOST_VALUE_BYTES}", value.ty.size);
        }
        let (mut all, thread) = (Vec::new(), self.thread.as_ref().map(|thread| thread.number));
        for piece in &value.pieces {
            let touches = self.touches(piece);
            match &piece.source {
                Source::Bytes(bytes) => all.extend(bytes),
                Source::Missing => fail!("value has been optimized out"),
                &Source::Register { register, byte, lane } => {
                    let word = thread.and_then(|it| self.inferior.register(it, register, lane.unwrap_or(self.lane)));
                    let word = word.ok_or_else(|| format!("${} is not available.", register_name(register)))?;
                    all.extend(word.to_le_bytes().iter().skip(byte as usize).take(piece.size as usize));
                }
                Source::Memory(shown_space, shown) => {
                    for &touch in &touches {
                        let Touch::Memory(space, address, bytes) = touch else { continue };
                        let start = all.len();
                        all.resize(start + bytes as usize, 0);
                        let read = self.inferior.read(thread, space, address, &mut all[start..]);
                        read.ok_or_else(|| format!("Cannot access memory at address {shown_space}{shown:#x}"))?;
                    }
                }
            }
            self.touched.borrow_mut().extend(touches);
        }
        Ok(all)
    }

    /// The first 16 bytes.
    pub fn bits(&self, value: &Value) -> Result<u128> {
        Ok(self.bytes(value)?.iter().take(16).rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte)))
    }

    /// A copy that keeps today's bytes. What cannot be read stays as it is.
    pub fn frozen(&self, value: &Value) -> Value {
        let freeze = |piece: &Piece| {
            let alone = Value { ty: Type::integer(piece.size, false), pieces: vec![piece.clone()] };
            Piece { size: piece.size, source: self.bytes(&alone).map_or(piece.source.clone(), Source::Bytes) }
        };
        Value { ty: value.ty.clone(), pieces: value.pieces.iter().map(freeze).collect() }
    }
}

impl Machine for Scope<'_> {
    fn lanes(&self) -> usize {
        self.thread.as_ref().map_or(64, |thread| thread.lanes)
    }

    /// In a caller, only its frame registers are known: the callee may have used any other.
    fn register(&self, register: Register) -> Option<u32> {
        let Some(caller) = self.frame().filter(|frame| frame.is_caller) else {
            return self.inferior.register(self.thread.as_ref()?.number, register, self.lane);
        };
        Some(caller.registers?[FRAME_REGISTERS.iter().position(|&own| Register::Scalar(own) == register)?])
    }

    fn load(&self, space: Space, address: u64, bytes: u8) -> Option<u64> {
        let value = Value::new(Type::integer(bytes.into(), false), Source::Memory(space, address));
        self.bits(&value).ok().map(|bits| bits as u64)
    }
}
