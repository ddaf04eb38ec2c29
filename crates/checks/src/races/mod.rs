//! Accesses to the same bytes with no order between them.
//!
//! Each word keeps [`Stamp`]s of its last accesses, and a new access is compared with them. So a race is found in
//! whichever order its two sides happened to run. The lanes of one wave run in step, and are always ordered.

mod global;
mod intent;
mod lds;
mod order;
mod report;
mod spelling;
mod stamp;
mod unchanged;
mod unused;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetrap_code::Compiler;
use wavetrap_emulator::{Access, Allocation, At, Dispatch, Flow, Group, Site};
use wavetrap_isa::op::{Action, Atomic, Counter};
use wavetrap_isa::{Generation, Isa};

pub use global::{Storing, copy, last_writer};
pub use intent::Intent;
pub use order::{Ledger, Stream, Timeline, Turn};
pub use unused::Outlets;

use crate::Context;
use crate::flight::Flight;
use crate::runs::Runs;
use stamp::{Kind, Stamp, Time};

const MOST_WAVES: usize = 32;

/// What the target's memory model asks of its code.
#[derive(Clone, Copy)]
pub struct Model {
    stores_are_marked: bool,
    /// A release must write L2 back.
    pub has_split_l2: bool,
    /// A group's waves may sit on two compute units, so a barrier orders only completed stores.
    barrier_needs_stores: bool,
    store_counter: Counter,
}

impl Model {
    pub fn of(dispatch: &Dispatch) -> Model {
        let (target, descriptor) = (dispatch.kernel.target(), dispatch.kernel.descriptor());
        let (has_split_l2, is_rdna) =
            (matches!(target.isa(), Isa::Gfx942 | Isa::Gfx950), target.generation() >= Generation::Gfx10);
        Model {
            stores_are_marked: has_split_l2 || target.generation() >= Generation::Gfx12,
            has_split_l2,
            barrier_needs_stores: if is_rdna { descriptor.wgp_mode } else { descriptor.splits_groups },
            store_counter: if is_rdna { Counter::VectorStore } else { Counter::VectorLoad },
        }
    }
}

/// What a wave is ordered after.
#[derive(Clone, Copy)]
struct Knowledge {
    /// For each wave, the tickets of its LDS operations and of its loads to LDS.
    lds: [u32; 2 * MOST_WAVES],
    /// The same for what had been issued at the last barrier, complete or not.
    issued: [u32; 2 * MOST_WAVES],
    /// For each wave, since when its global stores were in flight.
    stores_since: [Time; MOST_WAVES],
    /// The horizon of the flags that it has seen.
    seen: u64,
    /// It has invalidated its caches. ROCm's grid barrier does that before it waits, so the time is not asked.
    has_invalidated: bool,
}

impl Default for Knowledge {
    fn default() -> Knowledge {
        let lds = [0; 2 * MOST_WAVES];
        Knowledge { lds, issued: lds, stores_since: [Time::NEVER; MOST_WAVES], seen: 0, has_invalidated: false }
    }
}

impl Knowledge {
    fn join(&mut self, other: &Knowledge, waves: usize) {
        self.lds[..2 * waves].iter_mut().zip(&other.lds).for_each(|(own, &other)| *own = other.max(*own));
        (self.seen, self.has_invalidated) = (self.seen.max(other.seen), self.has_invalidated || other.has_invalidated);
    }
}

#[derive(Default)]
struct WaveState {
    /// Among all dispatches; 0 if the numbers are used up.
    number: u32,
    time: Time,
    /// Barriers that it has passed, and whether it has yet to learn what the last one ordered.
    passed: u32,
    is_behind: bool,
    knows: Knowledge,
    /// The horizon at its last atomic whose result it did not ask for.
    unread: u64,
    /// The ticket of its newest global store, and the time of the oldest that may be in flight.
    stores: Option<(u32, Time)>,
    has_dirty_lines: bool,
    /// Its last two barriers: the one that it has reached last, and the one before.
    barriers: [u64; 2],
    has_touched_global: bool,
    /// The time of its last atomic in LDS, and of its last release.
    offered: Time,
    released: Option<(Time, bool)>,
    /// Its newest LDS ticket when it last wrote to global memory, where that write may be a flag.
    lds_before_flag: u32,
    /// The host may pass order on, unseen.
    talks_to_host: bool,
}

