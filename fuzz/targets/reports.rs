//! Suppression files, and reports as `merge` reads and writes them. Generated suppressions must hide their findings.
#![no_main]

use wavetrap_model::Report;
use wavetrap_report::{Style, write_report};
use wavetrap_session::save_report;
use wavetrap_system::Suppressions;

const SAMPLE: &[u8] = include_bytes!("../../crates/model/tests/samples/report-version-1.json");

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    if let Ok(rules) = Suppressions::from_bytes(file) {
        rules.apply(&mut Report::from_json(SAMPLE).unwrap());
    }
    let Ok(report) = Report::from_json(file) else { return };
    let mut report = Report::merge(vec![report.clone(), report]);
    write_report(&mut std::io::sink(), &report, Style::COLOUR, usize::MAX).unwrap();
    for ending in [".sarif", ".html"] {
        wavetrap_fuzz::with_file(ending, &[], |path| drop(save_report(path, &report).unwrap()));
    }
    Suppressions::from_bytes(Suppressions::text_for(&report).as_bytes()).unwrap().apply(&mut report);
    assert_eq!(report.findings, []);
});
