//! Files: reports and snapshots are written so that they are either whole or untouched.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use wavetrap_model::{Report, Snapshot};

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

/// The text of a source file that debug information names. A device, a pipe or a huge file is no source.
pub fn read_source(path: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&read_source_bytes(path)?).into_owned())
}

pub fn read_source_bytes(path: &str) -> Option<Vec<u8>> {
    const LARGEST: u64 = 64 << 20;
    fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= LARGEST)?;
    fs::read(path).ok()
}
