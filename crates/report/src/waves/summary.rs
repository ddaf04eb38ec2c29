//! One screen that says what is stuck and why: the verdict, the waves by PC, and what the logs add.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::{self, Write};

use wavetrap_model::{EventKind, Family, LaneMask, Location, Snapshot, Source, State, Wave, counted, number_ranges};
use wavetrap_triage::{Cause, CodeLine, Group, RankSet, Reach, Triage, Verdict, file_name};
use wavetrap_triage::{describe_event, describe_fault, describe_queue};

use super::{View, wave_name};
use crate::finding::{LONGEST_SOURCE_LINE, describe_callers, describe_location};
use crate::text::clipped;
use crate::{Tone, clean, write_finding};

const GROUPS_IN_FULL: usize = 3;
const GROUPS_IN_BRIEF: usize = 10;
const MOST_OF_A_KIND: usize = 6;
const MOST_MASKS: usize = 3;

pub(super) fn write(out: &mut dyn Write, triage: &Triage, view: &View) -> io::Result<()> {
    let snapshot = triage.snapshot;
    for finding in snapshot.findings.iter().filter(|_| !view.no_findings) {
        write_finding(out, finding, view.style)?;
        writeln!(out)?;
    }
    let verdict = &triage.verdict;
    let style = view.style;
    let (tone, label) = verdict_label(verdict);
    writeln!(
        out,
        "{}{}",
        style.paint(tone, label),
        style.paint(Tone::Strong, format!(": {}", clipped(&verdict.message, 600)))
    )?;
    verdict
        .evidence
        .iter()
        .try_for_each(|line| writeln!(out, "   {} {}", style.paint(Tone::Margin, "="), clipped(line, 600)))?;
    verdict
        .next_steps
        .iter()
        .try_for_each(|line| writeln!(out, "   {} {}", style.paint(Tone::Good, "next:"), clean(line)))?;
    writeln!(out, "\n{}", style.paint(Tone::Strong, clean(&headline(triage))))?;
    write_groups(out, triage, view)?;
    for (position, (label, text)) in
        background(triage, if view.all_groups { usize::MAX } else { MOST_OF_A_KIND }).iter().enumerate()
    {
        let gap = if position == 0 { "\n" } else { "" };
        writeln!(out, "{gap}{}: {}", style.paint(Tone::Strong, label), clipped(text, 600))?;
    }
    Ok(())
}

pub(super) fn verdict_label(verdict: &Verdict) -> (Tone, String) {
    let tone = match verdict.kind {
        Cause::Busy | Cause::Breakpoint => Tone::Good,
        Cause::CannotTell | Cause::NoWaves | Cause::Timeout => Tone::Warning,
        _ => Tone::Error,
    };
    (tone, format!("verdict[{}]{}", verdict.kind.name(), if verdict.certain { "" } else { ", likely" }))
}

/// What is known beside the waves, as labelled lines: at most `most` of each kind.
pub(super) fn background(triage: &Triage, most: usize) -> Vec<(&'static str, String)> {
    let snapshot = triage.snapshot;
    let mut lines = Vec::new();
    let mut add = |label, texts: &mut dyn Iterator<Item = String>| {
        lines.extend(texts.take(most).map(|text| (label, text)));
        lines.extend(
            Some(texts.count())
                .filter(|&rest| rest > 0)
                .map(|rest| (label, format!("and {rest} more (--all shows them)"))),
        );
    };
    let rank =
        |set: &RankSet| format!("{}{}: {}", set.name, if set.differs { " (differs)" } else { "" }, set.description);
    add("compared", &mut triage.ranks.iter().map(rank));
    add("fault", &mut snapshot.faults.iter().map(describe_fault));
    add("log", &mut snapshot.events.iter().filter(|event| event.kind != EventKind::MissingPart).map(describe_event));
    add("queue", &mut snapshot.queues.iter().filter_map(describe_queue));
    let objects = snapshot.code_objects.iter().filter(|_| snapshot.source != Source::Emulator);
    add("code", &mut objects.map(|object| format!("{}, loaded at {}", object.name, object.load_base)));
    lines.extend(snapshot.notes.iter().map(|note| ("note", note.clone())));
    let skipped = snapshot.parts.iter().map(|part| part.skipped_lines).sum();
    lines.extend((skipped > 0).then(|| ("note", format!("skipped {} that no reader knew", counted(skipped, "line")))));
    lines
}

