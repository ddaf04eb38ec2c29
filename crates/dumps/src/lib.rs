//! Readers of the dumps that other tools write.
//!
//! People paste several kinds of dump into one message, with prose between, so no file has one format. Each line is
//! cleaned of what pasting added and offered to every reader. A reader takes the lines that it knows, and a value only
//! if it is whole. The rest are counted. Input is streamed, so memory follows the number of waves and not the file.
//!
//! This crate is internal to wavetrap and has no stable interface.

mod collector;
mod error;
mod family;
mod fault_status;
mod formats;
mod input;
mod line;
mod merging;
mod repeats;
mod scan;

pub use error::Error;
pub use merging::Dumps;
