//! The control-flow graph of a function, with a node for each step.

use std::collections::HashSet;

use petgraph::algo::dominators;
use petgraph::graph::{DiGraph, NodeIndex};
use wavetrap_isa::op::Control;

use crate::function::Function;

pub type Steps = HashSet<usize>;

/// All steps that `next` leads to from `starts`, and the starts themselves. Only `is_allowed` steps are entered.
fn closure<Next: Iterator<Item = usize>>(
    starts: impl IntoIterator<Item = usize>,
    next: impl Fn(usize) -> Next,
    is_allowed: impl Fn(usize) -> bool,
) -> Steps {
    let mut reached = Steps::new();
    let mut open: Vec<usize> = starts.into_iter().collect();
    while let Some(index) = open.pop() {
        if is_allowed(index) && reached.insert(index) {
            open.extend(next(index));
        }
    }
    reached
}

impl Function {
    /// The next step, if a wave can fall through to it, and then the target of a branch.
    pub fn successors(&self, index: usize) -> impl Iterator<Item = usize> + use<> {
        let step = &self.steps[index];
        let next = Some(index + 1).filter(|&next| next < self.steps.len() && step.falls_through());
        next.into_iter().chain(step.jumps_to)
    }

    pub(crate) fn predecessors(&self, index: usize) -> &[usize] {
        let find_all = || {
            let mut all = vec![Vec::new(); self.steps.len()];
            let targets: Steps = self.steps.iter().filter_map(|step| step.jumps_to).collect();
            for (from, step) in self.steps.iter().enumerate() {
                // The `s_nop`s that align a loop after a jump never run, so they are no way into it.
                let is_reached = from == 0 || targets.contains(&from) || !all[from].is_empty();
                if is_reached || step.control() != Some(Control::Hint) {
                    self.successors(from).for_each(|to| all[to].push(from));
                }
            }
            all
        };
        &self.predecessors.get_or_init(find_all)[index]
    }

    /// Where a wave can get from `starts`, passing only allowed steps.
    pub fn reached_from(&self, starts: impl IntoIterator<Item = usize>, is_allowed: impl Fn(usize) -> bool) -> Steps {
        closure(starts, |index| self.successors(index), is_allowed)
    }

    /// From where a wave can get to `ends`, passing only allowed steps.
    pub(crate) fn leading_to(
        &self,
        ends: impl IntoIterator<Item = usize>,
        is_allowed: impl Fn(usize) -> bool,
    ) -> Steps {
        closure(ends, |index| self.predecessors(index).iter().copied(), is_allowed)
    }

    /// Whether the next step waits for this access to complete, and is no part of a fence.
    pub fn is_awaited_alone(&self, access: usize) -> bool {
        let mut controls = self.steps[access + 1..]
            .iter()
            .map(|step| step.control())
            .filter(|&control| control != Some(Control::Hint));
        let Some(Some(Control::Wait(waits))) = controls.next() else { return false };
        let is_awaited = self.steps[access].effects.counters.iter().any(|&counter| waits.get(counter) == Some(0));
        let after_waits = controls.find(|control| !matches!(control, Some(Control::Wait(_))));
        is_awaited && !matches!(after_waits, Some(Some(Control::Invalidate { .. } | Control::WriteBack)))
    }

    /// The steps that a wave runs or skips as a branch decides: those before its two sides meet again.
    pub(crate) fn guarded_by(&self, branch: usize) -> Steps {
        let join = self.joins.get_or_init(|| self.find_joins())[branch];
        self.reached_from(self.successors(branch), |index| Some(index) != join)
    }

    /// For each step, the first later one that lies on all its ways out of the function: its immediate post-dominator.
    fn find_joins(&self) -> Vec<Option<usize>> {
        let exit = self.steps.len();
        let mut reversed = DiGraph::<(), (), usize>::default();
        for _ in 0..=exit {
            reversed.add_node(());
        }
        for index in 0..exit {
            let is_last = self.successors(index).next().is_none();
            for next in self.successors(index).chain(is_last.then_some(exit)) {
                reversed.add_edge(NodeIndex::new(next), NodeIndex::new(index), ());
            }
        }
        let tree = dominators::simple_fast(&reversed, NodeIndex::new(exit));
        let join_of = |index| tree.immediate_dominator(NodeIndex::new(index)).map(NodeIndex::index);
        (0..exit).map(|index| join_of(index).filter(|&join| join != exit)).collect()
    }
}
