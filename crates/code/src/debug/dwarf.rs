//! Flattens DWARF line programs and function entries into a [`DebugInfo`].

use std::borrow::Cow;
use std::collections::HashMap;

use gimli::{AttributeValue, DebuggingInformationEntry, Dwarf, EndianSlice, LittleEndian, Unit};

use super::{DebugInfo, Position, Row, Scope, Span};
use crate::Error;
use crate::elf::{Section, section_at};
use crate::names::{self, OPENCL_BODY_PREFIX};

type Slice<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'u, 'a> = DebuggingInformationEntry<'u, 'u, Slice<'a>>;

/// An inlined copy refers to an abstract function, and that to a declaration. A longer chain means a cycle.
const MAX_REFERENCES: usize = 8;

pub(crate) fn read<'a>(loaded: &[Section], debug_section: impl Fn(&str) -> Result<Cow<'a, [u8]>, Error>) -> DebugInfo {
    let damaged = |cause| Error::damaged("debug information", cause);
    let sections = match gimli::DwarfSections::load(|id| debug_section(id.name())) {
        Ok(sections) => sections,
        Err(error) => return DebugInfo { damage: Some(error), ..DebugInfo::default() },
    };
    let dwarf = sections.borrow(|data| EndianSlice::new(data, LittleEndian));
    let mut damage = None;
    let mut units = Vec::new();
    let mut headers = dwarf.units();
    while let Some(header) = headers.next().transpose() {
        match header.and_then(|header| dwarf.unit(header)) {
            Ok(unit) => units.push(unit),
            Err(cause) => damage = Some(damaged(cause)),
        }
    }
    let mut builder = Builder {
        loaded,
        dwarf: &dwarf,
        units: &units,
        info: DebugInfo::default(),
        files: Interner::default(),
        names: Interner::default(),
        sequences: Vec::new(),
    };
    for unit in &units {
        if let Err(cause) = builder.add_unit(unit) {
            damage = Some(damaged(cause));
        }
    }
    DebugInfo { damage, ..builder.finish() }
}

#[derive(Default)]
struct Interner(HashMap<String, u32>);

impl Interner {
    fn index(&mut self, text: String) -> u32 {
        let next = self.0.len() as u32;
        *self.0.entry(text).or_insert(next)
    }

    fn into_list(self) -> Vec<String> {
        let mut list = vec![String::new(); self.0.len()];
        self.0.into_iter().for_each(|(text, index)| list[index as usize] = text);
        list
    }
}

struct Builder<'u, 'a> {
    loaded: &'u [Section],
    dwarf: &'u Dwarf<Slice<'a>>,
    units: &'u [Unit<Slice<'a>>],
    info: DebugInfo,
    files: Interner,
    names: Interner,
    sequences: Vec<Vec<Row>>,
}

impl<'u, 'a> Builder<'u, 'a> {
    /// A linker keeps the debug information of code that it drops, and points it at 0 or -1.
    fn is_code(&self, address: u64) -> bool {
        section_at(self.loaded, address).is_some_and(|section| section.is_executable)
    }

    fn text(&self, unit: &Unit<Slice<'a>>, value: AttributeValue<Slice<'a>>) -> Option<String> {
        Some(self.dwarf.attr_string(unit, value).ok()?.to_string_lossy().into_owned())
    }

    fn add_unit(&mut self, unit: &'u Unit<Slice<'a>>) -> gimli::Result<()> {
        if self.info.producer.is_none() {
            self.info.producer = self.producer(unit);
        }
        let files = self.add_files(unit);
        self.add_rows(unit, &files)?;
        self.add_scopes(unit, &files)
    }

    fn producer(&self, unit: &Unit<Slice<'a>>) -> Option<String> {
        let mut entries = unit.entries();
        let (_, root) = entries.next_dfs().ok()??;
        self.text(unit, root.attr_value(gimli::DW_AT_producer).ok()??)
    }

