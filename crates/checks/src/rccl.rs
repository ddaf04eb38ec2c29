//! RCCL's kernels, for the few rules that apply only to them.

use wavetrap_machine::Dispatch;

pub fn is_rccl(dispatch: &Dispatch) -> bool {
    let name = &dispatch.kernel.info().name;
    name.contains("ncclDevKernel") || name.contains("mscclKernel")
}
