//! Tests of the readers: on published dumps where those are at hand, and on small ones written here.

mod formats;
mod logs;
mod pasted;
mod samples;

use std::fs;
use std::path::Path;

use wavetrap_dumps::{Dumps, Error};
use wavetrap_model::Snapshot;

fn try_read(bytes: &[u8]) -> Result<Snapshot, Error> {
    let mut dumps = Dumps::default();
    dumps.read("dump", bytes)?;
    dumps.finish(None)
}

fn read(text: &str) -> Snapshot {
    try_read(text.as_bytes()).unwrap()
}

/// The name and text of each file in `tests/logs`. They are written after public reports, with invented names.
fn our_logs() -> Vec<(String, String)> {
    texts_in(&wavetrap_testkit::repository().join("tests/logs"))
}

/// The name and text of every published dump. Empty if they are absent.
fn published() -> Vec<(String, String)> {
    wavetrap_testkit::shared("samples/dumps").map(|folder| texts_in(&folder)).unwrap_or_default()
}

fn texts_in(folder: &Path) -> Vec<(String, String)> {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let dumps = names.filter(|name| name.ends_with(".txt") && !name.starts_with("user-summary"));
    let sorted: std::collections::BTreeSet<String> = dumps.collect();
    sorted.into_iter().map(|name| (name.clone(), fs::read_to_string(folder.join(name)).unwrap())).collect()
}
