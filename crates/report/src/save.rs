//! Files: reports and snapshots are written so that they are either whole or untouched.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use wavetrap_model::{Report, Snapshot, Source};

use crate::{report_page, sarif, write_atomically};

/// Writes SARIF for `.sarif` and `.sarif.json`, HTML for `.html` and `.htm`, and otherwise JSON.
///
/// Gives the path that was written, after [`with_process_id`].
pub fn save_report(path: &Path, report: &Report) -> io::Result<PathBuf> {
    let name = path.to_string_lossy().to_ascii_lowercase();
    let write = if name.ends_with(".sarif") || name.ends_with(".sarif.json") {
        sarif::write
    } else if name.ends_with(".html") || name.ends_with(".htm") {
        report_page::write
    } else {
        |out: &mut dyn Write, report: &Report| report.write_json(out)
    };
    save(path, |out| write(out, report))
}

/// Gives the path that was written, after [`with_process_id`].
pub fn save_snapshot(path: &Path, snapshot: &Snapshot) -> io::Result<PathBuf> {
    save(path, |out| snapshot.write(out))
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
        ("the kernel's arguments", snapshot.arguments.is_some()),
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

fn save(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<PathBuf> {
    let path = with_process_id(path);
    write_atomically(&path, fill).map(|()| path)
}

/// Replaces `%p` with the process id, so that each rank of a job has a file of its own. `%%` is a percent sign.
pub fn with_process_id(path: &Path) -> PathBuf {
    let Some(text) = path.to_str() else { return path.to_owned() };
    let pieces: Vec<String> =
        text.split("%%").map(|piece| piece.replace("%p", &std::process::id().to_string())).collect();
    pieces.join("%").into()
}
