//! Finds data races: two accesses to the same bytes, of which at least one writes, with no order between them.
//!
//! # The algorithm
//!
//! It is that of FastTrack (Flanagan and Freund, PLDI 2009). Each word of memory remembers its last few accesses. A new
//! access asks of each of them whether it *happened before*: whether the program's own synchronisation forces it to
//! come first. So a race is found in whichever order its two sides happened to run.
//!
//! FastTrack answers that with a vector clock over all threads. A GPU has too many, so each level has its own order:
//!
//! | Between | Order comes from | Kept in |
//! |---|---|---|
//! | Lanes of a wave | They run in step | |
//! | Waves of a work-group | Barriers, which count only what has completed | `group`, `further_barriers` |
//! | Work-groups | Releases and acquires on flags | `handover` |
//! | Dispatches and copies | Streams and signals | `tasks`, and the crate's `timeline` |
//! | GPUs | All of these, with system scope | `peers` |
//!
//! # Terms
//!
//! - A *task* is a dispatch, a copy or a fill.
//! - A *stamp* is the record of one access in 64 bits: who made it, when, with which instruction, and of what kind.
//! - A *cell* is a place for one stamp. Each word has a few, and so has each 64-byte *line* of global memory.
//! - A wave's *phase* is the number of barriers that it has reached. Its *time* is the phase and a *tick* within it.
//! - A *segment* is a part of a wave's life that is short enough for a stamp to hold its times. Every segment of every
//!   task has a *number*, and numbers only grow. A task's *floor* is the lowest number that may be unordered with it,
//!   so one comparison settles most stamps.
//! - A *ticket* is the position of a memory operation among those that a wave's counter has counted. In LDS it
//!   stands for the time, since what a barrier orders depends on the tickets that had been waited for.
//! - A *flag* is a word that one wave writes and another reads with an atomic. The write is a *release* of what the
//!   writer has done so far, and the read is an *acquire*. Together they are a *hand-over*.
//! - An access is *marked* if its cache bits show that it was atomic or volatile in the source.
//!
//! # The way of an access
//!
//! 1. It meets the stamps on its bytes, and leaves its own: `lds` does that for LDS, and `global` for the rest.
//!    Where it is clear that it would meet nothing, leaving them is put off (`lds_deferred`, `read_logs`, `region_reads`).
//! 2. A stamp that happened before it, or that cannot conflict with it, is settled there (`lds`, `ordering`,
//!    `volatile`).
//! 3. Any other makes a *pair*, which goes to `judge`. That asks whether the two were meant to meet (`intent`), or
//!    cannot change a result (`same_value`, `unchanged`, `unused`).
//! 4. What is left is a race, and `report` words it.
//!
//! A word has no room for all of its accesses, and flags are told apart only roughly. Both can hide a race, and neither
//! can make one up.

mod cells;
mod flags;
mod further_barriers;
mod further_reads;
mod global;
mod group;
mod handover;
pub mod host_traffic;
mod intent;
mod judge;
mod lds;
mod lds_cells;
mod lds_deferred;
mod lds_footprints;
mod lds_plans;
mod lds_trial;
mod line_locks;
mod makers;
mod model;
mod ordering;
mod pair;
mod peers;
mod plain_polls;
mod read_logs;
mod region_reads;
mod report;
mod same_value;
mod spelling;
mod stamp;
mod tasks;
mod time;
mod transfers;
mod trial;
mod unchanged;
mod unused;
mod volatile;
mod write_backs;

use std::cell::Cell;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;
use wavetrap_analysis::Gate;
use wavetrap_code::Compiler;
use wavetrap_isa::op::{Action, Atomic, Control};
use wavetrap_machine::{
    Access, AddressSpace, Allocation, AllocationKind, At, Flow, Group, Interest, Offer, Stretch, Wave,
};

use group::GroupState;
use model::Model;
use stamp::{Kind, Stamp};
use tasks::RunningTask;
pub use tasks::Tasks;
pub use transfers::copy;
use trial::PlannedLoads;

use super::waits::Waits;
use crate::checker::{Checker, Common, State, everything_if};
use crate::context::Context;
use crate::flight::Flight;
use crate::meetings::is_arrival;
use crate::runs::{LazyRuns, Run, Runs, copy_counter, loads_to_lds};
use crate::shadow::Shadow;
use crate::timeline::Stream;

/// The strict form: also races that cannot have changed a result in this run.
pub const HARMLESS_RACES: &str = "harmless-races";

/// In a work-group.
const MOST_WAVES: usize = 32;

const OUT_OF_NUMBERS: &str = "the race check ran out of numbers for waves that nothing had waited for";

