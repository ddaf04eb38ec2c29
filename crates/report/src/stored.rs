//! Reports and snapshots as files.

use std::io::{self, Write};

use wavetrap_model::{Report, Snapshot, Source};

use crate::{report_page, sarif};

/// Writes SARIF if the name ends in `.sarif` or `.sarif.json`, HTML for `.html` and `.htm`, and otherwise JSON.
pub fn write_report_file(out: &mut dyn Write, name: &str, report: &Report) -> io::Result<()> {
    let name = name.to_ascii_lowercase();
    if name.ends_with(".sarif") || name.ends_with(".sarif.json") {
        sarif::write(out, report)
    } else if name.ends_with(".html") || name.ends_with(".htm") {
        report_page::write(out, report)
    } else {
        report.write_json(out)
    }
}

/// What someone gives away who passes this snapshot on.
pub fn snapshot_contents(snapshot: &Snapshot) -> String {
    let registers = || snapshot.waves.iter().filter_map(|wave| wave.gprs.as_deref());
    let memory_bytes: usize = snapshot.memory.iter().map(|region| region.bytes.len()).sum();
    let memory = format!("{memory_bytes} bytes of global memory");
    let parts = [
        ("the waves' state", true),
        ("their registers", registers().next().is_some()),
        ("LDS", registers().any(|gprs| !gprs.lds.is_empty())),
        ("private memory", registers().any(|gprs| !gprs.scratch.is_empty())),
        ("the kernel's arguments", snapshot.arguments.is_some() || !snapshot.dispatch_arguments.is_empty()),
        ("GPU code", !snapshot.code_objects.is_empty() || !snapshot.code.is_empty() || !snapshot.listing.is_empty()),
        ("source lines", !snapshot.source_lines.is_empty()),
        ("queues", !snapshot.queues.is_empty()),
        (&memory, memory_bytes > 0),
    ];
    let present: Vec<_> = parts.into_iter().filter(|(_, is_there)| *is_there).map(|(name, _)| name).collect();
    let rest = match snapshot.source {
        _ if memory_bytes > 0 => "",
        Source::Emulator => "; it has no global memory, which --snapshot-memory adds",
        _ => "; it has no global memory",
    };
    format!("the snapshot holds {}{rest}", present.join(", "))
}
