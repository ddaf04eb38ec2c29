//! Source lines and inlining.
//!
//! The DWARF is flattened once into sorted tables, so that any thread can look an address up without a lock.
//! Damaged debug information never stops a kernel from running: what could be read is used.

mod dwarf;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

pub(crate) use dwarf::read;

use crate::Error;

/// A position in the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceLine<'a> {
    /// The path at compile time, joined to the compiler's working directory.
    pub file: &'a str,
    pub line: u32,
    /// 0 if unknown.
    pub column: u32,
}

/// One level of inlining.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub function: Option<&'a str>,
    /// `None` for code that the compiler attributes to no line.
    pub source: Option<SourceLine<'a>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Position {
    file: Option<u32>,
    /// 0 for none.
    line: u32,
    column: u32,
}

/// Holds from its address up to the next row's.
struct Row {
    address: u64,
    position: Position,
    is_statement: bool,
    ends_prologue: bool,
    ends_sequence: bool,
}

/// A function, or one inlined copy of a function.
struct Scope {
    name: Option<u32>,
    /// The scope that this one was inlined into, which has a lower index, and the position of the call.
    caller: Option<(usize, Position)>,
    /// Its lowest address.
    start: u64,
}

struct Span {
    addresses: Range<u64>,
    scope: usize,
    /// The nearest earlier span that was still open at this one's start.
    outer: Option<usize>,
}

#[derive(Default)]
pub struct DebugInfo {
    files: Vec<String>,
    names: Vec<String>,
    rows: Vec<Row>,
    scopes: Vec<Scope>,
    spans: Vec<Span>,
    /// The MD5 of each file that has one, by its path.
    checksums: HashMap<String, [u8; 16]>,
    producer: Option<String>,
    damage: Option<Error>,
}

/// Whether code from this file is better blamed on the line that called it.
pub fn is_library_source(path: &str) -> bool {
    const PARTS: [&str; 14] = [
        "/usr/include/",
        "/usr/lib/",
        "/opt/rocm",
        "/lib/clang/",
        "/include/c++/",
        "/include/hip/",
        "/include/hipcub/",
        "/include/rocprim/",
        "/include/rocwmma/",
        "/include/thrust/",
        "/triton/language/",
        "/gluon/language/",
        "/torch/_inductor/runtime/",
        "/wavetrap.h",
    ];
    PARTS.iter().any(|part| path.contains(part))
}

impl DebugInfo {
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Why some or all of the debug information is missing, if it could not be read.
    pub fn damage(&self) -> Option<&Error> {
        self.damage.as_ref()
    }

    pub fn files(&self) -> &[String] {
        &self.files
    }

    /// The MD5 of a source file as it was compiled. DWARF has these from version 5 on, and GCC leaves them out.
    pub fn checksum(&self, path: &str) -> Option<[u8; 16]> {
        self.checksums.get(path).copied()
    }

    /// What the first unit says about its compiler.
    pub fn producer(&self) -> Option<&str> {
        self.producer.as_deref()
    }

