//! Chooses the chip that a process sees, from the GPU code that it has.
//!
//! The first file with code (the executable, then its libraries, then the files on its command line, as for `gcn-run`)
//! gives the candidates. Of those, the first that the other libraries have code for too is taken.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use wavetrap_isa::{Generation, Isa, Target};

use crate::link;

/// Large libraries of every HIP or OpenMP process, which have no kernels to offer.
const WITHOUT_KERNELS: [&str; 8] =
    ["libc.so", "libm.so", "libstdc++", "libLLVM", "libclang", "libamd_comgr", "libhsa", "libicu"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Chip {
    pub target: Target,
    /// `None` where the chip has no such feature.
    sramecc: Option<bool>,
    pub xnack: Option<bool>,
}

impl Chip {
    /// With the features that `id` asks for, and otherwise as cards usually come.
    fn of(id: &str) -> Option<Chip> {
        let named = Target::from_name(id)?;
        let target = if is_generic(named) { Target::all().find(|chip| chip.isa() == named.isa())? } else { named };
        let has_sramecc = target.has_agprs() || target.isa() == Isa::Gfx906;
        let has_xnack = has_sramecc
            || matches!(target.isa(), Isa::Gfx900 | Isa::Gfx1010)
            || ["gfx801", "gfx810"].contains(&target.name());
        let (sramecc, xnack) = (!id.contains("sramecc-"), id.contains("xnack+"));
        Some(Chip { target, sramecc: has_sramecc.then_some(sramecc), xnack: has_xnack.then_some(xnack) })
    }

    /// Such as `gfx90a:sramecc+:xnack-`.
    pub fn id(self) -> String {
        let feature =
            |name, is_on: Option<bool>| is_on.map(|is_on| format!(":{name}{}", if is_on { '+' } else { '-' }));
        let features = [feature("sramecc", self.sramecc), feature("xnack", self.xnack)];
        features.into_iter().flatten().fold(self.target.name().into(), |id, feature| id + &feature)
    }

    /// The features are left out: each code object runs with the settings that it was built for.
    pub fn runs(self, code: Target) -> bool {
        code == self.target || is_generic(code) && code.isa() == self.target.isa()
    }

    pub fn has_cooperative_queues(self) -> bool {
        self.target.generation() >= Generation::Gfx9
    }

    /// Whether a runtime would choose code with this target id.
    fn fits(self, id: &str) -> bool {
        let own = self.id();
        Target::from_name(id).is_some_and(|code| self.runs(code))
            && id.split(':').skip(1).all(|part| own.contains(part))
    }
}

fn is_generic(target: Target) -> bool {
    target.name().ends_with("-generic")
}

pub fn choose(wanted: Option<&str>) -> Chip {
    let with_code = |paths: Vec<PathBuf>| -> Vec<_> {
        paths.iter().map(|path| target_ids(path)).filter(|ids| !ids.is_empty()).collect()
    };
    let mut files = with_code([vec!["/proc/self/exe".into()], loaded_libraries()].concat());
    if files.is_empty() {
        files = with_code(std::env::args_os().skip(1).map(PathBuf::from).collect());
    }
    best(&files, wanted).unwrap_or_else(|| {
        if let Some(present) = files.first().map(|ids| ids.join(", ")) {
            let all: Vec<_> = Target::all().map(Target::name).collect();
            link::warn(match wanted {
                Some(wanted) => format!("the program has no code for {wanted}, only for {present}; change --target"),
                None => format!("the program has code only for {present}; build it for one of {}", all.join(", ")),
            });
        }
        // Every HIP accepts gfx90a, and GCC 12 does not.
        let fallback = wanted.unwrap_or(if has_gcc_plugin() { "gfx900" } else { "gfx90a" });
        Chip::of(fallback).or_else(|| Chip::of("gfx90a")).expect("gfx90a is a target")
    })
}

/// `files` has the target ids of each.
fn best(files: &[Vec<String>], wanted: Option<&str>) -> Option<Chip> {
    let wanted = wanted.and_then(Chip::of);
    let all = files.iter().flatten().filter_map(|id| Chip::of(id));
    let candidates = wanted.into_iter().chain(all).filter(|chip| wanted.is_none_or(|it| it.target == chip.target));
    let serves = |chip: Chip, ids: &Vec<String>| ids.iter().any(|id| chip.fits(id));
    let usable = candidates.filter(|&chip| files.first().is_some_and(|first| serves(chip, first)));
    usable.min_by_key(|&chip| (files.iter().filter(|ids| !serves(chip, ids)).count(), chip.xnack == Some(true)))
}

pub fn has_hip_5() -> bool {
    static HAS_HIP_5: LazyLock<bool> = LazyLock::new(|| has_library("libamdhip64.so.5"));
    *HAS_HIP_5
}

/// Before 6.2, `hipMallocPitch` fails on a GPU that can have no images.
pub fn has_hip_that_needs_images() -> bool {
    static NEEDS_IMAGES: LazyLock<bool> = LazyLock::new(|| {
        let files = loaded_libraries().into_iter().filter(|path| name_starts(path, "libamdhip64"));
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

fn has_library(start: &str) -> bool {
    loaded_libraries().iter().any(|path| name_starts(path, start))
}

pub fn name_starts(path: &Path, start: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(start.as_bytes()))
}

fn target_ids(path: &Path) -> Vec<String> {
    /// A library has the same targets for each of its source files, and unpacking them all can take minutes.
    const MOST_IMAGES: usize = 64;
    if !path.is_file() || WITHOUT_KERNELS.iter().any(|start| name_starts(path, start)) {
        return Vec::new();
    }
    // SAFETY: the file is only read. A program whose code is cut short while it runs fails in any case.
    let Ok(file) = File::open(path).and_then(|file| unsafe { memmap2::Mmap::map(&file) }) else { return Vec::new() };
    let mut ids = Vec::new();
    for image in wavetrap_code::find_images(&file).take(MOST_IMAGES).flatten() {
        if !ids.contains(&image.target_id) {
            ids.push(image.target_id);
        }
    }
    ids
}

/// The executable or library that is mapped there.
pub fn file_at(address: u64) -> Option<String> {
    look_up(address, |found| found.dli_fname)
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

fn loaded_libraries() -> Vec<PathBuf> {
    unsafe extern "C" fn add(object: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record, and the vector that we gave it.
        unsafe {
            let name = CStr::from_ptr((*object).dlpi_name);
            (*paths.cast::<Vec<PathBuf>>()).push(OsStr::from_bytes(name.to_bytes()).into());
        }
        0
    }
    let mut paths: Vec<PathBuf> = Vec::new();
    // SAFETY: `add` is called only during this call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut paths).cast()) };
    paths
}

#[cfg(test)]
mod tests {
    fn best(files: &[&str], wanted: Option<&str>) -> Option<String> {
        let files: Vec<_> = files.iter().map(|ids| ids.split(' ').map(String::from).collect()).collect();
        super::best(&files, wanted).map(super::Chip::id)
    }

    #[test]
    fn the_chip_suits_the_executable_and_its_libraries() {
        let library = "gfx803 gfx900:xnack- gfx90a:xnack+ gfx90a:xnack- gfx1030";
        assert_eq!(best(&["gfx900", library], None).unwrap(), "gfx900:xnack-");
        assert_eq!(best(&["gfx700 gfx942 gfx1030", library], None).unwrap(), "gfx1030");
        assert_eq!(best(&["gfx90a:xnack+", library], Some("gfx90a")).unwrap(), "gfx90a:sramecc+:xnack+");
        assert_eq!(best(&[library], Some("gfx90a")).unwrap(), "gfx90a:sramecc+:xnack-");
        assert_eq!(best(&["gfx11-generic"], None).unwrap(), "gfx1100");
        assert_eq!(best(&["gfx11-generic"], Some("gfx1102")).unwrap(), "gfx1102");
        assert_eq!(best(&["gfx900", library], Some("gfx1030")), None);
        assert_eq!(best(&["gfx700"], None), None);
    }
}
