//! One self-contained page. All content is in the markup; the script only sorts, filters and links.

mod charts;
mod code;
mod roofline;

use std::io::{self, Write};

use wavetrap_report::Tone;
use wavetrap_report::html::{Page, escape};

use super::sheets::{self, Cell, Column, Sheet, Sources};
use super::{MAX_KERNELS_IN_DETAIL, Statistics};
use crate::compare::Comparison;
use crate::kernel::KernelStats;
use crate::roofline::Roofline;
use crate::run::Run;

/// Browsers slow down beyond this. The other formats have no limit.
const MAX_ROWS: usize = 5000;
const MAX_INSTRUCTIONS: usize = 100_000;
const MOST_LINES: usize = 12;

fn page(title: &str) -> Page<'_> {
    Page { title, style: include_str!("stats.css"), script: include_str!("stats.js") }
}

fn write_cell(out: &mut dyn Write, cell: &Cell, column: &Column, link: Option<usize>) -> io::Result<()> {
    let tone = match cell.tone {
        Tone::Error => " bad",
        Tone::Warning => " warn",
        Tone::Good => " good",
        Tone::Faint => " muted code",
        _ => "",
    };
    let class = match column.title {
        "kernel" => "text name",
        _ if column.is_text => "text",
        _ => "number",
    };
    write!(out, "<td class=\"{class}{tone}\">")?;
    match link {
        Some(kernel) => write!(out, "<a href=\"#kernel-{kernel}\">{}</a></td>", escape(&cell.text)),
        None => write!(out, "{}</td>", escape(&cell.text)),
    }
}

/// The kernel's name in each of the first `linked` rows leads to the kernel of that number.
fn write_sheet(out: &mut dyn Write, sheet: &Sheet, most: usize, linked: usize) -> io::Result<()> {
    if sheet.rows == 0 {
        return Ok(());
    }
    let mut columns = sheet.columns();
    // A terminal needs the long names last. On a page they would be scrolled out of sight there.
    if columns.last().is_some_and(|last| last.title == "kernel") {
        columns.rotate_right(1);
    }
    write!(out, "<div class=\"scroll sheet\"><table><thead><tr>")?;
    for column in &columns {
        let class = if column.is_text { "text" } else { "number" };
        write!(out, "<th class=\"{class}\" tabindex=\"0\">{}</th>", column.title)?;
    }
    writeln!(out, "</tr></thead><tbody>")?;
    for (number, row) in (0..sheet.rows.min(most)).map(&sheet.row).enumerate() {
        write!(out, "<tr>")?;
        for column in &columns {
            let link = (number < linked && column.index + 1 == row.len()).then_some(number);
            write_cell(out, &row[column.index], column, link)?;
        }
        writeln!(out, "</tr>")?;
    }
    writeln!(out, "</tbody></table></div>")?;
    if sheet.rows > most {
        writeln!(out, "<p class=\"muted\">The first {most} of {} rows. The JSON has all.</p>", sheet.rows)?;
    }
    Ok(())
}

fn write_overview(out: &mut dyn Write, title: &str, sheet: &Sheet, linked: usize) -> io::Result<()> {
    if sheet.rows == 0 {
        return Ok(());
    }
    writeln!(out, "<section class=\"card\"><h2>{}</h2>", escape(title))?;
    if sheet.rows > 1 {
        writeln!(out, "<input type=\"search\" placeholder=\"Filter\" aria-label=\"Filter the rows\">")?;
    }
    write_sheet(out, sheet, MAX_ROWS, linked)?;
    writeln!(out, "</section>")
}

fn write_facts(out: &mut dyn Write, facts: Vec<(&str, String)>) -> io::Result<()> {
    write!(out, "<dl>")?;
    facts.iter().try_for_each(|(label, text)| write!(out, "<dt>{label}</dt><dd>{}</dd>", escape(text)))?;
    writeln!(out, "</dl>")
}

fn write_advice(out: &mut dyn Write, kernel: &KernelStats, sources: &mut Sources) -> io::Result<()> {
    let all = kernel.advice();
    if all.is_empty() {
        return Ok(());
    }
    writeln!(out, "<h3>Advice, the weightiest first</h3><ol class=\"advice\">")?;
    for advice in all {
        let source = advice.location.as_ref();
        write!(out, "<li><p><b class=\"warn\">{}</b>: {}</p>", <&str>::from(advice.kind), escape(&advice.message))?;
        write!(
            out,
            "<p class=\"muted\">{} <code>{}</code></p>",
            escape(&sheets::place(source)),
            escape(sources.text(source))
        )?;
        writeln!(out, "<p><span class=\"good\">Remedy:</span> {}</p></li>", escape(&advice.remedy))?;
    }
    writeln!(out, "</ol>")
}