    /// Maps the unit's file numbers to ours.
    fn add_files(&mut self, unit: &Unit<Slice<'a>>) -> Vec<Option<u32>> {
        let Some(header) = unit.line_program.as_ref().map(|program| program.header()) else { return Vec::new() };
        let working_directory = unit.comp_dir.map(|path| path.to_string_lossy().into_owned());
        // Numbers start at 0 in DWARF 5, and at 1 before it.
        let paths = (0..=header.file_names().len() as u64).map(|number| {
            let file = header.file(number)?;
            let directory = file.directory(header).filter(|_| file.directory_index() != 0);
            let directory = directory.and_then(|value| self.text(unit, value));
            let parts = [working_directory.clone(), directory, Some(self.text(unit, file.path_name())?)];
            let path = parts.into_iter().flatten().fold(String::new(), join);
            if header.file_has_md5() {
                self.info.checksums.insert(path.clone(), *file.md5());
            }
            Some(self.files.index(path))
        });
        paths.collect()
    }

    fn add_rows(&mut self, unit: &Unit<Slice<'a>>, files: &[Option<u32>]) -> gimli::Result<()> {
        let Some(program) = unit.line_program.clone() else { return Ok(()) };
        let mut rows = program.rows();
        let mut sequence: Vec<Row> = Vec::new();
        while let Some((_, row)) = rows.next_row()? {
            let column = match row.column() {
                gimli::ColumnType::LeftEdge => 0,
                gimli::ColumnType::Column(column) => column.get(),
            };
            // Where rows share an address, the last gives the line, and their flags are combined.
            let replaced = sequence.pop_if(|last| last.address == row.address());
            let position = position(files, Some(row.file_index()), row.line().map(u64::from), Some(column));
            sequence.push(Row {
                address: row.address(),
                position,
                is_statement: row.is_stmt()
                    || replaced.as_ref().is_some_and(|last| last.is_statement && last.position.line == position.line),
                ends_prologue: row.prologue_end() || replaced.is_some_and(|last| last.ends_prologue),
                ends_sequence: row.end_sequence(),
            });
            if row.end_sequence() {
                let rows = std::mem::take(&mut sequence);
                if self.is_code(rows[0].address) && rows.is_sorted_by_key(|row| row.address) {
                    self.sequences.push(rows);
                }
            }
        }
        Ok(())
    }

    fn add_scopes(&mut self, unit: &'u Unit<Slice<'a>>, files: &[Option<u32>]) -> gimli::Result<()> {
        let mut entries = unit.entries();
        let mut depth = 0;
        let mut open: Vec<(isize, usize)> = Vec::new();
        while let Some((step, entry)) = entries.next_dfs()? {
            depth += step;
            let is_inlined = entry.tag() == gimli::DW_TAG_inlined_subroutine;
            while open.pop_if(|&mut (level, _)| level >= depth).is_some() {}
            if !is_inlined && entry.tag() != gimli::DW_TAG_subprogram {
                continue;
            }
            let ranges = self.ranges(unit, entry)?;
            let Some(start) = ranges.iter().map(|range| range.start).min() else { continue };
            let (name, is_opencl_body) = self.name(unit, entry).unzip();
            let name = name.map(|name| self.names.index(name));
            let caller = open.last().map(|&(_, scope)| scope).filter(|_| is_inlined);
            // clang wraps an OpenCL kernel's body in a function of the same name. That wrapper is no frame of the
            // user's.
            if let Some(wrapper) = caller.filter(|&c| is_opencl_body == Some(true) && self.info.scopes[c].name == name)
            {
                open.push((depth, wrapper));
                continue;
            }
            let number = |attribute| match entry.attr_value(attribute).ok()?? {
                AttributeValue::FileIndex(index) => Some(index),
                value => value.udata_value(),
            };
            let [file, line, column] =
                [gimli::DW_AT_call_file, gimli::DW_AT_call_line, gimli::DW_AT_call_column].map(number);
            let scope = self.info.scopes.len();
            self.info.scopes.push(Scope {
                name,
                caller: caller.map(|c| (c, position(files, file, line, column))),
                start,
            });
            self.info.spans.extend(ranges.into_iter().map(|addresses| Span { addresses, scope, outer: None }));
            open.push((depth, scope));
        }
        Ok(())
    }

