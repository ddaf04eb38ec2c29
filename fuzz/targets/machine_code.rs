//! Any bytes as a kernel, under all checks or none. The first two choose the target and the checks.
#![no_main]

use wavetrap_code::CodeObject;
use wavetrap_fuzz::{ARGUMENTS, ROW_SUMS, launch};
use wavetrap_machine::{Limit, Stop};
use wavetrap_system::{Checks, Device, Job, Options};

/// `EF_AMDGPU_MACH` of gfx803, gfx900, gfx908, gfx942, gfx950, gfx1030, gfx1100 and gfx1201.
const MACHINES: [u8; 8] = [0x2a, 0x2c, 0x30, 0x4c, 0x4f, 0x36, 0x41, 0x4e];
const ELF_FLAGS: usize = 48;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [machine, flags, code @ ..] = input else { return };
    let mut file = ROW_SUMS.to_vec();
    let descriptor = CodeObject::parse(ROW_SUMS).unwrap().kernels()[0].descriptor_address as usize;
    file[ELF_FLAGS] = MACHINES[usize::from(*machine) % MACHINES.len()];
    // Some LDS and scratch, all the VGPRs, and either wave size.
    (file[descriptor + 1], file[descriptor + 4]) = (4, 64);
    file[descriptor + 48] |= 63;
    file[descriptor + 57] |= flags & 4;

    let checks = if flags & 1 == 0 { Checks::ALL } else { Checks::NONE };
    let device = Device::new(Options { checks, seed: Some(u64::from(flags >> 6)), ..Options::default() });
    let launch = launch(ARGUMENTS).unwrap();
    let dispatch = launch.prepare(&device, "fuzz", CodeObject::parse(file).unwrap(), 0).unwrap().dispatch;
    // The kernel's own first instructions load its pointers, and its last ones use them.
    device.system.memory.write(dispatch.kernel.entry() + 4 * u64::from(machine >> 3), &code[..code.len().min(256)]);
    let mut job = Job::new(&device, dispatch, |_| Vec::new()).unwrap();
    if let Stop::Faulted(wave) = job.execution.run(Limit::Instructions(1000)) {
        let _ = job.report_faults(wave);
    }
    job.finish();
});
