//! rocprof's CSV files and databases, and baselines.
#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let _ = wavetrap_stats::Trace::read("input.csv".as_ref(), file);
    let _ = wavetrap_stats::Baseline::parse(file);
});
