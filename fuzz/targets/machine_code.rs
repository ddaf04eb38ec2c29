//! Any bytes as a kernel, under all checks or none. The first two choose the target and the checks.
#![no_main]

use wavetrap_fuzz::FuzzedKernel;
use wavetrap_system::Engine;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some(kernel) = FuzzedKernel::of(input) {
        kernel.run(Engine::Interpreter, 1000).job.finish();
    }
});