pub struct Races {
    context: Arc<Context>,
    is_on: bool,
    is_strict: bool,
    /// A load to LDS has no register, so the `waits` check relies on the stamps of LDS to follow it.
    serves_waits: bool,
    tasks: Arc<Tasks>,
    running: RunningTask,
    /// What its logs of reads keep of that.
    remains: OnceLock<Arc<RunningTask>>,
    model: Model,
    storers: same_value::Storers,
    peers: Option<peers::Peers>,
}

#[derive(Default)]
pub struct Worker {
    /// By slot. They are kept here because an atomic is finished at the next event, which may be another group's.
    groups: Vec<GroupState>,
    inspector: Inspector,
    has_loads_to_lds: bool,
}

/// The part of a worker's state that belongs to no work-group.
#[derive(Default)]
struct Inspector {
    /// By `Site::id`.
    sites: Vec<SiteState>,
    /// The addresses of the instructions that stamps of LDS name.
    lds_sites: Vec<u64>,
    intents: FxHashMap<u64, intent::Intent>,
    volatiles: FxHashMap<u64, Option<volatile::Volatile>>,
    makers: makers::Makers,
    logs: global::OwnLogs,
    regions: region_reads::RegionMemory,
    own_store: same_value::OwnStore,
    unfinished: Option<flags::Unfinished>,
    /// The buffer on which its atomics have last vouched for other tasks, and how often it had heard of more by then.
    last_vouching: Option<(u64, u64)>,
    /// For the current access: the pairs of stores whose values cannot be compared yet, the instructions with which it
    /// has been found to race, and what its findings ask of the wave.
    doubts: Vec<pair::Pair>,
    reported: Vec<u64>,
    flow: Flow,
    /// A trial has met a stamp that needs a closer look.
    has_met_unordered: bool,
}

/// Of one instruction.
#[derive(Clone, Copy, Default)]
struct SiteState {
    pc: u64,
    /// In stamps of global memory: its usual number, and the one for a store that changes nothing or a spread read.
    numbers: [Option<usize>; 2],
    lds_number: Option<usize>,
    logging: global::SiteLogging,
    /// One wave has run it on more than one word, at once or in turn.
    has_moved: bool,
    /// It has gone to a barrier in LDS.
    is_at_barrier: bool,
    last_use: Option<SiteUse>,
    /// Answers of the analysis, once they have been asked for.
    gate: Option<Option<Gate>>,
    is_in_allocator: Option<bool>,
    polls: Option<bool>,
}

#[derive(Clone, Copy)]
struct SiteUse {
    slot: usize,
    wave: u32,
    address: u64,
}

impl SiteState {
    /// Its usual number, once it is known to be no flag's read.
    #[inline(always)]
    fn number_for_logs(&self) -> Option<usize> {
        self.numbers[0].filter(|_| self.has_moved && self.polls != Some(true))
    }

    /// Only the slot that first ran the site is followed. That is enough to see whether its address moves.
    #[inline(always)]
    fn note_use(&mut self, new: SiteUse) {
        let last = self.last_use.get_or_insert(new);
        if last.slot == new.slot {
            self.has_moved |= last.wave == new.wave && last.address != new.address;
            *last = new;
        }
    }
}

/// An access that is being checked.
#[derive(Clone, Copy)]
struct Visit<'a> {
    check: &'a Races,
    context: &'a Context,
    at: At<'a>,
    access: &'a Access<'a>,
    flight: &'a Flight,
    has_raced: &'a Cell<bool>,
    /// Of its wave in the work-group.
    index: usize,
    /// Only the kind is set until the access has been given its time and its site's number.
    stamp: Stamp,
    /// It may read a flag.
    synchronises: bool,
    /// It goes to a named barrier or to one in LDS, and what that orders in LDS has been dealt with.
    is_at_barrier: bool,
    /// It is a store to global memory, and the lanes that are being stamped leave that as it was.
    changes_nothing: bool,
    /// It is a load that has yet to be announced, so a pair is not judged (`trial`).
    is_trial: bool,
}

impl Checker for Races {
    const NAME: &str = "races";
    type Worker = Worker;
    type Group = ();
    type Wave = ();
    type Summary = ();
    type StretchSummary = PlannedLoads;

    fn new(context: &Arc<Context>, mut stream: Option<&mut Stream>) -> Races {
        let peers = peers::Peers::of(context, stream.as_deref_mut());
        let is_on = context.is_on(Races::NAME);
        let tasks = Tasks::of(&context.ledger).clone();
        // Other tasks are ordered through this one, whether or not it is checked.
        let running = tasks.begin(&context.ledger.shadows, stream, Some(&context.dispatch));
        if is_on && running.is_partly_blind {
            context.findings.gap(OUT_OF_NUMBERS);
        }
        Races {
            context: context.clone(),
            is_on,
            is_strict: context.is_on(HARMLESS_RACES),
            serves_waits: context.is_on(Waits::NAME),
            tasks,
            running,
            remains: OnceLock::new(),
            model: Model::of(&context.dispatch),
            storers: Default::default(),
            peers,
        }
    }

