//! Results that were computed from unwritten values and stored to global memory.
//!
//! Libraries compute whole tiles, padding included, and leave them in scratch buffers of which the next kernel reads
//! only the real part. So under `run` such a result is *held*: its finding is made at the store, and its bytes are
//! marked. The finding is reported if they reach the host. A kernel that loads them gets an undefined value again.

use std::sync::atomic::{AtomicBool, Ordering::Acquire, Ordering::Relaxed, Ordering::Release};
use std::sync::{Arc, Mutex, Weak};

use wavetrap_machine::Allocation;
use wavetrap_model::Finding;

use super::marks::{MOST_HELD, Marks, State};
use crate::findings::Identity;
use crate::runs::Run;
use crate::shadow::Shadow;
use crate::{Findings, Ledger, locked};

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
        locked(&self.results).iter().any(|result| result.strong_count() > 0)
    }

    pub(super) fn watch(&self, result: HeldResult) -> Arc<HeldResult> {
        let result = Arc::new(result);
        locked(&self.results).push(Arc::downgrade(&result));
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
    has_any: AtomicBool,
}

impl HeldResults {
    pub fn get(&self, number: u8) -> Arc<HeldResult> {
        locked(&self.list)[usize::from(number)].clone()
    }

    /// The state for bytes that hold a result of this identity. `None` if there is no room for another.
    pub fn add(&self, identity: Identity, result: impl FnOnce() -> Arc<HeldResult>) -> Option<State> {
        let mut list = locked(&self.list);
        let number = list.iter().position(|held| held.identity == identity).unwrap_or(list.len());
        if number == MOST_HELD {
            return None;
        } else if number == list.len() {
            list.push(result());
            self.has_any.store(true, Release);
        }
        Some(State::Held(number as u8))
    }
}

/// The bytes of `runs` go where they cannot be followed, so the results among them are reported.
pub fn report_held(findings: &Findings, shadow: &Shadow, runs: &[Run], why: &str) {
    let marks = Marks::Global(shadow);
    let mut is_met = [false; MOST_HELD];
    for (_, state) in runs.iter().flat_map(|&run| marks.stretches(run)) {
        if let State::Held(number) = state
            && !std::mem::replace(&mut is_met[usize::from(number)], true)
        {
            shadow.held.get(number).report(findings, why);
        }
    }
}

/// The allocation's shadow, if it may have held results.
pub fn with_held(allocation: &Allocation) -> Option<&Shadow> {
    Shadow::of(allocation).filter(|shadow| shadow.held.has_any.load(Acquire))
}

/// One side of a copy, if it lies in memory that kernels can see.
type Side<'a> = Option<&'a (Arc<Allocation>, Run)>;

/// The host's copy, or with no `source` its fill.
pub fn copy(findings: &Findings, ledger: &Ledger, target: Side, source: Side) {
    let source = source.map(|(allocation, run)| (allocation, *run, Marks::of(ledger, allocation, false)));
    let source = source.filter(|(_, run, marks)| !marks.is_written(run));
    let marks =
        target.map(|(allocation, run)| (allocation.size, *run, Marks::of(ledger, allocation, source.is_some())));
    match (marks, source) {
        (None | Some((.., Marks::Filled(_) | Marks::Untracked)), Some((allocation, run, _))) => {
            with_held(allocation).into_iter().for_each(|shadow| report_held(findings, shadow, &[run], REACHES_HOST));
        }
        (Some((size, run, Marks::Global(shadow))), None)
            if run.end - run.start == size && !shadow.has_marks.load(Relaxed) =>
        {
            shadow.is_blank.store(false, Relaxed);
        }
        (Some((_, run, mut marks)), None) => marks.fill(run.start, run.end, State::Written),
        (Some((_, to, Marks::Global(target))), Some((_, from, source))) => {
            copy_marks(findings, target, to.start, &source, from);
        }
        _ => {}
    }
}

fn copy_marks(findings: &Findings, target: &Shadow, start: u64, source: &Marks, run: Run) {
    // All are read first, since the two ranges may overlap.
    let stretches: Vec<_> = source.stretches(run).collect();
    for (part, mut state) in stretches {
        if let (State::Held(number), Marks::Global(source)) = (state, source) {
            let held = source.held.get(number);
            state = target.held.add(held.identity, || held.clone()).unwrap_or_else(|| {
                held.report(findings, "that result is later copied into a buffer with too many others to follow");
                State::Written
            });
        }
        Marks::Global(target).fill(start + (part.start - run.start), start + (part.end - run.start), state);
    }
}
