//! A finding as a compiler's diagnostic.

use std::io::{self, Write};

use wavetrap_code::short_name;
use wavetrap_model::{Dispatch, Finding, Frame, Gap, LaneMask, Location, Report, SavedCapture, counted};

use crate::text::clipped;
use crate::{Style, Tone, clean, short_path, with_short_names};

pub(crate) const LONGEST_SOURCE_LINE: usize = 200;
/// Room for a deep path and a name that is shown whole.
const LONGEST_PLACE: usize = 600;
/// A runaway recursion has thousands of frames, and the first few tell it.
const MOST_FRAMES: usize = 16;

/// Ends with a line break, and with no empty line.
pub fn write_finding(out: &mut dyn Write, finding: &Finding, style: Style) -> io::Result<()> {
    let lines = finding.related.iter().map(|related| &related.location).chain([&finding.location]);
    let width = lines.filter_map(|location| location.line).max().unwrap_or(0).to_string().len().max(2);
    let mut page = Diagnostic { out, style, width };
    page.headline(Tone::Error, &format!("error[{}]", finding.kind), &finding.message)?;
    let who = who(finding.device, finding.workgroup, finding.wave, finding.lanes);
    page.excerpt(&finding.location, finding.kernel.as_deref(), &who)?;
    match (finding.count, finding.wave_count) {
        (0 | 1, _) => {}
        (count, 0) => page.remark(&format!("seen {count} times"))?,
        (count, waves) => page.remark(&format!("seen {count} times in {}", counted(waves, "wave")))?,
    }
    if !finding.other_kernels.is_empty() {
        page.remark(&other_kernels(finding))?;
    }
    for related in &finding.related {
        page.headline(Tone::Good, "note", &related.message)?;
        page.excerpt(
            &related.location,
            None,
            &self::who(related.device, related.workgroup, related.wave, related.lanes),
        )?;
    }
    for stack in &finding.host_stacks {
        page.remark(&format!("{} on the host:", stack.message))?;
        for (depth, frame) in stack.frames.iter().enumerate().take(MOST_FRAMES) {
            writeln!(page.out, "{:width$}     #{depth} {}", "", clean(&describe_frame(frame)))?;
        }
    }
    finding.notes.iter().try_for_each(|note| page.remark(note))
}

/// Such as ``also seen in 1 other kernel: `scan(int*)` ``.
pub fn other_kernels(finding: &Finding) -> String {
    const MOST_NAMED: usize = 3;
    let kernels = &finding.other_kernels;
    let named: Vec<_> = kernels.iter().take(MOST_NAMED).map(|kernel| format!("`{kernel}`")).collect();
    let rest = if kernels.len() > MOST_NAMED { ", ..." } else { "" };
    format!("also seen in {}: {}{rest}", counted(kernels.len() as u64, "other kernel"), named.join(", "))
}

/// The first `most` findings, then the tally.
pub fn write_report(out: &mut dyn Write, report: &Report, style: Style, most: usize) -> io::Result<()> {
    for finding in report.findings.iter().take(most) {
        write_finding(out, finding, style)?;
        writeln!(out)?;
    }
    write_omission(out, report.findings.len().saturating_sub(most), style)?;
    write_tally(out, report, style)
}

/// Says how many findings were not printed, if any.
pub fn write_omission(out: &mut dyn Write, count: usize, style: Style) -> io::Result<()> {
    if count == 0 {
        return Ok(());
    }
    let note = style.paint(Tone::Strong, "note");
    let findings = counted(count as u64, "more finding");
    writeln!(out, "{note}: --print-limit left out {findings}; --report saves all")
}

/// The report's notes, and one line that says what ran, what was checked and how much was found.
pub fn write_tally(out: &mut dyn Write, report: &Report, style: Style) -> io::Result<()> {
    write_notes(out, report, style)?;
    let (tone, outcome, extent) = tally(report);
    writeln!(out, "{} {}", style.paint(tone, outcome), clean(&extent))
}

/// A line that follows the findings.
pub struct Remark {
    pub text: String,
    is_gap: bool,
    count: u64,
}

impl Remark {
    pub fn write(&self, out: &mut dyn Write, style: Style) -> io::Result<()> {
        let (tone, label) = if self.is_gap { (Tone::Warning, "incomplete") } else { (Tone::Strong, "note") };
        writeln!(out, "{}: {}", style.paint(tone, label), clean(&with_count(&self.text, self.count)))
    }
}

