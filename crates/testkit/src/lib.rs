//! What the tests of every crate share: compiling kernels with clang-22, running outside tools, and finding samples.
//!
//! Everything here panics on failure, with the tool's own message.
//!
//! This crate is internal to wavetrap and has no stable interface.

mod build;
pub mod kpack;
mod package;
mod paths;
mod skips;
mod tools;

pub use build::{Build, TARGETS};
/// For test targets whose tests are known only when they run.
pub use libtest_mimic as harness;
pub use package::{python_package, python_with_torch};
pub use paths::repository;
pub use skips::{shared, skip};
pub use tools::{output_of, page_after_scripts, python, suite};
