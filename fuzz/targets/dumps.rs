//! Every dump reader, then the verdict and each view.
#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let mut dumps = wavetrap_dumps::Dumps::default();
    if let Ok(snapshot) = dumps.read("input", file).and_then(|()| dumps.finish(None)) {
        wavetrap_fuzz::show_in_some_format(&snapshot, file.len());
    }
});
