//! One module for each subcommand, with its `Args` and its `run`.

pub mod bus;
pub mod disasm;
pub mod live;
pub mod stats;
pub mod umr;
pub mod waves;
