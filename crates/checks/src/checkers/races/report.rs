//! The words for a race.

use std::sync::Arc;

use wavetrap_isa::op::Counter;
use wavetrap_machine::Flow;
use wavetrap_model::{Address, FindingKind};

use super::pair::{Earlier, NO_BARRIER, NO_EVENT, Pair, Reason};
use super::stamp::Kind;
use super::{Visit, write_backs};
use crate::findings::Cause;
use crate::flight::wait_text;
use crate::names;
use crate::pieces::Pieces;
use crate::runs::lanes_touching;

const NO_HAND_OVER: &str = "only atomics, or a release and an acquire, order work-groups";
const NO_RELEASE: &str =
    "a flag lies between them, but the write had not reached memory when it was raised: a release is missing";
const NO_ACQUIRE: &str = "a flag lies between them, but this read may hit a stale cache line: an acquire is missing";
const NARROW_RELEASE: &str = "a flag lies between them, but its release has device scope, which can leave the write in that \
                              GPU's cache: use `__threadfence_system`, or a release of system scope";
const NARROW_ACQUIRE: &str = "a flag lies between them, but its acquire has device scope, so this read may hit a stale line \
                              in this GPU's cache: use `__threadfence_system`, or an acquire of system scope";
const NARROW_ATOMIC: &str = "an atomic of device scope is atomic only on its own GPU: give both system scope, as \
                             `atomicAdd_system` has";
const VOLATILE: &str =
    "`volatile` only keeps an access from being optimised away: it orders nothing, and makes no update atomic";
/// Without this, a race across a correct `barrier()` reads as a false alarm.
const DROPPED_WAIT: &str =
    "if the source has a fence there, the compiler dropped its wait, as LLVM can at the top of a loop";

/// `meant_old` and `meant_new` are what the two sides were in the source.
pub(super) fn race(visit: &Visit, pair: &Pair, meant_old: Kind, meant_new: Kind) -> Flow {
    let Visit { context, at, access, .. } = *visit;
    let earlier = &pair.earlier;
    let lanes = lanes_touching(access, earlier.place, earlier.place + earlier.bytes);
    let cause = Cause { kind: FindingKind::Race, pc: at.site.pc, detail: buffer_detail(visit) };
    context.findings.record_pair(cause, earlier.pc, context.occurrence(at, Some(lanes)), |finding, _, is_example| {
        if !is_example {
            return;
        }
        let old = earlier.stamp.kind();
        let address = access.address(lanes.trailing_zeros() as usize % 64).max(earlier.place);
        let place = names::place(context, access.allocation, address);
        let by = match earlier.who {
            None => "a copy or fill",
            Some(_) if earlier.gpu().is_some_and(|gpu| Some(gpu) != context.dispatch.gpu()) => "another GPU",
            Some(_) if pair.reason == Reason::NoEvent => "another dispatch",
            Some((group, _)) if group == at.group.id => "another wave",
            Some(_) => "another work-group",
        };
        finding.message = format!("{} of {place} races with {} by {by}", visit.stamp.kind().noun(), old.with_article());
        finding.address = Some(Address(address));
        finding.related =
            earlier.who.iter().map(|_| earlier.related(context, format!("the other {}", old.noun()))).collect();
        finding.notes = what_is_missing(visit, pair);
        finding.host_stacks = context.findings.host_stacks(access.allocation.map(Arc::as_ref));
        access.allocation.and_then(|it| Pieces::holder(it, address)).inspect(|piece| piece.tell_history(finding));
        let polled_store = match (pair.reason, meant_old, meant_new) {
            (Reason::NoHandOver, Kind::Write, Kind::MarkedRead) => earlier.pc,
            (Reason::NoHandOver, Kind::MarkedRead, Kind::Write) => Some(at.site.pc),
            _ => None,
        };
        if let Some(store) = polled_store.filter(|_| visit.check.model.has_split_l2) {
            write_backs::explain(context, store, finding);
        }
    })
}

fn what_is_missing(visit: &Visit, pair: &Pair) -> Vec<String> {
    let mut notes = vec![match pair.reason {
        Reason::NoBarrier => NO_BARRIER.into(),
        Reason::InFlight(counter) => format!(
            "a barrier lies between them, but the other {} was still in flight there: {} is missing before it",
            pair.earlier.stamp.kind().noun(),
            wait_text(counter, 0, visit.at.site.instruction.target)
        ),
        Reason::NoHandOver => NO_HAND_OVER.into(),
        Reason::NoRelease => NO_RELEASE.into(),
        Reason::NoAcquire => NO_ACQUIRE.into(),
        Reason::NoEvent => NO_EVENT.into(),
        Reason::NarrowRelease => NARROW_RELEASE.into(),
        Reason::NarrowAcquire => NARROW_ACQUIRE.into(),
        Reason::NarrowAtomic => NARROW_ATOMIC.into(),
    }];
    if pair.reason == Reason::InFlight(Counter::Lds) {
        notes.push(DROPPED_WAIT.into());
    } else if pair.is_volatile {
        notes.push(VOLATILE.into());
    }
    notes
}

/// With no lines to tell two races of a kernel apart, their buffers do.
fn buffer_detail(visit: &Visit) -> u64 {
    let has_lines = !visit.context.dispatch.kernel.program.code.debug_info().is_empty();
    let argument = visit.access.allocation.filter(|_| !has_lines).and_then(|it| names::argument_for(visit.context, it));
    argument.map_or(0, |index| (index as u64 + 1) << 8)
}

/// Two lanes of one store disagree.
pub(super) fn lanes(visit: &Visit, first: usize, second: usize) -> Flow {
    let Visit { context, at, access, .. } = *visit;
    let address = access.address(second);
    let cause = Cause { kind: FindingKind::Race, pc: at.site.pc, detail: 1 };
    let occurrence = context.occurrence(at, Some(lanes_touching(access, address, address + 1)));
    context.findings.record(cause, occurrence, |finding, _, is_example| {
        if is_example {
            let place = names::place(context, access.allocation, address);
            finding.message =
                format!("lanes {first} and {second} of one instruction write different values to {place}");
            finding.address = Some(Address(address));
        }
    })
}

/// The wave touches LDS that its own load to LDS, with this ticket, has yet to fill.
pub(super) fn pending_load(visit: &Visit, load: &Earlier, ticket: u32) -> Flow {
    let Visit { context, at, flight, .. } = *visit;
    let cause = Cause { kind: FindingKind::MissingWait, pc: at.site.pc, detail: 1 };
    context.findings.record(cause, context.occurrence(at, None), |finding, _, is_example| {
        if is_example {
            let wait = flight.wait_for(Counter::VectorLoad, ticket, at.site.instruction.target);
            let noun = visit.stamp.kind().noun();
            let place = names::place(context, None, load.place);
            finding.message = format!("{noun} of {place} while a load to it is in flight: {wait} is missing");
            finding.related = vec![load.related(context, "the load to LDS".into())];
        }
    })
}
