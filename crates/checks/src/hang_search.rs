//! When to look for a hang, and how long to wait for the host. `checkers::hangs` has the algorithm.

use std::time::{Duration, Instant};

use wavetrap_machine::{Allocation, Execution, Group, WaveId};
use wavetrap_model::Related;

use crate::checkers::Check;
use crate::checkers::hangs::polled::Polled;
use crate::checkers::hangs::proof::{Resident, Standstill, standstill};
use crate::checkers::hangs::report::{Deadlock, wait_of};
use crate::checkers::hangs::{Host, Others, Recorder};
use crate::dispatch::Checkers;
use crate::monitor::{Monitor, Monitored, Slots};

const SHORTEST_REST: Duration = Duration::from_millis(50);
const LONGEST_REST: Duration = Duration::from_secs(2);
/// How long a blocked host's other threads get to launch a kernel.
const GRACE_TO_LAUNCH: Duration = Duration::from_secs(2);
/// And to store to memory that they can see.
const GRACE_TO_STORE: Duration = Duration::from_secs(10);
/// How often a dispatch that naps looks at what it polls.
const NAP_STEP: Duration = Duration::from_millis(1);

/// The search for a hang in one dispatch.
#[derive(Default)]
pub struct Hang {
    groups_finished: u64,
    rest: Duration,
    next_look: Option<Instant>,
    stuck_since: Option<Instant>,
    is_waiting: bool,
    wait: Option<Related>,
    /// Nothing else has been able to go on at some look, so a finding may come to need the wait's words and source line.
    /// A library's debug information can take seconds to read.
    describes_wait: bool,
    /// As it was at the last look that found all waves stuck.
    polled: Option<Polled>,
    /// The last look found them stuck on the same values as the look before, and changing nothing.
    is_idle: bool,
    /// For the finding. The caller keeps this up to date while the host is blocked.
    pub others: Others,
}

enum Next {
    Rest,
    KeepRecording,
    /// The host may change memory unseen, so the orbits must close anew.
    RecordAgain,
    StartMoreGroups,
    GiveUp(WaveId),
}

impl Hang {
    /// Whether only something outside the dispatch can end it, as far as the last look has shown.
    pub fn is_waiting(&self) -> bool {
        self.is_waiting
    }

    /// Where it waits then, and for what. This has only the GPU until the host has been blocked.
    pub fn wait(&self) -> Option<&Related> {
        self.wait.as_ref().filter(|_| self.is_waiting)
    }

    /// If running the waves would change nothing, sleeps until what they poll changes. Gives whether they are still idle
    /// after `longest`.
    pub fn nap(&self, longest: Duration) -> bool {
        let Some(polled) = self.polled.as_ref().filter(|_| self.is_idle) else { return false };
        let end = Instant::now() + longest;
        while !polled.has_changed() {
            if Instant::now() >= end {
                return true;
            }
            std::thread::sleep(NAP_STEP);
        }
        false
    }

    /// To be called whenever the execution has paused. Gives a wave that will never end, and records the finding.
    pub fn look(&mut self, checkers: &Checkers, execution: &mut Execution, host: Host) -> Option<WaveId> {
        let shared = &*checkers.0;
        let finished = execution.groups_finished();
        let has_advanced = std::mem::replace(&mut self.groups_finished, finished) != finished;
        if has_advanced {
            self.stuck_since = None;
            self.is_waiting = false;
        }
        self.is_idle = false;
        self.describes_wait |= host.is_blocked();
        if !shared.context.is_on(Check::Hangs.name()) {
            return None;
        } else if !shared.checkers.hangs.is_recording() {
            if !has_advanced && self.next_look.is_none_or(|time| Instant::now() >= time) {
                set_recording(shared, execution, true);
            }
            return None;
        }
        // The execution cannot lend its observers and its waves at once.
        let mut slots: Vec<_> =
            execution.observers::<Monitor>().map(|monitor| std::mem::take(&mut monitor.slots)).collect();
        for (group, _) in execution.waves() {
            slots.iter_mut().for_each(|slots| slots.worker.hangs.settle(&shared.checkers.hangs, group));
        }
        let is_busy = shared.checkers.hangs.is_spoiled() || self.polled.as_ref().is_some_and(Polled::has_changed);
        let next = if is_busy { Next::Rest } else { self.judge(shared, execution, &slots, host) };
        execution.observers::<Monitor>().zip(slots).for_each(|(monitor, slots)| monitor.slots = slots);
        match next {
            Next::GiveUp(wave) => return Some(wave),
            Next::KeepRecording => {}
            Next::RecordAgain => set_recording(shared, execution, true),
            Next::StartMoreGroups => execution.start_more_groups(),
            Next::Rest => {
                self.is_waiting = false;
                self.stuck_since = None;
                self.polled = None;
                self.rest = (2 * self.rest + SHORTEST_REST).min(LONGEST_REST);
                self.next_look = Some(Instant::now() + self.rest);
                set_recording(shared, execution, false);
            }
        }
        None
    }

