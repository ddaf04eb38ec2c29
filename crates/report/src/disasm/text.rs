//! The listing for people: with source lines, a label at every branch target, and no padding.

use std::collections::HashMap;
use std::io::{self, Write};

use wavetrap_code::{SourceLine, demangle};
use wavetrap_isa::Text;

use super::{Line, ListedFunction, drain_if_full};
use crate::text::clipped;
use crate::{Style, Tone, clean, read_source, short_path};

#[derive(Clone, Copy)]
pub struct ListingOptions {
    pub style: Style,
    /// Show each instruction's words after its text.
    pub encodings: bool,
    pub source: bool,
}

pub fn write_listing(out: &mut dyn Write, functions: &[ListedFunction], options: ListingOptions) -> io::Result<()> {
    let mut writer = Writer { options, buffer: Vec::new(), sources: HashMap::new() };
    for of_object in functions.chunk_by(|a, b| std::ptr::eq(a.object, b.object)) {
        let object = of_object[0].object;
        let gap = if std::ptr::eq(object, functions[0].object) { "" } else { "\n" };
        let heading = format_args!("; {}, code object version {}", object.target_id(), object.version());
        writeln!(writer.buffer, "{gap}{}", options.style.paint(Tone::Faint, heading))?;
        for function in of_object {
            writer.function(out, function)?;
        }
    }
    out.write_all(&writer.buffer)
}

struct Writer<'a> {
    options: ListingOptions,
    buffer: Vec<u8>,
    sources: HashMap<&'a str, SourceFile>,
}

/// The lines of the listing that introduce a file's lines. Optimised code returns to each of them many times.
struct SourceFile {
    /// Empty if the file cannot be read.
    lines: Vec<String>,
    headings: HashMap<u32, String>,
}

/// The addresses in a function that have a label, in order. Those with no symbol are numbered.
struct Labels(Vec<(u64, String)>);

impl Labels {
    fn of(function: &ListedFunction) -> io::Result<Labels> {
        let mut addresses: Vec<u64> = function.labels().map(|label| label.address).collect();
        function.for_each_line(|line| {
            addresses.extend(line.branch_target().filter(|target| (function.address..function.end).contains(target)));
            Ok(())
        })?;
        addresses.sort_unstable();
        addresses.dedup();
        let name =
            |index, address| function.label_at(address).map_or_else(|| format!(".L{index}"), |name| clean(name).into());
        Ok(Labels((1..).zip(addresses).map(|(index, address)| (address, name(index, address))).collect()))
    }

    fn at(&self, address: u64) -> Option<&str> {
        Some(&self.0[self.0.binary_search_by_key(&address, |label| label.0).ok()?].1)
    }
}

impl<'a> Writer<'a> {
    fn function(&mut self, out: &mut dyn Write, function: &ListedFunction<'a>) -> io::Result<()> {
        let style = self.options.style;
        self.heading(function)?;
        let labels = Labels::of(function)?;
        let mut unplaced = labels.0.iter().peekable();
        let debug_info = self.options.source.then(|| function.object.debug_info()).filter(|info| !info.is_empty());
        let mut shown: Option<SourceLine> = None;
        function.for_each_line(|line| {
            let is_filler = || line.instruction.is_some_and(|it| matches!(it.mnemonic(), "s_nop" | "s_code_end"));
            // A branch may land inside an instruction, and then its label comes before the next one.
            while let Some((_, label)) = unplaced.next_if(|(address, _)| *address <= line.address) {
                writeln!(self.buffer, "{}:", style.paint(Tone::Margin, label))?;
            }
            if line.address >= function.code_end && is_filler() {
                return Ok(());
            }
            if let Some(source) = debug_info.and_then(|info| info.line_at(line.address))
                && shown.is_none_or(|shown| shown.line != source.line || shown.file != source.file)
            {
                shown = Some(source);
                self.source_line(source);
            }
            self.instruction(function, &labels, &line)?;
            drain_if_full(&mut self.buffer, out)
        })
    }

    fn heading(&mut self, function: &ListedFunction) -> io::Result<()> {
        let style = self.options.style;
        let kind = if function.is_kernel { "kernel" } else { "function" };
        let mut about =
            format!("; {kind}, wave{}, {} bytes", function.wave_size.lanes(), function.code_end - function.address);
        let demangled = demangle(function.name);
        if demangled != function.name {
            about = format!("{about}: {}", clean(&demangled));
        }
        writeln!(
            self.buffer,
            "\n{}:  {}",
            style.paint(Tone::Strong, clean(function.name)),
            style.paint(Tone::Faint, about)
        )
    }

    fn source_line(&mut self, source: SourceLine<'a>) {
        const LONGEST: usize = 160;
        let file = self.sources.entry(source.file).or_insert_with(|| {
            let text = read_source(source.file).unwrap_or_default();
            let lines = text.trim_start_matches('\u{feff}').lines().map(|line| clipped(line.trim(), LONGEST));
            SourceFile { lines: lines.collect(), headings: HashMap::new() }
        });
        self.buffer.text(file.headings.entry(source.line).or_insert_with(|| {
            let text = file.lines.get((source.line as usize).wrapping_sub(1)).map_or("", String::as_str);
            let heading = format!("; {}:{}  {text}", clean(short_path(source.file)), source.line);
            format!("  {}\n", self.options.style.paint(Tone::Good, heading.trim_end()))
        }));
    }

    #[inline]
    fn instruction(&mut self, function: &ListedFunction, labels: &Labels, line: &Line) -> io::Result<()> {
        const COMMENT_COLUMN: usize = 72;
        let out = &mut self.buffer;
        let start = out.len();
        out.text("    ");
        out.hex(line.address);
        out.text("  ");
        let target = line.branch_target();
        let symbol = target.and_then(|target| function.label_at(target)).map(clean);
        line.write_text(out, symbol.as_deref());
        if let (Some(target), None) = (target, symbol) {
            out.text("  ; -> ");
            match (labels.at(target), function.object.symbol_at(target)) {
                (Some(label), _) => out.text(label),
                (None, Some(other)) => write!(out, "{}+{:#x}", clean(&other.name), target - other.address)?,
                (None, None) => out.hex(target),
            }
        }
        if self.options.encodings && line.instruction.is_some() {
            out.resize(out.len().max(start + COMMENT_COLUMN), b' ');
            out.text(" ;");
            for word in line.bytes.as_chunks().0 {
                write!(out, " {:08x}", u32::from_le_bytes(*word))?;
            }
        }
        out.push(b'\n');
        Ok(())
    }
}
