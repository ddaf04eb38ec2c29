//! A code object under the debugger, which reads more of the DWARF than the rest: types, locations and call frames.
#![no_main]

const LOOK: &str = "bt full\ninfo args\nptype shape\np shape\np *matrix@2\ninfo line\ninfo frame";

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    if let Some(mut debugger) = wavetrap_fuzz::debugger(file) {
        // Only counted steps, since damaged code may never end.
        wavetrap_fuzz::obey(&mut debugger, &format!("starti\nstepi 20\n{LOOK}\nstepi 100\n{LOOK}\nbreak 12"));
    }
});
