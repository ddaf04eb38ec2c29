//! The emulated GPU, less what executes its instructions.
//!
//! [`Memory`] holds the allocations and the loaded [`Program`]s. An [`Execution`] runs one [`Dispatch`] over them: it
//! starts work-groups, gives their [`Wave`]s turns on an [`Engine`], and has what happens announced to [`Observer`]s.
//! It knows no checker.
//!
//! This crate is internal to wavetrap and has no stable interface.

mod access;
mod chunk;
mod cluster;
mod dispatch;
mod engine;
mod fault;
mod grid_barrier;
mod group;
pub mod hardware_registers;
mod kernel;
mod lineage;
mod liveness;
mod memory;
mod named_barriers;
mod note;
mod observer;
mod options;
mod passage;
mod prefetch;
mod routes;
mod schedule;
mod simd_level;
mod site;
mod start;
mod stretch;
mod wave;

pub use access::{ALIAS_BIT, Access, At, Shape, Staged};
pub use chunk::Chunk;
pub use cluster::Clusters;
pub use dispatch::{Dispatch, DispatchError, Residency};
pub use engine::{Core, Engine, EngineSource, Ran};
pub use fault::{AddressSpace, Fault, ImageMiss, Stray};
pub use grid_barrier::GridBarriers;
pub use group::Group;
pub use kernel::Kernel;
pub use lineage::{Lineage, Spot, is_nan_top};
pub use liveness::{Live, Liveness};
pub use memory::{
    Allocation, AllocationCache, AllocationKind, CARRY, Extent, LoadError, Memory, MemoryError, Program, Purpose,
    Shortage,
};
pub use named_barriers::{Membership, NamedBarrier};
pub use note::Note;
pub use observer::{Flow, HostLink, Instructions, Interest, Observer, Observers, Stretches};
pub use options::Options;
pub use passage::{Choice, Input, Link, LinkKind, Nan, Passage};
pub use prefetch::prefetch_for_write;
pub use routes::{NO_LANE, Routes, fetches_from_inactive, lane_sources};
pub use schedule::{Checkpoint, Execution, Limit, Stop, in_background};
pub use simd_level::SimdLevel;
pub use site::Site;
pub use stretch::{Acceptance, Footstep, Offer, PlannedLoad, PlannedOffsets, Region, Stretch};
pub use wave::{Announced, FRAME_REGISTERS, Wave, WaveId, WaveState, lanes_of};
pub use wavetrap_semantics::places::{PRIVATE_APERTURE, SHARED_APERTURE};
