//! The private folder and the environment through which a program gets our runtime in place of AMD's.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::Permissions;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::counters::Counter;
use crate::janitor::{self, Janitor};
use crate::library::{self, Library};
use crate::protocol::SOCKET_VARIABLE;

const SONAME: &str = "libhsa-runtime64.so.1";
/// What LLVM's OpenMP opens.
const LINKER_NAME: &str = "libhsa-runtime64.so";
/// A socket's whole path has at most 107 bytes.
const LONGEST_PARENT: usize = 80;

/// Set unless the user has.
const DEFAULTS: [(&str, &str); 12] = [
    // What a Fortran program has printed would otherwise be lost when a fault ends it.
    ("GFORTRAN_UNBUFFERED_PRECONNECTED", "y"),
    // GCC would otherwise run a region that it cannot offload on the host, and say nothing.
    ("GCN_SUPPRESS_HOST_FALLBACK", "1"),
    // Streams that share a queue would be ordered by it, which hides their races. HIP and LLVM make 4 by default.
    ("GPU_MAX_HW_QUEUES", "1024"),
    ("LIBOMPTARGET_AMDGPU_NUM_HSA_QUEUES", "64"),
    // `hipMallocAsync` would otherwise carve its buffers out of one mapped range, which hides bad accesses.
    ("HIP_MEM_POOL_USE_VM", "0"),
    ("DEBUG_HIP_MEM_POOL_VMHEAP", "0"),
    // LLVM's OpenMP would otherwise round allocations up and keep freed ones, which hides bad accesses.
    ("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD", "0"),
    // So would PyTorch, whose versions know one of these names.
    ("PYTORCH_NO_CUDA_MEMORY_CACHING", "1"),
    ("PYTORCH_NO_HIP_MEMORY_CACHING", "1"),
    // It is true of the emulator, and RCCL would otherwise ask for a card's firmware.
    ("HSA_NO_SCRATCH_RECLAIM", "1"),
    // RCCL would otherwise clear up to 128 channels' buffers of 10 MB on each GPU, which takes minutes here.
    ("NCCL_MAX_NCHANNELS", "2"),
    // The search for deadlocks knows RCCL's idle threads by their names.
    ("NCCL_SET_THREAD_NAME", "1"),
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
        Counter::Unheard.create(&folder.socket())?;
        Counter::Forked.create(&folder.socket())?;
        Ok(folder)
    }

    /// The processes of the program that are left.
    pub fn users(&self) -> Vec<i32> {
        janitor::users(self.folder.path(), SOCKET_VARIABLE)
    }

    /// Reaches every process of the program that is left.
    pub fn signal_users(&self, signal: Signal) {
        janitor::signal_users(self.folder.path(), SOCKET_VARIABLE, signal);
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("socket")
    }

    pub fn apply_to(&self, command: &mut Command) {
        command.envs(Variables::for_socket(&self.socket()).settings(|name| env::var_os(name)));
    }
}

/// What a process needs in its environment to be part of a session.
pub struct Variables {
    socket: PathBuf,
    folder: PathBuf,
    library: PathBuf,
}

impl Variables {
    pub fn for_socket(socket: &Path) -> Variables {
        let folder = socket.parent().unwrap_or(socket).to_owned();
        Variables { socket: socket.into(), library: folder.join(SONAME), folder }
    }

    /// Whether a process with the `current` variables reaches this session, or one that was started inside it. This
    /// allocates nothing, since a signal handler may start a program.
    pub fn are_in<'a>(&self, current: impl Fn(&str) -> Option<&'a OsStr>) -> bool {
        let lists = |name, entry: &Path| current(name).is_some_and(|list| has_entry(list, entry.as_ref()));
        let is_led_here = || lists("LD_PRELOAD", &self.library) && lists("LD_LIBRARY_PATH", &self.folder);
        current(SOCKET_VARIABLE).is_some_and(|socket| socket != self.socket || is_led_here())
    }

    /// What to set, given the `current` variables. Preloading beats an RPATH, and the search path serves programs
    /// that open the library by another name.
    pub fn settings(&self, current: impl Fn(&str) -> Option<OsString>) -> Vec<(&'static str, OsString)> {
        let with_entry = |name: &'static str, entry: &OsStr, goes_first: bool| {
            let list = current(name).unwrap_or_default();
            let value = match goes_first {
                _ if has_entry(&list, entry) => list,
                true => joined(entry, &list),
                false => joined(&list, entry),
            };
            (name, value)
        };
        let mut settings = vec![
            with_entry("LD_PRELOAD", self.library.as_ref(), false),
            with_entry("LD_LIBRARY_PATH", self.folder.as_ref(), true),
            with_entry("ASAN_OPTIONS", "verify_asan_link_order=0".as_ref(), true),
            ("HSA_RUNTIME_LIB", self.library.clone().into()),
            (SOCKET_VARIABLE, self.socket.clone().into()),
        ];
        let unset = DEFAULTS.into_iter().filter(|(name, _)| current(name).is_none());
        settings.extend(unset.map(|(name, value)| (name, value.into())));
        settings
    }
}

fn has_entry(list: &OsStr, entry: &OsStr) -> bool {
    list.as_bytes().split(|byte| b": ".contains(byte)).any(|part| part == entry.as_bytes())
}

/// An empty entry in a search path would mean the working directory.
fn joined(first: &OsStr, second: &OsStr) -> OsString {
    [first, second].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(":".as_ref())
}
