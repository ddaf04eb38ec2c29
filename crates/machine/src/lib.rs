//! Loads a code object and runs a dispatch of it on the CPU.
//!
//! [`Memory`] holds the allocations and the loaded [`Program`]s. An [`Execution`] runs one [`Dispatch`] over them,
//! and announces what happens to [`Observer`]s. It knows no checker.
//!
//! Inside, `code` lowers each instruction once into micro-operations, whose handlers live in `alu`, `scalar`,
//! `cross_lane`, `matrix`, `access` and `control`. `schedule` decides which wave runs.
//!
//! This crate is internal to wavetrap and has no stable interface.

mod access;
mod alu;
mod code;
mod control;
mod cross_lane;
mod dispatch;
mod fault;
mod grid_barrier;
mod group;
mod hardware_registers;
mod matrix;
mod memory;
mod observer;
mod program;
mod scalar;
mod schedule;
mod simd;
mod start;
mod wave;

pub use access::{ALIAS_BIT, Access, AddressSpace, PRIVATE_APERTURE, SHARED_APERTURE, Staged, Stray};
pub use code::{Site, Stretch};
pub use cross_lane::{NO_LANE, lane_sources};
pub use dispatch::{Dispatch, DispatchError, Residency};
pub use fault::Fault;
pub use group::Group;
pub use memory::{Allocation, AllocationKind, Memory, MemoryError, Purpose, Shortage};
pub use observer::{At, Flow, HostLink, Instructions, Interest, Observer};
pub use program::{Kernel, LoadError, Program};
pub use schedule::{Checkpoint, Execution, Limit, Options, Stop};
pub use simd::SimdLevel;
pub use wave::{FRAME_REGISTERS, Wave, WaveId, WaveState, lanes_of};
