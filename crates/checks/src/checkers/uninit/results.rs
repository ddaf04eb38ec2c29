//! Results that were computed from unwritten values and stored to global memory.
//!
//! Libraries compute whole tiles, padding included, and leave them in scratch buffers of which the next kernel reads
//! only the real part. So under `run` such a result is *held*: its finding is made at the store, and its bytes are
//! marked. The finding is reported if they reach the host. A kernel that loads them gets an undefined value again.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use wavetrap_machine::Allocation;
use wavetrap_model::Finding;

use super::filler;
use super::marks::{ByteState, MOST_HELD, Marks};
use crate::findings::{Findings, Identity};
use crate::runs::{CopySide, Run};
use crate::shadow::{Shadow, Shadows};

pub const REACHES_HOST: &str = "that result later reaches the host";
pub const LEAVES_SIGHT: &str = "that result is later read by a kernel or work-group that is not checked";
const STRICT_STOPS_THERE: &str = "with --strict it is reported at the store, where the debugger can stop";

/// Whether a dispatch gets a finding after it has ended, because one of its results comes to matter.
#[derive(Clone, Default)]
pub struct LateFinding {
    pub(super) has_come: Arc<AtomicBool>,
    /// They live as long as some buffer has them.
    results: Arc<Mutex<Vec<Weak<HeldResult>>>>,
}

impl LateFinding {
    pub fn has_come(&self) -> bool {
        self.has_come.load(Relaxed)
    }

    pub fn is_possible(&self) -> bool {
        self.results.lock().iter().any(|result| result.strong_count() > 0)
    }

    pub(super) fn watch(&self, result: HeldResult) -> Arc<HeldResult> {
        let result = Arc::new(result);
        self.results.lock().push(Arc::downgrade(&result));
        result
    }
}

pub struct HeldResult {
    pub identity: Identity,
    pub finding: Finding,
    /// Where the unwritten value was, in the user's words.
    pub source: String,
    /// That of its dispatch's [`LateFinding`].
    pub has_come: Arc<AtomicBool>,
}

impl HeldResult {
    pub fn report(&self, findings: &Findings, why: &str) {
        let describe = || Finding { notes: vec![why.into(), STRICT_STOPS_THERE.into()], ..self.finding.clone() };
        self.has_come.store(true, Relaxed);
        findings.record_as(self.identity, describe);
    }
}

/// Of one allocation, by the numbers in its marks.
#[derive(Default)]
pub struct HeldResults {
    list: Mutex<Vec<Arc<HeldResult>>>,
}

impl HeldResults {
    pub fn of(shadow: &Shadow) -> &HeldResults {
        shadow.extras.get_or_default()
    }

    pub fn get(&self, number: u8) -> Arc<HeldResult> {
        self.list.lock()[usize::from(number)].clone()
    }

    /// The state for bytes that hold a result of this identity. `None` if there is no room for another.
    pub fn add(&self, identity: Identity, result: impl FnOnce() -> Arc<HeldResult>) -> Option<ByteState> {
        let mut list = self.list.lock();
        let number = list.iter().position(|held| held.identity == identity).unwrap_or(list.len());
        if number == MOST_HELD {
            return None;
        } else if number == list.len() {
            list.push(result());
        }
        Some(ByteState::Held(number as u8))
    }
}

/// The bytes of `runs` go where they cannot be followed, so the results among them are reported.
pub fn report_held(findings: &Findings, shadow: &Shadow, runs: &[Run], why: &str) {
    let marks = Marks::Global(shadow);
    let mut is_met = [false; MOST_HELD];
    for (_, state) in runs.iter().flat_map(|&run| marks.parts_by_state(run)) {
        if let ByteState::Held(number) = state
            && !std::mem::replace(&mut is_met[usize::from(number)], true)
        {
            HeldResults::of(shadow).get(number).report(findings, why);
        }
    }
}

/// The allocation's shadow, if it may have held results.
pub fn with_held(allocation: &Allocation) -> Option<&Shadow> {
    Shadow::of(allocation).filter(|shadow| shadow.extras.get::<HeldResults>().is_some())
}

