//! The types of values: C's own, and those that the DWARF describes.

mod arrays;
mod declaration;

use std::sync::Arc;

pub use arrays::attribute;

use super::entries::{Entries, Entry, NAMED_TYPES};
use super::space::Space;

/// Types nested deeper than this are taken to be damaged.
pub(super) const MOST_NESTING: usize = 48;

#[derive(Clone)]
pub struct Type {
    pub name: String,
    pub size: u64,
    pub kind: Kind,
    /// Its entry in the DWARF, if it has one.
    pub described: Option<(Arc<Entries>, usize)>,
}

#[derive(Clone)]
pub enum Kind {
    Void,
    Bool,
    Integer {
        is_signed: bool,
    },
    /// `is_brain` tells `__bf16` from `half`.
    Float {
        is_brain: bool,
    },
    Enum {
        names: Vec<(i64, String)>,
        is_signed: bool,
    },
    Pointer {
        to: Pointee,
        space: Space,
        is_reference: bool,
    },
    /// The address of an instruction.
    Code,
    Array {
        element: Arc<Type>,
        count: u64,
        shape: Shape,
    },
    /// The entry of an array whose bounds only the running code knows. Each value is given a type of its own.
    Dynamic(Arc<Entries>, usize),
    /// A Fortran array that has no storage now, with the word for that.
    Absent(&'static str),
    Struct(Vec<Member>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Plain,
    /// Its elements are also `x`, `y`, `s0` and so on.
    Vector,
    /// A vector register. In arithmetic it stands for the lane in focus.
    Lanes,
    Complex,
    /// A Fortran string.
    Text,
    /// One dimension, with its lowest index and the bytes between elements. The last dimension is outermost.
    Fortran {
        first: i64,
        stride: i64,
    },
}

/// Read on use, since a structure may point to its own kind.
#[derive(Clone)]
pub enum Pointee {
    Known(Arc<Type>),
    Described(Arc<Entries>, Option<usize>),
}

#[derive(Clone)]
pub struct Member {
    /// `None` for a base class or an anonymous union.
    pub name: Option<String>,
    pub ty: Arc<Type>,
    pub is_base: bool,
    /// `None` for a virtual base class.
    pub bit_offset: Option<u64>,
    /// Of a bit field.
    pub bits: Option<u64>,
}

impl Shape {
    /// The lowest index, and the bytes from one element to the next.
    pub fn steps(self, element: &Type) -> (i64, i64) {
        if let Shape::Fortran { first, stride } = self { (first, stride) } else { (0, element.size as i64) }
    }
}

impl Pointee {
    pub fn get(&self) -> Arc<Type> {
        match self {
            Pointee::Known(ty) => ty.clone(),
            Pointee::Described(entries, id) => entries.build_type(*id, 0),
        }
    }
}

impl Type {
    pub fn new(name: impl Into<String>, size: u64, kind: Kind) -> Arc<Type> {
        Arc::new(Type { name: name.into(), size, kind, described: None })
    }

    pub fn is_signed(&self) -> bool {
        matches!(self.kind, Kind::Integer { is_signed: true } | Kind::Enum { is_signed: true, .. })
    }

    pub fn is_fortran(&self) -> bool {
        self.described.as_ref().is_some_and(|(entries, id)| entries.get(*id).is_some_and(|it| entries.is_fortran(it)))
    }

    /// The entry behind all typedefs and qualifiers.
    pub fn underlying(&self) -> Option<(&Arc<Entries>, &Entry)> {
        let (entries, id) = self.described.as_ref()?;
        Some((entries, entries.get(entries.underlying(*id))?))
    }

    pub fn integer(size: u64, is_signed: bool) -> Arc<Type> {
        let name = ["char", "short", "int", "long"][size.clamp(1, 8).ilog2() as usize];
        Type::new(if is_signed { name.into() } else { format!("unsigned {name}") }, size, Kind::Integer { is_signed })
    }

    pub fn float(size: u64) -> Arc<Type> {
        Type::new(
            ["half", "float", "double"][size.clamp(2, 8).ilog2() as usize - 1],
            size,
            Kind::Float { is_brain: false },
        )
    }

    pub fn pointer(to: Arc<Type>, space: Space) -> Arc<Type> {
        let name = pointer_name(&to.name, '*');
        Type::new(name, 8, Kind::Pointer { to: Pointee::Known(to), space, is_reference: false })
    }

    pub fn array(element: Arc<Type>, count: u64) -> Arc<Type> {
        Type::shaped(element, count, Shape::Plain)
    }

    /// For bytes whose type is not known.
    pub fn words(bytes: u64) -> Arc<Type> {
        let unit = if bytes.is_multiple_of(4) { 4 } else { 1 };
        Type::array(Type::integer(unit, false), bytes / unit)
    }

    pub fn vector(element: Arc<Type>, count: u64) -> Arc<Type> {
        let name = format!("{}{count}", element.name.trim_start_matches("const ").replace("unsigned ", "u"));
        Type::new(name, element.size * count, Kind::Array { element, count, shape: Shape::Vector })
    }

    pub fn shaped(element: Arc<Type>, count: u64, shape: Shape) -> Arc<Type> {
        let (before, after) = around_declarator(&element.name);
        let space = if after.starts_with(')') || before.ends_with('*') { "" } else { " " };
        let name = format!("{before}{space}[{count}]{after}");
        let size = element.size.saturating_mul(count);
        Type::new(name, size, Kind::Array { element, count, shape })
    }

    /// C's and OpenCL's names, and those of `stdint.h`.
    pub fn built_in(name: &str) -> Option<Arc<Type>> {
        let (scalar, count) = name.split_at(name.find(|c: char| c.is_ascii_digit()).unwrap_or(0));
        if let Ok(count @ (2 | 4 | 8 | 16)) = count.parse()
            && let Some(element) = Type::built_in(scalar).filter(|_| !scalar.is_empty())
        {
            return Some(Type::vector(element, count));
        }
        let words: Vec<_> = name.split(' ').filter(|word| !matches!(*word, "signed" | "unsigned" | "int")).collect();
        let is_signed = !name.split(' ').any(|word| word == "unsigned");
        Some(match words[..] {
            [] => Type::integer(4, is_signed),
            ["char"] => Type::integer(1, is_signed),
            ["short"] => Type::integer(2, is_signed),
            ["long"] | ["long", "long"] => Type::integer(8, is_signed),
            ["uchar" | "uint8_t"] | ["int8_t"] => Type::integer(1, name.starts_with('i')),
            ["ushort" | "uint16_t"] | ["int16_t"] => Type::integer(2, name.starts_with('i')),
            ["uint" | "uint32_t"] | ["int32_t"] => Type::integer(4, name.starts_with('i')),
            ["ulong" | "uint64_t" | "size_t" | "uintptr_t"] | ["int64_t"] => Type::integer(8, name.starts_with('i')),
            ["half" | "_Float16"] => Type::float(2),
            ["float"] => Type::float(4),
            ["double"] => Type::float(8),
            ["__bf16"] => Type::new(name, 2, Kind::Float { is_brain: true }),
            ["bool"] => Type::new(name, 1, Kind::Bool),
            ["void"] => Type::new(name, 1, Kind::Void),
            _ => return None,
        })
    }
}

/// A type's name in two parts, between which a declaration has the variable: `int (*` and `)[4]`.
fn around_declarator(name: &str) -> (&str, &str) {
    // A template's arguments have declarators of their own.
    let start = name.rfind('>').unwrap_or(0);
    let inner = name[start..].find("(*").and_then(|at| Some(at + name[start + at..].find([')', '['])?));
    let (before, after) = name.split_at(inner.or(name[start..].find('[')).map_or(name.len(), |at| start + at));
    (before.trim_end(), after)
}

fn pointer_name(pointee: &str, mark: char) -> String {
    let (before, after) = around_declarator(pointee);
    let space = if before.ends_with('*') { "" } else { " " };
    if after.starts_with('[') {
        format!("{before}{space}({mark}){after}")
    } else {
        format!("{before}{space}{mark}{after}")
    }
}

fn base_kind(entry: &Entry, size: u64) -> Kind {
    let encoding = gimli::DwAte(entry.number(gimli::DW_AT_encoding).unwrap_or(0) as u8);
    match (encoding, size) {
        (gimli::DW_ATE_boolean, 1..=16) => Kind::Bool,
        (gimli::DW_ATE_float, 2 | 4 | 8) => Kind::Float { is_brain: entry.name.as_deref() == Some("__bf16") },
        (gimli::DW_ATE_signed | gimli::DW_ATE_signed_char, 1..=16) => Kind::Integer { is_signed: true },
        (gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char | gimli::DW_ATE_UTF, 1..=16) => {
            Kind::Integer { is_signed: false }
        }
        (gimli::DW_ATE_complex_float, 4 | 8 | 16) => {
            Type::shaped(Type::float(size / 2), 2, Shape::Complex).kind.clone()
        }
        _ => Kind::Void,
    }
}

impl Entries {
    /// The type of a variable.
    pub fn type_of(self: &Arc<Self>, variable: &Entry) -> Arc<Type> {
        self.build_type(self.origins(variable).find_map(|entry| entry.ty), 0)
    }

    /// clang passes an OpenMP region's shared variables to `REGION_debug__` as pointers. In `REGION` they are references.
    pub fn source_type_of(self: &Arc<Self>, variable: &Entry) -> Arc<Type> {
        let as_in_region = || {
            let region = self.name(self.get(variable.parent?)?)?.strip_suffix("_debug__")?;
            let region = self.functions().find(|function| self.name(function) == Some(region))?;
            let namesake = self.variables(region).into_iter().find(|other| self.name(other) == self.name(variable))?;
            let own = self.type_of(variable);
            let other = self.type_of(namesake);
            let is_shared = matches!(other.kind, Kind::Pointer { is_reference: true, .. });
            (is_shared && matches!(own.kind, Kind::Pointer { .. }) && own.size == other.size).then_some(other)
        };
        as_in_region().unwrap_or_else(|| self.type_of(variable))
    }

    pub fn type_named(self: &Arc<Self>, name: &str, function: Option<&Entry>) -> Option<Arc<Type>> {
        let is_type = |it: &Entry| NAMED_TYPES.contains(&it.tag) && it.number(gimli::DW_AT_declaration).is_none();
        Some(self.build_type(Some(self.globals(name, function, is_type).first()?.0), 0))
    }

    /// Behind all typedefs and qualifiers.
    pub(super) fn underlying(&self, id: usize) -> usize {
        use gimli::*;
        let marks = [DW_TAG_typedef, DW_TAG_const_type, DW_TAG_volatile_type, DW_TAG_restrict_type, DW_TAG_atomic_type];
        let inner = |&id: &usize| self.get(id).filter(|entry| marks.contains(&entry.tag))?.ty;
        std::iter::successors(Some(id), inner).take(MOST_NESTING).last().unwrap_or(id)
    }

    /// Without the members, so that it ends for a structure that points to its own kind.
    pub fn type_name(&self, id: Option<usize>, depth: usize) -> String {
        let Some(entry) = id.filter(|_| depth < MOST_NESTING).and_then(|id| self.get(id)) else { return "void".into() };
        let inner = || self.type_name(entry.ty, depth + 1);
        let function = entry.ty.and_then(|id| self.get(id)).filter(|it| it.tag == gimli::DW_TAG_subroutine_type);
        match (entry.tag, function) {
            (gimli::DW_TAG_pointer_type, Some(function)) => self.signature(function, "(*)", depth),
            (gimli::DW_TAG_pointer_type, None) => pointer_name(&inner(), '*'),
            (gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type, _) => pointer_name(&inner(), '&'),
            (gimli::DW_TAG_const_type, _) => match inner() {
                name if name.ends_with('*') => format!("{name} const"),
                name => format!("const {name}"),
            },
            (gimli::DW_TAG_volatile_type, _) => format!("volatile {}", inner()),
            (gimli::DW_TAG_restrict_type | gimli::DW_TAG_atomic_type, _) => inner(),
            (gimli::DW_TAG_subroutine_type, _) => self.signature(entry, "", depth),
            (gimli::DW_TAG_array_type, _) => self.array_name(entry, inner()),
            (gimli::DW_TAG_string_type, _) => {
                entry.number(gimli::DW_AT_byte_size).map_or("character*(*)".into(), |size| format!("character*{size}"))
            }
            _ => self.full_name(entry).unwrap_or("{...}".into()),
        }
    }

    /// `int NAME(float, int)`
    pub(super) fn signature(&self, function: &Entry, name: &str, depth: usize) -> String {
        let type_name = |it| self.type_name(self.origins(it).find_map(|it| it.ty), depth + MOST_NESTING / 4);
        let is_written =
            |it: &&Entry| it.tag == gimli::DW_TAG_formal_parameter && it.number(gimli::DW_AT_artificial).is_none();
        let parameters: Vec<_> = self.children(function).map(|(_, it)| it).filter(is_written).map(type_name).collect();
        let parameters = if parameters.is_empty() { "void".into() } else { parameters.join(", ") };
        format!("{} {name}({parameters})", type_name(function))
    }

    pub fn build_type(self: &Arc<Self>, id: Option<usize>, depth: usize) -> Arc<Type> {
        let name = self.type_name(id, depth);
        let Some(id) = id.filter(|_| depth < MOST_NESTING) else { return Type::new(name, 1, Kind::Void) };
        let (size, kind) = self.layout(self.underlying(id), depth).unwrap_or((1, Kind::Void));
        Arc::new(Type { name, size, kind, described: Some((self.clone(), id)) })
    }

    fn layout(self: &Arc<Self>, id: usize, depth: usize) -> Option<(u64, Kind)> {
        let entry = self.get(id)?;
        let size = entry.number(gimli::DW_AT_byte_size).unwrap_or(0) as u64;
        let kind = match entry.tag {
            gimli::DW_TAG_base_type => base_kind(entry, size),
            gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
                let (space, size) = match entry.number(gimli::DW_AT_address_class) {
                    Some(3) => (Space::Local, 4),
                    Some(5) => (Space::Private, 4),
                    _ => (Space::Global, 8),
                };
                let to = Pointee::Described(self.clone(), entry.ty);
                return Some((
                    size,
                    Kind::Pointer { to, space, is_reference: entry.tag != gimli::DW_TAG_pointer_type },
                ));
            }
            gimli::DW_TAG_array_type | gimli::DW_TAG_string_type => {
                let Some(array) = self.array(entry, depth, &|_| None).filter(|_| !entry.has_formulas()) else {
                    return Some((1, Kind::Dynamic(self.clone(), id)));
                };
                return Some((size.max(array.size), array.kind.clone()));
            }
            gimli::DW_TAG_enumeration_type => {
                let named =
                    |(_, item): (_, &Entry)| Some((item.number(gimli::DW_AT_const_value)?, self.full_name(item)?));
                let names: Vec<_> = self.children(entry).filter_map(named).collect();
                let declared = entry.ty.map(|ty| self.build_type(Some(ty), depth + 1).is_signed());
                Kind::Enum { is_signed: declared.unwrap_or(names.iter().any(|(number, _)| *number < 0)), names }
            }
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type => {
                let members = || self.children(entry).filter_map(|(_, member)| self.member(member, depth)).collect();
                self.hip_number(entry, size, depth).unwrap_or_else(|| Kind::Struct(members()))
            }
            _ => return None,
        };
        Some((size, kind))
    }

    /// HIP's headers make classes of what its users think of as numbers and vectors.
    fn hip_number(self: &Arc<Self>, class: &Entry, size: u64, depth: usize) -> Option<Kind> {
        match (class.name.as_deref()?, size) {
            ("__half", 2) => Some(Kind::Float { is_brain: false }),
            ("hip_bfloat16" | "__hip_bfloat16", 2) => Some(Kind::Float { is_brain: true }),
            (name, _) if name.starts_with("HIP_vector_type<") => {
                let argument = |tag| self.children(class).map(|(_, it)| it).find(|it| it.tag == tag);
                let element = self.build_type(argument(gimli::DW_TAG_template_type_parameter)?.ty, depth + 1);
                let count = argument(gimli::DW_TAG_template_value_parameter)?.number(gimli::DW_AT_const_value)? as u64;
                Some(Kind::Array { element, count, shape: Shape::Vector })
            }
            _ => None,
        }
    }

    fn member(self: &Arc<Self>, entry: &Entry, depth: usize) -> Option<Member> {
        let number = |attribute| entry.number(attribute).map(|number| number as u64);
        let is_base = entry.tag == gimli::DW_TAG_inheritance;
        if !is_base && entry.tag != gimli::DW_TAG_member || number(gimli::DW_AT_declaration).is_some() {
            return None;
        }
        let ty = self.build_type(entry.ty, depth + 1);
        let bits = number(gimli::DW_AT_bit_size);
        let start = number(gimli::DW_AT_data_member_location).unwrap_or(0).wrapping_mul(8);
        // Before DWARF 4, a bit field was counted from the top of its unit.
        let within = number(gimli::DW_AT_bit_offset).zip(bits);
        let within = within.map(|(top, bits)| ty.size.wrapping_mul(8).wrapping_sub(top).wrapping_sub(bits));
        let offset = start.wrapping_add(number(gimli::DW_AT_data_bit_offset).or(within).unwrap_or(0));
        let bit_offset = entry.formula(gimli::DW_AT_data_member_location).is_none().then_some(offset);
        Some(Member {
            name: entry.name.clone(),
            ty,
            is_base,
            bit_offset,
            bits: bits.filter(|it| (1..=64).contains(it)),
        })
    }
}
