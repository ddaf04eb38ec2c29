//! For `doctor`: whether the runtime library works, and which of its clients this machine has.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::environment::Folder;
use crate::error::Error;
use crate::library::Library;

/// A name, the start of the file name that shows it, and the next step if there is none.
type Client = (&'static str, &'static str, &'static str);

const PROGRAMS: [Client; 2] = [
    ("HIP compiler", "hipcc", "install hipcc, from Debian or ROCm"),
    ("GCC offloading", "x86_64-linux-gnu-accel-amdgcn-amdhsa-gcc", "install gcc-12-offload-amdgcn"),
];
const LIBRARIES: [Client; 3] = [
    ("HIP runtime", "libamdhip64.so", "install libamdhip64-5, ROCm, or conda-forge's hip-runtime-amd"),
    ("GCC's AMD plugin", "libgomp-plugin-gcn.so", "install libgomp-plugin-amdgcn1, or GCC's programs stay on the host"),
    ("LLVM's OpenMP", "libomptarget.so", "install libomp-19-dev"),
];

/// Has the loader bring the library into another program, as `run` does. The loader only complains if it cannot.
pub fn try_out(library: &Library) -> Result<(), Error> {
    let folder = Folder::new(library).map_err(Error::Folder)?;
    let mut command = Command::new("/bin/sh");
    folder.apply_to(command.args(["-c", ":"]));
    let output = command.output()?;
    let complaint = String::from_utf8_lossy(&output.stderr).trim().to_owned();
    if output.status.success() && !complaint.contains("libhsa") { Ok(()) } else { Err(Error::Unloadable(complaint)) }
}

/// Each with its file, or with what to do about its absence.
pub fn clients() -> Vec<(&'static str, Result<String, String>)> {
    let listed = |name| env::split_paths(&env::var_os(name).unwrap_or_default()).collect::<Vec<_>>();
    let prefixes = ["ROCM_PATH", "CONDA_PREFIX"].into_iter().flat_map(listed);
    let prefixes: Vec<_> = prefixes.chain(["/opt/rocm", "/usr/local", "/usr"].map(PathBuf::from)).collect();
    let under = |part: &str| prefixes.iter().map(|prefix| prefix.join(part)).collect::<Vec<_>>();
    let programs = [listed("PATH"), under("bin")].concat();
    let llvm = entries(Path::new("/usr/lib"), "llvm-").into_iter().map(|folder| folder.join("lib")).collect();
    let multiarch = under(&format!("lib/{}-linux-gnu", env::consts::ARCH));
    let libraries = [listed("LD_LIBRARY_PATH"), under("lib"), under("lib64"), multiarch, llvm].concat();
    let look_for = |(name, start, advice): Client, folders: &[PathBuf]| {
        let found = folders.iter().flat_map(|folder| entries(folder, start)).next();
        (name, found.map(|path| path.display().to_string()).ok_or(advice.into()))
    };
    let programs = PROGRAMS.map(|client| look_for(client, &programs));
    programs.into_iter().chain(LIBRARIES.map(|client| look_for(client, &libraries))).collect()
}

fn entries(folder: &Path, start: &str) -> Vec<PathBuf> {
    let is_wanted = |entry: &fs::DirEntry| entry.file_name().to_string_lossy().starts_with(start);
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().filter(is_wanted).map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
