//! A small timing diagram: one column for each clock edge, with the values that it samples.

use std::iter::once;

use super::timeline::{Cycle, Timeline};
use super::wire::Sampler;

const CYCLES_BEFORE: Cycle = 4;
const CYCLES_AFTER: Cycle = 1;
const MAX_VALUE_CHARACTERS: usize = 12;

pub(super) fn draw(timeline: &Timeline<'_>, cycle: Cycle, rows: &[(String, &Sampler<'_>)]) -> Vec<String> {
    let cycles = cycle.saturating_sub(CYCLES_BEFORE)..=(cycle + CYCLES_AFTER).min(timeline.tail());
    let heading = |cycle| if cycle == timeline.tail() { "end".into() } else { timeline.text(cycle) };
    let headings: Vec<String> = cycles.clone().map(heading).collect();
    let values_of = |sampler: &Sampler<'_>| cycles.clone().map(|cycle| sampler.text(timeline.step(cycle))).collect();
    let values: Vec<Vec<String>> = rows.iter().map(|(_, sampler)| values_of(sampler)).collect();
    let widest = values.iter().flatten().map(|value| value.len().min(MAX_VALUE_CHARACTERS));
    let width = widest.chain(headings.iter().map(String::len)).max().unwrap_or(0) + 2;
    let margin = rows.iter().map(|(label, _)| label.len()).max().unwrap_or(0) + 1;

    let line = |label: &str, cells: String| format!("{label:margin$}{cells}").trim_end().to_owned();
    let top = line("", headings.iter().map(|heading| format!(" {heading:<0$}", width - 1)).collect());
    let waves = rows.iter().zip(&values).map(|((label, sampler), values)| {
        let previous = once(&values[0]).chain(values);
        let cells = values.iter().zip(previous).enumerate().map(|(column, (value, before))| match sampler.width {
            1 => level(value, before, width),
            _ if column > 0 && value == before => "=".repeat(width),
            _ => format!("|{:=<1$}", shortened(value), width - 1),
        });
        line(label, cells.collect())
    });
    let marker = line("", " ".repeat((cycle - cycles.start()) as usize * width + 1) + &"^".repeat(width - 2));
    once(top).chain(waves).chain([marker]).collect()
}

fn level(value: &str, before: &str, width: usize) -> String {
    let (edge, fill) = match (before, value) {
        ("0", "1") => ("/", "‾"),
        ("1", "0") => ("\\", "_"),
        (_, "1") => ("‾", "‾"),
        (_, "0") => ("_", "_"),
        _ => (value, value),
    };
    format!("{edge}{}", fill.repeat(width - 1))
}

fn shortened(value: &str) -> String {
    match value.len().checked_sub(MAX_VALUE_CHARACTERS) {
        Some(excess @ 1..) => format!("..{}", &value[excess + 2..]),
        _ => value.into(),
    }
}
