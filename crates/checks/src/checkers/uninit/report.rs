//! What happens where an undefined value comes to matter, and the words for it.

use std::sync::Arc;

use wavetrap_code::is_library_source;
use wavetrap_machine::{Allocation, Flow};
use wavetrap_model::{Finding, FindingKind, Frame, Related, number_ranges};

use super::Tracer;
use super::marks::ByteState;
use super::results::{HeldResult, HeldResults, REACHES_HOST};
use super::table::Origin;
use crate::context::Context;
use crate::findings::{Cause, Identity};
use crate::names;
use crate::pieces::Piece;
use crate::policy::Rule;
use crate::registers::{self, SCC, TRANSIT};
use crate::shadow::Shadow;

/// What was read without having been written.
#[derive(Clone)]
pub enum Source {
    Register(usize),
    Lds,
    /// With the PC of a store that would have written it, and ran with no lanes.
    Stack(Option<u64>),
    Global(Arc<Allocation>),
    /// A block of a kernel's heap, or a piece of a pool.
    Piece(Arc<Piece>),
    /// What an earlier store left in global memory.
    Result(Arc<HeldResult>),
    /// Nothing that was meant: the read went past the work-group's LDS, or past an array.
    OutOfBounds,
    InactiveLane(Arc<Fetch>),
    /// One too many to remember.
    Unknown,
}

/// A shuffle that has fetched from a lane which is switched off.
#[derive(Hash)]
pub struct Fetch {
    /// The return addresses that have led to it.
    pub calls: Vec<u64>,
    /// The lanes that it has asked for in vain, if those are known.
    pub sources: u64,
}

#[derive(Clone, Copy)]
pub enum Sink {
    Branch,
    Address,
    Result,
}

impl Source {
    fn name(&self, context: &Context) -> String {
        match self {
            Source::Register(SCC..TRANSIT) => "a register".into(),
            Source::Register(number) => {
                format!("register {}", registers::name(*number))
            }
            Source::Lds => "LDS".into(),
            Source::Stack(_) => "the stack".into(),
            Source::Global(allocation) => names::allocation(context, allocation),
            Source::Piece(piece) => names::piece(context, piece),
            Source::Result(held) => held.source.clone(),
            Source::OutOfBounds | Source::InactiveLane(_) | Source::Unknown => "memory".into(),
        }
    }

    /// For a value that was read at `pc`.
    fn describe(&self, context: &Context, pc: u64, sink: Sink, finding: &mut Finding) {
        let what = self.name(context);
        finding.message = match sink {
            Sink::Branch => format!("a branch depends on an unwritten value from {what}"),
            Sink::Address => format!("an address depends on an unwritten value from {what}"),
            Sink::Result => format!("a result computed from an unwritten value from {what} is stored to global memory"),
        };
        finding.related = vec![context.related("the value is read here".into(), pc)];
        match self {
            Source::Global(allocation) => finding.host_stacks = context.findings.host_stacks(Some(allocation)),
            Source::Piece(piece) => piece.tell_history(finding),
            Source::Unknown => finding.related.clear(),
            Source::Stack(Some(store)) => {
                let message = "this store would have written it, but EXEC was 0: it ran with no active lanes";
                finding.related.push(context.related(message.into(), *store));
            }
            Source::Result(held) => {
                let Finding { location, workgroup, wave, related, host_stacks, .. } = held.finding.clone();
                let message = "a result computed from it is stored here".into();
                let stored = Related { message, location, workgroup, wave, ..Related::default() };
                let loaded = context.related("that result is read here".into(), pc);
                finding.related = related.into_iter().chain([stored, loaded]).collect();
                finding.host_stacks = host_stacks;
            }
            _ => {}
        }
    }
}

impl Fetch {
    /// For the shuffle at `pc`.
    fn describe(&self, context: &Context, pc: u64, sink: Sink, finding: &mut Finding) {
        let numbers: Vec<_> = (0..64).filter(|lane| self.sources >> lane & 1 != 0).collect();
        let lanes = match numbers[..] {
            [] => "a lane that was".into(),
            [lane] => format!("lane {lane}, which was"),
            _ => format!("lanes {}, which were", number_ranges(&numbers)),
        };
        let effect = match sink {
            Sink::Branch => "a branch",
            Sink::Address => "an address",
            Sink::Result => "a result in global memory",
        };
        finding.message = format!("{effect} depends on a value from {lanes} switched off");
        let location =
            context.findings.locator.location(pc, &self.calls, context.dispatch.kernel.descriptor().wave_size);
        finding.related = vec![Related { message: "the value is fetched here".into(), location, ..Related::default() }];
    }
}

