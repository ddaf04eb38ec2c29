//! A ROCm core file, then each view and the debugger.
#![no_main]

use wavetrap_cores::Core;
use wavetrap_debugger::Debugger;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let Ok(core) = Core::of_bytes(file.into()) else { return };
    let snapshot = core.snapshot(true);
    match file.iter().map(|&byte| usize::from(byte)).sum::<usize>() % 8 {
        6.. => wavetrap_fuzz::obey(&mut Debugger::of_snapshot(snapshot, Some(core)), wavetrap_fuzz::LOOK_AROUND),
        choice => wavetrap_fuzz::show_in_some_format(&snapshot, choice),
    }
});
