//! Proves that a dispatch will never end, and says who waits for what.
//!
//! Nothing is watched while work-groups keep finishing. When they stop, `probe` looks for a while, at growing
//! intervals. A group is stuck if each of its waves circles, or waits at a barrier for one that does. That is final
//! if it reads no global memory. Otherwise all resident groups must be stuck, no more may fit, and the host must be
//! unable to help.

mod orbit;
mod probe;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use wavetrap_code::Compiler;
use wavetrap_isa::op::Control;
use wavetrap_machine::{AllocationKind, Execution, Group, Wave, WaveId, WaveState};
use wavetrap_model::{Address, Finding, FindingKind, LaneMask};

pub(crate) use probe::Probe;

use crate::races::last_writer;
use crate::watcher::Watcher;
use crate::{Cause, Check, Checkers, Context, Occurrence, names};
use orbit::{Orbit, Poll, Span};

const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// How long a blocked host's other threads get to launch a kernel, and to store to memory that they can see.
const GRACE: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(10)];

/// Whether anything outside the dispatch can still change memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Host {
    #[default]
    Absent,
    /// It waits for the device, where every other dispatch waits too.
    Blocked,
    Busy,
}

#[derive(Default)]
pub(crate) struct Probing {
    is_on: AtomicBool,
    /// A wave has changed much memory, or has run long without circling.
    is_spoiled: AtomicBool,
}

/// The search for a hang in one dispatch.
#[derive(Default)]
pub struct Hang {
    groups_finished: u64,
    pause: Duration,
    next_look: Option<Instant>,
    stuck_since: Option<Instant>,
    is_waiting: bool,
}

type Members<'a> = Vec<(&'a Group, &'a Wave, Option<&'a Orbit>)>;

impl Hang {
    /// Whether only something outside the dispatch can end it, as far as the last look has shown.
    pub fn is_waiting(&self) -> bool {
        self.is_waiting
    }

    /// To be called whenever the execution has paused. Gives a wave that will never end, and records the finding.
    pub fn look(&mut self, checkers: &Checkers, execution: &mut Execution, host: Host) -> Option<WaveId> {
        let (context, finished) = (&*checkers.0, execution.groups_finished());
        let has_advanced = std::mem::replace(&mut self.groups_finished, finished) != finished;
        self.stuck_since = self.stuck_since.filter(|_| !has_advanced);
        self.is_waiting &= !has_advanced;
        if !context.checks.has(Check::Hangs) {
            return None;
        } else if !context.probing.is_on.load(Relaxed) {
            if !has_advanced && self.next_look.is_none_or(|time| Instant::now() >= time) {
                switch(context, execution, true);
            }
            return None;
        }
        let mut probes: Vec<_> = execution
            .observers::<Probe>()
            .map(|probe| std::mem::replace(probe, Probe::new(checkers.0.clone())))
            .collect();
        let watchers: Vec<_> = execution
            .observers::<Watcher>()
            .map(|watcher| std::mem::replace(watcher, Watcher::new(checkers.0.clone())))
            .collect();
        execution.waves().for_each(|(group, _)| probes.iter_mut().for_each(|probe| probe.settle(group)));
        let verdict = if context.probing.is_spoiled.load(Relaxed) {
            Verdict::Moving
        } else {
            self.judge(context, execution, (&probes, &watchers), host)
        };
        execution.observers::<Probe>().zip(probes).for_each(|(place, probe)| *place = probe);
        execution.observers::<Watcher>().zip(watchers).for_each(|(place, watcher)| *place = watcher);
        match verdict {
            Verdict::Stuck(wave) => return Some(wave),
            Verdict::Unknown => {}
            Verdict::Again => switch(context, execution, true),
            Verdict::NeedsMoreGroups => execution.start_more_groups(),
            Verdict::Moving => {
                self.is_waiting = false;
                self.pause = (2 * self.pause + Duration::from_millis(50)).min(LONGEST_PAUSE);
                (self.next_look, self.stuck_since) = (Some(Instant::now() + self.pause), None);
                switch(context, execution, false);
            }
        }
        None
    }

    fn judge(
        &mut self,
        context: &Context,
        execution: &Execution,
        (probes, watchers): (&[Probe], &[Watcher]),
        host: Host,
    ) -> Verdict {
        let orbits: HashMap<_, _> =
            probes.iter().flat_map(|probe| &probe.orbits).filter(|(_, orbit)| orbit.is_closed()).collect();
        if polls_what_changes(probes, orbits.values().copied()) {
            return Verdict::Moving;
        }
        let mut groups: BTreeMap<u64, Members> = BTreeMap::new();
        for (group, wave) in execution.waves() {
            groups.entry(group.index).or_default().push((group, wave, orbits.get(&wave.id).copied()));
        }
        let is_stuck = |members: &Members| {
            let is_blocked = members.iter().any(|(.., orbit)| orbit.is_some_and(|orbit| !orbit.has_barrier));
            members.iter().all(|(_, wave, orbit)| {
                orbit.is_some() || is_blocked && matches!(wave.state, WaveState::AtBarrier { .. })
            })
        };
        let polled = |members: &Members| {
            let polls = members.iter().flat_map(|(.., orbit)| orbit.iter().flat_map(|orbit| &orbit.polls));
            polls.filter_map(|poll| poll.allocation.as_ref()).map(|memory| memory.is_host_visible()).max()
        };
        let mut stuck: Vec<_> =
            groups.values().filter(|members| is_stuck(members) && polled(members).is_none()).collect();
        let is_alone = !stuck.is_empty();
        if !is_alone {
            if groups.is_empty() || !groups.values().all(is_stuck) {
                return Verdict::Unknown;
            } else if execution.groups_not_started() > 0 && (groups.len() as u64) < context.dispatch.residency().groups
            {
                return Verdict::NeedsMoreGroups;
            }
            self.is_waiting = true;
            if host == Host::Busy {
                self.stuck_since = None;
                return Verdict::Again;
            }
            let grace = GRACE[usize::from(groups.values().any(|members| polled(members) == Some(true)))];
            if host == Host::Blocked && self.stuck_since.get_or_insert_with(Instant::now).elapsed() < grace {
                // The host may change memory unseen, so the orbits must close anew.
                return Verdict::Again;
            }
            stuck = groups.values().collect();
        }
        let mut first = None;
        for members in stuck {
            for &(group, wave, orbit) in members {
                let Some(orbit) = orbit.filter(|orbit| {
                    !orbit.polls.is_empty()
                        || !orbit.has_barrier
                        || members.iter().all(|(.., other)| other.is_none_or(|other| other.polls.is_empty()))
                }) else {
                    continue;
                };
                first.get_or_insert(wave.id);
                report(
                    context,
                    watchers,
                    (group, wave, orbit),
                    members,
                    if is_alone { 0 } else { execution.groups_not_started() },
                );
            }
        }
        first.map_or(Verdict::Unknown, Verdict::Stuck)
    }
}

