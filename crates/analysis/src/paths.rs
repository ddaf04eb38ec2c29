//! Carries a small state along every path of a function.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::conditions::Known;
use crate::function::Function;

impl Function {
    /// From the steps `starts` on. `visit` gets each step with the state before it, and gives false where a path ends.
    /// Where paths meet, `join` takes a state into the one that is known, and gives whether that has changed. So a step
    /// may be visited again, with a wider state.
    pub fn along_paths<State: Clone>(
        &self,
        starts: impl IntoIterator<Item = usize>,
        state: State,
        join: impl Fn(&mut State, &State) -> bool,
        visit: impl FnMut(usize, &mut State) -> bool,
    ) {
        self.along_paths_knowing(None, starts, state, join, visit);
    }

    /// The same, without the paths that contradict what is known at the start.
    pub fn along_paths_knowing<State: Clone>(
        &self,
        known: Option<Known>,
        starts: impl IntoIterator<Item = usize>,
        state: State,
        join: impl Fn(&mut State, &State) -> bool,
        mut visit: impl FnMut(usize, &mut State) -> bool,
    ) {
        let join = |(own, known): &mut (State, Option<Known>), (other, known_there): &(State, Option<Known>)| {
            join(own, other) | known.take_if(|_| known_there.is_none()).is_some()
        };
        let mut joins = Joins { states: FxHashMap::default(), open: BTreeSet::new(), join };
        let mut starts = starts.into_iter();
        let at_start = (state, known);
        let first = starts.next();
        starts.for_each(|start| joins.reach(start, &at_start));
        let mut next = first.map(|start| (start, at_start));
        while let Some((mut index, mut state)) = next.take().or_else(|| joins.take_earliest()) {
            while let Some(step) = self.steps.get(index).filter(|_| visit(index, &mut state.0)) {
                state.1 = state.1.filter(|&known| self.outlasts(known, step));
                let is_taken = state.1.and_then(|known| self.is_taken(known, index));
                if let Some(target) = step.jumps_to.filter(|_| is_taken != Some(false)) {
                    joins.reach(target, &state);
                }
                index += 1;
                if is_taken == Some(true) || !step.falls_through() || step.aborts() {
                    break;
                } else if self.steps.get(index).is_some_and(|step| step.is_jumped_to) {
                    joins.reach(index, &state);
                    break;
                }
            }
        }
    }
}

/// The states at the steps that branches lead to.
struct Joins<State, Join> {
    states: FxHashMap<usize, State>,
    /// Those from which the search must go on again.
    open: BTreeSet<usize>,
    join: Join,
}

impl<State: Clone, Join: Fn(&mut State, &State) -> bool> Joins<State, Join> {
    fn reach(&mut self, index: usize, state: &State) {
        let mut has_changed = true;
        let known = self.states.entry(index).and_modify(|known| has_changed = (self.join)(known, state));
        known.or_insert_with(|| state.clone());
        if has_changed {
            self.open.insert(index);
        }
    }

    /// Most branches go forwards, so this order has all ways into a step joined before it goes on.
    fn take_earliest(&mut self) -> Option<(usize, State)> {
        self.open.pop_first().map(|index| (index, self.states[&index].clone()))
    }
}
