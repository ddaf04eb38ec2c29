//! Processes that have loaded more than one version of HIP.
//!
//! A library for HIP 6 may open one that needs HIP 7. Each then calls its own, with handles that the other does not
//! know. The stand-ins serve the HIP that was loaded first, and hand the calls that are meant for another straight to it.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use crate::process::{
    HIP_LIBRARY, count_of_loads, file_at, first_library, libraries_named, next_symbol, symbol_through,
};
use crate::runtime::stacks::{self, Answers};

/// Any function of HIP that has no stand-in.
const LANDMARK: &str = "hipStreamCreate";

/// Defines functions of HIP, whose bodies serve the first version.
macro_rules! stand_ins {
    ($($name:ident($($parameter:ident: $type:ty),*) = $body:expr;)+) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($parameter: $type),*) -> $crate::hip::real::HipStatus {
            use $crate::hip::{real::HipStatus, versions::function_of_other_hip};
            if let Some(address) = function_of_other_hip(stringify!($name)) {
                // SAFETY: each version of HIP gives the function this type.
                let function = unsafe { std::mem::transmute::<usize, extern "C" fn($($type),*) -> HipStatus>(address) };
                return function($($parameter),*);
            }
            // With a tail call, this function's name would be missing from the call stack of an allocation.
            std::hint::black_box($body)
        }
    )+};
}
pub(super) use stand_ins;

/// The address of the function, if the code that has called this library is bound to a later HIP than the first.
pub fn function_of_other_hip(name: &str) -> Option<usize> {
    static USES_OTHER_HIP: Answers = Answers::new();
    let caller = has_several_hips().then(stacks::caller)??;
    let other_hip =
        USES_OTHER_HIP.get_or(caller, || other_hip_of(caller).is_some()).then(|| other_hip_of(caller))??;
    symbol_through(&other_hip, name)
}

/// Saves each launch a walk of the stack. The libraries are searched again only once the loader has added one.
fn has_several_hips() -> bool {
    static SEARCHED_AT: AtomicU64 = AtomicU64::new(0);
    static HAS_SEVERAL: AtomicBool = AtomicBool::new(false);
    let loads = count_of_loads();
    if SEARCHED_AT.load(SeqCst) != loads {
        HAS_SEVERAL.fetch_or(libraries_named(HIP_LIBRARY).count() > 1, SeqCst);
        SEARCHED_AT.store(loads, SeqCst);
    }
    HAS_SEVERAL.load(SeqCst)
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
