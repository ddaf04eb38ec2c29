//! DWARF's tree of functions, variables and types, flattened into owned entries.
//!
//! Damage ends the reading of a unit. What was read before it is used.

use std::collections::HashMap;
use std::ops::Range;

use gimli::{AttributeValue, DwAt, DwTag, EndianSlice, LittleEndian, Reader, UnwindSection};

use super::steps::{Slice, Step, steps};
use crate::CodeObject;

type Unit<'u, 'a> = gimli::UnitRef<'u, Slice<'a>>;

/// An inlined copy refers to an abstract entry, and that to a declaration. Longer chains are loops.
const MOST_ORIGINS: usize = 8;
/// An operation that gimli does not know. The offset of a variable follows it.
const GNU_VARIABLE_VALUE: u8 = 0xfd;

pub(super) const NAMED_TYPES: [DwTag; 5] = [
    gimli::DW_TAG_typedef,
    gimli::DW_TAG_structure_type,
    gimli::DW_TAG_class_type,
    gimli::DW_TAG_union_type,
    gimli::DW_TAG_enumeration_type,
];

/// Entries refer to each other by their offsets in `.debug_info`.
pub struct Entry {
    pub tag: DwTag,
    pub name: Option<String>,
    /// Only if it differs from the name.
    symbol: Option<String>,
    pub ty: Option<usize>,
    pub origin: Option<usize>,
    pub parent: Option<usize>,
    pub children: Vec<usize>,
    pub ranges: Vec<Range<u64>>,
    /// Of a variable, or the frame base of a function.
    pub locations: Vec<(Range<u64>, Vec<Step>)>,
    numbers: Vec<(DwAt, i64)>,
    /// The attributes that only the running code can tell, such as the bounds of an array.
    formulas: Vec<(DwAt, Formula)>,
}

pub enum Formula {
    Steps(Vec<Step>),
    /// The value of this variable.
    Variable(usize),
}

#[derive(Default)]
pub struct Entries {
    all: HashMap<usize, Entry>,
    /// Functions that have code.
    functions: Vec<usize>,
    /// Types, enumerators and variables outside functions.
    globals: HashMap<String, Vec<usize>>,
    call_frames: Vec<u8>,
    /// The major version, if GCC made the code.
    pub gcc_version: Option<u32>,
    /// The major version, if clang made the code.
    pub clang_version: Option<u32>,
}

/// From a producer such as `GNU C17 12.2.0 -O2`.
fn gcc_version(producer: &str) -> Option<u32> {
    let version = producer.strip_prefix("GNU ")?.split(' ').nth(1);
    Some(version.and_then(|it| it.split('.').next()?.parse().ok()).unwrap_or(0))
}

/// From a producer such as `Debian clang version 22.1.8`.
fn clang_version(producer: &str) -> Option<u32> {
    producer.split_once("clang version ")?.1.split('.').next()?.parse().ok()
}

/// People and compilers differ in where they put spaces in a template's name.
fn squeezed(name: &str) -> String {
    name.split_whitespace().collect()
}

/// What follows the last `::` outside template arguments.
fn last_component(name: &str) -> &str {
    let is_outside = |&at: &usize| name[at..].matches('<').count() == name[at..].matches('>').count();
    name.rmatch_indices("::").map(|(at, _)| at).find(is_outside).map_or(name, |at| &name[at + 2..])
}

impl Entry {
    pub fn number(&self, attribute: DwAt) -> Option<i64> {
        self.numbers.iter().find(|(name, _)| *name == attribute).map(|(_, number)| *number)
    }

    pub fn formula(&self, attribute: DwAt) -> Option<&Formula> {
        self.formulas.iter().find(|(name, _)| *name == attribute).map(|(_, formula)| formula)
    }

    pub fn has_formulas(&self) -> bool {
        !self.formulas.is_empty()
    }

    pub fn covers(&self, address: u64) -> bool {
        self.ranges.iter().any(|range| range.contains(&address))
    }
}

impl Entries {
    pub(super) fn read(code: &CodeObject) -> Entries {
        let mut entries = Entries::default();
        let Ok(sections) = gimli::DwarfSections::load(|id| code.debug_section(id.name())) else { return entries };
        let dwarf = sections.borrow(|data| EndianSlice::new(data, LittleEndian));
        let mut headers = dwarf.units();
        while let Ok(Some(header)) = headers.next() {
            let _ = dwarf.unit(header).and_then(|unit| entries.add_unit(unit.unit_ref(&dwarf)));
        }
        entries.index_globals();
        entries.call_frames = code.debug_section(".debug_frame").map(Vec::from).unwrap_or_default();
        entries
    }

