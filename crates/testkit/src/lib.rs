//! What the tests of every crate share: compiling kernels with clang-22, running outside tools, and finding samples.
//!
//! Everything here panics on failure, with the tool's own message.
//!
//! This crate is internal to wavetrap and has no stable interface.

mod build;
pub mod kpack;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use build::Build;

/// The targets that the emulator is tested on.
pub const TARGETS: [&str; 10] =
    ["gfx803", "gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201"];

/// The root of the repository.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the crate sits in crates/")
}

/// A file or folder in `../shared`, which holds other people's samples. Reports a skip if it is absent.
pub fn shared(relative: &str) -> Option<PathBuf> {
    let path = repository().parent()?.join("shared").join(relative);
    if !path.exists() {
        skip(&format!("../shared/{relative} is absent"));
    }
    path.exists().then_some(path)
}

/// Tells the reader that the current test did not check what it is for.
pub fn skip(reason: &str) {
    // The test harness would swallow `eprintln!`.
    let line = format!("skipped {}: {reason}\n", std::thread::current().name().unwrap_or("a test"));
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// Runs a command that must succeed, and gives its standard output.
pub fn output_of(command: &mut Command) -> String {
    let output = command.output();
    let output = output.unwrap_or_else(|cause| panic!("cannot run {command:?} (scripts/test installs it): {cause}"));
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?} ended with {}:\n{stdout}{stderr}", output.status);
    stdout.into_owned()
}

/// Opens a file in headless Chromium, and gives its markup once its scripts have run.
pub fn page_after_scripts(page: &Path) -> String {
    use std::os::unix::fs::MetadataExt;
    let profile = tempfile::tempdir().expect("a temporary folder can be made");
    let mut chromium = Command::new("chromium");
    chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]);
    chromium.args(["--disable-background-networking", "--disable-component-update", "--dump-dom"]);
    // Chromium refuses to start its sandbox as root.
    if profile.path().metadata().is_ok_and(|folder| folder.uid() == 0) {
        chromium.arg("--no-sandbox");
    }
    output_of(chromium.arg(format!("--user-data-dir={}", profile.path().display())).arg(page))
}
