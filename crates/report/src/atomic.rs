//! Writes a file so that it is either whole or untouched, whatever ends the process.
//!
//! The draft has no name until it is complete, so not even SIGKILL leaves it behind. Where the file system cannot do
//! that, as NFS cannot, it has a hidden name and is removed on every failure that the process survives.

use std::ffi::CString;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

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
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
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

/// Standard output or error, if `path` leads to the same file, as for `--report /dev/stdout >> log`.
pub fn standard_stream_at(path: &Path) -> Option<File> {
    let target = fs::metadata(path).ok()?;
    let is_target = |file: Metadata| (file.dev(), file.ino()) == (target.dev(), target.ino());
    let streams = [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
    streams.into_iter().flatten().map(File::from).find(|stream| stream.metadata().is_ok_and(is_target))
}

fn descriptor_path(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

fn nameless_file(folder: &Path, mode: u32) -> Option<File> {
    let file = File::options().write(true).custom_flags(libc::O_TMPFILE).mode(mode).open(folder).ok()?;
    fs::metadata(descriptor_path(&file)).is_ok().then_some(file)
}

fn link(file: &File, name: &Path) -> io::Result<()> {
    let (from, to) = (CString::new(descriptor_path(file))?, CString::new(name.as_os_str().as_bytes())?);
    // SAFETY: both strings end in a zero and outlive the call.
    let result =
        unsafe { libc::linkat(libc::AT_FDCWD, from.as_ptr(), libc::AT_FDCWD, to.as_ptr(), libc::AT_SYMLINK_FOLLOW) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn fill_and_flush(file: &File, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut writer = BufWriter::new(file);
    fill(&mut writer)?;
    writer.flush()
}
