//! Registers that can be used while their load is in flight, and stores to LDS that can be in flight at a barrier.

use std::collections::HashMap;

use wavetrap_analysis::{Function, Step};
use wavetrap_checks::{EarlyUse, End, FlatAccesses, InFlight, Meeting, WaitPaths};
use wavetrap_isa::op::{Action, Control, Space};
use wavetrap_model::{FindingKind, Related};

use crate::flaw::{Flaw, Subject, one_for_each_gap};

/// The functions of a code object that are no kernels.
pub struct Callees<'a> {
    /// By address, each with what may be in flight when it returns, and where that was issued.
    functions: HashMap<u64, (WaitPaths<'a>, Vec<(u64, InFlight)>)>,
}

impl<'a> Callees<'a> {
    pub fn new(functions: &'a [Function]) -> Callees<'a> {
        let with_loads_at_return = |function: &'a Function| {
            let paths = WaitPaths::new(function, FlatAccesses::NeedOneWait);
            let mut left = Vec::new();
            for (index, load) in paths.loads() {
                let is_left = |end: &End| matches!(end.meeting, Meeting::Exit) && is_return(&function.steps[end.step]);
                let ends = paths.follow_after(index, load).into_iter().filter(is_left);
                left.extend(ends.map(|end| (function.steps[index].address, end.operation)));
            }
            (function.address, (paths, left))
        };
        Callees { functions: functions.iter().map(with_loads_at_return).collect() }
    }

    fn called_by(&self, step: &Step) -> Option<&(WaitPaths<'a>, Vec<(u64, InFlight)>)> {
        self.functions.get(&step.calls?)
    }
}

fn is_return(step: &Step) -> bool {
    step.control() == Some(Control::Jump) && !step.is_computed_jump()
}

struct Missing {
    issued_at: u64,
    needed_at: u64,
    /// None at a barrier.
    early_use: Option<EarlyUse>,
    operation: InFlight,
}

impl Missing {
    fn at(function: &Function, end: &End, issued_at: u64) -> Option<Missing> {
        let early_use = match end.meeting {
            Meeting::Use(early_use) => Some(early_use),
            Meeting::Barrier if uses_lds_after(function, end.step) => None,
            _ => return None,
        };
        Some(Missing { issued_at, needed_at: function.steps[end.step].address, early_use, operation: end.operation })
    }
}

pub fn check(subject: Subject, function: &Function, callees: &Callees) -> Vec<Flaw> {
    let paths = WaitPaths::new(function, FlatAccesses::NeedOneWait);
    let mut missing = Vec::new();
    for (index, step) in function.steps.iter().enumerate() {
        let own = paths.issued_by(index).filter(|_| !step.effects.writes.is_empty() || stores_to_lds(step));
        let from_callee = callees.called_by(step).into_iter().flat_map(|(_, left)| left.iter().copied());
        for (issued_at, operation) in own.map(|own| (step.address, own)).into_iter().chain(from_callee) {
            let (exits, mut ends): (Vec<_>, _) =
                paths.follow_after(index, operation).into_iter().partition(|end| matches!(end.meeting, Meeting::Exit));
            for exit in exits {
                let Some((callee, _)) = callees.called_by(&function.steps[exit.step]) else { continue };
                let ends = callee.follow_from_entry(exit.operation);
                missing.extend(ends.iter().filter_map(|end| Missing::at(callee.function, end, issued_at)));
            }
            if !ends.is_empty() {
                paths.keep_possible(index, operation, &mut ends);
                missing.extend(ends.iter().filter_map(|end| Missing::at(function, end, issued_at)));
            }
        }
    }
    // The newest operation needs the tightest wait.
    missing.reverse();
    one_for_each_gap(missing, |it| (it.issued_at, it.needed_at)).iter().map(|missing| flaw(subject, missing)).collect()
}

fn stores_to_lds(step: &Step) -> bool {
    step.memory().is_some_and(|memory| {
        memory.space == Space::Lds && memory.action != Action::Load && memory.copy_counter().is_none()
    })
}

/// Before the next barrier.
fn uses_lds_after(function: &Function, barrier: usize) -> bool {
    let mut is_used = false;
    function.along_paths(
        [barrier + 1],
        (),
        |_, _| false,
        |index, _| {
            let step = &function.steps[index];
            is_used |= step.memory().is_some_and(|memory| memory.space == Space::Lds);
            !is_used && !matches!(step.control(), Some(Control::Barrier | Control::BarrierSignal { .. }))
        },
    );
    is_used
}

fn flaw(subject: Subject, missing: &Missing) -> Flaw {
    let waits = missing.operation.waits(subject.code.target());
    let issued = subject.location(missing.issued_at);
    let rule = if missing.early_use.is_some() { "register" } else { "barrier" };
    subject.flaw(FindingKind::MissingWait, rule, missing.needed_at, |finding| match missing.early_use {
        Some(early_use) => early_use.describe(finding, &waits, issued),
        None => {
            finding.message = format!(
                "a store to LDS is in flight at this barrier, and LDS is used after it: {} is missing",
                waits.join(" with ")
            );
            finding.related =
                vec![Related { message: "the store is here".into(), location: issued, ..Related::default() }];
        }
    })
}
