//! OpenCL's ways to name several elements of a vector, and arithmetic on all of them.

use std::sync::Arc;

use super::Scope;
use crate::error::{Result, fail};
use crate::symbols::{Kind, Piece, Shape, Source, Type, Value};

/// The elements that a name such as `xy`, `s01` or `hi` selects. As halves go, a vector of three has four.
fn selection(name: &str, count: u64) -> Option<Vec<u64>> {
    let half = count.div_ceil(2);
    let lettered = |letters: &str| name.chars().map(|letter| Some(letters.find(letter)? as u64)).collect();
    let numbered = || name.strip_prefix(['s', 'S'])?.chars().map(|digit| Some(digit.to_digit(16)?.into())).collect();
    let named: Vec<u64> = match name {
        "lo" | "hi" | "even" | "odd" if count < 2 => return None,
        "lo" => return Some((0..half).collect()),
        "hi" => return Some((half..2 * half).collect()),
        "even" | "odd" => return Some((0..half).map(|at| 2 * at + u64::from(name == "odd")).collect()),
        _ => ["xyzw", "rgba"].into_iter().find_map(lettered).or_else(numbered)?,
    };
    (matches!(named.len(), 1..=4 | 8 | 16) && named.iter().all(|&index| index < count)).then_some(named)
}

/// Elements that follow each other in memory stay one place, which can be watched.
fn joined(element: Arc<Type>, elements: Vec<Value>) -> Value {
    let ty = if elements.len() == 1 { element } else { Type::vector(element, elements.len() as u64) };
    let mut pieces = Vec::<Piece>::new();
    for piece in elements.into_iter().flat_map(|element| element.pieces) {
        match (pieces.last_mut(), &piece.source) {
            (Some(Piece { size, source: Source::Memory(space, start) }), Source::Memory(own_space, address))
                if space == own_space && start.wrapping_add(*size) == *address =>
            {
                *size += piece.size
            }
            _ => pieces.push(piece),
        }
    }
    Value { ty, pieces }
}

fn vector(value: &Value) -> Option<(&Arc<Type>, u64)> {
    let Kind::Array { element, count, shape: Shape::Vector } = &value.ty.kind else { return None };
    Some((element, *count)).filter(|_| *count <= 64)
}

pub(super) fn swizzled(whole: &Value, name: &str) -> Option<Value> {
    let (element, count) = vector(whole)?;
    let part = |index| match index < count {
        true => whole.part(index * element.size, element.clone()),
        false => Value::new(element.clone(), Source::Missing),
    };
    Some(joined(element.clone(), selection(name, count)?.into_iter().map(part).collect()))
}

impl Scope<'_> {
    /// `None` unless an operand is a vector. The other may be a number, which stands for each element.
    pub(super) fn elementwise(&self, operator: &str, operands: [&Value; 2]) -> Result<Option<Value>> {
        let Some((element, count)) = operands.into_iter().find_map(vector) else { return Ok(None) };
        if matches!(operator, "==" | "!=" | "<" | ">" | "<=" | ">=") {
            fail!("Operator {operator} takes single numbers; name an element.");
        } else if operands.into_iter().filter_map(vector).any(|(_, own)| own != count) {
            fail!("Cannot perform operation on vectors with different sizes.");
        }
        let result = |index: u64| {
            let part = |it: &Value| vector(it).map_or(it.clone(), |(own, _)| it.part(index * own.size, own.clone()));
            let [left, right] = operands.map(part);
            self.cast(self.binary(operator, left, right)?, element.clone())
        };
        Ok(Some(joined(element.clone(), (0..count).map(result).collect::<Result<_>>()?)))
    }
}
