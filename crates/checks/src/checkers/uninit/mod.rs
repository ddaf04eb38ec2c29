//! Finds values that were never written, once they come to matter.
//!
//! # The algorithm
//!
//! It is that of Valgrind's Memcheck (Seward and Nethercote, USENIX 2005), for each lane of a wave. Every bit of a
//! register and every byte of memory is *defined* or *undefined*. At the start, only what the ABI sets up and what the
//! host has written is defined. Each instruction makes the bits of its result undefined that depend on undefined bits.
//!
//! Reading or copying an undefined value is no error, since structures have padding and compilers save registers that
//! hold nothing. It is reported at a *sink*: when it decides a branch or an address, or when something computed from it
//! becomes a result in global memory.
//!
//! # Terms
//!
//! - A wave's *table* has the undefined lanes of each register, and for each such lane a *taint*: the undefined bits,
//!   and their origin.
//! - An *origin* names the instruction that first read the unwritten value. It also says whether the value has been
//!   *computed* with since, or only moved and masked.
//! - A *mark* is the state of one byte of memory. In LDS and on stacks it keeps the origin. Memory that the host writes
//!   unseen has no marks, and holds a *filler* word where it is unwritten.
//! - Under `run`, a computed result in device memory is *held*: it is reported only if it later matters (`results`).
//!
//! Two other kinds of value mean nothing, and are followed in the same way: what a read past LDS or past an array gives,
//! and under the strict check `inactive-lanes`, what a shuffle fetches from a lane that is switched off.
//!
//! # The way of an instruction
//!
//! The guards (`summary`) see that all of its sources are defined, which is nearly always so, and make its results
//! defined. Otherwise a [`Tracer`] follows it lane by lane: `instructions`, `rules` and `matrix` do that for registers,
//! and `access` for memory. `report` words what reaches a sink.

mod access;
mod empty_stores;
mod filler;
mod frames;
mod inactive_lanes;
mod instructions;
mod marks;
mod matrix;
mod reads;
mod report;
mod results;
mod rules;
mod summary;
mod table;
mod unread;
mod wmma;

use std::sync::Arc;

use wavetrap_isa::Operand;
use wavetrap_isa::op::{Action, Control, Op, Role};
use wavetrap_machine::{
    Access, AddressSpace, Allocation, AllocationKind, At, Flow, Group, Interest, Offer, Region, Site, Stray, Stretch,
    Wave, lanes_of,
};

use empty_stores::EmptyStores;
pub use filler::FILLER;
use frames::{Frames, STACK_POINTER};
use marks::{ByteState, Marks, PrivateMarks};
pub use marks::{mark_unwritten, never_written, undefined};
use reads::Reads;
use report::{Sink, Source};
pub use results::{LateFinding, copy};
pub use rules::cancels_itself;
use summary::{SiteSummary, StretchSummary, Tracing};
use table::{Origin, RegisterSet, Table};

use super::bounds::{Bounds, HeldReads, LDS_OVERREADS, Miss, RegisterArrays, is_meant_to_miss};
use crate::checker::{Checker, State, everything_if};
use crate::context::Context;
use crate::overruns::{Overrun, Storage};
use crate::registers::{self, CONSTANT};
use crate::runs::{LazyRuns, Run, moves_bytes, reads_arguments};
use crate::seen_loads::{Loads, SeenLoads};
use crate::timeline::Stream;

/// The strict form: a result computed from unwritten values, as soon as it is stored to global memory.
pub const UNINIT_STORES: &str = "uninit-stores";
/// Another: bytes that nothing wrote are copied to the host.
pub const UNINIT_COPIES: &str = "uninit-copies";
/// Another: a value that was fetched from a lane which is switched off goes on to matter.
pub const INACTIVE_LANES: &str = "inactive-lanes";

pub struct Uninit {
    context: Arc<Context>,
    is_on: bool,
    /// Other dispatches are checked, so they must learn what this one writes.
    follows_writes: bool,
    /// More dispatches may follow, so a result computed from unwritten values is reported only once it matters.
    holds_results: bool,
    follows_shuffles: bool,
    checks_bounds: bool,
    unread: RegisterSet,
    pub late_finding: LateFinding,
}

