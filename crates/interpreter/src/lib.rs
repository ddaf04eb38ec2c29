//! The engine that can run every instruction.
//!
//! `block` lowers each instruction once into micro-operations (`code`): a handler, with its operands resolved.
//! Arithmetic comes from `semantics`, and `lanes` makes its handlers. The others live in `access`, `control`,
//! `cross_lane` and `matrix`. `driver` runs them, and `tier` replaces those that are hot by compiled code.
//!
//! This crate is internal to wavetrap and has no stable interface.

mod access;
mod block;
mod code;
mod control;
mod cross_lane;
mod driver;
mod grid_barrier;
mod lanes;
mod lowering;
mod matrix;
mod named_barrier;
mod routing;
mod simd;
mod small_floats;
mod tier;
mod tracks;

pub use driver::{compilations, engine, warm_up};
