//! AMD GPU targets and their instructions: bytes to [`Instruction`], and [`Instruction`] to text.
//!
//! This crate does no I/O. It is internal to wavetrap and has no stable interface.

mod instruction;
pub mod op;
mod target;

pub use instruction::*;
pub use target::*;
