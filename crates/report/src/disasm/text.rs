//! The listing for people: with source lines, a label at every branch target, and no padding.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};
use std::io::{self, Write};

use wavetrap_code::{SourceLine, demangle, read_source};
use wavetrap_isa::{Encoded, Text};

use super::{Line, ListedFunction, drain_if_full};
use crate::text::clipped;
use crate::{Style, Tone, clean, short_path};

#[derive(Clone, Copy, Default)]
pub struct ListingOptions {
    pub style: Style,
    /// Show each instruction's words after its text.
    pub encodings: bool,
    pub source: bool,
}

pub fn write_listing(out: &mut dyn Write, functions: &[ListedFunction], options: ListingOptions) -> io::Result<()> {
    let mut writer = Writer { options, ..Default::default() };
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

#[derive(Default)]
struct Writer<'a> {
    options: ListingOptions,
    buffer: Vec<u8>,
    sources: HashMap<&'a str, SourceFile>,
    /// The last source line that was shown.
    shown: Option<SourceLine<'a>>,
    /// Lines that have been decoded, and the addresses of labels that have not been written.
    waiting: VecDeque<Line<'a>>,
    labels: BinaryHeap<Reverse<u64>>,
}

/// The lines of the listing that introduce a file's lines. Optimised code returns to each of them many times.
struct SourceFile {
    /// Empty if the file cannot be read.
    lines: Vec<String>,
    headings: HashMap<u32, String>,
}

impl<'a> Writer<'a> {
    fn function(&mut self, out: &mut dyn Write, function: &ListedFunction<'a>) -> io::Result<()> {
        /// No branch reaches further back, so a line that is this far behind the decoder has all its labels.
        const REACH: u64 = 4 << 15;
        self.heading(function)?;
        self.shown = None;
        self.labels = function.labels().map(|label| Reverse(label.address)).collect();
        let mut waiting = std::mem::take(&mut self.waiting);
        function.for_each_line(|line| {
            let target = line.branch_target().filter(|&target| function.contains(target));
            self.labels.extend(target.map(Reverse));
            while let Some(oldest) = waiting.pop_front_if(|oldest| line.address - oldest.address > REACH) {
                self.line(out, function, &oldest)?;
            }
            waiting.push_back(*line);
            Ok(())
        })?;
        waiting.iter().try_for_each(|line| self.line(out, function, line))?;
        waiting.clear();
        self.waiting = waiting;
        Ok(())
    }

    fn line(&mut self, out: &mut dyn Write, function: &ListedFunction<'a>, line: &Line) -> io::Result<()> {
        // A branch may land inside an instruction, and then its label comes before the next one.
        while let Some(&Reverse(address)) = self.labels.peek().filter(|label| label.0 <= line.address) {
            self.labels.pop();
            if self.labels.peek() != Some(&Reverse(address)) {
                match function.label_at(address) {
                    Some(name) => self.buffer.text(&clean(name)),
                    None => write_local_label(&mut self.buffer, function, address),
                }
                self.buffer.text(":\n");
            }
        }
        if line.address >= function.code_end && line.instruction.as_ref().is_some_and(Encoded::is_padding) {
            return Ok(());
        }
        if self.options.source
            && let Some(source) = function.object.debug_info().line_at(line.address)
            && self.shown.is_none_or(|shown| shown.line != source.line || shown.file != source.file)
        {
            self.shown = Some(source);
            self.source_line(source);
        }
        self.instruction(function, line)?;
        drain_if_full(&mut self.buffer, out)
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
    fn instruction(&mut self, function: &ListedFunction, line: &Line) -> io::Result<()> {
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
            if function.contains(target) {
                write_local_label(out, function, target);
            } else if let Some(other) = function.object.symbol_at(target) {
                write!(out, "{}+{:#x}", clean(&other.name), target - other.address)?;
            } else {
                out.hex(target);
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

/// Named after its offset, as a breakpoint or a finding is: `.L_0x1a4` is `kernel+0x1a4`.
fn write_local_label(out: &mut Vec<u8>, function: &ListedFunction, address: u64) {
    out.text(".L_");
    out.hex(address - function.address);
}
