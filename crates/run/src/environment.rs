//! The private folder and the environment through which a program gets our runtime in place of AMD's.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{Janitor, Library, SOCKET_VARIABLE, janitor, library, unheard_flag};

const SONAME: &str = "libhsa-runtime64.so.1";
/// What LLVM's OpenMP opens.
const LINKER_NAME: &str = "libhsa-runtime64.so";
/// A socket's whole path has at most 107 bytes.
const LONGEST_PARENT: usize = 80;

/// Set unless the user has.
const DEFAULTS: [(&str, &str); 6] = [
    // What a Fortran program has printed would otherwise be lost when a fault ends it.
    ("GFORTRAN_UNBUFFERED_PRECONNECTED", "y"),
    // GCC would otherwise run a region that it cannot offload on the host, and say nothing.
    ("GCN_SUPPRESS_HOST_FALLBACK", "1"),
    // `hipMallocAsync` would otherwise carve its buffers out of one mapped range, which hides bad accesses.
    ("HIP_MEM_POOL_USE_VM", "0"),
    // LLVM's OpenMP would otherwise round allocations up and keep freed ones, which hides bad accesses.
    ("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD", "0"),
    // So would PyTorch, whose versions know one of these names.
    ("PYTORCH_NO_CUDA_MEMORY_CACHING", "1"),
    ("PYTORCH_NO_HIP_MEMORY_CACHING", "1"),
];

pub(crate) struct Folder {
    folder: TempDir,
    _janitor: Janitor,
}

impl Folder {
    pub fn new(library: &Library) -> io::Result<Folder> {
        // The loader splits its lists at these characters and expands `$`, with no way to escape them.
        let is_usable = |path: &PathBuf| {
            let bytes = path.as_os_str().as_bytes();
            bytes.len() <= LONGEST_PARENT && !bytes.iter().any(|byte| b" :;$".contains(byte)) && library::is_safe(path)
        };
        let parent = env::temp_dir().canonicalize().ok().filter(is_usable).unwrap_or_else(|| "/tmp".into());
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("wavetrap-").permissions(private).tempdir_in(parent)?;
        let janitor = Janitor::start(folder.path(), Some(SOCKET_VARIABLE))?;
        library.place_at(&folder.path().join(SONAME))?;
        symlink(SONAME, folder.path().join(LINKER_NAME))?;
        let folder = Folder { folder, _janitor: janitor };
        fs::write(unheard_flag(&folder.socket()), [0]).map(|()| folder)
    }

    /// Whether some process could not send what it had to say.
    pub fn has_unheard_user(&self) -> bool {
        fs::read(unheard_flag(&self.socket())).is_ok_and(|flag| flag != [0])
    }

    /// Reaches every process of the program that is left.
    pub fn signal_users(&self, signal: i32) {
        janitor::signal_users(self.folder.path(), SOCKET_VARIABLE, signal);
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("socket")
    }

    /// Preloading beats an RPATH, and the search path serves programs that open the library by another name.
    pub fn apply_to(&self, command: &mut Command) {
        let (folder, library): (&Path, _) = (self.folder.path(), self.folder.path().join(SONAME));
        let user = |name| env::var_os(name).unwrap_or_default();
        command.env("LD_PRELOAD", joined(&user("LD_PRELOAD"), library.as_ref()));
        command.env("LD_LIBRARY_PATH", joined(folder.as_ref(), &user("LD_LIBRARY_PATH")));
        command.env("ASAN_OPTIONS", joined("verify_asan_link_order=0".as_ref(), &user("ASAN_OPTIONS")));
        command.env("HSA_RUNTIME_LIB", &library).env(SOCKET_VARIABLE, self.socket());
        command.envs(DEFAULTS.into_iter().filter(|(name, _)| env::var_os(name).is_none()));
    }
}

/// An empty entry in a search path would mean the working directory.
fn joined(first: &OsStr, second: &OsStr) -> OsString {
    [first, second].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(":".as_ref())
}
