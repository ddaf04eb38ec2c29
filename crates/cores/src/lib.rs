//! ROCm's core files.
//!
//! When a GPU fails, the runtime writes the *GPU core*: a note that lists the cards and their queues, and the memory that
//! is mapped from the cards. The kernel then writes the *host core*, with the rest of the process's memory. Before that,
//! each queue's waves were taken off the chip into its *save area*, which is in either file. So are the queue's packets,
//! and the runtime's list of code objects.
//!
//! No document describes the save area. The layouts are those that AMD's ROCdbgapi reads.
//!
//! This crate is internal to wavetrap and has no stable interface.

mod bytes;
mod code;
mod core;
mod elf;
mod error;
mod layout;
mod memory;
mod note;
mod packet;
mod read;
mod save_area;
mod saved_wave;
mod write;

pub use self::core::{Core, is_core_file};
pub use error::Error;
pub use write::CoreImage;
