//! Accesses to the same bytes with no order between them.
//!
//! Each word keeps [`Stamp`]s of its last accesses, and a new access is compared with them. So a race is found in
//! whichever order its two sides happened to run. The lanes of one wave run in step, and are always ordered.

mod global;
mod intent;
mod lds;
mod order;
mod report;
mod spare;
mod spelling;
mod stamp;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetrap_emulator::{Access, Allocation, At, Dispatch, Flow, Group, Site};
use wavetrap_isa::op::{Action, Atomic, Counter, Op};
use wavetrap_isa::{Generation, Isa};

pub use global::{Storing, copy, last_writer};
pub use order::{Ledger, Stream, Timeline, Turn};
pub use spelling::Spelling;

use crate::Context;
use crate::flight::Flight;
use crate::runs::Runs;
use intent::Intent;
use stamp::{Kind, Stamp, Time};

const MOST_WAVES: usize = 32;

/// What the target's memory model asks of its code.
#[derive(Clone, Copy)]
pub struct Model {
    stores_are_marked: bool,
    /// A release must write L2 back.
    has_split_l2: bool,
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
    spare_reads: spare::SpareReads,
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
        self.spare_reads.clear();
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
        // With a store that has long landed, its next flag gets a time of its own.
        wave.stores.get_or_insert((0, wave.time));
        (wave.has_dirty_lines, self.dirty_phase) = (false, self.dirty_phase.max(wave.time.phase() + 1));
    }
}

#[derive(Clone, Copy, Default)]
struct SiteState {
    pc: u64,
    number: Option<usize>,
    /// The wave and the address of its last run, and whether one wave has ever changed its address.
    last: (u32, u64),
    moves: bool,
    /// It has touched more than one word at once.
    is_wide: bool,
    spelling: Option<Spelling>,
    is_in_allocator: Option<bool>,
}

/// Of one worker.
#[derive(Default)]
pub struct Races {
    /// By `Site::id`.
    sites: Vec<SiteState>,
    intents: FxHashMap<u64, (Intent, Option<usize>)>,
    /// By the address of a load.
    outlets: FxHashMap<u64, Option<spare::Outlets>>,
    /// An atomic in global memory whose acquire must wait until it has happened.
    unfinished: Option<global::Unfinished>,
    storing: Option<Arc<Storing>>,
    is_storing: bool,
    /// The instructions with which this access has been found to race.
    reported: Vec<u64>,
    flow: Flow,
}

/// An access that is being checked.
struct Visit<'a> {
    context: &'a Context,
    at: At<'a>,
    access: &'a Access<'a>,
    flight: &'a Flight,
    index: usize,
    stamp: Stamp,
    /// It may read a flag.
    synchronises: bool,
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
        let here = (group.waves[index].number, runs.runs.first().map_or(0, |run| run.start));
        site.moves |= site.last.0 == here.0 && site.last.1 != here.1;
        site.is_wide |= !runs.is_one_word();
        (site.pc, site.last, self.flow) = (at.site.pc, here, Flow::Continue);
        if context.may_be_from_triton && !kind.is_read() {
            self.flow = group.spare_reads.note_write(context, at);
        }
        // Triton pairs no plain load with a swap by itself, so one that meets it is the user's.
        if matches!(access.action, Action::Atomic(Atomic::Swap, _)) && context.is_from_triton(at.site.pc) {
            kind = Kind::Update;
        }
        // HIP reaches `volatile` LDS with flat accesses, whose cache bits are those of atomics.
        if matches!(kind, Kind::MarkedRead | Kind::MarkedWrite)
            && access.allocation.is_none()
            && !matches!(at.site.op, Op::Memory(op) if op.to_lds)
            && *site.spelling.get_or_insert_with(|| Spelling::of(context, at.site.pc, access.action)) == Spelling::Plain
        {
            kind = if kind.is_read() { Kind::Read } else { Kind::Write };
        }
        self.reported.clear();
        group.catch_up(index);
        let synchronises = kind == Kind::MarkedRead || kind.is_atomic();
        let mut visit = Visit { context, at, access, flight, index, stamp: Stamp::new(0, 0, 0, kind), synchronises };
        if kind == Kind::Write && !runs.is_disjoint {
            self.compare_lanes(&visit);
        }
        match access.allocation {
            None => self.lds_access(&mut visit, group, runs),
            Some(allocation) => self.global_access(&mut visit, group, runs, allocation),
        }
        self.flow
    }

    /// What an access was in the source, as far as can be told. `is_near`: the other side is in its work-group.
    fn true_kind(&mut self, context: &Context, pc: Option<u64>, kind: Kind, is_near: bool) -> Kind {
        let Some(pc) = pc.filter(|_| matches!(kind, Kind::Read | Kind::Write | Kind::Update)) else { return kind };
        let (intent, site) = self.intents.entry(pc).or_insert_with(|| (Intent::of(context, pc), None));
        // A poll for another work-group's flag would bypass a cache.
        if matches!(intent, Intent::MayPoll { .. }) && kind == Kind::Read && !is_near {
            return kind;
        }
        if matches!(intent, Intent::MayPoll { .. }) && site.is_none() {
            *site = self.sites.iter().position(|site| site.pc == pc);
        }
        let may_be_wide = *intent == Intent::MayPoll { uses_stack: true };
        let walks = site.map(|site| self.sites[site]).is_some_and(|site| site.moves || site.is_wide && !may_be_wide);
        match kind {
            _ if *intent == Intent::Plain || walks => kind,
            Kind::Read => Kind::MarkedRead,
            Kind::Write => Kind::MarkedWrite,
            _ => Kind::Exchange,
        }
    }
}

fn is_checked(allocation: &Allocation) -> bool {
    use wavetrap_emulator::AllocationKind::{Runtime, Scratch};
    !matches!(allocation.purpose.kind, Runtime | Scratch) && allocation.purpose.read_only_bytes < allocation.size
}
