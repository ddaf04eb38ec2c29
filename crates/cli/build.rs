//! Builds the copy of the runtime library that a release executable carries, since `cargo install` installs
//! executables only. Stable Cargo has no artifact dependencies, so this is a nested build in a folder of its own.
//!
//! Debug builds, and those with `WAVETRAP_SKIP_EMBED=1`, carry nothing, and use the library that is built beside them.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

const LIBRARY: &str = "libhsa_runtime64.so";

fn main() {
    println!("cargo::rerun-if-env-changed=WAVETRAP_SKIP_EMBED");
    let variable = |name| env::var(name).unwrap_or_default();
    let out = PathBuf::from(variable("OUT_DIR"));
    if variable("PROFILE") != "release" || !["", "0"].contains(&&*variable("WAVETRAP_SKIP_EMBED")) {
        return fs::write(out.join(LIBRARY), []).expect("the build folder can be written");
    }
    for input in ["..", "../../Cargo.toml", "../../Cargo.lock"] {
        println!("cargo::rerun-if-changed={input}");
    }
    let (target, folder) = (variable("TARGET"), out.join("target"));
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["build", "--release", "--package", "wavetrap-hsa", "--target", &target, "--target-dir"]).arg(&folder);
    // A shared folder would be locked by the outer build, and clippy's wrapper is not meant for this one.
    cargo.env("CARGO_BUILD_BUILD_DIR", &folder).env_remove("RUSTC_WORKSPACE_WRAPPER");
    let is_built = cargo.status().is_ok_and(|status| status.success());
    assert!(is_built, "the runtime library did not build; WAVETRAP_SKIP_EMBED=1 builds an executable without it");
    fs::copy(folder.join(target).join("release").join(LIBRARY), out.join(LIBRARY)).expect("the library was built");
}