    fn judge(&mut self, shared: &Monitored, execution: &Execution, slots: &[Slots], host: Host) -> Next {
        let recorders: Vec<_> = slots.iter().map(|slots| &slots.worker.hangs).collect();
        let stuck = match standstill(execution, &recorders) {
            Standstill::None => return Next::Rest,
            Standstill::Unknown => return Next::KeepRecording,
            Standstill::Final(stuck) => return report(shared, slots, &stuck, 0, &Others::default()),
            Standstill::Waiting(stuck) => stuck,
        };
        let waiting_groups = execution.groups_not_started();
        if waiting_groups > 0 && (stuck.len() as u64) < shared.context.dispatch.residency().groups {
            return Next::StartMoreGroups;
        }
        self.is_waiting = true;
        let was_stuck = self.polled.replace(Polled::by(&stuck)).is_some();
        // Before a finding, RCCL's waves must get the rounds that they take to look at their flag for aborting.
        self.is_idle = was_stuck && !host.is_blocked() && !recorders.iter().any(|it| it.has_seen_changes());
        self.wait = match self.describes_wait {
            true => wait_of(&shared.context, &stuck),
            false => Some(Related { device: shared.context.dispatch.gpu(), ..Related::default() }),
        };
        if let Some((_, wave)) = execution.waves().next().filter(|_| host == Host::Deadlocked) {
            return Next::GiveUp(wave.id);
        }
        if self.host_may_help(host, &stuck) {
            Next::RecordAgain
        } else {
            report(shared, slots, &stuck, waiting_groups, &self.others)
        }
    }

    fn host_may_help(&mut self, host: Host, stuck: &[Resident]) -> bool {
        match host {
            Host::Absent | Host::Deadlocked => false,
            Host::Busy | Host::BlockedBehind => {
                self.stuck_since = None;
                true
            }
            Host::Blocked => {
                let is_hosts = |memory: &Allocation| memory.is_host_visible() && memory.purpose.gpu.is_none();
                let polls_host = stuck.iter().flat_map(Resident::polled).any(is_hosts);
                let grace = if polls_host { GRACE_TO_STORE } else { GRACE_TO_LAUNCH };
                self.stuck_since.get_or_insert_with(Instant::now).elapsed() < grace
            }
        }
    }
}

fn set_recording(shared: &Monitored, execution: &mut Execution, is_recording: bool) {
    shared.checkers.hangs.set_recording(is_recording);
    execution.observers::<Monitor>().for_each(|monitor| monitor.slots.worker.hangs = Recorder::default());
    execution.observers_changed();
}

fn report(shared: &Monitored, slots: &[Slots], stuck: &[Resident], waiting_groups: u64, others: &Others) -> Next {
    let races = &shared.checkers.races;
    let last_writers = |group: &Group, memory: Option<&Allocation>, address: u64| match memory {
        Some(memory) => races.last_writers(memory, address),
        None => slots.iter().filter_map(|slots| slots.worker.races.last_lds_writer(races, group, address)).collect(),
    };
    let deadlock = Deadlock { context: &shared.context, last_writers: &last_writers, waiting_groups, others };
    deadlock.report(stuck).map_or(Next::KeepRecording, Next::GiveUp)
}
