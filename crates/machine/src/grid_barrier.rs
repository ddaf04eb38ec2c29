//! The memory behind `ds_gws_barrier`, the barriers of clusters, and named barriers.

use std::sync::{Arc, OnceLock};

use crate::memory::{Allocation, Memory, Purpose};

/// Two words for each GWS resource, as a barrier and as a semaphore, and then three for each cluster. In a barrier's own
/// word, the high half says how often it has been released, and the low half who has arrived. Then come words that only
/// stand for named barriers before observers.
pub struct GridBarriers {
    memory: Arc<Memory>,
    clusters: u64,
    words: OnceLock<Option<Arc<Allocation>>>,
}

impl GridBarriers {
    const RESOURCES: u64 = 2 * 64;
    const OF_CLUSTER: u64 = 3;
    /// Work-groups share these in turn.
    const NAMED: u64 = 1 << 14;

    pub fn new(memory: Arc<Memory>, clusters: u64) -> GridBarriers {
        GridBarriers { memory, clusters, words: OnceLock::new() }
    }

    /// These three give the index of a word.
    pub fn of_resource(&self, resource: u64, is_semaphore: bool) -> u64 {
        (2 * resource + u64::from(is_semaphore)) % Self::RESOURCES
    }

    /// The two after it stand for its even and its odd rounds, and have the number of rounds that are over.
    pub fn of_cluster(&self, cluster: u64) -> u64 {
        Self::RESOURCES + Self::OF_CLUSTER * cluster
    }

    pub fn of_named(&self, group: u64, barrier: u8) -> u64 {
        self.of_cluster(self.clusters) + (group.wrapping_mul(16) + u64::from(barrier)) % Self::NAMED
    }

    pub fn words(&self) -> Option<Arc<Allocation>> {
        let purpose = || Purpose { name: Some("grid barrier".into()), is_written: true, ..Purpose::default() };
        self.words
            .get_or_init(|| self.memory.allocate(8 * (self.of_cluster(self.clusters) + Self::NAMED), purpose()).ok())
            .clone()
    }
}

impl Drop for GridBarriers {
    fn drop(&mut self) {
        if let Some(Some(words)) = self.words.get() {
            _ = self.memory.free(words.address);
        }
    }
}
