//! The Python package, laid out as pip would, with the extension module that Cargo has built for the tests.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use crate::paths::repository;
use crate::skips::skip;
use crate::tools::{output_of, python};

/// The folder that it gives belongs on `PYTHONPATH`.
pub fn python_package() -> TempDir {
    let folder = TempDir::new().unwrap();
    output_of(Command::new("cp").arg("-r").arg(repository().join("python/wavetrap")).arg(folder.path()));
    let test = env::current_exe().unwrap();
    for (built, name) in [("libwavetrap_native.so", "_native.abi3.so"), ("libhsa_runtime64.so", "libhsa_runtime64.so")]
    {
        let link = folder.path().join("wavetrap").join(name);
        // `maturin develop` leaves one in the source.
        let _ = fs::remove_file(&link);
        symlink(test.with_file_name(built), link).unwrap();
    }
    let metadata = folder.path().join("wavetrap-0.dist-info");
    fs::create_dir(&metadata).unwrap();
    fs::write(metadata.join("METADATA"), "Name: wavetrap\nVersion: 0\n").unwrap();
    fs::write(metadata.join("entry_points.txt"), "[pytest11]\nwavetrap = wavetrap._pytest.plugin\n").unwrap();
    folder
}

/// A Python that has torch beside the other packages. Without one, the test counts as skipped.
pub fn python_with_torch() -> Option<PathBuf> {
    let named = env::var_os("WAVETRAP_TEST_TORCH_PYTHON").map(PathBuf::from);
    let has_torch = |python: &Path| {
        let question = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('torch'))";
        Command::new(python).args(["-c", question]).status().is_ok_and(|status| status.success())
    };
    let candidates = [repository().join("target/torch/bin/python"), python()];
    let found = named.or_else(|| candidates.into_iter().find(|python| has_torch(python)));
    if found.is_none() {
        skip("torch is not installed; WAVETRAP_TEST_TORCH_PYTHON can name a Python that has it and Triton");
    }
    found
}
