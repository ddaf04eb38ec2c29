//! Collects findings from all workers and dispatches: one for each cause, with a count.
//!
//! A cause is tied to a source line and not to an instruction, so an unrolled loop gives one finding. The example
//! that a finding shows is its lowest wave, so that the report does not depend on which thread came first.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use wavetrap_emulator::{Dispatch, Flow, Group, Wave, WaveId};
use wavetrap_model::{Finding, FindingKind, LaneMask};

use crate::Locator;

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

struct Entry {
    finding: Finding,
    /// The wave that the finding shows, while its dispatch runs.
    example: Option<WaveId>,
    waves: HashSet<WaveId>,
}

#[derive(Default)]
struct Collected {
    entries: Vec<Entry>,
    /// The cause's `pc` is a number for its source line here.
    by_cause: HashMap<Cause, usize>,
    lines: HashMap<u64, u64>,
    left_out: u64,
}

pub struct Findings {
    pub locator: Locator,
    /// While set, a checker stops each wave that runs into a finding, so that it can be shown.
    pub holds_waves: AtomicBool,
    collected: Mutex<Collected>,
}

impl Findings {
    pub fn new(locator: Locator) -> Findings {
        Findings { locator, holds_waves: AtomicBool::new(false), collected: Mutex::default() }
    }

    /// Counts an occurrence. `describe` gets the finding, with its place and wave filled in, its number, and whether
    /// this occurrence is the one that it shows.
    pub fn record(
        &self,
        cause: Cause,
        occurrence: Occurrence,
        describe: impl FnOnce(&mut Finding, usize, bool),
    ) -> Flow {
        let Occurrence { dispatch, group, wave, lanes } = occurrence;
        let mut collected = self.collected();
        let line = *collected.lines.entry(cause.pc).or_insert_with(|| self.line_number(cause.pc));
        let count = collected.entries.len();
        let index = collected.by_cause.get(&Cause { pc: line, ..cause }).copied().unwrap_or(count);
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
            collected.entries.push(Entry { finding, example: None, waves: HashSet::new() });
            collected.by_cause.insert(Cause { pc: line, ..cause }, index);
        }
        let Entry { finding, example, waves } = &mut collected.entries[index];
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
        if self.holds_waves.load(Relaxed) { Flow::Stop } else { Flow::Continue }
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
        for entry in &mut self.collected().entries {
            (entry.example, entry.waves) = (None, HashSet::new());
        }
    }

    /// In the order in which they were first seen, leaving out the first `skipped`.
    pub fn since(&self, skipped: usize) -> Vec<Finding> {
        self.collected().entries.iter().skip(skipped).map(|entry| entry.finding.clone()).collect()
    }

    pub fn count(&self) -> usize {
        self.collected().entries.len()
    }

    pub fn notes(&self) -> Vec<String> {
        let left_out = self.collected().left_out;
        let note = || format!("only the first {MOST_FINDINGS} findings are kept; {left_out} more events were left out");
        (left_out > 0).then(note).into_iter().collect()
    }

    fn collected(&self) -> MutexGuard<'_, Collected> {
        self.collected.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }
}
