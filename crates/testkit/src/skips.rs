//! Tests that cannot run because the machine lacks something.
//!
//! Rust's test harness cannot skip a test that has started, so it counts such a test as passed. Two variables make up
//! for that. `WAVETRAP_TEST_SKIPS` names a file that gets a line for each skip, which `scripts/test` lists at its end.
//! `WAVETRAP_TEST_MAY_LACK` is a list such as `../shared,FUSE`: if it is set, a skip for any other reason fails.

use std::env;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use crate::paths::repository;

/// A file or folder in `../shared`, which holds other people's samples. Reports a skip if it is absent.
pub fn shared(relative: &str) -> Option<PathBuf> {
    let path = repository().join("../shared").join(relative).canonicalize();
    path.inspect_err(|_| skip(&format!("../shared/{relative} is absent"))).ok()
}

/// Reports that the current test did not check what it is for. The reason must name what is missing.
pub fn skip(reason: &str) {
    if let Ok(may_lack) = env::var("WAVETRAP_TEST_MAY_LACK") {
        assert!(is_excused(reason, &may_lack), "{reason}, and WAVETRAP_TEST_MAY_LACK allows only `{may_lack}`");
    }
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    let written = match env::var_os("WAVETRAP_TEST_SKIPS") {
        // One write for the line, since tests run side by side.
        Some(path) => File::options()
            .append(true)
            .create(true)
            .open(path)
            .and_then(|mut file| file.write_all(format!("{test}\t{reason}\n").as_bytes())),
        // The test harness would swallow `eprintln!`.
        None => io::stderr().write_all(format!("skipped {test}: {reason}\n").as_bytes()),
    };
    written.expect("the skip can be reported");
}

fn is_excused(reason: &str, may_lack: &str) -> bool {
    may_lack.split(',').any(|thing| !thing.is_empty() && reason.contains(thing))
}

#[cfg(test)]
mod tests {
    use super::is_excused;

    #[test]
    fn only_a_listed_lack_is_excused() {
        assert!(is_excused("FUSE is not available", "../shared,FUSE"));
        assert!(!is_excused("this user cannot mount a tmpfs", "../shared,FUSE"));
        assert!(!is_excused("FUSE is not available", ""));
    }
}
