//! What each operation computes, written once for every engine.
//!
//! An operation is a closure over [`value`]s. The interpreter calls it with one lane's numbers. The compiler calls it
//! with nodes, and so records what it does. Rare operations are closures over plain Rust numbers.
//!
//! [`scalar`] and [`vector`] turn an instruction into steps, each of which applies one such closure to [`places`] in a wave's
//! registers. An [`Engine`] decides what becomes of the steps. Modifiers are steps of their own, so a function knows
//! nothing of halves, signs or denormal modes.
//!
//! Every bit of a result is defined, a NaN's too: see [`value::Real`].
//!
//! This crate is internal to wavetrap and has no stable interface.

pub mod atomic;
pub mod buffer;
pub mod engine;
pub mod mode;
pub mod numbers;
pub mod operation;
pub mod places;
pub mod scalar;
pub mod value;
pub mod vector;

pub use engine::Engine;
