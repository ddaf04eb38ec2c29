//! Tests of the readers: on published dumps where those are at hand, and on small ones written here.

mod blame;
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

/// Checks that the verdict on `text` says each phrase, but for those that start with `!`.
fn assert_reading(text: &str, phrases: &[&str]) {
    let verdict = wavetrap_triage::Triage::of(&read(text)).verdict;
    let said = [vec![verdict.message], verdict.evidence, verdict.next_steps].concat().join("\n");
    for phrase in phrases {
        let holds = phrase.strip_prefix('!').map_or(said.contains(phrase), |wrong| !said.contains(wrong));
        assert!(holds, "{phrase}\n{said}");
    }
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
