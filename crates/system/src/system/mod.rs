//! What all GPUs of a machine share: the memory, the order of events, and the report.

mod capture;
mod host;
mod pools;
mod report;
mod selection;
mod statistics;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use wavetrap_checks::{Check, Findings, Ledger, Locator};
use wavetrap_machine::Memory;
use wavetrap_stats::Recorder;

pub(crate) use capture::{CaptureStart, Journal};
pub use capture::{PIECE_BYTES, content_of};
pub use report::Update;

use crate::breakpoints::Hits;
use crate::options::Options;
use crate::printing::PrintRecord;

pub struct System {
    pub options: Options,
    pub memory: Arc<Memory>,
    pub findings: Arc<Findings>,
    /// Which dispatches and copies are ordered, and what they have read and written.
    pub ledger: Arc<Ledger>,
    pub(crate) breakpoint_hits: Arc<Hits>,
    pub(crate) print_record: Arc<Mutex<PrintRecord>>,
    pub(crate) history: Mutex<report::History>,
    launches: Mutex<selection::Launches>,
    captures: Mutex<capture::Captures>,
    recorder: Option<Recorder>,
    /// By the address of a queue: the host thread that asked for its next dispatch.
    submitters: Mutex<BTreeMap<u64, u64>>,
    has_seen_pool: AtomicBool,
    /// Each job has a copy.
    pub(crate) jobs: Arc<()>,
}

impl System {
    pub fn new(mut options: Options) -> Arc<System> {
        options.threads.get_or_insert_with(|| std::thread::available_parallelism().map_or(1, usize::from));
        let memory = if options.checks.has(Check::LostCarries) { Memory::testing_carries() } else { Memory::new() };
        let findings = Findings::new(Locator::new(memory.clone(), &options.sources), options.suppressions.clone());
        findings.holds_waves.store(options.stops_at_finding, Relaxed);
        let statistics = &options.statistics;
        let is_recorded = statistics.profile || !statistics.files.is_empty();
        Arc::new(System {
            memory,
            findings: Arc::new(findings),
            ledger: Arc::default(),
            breakpoint_hits: Hits::new(options.breakpoints.len()),
            print_record: Arc::default(),
            history: Mutex::default(),
            launches: Mutex::default(),
            captures: Mutex::default(),
            recorder: is_recorded.then(|| Recorder::new(statistics.profile)),
            submitters: Mutex::default(),
            has_seen_pool: AtomicBool::new(false),
            jobs: Arc::default(),
            options,
        })
    }
}
