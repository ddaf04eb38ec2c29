//! Why a core file could not be read or written.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{}: {what}; copy the file again, and check that the disk was not full when it was written", path.display())]
    Damaged { path: PathBuf, what: &'static str },
    #[error("{}: its note has version {version}, and this wavetrap reads version 1; update wavetrap", path.display())]
    UnknownVersion { path: PathBuf, version: u64 },
    #[error(
        "{} is the host's core, and no GPU core of the same process was given. Give that too: ROCm writes it as \
         gpucore.PID, or under the host core's name with .gpu added, when a GPU fails and `ulimit -c` is not 0",
        .0.display()
    )]
    HostAlone(PathBuf),
    #[error("{0}")]
    CannotWrite(&'static str),
}
