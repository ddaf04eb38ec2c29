//! Variables in LDS, which clang gives no location, or in versions 15 and 19 a false one.
//!
//! This module finds the variables that a kernel may have, and what the compiler may have done to each. `layout` works
//! out from that where they must be. A place that is only likely is never used for a value.

mod calls;
mod layout;

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use calls::Uses;
pub use layout::Place;
use layout::{Fate, MOST_PARTS, Segment, Variable};
use parking_lot::Mutex;

use super::Variables;
use super::entries::{Entries, Entry};
use super::steps::Step;
use super::types::{Kind, MOST_NESTING, Shape, Type};
use crate::{AddressSpace, Compiler, Kernel};

/// Up to this version of LLVM, equal variables keep the order of the source, and all that functions use are shared.
const LAST_OLD_RULE: u32 = 15;
/// From this version on, equal variables go by their symbols.
const FIRST_SORTED: u32 = 17;
/// Of private arrays that may have been moved to LDS. Each doubles the sizes to try.
const MOST_PROMOTED: usize = 8;

/// The entries of the variables that one kernel may have, with their places.
pub type Places = Arc<Vec<(usize, Place)>>;

/// What has been worked out about one code object.
#[derive(Default)]
pub(super) struct Known {
    candidates: OnceLock<Vec<usize>>,
    /// By kernel. This takes reading all the code, which most kernels do without.
    uses: OnceLock<HashMap<String, Uses>>,
    /// By kernel, and whether it has dynamic LDS.
    places: Mutex<HashMap<(u64, bool), Places>>,
}

/// The numbers and vectors that a value consists of, unless they are too many for it to be split.
fn parts(ty: &Type, start: u64, found: &mut Vec<Range<u64>>) -> Option<()> {
    match &ty.kind {
        Kind::Array { element, count, shape: Shape::Plain } if *count <= MOST_PARTS as u64 => {
            (0..*count).try_for_each(|index| parts(element, start + index * element.size, found))
        }
        Kind::Array { shape: Shape::Plain, .. } => None,
        Kind::Struct(members) => members.iter().try_for_each(|it| parts(&it.ty, start + it.bit_offset? / 8, found)),
        _ => (found.len() < MOST_PARTS && ty.size > 0).then(|| found.push(start..start + ty.size)),
    }
}

fn is_aggregate(ty: &Type) -> bool {
    matches!(ty.kind, Kind::Array { .. } | Kind::Struct(_))
}

impl Entries {
    /// Whether a variable may have static storage, can change, and is in no section of the file.
    fn may_be_in_lds(&self, variable: &Entry) -> bool {
        let Some(parent) = variable.parent.and_then(|id| self.get(id)) else { return false };
        // clang lists a function's static variables before its parameters.
        let is_parameter = |(_, child): (_, &Entry)| child.tag == gimli::DW_TAG_formal_parameter;
        let is_static = || match parent.tag {
            gimli::DW_TAG_subprogram => {
                let mut earlier = self.children(parent).take_while(|(_, child)| !std::ptr::eq(*child, variable));
                !earlier.any(is_parameter)
            }
            tag => matches!(tag, gimli::DW_TAG_compile_unit | gimli::DW_TAG_namespace),
        };
        variable.tag == gimli::DW_TAG_variable
            && variable.name.is_some()
            && variable.origin.is_none()
            && variable.number(gimli::DW_AT_declaration).is_none()
            && variable.locations.iter().all(|(_, steps)| matches!(steps[..], [Step::Address(0), ..]))
            && is_static()
            && !self.type_name(variable.ty, 0).starts_with("const ")
    }

    /// The function whose static variable it is. clang 15 and 19 leave that blank if it was inlined.
    fn owner(&self, variable: &Entry) -> Option<&Entry> {
        self.get(variable.parent?).filter(|parent| parent.tag == gimli::DW_TAG_subprogram)
    }