/// The notes, and then the gaps that neither they nor the findings have told of.
pub fn remarks(report: &Report) -> Vec<Remark> {
    let notes = notes(report).into_iter().map(|text| Remark { text, is_gap: false, count: 1 });
    let gaps = report.unexplained_gaps().filter(|gap| !report.notes.contains(&gap.reason));
    let gaps = gaps.map(|gap| Remark { text: gap.reason.clone(), is_gap: true, count: gap.count });
    notes.chain(gaps).collect()
}

fn write_notes(out: &mut dyn Write, report: &Report, style: Style) -> io::Result<()> {
    remarks(report).iter().try_for_each(|remark| remark.write(out, style))
}

pub(crate) fn describe_gap(gap: &Gap) -> String {
    with_count(&gap.reason, gap.count)
}

fn with_count(text: &str, count: u64) -> String {
    let times = if count > 1 { format!(" ({count} times)") } else { String::new() };
    format!("{}{times}", with_short_names(text))
}

pub(crate) fn notes(report: &Report) -> Vec<String> {
    let approximate = report.approximate_instructions.join(", ");
    let approximate = (!approximate.is_empty()).then(|| format!("a card may differ in the last bits of {approximate}"));
    let captures = report.captures.iter().map(|SavedCapture { file, kernel, seed, exact_matrices }| {
        let file = short_path(file);
        let seed = seed.map(|seed| format!(" --seed {seed}")).unwrap_or_default();
        let matrix = if *exact_matrices { " --matrix exact" } else { "" };
        format!("saved a dispatch of `{kernel}`; `wavetrap launch{seed}{matrix} {file}` runs it again")
    });
    report.notes.iter().cloned().chain(approximate).chain(captures).collect()
}

/// For the end of a closing line. Empty unless only some work-groups were checked.
pub fn sampling(report: &Report) -> String {
    let groups = |dispatch: &Dispatch| dispatch.grid.iter().map(|&count| u128::from(count)).product::<u128>();
    let all: u128 = report.dispatches.iter().map(groups).fold(0, u128::saturating_add);
    let sampled = report.dispatches.iter().map(|dispatch| dispatch.sampled_groups.map_or(groups(dispatch), u128::from));
    let sampled = sampled.fold(0, u128::saturating_add);
    if sampled < all { format!("; only {sampled} of {all} work-groups sampled") } else { String::new() }
}

/// The outcome, and the rest of its sentence.
pub(crate) fn tally(report: &Report) -> (Tone, String, String) {
    let (tone, outcome) = match report.findings.len() {
        0 if report.checks.is_empty() || !report.has_kernels() => (Tone::Warning, "nothing checked".into()),
        0 if !report.gaps.is_empty() => (Tone::Warning, "incomplete: nothing found".into()),
        0 => (Tone::Good, "no findings".into()),
        count => (Tone::Error, counted(count as u64, "finding")),
    };
    let dispatches = counted(report.dispatches.len() as u64, "dispatch");
    let instructions = report.dispatches.iter().fold(0, |sum: u64, dispatch| sum.saturating_add(dispatch.instructions));
    let checks = if report.checks.is_empty() { "none".into() } else { report.checks.join(", ") };
    let sample = sampling(report);
    let ran = format!("{dispatches} ({}; checks: {checks}{sample})", counted(instructions, "wave-instruction"));
    let read = report.linted.map(|it| (counted(it.kernels, "kernel"), counted(it.instructions, "instruction")));
    let extent = match read {
        None => format!("in {ran}"),
        Some((kernels, instructions)) if report.dispatches.is_empty() => {
            format!("in the code of {kernels} ({instructions}; checks: {checks})")
        }
        Some((kernels, _)) => format!("in the code of {kernels}, and in {ran}"),
    };
    (tone, outcome, extent)
}

pub(crate) fn who(
    device: Option<u8>,
    workgroup: Option<[u32; 3]>,
    wave: Option<u32>,
    lanes: Option<LaneMask>,
) -> String {
    let device = device.map(|gpu| format!(", GPU {gpu}"));
    let workgroup = workgroup.map(|[x, y, z]| format!(", work-group ({x},{y},{z})"));
    let wave = wave.map(|wave| format!(", wave {wave}"));
    let lanes = lanes.filter(|lanes| !lanes.is_empty());
    let lanes = lanes.map(|lanes| format!(", lane{} {lanes}", if lanes.count() == 1 { "" } else { "s" }));
    [device, workgroup, wave, lanes].into_iter().flatten().collect()
}

