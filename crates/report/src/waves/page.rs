//! A snapshot as one HTML page. The verdict and the groups are plain HTML; a script draws the map and a wave's lanes.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::io::{self, Write};

use serde_json::{Value, json};
use wavetrap_model::{Family, Slot, VectorRegisters, Wave, counted};
use wavetrap_triage::{Group, Reach, Triage};

use super::summary::{self, Row};
use super::{View, family, wave_name};
use crate::html::{Page, escape, with_code_spans, write_data};
use crate::report_page;

/// Limits that keep the page within what a browser opens at once.
const MOST_GROUPS: usize = 200;
const MOST_WAVES: usize = 20_000;
const MOST_REGISTER_WORDS: usize = 1 << 20;

pub(super) fn write(out: &mut dyn Write, triage: &Triage, view: &View) -> io::Result<()> {
    let title = format!("wavetrap: {}", triage.verdict.message);
    Page { title: &title, style: include_str!("page.css"), script: include_str!("page.js") }.write(out, |out| {
        write_verdict(out, triage)?;
        let findings = triage.snapshot.findings.iter().filter(|_| !view.no_findings);
        findings.into_iter().try_for_each(|finding| report_page::write_finding(out, finding))?;
        if !triage.groups.is_empty() {
            write_groups(out, triage, view)?;
        }
        let background = summary::background(triage, 100);
        if !background.is_empty() {
            writeln!(out, "<section class=\"card\">\n<h2>Also known</h2>\n<table>")?;
            background
                .iter()
                .try_for_each(|(label, text)| writeln!(out, "<tr><th>{label}<td>{}", with_code_spans(text)))?;
            writeln!(out, "</table>\n</section>")?;
        }
        write_data(out, "data", &data(triage))
    })
}

fn write_verdict(out: &mut dyn Write, triage: &Triage) -> io::Result<()> {
    let verdict = &triage.verdict;
    let (tone, label) = summary::verdict_label(verdict);
    writeln!(out, "<section id=\"verdict\" class=\"card {}\">\n<code>{label}</code>", report_page::class(tone))?;
    writeln!(
        out,
        "<h1>{}</h1>\n<p class=\"muted\">{}</p>",
        with_code_spans(&verdict.message),
        escape(&summary::headline(triage))
    )?;
    for (heading, lines) in [("Evidence", &verdict.evidence), ("Next", &verdict.next_steps)] {
        if !lines.is_empty() {
            writeln!(out, "<h2>{heading}</h2>\n<ul>")?;
            lines.iter().try_for_each(|line| writeln!(out, "<li>{}", with_code_spans(line)))?;
            writeln!(out, "</ul>")?;
        }
    }
    writeln!(out, "</section>")
}

/// The largest, and those that the verdict is about.
fn shown_groups<'a>(triage: &'a Triage) -> impl Iterator<Item = &'a Group> {
    let is_shown =
        |(position, group): &(usize, &Group)| *position < MOST_GROUPS || triage.verdict.groups.contains(&group.number);
    triage.groups.iter().enumerate().filter(is_shown).map(|(_, group)| group)
}

