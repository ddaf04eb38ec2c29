//! The variables that lie whole in LDS or in a stack frame, and which of them a name in the source stands for.

use std::ops::Range;
use std::sync::Arc;

use wavetrap_isa::Sreg;
use wavetrap_isa::op::Register;

use super::Variables;
use super::entries::Entry;
use super::lds::{Place, Places};
use super::space::Space;
use super::steps::{Step, register};
use super::types::{Kind, Shape, Type};

/// It keeps no reference to the DWARF, and so is cheap to hold on to.
pub struct Placed {
    pub name: String,
    pub type_name: String,
    /// From the start of LDS, or from the base of its frame.
    pub start: u64,
    pub size: u64,
    /// For each dimension of an array, the bytes from one index to the next.
    pub strides: Vec<u64>,
}

/// Of a function that was not inlined.
pub struct StackFrame {
    pub code: Range<u64>,
    /// The register that holds its base. A kernel may have none, and then starts at 0.
    pub base: Option<Sreg>,
    pub is_optimised: bool,
    /// In the order of their places. Of variables that share a slot, only the largest is here.
    pub variables: Vec<Arc<Placed>>,
    /// That includes those which share a slot.
    pub array_count: usize,
}

/// What a name stands for. None of these leads to further pointers, so all subscripts after it stay in one variable.
#[derive(Clone)]
pub enum Named {
    InLds(Arc<Placed>),
    InFrame(Arc<Placed>),
    /// The entry of a variable in LDS whose place is not sure.
    Unplaced(usize),
    /// An array or structure that may be in registers. Its `start` is 0.
    Elsewhere(Arc<Placed>),
    /// A pointer that is kept at this offset of the frame. One into [`Space::Global`] has eight bytes.
    Pointer(u64, Space),
}

impl Placed {
    pub fn is_array(&self) -> bool {
        !self.strides.is_empty()
    }

    /// As `tile[16][0]`, for a byte that need not lie in it.
    pub fn element_at(&self, offset: i64) -> String {
        let mut text = self.name.clone();
        let mut rest = offset;
        for &stride in &self.strides {
            text += &format!("[{}]", rest.div_euclid(stride as i64));
            rest = rest.rem_euclid(stride as i64);
        }
        text
    }
}

fn holds_pointers(ty: &Type) -> bool {
    match &ty.kind {
        Kind::Pointer { .. } | Kind::Dynamic(..) => true,
        Kind::Array { element, .. } => holds_pointers(element),
        Kind::Struct(members) => members.iter().any(|member| holds_pointers(&member.ty)),
        _ => false,
    }
}

/// An optimised function may give that place for only some of its code.
fn offset_in_frame(variable: &Entry) -> Option<u64> {
    variable.locations.iter().find_map(|(_, steps)| match steps[..] {
        [Step::FramePlus(offset)] | [Step::FramePlus(offset), Step::SpaceMark] => {
            u32::try_from(offset).ok().map(u64::from)
        }
        _ => None,
    })
}

impl Variables {
    fn placed(&self, variable: &Entry, start: u64) -> Option<Arc<Placed>> {
        let entries = self.entries();
        let ty = entries.type_of(variable);
        let element_of = |ty: &&Arc<Type>| match &ty.kind {
            Kind::Array { element, shape: Shape::Plain, .. } => Some(element.clone()),
            _ => None,
        };
        let elements = std::iter::successors(element_of(&&ty), |ty| element_of(&ty));
        let strides: Vec<_> = elements.map(|element| element.size).collect();
        let is_sane = |size: &u64| (1..1 << 31).contains(size);
        let is_known = is_sane(&ty.size) && strides.iter().all(is_sane) && !matches!(ty.kind, Kind::Dynamic(..));
        let name = entries.name(variable).filter(|_| is_known)?.into();
        Some(Arc::new(Placed { name, type_name: ty.name.clone(), start, size: ty.size, strides }))
    }

    /// Those of a kernel's variables whose places are sure, in the order of those.
    pub fn in_lds(&self, places: &Places) -> Vec<Arc<Placed>> {
        let placed = |&(id, place): &(usize, Place)| match place {
            Place::Sure(address) => self.placed(self.entries().get(id)?, address),
            Place::Likely(_) | Place::Unknown => None,
        };
        without_overlaps(places.iter().filter_map(placed).collect())
    }

