//! Races of copies and fills, whether an engine or one of the runtime's own kernels carries them out.

use wavetrap_machine::Allocation;
use wavetrap_model::{Address, Finding, FindingKind};

use super::cells::{Relation, Visitor, touch};
use super::pair::{Earlier, NO_EVENT};
use super::read_logs::ReadLogs;
use super::stamp::{Kind, Stamp, UNKNOWN_SITE, Verdict};
use super::tasks::{Maker, RunningTask, Tasks};
use super::{OUT_OF_NUMBERS, is_checked};
use crate::findings::{Cause, Findings};
use crate::ledger::Ledger;
use crate::policy::Rule;
use crate::runs::CopySide;

struct Copying<'a> {
    findings: &'a Findings,
    tasks: &'a Tasks,
    running: &'a RunningTask,
    allocation: &'a Allocation,
    writes: bool,
    /// Neighbouring stamps mostly have one maker, and one site.
    last_number: u32,
    last_maker: Option<Maker>,
    last_site: Option<usize>,
}

impl Copying<'_> {
    fn maker(&mut self, old: Stamp) -> Option<&Maker> {
        if self.last_number != old.segment() {
            self.last_number = old.segment();
            self.last_maker = self.tasks.maker(self.running, old.segment());
        }
        self.last_maker.as_ref()
    }
}

impl Visitor for Copying<'_> {
    fn meet(&mut self, old: Stamp, place: u64, bytes: u64) -> Verdict {
        if old.kind().is_read() && !self.writes || self.last_site == Some(old.site()) {
            return Verdict::Harmless;
        }
        let Some(maker) = self.maker(old).cloned() else { return Verdict::Ordered };
        if self.running.inherits(&maker.task, maker.segment.event(old.time_offset()), old.kind()) {
            return Verdict::Ordered;
        }
        self.last_site = Some(old.site());
        // Polls and flags may be how a running kernel talks to the host.
        if old.kind().may_be_flag() {
            self.findings.excuses.count(Rule::HostOrders);
        } else {
            report(self.findings, &Earlier::by(old, maker, place, bytes), self.allocation, self.writes);
        }
        Verdict::Harmless
    }

    fn relation(&mut self, old: Stamp) -> Relation {
        self.maker(old).map_or(Relation::Before, |maker| Relation::OtherGroup(maker.task.waves.start))
    }

    fn has_seen_flags(&self) -> bool {
        false
    }
}

/// Checks a copy, or with no `source` a fill, that no kernel carries out.
pub fn copy(findings: &Findings, ledger: &Ledger, running: &RunningTask, target: CopySide, source: CopySide) {
    if running.is_partly_blind {
        findings.gap(OUT_OF_NUMBERS);
    }
    let tasks = Tasks::of(ledger);
    for (side, kind) in [(source, Kind::Read), (target, Kind::Write)] {
        let Some((allocation, run)) = side else { continue };
        let is_tracked = is_checked(allocation) && !running.task.waves.is_empty();
        let Some(shadow) = is_tracked.then(|| ledger.shadows.of(allocation)).flatten() else { continue };
        let stamp = Stamp::new(running.task.waves.start, 0, UNKNOWN_SITE, kind);
        let writes = kind == Kind::Write;
        if writes {
            ReadLogs::of(shadow).close_for(running, tasks, shadow);
        }
        let mut copying =
            Copying { findings, tasks, running, allocation, writes, last_number: 0, last_maker: None, last_site: None };
        touch(shadow, &[*run], stamp, &running.standpoint, &mut copying);
    }
}

/// A copy or fill has met an earlier access. The finding is at that, since it may have a source line. If it is
/// another copy's, the finding is at the line that allocated the buffer.
pub fn report(findings: &Findings, earlier: &Earlier, allocation: &Allocation, writes: bool) {
    let task = earlier.task.as_ref().filter(|task| !task.is_transfer());
    let kernel = task.and_then(|task| task.dispatch.as_ref()).map(|dispatch| &dispatch.kernel);
    let pc = earlier.pc.filter(|_| kernel.is_some());
    // A stream-ordered free is a fill of the block, just after the host has noted the free.
    let frees = writes && findings.has_host_event(allocation, "freed");
    let kind = if frees { FindingKind::UseAfterFree } else { FindingKind::Race };
    let allocated_at = || {
        let stacks = findings.host_stacks(Some(allocation));
        stacks.first().map(|stack| findings.locator.on_host(&stack.frames)).unwrap_or_default()
    };
    let host_location = kernel.is_none().then(allocated_at);
    let cause = match &host_location {
        Some(location) => Cause::on_host(kind, location),
        None => Cause { kind, pc: pc.unwrap_or(0), detail: 0 },
    };
    findings.record_alone(cause, || {
        let address = earlier.place.max(allocation.address);
        let place = format!("byte {} of a buffer of {} bytes", address - allocation.address, allocation.size);
        let verb = if writes { "writes" } else { "reads" };
        let noun = earlier.stamp.kind().noun();
        let mut finding = Finding {
            message: format!("a copy or fill {verb} {place}, and races with another one's {noun}"),
            location: host_location.unwrap_or_default(),
            address: Some(Address(address)),
            notes: vec![NO_EVENT.into()],
            host_stacks: findings.host_stacks(Some(allocation)),
            ..Finding::default()
        };
        if let Some(kernel) = kernel {
            finding.message = format!("{noun} of {place} races with a copy or fill that {verb} it");
            finding.kernel = Some(kernel.info().demangled_name().into());
            finding.location =
                pc.map(|pc| findings.locator.location(pc, &[], kernel.descriptor().wave_size)).unwrap_or_default();
            finding.device = earlier.gpu();
            (finding.workgroup, finding.wave) = earlier.who.unzip();
        }
        if frees {
            finding.message = format!("{noun} of {place} is not ordered before the buffer's stream-ordered free");
        }
        finding
    });
}
