//! What Python sees.

#[pyo3::pymodule(gil_used = false)]
mod _native {
    #[pymodule_export]
    use crate::command::main;
    #[pymodule_export]
    use crate::emulator::{Emulator, leave_after_fork, note_launch_after_fork};
    #[pymodule_export]
    use crate::kernel::{Kernel, target_facts};
    #[pymodule_export]
    use crate::unwritten::{UnwrittenPages, fill_unwritten, first_unwritten};
    #[pymodule_export]
    const VERSION: &str = wavetrap_run::VERSION;
}
