//! Collects findings from all workers and dispatches: one for each cause, with a count.
//!
//! The example that a finding shows is its lowest wave, so that the report does not depend on which thread came first.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use wavetrap_emulator::{Allocation, Dispatch, Flow, Group, Wave, WaveId};
use wavetrap_model::{Finding, FindingKind, Frame, Gaps, HostStack, LaneMask, Related};
use wavetrap_triage::counted;

use crate::causes::{Key, Places};
use crate::policy::Excuses;
use crate::{Cause, Locator, Suppressions, locked};

/// Further causes are counted and not described.
const MOST_FINDINGS: usize = 1000;

/// One wave running into a cause.
#[derive(Clone, Copy)]
pub struct Occurrence<'a> {
    pub dispatch: &'a Dispatch,
    pub group: &'a Group,
    pub wave: &'a Wave,
    /// Each counts as one time. `None` for the wave as a whole.
    pub lanes: Option<u64>,
}

/// Gives a call stack of the host, innermost first.
pub type HostTrace = Box<dyn Fn() -> Vec<Frame> + Send + Sync>;

type HostEvents = (Weak<Allocation>, Vec<(&'static str, HostTrace)>);

/// What findings are kept apart by: their cause, and whether a suppression names their kernel or their places. So the
/// suppression of one kernel does not hide the same cause in another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    key: Key,
    is_named: bool,
}

#[derive(Default)]
struct Entry {
    finding: Finding,
    is_suppressed: bool,
    /// The wave that the finding shows, while its dispatch runs.
    example: Option<WaveId>,
    waves: HashSet<WaveId>,
    /// The entry addresses of the kernels in which it was seen, and its instructions in the first of them.
    kernels: HashSet<u64>,
    instructions: HashSet<u64>,
}

impl Entry {
    fn finished(&self) -> Finding {
        let mut finding = self.finding.clone();
        if self.instructions.len() > 1 && finding.location.line.is_none() {
            let others = counted(self.instructions.len() as u64 - 1, "more instruction");
            finding.notes.push(format!("this stands for {others}; built with -g, each line gets its own finding"));
        }
        if self.kernels.len() > 1 {
            finding.notes.push(format!("also seen in {}", counted(self.kernels.len() as u64 - 1, "other kernel")));
        }
        finding
    }
}

#[derive(Default)]
struct Collected {
    entries: Vec<Entry>,
    by_identity: HashMap<Identity, usize>,
    places: Places,
    /// By the cause, its second instruction and the kernel's entry.
    identities: HashMap<(Cause, Option<u64>, u64), Identity>,
    left_out: u64,
    gaps: Gaps,
}

impl Collected {
    /// The number of the entry, and whether it is new. `None` if there is no room for another.
    fn entry_for(&mut self, identity: Identity) -> Option<(usize, bool)> {
        if let Some(&index) = self.by_identity.get(&identity) {
            return Some((index, false));
        } else if self.entries.len() == MOST_FINDINGS {
            self.left_out += 1;
            return None;
        }
        self.by_identity.insert(identity, self.entries.len());
        self.entries.push(Entry::default());
        Some((self.entries.len() - 1, true))
    }
}

pub struct Findings {
    pub locator: Locator,
    /// While set, a checker stops each wave that runs into a finding, so that it can be shown.
    pub holds_waves: AtomicBool,
    pub excuses: Excuses,
    suppressions: Suppressions,
    collected: Mutex<Collected>,
    /// By allocation.
    host_events: Mutex<HashMap<u64, HostEvents>>,
}

impl Findings {
    pub fn new(locator: Locator, suppressions: Suppressions) -> Findings {
        let (holds_waves, excuses, collected, host_events) = Default::default();
        Findings { locator, holds_waves, excuses, suppressions, collected, host_events }
    }

    /// Counts an occurrence. `describe` gets the finding, with its place and wave filled in, its number, and whether
    /// this occurrence is the one that it shows.
    pub fn record(
        &self,
        cause: Cause,
        occurrence: Occurrence,
        describe: impl FnOnce(&mut Finding, usize, bool),
    ) -> Flow {
        self.record_pair(cause, None, occurrence, describe)
    }

    /// As [`Self::record`], for a cause that takes a second instruction. The two count the same in either order.
    pub fn record_pair(
        &self,
        cause: Cause,
        other: Option<u64>,
        occurrence: Occurrence,
        describe: impl FnOnce(&mut Finding, usize, bool),
    ) -> Flow {
        self.record_at(self.identify(cause, other, occurrence.dispatch), cause, occurrence, describe)
    }

    /// As [`Self::record`], for an effect of a cause that lies elsewhere.
    pub(crate) fn record_at(
        &self,
        identity: Identity,
        cause: Cause,
        occurrence: Occurrence,
        describe: impl FnOnce(&mut Finding, usize, bool),
    ) -> Flow {
        let Occurrence { dispatch, wave, lanes, .. } = occurrence;
        let mut collected = self.collected();
        let Some((index, is_new)) = collected.entry_for(identity) else { return Flow::Continue };
        let entry = &mut collected.entries[index];
        entry.kernels.insert(dispatch.kernel.entry());
        if entry.kernels.len() == 1 {
            entry.instructions.insert(cause.pc);
        }
        let is_example = is_new || entry.example.is_some_and(|example| wave.id < example);
        let finding = &mut entry.finding;
        if is_example {
            self.place(finding, cause, occurrence);
            entry.example = Some(wave.id);
        } else if let Some(lanes) = lanes.filter(|_| entry.example == Some(wave.id)) {
            finding.lanes.get_or_insert(LaneMask::NONE).0 |= lanes;
        }
        finding.count += lanes.map_or(1, |lanes| lanes.count_ones().into());
        finding.wave_count += u64::from(entry.waves.insert(wave.id));
        describe(finding, index, is_example);
        if is_new {
            entry.is_suppressed = self.suppressions.matches(finding);
        }
        if self.holds_waves.load(Relaxed) && !entry.is_suppressed { Flow::Stop } else { Flow::Continue }
    }

    /// Fills in what a finding is about, and where it was seen.
    pub(crate) fn place(&self, finding: &mut Finding, cause: Cause, occurrence: Occurrence) {
        let Occurrence { dispatch, group, wave, lanes } = occurrence;
        finding.kind = cause.kind;
        finding.kernel = Some(dispatch.kernel.info().demangled_name().into());
        finding.location = self.locator.location(cause.pc, &wave.calls, dispatch.kernel.descriptor().wave_size);
        finding.workgroup = Some(group.id);
        finding.wave = Some(wave.id.index);
        finding.lanes = lanes.map(LaneMask);
    }

    /// Counts a finding that no running wave ran into.
    pub fn record_alone(&self, cause: Cause, describe: impl FnOnce() -> Finding) {
        let key = self.collected().places.key(&self.locator, cause, None);
        self.record_as(Identity { key, is_named: false }, || Finding { kind: cause.kind, ..describe() });
    }

    /// The same, for a finding whose identity was worked out while its kernel ran.
    pub(crate) fn record_as(&self, identity: Identity, describe: impl FnOnce() -> Finding) {
        let mut collected = self.collected();
        let Some((index, is_new)) = collected.entry_for(identity) else { return };
        let entry = &mut collected.entries[index];
        if is_new {
            entry.finding = describe();
            entry.is_suppressed = self.suppressions.matches(&entry.finding);
        }
        entry.finding.count += 1;
    }

    pub(crate) fn identify(&self, cause: Cause, other: Option<u64>, dispatch: &Dispatch) -> Identity {
        let Collected { identities, places, .. } = &mut *self.collected();
        *identities.entry((cause, other, dispatch.kernel.entry())).or_insert_with(|| {
            let location = |pc: u64| self.locator.location(pc, &[], dispatch.kernel.descriptor().wave_size);
            let outline = || Finding {
                kind: cause.kind,
                kernel: Some(dispatch.kernel.info().demangled_name().into()),
                location: location(cause.pc),
                related: other.map(|pc| Related { location: location(pc), ..Related::default() }).into_iter().collect(),
                ..Finding::default()
            };
            let is_named = !self.suppressions.is_empty() && self.suppressions.matches(&outline());
            Identity { key: places.key(&self.locator, cause, other), is_named }
        })
    }

    /// Wave numbers start again with the next dispatch.
    pub fn end_dispatch(&self) {
        const AFTER_RACE: &str = "that read is also part of a race, which may be why it found nothing written";
        let entries = &mut self.collected().entries;
        let races = entries.iter().filter(|entry| entry.example.is_some() && entry.finding.kind == FindingKind::Race);
        let sides = races.flat_map(|Entry { finding, .. }| {
            finding.related.iter().map(|other| &other.location).chain([&finding.location])
        });
        let racing: HashSet<_> = sides.map(|side| side.pc).collect();
        for entry in entries {
            let Finding { kind, related, notes, .. } = &mut entry.finding;
            if entry.example.is_some()
                && *kind == FindingKind::Uninitialized
                && related.iter().any(|read| racing.contains(&read.location.pc))
            {
                notes.push(AFTER_RACE.into());
            }
            (entry.example, entry.waves) = (None, HashSet::new());
        }
    }

    /// In the order in which they were first seen, leaving out the first `skipped`.
    pub fn since(&self, skipped: usize) -> Vec<Finding> {
        self.collected()
            .entries
            .iter()
            .filter(|entry| !entry.is_suppressed)
            .skip(skipped)
            .map(Entry::finished)
            .collect()
    }

    pub fn count(&self) -> usize {
        self.collected().entries.iter().filter(|entry| !entry.is_suppressed).count()
    }

    /// Declares that something went unchecked, which fails the run. Equal reasons are counted together, so a reason
    /// should hold no address or running number.
    pub fn gap(&self, reason: impl Into<String>) {
        self.collected().gaps.add(reason, 1);
    }

    pub fn gaps(&self) -> Gaps {
        self.collected().gaps.clone()
    }

    pub fn notes(&self) -> Vec<String> {
        let left_out = self.collected().left_out;
        let note = || format!("only the first {MOST_FINDINGS} findings are kept; {left_out} more events were left out");
        let suppressed = self.collected().entries.iter().filter(|entry| entry.is_suppressed).count();
        (left_out > 0).then(note).into_iter().chain(Suppressions::note(suppressed)).collect()
    }

    pub fn note_host_stack(&self, allocation: &Arc<Allocation>, event: &'static str, trace: HostTrace) {
        let mut events = locked(&self.host_events);
        if events.len() == events.capacity() {
            events.retain(|_, (allocation, _)| allocation.strong_count() > 0);
        }
        events.entry(allocation.id).or_insert_with(|| (Arc::downgrade(allocation), Vec::new())).1.push((event, trace));
    }

    /// Where the host allocated it, and freed it.
    pub fn host_stacks(&self, allocation: Option<&Allocation>) -> Vec<HostStack> {
        let events = locked(&self.host_events);
        let events =
            allocation.and_then(|allocation| events.get(&allocation.id)).into_iter().flat_map(|(_, events)| events);
        events.map(|(event, trace)| HostStack { message: (*event).into(), frames: trace() }).collect()
    }

    fn collected(&self) -> MutexGuard<'_, Collected> {
        locked(&self.collected)
    }
}
