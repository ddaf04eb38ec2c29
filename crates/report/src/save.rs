//! Files: reports and snapshots are written so that they are either whole or untouched.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use wavetrap_model::{Report, Snapshot};

use crate::{report_page, sarif};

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
    const LARGEST: u64 = 64 << 20;
    fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= LARGEST)?;
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

/// Has `fill` write beside `path`, then renames the result into place.
///
/// A device or a pipe, such as `/dev/stdout`, is written directly: renaming would replace it.
pub fn write_atomically(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|file| !file.is_file()) {
        return fill_and_flush(fs::OpenOptions::new().write(true).open(path)?, fill);
    }
    // Follow a symbolic link, so that it is the file behind it that changes.
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let permissions = existing.map_or(fs::Permissions::from_mode(0o666), |file| file.permissions());
    let draft = tempfile::Builder::new().prefix(".wavetrap-").permissions(permissions).tempfile_in(folder)?;
    fill_and_flush(draft.as_file(), fill)?;
    draft.persist(&path).map(drop).map_err(|failure| failure.error)
}

fn fill_and_flush(file: impl Write, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut writer = BufWriter::new(file);
    fill(&mut writer)?;
    writer.flush()
}
