//! Why a kernel could not be launched. What a kernel does wrong is a finding, and never an error.

use std::path::PathBuf;

use wavetrap_machine::{DispatchError, LoadError, MemoryError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    System(#[from] wavetrap_system::Error),
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error(transparent)]
    Dispatch(#[from] DispatchError),
    #[error(transparent)]
    Memory(#[from] MemoryError),
    #[error(transparent)]
    Code(#[from] wavetrap_code::Error),
    #[error("the capture is damaged: {0}; take it again")]
    Capture(&'static str),
    #[error("{0}")]
    Refused(String),
    #[error("{problem}\nthe kernel is {signature}")]
    Arguments { problem: String, signature: String },
    #[error("{}: {problem}", path.display())]
    File { path: PathBuf, problem: String },
}

impl Error {
    pub(crate) fn in_file(path: impl Into<PathBuf>, problem: impl ToString) -> Error {
        Error::File { path: path.into(), problem: problem.to_string() }
    }
}
