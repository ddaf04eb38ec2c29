//! A whole input file. It is mapped if it can be, and what is too large or may never end is refused at once.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::ops::Deref;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

/// The largest libraries of GPU code have a few gigabytes.
const MAX_FILE_BYTES: u64 = 16 << 30;
/// These must be held in memory.
const MAX_PIPED_BYTES: u64 = 1000 << 20;

pub enum Content {
    Mapped(memmap2::Mmap),
    Read(Vec<u8>),
}

impl Deref for Content {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Content::Mapped(map) => map,
            Content::Read(bytes) => bytes,
        }
    }
}

impl Content {
    pub fn of(path: &Path) -> io::Result<Content> {
        Content::up_to(MAX_FILE_BYTES, path)
    }

    /// For a kind of file that is never as large as code.
    pub fn up_to(most_bytes: u64, path: &Path) -> io::Result<Content> {
        let refuse = |problem: String| Err(io::Error::other(problem));
        let mut file = File::open(path)?;
        let about = file.metadata()?;
        let is_device = about.file_type().is_char_device() || about.file_type().is_block_device();
        if about.is_dir() {
            return refuse("this is a folder; name a file in it".into());
        } else if is_device && (file.is_terminal() || file.read(&mut [0])? > 0) {
            return refuse("this is a device or a terminal; give a file".into());
        } else if about.len() > most_bytes {
            let size = about.len() >> 20;
            let limit = most_bytes >> 20;
            return refuse(format!("it has {size} MiB, and the limit is {limit} MiB; check that it is the right file"));
        } else if about.is_file() && about.len() > 0 {
            // SAFETY: the map is only read. As for any tool that maps its input, the file must not shrink meanwhile.
            if let Ok(map) = unsafe { memmap2::Mmap::map(&file) } {
                return Ok(Content::Mapped(map));
            }
        }
        let limit = most_bytes.min(MAX_PIPED_BYTES).max(about.len());
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(about.len() as usize)?;
        if file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
            return refuse(format!("more than {} MiB came through the pipe; save it as a file first", limit >> 20));
        }
        Ok(Content::Read(bytes))
    }
}
