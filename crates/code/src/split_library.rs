//! Finds the kpack archives of a library whose GPU code has been moved out, where HIP would look for them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{env, io};

use wavetrap_files::Content;

use crate::container::kpack::{Archive, Reference};
use crate::container::target_ids;

/// Its list of archives replaces the library's own.
const OVERRIDE: &str = "ROCM_KPACK_PATH";
/// Its list goes before the library's own.
const PREFIX: &str = "ROCM_KPACK_PATH_PREFIX";

/// A file of GPU code. For a library whose code is in kpack archives, this is that code and not the library.
pub fn read_code_file(path: &Path) -> io::Result<Content> {
    code_or_archives(Content::of(path)?, path)
}

/// The same, for a file that has been read from `path`.
pub fn code_or_archives(file: Content, path: &Path) -> io::Result<Content> {
    let Some(reference) = Reference::of(&file).transpose().map_err(io::Error::other)? else { return Ok(file) };
    let in_file =
        |path: &Path, cause: &dyn ToString| io::Error::other(format!("{}: {}", path.display(), cause.to_string()));
    let mut files = Vec::new();
    for path in archive_paths(path, &reference) {
        files.push((Content::of(&path).map_err(|cause| in_file(&path, &cause))?, path));
    }
    let mut archives = Vec::new();
    for (file, path) in &files {
        archives.push(Archive::parse(file).map_err(|cause| in_file(path, &cause))?);
    }
    if archives.iter().all(|archive| archive.target_ids(Some(&reference.library)).next().is_none()) {
        return Err(io::Error::other(format!(
            "its GPU code was moved to kpack archives, and none with that code is at {}; install the package for \
                 your chip, or name the archive in {OVERRIDE}",
            reference.patterns.join(" or ")
        )));
    }
    reference.gather(&archives).map(Content::Read).map_err(io::Error::other)
}

/// The targets that the file at `path` has code for, in itself or in its archives. Little is read, and no code.
pub fn installed_target_ids(path: &Path) -> io::Result<Vec<String>> {
    let file = Content::of(path)?;
    let Some(Ok(reference)) = Reference::of(&file) else { return Ok(target_ids(&file)) };
    let mut ids: Vec<String> = Vec::new();
    for file in archive_paths(path, &reference).iter().filter_map(|path| Content::of(path).ok()) {
        let Ok(archive) = Archive::parse(&file) else { continue };
        for id in archive.target_ids(Some(&reference.library)) {
            if !ids.iter().any(|known| known == id) {
                ids.push(id.to_owned());
            }
        }
    }
    Ok(ids)
}

/// Those that exist, each once.
fn archive_paths(library: &Path, reference: &Reference) -> Vec<PathBuf> {
    let listed = |name| -> Vec<PathBuf> {
        let list = env::var_os(name).filter(|list| !list.is_empty());
        list.iter().flat_map(env::split_paths).collect()
    };
    let mut paths = listed(OVERRIDE);
    if paths.is_empty() {
        let library = library.canonicalize().unwrap_or_else(|_| library.to_owned());
        let folder = library.parent().unwrap_or(&library);
        paths = listed(PREFIX);
        paths.extend(reference.paths().iter().map(|path| folder.join(path)));
    }
    let mut seen = HashSet::new();
    let existing = paths.iter().filter(|path| path.is_file()).filter_map(|path| path.canonicalize().ok());
    existing.filter(|path| seen.insert(path.clone())).collect()
}
