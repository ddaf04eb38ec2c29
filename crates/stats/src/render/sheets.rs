//! The figures as tables and sentences, for text and HTML alike. Cells are not yet cleaned or escaped.

use std::collections::HashMap;
use std::sync::Arc;

use wavetrap_code::read_source;
use wavetrap_code::short_name;
use wavetrap_report::{Tone, short_path};

use crate::code::{Function, Source};
use crate::compare::{Change, Comparison, Verdict};
use crate::counts::Counts;
use crate::hardware::MAX_SGPRS;
use crate::kernel::{KernelStats, Times};
use crate::occupancy::{Limit, Occupancy};
use crate::rocprof::Unjoined;
use crate::roofline::Intensity;
use crate::run::Run;
use crate::tables::optional;

#[derive(Clone)]
pub(super) struct Cell {
    pub text: String,
    pub tone: Tone,
}

fn cell(text: impl ToString) -> Cell {
    Cell { text: text.to_string(), tone: Tone::Plain }
}

fn marked(text: impl ToString, is_notable: bool) -> Cell {
    Cell { text: text.to_string(), tone: if is_notable { Tone::Warning } else { Tone::Plain } }
}

/// A title that starts with `<` heads a column of text, and any other a column of numbers. Rows are made when they are
/// asked for, since a library has very many. A column that is empty in every row is not shown.
pub(super) struct Sheet<'a> {
    titles: Vec<&'static str>,
    pub rows: usize,
    pub row: Box<dyn Fn(usize) -> Vec<Cell> + 'a>,
}

pub(super) struct Column {
    pub index: usize,
    pub title: &'static str,
    pub is_text: bool,
    /// Of the widest cell, in characters.
    pub width: usize,
}

impl<'a> Sheet<'a> {
    fn of<T: 'a>(titles: &'static str, items: impl AsRef<[T]> + 'a, row: impl Fn(&T) -> Vec<Cell> + 'a) -> Sheet<'a> {
        let titles = titles.split('|').collect();
        Sheet { titles, rows: items.as_ref().len(), row: Box::new(move |index| row(&items.as_ref()[index])) }
    }

    pub fn columns(&self) -> Vec<Column> {
        let mut widths = vec![0; self.titles.len()];
        for row in (0..self.rows).map(&self.row) {
            widths.iter_mut().zip(row).for_each(|(width, cell)| *width = cell.text.chars().count().max(*width));
        }
        let used = self.titles.iter().zip(widths).enumerate().filter(|(_, (_, width))| *width > 0);
        used.map(|(index, (title, width))| Column {
            index,
            title: title.trim_start_matches('<'),
            is_text: title.starts_with('<'),
            width,
        })
        .collect()
    }
}

/// Source files, each read once.
#[derive(Default)]
pub(super) struct Sources(HashMap<Arc<str>, Vec<String>>);

impl Sources {
    pub fn lines(&mut self, file: &Arc<str>) -> &[String] {
        const LONGEST: usize = 200;
        let read =
            || read_source(file).unwrap_or_default().lines().map(|line| line.chars().take(LONGEST).collect()).collect();
        self.0.entry(file.clone()).or_insert_with(read)
    }

    /// Empty if the file is not at hand.
    pub fn text(&mut self, source: Option<&Source>) -> &str {
        let text = source.and_then(|source| self.lines(&source.file).get(source.line as usize - 1));
        text.map_or("", |text| text.trim())
    }

    fn cells(&mut self, source: Option<&Source>) -> [Cell; 2] {
        [cell(place(source)), Cell { text: self.text(source).into(), tone: Tone::Faint }]
    }
}

pub(super) fn place(source: Option<&Source>) -> String {
    source.map_or("(no line)".into(), |source| format!("{}:{}", short_path(&source.file), source.line))
}

pub(super) fn counted(count: impl Into<u64>, noun: &str) -> String {
    wavetrap_model::counted(count.into(), noun)
}

fn duration(nanoseconds: u64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "us")];
    let fitting = units.into_iter().find(|(scale, _)| nanoseconds as f64 >= *scale);
    fitting.map_or(format!("{nanoseconds} ns"), |(scale, unit)| format!("{:.2} {unit}", nanoseconds as f64 / scale))
}

