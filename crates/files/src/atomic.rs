//! Writes a file so that it is either whole or untouched, whatever ends the process.
//!
//! The draft has no name until it is complete, so not even SIGKILL leaves it behind. Where the file system cannot do
//! that, as NFS cannot, it has a hidden name and is removed on every failure that the process survives.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, OFlags};

use crate::outputs::{folder_of, standard_stream_at};

/// Has `fill` write beside `path`, then renames the result into place.
///
/// A device, a pipe and the file behind a standard stream are written directly: renaming would replace them.
pub fn write_atomically(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    if let Some(stream) = standard_stream_at(path) {
        return fill_and_flush(&stream, fill);
    } else if existing.as_ref().is_some_and(|file| !file.is_file()) {
        return fill_and_flush(&File::options().write(true).open(path)?, fill);
    }
    // Follow a symbolic link, so that it is the file behind it that changes.
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let folder = folder_of(&path);
    let mode = existing.map_or(0o666, |file| file.mode() & 0o777);
    let mut names = tempfile::Builder::new();
    names.prefix(".wavetrap-").permissions(Permissions::from_mode(mode));
    let named = if let Some(draft) = nameless_file(folder, mode) {
        fill_and_flush(&draft, fill)?;
        // A link cannot replace a file, so it takes a name of its own for a moment.
        names.make_in(folder, |name| link(&draft, name))?.into_temp_path()
    } else {
        let draft = names.tempfile_in(folder)?;
        // A server may not say until now that its disk is full.
        fill_and_flush(draft.as_file(), fill).and_then(|()| draft.as_file().sync_data())?;
        draft.into_temp_path()
    };
    named.persist(&path).map_err(|failure| failure.error)
}

fn descriptor_path(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

fn nameless_file(folder: &Path, mode: u32) -> Option<File> {
    let flags = OFlags::WRONLY | OFlags::TMPFILE | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(folder, flags, mode.into()).ok()?);
    fs::metadata(descriptor_path(&file)).is_ok().then_some(file)
}

fn link(file: &File, name: &Path) -> io::Result<()> {
    Ok(rustix::fs::linkat(CWD, descriptor_path(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
}

fn fill_and_flush(file: &File, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut writer = BufWriter::new(file);
    fill(&mut writer)?;
    writer.flush()
}
