//! The content of a snapshot file, then each view and the debugger.
#![no_main]

use wavetrap_debugger::Debugger;
use wavetrap_model::Snapshot;

const SAMPLE: &[u8] = include_bytes!("../../crates/model/tests/samples/version-1.snapshot");
const SCRIPT: &str = "info threads\nbt full\ninfo lanes\ninfo registers\ninfo barriers\ninfo waits\ninfo dispatches\n\
    x/4i $pc\nx/4x local#0\nx/2x private_lane#0\nlane 40\np $v1\nthread 2\np -lanes $v0\ninfo locals";

libfuzzer_sys::fuzz_target!(|content: &[u8]| {
    let Ok(snapshot) = Snapshot::read(&wavetrap_fuzz::packed_like(SAMPLE, content)) else { return };
    match content.iter().map(|&byte| usize::from(byte)).sum::<usize>() % 8 {
        6.. => wavetrap_fuzz::obey(&mut Debugger::of_snapshot(snapshot), SCRIPT),
        choice => wavetrap_fuzz::show_in_some_format(&snapshot, choice),
    }
});
