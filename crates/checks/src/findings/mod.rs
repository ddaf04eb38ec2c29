//! Collects findings from all workers and dispatches: one for each cause, with a count.
//!
//! The example that a finding shows is its lowest wave, so that the report does not depend on which thread came first.

mod causes;
mod locator;
mod suppressions;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::mem::take;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};
use wavetrap_machine::{Allocation, Dispatch, Flow, Group, Wave, WaveId};

use wavetrap_model::{Finding, FindingKind, Frame, Gap, Gaps, HostStack, LaneMask, Related, counted};

pub use causes::Cause;
use causes::{Key, Places};
pub use locator::Locator;
pub use suppressions::Suppressions;

use crate::policy::Excuses;

/// Further causes are only counted, as a gap. Those that are suppressed take no room.
const MOST_FINDINGS: usize = 1000;
const TABLE_IS_FULL: &str = "an event was left out, since the table of findings was full";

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

type HostEvents = (Weak<()>, Vec<(&'static str, HostTrace)>);

/// A cause, and whether a suppression names it in the kernel where it arose.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    key: Key,
    is_named: bool,
}

/// One way to run into a cause. Each is held against the suppressions by itself, so that a rule for one kernel or
/// caller does not hide the same cause under another.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Way {
    key: Key,
    pc: u64,
    kernel: u64,
    /// A set, so that the depth of a recursion makes no difference.
    calls: BTreeSet<u64>,
}

#[derive(Default)]
struct Entry {
    finding: Finding,
    /// No other entry of this device has had it.
    number: usize,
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
        // The example may have moved to a kernel that ran at the same time.
        finding.other_kernels.retain(|other| Some(other) != self.finding.kernel.as_ref());
        if self.instructions.len() > 1 && finding.location.line.is_none() {
            let others = counted(self.instructions.len() as u64 - 1, "more instruction");
            finding.notes.push(format!("this stands for {others}; built with -g, each line gets its own finding"));
        }
        finding
    }
}

#[derive(Default)]
struct Collected {
    /// Only those that are not suppressed.
    entries: Vec<Entry>,
    by_key: HashMap<Key, usize>,
    entries_made: usize,
    /// The entries that running dispatches have added to.
    active: BTreeSet<usize>,
    /// Those that have changed since [`Findings::take_changes`].
    changed: BTreeSet<usize>,
    places: Places,
    /// By the cause, its second instruction and the kernel's entry.
    identities: HashMap<(Cause, Option<u64>, u64), Identity>,
    is_suppressed: HashMap<Way, bool>,
    suppressed: HashSet<Key>,
    gaps: Gaps,
}

impl Collected {
    /// Whether there is room for another entry. If not, an event is counted as left out.
    fn claim_room(&mut self) -> bool {
        let is_full = self.entries.len() == MOST_FINDINGS;
        if is_full {
            self.gaps.insert(Gap { reason: TABLE_IS_FULL.into(), count: 1, follows_finding: true });
        }
        !is_full
    }

    fn new_entry(&mut self) -> Entry {
        self.entries_made += 1;
        Entry { number: self.entries_made, ..Entry::default() }
    }

    fn add(&mut self, key: Key, entry: Entry) -> usize {
        let index = self.entries.len();
        self.entries.push(entry);
        self.by_key.insert(key, index);
        index
    }

    /// For an entry that was counted apart.
    fn absorb(&mut self, key: Key, entry: Entry) {
        let index = match self.by_key.get(&key).copied() {
            Some(index) => {
                let known = &mut self.entries[index].finding;
                known.count += entry.finding.count;
                known.wave_count += entry.finding.wave_count;
                entry.finding.kernel.inspect(|kernel| known.add_kernel(kernel));
                index
            }
            None if self.claim_room() => self.add(key, entry),
            None => return,
        };
        self.changed.insert(index);
    }
}

pub struct Findings {
    pub locator: Locator,
    /// While set, a check stops each wave that runs into a finding, so that it can be shown.
    pub holds_waves: AtomicBool,
    pub excuses: Excuses,
    suppressions: Suppressions,
    collected: Mutex<Collected>,
    /// By allocation.
    host_events: Mutex<HashMap<u64, HostEvents>>,
}

