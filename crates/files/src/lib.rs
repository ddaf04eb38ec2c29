//! Users' files: reading what may be huge, endless or a compression bomb, and writing so that nothing is left half done.
//!
//! This crate is internal to wavetrap and has no stable interface.

mod atomic;
mod content;
mod folders;
mod outputs;
mod unpacking;

pub use atomic::write_atomically;
pub use content::{Content, start_of};
pub use folders::files_below;
pub use outputs::{folder_of, standard_stream_at, unless_reader_left, with_process_id};
pub use unpacking::{Gunzip, Packed};
