//! A wait for the host's earlier work that the program has not asked for, and that so orders nothing.

use std::sync::Weak;
use std::time::{Duration, Instant};

use crate::locks::lock;
use crate::runtime::Runtime;

const PAUSE: Duration = Duration::from_micros(100);
/// Work that has not begun after no kernel ran for so long waits for the host, as it does during a stream's callback.
const LONGEST_STANDSTILL: Duration = Duration::from_secs(2);

impl Runtime {
    pub fn let_earlier_work_end(&self) {
        let is_unfinished = |work: &&Weak<_>| work.strong_count() > 0;
        let earlier: Vec<_> = lock(&self.order.submitted).iter().filter(is_unfinished).cloned().collect();
        let mut last_busy = Instant::now();
        // With no timeout on record, a kernel that waits for this thread is reported as a deadlock.
        self.blocked.record(None, || {
            while earlier.iter().any(|work| is_unfinished(&work)) && last_busy.elapsed() < LONGEST_STANDSTILL {
                std::thread::sleep(PAUSE);
                if self.system.is_busy() {
                    last_busy = Instant::now();
                }
            }
            Some(())
        });
    }
}
