//! Writing a file so that it is either whole or untouched.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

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
