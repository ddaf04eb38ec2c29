//! Says whether a plain store that another work-group polls can reach that group at all.
//!
//! Each XCD of gfx942 and gfx950 has its own L2. A plain store stays there until something writes it back. Both forms
//! are a race, but only the one with no write-back can hang.

use wavetrap_analysis::Polling;
use wavetrap_isa::op::{Action, Control};
use wavetrap_model::Finding;

use crate::context::Context;

const WRITTEN_BACK: &str =
    "a write-back follows the store, so it leaves this XCD's L2; an atomic store would end the race";
const NOT_WRITTEN_BACK: &str = "no write-back (`buffer_wbl2`) follows the store, so it can stay in this XCD's L2, where a \
    reader on another XCD does not see it; use an atomic store, or a release fence after it";

/// For a race between the plain store at `pc` and an atomic or polling load of another work-group.
pub fn explain(context: &Context, pc: u64, finding: &mut Finding) {
    let Some(store) = context.place(pc) else { return };
    let function = &store.function;
    let polls = |index: usize| {
        let is_load = function.steps[index].memory().is_some_and(|memory| memory.action != Action::Store);
        is_load && matches!(function.polling(&store.program.code, index), Polling::Yes { .. })
    };
    // What a wave can meet after the store, up to where it waits for others.
    let sequel = function.reached_from([store.index], |index| !polls(index));
    // A callee or a caller may hold the write-back.
    let is_whole_kernel = store.pc_of(0) == context.dispatch.kernel.entry()
        && function.steps.iter().all(|step| step.control() != Some(Control::Call));
    if sequel.iter().any(|&index| function.steps[index].control() == Some(Control::WriteBack)) {
        finding.notes.push(WRITTEN_BACK.into());
    } else if is_whole_kernel {
        finding.notes.push(NOT_WRITTEN_BACK.into());
        let poll =
            sequel.iter().flat_map(|&index| function.successors(index)).filter(|next| !sequel.contains(next)).min();
        let message = "the writer then waits here with its store not written back, so both sides can wait for ever";
        finding.related.extend(poll.map(|poll| context.related(message.into(), store.pc_of(poll))));
    }
}
