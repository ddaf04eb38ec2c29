//! Barriers that only some of a work-group's work-items run.
//!
//! The hardware counts waves, and ignores EXEC. Lanes that have left the kernel are inactive at every later barrier,
//! and do no harm, so lanes are blamed only when they skip one barrier and then meet another, and only if a wave of
//! such lanes would branch round the first.
//!
//! Whole waves may meet at different barriers on purpose, to stagger their work. They are blamed only if they also end
//! with different counts, and race.
//!
//! Where a barrier is split, each wave must signal it once and then wait for it once.

use std::sync::Arc;

use wavetrap_code::Compiler;
use wavetrap_isa::op::{Control, Routing};
use wavetrap_machine::{Access, Allocation, AllocationKind, At, Flow, Group, Interest, Offer, Wave};
use wavetrap_model::{FindingKind, LaneMask};

use crate::checker::{Checker, State, everything_if};
use crate::context::Context;
use crate::findings::{Cause, Occurrence};
use crate::policy::Rule;
use crate::runs::{LazyRuns, reads_arguments};
use crate::timeline::Stream;

const CALL_BYTES: u64 = 4;
const SECOND_SIGNAL: &str =
    "the wave signals the barrier a second time before it completes, which counts for a wave that has not arrived";
const NO_SIGNAL: &str = "the wave waits for a barrier that it has not signalled, and that cannot complete without it";

pub struct Barriers {
    context: Arc<Context>,
}

impl Checker for Barriers {
    const NAME: &str = "barriers";
    type Worker = ();
    type Group = Meetings;
    type Wave = Skipped;
    type Summary = ();
    type StretchSummary = ();

    fn new(context: &Arc<Context>, _: Option<&mut Stream>) -> Barriers {
        Barriers { context: context.clone() }
    }

    fn interest(&self, is_sampled: bool) -> Interest {
        everything_if(is_sampled && self.context.is_on(Barriers::NAME))
    }

    fn start_group(&self, _: &mut (), meetings: &mut Meetings, _: &Group, _: &[Wave]) {
        *meetings = Meetings::default();
    }

    fn start_wave(&self, skipped: &mut Skipped, _: &Wave) {
        skipped.barriers.clear();
        skipped.lanes = 0;
        skipped.has_signalled = false;
    }

    #[inline(always)]
    fn order(&self, state: State<Self>, at: At, control: Control) -> Flow {
        match control {
            Control::BarrierSignal { .. } if at.wave.awaited_barrier > at.group.barriers_passed() => {
                report_unpaired(&self.context, at, FindingKind::BarrierDivergence, SECOND_SIGNAL)
            }
            Control::Barrier | Control::BarrierSignal { .. } => {
                state.wave.has_signalled = true;
                state.wave.arrive(&self.context, at, state.group)
            }
            // The barrier of a work-group of one wave does nothing.
            Control::BarrierWait if !std::mem::take(&mut state.wave.has_signalled) && at.group.wave_count > 1 => {
                report_unpaired(&self.context, at, FindingKind::Deadlock, NO_SIGNAL)
            }
            _ => Flow::Continue,
        }
    }

    #[inline(always)]
    fn passes_access(&self, state: State<Self>, _: At, _: &Access, _: &mut LazyRuns) -> bool {
        state.wave.barriers.is_empty()
    }

    fn ignores_loads_from(&self, _: &Arc<Allocation>) -> bool {
        true
    }

    #[inline(always)]
    fn passes_loads(&self, _: State<Self>, _: &Offer, _: &(), _: &mut LazyRuns) -> bool {
        true
    }

    #[inline(always)]
    fn skip_stretch(&self, state: State<Self>, offer: &Offer, _: &()) {
        if !state.wave.barriers.is_empty() {
            state.wave.note_loads(offer);
        }
    }

    fn access(&self, state: State<Self>, at: At, access: &Access, _: &mut LazyRuns) -> Flow {
        state.wave.note_access(at, access);
        Flow::Continue
    }

    fn release_barrier(&self, _: &mut (), meetings: &mut Meetings, group: &Group) {
        meetings.first = None;
        meetings.complete += u64::from(group.live_waves() == group.wave_count);
    }

    fn end_wave(&self, state: State<Self>, wave: &Wave, group: &Group) {
        if group.live_waves() == 0 && state.common.has_raced.get() {
            state.group.explain_race(&self.context, group, wave);
        }
    }
}

/// A barrier, and the lanes that were first left out there.
struct Absence {
    pc: u64,
    /// The wave's return addresses at that time.
    calls: Vec<u64>,
    lanes: u64,
    /// The lanes that ran it, and whether any of them has touched memory since.
    present: u64,
    is_relied_on: bool,
}

impl Absence {
    /// Whether a branch on EXEC leads round the barrier, or round one of the calls that led to it.
    fn can_be_skipped(&self, context: &Context) -> bool {
        let can_skip = |pc: u64| context.ask(pc, true, |step| step.function.can_skip(step.index));
        can_skip(self.pc) || self.calls.iter().any(|&return_address| can_skip(return_address - CALL_BYTES))
    }
}

