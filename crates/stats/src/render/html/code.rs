//! Source beside assembly. The heat is the number of executions in a profile, and live vector registers otherwise.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use wavetrap_report::html::escape;
use wavetrap_report::short_path;

use super::write_cell;
use crate::code::{Function, Listed, Source};
use crate::render::sheets::{self, Sources};

const CONTEXT_LINES: u32 = 3;

fn heat_of(listed: &Listed) -> u64 {
    listed.counts.as_ref().map_or(listed.live.vector().into(), |counts| counts.executions)
}

fn open_row(out: &mut dyn Write, key: Option<usize>, heat: u64, most: u64) -> io::Result<()> {
    let key = key.map_or(String::new(), |key| format!(" data-line=\"{key}\""));
    write!(out, "<tr{key} style=\"--heat:{:.2}\">", heat as f64 / most.max(1) as f64)
}

pub(super) fn write_side_by_side(out: &mut dyn Write, function: &Function, sources: &mut Sources) -> io::Result<()> {
    let is_profile = function.instructions[0].counts.is_some();
    // For each line, its key and its heat.
    let mut lines: BTreeMap<&Source, (usize, u64)> = BTreeMap::new();
    for (key, listed) in function.instructions.iter().enumerate() {
        if let Some(source) = &listed.source {
            let heat = &mut lines.entry(source).or_insert((key, 0)).1;
            *heat = if is_profile { *heat + heat_of(listed) } else { heat_of(listed).max(*heat) };
        }
    }
    writeln!(out, "<div class=\"panes\">")?;
    if !lines.is_empty() {
        write_source(out, &lines, if is_profile { sheets::COUNT_TITLES[0] } else { "most live" }, sources)?;
    }

    let sheet = sheets::instructions(function);
    // The source pane stands in for the column of lines, and a profile's counts need the room of the SGPRs.
    let is_shown = |title: &str| title != "line" && !(is_profile && title == "SGPRs");
    let columns: Vec<_> = sheet.columns().into_iter().filter(|column| is_shown(column.title)).collect();
    write!(out, "<div class=\"pane assembly\"><table><thead><tr>")?;
    for column in &columns {
        write!(
            out,
            "<th{}>{}</th>",
            if column.is_text { "" } else { " class=\"number\"" },
            column.title.replace('/', "/<wbr>")
        )?;
    }
    writeln!(out, "</tr></thead><tbody>")?;
    let most = function.instructions.iter().map(heat_of).max().unwrap_or(0);
    for (index, listed) in function.instructions.iter().enumerate() {
        open_row(out, listed.source.as_ref().map(|source| lines[source].0), heat_of(listed), most)?;
        let row = (sheet.row)(index);
        columns.iter().try_for_each(|column| write_cell(out, &row[column.index], column, None))?;
        writeln!(out, "</tr>")?;
    }
    writeln!(out, "</tbody></table></div></div>")
}

fn write_source(
    out: &mut dyn Write,
    lines: &BTreeMap<&Source, (usize, u64)>,
    heat_title: &str,
    sources: &mut Sources,
) -> io::Result<()> {
    write!(out, "<div class=\"pane source\"><table><thead><tr><th class=\"number\">line</th>")?;
    writeln!(out, "<th class=\"number\">{heat_title}</th><th>source</th></tr></thead><tbody>")?;
    let most = lines.values().map(|(_, heat)| *heat).max().unwrap_or(0);
    let with_code: Vec<_> = lines.keys().collect();
    for in_file in with_code.chunk_by(|a, b| a.file == b.file) {
        let file = &in_file[0].file;
        let text = sources.lines(file);
        let missing = if text.is_empty() { " (not found)" } else { "" };
        writeln!(out, "<tr><td colspan=\"3\" class=\"file\">{}{missing}</td></tr>", escape(short_path(file)))?;
        let around = |line: u32| {
            let context =
                line.saturating_sub(CONTEXT_LINES).max(1)..=line.saturating_add(CONTEXT_LINES).min(text.len() as u32);
            context.chain([line])
        };
        for line in in_file.iter().flat_map(|source| around(source.line)).collect::<BTreeSet<_>>() {
            let own = lines.get(&Source { file: file.clone(), line });
            open_row(out, own.map(|(key, _)| *key), own.map_or(0, |(_, heat)| *heat), most)?;
            let heat = own.map_or(String::new(), |(_, heat)| heat.to_string());
            let text = text.get(line as usize - 1).map_or(String::new(), |text| text.replace('\t', "    "));
            write!(out, "<td class=\"number muted\">{line}</td><td class=\"number\">{heat}</td>")?;
            writeln!(out, "<td>{}</td></tr>", escape(&text))?;
        }
    }
    writeln!(out, "</tbody></table></div>")
}
