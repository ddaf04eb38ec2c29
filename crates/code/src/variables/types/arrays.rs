//! Array types. C counts from 0 and by rows; Fortran from any bound, by columns and with any stride.
//!
//! The bounds of a variable-length, assumed-shape or allocatable array are formulas, worked out for each value.

use std::sync::Arc;

use gimli::DwAt;

use super::{Kind, Shape, Type};
use crate::variables::entries::{Entries, Entry, Formula};

/// Gives a formula's value, if it can be known.
type Solver<'a> = &'a dyn Fn(&Formula) -> Option<i64>;

/// The outer `None` is for a formula that cannot be solved, and the inner for no such attribute.
pub fn attribute(entry: &Entry, name: DwAt, solve: Solver) -> Option<Option<i64>> {
    entry.formula(name).map_or(Some(entry.number(name)), |formula| solve(formula).map(Some))
}

/// The lowest index and the count, which is 0 if the source does not give it.
fn extent(range: &Entry, is_fortran: bool, solve: Solver) -> Option<(i64, u64)> {
    let first = attribute(range, gimli::DW_AT_lower_bound, solve)?.unwrap_or(is_fortran.into());
    let last = attribute(range, gimli::DW_AT_upper_bound, solve)?;
    let count = attribute(range, gimli::DW_AT_count, solve)?.or(last.map(|it| it.wrapping_sub(first).wrapping_add(1)));
    Some((first, count.unwrap_or(0).max(0) as u64))
}

fn fortran_bounds((first, count): (i64, u64)) -> String {
    if first == 1 { count.to_string() } else { format!("{first}:{}", first.wrapping_add(count as i64).wrapping_sub(1)) }
}

fn fortran_dimension(element: Arc<Type>, (first, count): (i64, u64), stride: Option<i64>) -> Arc<Type> {
    let bounds = fortran_bounds((first, count));
    let name = match element.kind {
        Kind::Array { shape: Shape::Fortran { .. }, .. } => format!("{},{bounds})", element.name.trim_end_matches(')')),
        _ => format!("{} ({bounds})", element.name),
    };
    let stride = stride.unwrap_or(element.size as i64);
    // One that runs downwards has no range of bytes to be copied.
    let size = (stride as u64).saturating_mul(count.saturating_sub(1)).saturating_add(element.size);
    Type::new(name, size, Kind::Array { element, count, shape: Shape::Fortran { first, stride } })
}

impl Entries {
    pub(super) fn array_name(&self, array: &Entry, element: String) -> String {
        let is_fortran = self.is_fortran(array);
        let extents = self.children(array).map(|(_, range)| extent(range, is_fortran, &|_| None));
        if is_fortran {
            let bounds: Vec<_> = extents.map(|extent| extent.map_or(":".into(), fortran_bounds)).collect();
            return format!("{element} ({})", bounds.join(","));
        }
        let counts = extents.map(|it| it.filter(|it| it.1 > 0).map_or("[]".into(), |(_, count)| format!("[{count}]")));
        let (base, inner) = element.split_at(element.find(" [").unwrap_or(element.len()));
        format!("{base} {}{}", counts.collect::<String>(), inner.trim_start())
    }

    pub fn array(self: &Arc<Self>, array: &Entry, depth: usize, solve: Solver) -> Option<Arc<Type>> {
        if array.tag == gimli::DW_TAG_string_type {
            let length = attribute(array, gimli::DW_AT_byte_size, solve)?? as u64;
            return Some(Type::shaped(Type::integer(1, true), length, Shape::Text));
        }
        let element = self.build_type(array.ty, depth + 1);
        let is_fortran = self.is_fortran(array);
        let mut ranges = self.children(array).map(|(_, range)| range).take(MOST_DIMENSIONS);
        if is_fortran {
            return ranges.try_fold(element, |inner, range| {
                let stride = attribute(range, gimli::DW_AT_byte_stride, solve)?;
                Some(fortran_dimension(inner, extent(range, true, solve)?, stride))
            });
        }
        let shape = if array.number(gimli::DW_AT_GNU_vector).is_some() { Shape::Vector } else { Shape::Plain };
        let counts: Vec<_> = ranges.map(|range| Some(extent(range, false, solve)?.1)).collect::<Option<_>>()?;
        let element = Some(element).filter(|element| !matches!(element.kind, Kind::Dynamic(..)))?;
        Some(counts.into_iter().rev().fold(element, |inner, count| Type::shaped(inner, count, shape)))
    }
}

/// Fortran allows 15.
const MOST_DIMENSIONS: usize = 32;
