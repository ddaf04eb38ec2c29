//! rocprof's CSV files, baselines, and the words of a command line.
#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let _ = wavetrap_stats::Trace::read("input.csv".as_ref(), file);
    let _ = wavetrap_stats::Baseline::parse(file);
    let word = String::from_utf8_lossy(file);
    let _ = word.parse::<wavetrap_device::launch::Argument>();
    let _ = word.parse::<wavetrap_device::Place>();
    let _ = word.parse::<wavetrap_report::WaveFilter>();
    let _ = word.parse::<wavetrap_report::RegisterFilter>();
});
