//! Every dump reader and the snapshot reader, then the verdict and each view.
#![no_main]

use wavetrap_report::{Format, View, write_waves};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let mut dumps = wavetrap_dumps::Dumps::default();
    if let Ok(snapshot) = dumps.read("input", file).and_then(|()| dumps.finish(None)) {
        let formats = [Format::Summary, Format::Table, Format::Bits, Format::Umr, Format::Json, Format::Html];
        let view = View { format: formats[file.len() % formats.len()], ..View::default() };
        let _ = write_waves(&mut std::io::sink(), &snapshot, &view);
    }
});
