//! Why a dispatch could not be run. What a kernel does wrong is a finding, and never an error.

use wavetrap_checks::Unsupported;
use wavetrap_isa::Target;
use wavetrap_machine::DispatchError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Dispatch(#[from] DispatchError),
    #[error("cannot stop at {place}: {problem}")]
    Place { place: String, problem: String },
    #[error("cannot print {print}: {problem}")]
    Print { print: String, problem: String },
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
        let instruction = location.instruction.unwrap_or_default();
        let place = symbol + &line.unwrap_or_default();
        Error::Unsupported { what, instruction, target, place }
    }
}
