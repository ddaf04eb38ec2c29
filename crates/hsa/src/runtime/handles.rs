//! Objects that the program knows by number. No number is used twice, so a stale or made-up one is always noticed.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::locks::lock;

/// Far from the small numbers and the addresses that a program might pass by mistake.
static NEXT: AtomicU64 = AtomicU64::new(0x4853_4100_0000_0000);

pub struct Handles<T>(Mutex<BTreeMap<u64, Arc<T>>>);

impl<T> Default for Handles<T> {
    fn default() -> Self {
        Handles(Mutex::default())
    }
}

impl<T> Handles<T> {
    pub fn add(&self, object: T) -> u64 {
        let handle = NEXT.fetch_add(1, Relaxed);
        self.insert(handle, Arc::new(object));
        handle
    }

    /// For an object whose handle is its address.
    pub fn insert(&self, handle: u64, object: Arc<T>) {
        lock(&self.0).insert(handle, object);
    }

    pub fn get(&self, handle: u64) -> Option<Arc<T>> {
        lock(&self.0).get(&handle).cloned()
    }

    pub fn remove(&self, handle: u64) -> Option<Arc<T>> {
        lock(&self.0).remove(&handle)
    }

    pub fn all(&self) -> Vec<(u64, Arc<T>)> {
        lock(&self.0).iter().map(|(&handle, object)| (handle, object.clone())).collect()
    }
}