fn time_cells(times: Option<&Times>) -> [Cell; 3] {
    let texts = times.map(|times| [times.calls.to_string(), duration(times.total_ns), duration(times.median_ns)]);
    texts.unwrap_or_default().map(cell)
}

fn occupancy_cells(occupancy: Option<&Occupancy>) -> [Cell; 3] {
    let Some(occupancy) = occupancy else { return [""; 3].map(cell) };
    let waves = occupancy.waves_per_simd;
    let most = occupancy.max_waves_per_simd;
    let limit = if occupancy.limited_by == Limit::WaveSlots { "-" } else { occupancy.limited_by.name() };
    [marked(format!("{waves}/{most}"), waves.quarters <= most), cell(occupancy.compiler), cell(limit)]
}

/// The kernel's name, with its configuration.
pub(super) fn title(kernel: &KernelStats) -> String {
    let configuration = kernel.configuration.as_ref().map(|configuration| format!(" [{configuration}]"));
    format!("{}{}", short_name(&kernel.name.demangled), optional(configuration))
}

pub(super) fn kernels(kernels: &[KernelStats]) -> Sheet<'_> {
    let titles = "<target|wave|VGPRs|AGPRs|SGPRs|LDS|scratch|spills|code|group|waves/SIMD|compiler|<limit|\
                  calls|GPU time|median|<kernel";
    Sheet::of(titles, kernels, |kernel: &KernelStats| {
        let spills = kernel.vgpr_spills.map(|vgprs| format!("{vgprs}v {}s", kernel.sgpr_spills.unwrap_or(0)));
        let more = |is_open| if is_open { "+" } else { "" };
        let unknown_lds = kernel.takes_dynamic_lds && kernel.launch.dynamic_lds_bytes.is_none();
        let mut cells = vec![
            cell(&kernel.origin.target_id),
            cell(kernel.hardware.lanes()),
            cell(kernel.vgprs),
            cell(optional(kernel.agprs)),
            cell(optional(kernel.sgprs)),
            cell(format!("{}{}", kernel.allocated.lds_bytes, more(unknown_lds))),
            cell(format!("{}{}", kernel.scratch_bytes, more(kernel.has_dynamic_stack))),
            marked(
                optional(spills.map(|text| if kernel.spills() == 0 { "0".into() } else { text })),
                kernel.spills() > 0,
            ),
            cell(kernel.code_bytes),
            cell(kernel.occupancy.group_size),
        ];
        cells.extend(occupancy_cells(kernel.known_occupancy()));
        cells.extend(time_cells(kernel.times.as_deref()));
        cells.push(cell(title(kernel)));
        cells
    })
}

pub(super) const UNJOINED: &str =
    "Profiled kernels with no code given. Resources are the profiler's rounded allocations.";

pub(super) fn unjoined(kernels: &[Unjoined]) -> Sheet<'_> {
    let titles = "calls|GPU time|median|VGPRs|AGPRs|SGPRs|LDS|scratch|group|waves/SIMD|compiler|<limit|<kernel";
    Sheet::of(titles, kernels, |kernel: &Unjoined| {
        let own = kernel.allocated;
        let mut cells = time_cells(Some(&kernel.times)).to_vec();
        cells.extend(
            [own.vgprs, own.agprs, own.sgprs, own.lds_bytes, own.scratch_bytes, own.group_size].map(optional).map(cell),
        );
        cells.extend(occupancy_cells(kernel.occupancy.as_ref()));
        cells.push(cell(short_name(&kernel.name)));
        cells
    })
}

