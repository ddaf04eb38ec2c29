//! The last look at two unordered accesses, and the words for them.

use std::sync::Arc;

use wavetrap_code::Compiler;
use wavetrap_isa::op::Counter;
use wavetrap_machine::{Dispatch, lanes_of};
use wavetrap_model::{Address, FindingKind, Related};

use super::ledger::{Maker, Task};
use super::same_value::repeats;
use super::stamp::{Kind, Stamp};
use super::unused::{UnusedReads, is_test_and_set};
use super::{Races, Visit, transfers};
use crate::flight::wait_text;
use crate::runs::{lanes_touching, stored_byte};
use crate::{Cause, Check, Context, Rule, names};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Ordered,
    /// Unordered, and allowed to be.
    Harmless,
    /// Two writes of the same value.
    Agrees,
    Race,
}

/// What is missing.
#[derive(Clone, Copy)]
pub enum Reason {
    NoBarrier,
    InFlight(Counter),
    NoHandOver,
    NoRelease,
    NoAcquire,
    NoEvent,
}

#[derive(Clone)]
pub struct Earlier {
    pub pc: Option<u64>,
    pub stamp: Stamp,
    /// The work-group and the wave.
    pub who: Option<([u32; 3], u32)>,
    pub task: Option<Arc<Task>>,
    /// The word or line that the stamp stands for.
    pub place: u64,
    pub bytes: u64,
    /// It is a store to global memory that left these bytes as they were.
    pub changes_nothing: bool,
}

pub const NO_BARRIER: &str = "no barrier lies between them";
pub const NO_EVENT: &str = "they come from different streams, and no event or wait of the host lies between them";
/// Without this, a race across a correct `barrier()` reads as a false alarm.
const DROPPED_WAIT: &str =
    "if the source has a fence there, the compiler dropped its wait, as LLVM can at the top of a loop";

impl Earlier {
    /// In global memory.
    pub fn by(stamp: Stamp, Maker { task, segment }: Maker, place: u64, bytes: u64) -> Earlier {
        let number = segment.wave - task.waves.start;
        let dispatch = task.dispatch.as_ref().filter(|_| !task.is_transfer());
        let who = dispatch.map(Dispatch::group_counts).map(|[columns, rows, _]| {
            let group = number >> task.group_shift;
            ([group % columns, group / columns % rows, group / columns / rows], number % (1 << task.group_shift))
        });
        let site = task.site(stamp.site()).filter(|_| who.is_some());
        let changes_nothing = site.is_some_and(|site| site.changes_nothing);
        Earlier { pc: site.map(|site| site.pc), stamp, who, task: Some(task), place, bytes, changes_nothing }
    }

    pub fn as_last_writer(&self, context: &Context) -> Related {
        self.related(context, format!("the last {} of that address", self.stamp.kind().noun()))
    }

    pub fn related(&self, context: &Context, message: String) -> Related {
        let location = self.pc.map(|pc| context.location(pc)).unwrap_or_default();
        let (workgroup, wave) = self.who.unzip();
        Related { message, location, workgroup, wave, lanes: None }
    }
}

impl Races {
    pub(super) fn judge(
        &mut self,
        visit: &mut Visit,
        unused: &mut UnusedReads,
        earlier: &Earlier,
        reason: Reason,
        stores_are_marked: bool,
    ) -> Verdict {
        if self.reported.contains(&earlier.pc.unwrap_or(0)) {
            return Verdict::Race;
        }
        if earlier.stamp.kind().is_store() && visit.stamp.kind().is_store() {
            if repeats(visit, earlier, &[]) {
                return Verdict::Agrees;
            }
            let is_between_groups = matches!(reason, Reason::NoHandOver | Reason::NoRelease);
            if is_between_groups && self.own_store.is_any_other_open(visit.context) {
                self.doubts.push((earlier.clone(), reason));
                return Verdict::Agrees;
            } else if is_between_groups && repeats(visit, earlier, &[]) {
                // It has landed between the first look and the second.
                return Verdict::Agrees;
            }
        }
        self.judge_conflict(visit, unused, earlier, reason, stores_are_marked)
    }

    /// Judges the pairs of stores that had to wait. Gives whether one is a race.
    #[cold]
    pub(super) fn settle_doubts(&mut self, visit: &mut Visit, unused: &mut UnusedReads) -> bool {
        let held_back = self.own_store.wait_for_others(visit);
        let stores_are_marked = visit.context.model.stores_are_marked;
        let mut has_raced = false;
        for (earlier, reason) in std::mem::take(&mut self.doubts) {
            if !self.reported.contains(&earlier.pc.unwrap_or(0)) && !repeats(visit, &earlier, &held_back) {
                has_raced |= self.judge_conflict(visit, unused, &earlier, reason, stores_are_marked) == Verdict::Race;
            }
        }
        has_raced
    }

