//! What a program has said about pages of unified memory. Nothing migrates here, so it is only kept for its queries.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use rangemap::RangeMap;
use wavetrap_machine::Memory;

use super::Runtime;
use crate::host_heap;
use crate::locks::lock;
use crate::topology::PAGE;

/// A value for each key and page.
pub struct Advice<Key>(Mutex<BTreeMap<Key, RangeMap<u64, i64>>>);

/// What some pages have for one key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Said {
    Nothing,
    Same(i64),
    Mixed,
}

impl Said {
    pub fn or(self, otherwise: i64) -> i64 {
        if let Said::Same(value) = self { value } else { otherwise }
    }
}

fn pages(address: u64, size: u64) -> Range<u64> {
    address / PAGE..address.saturating_add(size.max(1) - 1) / PAGE + 1
}

impl<Key: Ord> Advice<Key> {
    pub const fn new() -> Advice<Key> {
        Advice(Mutex::new(BTreeMap::new()))
    }

    pub fn set(&self, address: u64, size: u64, key: Key, value: Option<i64>) {
        let mut all = lock(&self.0);
        let values = all.entry(key).or_default();
        match value {
            Some(value) => values.insert(pages(address, size), value),
            None => values.remove(pages(address, size)),
        }
    }

    pub fn clear(&self, address: u64, size: u64) {
        lock(&self.0).values_mut().for_each(|values| values.remove(pages(address, size)));
    }

    pub fn get(&self, address: u64, size: u64, key: Key) -> Said {
        let pages = pages(address, size);
        // Neighbours with one value are one range.
        match lock(&self.0).get(&key).and_then(|values| values.overlapping(&pages).next()) {
            None => Said::Nothing,
            Some((range, &value)) if range.start <= pages.start && pages.end <= range.end => Said::Same(value),
            Some(_) => Said::Mixed,
        }
    }
}

impl Runtime {
    /// Whether both the host and kernels can use all of it.
    pub fn is_unified(&self, address: u64, size: u64) -> bool {
        match self.system.memory.find(address).filter(|allocation| !allocation.is_lent()) {
            Some(allocation) => size > 0 && allocation.is_host_visible() && allocation.contains(address, size),
            None => size > 0 && host_heap::is_open_to(self.chip) && Memory::belongs_to_host(address),
        }
    }
}