/// Of one work-group.
#[derive(Default)]
pub struct GroupState {
    waves: Vec<WaveState>,
    arriving: Knowledge,
    released: Knowledge,
    lds: lds::Cells,
    pub unused_reads: unused::UnusedReads,
    buffers_read: unchanged::BuffersRead,
    /// No wave has written L2 back in this phase or since.
    dirty_phase: u32,
    pub has_raced: bool,
}

impl GroupState {
    pub fn start(&mut self, context: &Context, group: &Group) {
        let (task, count) = (&context.turn.task, (group.wave_count as usize).min(MOST_WAVES));
        let first = u64::from(task.waves.start) + (group.index.min(u32::MAX.into()) << task.group_shift);
        self.arriving = Knowledge { lds: [self.lds.start(); 2 * MOST_WAVES], ..Knowledge::default() };
        (self.released, self.dirty_phase, self.has_raced) = (self.arriving, 0, false);
        self.unused_reads.clear();
        self.buffers_read = Default::default();
        self.waves.clear();
        self.waves.extend((first..).take(count).map(|number| WaveState {
            number: if number < task.waves.end.into() { number as u32 } else { 0 },
            knows: self.arriving,
            ..WaveState::default()
        }));
    }

    #[inline(always)]
    fn catch_up(&mut self, index: usize) {
        let (count, wave) = (self.waves.len(), &mut self.waves[index]);
        if std::mem::take(&mut wave.is_behind) {
            wave.knows.join(&self.released, count);
            wave.knows.stores_since = self.released.stores_since;
            wave.knows.issued[..2 * count].copy_from_slice(&self.released.issued[..2 * count]);
        }
    }

    pub fn arrive_at(&mut self, model: &Model, index: usize, barrier: u64, flight: &Flight) {
        let barriers = &mut self.waves[index].barriers;
        *barriers = [barrier, barriers[0]];
        self.arrive(model, index, Some(flight));
    }

    /// The wave signals a barrier. With no `flight` it has ended, and all that it did is complete.
    pub fn arrive(&mut self, model: &Model, index: usize, flight: Option<&Flight>) {
        self.catch_up(index);
        let (count, wave) = (self.waves.len(), &mut self.waves[index]);
        let is_in_flight = |&(ticket, _): &(u32, Time)| flight.is_some_and(|f| f.settled(model.store_counter) < ticket);
        wave.stores = wave.stores.filter(is_in_flight);
        (wave.time, wave.has_dirty_lines) = (wave.time.next_phase(), false);
        self.arriving.join(&wave.knows, count);
        self.arriving.stores_since[index] =
            wave.stores.filter(|_| model.barrier_needs_stores).map_or(Time::NEVER, |(_, since)| since);
        for (side, counter) in lds::COUNTERS.into_iter().enumerate() {
            self.arriving.issued[2 * index + side] = flight.map_or(0, |flight| self.lds.ticket(flight.newest(counter)));
            self.lds.highest = self.lds.highest.max(self.arriving.issued[2 * index + side]);
            let own = &mut self.arriving.lds[2 * index + side];
            *own = flight.map_or(u32::MAX, |flight| self.lds.ticket(flight.settled(counter))).max(*own);
        }
    }

    /// The wave waits for the barrier that it has signalled, and runs nothing until that is released.
    pub fn pass(&mut self, index: usize) {
        let wave = &mut self.waves[index];
        (wave.passed, wave.is_behind) = (wave.time.phase(), true);
    }

    pub fn release_barrier(&mut self) {
        self.released = self.arriving;
    }

    pub fn invalidate(&mut self, index: usize, site: &Site) {
        let cache = site.instruction.addressing.cache;
        let reaches_device = match site.instruction.mnemonic {
            "buffer_gl0_inv" => false,
            "buffer_inv" => cache.scc,
            "global_inv" => cache.scope >= 2,
            _ => true,
        };
        self.waves[index].knows.has_invalidated |= reaches_device;
    }

    pub fn write_back(&mut self, index: usize) {
        let wave = &mut self.waves[index];
        // Ticket 0 is always complete. So the wave's time ticks at its next write, which sets that write apart from
        // the stores that were written back here.
        wave.stores.get_or_insert((0, wave.time));
        (wave.has_dirty_lines, self.dirty_phase) = (false, self.dirty_phase.max(wave.time.phase() + 1));
    }
}