    /// The alignment of a type's widest number or vector, and the largest that is asked for on the way there.
    fn alignments(&self, entry: &Entry, depth: usize) -> (u64, u64) {
        let number = |attribute| entry.number(attribute).map(|it| it.clamp(1, 1 << 16) as u64);
        let inner = |it: &Entry| if depth < MOST_NESTING { self.alignments(it, depth + 1) } else { (1, 1) };
        let is_stored = |it: &&Entry| {
            matches!(it.tag, gimli::DW_TAG_member | gimli::DW_TAG_inheritance)
                && it.number(gimli::DW_AT_declaration).is_none()
        };
        let members = self.children(entry).map(|(_, member)| member).filter(is_stored);
        let (widest, asked) = match entry.tag {
            gimli::DW_TAG_base_type | gimli::DW_TAG_enumeration_type => {
                (number(gimli::DW_AT_byte_size).unwrap_or(1), 1)
            }
            gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type => (8, 1),
            _ => members
                .chain(entry.ty.and_then(|id| self.get(id)))
                .map(inner)
                .fold((1, 1), |most, own| (most.0.max(own.0), most.1.max(own.1))),
        };
        let elements = self.children(entry).find_map(|(_, range)| range.number(gimli::DW_AT_count));
        let elements = elements.filter(|_| number(gimli::DW_AT_GNU_vector).is_some()).unwrap_or(1).clamp(1, 64) as u64;
        ((widest * elements).next_power_of_two(), asked.max(number(gimli::DW_AT_alignment).unwrap_or(1)))
    }

    /// Its family and key, for [`Variable::order`].
    fn order(&self, id: usize, variable: &Entry) -> (usize, String) {
        let name = variable.name.as_deref().unwrap_or_default();
        let family = variable.parent.unwrap_or(id) + 1;
        let symbol = self.owner(variable).map(|owner| self.symbol(owner));
        match (self.clang_version, symbol) {
            (Some(..=LAST_OLD_RULE), Some(_)) => (family, format!("{id:020}")),
            (Some(FIRST_SORTED..), None) => (0, self.symbol(variable).unwrap_or(name).into()),
            (Some(FIRST_SORTED..), Some(None)) => (family, format!("{}{name}", name.len())),
            (Some(FIRST_SORTED..), Some(Some(function))) if self.is_cplusplus(variable) => {
                let encoded = function.strip_prefix("_Z").map_or(format!("{}{function}", function.len()), String::from);
                (0, format!("_ZZ{encoded}E{}{name}", name.len()))
            }
            (Some(FIRST_SORTED..), Some(Some(function))) => (0, format!("{function}.{name}")),
            _ => (id + 1, String::new()),
        }
    }
}

impl Variables {
    /// Where a variable is among the `places` of a kernel. `None` if it is none of that kernel's.
    pub fn lds_place(&self, variable: &Entry, places: &Places) -> Option<Place> {
        self.among(variable, places).map(|(_, place)| place)
    }

    pub(super) fn among(&self, variable: &Entry, places: &Places) -> Option<(usize, Place)> {
        let entries = self.entries();
        let variable = entries.origins(variable).last().filter(|it| entries.may_be_in_lds(it))?;
        let is_meant = |(id, _): &&(usize, Place)| entries.get(*id).is_some_and(|it| std::ptr::eq(it, variable));
        places.iter().find(is_meant).copied()
    }

    /// A static variable of an inlined function that clang has not named. Of several, the only one that is placed.
    pub fn stray_lds_variable(&self, name: &str, places: &Places) -> Option<&Entry> {
        let entries = self.entries();
        let is_stray = |it: &Entry| entries.owner(it).is_some_and(|owner| entries.symbol(owner).is_none());
        let named = |&(id, place): &(usize, Place)| {
            Some((entries.get(id).filter(|it| it.name.as_deref() == Some(name) && is_stray(it))?, place))
        };
        let mut found: Vec<_> = places.iter().filter_map(named).collect();
        if found.len() > 1 {
            found.retain(|(_, place)| *place != Place::Unknown);
        }
        if let [(variable, _)] = found[..] { Some(variable) } else { None }
    }

    /// The variables that the kernel may have. `has_dynamic` says whether dynamic LDS follows them.
    pub fn lds_places(&self, kernel: &Kernel, has_dynamic: bool) -> Places {
        if kernel.descriptor.lds_bytes == 0 || self.code.compiler() == Compiler::Gcc {
            return Places::default();
        }
        let place = || self.lds_places_with(kernel, has_dynamic, &[]);
        self.lds.places.lock().entry((kernel.entry_address, has_dynamic)).or_insert_with(place).clone()
    }

