//! C expressions: parsing, evaluation for one lane in one frame, and printing as gdb does.
//!
//! A [`Scope`] does the evaluating. It changes nothing: assignments are handed to the caller. For a condition it
//! can also make a [`ConditionPlan`], which tests all lanes at once.

mod arguments;
mod arithmetic;
mod calls;
mod format;
mod names;
mod operators;
mod parse;
mod plan;
mod planning;
mod printf;
mod tokens;
mod vectors;

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use format::{PrintStyle, address_label};
pub use names::register_name;
use operators::Function;
pub use parse::Expression;
use parse::parse;
pub use plan::{ConditionPlan, Loader};
use planning::Draft;
pub use tokens::unescaped;
use vectors::swizzled;
use wavetrap_isa::op::Register;

use crate::error::{Result, fail};
use crate::inferior::{Inferior, Thread, backtrace};
use crate::space::{Addresses, Space};
use crate::symbols::{Entry, Frame, Kind, LaneState, Locator, Member, Number, Piece, Shape, Source, Type, Value};

/// gdb's `max-value-size`, but for arrays as large as kernels have them.
const MOST_VALUE_BYTES: u64 = 16 << 20;

/// What the user has printed and named.
#[derive(Default)]
pub struct Memo {
    /// `None` for a value that went with its process.
    pub history: Vec<Option<Value>>,
    pub variables: BTreeMap<String, Value>,
    pub style: PrintStyle,
    /// The arguments whose values at entry have stood in for them, which the user has yet to be told.
    pub stand_ins: RefCell<BTreeSet<String>>,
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
    memo: &'a Memo,
    pub thread: Option<Thread>,
    pub lane: usize,
    level: usize,
    frame: OnceCell<Option<Frame>>,
    pub touched: RefCell<Vec<Touch>>,
    /// While it makes a plan.
    draft: Option<RefCell<Draft>>,
}

impl<'a> Scope<'a> {
    pub fn new(inferior: &'a dyn Inferior, memo: &'a Memo, thread: Option<u64>, lane: usize, level: usize) -> Self {
        let thread = thread.and_then(|number| inferior.thread(number));
        Scope { inferior, memo, thread, lane, level, frame: OnceCell::new(), touched: RefCell::default(), draft: None }
    }

    pub fn frame(&self) -> Option<&Frame> {
        let find = || backtrace(self.inferior, self.thread.as_ref()?, self.level + 2).into_iter().nth(self.level);
        self.frame.get_or_init(find).as_ref()
    }

    fn function(&self) -> Option<&Entry> {
        self.frame()?.function()
    }

    fn is_fortran(&self) -> bool {
        let module = self.frame().and_then(|frame| frame.module.as_ref());
        module.zip(self.function()).is_some_and(|(module, function)| module.entries().is_fortran(function))
    }

    pub fn parse(&self, text: &str) -> Result<Expression> {
        let type_named = |name: &str| self.modules().find_map(|(it, function)| it.entries().type_named(name, function));
        parse(text, self.is_fortran(), &|name| type_named(name).filter(|_| self.local(name).is_none()))
    }

    pub fn value_of(&self, text: &str) -> Result<Value> {
        self.evaluate(&self.parse(text)?)
    }