    /// Of the function at `address`, with the variables of all that is inlined into it.
    pub fn stack_frame(&self, address: u64) -> Option<StackFrame> {
        let entries = self.entries();
        let function = entries.function_at(address)?;
        let is_kernel = || self.code.kernels().iter().any(|kernel| function.covers(kernel.entry_address));
        let base = match function.locations.first().map(|(_, steps)| &steps[..]) {
            Some(&[Step::Register(number)]) => match register(number)? {
                Register::Scalar(base) => Some(base),
                _ => return None,
            },
            None | Some([Step::Constant(0)] | [Step::Constant(0), Step::IsValue]) if is_kernel() => None,
            _ => return None,
        };
        let is_variable = |it: &&Entry| matches!(it.tag, gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter);
        let described = entries.within(function).into_iter().filter(is_variable);
        let variables: Vec<_> = described.filter_map(|it| self.placed(it, offset_in_frame(it)?)).collect();
        Some(StackFrame {
            code: function.ranges.iter().find(|range| range.contains(&address))?.clone(),
            base,
            is_optimised: entries.is_optimised(function),
            array_count: variables.iter().filter(|variable| variable.is_array()).count(),
            variables: without_overlaps(variables),
        })
    }

    /// As the code at `address` sees the name, or its caller if `levels` inlined calls are left out.
    pub fn named(&self, name: &str, address: u64, levels: usize, places: &Places) -> Option<Named> {
        let variable = self.declaration(name, address, levels, places)?;
        let ty = self.entries().type_of(variable);
        if let Kind::Pointer { to, space, .. } = &ty.kind {
            let offset = offset_in_frame(variable).filter(|_| !holds_pointers(&to.get()))?;
            return Some(Named::Pointer(offset, *space));
        } else if holds_pointers(&ty) {
            return None;
        }
        match (offset_in_frame(variable), self.among(variable, places)) {
            (Some(offset), _) => self.placed(variable, offset).map(Named::InFrame),
            (None, Some((_, Place::Sure(address)))) => self.placed(variable, address).map(Named::InLds),
            (None, Some((id, _))) => Some(Named::Unplaced(id)),
            (None, None) => self.placed(variable, 0).map(Named::Elsewhere),
        }
    }

    fn declaration(&self, name: &str, address: u64, levels: usize, places: &Places) -> Option<&Entry> {
        let entries = self.entries();
        let scopes: Vec<_> = entries.scopes_at(address).into_iter().rev().filter_map(|id| entries.get(id)).collect();
        let is_block = |scope: &&Entry| scope.tag == gimli::DW_TAG_lexical_block;
        let scopes = scopes.split_inclusive(|scope| !is_block(scope)).nth(levels)?;
        let function = *scopes.last()?;
        // The names are in the abstract entry, if the function has one.
        let is_abstract = |it: &&Entry| it.number(gimli::DW_AT_inline).is_some();
        let declared = entries.within(entries.origins(function).find(is_abstract).unwrap_or(function));
        let count_of = |name: &str| declared.iter().skip(1).filter(|it| it.name.as_deref() == Some(name)).count();
        if count_of(name) == 0 {
            // In a method, it may be a member.
            let globals = entries.globals(name, Some(function), |it| it.tag == gimli::DW_TAG_variable);
            let global = if let [(_, only)] = globals[..] { Some(only) } else { None };
            return self.stray_lds_variable(name, places).or(global).filter(|_| count_of("this") == 0);
        }
        // An optimised function may lack the block of a namesake that hides one of its own variables.
        let mut sure_scopes = scopes.iter().filter(|scope| is_block(scope) || count_of(name) == 1);
        sure_scopes.find_map(|scope| entries.variables(scope).into_iter().find(|it| entries.name(it) == Some(name)))
    }
}

fn without_overlaps(mut variables: Vec<Arc<Placed>>) -> Vec<Arc<Placed>> {
    variables.sort_by_key(|variable| (variable.start, std::cmp::Reverse(variable.size)));
    variables.dedup_by(|later, earlier| later.start < earlier.start + earlier.size);
    variables
}