#[derive(Clone, Copy, Default)]
struct SiteState {
    pc: u64,
    /// In stamps of global memory: its usual number, and the one for a store that changes nothing.
    numbers: [Option<usize>; 2],
    last: Option<LastRun>,
    /// One wave has run it with two different addresses.
    has_moved: bool,
    is_in_allocator: Option<bool>,
}

/// Of the waves in the slot that first ran a site. One slot is enough to see whether its address moves.
#[derive(Clone, Copy)]
struct LastRun {
    slot: usize,
    wave: u32,
    address: u64,
}

impl SiteState {
    #[inline(always)]
    fn note_run(&mut self, run: LastRun) {
        let last = self.last.get_or_insert(run);
        if last.slot == run.slot {
            self.has_moved |= last.wave == run.wave && last.address != run.address;
            *last = run;
        }
    }
}

/// Of one worker.
#[derive(Default)]
pub struct Races {
    /// By `Site::id`.
    sites: Vec<SiteState>,
    intents: FxHashMap<u64, Intent>,
    /// An atomic in global memory whose acquire must wait until it has happened.
    unfinished: Option<global::Unfinished>,
    storing: Option<Arc<Storing>>,
    is_storing: bool,
    /// The instructions with which this access has been found to race.
    reported: Vec<u64>,
    flow: Flow,
}

/// An access that is being checked.
#[derive(Clone, Copy)]
struct Visit<'a> {
    context: &'a Context,
    at: At<'a>,
    access: &'a Access<'a>,
    flight: &'a Flight,
    index: usize,
    stamp: Stamp,
    /// It may read a flag.
    synchronises: bool,
    /// It is a store to global memory, and the lanes that are being stamped leave that as it was.
    changes_nothing: bool,
}

impl Races {
    #[inline]
    pub fn access(
        &mut self,
        context: &Context,
        group: &mut GroupState,
        flight: &Flight,
        at: At,
        access: &Access,
        runs: &Runs,
    ) -> Flow {
        let (index, mut kind) = (at.wave.id.index as usize, Kind::of(at.site, access.action));
        if self.sites.len() <= at.site.id {
            self.sites.resize(at.site.id + 1, SiteState::default());
        }
        let site = &mut self.sites[at.site.id];
        let address = runs.runs.first().map_or(0, |run| run.start);
        site.note_run(LastRun { slot: at.wave.slot, wave: group.waves[index].number, address });
        site.pc = at.site.pc;
        self.flow = Flow::Continue;
        if !kind.is_read() {
            self.flow = group.unused_reads.note_write(context, at);
        }
        // Triton pairs no plain load with a swap by itself, so one that meets it is the user's.
        if matches!(access.action, Action::Atomic(Atomic::Swap, _)) && context.compiler == Compiler::Triton {
            kind = Kind::Update;
        }
        // HIP reaches `volatile` LDS with flat accesses, whose cache bits are those of atomics and mean nothing there.
        if matches!(kind, Kind::MarkedRead | Kind::MarkedWrite)
            && access.allocation.is_none()
            && context.compiler != Compiler::Gcc
        {
            kind = if kind.is_read() { Kind::Read } else { Kind::Write };
        }
        self.reported.clear();
        group.catch_up(index);
        let synchronises = kind == Kind::MarkedRead || kind.is_atomic();
        let mut visit = Visit {
            context,
            at,
            access,
            flight,
            index,
            stamp: Stamp::new(0, 0, 0, kind),
            synchronises,
            changes_nothing: false,
        };
        if kind == Kind::Write && !runs.is_disjoint {
            self.compare_lanes(&visit);
        }
        match access.allocation {
            None => self.lds_access(&mut visit, group, runs),
            Some(allocation) => self.global_access(&mut visit, group, runs, allocation),
        }
        self.flow
    }
}

fn is_checked(allocation: &Allocation) -> bool {
    use wavetrap_emulator::AllocationKind::{Runtime, Scratch};
    !matches!(allocation.purpose.kind, Runtime | Scratch) && allocation.purpose.read_only_bytes < allocation.size
}
