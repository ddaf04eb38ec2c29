//! Stands in for a kernel's own `malloc` and `free`.
//!
//! The device libraries pack their blocks and use them again at once, which hides overruns, stale pointers and unwritten
//! reads. So their functions (`entries`) are not run. Each lane gets a block that has free space on both sides and
//! addresses that no other block has had (`blocks`). A block is a piece, which the checks then treat like any other.

mod blocks;
mod entries;
mod frees;
mod leaks;
mod newlib;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetrap_machine::{Allocation, At, Flow, Group, Instructions, Interest, Observer, Site, Wave, WaveId, lanes_of};
use wavetrap_model::Location;

use blocks::Heap;
use entries::{Answer, Convention, Entries, Service};

use crate::context::Context;
use crate::monitor::Monitored;
use crate::pieces::{Call, Event, Pieces};

/// Before a dispatch's checks are made.
pub fn prepare(context: &Context) {
    if Entries::of(context).is_some() {
        Pieces::expect(&context.ledger);
        Heap::of(context).release_spent(context);
    }
}

/// Of one worker.
pub struct StandIn {
    shared: Arc<Monitored>,
    entries: Arc<Entries>,
    /// By the PC and the return addresses.
    calls: FxHashMap<(u64, Vec<u64>), Arc<Call>>,
    /// The blocks of a repeatable run, by the time, the wave and the sizes. A replay must get the same.
    answers: FxHashMap<(u64, WaveId, Vec<u64>), Vec<u64>>,
}

impl StandIn {
    /// `None` if the dispatch's code has no heap that is known.
    pub fn new(shared: &Arc<Monitored>) -> Option<StandIn> {
        let entries = Entries::of(&shared.context)?;
        Some(StandIn { shared: shared.clone(), entries, calls: FxHashMap::default(), answers: FxHashMap::default() })
    }

    /// The place of the instruction at `pc`, which these calls have led to.
    fn call_at(&mut self, pc: u64, callers: &[u64]) -> Arc<Call> {
        let context = &self.shared.context;
        let look_up = || {
            let kernel = &context.dispatch.kernel;
            let location = context.findings.locator.location(pc, callers, kernel.descriptor().wave_size);
            Arc::new(Call {
                kernel: kernel.info().demangled_name().into(),
                location: Location { library: None, ..location },
            })
        };
        self.calls.entry((pc, callers.to_vec())).or_insert_with(look_up).clone()
    }

    fn latest_call(&mut self, wave: &Wave, site: &Site) -> Arc<Call> {
        match wave.calls.split_last() {
            Some((return_address, callers)) => self.call_at(return_address - CALL_BYTES, callers),
            None => self.call_at(site.pc, &[]),
        }
    }

    fn event(&mut self, wave: &Wave, group: &Group, site: &Site) -> Event {
        Event::Device { call: self.latest_call(wave, site), workgroup: group.id, wave: wave.id.index }
    }

    /// Makes blocks of the allocations that the host has just given to a wave. A print's answer is no address.
    fn adopt(&mut self, at: At, answer: Answer) {
        for lane in lanes_of(at.wave.exec()) {
            let start = answer.value(at.wave, lane);
            let is_fresh = |given: &Arc<Allocation>| given.address == start && !given.pieces.is_set();
            let Some(given) = self.shared.context.findings.locator.memory.find(start).filter(is_fresh) else {
                continue;
            };
            let call = self.call_at(answer.pc, &at.wave.calls);
            let made = Event::Device { call, workgroup: at.group.id, wave: at.wave.id.index };
            Heap::of(&self.shared.context).adopt(&self.shared.context, given, made);
        }
    }

    fn is_replay(&self) -> bool {
        self.shared.is_muted.load(std::sync::atomic::Ordering::Relaxed)
    }

    /// A block for each size. It is null for a size of 0, or if there is no room.
    fn allocate(&mut self, wave: &Wave, group: &Group, site: &Site, sizes: Vec<u64>, time: Option<u64>) -> Vec<u64> {
        let event = self.event(wave, group, site);
        let context = &self.shared.context;
        let allocate = |sizes: &[u64]| Heap::of(context).allocate(context, sizes, &event);
        match time {
            Some(time) => self.answers.entry((time, wave.id, sizes)).or_insert_with_key(|key| allocate(&key.2)).clone(),
            None => allocate(&sizes),
        }
    }
}

/// The size of the instruction with which both compilers call.
const CALL_BYTES: u64 = 4;

impl Observer for StandIn {
    fn interest(&self) -> Interest {
        Interest { instructions: Instructions::StandsInAt(self.entries.places()), ..Interest::default() }
    }

    /// Blocks are freed here, since this comes only once for a call, and may hold the wave.
    fn instruction(&mut self, at: At) -> Flow {
        if let Some(answer) = self.entries.answer_before(at.site.pc) {
            self.adopt(at, answer);
        }
        if self.is_replay() || self.entries.at(at.site.pc).is_none_or(|entry| entry.service != Service::Free) {
            return Flow::Continue;
        }
        let event = self.event(at.wave, at.group, at.site);
        let convention = self.entries.convention;
        let free = |lane: usize| self.free(at, lane, convention.argument(at.wave, 0, lane), &event);
        convention.callers(at.wave).map(free).fold(Flow::Continue, Flow::max)
    }

    fn stand_in(&mut self, wave: &mut Wave, group: &Group, site: &Site, time: Option<u64>) -> Option<u64> {
        let entry = self.entries.at(site.pc)?;
        let convention = self.entries.convention;
        let results = match convention {
            Convention::Gcc => vec![self.serve_gcc(wave, group, site, entry.service, time)?],
            Convention::Llvm if entry.service == Service::Free => Vec::new(),
            Convention::Llvm => {
                let sizes = convention.callers(wave).map(|lane| convention.argument(wave, 0, lane)).collect();
                self.allocate(wave, group, site, sizes, time)
            }
        };
        for (lane, result) in convention.callers(wave).zip(results) {
            convention.set_result(wave, lane, result);
        }
        // A replay may yet go back to where the blocks were live, so then this waits for the next dispatch.
        if time.is_none() {
            Heap::of(&self.shared.context).release_spent(&self.shared.context);
        }
        Some(entry.exit)
    }
}
