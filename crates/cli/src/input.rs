//! Reading a whole file of code, which may also come through a pipe.

use std::io;
use std::path::Path;

use wavetrap_files::{Content, start_of};
use wavetrap_model::Capture;

/// Of a capture, gives the code object that has its kernel.
pub fn read_code(path: &Path) -> io::Result<Content> {
    let file = wavetrap_code::read_code_file(path)?;
    if !Capture::is_capture_file(&file) {
        return Ok(file);
    }
    let capture = Capture::read(&file).map_err(io::Error::other)?;
    Ok(Content::Read(capture.code().map(|code| code.bytes.clone()).unwrap_or_default()))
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
