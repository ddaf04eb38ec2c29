//! The static checks: what is wrong with machine code on any of its paths, with no inputs and nothing run.
//!
//! | Module | Its job |
//! |---|---|
//! | `linter` | Goes through files, and makes the report |
//! | `object` | Applies the checks to one code object |
//! | `waits`, `hazards` | The checks that share their rules with those of a running kernel |
//! | `unwritten`, `register_counts` | The checks of a kernel's registers |
//! | `flaw`, `causes` | What a check has found, and one finding for each cause |
//!
//! This crate is internal to wavetrap and has no stable interface.

mod causes;
mod copies;
mod flaw;
mod hazards;
mod linter;
mod object;
mod register_counts;
mod unwritten;
mod waits;

pub use linter::{Error, Linter, Options};