    fn interest(&self, is_sampled: bool) -> Interest {
        everything_if(is_sampled && (self.is_on || self.serves_waits))
    }

    fn summarize_stretch(stretch: &Stretch, _: &Wave) -> PlannedLoads {
        PlannedLoads::of(stretch)
    }

    fn start_group(&self, worker: &mut Worker, _: &mut (), group: &Group, _: &[Wave]) {
        worker.groups.resize_with(worker.groups.len().max(group.slot + 1), Default::default);
        worker.groups[group.slot].start(&self.running.task, group);
    }

    fn ignores_loads_from(&self, memory: &Arc<Allocation>) -> bool {
        !self.is_on || self.needs_no_read_stamps(memory)
    }

    #[inline(always)]
    fn passes_loads(&self, state: State<Self>, offer: &Offer, loads: &PlannedLoads, runs: &mut LazyRuns) -> bool {
        self.try_loads(state, offer, loads, runs)
    }

    #[inline(always)]
    fn skip_stretch(&self, state: State<Self>, _: &Offer, _: &PlannedLoads) {
        state.worker.finish_instruction(self);
    }

    #[inline(always)]
    fn passes_instruction(&self, worker: &Worker, _: &(), _: &(), _: u64) -> bool {
        !worker.inspector.has_unfinished_work()
    }

    #[inline(always)]
    fn instruction(&self, state: State<Self>, _: At, _: &()) -> Flow {
        state.worker.finish_instruction(self);
        Flow::Continue
    }

    #[inline(always)]
    fn issued(&self, state: State<Self>, at: At, _: &(), _: u8) {
        state.worker.has_loads_to_lds |= !self.is_on && loads_to_lds(at);
    }

    #[inline(always)]
    fn order(&self, state: State<Self>, at: At, control: Control) -> Flow {
        state.worker.finish_instruction(self);
        if let Control::Invalidate { for_device: true } = control {
            state.worker.acquire_after_plain_poll(self, at);
        }
        if !matches!(control, Control::Wait(_)) {
            let group = &mut state.worker.groups[at.group.slot];
            group.order(self, at, control, state.common.flight);
            if let (Some(peers), Control::WriteBack | Control::Invalidate { .. }) = (&self.peers, control) {
                peers.fence(self, group, at, control);
            }
        }
        Flow::Continue
    }

    #[inline(always)]
    fn passes_access(&self, state: State<Self>, at: At, access: &Access, _: &mut LazyRuns) -> bool {
        let Worker { groups, inspector, has_loads_to_lds } = state.worker;
        match access.allocation {
            _ if !self.is_on && !*has_loads_to_lds => true,
            None if copy_counter(at).is_some() => !is_arrival(access),
            None => inspector.passes_lds_access(
                self,
                &mut groups[at.group.slot],
                at,
                access,
                self.kind_of(at, access),
                state.common.flight,
            ),
            Some(_) if access.space == AddressSpace::Scratch => true,
            Some(memory) => {
                let is_read = self.kind_of(at, access) == Kind::Read;
                is_read && self.needs_no_read_stamps(memory)
                    || self.reads_constants(memory, access)
                    || is_read && inspector.logs_read(self, &mut groups[at.group.slot], at, access, memory)
            }
        }
    }

    #[inline(always)]
    fn access(&self, state: State<Self>, at: At, access: &Access, runs: &mut LazyRuns) -> Flow {
        let mut visit = self.visit(state.common, at, access);
        let Worker { groups, inspector, .. } = state.worker;
        let group = &mut groups[at.group.slot];
        if self.model.has_further_barriers {
            let is_copy_in_lds = access.allocation.is_none() && copy_counter(at).is_some();
            group.catch_up(visit.index);
            visit.is_at_barrier = (!is_copy_in_lds || is_arrival(access)) && group.meet_at_barrier(&visit);
            if is_copy_in_lds {
                return Flow::Continue;
            }
        }
        inspector.access(&mut visit, group, runs.of(access))
    }

    fn release_barrier(&self, worker: &mut Worker, _: &mut (), group: &Group) {
        worker.groups[group.slot].release_barrier(self);
    }

    #[inline(always)]
    fn end_wave(&self, state: State<Self>, wave: &Wave, group: &Group) {
        let own = &mut state.worker.groups[group.slot];
        if group.live_waves() == 0 {
            own.unused_reads.excuse(&self.context);
        } else {
            own.end_wave(wave.id.index as usize);
        }
    }
}