fn write_kernel(out: &mut dyn Write, kernel: &KernelStats, sources: &mut Sources, room: &mut usize) -> io::Result<()> {
    write_advice(out, kernel, sources)?;
    if let Some(roofline) = Roofline::of(kernel) {
        roofline::write(out, &roofline)?;
    }
    write_facts(out, sheets::facts(kernel))?;
    if kernel.known_occupancy().is_some() {
        charts::write_occupancy_curves(out, kernel)?;
    }
    let Some(listing) = &kernel.listing else { return Ok(()) };
    if let Some(profile) = &kernel.profile {
        writeln!(out, "<h3>Profile of {}</h3>", sheets::counted(profile.dispatches, "dispatch"))?;
        write_facts(out, sheets::profile_facts(kernel, listing))?;
        write_sheet(out, &sheets::hot_lines(listing, MOST_LINES, sources), MAX_ROWS, 0)?;
        write_sheet(out, &sheets::buffers(profile), MAX_ROWS, 0)?;
    }
    write_sheet(out, &sheets::spills(listing, sources), MOST_LINES, 0)?;
    for function in &listing.functions {
        writeln!(out, "<div class=\"function\"><h3>Registers and code of {}</h3>", escape(&function.name))?;
        writeln!(out, "<p>{}</p>", escape(&sheets::peak(function)))?;
        charts::write_pressure(out, function)?;
        write_sheet(out, &sheets::origins(function, sources), MOST_LINES, 0)?;
        if let Some(left) = room.checked_sub(function.instructions.len()) {
            *room = left;
            code::write_side_by_side(out, function, sources)?;
        } else {
            writeln!(out, "<p class=\"muted\">The page has no room for this code. Choose fewer kernels.</p>")?;
        }
        writeln!(out, "</div>")?;
    }
    Ok(())
}

pub(super) fn write_statistics(out: &mut dyn Write, statistics: &Statistics, run: Option<&Run>) -> io::Result<()> {
    let kernels = statistics.kernels;
    page("Kernel statistics").write(out, |out| {
        writeln!(out, "<h1>Kernel statistics</h1>")?;
        write!(out, "<p class=\"muted\">Occupancy is worked out from the code, not measured.")?;
        writeln!(out, "{}</p>", run.map_or("", |_| " Times are the emulator's, and say nothing of a card's."))?;
        for problem in statistics.problems.iter().take(MAX_ROWS) {
            writeln!(out, "<p class=\"bad\">{}</p>", escape(&problem.to_string()))?;
        }
        if let Some(run) = run {
            write_overview(
                out,
                &sheets::counted(run.dispatches.len() as u64, "dispatch"),
                &sheets::dispatches(run),
                0,
            )?;
        }
        let title = sheets::counted(kernels.len() as u64, "kernel");
        write_overview(out, &title, &sheets::kernels(kernels), MAX_KERNELS_IN_DETAIL)?;
        write_overview(out, sheets::UNJOINED, &sheets::unjoined(statistics.unjoined), 0)?;
        let mut sources = Sources::default();
        let mut room = MAX_INSTRUCTIONS;
        for (number, kernel) in kernels.iter().take(MAX_KERNELS_IN_DETAIL).enumerate() {
            writeln!(out, "<details class=\"card\" id=\"kernel-{number}\"{}>", if number == 0 { " open" } else { "" })?;
            let name = escape(&kernel.name.demangled);
            let target = &kernel.origin.target_id;
            let configuration = escape(kernel.configuration.as_deref().unwrap_or_default());
            writeln!(out, "<summary><b>{name}</b> {configuration} <span class=\"muted\">{target}</span></summary>")?;
            write_kernel(out, kernel, &mut sources, &mut room)?;
            writeln!(out, "</details>")?;
        }
        if kernels.len() > MAX_KERNELS_IN_DETAIL {
            let advice = "<code>--sort</code> and <code>--kernel</code> choose others";
            writeln!(
                out,
                "<p class=\"muted\">The first {MAX_KERNELS_IN_DETAIL} kernels are shown in detail; {advice}.</p>"
            )?;
        }
        Ok(())
    })
}

pub(super) fn write_comparison(out: &mut dyn Write, comparison: &Comparison) -> io::Result<()> {
    page("Two builds compared").write(out, |out| {
        writeln!(out, "<h1>Two builds compared</h1><p>{}</p>", sheets::tally(comparison))?;
        write_overview(out, "Changes", &sheets::changes(comparison), 0)
    })
}
