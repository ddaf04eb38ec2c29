//! Runs outside tools, and the suites of `suites/`.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::paths::repository;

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

/// The Python that `scripts/test` sets up. Without it, the system's may have the packages.
pub fn python() -> PathBuf {
    let own = repository().join("target/venv/bin/python");
    if own.exists() { own } else { "python3".into() }
}

/// The command `python3 -m suites NAME`.
pub fn suite(name: &str) -> Command {
    let mut command = Command::new(python());
    command.current_dir(repository()).args(["-m", "suites", name]);
    command
}
