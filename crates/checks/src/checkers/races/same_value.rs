//! Whether a store repeats the value of an unordered one. Many work-items may raise one flag.
//!
//! The earlier value is taken from memory. But a worker stamps a store before it carries it out, so another worker's
//! value may not be there yet. Such a pair is judged once the access is stamped and the others have caught up.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Acquire, Ordering::Relaxed, Ordering::Release};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use wavetrap_machine::lanes_of;

use super::Visit;
use super::pair::Earlier;
use crate::runs::{current_byte, lanes_touching, stored_byte};

/// A worker that a debugger has stopped in mid-store never catches up.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

/// What one worker tells the others.
#[derive(Default)]
#[repr(align(128))]
pub struct Storing {
    /// Odd from the stamping of a store until it has reached memory.
    count: AtomicU64,
    /// The addresses and bytes of that store, while it waits for other workers and so cannot be waited for.
    held_back: Mutex<Vec<(u64, u8)>>,
}

/// Of all workers of a dispatch that have stored anything.
pub type Storers = Mutex<Vec<Arc<Storing>>>;

/// A worker's own [`Storing`].
#[derive(Default)]
pub struct OwnStore {
    shared: Option<Arc<Storing>>,
    is_open: bool,
    is_held_back: bool,
    /// Some lanes of the open store, and whether memory had all of their bytes already.
    compared: Option<(u64, bool)>,
}

impl OwnStore {
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    #[inline]
    pub fn open(&mut self, storers: &Storers) {
        let shared = self.shared.get_or_insert_with(|| storers.lock().push_mut(Arc::default()).clone());
        shared.count.store(shared.count.load(Relaxed) | 1, Release);
        self.is_open = true;
        self.compared = None;
    }

    /// Whether a store to global memory leaves all of it as it is, as those of Triton's spare waves do. It meets a
    /// stamp on each word, so this is worked out once.
    pub(super) fn repeats_all(&mut self, visit: &Visit) -> bool {
        let Visit { at, access, .. } = *visit;
        let is_there = |(address, byte)| current_byte(at, access, address) == Some(byte);
        self.compared.take_if(|(lanes, _)| *lanes != access.lanes);
        let compare = || (access.lanes, stored_bytes(visit, access.lanes).all(is_there));
        access.allocation.is_some() && self.compared.get_or_insert_with(compare).1
    }

    /// The store has reached memory.
    #[inline]
    pub fn close(&mut self) {
        let Some(shared) = self.shared.as_ref().filter(|_| self.is_open) else { return };
        shared.count.store(shared.count.load(Relaxed) + 1, Release);
        if std::mem::take(&mut self.is_held_back) {
            shared.held_back.lock().clear();
        }
        self.is_open = false;
    }

    fn others(&self, storers: &Storers) -> Vec<Arc<Storing>> {
        let all = storers.lock();
        all.iter().filter(|other| self.shared.as_ref().is_none_or(|own| !Arc::ptr_eq(own, other))).cloned().collect()
    }

    pub fn is_any_other_open(&self, storers: &Storers) -> bool {
        self.others(storers).iter().any(|other| other.count.load(Acquire) % 2 == 1)
    }

    /// Waits until the other workers' open stores are in memory. Gives the bytes of those that are held back in turn.
    pub(super) fn wait_for_others(&mut self, visit: &Visit) -> Vec<(u64, u8)> {
        if let Some(shared) = &self.shared {
            *shared.held_back.lock() = stored_bytes(visit, visit.access.lanes).collect();
            self.is_held_back = true;
        }
        let start = Instant::now();
        let mut held_back = Vec::new();
        for other in self.others(&visit.check.storers) {
            let count = other.count.load(Acquire);
            while count % 2 == 1 && other.count.load(Acquire) == count && start.elapsed() < LONGEST_WAIT {
                let theirs = other.held_back.lock().clone();
                if !theirs.is_empty() {
                    held_back.extend(theirs);
                    break;
                }
                std::thread::yield_now();
            }
        }
        held_back
    }
}

fn stored_bytes(visit: &Visit, lanes: u64) -> impl Iterator<Item = (u64, u8)> {
    let Visit { at, access, .. } = *visit;
    let bytes = lanes_of(lanes).flat_map(move |lane| (0..usize::from(access.bytes)).map(move |byte| (lane, byte)));
    bytes.filter_map(move |(lane, byte)| {
        Some((access.address(lane) + byte as u64, stored_byte(at, access, lane, byte)?))
    })
}

/// Whether the bytes that a store shares with an earlier one are in memory already, or in `held_back`.
pub(super) fn repeats(visit: &Visit, earlier: &Earlier, held_back: &[(u64, u8)]) -> bool {
    let range = earlier.place..earlier.place + earlier.bytes;
    let is_shared =
        |&(address, _): &(u64, u8)| range.contains(&address) && earlier.stamp.bytes() >> (address % 4) & 1 != 0;
    let mut shared = stored_bytes(visit, lanes_touching(visit.access, range.start, range.end)).filter(is_shared);
    shared.all(|(address, byte)| {
        current_byte(visit.at, visit.access, address) == Some(byte) || held_back.contains(&(address, byte))
    })
}
