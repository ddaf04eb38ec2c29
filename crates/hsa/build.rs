//! Gives the library the outward shape of AMD's.

use std::{env, fs, path::Path};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libhsa-runtime64.so.1");
    // Its threads outlive a `dlclose`.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    // HIP asks for its symbols at this version, and the loader warns unless the name exists. Only LLD, which Rust
    // uses for this target, takes it beside Rust's own version script.
    let has_own_linker = env::var_os("RUSTC_LINKER").is_some()
        || env::var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|flags| flags.contains("linker") || flags.contains("fuse-ld"));
    let rustc = env::var_os("RUSTC").expect("Cargo sets RUSTC");
    let libraries = std::process::Command::new(rustc).args(["--print", "target-libdir"]).output();
    let has_lld = libraries.is_ok_and(|output| {
        Path::new(String::from_utf8_lossy(&output.stdout).trim()).join("../bin/gcc-ld/ld.lld").exists()
    });
    if has_lld && !has_own_linker && env::var("TARGET").is_ok_and(|target| target == "x86_64-unknown-linux-gnu") {
        let script = Path::new(&env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR")).join("versions.map");
        fs::write(&script, "ROCR_1 { };\n").expect("the build folder can be written");
        println!("cargo::rustc-link-arg-cdylib=-Wl,--version-script={}", script.display());
    }
}