/// `file:line in function`, with the whole path, or as much of that as is known.
pub(crate) fn describe_location(location: &Location) -> String {
    match (&location.file, location.line) {
        (Some(file), Some(line)) => {
            let function = location.function.as_deref().or(location.symbol.as_deref()).map(short_name);
            format!("{}:{line}{}", short_path(file), function.map(|name| format!(" in {name}")).unwrap_or_default())
        }
        _ => wavetrap_triage::place(location),
    }
}

fn describe_frame(frame: &Frame) -> String {
    let Frame { function, file, line, pc, binary, offset, .. } = frame.clone();
    let Some((binary, offset)) = binary.zip(offset) else {
        return describe_location(&Location { function, file, line, pc, ..Location::default() });
    };
    let place = format!("{}+{offset:#x}", short_path(&binary));
    match function {
        Some(function) => format!("{place} in {}", short_name(&function)),
        None => place,
    }
}

/// A line for the library's code that the location's own line has called, if any, and one for each caller.
pub(crate) fn describe_calls(location: &Location) -> Vec<String> {
    let inside = location.library.as_deref().map(|frame| {
        // Triton gives a function that it inlines its caller's name.
        let function = frame.function.clone().filter(|name| Some(name) != location.function.as_ref());
        format!("inside {}", describe_frame(&Frame { function, ..frame.clone() }))
    });
    inside.into_iter().chain(describe_callers(&location.frames)).collect()
}

/// A line for each caller. The rounds of a recursion share one.
pub(crate) fn describe_callers(frames: &[Frame]) -> Vec<String> {
    let line = |repeats: &[Frame]| {
        let how = if repeats[0].inlined { "inlined at" } else { "called from" };
        let times = if repeats.len() > 1 { format!(" ({} times)", repeats.len()) } else { String::new() };
        format!("{how} {}{times}", describe_frame(&repeats[0]))
    };
    let mut callers = frames.chunk_by(|inner, outer| inner == outer);
    let mut lines: Vec<_> = callers.by_ref().take(MOST_FRAMES).map(line).collect();
    let rest: usize = callers.map(<[Frame]>::len).sum();
    lines.extend((rest > 0).then(|| format!("and {rest} more")));
    lines
}

struct Diagnostic<'a> {
    out: &'a mut dyn Write,
    style: Style,
    /// Of the line numbers.
    width: usize,
}

impl Diagnostic<'_> {
    fn headline(&mut self, tone: Tone, label: &str, message: &str) -> io::Result<()> {
        let message = format!(": {}", clean(&with_short_names(message)));
        writeln!(self.out, "{}{}", self.style.paint(tone, label), self.style.paint(Tone::Strong, message))
    }

    fn margin(&mut self, number: &str, sign: &str, text: &str) -> io::Result<()> {
        let margin = format!("{number:>0$}{sign}", self.width);
        writeln!(self.out, "{}{text}", self.style.paint(Tone::Margin, margin))
    }

    fn remark(&mut self, text: &str) -> io::Result<()> {
        self.margin("", " =", &format!(" {}", clean(&with_short_names(text))))
    }

    fn excerpt(&mut self, location: &Location, kernel: Option<&str>, who: &str) -> io::Result<()> {
        let is_known = location.file.is_some() || location.pc.is_some() || location.function.is_some();
        let place =
            if is_known { Some(describe_location(location)) } else { kernel.map(|name| short_name(name).into_owned()) };
        if place.is_some() || !who.is_empty() {
            let line = format!("{}{who}", clipped(&place.unwrap_or_default(), LONGEST_PLACE));
            self.margin("", "-->", &format!(" {}", line.trim_start_matches(", ")))?;
        }
        let source = location.line.zip(location.source.as_ref());
        if source.is_some() || location.instruction.is_some() {
            self.margin("", " |", "")?;
        }
        if let Some((line, text)) = source {
            self.margin(&line.to_string(), " |", &format!("   {}", clipped(text.trim(), LONGEST_SOURCE_LINE)))?;
        }
        if let Some(instruction) = &location.instruction {
            let at =
                location.offset.map(|offset| format!("+{offset:#x}  ")).or(location.pc.map(|pc| format!("{pc}  ")));
            let text = format!("{}{}", at.unwrap_or_default(), clean(instruction));
            self.margin("", " |", &format!("   {}", self.style.paint(Tone::Value, text)))?;
        }
        describe_calls(location).iter().try_for_each(|call| self.remark(call))
    }
}
