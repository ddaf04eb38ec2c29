//! The one observer that feeds all checks, so that an instruction costs one call and an access is taken apart once.
//!
//! It keeps each check's state and summaries, follows what each wave has in flight, and chooses the work-groups
//! for `--sample-groups`.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use wavetrap_isa::op::{Control, Op};
use wavetrap_machine::{Access, At, Flow, Group, Instructions, Interest, Observer, Site, Stray, Stretch, Wave};

use crate::checker::Common;
use crate::checkers::{AllCheckers, GroupStates, States, StretchSummaries, Summaries, WaveStates, WorkerStates};
use crate::context::Context;
use crate::flight::{self, Flight};
use crate::runs::LazyRuns;

/// What the monitors of one dispatch share.
pub struct Monitored {
    pub context: Arc<Context>,
    pub checkers: AllCheckers,
    /// How many work-groups are sampled.
    pub sample: u64,
    pub is_muted: AtomicBool,
}

/// Which checks want which events: a bit for each check.
#[derive(Clone, Copy, Default)]
struct Audiences {
    instructions: u32,
    all_instructions: u32,
    accesses: u32,
}

impl Audiences {
    fn of(checkers: &AllCheckers, is_sampled: bool) -> Audiences {
        Audiences {
            instructions: checkers.audience(is_sampled, |interest| interest.instructions != Instructions::None),
            all_instructions: checkers.audience(is_sampled, |interest| interest.instructions == Instructions::All),
            accesses: checkers.audience(is_sampled, |interest| interest.accesses),
        }
    }
}

/// What is worked out once for an instruction.
struct KnownSite {
    queues: u8,
    /// If it is a wait, a barrier or a cache control.
    order: Option<Control>,

    summaries: Summaries,
}

#[derive(Default)]
struct WaveSlot {
    is_sampled: bool,
    /// A copy of the monitor's, which saves each event a look-up.
    audiences: Cell<Audiences>,
    flight: Flight,
    states: WaveStates,
}

#[derive(Default)]
struct GroupSlot {
    is_sampled: bool,
    has_raced: Cell<bool>,
    states: GroupStates,
}

#[derive(Default)]
pub struct Slots {
    pub worker: WorkerStates,
    groups: Vec<GroupSlot>,
    waves: Vec<WaveSlot>,
}

impl Slots {
    #[inline(always)]
    fn states(&mut self, wave: &Wave, group: &Group) -> States<'_> {
        let wave = &mut self.waves[wave.slot];
        let group = &mut self.groups[group.slot];
        let common = Common { flight: &wave.flight, is_sampled: wave.is_sampled, has_raced: &group.has_raced };
        States { worker: &mut self.worker, group: &mut group.states, wave: &mut wave.states, common }
    }
}

/// Of one worker.
pub struct Monitor {
    shared: Arc<Monitored>,
    /// For the work-groups that are not sampled, and for those that are.
    audiences: [Cell<Audiences>; 2],
    /// By `Site::id`.
    sites: Vec<Option<KnownSite>>,
    /// By `Stretch::id`.
    stretches: Vec<Option<StretchSummaries>>,
    pub slots: Slots,
    runs: LazyRuns,
}

impl Monitor {
    pub fn new(shared: Arc<Monitored>) -> Monitor {
        Monitor {
            shared,
            audiences: Default::default(),
            sites: Vec::new(),
            stretches: Vec::new(),
            slots: Slots::default(),
            runs: LazyRuns::default(),
        }
    }

    #[inline(always)]
    fn is_muted(&self) -> bool {
        self.shared.is_muted.load(Relaxed)
    }

    #[inline(always)]
    fn audiences(&self, wave: &Wave) -> Audiences {
        self.slots.waves[wave.slot].audiences.get()
    }

