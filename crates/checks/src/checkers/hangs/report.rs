//! The words for a wave that will never end.

use wavetrap_code::{Compiler, bare_name, without_template_arguments};
use wavetrap_isa::op::Control;
use wavetrap_machine::{Allocation, AllocationKind, Group, Wave, WaveId, WaveState};
use wavetrap_model::{Address, Finding, FindingKind, LaneMask, Related};

use super::Others;
use super::orbit::{Orbit, Poll};
use super::proof::Resident;
use crate::context::Context;
use crate::findings::{Cause, Occurrence};
use crate::names;

/// Gives the last writes of an address in an allocation, or with none in the work-group's LDS.
pub type LastWriters<'a> = &'a dyn Fn(&Group, Option<&Allocation>, u64) -> Vec<Related>;

pub struct Deadlock<'a> {
    pub context: &'a Context,
    pub last_writers: LastWriters<'a>,
    /// Those that might have helped, and find no room to start.
    pub waiting_groups: u64,
    pub others: &'a Others,
}

impl Deadlock<'_> {
    /// Records the findings, and gives the first wave that has one.
    pub fn report(&self, stuck: &[Resident]) -> Option<WaveId> {
        let mut first = None;
        for resident in stuck {
            for (wave, orbit) in resident.culprits() {
                first.get_or_insert(wave.id);
                self.report_wave(resident, wave, orbit);
            }
        }
        first
    }

    fn report_wave(&self, resident: &Resident, wave: &Wave, orbit: &Orbit) {
        let context = self.context;
        let poll = main_poll(orbit);
        let loop_end = orbit.trace.iter().map(|executed| executed.pc).max().unwrap_or(wave.pc);
        let cause = Cause { kind: FindingKind::Deadlock, pc: poll.map_or(loop_end, |poll| poll.pc), detail: 0 };
        let occurrence = Occurrence { dispatch: &context.dispatch, group: resident.group, wave, lanes: None };
        context.findings.record(cause, occurrence, |finding, _, is_example| {
            if !is_example {
                return;
            }
            let waits_whole = poll.is_some_and(|poll| endless_wait(context, poll.pc).is_some());
            let lanes = if waits_whole { wave.launched } else { orbit.lanes | poll.map_or(0, |poll| poll.lanes) };
            finding.lanes = Some(LaneMask(lanes));
            finding.message = "the wave is in a loop that nothing can end".into();
            finding.related.clear();
            if let Some(poll) = poll {
                self.describe_poll(resident.group, poll, finding);
            }
            finding.related.extend(self.parked_lanes(wave, wave.launched & !lanes, loop_end));
            finding.related.extend(self.waves_at_barrier(resident));
            finding.related.extend(self.others.waits.iter().cloned());
            finding.notes = self.groups_without_room().into_iter().chain(self.others.notes.iter().cloned()).collect();
        });
    }

    fn describe_poll(&self, group: &Group, poll: &Poll, finding: &mut Finding) {
        if let Some(message) = endless_wait(self.context, poll.pc) {
            finding.message = message.into();
            return;
        }
        finding.message =
            format!("the wave {}, and no wave that can run will change it", polling(self.context, group, poll));
        finding.address = Some(Address(poll.address));
        finding.related = (self.last_writers)(group, poll.allocation.as_deref(), poll.address);
    }

    fn parked_lanes(&self, wave: &Wave, lanes: u64, loop_end: u64) -> Option<Related> {
        if lanes == 0 || self.context.compiler == Compiler::Gcc {
            return None;
        }
        let message = "these lanes are parked until the others leave the loop, and would resume here";
        let related = self.context.related(message.into(), resumption(self.context, loop_end)?);
        Some(Related { wave: Some(wave.id.index), lanes: Some(LaneMask(lanes)), ..related })
    }

    fn waves_at_barrier(&self, resident: &Resident) -> Option<Related> {
        let barriers = resident.members.iter().filter_map(|member| match member.wave.state {
            WaveState::AtBarrier { pc } if member.orbit.is_none() => Some(pc),
            _ => None,
        });
        let pc = barriers.clone().next()?;
        Some(
            self.context
                .related(format!("{} of its work-group's waves wait for it at this barrier", barriers.count()), pc),
        )
    }

    fn groups_without_room(&self) -> Option<String> {
        let waiting = Some(self.waiting_groups).filter(|&count| count > 0)?;
        let residency = self.context.dispatch.residency();
        let target = self.context.dispatch.kernel.target();
        Some(format!(
            "{waiting} work-groups cannot start: a typical {target} holds {} of this kernel's at once, limited by {}",
            residency.groups, residency.limited_by
        ))
    }
}

/// Where a dispatch waits and for what, for the finding of another that waits with it.
pub fn wait_of(context: &Context, stuck: &[Resident]) -> Option<Related> {
    let mut waves = stuck.iter().flat_map(|resident| resident.culprits().map(|culprit| (resident.group, culprit)));
    waves.find_map(|(group, (wave, orbit))| {
        let poll = main_poll(orbit).filter(|poll| poll.allocation.is_some())?;
        let kernel = without_template_arguments(&bare_name(&context.dispatch.kernel.info().name));
        let message = format!("`{kernel}` waits too: it {}", polling(context, group, poll));
        let location =
            context.findings.locator.location(poll.pc, &wave.calls, context.dispatch.kernel.descriptor().wave_size);
        let device = context.dispatch.gpu();
        Some(Related { message, location, device, workgroup: Some(group.id), wave: Some(wave.id.index), lanes: None })
    })
}

/// The read that a loop is most likely there for.
fn main_poll(orbit: &Orbit) -> Option<&Poll> {
    // A loop may also read tables of its code object, which only give it addresses.
    let is_data =
        |poll: &Poll| poll.allocation.as_ref().is_none_or(|memory| memory.purpose.kind != AllocationKind::Code);
    orbit.polls.iter().max_by_key(|poll| (poll.is_marked, is_data(poll), poll.allocation.is_some()))
}

/// For an instruction that waits by itself. The word that it polls is the emulator's own.
fn endless_wait(context: &Context, pc: u64) -> Option<&'static str> {
    let place = context.place(pc)?;
    match place.function.steps[place.index].control()? {
        Control::ClusterWait => Some(
            "the cluster's barrier can never complete: a work-group of the cluster has not signalled it, and none that \
             can run will",
        ),
        Control::GridBarrier => Some("the grid's barrier can never complete: fewer waves can arrive than it counts"),
        Control::Semaphore(_) => Some("the wave waits for a GWS semaphore, and no wave that can run will release it"),
        _ => None,
    }
}

fn polling(context: &Context, group: &Group, poll: &Poll) -> String {
    let place = names::place(context, poll.allocation.as_ref(), poll.address);
    let owner = poll.allocation.as_ref().and_then(|memory| memory.purpose.gpu);
    let on_gpu = owner.map(|gpu| format!(" on GPU {gpu}")).unwrap_or_default();
    format!("polls {place}{on_gpu}, which holds {:#x}", poll.value(group))
}

/// The first instruction after a loop that follows a change of EXEC, or that ends the wave.
fn resumption(context: &Context, last: u64) -> Option<u64> {
    let place = context.place(last)?;
    let steps = &place.function.steps;
    (place.index + 1..steps.len()).find_map(|index| match steps[index].control() {
        Some(Control::End) => Some(place.pc_of(index)),
        _ => (steps[index - 1].writes_exec() && index > place.index + 1).then(|| place.pc_of(index)),
    })
}
