//! The system's timestamp.

use rustix::time::{ClockId, clock_gettime};

/// In nanoseconds. HIP compares it with its own readings of this clock.
pub fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
