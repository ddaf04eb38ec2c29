//! The user's text on its way in and out.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

const MOST_FILE_BYTES: u64 = 16 << 20;

/// Symbols and source lines are the user's text, and must not drive the terminal.
pub fn harmless(text: &str) -> String {
    wavetrap_report::clean_keeping(&['\n', '\t'], text)
}

/// A source file's path as it is shown. Of a long one on another machine, as a library's is, the end will do.
pub(crate) fn short_path(path: &str) -> &str {
    let path = wavetrap_report::short_path(path);
    let tail = path.rmatch_indices('/').nth(2).filter(|_| path.len() > 60 && !Path::new(path).exists());
    tail.map_or(path, |(at, _)| &path[at + 1..])
}

/// Writes to standard output. A reader that has gone is no reason to stop.
pub fn print(text: &str) {
    if !text.is_empty() {
        wavetrap_system::printing::end_line();
        let mut out = io::stdout().lock();
        let _ = out.write_all(text.as_bytes()).and_then(|()| out.flush());
    }
}

/// A text file as editors save it: with any line ends, with a byte order mark, or in UTF-16.
pub fn read_file(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MOST_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MOST_FILE_BYTES {
        return Err(io::Error::other("over 16 MiB, so no command file"));
    }
    // A byte order mark overrides the encoding.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " "))
}

/// `1-4,7`, cut short if it is long.
pub(crate) fn ranges(sorted: impl Iterator<Item = u64>) -> String {
    const MOST_RANGES: usize = 32;
    let all = wavetrap_model::number_ranges(&Vec::from_iter(sorted));
    match all.match_indices(',').nth(MOST_RANGES - 1) {
        Some((at, _)) => format!("{},...", &all[..at]),
        None => all,
    }
}

pub(crate) fn lane_list(lanes: u64) -> String {
    let numbers = ranges(wavetrap_machine::lanes_of(lanes).map(|lane| lane as u64));
    format!("lane{} {numbers}", if lanes.count_ones() == 1 { "" } else { "s" })
}
