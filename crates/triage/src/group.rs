//! Waves grouped by PC. Waves whose source gave no PC are grouped by their source line.

use std::cmp::Reverse;
use std::collections::HashMap;

use wavetrap_isa::Listed;
use wavetrap_model::{Address, Location, Snapshot, State, Wave};

use crate::code::{CodeMap, Reach};
use crate::loops::Loop;
use crate::state;

/// Waves at more PCs than this are not stuck.
const GROUPS_SEARCHED_FOR_LOOPS: usize = 256;

#[derive(Clone, Debug, Default)]
pub struct Group {
    /// From 1, largest first.
    pub number: usize,
    /// Includes waves that a dump counted and did not list.
    pub count: u64,
    /// Indices into [`Snapshot::waves`]. Never empty.
    pub waves: Vec<usize>,
    /// The wave whose code and call stack stand for the group.
    pub example: usize,
    /// The most common first.
    pub states: Vec<(State, u64)>,
    pub location: Location,
    /// The loop round its PC, if that is endless or polls memory.
    pub endless: Option<Loop>,
}

impl Group {
    pub fn count_in(&self, state: State) -> u64 {
        self.states.iter().find(|entry| entry.0 == state).map_or(0, |entry| entry.1)
    }

    /// Its PC is then no more to be believed than its waves.
    pub fn is_torn(&self) -> bool {
        self.count_in(State::Torn) == self.count
    }

    pub(crate) fn recount(&mut self, waves: &[Wave], states: &[State]) {
        self.states.clear();
        for &index in &self.waves {
            match self.states.iter_mut().find(|entry| entry.0 == states[index]) {
                Some(entry) => entry.1 += waves[index].count(),
                None => self.states.push((states[index], waves[index].count())),
            }
        }
        self.states.sort_by_key(|&(state, count)| (Reverse(count), state));
        self.count = self.states.iter().map(|entry| entry.1).sum();
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Key<'a> {
    Pc(Address),
    Line(Option<&'a str>, Option<&'a str>, Option<u32>),
}

fn key(wave: &Wave) -> Key<'_> {
    match (wave.pc, wave.stack.first()) {
        (Some(pc), _) => Key::Pc(pc),
        (None, Some(top)) => Key::Line(top.function.as_deref(), top.file.as_deref(), top.line),
        (None, None) => Key::Line(wave.kernel.as_deref(), None, None),
    }
}

/// The groups, and the state of each wave.
pub(crate) fn by_pc(snapshot: &Snapshot, code: &CodeMap) -> (Vec<Group>, Vec<State>) {
    let waves = &snapshot.waves;
    let mut positions = HashMap::new();
    let mut groups = Vec::<Group>::new();
    for (index, wave) in waves.iter().enumerate() {
        let position = *positions.entry(key(wave)).or_insert(groups.len());
        if position == groups.len() {
            groups.push(Group { waves: Vec::with_capacity(1), states: Vec::with_capacity(1), ..Group::default() });
        }
        groups[position].waves.push(index);
    }
    drop(positions);
    let mut states = vec![State::Unknown; waves.len()];
    let stopped = snapshot.stop.as_ref().and_then(|stop| stop.wave);
    // A group is large, and there may be a million. This sort moves each once, and needs no copy of them.
    groups.sort_by_cached_key(|group| Reverse(group.waves.len()));
    for (position, group) in groups.iter_mut().enumerate() {
        let merit = |&index: &usize| {
            let wave = &waves[index];
            (wave.torn, Some(index) != stopped, wave.halted != Some(true), wave.gprs.is_none())
        };
        group.example = group.waves.iter().copied().min_by_key(merit).unwrap_or_default();
        group.location = code.locate(&waves[group.example]);
        if let Some(pc) = group.location.pc.filter(|_| position < GROUPS_SEARCHED_FOR_LOOPS) {
            group.endless = Loop::find(&code.around(&waves[group.example], Reach::of(64)), pc);
        }
        let listed = group.location.instruction.as_deref().and_then(Listed::of);
        for &index in &group.waves {
            states[index] = state::of(&waves[index], listed.as_ref(), group.endless.as_ref());
        }
        group.recount(waves, &states);
    }
    groups.sort_by_cached_key(|group| (Reverse(group.count), group.is_torn(), group.location.pc));
    (1..).zip(&mut groups).for_each(|(number, group)| group.number = number);
    (groups, states)
}
