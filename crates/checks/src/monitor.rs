//! The one observer that feeds all checks, so that an instruction costs one call and an access is taken apart once.
//!
//! It keeps each check's state and summaries, follows what each wave has in flight, and chooses the work-groups
//! for `--sample-groups`.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use wavetrap_isa::op::{Control, Op};
use wavetrap_machine::{
    Access, At, Flow, Group, Instructions, Interest, Observer, Offer, Site, Stray, Stretch, Stretches, Wave,
};

use crate::checker::Common;
use crate::checkers::{AllCheckers, GroupStates, States, StretchSummaries, Summaries, WaveStates, WorkerStates};
use crate::context::Context;
use crate::flight::{self, Flight, Progress};
use crate::ignored_memory::IgnoredMemory;
use crate::runs::LazyRuns;

const DEVICE_INVALIDATION: Control = Control::Invalidate { for_device: true };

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
    progress: Progress,
    /// If it is a wait, a barrier or a cache control.
    order: Option<Control>,
    summaries: Summaries,
}

/// The same for a stretch.
struct KnownStretch {
    progress: Progress,
    /// The position of each instruction that is a [`DEVICE_INVALIDATION`].
    invalidations: Vec<usize>,
    summaries: StretchSummaries,
}

impl KnownSite {
    #[inline(always)]
    fn of<'a>(site: &'a Site, wave: &Wave) -> Option<&'a KnownSite> {
        use Control::{Barrier, BarrierSignal, BarrierWait, Invalidate, Wait, WriteBack};
        site.note.get_or_make(|| KnownSite {
            queues: flight::queues(site),
            progress: Progress::of(site),
            order: match site.op {
                Op::Control(
                    op @ (Wait(_) | Barrier | BarrierSignal { .. } | BarrierWait | Invalidate { .. } | WriteBack),
                ) => Some(op),
                _ => None,
            },
            summaries: Summaries::of(site, wave),
        })
    }
}

impl KnownStretch {
    #[inline(always)]
    fn of<'a>(stretch: &'a Stretch, wave: &Wave) -> Option<&'a KnownStretch> {
        let invalidates = |&position: &usize| stretch.sites[position].op == Op::Control(DEVICE_INVALIDATION);
        stretch.note.get_or_make(|| KnownStretch {
            progress: Progress::up_to_each(&stretch.sites).last().unwrap_or(Progress::NONE),
            invalidations: (0..stretch.sites.len()).filter(invalidates).collect(),
            summaries: StretchSummaries::of(stretch, wave),
        })
    }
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
    fn of(&mut self, wave: &Wave, group: &Group) -> Slot<'_> {
        Slot { worker: &mut self.worker, group: &mut self.groups[group.slot], wave: &mut self.waves[wave.slot] }
    }
}

/// All that is kept about one wave.
struct Slot<'a> {
    worker: &'a mut WorkerStates,
    group: &'a mut GroupSlot,
    wave: &'a mut WaveSlot,
}

impl Slot<'_> {
    #[inline(always)]
    fn advance(&mut self, progress: &Progress) {
        self.wave.flight = self.wave.flight.after(progress);
    }

    #[inline(always)]
    fn states(&mut self) -> States<'_> {
        let Slot { worker, group, wave } = self;
        let common = Common { flight: &wave.flight, is_sampled: wave.is_sampled, has_raced: &group.has_raced };
        States { worker, group: &mut group.states, wave: &mut wave.states, common }
    }
}

#[inline(never)]
fn passes_loads(
    checkers: &AllCheckers,
    slot: &mut Slot,
    offer: &Offer,
    known: &KnownStretch,
    runs: &mut LazyRuns,
) -> bool {
    let audience = slot.wave.audiences.get().accesses;
    checkers.passes_loads(audience, slot.states(), offer, &known.summaries, runs)
}

#[inline(never)]
fn invalidate(checkers: &AllCheckers, slot: &mut Slot, offer: &Offer, positions: &[usize]) {
    let audience = slot.wave.audiences.get().instructions;
    for &position in positions {
        checkers.order(audience, slot.states(), offer.at(position), DEVICE_INVALIDATION);
    }
}

/// Of one worker.
pub struct Monitor {
    shared: Arc<Monitored>,
    /// For the work-groups that are not sampled, and for those that are.
    audiences: [Cell<Audiences>; 2],
    pub slots: Slots,
    runs: LazyRuns,
    ignored: IgnoredMemory,
}