impl Tracer<'_> {
    /// The read that an origin stands for.
    fn read_of(&self, origin: Origin) -> (u64, Source) {
        self.worker.reads.get(origin).cloned().unwrap_or((self.at.site.pc, Source::Unknown))
    }

    /// Unlike padding, such a value has no business in any memory.
    pub(super) fn is_mistaken(&self, origin: Origin) -> bool {
        matches!(self.worker.reads.get(origin), Some((_, Source::OutOfBounds | Source::InactiveLane(_))))
    }

    fn cause(&self) -> Cause {
        Cause { kind: FindingKind::Uninitialized, pc: self.at.site.pc, detail: 0 }
    }

    /// All uses of what one place has read have one cause, in this kernel and in later ones.
    fn identity(&self, read: u64, source: &Source) -> Identity {
        match source {
            Source::Result(held) => held.identity,
            _ => self.context.findings.identify(Cause { pc: read, ..self.cause() }, None, &self.context.dispatch),
        }
    }

    #[cold]
    pub(super) fn report(&mut self, sink: Sink, origin: Origin, lanes: Option<u64>) {
        let context = self.context;
        if matches!(sink, Sink::Branch) && origin.0 & Origin::DECISIVE == 0 {
            return context.excuse(Rule::UnwrittenScalar);
        }
        let (pc, source) = self.read_of(origin);
        let flow = match (&source, sink) {
            (Source::OutOfBounds, _) => self.worker.past_lds.report(context, self.at, pc),
            (Source::InactiveLane(fetch), _) => self.report_fetch(fetch, pc, sink, lanes),
            (Source::Result(held), Sink::Result) => return held.report(&context.findings, REACHES_HOST),
            _ => {
                let identity = self.identity(pc, &source);
                let occurrence = context.occurrence(self.at, lanes);
                context.findings.record_at(identity, self.cause(), occurrence, |finding, _, is_example| {
                    if is_example {
                        source.describe(context, pc, sink, finding);
                    }
                })
            }
        };
        self.flow = self.flow.max(flow);
    }

    /// All uses of what one shuffle has fetched have one cause. An unoptimised library has one instruction for all its
    /// callers' shuffles, so the place is that of the user's own line.
    fn report_fetch(&self, fetch: &Fetch, pc: u64, sink: Sink, lanes: Option<u64>) -> Flow {
        let context = self.context;
        let frames = || context.findings.locator.frames(pc, &fetch.calls);
        let is_users = |frame: &Frame| frame.file.as_deref().is_some_and(|file| !is_library_source(file));
        let users_frame = (!fetch.calls.is_empty()).then(frames).and_then(|frames| frames.into_iter().find(is_users));
        let call = users_frame.and_then(|frame| frame.pc).filter(|back| back.0 != pc);
        let cause = Cause { kind: FindingKind::InactiveLane, ..self.cause() };
        let shuffle = Cause { pc: call.map_or(pc, |back| back.0 - 4), ..cause };
        let identity = context.findings.identify(shuffle, None, &context.dispatch);
        context.findings.record_at(identity, cause, context.occurrence(self.at, lanes), |finding, _, is_example| {
            if is_example {
                fetch.describe(context, pc, sink, finding);
            }
        })
    }

    /// The state for bytes of `shadow` to which this instruction stores a result. `None` if it is to be reported now.
    pub(super) fn hold(&mut self, shadow: &Shadow, origin: Origin, lanes: u64) -> Option<ByteState> {
        let context = self.context;
        match self.read_of(origin) {
            _ if !self.check.holds_results => None,
            (_, Source::OutOfBounds | Source::InactiveLane(_)) => None,
            (_, Source::Result(held)) => HeldResults::of(shadow).add(held.identity, || held.clone()),
            (pc, source) => {
                let identity = self.identity(pc, &source);
                HeldResults::of(shadow).add(identity, || {
                    let mut finding = Finding { wave_count: 1, ..Finding::default() };
                    context.findings.place(&mut finding, self.cause(), context.occurrence(self.at, Some(lanes)));
                    source.describe(context, pc, Sink::Result, &mut finding);
                    let has_come = self.check.late_finding.has_come.clone();
                    self.check.late_finding.watch(HeldResult {
                        identity,
                        finding,
                        source: source.name(context),
                        has_come,
                    })
                })
            }
        }
    }
}
