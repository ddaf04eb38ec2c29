//! The content of a snapshot file, then each view and the debugger.
#![no_main]

use wavetrap_debugger::Debugger;
use wavetrap_model::Snapshot;

const SAMPLE: &[u8] = include_bytes!("../../crates/model/tests/samples/version-1.snapshot");

libfuzzer_sys::fuzz_target!(|content: &[u8]| {
    let Ok(snapshot) = Snapshot::read(&wavetrap_fuzz::packed_like(SAMPLE, content)) else { return };
    match content.iter().map(|&byte| usize::from(byte)).sum::<usize>() % 8 {
        6.. => wavetrap_fuzz::obey(&mut Debugger::of_snapshot(snapshot, None), wavetrap_fuzz::LOOK_AROUND),
        choice => wavetrap_fuzz::show_in_some_format(&snapshot, choice),
    }
});
