//! Shows a program the files in which the driver describes the GPUs, with no mount.
//!
//! This library stands in for the C library's functions that take a path. A path in one of the driver's folders is led
//! to a tree in the session's folder, which the first process that needs it builds. Other paths cost a few comparisons.

mod tree;

use std::cell::Cell;
use std::ffi::{CStr, CString, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW, FILE};

use crate::c_library::{Text, real, stand_ins};
use crate::gpus::{MACHINE, PCI_DOMAIN};
use crate::runtime::Runtime;
use crate::target;

const FOLDERS: [&str; 4] = ["/sys/class/kfd", "/sys/devices/virtual/kfd", "/sys/module/amdgpu", "/dev/kfd"];
/// Each is followed by a PCI domain.
const PCI_STARTS: [&str; 3] = ["/sys/class/pci_bus/", "/sys/bus/pci/devices/", "/sys/devices/pci"];

thread_local! {
    /// The choice of the chip reads the files on the command line, which may be the driver's.
    static IS_FORESEEING: Cell<bool> = const { Cell::new(false) };
}

/// `None` outside a session.
static ROOT: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let foreseen = |_| {
        IS_FORESEEING.set(true);
        let chip = target::foresee(MACHINE.target.as_deref());
        IS_FORESEEING.set(false);
        chip
    };
    let folder = wavetrap_run::session_folder()?;
    tree::provide(&folder, Runtime::existing().map_or_else(foreseen, |runtime| runtime.chip).target).ok()
});

/// This allocates nothing, since a signal handler may open a file.
fn is_drivers(path: &[u8]) -> bool {
    let after = |start: &str| path.strip_prefix(start.as_bytes());
    let domain = |rest: &[u8]| u16::from_str_radix(str::from_utf8(rest.get(..5)?.strip_suffix(b":")?).ok()?, 16).ok();
    FOLDERS.into_iter().filter_map(after).any(|rest| matches!(rest, [] | [b'/', ..]))
        || PCI_STARTS.into_iter().filter_map(after).any(|rest| domain(rest) == Some(PCI_DOMAIN))
}

/// # Safety
/// `path` is null or a C string.
unsafe fn led<T>(path: Text, call: impl FnOnce(Text) -> T) -> T {
    // SAFETY: the caller vouches for it.
    let bytes = if path.is_null() { &[] } else { unsafe { CStr::from_ptr(path) }.to_bytes() };
    let root = if is_drivers(bytes) && !IS_FORESEEING.get() { ROOT.as_ref() } else { None };
    match root.and_then(|root| CString::new([root.as_os_str().as_bytes(), bytes].concat()).ok()) {
        Some(ours) => call(ours.as_ptr()),
        None => call(path),
    }
}

// Before 2.33 the C library has only the functions with a version, and later ones hide those from `dlsym`. So both kinds
// make the system call, whose structure is the same on 64-bit machines. `open` is variadic, but its arguments come in the
// same places.
stand_ins! {
    open(path: Text, flags: c_int, mode: c_uint) -> c_int = open64(path, flags, mode);
    open64(path: Text, flags: c_int, mode: c_uint) -> c_int = led(path, |path| real::open64(path, flags, mode));
    __open_2(path: Text, flags: c_int) -> c_int = led(path, |path| real::__open_2(path, flags));
    __open64_2(path: Text, flags: c_int) -> c_int = __open_2(path, flags);
    openat(folder: c_int, path: Text, flags: c_int, mode: c_uint) -> c_int = openat64(folder, path, flags, mode);
    openat64(folder: c_int, path: Text, flags: c_int, mode: c_uint) -> c_int =
        led(path, |path| real::openat64(folder, path, flags, mode));
    __openat_2(folder: c_int, path: Text, flags: c_int) -> c_int =
        led(path, |path| real::__openat_2(folder, path, flags));
    fopen(path: Text, mode: Text) -> *mut FILE = fopen64(path, mode);
    fopen64(path: Text, mode: Text) -> *mut FILE = led(path, |path| real::fopen64(path, mode));
    opendir(path: Text) -> *mut c_void = led(path, |path| real::opendir(path));
    chdir(path: Text) -> c_int = led(path, |path| real::chdir(path));
    access(path: Text, mode: c_int) -> c_int = led(path, |path| real::access(path, mode));
    faccessat(folder: c_int, path: Text, mode: c_int, flags: c_int) -> c_int =
        led(path, |path| real::faccessat(folder, path, mode, flags));
    realpath(path: Text, result: u64) -> u64 = led(path, |path| real::realpath(path, result));
    __realpath_chk(path: Text, result: u64, room: usize) -> u64 =
        led(path, |path| real::__realpath_chk(path, result, room));
    readlink(path: Text, result: u64, room: usize) -> isize = led(path, |path| real::readlink(path, result, room));

    getxattr(path: Text, name: Text, result: u64, room: usize) -> isize =
        led(path, |path| real::getxattr(path, name, result, room));
    lgetxattr(path: Text, name: Text, result: u64, room: usize) -> isize =
        led(path, |path| real::lgetxattr(path, name, result, room));
    statx(folder: c_int, path: Text, flags: c_int, mask: c_uint, result: u64) -> c_int =
        led(path, |path| real::statx(folder, path, flags, mask, result));
    fstatat64(folder: c_int, path: Text, result: u64, flags: c_int) -> c_int = led(path, |path| {
        real::syscall(libc::SYS_newfstatat, folder as u64, path as u64, result as usize, flags as u64, 0, 0) as c_int
    });
    fstatat(folder: c_int, path: Text, result: u64, flags: c_int) -> c_int = fstatat64(folder, path, result, flags);
    stat(path: Text, result: u64) -> c_int = fstatat64(AT_FDCWD, path, result, 0);
    stat64(path: Text, result: u64) -> c_int = stat(path, result);
    lstat(path: Text, result: u64) -> c_int = fstatat64(AT_FDCWD, path, result, AT_SYMLINK_NOFOLLOW);
    lstat64(path: Text, result: u64) -> c_int = lstat(path, result);
    __xstat(_version: c_int, path: Text, result: u64) -> c_int = stat(path, result);
    __xstat64(_version: c_int, path: Text, result: u64) -> c_int = stat(path, result);
    __lxstat(_version: c_int, path: Text, result: u64) -> c_int = lstat(path, result);
    __lxstat64(_version: c_int, path: Text, result: u64) -> c_int = lstat(path, result);
}

#[cfg(test)]
mod tests {
    use super::is_drivers;

    #[test]
    fn only_the_drivers_paths_are_led_away() {
        for path in ["/dev/kfd", "/sys/class/kfd/kfd/topology", "/sys/class/pci_bus/7774:01/../../7774:01:00.0"] {
            assert!(is_drivers(path.as_bytes()), "{path}");
        }
        for path in ["", "/dev/kfd2", "/sys/module/amdgpu_x", "/sys/class/pci_bus/0000:01", "/sys/devices/pci77"] {
            assert!(!is_drivers(path.as_bytes()), "{path}");
        }
    }
}
