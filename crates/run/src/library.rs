//! Finds the runtime library, or unpacks the copy that the executable carries.
//!
//! The library is loaded into the user's programs, so it is never taken from, or put in, a place where another user
//! could swap it.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, fmt};

use crate::error::Error;
use crate::protocol::VERSION;

/// As Cargo names it. AMD's own has a hyphen, so the two are never confused.
const FILE_NAME: &str = "libhsa_runtime64.so";
const WRITABLE_BY_GROUP: u32 = 0o020;
const WRITABLE_BY_ALL: u32 = 0o002;
const STICKY: u32 = 0o1000;

pub enum Library {
    Beside(PathBuf),
    Cached(PathBuf),
    /// There is no safe cache, so each run unpacks it anew.
    Carried(&'static [u8]),
}

impl Library {
    /// `carried` is empty if the executable has no copy.
    pub fn find(executable: &Path, carried: &'static [u8]) -> Result<Library, Error> {
        match beside(executable) {
            Some(path) => Ok(Library::Beside(path)),
            None if carried.is_empty() => Err(Error::NoLibrary(FILE_NAME)),
            None => Ok(Library::unpack(carried, cache_folder().as_deref())),
        }
    }

    fn unpack(carried: &'static [u8], cache: Option<&Path>) -> Library {
        cache.and_then(|cache| cached(carried, cache).ok()).map_or(Library::Carried(carried), Library::Cached)
    }

    /// Makes it appear at `path`, which is in a private folder.
    pub(crate) fn place_at(&self, path: &Path) -> io::Result<()> {
        match self {
            Library::Beside(file) | Library::Cached(file) => std::os::unix::fs::symlink(file, path),
            Library::Carried(bytes) => fs::write(path, bytes),
        }
    }
}

impl fmt::Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Library::Beside(path) | Library::Cached(path) => path.display().fmt(f),
            Library::Carried(_) => f.write_str("unpacked for each run, since there is no private cache folder"),
        }
    }
}

fn user() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Whoever owns the executable is trusted already. In a build tree, the copy in `deps` is the current one.
fn beside(executable: &Path) -> Option<PathBuf> {
    let folder = executable.parent()?;
    let owners = [0, user(), executable.metadata().ok()?.uid()];
    let is_trusted = |path: &Path| {
        let is_own = |file: fs::Metadata| owners.contains(&file.uid());
        path.symlink_metadata().is_ok_and(is_own)
            && path.metadata().is_ok_and(|file| file.mode() & WRITABLE_BY_ALL == 0 && is_own(file))
    };
    let candidates = [folder.join("deps").join(FILE_NAME), folder.join(FILE_NAME)];
    candidates.into_iter().find(|path| path.ancestors().take_while(|&part| part != folder).all(is_trusted))
}

/// Where the executable unpacks what it carries.
pub fn cache_folder() -> Option<PathBuf> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))?.join("wavetrap"))
}

/// Whether only we and root can rename or replace what we put into `folder`, whose path has no links.
pub(crate) fn is_safe(folder: &Path) -> bool {
    let is_closed = |mode: u32| mode & (WRITABLE_BY_GROUP | WRITABLE_BY_ALL) == 0 || mode & STICKY != 0;
    let is_held = |part: fs::Metadata| [0, user()].contains(&part.uid()) && is_closed(part.mode());
    folder.ancestors().all(|part| part.metadata().is_ok_and(is_held))
}

fn cached(carried: &[u8], folder: &Path) -> io::Result<PathBuf> {
    // Under sudo, HOME may still be the user's, where root's files would be in the way.
    let existing = folder.ancestors().find_map(|part| part.canonicalize().ok());
    if !existing.is_some_and(|part| is_safe(&part)) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let folder = folder.canonicalize()?;
    if !is_safe(&folder) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let path = folder.join(format!("runtime-{VERSION}-{}.so", carried.len()));
    let is_private = |file: fs::Metadata| {
        file.is_file() && file.uid() == user() && file.mode() & (WRITABLE_BY_GROUP | WRITABLE_BY_ALL) == 0
    };
    if !(path.symlink_metadata().is_ok_and(is_private) && fs::read(&path).is_ok_and(|bytes| bytes == carried)) {
        let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
        draft.write_all(carried)?;
        draft.persist(&path)?;
    }
    Ok(path)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, chown};

    use super::*;

    fn set_mode(path: &Path, mode: u32) {
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    }

    #[test]
    fn a_changed_or_open_copy_is_replaced_and_an_open_folder_is_not_used() {
        let home = tempfile::tempdir().unwrap();
        set_mode(home.path(), 0o700);
        let cache = home.path().join("cache/wavetrap");
        let unpack = || Library::unpack(b"library", Some(&cache));
        let Library::Cached(path) = unpack() else { panic!("a private cache was refused") };
        fs::write(&path, b"swapped").unwrap();
        unpack();
        assert_eq!(fs::read(&path).unwrap(), b"library");
        set_mode(&path, 0o666);
        unpack();
        assert_eq!(path.metadata().unwrap().mode() & 0o077, 0);
        for folder in [cache.as_path(), home.path()] {
            set_mode(folder, 0o777);
            assert!(matches!(unpack(), Library::Carried(_)));
            set_mode(folder, 0o700);
        }
    }

    #[test]
    fn nothing_that_another_user_owns_is_trusted() {
        let home = tempfile::tempdir().unwrap();
        let stranger = Some(65534);
        let cache = home.path().join("cache/wavetrap");
        let executable = home.path().join("wavetrap");
        let Library::Cached(path) = Library::unpack(b"library", Some(&cache)) else { panic!("no private cache") };
        if user() != 0 {
            return eprintln!("skipped: only root can give a file away");
        }
        // It has the right content now, but its owner could change that at any time.
        chown(&path, stranger, None).unwrap();
        Library::unpack(b"library", Some(&cache));
        assert_eq!(path.metadata().unwrap().uid(), 0);
        chown(home.path().join("cache"), stranger, None).unwrap();
        assert!(matches!(Library::unpack(b"library", Some(&cache)), Library::Carried(_)));

        let planted = home.path().join(FILE_NAME);
        fs::write(&executable, "").and_then(|()| fs::write(&planted, "")).unwrap();
        chown(&planted, stranger, None).unwrap();
        assert_eq!(beside(&executable), None);
    }

    #[test]
    fn a_library_that_all_can_write_is_not_taken() {
        let folder = tempfile::tempdir().unwrap();
        let [executable, library] = ["wavetrap", FILE_NAME].map(|name| folder.path().join(name));
        fs::write(&executable, "").and_then(|()| fs::write(&library, "")).unwrap();
        set_mode(&library, 0o755);
        assert_eq!(beside(&executable), Some(library.clone()));
        set_mode(&library, 0o757);
        assert_eq!(beside(&executable), None);
    }
}
