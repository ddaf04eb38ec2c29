//! A limit on how long something is put off, for a program that depends on it in a way that cannot be seen.

use std::time::{Duration, Instant};

/// It halves whenever it runs out, so that such a program loses little time in all.
pub struct Patience {
    limit: Duration,
    least: Duration,
}

impl Patience {
    pub const fn new(first: Duration, least: Duration) -> Patience {
        Patience { limit: first, least }
    }

    pub fn deadline(&self, since: Instant) -> Instant {
        since + self.limit
    }

    pub fn has_run_out(&mut self, since: Instant, now: Instant) -> bool {
        let has_run_out = now >= self.deadline(since);
        if has_run_out {
            self.limit = (self.limit / 2).max(self.least);
        }
        has_run_out
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_halves_only_when_it_runs_out_and_keeps_its_least() {
        let start = Instant::now();
        let after = |milliseconds| start + Duration::from_millis(milliseconds);
        let mut patience = Patience::new(Duration::from_millis(100), Duration::from_millis(40));
        assert!(!patience.has_run_out(start, after(99)));
        assert!(patience.has_run_out(start, after(100)));
        assert_eq!(patience.deadline(start), after(50));
        assert!(patience.has_run_out(start, after(50)));
        assert_eq!(patience.deadline(start), after(40));
    }
}
