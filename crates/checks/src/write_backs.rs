//! Says whether a plain store that another work-group polls can reach that group at all.
//!
//! Each XCD of gfx942 and gfx950 has its own L2. A plain store stays there until something writes it back. Both forms
//! are a race, but only the one with no write-back can hang.

use std::collections::HashSet;

use wavetrap_analysis::Polling;
use wavetrap_isa::op::{Action, Control};
use wavetrap_model::Finding;

use crate::Context;
use crate::code::Place;

const WRITTEN_BACK: &str =
    "a write-back follows the store, so it leaves this XCD's L2; an atomic store would end the race";
const NOT_WRITTEN_BACK: &str = "no write-back (`buffer_wbl2`) follows the store, so it can stay in this XCD's L2, where a \
    reader on another XCD does not see it; use an atomic store, or a release fence after it";

/// What a wave can meet after a store, up to where it waits for others.
#[derive(Default)]
struct Sequel {
    has_write_back: bool,
    /// The step of a load that polls.
    poll: Option<usize>,
}

fn sequel_of(store: &Place) -> Sequel {
    let function = &store.function;
    let mut sequel = Sequel::default();
    let mut seen = HashSet::new();
    let mut open = vec![store.index];
    while let Some(index) = open.pop() {
        let step = &function.steps[index];
        let is_load = step.memory().is_some_and(|memory| memory.action != Action::Store);
        if step.control() == Some(Control::WriteBack) {
            sequel.has_write_back = true;
        } else if is_load && matches!(function.polling(&store.program.code, index), Polling::Yes { .. }) {
            sequel.poll = sequel.poll.or(Some(index));
        } else {
            open.extend(function.successors(index).filter(|&next| seen.insert(next)));
        }
    }
    sequel
}

impl Context {
    /// For a race between the plain store at `pc` and an atomic or polling load of another work-group.
    pub(crate) fn tell_of_write_back(&self, pc: u64, finding: &mut Finding) {
        let Some(store) = self.place(pc).filter(|_| self.model.has_split_l2) else { return };
        let sequel = sequel_of(&store);
        // A callee or a caller may hold the write-back.
        let is_whole_kernel = store.pc_of(0) == self.dispatch.kernel.entry()
            && store.function.steps.iter().all(|step| step.control() != Some(Control::Call));
        if sequel.has_write_back {
            finding.notes.push(WRITTEN_BACK.into());
        } else if is_whole_kernel {
            finding.notes.push(NOT_WRITTEN_BACK.into());
            let message = "the writer then waits here with its store not written back, so both sides can wait for ever";
            finding.related.extend(sequel.poll.map(|poll| self.related(message.into(), store.pc_of(poll))));
        }
    }
}
