//! Goes through the files below a folder.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// In the order of their names. Links to folders are not followed, and a file that has several names comes once. A
/// folder that cannot be read comes with its error.
pub fn files_below(root: &Path) -> impl Iterator<Item = Result<PathBuf, (PathBuf, io::Error)>> {
    let mut waiting = vec![root.to_owned()];
    let mut seen = HashSet::new();
    std::iter::from_fn(move || {
        while let Some(path) = waiting.pop() {
            if path == root || path.is_dir() && !path.is_symlink() {
                let entries = match fs::read_dir(&path) {
                    Ok(entries) => entries,
                    Err(error) => return Some(Err((path, error))),
                };
                let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
                paths.sort_by(|a, b| b.cmp(a));
                waiting.extend(paths);
            } else if path.is_file() && seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
                return Some(Ok(path));
            }
        }
        None
    })
}