#[derive(Default)]
pub struct Worker {
    reads: Reads,
    empty_stores: EmptyStores,
    past_lds: HeldReads,
    register_arrays: RegisterArrays,
    /// Kept only for its capacity.
    outcomes: Vec<instructions::Outcome>,
    operand: AtomicOperand,
    refills: filler::Refills,
}

/// The lanes of the current atomic whose operand is undefined, and why.
#[derive(Clone, Copy, Default)]
struct AtomicOperand {
    lanes: u64,
    origin: Origin,
}

#[derive(Default)]
pub struct GroupMarks {
    lds: PrivateMarks,
    /// A tile with padding is never all written, so these are the loads that have read only written bytes.
    written_regions: SeenLoads,
    /// For each wave, the address of its stack and its marks. With GCC, waves use each other's.
    stacks: Vec<(u64, PrivateMarks)>,
}

#[derive(Default)]
pub struct WaveState {
    table: Table,
    copies: wmma::Copies,
}

/// Follows one instruction, or one of its accesses.
struct Tracer<'a> {
    check: &'a Uninit,
    context: &'a Context,
    at: At<'a>,
    table: &'a mut Table,
    worker: &'a mut Worker,
    /// The origin for a register that is chosen at run time, if nothing has read or written it.
    unread: Origin,
    /// The lanes that fetch from one which is switched off, and the origin of what they get.
    fetched: (u64, Origin),
    /// An undefined value has been written to EXEC.
    has_steered: bool,
    flow: Flow,
}

impl Checker for Uninit {
    const NAME: &str = "uninit";
    type Worker = Worker;
    type Group = GroupMarks;
    type Wave = WaveState;
    type Summary = SiteSummary;
    type StretchSummary = StretchSummary;

    fn new(context: &Arc<Context>, _: Option<&mut Stream>) -> Uninit {
        Uninit {
            context: context.clone(),
            is_on: context.is_on(Uninit::NAME),
            follows_writes: context.device_checks.contains(&Uninit::NAME),
            holds_results: context.is_hosted && !context.device_checks.contains(&UNINIT_STORES),
            follows_shuffles: context.is_on(INACTIVE_LANES),
            checks_bounds: context.is_on(Bounds::NAME),
            unread: if context.is_on(Uninit::NAME) { unread::of(context) } else { RegisterSet::default() },
            late_finding: LateFinding::default(),
        }
    }

    fn interest(&self, is_sampled: bool) -> Interest {
        let mut interest = everything_if(is_sampled && self.is_on);
        interest.accesses |= self.follows_writes;
        interest
    }

    fn summarize(site: &Site, wave: &Wave) -> SiteSummary {
        SiteSummary::of(site, wave)
    }

    fn summarize_stretch(stretch: &Stretch, wave: &Wave) -> StretchSummary {
        StretchSummary::of(stretch, wave)
    }

    fn start_group(&self, _: &mut Worker, own: &mut GroupMarks, _: &Group, waves: &[Wave]) {
        own.lds.clear();
        own.stacks.resize_with(waves.len(), Default::default);
        for (wave, (address, marks)) in waves.iter().zip(&mut own.stacks) {
            *address = wave.scratch.as_ref().map_or(0, |stack| stack.address);
            marks.clear();
        }
    }

    #[inline(always)]
    fn start_wave(&self, own: &mut WaveState, wave: &Wave) {
        own.table.reset(&self.context.dispatch, wave, &self.unread);
        own.copies = Default::default();
    }

    #[inline(always)]
    fn passes_stretch(&self, state: State<Self>, offer: &Offer, summary: &StretchSummary) -> bool {
        let table = &state.wave.table;
        !self.may_miss_lanes(summary.has_shuffle, table, offer.exec) && summary.has_defined_inputs(table, offer)
    }

    /// Any other memory may yet get an unwritten byte.
    fn ignores_loads_from(&self, memory: &Arc<Allocation>) -> bool {
        let is_constant = memory.purpose.kind == AllocationKind::Runtime || self.context.only_reads(memory);
        is_constant && matches!(self.marks_of(memory, false), Marks::Untracked)
    }

