//! The types of values: C's own, and those that the DWARF describes.

use std::sync::Arc;

use super::entries::{Entries, Entry};
use crate::inferior::Space;

/// Types nested deeper than this are taken to be damaged.
const MOST_NESTING: usize = 48;

#[derive(Clone)]
pub struct Type {
    pub name: String,
    pub size: u64,
    pub kind: Kind,
}

#[derive(Clone)]
pub enum Kind {
    Void,
    Bool,
    Integer {
        is_signed: bool,
    },
    Float,
    Enum(Vec<(i64, String)>),
    Pointer {
        to: Pointee,
        space: Space,
        is_reference: bool,
    },
    /// The address of an instruction.
    Code,
    /// Of a vector register, `is_lanes`: in arithmetic it stands for the lane in focus.
    Array {
        element: Arc<Type>,
        count: u64,
        is_vector: bool,
        is_lanes: bool,
    },
    Struct(Vec<Member>),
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
    pub bit_offset: u64,
    /// Of a bit field.
    pub bits: Option<u64>,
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
        Arc::new(Type { name: name.into(), size, kind })
    }

    pub fn integer(size: u64, is_signed: bool) -> Arc<Type> {
        let name = ["char", "short", "int", "long"][size.clamp(1, 8).ilog2() as usize];
        Type::new(if is_signed { name.into() } else { format!("unsigned {name}") }, size, Kind::Integer { is_signed })
    }

    pub fn float(size: u64) -> Arc<Type> {
        Type::new(["half", "float", "double"][size.clamp(2, 8).ilog2() as usize - 1], size, Kind::Float)
    }

    pub fn pointer(to: Arc<Type>, space: Space) -> Arc<Type> {
        let name = pointer_name(&to.name, '*');
        Type::new(name, 8, Kind::Pointer { to: Pointee::Known(to), space, is_reference: false })
    }

    pub fn array(element: Arc<Type>, count: u64) -> Arc<Type> {
        let (base, inner) = element.name.split_at(element.name.find(" [").unwrap_or(element.name.len()));
        let (name, size) = (format!("{base} [{count}]{}", inner.trim_start()), element.size.saturating_mul(count));
        Type::new(name, size, Kind::Array { element, count, is_vector: false, is_lanes: false })
    }

    /// C's and OpenCL's names, and those of `stdint.h`.
    pub fn built_in(name: &str) -> Option<Arc<Type>> {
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
            ["__bf16"] => Type::new(name, 2, Kind::Float),
            ["bool"] => Type::new(name, 1, Kind::Bool),
            ["void"] => Type::new(name, 1, Kind::Void),
            _ => return None,
        })
    }
}

fn pointer_name(pointee: &str, mark: char) -> String {
    match pointee.split_once(" [") {
        Some((base, extents)) => format!("{base} ({mark})[{extents}"),
        None => format!("{pointee}{}{mark}", if pointee.ends_with('*') { "" } else { " " }),
    }
}

impl Entries {
    /// The type of a variable.
    pub fn type_of(self: &Arc<Self>, variable: &Entry) -> Arc<Type> {
        self.build_type(self.origins(variable).find_map(|entry| entry.ty), 0)
    }

    pub fn type_named(self: &Arc<Self>, name: &str) -> Option<Arc<Type>> {
        use gimli::*;
        let tags =
            [DW_TAG_typedef, DW_TAG_structure_type, DW_TAG_class_type, DW_TAG_union_type, DW_TAG_enumeration_type];
        let is_type = |entry: &Entry| tags.contains(&entry.tag) && entry.number(DW_AT_declaration).is_none();
        Some(self.build_type(Some(self.global(name).find(|(_, entry)| is_type(entry))?.0), 0))
    }

    /// Without the members, so that it ends for a structure that points to its own kind.
    fn type_name(&self, id: Option<usize>, depth: usize) -> String {
        let Some(entry) = id.filter(|_| depth < MOST_NESTING).and_then(|id| self.get(id)) else { return "void".into() };
        let inner = || self.type_name(entry.ty, depth + 1);
        match entry.tag {
            gimli::DW_TAG_pointer_type => pointer_name(&inner(), '*'),
            gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => pointer_name(&inner(), '&'),
            gimli::DW_TAG_const_type => match inner() {
                name if name.ends_with('*') => format!("{name} const"),
                name => format!("const {name}"),
            },
            gimli::DW_TAG_volatile_type => format!("volatile {}", inner()),
            gimli::DW_TAG_restrict_type | gimli::DW_TAG_atomic_type => inner(),
            gimli::DW_TAG_array_type => {
                self.extents(entry).iter().fold(inner() + " ", |name, count| format!("{name}[{count}]"))
            }
            _ => entry.name.clone().unwrap_or("{...}".into()),
        }
    }

