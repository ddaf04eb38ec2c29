//! Lets threads sleep until words in memory change.
//!
//! Whoever changes such a word, or may have (a kernel writes signals with its own atomics), calls [`wake`]. That looks
//! at the few sleepers and wakes only those whose words differ from what they saw.

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::locks::lock;

const POLL_INTERVAL: Duration = Duration::from_millis(1);

static SLEEPERS: Mutex<Vec<Arc<Sleeper>>> = Mutex::new(Vec::new());

#[derive(Clone, Copy)]
pub struct Word {
    pub cell: &'static AtomicI64,
    /// The program has its address, and may store to it without telling us.
    pub is_polled: bool,
}

impl From<&'static AtomicI64> for Word {
    fn from(cell: &'static AtomicI64) -> Word {
        Word { cell, is_polled: false }
    }
}

struct Sleeper {
    seen: Vec<(Word, i64)>,
    alarm: Condvar,
}

impl Sleeper {
    fn is_outdated(&self) -> bool {
        self.seen.iter().any(|(word, value)| word.cell.load(SeqCst) != *value)
    }
}

pub fn wake() {
    let outdated: Vec<_> = lock(&SLEEPERS).iter().filter(|sleeper| sleeper.is_outdated()).cloned().collect();
    outdated.iter().for_each(|sleeper| sleeper.alarm.notify_one());
}

/// Changes a word that only serves to wake its sleepers.
pub fn ring(bell: &AtomicI64) {
    bell.fetch_add(1, SeqCst);
    wake();
}

/// Gives `check` the values of the words, again after each change, until it has a result or the deadline has passed.
pub fn wait<T>(words: &[Word], deadline: Option<Instant>, mut check: impl FnMut(&[i64]) -> Option<T>) -> Option<T> {
    loop {
        let values: Vec<_> = words.iter().map(|word| word.cell.load(SeqCst)).collect();
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let result = check(&values);
        if result.is_some() || left == Some(Duration::ZERO) {
            return result;
        }
        let pause = left.into_iter().chain(words.iter().any(|word| word.is_polled).then_some(POLL_INTERVAL)).min();
        let sleeper = Arc::new(Sleeper { seen: words.iter().copied().zip(values).collect(), alarm: Condvar::new() });
        let mut all = lock(&SLEEPERS);
        if !sleeper.is_outdated() {
            all.push(sleeper.clone());
            all = match pause {
                Some(pause) => sleeper.alarm.wait_timeout(all, pause).unwrap_or_else(PoisonError::into_inner).0,
                None => sleeper.alarm.wait(all).unwrap_or_else(PoisonError::into_inner),
            };
            all.retain(|other| !Arc::ptr_eq(other, &sleeper));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_change_is_lost_between_a_look_and_the_sleep() {
        const ROUNDS: i64 = 2000;
        static BALL: AtomicI64 = AtomicI64::new(0);
        let play = |first: i64| {
            for turn in (first..ROUNDS).step_by(2) {
                let deadline = Instant::now() + Duration::from_secs(60);
                wait(&[(&BALL).into()], Some(deadline), |values| (values[0] == turn).then_some(()));
                assert!(Instant::now() < deadline);
                ring(&BALL);
            }
        };
        std::thread::scope(|scope| {
            scope.spawn(|| play(1));
            play(0);
        });
        assert_eq!(BALL.load(SeqCst), ROUNDS);
    }

    #[test]
    fn a_polled_word_is_seen_to_change_without_a_wake() {
        static FLAG: AtomicI64 = AtomicI64::new(0);
        let word = Word { cell: &FLAG, is_polled: true };
        let is_set = |values: &[i64]| (values[0] == 1).then_some(());
        assert_eq!(wait(&[word], Some(Instant::now() + POLL_INTERVAL), is_set), None);
        std::thread::spawn(|| {
            std::thread::sleep(20 * POLL_INTERVAL);
            FLAG.store(1, SeqCst);
        });
        assert_eq!(wait(&[word], None, is_set), Some(()));
    }
}