impl Monitor {
    pub fn new(shared: Arc<Monitored>) -> Monitor {
        Monitor {
            shared,
            audiences: Default::default(),
            slots: Slots::default(),
            runs: LazyRuns::default(),
            ignored: IgnoredMemory::default(),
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

    /// The parts of an [`At`] come apart, and so in registers. Copying one that has just been built stalls the processor.
    #[inline(never)]
    fn follow(&mut self, wave: &Wave, group: &Group, site: &Site, known: &KnownSite) -> Flow {
        let at = At { wave, group, site };
        let audience = self.audiences(wave).instructions;
        let checkers = &self.shared.checkers;
        let mut slot = self.slots.of(wave, group);
        let flow = checkers.instruction(audience, slot.states(), at, &known.summaries);
        if known.queues != 0 {
            slot.advance(&known.progress);
            checkers.issued(audience, slot.states(), at, &known.summaries, known.queues);
        }
        flow
    }

    #[inline(never)]
    fn follow_order(&mut self, wave: &Wave, group: &Group, site: &Site, known: &KnownSite, control: Control) -> Flow {
        let at = At { wave, group, site };
        let Audiences { instructions, all_instructions, .. } = self.audiences(wave);
        let checkers = &self.shared.checkers;
        let mut slot = self.slots.of(wave, group);
        let mut flow = Flow::Continue;
        if all_instructions != 0 {
            flow = checkers.instruction(all_instructions, slot.states(), at, &known.summaries);
        }
        slot.advance(&known.progress);
        flow.max(checkers.order(instructions, slot.states(), at, control))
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
        self.ignored.forget();
        for wave in &self.slots.waves {
            wave.audiences.set(self.audiences[usize::from(wave.is_sampled)].get());
        }
        let instructions = match sampled {
            Audiences { instructions: 0, .. } => Instructions::None,
            Audiences { all_instructions: 0, .. } => Instructions::Effective,
            _ => Instructions::All,
        };
        let accesses = sampled.accesses != 0;
        let is_judge = instructions == Instructions::Effective || instructions == Instructions::None && accesses;
        let stretches = if is_judge { Stretches::Judged } else { Stretches::Ignored };
        Interest { instructions, accesses, stretches }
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
        let is_sampled = is_in_sample(group.index, *sample, context.group_count);
        let audiences = self.audiences[usize::from(is_sampled)].get();
        let audience = audiences.instructions;
        let own = &mut slots.groups[group.slot];
        own.is_sampled = is_sampled;
        own.has_raced.set(false);
        checkers.start_group(audience, &mut slots.worker, &mut own.states, group, waves);
        for wave in waves {
            let own = &mut slots.waves[wave.slot];
            own.is_sampled = is_sampled;
            own.audiences.set(audiences);
            own.flight = Flight::default();
            checkers.start_wave(audience, &mut own.states, wave);
        }
    }

    fn instruction(&mut self, at: At) -> Flow {
        let At { wave, group, site } = at;
        let Some(known) = KnownSite::of(site, wave).filter(|_| !self.is_muted()) else { return Flow::Continue };
        if let Some(control) = known.order {
            return self.follow_order(wave, group, site, known, control);
        }
        let audience = self.audiences(wave).instructions;
        let Slots { worker, waves, .. } = &self.slots;
        let passes = known.queues == 0
            && self.shared.checkers.passes_instruction(
                audience,
                worker,
                &waves[wave.slot].states,
                &known.summaries,
                wave.exec(),
            );
        if passes { Flow::Continue } else { self.follow(wave, group, site, known) }
    }

    fn accept_stretch(&mut self, offer: &Offer) -> bool {
        let Some(known) = KnownStretch::of(offer.stretch, offer.wave).filter(|_| !self.is_muted()) else { return true };
        let checkers = &self.shared.checkers;
        let mut slot = self.slots.of(offer.wave, offer.group);
        let audience = slot.wave.audiences.get().instructions;
        let is_ignored = |memory: &_| checkers.ignore_loads_from(self.audiences[1].get().accesses, memory);
        let passes = checkers.passes_stretch(audience, slot.states(), offer, &known.summaries)
            && (offer.regions.is_empty()
                || self.ignored.has_all(offer, is_ignored)
                || passes_loads(checkers, &mut slot, offer, known, &mut self.runs));
        if passes {
            slot.advance(&known.progress);
            checkers.skip_stretch(audience, slot.states(), offer, &known.summaries);
            if !known.invalidations.is_empty() {
                invalidate(checkers, &mut slot, offer, &known.invalidations);
            }
        }
        passes
    }

    fn access(&mut self, at: At, access: &Access) -> Flow {
        if self.is_muted() {
            return Flow::Continue;
        }
        let audience = self.audiences(at.wave).accesses;
        self.shared.checkers.access(audience, self.slots.of(at.wave, at.group).states(), at, access, self.runs.forget())
    }

    fn unequal_copies(&mut self, at: At) {
        if !self.is_muted() {
            let audience = self.audiences(at.wave).instructions;
            self.shared.checkers.unequal_copies(audience, self.slots.of(at.wave, at.group).states(), at);
        }
    }

    fn stray(&mut self, at: At, stray: &Stray) -> Flow {
        if self.is_muted() {
            return Flow::Continue;
        }
        let audience = self.audiences(at.wave).instructions;
        self.shared.checkers.stray(audience, self.slots.of(at.wave, at.group).states(), at, stray)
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
            self.shared.checkers.end_wave(audience, self.slots.of(wave, group).states(), wave, group);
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
