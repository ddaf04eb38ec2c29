//! Any bytes as a kernel, on both engines. They must leave the same memory, findings and instruction count.
#![no_main]

use std::io::{self, Write};

use wavetrap_fuzz::{FuzzedKernel, Ran};
use wavetrap_isa::op::{Control, Op};
use wavetrap_system::Engine;

const INSTRUCTIONS: u64 = 6000;

/// `None` if the kernel can read a clock.
fn outcome(kernel: &FuzzedKernel, engine: Engine) -> Option<String> {
    let Ran { device, job, stop, buffers } = kernel.run(engine, INSTRUCTIONS);
    let instructions = job.execution.instructions();
    let reads_clock = |op: Op| {
        matches!(op, Op::Control(Control::ReadClock { .. } | Control::MessageWithReply | Control::GetHardwareRegister))
    };
    let is_repeatable = !job.execution.sample_sites().any(|site| reads_clock(site.op));
    job.finish();
    let report = device.system.report();
    let memory = buffers.map(|buffer| {
        let mut content = vec![0; buffer.size as usize];
        buffer.read(buffer.address, &mut content);
        content
    });
    is_repeatable.then(|| format!("{stop:?} {instructions}\n{:#?}\n{:?}\n{memory:?}", report.findings, report.excused))
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(kernel) = FuzzedKernel::of(input) else { return };
    // A process gives no address out twice, so the interpreter runs in a copy of this one.
    let (reader, mut writer) = io::pipe().unwrap();
    // SAFETY: the child takes no lock that libFuzzer's other thread can hold, apart from the allocator's.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let _ = writer.write_all(outcome(&kernel, Engine::Interpreter).unwrap_or_default().as_bytes());
        // SAFETY: it ends the child, and runs none of libFuzzer's handlers.
        unsafe { libc::_exit(0) };
    }
    drop(writer);
    let compiled = outcome(&kernel, Engine::Eager);
    let interpreted = io::read_to_string(reader).unwrap();
    // SAFETY: the status may be null.
    unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) };
    for (compiled, interpreted) in compiled.unwrap_or_default().split('\n').zip(interpreted.split('\n')) {
        assert_eq!(compiled, interpreted);
    }
});
