//! Kernel resources, occupancy and profiles, and their renderings.
//!
//! [`Scan`] reads built files into [`KernelStats`]. To those a [`Listing`] adds live registers and spill code, [`join`]
//! adds a profiler's times, and a [`Comparison`] sets two builds side by side. A [`Run`] holds what the emulator
//! dispatched and counted.
//!
//! This crate is internal to wavetrap and has no stable interface.

mod class;
mod code;
mod compare;
mod error;
mod hardware;
mod kernel;
mod occupancy;
mod profile;
mod render;
mod run;
mod scan;
mod select;
mod tables;

pub use class::Class;
pub use code::{Function, Listed, Listing, Live, Peak, Share, Source, Spill, SpillLine};
pub use compare::{Change, Comparison, Verdict};
pub use error::Error;
pub use hardware::{Hardware, MAX_GROUP_SIZE};
pub use kernel::{KernelStats, Launch, Name, Origin};
pub use occupancy::{Demand, Limit, NextStep, Occupancy, Room, WavesPerSimd};
pub use profile::{BufferCounters, Counts, Direction, Profile, Recorder, Recording};
pub use render::{Detail, Format, MAX_KERNELS_IN_DETAIL, RunFormat, Statistics};
pub use run::{DispatchRecord, Run};
pub use scan::Scan;
pub use select::{Filter, SortKey};
pub use tables::baseline::{Baseline, Figures};
pub use tables::rocprof::{Measured, Resources, Times, Trace, Unjoined, join};