    pub fn evaluate(&self, expression: &Expression) -> Result<Value> {
        let truth = |operand: &Expression| self.test(Function::IsTrue, self.evaluate(operand)?);
        let value = match expression {
            Expression::Constant(value) => value.clone(),
            Expression::Name(name) => self.named(name)?,
            Expression::AtEntry(name) => {
                self.kernel_argument(name).ok_or_else(|| format!("The kernel has no known argument \"{name}\"."))?
            }
            Expression::Dollar(name) => self.dollar(name)?,
            Expression::Unary(operator, operand) => self.unary(operator, self.evaluate(operand)?)?,
            Expression::Binary("&&", left, right) => {
                self.choose(self.evaluate(left)?, [&|| truth(right), &|| Ok(Value::int(0))])?
            }
            Expression::Binary("||", left, right) => {
                self.choose(self.evaluate(left)?, [&|| Ok(Value::int(1)), &|| truth(right)])?
            }
            Expression::Binary("@", first, count) => {
                let first = self.evaluate(first)?;
                let count = self.number(&self.evaluate(count)?)?.integer();
                if first.address().is_none() || !(1..1 << 32).contains(&count) {
                    fail!("Only values in memory can be extended with '@', by a positive count.");
                }
                first.part(0, Type::array(first.ty.clone(), count as u64))
            }
            Expression::Binary(operator, left, right) => {
                self.binary(operator, self.evaluate(left)?, self.evaluate(right)?)?
            }
            Expression::Assign { .. } => fail!("An assignment cannot stand here; did you mean `=='?"),
            Expression::Choice(parts) => {
                self.choose(self.evaluate(&parts[0])?, [&|| self.evaluate(&parts[1]), &|| self.evaluate(&parts[2])])?
            }
            Expression::Call(function, arguments) => self.call(function, arguments)?,
            Expression::Index(whole, index) => self.element(self.operand(whole)?, self.evaluate(index)?)?,
            Expression::Element(name, indices) => self.tensor_element(name, indices)?,
            Expression::Member(whole, name) => {
                self.member(&self.record(whole)?, name).ok_or_else(|| format!("There is no member named {name}."))?
            }
            Expression::Cast(ty, operand) => self.cast(self.evaluate(operand)?, ty.clone())?,
            Expression::InSpace(space, address) => {
                let pointer = Type::pointer(Type::new("void", 1, Kind::Void), *space);
                self.number_as(self.evaluate(address)?, pointer)?
            }
        };
        match value.ty.kind {
            Kind::Pointer { is_reference: true, .. } if !value.is_missing() => self.dereference(value),
            _ => Ok(value),
        }
    }

    /// What stands before `.` or `->`. As in gdb, either will do for both.
    fn record(&self, expression: &Expression) -> Result<Value> {
        let whole = self.operand(expression)?;
        if matches!(whole.ty.kind, Kind::Pointer { .. }) { self.dereference(whole) } else { Ok(whole) }
    }

    /// Works out the bounds of an array that has its own.
    fn with_bounds(&self, value: Value) -> Value {
        let Kind::Dynamic(entries, id) = &value.ty.kind else { return value };
        let module = self.inferior.modules().iter().find(|module| Arc::ptr_eq(module.entries(), entries));
        let array = module.filter(|_| self.unplanned().is_ok()).zip(value.address()).and_then(|(module, object)| {
            let frame = self.frame().filter(|it| it.module.as_ref().is_some_and(|own| Arc::ptr_eq(own, module)));
            Locator { module, frame, lane: self }.dynamic_array(entries, *id, object)
        });
        array.unwrap_or_else(|| Value::new(value.ty.clone(), Source::Missing))
    }

    /// A value that is about to be looked into.
    fn operand(&self, expression: &Expression) -> Result<Value> {
        let value = self.evaluate(expression)?;
        match expression {
            Expression::Name(name)
                if value.is_missing()
                    && let Some(hint) = self.lds_hint(name) =>
            {
                fail!("value has been optimized out. {hint}")
            }
            _ => Ok(value),
        }
    }

    fn element(&self, whole: Value, index: Value) -> Result<Value> {
        match &whole.ty.kind {
            Kind::Array { element, count, shape } => {
                let (first, stride) = shape.steps(element);
                let is_checked = !whole.is_in_memory() || matches!(shape, Shape::Fortran { .. }) && *count > 0;
                if !is_checked
                    && let Some(start) = self.pointer_to(
                        &whole.part(first.wrapping_mul(stride).wrapping_neg() as u64, element.clone()),
                        element.clone(),
                    )
                    && let Kind::Pointer { space, .. } = start.ty.kind
                {
                    let address = self.word(self.moved(start, index, stride.into())?)?;
                    return Ok(Value::new(element.clone(), Source::at(space, address)));
                }
                let index = self.number(&index)?.integer() - i128::from(first);
                if !(0..i128::from(*count)).contains(&index) {
                    fail!("no such vector element");
                }
                Ok(whole.part((index as i64).wrapping_mul(stride) as u64, element.clone()))
            }
            Kind::Pointer { .. } => self.dereference(self.binary("+", whole, index)?),
            Kind::Absent(word) => fail!("no such vector element (vector not {word})"),
            _ if whole.is_missing() => fail!("value has been optimized out"),
            Kind::Struct(_) => fail!("The operator[] of `{}' cannot be called; name the member.", whole.ty.name),
            _ => fail!("cannot subscript something of type `{}'", whole.ty.name),
        }
    }