impl Findings {
    pub fn new(locator: Locator, suppressions: Suppressions) -> Findings {
        Findings {
            locator,
            holds_waves: AtomicBool::new(false),
            excuses: Excuses::default(),
            suppressions,
            collected: Mutex::default(),
            host_events: Mutex::default(),
        }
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
        let key = identity.key;
        let mut collected = self.collected();
        let way = (!self.suppressions.is_empty()).then(|| Way {
            key,
            pc: cause.pc,
            kernel: occurrence.dispatch.kernel.entry(),
            calls: occurrence.wave.calls.iter().copied().collect(),
        });
        let names_way = || {
            let mut outline = Finding::default();
            self.place(&mut outline, cause, occurrence);
            self.suppressions.matches(&outline)
        };
        if identity.is_named
            || way.clone().is_some_and(|way| *collected.is_suppressed.entry(way).or_insert_with(names_way))
        {
            collected.suppressed.insert(key);
            return Flow::Continue;
        }
        let index = if let Some(&index) = collected.by_key.get(&key) {
            self.count_in(&mut collected.entries[index], cause, occurrence, describe);
            index
        } else if collected.claim_room() {
            let mut entry = collected.new_entry();
            self.count_in(&mut entry, cause, occurrence, describe);
            // A rule may name a place that only the whole description has.
            if let Some(way) = way.filter(|_| self.suppressions.matches(&entry.finding)) {
                collected.is_suppressed.insert(way, true);
                collected.suppressed.insert(key);
                return Flow::Continue;
            }
            collected.add(key, entry)
        } else {
            return Flow::Continue;
        };
        collected.active.insert(index);
        collected.changed.insert(index);
        if self.holds_waves.load(Relaxed) { Flow::Stop } else { Flow::Continue }
    }

    fn count_in(
        &self,
        entry: &mut Entry,
        cause: Cause,
        occurrence: Occurrence,
        describe: impl FnOnce(&mut Finding, usize, bool),
    ) {
        let Occurrence { dispatch, wave, lanes, .. } = occurrence;
        let finding = &mut entry.finding;
        let is_example =
            finding.count == 0 && entry.kernels.is_empty() || entry.example.is_some_and(|example| wave.id < example);
        if is_example {
            let earlier_kernel = finding.kernel.take();
            self.place(finding, cause, occurrence);
            earlier_kernel.inspect(|kernel| finding.add_kernel(kernel));
            entry.example = Some(wave.id);
        } else if let Some(lanes) = lanes.filter(|_| entry.example == Some(wave.id)) {
            finding.lanes.get_or_insert(LaneMask::NONE).0 |= lanes;
        }
        if entry.kernels.insert(dispatch.kernel.entry()) {
            finding.add_kernel(dispatch.kernel.info().demangled_name());
        }
        if entry.kernels.len() == 1 {
            entry.instructions.insert(cause.pc);
        }
        finding.count += lanes.map_or(1, |lanes| lanes.count_ones().into());
        finding.wave_count += u64::from(entry.waves.insert(wave.id));
        describe(finding, entry.number, is_example);
    }

    /// Fills in what a finding is about, and where it was seen.
    pub(crate) fn place(&self, finding: &mut Finding, cause: Cause, occurrence: Occurrence) {
        let Occurrence { dispatch, group, wave, lanes } = occurrence;
        finding.kind = cause.kind;
        finding.kernel = Some(dispatch.kernel.info().demangled_name().into());
        finding.location = self.locator.location(cause.pc, &wave.calls, dispatch.kernel.descriptor().wave_size);
        finding.device = dispatch.gpu();
        finding.workgroup = Some(group.id);
        finding.wave = Some(wave.id.index);
        finding.lanes = lanes.map(LaneMask);
    }

    /// Counts a finding that no running wave ran into.
    pub fn record_alone(&self, cause: Cause, describe: impl FnOnce() -> Finding) {
        let mut collected = self.collected();
        let key = collected.places.key(&self.locator, cause, None);
        if let Some(&index) = collected.by_key.get(&key) {
            collected.entries[index].finding.count += 1;
            collected.changed.insert(index);
            return;
        }
        drop(collected);
        self.record_as(Identity { key, is_named: false }, || Finding { kind: cause.kind, ..describe() });
    }

    /// The same, for a finding whose identity was worked out while its kernel ran.
    pub(crate) fn record_as(&self, identity: Identity, describe: impl FnOnce() -> Finding) {
        let finding = describe();
        let mut collected = self.collected();
        if identity.is_named || self.suppressions.matches(&finding) {
            collected.suppressed.insert(identity.key);
            return;
        }
        let index = if let Some(&index) = collected.by_key.get(&identity.key) {
            finding.kernel.inspect(|kernel| collected.entries[index].finding.add_kernel(kernel));
            index
        } else if collected.claim_room() {
            let entry = Entry { finding, ..collected.new_entry() };
            collected.add(identity.key, entry)
        } else {
            return;
        };
        collected.entries[index].finding.count += 1;
        collected.changed.insert(index);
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
        let Collected { entries, active, changed, .. } = &mut *self.collected();
        let active = take(active);
        let running = active.iter().map(|&index| &entries[index]);
        let races = running.filter(|entry| entry.example.is_some() && entry.finding.kind == FindingKind::Race);
        let sides = races.flat_map(|Entry { finding, .. }| {
            finding.related.iter().map(|other| &other.location).chain([&finding.location])
        });
        let racing: HashSet<_> = sides.map(|side| side.pc).collect();
        for index in active {
            changed.insert(index);
            let entry = &mut entries[index];
            let Finding { kind, related, notes, .. } = &mut entry.finding;
            if entry.example.is_some()
                && *kind == FindingKind::Uninitialized
                && related.iter().any(|read| racing.contains(&read.location.pc))
            {
                notes.push(AFTER_RACE.into());
            }
            entry.example = None;
            entry.waves = HashSet::new();
        }
    }