    /// A definition can take its name from a declaration in a later unit.
    fn index_globals(&mut self) {
        let mut globals = HashMap::<String, Vec<usize>>::new();
        for (&id, entry) in &self.all {
            let is_local = || self.ancestors(entry).any(|outer| outer.tag == gimli::DW_TAG_subprogram);
            let is_global = match entry.tag {
                gimli::DW_TAG_variable | gimli::DW_TAG_constant => !is_local(),
                gimli::DW_TAG_member => entry.number(gimli::DW_AT_declaration).is_some(),
                tag => tag == gimli::DW_TAG_enumerator || NAMED_TYPES.contains(&tag),
            };
            if let Some(name) = self.name(entry).filter(|_| is_global) {
                globals.entry(squeezed(name)).or_default().push(id);
            }
        }
        globals.values_mut().for_each(|ids| ids.sort_unstable());
        self.globals = globals;
    }

    fn add_unit(&mut self, unit: Unit) -> gimli::Result<()> {
        let start = unit.header.offset().as_debug_info_offset().map_or(0, |offset| offset.0);
        let mut cursor = unit.entries();
        let mut depth = 0;
        let mut path = Vec::new();
        while let Some((change, die)) = cursor.next_dfs()? {
            depth += change;
            path.truncate(depth.max(0) as usize);
            let id = start + die.offset().0;
            let tag = die.tag();
            let parent = path.last().copied();
            let mut entry = Entry {
                tag,
                name: None,
                symbol: None,
                ty: None,
                origin: None,
                parent,
                children: Vec::new(),
                ranges: Vec::new(),
                locations: Vec::new(),
                numbers: Vec::new(),
                formulas: Vec::new(),
            };
            let mut attributes = die.attrs();
            while let Some(attribute) = attributes.next()? {
                self.add_attribute(unit, start, &mut entry, attribute)?;
            }
            let mut ranges = unit.die_ranges(die)?;
            while let Some(range) = ranges.next()? {
                entry.ranges.push(range.begin..range.end);
            }
            if tag == gimli::DW_TAG_subprogram && !entry.ranges.is_empty() {
                self.functions.push(id);
            }
            if let Some(parent) = parent.and_then(|parent| self.all.get_mut(&parent)) {
                parent.children.push(id);
            }
            self.all.insert(id, entry);
            path.push(id);
        }
        Ok(())
    }

