//! Why a report could not be made. Every message names the cause and the next step.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub type Result<T> = std::result::Result<T, Error>;

/// Errors are plain data because they travel back from the child process that reads a waveform.
#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Io { path: PathBuf, cause: String },
    #[error("{0}")]
    Damaged(String),
    #[error("{0}")]
    Unsupported(String),
    /// The input is sound, but holds nothing to report on.
    #[error("{0}")]
    NothingFound(String),
    /// An option is missing, or does not fit the input.
    #[error("{0}")]
    Options(String),
    #[error(
        "{0} reads as all ones, so the card is not answering: it is in reset, behind a tripped AXI firewall, or off \
         the PCIe bus. See `dmesg` and `xrt-smi examine -r firewall`, and reset the card"
    )]
    DeadCard(String),
}

impl Error {
    pub(crate) fn reading(path: &Path) -> impl Fn(io::Error) -> Error {
        |cause| Error::Io { path: path.to_string_lossy().into_owned().into(), cause: cause.to_string() }
    }
}
