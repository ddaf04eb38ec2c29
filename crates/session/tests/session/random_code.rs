//! No kernel can crash the process: every opcode, with damaged operands, on registers full of pointers and noise.

use std::sync::Arc;

use wavetrap_isa::{Encoded, Target, Vreg};
use wavetrap_machine::{Dispatch, Kernel, Limit, Purpose, WaveId};
use wavetrap_system::{Checks, Device, Job, Options};
use wavetrap_testkit::Build;

const HOST: &str = "kernel void host(global int *out, int i) {
    local volatile int shared[64];
    volatile int own[16];
    own[i] = shared[i];
    __asm__ volatile(\"\" ::: \"v255\");
}";

fn noise(state: &mut u64) -> u64 {
    *state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
    state.rotate_left(32)
}

#[test]
fn damaged_instructions_end_in_a_fault_or_a_result() {
    let rounds = std::env::var("WAVETRAP_RANDOM_CODE_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    for (name, checks) in
        [("gfx803", Checks::NONE), ("gfx950", Checks::ALL), ("gfx1030", Checks::NONE), ("gfx1201", Checks::ALL)]
    {
        let target = Target::from_name(name).unwrap();
        let device = Device::new(Options { checks, seed: Some(0), ..Options::default() });
        let host = super::dispatch(&device, Build::opencl(HOST).bytes(name), 1, 64, &["null", "0"]);
        let buffer = device.system.memory.allocate(1000, Purpose::default()).unwrap().address;
        let mut state = 1;
        let mut executed = 0;
        let mut tried = 0;
        for sample in (0..rounds).flat_map(|_| Encoded::samples(target, target.default_wave_size())) {
            let mut bytes = sample.bytes().to_vec();
            for _ in 0..noise(&mut state) % 4 {
                let bit = noise(&mut state) as usize % (8 * bytes.len());
                bytes[bit / 8] ^= 1 << (bit % 8);
            }
            device.system.memory.write(host.kernel.entry(), &bytes).unwrap();
            let dispatch = Dispatch { kernel: Kernel::new(Arc::clone(&host.kernel.program), 0), ..host.clone() };
            let mut job = Job::new(&device, dispatch, |_| Vec::new()).unwrap();
            job.execution.next_wave();
            let (_, wave) = job.execution.wave_mut(WaveId::default()).unwrap();
            let mut word = |index: usize| match noise(&mut state) {
                value if value % 8 == 0 => (value >> 8) as u32,
                value if value % 8 == 1 => (value >> 8) as u32 % 1100,
                value => ((buffer + (value >> 8) % 256 * 4) >> (index % 2 * 32)) as u32,
            };
            (0..125).chain(126..128).for_each(|index| wave.scalars_mut()[index] = word(index));
            (0..8).for_each(|index| wave.vector_mut(Vreg(index)).unwrap().fill_with(|| word(index.into())));
            job.execution.run(Limit::Instructions(1));
            executed += job.execution.instructions();
            tried += 1;
        }
        assert!(executed > tried / 3, "{name} executed only {executed} of {tried}");
    }
}
