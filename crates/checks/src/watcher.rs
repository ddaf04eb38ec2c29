//! The observer that feeds all checkers, so that an instruction costs one call and an access is taken apart once.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use wavetrap_isa::op::{Action, Control, Op, Routing, Space};
use wavetrap_machine::{
    Access, AddressSpace, AllocationKind, At, Flow, Group, Instructions, Interest, Observer, Stray, Stretch, Wave,
};
use wavetrap_model::Related;

use crate::flight::{self, Flight};
use crate::races::{self, Races};
use crate::runs::Runs;
use crate::uninit::{self, Marks, PrivateMarks, State, Uninit};
use crate::{Check, Context, Rule, barriers, inputs, past_lds, variables, waits};

struct Plan {
    queues: u8,
    /// It is a wait, a barrier or a cache control.
    orders: bool,
    waits: waits::Plan,
    uninit: uninit::Plan,
}

struct StretchPlan {
    waits: waits::Plan,
    /// `None` if some instruction must be seen by itself.
    uninit: Option<uninit::Summary>,
}

#[derive(Default)]
struct WaveState {
    is_checked: bool,
    flight: Flight,
    pending: waits::Pending,
    skipped: barriers::Skipped,
    uninit: uninit::WaveState,
    copies: uninit::Copies,
}

#[derive(Default)]
struct GroupState {
    /// Of the last checked work-group in this slot.
    index: Option<u64>,
    races: races::GroupState,
    meetings: barriers::Meetings,
    lds_marks: PrivateMarks,
    /// For each wave, the address of its stack and its marks. With GCC, waves use each other's.
    stacks: Vec<(u64, PrivateMarks)>,
}

pub struct Watcher {
    context: Arc<Context>,
    /// By `Site::id`.
    plans: Vec<Option<Plan>>,
    /// By `Stretch::id`.
    stretches: Vec<Option<StretchPlan>>,
    waves: Vec<WaveState>,
    groups: Vec<GroupState>,
    runs: Runs,
    races: Races,
    uninit: Uninit,
    meant: variables::Meant,
    /// Waits alone need the LDS shadow only for loads to LDS.
    shadows_lds: bool,
    follows_values: bool,
}

impl Watcher {
    pub fn new(context: Arc<Context>) -> Watcher {
        let (plans, stretches, waves, groups, runs, races, uninit, meant) = Default::default();
        let [shadows_lds, follows_values] = [Check::Races, Check::Uninit].map(|check| context.checks.has(check));
        Watcher { shadows_lds, follows_values, context, plans, stretches, waves, groups, runs, races, uninit, meant }
    }

    /// `None` also if the work-group is another worker's.
    pub fn last_lds_writer(&self, group: &Group, byte: u64) -> Option<Related> {
        let state = self.groups.get(group.slot).filter(|state| state.index == Some(group.index))?;
        self.races.last_lds_writer(&self.context, group, &state.races, byte)
    }

    #[inline(always)]
    fn is_muted(&self) -> bool {
        self.context.is_muted.load(Relaxed)
    }

    #[cold]
    fn plan(&mut self, at: At) {
        use Control::*;
        let site = at.site;
        let orders = matches!(
            site.op,
            Op::Control(Wait(_) | Barrier | BarrierSignal { .. } | BarrierWait | Invalidate | WriteBack)
        );
        self.shadows_lds |= matches!(site.op, Op::Memory(op) if op.to_lds);
        self.plans.resize_with(self.plans.len().max(site.id + 1), || None);
        let (queues, waits, uninit) = (flight::queues(site), waits::Plan::of(site), uninit::Plan::of(site, at.wave));
        self.plans[site.id] = Some(Plan { queues, orders, waits, uninit });
    }

    #[cold]
    fn plan_stretch(&mut self, wave: &Wave, stretch: &Stretch) {
        self.stretches.resize_with(self.stretches.len().max(stretch.id + 1), || None);
        let (waits, uninit) = (waits::Plan::of_all(stretch.sites()), uninit::Summary::of(stretch, wave));
        self.stretches[stretch.id] = Some(StretchPlan { waits, uninit });
    }

    #[inline(never)]
    fn finish_instruction(&mut self) {
        let groups = &mut self.groups;
        self.races.finish_instruction(&self.context, |slot| &mut groups[slot].races);
    }

    #[inline(never)]
    fn follow(&mut self, at: At) -> Flow {
        if self.races.has_work_after_instruction() {
            self.finish_instruction();
        }
        let (context, wave) = (&*self.context, &mut self.waves[at.wave.slot]);
        if !wave.is_checked || context.is_muted.load(Relaxed) {
            return Flow::Continue;
        }
        let Some(Some(plan)) = self.plans.get(at.site.id) else {
            self.plan(at);
            return self.follow(at);
        };
        if plan.orders && plan.queues == 0 {
            return self.order(at);
        }
        let mut flow = Flow::Continue;
        if wave.pending.may_clash(&plan.waits) {
            flow = wave.pending.check(context, at, plan.queues, &wave.flight);
        }
        if context.checks.has(Check::Uninit) {
            flow = flow.max(self.uninit.instruction(context, at, &plan.uninit, &mut wave.uninit));
            wave.copies.note(at);
        }
        if plan.queues != 0 {
            wave.flight.issue(plan.queues);
            if plan.orders {
                return self.order(at);
            } else if context.checks.has(Check::Waits) {
                wave.pending.issued(at, &plan.waits, plan.queues, &wave.flight);
            }
        }
        flow
    }

