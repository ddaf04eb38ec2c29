//! The report for a terminal: the verdict, then each finding like a compiler's diagnostic, then the counters.

use std::fmt::Display;

use wavetrap_model::counted;
use wavetrap_report::clean;

use crate::model::{Address, ComputeUnit, Latency, Port, Report, Source, VerdictKind, Violation};

impl Report {
    pub fn to_text(&self) -> String {
        let label = match self.verdict.kind {
            VerdictKind::Hang => "hang",
            VerdictKind::Violation => "violation",
            VerdictKind::StrayAddress => "stray address",
            VerdictKind::Unreadable => "unreadable",
            VerdictKind::Unfinished => "unfinished",
            VerdictKind::Clean => "clean",
            VerdictKind::Unchecked => "not checked",
        };
        let mut blocks = vec![vec![format!("{label}: {}", self.verdict.message)]];
        for port in &self.ports {
            blocks.extend(port.violations.iter().map(|violation| violation_lines(port, violation)));
        }
        if self.source == Source::Xclbin {
            blocks.extend(self.layout_tables());
        } else {
            blocks.extend(self.ports.iter().map(port_lines));
            blocks.extend(self.compute_units.iter().map(unit_lines));
        }
        let detector = self.deadlock.map(|fired| if fired { "fired" } else { "quiet" });
        blocks.extend(detector.map(|state| vec![format!("deadlock detector: {state}")]));
        blocks.push(self.notes.iter().map(|note| format!("note: {note}")).collect());
        // Names come from users' files and must not drive the terminal.
        let printed = |line: &String| format!("{}\n", clean(line.trim_end()));
        let blocks = blocks.iter().filter(|block| !block.is_empty());
        blocks.map(|block| block.iter().map(printed).collect()).collect::<Vec<String>>().join("\n")
    }

    fn layout_tables(&self) -> [Vec<String>; 2] {
        let monitors = self.monitors.iter().map(|monitor| {
            let version = monitor.version.clone().unwrap_or_default();
            vec![monitor.kind.clone(), monitor.base_address.to_string(), version, monitor.name.clone()]
        });
        let banks = self.memory_banks.iter().map(|bank| {
            let used = if bank.used { "yes" } else { "no" };
            vec![bank.name.clone(), bank.base_address.to_string(), format!("{:#x}", bank.bytes), used.into()]
        });
        [
            table(&["debug core", "base address", "version", "name"], monitors),
            table(&["memory bank", "base address", "bytes", "in use"], banks),
        ]
    }
}

fn violation_lines(port: &Port, violation: &Violation) -> Vec<String> {
    let mut lines = vec![format!("error[{}]: {}", violation.rule, violation.explanation)];
    let when = violation.time_text.as_ref().map(|time| format!(" at {time}")).unwrap_or_default();
    let order = if violation.first && port.violations.len() > 1 { ", the port's first violation" } else { "" };
    lines.push(format!("  --> {}{when}, the {} is at fault{order}", port.name, violation.side));
    lines.extend(violation.diagram.iter().map(|line| format!("   | {line}")));
    lines.extend(violation.detail.iter().map(|detail| format!("   = {detail}")));
    lines.extend(violation.count.filter(|&count| count > 1).map(|count| format!("   = seen {count} times")));
    lines
}

fn port_lines(port: &Port) -> Vec<String> {
    let facts = [
        port.protocol.map(|protocol| protocol.to_string()),
        port.cycles.map(|cycles| counted(cycles, "cycle")),
        port.clock.as_ref().map(|clock| format!("clock {clock}")),
        port.reset.as_ref().map(|reset| format!("reset {reset}")),
        port.moving.map(|moving| if moving { "moving" } else { "not moving" }.into()),
    ];
    let mut lines = vec![format!("{} ({})", port.name, joined(facts))];
    let mut add = |label: &str, text: String| lines.extend((!text.is_empty()).then(|| format!("  {label:<12}{text}")));
    let written = traffic(port.write_bytes, port.write_transactions, port.write_latency);
    if let Some(stream) = port.stream {
        add("sent", joined([Some(written), stream.beats.map(|beats| counted(beats, "beat"))]));
        let busy = stream.busy_cycles;
        let stalled = stream.stall_cycles;
        let starved = stream.starve_cycles;
        add("cycles", format!("{busy} busy, {stalled} stalled by the slave, {starved} starved by the master"));
    } else {
        add("written", written);
        add("read", traffic(port.read_bytes, port.read_transactions, port.read_latency));
        add("outstanding", shown(port.outstanding));
    }
    add("last write", last_access(port.last_write_address, &port.last_write_data));
    add("last read", last_access(port.last_read_address, &port.last_read_data));
    add("violations", shown(port.checked.then_some(port.violations.len())));
    for wait in &port.waits {
        add(if wait.hang { "hung" } else { "waiting" }, wait.message.clone());
    }
    for note in &port.notes {
        add("note", note.clone());
    }
    lines
}

fn traffic(bytes: Option<u64>, transactions: Option<u64>, latency: Option<Latency>) -> String {
    let latency = latency.map(|latency| match latency.min.zip(latency.max) {
        Some((min, max)) => format!("latency {:.1} cycles ({min} to {max})", latency.mean),
        None => format!("latency {:.1} cycles", latency.mean),
    });
    joined([bytes.map(|bytes| counted(bytes, "byte")), transactions.map(|n| counted(n, "transaction")), latency])
}

fn last_access(address: Option<Address>, data: &Option<String>) -> String {
    joined([address.map(|address| format!("address {address}")), data.as_ref().map(|data| format!("data {data}"))])
}

fn unit_lines(unit: &ComputeUnit) -> Vec<String> {
    let each = unit.min_cycles.zip(unit.max_cycles).map(|(min, max)| format!("{min} to {max} a run"));
    let mut lines = vec![
        format!("{} (compute unit)", unit.name),
        format!("  runs        {} started, {} ended", unit.starts, unit.ends),
        format!("  cycles      {}", joined([Some(unit.execution_cycles.to_string()), each])),
        format!(
            "  stalled     {} on memory, {} on streams, {} inside",
            unit.memory_stall_cycles, unit.stream_stall_cycles, unit.internal_stall_cycles
        ),
    ];
    lines.extend(unit.state.iter().map(|state| format!("  state       {state}")));
    lines
}

fn joined(parts: impl IntoIterator<Item = Option<String>>) -> String {
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn shown(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Left-aligned columns under a heading, or nothing if there are no rows.
fn table(heading: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    let mut rows: Vec<_> = rows.collect();
    if rows.is_empty() {
        return Vec::new();
    }
    rows.insert(0, heading.iter().map(|title| title.to_string()).collect());
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(200);
    let widths: Vec<_> = (0..heading.len()).map(width).collect();
    rows.iter().map(|row| row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}  ")).collect()).collect()
}

/// Every rule, for `--rules`.
pub fn rule_list() -> String {
    let rows = crate::rules::Rule::all().map(|rule| {
        let seen = match (rule.bit(), rule.shows_in_a_trace()) {
            (Some(_), true) => "both",
            (Some(_), false) => "card",
            (None, _) => "trace",
        };
        vec![shown(rule.bit()), rule.name(), rule.side().to_string(), seen.into(), rule.explanation()]
    });
    let lines = table(&["bit", "rule", "at fault", "from", "meaning"], rows);
    lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
}
