//! Memsets and copies within device memory, for which HIP does not promise to wait.
//!
//! Later versions only queue them on the null stream, as CUDA does. HIP 5 also waits, which would order the work of
//! non-blocking streams after them and hide a race. So there the asynchronous function takes the call.

use wavetrap_machine::AllocationKind;
use wavetrap_system::Check;

use crate::process::has_hip_5;
use crate::runtime::Runtime;

/// Whether a call on these buffers is to be made asynchronous. Later versions still wait for a memset that begins
/// inside a buffer, so only starts count. They also wait for a copy between two GPUs.
pub fn applies_to(addresses: &[u64]) -> bool {
    let Ok(runtime) = Runtime::existing() else { return false };
    let gpu_of = |address: u64| runtime.system.memory.find(address).and_then(|found| found.purpose.gpu);
    let is_device_buffer = |&address: &u64| {
        let allocation = runtime.system.memory.find(address);
        allocation.is_some_and(|found| found.address == address && found.purpose.kind == AllocationKind::Device)
            && gpu_of(address) == gpu_of(addresses[0])
    };
    has_hip_5() && runtime.system.options.checks.has(Check::Races) && addresses.iter().all(is_device_buffer)
}
