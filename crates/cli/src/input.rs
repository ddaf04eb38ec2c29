//! Reading a whole file of code, which may also come through a pipe.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

const MAX_PIPED_BYTES: u64 = 4 << 30;

/// Refuses what may never end.
pub fn read_code(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    let kind = file.metadata()?.file_type();
    if kind.is_file() {
        file.read_to_end(&mut bytes)?;
    } else if kind.is_char_device() || kind.is_block_device() {
        return Err(io::Error::other("this is a device or a terminal; give a file"));
    } else if file.take(MAX_PIPED_BYTES).read_to_end(&mut bytes)? as u64 == MAX_PIPED_BYTES {
        return Err(io::Error::other("more than 4 GiB came through the pipe; save it as a file first"));
    }
    Ok(bytes)
}
