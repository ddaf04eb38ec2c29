//! The two halves of a hand-over through global memory, as a wave's accesses carry them out.
//!
//! An atomic enters its release when it runs. A store looks like any other, so it becomes a release only when an atomic
//! reads it, and its stamp then says when it was made.

use std::sync::Arc;

use wavetrap_code::Compiler;
use wavetrap_isa::op::{Control, Counter, Op};
use wavetrap_machine::{Allocation, At};

use super::cells::{last_writes, mark_as_flag};
use super::group::GroupState;
use super::handover::Offer;
use super::stamp::{Kind, Stamp, WHOLE_WORD};
use super::{Inspector, Races, Visit, intent};
use crate::flag_classes::Flags;
use crate::policy::Rule;
use crate::runs::{Run, Runs, words_of};
use crate::shadow::Shadow;

/// An access that may read a flag, between its announcement and its effect. Another worker may raise the flag meanwhile.
pub struct Unfinished {
    group_slot: usize,
    index: usize,
    memory: Arc<Allocation>,
    runs: Vec<Run>,
    /// Those that were raised before it.
    flags: Flags,
    /// What it orders in LDS is known exactly.
    is_named_barrier: bool,
}

impl Inspector {
    /// Any store or atomic may be a flag, which hands over what the wave has done so far.
    #[inline]
    pub(super) fn before_write(&mut self, visit: &Visit, group: &mut GroupState, runs: &Runs, memory: &Allocation) {
        let Visit { check, flight, index, .. } = *visit;
        let kind = visit.stamp.kind();
        let looks_like_flag = kind.is_atomic() || runs.is_one_word();
        if looks_like_flag && group.waves[index].clock.is_short_of_ticks() {
            group.waves[index].start_segment(check);
        }
        let frees_block = kind.is_atomic() && group.waves[index].has_open_stores() && self.frees_block(visit);
        group.settle_stores(&check.model, index, flight, frees_block);
        if looks_like_flag {
            if let Some(peers) = check.peers.as_ref().filter(|_| kind.is_atomic()) {
                self.atomic_among_peers(visit, peers, &group.waves[index], memory, runs);
            }
            release(visit, group, runs, memory);
        }
        let wave = &mut group.waves[index];
        if !wave.seen.is_empty() {
            wave.pass_on(check, Flags::in_runs(memory, &runs.runs));
        }
        if kind == Kind::Write {
            wave.open_store(flight.newest(check.model.store_counter));
            wave.has_dirty_lines |= check.model.has_split_l2 && !memory.is_host_visible();
        }
        if kind.is_store() {
            wave.buffers_written.add(memory);
            self.own_store.open(&check.storers);
        }
        wave.lds_before_flag = group.lds.ticket(flight.newest(Counter::Lds));
    }

    /// `free` hands a block on to its next owner, although on RDNA it does not wait for the stores to it.
    fn frees_block(&mut self, visit: &Visit) -> bool {
        let ask = || intent::is_in_allocator(visit.context, visit.at.site.pc);
        let is_in_allocator = *self.sites[visit.at.site.id].is_in_allocator.get_or_insert_with(ask);
        if is_in_allocator {
            visit.context.excuse(Rule::DeviceHeap);
        }
        is_in_allocator
    }

    /// Enters the releases of the writes whose value the wave `reader` may get here. Gives the flags that it acquires.
    pub(super) fn read_flags(&mut self, check: &Races, reader: u32, memory: &Allocation, runs: &[Run]) -> Flags {
        let Some(shadow) = Shadow::of(memory) else { return Flags::NONE };
        let flags = Flags::in_runs(memory, runs);
        let writes = words_of(runs).flat_map(|address| last_writes(shadow, address));
        let mut acquires = false;
        let mut previous = Stamp(0);
        for write in writes.filter(|write| write.segment() >= check.running.standpoint.floor) {
            let Some(event) = self.makers.event(check, write) else { continue };
            if event.wave == reader {
                // Its own atomic has built on those of others, and its own byte may have displaced theirs.
                acquires |= write.kind().is_atomic() || write.bytes() != WHOLE_WORD;
                continue;
            }
            acquires = true;
            let is_repeated = std::mem::replace(&mut previous, write) == write;
            let shares_cache = check.are_neighbours(event.wave, reader) && !check.model.barrier_needs_stores;
            // An atomic has entered its release itself, but not as one that covers stores in flight.
            if is_repeated || write.kind().is_atomic() && !shares_cache {
                continue;
            }
            let is_local = shares_cache || event.is_blurred || check.context.compiler == Compiler::Gcc;
            if let Some(maker) = self.makers.of(check, write) {
                check.tasks.release(&maker.task, event.wave, Offer::at(event.time, is_local), flags);
            }
        }
        if acquires { flags } else { Flags::NONE }
    }

    pub(super) fn begin_acquire(&mut self, at: At, runs: &[Run], memory: &Arc<Allocation>, flags: Flags) {
        // One instruction can make several accesses.
        let flags = self.unfinished.take().map_or(flags, |earlier| earlier.flags.with(flags));
        let group_slot = at.group.slot;
        let index = at.wave.id.index as usize;
        let is_named_barrier = matches!(at.site.op, Op::Control(Control::NamedBarrier(_)));
        self.unfinished = Some(Unfinished {
            group_slot,
            index,
            memory: memory.clone(),
            runs: runs.to_vec(),
            flags,
            is_named_barrier,
        });
    }

    #[inline(never)]
    pub(super) fn finish_acquire(&mut self, check: &Races, groups: &mut [GroupState]) {
        let Some(Unfinished { group_slot, index, memory, runs, flags, is_named_barrier }) = self.unfinished.take()
        else {
            return;
        };
        let group = &mut groups[group_slot];
        let wave = &mut group.waves[index];
        let flags = flags.with(self.read_flags(check, wave.id(), &memory, &runs));
        let Some(shadow) = Shadow::of(&memory).filter(|_| flags != Flags::NONE) else { return };
        for word in words_of(&runs) {
            mark_as_flag(shadow, word, wave.clock.number, check.running.standpoint.floor);
        }
        check.tasks.flags.acquire(flags, &mut wave.seen);
        if let Some(peers) = &check.peers {
            self.hear_peers(check, peers, shadow, &runs, &wave.seen);
        }
        if !is_named_barrier {
            group.acquire_lds_through_global(index);
        }
    }
}

/// Enters the release of a write that looks like a flag, unless its stamp will be enough to enter it later.
fn release(visit: &Visit, group: &mut GroupState, runs: &Runs, memory: &Allocation) {
    let Visit { check, access, index, .. } = *visit;
    let kind = visit.stamp.kind();
    if kind == Kind::Write && check.model.stores_are_marked {
        return;
    }
    let dirty_phase = if check.model.has_split_l2 { group.dirty_phase } else { u32::MAX };
    let wave = &mut group.waves[index];
    if runs.is_one_word() {
        wave.raised_flag = Some(wave.clock.now());
    }
    let offer = Offer { dirty_phase, ..wave.offer(check, index) };
    // Flags that share a word displace each other's stamps, so a reader might not find this one's.
    if kind.is_atomic() || access.bytes < 4 {
        wave.release(check, offer, Flags::in_runs(memory, &runs.runs));
    } else if offer.leaves_stores_behind() {
        // The stamp cannot show that. The entry gets its flags when the store is read.
        wave.release(check, offer, Flags::NONE);
    }
}
