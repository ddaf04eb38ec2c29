//! One module for each subcommand, with its `Args` and its `run`.

pub mod bus;
pub mod debug;
pub mod demo;
pub mod disasm;
pub mod doctor;
mod drafts;
pub mod emulation;
pub mod include_dir;
pub mod launch;
pub mod lint;
pub mod live;
pub mod manual;
pub mod merge;
pub mod python;
pub mod run;
mod saved;
mod screen;
pub mod stats;
pub mod umr;
pub mod waves;
