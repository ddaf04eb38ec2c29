//! Whether this thread is in one of HIP's calls that only queue work.
//!
//! The program has asked for no wait there, so what HIP finds out about earlier work must order nothing.

use std::cell::Cell;

use super::stacks;

thread_local! {
    static IS_DECLARED: Cell<bool> = const { Cell::new(false) };
}

/// Makes calls of HIP that count as queueing, whichever function the program has called.
pub fn during<T>(calls: impl FnOnce() -> T) -> T {
    let before = IS_DECLARED.replace(true);
    let result = calls();
    IS_DECLARED.set(before);
    result
}

pub fn is_under_way() -> bool {
    static KNOWN: stacks::Answers = stacks::Answers::new();
    IS_DECLARED.get() || stacks::is_in_call(&KNOWN, only_queues)
}

fn only_queues(function: &str) -> bool {
    const OTHERS: [&str; 3] = ["hipStreamWaitEvent", "hipEventRecord", "hipStreamAddCallback"];
    let is_launch = function.contains("Launch") && !function.contains("Cooperative");
    let is_other = OTHERS.iter().any(|start| function.starts_with(start));
    function.starts_with("hip") && (is_launch || function.contains("Async") || is_other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_that_may_wait_do_not_count() {
        for function in ["hipLaunchKernel", "hipMemsetAsync", "hipStreamWaitEvent_spt", "hipEventRecordWithFlags"] {
            assert!(only_queues(function), "{function}");
        }
        for function in ["hipMemcpy", "hipEventQuery", "hipLaunchCooperativeKernel", "myLaunchAsync"] {
            assert!(!only_queues(function), "{function}");
        }
    }

    #[test]
    fn a_declaration_ends_with_the_outermost_one() {
        during(|| {
            during(|| ());
            assert!(is_under_way());
        });
        assert!(!is_under_way());
    }
}