    /// Runs a dispatch as if nothing had been found before, and gives its findings, each after `annotate`. Those whose
    /// cause is known then only add to its counts.
    pub fn of_one_dispatch<T>(
        &self,
        run: impl FnOnce() -> T,
        annotate: impl FnOnce(Vec<&mut Finding>),
    ) -> (T, Vec<Finding>) {
        let set_aside = |collected: &mut Collected| {
            (take(&mut collected.entries), take(&mut collected.by_key), take(&mut collected.changed))
        };
        let earlier = set_aside(&mut self.collected());
        let result = run();
        let (mut entries, by_key, _) = set_aside(&mut self.collected());
        if !entries.is_empty() {
            annotate(entries.iter_mut().map(|entry| &mut entry.finding).collect());
        }
        let findings = entries.iter().map(Entry::finished).collect();
        let mut keys: Vec<_> = by_key.into_iter().collect();
        keys.sort_by_key(|&(_, index)| index);
        let collected = &mut *self.collected();
        (collected.entries, collected.by_key, collected.changed) = earlier;
        keys.into_iter().zip(entries).for_each(|((key, _), entry)| collected.absorb(key, entry));
        (result, findings)
    }

    /// In the order in which they were first seen, leaving out the first `skipped`.
    pub fn since(&self, skipped: usize) -> Vec<Finding> {
        self.collected().entries.iter().skip(skipped).map(Entry::finished).collect()
    }

    /// The findings that are new or have changed since the last call, each after its position in that order.
    pub fn take_changes(&self) -> Vec<(usize, Finding)> {
        let Collected { entries, changed, .. } = &mut *self.collected();
        take(changed).into_iter().map(|index| (index, entries[index].finished())).collect()
    }

    pub fn count(&self) -> usize {
        self.collected().entries.len()
    }

    /// Declares that something went unchecked, which fails the run. Equal reasons are counted together, so a reason
    /// should hold no address or running number.
    pub fn gap(&self, reason: impl Into<String>) {
        self.collected().gaps.add(reason, 1);
    }

    /// The same, for a dispatch that ended early. `follows_finding` says whether a finding ended it.
    pub fn gap_of_dispatch(&self, reason: String, follows_finding: bool) {
        self.collected().gaps.insert(Gap { reason, count: 1, follows_finding });
    }

    pub fn gaps(&self) -> Gaps {
        self.collected().gaps.clone()
    }

    pub fn notes(&self) -> Vec<String> {
        let collected = self.collected();
        let left_out = collected.gaps.iter().find(|gap| gap.reason == TABLE_IS_FULL);
        let left_out = left_out.map(|gap| {
            format!("only the first {MOST_FINDINGS} findings are kept; {} more events were left out", gap.count)
        });
        left_out.into_iter().chain(Suppressions::note(collected.suppressed.len())).collect()
    }

    pub fn note_host_stack(&self, allocation: &Arc<Allocation>, event: &'static str, trace: HostTrace) {
        let mut events = self.host_events.lock();
        if events.len() == events.capacity() {
            events.retain(|_, (interest, _)| interest.strong_count() > 0);
        }
        events.entry(allocation.id).or_insert_with(|| (allocation.interest(), Vec::new())).1.push((event, trace));
    }

    pub(crate) fn has_host_event(&self, allocation: &Allocation, event: &str) -> bool {
        self.host_events
            .lock()
            .get(&allocation.id)
            .is_some_and(|(_, events)| events.iter().any(|(own, _)| *own == event))
    }

    /// Where the host allocated it, and freed it.
    pub fn host_stacks(&self, allocation: Option<&Allocation>) -> Vec<HostStack> {
        let events = self.host_events.lock();
        let events =
            allocation.and_then(|allocation| events.get(&allocation.id)).into_iter().flat_map(|(_, events)| events);
        events.map(|(event, trace)| HostStack { message: (*event).into(), frames: trace() }).collect()
    }

    fn collected(&self) -> MutexGuard<'_, Collected> {
        self.collected.lock()
    }
}
