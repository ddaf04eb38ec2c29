//! Why a dispatch could not be run. What a kernel does wrong is a finding, and never an error.

use std::path::PathBuf;

use wavetrap_checks::Unsupported;
use wavetrap_isa::Target;
use wavetrap_machine::{DispatchError, LoadError, MemoryError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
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
    Shape(String),
    #[error("{problem}\nthe kernel is {signature}")]
    Arguments { problem: String, signature: String },
    #[error("{}: {problem}", path.display())]
    Array { path: PathBuf, problem: String },
    #[error("cannot stop at {place}: {problem}")]
    Place { place: String, problem: String },
    #[error("cannot print {probe}: {problem}")]
    Probe { probe: String, problem: String },
    #[error(
        "the emulator does not run {what}: `{instruction}` for {target}, at {place}\n\
         nothing after it was run or checked; build the kernel for another target, or report the instruction"
    )]
    Unsupported { what: &'static str, instruction: String, target: Target, place: String },
}

impl Error {
    pub(crate) fn unsupported(Unsupported { what, location }: Unsupported, target: Target) -> Error {
        let symbol = format!("{}+{:#x}", location.symbol.unwrap_or_default(), location.offset.unwrap_or(0));
        let line = location.file.zip(location.line).map(|(file, line)| format!(" ({file}:{line})"));
        let (instruction, place) = (location.instruction.unwrap_or_default(), symbol + &line.unwrap_or_default());
        Error::Unsupported { what, instruction, target, place }
    }
}
