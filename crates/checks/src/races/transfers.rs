//! Races of copies and fills, whether an engine or one of the runtime's own kernels carries them out.

use std::sync::Arc;

use wavetrap_machine::Allocation;
use wavetrap_model::{Address, Finding, FindingKind};

use super::cells::{Relation, Visitor, touch};
use super::is_checked;
use super::ledger::{Ledger, Maker, Turn};
use super::report::{Earlier, NO_EVENT, Verdict};
use super::stamp::{Kind, Stamp, UNKNOWN_SITE};
use crate::runs::Run;
use crate::{Cause, Findings, Rule};

struct Copying<'a> {
    findings: &'a Findings,
    ledger: &'a Ledger,
    turn: &'a Turn,
    allocation: &'a Allocation,
    writes: bool,
    /// Neighbouring stamps mostly have one maker, and one site.
    last_maker: (u32, Option<Maker>),
    last_site: Option<usize>,
}

impl Copying<'_> {
    fn maker(&mut self, old: Stamp) -> Option<&Maker> {
        if self.last_maker.0 != old.wide() {
            self.last_maker = (old.wide(), self.ledger.maker(self.turn, old.wide()));
        }
        self.last_maker.1.as_ref()
    }
}

impl Visitor for Copying<'_> {
    fn meet(&mut self, old: Stamp, place: u64, bytes: u64) -> Verdict {
        if old.kind().is_read() && !self.writes || self.last_site == Some(old.site()) {
            return Verdict::Harmless;
        }
        let Some(maker) = self.maker(old).cloned() else { return Verdict::Ordered };
        self.last_site = Some(old.site());
        // Polls and flags may be how a running kernel talks to the host.
        if old.kind().may_be_flag() || old.kind() == Kind::Update && !self.writes {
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

/// Checks one side of a copy or a fill that no kernel carries out.
pub fn copy(findings: &Findings, ledger: &Ledger, turn: &Turn, allocation: &Arc<Allocation>, run: Run, writes: bool) {
    let is_tracked = is_checked(allocation) && !turn.task.waves.is_empty();
    let Some(shadow) = is_tracked.then(|| ledger.shadow(allocation)).flatten() else { return };
    let stamp = Stamp::new(turn.task.waves.start, 0, UNKNOWN_SITE, if writes { Kind::Write } else { Kind::Read });
    let mut copying = Copying { findings, ledger, turn, allocation, writes, last_maker: (0, None), last_site: None };
    touch(shadow, &[run], stamp, turn, &mut copying);
}

/// A copy or fill has met an earlier access. The finding is at that, since it may have a source line.
pub fn report(findings: &Findings, earlier: &Earlier, allocation: &Allocation, writes: bool) {
    let task = earlier.task.as_ref().filter(|task| !task.is_transfer());
    let kernel = task.and_then(|task| task.dispatch.as_ref()).map(|dispatch| &dispatch.kernel);
    let pc = earlier.pc.filter(|_| kernel.is_some());
    let cause = Cause { kind: FindingKind::Race, pc: pc.unwrap_or(0), detail: 0 };
    findings.record_alone(cause, || {
        let address = earlier.place.max(allocation.address);
        let place = format!("byte {} of a buffer of {} bytes", address - allocation.address, allocation.size);
        let verb = if writes { "writes" } else { "reads" };
        let noun = earlier.stamp.kind().noun();
        let mut finding = Finding {
            message: format!("a copy or fill {verb} {place}, and races with another one's {noun}"),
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
            (finding.workgroup, finding.wave) = earlier.who.unzip();
        }
        finding
    });
}