    #[inline(never)]
    fn order(&mut self, at: At) -> Flow {
        let (context, index, Op::Control(op)) = (&*self.context, at.wave.id.index as usize, at.site.op) else {
            return Flow::Continue;
        };
        let (wave, group) = (&mut self.waves[at.wave.slot], &mut self.groups[at.group.slot]);
        match op {
            Control::Wait(waits) => {
                wave.flight.wait(waits, at.site.instruction.target);
                wave.pending.waited(&wave.flight);
            }
            Control::Invalidate => {
                group.races.invalidate(index, at.site);
            }
            Control::WriteBack => group.races.write_back(&context.model, index, &wave.flight),
            Control::BarrierWait => group.races.pass(index),
            _ => {
                group.races.arrive_at(context, index, at.site.pc, &wave.flight);
                if op == Control::Barrier {
                    group.races.pass(index);
                }
                if context.checks.has(Check::Barriers) {
                    return wave.skipped.arrive(context, at, &mut group.meetings);
                }
            }
        }
        Flow::Continue
    }

    fn follow_values(&mut self, at: At, access: &Access) -> Flow {
        let (context, group) = (&*self.context, &mut self.groups[at.group.slot]);
        let marks = move |may_lose_bytes| match (access.allocation, group) {
            (None, group) => Marks::Private(&mut group.lds_marks, 0),
            (Some(stack), group) if stack.purpose.kind == AllocationKind::Scratch => {
                let own = group.stacks.iter_mut().find(|(address, _)| *address == stack.address);
                own.map_or(Marks::Untracked, |(address, marks)| Marks::Private(marks, *address))
            }
            (Some(allocation), _) => Marks::of(&context.ledger, allocation, may_lose_bytes),
        };
        self.uninit.access(context, at, &mut self.waves[at.wave.slot].uninit.table, (access, &self.runs.runs), marks)
    }

    /// A wave whose values are not followed still writes what others read, and reads what they have left.
    fn note_unfollowed(&mut self, access: &Access) {
        let context = &*self.context;
        let Some(allocation) = access.allocation.filter(|_| context.follows_writes) else { return };
        if let Some(shadow) = uninit::with_held(allocation).filter(|_| access.action != Action::Store) {
            self.runs.split(access);
            uninit::report_held(&context.findings, shadow, &self.runs.runs, uninit::LEAVES_SIGHT);
        }
        if !access.writes() {
            return;
        }
        let mut marks = Marks::of(&context.ledger, allocation, false);
        if !matches!(marks, Marks::Untracked) {
            self.runs.split(access);
            self.runs.runs.iter().for_each(|run| marks.fill(run.start, run.end, State::Written));
        }
    }

    /// Whether an access past LDS is no finding, or none so far.
    fn may_miss_lds(&mut self, at: At, stray: &Stray) -> bool {
        let context = &*self.context;
        if context.checks.has(Check::LdsOverreads) {
            return false;
        } else if past_lds::is_meant_to_miss(context, at, stray) {
            context.excuse(Rule::LdsSwitchedOff);
            return true;
        }
        let wave = &mut self.waves[at.wave.slot];
        wave.is_checked && self.follows_values && self.uninit.hold_read(context, at, &mut wave.uninit.table, stray)
    }
}

impl Observer for Watcher {
    fn interest(&self) -> Interest {
        let is_deep = self.context.follows_waves();
        let instructions = if is_deep { Instructions::Effective } else { Instructions::None };
        Interest { instructions, accesses: is_deep || self.context.follows_writes || self.context.variables.is_some() }
    }

    fn group_started(&mut self, group: &Group, waves: &[Wave]) {
        let context = &*self.context;
        self.groups.resize_with(self.groups.len().max(group.slot + 1), Default::default);
        self.waves.resize_with(self.waves.len().max(waves.last().map_or(0, |wave| wave.slot + 1)), Default::default);
        if self.is_muted() {
            return;
        }
        let is_checked = context.follows_waves() && context.is_sampled(group.index);
        waves.iter().for_each(|wave| self.waves[wave.slot].is_checked = is_checked);
        if !is_checked {
            return;
        }
        let state = &mut self.groups[group.slot];
        state.index = Some(group.index);
        state.races.start(context, group);
        state.meetings = Default::default();
        state.lds_marks.clear();
        state.stacks.resize_with(waves.len(), Default::default);
        for (wave, (address, marks)) in waves.iter().zip(&mut state.stacks) {
            *address = wave.scratch.as_ref().map_or(0, |stack| stack.address);
            marks.clear();
            let state = &mut self.waves[wave.slot];
            (state.flight, state.uninit.is_indexing) = (Flight::new(context.dispatch.kernel.target()), false);
            state.pending.reset();
            state.skipped.reset();
            state.copies = Default::default();
            state.uninit.table.reset(&context.dispatch, wave);
        }
    }

