//! Locks for the stamps of global memory. They are held for a few instructions, so they spin.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// One lock stands for this many bytes, and for others far from them.
const LOCKED_BYTES: u64 = 1024;
static LOCKS: [Lock; 1 << 12] = [const { Lock(AtomicBool::new(false)) }; _];

#[repr(align(64))]
struct Lock(AtomicBool);

#[inline(always)]
fn lock_of(address: u64) -> &'static Lock {
    // Neighbours stay neighbours, and a stride that is a power of two still spreads.
    let granule = address / LOCKED_BYTES;
    &LOCKS[(granule + (granule >> 12) * 1021) as usize % LOCKS.len()]
}

#[inline(always)]
pub fn is_locked(address: u64) -> bool {
    lock_of(address).0.load(Acquire)
}

/// Holds at most one lock, and keeps it while the next lines need the same.
#[derive(Default)]
pub struct Guard(Option<(u64, &'static Lock)>);

impl Guard {
    #[inline(always)]
    pub fn lock(&mut self, address: u64) {
        let granule = address / LOCKED_BYTES;
        if self.0.is_some_and(|(held, _)| held == granule) {
            return;
        }
        self.unlock();
        let lock = lock_of(address);
        if lock.0.swap(true, Acquire) {
            lock.wait();
        }
        self.0 = Some((granule, lock));
    }

    #[inline(always)]
    fn unlock(&mut self) {
        if let Some((_, lock)) = self.0.take() {
            lock.0.store(false, Release);
        }
    }
}

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        self.unlock();
    }
}

impl Lock {
    #[cold]
    fn wait(&self) {
        /// The holder is done by then, unless it has lost its core.
        const SPINS: u32 = 200;
        let mut tries = 0;
        while self.0.load(Relaxed) || self.0.swap(true, Acquire) {
            tries += u32::from(tries < SPINS);
            if tries < SPINS { std::hint::spin_loop() } else { std::thread::yield_now() }
        }
    }
}
