//! The `wavetrap` command.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use pyo3::prelude::*;
use wavetrap::Installation;

/// `file` is this module's. `command` starts the same command in a new process.
#[pyfunction]
pub fn main(
    py: Python,
    file: PathBuf,
    python: PathBuf,
    command: Vec<OsString>,
    name: OsString,
    arguments: Vec<OsString>,
) -> u8 {
    #[cfg(debug_assertions)]
    let library = &[];
    #[cfg(not(debug_assertions))]
    let library = wavetrap_embed::shared_library!(hsa_runtime64);
    let installation = Installation { file, library, command, name, arguments, python: Some(python) };
    let status = py.detach(|| wavetrap::main(installation));
    // Rust does this when its own `main` returns.
    let _ = std::io::stdout().flush();
    status
}