/// Of one wave.
#[derive(Default)]
pub struct Skipped {
    barriers: Vec<Absence>,
    lanes: u64,
    /// Since it last waited.
    has_signalled: bool,
}

#[derive(Clone, Copy)]
struct Arrival {
    barrier: u64,
    wave: u32,
}

/// Of one work-group.
#[derive(Default)]
pub struct Meetings {
    /// The wave that came first since the last release.
    first: Option<Arrival>,
    /// The first two waves that met at different barriers.
    mismatch: Option<[Arrival; 2]>,
    /// Barriers that were passed with every wave there.
    complete: u64,
    is_reported: bool,
}

impl Skipped {
    #[cold]
    fn note_loads(&mut self, offer: &Offer) {
        offer.all_loads(!0, |_, at, access| {
            self.note_access(at, access);
            true
        });
    }

    fn note_access(&mut self, at: At, access: &Access) {
        let is_on_stack = access.allocation.is_some_and(|memory| memory.purpose.kind == AllocationKind::Scratch);
        if !is_on_stack && at.site.effects.routing != Routing::Scalar && !reads_arguments(at, access) {
            for absence in &mut self.barriers {
                absence.is_relied_on |= absence.present & access.lanes != 0;
            }
        }
    }

    #[inline]
    fn arrive(&mut self, context: &Context, at: At, meetings: &mut Meetings) -> Flow {
        let exec = at.wave.exec() & at.wave.launched;
        let here = Arrival { barrier: at.site.pc, wave: at.wave.id.index };
        let first = *meetings.first.get_or_insert(here);
        if first.barrier != here.barrier && meetings.mismatch.is_none() && context.compiler != Compiler::Gcc {
            meetings.mismatch = Some([first, here]);
        }
        let mut flow = Flow::Continue;
        if exec & self.lanes != 0 {
            for absence in self.barriers.iter().filter(|absence| absence.lanes & exec != 0) {
                // Each side of an `if` may have its own barrier. That works while all waves run both, and the side that
                // comes first does nothing after its own, before the other side has even begun.
                let is_other_side = absence.present & exec == 0 && !absence.is_relied_on && meetings.mismatch.is_none();
                if context.compiler == Compiler::Gcc {
                    context.excuse(Rule::GccLanes);
                } else if !is_other_side && absence.can_be_skipped(context) {
                    flow = flow.max(report_lanes(context, at, absence.pc, absence.lanes & exec));
                    meetings.is_reported = true;
                }
            }
            self.barriers.retain_mut(|absence| {
                absence.lanes &= !exec;
                absence.lanes != 0
            });
            self.lanes &= !exec;
        }
        let absent = at.wave.launched & !exec & !self.lanes;
        if absent != 0 && exec != 0 {
            self.barriers.push(Absence {
                pc: at.site.pc,
                calls: at.wave.calls.clone(),
                lanes: absent,
                present: exec,
                is_relied_on: false,
            });
            self.lanes |= absent;
        }
        flow
    }
}

impl Meetings {
    /// When the last wave of a group that has had a race ends.
    fn explain_race(&self, context: &Context, group: &Group, wave: &Wave) {
        let is_uneven = self.complete < group.barriers_passed() && !self.is_reported;
        let Some([first, second]) = self.mismatch.filter(|_| is_uneven) else { return };
        let cause = Cause { kind: FindingKind::BarrierDivergence, pc: first.barrier, detail: 1 };
        let occurrence = Occurrence { dispatch: &context.dispatch, group, wave, lanes: None };
        context.findings.record(cause, occurrence, |finding, _, is_example| {
            if is_example {
                finding.message = "the waves of a work-group drift apart: some run more barriers than others".into();
                finding.wave = Some(first.wave);
                finding.related =
                    vec![context.related(format!("wave {} meets it at this barrier", second.wave), second.barrier)];
            }
        });
    }
}

#[cold]
fn report_unpaired(context: &Context, at: At, kind: FindingKind, message: &str) -> Flow {
    let cause = Cause { kind, pc: at.site.pc, detail: 2 };
    context.findings.record(cause, context.occurrence(at, None), |finding, _, _| finding.message = message.into())
}

#[cold]
fn report_lanes(context: &Context, at: At, pc: u64, lanes: u64) -> Flow {
    let cause = Cause { kind: FindingKind::BarrierDivergence, pc, detail: 0 };
    context.findings.record(cause, context.occurrence(at, Some(lanes)), |finding, _, is_example| {
        if is_example {
            finding.message = "some lanes skip a barrier that their wave runs, and then meet a later one".into();
            finding.location = context.location(pc);
            let mut later = context.related("they meet this barrier".into(), at.site.pc);
            later.lanes = Some(LaneMask(lanes));
            finding.related = vec![later];
            finding.notes = vec![
                "a barrier counts waves: one in which no lane takes the branch skips it, and is a barrier ahead from then on"
                    .into(),
            ];
        }
    })
}