/// A label and a sentence for each thing that is known about the kernel.
pub(super) fn facts(kernel: &KernelStats) -> Vec<(&'static str, String)> {
    let hardware = kernel.hardware;
    let occupancy = &kernel.occupancy;
    let registers = [
        (Some(kernel.vgprs), hardware.target.max_vgprs(), "VGPRs"),
        (kernel.agprs, hardware.target.max_vgprs(), "AGPRs"),
        (kernel.sgprs, MAX_SGPRS, "SGPRs"),
    ];
    let registers: Vec<_> =
        registers.iter().filter_map(|(used, most, kind)| Some(format!("{} of {most} {kind}", (*used)?))).collect();
    let added =
        kernel.launch.dynamic_lds_bytes.filter(|&bytes| bytes > 0).map(|bytes| format!(", {bytes} from the launch"));
    let dynamic = if kernel.has_dynamic_stack { ", and more at run time" } else { "" };
    let limit = match occupancy.limited_by {
        Limit::WaveSlots => "",
        Limit::GroupSize => "; limited by the work-group size",
        Limit::Lds => "; limited by LDS",
        Limit::Vgprs => "; limited by vector registers",
        Limit::Sgprs => "; limited by SGPRs",
    };
    let groups = format!(
        "{} of {} on a {}",
        counted(occupancy.groups_per_unit, "work-group"),
        occupancy.group_size,
        hardware.unit_name()
    );
    let mut facts = vec![
        ("code", format!("{} bytes, wave{}, in {}", kernel.code_bytes, hardware.lanes(), kernel.origin.path.display())),
        ("registers", registers.join(", ")),
        (
            "LDS",
            format!("{} of {} bytes{}", kernel.allocated.lds_bytes, kernel.target().max_lds_bytes(), optional(added)),
        ),
        ("stack", format!("{} of {} bytes a work-item{dynamic}", kernel.scratch_bytes, hardware.max_scratch_bytes())),
    ];
    if kernel.spills() > 0 {
        let [vgprs, sgprs] = [kernel.vgpr_spills, kernel.sgpr_spills].map(|count| count.unwrap_or(0));
        facts.push(("spills", format!("{}, {}", counted(vgprs, "VGPR"), counted(sgprs, "SGPR"))));
    }
    if kernel.known_occupancy().is_some() {
        let waves = format!("{} of {} waves per SIMD", occupancy.waves_per_simd, occupancy.max_waves_per_simd);
        facts.push(("occupancy", format!("{waves} ({groups}){limit}")));
        facts.push(("compiler", format!("{} per SIMD", counted(occupancy.compiler, "wave"))));
        facts.extend(occupancy.saving().map(|text| ("next step", text)));
    } else {
        facts.push(("occupancy", "not known, as the profiler's file lacks the LDS that the launch adds".into()));
    }
    facts.extend(kernel.times.as_deref().map(|times| {
        let [total, least, median, most] = [times.total_ns, times.min_ns, times.median_ns, times.max_ns].map(duration);
        ("GPU time", format!("{total} in {}; median {median}, from {least} to {most}", counted(times.calls, "call")))
    }));
    facts.extend(kernel.caveats().into_iter().map(|text| ("note", text)));
    facts
}

pub(super) fn peak(function: &Function) -> String {
    let peak = &function.peak;
    let start = function.instructions[0].address;
    let at = &function.instructions[peak.index];
    let agprs = if peak.live.agprs > 0 { format!(" and {}", counted(peak.live.agprs, "AGPR")) } else { String::new() };
    let line = at.source.as_ref().map(|source| format!(" ({})", place(Some(source))));
    let caveat = if function.is_approximate { " Calls and indexed registers may need more." } else { "" };
    let vgprs = counted(peak.live.vgprs, "VGPR");
    let sgprs = counted(peak.sgprs, "SGPR");
    format!("{vgprs}{agprs} live at +{:#x}{}, and at most {sgprs}.{caveat}", at.address - start, optional(line))
}

fn by_line(titles: &'static str, rows: Vec<(Vec<Cell>, Option<Source>)>, sources: &mut Sources) -> Sheet<'static> {
    let rows = rows.into_iter().map(|(cells, source)| [&cells[..], &sources.cells(source.as_ref())].concat());
    Sheet::of(titles, rows.collect::<Vec<_>>(), Vec::clone)
}

pub(super) fn origins(function: &Function, sources: &mut Sources) -> Sheet<'static> {
    let has_lines = function.instructions.iter().any(|listed| listed.source.is_some());
    let shares = function.peak.origins.iter().filter(|_| has_lines);
    let rows = shares.map(|share| (vec![cell(share.registers)], share.source.clone()));
    by_line("live at the peak|<computed at|<", rows.collect(), sources)
}

pub(super) fn spills(listing: &crate::code::Listing, sources: &mut Sources) -> Sheet<'static> {
    let rows = listing.spill_lines().into_iter().map(|line| (vec![cell(line.saves), cell(line.reloads)], line.source));
    by_line("spill saves|reloads|<at|<", rows.collect(), sources)
}

