//! What a host program tells the system besides its dispatches, so that the checkers know order and content.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use wavetrap_checks::{Cause, Check, HostTrace, Stream, Timeline};
use wavetrap_machine::Allocation;
use wavetrap_model::{Address, Finding, FindingKind, Frame, HostStack, Location, counted};

use super::System;

impl System {
    /// To be called before the copy's completion is signalled. Either address may be in the host's own memory.
    pub fn copied(&self, stream: &mut Stream, target: u64, source: u64, bytes: u64) {
        self.ledger.copy(&self.findings, self.options.checks, stream, target, Some(source), bytes);
        self.save_late_capture();
    }

    pub fn filled(&self, stream: &mut Stream, target: u64, bytes: u64) {
        self.ledger.copy(&self.findings, self.options.checks, stream, target, None, bytes);
    }

    /// Leaves out of a timeline what has been retired.
    pub fn trim(&self, timeline: &mut Timeline) {
        self.ledger.trim(timeline);
    }

    /// Every dispatch and copy that runs or is yet to begin is ordered after `settled`, so what that covers is forgotten.
    pub fn retire(&self, settled: &Timeline, host: &mut Stream) {
        self.ledger.retire(settled, host);
    }

    /// `event` is `allocated` or `freed`. The trace is called only for a finding about this allocation.
    pub fn note_host_stack(&self, allocation: &Arc<Allocation>, event: &'static str, trace: HostTrace) {
        self.findings.note_host_stack(allocation, event, trace);
    }

    /// A copy or fill does not fit the allocation at or near its address, or that is freed. `call` is the host's stack
    /// when it asked for the copy, if that is known.
    pub fn report_bad_copy(&self, allocation: &Allocation, address: u64, bytes: u64, call: Option<Vec<Frame>>) {
        if !self.options.checks.has(Check::Bounds) {
            return;
        }
        let offset = address.wrapping_sub(allocation.address) as i64;
        let size = counted(allocation.size, "byte");
        let (kind, problem) = match allocation.is_freed() {
            true => (FindingKind::UseAfterFree, format!("of a freed buffer of {size}")),
            false => (FindingKind::OutOfBounds, format!("does not fit a buffer of {size}")),
        };
        let host_stacks = self.findings.host_stacks(Some(allocation));
        let frames = call.or_else(|| host_stacks.last().map(|stack| stack.frames.clone())).unwrap_or_default();
        let location = self.findings.locator.on_host(&frames);
        self.findings.record_alone(Cause::on_host(kind, &location), || Finding {
            message: format!("a copy or fill of {} at byte {offset} {problem}", counted(bytes, "byte")),
            location,
            address: Some(Address(address)),
            host_stacks,
            ..Finding::default()
        });
    }

    /// The user's own line in a call stack of the host, with its callers. Without debug information it is the function
    /// that has called the runtime.
    pub fn host_location(&self, frames: &[Frame]) -> Location {
        let location = self.findings.locator.on_host(frames);
        let is_there = |frame: &Frame| match location.line {
            Some(_) => frame.file == location.file && frame.line == location.line,
            None => frame.binary.is_some(),
        };
        let Some(depth) = frames.iter().position(is_there) else { return location };
        let shown = if location.line.is_some() { depth + 1 } else { depth };
        let function = location.function.clone().or_else(|| frames[depth].function.clone());
        Location { function, frames: frames[shown..].to_vec(), ..location }
    }

    /// For a finding whose location is a [`Self::host_location`]. Those at one place with the same `detail` count as one.
    pub fn report_on_host(&self, finding: Finding, detail: impl Hash) {
        let location = &finding.location;
        let place_in_binary = location.frames.iter().find(|it| location.line.is_none() && it.offset.is_some());
        let mut hasher = DefaultHasher::new();
        (&location.file, location.line, place_in_binary, detail).hash(&mut hasher);
        self.findings.record_alone(Cause { kind: finding.kind, pc: 0, detail: hasher.finish() }, || finding);
    }

    /// One finding for each place where the program made some of these.
    pub fn report_leaks(&self, allocations: &[Arc<Allocation>]) {
        let mut by_stack: Vec<(HostStack, Vec<&Allocation>)> = Vec::new();
        for allocation in allocations {
            let Some(stack) = self.findings.host_stacks(Some(allocation)).into_iter().next() else { continue };
            match by_stack.iter_mut().find(|(known, _)| *known == stack) {
                Some((_, leaked)) => leaked.push(allocation),
                None => by_stack.push((stack, vec![allocation])),
            }
        }
        for (detail, (stack, leaked)) in (0..).zip(by_stack) {
            let bytes = counted(leaked.iter().map(|allocation| allocation.size).sum(), "byte");
            let finding = Finding {
                message: format!("the program never frees {bytes} in {}", counted(leaked.len() as u64, "allocation")),
                location: self.findings.locator.on_host(&stack.frames),
                address: Some(Address(leaked[0].address)),
                host_stacks: vec![stack],
                ..Finding::default()
            };
            self.findings.record_alone(Cause { kind: FindingKind::Leak, pc: 0, detail }, || finding);
        }
    }
}
