//! Processes that have loaded more than one version of HIP.
//!
//! A library for HIP 6 may open one that needs HIP 7. Each then calls its own, with handles that the other does not
//! know. The stand-ins serve the HIP that was loaded first, and hand the calls that are meant for another straight to it.

use std::path::{Path, PathBuf};

use crate::process::{HIP_LIBRARY, file_at, first_library, next_symbol, symbol_through};
use crate::runtime::stacks::{self, Answers};

/// Any function of HIP that has no stand-in.
const LANDMARK: &str = "hipStreamCreate";

/// The address of the function, if the code that has called this library is bound to a later HIP than the first.
pub fn function_of_other_hip(name: &str) -> Option<usize> {
    static USES_OTHER_HIP: Answers = Answers::new();
    let caller = stacks::caller()?;
    let other_hip =
        USES_OTHER_HIP.get_or(caller, || other_hip_of(caller).is_some()).then(|| other_hip_of(caller))??;
    symbol_through(&other_hip, name)
}

fn other_hip_of(code: u64) -> Option<PathBuf> {
    let first = first_library(HIP_LIBRARY)?;
    let file_of = |function: usize| file_at(function as u64).map(PathBuf::from);
    // The loader looks in the global libraries before it looks in those that the code's own library needs.
    if next_symbol(LANDMARK).and_then(file_of).is_some_and(|global| global == first) {
        return None;
    }
    let own = symbol_through(Path::new(&file_at(code)?), LANDMARK).and_then(file_of)?;
    (own != first).then_some(own)
}
