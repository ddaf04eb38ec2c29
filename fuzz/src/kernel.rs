//! Any bytes as the code of a kernel.

use std::sync::Arc;

use wavetrap_code::CodeObject;
use wavetrap_machine::{Allocation, Limit, SimdLevel, Stop};
use wavetrap_session::launch::{Grid, Launch};
use wavetrap_system::{Checks, Device, Engine, Job, Options};

pub const ROW_SUMS: &[u8] = include_bytes!("../../examples/row_sums.hsaco");
/// `EF_AMDGPU_MACH` of gfx803, gfx900, gfx908, gfx942, gfx950, gfx1030, gfx1151 and gfx1201.
const MACHINES: [u8; 8] = [0x2a, 0x2c, 0x30, 0x4c, 0x4f, 0x36, 0x4a, 0x4e];
const ELF_FLAGS: usize = 48;
const ARGUMENTS: [&str; 4] = ["f32[2000]", "f32[2000]", "100", "8"];
const MOST_CODE_BYTES: usize = 1024;

/// The code replaces some of [`ROW_SUMS`], whose first instructions load its pointers.
pub struct FuzzedKernel<'a> {
    /// The target, and from bit 3 on how many words are kept.
    machine: u8,
    /// From bit 0: no checks, AVX2, wave32, the usual schedule; and in the top two a seed.
    flags: u8,
    code: &'a [u8],
}

/// A launch that has stopped or finished.
pub struct Ran {
    pub device: Arc<Device>,
    pub job: Job,
    pub stop: Stop,
    pub buffers: [Arc<Allocation>; 2],
}

impl FuzzedKernel<'_> {
    pub fn of(input: &[u8]) -> Option<FuzzedKernel<'_>> {
        let [machine, flags, code @ ..] = input else { return None };
        Some(FuzzedKernel { machine: *machine, flags: *flags, code: &code[..code.len().min(MOST_CODE_BYTES)] })
    }

    fn code_object(&self) -> CodeObject {
        let mut file = ROW_SUMS.to_vec();
        let descriptor = CodeObject::parse(ROW_SUMS).unwrap().kernels()[0].descriptor_address as usize;
        file[ELF_FLAGS] = MACHINES[usize::from(self.machine) % MACHINES.len()];
        // Some LDS and scratch, all the VGPRs, and either wave size.
        file[descriptor + 1] = 4;
        file[descriptor + 4] = 64;
        file[descriptor + 48] |= 63;
        file[descriptor + 57] |= self.flags & 4;
        CodeObject::parse(file).unwrap()
    }

    pub fn run(&self, engine: Engine, instructions: u64) -> Ran {
        let device = Device::new(Options {
            checks: if self.flags & 1 == 0 { Checks::ALL } else { Checks::NONE },
            simd: (self.flags & 2 != 0).then_some(SimdLevel::Avx2),
            seed: (self.flags & 8 == 0).then_some(u64::from(self.flags >> 6)),
            threads: Some(1),
            engine,
            ..Options::default()
        });
        let launch =
            Launch::new(Grid::Groups([6, 1, 1]), [80, 1, 1], ARGUMENTS.map(|word| word.parse().unwrap()).into());
        let dispatch = launch.prepare(&device, "fuzz", self.code_object(), 0).unwrap().dispatch;
        let memory = &device.system.memory;
        memory.write(dispatch.kernel.entry() + 4 * u64::from(self.machine >> 3), self.code);
        let buffers = [0, 8].map(|offset| {
            let mut pointer = [0; 8];
            memory.read(dispatch.arguments + offset, &mut pointer);
            let buffer = memory.find(u64::from_le_bytes(pointer)).unwrap();
            let numbers = (0..buffer.size / 4).flat_map(|index| (index as f32 * 0.37 - 20.0).to_le_bytes());
            buffer.write(buffer.address, &numbers.collect::<Vec<_>>());
            buffer
        });
        let mut job = Job::new(&device, dispatch, |_| Vec::new()).unwrap();
        let stop = job.execution.run(Limit::Instructions(instructions));
        if let Stop::Faulted(wave) = stop {
            let _ = job.report_faults(wave);
        }
        Ran { device, job, stop, buffers }
    }
}
