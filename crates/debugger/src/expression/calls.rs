//! `name(...)`: an element of a Fortran array, or one of the few functions that conditions need.
//!
//! The program's own functions are never called, since that would run a wave out of its recorded order.

use super::Scope;
use super::operators::Function;
use super::parse::Expression;
use crate::error::{Result, fail};
use crate::inferior::Coordinate;
use crate::symbols::{Kind, Shape, Type, Value};

impl Scope<'_> {
    pub(super) fn call(&self, function: &Expression, arguments: &[Expression]) -> Result<Value> {
        let values: Vec<_> = arguments.iter().map(|argument| self.evaluate(argument)).collect::<Result<_>>()?;
        let callee = self.operand(function);
        let is_array = |it: &&Value| matches!(it.ty.kind, Kind::Array { .. } | Kind::Absent(_)) || it.is_missing();
        if let Some(array) = callee.as_ref().ok().filter(is_array) {
            return self.subscripted(array.clone(), values);
        }
        let known = if let Expression::Name(name) = function { self.built_in(name, &values)? } else { None };
        match (known, callee) {
            (Some(value), _) => Ok(value),
            (None, Err(error)) => Err(error),
            _ => fail!("The program's functions cannot be called; `help print' lists those that can."),
        }
    }

    fn subscripted(&self, array: Value, indices: Vec<Value>) -> Result<Value> {
        let is_dimension = |value: &Value| matches!(value.ty.kind, Kind::Array { shape: Shape::Fortran { .. }, .. });
        let mut value = array;
        let count = indices.len();
        for (done, index) in indices.into_iter().rev().enumerate() {
            if !is_dimension(&value) && matches!(value.ty.kind, Kind::Array { .. }) || done > 0 && !is_dimension(&value)
            {
                fail!("Wrong number of subscripts");
            }
            value = self.element(value, index)?;
        }
        if is_dimension(&value) || count == 0 { fail!("Wrong number of subscripts") } else { Ok(value) }
    }

    fn built_in(&self, name: &str, arguments: &[Value]) -> Result<Option<Value>> {
        let chosen = |operator, a: &Value, b: &Value| {
            self.choose(self.binary(operator, b.clone(), a.clone())?, [&|| Ok(b.clone()), &|| Ok(a.clone())])
        };
        Ok(Some(match (name, arguments) {
            ("isnan", [x]) => self.test(Function::IsNan, x.clone())?,
            ("isinf", [x]) => self.test(Function::IsInfinite, x.clone())?,
            ("isfinite", [x]) => self.test(Function::IsFinite, x.clone())?,
            ("abs" | "fabs" | "fabsf", [x]) => self.promoted(Function::Abs, x.clone())?,
            ("min", [a, b]) => chosen("<", a, b)?,
            ("max", [a, b]) => chosen(">", a, b)?,
            ("mod", [a, b]) => self.binary("%", a.clone(), b.clone())?,
            (_, [axis]) if name.starts_with("get_") => return self.work_item_function(name, axis),
            _ => return Ok(None),
        }))
    }

    /// OpenCL's.
    fn work_item_function(&self, name: &str, axis: &Value) -> Result<Option<Value>> {
        let launch = self.thread.as_ref().and(self.launch()).ok_or("No thread selected.")?;
        let axis = usize::try_from(self.number(axis)?.integer()).ok().filter(|&axis| axis < 3);
        let axis = axis.ok_or("A dimension is 0, 1 or 2.")?;
        let own = |coordinate| self.coordinate(coordinate, 8, false).ok_or("No thread selected.");
        let of_launch = |sizes: [u32; 3]| Value::of_bits(Type::integer(8, false), sizes[axis].into());
        Ok(Some(match name {
            "get_global_id" => {
                let first = self.binary("*", own(Coordinate::Group(axis))?, of_launch(launch.record.block))?;
                self.binary("+", first, own(Coordinate::WorkItem(axis))?)?
            }
            "get_local_id" => own(Coordinate::WorkItem(axis))?,
            "get_group_id" => own(Coordinate::Group(axis))?,
            "get_local_size" => own(Coordinate::GroupSize(axis))?,
            "get_num_groups" => of_launch(launch.record.grid),
            _ => return Ok(None),
        }))
    }
}