    /// A class's own members hide those of its bases.
    fn find_member(&self, whole: &Value, name: &str) -> Option<(Value, Member)> {
        let Kind::Struct(members) = &whole.ty.kind else { return None };
        let own = members.iter().find(|member| member.name.as_deref() == Some(name));
        let mut inner = members.iter().filter(|member| member.name.is_none());
        let own = own.map(|member| (whole.clone(), member.clone()));
        own.or_else(|| inner.find_map(|member| self.find_member(&self.field(whole, member), name)))
    }

    fn member(&self, whole: &Value, name: &str) -> Option<Value> {
        match &whole.ty.kind {
            Kind::Array { shape: Shape::Vector, .. } => swizzled(whole, name),
            Kind::Array { element, shape: Shape::Complex, .. } => {
                let index = ["re", "im"].iter().position(|own| *own == name)?;
                Some(whole.part(index as u64 * element.size, element.clone()))
            }
            _ => {
                let stored = self.find_member(whole, name).map(|(holder, member)| self.field(&holder, &member));
                stored.or_else(|| self.static_member(&whole.ty, name))
            }
        }
    }

    pub fn field(&self, whole: &Value, member: &Member) -> Value {
        let missing = || Value::new(member.ty.clone(), Source::Missing);
        let Some(offset) = member.bit_offset else { return missing() };
        let Some((unit, bits)) = whole.bit_field(member) else {
            return self.with_bounds(whole.part(offset / 8, member.ty.clone()));
        };
        let Ok(unit) = self.bits(&unit) else { return missing() };
        let top = unit << (128 - bits.end);
        let unused = 128 - (bits.end - bits.start);
        let number = if member.ty.is_signed() { top as i128 >> unused } else { (top >> unused) as i128 };
        Number::Integer(number).to_value(member.ty.clone())
    }

    /// The place that an assignment changes, and its new bytes. For a bit field, that is all the bytes that hold it.
    pub fn assignment(&self, place: &Expression, value: Value) -> Result<(Value, Vec<u8>)> {
        if let Expression::Name(name) = place
            && self.local(name).is_some_and(|value| value.is_missing())
        {
            fail!("value has been optimized out");
        }
        let holder = match place {
            Expression::Member(whole, name) => self.find_member(&self.record(whole)?, name),
            Expression::Name(name) if self.local(name).is_none() => {
                self.this().and_then(|it| self.find_member(&it, name))
            }
            _ => None,
        };
        if let Some((unit, bits)) = holder.and_then(|(holder, member)| holder.bit_field(&member)) {
            let mask = (1 << bits.end) - (1 << bits.start);
            let merged = self.bits(&unit)? & !mask | (self.number(&value)?.integer() as u128) << bits.start & mask;
            let bytes = merged.to_le_bytes()[..unit.ty.size as usize].into();
            return Ok((unit, bytes));
        }
        let place = self.in_lane(self.evaluate(place)?);
        let bytes = self.bytes(&self.converted(value, &place.ty)?)?;
        Ok((place, bytes))
    }

    /// Of a vector register, the lane in focus. Anything else stays as it is.
    pub fn in_lane(&self, value: Value) -> Value {
        if matches!(value.ty.kind, Kind::Array { shape: Shape::Lanes, .. }) { self.decayed(value) } else { value }
    }

    /// Where a piece's bytes are.
    pub fn touches(&self, piece: &Piece) -> Vec<Touch> {
        match piece.source {
            Source::Memory(space, address) => {
                let runs = space.runs(address, piece.size.min(MOST_VALUE_BYTES), self.lane, self.lanes());
                runs.map(|(space, address, bytes)| Touch::Memory(space, address, bytes)).collect()
            }
            Source::Register { register, lane, .. } => vec![Touch::Register(register, lane.unwrap_or(self.lane))],
            Source::Bytes(_) | Source::Missing | Source::Row { .. } | Source::Behind { .. } => Vec::new(),
        }
    }

    pub fn bytes(&self, value: &Value) -> Result<Vec<u8>> {
        if value.ty.size > MOST_VALUE_BYTES {
            fail!("value requires {} bytes, which is more than {MOST_VALUE_BYTES}", value.ty.size);
        }
        if self.deferring(&[value]).is_some() {
            self.unplanned()?;
        }
        let mut all = Vec::new();
        let thread = self.thread.as_ref().map(|thread| thread.number);
        for piece in &value.pieces {
            let touches = self.touches(piece);
            match &piece.source {
                Source::Bytes(bytes) => all.extend(bytes),
                Source::Missing | Source::Row { .. } | Source::Behind { .. } => fail!("value has been optimized out"),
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
