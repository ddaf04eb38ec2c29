//! Arithmetic on Rust's own numbers, for rare operations and matrix products.

pub mod aligned;
pub mod formats;
pub mod plain;
