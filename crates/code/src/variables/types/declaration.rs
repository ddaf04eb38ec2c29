//! Types written out as gdb's `ptype` and `whatis` do.

use std::fmt::Write;

use super::{Kind, MOST_NESTING, Type};
use crate::variables::entries::{Entries, Entry};

/// `int m[2][3]`, from `int [2][3]` and `m`.
fn declarator(ty: &str, name: &str) -> String {
    match (ty.split_once("(*)"), ty.split_once(" [")) {
        (Some((before, after)), _) => format!("{before}(*{name}){after}"),
        (None, Some((base, extents))) => format!("{}[{extents}", declarator(base, name)),
        _ if ty.ends_with(['*', '&']) => format!("{ty}{name}"),
        _ => format!("{ty} {name}").trim_end().into(),
    }
}

impl Type {
    /// With one typedef taken off.
    pub fn aliased_name(&self) -> String {
        let aliased = self.described.as_ref().and_then(|(entries, id)| {
            let alias = entries.get(*id).filter(|entry| entry.tag == gimli::DW_TAG_typedef)?;
            Some(entries.type_name(alias.ty, 0))
        });
        aliased.unwrap_or(self.name.clone())
    }

    /// With no typedefs, and with the members.
    pub fn definition(&self) -> String {
        self.definition_at(0)
    }

    fn definition_at(&self, depth: usize) -> String {
        match (&self.kind, self.underlying()) {
            _ if depth == MOST_NESTING => self.name.clone(),
            (Kind::Pointer { to, is_reference, .. }, _) if !self.name.contains("(*)") => {
                let pointee = to.get().definition_at(depth + 1);
                format!(
                    "{pointee}{}{}",
                    if pointee.ends_with('*') { "" } else { " " },
                    ["*", "&"][*is_reference as usize]
                )
            }
            (Kind::Array { element, count, .. }, _) if matches!(element.kind, Kind::Struct(_)) => {
                format!("{} [{count}]", element.definition_at(depth + 1))
            }
            (Kind::Struct(_), Some((entries, entry))) => entries.record(entry, 0),
            (Kind::Enum { names, .. }, Some((entries, entry))) => {
                let implied = [0].into_iter().chain(names.iter().map(|(number, _)| number.wrapping_add(1)));
                let items = names.iter().zip(implied).map(|((number, name), implied)| {
                    if *number == implied { name.clone() } else { format!("{name} = {number}") }
                });
                let class = if entry.number(gimli::DW_AT_enum_class).is_some() { "enum class" } else { "enum" };
                let head = declarator(class, &entries.full_name(entry).unwrap_or_default());
                format!("{head} {{{}}}", items.collect::<Vec<_>>().join(", "))
            }
            _ => {
                self.described.as_ref().map_or(self.name.clone(), |(it, id)| it.type_name(Some(it.underlying(*id)), 0))
            }
        }
    }
}

impl Entries {
    /// A function's type.
    pub fn function_type(&self, function: &Entry) -> String {
        self.signature(function, "", 0)
    }

    fn record(&self, record: &Entry, depth: usize) -> String {
        let keyword = match record.tag {
            gimli::DW_TAG_union_type => "union",
            gimli::DW_TAG_class_type => "class",
            _ => "struct",
        };
        let children = || self.children(record).map(|(_, child)| child);
        let indent = "    ".repeat(depth);
        let bases = children().filter(|child| child.tag == gimli::DW_TAG_inheritance);
        let bases: Vec<_> = bases.map(|base| format!("public {}", self.type_name(base.ty, 0))).collect();
        let mut text = declarator(keyword, &self.full_name(record).unwrap_or_default());
        text += &if bases.is_empty() { " {\n".into() } else { format!(" : {} {{\n", bases.join(", ")) };
        for line in children().filter_map(|child| self.declaration(child, depth)) {
            let _ = writeln!(text, "{indent}    {line};");
        }
        text + &indent + "}"
    }

    fn declaration(&self, member: &Entry, depth: usize) -> Option<String> {
        let name = member.name.as_deref().unwrap_or("");
        match member.tag {
            _ if member.number(gimli::DW_AT_artificial).is_some() => None,
            gimli::DW_TAG_subprogram => Some(self.signature(member, name, 0)),
            gimli::DW_TAG_member | gimli::DW_TAG_variable => {
                let is_unnamed = |ty: &&Entry| ty.name.is_none() && ty.ty.is_none() && !ty.children.is_empty();
                let unnamed = member.ty.and_then(|id| self.get(id)).filter(is_unnamed).filter(|_| depth < 4);
                let declared = match unnamed {
                    Some(inner) => format!("{} {name}", self.record(inner, depth + 1)).trim_end().into(),
                    None => declarator(&self.type_name(member.ty, 0), name),
                };
                let storage = if member.number(gimli::DW_AT_declaration).is_some() { "static " } else { "" };
                let bits = member.number(gimli::DW_AT_bit_size).map(|bits| format!(" : {bits}"));
                Some(format!("{storage}{declared}{}", bits.unwrap_or_default()))
            }
            _ => None,
        }
    }
}
