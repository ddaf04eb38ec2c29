//! Makes managed and pinned memory start unwritten.

use wavetrap_machine::{Allocation, AllocationKind};
use wavetrap_system::{Check, unwritten};

use super::Runtime;

impl Runtime {
    /// For memory that the program is about to get.
    pub fn start_unwritten(&self, address: u64) {
        let is_fresh = |allocation: &Allocation| {
            allocation.address == address
                && allocation.purpose.kind == AllocationKind::HostVisible
                && !allocation.is_lent()
        };
        let allocation = self.system.memory.find(address).filter(|allocation| is_fresh(allocation));
        let Some(allocation) = allocation.filter(|_| self.system.options.checks.has(Check::Uninit)) else { return };
        // SAFETY: the pages are our own, and the program does not know their address yet.
        unsafe { allocation.with_bytes(|bytes| unwritten::fill_pages(bytes)) };
        allocation.note_filler();
    }
}