    #[inline(always)]
    fn passes_loads(&self, state: State<Self>, offer: &Offer, summary: &StretchSummary, runs: &mut LazyRuns) -> bool {
        if !self.is_on || !state.common.is_sampled {
            return offer.regions_unless(|_, memory| memory.and_then(|memory| results::with_held(memory)).is_none())
                == 0;
        }
        let GroupMarks { lds, written_regions, .. } = state.group;
        let loads_of = |region: usize| Loads::of(offer, region, lds.losses);
        let reach_of = |region: usize| {
            let base = offer.regions[region].base;
            let reach = &summary.reaches[region];
            Run { start: base.wrapping_add_signed(reach.start), end: base.wrapping_add_signed(reach.end) }
        };
        let is_all_written = |region: usize, memory: Option<&Arc<Allocation>>| match memory {
            None => lds.are_all_written(offer.group.lds.len()) || written_regions.has(loads_of(region)),
            Some(stack) if stack.purpose.kind == AllocationKind::Scratch => false,
            Some(memory) => self.marks_of(memory, false).are_pages_written(|| reach_of(region)),
        };
        let regions = offer.regions_unless(is_all_written);
        let passes = regions == 0 || self.loads_only_written(lds, offer, regions, runs);
        for region in lanes_of(if passes { regions & !summary.scattered_regions } else { 0 }.into()) {
            if offer.regions[region].entry == Region::LDS {
                written_regions.add(loads_of(region));
            }
        }
        passes
    }

    #[inline(always)]
    fn skip_stretch(&self, state: State<Self>, offer: &Offer, summary: &StretchSummary) {
        summary.define_results(&mut state.wave.table, offer.exec);
        state.worker.operand.lanes = 0;
    }

    #[inline(always)]
    fn passes_instruction(&self, _: &Worker, wave: &WaveState, summary: &SiteSummary, exec: u64) -> bool {
        !self.may_miss_lanes(summary.is_shuffle, &wave.table, exec) && summary.changes_nothing(&wave.table, exec)
    }

    #[inline(always)]
    fn instruction(&self, state: State<Self>, at: At, summary: &SiteSummary) -> Flow {
        let exec = at.wave.exec();
        if exec == 0 {
            state.worker.empty_stores.note(at);
        }
        let table = &mut state.wave.table;
        let is_usual = !table.is_indexing && !self.may_miss_lanes(summary.is_shuffle, table, exec);
        if is_usual && summary.define_if_defined(table, exec) {
            return Flow::Continue;
        }
        self.tracer(at, state.worker, table).instruction(summary)
    }

    /// Passes defined data, to or from memory in which everything is written.
    #[inline(always)]
    fn passes_access(&self, state: State<Self>, at: At, access: &Access, _: &mut LazyRuns) -> bool {
        if !self.is_on || !state.common.is_sampled {
            return access.allocation.is_none_or(|memory| memory.purpose.kind != AllocationKind::Device);
        }
        let is_all_written = match access.allocation {
            None => state.group.lds.are_all_written(at.group.lds.len()) || state.group.lds.are_lanes_written(access),
            Some(stack) if stack.purpose.kind == AllocationKind::Scratch => false,
            Some(memory) => {
                reads_arguments(at, access) || self.marks_of(memory, false).are_pages_written(|| Run::around(access))
            }
        };
        is_all_written
            && match access.action {
                Action::Load => true,
                Action::Store => access::undefined_data(&state.wave.table, at, access).is_none(),
                Action::Atomic(..) => state.worker.operand.lanes & access.lanes == 0,
            }
    }

