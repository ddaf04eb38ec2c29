//! What is loaded in this process: its libraries, and which of the runtime's clients are among them.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

pub const HIP_LIBRARY: &str = "libamdhip64";

pub struct Library {
    pub path: PathBuf,
    /// What the loader has added to the addresses in the file.
    pub base: u64,
}

/// A function in the library of one of the runtime's clients, even if this library has one of the same name.
pub struct ClientFunction {
    /// How the library's file name begins.
    library: &'static str,
    pub name: &'static str,
    address: OnceLock<usize>,
}

impl ClientFunction {
    pub const fn new(library: &'static str, name: &'static str) -> ClientFunction {
        ClientFunction { library, name, address: OnceLock::new() }
    }

    pub fn address(&self) -> Option<usize> {
        if let Some(&address) = self.address.get() {
            return Some(address);
        }
        let address = self.look_up()?;
        Some(*self.address.get_or_init(|| address))
    }

    /// # Safety
    /// `F` must be the function's type.
    pub unsafe fn typed<F: Copy>(&self) -> Option<F> {
        const { assert!(size_of::<F>() == size_of::<usize>()) };
        // SAFETY: the caller vouches for the type.
        self.address().map(|address| unsafe { std::mem::transmute_copy(&address) })
    }

    /// Of several versions of the library, it is the function of the one that was loaded first.
    fn look_up(&self) -> Option<usize> {
        let first = first_library(self.library);
        let is_in_later_version = |address: usize| {
            let file = file_at(address as u64).map(PathBuf::from);
            file != first && file.is_some_and(|file| name_starts(&file, self.library))
        };
        // A library that came with a plug-in or a Python module is not among those that are searched by default.
        let global = next_symbol(self.name).filter(|&address| !is_in_later_version(address));
        global.or_else(|| libraries_named(self.library).find_map(|library| symbol_through(&library, self.name)))
    }
}

/// As the libraries that are searched by default have it, after this one.
pub fn next_symbol(name: &str) -> Option<usize> {
    symbol_in(libc::RTLD_NEXT, name)
}

/// As a loaded library has it, or else one that it needs.
pub fn symbol_through(library: &Path, name: &str) -> Option<usize> {
    let path = CString::new(library.as_os_str().as_bytes()).ok()?;
    // SAFETY: with RTLD_NOLOAD no code runs. The handle is never closed, so the function stays.
    let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    symbol_in(Some(handle).filter(|handle| !handle.is_null())?, name)
}

fn symbol_in(handle: *mut c_void, name: &str) -> Option<usize> {
    let name = CString::new(name).ok()?;
    // SAFETY: the name is a C string, and the handle is one that the loader knows.
    let address = unsafe { libc::dlsym(handle, name.as_ptr()) };
    (!address.is_null()).then_some(address as usize)
}

pub fn has_hip_5() -> bool {
    static HAS_HIP_5: LazyLock<bool> = LazyLock::new(|| has_library("libamdhip64.so.5"));
    *HAS_HIP_5
}

/// Before 6.2, `hipMallocPitch` fails on a GPU that can have no images.
pub fn has_hip_that_needs_images() -> bool {
    static NEEDS_IMAGES: LazyLock<bool> = LazyLock::new(|| {
        let files = libraries_named(HIP_LIBRARY);
        let is_early_6 =
            |file: PathBuf| ["libamdhip64.so.6.0.", "libamdhip64.so.6.1."].iter().any(|it| name_starts(&file, it));
        has_hip_5() || files.filter_map(|path| path.canonicalize().ok()).any(is_early_6)
    });
    *NEEDS_IMAGES
}

/// The plugin is what starts the runtime in a GCC program.
pub fn has_gcc_plugin() -> bool {
    static HAS_PLUGIN: LazyLock<bool> = LazyLock::new(|| has_library("libgomp-plugin-gcn"));
    *HAS_PLUGIN
}

pub fn has_library(start: &str) -> bool {
    first_library(start).is_some()
}

pub fn first_library(start: &str) -> Option<PathBuf> {
    libraries_named(start).next()
}

/// Those whose file name begins so, in the order of their loading.
pub fn libraries_named(start: &str) -> impl Iterator<Item = PathBuf> {
    loaded_libraries().into_iter().filter(move |path| name_starts(path, start))
}

pub fn name_starts(path: &Path, start: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(start.as_bytes()))
}

/// The executable or library that is mapped there.
pub fn file_at(address: u64) -> Option<String> {
    look_up(address, |found| found.dli_fname)
}

/// Where the executable or library that is mapped there has this address, as `addr2line` wants it.
pub fn offset_in_file(address: u64) -> Option<u64> {
    /// Asks for the loader's `link_map`, whose first field is what it has added to the file's addresses.
    const LINK_MAP: c_int = 2;
    // SAFETY: `dladdr1` only looks the address up, and the record that it gives lives as long as that library.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        let mut map: *mut c_void = std::ptr::null_mut();
        let is_found = libc::dladdr1(address as _, &mut found, &mut map, LINK_MAP) != 0 && !map.is_null();
        is_found.then(|| address.wrapping_sub(*map.cast::<u64>()))
    }
}

/// The exported function that holds this address.
pub fn function_at(address: u64) -> Option<String> {
    look_up(address, |found| found.dli_sname)
}

fn look_up(address: u64, name: impl Fn(&libc::Dl_info) -> *const c_char) -> Option<String> {
    // SAFETY: `dladdr` only looks the address up, and the names that it gives live as long as that library.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        let is_found = libc::dladdr(address as _, &mut found) != 0 && !name(&found).is_null();
        is_found.then(|| CStr::from_ptr(name(&found)).to_string_lossy().into_owned())
    }
}

pub fn loaded_libraries() -> Vec<PathBuf> {
    libraries().into_iter().map(|library| library.path).collect()
}

/// How many libraries the loader has ever added.
pub fn count_of_loads() -> u64 {
    unsafe extern "C" fn read(object: *mut libc::dl_phdr_info, _: usize, count: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record, and the number that we gave it.
        unsafe { *count.cast::<u64>() = (*object).dlpi_adds };
        1
    }
    let mut count = 0u64;
    // SAFETY: `read` is called only during this call.
    unsafe { libc::dl_iterate_phdr(Some(read), (&raw mut count).cast()) };
    count
}

pub fn libraries() -> Vec<Library> {
    unsafe extern "C" fn add(object: *mut libc::dl_phdr_info, _: usize, libraries: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record, and the vector that we gave it.
        unsafe {
            let path = OsStr::from_bytes(CStr::from_ptr((*object).dlpi_name).to_bytes()).into();
            (*libraries.cast::<Vec<Library>>()).push(Library { path, base: (*object).dlpi_addr });
        }
        0
    }
    let mut libraries: Vec<Library> = Vec::new();
    // SAFETY: `add` is called only during this call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut libraries).cast()) };
    libraries
}
