//! Polls whose cache bits are not those of an atomic.
//!
//! A load is announced before it happens, and another worker may raise the flag in between. The load then gets the new
//! value and has met no stamp. So a poll must look again afterwards, and must be known for one without a pair to judge.
//! To see another worker's store at all, it either bypasses the cache or is followed by an invalidation.

use wavetrap_isa::op::Op;
use wavetrap_machine::{At, Site};

use super::stamp::Kind;
use super::{Inspector, Races, Worker};
use crate::flag_classes::Flags;
use crate::runs::Run;

impl Inspector {
    /// For a plain read.
    #[inline(always)]
    pub(super) fn is_known_poll(&mut self, check: &Races, site: &Site) -> bool {
        let bypasses_cache = || matches!(site.op, Op::Memory(op) if op.may_poll(&site.instruction));
        self.sites[site.id].polls.unwrap_or_else(|| bypasses_cache() && self.polls(check, site.id))
    }

    #[inline(never)]
    fn polls(&mut self, check: &Races, site: usize) -> bool {
        let polls = self.sites[site].polls.unwrap_or_else(|| {
            let meant = self.meant(check, Some(self.sites[site].pc), Kind::Read, false);
            meant.kind == Kind::MarkedRead && meant.rule.is_none()
        });
        *self.sites[site].polls.insert(polls)
    }
}

impl Worker {
    /// The wave invalidates its caches.
    #[inline(never)]
    pub(super) fn acquire_after_plain_poll(&mut self, check: &Races, at: At) {
        let wave = &mut self.groups[at.group.slot].waves[at.wave.id.index as usize];
        let Some(read) = wave.last_plain_read.take().filter(|read| self.inspector.polls(check, read.site)) else {
            return;
        };
        let Some(memory) = check.context.findings.locator.memory.find(read.address) else { return };
        self.groups[at.group.slot].catch_up(at.wave.id.index as usize);
        self.inspector.begin_acquire(at, &[Run { start: read.address, end: read.address + 1 }], &memory, Flags::NONE);
        self.finish_instruction(check);
    }
}