    fn instruction(&mut self, at: At) -> Flow {
        // Most instructions are arithmetic on registers that have long been written.
        if let (Some(Some(plan)), Some(wave)) = (self.plans.get(at.site.id), self.waves.get(at.wave.slot))
            && !plan.orders
                & (plan.queues == 0)
                & !self.races.has_work_after_instruction()
                & !wave.pending.may_clash(&plan.waits)
            && (!self.follows_values || wave.uninit.is_unaffected(&plan.uninit, at.wave.exec()))
        {
            return Flow::Continue;
        }
        self.follow(at)
    }

    fn accept_stretch(&mut self, at: At, stretch: &Stretch) -> bool {
        if self.races.has_work_after_instruction() {
            self.finish_instruction();
        }
        let wave = &mut self.waves[at.wave.slot];
        if !wave.is_checked || self.context.is_muted.load(Relaxed) {
            return true;
        }
        let Some(Some(plan)) = self.stretches.get(stretch.id) else {
            self.plan_stretch(at.wave, stretch);
            return self.accept_stretch(at, stretch);
        };
        let passes = |summary: &uninit::Summary| summary.apply(&mut wave.uninit, at.wave.exec());
        !wave.pending.may_clash(&plan.waits) && (!self.follows_values || plan.uninit.as_ref().is_some_and(passes))
    }

    fn access(&mut self, at: At, access: &Access) -> Flow {
        if self.is_muted() {
            return Flow::Continue;
        }
        let (kind, mut flow) = (access.allocation.map(|allocation| allocation.purpose.kind), Flow::Continue);
        if let (Some(AllocationKind::Code), Some(variables)) = (kind, &self.context.variables) {
            flow = variables.check(&self.context, at, access, &mut self.meant);
        }
        let (wave, checks) = (&mut self.waves[at.wave.slot], self.context.checks);
        if !wave.is_checked {
            self.note_unfollowed(access);
            return flow;
        }
        if matches!(at.site.op, Op::Memory(op) if op.space == Space::Flat) {
            flow = flow.max(wave.pending.flat_access(&self.context, at, access, &wave.flight));
        }
        if access.space == AddressSpace::Scratch {
            // Each dword of the lanes' data is an access of its own.
            for dword in (0..access.bytes.div_ceil(4)).filter(|_| checks.has(Check::Uninit)) {
                let base = access.base + u64::from(dword) * u64::from(access.dword_stride);
                let part =
                    Access { base, bytes: access.bytes.min(4), first_byte: access.first_byte + 4 * dword, ..*access };
                self.runs.split(&part);
                flow = flow.max(self.follow_values(at, &part));
            }
            return flow;
        } else if kind == Some(AllocationKind::Runtime)
            && access.lanes == 1
            && at.site.instruction.addressing.cache == Default::default()
            && !access.writes()
        {
            return flow;
        }
        if kind != Some(AllocationKind::Scratch) && at.site.effects.routing != Routing::Scalar {
            wave.skipped.note_access(access.lanes);
        }
        if let Some(input) = access.allocation.filter(|memory| self.context.is_input(memory)) {
            if access.writes() {
                self.context.findings.gap(inputs::WRITTEN_AFTER_ALL);
            } else if input.shadow.get().is_none() {
                return flow;
            }
        }
        self.runs.split(access);
        if checks.has(Check::Uninit) {
            flow = flow.max(self.follow_values(at, access));
        } else {
            self.note_unfollowed(access);
        }
        if self.shadows_lds {
            let (group, flight) = (&mut self.groups[at.group.slot].races, &self.waves[at.wave.slot].flight);
            flow = flow.max(self.races.access(&self.context, group, flight, at, access, &self.runs));
        }
        flow
    }

    fn stray(&mut self, at: At, stray: &Stray) -> Flow {
        if self.is_muted() || stray.space == AddressSpace::Lds && self.may_miss_lds(at, stray) {
            return Flow::Continue;
        }
        self.context.bounds.stray(&self.context, at, stray)
    }

    fn barrier_released(&mut self, group: &Group) {
        if !self.is_muted() {
            self.groups[group.slot].races.release_barrier();
            self.groups[group.slot].meetings.released(group);
        }
    }

    fn wave_ended(&mut self, wave: &Wave, group: &Group) {
        if self.is_muted() || !self.waves[wave.slot].is_checked {
            return;
        }
        self.waves[wave.slot].copies.report(&self.context, group, wave);
        let state = &mut self.groups[group.slot];
        state.races.arrive(&self.context, wave.id.index as usize, None);
        if group.live_waves() == 0 {
            state.races.unused_reads.excuse(&self.context);
        }
        if group.live_waves() == 0 && state.races.has_raced {
            state.meetings.explain_race(&self.context, group, wave);
        }
    }
}
