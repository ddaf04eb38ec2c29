//! Statistics for a terminal. Names come last in a row, so that long ones leave the figures aligned.

use std::io::{self, Write};

use wavetrap_code::short_name;
use wavetrap_report::{Style, Tone, clean};

use super::sheets::{self, Sheet, Sources};
use super::{Detail, Statistics};
use crate::code::Listing;
use crate::compare::Comparison;
use crate::kernel::KernelStats;
use crate::run::Run;

const MOST_LINES: usize = 12;

struct Printer<'a> {
    out: &'a mut dyn Write,
    style: Style,
    sources: Sources,
}

impl<'a> Printer<'a> {
    fn new(out: &'a mut dyn Write, style: Style) -> Printer<'a> {
        Printer { out, style, sources: Sources::default() }
    }

    fn sheet(&mut self, indent: &str, sheet: &Sheet, most: usize) -> io::Result<()> {
        use std::fmt::Write;
        let columns = sheet.columns();
        let titles = columns.iter().map(|column| sheets::Cell { text: column.title.into(), tone: Tone::Strong });
        let mut line = String::new();
        let mut write_row = |cells: &mut dyn Iterator<Item = &sheets::Cell>| {
            line.clear();
            for (place, (column, cell)) in columns.iter().zip(cells).enumerate() {
                let is_last_text = column.is_text && place + 1 == columns.len();
                let width = if is_last_text { 0 } else { column.width.max(column.title.len()).min(u16::MAX.into()) };
                let text =
                    self.style.paint(if cell.text.is_empty() { Tone::Plain } else { cell.tone }, clean(&cell.text));
                let _ = if column.is_text { write!(line, "{text:width$}  ") } else { write!(line, "{text:>width$}  ") };
            }
            writeln!(self.out, "{indent}{}", line.trim_end())
        };
        write_row(&mut titles.collect::<Vec<_>>().iter())?;
        for row in (0..sheet.rows.min(most)).map(&sheet.row) {
            write_row(&mut columns.iter().map(|column| &row[column.index]))?;
        }
        if sheet.rows > most {
            writeln!(self.out, "{indent}and {} more", sheet.rows - most)?;
        }
        Ok(())
    }

    /// A table within a kernel's paragraph, if it has rows.
    fn inset(&mut self, sheet: &Sheet, most: usize) -> io::Result<()> {
        if sheet.rows == 0 {
            return Ok(());
        }
        writeln!(self.out)?;
        self.sheet("  ", sheet, most)
    }

    fn heading(&mut self, kernel: &KernelStats, rest: &str) -> io::Result<()> {
        let name = sheets::title(kernel);
        let name = self.style.paint(Tone::Strong, clean(&name));
        writeln!(self.out, "\n{name} on {}{rest}", kernel.origin.target_id)
    }

    fn facts(&mut self, facts: Vec<(&str, String)>) -> io::Result<()> {
        let mut write = |(label, text): (&str, String)| {
            writeln!(self.out, "  {:10} {}", self.style.paint(Tone::Margin, label), clean(&text))
        };
        facts.into_iter().try_for_each(&mut write)
    }

    fn pressure(&mut self, listing: &Listing, detail: Detail) -> io::Result<()> {
        for (index, function) in listing.functions.iter().enumerate() {
            let inside = if index == 0 { String::new() } else { format!("in {}: ", short_name(&function.name)) };
            writeln!(self.out)?;
            self.facts(vec![("peak", inside + &sheets::peak(function))])?;
            let origins = sheets::origins(function, &mut self.sources);
            self.inset(&origins, MOST_LINES)?;
            if detail == Detail::Instructions {
                self.inset(&sheets::instructions(function), usize::MAX)?;
            }
        }
        let spills = sheets::spills(listing, &mut self.sources);
        self.inset(&spills, MOST_LINES)?;
        self.advise_lines(listing)
    }

    fn advise_lines(&mut self, listing: &Listing) -> io::Result<()> {
        if listing.instructions().all(|listed| listed.source.is_none()) {
            self.facts(vec![("note", "build with -g or -gline-tables-only to see source lines".into())])?;
        }
        Ok(())
    }

    fn advice(&mut self, kernel: &KernelStats) -> io::Result<()> {
        for advice in kernel.advice() {
            let label = self.style.paint(Tone::Warning, format!("advice[{}]", <&str>::from(advice.kind)));
            writeln!(self.out, "  {label}: {}", advice.message)?;
            if let source @ Some(_) = advice.location.as_ref() {
                let text = self.style.paint(Tone::Faint, clean(self.sources.text(source)));
                writeln!(
                    self.out,
                    "    {} {}  {text}",
                    self.style.paint(Tone::Margin, "at"),
                    clean(&sheets::place(source))
                )?;
            }
            writeln!(self.out, "    {} {}", self.style.paint(Tone::Good, "remedy:"), advice.remedy)?;
        }
        Ok(())
    }

    fn profile(&mut self, kernel: &KernelStats, detail: Detail) -> io::Result<()> {
        let (Some(profile), Some(listing)) = (&kernel.profile, &kernel.listing) else { return Ok(()) };
        let dispatches = sheets::counted(profile.dispatches, "dispatch");
        self.heading(kernel, &format!(": profile of {dispatches} in work-groups of {}", kernel.occupancy.group_size))?;
        self.advice(kernel)?;
        self.facts(sheets::profile_facts(kernel, listing))?;
        self.advise_lines(listing)?;
        let lines = sheets::hot_lines(listing, 2 * MOST_LINES, &mut self.sources);
        self.inset(&lines, usize::MAX)?;
        self.inset(&sheets::buffers(profile), 2 * MOST_LINES)?;
        for function in listing.functions.iter().filter(|_| detail == Detail::Instructions) {
            write!(self.out, "\n  {}:", clean(&short_name(&function.name)))?;
            self.inset(&sheets::instructions(function), usize::MAX)?;
        }
        Ok(())
    }
}

pub(super) fn write_statistics(
    out: &mut dyn Write,
    statistics: &Statistics,
    detail: Detail,
    style: Style,
) -> io::Result<()> {
    let mut printer = Printer::new(out, style);
    if !statistics.kernels.is_empty() {
        printer.sheet("", &sheets::kernels(statistics.kernels), usize::MAX)?;
    }
    for kernel in statistics.kernels.iter().filter(|_| detail > Detail::Row) {
        printer.heading(kernel, "")?;
        printer.facts(sheets::facts(kernel))?;
        if let Some(listing) = &kernel.listing {
            printer.pressure(listing, detail)?;
        }
    }
    if !statistics.unjoined.is_empty() {
        writeln!(printer.out, "{}{}", if statistics.kernels.is_empty() { "" } else { "\n" }, sheets::UNJOINED)?;
        printer.sheet("", &sheets::unjoined(statistics.unjoined), usize::MAX)?;
    }
    Ok(())
}

pub(super) fn write_comparison(out: &mut dyn Write, comparison: &Comparison, style: Style) -> io::Result<()> {
    for change in &comparison.changes {
        let verdict = style.paint(sheets::verdict_tone(change.verdict), change.verdict.name());
        writeln!(out, "{verdict:8} {} on {}", clean(&short_name(&change.name)), clean(&change.target))?;
        if change.new.is_some() {
            writeln!(out, "{:8} {}", "", sheets::differences(change))?;
        }
    }
    writeln!(out, "{}", sheets::tally(comparison))
}

pub(super) fn write_profiles(out: &mut dyn Write, run: &Run, style: Style) -> io::Result<()> {
    let mut printer = Printer::new(out, style);
    let mut programs = run.kernels.iter().filter(|kernel| !kernel.is_housekeeping());
    programs.try_for_each(|kernel| printer.profile(kernel, Detail::Row))?;
    if run.kernels.iter().any(|kernel| kernel.profile.is_some()) {
        writeln!(printer.out)?;
    }
    Ok(())
}

pub(super) fn write_run(out: &mut dyn Write, run: &Run) -> io::Result<()> {
    let mut printer = Printer::new(out, Style::PLAIN);
    if run.dispatches.is_empty() {
        return writeln!(printer.out, "No kernel was dispatched.");
    }
    printer.sheet("", &sheets::dispatches(run), usize::MAX)?;
    run.kernels.iter().try_for_each(|kernel| {
        printer.heading(kernel, "")?;
        printer.facts(sheets::facts(kernel))?;
        printer.profile(kernel, Detail::Instructions)
    })
}