    fn ranges(&self, unit: &Unit<Slice<'a>>, entry: &Entry<'_, 'a>) -> gimli::Result<Vec<std::ops::Range<u64>>> {
        let low = entry.attr_value(gimli::DW_AT_low_pc)?.map(|value| self.dwarf.attr_address(unit, value));
        let mut ranges = Vec::new();
        if let Some(list) = entry.attr_value(gimli::DW_AT_ranges)? {
            if let Some(mut list) = self.dwarf.attr_ranges(unit, list)? {
                while let Some(range) = list.next()? {
                    ranges.push(range.begin..range.end);
                }
            }
        } else if let (Some(low), Some(high)) = (low.transpose()?.flatten(), entry.attr_value(gimli::DW_AT_high_pc)?) {
            let end = high.udata_value().map(|size| low.saturating_add(size));
            ranges.extend(end.or(self.dwarf.attr_address(unit, high)?).map(|end| low..end));
        }
        ranges.retain(|range| !range.is_empty() && self.is_code(range.start));
        Ok(ranges)
    }

    /// The function's name, and whether it is the body of an OpenCL kernel.
    fn name(&self, mut unit: &'u Unit<Slice<'a>>, entry: &Entry<'_, 'a>) -> Option<(String, bool)> {
        let mut offset = entry.offset();
        for _ in 0..MAX_REFERENCES {
            let entry = unit.entry(offset).ok()?;
            let value = |attribute| entry.attr_value(attribute).ok().flatten();
            let [symbol, name] = [gimli::DW_AT_linkage_name, gimli::DW_AT_name].map(|at| self.text(unit, value(at)?));
            if let Some(shown) = name.as_deref().or(symbol.as_deref()) {
                let is_body = [&symbol, &name].into_iter().flatten().any(|text| text.starts_with(OPENCL_BODY_PREFIX));
                return Some((names::bare_name(shown).into_owned(), is_body));
            }
            (unit, offset) = match value(gimli::DW_AT_abstract_origin).or_else(|| value(gimli::DW_AT_specification))? {
                AttributeValue::UnitRef(offset) => (unit, offset),
                AttributeValue::DebugInfoRef(offset) => {
                    self.units.iter().find_map(|unit| Some((unit, offset.to_unit_offset(&unit.header)?)))?
                }
                _ => return None,
            };
        }
        None
    }

    fn finish(mut self) -> DebugInfo {
        self.sequences.sort_by_key(|rows| rows[0].address);
        let mut info = self.info;
        for rows in self.sequences {
            // Identical functions that the linker folded into one leave overlapping sequences.
            if info.rows.last().is_none_or(|last| last.address <= rows[0].address) {
                info.rows.extend(rows);
            }
        }
        // A callee's scope has a higher index than its caller's, so it sorts later and is found first.
        info.spans.sort_by_key(|span| (span.addresses.start, span.scope));
        let mut open: Vec<usize> = Vec::new();
        for index in 0..info.spans.len() {
            let start = info.spans[index].addresses.start;
            while open.pop_if(|&mut outer| info.spans[outer].addresses.end <= start).is_some() {}
            info.spans[index].outer = open.last().copied();
            open.push(index);
        }
        DebugInfo { files: self.files.into_list(), names: self.names.into_list(), ..info }
    }
}

fn position(files: &[Option<u32>], file: Option<u64>, line: Option<u64>, column: Option<u64>) -> Position {
    let narrow = |number: Option<u64>| number.and_then(|number| u32::try_from(number).ok()).unwrap_or(0);
    let file = file.and_then(|number| *files.get(usize::try_from(number).ok()?)?);
    Position { file, line: narrow(line), column: narrow(column) }
}

fn join(directory: String, path: String) -> String {
    let is_absolute =
        path.starts_with(['/', '\\']) || path.get(1..3).is_some_and(|drive| matches!(drive, ":\\" | ":/"));
    if is_absolute || directory.is_empty() {
        return path;
    }
    format!("{}/{}", directory.trim_end_matches('/'), path.trim_start_matches("./"))
}