    fn add_attribute<'a>(
        &mut self,
        unit: Unit<'_, 'a>,
        start: usize,
        entry: &mut Entry,
        attribute: gimli::Attribute<Slice<'a>>,
    ) -> gimli::Result<()> {
        let text = || Some(unit.attr_string(attribute.value()).ok()?.to_string_lossy().into_owned());
        let reference = match attribute.value() {
            AttributeValue::UnitRef(offset) => Some(start + offset.0),
            AttributeValue::DebugInfoRef(offset) => Some(offset.0),
            _ => None,
        };
        let number = match attribute.raw_value() {
            AttributeValue::Flag(flag) => Some(flag.into()),
            AttributeValue::Sdata(number) => Some(number),
            other => other.udata_value().map(|number| number as i64),
        };
        match attribute.name() {
            gimli::DW_AT_name => entry.name = text(),
            gimli::DW_AT_linkage_name => entry.symbol = text(),
            gimli::DW_AT_producer => {
                self.gcc_version = self.gcc_version.or(text().as_deref().and_then(gcc_version));
                self.clang_version = self.clang_version.or(text().as_deref().and_then(clang_version));
            }
            gimli::DW_AT_type => entry.ty = reference,
            gimli::DW_AT_abstract_origin | gimli::DW_AT_specification => entry.origin = reference,
            gimli::DW_AT_location | gimli::DW_AT_frame_base => {
                if let Some(expression) = attribute.exprloc_value() {
                    entry.locations.push((0..u64::MAX, steps(expression, unit.encoding(), Some(unit))));
                } else if let Some(mut list) = unit.attr_locations(attribute.value())? {
                    while let Some(item) = list.next()? {
                        let steps = steps(item.data, unit.encoding(), Some(unit));
                        entry.locations.push((item.range.begin..item.range.end, steps));
                    }
                }
            }
            gimli::DW_AT_const_value => {
                let bytes = match attribute.value() {
                    AttributeValue::Block(block) => Some(block.to_slice()?.into_owned()),
                    _ => number.map(|number| number.to_le_bytes().into()),
                };
                entry.locations.extend(bytes.map(|bytes| (0..u64::MAX, vec![Step::Bytes(bytes)])));
                entry.numbers.extend(number.map(|number| (gimli::DW_AT_const_value, number)));
            }
            gimli::DW_AT_decl_file | gimli::DW_AT_decl_line | gimli::DW_AT_decl_column | gimli::DW_AT_sibling => {}
            name => {
                let computed = attribute.exprloc_value().map(|it| match *it.0 {
                    [GNU_VARIABLE_VALUE, a, b, c, d] => Formula::Variable(u32::from_le_bytes([a, b, c, d]) as usize),
                    _ => Formula::Steps(steps(it, unit.encoding(), Some(unit))),
                });
                let formula = computed.or(reference.map(Formula::Variable));
                entry.formulas.extend(formula.map(|formula| (name, formula)));
                entry.numbers.extend(number.map(|number| (name, number)));
            }
        }
        Ok(())
    }

    pub fn get(&self, id: usize) -> Option<&Entry> {
        self.all.get(&id)
    }

    pub fn children<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = (usize, &'a Entry)> {
        entry.children.iter().filter_map(|&id| Some((id, self.get(id)?)))
    }

    /// The entry, and then those that it takes its name and type from.
    pub fn origins<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = &'a Entry> {
        std::iter::successors(Some(entry), |entry| self.get(entry.origin?)).take(MOST_ORIGINS)
    }

    pub fn name<'a>(&'a self, entry: &'a Entry) -> Option<&'a str> {
        self.origins(entry).find_map(|entry| entry.name.as_deref())
    }

    pub fn symbol<'a>(&'a self, entry: &'a Entry) -> Option<&'a str> {
        self.origins(entry).find_map(|entry| entry.symbol.as_deref()).or_else(|| self.name(entry))
    }

    /// The entries that hold this one, up to its unit.
    pub fn ancestors<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = &'a Entry> {
        std::iter::successors(Some(entry), |entry| self.get(entry.parent?)).skip(1)
    }

    /// Whether the DWARF's name for the language of the entry's unit has this word.
    fn is_in_language(&self, entry: &Entry, word: &str) -> bool {
        let language = self.ancestors(entry).last().and_then(|unit| unit.number(gimli::DW_AT_language));
        language.and_then(|it| gimli::DwLang(it as u16).static_string()).is_some_and(|it| it.contains(word))
    }

    pub fn is_fortran(&self, entry: &Entry) -> bool {
        self.is_in_language(entry, "Fortran")
    }

    pub fn is_opencl(&self, entry: &Entry) -> bool {
        self.is_in_language(entry, "OpenCL")
    }

    /// Whether it is not in a kind of C, and so has C++'s symbols.
    pub fn is_cplusplus(&self, entry: &Entry) -> bool {
        self.is_in_language(entry, "plus") || !self.is_in_language(entry, "LANG_C") && !self.is_opencl(entry)
    }

    /// The namespaces, classes and modules that an entry is declared in, as `outer::inner::`.
    pub fn prefix(&self, entry: &Entry) -> String {
        let is_named_scope = |outer: &&Entry| match outer.tag {
            gimli::DW_TAG_enumeration_type => outer.number(gimli::DW_AT_enum_class).is_some(),
            tag => matches!(tag, gimli::DW_TAG_namespace | gimli::DW_TAG_module) || NAMED_TYPES.contains(&tag),
        };
        let outer = self.ancestors(self.origins(entry).last().unwrap_or(entry)).filter(is_named_scope);
        outer.filter_map(|it| it.name.as_ref()).fold(String::new(), |inner, name| format!("{name}::{inner}"))
    }

    pub fn full_name(&self, entry: &Entry) -> Option<String> {
        Some(self.prefix(entry) + self.name(entry)?)
    }

    /// What a name can mean outside functions, seen from inside `function`. As in C++, the nearest scope wins, and
    /// then the function's own unit. If no scope around has the name, all that end in it are given.
    pub fn globals(&self, name: &str, function: Option<&Entry>, fits: impl Fn(&Entry) -> bool) -> Vec<(usize, &Entry)> {
        let name = squeezed(name);
        let here = function.map(|it| squeezed(&self.prefix(it))).unwrap_or_default();
        let (name, here) = name.strip_prefix("::").map_or((&*name, &*here), |name| (name, ""));
        let unit = |entry| self.ancestors(entry).last().map(std::ptr::from_ref);
        let own_units: Vec<_> = function.into_iter().flat_map(|it| self.origins(it)).map(unit).collect();
        let ranked = self.globals.get(last_component(name)).into_iter().flatten().filter_map(|&id| {
            let entry = self.get(id).filter(|entry| fits(entry))?;
            let full = squeezed(&self.full_name(entry)?);
            let scope = full.strip_suffix(name).filter(|scope| scope.is_empty() || scope.ends_with("::"))?;
            let is_shared = self.origins(entry).any(|it| it.number(gimli::DW_AT_external).is_some());
            let is_in_reach = is_shared || self.origins(entry).any(|it| own_units.contains(&unit(it)));
            Some(((here.starts_with(scope).then_some(scope.len()), is_in_reach), id, entry))
        });
        let ranked: Vec<_> = ranked.collect();
        let best = ranked.iter().map(|(rank, ..)| *rank).max();
        ranked.into_iter().filter(|(rank, ..)| Some(*rank) == best).map(|(_, id, entry)| (id, entry)).collect()
    }

    /// The function at `address`, then each block and inlined call down to the innermost.
    pub fn scopes_at(&self, address: u64) -> Vec<usize> {
        let covers = |id: &usize| self.get(*id).is_some_and(|entry| entry.covers(address));
        let function = self.functions.iter().copied().find(covers);
        std::iter::successors(function, |&id| self.get(id)?.children.iter().copied().find(covers)).collect()
    }

    /// The real function at `address`.
    pub fn function_at(&self, address: u64) -> Option<&Entry> {
        self.functions().find(|function| function.covers(address))
    }

    /// Those that have code.
    pub fn functions(&self) -> impl Iterator<Item = &Entry> {
        self.functions.iter().filter_map(|&id| self.get(id))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (usize, &Entry)> {
        self.all.iter().map(|(&id, entry)| (id, entry))
    }

    /// `function` with all its blocks, inlined calls and variables.
    pub fn within<'a>(&'a self, function: &'a Entry) -> Vec<&'a Entry> {
        let mut all = vec![function];
        let mut done = 0;
        while let Some(&entry) = all.get(done) {
            all.extend(self.children(entry).map(|(_, child)| child));
            done += 1;
        }
        all
    }

    /// Unoptimised code keeps all parameters in the frame, and has no call sites described.
    pub fn is_optimised(&self, function: &Entry) -> bool {
        let is_in_frame =
            |it: &Entry| matches!(&it.locations[..], [(_, steps)] if matches!(steps[..], [Step::FramePlus(_), ..]));
        let marks = [gimli::DW_AT_call_all_calls, gimli::DW_AT_GNU_all_call_sites];
        let mut parameters = self.children(function).filter(|(_, it)| it.tag == gimli::DW_TAG_formal_parameter);
        marks.iter().any(|&mark| function.number(mark).is_some()) || !parameters.all(|(_, it)| is_in_frame(it))
    }

    /// The copy of an OpenCL kernel's body that was inlined into it. The two count as one frame.
    pub fn inlined_body<'a>(&'a self, kernel: &'a Entry) -> Option<&'a Entry> {
        let is_kernel = kernel.tag == gimli::DW_TAG_subprogram && self.is_opencl(kernel);
        let is_body = |it: &&Entry| it.tag == gimli::DW_TAG_inlined_subroutine && self.name(it) == self.name(kernel);
        self.children(kernel).map(|(_, child)| child).find(is_body).filter(|_| is_kernel)
    }

    /// The lowest address of each inlined copy of the functions whose name fits.
    pub fn inlined_copies(&self, fits: impl Fn(&str) -> bool) -> Vec<u64> {
        let copies = self.all.values().filter(|entry| entry.tag == gimli::DW_TAG_inlined_subroutine);
        let named = copies.filter(|entry| self.name(entry).is_some_and(&fits));
        named.filter_map(|entry| entry.ranges.iter().map(|range| range.start).min()).collect()
    }

    /// The variables and parameters of one scope, with those that an optimised copy has left out.
    pub fn variables<'a>(&'a self, scope: &'a Entry) -> Vec<&'a Entry> {
        let is_variable = |entry: &&Entry| matches!(entry.tag, gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter);
        let own = |scope: &'a Entry| self.children(scope).map(|(_, entry)| entry).filter(is_variable);
        let mut found: Vec<&Entry> = own(scope).collect();
        let declared: Vec<_> = self.origins(scope).skip(1).take(1).flat_map(own).collect();
        let position = |among: &[&Entry], entry| among.iter().position(|it| self.name(it) == self.name(entry));
        let inherited: Vec<_> = declared.iter().copied().filter(|entry| position(&found, entry).is_none()).collect();
        found.extend(inherited);
        found.sort_by_key(|entry| position(&declared, entry).unwrap_or(usize::MAX));
        found.retain(|entry| self.name(entry).is_some());
        found
    }

    /// How to compute the canonical frame address at `address`. Only GCC says.
    pub fn frame_address(&self, address: u64) -> Option<Vec<Step>> {
        let mut section = gimli::DebugFrame::new(&self.call_frames, LittleEndian);
        section.set_address_size(8);
        let bases = gimli::BaseAddresses::default();
        let mut context = Box::new(gimli::UnwindContext::new());
        let row = section.unwind_info_for_address(&bases, &mut context, address, gimli::DebugFrame::cie_from_offset);
        Some(match row.ok()?.cfa() {
            gimli::CfaRule::Expression(expression) => {
                let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
                steps(expression.get(&section).ok()?, encoding, None)
            }
            gimli::CfaRule::RegisterAndOffset { .. } => return None,
        })
    }
}