    /// The innermost line of the instruction at `address`, exactly as the line table has it.
    pub fn line_at(&self, address: u64) -> Option<SourceLine<'_>> {
        self.source(self.rows[self.row_at(address)?].position)
    }

    /// Where the code begins that has the same row of the line table as the instruction at `address`.
    pub fn start_of_position(&self, address: u64) -> Option<u64> {
        Some(self.rows[self.row_at(address)?].address)
    }

    /// The line to show a person. For code with no line of its own: the line that called it if it was inlined, or else
    /// the last line before it in the same function.
    pub fn nearest_line(&self, address: u64) -> Option<SourceLine<'_>> {
        self.line_at(address).or_else(|| self.frames(address).iter().find_map(|frame| frame.source)).or_else(|| {
            let start = self.callers(self.scope_at(address)).last().map_or(0, |scope| scope.start);
            let earlier = self.rows[..self.row_at(address)?].iter().rev();
            earlier
                .take_while(|row| !row.ends_sequence && row.address >= start)
                .find_map(|row| self.source(row.position))
        })
    }

    /// The same, but for a library's code that was inlined, the line that called it.
    pub fn users_line(&self, address: u64) -> Option<SourceLine<'_>> {
        let is_users = |source: &SourceLine| !is_library_source(source.file);
        let callers = || self.frames(address).into_iter().filter_map(|frame| frame.source).find(is_users);
        self.nearest_line(address).map(|own| if is_users(&own) { own } else { callers().unwrap_or(own) })
    }

    /// The innermost function first, then each one that it was inlined into, at the line of the call.
    pub fn frames(&self, address: u64) -> Vec<Frame<'_>> {
        let mut source = self.line_at(address);
        let mut frames = Vec::new();
        for scope in self.callers(self.scope_at(address)) {
            frames.push(Frame { function: scope.name.map(|name| &*self.names[name as usize]), source });
            source = scope.caller.and_then(|(_, call)| self.source(call));
        }
        if frames.is_empty() && source.is_some() {
            frames.push(Frame { function: None, source });
        }
        frames
    }

    /// Where to stop for a breakpoint at `file:line`: the line's first instruction in each function and inlined copy.
    ///
    /// `file` is any tail of the path, in whole components. A call of an inlined function counts as code of its line.
    pub fn addresses_of_line(&self, file: &str, line: u32) -> Vec<u64> {
        // A statement is preferred to an instruction that was hoisted above it, and either to a function's prologue.
        let mut first: BTreeMap<Option<usize>, (u8, u64)> = BTreeMap::new();
        for (position, scope, rank, address) in self.stops_in(file) {
            if position.line == line {
                let best = first.entry(scope).or_insert((rank, address));
                *best = (rank, address).min(*best);
            }
        }
        let mut addresses: Vec<_> = first.into_values().map(|(_, address)| address).collect();
        addresses.sort_unstable();
        addresses.dedup();
        addresses
    }

    /// The lines of `file` that have code, in order.
    pub fn lines_with_code(&self, file: &str) -> Vec<u32> {
        let mut lines: Vec<_> = self.stops_in(file).map(|(position, ..)| position.line).collect();
        lines.sort_unstable();
        lines.dedup();
        lines
    }

    /// The address after the prologue of the function that starts at `entry`.
    pub fn prologue_end(&self, entry: u64) -> Option<u64> {
        let function = |address| self.callers(self.scope_at(address)).last().map(|scope| scope.start);
        let rows = self.rows[self.rows.partition_point(|row| row.address < entry)..].iter();
        let own = rows.skip_while(|row| row.ends_sequence && row.address == entry);
        let row = own.take_while(|row| !row.ends_sequence).find(|row| row.ends_prologue)?;
        (function(row.address) == function(entry)).then_some(row.address)
    }

    /// Every place in `file` to stop at: its position, scope, rank (lower is better) and address.
    fn stops_in(&self, file: &str) -> impl Iterator<Item = (Position, Option<usize>, u8, u64)> {
        let fits: Vec<bool> = self.files.iter().map(|path| path_ends_with(path, file)).collect();
        let rows = self.rows.windows(2).filter(|pair| !pair[0].ends_sequence && pair[0].address < pair[1].address);
        let rows =
            rows.map(|pair| (&pair[0], if pair[0].ends_prologue { 0 } else { 2 - u8::from(pair[0].is_statement) }));
        let calls = self.scopes.iter();
        let calls = calls.filter_map(|scope| scope.caller.map(|(caller, call)| (call, Some(caller), 1, scope.start)));
        let is_in_file =
            move |position: &Position| position.line > 0 && position.file.is_some_and(|f| fits[f as usize]);
        let also_in_file = is_in_file.clone();
        rows.filter(move |(row, _)| is_in_file(&row.position))
            .map(|(row, rank)| (row.position, self.scope_at(row.address), rank, row.address))
            .chain(calls.filter(move |(call, ..)| also_in_file(call)))
    }

    fn row_at(&self, address: u64) -> Option<usize> {
        let index = self.rows.partition_point(|row| row.address <= address).checked_sub(1)?;
        (!self.rows[index].ends_sequence).then_some(index)
    }

    fn scope_at(&self, address: u64) -> Option<usize> {
        let last = self.spans.partition_point(|span| span.addresses.start <= address).checked_sub(1);
        let mut open = std::iter::successors(last, |&index| self.spans[index].outer).map(|index| &self.spans[index]);
        open.find(|span| span.addresses.contains(&address)).map(|span| span.scope)
    }

    fn callers(&self, scope: Option<usize>) -> impl Iterator<Item = &Scope> {
        let caller = |&index: &usize| self.scopes[index].caller.map(|(caller, _)| caller);
        std::iter::successors(scope, caller).map(|index| &self.scopes[index])
    }

    fn source(&self, Position { file, line, column }: Position) -> Option<SourceLine<'_>> {
        (line > 0).then_some(SourceLine { file: &self.files[file? as usize], line, column })
    }
}

fn path_ends_with(path: &str, tail: &str) -> bool {
    fn components(path: &str) -> impl Iterator<Item = &str> {
        path.rsplit(['/', '\\']).filter(|part| !matches!(*part, "" | "."))
    }
    let mut own = components(path);
    // Only the part after the last `..` is compared, since the rest depends on the working directory.
    components(tail).take_while(|&part| part != "..").all(|part| own.next() == Some(part))
        && components(tail).next().is_some_and(|name| name != "..")
}

#[cfg(test)]
mod tests {
    use super::path_ends_with;

    #[test]
    fn a_path_matches_by_whole_components() {
        for tail in ["k.cl", "./k.cl", "src/k.cl", "/home/src/k.cl", "../src/k.cl"] {
            assert!(path_ends_with("/home/./src/k.cl", tail), "{tail}");
        }
        for tail in ["", ".cl", "rc/k.cl", "other/k.cl", ".."] {
            assert!(!path_ends_with("/home/./src/k.cl", tail), "{tail}");
        }
    }
}