    /// The same, for one who knows that the variables with these entries were neither dropped nor split.
    pub fn lds_places_with(&self, kernel: &Kernel, has_dynamic: bool, whole: &[usize]) -> Places {
        let segment = self.segment(kernel, has_dynamic);
        let variable = |(id, entry)| {
            let mut variable = self.lds_variable(id, entry, kernel, &segment)?;
            let is_whole = |fate: &Fate| matches!(fate, Fate::Own | Fate::Shared);
            if whole.contains(&id) && variable.fates.iter().any(is_whole) {
                variable.fates.retain(is_whole);
            }
            Some((id, variable))
        };
        let (ids, variables): (Vec<_>, Vec<_>) = self.lds_candidates().filter_map(variable).unzip();
        Arc::new(ids.into_iter().zip(layout::place_all(&variables, &segment)).collect())
    }

    /// All that may be in the LDS of some kernel, in the order of their entries.
    fn lds_candidates(&self) -> impl Iterator<Item = (usize, &Entry)> {
        let entries = self.entries();
        let find = || {
            let mut ids: Vec<_> =
                entries.iter().filter(|(_, it)| entries.may_be_in_lds(it)).map(|(id, _)| id).collect();
            ids.sort_unstable();
            ids
        };
        self.lds.candidates.get_or_init(find).iter().filter_map(|&id| Some((id, entries.get(id)?)))
    }

    fn segment(&self, kernel: &Kernel, has_dynamic: bool) -> Segment {
        let entries = self.entries();
        let inside = entries.function_at(kernel.entry_address).map(|it| entries.within(it)).unwrap_or_default();
        let is_optimised = inside.first().is_none_or(|function| entries.is_optimised(function));
        let has_local_argument = kernel.explicit_arguments().any(|it| it.address_space == Some(AddressSpace::Local));
        // A private array in LDS has a copy for each work-item, which it finds through the dispatch packet.
        let may_promote = is_optimised && kernel.descriptor.user_sgprs.dispatch_pointer && !has_local_argument;
        let copies = u64::from(kernel.metadata.as_ref().and_then(|it| it.max_group_size).unwrap_or(1024));
        let is_elsewhere = |it: &Entry| {
            let mut steps = it.locations.iter().flat_map(|(_, steps)| steps);
            steps.any(|step| matches!(step, Step::FramePlus(_) | Step::Address(_) | Step::Piece(_)))
        };
        let is_lost = |it: &&Entry| !entries.origins(it).any(|it| is_elsewhere(it) || entries.may_be_in_lds(it));
        let variables =
            inside.iter().filter(|_| may_promote).flat_map(|scope| entries.variables(scope)).filter(is_lost);
        let sizes = variables.map(|it| entries.type_of(it)).filter(|ty| is_aggregate(ty));
        let bytes = u64::from(kernel.descriptor.lds_bytes);
        let mut promoted = BTreeSet::new();
        for size in sizes.map(|ty| ty.size.saturating_mul(copies)).filter(|&size| size <= bytes).take(MOST_PROMOTED) {
            promoted.extend(promoted.iter().map(|sum| sum + size).chain([size]).collect::<Vec<_>>());
        }
        let is_padded = has_dynamic && !has_local_argument;
        Segment { bytes, is_optimised, is_padded, promoted: promoted.into_iter().collect() }
    }

    /// `None` if the kernel cannot have any of it.
    fn lds_variable(&self, id: usize, entry: &Entry, kernel: &Kernel, segment: &Segment) -> Option<Variable> {
        let entries = self.entries();
        let ty = entries.type_of(entry);
        let owner = entries.owner(entry).and_then(|it| entries.symbol(it));
        let mut fates = self.fates(owner, kernel);
        // The false location shows that the variable was still whole when the optimiser had finished.
        let may_be_split =
            segment.is_optimised && entry.locations.is_empty() && is_aggregate(&ty) && fates.contains(&Fate::Own);
        let (granule, asked) = entries.alignments(entry, 0);
        let remnant = if may_be_split { ty.size.min((MOST_PARTS as u64 - 1) * 16 + granule) } else { 0 };
        let mut found = Vec::new();
        if ty.size > segment.bytes {
            fates.retain(|fate| *fate == Fate::Gone);
        } else if may_be_split && parts(&ty, 0, &mut found).is_some() && found.len() > 1 {
            fates.push(Fate::Split);
        }
        let order = entries.order(id, entry);
        let alignment = granule.max(asked).next_power_of_two();
        let is_possible = ty.size > 0 && (fates != [Fate::Gone] || remnant > 0);
        is_possible.then_some(Variable { size: ty.size, alignment, granule, order, fates, parts: found, remnant })
    }
}
