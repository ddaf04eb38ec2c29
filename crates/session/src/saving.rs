//! Saves reports and snapshots, so that a file is either whole or untouched.

use std::io;
use std::path::{Path, PathBuf};

use wavetrap_files::{with_process_id, write_atomically};
use wavetrap_model::{Report, Snapshot};
use wavetrap_report::write_report_file;

/// The name's ending chooses the format. Gives the path that was written, with the process id in place of `%p`.
pub fn save_report(path: &Path, report: &Report) -> io::Result<PathBuf> {
    let path = with_process_id(path);
    write_atomically(&path, |out| write_report_file(out, &path.to_string_lossy(), report))?;
    Ok(path)
}

/// Gives the path that was written, with the process id in place of `%p`.
pub fn save_snapshot(path: &Path, snapshot: &Snapshot) -> io::Result<PathBuf> {
    let path = with_process_id(path);
    write_atomically(&path, |out| snapshot.write(out))?;
    Ok(path)
}
