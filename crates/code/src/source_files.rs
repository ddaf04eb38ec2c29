//! The source files that debug information names.

use std::fs;

/// The text of a source file that debug information names. A device, a pipe or a huge file is no source.
pub fn read_source(path: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&read_source_bytes(path)?).into_owned())
}

pub fn read_source_bytes(path: &str) -> Option<Vec<u8>> {
    const LARGEST: u64 = 64 << 20;
    fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= LARGEST)?;
    fs::read(path).ok()
}
