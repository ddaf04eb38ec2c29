//! From the orbits of all workers to the work-groups that are stuck.

use std::collections::{BTreeMap, HashMap};

use wavetrap_machine::{Allocation, Execution, Group, Wave, WaveState};

use super::orbit::{Orbit, Span};
use super::recorder::Recorder;

/// A resident work-group, and its waves that have not ended.
pub struct Resident<'a> {
    pub group: &'a Group,
    pub(super) members: Vec<Member<'a>>,
}

pub(super) struct Member<'a> {
    pub wave: &'a Wave,
    /// If it is closed.
    pub orbit: Option<&'a Orbit>,
}

/// What the recording shows.
pub enum Standstill<'a> {
    /// Some wave changes what another polls.
    None,
    /// Some orbits have yet to close.
    Unknown,
    /// These work-groups poll no global memory, so nothing outside them can help.
    Final(Vec<Resident<'a>>),
    /// All resident work-groups are stuck, unless something outside them changes memory.
    Waiting(Vec<Resident<'a>>),
}

pub fn standstill<'a>(execution: &'a Execution, recorders: &[&'a Recorder]) -> Standstill<'a> {
    let orbits = recorders.iter().flat_map(|recorder| &recorder.orbits);
    let closed: HashMap<_, _> = orbits.filter(|(_, orbit)| orbit.is_closed()).collect();
    if polls_what_changes(recorders, closed.values().copied()) {
        return Standstill::None;
    }
    let mut by_index = BTreeMap::new();
    for (group, wave) in execution.waves() {
        let resident = by_index.entry(group.index).or_insert_with(|| Resident { group, members: Vec::new() });
        resident.members.push(Member { wave, orbit: closed.get(&wave.id).copied() });
    }
    let is_final = |resident: &Resident| resident.is_stuck() && resident.polled().next().is_none();
    let (stuck_for_good, others): (Vec<_>, Vec<_>) = by_index.into_values().partition(is_final);
    if !stuck_for_good.is_empty() {
        Standstill::Final(stuck_for_good)
    } else if !others.is_empty() && others.iter().all(Resident::is_stuck) {
        Standstill::Waiting(others)
    } else {
        Standstill::Unknown
    }
}

impl Resident<'_> {
    pub(super) fn orbits(&self) -> impl Iterator<Item = &Orbit> {
        self.members.iter().filter_map(|member| member.orbit)
    }

    fn is_stuck(&self) -> bool {
        let barrier_is_blocked = self.orbits().any(|orbit| !orbit.has_barrier);
        let waits_for_good = |wave: &Wave| barrier_is_blocked && matches!(wave.state, WaveState::AtBarrier { .. });
        self.members.iter().all(|member| member.orbit.is_some() || waits_for_good(member.wave))
    }

    /// The global memory that its waves poll.
    pub fn polled(&self) -> impl Iterator<Item = &Allocation> {
        self.orbits().flat_map(|orbit| &orbit.polls).filter_map(|poll| poll.allocation.as_deref())
    }

    /// Its waves that are in a loop, but for those that only go from barrier to barrier while another polls, and
    /// those that poll LDS while another polls global memory.
    pub(super) fn culprits(&self) -> impl Iterator<Item = (&Wave, &Orbit)> {
        let any_polls = self.orbits().any(|orbit| !orbit.polls.is_empty());
        let polls_global = |orbit: &Orbit| orbit.polls.iter().any(|poll| poll.allocation.is_some());
        let any_polls_global = self.orbits().any(polls_global);
        let is_bystander = move |orbit: &Orbit| match orbit.polls.is_empty() {
            true => any_polls && orbit.has_barrier,
            false => any_polls_global && !polls_global(orbit),
        };
        let looping = self.members.iter().filter_map(|member| Some((member.wave, member.orbit?)));
        looping.filter(move |(_, orbit)| !is_bystander(orbit))
    }
}

/// Whether some wave changes what one of these orbits trusts to stay.
fn polls_what_changes<'a>(recorders: &[&Recorder], orbits: impl Iterator<Item = &'a Orbit>) -> bool {
    let mut changed: Vec<Span> =
        recorders.iter().flat_map(|recorder| recorder.changed.values().flatten().copied()).collect();
    changed.sort_unstable();
    changed.dedup_by(|next, kept| {
        let is_joined = kept.meets(next);
        kept.end = if is_joined { kept.end.max(next.end) } else { kept.end };
        is_joined
    });
    orbits.flat_map(|orbit| &orbit.polls).any(|poll| {
        let after = changed.partition_point(|span| (span.group, span.start) < (poll.span.group, poll.span.end));
        changed[..after].last().is_some_and(|span| span.meets(&poll.span))
    })
}
