//! The content of a capture file, set up for replay.
#![no_main]

use wavetrap_model::Capture;
use wavetrap_system::{Checks, Device, Options};

const SAMPLE: &[u8] = include_bytes!("../../crates/model/tests/samples/version-1.capture");

libfuzzer_sys::fuzz_target!(|content: &[u8]| {
    if let Ok(captured) = Capture::read(&wavetrap_fuzz::packed_like(SAMPLE, content)) {
        let device = Device::new(Options { checks: Checks::ALL, threads: Some(1), ..Options::default() });
        let _ = wavetrap_session::replay(&device, &captured, None, None);
    }
});
