//! Files in memory, and their pages in place of others.

use std::fs::File;
use std::ops::Range;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous};

use crate::status::{Result, Status};

pub enum Content<'a> {
    Zeros,
    /// The file from that offset on.
    Shared(&'a File, u64),
}

pub fn file_in_memory() -> Result<File> {
    memfd_create("wavetrap", MemfdFlags::CLOEXEC).map(File::from).or(Err(Status::ERROR_OUT_OF_RESOURCES))
}

/// For a descriptor's link in `/proc`.
pub fn is_file_in_memory(link: &str) -> bool {
    std::fs::read_link(link).is_ok_and(|name| name.to_string_lossy().starts_with("/memfd:wavetrap"))
}

/// Replaces pages of a reservation, or of an allocation.
pub fn place(range: &Range<u64>, content: Content) -> Result {
    let start = range.start as _;
    let size = (range.end - range.start) as usize;
    let access = ProtFlags::READ | ProtFlags::WRITE;
    let private = MapFlags::FIXED | MapFlags::PRIVATE | MapFlags::NORESERVE;
    // SAFETY: both kinds of range are ours for good, and behind no Rust reference.
    let placed = unsafe {
        match content {
            Content::Zeros => mmap_anonymous(start, size, access, private),
            Content::Shared(file, offset) => {
                mmap(start, size, access, MapFlags::FIXED | MapFlags::SHARED, file, offset)
            }
        }
    };
    placed.map(drop).or(Err(Status::ERROR_OUT_OF_RESOURCES))
}
