//! xclbins, XRT's JSON and its result structures.
#![no_main]

use wavetrap_bus::card::Sample;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    if let Ok(sample) = Sample::parse(file, None, None) {
        let _ = sample.report(Some(&sample));
    }
});
