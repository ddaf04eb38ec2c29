//! C's conversions and operators.

use std::cmp::Ordering;
use std::sync::Arc;

use super::Scope;
use crate::error::{Result, fail};
use crate::space::Space;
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
        match (&value.ty.kind, value.address()) {
            (Kind::Array { element, shape: Shape::Lanes, .. }, _) => value.part(self.lane as u64 * 4, element.clone()),
            (Kind::Array { element, .. }, Some((space, address))) => {
                Value::of_bits(Type::pointer(element.clone(), space), address.into())
            }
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
        Ok(self.number(value)?.float() != 0.0)
    }

    /// A pointer keeps its address space, unless the new type names one.
    pub fn cast(&self, value: Value, ty: Arc<Type>) -> Result<Value> {
        if matches!(ty.kind, Kind::Array { .. } | Kind::Struct(_) | Kind::Void) {
            if value.address().is_none() && value.ty.size != ty.size {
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
        Ok(self.number(&value)?.to_value(ty.into()))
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
        Ok(Value::of_bits(Type::pointer(to.get(), Space::Global), space.generic(self.bits(&value)? as u64).into()))
    }

    pub(super) fn dereference(&self, value: Value) -> Result<Value> {
        let value = self.decayed(value);
        let (ty, space) = match &value.ty.kind {
            Kind::Pointer { to, space, .. } => (to.get(), *space),
            Kind::Array { element, .. } => return Ok(value.part(0, element.clone())),
            Kind::Integer { .. } | Kind::Code => (Type::integer(4, true), Space::Global),
            _ => fail!("Attempt to take contents of a non-pointer value."),
        };
        let address = self.number(&value)?.integer() as u64;
        Ok(match ty.kind {
            Kind::Void if value.ty.name.contains("(*)") => {
                Value::of_bits(Type::new(&*ty.name, 8, Kind::Code), address.into())
            }
            Kind::Void => Value::new(Type::integer(4, true), Source::Memory(space, address)),
            _ => self.with_bounds(Value::new(ty, Source::Memory(space, address))),
        })
    }

    pub(super) fn unary(&self, operator: &str, value: Value) -> Result<Value> {
        let value = match (operator, value.address()) {
            ("*", _) => return self.dereference(value),
            ("sizeof", _) => return Ok(Value::of_bits(Type::integer(8, false), value.ty.size.into())),
            ("&", Some((space, address))) => return Ok(Value::of_bits(Type::pointer(value.ty, space), address.into())),
            ("&", None) if matches!(value.ty.kind, Kind::Code) => return Ok(value),
            ("&", None) if value.is_missing() => fail!("value has been optimized out"),
            ("&", None) => fail!("Attempt to take address of value not located in memory."),
            _ => self.decayed(value),
        };
        let result = match (operator, self.number(&value)?) {
            ("!", number) => return Ok(Value::int(number.float() == 0.0)),
            ("-", Number::Float(number)) => Number::Float(-number),
            ("-", Number::Integer(number)) => Number::Integer(number.wrapping_neg()),
            ("~", Number::Integer(number)) => Number::Integer(!number),
            ("~", _) => fail!("Integer-only operation ~ on a floating-point value."),
            (_, number) => number,
        };
        Ok(result.to_value(common_type(&value.ty, &value.ty)))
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
        let a = self.number(&left)?;
        let b = self.number(&right)?;
        let moved = |start: Number, bytes: i128, ty| Number::Integer(start.integer().wrapping_add(bytes)).to_value(ty);
        match (operator, stride(&left), stride(&right)) {
            ("+", Some(stride), None) => return Ok(moved(a, b.integer().wrapping_mul(stride), left.ty)),
            ("-", Some(stride), None) => return Ok(moved(a, b.integer().wrapping_mul(-stride), left.ty)),
            ("+", None, Some(stride)) => return Ok(moved(b, a.integer().wrapping_mul(stride), right.ty)),
            ("-", Some(stride), Some(_)) => {
                return Ok(Number::Integer((a.integer() - b.integer()) / stride).to_value(Type::integer(8, true)));
            }
            _ => {}
        }
        let is_shift = matches!(operator, "<<" | ">>");
        let ty = common_type(&left.ty, if is_shift { &left.ty } else { &right.ty });
        let converted = |number: Number| self.number(&number.to_value(ty.clone()));
        let a = converted(a)?;
        let b = if is_shift { b } else { converted(b)? };
        let order = match (a, b) {
            (Number::Integer(a), Number::Integer(b)) => Some(a.cmp(&b)),
            _ => a.float().partial_cmp(&b.float()),
        };
        let holds = |test: fn(Ordering) -> bool| Ok(Value::int(order.is_some_and(test)));
        let result = match (operator, a, b) {
            ("==", ..) => return holds(Ordering::is_eq),
            ("!=", ..) => return Ok(Value::int(order != Some(Ordering::Equal))),
            ("<", ..) => return holds(Ordering::is_lt),
            (">", ..) => return holds(Ordering::is_gt),
            ("<=", ..) => return holds(Ordering::is_le),
            (">=", ..) => return holds(Ordering::is_ge),
            ("/" | "%", Number::Integer(_), Number::Integer(0)) => fail!("Division by zero"),
            (_, Number::Integer(a), Number::Integer(b)) => Number::Integer(match operator {
                "+" => a.wrapping_add(b),
                "-" => a.wrapping_sub(b),
                "*" => a.wrapping_mul(b),
                "/" => a.wrapping_div(b),
                "%" => a.wrapping_rem(b),
                "&" => a & b,
                "|" => a | b,
                "^" => a ^ b,
                "<<" => a << b.clamp(0, 127),
                _ => a >> b.clamp(0, 127),
            }),
            ("+", ..) => Number::Float(a.float() + b.float()),
            ("-", ..) => Number::Float(a.float() - b.float()),
            ("*", ..) => Number::Float(a.float() * b.float()),
            ("/", ..) => Number::Float(a.float() / b.float()),
            _ => fail!("Integer-only operation {operator} on a floating-point value."),
        };
        Ok(result.to_value(ty))
    }
}
