//! Stopping an execution and carrying on changes nothing.

use proptest::prelude::*;
use wavetrap_machine::{self as emulator, Execution, Limit, Stop};
use wavetrap_system::{Device, Options};
use wavetrap_testkit::Build;

/// Its result is the order in which the waves ran.
const RACING: &str = "kernel void racing(global uint *log) {
    local uint shared;
    if (get_local_id(0) == 0) shared = 1;
    for (int round = 0; round < 6; round++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < 40 * (get_local_id(0) / 32 + round); k++) atomic_xchg(&shared, shared * 31 + k);
        if (get_local_id(0) % 32 == 0) log[1 + atomic_inc(log)] = shared + get_global_id(0);
    }
}";

fn log_after(seed: u64, pauses: &[u64]) -> (Vec<u8>, u64) {
    let device = Device::new(Options::default());
    let dispatch = super::dispatch(&device, Build::opencl(RACING).bytes("gfx1201"), 3, 96, &["u32[64]"]);
    let options = emulator::Options { seed: Some(seed), ..emulator::Options::default() };
    let mut execution =
        Execution::new(device.system.memory.clone(), dispatch, options, wavetrap_interpreter::engine, |_| Vec::new())
            .unwrap();
    for &count in pauses {
        let before = execution.instructions();
        assert!(matches!(execution.run(Limit::Instructions(count)), Stop::Paused));
        assert_eq!(execution.instructions(), before + count);
        execution.restore(&execution.checkpoint());
    }
    assert!(matches!(execution.run(Limit::None), Stop::Finished));
    let allocations = device.system.memory.allocations();
    let log = allocations.iter().find(|allocation| allocation.purpose.argument == Some(0)).unwrap();
    let mut bytes = vec![0; 256];
    log.read(log.address, &mut bytes).unwrap();
    (bytes, execution.instructions())
}

proptest! {
    #![proptest_config(super::seeded(12))]

    #[test]
    fn pauses_are_exact_and_leave_the_schedule_alone(seed in 0u64..3, pauses in prop::collection::vec(0u64..700, 1..20)) {
        prop_assert_eq!(log_after(seed, &pauses), log_after(seed, &[]));
    }
}
