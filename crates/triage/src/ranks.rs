//! Which rank of a job differs from the others.
//!
//! Each process loads its code at addresses of its own, and healthy ranks differ in small ways too. So ranks are
//! compared by ever finer likenesses, and the coarsest one that singles out a minority is reported.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use wavetrap_model::{Snapshot, State, number_ranges};

use crate::group::Group;
use crate::words::place;
use wavetrap_model::counted;

/// Ranks, or files, that are alike.
#[derive(Clone, Debug, Serialize)]
pub struct RankSet {
    /// Such as `ranks 0-2,4`.
    pub name: String,
    /// Indices into [`Snapshot::parts`].
    pub parts: Vec<usize>,
    /// What the first of them is doing.
    pub description: String,
    /// The number of the group that the description is about.
    pub group: Option<usize>,
    /// They are fewer than the largest set.
    pub differs: bool,
}

/// The waves of one rank, by group and state.
#[derive(Default)]
struct Census(BTreeMap<(usize, State), u64>);

impl Census {
    const LIKENESSES: usize = 5;

    fn total(&self) -> u64 {
        self.0.values().sum()
    }

    /// The waves that failed, or else the largest group.
    fn main(&self) -> Option<(usize, State, u64)> {
        let main = self.0.iter().min_by_key(|&(&(_, state), &count)| (state.min(State::Breakpoint), Reverse(count)))?;
        Some((main.0.0, main.0.1, *main.1))
    }

    fn likeness(&self, level: usize, groups: &[Group]) -> String {
        let Some((main, state, _)) = self.main() else { return String::new() };
        let function =
            |group: usize| groups[group].location.symbol.as_ref().or(groups[group].location.function.as_ref());
        // Code is loaded at a page boundary, so the low bits of a PC are the same in every process.
        let spot = |group: usize| {
            (function(group), groups[group].location.line, groups[group].location.pc.map(|pc| pc.0 & 0xfff))
        };
        match level {
            0 => format!("{:?}", (function(main), state.min(State::Breakpoint))),
            1 => format!("{:?}", (function(main), state)),
            2 => format!("{:?}", (spot(main), state)),
            3 => format!("{:?}", self.0.keys().map(|&(group, _)| spot(group)).collect::<BTreeSet<_>>()),
            _ => format!("{:?}", (function(main), self.total())),
        }
    }

    fn describe(&self, groups: &[Group]) -> String {
        let Some((group, state, count)) = self.main() else { return "no waves".into() };
        let share = if count == self.total() { String::new() } else { format!("{count} of ") };
        format!("{share}{} at {}, {state}", counted(self.total(), "wave"), place(&groups[group].location))
    }
}

/// Largest first. Empty unless the snapshot has several ranks, or several files with waves.
pub(crate) fn compare(snapshot: &Snapshot, groups: &[Group], states: &[State]) -> Vec<RankSet> {
    if snapshot.parts.len() < 2 || snapshot.waves.is_empty() {
        return Vec::new();
    }
    let ranked = snapshot.parts.iter().enumerate().filter(|(_, part)| part.rank.is_some());
    let mut censuses: BTreeMap<usize, Census> = ranked.map(|(index, _)| (index, Census::default())).collect();
    for (position, group) in groups.iter().enumerate() {
        for (wave, state) in group.waves.iter().map(|&index| (&snapshot.waves[index], states[index])) {
            if !wave.torn && (wave.part as usize) < snapshot.parts.len() {
                *censuses.entry(wave.part as usize).or_default().0.entry((position, state)).or_default() +=
                    wave.count();
            }
        }
    }
    if censuses.len() < 2 {
        return Vec::new();
    }
    let split = |level| {
        let mut sets = BTreeMap::<String, Vec<usize>>::new();
        censuses.iter().for_each(|(&part, census)| sets.entry(census.likeness(level, groups)).or_default().push(part));
        let mut sets = Vec::from_iter(sets.into_values());
        sets.sort_by_key(|parts| (Reverse(parts.len()), parts[0]));
        sets
    };
    let splits: Vec<_> = (0..Census::LIKENESSES).map(split).collect();
    let singles_out = |sets: &&Vec<Vec<usize>>| sets.len() > 1 && 2 * sets[0].len() > censuses.len();
    let telling = splits.first().filter(|sets| sets.len() > 1).or(splits.iter().find(singles_out));
    let sets = telling.or(splits[..3].iter().find(|sets| sets.len() == 2)).unwrap_or(&splits[0]);
    let set = |parts: &Vec<usize>| RankSet {
        name: name(snapshot, parts),
        parts: parts.clone(),
        description: censuses[&parts[0]].describe(groups),
        group: censuses[&parts[0]].main().map(|(position, ..)| groups[position].number),
        differs: parts.len() < sets[0].len(),
    };
    sets.iter().map(set).collect()
}

fn name(snapshot: &Snapshot, parts: &[usize]) -> String {
    const MOST_FILES: usize = 4;
    let ranks: Option<BTreeSet<u64>> = parts.iter().map(|&part| snapshot.parts[part].rank.map(u64::from)).collect();
    if let Some(ranks) = ranks {
        return format!("rank{} {}", if ranks.len() == 1 { "" } else { "s" }, number_ranges(&Vec::from_iter(ranks)));
    }
    let names: Vec<&str> = parts.iter().take(MOST_FILES).map(|&part| snapshot.parts[part].name.as_str()).collect();
    let rest = (parts.len() > MOST_FILES).then(|| format!(" and {} more", parts.len() - MOST_FILES));
    names.join(", ") + &rest.unwrap_or_default()
}