/// The host's copy, or with no `source` its fill. The data has been copied already.
pub fn copy(findings: &Findings, shadows: &Shadows, target: CopySide, source: CopySide) {
    let unwritten_source = source.and_then(|(allocation, run)| {
        let marks = Marks::of(shadows, allocation, false);
        (!marks.is_written(run)).then_some((allocation, *run, marks))
    });
    let Some((source, from, source_marks)) = unwritten_source else {
        return target.into_iter().for_each(|(allocation, run)| mark_written(shadows, allocation, *run));
    };
    match target.map(|(allocation, to)| (Marks::of(shadows, allocation, true), to.start)) {
        Some((Marks::Global(target), start)) => return copy_marks(findings, target, start, &source_marks, from),
        Some((Marks::Filled(target), start)) => {
            let unwritten = source_marks.parts_by_state(from).filter(|&(_, state)| state == ByteState::Unwritten);
            unwritten.for_each(|(part, _)| filler::refill(target, moved(part, from.start, start)));
        }
        _ => {}
    }
    if let Some(shadow) = with_held(source) {
        report_held(findings, shadow, &[from], REACHES_HOST);
    }
}

fn mark_written(shadows: &Shadows, allocation: &Arc<Allocation>, run: Run) {
    match Marks::of(shadows, allocation, false) {
        // A whole buffer needs no mark for each byte.
        Marks::Global(shadow) if run.end - run.start == allocation.size && !shadow.has_marks.load(Relaxed) => {
            shadow.is_blank.store(false, Relaxed);
        }
        mut marks => marks.fill(run, ByteState::Written),
    }
}

/// Where a part of a copy's source goes.
fn moved(part: Run, source: u64, target: u64) -> Run {
    Run { start: target + (part.start - source), end: target + (part.end - source) }
}

fn copy_marks(findings: &Findings, target: &Shadow, start: u64, source: &Marks, run: Run) {
    // All are read first, since the two ranges may overlap.
    let parts: Vec<_> = source.parts_by_state(run).collect();
    for (part, mut state) in parts {
        if let (ByteState::Held(number), Marks::Global(source)) = (state, source) {
            let held = HeldResults::of(source).get(number);
            state = HeldResults::of(target).add(held.identity, || held.clone()).unwrap_or_else(|| {
                held.report(findings, "that result is later copied into a buffer with too many others to follow");
                ByteState::Written
            });
        }
        Marks::Global(target).fill(moved(part, run.start, start), state);
    }
}

#[cfg(test)]
mod tests {
    use wavetrap_machine::{AllocationKind, Memory, Purpose};

    use super::super::marks::{never_written, undefined};
    use super::*;
    use crate::findings::{Locator, Suppressions};

    fn buffer(memory: &Memory, kind: AllocationKind) -> (Arc<Allocation>, Run) {
        let allocation = memory.allocate(32, Purpose { kind, ..Purpose::default() }).unwrap();
        let run = Run { start: allocation.address, end: allocation.end() };
        (allocation, run)
    }

    #[test]
    fn unwritten_bytes_stay_so_through_copies() {
        let memory = Memory::new();
        let findings = Findings::new(Locator::new(memory.clone(), &[]), Suppressions::default());
        let shadows = Shadows::default();
        let [first, second] = [AllocationKind::Device; 2].map(|kind| buffer(&memory, kind));
        let managed = buffer(&memory, AllocationKind::HostVisible);
        managed.0.note_filler();
        let middle = Run { start: first.1.start + 8, end: first.1.start + 16 };
        copy(&findings, &shadows, Some(&(first.0.clone(), middle)), None);
        copy(&findings, &shadows, Some(&second), Some(&first));
        copy(&findings, &shadows, Some(&managed), Some(&second));
        for (allocation, _) in [&first, &second, &managed] {
            assert_eq!(never_written(&shadows, allocation, 0..32), [[0, 8], [16, 32]]);
        }
    }

    #[test]
    fn a_held_result_is_undefined_although_it_was_written() {
        let shadows = Shadows::default();
        let (allocation, whole) = buffer(&Memory::new(), AllocationKind::Device);
        let mut marks = Marks::of(&shadows, &allocation, true);
        marks.fill(whole, ByteState::Written);
        marks.fill(Run { end: whole.start + 4, ..whole }, ByteState::Held(0));
        marks.fill(Run { start: whole.start + 16, ..whole }, ByteState::Unwritten);
        assert_eq!(undefined(&shadows, &allocation, 0..32), [[0, 4], [16, 32]]);
        assert_eq!(never_written(&shadows, &allocation, 0..32), [[16, 32]]);
    }
}