    fn judge_conflict(
        &mut self,
        visit: &mut Visit,
        unused: &mut UnusedReads,
        earlier: &Earlier,
        reason: Reason,
        stores_are_marked: bool,
    ) -> Verdict {
        let Visit { context, at, access, .. } = *visit;
        let old = earlier.stamp.kind();
        let new = visit.stamp.kind();
        let lanes = lanes_touching(access, earlier.place, earlier.place + earlier.bytes);
        let is_near = matches!(reason, Reason::NoBarrier | Reason::InFlight(_));
        let meant_old = self.meant(context, earlier.pc, old, is_near);
        let meant_new = self.meant(context, Some(at.site.pc), new, is_near);
        let clashes = |old: Kind, new: Kind| old.clashes_with(new, stores_are_marked) && !old.is_swap_with_plain(new);
        if !clashes(meant_old.kind, meant_new.kind) {
            // A rule is counted only if the pair would be a race without it.
            let needed_old = meant_old.rule.filter(|_| clashes(old, meant_new.kind));
            let needed_new = meant_new.rule.filter(|_| clashes(meant_old.kind, new));
            let either = meant_old.rule.and(meant_new.rule);
            needed_old.or(needed_new).or(either).into_iter().for_each(|rule| context.excuse(rule));
            visit.synchronises |= meant_new.kind == Kind::MarkedRead;
            return Verdict::Harmless;
        } else if let Some(rule) = harmless_by(visit, earlier, reason) {
            context.excuse(rule);
            return Verdict::Harmless;
        } else if matches!(reason, Reason::NoBarrier) && unused.hold(visit, earlier) {
            return Verdict::Harmless;
        }
        self.reported.push(earlier.pc.unwrap_or(0));
        if let Some(allocation) = access.allocation.filter(|_| context.is_transfer) {
            transfers::report(&context.findings, earlier, allocation, !new.is_read());
            return Verdict::Race;
        }
        let cause = Cause { kind: FindingKind::Race, pc: at.site.pc, detail: buffer_detail(visit) };
        let flow = context.findings.record_pair(cause, earlier.pc, context.occurrence(at, Some(lanes)), |finding, _, is_example| {
            if !is_example {
                return;
            }
            let address = access.address(lanes.trailing_zeros() as usize % 64).max(earlier.place);
            let by = match (reason, earlier.who) {
                (_, None) => "a copy or fill",
                (Reason::NoEvent, _) => "another dispatch",
                (_, Some((group, _))) if group == at.group.id => "another wave",
                _ => "another work-group",
            };
            let place = names::place(context, access.allocation, address);
            finding.message = format!("{} of {place} races with {} by {by}", new.noun(), old.with_article());
            finding.address = Some(Address(address));
            finding.related = vec![earlier.related(context, format!("the other {}", old.noun()))];
            finding.related.retain(|_| earlier.who.is_some());
            let target = at.site.instruction.target;
            finding.notes = vec![match reason {
                Reason::NoBarrier => NO_BARRIER.into(),
                Reason::InFlight(counter) => format!(
                    "a barrier lies between them, but the other {} was still in flight there: {} is missing before it",
                    old.noun(),
                    wait_text(counter, 0, target)
                ),
                Reason::NoHandOver => "only atomics, or a release and an acquire, order work-groups".into(),
                Reason::NoRelease => "a flag lies between them, but the write had not reached memory when it was raised: a release is missing".into(),
                Reason::NoAcquire => "a flag lies between them, but this read may hit a stale cache line: an acquire is missing".into(),
                Reason::NoEvent => NO_EVENT.into(),
            }];
            if matches!(reason, Reason::InFlight(Counter::Lds)) {
                finding.notes.push(DROPPED_WAIT.into());
            }
            let polled_store = match (reason, meant_old.kind, meant_new.kind) {
                (Reason::NoHandOver, Kind::Write, Kind::MarkedRead) => earlier.pc,
                (Reason::NoHandOver, Kind::MarkedRead, Kind::Write) => Some(at.site.pc),
                _ => None,
            };
            polled_store.inspect(|&pc| context.tell_of_write_back(pc, finding));
            finding.host_stacks = context.findings.host_stacks(access.allocation.map(Arc::as_ref));
        });
        self.flow = self.flow.max(flow);
        Verdict::Race
    }

