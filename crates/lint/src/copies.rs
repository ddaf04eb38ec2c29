//! Copies to LDS that nothing waits for. Which bytes a copy writes shows only when it runs, so this is all that the code
//! alone proves.

use wavetrap_analysis::{Function, Step};
use wavetrap_isa::op::{Action, Control, Counter, Space};
use wavetrap_model::{FindingKind, Related};

use crate::flaw::{Flaw, Subject};

/// One flaw for each counter, in a kernel that reads LDS after such a copy, and has no way to learn of its end.
pub fn check(subject: Subject, function: &Function) -> Vec<Flaw> {
    let steps = &function.steps;
    let flaw = |counter: Counter| {
        let is_load = |step: &Step| {
            step.memory().is_some_and(|it| it.copy_counter() == Some(counter) && it.action == Action::Load)
        };
        let copy = steps.iter().position(is_load)?;
        if steps.iter().any(|step| may_show_end(step, counter)) {
            return None;
        }
        let read = steps[copy..].iter().find(|step| reads_lds(step))?;
        let wait = counter.wait_instruction(0, subject.code.target());
        Some(subject.flaw(FindingKind::MissingWait, "copy", read.address, |finding| {
            finding.message =
                format!("LDS is read after a copy to it that the kernel never waits for: `{wait}` is missing");
            let location = subject.location(steps[copy].address);
            finding.related = vec![Related { message: "the copy starts here".into(), location, ..Related::default() }];
        }))
    };
    let is_kernel = function.address == subject.kernel.entry_address;
    Counter::OF_COPIES.into_iter().filter(|_| is_kernel).filter_map(flaw).collect()
}

fn reads_lds(step: &Step) -> bool {
    step.memory().is_some_and(|memory| memory.space == Space::Lds && memory.action == Action::Load)
}

/// A wave that polls a barrier in LDS reads one word for all its lanes, and sleeps or loops. A callee may wait too.
fn may_show_end(step: &Step, counter: Counter) -> bool {
    match step.control() {
        Some(Control::Wait(waits)) => waits.get(counter).is_some(),
        Some(Control::Call | Control::Sleep) => true,
        _ => step
            .memory()
            .is_some_and(|memory| memory.space == Space::Lds && matches!(memory.action, Action::Atomic(..))),
    }
}