impl Races {
    #[inline(always)]
    fn visit<'a>(&'a self, common: Common<'a>, at: At<'a>, access: &'a Access<'a>) -> Visit<'a> {
        let kind = self.kind_of(at, access);
        Visit {
            check: self,
            context: &self.context,
            at,
            access,
            flight: common.flight,
            has_raced: common.has_raced,
            index: at.wave.id.index as usize,
            stamp: Stamp::new(0, 0, 0, kind),
            synchronises: kind == Kind::MarkedRead || kind.is_atomic(),
            is_at_barrier: false,
            changes_nothing: false,
            is_trial: false,
        }
    }

    /// Of plain reads.
    #[inline(always)]
    fn needs_no_read_stamps(&self, memory: &Allocation) -> bool {
        !is_checked(memory) || !memory.shadow.is_set() && self.context.only_reads(memory)
    }

    /// Only with no host are constants safe from other tasks.
    #[inline(always)]
    fn has_constants(&self, memory: &Allocation) -> bool {
        !self.context.is_hosted && memory.purpose.read_only_bytes > 0
    }

    #[inline(always)]
    fn reads_constants(&self, memory: &Allocation, access: &Access) -> bool {
        let constants_end = memory.address + memory.purpose.read_only_bytes;
        self.has_constants(memory) && !access.writes() && Run::around(access).end <= constants_end
    }

    #[inline(always)]
    fn kind_of(&self, at: At, access: &Access) -> Kind {
        let compiler = self.context.compiler;
        // HIP reaches `volatile` LDS with flat accesses, whose cache bits are those of atomics and mean nothing there.
        let ignores_marks = access.allocation.is_none() && compiler != Compiler::Gcc;
        match Kind::of(at.site, access.action) {
            Kind::MarkedRead if ignores_marks => Kind::Read,
            Kind::MarkedWrite if ignores_marks => Kind::Write,
            // Triton pairs no plain load with a swap by itself, so one that meets it is the user's.
            _ if compiler == Compiler::Triton && matches!(access.action, Action::Atomic(Atomic::Swap, _)) => {
                Kind::Update
            }
            Kind::Exchange if intent::updates_float(&self.context, at.site.pc) => Kind::Update,
            kind => kind,
        }
    }

    /// Whether two waves, given by their numbers, are in one work-group of this task.
    #[inline(always)]
    fn are_neighbours(&self, wave: u32, own: u32) -> bool {
        (wave ^ own) >> self.running.task.group_shift == 0
    }
}

impl Worker {
    /// An access is announced before it happens, so what must follow its effect is done at the next event.
    #[inline(always)]
    fn finish_instruction(&mut self, check: &Races) {
        if self.inspector.has_unfinished_work() {
            self.inspector.own_store.close();
            self.inspector.finish_acquire(check, &mut self.groups);
        }
    }
}

impl Inspector {
    #[inline(always)]
    fn has_unfinished_work(&self) -> bool {
        self.own_store.is_open() || self.unfinished.is_some()
    }

    #[inline(never)]
    fn access(&mut self, visit: &mut Visit, group: &mut GroupState, runs: &Runs) -> Flow {
        let Visit { context, at, access, index, .. } = *visit;
        let kind = visit.stamp.kind();
        if self.sites.len() <= at.site.id {
            self.sites.resize(at.site.id + 1, SiteState::default());
        }
        let site = &mut self.sites[at.site.id];
        let address = runs.runs.first().map_or(0, |run| run.start);
        site.pc = at.site.pc;
        site.note_use(SiteUse { slot: at.wave.slot, wave: group.waves[index].id(), address });
        site.is_at_barrier |= visit.is_at_barrier;
        site.has_moved |= !runs.is_one_word();
        self.flow = if kind.is_read() { Flow::Continue } else { group.unused_reads.note_write(context, at) };
        self.reported.clear();
        group.catch_up(index);
        if kind == Kind::Write && !runs.is_disjoint {
            self.compare_lanes(visit);
        }
        match access.allocation {
            None if kind == Kind::Read && runs.is_one_word() && self.is_gated_off(visit) => {}
            None => self.lds_access(visit, group, runs),
            Some(allocation) => self.global_access(visit, group, runs, allocation),
        }
        self.flow
    }
}

/// Those that are not in the cells.
fn forget_reads(shadow: &Shadow) {
    further_reads::FurtherReads::of(shadow).inspect(|reads| reads.clear());
    shadow.extras.get::<read_logs::ReadLogs>().inspect(|logs| logs.clear());
}

/// The runtime's memory is ordered in ways that no kernel shows, and a stack is one wave's own.
#[inline(always)]
fn is_checked(allocation: &Allocation) -> bool {
    !matches!(allocation.purpose.kind, AllocationKind::Runtime | AllocationKind::Scratch)
}