fn write_groups(out: &mut dyn Write, triage: &Triage, view: &View) -> io::Result<()> {
    writeln!(out, "<section class=\"card\">\n<h2>Where the waves are</h2>\n<div id=\"map\"></div>")?;
    writeln!(out, "<p id=\"legend\" class=\"muted\"><noscript>The map needs JavaScript.</noscript></p>\n</section>")?;
    writeln!(
        out,
        "<div id=\"columns\">\n<section class=\"card\">\n<h2>Groups</h2>\n<div id=\"groups\" class=\"scroll\">"
    )?;
    for group in shown_groups(triage) {
        let number = group.number;
        let waves = counted(group.count, "wave");
        writeln!(
            out,
            "<button class=\"group\" data-group=\"{number}\"><i></i><b>[{number}] {waves}</b> {}",
            summary::describe_states(group)
        )?;
        writeln!(out, "<code>{}</code></button>", escape(&summary::describe_place(triage, group)))?;
    }
    if triage.groups.len() > MOST_GROUPS {
        writeln!(
            out,
            "<p class=\"muted\">Only the {MOST_GROUPS} largest of {} groups are listed.</p>",
            triage.groups.len()
        )?;
    }
    writeln!(out, "</div>\n</section>\n<section class=\"card\">")?;
    for group in shown_groups(triage) {
        let place = summary::describe_place(triage, group);
        writeln!(out, "<div class=\"code\" id=\"code-{0}\">\n<h2>[{0}] {1}</h2>", group.number, escape(&place))?;
        let facts = summary::facts(triage.snapshot, group);
        facts.iter().try_for_each(|fact| writeln!(out, "<div class=\"muted\">{}</div>", escape(fact)))?;
        let rows = summary::code_rows(triage, group, if view.full_shader { Reach::WHOLE } else { Reach::of(10) });
        write!(out, "<pre>{}", if rows.is_empty() { "The snapshot has no code at this PC." } else { "" })?;
        for row in rows {
            match row {
                Row::Source(text) => writeln!(out, "<span class=\"source\">{}</span>", escape(&text))?,
                Row::Instruction { is_pc: true, text } => writeln!(out, "<mark>=&gt; {}</mark>", escape(&text))?,
                Row::Instruction { text, .. } => writeln!(out, "   {}", escape(&text))?,
            }
        }
        writeln!(out, "</pre>\n</div>")?;
    }
    writeln!(out, "</section>\n</div>\n<section id=\"wave\" class=\"card\" hidden></section>")
}

fn data(triage: &Triage) -> Value {
    let snapshot = triage.snapshot;
    // Each group's example comes first, so that the limits leave every group a wave to show.
    let examples = shown_groups(triage).map(|group| {
        (group.waves.iter().copied().find(|&index| index == group.example).unwrap_or(group.waves[0]), group.number)
    });
    let all = triage.groups.iter().flat_map(|group| group.waves.iter().map(|&index| (index, group.number)));
    let mut seen = HashSet::new();
    let mut words_left = MOST_REGISTER_WORDS;
    let entry = |(index, group): (usize, usize)| {
        let wave = &snapshot.waves[index];
        let gprs = wave.gprs.as_deref().filter(|_| !wave.torn);
        let size = gprs.map_or(0, |gprs| gprs.sgprs.len() + gprs.vgprs.words.len() + gprs.agprs.words.len());
        let kept = gprs.filter(|_| size <= words_left).inspect(|_| words_left -= size);
        json!({
            "number": index,
            "group": group,
            "name": wave_name(snapshot, wave),
            "state": triage.states[index].to_string(),
            "part": wave.part,
            "slot": wave.slot.map(Slot::levels),
            "workgroup": wave.workgroup,
            "exec": wave.exec.filter(|_| !wave.torn),
            "lanes": wave.wave_size,
            "sgprs": kept.map(|gprs| hex(&gprs.sgprs)),
            "vectors": kept.map(|gprs| [vectors("v", &gprs.vgprs), vectors("a", &gprs.agprs)]),
            "leftOut": gprs.is_some() && kept.is_none(),
        })
    };
    let waves: Vec<Value> =
        examples.chain(all).filter(|&(index, _)| seen.insert(index)).take(MOST_WAVES).map(entry).collect();
    let first: Option<&Wave> = snapshot.waves.first();
    let part_name = |part: &wavetrap_model::Part| part.rank.map_or(part.name.clone(), |rank| format!("rank {rank}"));
    let is_listed = |number: &&usize| triage.groups.iter().any(|group| group.number == **number);
    json!({
        "waves": waves,
        "total": triage.groups.iter().map(|group| group.waves.len()).sum::<usize>(),
        "rdna": first.map(|wave| family(snapshot, wave)).is_some_and(Family::is_rdna),
        "shape": snapshot.device.shape,
        "parts": snapshot.parts.iter().map(part_name).collect::<Vec<_>>(),
        "first": triage.verdict.groups.iter().find(is_listed).or(triage.groups.first().map(|group| &group.number)),
    })
}

fn hex(words: &[u32]) -> String {
    words.iter().fold(String::new(), |mut text, word| {
        let _ = write!(text, "{word:08x}");
        text
    })
}

fn vectors(prefix: &str, registers: &VectorRegisters) -> Value {
    let rows: Vec<Value> =
        registers.iter().map(|(number, words)| json!([format!("{prefix}{number}"), hex(words)])).collect();
    json!({"rows": rows, "missing": registers.missing_lanes})
}
