//! The `wavetrap` command: arguments, files and exit codes. The work is done in the other crates.
//!
//! It is a library so that the Python package can hold it too. It is internal to wavetrap and has no stable interface.

mod advice;
mod commands;
mod console;
mod entry;
mod input;
mod installation;
mod output;
mod overwriting;
mod terminal;
mod values;
mod words;

pub use commands::emulation::options_for_library;
pub use entry::main;
pub use installation::Installation;
