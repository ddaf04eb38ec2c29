//! The Python package. Its tests are in `tests/python`, and Triton kernels with their checks in `tests/triton`.

use std::path::Path;
use std::process::Command;

use wavetrap_testkit::{output_of, python, python_package, python_with_torch, repository};

fn pytest(python: &Path, arguments: &[&str]) {
    let package = python_package();
    let caches = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let mut command = Command::new(python);
    command.current_dir(repository()).env("PYTHONPATH", package.path());
    command.env("TRITON_CACHE_DIR", caches.join("triton")).env("TORCHINDUCTOR_CACHE_DIR", caches.join("inductor"));
    output_of(command.args(["-m", "pytest", "-q", "-p", "no:cacheprovider"]).args(arguments));
}

#[test]
fn triton_kernels_agree_with_numpy() {
    pytest(&python(), &["tests/triton", "--wavetrap=gfx942", "-k", "matmul_f16 or matmul_fp8 or softmax or scan"]);
    pytest(&python(), &["tests/triton", "--wavetrap=gfx1201", "-k", "matmul_bf16 or layer_norm or atomics or grouped"]);
    pytest(&python(), &["tests/triton", "--wavetrap=gfx1250", "-k", "matmul_bf16 or matmul_fp8 or softmax"]);
}

#[test]
fn the_package_works_with_numpy_and_triton() {
    pytest(&python(), &["tests/python", "--ignore=tests/python/with_torch"]);
}

#[test]
fn the_package_works_with_torch() {
    if let Some(python) = python_with_torch() {
        pytest(&python, &["tests/python/with_torch"]);
    }
}
