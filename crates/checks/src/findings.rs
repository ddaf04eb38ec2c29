//! Collects findings from all workers and dispatches: one for each cause, with a count.
//!
//! A cause is tied to a source line and not to an instruction, so an unrolled loop gives one finding. The example
//! that a finding shows is its lowest wave, so that the report does not depend on which thread came first.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use wavetrap_emulator::{Allocation, Dispatch, Flow, Group, Wave, WaveId};
use wavetrap_model::{Finding, FindingKind, Frame, HostStack, LaneMask};

use crate::{Locator, Suppressions, locked};

/// Further causes are counted and not described.
const MOST_FINDINGS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cause {
    pub kind: FindingKind,
    pub pc: u64,
    /// Tells apart causes of one kind on one line, such as the buffer.
    pub detail: u64,
}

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

struct Entry {
    finding: Finding,
    is_suppressed: bool,
    /// The wave that the finding shows, while its dispatch runs.
    example: Option<WaveId>,
    waves: HashSet<WaveId>,
}

#[derive(Default)]
struct Collected {
    entries: Vec<Entry>,
    /// The cause's `pc` is a number for its source line here, and so is the other side of a pair.
    by_cause: HashMap<(Cause, u64), usize>,
    lines: HashMap<u64, u64>,
    left_out: u64,
}

pub struct Findings {
    pub locator: Locator,
    /// While set, a checker stops each wave that runs into a finding, so that it can be shown.
    pub holds_waves: AtomicBool,
    suppressions: Suppressions,
    collected: Mutex<Collected>,
    /// By allocation.
    host_events: Mutex<HashMap<u64, HostEvents>>,
}

impl Findings {
    pub fn new(locator: Locator, suppressions: Suppressions) -> Findings {
        let (holds_waves, collected, host_events) = Default::default();
        Findings { locator, holds_waves, suppressions, collected, host_events }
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
        let Occurrence { dispatch, group, wave, lanes } = occurrence;
        let mut collected = self.collected();
        let key = self.key(&mut collected, cause, other);
        let count = collected.entries.len();
        let index = collected.by_cause.get(&key).copied().unwrap_or(count);
        if index == count {
            if count == MOST_FINDINGS {
                collected.left_out += 1;
                return Flow::Continue;
            }
            let finding = Finding {
                kind: cause.kind,
                kernel: Some(dispatch.kernel.info().demangled_name().into()),
                ..Finding::default()
            };
            collected.entries.push(Entry { finding, is_suppressed: false, example: None, waves: HashSet::new() });
            collected.by_cause.insert(key, index);
        }
        let Entry { finding, is_suppressed, example, waves } = &mut collected.entries[index];
        let is_example = index == count || example.is_some_and(|example| wave.id < example);
        if is_example {
            finding.location = self.locator.location(cause.pc, &wave.calls, dispatch.kernel.descriptor().wave_size);
            (finding.workgroup, finding.wave, finding.lanes) = (Some(group.id), Some(wave.id.index), None);
            *example = Some(wave.id);
        }
        if let Some(lanes) = lanes.filter(|_| *example == Some(wave.id)) {
            finding.lanes.get_or_insert(LaneMask::NONE).0 |= lanes;
        }
        finding.count += lanes.map_or(1, |lanes| lanes.count_ones().into());
        finding.wave_count += u64::from(waves.insert(wave.id));
        describe(finding, index, is_example);
        if index == count {
            *is_suppressed = self.suppressions.matches(finding);
        }
        if self.holds_waves.load(Relaxed) && !*is_suppressed { Flow::Stop } else { Flow::Continue }
    }

    /// Counts a finding that no running wave ran into.
    pub fn record_alone(&self, cause: Cause, describe: impl FnOnce() -> Finding) {
        let mut collected = self.collected();
        let (key, count) = (self.key(&mut collected, cause, None), collected.entries.len());
        match collected.by_cause.get(&key).copied() {
            Some(index) => collected.entries[index].finding.count += 1,
            None if count == MOST_FINDINGS => collected.left_out += 1,
            None => {
                let finding = Finding { kind: cause.kind, count: 1, ..describe() };
                let is_suppressed = self.suppressions.matches(&finding);
                collected.entries.push(Entry { finding, is_suppressed, example: None, waves: HashSet::new() });
                collected.by_cause.insert(key, count);
            }
        }
    }

    fn key(&self, collected: &mut Collected, cause: Cause, other: Option<u64>) -> (Cause, u64) {
        let mut line = |pc: u64| *collected.lines.entry(pc).or_insert_with(|| self.line_number(pc));
        let (own, other) = (line(cause.pc), other.map_or(0, line));
        (Cause { pc: own.max(other), ..cause }, own.min(other))
    }

    /// The same for all instructions of one source line and inlined call stack.
    fn line_number(&self, pc: u64) -> u64 {
        let (frames, mut hasher) = (self.locator.frames(pc, &[]), DefaultHasher::new());
        if frames.iter().all(|frame| frame.line.is_none()) {
            return pc;
        }
        frames.iter().for_each(|frame| (&frame.file, frame.line, &frame.function).hash(&mut hasher));
        hasher.finish()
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
            .map(|entry| entry.finding.clone())
            .collect()
    }

    pub fn count(&self) -> usize {
        self.collected().entries.iter().filter(|entry| !entry.is_suppressed).count()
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