enum Verdict {
    Moving,
    Unknown,
    Again,
    NeedsMoreGroups,
    Stuck(WaveId),
}

/// Whether some wave changes what one of these orbits trusts to stay.
fn polls_what_changes<'a>(probes: &[Probe], orbits: impl Iterator<Item = &'a Orbit>) -> bool {
    let mut changed: Vec<Span> = probes.iter().flat_map(|probe| probe.changed.values().flatten().copied()).collect();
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

fn switch(context: &Context, execution: &mut Execution, is_on: bool) {
    context.probing.is_on.store(is_on, Relaxed);
    context.probing.is_spoiled.store(false, Relaxed);
    execution.observers::<Probe>().for_each(Probe::clear);
    execution.observers_changed();
}

fn report(
    context: &Context,
    watchers: &[Watcher],
    (group, wave, orbit): (&Group, &Wave, &Orbit),
    members: &Members,
    waiting_groups: u64,
) {
    // A loop may also read tables of its code object, which only give it addresses.
    let is_data =
        |poll: &Poll| poll.allocation.as_ref().is_none_or(|memory| memory.purpose.kind != AllocationKind::Code);
    let poll = orbit.polls.iter().max_by_key(|poll| (poll.is_marked, is_data(poll), poll.allocation.is_some()));
    let last = orbit.trace.iter().map(|step| step.pc).max().unwrap_or(wave.pc);
    let cause = Cause { kind: FindingKind::Deadlock, pc: poll.map_or(last, |poll| poll.pc), detail: 0 };
    let occurrence = Occurrence { dispatch: &context.dispatch, group, wave, lanes: None };
    context.findings.record(cause, occurrence, |finding: &mut Finding, _, is_example| {
        if !is_example {
            return;
        }
        let lanes = orbit.lanes | poll.map_or(0, |poll| poll.lanes);
        (finding.lanes, finding.related, finding.notes) = (Some(LaneMask(lanes)), Vec::new(), Vec::new());
        finding.message = "the wave is in a loop that nothing can end".into();
        if let Some(poll) = poll {
            let (place, value) = (names::place(context, poll.allocation.as_ref(), poll.address), poll.value(group));
            finding.message = format!("the wave polls {place}, which holds {value:#x}, and no wave that can run will change it");
            finding.address = Some(Address(poll.address));
            finding.related = match &poll.allocation {
                Some(memory) => last_writer(context, memory, poll.address),
                None => watchers.iter().filter_map(|watcher| watcher.last_lds_writer(group, poll.address)).collect(),
            };
        }
        let parked = LaneMask(wave.launched & !lanes);
        if let Some(pc) = resumption(context, last).filter(|_| !parked.is_empty() && context.compiler != Compiler::Gcc) {
            let mut related = context.related("these lanes are parked until the others leave the loop, and would resume here".into(), pc);
            (related.wave, related.lanes) = (Some(wave.id.index), Some(parked));
            finding.related.push(related);
        }
        let waiting = members.iter().filter_map(|(_, other, orbit)| match other.state {
            WaveState::AtBarrier { pc } if orbit.is_none() => Some(pc),
            _ => None,
        });
        if let Some(pc) = waiting.clone().next() {
            let message = format!("{} of its work-group's waves wait for it at this barrier", waiting.count());
            finding.related.push(context.related(message, pc));
        }
        if waiting_groups > 0 {
            let (residency, target) = (context.dispatch.residency(), context.dispatch.kernel.target());
            finding.notes.push(format!(
                "{waiting_groups} work-groups cannot start: a typical {target} holds {} of this kernel's at once, limited by {}",
                residency.groups, residency.limited_by
            ));
        }
    });
}

/// The first instruction after a loop that changes EXEC, or that ends the wave.
fn resumption(context: &Context, last: u64) -> Option<u64> {
    let place = context.place(last)?;
    let steps = &place.function.steps;
    (place.index + 1..steps.len()).find_map(|index| match steps[index].control() {
        Some(Control::End) => Some(place.pc_of(index)),
        _ => (steps[index - 1].writes_exec() && index > place.index + 1).then(|| place.pc_of(index)),
    })
}
