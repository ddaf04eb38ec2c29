//! Keeps `run` from replacing a data file that the program opens by itself.
//!
//! Nothing shows beforehand which files those are, and a log begins before the program does. So an output may replace
//! only a file that is empty, or that wavetrap has written.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use wavetrap_files::standard_stream_at;

use crate::console::WrongUsage;

/// Most outputs name wavetrap within this many bytes of their start or their end.
const REACH: u64 = 16 << 10;
/// How the others begin: a capture, a report, suppressions, two tables of dispatches, and a log that was cut off.
const STARTS: [&[u8]; 10] = [
    b"\x89wavecapt",
    b"{\n  \"version\": 1,\n  \"complete\":",
    b"{\n  \"version\": 1,\n  \"findings\":",
    b"# KIND:PATTERN",
    b"sequence  thread",
    b"\"Kind\",\"Agent_Id\"",
    b"target: gfx",
    b"error[",
    b"in process ",
    b"warning: ",
];

pub fn require_replaceable(path: &Path) -> Result<(), WrongUsage> {
    // What goes to a standard stream is added to its file.
    if !path.is_file() || standard_stream_at(path).is_some() || is_empty_or_ours(path).unwrap_or(false) {
        return Ok(());
    }
    let name = path.display();
    Err(WrongUsage(format!(
        "{name} is no output of wavetrap, so the program may use it; remove it, or save to another name"
    )))
}

fn is_empty_or_ours(path: &Path) -> std::io::Result<bool> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    let mut start = vec![0; length.min(REACH) as usize];
    let mut end = start.clone();
    file.read_exact_at(&mut start, 0)?;
    file.read_exact_at(&mut end, length.saturating_sub(REACH))?;
    let names_us = |part: &[u8]| String::from_utf8_lossy(part).contains("wavetrap");
    Ok(length == 0 || STARTS.iter().any(|mark| start.starts_with(mark)) || names_us(&start) || names_us(&end))
}
