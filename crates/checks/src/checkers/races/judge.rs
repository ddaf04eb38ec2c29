//! The last look at a pair: whether its two sides were meant to meet, or cannot change a result.

use wavetrap_code::Compiler;
use wavetrap_machine::lanes_of;

use super::intent::Meant;
use super::pair::{Pair, Reason};
use super::same_value::repeats;
use super::stamp::{Kind, Verdict};
use super::unused::{UnusedReads, is_test_and_set};
use super::{Inspector, Visit, report, transfers};
use crate::policy::Rule;
use crate::runs::stored_byte;

impl Inspector {
    pub(super) fn judge(&mut self, visit: &mut Visit, unused: &mut UnusedReads, pair: Pair) -> Verdict {
        let earlier = &pair.earlier;
        if self.is_reported(&pair) {
            return Verdict::Race;
        }
        if earlier.stamp.kind().is_store() && visit.stamp.kind().is_store() {
            if self.own_store.repeats_all(visit) || repeats(visit, earlier, &[]) {
                return Verdict::Agrees;
            }
            // The other store may be another worker's, which has stamped it and not yet carried it out.
            if matches!(pair.reason, Reason::NoHandOver | Reason::NoRelease) {
                if self.own_store.is_any_other_open(&visit.check.storers) {
                    self.doubts.push(pair);
                    return Verdict::Agrees;
                } else if repeats(visit, earlier, &[]) {
                    // It has landed between the first look and the second.
                    return Verdict::Agrees;
                }
            }
        }
        self.judge_conflict(visit, unused, &pair)
    }

    /// Judges the pairs of stores that had to wait for other workers.
    #[cold]
    pub(super) fn settle_doubts(&mut self, visit: &mut Visit, unused: &mut UnusedReads) {
        let held_back = self.own_store.wait_for_others(visit);
        for pair in std::mem::take(&mut self.doubts) {
            if !self.is_reported(&pair) && !repeats(visit, &pair.earlier, &held_back) {
                self.judge_conflict(visit, unused, &pair);
            }
        }
    }

    fn is_reported(&self, pair: &Pair) -> bool {
        self.reported.contains(&pair.earlier.pc.unwrap_or(0))
    }

    fn judge_conflict(&mut self, visit: &mut Visit, unused: &mut UnusedReads, pair: &Pair) -> Verdict {
        let Visit { check, context, at, access, .. } = *visit;
        let Pair { earlier, reason, .. } = pair;
        let old = self.meant(check, earlier.pc, earlier.stamp.kind(), reason.is_within_group());
        let new = self.meant(check, Some(at.site.pc), visit.stamp.kind(), reason.is_within_group());
        if !clashes(pair, old.kind, new.kind) {
            needed_rule(visit, pair, old, new).inspect(|&rule| context.excuse(rule));
            visit.synchronises |= new.kind == Kind::MarkedRead;
            return Verdict::Harmless;
        } else if let Some(rule) = harmless_by(visit, pair) {
            context.excuse(rule);
            return Verdict::Harmless;
        } else if *reason == Reason::NoBarrier && unused.hold(visit, earlier) {
            return Verdict::Harmless;
        }
        self.reported.push(earlier.pc.unwrap_or(0));
        visit.has_raced.set(true);
        match access.allocation.filter(|_| context.is_transfer) {
            Some(memory) => transfers::report(&context.findings, earlier, memory, access.writes()),
            None => self.flow = self.flow.max(report::race(visit, pair, old.kind, new.kind)),
        }
        Verdict::Race
    }

    /// Which lane wins is undefined where several store to one address.
    pub(super) fn compare_lanes(&mut self, visit: &Visit) {
        let Visit { check, context, at, .. } = *visit;
        let Some([first, second]) = disagreeing_lanes(visit).filter(|_| check.is_on) else { return };
        let rule = match context.compiler {
            Compiler::Gcc => Some(Rule::GccLanes),
            _ if stores_replicas(visit) => Some(Rule::TritonReplicas),
            _ => self.meant(check, Some(at.site.pc), Kind::Write, true).rule,
        };
        match rule {
            Some(rule) => context.excuse(rule),
            None => self.flow = self.flow.max(report::lanes(visit, first, second)),
        }
    }
}

fn clashes(pair: &Pair, old: Kind, new: Kind) -> bool {
    old.clashes_with(new, pair.stores_are_marked) && !old.is_swap_with_plain(new)
}

/// For a pair that does not clash as it was meant: a rule without which it would.
fn needed_rule(visit: &Visit, pair: &Pair, old: Meant, new: Meant) -> Option<Rule> {
    let for_old = old.rule.filter(|_| clashes(pair, pair.earlier.stamp.kind(), new.kind));
    let for_new = new.rule.filter(|_| clashes(pair, old.kind, visit.stamp.kind()));
    let one_of_two = old.rule.and(new.rule);
    for_old.or(for_new).or(one_of_two)
}

/// Two lanes that store different values to one byte.
fn disagreeing_lanes(visit: &Visit) -> Option<[usize; 2]> {
    let Visit { at, access, .. } = *visit;
    let mut all = [(0, 0); 64];
    let by_offset = &mut all[..access.lanes.count_ones() as usize];
    for (entry, lane) in by_offset.iter_mut().zip(lanes_of(access.lanes)) {
        *entry = (access.offsets[lane], lane);
    }
    by_offset.sort_unstable();
    by_offset.array_windows().find_map(|&[(low, first), (high, second)]| {
        let gap = (high - low) as usize;
        let differs = |byte| stored_byte(at, access, first, byte) != stored_byte(at, access, second, byte - gap);
        (gap..access.bytes.into()).any(differs).then_some([first, second])
    })
}

/// Whether this is one of the stores to LDS with which Triton itself moves a tensor between lanes. Only a store whose
/// address comes from data can be the user's scatter.
fn stores_replicas(visit: &Visit) -> bool {
    let Visit { context, at, access, .. } = *visit;

    context.compiler == Compiler::Triton
        && access.allocation.is_none()
        && !context.ask(at.site.pc, true, |store| store.function.has_loaded_address(store.index))
}

/// The rule by which two unordered accesses are no race although both are plain.
fn harmless_by(visit: &Visit, pair: &Pair) -> Option<Rule> {
    let Pair { earlier, reason, .. } = pair;
    let old = earlier.stamp.kind();
    let new = visit.stamp.kind();
    let is_between_groups = matches!(reason, Reason::NoHandOver | Reason::NoRelease | Reason::NoAcquire);
    let reads_either_way = earlier.changes_nothing && new.is_read() || visit.changes_nothing && old.is_read();
    if is_between_groups && reads_either_way {
        return Some(Rule::UnchangedValue);
    } else if is_test_and_set(visit, earlier) {
        return Some(Rule::TestAndSet);
    }
    let starts_retries =
        |load: u64| visit.context.ask(load, false, |load| load.function.feeds_compare_and_swap(load.index));
    match (old, new) {
        (Kind::Read, Kind::Update) if earlier.pc.is_some_and(starts_retries) => return Some(Rule::SwapWithPlain),
        (Kind::Update, Kind::Read) if starts_retries(visit.at.site.pc) => return Some(Rule::SwapWithPlain),
        _ => {}
    }
    let is_same_store = earlier.pc == Some(visit.at.site.pc) && new.is_store();
    let is_same_round = matches!(reason, Reason::NoBarrier);
    (is_same_store && is_same_round && stores_replicas(visit)).then_some(Rule::TritonReplicas)
}
