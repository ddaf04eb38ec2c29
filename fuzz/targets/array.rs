//! An `.npy` file as a kernel's argument. What is saved of it must load again.
#![no_main]

use std::path::Path;

use wavetrap_code::CodeObject;
use wavetrap_fuzz::{ROW_SUMS, launch, with_file};
use wavetrap_system::{Device, Options};

fn load_and_save(path: &Path) -> Option<Vec<u8>> {
    let (device, mut saved) = (Device::new(Options { threads: Some(1), ..Options::default() }), Vec::new());
    let launch = launch(&format!("{}:unwritten.npy null 0 0", path.display())).unwrap();
    let prepared = launch.prepare(&device, "fuzz", CodeObject::parse(ROW_SUMS).unwrap(), 0).ok()?;
    prepared.outputs[0].write(&mut saved).unwrap();
    Some(saved)
}

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    with_file(".npy", file, |path| {
        if let Some(saved) = load_and_save(path) {
            with_file(".npy", &saved, |path| assert_eq!(load_and_save(path).as_ref(), Some(&saved)));
        }
    });
});