    #[cold]
    fn summarize(&mut self, at: At) {
        use Control::{Barrier, BarrierSignal, BarrierWait, Invalidate, Wait, WriteBack};
        let site = at.site;
        let order = match site.op {
            Op::Control(op @ (Wait(_) | Barrier | BarrierSignal { .. } | BarrierWait | Invalidate | WriteBack)) => {
                Some(op)
            }
            _ => None,
        };
        let queues = flight::queues(site);

        self.sites.resize_with(self.sites.len().max(site.id + 1), || None);
        self.sites[site.id] = Some(KnownSite { queues, order, summaries: Summaries::of(site, at.wave) });
    }

    #[cold]
    fn summarize_stretch(&mut self, wave: &Wave, stretch: &Stretch) {
        self.stretches.resize_with(self.stretches.len().max(stretch.id + 1), || None);
        self.stretches[stretch.id] = Some(StretchSummaries::of(stretch, wave));
    }

    /// The parts of an [`At`] come apart, and so in registers. Copying one that has just been built stalls the processor.
    #[inline(never)]
    fn follow(&mut self, wave: &Wave, group: &Group, site: &Site) -> Flow {
        let at = At { wave, group, site };
        let audience = self.audiences(at.wave).instructions;
        if audience == 0 || self.is_muted() {
            return Flow::Continue;
        }
        let Some(Some(site)) = self.sites.get(at.site.id) else {
            self.summarize(at);
            return self.follow(at.wave, at.group, at.site);
        };
        if site.order.is_some() {
            return self.follow_order(wave, group, at.site);
        }
        let checkers = &self.shared.checkers;
        let flow = checkers.instruction(audience, self.slots.states(at.wave, at.group), at, &site.summaries);
        if site.queues != 0 {
            self.slots.waves[at.wave.slot].flight.issue(site.queues);
            checkers.issued(audience, self.slots.states(at.wave, at.group), at, &site.summaries, site.queues);
        }
        flow
    }

    #[inline(never)]
    fn follow_order(&mut self, wave: &Wave, group: &Group, site: &Site) -> Flow {
        let at = At { wave, group, site };
        let Some(KnownSite { queues, order: Some(control), ref summaries, .. }) = self.sites[at.site.id] else {
            return Flow::Continue;
        };
        let checkers = &self.shared.checkers;
        let audiences = self.audiences(at.wave);
        if audiences.instructions == 0 || self.is_muted() {
            return Flow::Continue;
        }
        let mut flow = Flow::Continue;
        if audiences.all_instructions != 0 {
            flow =
                checkers.instruction(audiences.all_instructions, self.slots.states(at.wave, at.group), at, summaries);
        }
        let flight = &mut self.slots.waves[at.wave.slot].flight;
        if let Control::Wait(waits) = control {
            flight.wait(waits, at.site.instruction.target);
        } else if queues != 0 {
            flight.issue(queues);
        }
        flow.max(checkers.order(audiences.instructions, self.slots.states(at.wave, at.group), at, control))
    }
}

/// Whether a work-group is among a sample of `count`: the first two, which can race with each other, and then evenly
/// up to the last.
fn is_in_sample(group: u64, sample: u64, count: u64) -> bool {
    let always = if sample > 2 { 2 } else { 1 };
    let sampled_before =
        |group: u64| u128::from(group - always) * u128::from(sample - always) / u128::from(count - always);
    sample >= count || group < always || sampled_before(group + 1) > sampled_before(group)
}

impl Observer for Monitor {
    /// The machine asks this again whenever a check's interest has changed, so the audiences are renewed here.
    fn interest(&self) -> Interest {
        let sampled = Audiences::of(&self.shared.checkers, true);
        self.audiences[0].set(Audiences::of(&self.shared.checkers, false));
        self.audiences[1].set(sampled);
        for wave in &self.slots.waves {
            wave.audiences.set(self.audiences[usize::from(wave.is_sampled)].get());
        }
        let instructions = match sampled {
            Audiences { instructions: 0, .. } => Instructions::None,
            Audiences { all_instructions: 0, .. } => Instructions::Effective,
            _ => Instructions::All,
        };
        Interest { instructions, accesses: sampled.accesses != 0 }
    }

