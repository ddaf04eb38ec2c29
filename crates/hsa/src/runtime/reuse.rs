//! Whether HIP waits only in order to use something of its own again.
//!
//! A stream has a ring of signals, and rings of room for kernel arguments and for staged copies. When one comes round,
//! HIP waits for the old work that had the place, in HIP 5.2 after only 32 copies. The program has not asked for that
//! wait, so it must order nothing. These functions of HIP have no names, but they alone set a signal up again, which
//! they do with a silent store.
//!
//! HIP 5 has one more ring, for the patterns of fills, and waits for the whole stream when that comes round.

use std::collections::BTreeSet;
use std::sync::Mutex;

use super::{queueing, stacks};
use crate::locks::lock;

/// The start of each such function.
static REUSERS: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

/// For each silent store to a signal.
pub fn note_caller() {
    let caller = stacks::innermost_function_of_hip();
    lock(&REUSERS).extend(caller);
}

pub fn is_under_way() -> bool {
    if lock(&REUSERS).is_empty() {
        return false;
    }
    let is_reuser = |function: &u64| lock(&REUSERS).contains(function);
    queueing::is_under_way() && (stacks::functions().iter().any(is_reuser) || is_in_memset())
}

fn is_in_memset() -> bool {
    static KNOWN: stacks::Answers = stacks::Answers::new();
    stacks::is_in_call(&KNOWN, |function| function.starts_with("hipMemset"))
}
