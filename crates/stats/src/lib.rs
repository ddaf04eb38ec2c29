//! Kernel resources, occupancy and profiles, and their renderings.
//!
//! [`Scan`] reads built files into [`KernelStats`]. To those a [`Listing`] adds live registers and spill code, [`join`]
//! adds a profiler's times, and a [`Comparison`] sets two builds side by side. A [`Run`] holds what the emulator
//! dispatched and counted.
//!
//! This crate is internal to wavetrap and has no stable interface.

mod advice;
mod baseline;
mod class;
mod code;
mod compare;
mod counts;
mod error;
mod hardware;
mod kernel;
mod occupancy;
mod profile;
mod render;
mod rocprof;
mod roofline;
mod run;
mod scan;
mod select;
mod tables;
mod triton;
mod work;

pub use advice::{Advice, AdviceKind};
pub use baseline::{Baseline, Figures};
pub use class::Class;
pub use code::{Function, Listed, Listing, Live, Peak, Share, Source, Spill, SpillLine};
pub use compare::{Change, Comparison, Verdict};
pub use counts::{BufferCounters, Counts, Direction, Profile};
pub use error::Error;
pub use hardware::{Hardware, MAX_GROUP_SIZE};
pub use kernel::{KernelStats, Launch, Name, Origin, Times};
pub use occupancy::{Demand, Limit, NextStep, Occupancy, Room, WavesPerSimd};
pub use profile::{Recorder, Recording};
pub use render::{Detail, Format, MAX_KERNELS_IN_DETAIL, RunFormat, Statistics};
pub use rocprof::{Measured, Resources, Trace, Unjoined, join};
pub use run::{DispatchRecord, Run};
pub use scan::Scan;
pub use select::{Filter, SortKey};
pub use work::{Arithmetic, Work};
