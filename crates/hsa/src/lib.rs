//! The drop-in `libhsa-runtime64.so`: the HSA runtime API, with the emulator as its one GPU.
//!
//! `abi` has the C functions, which check their arguments and call `runtime`. `hip` stands in for a few functions of HIP,
//! and `children` for those that start processes, which it keeps in the session. `topology` says what the agents and
//! pools look like, `process` which clients are loaded, and `target` chooses the chip. `messages` talks to `wavetrap run`
//! over `socket`.
//!
//! A function that we lack returns an error and is named once. No panic leaves the library, and no wait lasts for ever
//! because of something that went wrong in here.
//!
//! This crate is internal to wavetrap: what users may rely on is the HSA symbols.

mod abi;
mod children;
mod clock;
mod counters;
mod hip;
mod locks;
mod messages;
mod process;
mod rocblas;
mod runtime;
mod socket;
mod status;
mod target;
mod topology;
