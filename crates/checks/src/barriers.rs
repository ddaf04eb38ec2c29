//! Barriers that only some of a work-group's work-items run.
//!
//! The hardware counts waves, and ignores EXEC. Lanes that have left the kernel are inactive at every later barrier,
//! and do no harm, so lanes are blamed only when they skip one barrier and then meet another, and only if a wave of
//! such lanes would branch round the first.
//!
//! Whole waves may meet at different barriers on purpose, to stagger their work. They are blamed only if they also end
//! with different counts, and race.

use wavetrap_code::Compiler;
use wavetrap_machine::{At, Flow, Group, Wave};
use wavetrap_model::{FindingKind, LaneMask};

use crate::{Cause, Context, Occurrence, Rule};

const CALL_BYTES: u64 = 4;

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
        let answers = &context.ledger.code.can_skip;
        let skips_call = |&return_address: &u64| {
            answers.ask(context, return_address - CALL_BYTES, true, |call| call.function.can_skip(call.index))
        };
        answers.ask(context, self.pc, true, |barrier| barrier.function.can_skip(barrier.index))
            || self.calls.iter().any(skips_call)
    }
}

/// Of one wave.
#[derive(Default)]
pub struct Skipped {
    barriers: Vec<Absence>,
    lanes: u64,
}

/// Of one work-group.
#[derive(Default)]
pub struct Meetings {
    /// The barrier and the wave that came first since the last release.
    first: Option<(u64, u32)>,
    /// The first two waves that met at different barriers.
    mismatch: Option<[(u64, u32); 2]>,
    /// Barriers that were passed with every wave there.
    complete: u64,
    is_reported: bool,
}

impl Skipped {
    pub fn reset(&mut self) {
        self.barriers.clear();
        self.lanes = 0;
    }

    /// These lanes touch LDS or global memory.
    #[inline(always)]
    pub fn note_access(&mut self, lanes: u64) {
        for absence in &mut self.barriers {
            absence.is_relied_on |= absence.present & lanes != 0;
        }
    }

    #[inline]
    pub fn arrive(&mut self, context: &Context, at: At, meetings: &mut Meetings) -> Flow {
        let (exec, here) = (at.wave.exec() & at.wave.launched, (at.site.pc, at.wave.id.index));
        let first = *meetings.first.get_or_insert(here);
        if first.0 != here.0 && meetings.mismatch.is_none() && context.compiler != Compiler::Gcc {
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
    pub fn released(&mut self, group: &Group) {
        self.first = None;
        self.complete += u64::from(group.live_waves() == group.wave_count);
    }

    /// When the last wave of a group that has had a race ends.
    pub fn explain_race(&self, context: &Context, group: &Group, wave: &Wave) {
        let is_uneven = self.complete < group.barriers_passed() && !self.is_reported;
        let Some([(pc, first), (other_pc, second)]) = self.mismatch.filter(|_| is_uneven) else { return };
        let cause = Cause { kind: FindingKind::BarrierDivergence, pc, detail: 1 };
        let occurrence = Occurrence { dispatch: &context.dispatch, group, wave, lanes: None };
        context.findings.record(cause, occurrence, |finding, _, is_example| {
            if is_example {
                finding.message = "the waves of a work-group drift apart: some run more barriers than others".into();
                finding.wave = Some(first);
                finding.related = vec![context.related(format!("wave {second} meets it at this barrier"), other_pc)];
            }
        });
    }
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