/// How many waves there are, on what, and from where.
pub(super) fn headline(triage: &Triage) -> String {
    let snapshot = triage.snapshot;
    let shown = triage.groups.iter().map(|group| group.count).sum::<u64>();
    let all = snapshot.wave_count();
    let mut text = if shown == all { counted(all, "wave") } else { format!("{shown} of {all} waves") };
    let places = triage.groups.iter().filter(|group| !group.is_torn()).count() as u64;
    if places > 0 {
        text += &format!(" at {}", counted(places, "PC"));
    }
    let family = snapshot.family().map(Family::name).map(|name| match snapshot.family_inferred {
        true => format!("{} (inferred)", name.split('.').next().unwrap_or(name)),
        false => name.into(),
    });
    let device = &snapshot.device;
    let pci_id = device.pci_device_id.filter(|_| device.name.is_none()).map(|id| format!("device {id:#x}"));
    let chip = [device.name.clone(), snapshot.target.clone().or(family), pci_id, device.pci_address.clone()];
    let chip: Vec<String> = chip.into_iter().flatten().collect();
    if !chip.is_empty() {
        text += &format!(" on {}", chip.join(", "));
    }
    let formats: BTreeSet<&str> = snapshot.parts.iter().flat_map(|part| &part.formats).map(String::as_str).collect();
    match snapshot.source {
        Source::Emulator => text + ", emulated",
        Source::Live => text + ", read from the card",
        Source::Dump => format!("{text}, from: {}", Vec::from_iter(formats).join(", ")),
    }
}

fn write_groups(out: &mut dyn Write, triage: &Triage, view: &View) -> io::Result<()> {
    let real = || triage.groups.iter().filter(|group| !group.is_torn());
    // The waves that went wrong are often a few among thousands that are well.
    let mut urgent: Vec<&Group> = real().collect();
    urgent.sort_by_key(|group| {
        (
            !triage.verdict.groups.contains(&group.number),
            group.states.iter().map(|entry| entry.0).fold(State::AtBarrier, State::min),
        )
    });
    let mut places = HashSet::new();
    let in_full = urgent.iter().filter(|group| {
        // Each rank has the same place at another address, a whole number of pages away.
        let Location { function, line, pc, .. } = &group.location;
        view.all_groups || triage.ranks.is_empty() || places.insert((function, line, pc.map(|pc| pc.0 & 0xfff)))
    });
    let in_full: BTreeSet<usize> =
        in_full.take(if view.all_groups { usize::MAX } else { GROUPS_IN_FULL }).map(|group| group.number).collect();
    for group in real().filter(|group| in_full.contains(&group.number)) {
        writeln!(out, "\n{}", title(triage, group, view))?;
        write_details(out, triage, group, view)?;
    }
    let rest: Vec<&Group> = real().filter(|group| !in_full.contains(&group.number)).collect();
    let (in_brief, hidden) = rest.split_at(rest.len().min(GROUPS_IN_BRIEF));
    for (position, group) in in_brief.iter().enumerate() {
        let instruction = group.location.instruction.as_deref().map(|text| format!("  {}", clean(text)));
        let instruction = view.style.paint(Tone::Faint, instruction.unwrap_or_default());
        writeln!(out, "{}{}{instruction}", if position == 0 { "\n" } else { "" }, title(triage, group, view))?;
    }
    if !hidden.is_empty() {
        let waves = counted(hidden.iter().map(|group| group.count).sum(), "wave");
        writeln!(out, "... and {waves} at {} (--all shows them)", counted(hidden.len() as u64, "other PC"))?;
    }
    match triage.groups.iter().map(|group| group.count_in(State::Torn)).sum() {
        0 => Ok(()),
        torn => {
            let count = view.style.paint(Tone::Warning, counted(torn, "torn wave"));
            writeln!(out, "\n{count}: changed or ended while being read, and not decoded")
        }
    }
}

pub(super) fn describe_states(group: &Group) -> String {
    match &group.states[..] {
        [(state, _)] => state.to_string(),
        states => states.iter().map(|(state, count)| format!("{count} {state}")).collect::<Vec<_>>().join(", "),
    }
}

/// The source line, or else the place in a symbol or a shader.
pub(super) fn describe_place(triage: &Triage, group: &Group) -> String {
    let place = clipped(&describe_location(&group.location), 300);
    match (triage.code.shader_of(&triage.snapshot.waves[group.example]), group.location.pc) {
        (Some(shader), Some(pc)) if group.location.symbol.is_none() && !group.is_torn() => {
            format!("{place} (shader {} +{:#x})", shader.address, pc.0 - shader.address.0)
        }
        _ => place,
    }
}

fn title(triage: &Triage, group: &Group, view: &View) -> String {
    let is_bad = group.states.iter().any(|&(state, _)| state < State::Breakpoint || state == State::Spinning);
    format!(
        "{} {} at {}: {}",
        view.style.paint(Tone::Margin, format!("[{}]", group.number)),
        view.style.paint(Tone::Strong, counted(group.count, "wave")),
        describe_place(triage, group),
        view.style.paint(if is_bad { Tone::Error } else { Tone::Plain }, describe_states(group)),
    )
}