    fn group_started(&mut self, group: &Group, waves: &[Wave]) {
        let Monitored { context, checkers, sample, is_muted } = &*self.shared;
        let slots = &mut self.slots;
        let wave_slots = waves.last().map_or(0, |wave| wave.slot + 1);
        slots.groups.resize_with(slots.groups.len().max(group.slot + 1), Default::default);
        slots.waves.resize_with(slots.waves.len().max(wave_slots), Default::default);
        if is_muted.load(Relaxed) {
            return;
        }
        let is_sampled = is_in_sample(group.index, *sample, context.dispatch.group_count());
        let audiences = self.audiences[usize::from(is_sampled)].get();
        let audience = audiences.instructions;
        let own = &mut slots.groups[group.slot];
        own.is_sampled = is_sampled;
        own.has_raced.set(false);
        checkers.start_group(audience, &mut slots.worker, &mut own.states, group, waves);
        let flight = Flight::new(context.dispatch.kernel.target());
        for wave in waves {
            let own = &mut slots.waves[wave.slot];
            own.is_sampled = is_sampled;
            own.audiences.set(audiences);
            own.flight = flight;
            checkers.start_wave(audience, &mut own.states, wave);
        }
    }

    fn instruction(&mut self, at: At) -> Flow {
        if let Some(Some(site)) = self.sites.get(at.site.id) {
            if site.order.is_some() {
                return self.follow_order(at.wave, at.group, at.site);
            } else if site.queues != 0 {
                return self.follow(at.wave, at.group, at.site);
            }
            let audience = self.audiences(at.wave).instructions;
            let wave = &self.slots.waves[at.wave.slot].states;
            if self.shared.checkers.passes_instruction(
                audience,
                &self.slots.worker,
                wave,
                &site.summaries,
                at.wave.exec(),
            ) {
                return Flow::Continue;
            }
        }
        self.follow(at.wave, at.group, at.site)
    }

    fn accept_stretch(&mut self, at: At, stretch: &Stretch) -> bool {
        let audience = self.audiences(at.wave).instructions;
        if audience == 0 || self.is_muted() {
            return true;
        }
        let Some(Some(summaries)) = self.stretches.get(stretch.id) else {
            self.summarize_stretch(at.wave, stretch);
            return self.accept_stretch(at, stretch);
        };
        self.shared.checkers.accept_stretch(audience, self.slots.states(at.wave, at.group), summaries, at.wave.exec())
    }

    fn access(&mut self, at: At, access: &Access) -> Flow {
        if self.is_muted() {
            return Flow::Continue;
        }
        let audience = self.audiences(at.wave).accesses;
        self.runs.forget();
        self.shared.checkers.access(audience, self.slots.states(at.wave, at.group), at, access, &mut self.runs)
    }

    fn stray(&mut self, at: At, stray: &Stray) -> Flow {
        if self.is_muted() {
            return Flow::Continue;
        }
        let audience = self.audiences(at.wave).instructions;
        self.shared.checkers.stray(audience, self.slots.states(at.wave, at.group), at, stray)
    }

    fn barrier_released(&mut self, group: &Group) {
        if !self.is_muted() {
            let own = &mut self.slots.groups[group.slot];
            let audience = self.audiences[usize::from(own.is_sampled)].get().instructions;
            self.shared.checkers.release_barrier(audience, &mut self.slots.worker, &mut own.states, group);
        }
    }

    fn wave_ended(&mut self, wave: &Wave, group: &Group) {
        if !self.is_muted() {
            let audience = self.audiences(wave).instructions;
            self.shared.checkers.end_wave(audience, self.slots.states(wave, group), wave, group);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_has_its_size_and_both_ends() {
        for (sample, count) in [(3, 4), (5, 1000), (999, 1000), (7, 7)] {
            let chosen: Vec<_> = (0..count).filter(|&group| is_in_sample(group, sample, count)).collect();
            assert_eq!(chosen.len() as u64, sample);
            assert_eq!([chosen[0], chosen[1], chosen[chosen.len() - 1]], [0, 1, count - 1]);
        }
    }
}
