//! The drop-in `libhsa-runtime64.so`: the HSA runtime API, with the emulator as its GPUs.
//!
//! `abi` has the C functions, which check their arguments and call `runtime`. `hip` stands in for some functions of HIP,
//! and `children` for those that start processes, which it keeps in the session. `system_calls` and `signal_calls` stand in
//! for those that must not notice the pages which the runtime protects. `gpus` and `topology` say what the agents and pools look
//! like, and `sysfs` shows the same as the driver would. `process` says which clients are loaded, and `target` chooses the chip.
//! `host_heap` stands in for `malloc`, whose blocks kernels may use with XNACK.
//!
//! A function that we lack returns an error and is named once. No panic leaves the library, and no wait lasts for ever
//! because of something that went wrong in here.
//!
//! This crate is internal to wavetrap: what users may rely on is the HSA symbols.

mod abi;
mod async_io;
mod c_library;
mod children;
mod clock;
mod gpus;
mod hip;
mod host_heap;
mod image_limits;
mod libomptarget;
mod locks;
mod own_allocator;
mod process;
mod rocblas;
mod runtime;
mod signal_calls;
mod status;
mod sysfs;
mod system_calls;
mod target;
mod topology;