    fn extents(&self, array: &Entry) -> Vec<u64> {
        let count = |range: &Entry| {
            let lowest = range.number(gimli::DW_AT_lower_bound).unwrap_or(0);
            let highest = range.number(gimli::DW_AT_upper_bound);
            range.number(gimli::DW_AT_count).or(highest.map(|highest| highest.wrapping_sub(lowest).wrapping_add(1)))
        };
        self.children(array).map(|(_, range)| count(range).unwrap_or(0).max(0) as u64).collect()
    }

    pub fn build_type(self: &Arc<Self>, id: Option<usize>, depth: usize) -> Arc<Type> {
        let name = self.type_name(id, depth);
        let Some(entry) = id.filter(|_| depth < MOST_NESTING).and_then(|id| self.get(id)) else {
            return Type::new(name, 1, Kind::Void);
        };
        let number = |entry: &Entry, attribute| entry.number(attribute).map(|number| number as u64);
        let (size, inner) = (number(entry, gimli::DW_AT_byte_size), || self.build_type(entry.ty, depth + 1));
        let kind = match entry.tag {
            gimli::DW_TAG_base_type => match gimli::DwAte(number(entry, gimli::DW_AT_encoding).unwrap_or(0) as u8) {
                _ if !matches!(size, Some(1..=16)) => Kind::Void,
                gimli::DW_ATE_boolean => Kind::Bool,
                gimli::DW_ATE_float if matches!(size, Some(2 | 4 | 8)) => Kind::Float,
                gimli::DW_ATE_signed | gimli::DW_ATE_signed_char => Kind::Integer { is_signed: true },
                gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char => Kind::Integer { is_signed: false },
                gimli::DW_ATE_complex_float => {
                    return Type::array(Type::float(size.unwrap_or(8) / 2), 2);
                }
                _ => Kind::Void,
            },
            gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
                let (space, size) = match number(entry, gimli::DW_AT_address_class) {
                    Some(3) => (Space::Local, 4),
                    Some(5) => (Space::Private, 4),
                    _ => (Space::Global, 8),
                };
                let to = Pointee::Described(self.clone(), entry.ty);
                let is_reference = entry.tag != gimli::DW_TAG_pointer_type;
                return Type::new(name, size, Kind::Pointer { to, space, is_reference });
            }
            gimli::DW_TAG_array_type => {
                let mut ty = Arc::unwrap_or_clone(self.extents(entry).into_iter().rev().fold(inner(), Type::array));
                if let Kind::Array { is_vector, .. } = &mut ty.kind {
                    *is_vector = entry.number(gimli::DW_AT_GNU_vector).is_some();
                }
                return Type::new(ty.name, size.unwrap_or(0).max(ty.size), ty.kind);
            }
            gimli::DW_TAG_enumeration_type => {
                let named = |(_, item): (_, &Entry)| Some((item.number(gimli::DW_AT_const_value)?, item.name.clone()?));
                Kind::Enum(self.children(entry).filter_map(named).collect())
            }
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type => {
                Kind::Struct(self.children(entry).filter_map(|(_, member)| self.member(member, depth)).collect())
            }
            gimli::DW_TAG_subroutine_type => Kind::Void,
            _ => {
                let inner = Arc::unwrap_or_clone(inner());
                return Type::new(name, inner.size, inner.kind);
            }
        };
        Type::new(name, size.unwrap_or(0), kind)
    }

    fn member(self: &Arc<Self>, entry: &Entry, depth: usize) -> Option<Member> {
        let number = |attribute| entry.number(attribute).map(|number| number as u64);
        let is_stored = matches!(entry.tag, gimli::DW_TAG_member | gimli::DW_TAG_inheritance);
        if !is_stored || number(gimli::DW_AT_declaration).is_some() {
            return None;
        }
        let (ty, bits) = (self.build_type(entry.ty, depth + 1), number(gimli::DW_AT_bit_size));
        let start = number(gimli::DW_AT_data_member_location).unwrap_or(0).wrapping_mul(8);
        // Before DWARF 4, a bit field was counted from the top of its unit.
        let within = number(gimli::DW_AT_bit_offset).zip(bits);
        let within = within.map(|(top, bits)| ty.size.wrapping_mul(8).wrapping_sub(top).wrapping_sub(bits));
        let bit_offset = start.wrapping_add(number(gimli::DW_AT_data_bit_offset).or(within).unwrap_or(0));
        Some(Member { name: entry.name.clone(), ty, bit_offset, bits: bits.filter(|bits| (1..=64).contains(bits)) })
    }
}
