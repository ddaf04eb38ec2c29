//! Reading a whole file of code, which may also come through a pipe.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use wavetrap_model::Capture;

const MAX_PIPED_BYTES: u64 = 4 << 30;

/// Of a capture, gives the code object that has its kernel.
pub fn read_code(path: &Path) -> io::Result<Vec<u8>> {
    let file = read_whole(path)?;
    if !Capture::is_capture_file(&file) {
        return Ok(file);
    }
    Ok(Capture::read(&file).map_err(io::Error::other)?.code().map(|code| code.bytes.clone()).unwrap_or_default())
}

/// Whether this is a regular file that is meant to be a capture.
pub fn is_capture(path: &Path) -> bool {
    Capture::is_capture_file(&start_of(path))
}

/// Whether this is a script or a program for the host.
pub fn is_program(path: &Path) -> bool {
    const AMDGPU: [u8; 2] = 224u16.to_le_bytes();
    let start = start_of(path);
    start.starts_with(b"#!") || start.starts_with(b"\x7fELF") && start.get(18..20) != Some(&AMDGPU)
}

/// The first bytes of a regular file, and none of anything else.
pub fn start_of(path: &Path) -> Vec<u8> {
    let mut start = Vec::new();
    if path.is_file() {
        let _ = File::open(path).and_then(|file| file.take(64).read_to_end(&mut start));
    }
    start
}

/// Refuses what may never end.
pub fn read_whole(path: &Path) -> io::Result<Vec<u8>> {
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
