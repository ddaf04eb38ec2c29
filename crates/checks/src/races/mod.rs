//! Accesses to the same bytes with no order between them.
//!
//! The method is that of FastTrack (Flanagan and Freund, PLDI 2009): each word keeps [`Stamp`]s of its last accesses,
//! and a new access asks of each whether it *happened before*. So a race is found in whichever order its two sides
//! happened to run. A GPU has too many threads for a vector clock over them, so each level has an order of its own:
//!
//! | Between | Order comes from | Module |
//! |---|---|---|
//! | Lanes of a wave | They run in step | |
//! | Waves of a work-group | Barriers, which count only what has completed | `group`, `lds` |
//! | Work-groups | Releases and acquires on flags | `handover`, `time` |
//! | Dispatches and copies | Streams and signals | `timeline`, `ledger` |
//!
//! `cells` and `further_reads` hold the stamps of global memory, and `global` compares them. A pair that is unordered and conflicts goes to
//! `report`, which first asks whether it was meant (`intent`) or cannot matter (`same_value`, `unchanged`, `unused`).

mod cells;
mod further_reads;
mod global;
mod group;
mod handover;
mod intent;
mod lds;
mod ledger;
mod report;
mod same_value;
mod spelling;
mod stamp;
mod time;
mod timeline;
mod transfers;
mod unchanged;
mod unused;

use rustc_hash::FxHashMap;
use wavetrap_analysis::Gate;
use wavetrap_code::Compiler;
use wavetrap_isa::op::{Action, Atomic};
use wavetrap_machine::{Access, Allocation, At, Flow};

pub use further_reads::FurtherReads;
pub use global::last_writer;
pub use group::{GroupState, Model};
pub use intent::Intent;
pub use ledger::{Ledger, Turn};
pub use same_value::Storing;
pub use timeline::{Stream, Timeline};
pub use transfers::copy;
pub use unused::Outlets;

use crate::Context;
use crate::flight::Flight;
use crate::runs::Runs;
use stamp::{Kind, Stamp};

const MOST_WAVES: usize = 32;

pub const OUT_OF_NUMBERS: &str = "the race check ran out of numbers for waves that nothing had waited for";

#[derive(Clone, Copy, Default)]
struct SiteState {
    pc: u64,
    /// In stamps of global memory: its usual number, and the one for a store that changes nothing.
    numbers: [Option<usize>; 2],
    lds_number: Option<usize>,
    last: Option<LastRun>,
    /// One wave has run it on more than one word, at once or in turn.
    has_moved: bool,
    gate: Option<Option<Gate>>,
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
    makers: global::Makers,
    own_store: same_value::OwnStore,
    /// Pairs of stores whose values cannot be compared yet.
    doubts: Vec<(report::Earlier, report::Reason)>,
    /// The addresses of the instructions that stamps of LDS name.
    lds_sites: Vec<u64>,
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
        site.note_run(LastRun { slot: at.wave.slot, wave: group.waves[index].id(), address });
        site.has_moved |= !runs.is_one_word();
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
            None if kind == Kind::Read && runs.is_one_word() && self.is_gated_off(context, at) => {}
            None => self.lds_access(&mut visit, group, runs),
            Some(allocation) => self.global_access(&mut visit, group, runs, allocation),
        }
        self.flow
    }
}

fn is_checked(allocation: &Allocation) -> bool {
    use wavetrap_machine::AllocationKind::{Runtime, Scratch};
    !matches!(allocation.purpose.kind, Runtime | Scratch)
}
