//! Why a file could not be read as a dump.

use std::io;

use wavetrap_model::PackedError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Snapshot(#[from] PackedError),
    #[error("this is {0}")]
    NotText(&'static str),
    #[error("this is more than the limit of {0}; cut out the part that matters")]
    TooLarge(&'static str),
    #[error("the input is empty; if a command wrote it, check that the command ran, and that `2>&1` caught its output")]
    Empty,
    #[error(
        "no dump was found in {0} line(s) of text. wavetrap reads its own snapshots, ROCm's core files, and the unedited output of \
         `umr --waves`, the ROCr debug agent, rocgdb's `info threads`, devcoredump, dmesg, ROCr, HIP and RADV"
    )]
    NoDump(u64),
}