pub(super) const COUNT_TITLES: [&str; 6] =
    ["executions", "lanes", "divergent", "spills", "lines/access", "LDS conflicts"];

/// In the order of [`COUNT_TITLES`].
pub(super) fn count_cells(counts: &Counts) -> [Cell; 6] {
    let mean = |sum: u64, count: u64| optional((count > 0).then(|| format!("{:.1}", sum as f64 / count as f64)));
    let events = |count: u64| marked(optional((count > 0).then_some(count)), true);
    [
        cell(counts.executions),
        cell(mean(counts.active_lanes, counts.vector_executions)),
        events(counts.divergent_branches),
        events(counts.spills),
        marked(mean(counts.cache_lines, counts.global_accesses), counts.cache_lines > 2 * counts.fewest_cache_lines),
        marked(
            optional((counts.lds_accesses > 0).then_some(counts.lds_conflict_cycles)),
            counts.lds_conflict_cycles > 0,
        ),
    ]
}

pub(super) fn profile_facts(kernel: &KernelStats, listing: &crate::code::Listing) -> Vec<(&'static str, String)> {
    let total = listing.total_counts();
    let lanes = kernel.hardware.lanes();
    let share = |part: u64, whole: u64| 100.0 * part as f64 / whole.max(1) as f64;
    let classes =
        listing.counts_by_class().into_iter().map(|(class, counts)| format!("{} {}", counts.executions, class.name()));
    let active = share(total.active_lanes, total.vector_executions * u64::from(lanes));
    let divergent = counted(total.divergent_branches, "divergent branch");
    let mut facts = vec![
        (
            "executed",
            format!("{}: {}", counted(total.executions, "wave-instruction"), classes.collect::<Vec<_>>().join(", ")),
        ),
        ("lanes", format!("{active:.1}% of {lanes} active in vector instructions; {divergent}")),
    ];
    facts.extend(Intensity::of(kernel).filter(|it| it.flops > 0).map(|intensity| {
        let ratio = intensity.flops_per_byte.map(|ratio| format!(": {ratio:.2} flops a byte"));
        (
            "work",
            format!("{} flops, and {} bytes to and from buffers{}", intensity.flops, intensity.bytes, optional(ratio)),
        )
    }));
    if total.spills > 0 {
        facts.push(("spills", format!("{} saves and reloads executed", total.spills)));
    }
    if total.global_accesses > 0 {
        let Counts { global_accesses: accesses, cache_lines: lines, fewest_cache_lines: fewest, .. } = total;
        let size = kernel.hardware.cache_line_bytes();
        let accesses = counted(accesses, "access");
        let lines = counted(lines, "cache line");
        facts.push(("global", format!("{accesses} touched {lines} of {size} bytes; {fewest} would do")));
    }
    if total.lds_accesses > 0 {
        let Counts { lds_accesses: accesses, lds_cycles: cycles, lds_conflict_cycles: conflicts, .. } = total;
        let accesses = counted(accesses, "access");
        let cycles = counted(cycles, "cycle");
        facts.push(("LDS", format!("{accesses} took {cycles}, {conflicts} of them in bank conflicts")));
    }
    facts
}

/// The lines that executed most, and any others with something to mend, in the order of the source.
pub(super) fn hot_lines(listing: &crate::code::Listing, most: usize, sources: &mut Sources) -> Sheet<'static> {
    let mut lines: Vec<_> = listing.counts_by_line().into_iter().collect();
    lines.sort_by_key(|(_, counts)| std::cmp::Reverse(counts.executions));
    let rows = lines.into_iter().map(|(source, counts)| (count_cells(&counts).to_vec(), source)).enumerate();
    let is_notable = |cells: &[Cell]| cells.iter().any(|cell| cell.tone == Tone::Warning && !cell.text.is_empty());
    let rows = rows.filter(|(rank, (cells, _))| *rank < most || is_notable(cells)).map(|(_, row)| row);
    let mut rows: Vec<_> = rows.take(3 * most).collect();
    rows.sort_by(|a, b| a.1.cmp(&b.1));
    by_line("executions|lanes|divergent|spills|lines/access|LDS conflicts|<line|<", rows, sources)
}

