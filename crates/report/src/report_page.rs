//! A report as one HTML page.

use std::io::{self, Write};

use wavetrap_model::{Dispatch, Excused, Finding, Report};

use crate::html::{Page, escape, with_code_spans};
use crate::{Style, Tone, finding, with_short_names};

/// A long program launches millions of kernels. The JSON form has them all.
const MOST_DISPATCHES: usize = 1000;

pub(crate) fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let (tone, outcome, extent) = finding::tally(report);
    Page { title: &format!("wavetrap: {outcome}"), ..Page::default() }.write(out, |out| {
        writeln!(out, "<h1 class=\"{}\">{outcome}</h1>\n<p class=\"muted\">{}</p>", class(tone), escape(&extent))?;
        finding::notes(report)
            .iter()
            .try_for_each(|note| writeln!(out, "<p>Note: {}</p>", with_code_spans(&with_short_names(note))))?;
        for gap in report.gaps.iter() {
            writeln!(out, "<p class=\"warn\">Incomplete: {}</p>", with_code_spans(&finding::describe_gap(gap)))?;
        }
        report.findings.iter().try_for_each(|finding| write_finding(out, finding))?;
        write_excused(out, &report.excused)?;
        write_dispatches(out, &report.dispatches)
    })
}

pub(crate) fn class(tone: Tone) -> &'static str {
    match tone {
        Tone::Error => "bad",
        Tone::Good => "good",
        _ => "warn",
    }
}

pub(crate) fn write_finding(out: &mut dyn Write, finding: &Finding) -> io::Result<()> {
    let mut text = Vec::new();
    finding::write_finding(&mut text, finding, Style::PLAIN)?;
    let message = with_code_spans(&finding.message);
    write!(
        out,
        "<section class=\"card finding\">\n<h2><span class=\"bad\">{}</span>: {message}</h2>\n<pre>",
        finding.kind
    )?;
    for line in String::from_utf8_lossy(&text).lines().skip(1) {
        // The lines with a bar quote the user's source.
        let html = if line.contains(" | ") { escape(line).to_string() } else { with_code_spans(line) };
        writeln!(out, "{html}")?;
    }
    writeln!(out, "</pre>\n</section>")
}

fn write_excused(out: &mut dyn Write, excused: &[Excused]) -> io::Result<()> {
    if excused.is_empty() {
        return Ok(());
    }
    writeln!(out, "<section class=\"card\">\n<h2>Excused</h2>\n<table>\n<tr><th>Rule<th class=\"number\">Times")?;
    for Excused { rule, count } in excused {
        writeln!(out, "<tr><td><code>{}</code><td class=\"number\">{count}", escape(rule))?;
    }
    writeln!(out, "</table>\n</section>")
}

fn write_dispatches(out: &mut dyn Write, dispatches: &[Dispatch]) -> io::Result<()> {
    if dispatches.is_empty() {
        return Ok(());
    }
    writeln!(out, "<section class=\"card scroll\">\n<h2>Dispatches</h2>\n<table>")?;
    writeln!(out, "<tr><th>Kernel<th>Target<th>Grid<th>Block<th class=\"number\">Wave-instructions")?;
    for dispatch in dispatches.iter().take(MOST_DISPATCHES) {
        let [grid, block] = [dispatch.grid, dispatch.block].map(|[x, y, z]| format!("{x} × {y} × {z}"));
        let kernel = escape(&dispatch.kernel);
        let target = escape(dispatch.target.as_deref().unwrap_or_default());
        let gpu = dispatch.device.map(|gpu| format!(" (GPU {gpu})")).unwrap_or_default();
        let instructions = dispatch.instructions;
        writeln!(
            out,
            "<tr><td><code>{kernel}</code><td>{target}{gpu}<td>{grid}<td>{block}<td class=\"number\">{instructions}"
        )?;
    }
    writeln!(out, "</table>")?;
    if dispatches.len() > MOST_DISPATCHES {
        writeln!(out, "<p class=\"muted\">and {} more</p>", dispatches.len() - MOST_DISPATCHES)?;
    }
    writeln!(out, "</section>")
}