    #[inline(never)]
    fn access(&self, mut state: State<Self>, at: At, access: &Access, runs: &mut LazyRuns) -> Flow {
        if !self.is_on || !state.common.is_sampled {
            self.note_unfollowed(access, runs);
            return Flow::Continue;
        } else if access.space != AddressSpace::Scratch {
            return self.follow_access(&mut state, at, access, &runs.of(access).runs);
        }
        // The lanes' dwords are interleaved, so each dword of their data is an access of its own.
        let mut flow = Flow::Continue;
        for dword in 0..access.bytes.div_ceil(4) {
            let base = access.base + u64::from(dword) * u64::from(access.dword_stride);
            let part =
                Access { base, bytes: access.bytes.min(4), first_byte: access.first_byte + 4 * dword, ..*access };
            flow = flow.max(self.follow_access(&mut state, at, &part, &runs.of(&part).runs));
            runs.forget();
        }
        flow
    }

    fn unequal_copies(&self, state: State<Self>, at: At) {
        state.wave.copies.note(at);
    }

    /// A read past LDS gives zero, which is followed like an unwritten value.
    fn adopts_stray(&self, state: State<Self>, at: At, stray: &Stray) -> bool {
        let is_plain_read = stray.space == AddressSpace::Lds && stray.action == Action::Load && moves_bytes(at);
        let Some(first) = registers::of_operand(stray.destination).filter(|_| is_plain_read) else { return false };
        let is_held = !self.context.is_on(LDS_OVERREADS)
            && !is_meant_to_miss(&self.context, at, stray)
            && state.worker.past_lds.hold(at, Miss::PastLds(stray.clone().into()));
        if is_held {
            self.tracer(at, state.worker, &mut state.wave.table).load_past_lds(stray, first);
        }
        is_held
    }

    /// So is what a read past an array in LDS gives.
    fn adopts_overrun(&self, state: State<Self>, at: At, access: &Access, overrun: &Overrun) -> bool {
        let is_followed = self.is_on && overrun.storage == Storage::Lds && !overrun.writes;
        let Some(first) = registers::of_operand(access.destination).filter(|_| is_followed) else { return false };
        self.tracer(at, state.worker, &mut state.wave.table).hold_overrun(overrun, first)
    }

    #[inline(always)]
    fn end_wave(&self, state: State<Self>, wave: &Wave, group: &Group) {
        state.wave.copies.report(&self.context, group, wave);
        state.worker.refills.finish(wave);
    }
}

impl Uninit {
    #[inline(always)]
    fn may_miss_lanes(&self, shuffles: bool, table: &Table, exec: u64) -> bool {
        self.follows_shuffles && shuffles && exec != table.all_lanes
    }

    #[inline(always)]
    fn tracer<'a>(&'a self, at: At<'a>, worker: &'a mut Worker, table: &'a mut Table) -> Tracer<'a> {
        let context = &self.context;
        Tracer {
            check: self,
            context,
            at,
            table,
            worker,
            unread: Origin(0),
            fetched: (0, Origin(0)),
            has_steered: false,
            flow: Flow::Continue,
        }
    }

    #[inline(always)]
    fn marks_of<'a>(&self, memory: &'a Arc<Allocation>, may_lose_bytes: bool) -> Marks<'a> {
        Marks::of(&self.context.ledger.shadows, memory, may_lose_bytes)
    }

    #[inline(never)]
    fn loads_only_written(&self, lds: &PrivateMarks, offer: &Offer, regions: u32, runs: &mut LazyRuns) -> bool {
        offer.all_loads(regions, |_, at, access| {
            let marks = match access.allocation {
                None => return lds.are_lanes_written(access),
                Some(stack) if stack.purpose.kind == AllocationKind::Scratch => return false,
                Some(_) if reads_arguments(at, access) => return true,
                Some(memory) => self.marks_of(memory, false),
            };
            marks.are_pages_written(|| Run::around(access))
                || runs.forget().of(access).runs.iter().all(|run| marks.is_written(run))
        })
    }

    #[inline(always)]
    fn follow_access(&self, state: &mut State<Self>, at: At, access: &Access, runs: &[Run]) -> Flow {
        let table = &mut state.wave.table;
        let undefined = access::undefined_data(table, at, access);
        let mut marks = match access.allocation {
            None => Marks::Private(&mut state.group.lds, 0),
            Some(stack) if stack.purpose.kind == AllocationKind::Scratch => {
                let Some((start, marks)) = state.group.stacks.iter_mut().find(|(start, _)| *start == stack.address)
                else {
                    return Flow::Continue;
                };
                let is_own = at.wave.scratch.as_ref().is_some_and(|own| own.address == *start);
                if is_own && let Some(offset) = table.frames.take_dead_from() {
                    marks.forget_from(offset);
                }
                Marks::Private(marks, *start)
            }
            Some(memory) => self.marks_of(memory, undefined.is_some()),
        };
        let mut tracer = self.tracer(at, state.worker, table);
        tracer.access(access, runs, undefined, &mut marks);
        tracer.flow
    }

    /// A wave whose values are not followed still writes what others read, and reads what they have left.
    fn note_unfollowed(&self, access: &Access, runs: &mut LazyRuns) {
        let Some(memory) = access.allocation else { return };
        if access.action != Action::Store
            && let Some(shadow) = results::with_held(memory)
        {
            results::report_held(&self.context.findings, shadow, &runs.of(access).runs, results::LEAVES_SIGHT);
        }
        if access.writes()
            && let mut marks @ Marks::Global(_) = self.marks_of(memory, false)
        {
            runs.of(access).runs.iter().for_each(|&run| marks.fill(run, ByteState::Written));
        }
    }
}

