//! Why a run could not be made.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the runtime library {0} is not beside this executable, which carries no copy; build both with `cargo build`"
    )]
    NoLibrary(&'static str),
    #[error("the runtime library cannot be loaded ({0}); is its folder mounted noexec?")]
    Unloadable(String),
    #[error("cannot run `{program}`: {problem}")]
    Program { program: String, problem: String },
    #[error("cannot make a folder for this run's files ({0}); set TMPDIR to a folder that you can write to")]
    Folder(io::Error),
    #[error("cannot keep standard input for the next run ({0}); redirect it from a file, or set TMPDIR")]
    Input(io::Error),
    #[error("lost track of the program")]
    System(#[from] io::Error),
}
