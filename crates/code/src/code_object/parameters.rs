//! The names and types of a kernel's parameters.
//!
//! Only OpenCL's metadata has types, and names only on request. The debug information and a C++ symbol know them
//! too. Either is believed only if it has as many parameters as the metadata.

use gimli::{AttributeValue, Dwarf, EndianSlice, LittleEndian, Unit, UnitOffset};

use crate::{Argument, CodeObject, Kernel};

type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// A longer chain of typedefs, qualifiers and pointers is taken for a loop in a damaged file.
const MAX_TYPE_LINKS: usize = 32;

impl CodeObject {
    /// The kernel's explicit arguments, with every name and type that can be found.
    pub fn parameters(&self, kernel: &Kernel) -> Vec<Argument> {
        let mut parameters: Vec<_> = kernel.explicit_arguments().cloned().collect();
        let count = parameters.len();
        if parameters.iter().any(|parameter| parameter.name.is_none() || parameter.type_name.is_none()) {
            let declared = declared(self, kernel.entry_address).filter(|declared| declared.len() == count);
            for (parameter, (name, type_name)) in parameters.iter_mut().zip(declared.unwrap_or_default()) {
                parameter.name = parameter.name.take().or(name);
                parameter.type_name = parameter.type_name.take().or(type_name);
            }
        }
        let types = types_in_signature(kernel.demangled_name()).filter(|types| types.len() == count);
        for (parameter, type_name) in parameters.iter_mut().zip(types.unwrap_or_default()) {
            parameter.type_name.get_or_insert_with(|| type_name.replace(" const", ""));
        }
        parameters
    }
}

/// The last parenthesis of a demangled name, split at its own commas.
pub fn types_in_signature(name: &str) -> Option<Vec<&str>> {
    let mut types = Vec::new();
    let mut depth = 0usize;
    let mut end = name.strip_suffix(')')?.len();
    for (at, letter) in name[..end].char_indices().rev() {
        match (letter, depth) {
            ('(' | ',', 0) => {
                types.push(name[at + 1..end].trim());
                if letter == '(' {
                    types.reverse();
                    return Some(types);
                }
                end = at;
            }
            (')' | '>' | ']' | '}', _) => depth += 1,
            ('(' | '<' | '[' | '{', _) => depth = depth.checked_sub(1)?,
            _ => {}
        }
    }
    None
}

/// The name and type of each parameter of the function at `address`.
fn declared(code: &CodeObject, address: u64) -> Option<Vec<(Option<String>, Option<String>)>> {
    let sections = gimli::DwarfSections::load(|id| code.debug_section(id.name())).ok()?;
    let dwarf = sections.borrow(|data| EndianSlice::new(data, LittleEndian));
    let mut headers = dwarf.units();
    while let Some(header) = headers.next().ok()? {
        let entries = Entries { dwarf: &dwarf, unit: dwarf.unit(header).ok()? };
        let Some(function) = entries.function_at(address) else { continue };
        let mut tree = entries.unit.entries_tree(Some(entries.origin(function))).ok()?;
        let mut children = tree.root().ok()?.children();
        let mut parameters = Vec::new();
        while let Some(child) = children.next().ok()? {
            if child.entry().tag() == gimli::DW_TAG_formal_parameter {
                let parameter = child.entry().offset();
                parameters.push((entries.name(parameter), entries.type_name(parameter)));
            }
        }
        return Some(parameters);
    }
    None
}

struct Entries<'d, 'a> {
    dwarf: &'d Dwarf<Slice<'a>>,
    unit: Unit<Slice<'a>>,
}

impl Entries<'_, '_> {
    fn function_at(&self, address: u64) -> Option<UnitOffset> {
        let mut entries = self.unit.entries();
        while let Some((_, entry)) = entries.next_dfs().ok()? {
            if entry.tag() == gimli::DW_TAG_subprogram
                && let Some(start) = entry.attr_value(gimli::DW_AT_low_pc).ok()?
                && self.dwarf.attr_address(&self.unit, start).ok()? == Some(address)
            {
                return Some(entry.offset());
            }
        }
        None
    }

    fn link(&self, entry: UnitOffset, attribute: gimli::DwAt) -> Option<UnitOffset> {
        let value = self.unit.entry(entry).ok()?.attr_value(attribute).ok()??;
        if let AttributeValue::UnitRef(target) = value { Some(target) } else { None }
    }

    /// A function that is also inlined somewhere declares its parameters once, for all copies.
    fn origin(&self, function: UnitOffset) -> UnitOffset {
        self.link(function, gimli::DW_AT_abstract_origin).unwrap_or(function)
    }

    fn name(&self, entry: UnitOffset) -> Option<String> {
        let name = self.unit.entry(entry).ok()?.attr_value(gimli::DW_AT_name).ok()??;
        Some(self.dwarf.attr_string(&self.unit, name).ok()?.to_string_lossy().into_owned())
    }

    /// Without typedefs and qualifiers.
    fn type_name(&self, mut entry: UnitOffset) -> Option<String> {
        let mut stars = String::new();
        for _ in 0..MAX_TYPE_LINKS {
            entry = self.link(entry, gimli::DW_AT_type)?;
            match self.unit.entry(entry).ok()?.tag() {
                gimli::DW_TAG_pointer_type => stars.push('*'),
                gimli::DW_TAG_typedef
                | gimli::DW_TAG_const_type
                | gimli::DW_TAG_volatile_type
                | gimli::DW_TAG_restrict_type => {}
                _ => return Some(self.name(entry)? + &stars),
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::types_in_signature;

    #[test]
    fn a_signature_splits_at_its_own_commas() {
        let name = "void (anonymous namespace)::k<a, b>(P<int, 2>*, void (*)(int, int), float)";
        assert_eq!(types_in_signature(name).unwrap(), ["P<int, 2>*", "void (*)(int, int)", "float"]);
        for name in ["plain", "k)", "k<int)", "k(é>)"] {
            assert_eq!(types_in_signature(name), None, "{name}");
        }
    }
}