    /// The wave touches LDS that its own load to LDS, with this ticket, has yet to fill.
    pub(super) fn report_pending_load(&mut self, visit: &Visit, load: &Earlier, ticket: u32) {
        let Visit { context, at, .. } = *visit;
        if !context.checks.has(Check::Waits) || self.reported.contains(&u64::MAX) {
            return;
        }
        self.reported.push(u64::MAX);
        let cause = Cause { kind: FindingKind::MissingWait, pc: at.site.pc, detail: 1 };
        self.flow =
            self.flow.max(context.findings.record(cause, context.occurrence(at, None), |finding, _, is_example| {
                if is_example {
                    let wait = visit.flight.wait_for(Counter::VectorLoad, ticket, at.site.instruction.target);
                    let (verb, place) = (visit.stamp.kind().noun(), names::place(context, None, load.place));
                    finding.message = format!("{verb} of {place} while a load to it is in flight: {wait} is missing");
                    finding.related = vec![load.related(context, "the load to LDS".into())];
                }
            }));
    }

    /// Which lane wins is undefined where several store to one address.
    pub(super) fn compare_lanes(&mut self, visit: &Visit) {
        let Visit { context, at, access, .. } = *visit;
        let (mut lanes, mut count) = ([(0, 0); 64], 0);
        for lane in lanes_of(access.lanes) {
            (lanes[count], count) = ((access.offsets[lane], lane), count + 1);
        }
        lanes[..count].sort_unstable();
        let differ = |[(low, first), (high, second)]: &[(u32, usize); 2]| {
            let gap = (high - low) as usize;
            (gap..access.bytes.into())
                .any(|byte| stored_byte(at, access, *first, byte) != stored_byte(at, access, *second, byte - gap))
        };
        let Some(&[(_, first), (_, second)]) = lanes[..count].array_windows().find(|pair| differ(pair)) else { return };
        if !context.checks.has(Check::Races) {
            return;
        }
        let rule = match context.compiler {
            Compiler::Gcc => Some(Rule::GccLanes),
            _ if stores_replicas(visit) => Some(Rule::TritonReplicas),
            _ => self.meant(context, Some(at.site.pc), Kind::Write, true).rule,
        };
        if let Some(rule) = rule {
            return context.excuse(rule);
        }
        let (cause, address) = (Cause { kind: FindingKind::Race, pc: at.site.pc, detail: 1 }, access.address(second));
        let occurrence = context.occurrence(at, Some(lanes_touching(access, address, address + 1)));
        let flow = context.findings.record(cause, occurrence, |finding, _, is_example| {
            if is_example {
                let place = names::place(context, access.allocation, address);
                finding.message =
                    format!("lanes {first} and {second} of one instruction write different values to {place}");
                finding.address = Some(Address(address));
            }
        });
        self.flow = self.flow.max(flow);
    }
}

/// With no lines to tell two races of a kernel apart, their buffers do.
fn buffer_detail(visit: &Visit) -> u64 {
    let has_lines = !visit.context.dispatch.kernel.program.code.debug_info().is_empty();
    let argument = visit.access.allocation.filter(|_| !has_lines).and_then(|it| names::argument_for(visit.context, it));
    argument.map_or(0, |index| (index as u64 + 1) << 8)
}

/// Whether this is one of the stores to LDS with which Triton itself moves a tensor between lanes. Only a store whose
/// address comes from data can be the user's scatter.
fn stores_replicas(visit: &Visit) -> bool {
    let Visit { context, at, access, .. } = *visit;
    let answers = &context.ledger.code.has_loaded_address;
    context.compiler == Compiler::Triton
        && access.allocation.is_none()
        && !answers.ask(context, at.site.pc, true, |store| store.function.has_loaded_address(store.index))
}

/// The rule by which two unordered accesses are no race although both are plain.
fn harmless_by(visit: &Visit, earlier: &Earlier, reason: Reason) -> Option<Rule> {
    let (old, new) = (earlier.stamp.kind(), visit.stamp.kind());
    let is_between_groups = matches!(reason, Reason::NoHandOver | Reason::NoRelease | Reason::NoAcquire);
    let reads_either_way = earlier.changes_nothing && new.is_read() || visit.changes_nothing && old.is_read();
    if is_between_groups && reads_either_way {
        return Some(Rule::UnchangedValue);
    } else if is_test_and_set(visit, earlier) {
        return Some(Rule::TestAndSet);
    }
    let is_same_store = earlier.pc == Some(visit.at.site.pc) && new.is_store();
    let is_same_round = matches!(reason, Reason::NoBarrier);
    (is_same_store && is_same_round && stores_replicas(visit)).then_some(Rule::TritonReplicas)
}