impl Tracer<'_> {
    #[inline(never)]
    fn instruction(mut self, summary: &SiteSummary) -> Flow {
        let At { site, wave, .. } = self.at;
        let writes_value = site.effects.writes.first().is_some_and(|usage| usage.role == Role::Value);
        let is_indexed = self.table.is_indexing && matches!(site.op, Op::Alu(_)) && writes_value;
        if self.check.may_miss_lanes(summary.is_shuffle, self.table, wave.exec()) {
            self.fetched = self.fetch_from_inactive().unwrap_or_default();
        }
        let is_usual = !is_indexed && self.fetched.0 == 0;
        if summary.tracing == Tracing::Never || is_usual && summary.define_if_defined(self.table, wave.exec()) {
            return Flow::Continue;
        }
        for number in site.effects.reads.iter().flat_map(registers::numbers) {
            self.adopt(number);
        }
        match site.op {
            Op::Control(op @ (Control::IndexingOn | Control::IndexingOff)) => {
                self.table.is_indexing = op == Control::IndexingOn
            }
            // Hand-written code may call without setting a stack pointer up.
            op if Frames::is_concerned(op)
                && wave.scratch.is_some()
                && self.table.lanes(usize::from(STACK_POINTER.0)) == 0 =>
            {
                self.table.frames.follow(self.context, self.at)
            }
            Op::Memory(op) if op.to_lds => self.clear_transit(),
            Op::Memory(_) => self.worker.operand = self.atomic_operand(),
            _ if is_indexed || site.effects.is_relative => self.unread = self.origin(Source::Register(CONSTANT)),
            _ => {}
        }
        if is_indexed {
            self.indexed()
        } else {
            self.run(&summary.parts, summary.product.as_ref())
        }
        self.flow
    }

    fn atomic_operand(&self) -> AtomicOperand {
        let data = self.at.site.instruction.src[0];
        let exec = self.at.wave.exec();
        let first = registers::of_operand(data).unwrap_or(CONSTANT);
        // A compare-and-swap has two values, and a wide one has two registers for each.
        let count = if let Operand::Vector { count, .. } = data { count.into() } else { 1 };
        let register = (first..first + count).find(|&it| self.table.lanes(it) & exec != 0).unwrap_or(first);
        let lanes = self.table.lanes(register) & exec;
        AtomicOperand { lanes, origin: self.table.get(register, lanes.trailing_zeros() as usize % 64).origin }
    }

    /// Makes this instruction the origin of a register that nothing has read or written.
    fn adopt(&mut self, register: usize) {
        self.table.adopt(register, || self.worker.reads.origin(self.at.site.pc, Source::Register(register)));
    }

    fn origin(&mut self, source: Source) -> Origin {
        self.worker.reads.origin(self.at.site.pc, source)
    }
}
