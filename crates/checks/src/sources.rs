//! Source text that a verdict may rest on.
//!
//! A file may have changed since the build, so its checksum must be the one in the debug information. Many builds have
//! none: Debian's HIP 5 writes none, clang drops them all for a class with an implicit constructor, and no compiler
//! lists a header that holds only macros. Such a file counts as unverified if it is older than the build.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use md5::{Digest, Md5};
use parking_lot::Mutex;
use wavetrap_machine::Program;

#[derive(Clone)]
struct File {
    text: Arc<str>,
    checksum: [u8; 16],
    modified: Option<SystemTime>,
}

pub struct Text {
    pub text: Arc<str>,
    /// By its checksum, and not only by its age.
    pub is_verified: bool,
}

fn modified(path: impl AsRef<Path>) -> Option<SystemTime> {
    std::fs::metadata(path).and_then(|file| file.modified()).ok()
}

/// By path. `None` for a file that cannot be read.
#[derive(Default)]
pub struct Sources(Mutex<HashMap<String, Option<File>>>);

impl Sources {
    fn file(&self, path: &str) -> Option<File> {
        let read = || {
            let bytes = wavetrap_code::read_source_bytes(path)?;
            Some(File {
                text: String::from_utf8_lossy(&bytes).into(),
                checksum: Md5::digest(&bytes).into(),
                modified: modified(path),
            })
        };
        self.0.lock().entry(path.to_owned()).or_insert_with(read).clone()
    }

    /// A file of a program's source, unless it may have changed since the build.
    pub fn as_built(&self, path: &str, program: &Program, is_hosted: bool) -> Option<Text> {
        let file = self.file(path)?;
        let checksum = program.code.debug_info().checksum(path);
        let is_as_built = match checksum {
            Some(expected) => file.checksum == expected,
            None => file.modified? <= time_of_build(program, is_hosted)?,
        };
        is_as_built.then_some(Text { text: file.text, is_verified: checksum.is_some() })
    }
}

/// Of the file with the code. A host program mostly hands its own code over in memory, with no name.
fn time_of_build(program: &Program, is_hosted: bool) -> Option<SystemTime> {
    let of_host = || modified(std::env::current_exe().ok().filter(|_| is_hosted)?);
    modified(&program.name).or_else(of_host)
}

impl Text {
    /// Lines count from 1.
    pub fn line(&self, line: u32) -> Option<&str> {
        self.text.lines().nth(line.checked_sub(1)? as usize)
    }
}