/// Lines about the group as a whole: its callers, who is in it, and which lanes are active.
pub(super) fn facts(snapshot: &Snapshot, group: &Group) -> Vec<String> {
    let waves = || group.waves.iter().map(|&index| &snapshot.waves[index]).filter(|wave| !wave.torn);
    let count = |test: &dyn Fn(&Wave) -> bool| waves().filter(|wave| test(wave)).map(Wave::count).sum::<u64>();
    let numbers = |noun: &str, number: &dyn Fn(&Wave) -> Option<u64>| {
        let numbers = Vec::from_iter(waves().filter_map(number).collect::<BTreeSet<u64>>());
        (!numbers.is_empty()).then(|| format!("{noun} {}", number_ranges(&numbers)))
    };
    let first = group.waves.iter().copied().find(|&index| index == group.example).unwrap_or(group.waves[0]);
    let workgroups = waves().filter_map(|wave| Some((wave.part, wave.workgroup?))).collect::<HashSet<_>>().len() as u64;
    let halted = count(&|wave| wave.halted == Some(true));
    let is_named = group.location.line.is_some() || group.location.offset.is_some();
    let who = [
        group.location.pc.filter(|_| is_named).map(|pc| format!("PC {pc}")),
        numbers("rank", &|wave| snapshot.parts.get(wave.part as usize)?.rank.map(u64::from)),
        numbers("VMID", &|wave| wave.vmid.filter(|_| snapshot.source != Source::Emulator).map(u64::from)),
        (workgroups > 1).then(|| counted(workgroups, "work-group")),
        (halted > 0 && snapshot.source != Source::Emulator).then(|| format!("{halted} halted")),
        Some(format!(
            "{}#{first} {}",
            if group.count > 1 { "such as " } else { "" },
            wave_name(snapshot, &snapshot.waves[first])
        )),
    ];
    let mut lines = describe_callers(&group.location.frames);
    lines.push(who.into_iter().flatten().collect::<Vec<_>>().join("; "));

    let mut masks = BTreeMap::<(LaneMask, u8), u64>::new();
    for (wave, exec) in waves().filter_map(|wave| Some((wave, wave.exec?))) {
        *masks.entry((exec, wave.wave_size.unwrap_or(64))).or_default() += wave.count();
    }
    let mut masks = Vec::from_iter(masks);
    masks.sort_by_key(|&(_, count)| Reverse(count));
    for &((exec, size), count) in masks.iter().take(MOST_MASKS) {
        let lanes = match exec.count() {
            0 => "no lane active".into(),
            active if active == u32::from(size) => format!("all {size} lanes active"),
            1 => format!("lane {exec} active"),
            active => format!("lanes {} active ({active} of {size})", clipped(&exec.to_string(), 40)),
        };
        let share = if count == group.count { String::new() } else { format!(" in {}", counted(count, "wave")) };
        lines.push(format!("EXEC 0x{:01$x}: {lanes}{share}", exec.0, usize::from(size / 4)));
    }
    if masks.len() > MOST_MASKS {
        lines.push(format!("and {}", counted((masks.len() - MOST_MASKS) as u64, "other EXEC mask")));
    }
    lines
}

pub(super) enum Row {
    Source(String),
    Instruction { is_pc: bool, text: String },
}

/// The code round the group's PC, with each source line above its instructions.
pub(super) fn code_rows(triage: &Triage, group: &Group, reach: Reach) -> Vec<Row> {
    let location = &group.location;
    let lines = triage.code.around(&triage.snapshot.waves[group.example], reach);
    let source_row = |file: &str, line: u32| {
        let text = triage.code.source_text(file, line).unwrap_or_default().trim();
        Row::Source(
            format!("{}:{line}  {}", clean(file_name(file)), clipped(text, LONGEST_SOURCE_LINE)).trim_end().into(),
        )
    };
    let start = location.pc.zip(location.offset).map(|(pc, offset)| pc.0.wrapping_sub(offset));
    let label = |line: &CodeLine| match start.and_then(|start| line.address.0.checked_sub(start)) {
        Some(offset) => format!("+{offset:#x}"),
        None => line.address.to_string(),
    };
    let width = lines.iter().map(|line| label(line).len()).max().unwrap_or(0);
    let mut rows = Vec::new();
    let mut last = None;
    for line in &lines {
        if let Some((file, number)) = line.source.as_ref().filter(|&source| last.replace(source) != Some(source)) {
            rows.push(source_row(file, *number));
        }
        let text = format!("{:>width$}  {}", label(line), clean(&line.display_text()));
        rows.push(Row::Instruction { is_pc: Some(line.address) == location.pc, text });
    }
    if let (None, Some(file), Some(line), Some(_)) = (last, &location.file, location.line, &location.source) {
        rows.insert(0, source_row(file, line));
    }
    rows
}

fn write_details(out: &mut dyn Write, triage: &Triage, group: &Group, view: &View) -> io::Result<()> {
    facts(triage.snapshot, group).iter().try_for_each(|line| writeln!(out, "    {}", clean(line)))?;
    if view.no_code {
        return Ok(());
    }
    let bar = view.style.paint(Tone::Margin, "|");
    for row in code_rows(triage, group, if view.full_shader { Reach::WHOLE } else { Reach { before: 4, after: 2 } }) {
        match row {
            Row::Source(text) => writeln!(out, "    {bar} {}", view.style.paint(Tone::Value, text))?,
            Row::Instruction { is_pc: true, text } => {
                writeln!(out, " => {bar}   {}", view.style.paint(Tone::Strong, text))?
            }
            Row::Instruction { text, .. } => writeln!(out, "    {bar}   {text}")?,
        }
    }
    Ok(())
}
