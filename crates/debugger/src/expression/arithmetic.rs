//! C's conversions and operators.

use std::sync::Arc;

use super::Scope;
use super::operators::{Function, Operator};
use crate::error::{Result, fail};
use crate::space::{Addresses, Space};
use crate::symbols::{Kind, Number, Shape, Source, Type, Value};

/// The type in which C combines two values.
fn common_type(left: &Type, right: &Type) -> Arc<Type> {
    let float = [left, right].into_iter().filter(|ty| matches!(ty.kind, Kind::Float { .. })).map(|ty| ty.size).max();
    let size = left.size.max(right.size).max(4);
    let is_unsigned = |ty: &Type| ty.size == size && !ty.is_signed();
    let has_brain = [left, right].iter().any(|ty| matches!(ty.kind, Kind::Float { is_brain: true }));
    match float {
        Some(size) => Type::float(if has_brain { size.max(4) } else { size }),
        None => Type::integer(size, !is_unsigned(left) && !is_unsigned(right)),
    }
}

impl Scope<'_> {
    /// As an operand: an array is a pointer to its start, and a vector register is the lane in focus.
    pub fn decayed(&self, value: Value) -> Value {
        match &value.ty.kind {
            Kind::Array { element, shape: Shape::Lanes, .. } => self.own_lane(&value, element.clone()),
            Kind::Array { element, .. } => self.pointer_to(&value, element.clone()).unwrap_or(value),
            _ => value,
        }
    }

    pub fn number(&self, value: &Value) -> Result<Number> {
        let value = self.decayed(value.clone());
        let bits = if value.ty.size <= 16 || value.is_missing() { self.bits(&value)? } else { 0 };
        Ok(Number::of_bits(&value.ty, bits)
            .ok_or_else(|| format!("A value of type `{}' is no number.", value.ty.name))?)
    }

    pub fn is_true(&self, value: &Value) -> Result<bool> {
        Ok(self.number(value)?.is_true())
    }

    /// A pointer keeps its address space, unless the new type names one.
    pub fn cast(&self, value: Value, ty: Arc<Type>) -> Result<Value> {
        if matches!(ty.kind, Kind::Array { .. } | Kind::Struct(_) | Kind::Void) {
            if !value.is_in_memory() && value.ty.size != ty.size {
                fail!("Invalid cast: `{}' and `{}' differ in size.", value.ty.name, ty.name);
            }
            return Ok(value.part(0, ty));
        }
        let value = self.decayed(value);
        let mut ty = Arc::unwrap_or_clone(ty);
        if let (Kind::Pointer { space: old, .. }, Kind::Pointer { space: new @ Space::Global, .. }) =
            (&value.ty.kind, &mut ty.kind)
        {
            *new = *old;
        }
        self.number_as(value, ty.into())
    }

    /// As a cast, but a pointer is made to fit the address space of the place that it is stored in.
    pub fn converted(&self, value: Value, ty: &Arc<Type>) -> Result<Value> {
        let value = if matches!(ty.kind, Kind::Pointer { .. }) { self.generic(self.decayed(value))? } else { value };
        if matches!(ty.kind, Kind::Array { .. } | Kind::Struct(_)) && value.ty.size != ty.size {
            fail!("Invalid cast: `{}' and `{}' differ in size.", value.ty.name, ty.name);
        }
        self.cast(value, ty.clone())
    }

    /// A pointer into LDS or private memory as a generic one. Anything else stays as it is.
    fn generic(&self, value: Value) -> Result<Value> {
        let Kind::Pointer { to, space, .. } = &value.ty.kind else { return Ok(value) };
        let aperture = Value::of_bits(Type::pointer(to.get(), Space::Global), space.generic(0).into());
        self.operate(Operator::Or, &self.number_as(value, aperture.ty.clone())?, &aperture)
    }

    pub(super) fn dereference(&self, value: Value) -> Result<Value> {
        let value = self.decayed(value);
        let (ty, space) = match &value.ty.kind {
            Kind::Pointer { to, space, .. } => (to.get(), *space),
            Kind::Array { element, .. } => return Ok(value.part(0, element.clone())),
            Kind::Integer { .. } | Kind::Code => (Type::integer(4, true), Space::Global),
            _ => fail!("Attempt to take contents of a non-pointer value."),
        };
        if matches!(ty.kind, Kind::Void) && value.ty.name.contains("(*)") {
            return self.number_as(value, Type::new(&*ty.name, 8, Kind::Code));
        }
        let ty = if matches!(ty.kind, Kind::Void) { Type::integer(4, true) } else { ty };
        Ok(self.with_bounds(Value::new(ty, Source::at(space, self.word(value)?))))
    }

    pub(super) fn unary(&self, operator: &str, value: Value) -> Result<Value> {
        match operator {
            "*" => self.dereference(value),
            "sizeof" => Ok(Value::of_bits(Type::integer(8, false), value.ty.size.into())),
            "&" => match self.pointer_to(&value, value.ty.clone()) {
                Some(pointer) => Ok(pointer),
                None if matches!(value.ty.kind, Kind::Code) => Ok(value),
                None if value.is_missing() => fail!("value has been optimized out"),
                None => fail!("Attempt to take address of value not located in memory."),
            },
            "!" => self.test(Function::IsFalse, value),
            "-" => self.promoted(Function::Negate, value),
            "~" => self.promoted(Function::Complement, value),
            _ => self.promoted(Function::Convert, value),
        }
    }

    /// Applies a function in the type that C promotes its operand to.
    pub(super) fn promoted(&self, function: Function, value: Value) -> Result<Value> {
        let value = self.decayed(value);
        let ty = common_type(&value.ty, &value.ty);
        self.function_of(function, self.number_as(value, ty.clone())?, ty)
    }

    /// A pointer, `count` steps of `stride` bytes on.
    pub(super) fn moved(&self, pointer: Value, count: Value, stride: i128) -> Result<Value> {
        let word = Type::integer(8, false);
        let ty = pointer.ty.clone();
        let start = self.number_as(pointer, word.clone())?;
        let count = self.number_as(count, word.clone())?;
        let bytes = self.operate(Operator::Multiply, &count, &Number::Integer(stride).to_value(word))?;
        self.number_as(self.operate(Operator::Add, &start, &bytes)?, ty)
    }

    pub(super) fn binary(&self, operator: &str, left: Value, right: Value) -> Result<Value> {
        if let Some(vector) = self.elementwise(operator, [&left, &right])? {
            return Ok(vector);
        }
        if [&left, &right]
            .iter()
            .any(|it| matches!(it.ty.kind, Kind::Array { shape, .. } if !matches!(shape, Shape::Plain | Shape::Lanes)))
        {
            fail!("Operator {operator} takes single numbers; name an element.");
        }
        let mut left = self.decayed(left);
        let mut right = self.decayed(right);
        if [&left, &right].iter().all(|value| matches!(value.ty.kind, Kind::Pointer { .. })) {
            left = self.generic(left)?;
            right = self.generic(right)?;
        }
        let stride = |value: &Value| match &value.ty.kind {
            Kind::Pointer { to, .. } => Some(i128::from(to.get().size.max(1))),
            Kind::Code => Some(1),
            _ => None,
        };
        let operator = Operator::named(operator).ok_or_else(|| format!("There is no operator {operator}."))?;
        match (operator, stride(&left), stride(&right)) {
            (Operator::Add, Some(stride), None) => self.moved(left, right, stride),
            (Operator::Subtract, Some(stride), None) => self.moved(left, right, -stride),
            (Operator::Add, None, Some(stride)) => self.moved(right, left, stride),
            (Operator::Subtract, Some(stride), Some(_)) => {
                let long = Type::integer(8, true);
                let left = self.number_as(left, long.clone())?;
                let bytes = self.operate(operator, &left, &self.number_as(right, long.clone())?)?;
                self.operate(Operator::Divide, &bytes, &Number::Integer(stride).to_value(long))
            }
            _ => {
                let ty = common_type(&left.ty, if operator.is_shift() { &left.ty } else { &right.ty });
                let left = self.number_as(left, ty.clone())?;
                let right = if operator.is_shift() { right } else { self.number_as(right, ty)? };
                self.operate(operator, &left, &right)
            }
        }
    }
}
