//! What the name of an output stands for.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Replaces `%p` with the process id, so that each rank of a job has a file of its own. `%%` is a percent sign.
pub fn with_process_id(path: &Path) -> PathBuf {
    let Some(text) = path.to_str() else { return path.to_owned() };
    let pieces: Vec<String> =
        text.split("%%").map(|piece| piece.replace("%p", &std::process::id().to_string())).collect();
    pieces.join("%").into()
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Standard output or error, if `path` leads to the same file, as for `--report /dev/stdout >> log`.
pub fn standard_stream_at(path: &Path) -> Option<File> {
    let target = fs::metadata(path).ok()?;
    let is_target = |file: Metadata| (file.dev(), file.ino()) == (target.dev(), target.ino());
    let streams = [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
    streams.into_iter().flatten().map(File::from).find(|stream| stream.metadata().is_ok_and(is_target))
}

/// A reader that has seen enough, as `head` has, is no failure.
pub fn unless_reader_left(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}
