//! The memory behind `ds_gws_barrier`.

use std::sync::{Arc, OnceLock};

use crate::memory::{Allocation, Memory, Purpose};

/// For each resource: how often it has been released in the high half of a word, and the waves that wait in the low.
pub struct GridBarriers {
    memory: Arc<Memory>,
    words: OnceLock<Option<Arc<Allocation>>>,
}

impl GridBarriers {
    pub const RESOURCES: u64 = 64;

    pub fn new(memory: Arc<Memory>) -> GridBarriers {
        GridBarriers { memory, words: OnceLock::new() }
    }

    pub fn words(&self) -> Option<Arc<Allocation>> {
        let purpose = || Purpose { name: Some("grid barrier".into()), is_written: true, ..Purpose::default() };
        self.words.get_or_init(|| self.memory.allocate(8 * Self::RESOURCES, purpose()).ok()).clone()
    }
}

impl Drop for GridBarriers {
    fn drop(&mut self) {
        if let Some(Some(words)) = self.words.get() {
            _ = self.memory.free(words.address);
        }
    }
}
