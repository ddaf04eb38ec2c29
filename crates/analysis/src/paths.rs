//! Carries a small state along every path of a function.

use std::collections::BTreeSet;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::function::Function;

/// With more states than this, paths are no longer kept apart by what is known on them.
const MOST_STATES_APART: usize = 4096;

/// Learns something along a path, and so rules out some of the ways on. Paths on which it knows different things are
/// kept apart where they meet.
pub trait Guide {
    type Knowledge: Copy + Ord + Hash;
    const NOTHING: Self::Knowledge;

    /// After a step that jumps, or one that falls through. `None` if that cannot happen.
    fn after(&self, index: usize, known: Self::Knowledge, is_taken: bool) -> Option<Self::Knowledge>;
}

/// Allows every path of the graph.
pub struct Unguided;

impl Guide for Unguided {
    type Knowledge = ();
    const NOTHING: () = ();

    #[inline]
    fn after(&self, _: usize, _: (), _: bool) -> Option<()> {
        Some(())
    }
}

impl Function {
    /// From the steps `starts` on. `visit` gets each step with the state before it, and gives false where a path ends.
    /// Where paths meet, `join` takes a state into the one that is known, and gives whether that has changed. So a step
    /// may be visited again, with a wider state.
    pub fn along_paths<State: Clone>(
        &self,
        starts: impl IntoIterator<Item = usize>,
        state: State,
        join: impl Fn(&mut State, &State) -> bool,
        mut visit: impl FnMut(usize, &mut State) -> bool,
    ) {
        let starts = starts.into_iter().map(|start| (start, ()));
        self.along_guided_paths(&Unguided, starts, state, join, |index, (), state| visit(index, state));
    }

    /// The same, for the paths that a guide allows. Each start and each visit comes with what the guide knows there.
    pub fn along_guided_paths<G: Guide, State: Clone>(
        &self,
        guide: &G,
        starts: impl IntoIterator<Item = (usize, G::Knowledge)>,
        state: State,
        join: impl Fn(&mut State, &State) -> bool,
        mut visit: impl FnMut(usize, G::Knowledge, &mut State) -> bool,
    ) {
        let mut joins = Joins::<G, _, _> { states: FxHashMap::default(), open: BTreeSet::new(), join };
        let mut starts = starts.into_iter();
        let first = starts.next();
        starts.for_each(|(start, known)| joins.reach(start, known, &state));
        let mut next = first.map(|start| (start, state));
        while let Some(((mut index, mut known), mut state)) = next.take().or_else(|| joins.take_earliest()) {
            while let Some(step) = self.steps.get(index).filter(|_| visit(index, known, &mut state)) {
                if let Some(target) = step.jumps_to {
                    guide.after(index, known, true).inspect(|&known| joins.reach(target, known, &state));
                }
                let goes_on = step.falls_through() && !step.aborts();
                let Some(later) = guide.after(index, known, false).filter(|_| goes_on) else { break };
                known = later;
                index += 1;
                if self.steps.get(index).is_some_and(|step| step.is_jumped_to) {
                    joins.reach(index, known, &state);
                    break;
                }
            }
        }
    }
}

/// The states at the steps that branches lead to.
struct Joins<G: Guide, State, Join> {
    states: FxHashMap<(usize, G::Knowledge), State>,
    /// Those from which the search must go on again.
    open: BTreeSet<(usize, G::Knowledge)>,
    join: Join,
}

impl<G: Guide, State: Clone, Join: Fn(&mut State, &State) -> bool> Joins<G, State, Join> {
    fn reach(&mut self, index: usize, known: G::Knowledge, state: &State) {
        let place = (index, if self.states.len() < MOST_STATES_APART { known } else { G::NOTHING });
        let mut has_changed = true;
        let entry = self.states.entry(place).and_modify(|earlier| has_changed = (self.join)(earlier, state));
        entry.or_insert_with(|| state.clone());
        if has_changed {
            self.open.insert(place);
        }
    }

    /// Most branches go forwards, so this order has all ways into a step joined before it goes on.
    fn take_earliest(&mut self) -> Option<((usize, G::Knowledge), State)> {
        self.open.pop_first().map(|place| (place, self.states[&place].clone()))
    }
}