pub(super) fn buffers(profile: &crate::counts::Profile) -> Sheet<'_> {
    let titles = "<buffer|read bytes|transactions|written bytes|transactions|outstanding|most|<last read|<last written";
    Sheet::of(titles, &profile.buffers, |buffer: &crate::counts::BufferCounters| {
        let read = &buffer.read;
        let written = &buffer.written;
        let last = |way: &crate::counts::Direction| {
            let both = way.last_address.zip(way.last_data);
            cell(optional(
                both.map(|(address, data)| format!("+{:#x} = {data:#x}", address.wrapping_sub(buffer.address))),
            ))
        };
        let counts = [
            read.bytes,
            read.transactions,
            written.bytes,
            written.transactions,
            buffer.outstanding,
            buffer.most_outstanding,
        ];
        [&[cell(buffer.label())], &counts.map(cell)[..], &[last(read), last(written)]].concat()
    })
}

pub(super) fn instructions(function: &Function) -> Sheet<'_> {
    let titles =
        "offset|VGPRs|AGPRs|SGPRs|executions|lanes|divergent|spills|lines/access|LDS conflicts|<line|<|<instruction";
    Sheet::of(titles, &function.instructions, |listed: &crate::code::Listed| {
        let live = listed.live;
        let mut cells = vec![
            cell(format!("+{:#x}", listed.address - function.instructions[0].address)),
            marked(live.vgprs, live.vector() == function.peak.live.vector()),
            cell(optional((live.agprs > 0).then_some(live.agprs))),
            cell(live.sgprs),
        ];
        cells.extend(listed.counts.as_deref().map_or([""; 6].map(cell), count_cells));
        let file_name = |source: &Source| format!("{}:{}", source.file.rsplit('/').next().unwrap_or(""), source.line);
        cells.push(cell(optional(listed.source.as_ref().map(file_name))));
        cells.push(marked(listed.spill.map_or("", |spill| if spill.is_save() { "spill" } else { "reload" }), true));
        cells.push(cell(&listed.text));
        cells
    })
}

pub(super) fn dispatches(run: &Run) -> Sheet<'_> {
    let titles = "sequence|thread|dimensions|<global size|<group size|instructions|emulator time|<kernel";
    Sheet::of(titles, &run.dispatches, |record: &crate::run::DispatchRecord| {
        let shape = |size: [u32; 3]| {
            let axes = size.iter().take(record.dimensions.max(1).into());
            cell(axes.map(u32::to_string).collect::<Vec<_>>().join("x"))
        };
        vec![
            cell(record.sequence),
            cell(record.host_thread),
            cell(record.dimensions),
            shape(record.global_size),
            shape(record.group_size),
            cell(record.instructions),
            cell(duration(record.duration_ns)),
            cell(title(&run.kernels[record.kernel])),
        ]
    })
}

pub(super) fn verdict_tone(verdict: Verdict) -> Tone {
    match verdict {
        Verdict::Worse => Tone::Error,
        Verdict::Better => Tone::Good,
        _ => Tone::Plain,
    }
}

pub(super) fn differences(change: &Change) -> String {
    let texts = change.differences().filter_map(|(name, old, new)| match (old, new) {
        (Some(old), Some(new)) => Some(format!("{name} {old} -> {new}")),
        (None, Some(new)) if new > 0.0 => Some(format!("{name} {new}")),
        _ => None,
    });
    let start = if change.old.is_none() { "new kernel: " } else { "" };
    format!("{start}{}", texts.collect::<Vec<_>>().join(", "))
}

pub(super) fn changes(comparison: &Comparison) -> Sheet<'_> {
    Sheet::of("<verdict|<target|<change|<kernel", &comparison.changes, |change: &Change| {
        let verdict = Cell { text: change.verdict.name().into(), tone: verdict_tone(change.verdict) };
        vec![verdict, cell(&change.target), cell(differences(change)), cell(short_name(&change.name))]
    })
}

pub(super) fn tally(comparison: &Comparison) -> String {
    let counts = Verdict::ALL.map(|verdict| format!("{} {}", comparison.count(verdict), verdict.name()));
    format!("{}, {} unchanged", counts.join(", "), comparison.unchanged)
}
