//! The debugger's two fronts: the prompt and DAP.
//!
//! This crate is internal to wavetrap and has no stable interface.

pub mod dap;
pub mod prompt;
mod script;
