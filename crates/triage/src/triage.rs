//! Puts the code, the groups and the verdict of one snapshot together.

use wavetrap_model::{Passed, Snapshot, State};

use crate::code::CodeMap;
use crate::group::{self, Group};
use crate::ranks::{self, RankSet};
use crate::verdict::{self, Verdict};

/// A snapshot, and what follows from it.
pub struct Triage<'a> {
    pub snapshot: &'a Snapshot,
    pub code: CodeMap<'a>,
    /// One for each of the snapshot's waves.
    pub states: Vec<State>,
    /// One for each PC, largest first.
    pub groups: Vec<Group>,
    /// Largest first. Empty unless the snapshot has several ranks.
    pub ranks: Vec<RankSet>,
    pub verdict: Verdict,
}

impl<'a> Triage<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Triage<'a> {
        let code = CodeMap::new(snapshot);
        let (groups, states) = group::by_pc(snapshot, &code);
        let ranks = ranks::compare(snapshot, &groups, &states);
        let verdict = verdict::Case { snapshot, code: &code, groups: &groups, states: &states }.verdict(&ranks);
        Triage { snapshot, code, states, groups, ranks, verdict }
    }

    /// Narrows the groups to some of their waves. They keep their numbers, and the verdict stays that of all.
    pub fn keep(&mut self, wanted: impl Fn(usize, State, &Group) -> bool) {
        for group in &mut self.groups {
            group.waves = group.waves.iter().copied().filter(|&wave| wanted(wave, self.states[wave], group)).collect();
            group.recount(&self.snapshot.waves, &self.states);
        }
        self.groups.retain(|group| !group.waves.is_empty());
        self.groups.sort_by_cached_key(|group| std::cmp::Reverse(group.count));
    }

    /// Those of one of the snapshot's dispatches, as far as they are known.
    pub fn arguments(&self, dispatch: u32) -> Vec<Passed> {
        crate::arguments::of(self.snapshot, &self.code, dispatch)
    }

    /// The indices of the waves that are in some group, in the snapshot's order.
    pub fn waves(&self) -> Vec<usize> {
        let mut waves: Vec<usize> = self.groups.iter().flat_map(|group| &group.waves).copied().collect();
        waves.sort_unstable();
        waves
    }
}
